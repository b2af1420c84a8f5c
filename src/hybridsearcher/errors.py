"""The one exception tree. Drivers map vendor errors onto it and chain them as the cause."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def shown(value: object) -> str:
    """Return a user's value as it may appear in a message: short, with control characters escaped.

    Args:
        value: Any value.
    """
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return _brief.repr(value)


class HybridSearchError(Exception):
    """The root of every error that this library raises."""


class InvalidInputError(HybridSearchError, ValueError):
    """An argument, document or file is wrong, or is past a limit."""


class RequestTooLargeError(InvalidInputError):
    """The request is past the engine's size limit. A write batch that meets it is split."""


class UnknownFieldError(InvalidInputError):
    """A name is not in the schema as it was last read. The searcher reads that again before it gives up."""


class UnsupportedError(HybridSearchError):
    """The request is valid, but this engine or installation cannot serve it."""


class UntranslatableError(UnsupportedError):
    """A request in an engine's own language has no equivalent here.

    Args:
        constructs: The name of each part that has none. It is also an attribute.
    """

    def __init__(self, constructs: list[str]) -> None:
        super().__init__(constructs)
        self.constructs = constructs

    def __str__(self) -> str:
        return f"The request cannot be expressed, because of: {', '.join(map(shown, self.constructs))}."


class IndexNotFoundError(HybridSearchError):
    """The index in the URL does not exist."""


class AuthError(HybridSearchError):
    """The login was refused, or lacks a privilege."""


class EngineUnavailableError(HybridSearchError):
    """The engine cannot be reached, is overloaded, or failed part of a request.

    The last three arguments are also attributes.

    Args:
        message: What went wrong.
        transient: Whether the same request may succeed shortly.
        throttled: Whether the engine is up, and turned the request away because of its load. It implies `transient`.
        retry_after: The seconds that the engine asked the caller to wait.
    """

    def __init__(
        self, message: str, *, transient: bool = False, throttled: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient or throttled
        self.throttled = throttled
        self.retry_after = retry_after


class DeadlineError(HybridSearchError, TimeoutError):
    """The call ran out of time."""


class WriteError(HybridSearchError):
    """Some documents were refused. The last two arguments are also attributes.

    Args:
        message: What went wrong.
        written: How many documents were stored.
        rejected: The reason for each refused document, by id.
    """

    def __init__(self, message: str, *, written: int = 0, rejected: Mapping[str | int, str] | None = None) -> None:
        super().__init__(message)
        self.written = written
        self.rejected = dict(rejected or {})


class InvalidDocumentError(WriteError, InvalidInputError):
    """A write stopped at a document that does not fit the schema."""


class EmbeddingError(WriteError):
    """The embedder failed, and its exception is the cause. In a write, `rejected` has the ids that it was given."""
