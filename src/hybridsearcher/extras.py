"""Importing an optional dependency, with the install command when it is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from hybridsearcher.errors import UnsupportedError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports so that a missing package raises an `UnsupportedError` which says what to install.

    Args:
        extra: The extra that provides the packages.
    """
    try:
        yield
    except ImportError as error:
        raise UnsupportedError(
            f"This needs the extra hybridsearcher[{extra}] ({error}). "
            f'In the hybridsearcher folder, run: pip install ".[{extra}]"'
        ) from error
