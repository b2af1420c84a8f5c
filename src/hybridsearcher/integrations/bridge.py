"""What the framework adapters share: a document as text plus metadata, and an index that is made on first write."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, Unpack

from hybridsearcher.documents import put_at, remove_at, value_at
from hybridsearcher.errors import IndexNotFoundError
from hybridsearcher.filters import F, Filter, Where, as_filter, together
from hybridsearcher.integrations.jobs import Job, call, run, run_async, scan
from hybridsearcher.query.arguments import Query, QueryOptions
from hybridsearcher.results import Hits
from hybridsearcher.schema import DenseField, Document, Id, Schema, TextField

T = TypeVar("T")

# The comparisons that LlamaIndex and Haystack both spell like Python.
COMPARISONS: Mapping[str, Callable[[F, Any], Filter]] = {
    "==": F.__eq__,
    "!=": F.__ne__,
    "<": F.__lt__,
    "<=": F.__le__,
    ">": F.__gt__,
    ">=": F.__ge__,
    "in": F.isin,
}


class Passage(NamedTuple):
    id: str
    text: str | None
    metadata: dict[str, Any]
    score: float | None
    others: Document
    """The fields that were read beside the text and the metadata."""


@dataclass
class Bridge:
    """`docs` is a sync or async searcher, a scoped view or a mirror. With no `metadata_field`, every field but the text
    and the vectors is metadata."""

    docs: Any
    text_field: str
    metadata_field: str | None
    options: QueryOptions
    _schema: Schema | None = None

    def run(self, job: Job[T]) -> T:
        return run(self.docs, job)

    async def run_async(self, job: Job[T]) -> T:
        return await run_async(self.docs, job)

    @property
    def fields(self) -> list[str] | None:
        return None if self.metadata_field is None else [self.text_field, self.metadata_field]

    @property
    def view(self) -> Any:
        """The searcher within the adapter's own `where`, for whatever is not a search."""
        return self.docs if (where := self.options.get("where")) is None else self.docs.scoped(where)

    def path(self, metadata_key: str) -> str:
        return metadata_key if self.metadata_field is None else f"{self.metadata_field}.{metadata_key}"

    def hits(self, text: str | None, filters: Sequence[Where | None], **changes: Unpack[QueryOptions]) -> Job[Hits]:
        """Filters only ever narrow: one given for a call cannot lift one given to the adapter."""
        options: QueryOptions = {"fields": self.fields, **self.options, **changes}
        options["where"] = narrowed(self.options.get("where"), changes.get("where"), *filters)
        hits: Hits = yield from call(self.docs.search, Query(text, **options))
        return hits

    def search(
        self, text: str | None, filters: Sequence[Where | None], **changes: Unpack[QueryOptions]
    ) -> Job[list[Passage]]:
        hits = yield from self.hits(text, filters, **changes)
        return [self.passage(hit.id, hit.fields, hit.score) for hit in hits]

    def passage(self, key: Id, fields: Document, score: float | None = None) -> Passage:
        text = value_at(fields, self.text_field)
        remove_at(fields, self.text_field)
        metadata = fields if self.metadata_field is None else value_at(fields, self.metadata_field) or {}
        return Passage(str(key), "\n".join(text) if isinstance(text, list) else text, metadata, score, fields)

    def record(self, key: str, text: str | None, metadata: Mapping[str, Any]) -> Document:
        assert self.metadata_field is not None
        record: Document = {"id": key}
        put_at(record, self.text_field, text)
        put_at(record, self.metadata_field, dict(metadata))
        return record

    def schema(self, *, fresh: bool = False) -> Job[Schema]:
        if fresh or self._schema is None:
            self._schema = (yield from call(self.docs.describe)).schema
        assert self._schema is not None
        return self._schema

    def clear(self) -> Job[None]:
        """Delete every document within the adapter's scope, and keep the index."""
        stored = yield from unless_unwritten(scan(self.view, fields=()), [])
        if stored:
            yield from call(self.view.delete, [document["id"] for document in stored])

    def embeds(self, schema: Schema, vector_field: str) -> bool:
        """Whether the index makes this vector itself. A framework's vectors, of unknown origin, must then stay out."""
        field = schema.leaves.get(vector_field)
        return isinstance(field, DenseField) and field.is_embedded(self.docs.embedder)

    def prepare(self, needed: Mapping[str, Any]) -> Job[Schema]:
        """Create the index if it is missing, and add those of the `needed` fields that it lacks."""
        assert self.metadata_field is not None
        declared: dict[str, Any] = {}
        try:
            schema = yield from self.schema(fresh=True)
        except IndexNotFoundError:
            for path, field in {self.text_field: TextField(), self.metadata_field: dict, **needed}.items():
                put_at(declared, path, field)
            yield from call(self.docs.create, Schema(declared), exist_ok=True)
            return (yield from self.schema(fresh=True))
        for path in needed.keys() - schema.leaves.keys():
            put_at(declared, path, needed[path])
        if declared:
            yield from call(self.docs.add_fields, declared)
        return (yield from self.schema(fresh=bool(declared)))


def narrowed(*filters: Where | None) -> Filter | None:
    parts = [part for where in filters if (part := as_filter(where)) is not None]
    return together(parts) if parts else None


def unless_unwritten(job: Job[T], otherwise: T) -> Job[T]:
    """A store has no index until its first write, and the frameworks expect it to be empty till then."""
    try:
        return (yield from job)
    except IndexNotFoundError:
        return otherwise
