"""Short, stable names for text."""

from hashlib import blake2b


def digest(text: str) -> str:
    """Sixteen hexadecimal digits."""
    return blake2b(text.encode(), digest_size=8).hexdigest()
