"""The hidden fields of an index of ours that follow from a document's own values."""

from __future__ import annotations

from datetime import datetime

from hybridsearcher.documents import put_at, value_at
from hybridsearcher.drivers.columns import to_microseconds
from hybridsearcher.drivers.lucene.coercion import read_moment, texts_in
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import EMPTY_LISTS, KEY, KEYS, MICROSECONDS, TERMS, LuceneIndex
from hybridsearcher.drivers.lucene.keys import key_terms
from hybridsearcher.schema import Document

DERIVED = {KEY: "id", TERMS: "words", KEYS: "undeclared keys", MICROSECONDS: "times", EMPTY_LISTS: "empty lists"}
"""Each such field, and what it is a copy of."""


def derived_from(index: LuceneIndex, document: Document) -> Json:
    """The values may be checked ones, or JSON as any software stored it."""
    derived: Json = {KEY: document["id"]}
    for path, analyzer in index.term_analyzers.items():
        if (text := value_at(document, path) if "." in path else document.get(path)) is not None:
            put_at(derived, f"{TERMS}.{path}", analyzer.terms(text if type(text) is str else texts_in(text)))
    for path in index.stored_by_kind["datetime"]:
        if (moment := value_at(document, path)) is not None:
            moment = moment if isinstance(moment, datetime) else read_moment(index.columns[path], moment)
            if isinstance(moment, datetime):
                put_at(derived, f"{MICROSECONDS}.{path}", to_microseconds(moment))
    if empty := [path for path in index.stored_by_kind["list"] if value_at(document, path) == []]:
        derived[EMPTY_LISTS] = empty
    if KEYS in index.helpers and (keys := key_terms(index.stored, document)):
        derived[KEYS] = keys
    return derived


def stale_fields(index: LuceneIndex, document: Document, source: Json) -> list[str]:
    """The hidden fields of `source` that do not follow from its document."""
    expected = derived_from(index, document)
    return [name for name in DERIVED if _filled(source.get(name)) != _filled(expected.get(name))]


def staleness(index: LuceneIndex, document: Document, source: Json) -> str | None:
    """Why searches and filters would not see this document as it is, because other software wrote it."""
    stale = [DERIVED[name] for name in stale_fields(index, document, source)]
    return f"other software wrote it, so the index's copy of its {', '.join(stale)} is out of date" if stale else None


def _filled(value: object) -> object:
    """The value with its lists sorted, and without empty parts or the nulls with which an update clears a value."""
    if isinstance(value, dict):
        return {name: kept for name, item in value.items() if (kept := _filled(item)) is not None} or None
    return (sorted(value) or None) if isinstance(value, list) else value
