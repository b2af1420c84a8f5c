"""A cache of arrays with a budget in bytes."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """Empties itself when full. That needs no lock and costs a hit nothing, and popular entries soon return."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0

    def keep(self, key: K, value: V, size: int) -> None:
        self._used += size
        if self._used > self._budget:
            self.clear()
            self._used = size
        self[key] = value
