"""Assertions that several parts make."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

import pytest

from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.query.arguments import Query
from hybridsearcher.results import Hits
from hybridsearcher.schema import Document, Schema
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.suite import Kit

REFUSALS = (InvalidInputError, UnsupportedError)
TIED = "tied_scores"
FLOAT32 = 1e-6
"""The relative error that a few float32 operations may leave."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Say in a failure which of a test's many inputs it was."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(f"With {subject!r:.3000}")
        raise


def assert_page(hits: Hits, fused: Sequence[tuple[Any, float]], query: Query, noise: float = 0.0) -> None:
    """The hits are the query's page of `fused`. Only scores that float32 cannot tell apart may change places."""
    page, scores = fused[query.offset : query.offset + query.limit], dict(fused)
    assert len(set(hits.ids)) == len(hits) == len(page), f"{hits.ids} should be {[key for key, _ in page]}"
    for hit, (key, score) in zip(hits, page, strict=True):
        near = pytest.approx(score, rel=2 * FLOAT32, abs=noise)
        assert hit.score == near, f"{hit.id!r} is where {key!r} should be" if hit.id != key else f"the score of {key!r}"
        if hit.id != key:
            assert scores.get(hit.id) == near, f"{hit.id!r} is where {key!r} should be"
            assert any(other != score and other == near for other in scores.values()), (
                f"equal scores order by id, but {hit.id!r} is where {key!r} should be"
            )


def in_each_mode(kit: Kit, docs: HybridSearcher, query: Query) -> list[Hits]:
    """The hits of the planner's choice, which is native where the suite expects that, and of client fusion."""
    chosen, client = (docs.search_many([replace(query, mode=mode)])[0] for mode in ("auto", "client"))
    assert client.plan.mode == "client"
    if kit.expects_native(query.fusion, any(leg.weight != 1 for leg in query.legs or ())):
        if chosen.plan.code == TIED:  # The engine's fusion is then checked against legs in the engine's order.
            assert docs.verify([query]).ok
            return [chosen, client]
        assert chosen.plan.mode == "native", f"{query.fusion!r} should be native: {chosen.plan.reason}"
    return [chosen, client]


def assert_same_documents(schema: Schema, found: Iterable[Document], written: Iterable[Document]) -> None:
    """The same documents in any order, with equal values of equal types; vectors as float32."""
    found, written = (sorted(documents, key=lambda document: document["id"]) for documents in (found, written))
    assert [document["id"] for document in found] == [document["id"] for document in written]
    for got, wanted in zip(found, written, strict=True):
        assert _comparable(schema, got, "") == _comparable(schema, wanted, "")
        for path in schema.vectors:
            assert isinstance(value_at(got, path), list | dict | None), "documents are plain data"


def _comparable(schema: Schema, value: Any, path: str) -> Any:
    if path in schema.vectors and value is not None:
        if isinstance(value, Mapping):
            return dict(zip(value, array("f", value.values()), strict=True))
        return list(array("f", value))
    if isinstance(value, dict):
        return {key: _comparable(schema, item, f"{path}.{key}" if path else key) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(schema, item, f"{path}[]") for item in value]
    return value.isoformat() if isinstance(value, datetime) else (type(value).__name__, value)


def assert_cannot_create(kit: Kit, schema: Schema) -> None:
    docs = kit.missing()
    with pytest.raises(UnsupportedError):
        docs.preview(schema)
    with pytest.raises(UnsupportedError):
        kit.create(docs, schema)
    assert not docs.exists()
