"""A segment: what search needs of one range of rows, as arrays that never change. A slot is a place in them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.fields import Fields
from hybridsearcher.drivers.embedded.layout import column
from hybridsearcher.drivers.embedded.memo import Memo
from hybridsearcher.drivers.embedded.postings import Postings, SparseBuilder, TextBuilder
from hybridsearcher.drivers.embedded.sketches import Sketches, sketch
from hybridsearcher.drivers.embedded.tables import CHUNK_ROWS, Commit, Rows, Tables
from hybridsearcher.drivers.embedded.vectors import VectorBuilder, Vectors
from hybridsearcher.schema import DenseField, Id

MAX_WEIGHT = 2**27
"""A segment ends at this weight, which bounds the memory that building one takes."""
_ROW_WEIGHT = 512
_FEW_ROWS = 4_096


@dataclass(eq=False)
class Segment:
    """The rows above `after`, up to `last`, that existed at `commit`."""

    commit: Commit
    after: int
    last: int
    weight: int
    """What building it costs: mostly the bytes of its documents' JSON, and a fixed amount for each."""
    rows: NDArray[np.int64]
    ids: list[Id]
    id_ranks: NDArray[np.intp]
    postings: dict[str, Postings]
    vectors: dict[str, Vectors]
    sketches: dict[str, Sketches]
    """Of the dense fields that have many vectors."""
    fields: Fields = field(init=False)

    def __post_init__(self) -> None:
        self.fields = Fields(Rows(self.after, self.last, few=len(self.rows) <= _FEW_ROWS), self.rows)
        self._counts: Memo[tuple[str, str], NDArray[Any]] = Memo(32 * 2**20)

    def best(self, slots: NDArray[Any], scores: NDArray[np.float64], window: int) -> tuple[list[Id], list[float]]:
        """The ids and scores of the best `window`, with ties in order of id."""
        order = np.lexsort((self.id_ranks.take(slots), -scores))[:window]
        return self._id_array.take(slots.take(order)).tolist(), scores.take(order).tolist()

    def counts_by_slot(self, path: str, term: str) -> NDArray[Any]:
        """How often each document has a term."""
        if (spread := self._counts.get((path, term))) is None:
            slots, counts = self.postings[path].find(term)
            spread = np.zeros(len(self.rows), np.min_scalar_type(int(counts.max())))
            spread[slots] = counts
            self._counts.keep((path, term), spread, spread.nbytes)
        return spread

    @cached_property
    def text_totals(self) -> dict[str, tuple[int, int]]:
        """By path, how many documents have a term, and how many terms they have."""
        return {
            path: (int(np.count_nonzero(one.lengths)), int(one.lengths.sum())) for path, one in self.postings.items()
        }

    @cached_property
    def slot_of(self) -> dict[Id, int]:
        return {key: slot for slot, key in enumerate(self.ids)}

    @cached_property
    def _id_array(self) -> NDArray[Any]:
        return np.fromiter(self.ids, object, len(self.ids))


class SegmentBuilder:
    """Builds the segment for a range, or for as much of its start as one holds, over any number of transactions."""

    def __init__(self, tables: Tables, commit: Commit, after: int, last: int) -> None:
        self._commit, self._after, self.last = commit, after, last
        self._layout = layout = tables.layout
        capacity = min(tables.count_between(after, last), MAX_WEIGHT // _ROW_WEIGHT + CHUNK_ROWS)
        self._texts = {path: TextBuilder(analyzer) for path, analyzer in layout.analyzers.items()}
        self._dense = {path: VectorBuilder(leaf, capacity) for path, leaf in layout.schema.of_type(DenseField).items()}
        self._sparse = {path: SparseBuilder() for path in layout.schema.vectors if path not in self._dense}
        self._rows: list[int] = []
        self._ids: list[Id] = []
        self._weight = 0

    def advance(self, tables: Tables) -> Segment | None:
        """Take in one more chunk of rows. Gives the segment if that was the last."""
        chunk, more = tables.contents_between(self._rows[-1] if self._rows else self._after, self.last)
        if chunk:
            rows, bodies, *vectors = zip(*chunk, strict=True)
            documents = list(map(orjson.loads, bodies))
            self._rows += rows
            self._ids += column(documents, "id")
            self._weight += sum(map(len, bodies)) + _ROW_WEIGHT * len(rows)
            for path, builder in self._texts.items():
                builder.add(column(documents, path))
            for path, values in zip(self._layout.schema.vectors, vectors, strict=True):
                self._layout.check_vectors(path, values)
                self._weight += sum(map(len, filter(None, values))) // (8 if path in self._dense else 1)
                if path in self._dense:
                    self._dense[path].add(values)
                else:
                    self._sparse[path].add([weights or b"" for weights in values])
        if more and self._weight < MAX_WEIGHT:
            return None
        ids, dense = self._ids, {path: builder.finish() for path, builder in self._dense.items()}
        return Segment(
            self._commit,
            self._after,
            self._rows[-1] if more else self.last,
            self._weight,
            np.array(self._rows, np.int64),
            ids,
            np.argsort(np.array(sorted(range(len(ids)), key=ids.__getitem__), np.intp)),
            {path: builder.finish() for path, builder in (self._texts | self._sparse).items()},
            dense,
            {path: made for path in dense if (made := sketch(dense[path], self._dense[path].field.metric))},
        )
