"""How many rows a page of a scan has, so that its size in bytes is bounded."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

PAGE_ROWS = 1_000
PAGE_BYTES = 8 * 2**20


class PageSizer:
    """A driver asks for the sizes of the next `rows` rows. That makes the engine read them, so `rows` adapts."""

    def __init__(self) -> None:
        self.rows = PAGE_ROWS
        self.bytes = PAGE_BYTES

    def fitting(self, sizes: Iterable[int]) -> int:
        """How many of these rows make a page: at least one."""
        return max(1, sum(total <= self.bytes for total in accumulate(sizes)))

    def adapt(self, count: int) -> None:
        """After a page of `count` rows that was not the last."""
        self.rows = min(PAGE_ROWS, 2 * count)
