"""Optional vectors, the richer types, and filters on keys that the schema does not declare."""

from __future__ import annotations

from datetime import date
from random import Random
from typing import Any

import pytest

from hybridsearcher.errors import UnsupportedError, WriteError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Sparse, Text
from hybridsearcher.schema import DenseField, Document, Schema, SparseField, TextField
from hybridsearcher.testing.checks import about, assert_cannot_create, assert_same_documents, in_each_mode
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of

FREE = Schema({"body": TextField(), "meta": dict, "part": {"size": int}})

_KEYS = ["meta.a", "meta.b", "meta.deep.c", "meta.deep.er.d", "part.note", "meta.odd 'key\"\\%é"]
_VALUES: list[Any] = ["", "a", "A", "ab", "1", "true", "é", "it's", -7, 0, 1, 2, 2.0, 2.5, -0.25, 10**12, True, False]
_OPERATORS = ["$eq", "$ne", "$in", "$nin", "$contains", "$null", "$lt", "$lte", "$gt", "$gte", "$startswith"]


def free_document(random: Random, key: str) -> Document:
    document: Document = {"id": key, "body": "common"}
    for path in _KEYS:
        if (draw := random.random()) < 0.2:
            continue
        *parents, name = path.split(".")
        holder = document
        for parent in parents:
            holder = holder.setdefault(parent, {})
        other: Any = random.choice([None, {}, {"x": 1}, [], [[1]], [{"a": 1}, None]])
        holder[name] = other if draw < 0.35 else random.sample(_VALUES, 3) if draw < 0.55 else random.choice(_VALUES)
    return document


def free_test(random: Random, operator: str) -> dict[str, Any]:
    operand: Any = random.choice(_VALUES)
    if operator == "$null":
        operand = random.random() < 0.5
    elif operator in ("$in", "$nin"):
        operand = random.sample(_VALUES, random.randint(0, 5))
    elif operator == "$startswith":
        operand = random.choice(["", "a", "it'", "%"])
    elif operator[1] in "lg" and isinstance(operand, bool):
        operand = 1.5
    return {random.choice([*_KEYS, "meta.deep", "meta.absent"]): {operator: operand}}


