"""Operations as generators: each yields what it needs done and is sent the outcome, or has the error thrown in.

One generator therefore serves the sync and the async searcher. Never `yield` inside `finally`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


class Request(ABC):
    """One exchange with an engine, as data. The transport sends it, and its reply comes back from the `yield`."""

    __slots__ = ()

    @property
    def repeatable(self) -> bool:
        """Whether sending it again is harmless when the first attempt may or may not have arrived."""
        return True

    @abstractmethod
    def show(self) -> Any:
        """The request in the engine's own language, JSON-safe and free of secrets, for `translate`."""


@dataclass(slots=True)
class Spawn:
    """Start `steps` beside the current ones. Gives a handle for `Join`."""

    steps: Steps[Any]


@dataclass(slots=True)
class Join:
    """Wait for spawned steps. Gives their result, or raises their error."""

    handle: Any


@dataclass(slots=True)
class Compute:
    """Run slow code of our own, such as encoding a batch, off the event loop. Gives its result.

    Args:
        function: The code to run, which takes no argument.
    """

    function: Callable[[], Any]


@dataclass(slots=True)
class Call:
    """Run the caller's code, such as a model, and stop waiting for it at the deadline. Gives its result."""

    function: Callable[[], Any]
    purpose: str


@dataclass(slots=True)
class Backoff:
    """Wait before retry number `attempt` (from 1), or raise `error` if no retry or no time is left."""

    attempt: int
    error: Exception


class NextBatch:
    """Start the deadline again: each batch of a stream has the whole timeout."""


Step: TypeAlias = Request | Spawn | Join | Compute | Call | Backoff | NextBatch
Steps: TypeAlias = Generator[Step, Any, T]


def gather(operations: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run operations at the same time. Results keep their order, and one failure stops them all.

    Args:
        operations: The generators to run.
    """
    handles = []
    for steps in operations[1:]:
        handles.append((yield Spawn(steps)))
    results = [(yield from operations[0])] if operations else []
    for handle in handles:
        results.append((yield Join(handle)))
    return results


def done(result: T) -> Steps[T]:
    """An operation that needs no request.

    Args:
        result: What the operation returns.
    """
    yield from ()
    return result
