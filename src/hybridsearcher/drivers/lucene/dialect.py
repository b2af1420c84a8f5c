"""What the two engines spell differently."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.schema import DenseField


class Dialect(ABC):
    engine: ClassVar[str]
    max_dimensions: ClassVar[int]
    sparse_type: ClassVar[str]
    sparse_types: ClassVar[tuple[str, ...]]
    """The type that `create` uses, and all that a sparse leg can search."""
    snapshot_order: ClassVar[str]
    snapshot_ties: ClassVar[bool]
    """The cheapest sort inside a point in time, and whether documents of different shards can tie in it."""
    first_with_snapshots: ClassVar[tuple[int, ...]]
    not_in_vector_names: ClassVar[str] = ""
    slow_source_filter: ClassVar[bool] = False
    """Whether filtering `_source` parses every vector, so that leaving one out of the whole reply is quicker."""

    @abstractmethod
    def dense_mapping(self, field: DenseField) -> Json: ...

    @abstractmethod
    def dense_field(self, mapping: Json, settings: Json) -> DenseField | None:
        """The field that a mapping describes, if it is a float vector with one of our metrics."""

    @abstractmethod
    def index_settings(self, cluster: Cluster, *, dense: bool) -> Json: ...

    @abstractmethod
    def extras(self, cluster: Cluster, settings: Sequence[Json] | None) -> tuple[Json, Json]:
        """`LuceneIndex.search_extras` and `source_extras`."""

    def bm25_factor(self, cluster: Cluster, settings: Sequence[Json] | None) -> float:
        return 1.0

    def check_takes_vectors(self, index: LuceneIndex) -> None:
        """Raise if a dense field cannot be added to the index."""
        return

    def notes(self, index: LuceneIndex) -> Iterator[str]:
        """What else is worth knowing about the index on this engine."""
        return iter(())

    @abstractmethod
    def read_back_notes(self, index: LuceneIndex) -> Iterator[str]:
        """The vectors that the engine rebuilds from its index, and so does not return as they were written."""

    @abstractmethod
    def open_snapshot(self, index: LuceneIndex, keep_alive: str) -> Steps[str]: ...

    @abstractmethod
    def close_snapshot(self, snapshot: str) -> Steps[None]: ...
