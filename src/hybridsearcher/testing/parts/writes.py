"""Creating and dropping, and that what is written reads back the same or is refused by name."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import pytest

from hybridsearcher.errors import HybridSearchError, IndexNotFoundError, WriteError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Text
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import REFUSALS, assert_same_documents
from hybridsearcher.testing.corpus import random_filter
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of

NUMBERED = Schema({"body": TextField(), "spot": DenseField(2, "l2"), "size": int}, id_type=int)

_ORDINARY: list[Document] = [
    {},
    dict.fromkeys(["body", "label", "size", "price", "flag", "seen", "tags", "meta", "extra"]),
    {"body": "", "label": "", "size": 0, "price": 0.0, "flag": False, "tags": [], "meta": {}, "extra": {}},
    {"meta": {"owner": None, "inner": {}}, "tags": ["b", "a", "b", ""]},
    {"meta": {"owner": "007", "other": [1, 1.0, True, None, "1"], "inner": {"level": 1, "deep": {"x": {}}}}},
    {"extra": {"n": 1, "when": "2024-01-01", "a.b": 1, "": 2}, "label": " padded "},
    {"extra": {"n": "one", "when": {"not": "a date"}, "a": {"b": 2}}, "label": "NULL"},
    {"size": 2**53 + 1, "price": 0.1 + 0.2, "extra": {"big": 2**53 + 1, "third": 1 / 3}},
    {"vec": [0.1, -1 / 3, 1e-8, 12345.678], "spot": [0.0, 0.0, 0.0]},
]
_EXTREME: list[Document] = [
    *({"size": size, "extra": {"size": size}} for size in (-(2**63), 2**63 - 1)),
    *({"price": price, "extra": {"price": price}} for price in (5e-324, -1.7976931348623157e308, 1e22)),
    *({"seen": moment.replace(tzinfo=UTC)} for moment in (datetime.min, datetime.max, datetime(1582, 10, 10))),
    {"spot": [1e18, -1e-30, 1.1754944e-38]},
    {"tags": [str(number) for number in range(5000)]},
    {"tags": ["x" * 40_000]},
    {"extra": {"long": "界" * 30_000}},
    {"body": "x" * 40_000},
]
_CALLS: list[Callable[[HybridSearcher], Any]] = [
    lambda docs: docs.upsert([numbered(1)]),
    lambda docs: docs.get([1]),
    lambda docs: docs.delete([1]),
    lambda docs: docs.delete(where=F("size") == 1),
    lambda docs: docs.search("row"),
    lambda docs: docs.search("row", vector=[1, 1]),
    lambda docs: list(docs.scan()),
    lambda docs: docs.count(),
]


def numbered(key: int) -> Document:
    return {"id": key, "body": "row", "spot": [1.0, key % 7], "size": key % 5}


class Writes(Suite):
    def test_create_describe_and_drop(self, kit: Kit) -> None:
        docs = kit.missing()
        assert docs.preview(NUMBERED).schema == NUMBERED
        assert not docs.exists()
        kit.create(docs, NUMBERED)
        assert docs.exists()
        assert (docs.count(), list(docs.scan()), docs.search("row", vector=[1, 1])) == (0, [], [])
        created = docs.describe().created
        docs.upsert([numbered(1)])
        assert docs.describe().created == kit.reopened(docs).describe().created == created
        with pytest.raises(HybridSearchError, match="exists"):
            kit.create(docs, NUMBERED)
        kit.create(docs, NUMBERED, exist_ok=True)
        assert docs.count() == 1
        docs.drop()
        assert not docs.exists()
        with pytest.raises(IndexNotFoundError):
            docs.count()
        changed = Schema({"spot": DenseField(3, "l2"), "size": str})
        kit.create(docs, changed)
        assert (docs.describe().schema, docs.count()) == (changed, 0)
        assert not created or docs.describe().created != created

    def test_a_missing_index_raises_and_is_not_created(self, kit: Kit) -> None:
        docs = kit.missing()
        for call in _CALLS:
            with pytest.raises(IndexNotFoundError):
                call(docs)
        for method in (docs.describe, docs.drop):
            with pytest.raises(IndexNotFoundError):
                method()
        assert not docs.exists()

    def test_an_index_dropped_by_another_searcher_stays_dropped(self, kit: Kit) -> None:
        docs = kit.missing()
        kit.create(docs, NUMBERED)
        # A searcher that has met the index sends its next request without asking whether it still exists.
        others = [kit.reopened(docs) for _ in _CALLS]
        assert [other.count() for other in reversed(others)] == [0] * len(others)
        docs.drop()
        for other, call in zip(others, _CALLS, strict=True):
            with pytest.raises(IndexNotFoundError):
                call(other)
            assert not docs.exists()

    def test_another_searcher_sees_a_write_at_once(self, kit: Kit) -> None:
        docs = kit.empty(NUMBERED)
        other = kit.reopened(docs)
        assert other.search("row", vector=[1, 1]).ids == []
        docs.upsert(map(numbered, [1, 2]))
        assert sorted(other.search("row", vector=[1, 1]).ids) == [1, 2]
        docs.delete([1])
        assert other.search("row", vector=[1, 1]).ids == [2]

    def test_an_id_past_the_limit_is_refused_alone(self, kit: Kit) -> None:
        docs = kit.empty()
        limit = docs.describe().limits.id_bytes
        longest = "é" * (limit // 2) + "x" * (limit % 2)
        result = docs.upsert(map(kit.corpus.bare, [longest + "x", longest]), on_error="collect")
        assert [f"{limit:,}" in reason for reason in result.rejected.values()] == [True]
        assert ids_of(docs.scan()) == [longest]

    def test_another_searcher_finds_the_schema_and_the_documents(self, kit: Kit) -> None:
        docs = kit.reopened(kit.docs)
        description = docs.describe()
        assert description.schema == kit.corpus.schema
        assert description.engine and description.version and "body" in description.analyzers
        found = docs.get(ids_of(kit.corpus.documents))
        assert_same_documents(kit.corpus.schema, found, kit.corpus.documents)

    def test_a_schema_given_by_the_caller_must_fit_the_index(self, kit: Kit) -> None:
        if not kit.has("reopen"):
            pytest.skip("No second searcher can reach this index.")
        query = Query(legs=kit.corpus.finding_all())
        assert kit.reopened(kit.docs, kit.corpus.schema).search(query).ids == kit.docs.search(query).ids
        wrong = Schema({**kit.corpus.schema.fields, "spot": DenseField(9, "l2")})
        with pytest.raises(REFUSALS, match="schema="):
            kit.reopened(kit.docs, wrong).count()

    def test_get_keeps_the_order_asked_and_leaves_out_the_absent(self, kit: Kit) -> None:
        keys = kit.random.sample(ids_of(kit.corpus.documents), 20)
        assert [document["id"] for document in kit.docs.get(["absent", *keys, keys[0] + " "])] == keys
        assert kit.docs.get([]) == []

    def test_values_read_back_as_written(self, kit: Kit) -> None:
        docs, written = kit.empty(), [kit.corpus.bare(f"o{at}", values) for at, values in enumerate(_ORDINARY)]
        if kit.has("sparse"):
            written.append(kit.corpus.bare("sparse", {"terms": {0: 0.1, 7: 1e-6, 2**32 - 2: 12345.678}}))
        assert docs.upsert(written).written == len(written)
        assert_same_documents(kit.corpus.schema, docs.get(ids_of(written)), written)
        assert_same_documents(kit.corpus.schema, docs.scan(), written)

    def test_extreme_values_read_back_as_written_or_are_refused(self, kit: Kit) -> None:
        docs, written = kit.empty(), [kit.corpus.bare(f"e{at}", values) for at, values in enumerate(_EXTREME)]
        written.append(kit.corpus.bare("plain"))
        if kit.has("sparse"):
            written.append(kit.corpus.bare("no terms", {"terms": {}}))
        result = docs.upsert(written, on_error="collect")
        kept = [document for document in written if document["id"] not in result.rejected]
        assert "plain" not in result.rejected
        assert result.written == len(kept)
        assert_same_documents(kit.corpus.schema, docs.scan(), kept)
        for document in kept:
            for path in document.keys() & {"size", "price", "seen"}:
                assert ids_of(docs.scan(F(path) == document[path])) == [document["id"]]

    def test_times_keep_their_microseconds(self, kit: Kit) -> None:
        times = [
            datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC),
            datetime(2024, 6, 1, 12, 0, 0, 123_456, UTC),
            datetime(2024, 6, 1, 21, 0, 0, 123_457, timezone(timedelta(hours=9))),
        ]
        docs = kit.empty()
        docs.upsert(kit.corpus.bare(f"t{at}", {"seen": moment}) for at, moment in enumerate(times))
        for at, moment in enumerate(times):
            found = [(doc["id"], doc["seen"], doc["seen"].utcoffset()) for doc in docs.scan(F("seen") == moment)]
            assert found == [(f"t{at}", moment, timedelta(0))]

    def test_int_ids_are_numbers(self, kit: Kit) -> None:
        keys = [-(2**63), -1, 0, 9, 10, 2**53, 2**53 + 1, 2**63 - 1]
        docs = kit.empty(NUMBERED)
        docs.upsert(map(numbered, reversed(keys)))
        assert_same_documents(NUMBERED, docs.get(keys), map(numbered, keys))
        assert ids_of(docs.scan(F("id") > 9)) == keys[4:]
        tied = [Text("row", where=F("id") == key, name=str(key)) for key in (10, 9, -1)]
        assert docs.search(legs=tied).ids == [-1, 9, 10]
        docs.delete([2**53, 0])
        assert ids_of(docs.scan()) == [key for key in keys if key not in (2**53, 0)]

    def test_upsert_replaces_the_whole_document(self, kit: Kit) -> None:
        docs = kit.empty()
        docs.upsert([kit.corpus.bare("a", {"body": "old", "size": 1, "tags": ["x"], "extra": {"gone": 1}})])
        last = kit.corpus.bare("a", {"body": "new", "extra": {"kept": 2}})
        docs.upsert([kit.corpus.bare("a", {"body": "between", "size": 2}), last])
        assert_same_documents(kit.corpus.schema, docs.scan(), [last])
        assert [docs.search(text).ids for text in ("old", "between", "new")] == [[], [], ["a"]]
        assert (docs.count(), docs.count(F("size").is_null() & F("tags").is_null())) == (1, 1)

    def test_a_write_that_was_not_waited_for_shows_after_refresh(self, kit: Kit) -> None:
        docs = kit.empty()
        docs.upsert([kit.corpus.bare("a", {"body": "late"})], wait=False)
        docs.refresh()
        assert docs.search("late").ids == ["a"]

    def test_an_optimized_index_has_the_same_documents_and_takes_more(self, kit: Kit) -> None:
        docs = kit.empty()
        docs.optimize()
        for key in "abc":
            docs.upsert([kit.corpus.bare(key, {"body": "early"})], wait=key != "c")
        docs.delete(["b"], wait=False)
        docs.optimize()
        assert sorted(docs.search("early").ids) == ["a", "c"]
        docs.upsert([kit.corpus.bare("a", {"body": "late"})])
        assert (docs.search("early").ids, docs.search("late").ids, docs.count()) == (["c"], ["a"], 2)

    def test_a_document_that_does_not_fit_is_named(self, kit: Kit) -> None:
        faults: dict[str, Document] = {
            "colour": {"colour": "red"},
            "size": {"size": 1.7},
            "flag": {"flag": 1},
            "vec": {"vec": [1.0]},
            "spot": {"spot": [float("nan"), 0, 0]},
        }
        docs, bad = kit.empty(), [kit.corpus.bare(f"bad {field}", values) for field, values in faults.items()]
        with pytest.raises(WriteError, match="bad colour"):
            docs.upsert(bad)
        result = docs.upsert([kit.corpus.bare("a"), *bad, kit.corpus.bare("b")], on_error="collect")
        assert (result.written, sorted(result.rejected)) == (2, ids_of(bad))
        assert all(field in result.rejected[f"bad {field}"] for field in faults)
        assert ids_of(docs.scan()) == ["a", "b"]

    @pytest.mark.parametrize("field", ["body", "label"])
    def test_long_text_is_never_cut(self, kit: Kit, field: str) -> None:
        docs, stored = kit.empty(), kit.corpus.bare("long", {field: "short"})
        docs.upsert([stored])
        written = [kit.corpus.bare("a"), kit.corpus.bare("long", {field: "界" * 22_000}), kit.corpus.bare("b")]
        result = docs.upsert(written, on_error="collect")
        if result.rejected:
            limit = docs.describe().limits.value_bytes[field]
            assert all(part in result.rejected["long"] for part in (field, "66,000", f"{limit:,}"))
            written[1] = stored
        assert_same_documents(kit.corpus.schema, docs.scan(), written)

    def test_delete_by_id_and_by_filter(self, kit: Kit) -> None:
        docs, left = kit.empty(), kit.corpus.documents[5:]
        docs.upsert(kit.corpus.documents)
        docs.delete([*ids_of(kit.corpus.documents[:5]), "absent"])
        docs.delete([])
        docs.delete(where=F("id").isin([]))
        for share in ("d", "D"):
            where = {"id": {"$startswith": share}, "$not": random_filter(kit.random, 2)}
            docs.delete(where=where)
            gone = passing(where, left)
            left = [document for document in left if document["id"] not in gone]
        with pytest.raises(REFUSALS):
            docs.delete(where={})
        assert ids_of(docs.scan()) == ids_of(docs.get(ids_of(kit.corpus.documents))) == ids_of(left)
        for name, leg in docs.search_legs([Query(legs=kit.corpus.finding_all())])[0].items():
            assert sorted(leg.ids) == ids_of(left), name