class Documents(Suite):
    def test_a_document_may_lack_an_optional_vector(self, kit: Kit) -> None:
        sparse = {"terms": SparseField(required=False)} if kit.has("sparse") else {}
        schema = Schema({"body": TextField(), "vec": DenseField(2, "l2", required=False), **sparse})
        if not kit.has("optional_vectors"):
            assert_cannot_create(kit, schema)
            return
        written: list[Document] = [
            {"id": "a", "body": "pear", "vec": [9.0, 9.0], **{name: {1: 1.0} for name in sparse}},
            {"id": "b", "body": "plum"},
            {"id": "c", "body": "plum jam", "vec": None, **dict.fromkeys(sparse)},
        ]
        docs = kit.empty(schema)
        docs.upsert([{"id": "c", "vec": [0.0, 0.0]}, *written[1:2]])
        docs.upsert(written)
        assert_same_documents(schema, docs.scan(), written)
        assert_same_documents(schema, docs.get("abc"[at] for at in range(3)), written)
        for leg in (Dense([0, 0]), Dense([1, 0], exact=True), *[Sparse({1: 1.0})] * len(sparse)):
            assert docs.search(legs=[leg]).ids == ["a"]
        for hits in in_each_mode(kit, docs, Query(legs=[Text("jam"), Dense([0, 0])])):
            assert hits.ids == ["a", "c"]
        docs.delete(["a"])
        assert docs.search(vector=[0, 0]) == [] and docs.search("jam", vector=[0, 0]).ids == ["c"]

    def test_a_required_vector_cannot_be_left_out(self, kit: Kit) -> None:
        with pytest.raises(WriteError, match="'vec' is required"):
            kit.empty().upsert([kit.corpus.bare("a", {"vec": None})])

    def test_lists_of_numbers(self, kit: Kit) -> None:
        schema = Schema({"body": TextField(), "groups": list[int], "sizes": list[float]})
        if not kit.has("number_lists"):
            assert_cannot_create(kit, schema)
            return
        written: list[Document] = [
            {"id": "a", "groups": [2, 1, 2], "sizes": [0.1, 3.0]},
            {"id": "b", "groups": [12, 2**53 + 1], "sizes": [0.10000000000000002]},
            {"id": "c", "groups": [], "sizes": []},
            {"id": "d", "groups": None},
        ]
        docs = kit.index("number lists", schema, written)
        assert_same_documents(schema, docs.scan(), written)
        expected = [
            (F("groups").contains(1), "a"),
            (F("groups").contains(2**53), ""),
            (F("groups").contains(1.5), ""),
            (~F("groups").contains(1), "bcd"),
            (F("groups").isin([12, 1, 7]), "ab"),
            (F("groups").is_null(), "d"),
            (F("sizes").contains(0.1), "a"),
            (F("sizes").isin([3, 4]), "a"),
        ]
        assert ["".join(ids_of(docs.scan(where))) for where, _ in expected] == [ids for _, ids in expected]

    def test_isin_on_a_list_means_any_of_them(self, kit: Kit) -> None:
        for where in ({"tags": {"$in": ["a", "ab", "x"]}}, {"tags": {"$nin": ["", "b"]}}):
            assert ids_of(kit.docs.scan(where, fields=[])) == passing(where, kit.corpus.documents)

    def test_dates(self, kit: Kit) -> None:
        schema = Schema({"body": TextField(), "day": date})
        if not kit.has("dates"):
            assert_cannot_create(kit, schema)
            return
        days = [date(1, 1, 1), date(1969, 12, 31), date(2024, 2, 29), date(2024, 3, 1), date(9999, 12, 31)]
        written: list[Document] = [{"id": "none"}, *({"id": str(day), "day": day} for day in days)]
        docs = kit.index("dates", schema, written)
        assert_same_documents(schema, docs.scan(), written)
        for operator in ("$eq", "$ne", "$lt", "$gte"):
            for day in days:
                assert ids_of(docs.scan({"day": {operator: str(day)}})) == passing({"day": {operator: day}}, written)

    def test_a_text_field_takes_a_list(self, kit: Kit) -> None:
        docs = kit.empty(Schema({"body": TextField()}))
        written: list[Document] = [{"id": "a", "body": ["red pear", "", "jam"]}, {"id": "b", "body": []}]
        if not kit.has("text_lists"):
            with pytest.raises(WriteError, match="text_lists"):
                docs.upsert(written)
            return
        written += [{"id": "c", "body": '["jam"]'}, {"id": "d", "body": ["fig"]}]
        docs.upsert(written)
        assert_same_documents(Schema({"body": TextField()}), docs.scan(), written)
        assert [sorted(docs.search(text).ids) for text in ("pear", "jam")] == [["a"], ["a", "c"]]

    def test_random_filters_on_undeclared_keys(self, kit: Kit) -> None:
        random = Random(self.seed)
        written = [free_document(random, f"f{number}") for number in range(60)]
        docs = kit.index("free", FREE, written)
        assert_same_documents(FREE, docs.scan(), written)
        if not kit.has("key_filters"):
            with pytest.raises(UnsupportedError, match="key_filters"):
                docs.count({"meta.a": 1})
            return
        tests = [free_test(kit.random, operator) for operator in _OPERATORS * 4 * self.rounds]
        groups = [{joint: kit.random.sample(tests, 3)} for joint in ("$and", "$or", "$or") * 3]
        for at, where in enumerate([*tests, *groups, *({"$not": group} for group in groups)]):
            with about(where):
                if at % 4:
                    assert ids_of(docs.scan(where, fields=[])) == passing(where, written)
                else:
                    assert sorted(docs.search("common", where=where, limit=60).ids) == passing(where, written)

    def test_a_key_with_a_dot_has_the_path_that_it_spells(self, kit: Kit) -> None:
        if kit.has("key_filters"):
            docs = kit.empty(FREE)
            docs.upsert([{"id": "a", "meta": {"file.name": "x"}}, {"id": "b", "meta": {"file": {"name": "x"}}}])
            assert ids_of(docs.scan({"meta.file.name": "x"})) == ["a", "b"]

    def test_ten_thousand_distinct_keys(self, kit: Kit) -> None:
        if kit.has("key_filters"):
            docs = kit.empty(FREE)
            docs.upsert({"id": str(n), "meta": {f"k{n}_{at}": at for at in range(100)}} for n in range(100))
            assert ids_of(docs.scan(F("meta.k77_99") >= 99, fields=[])) == ["77"]
