"""Exports of other engines, whose records wrap each document in something else."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

from hybridsearcher.errors import shown
from hybridsearcher.files.names import hints_of
from hybridsearcher.files.rows import ID_NAMES, Row, RowError
from hybridsearcher.files.words import WORDS_IN_PROSE, word_count
from hybridsearcher.values import EPOCH

# Where the replies of Elasticsearch and OpenSearch, Qdrant, and Solr have their documents.
_REPLIES = {"hits": "hits", "result": "points", "response": "docs"}
_CHROMA_COLUMNS = {"ids": "id", "documents": "text", "metadatas": "metadata", "embeddings": "embedding"}
_BULK_ACTIONS = {"index", "create", "update", "delete"}
_BULK_OPTIONS = {"routing", "pipeline", "version", "version_type"}
# Qdrant's, Weaviate's, Milvus's, Vespa's and Pinecone's names for the object that holds a record's fields.
_ENVELOPES = ("payload", "properties", "entity", "fields", "metadata")


class Dump:
    """Turns a file's records into flat documents. The first record tells whose export it is.

    `fields` are those of an existing index; an object that is one of them is left whole.
    """

    def __init__(self, note: Callable[[str], None], fields: Collection[str] = ()) -> None:
        self.id_column: str | None = None  # Known from the first row on, where the format itself says.
        self._note = note
        self._fields = fields

    def documents(self, rows: Iterator[Row]) -> Iterator[Row]:
        first, rows = _peek(rows)
        if documents_in_reply(first) is not None:
            first, rows = _peek(_each_in_replies(rows))
        if _is_bulk_action(first):
            self._note("The file is the body of a _bulk request, so each document takes the _id of the line above it.")
            return self._bulk(rows)
        if _is_hit(first):
            self.id_column = "_id"
            self._note("The rows are Elasticsearch or OpenSearch hits, so each document is the _source, with its _id.")
            return ((at, {**row["_source"], "_id": row["_id"]} if _is_hit(row) else row) for at, row in rows)
        if isinstance(first.get("_id"), dict) and first["_id"].keys() == {"$oid"}:
            return ((at, _from_mongodb(at, row)) for at, row in rows)
        if (envelope := _envelope(first)) and envelope not in self._fields:
            self._note(f"The keys inside {envelope} are loaded as fields of their own, so that its text is searched.")
            return ((at, _opened(row, envelope)) for at, row in rows)
        return rows

    def _bulk(self, rows: Iterator[Row]) -> Iterator[Row]:
        for place, row in rows:
            if not _is_bulk_action(row) or row.keys() & {"update", "delete"}:
                raise RowError(place, f"expected an index or create action, but found {shown(row)}")
            if (following := next(rows, None)) is None or _is_bulk_action(following[1]):
                raise RowError(place, "no document follows this action")
            [action] = row.values()
            if "_id" in action:
                self.id_column, following[1]["_id"] = "_id", action["_id"]
            yield following


def documents_in_reply(record: dict[str, Any]) -> list[Any] | None:
    """The documents in a saved reply of another engine, or None if this is not one."""
    if not record.keys().isdisjoint(ID_NAMES):
        return None
    for outer, inner in _REPLIES.items():
        if isinstance(record.get(outer), dict) and isinstance(found := record[outer].get(inner), list):
            return found
    if isinstance(record.get("ids"), list) and isinstance(record.get("documents") or record.get("embeddings"), list):
        columns = {name: record[key] for key, name in _CHROMA_COLUMNS.items() if isinstance(record.get(key), list)}
        if len(set(map(len, columns.values()))) == 1:
            return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return None


def _peek(rows: Iterator[Row]) -> tuple[dict[str, Any], Iterator[Row]]:
    first = next(rows, None)
    return ({}, rows) if first is None else (first[1], chain([first], rows))


def _each_in_replies(rows: Iterator[Row]) -> Iterator[Row]:
    for place, reply in rows:
        documents = documents_in_reply(reply)
        if documents is None or not all(isinstance(document, dict) for document in documents):
            raise RowError(place, "the file starts with an engine's reply, but this is no reply with documents in it")
        yield from ((place, document) for document in documents)


def _is_hit(row: dict[str, Any]) -> bool:
    extras = ("sort", "highlight", "fields", "matched_queries")
    return isinstance(row.get("_source"), dict) and "_id" in row and all(key[:1] == "_" or key in extras for key in row)


def _is_bulk_action(row: dict[str, Any]) -> bool:
    if len(row) != 1 or not row.keys() <= _BULK_ACTIONS:
        return False
    [options] = row.values()
    return isinstance(options, dict) and all(key[:1] == "_" or key in _BULK_OPTIONS for key in options)


def _envelope(row: dict[str, Any]) -> str | None:
    """The object that holds a record's text, where nothing beside it does: a search reads only top-level text."""
    if not _has_prose(row):
        for name in _ENVELOPES:
            if isinstance(row.get(name), dict) and (name == "payload" or _has_prose(row[name])):
                return name
    return None


def _has_prose(record: dict[Any, Any]) -> bool:
    return any(
        isinstance(value, str) and ("prose" in hints_of(str(key)) or word_count(value) >= WORDS_IN_PROSE)
        for key, value in record.items()
    )


def _opened(row: dict[str, Any], envelope: str) -> dict[str, Any]:
    """A key whose name is taken, or could be taken for the id, gets its object's name in front."""
    for outer in (envelope, "vector", "vectors"):
        if isinstance(inner := row.get(outer), dict) and "indices" not in inner:
            del row[outer]
            has_id = not row.keys().isdisjoint(ID_NAMES)
            for key, value in inner.items():
                name = str(key) or outer
                while name in row or (has_id and name in ID_NAMES[:2]):
                    name = f"{outer}_{name}"
                row[name] = value
        elif outer in row and inner is None:
            del row[outer]
    return row


def _from_mongodb(place: int, value: Any) -> Any:
    """Extended JSON, such as {"$oid": "..."} and {"$date": "..."}, as plain values."""
    if isinstance(value, list):
        return [_from_mongodb(place, item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _from_mongodb(place, item) for key, item in value.items()}
    try:
        match list(value.items()):
            case [("$numberInt" | "$numberLong", str(digits))]:
                return int(digits)
            case [("$numberDouble", str(digits))]:
                return float(digits)
            case [("$date", int(milliseconds))]:
                return (EPOCH + timedelta(milliseconds=milliseconds)).isoformat()
            case [("$oid" | "$date" | "$numberDecimal", str(text))]:
                return text
    except (ValueError, OverflowError):
        raise RowError(place, f"{shown(value)} is not a value that MongoDB writes") from None
    return value
