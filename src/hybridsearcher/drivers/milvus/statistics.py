"""Keeping a Lite collection's term statistics up to date, by reading its terms again after enough has changed.

They may lag a little, as they do on other engines: a term that they have not met is still found, and counts as rare.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from hybridsearcher.drivers.milvus.layout import DRAW, DRAWS, Collection
from hybridsearcher.drivers.milvus.weights import Tally
from hybridsearcher.drivers.steps import Compute, Steps

_SLICE_ROWS = 2_000
_MOST_SLICES = 10
# Up to this size every write is followed by a new count. Past it, a count waits until this share has changed.
_EXACT_ROWS = 1_000
_CHANGED_SHARE = 0.02
# Other processes' writes show only in the number of rows.
_RECOUNT_SECONDS = 2.0

Read = Callable[[str, list[str]], Steps[dict[str, list[Any]]]]


class Statistics:
    """Shared by the searchers of one process. A count that a deadline cuts short is carried on by the next search."""

    def __init__(self) -> None:
        self.changed = 0
        """Rows written or deleted by this process since the tally was begun."""
        self._tally: Tally | None = None
        self._checked = 0.0

    def current(self, index: Collection, read: Read) -> Steps[Tally]:
        tally = self._tally
        allowed = max(0, tally.rows - _EXACT_ROWS) * _CHANGED_SHARE if tally else 0
        due = not index.file_stamp and monotonic() > self._checked + _RECOUNT_SECONDS
        if tally is None or self.changed > allowed or due:
            changed, self._checked = self.changed, monotonic()
            rows = (yield from read("", ["count(*)"]))["count(*)"][0]
            if self._tally is tally and (tally is None or max(changed, abs(rows - tally.rows)) > allowed):
                slices = math.ceil(rows / _SLICE_ROWS) or 1
                self._tally, self.changed = Tally(rows, slices, min(slices, _MOST_SLICES)), self.changed - changed
        tally = self._tally
        assert tally is not None
        [column] = {place.column for place in index.term_places.values()}
        while (number := tally.next_slice()) is not None:
            low, high = (DRAWS * edge // tally.slices for edge in (number, number + 1))
            found = yield from read(f"{DRAW} >= {low} and {DRAW} < {high}", [column])
            yield Compute(partial(tally.add, number, found.get(column, ())))
        return tally


_shared: WeakValueDictionary[tuple[str, str], Statistics] = WeakValueDictionary()


def statistics_of(identity: str, mark: str) -> Statistics:
    return _shared.setdefault((identity, mark), Statistics())
