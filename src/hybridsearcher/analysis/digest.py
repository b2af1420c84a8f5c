"""Short, stable names for text."""


def digest(text: str) -> str:
    """Sixteen hexadecimal digits."""
    from hashlib import blake2b  # It loads OpenSSL, and few texts need it.

    return blake2b(text.encode(), digest_size=8).hexdigest()
