"""Long jobs, done a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from hybridsearcher.errors import HybridSearchError

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

T = TypeVar("T")
Progress: TypeAlias = Callable[[int, int], object]
"""Called with the documents or queries done, and their total."""

BATCH = 500


def batched(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    stream = iter(items)
    while batch := list(islice(stream, size)):
        yield batch


def optimize_after_load(index: HybridSearcher) -> list[str]:
    """Optimize an index that was just filled. Its documents are stored either way, so a failure is only a note."""
    try:
        index.optimize()
    except HybridSearchError as error:
        return [f"Every document is stored, but the index was not optimized, so searches may be slower. {error}"]
    return []
