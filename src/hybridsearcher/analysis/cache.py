"""Remembering what was worked out for a word, since most words come again."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K", str, bytes)
V = TypeVar("V")

_LONGEST_KEY = 64
_MOST_KEYS = 2**17


class Cache(dict[K, V]):
    """Makes each missing value. It starts again when it is full, which needs no lock and costs a hit nothing."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make: Callable[[K], V] = make

    def __missing__(self, key: K) -> V:
        value = self._make(key)
        if len(key) <= _LONGEST_KEY:
            if len(self) >= _MOST_KEYS:
                self.clear()
            self[key] = value
        return value
