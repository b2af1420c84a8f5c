"""`update`, `replace` and `add_fields`, alone and in a random run against a plain dictionary."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from random import Random
from typing import Any

import pytest

from hybridsearcher.errors import InvalidInputError, UnsupportedError, WriteError
from hybridsearcher.filters import F
from hybridsearcher.query.legs import Dense, Text
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import about, assert_same_documents
from hybridsearcher.testing.reference import passing, updated
from hybridsearcher.testing.suite import Kit, Suite, ids_of

SHOP = Schema(
    {"body": TextField(), "spot": DenseField(2, "l2"), "price": float, "tags": list[str], "team": str, "meta": dict}
)
_WORDS = ["amber", "birch", "cedar", "delta"]


class CountingEmbedder:
    """A text's vector is its length."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def __call__(self, texts: list[str]) -> list[list[float]]:
        self.texts += texts
        return [[len(text), 1.0] for text in texts]


def item(key: str, **values: Any) -> Document:
    return {"id": key, "body": "pear", "spot": [1.0, 2.0], "team": "red", **values}


def _need(kit: Kit, capability: str, call: Any) -> None:
    """Where the capability is lacking, the call must be refused by that name, and the test ends."""
    if not kit.has(capability):
        with pytest.raises(UnsupportedError, match=capability):
            call()
        pytest.skip(f"Refused as it should be: the engine lacks {capability}.")


def _without_nulls(value: Any) -> Any:
    """A cleared field may read back as None or not at all."""
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    return value


def _assert_holds(docs: HybridSearcher, schema: Schema, expected: Any) -> None:
    assert_same_documents(schema, map(_without_nulls, docs.scan()), map(_without_nulls, expected))


class Changes(Suite):
    def test_update_changes_the_given_fields_and_keeps_the_rest(self, kit: Kit) -> None:
        docs = kit.empty(SHOP)
        docs.upsert([item("a", price=1.0, tags=["x"], meta={"n": 1}), item("b", price=2.0, tags=[])])
        _need(kit, "update", lambda: docs.update([{"id": "a", "price": 9.9}]))
        changes = [{"id": "a", "price": 9.9, "tags": []}, {"id": "b", "tags": None, "body": "plum", "spot": [5, 5]}]
        assert docs.update([*changes, {"id": "b", "price": 3}, {"id": "b", "price": 4}, {"id": "a"}]).written == 5
        expected = [item("a", price=9.9, tags=[], meta={"n": 1}), item("b", price=4.0, body="plum", spot=[5.0, 5.0])]
        _assert_holds(docs, SHOP, expected)
        assert [docs.search(text).ids for text in ("pear", "plum")] == [["a"], ["b"]]
        assert [docs.search(vector=spot)[0].id for spot in ([1, 2], [5, 5])] == ["a", "b"]
        assert (ids_of(docs.scan(F("tags").is_null())), ids_of(docs.scan(F("price") > 5))) == (["b"], ["a"])

    def test_update_never_creates_a_document_and_names_a_wrong_value(self, kit: Kit) -> None:
        docs = kit.empty(SHOP)
        docs.upsert([item("a"), item("b"), item("c")])
        _need(kit, "update", lambda: docs.update([{"id": "a"}]))
        changes = [item("new"), {"id": "a", "price": "dear"}, {"id": "b", "spot": None}, {"id": "c", "price": 1}]
        result = docs.update(changes, on_error="collect")
        assert (result.written, sorted(result.rejected)) == (1, ["a", "b", "new"])
        assert "'price'" in result.rejected["a"] and "'spot'" in result.rejected["b"]
        with pytest.raises(WriteError, match="'new'"):
            docs.update([{"id": "new"}])
        _assert_holds(docs, SHOP, [item("a"), item("b"), item("c", price=1.0)])

    def test_update_merges_an_object(self, kit: Kit) -> None:
        docs = kit.empty(SHOP)
        docs.upsert([item("a", meta={"n": 1, "gone": 2, "deep": {"x": 1}, "list": [1], "a.b": 1}), item("b")])
        patch = {"gone": None, "deep": {"y": 2}, "list": [2], "n": {"now": "object"}, "c.d": 2}
        _need(kit, "update", lambda: docs.update([{"id": "a"}]))
        _need(kit, "conditional_updates", lambda: docs.update([{"id": "a", "meta": patch}]))
        docs.update([{"id": "a", "meta": patch}, {"id": "b", "meta": {"n": 1}}])
        merged = {"n": {"now": "object"}, "deep": {"x": 1, "y": 2}, "list": [2], "a.b": 1, "c.d": 2}
        _assert_holds(docs, SHOP, [item("a", meta=merged), item("b", meta={"n": 1})])
        if kit.has("key_filters"):
            assert ids_of(docs.scan({"meta.deep.x": 1, "meta.deep.y": 2, "meta.gone": {"$null": True}})) == ["a"]
            assert ids_of(docs.scan({"meta.n": 1})) == ["b"]

    def test_updates_of_different_fields_never_undo_each_other(self, kit: Kit) -> None:
        docs = kit.empty(SHOP)
        docs.upsert([item("a")])
        _need(kit, "update", lambda: docs.update([{"id": "a"}]))
        patches: list[Any] = [lambda n: {"price": float(n)}, lambda n: {"team": str(n)}, lambda n: {"tags": [str(n)]}]
        if kit.has("conditional_updates"):
            patches += [lambda n: {"meta": {f"x{n}": n}}, lambda n: {"meta": {f"y{n}": n}}]
        writers = [kit.reopened(docs) for _ in patches]

        def write(writer: HybridSearcher, patch: Any) -> None:
            for number in range(5):
                writer.update([{"id": "a", **patch(number)}], wait=False)

        with ThreadPoolExecutor(len(patches)) as pool:
            list(pool.map(write, writers, patches))
        docs.refresh()
        expected = item("a")
        for patch in patches:
            for number in range(5):
                expected = updated(expected, patch(number))
        _assert_holds(docs, SHOP, [expected])

    def test_only_changed_text_is_embedded(self, kit: Kit) -> None:
        docs = kit.missing(embedder := CountingEmbedder())
        vector = DenseField(2, "l2", source=["title", "body"], required=not kit.has("optional_vectors"))
        kit.create(docs, Schema({"title": TextField(), "body": TextField(), "v": vector, "file": str}))
        chunks = [{"id": f"c{at}", "title": "t", "body": word, "file": "f"} for at, word in enumerate(_WORDS)]
        docs.upsert([*chunks, {"id": "other", "body": "x", "file": "g"}])
        embedder.texts.clear()
        docs.upsert(chunks)
        docs.upsert([docs.get(["other"])[0] | {"body": "xyz"}])
        result = docs.replace([*chunks[:2], chunks[2] | {"body": "fig"}], where=F("file") == "f")
        assert (result.written, result.unchanged, result.deleted, embedder.texts) == (1, 2, 1, ["xyz", "t fig"])
        assert {doc["id"]: doc["v"][0] for doc in docs.scan()} == {"c0": 7, "c1": 7, "c2": 5, "other": 3}
        if kit.has("update") and kit.has("conditional_updates"):
            docs.update([{"id": "c0", "file": "h"}, {"id": "c1", "title": "t"}, {"id": "c2", "title": "long"}])
            assert (embedder.texts[2:], docs.search(legs=[Dense([8, 1])])[0].id) == (["long fig"], "c2")
            if kit.has("optional_vectors"):
                docs.update([{"id": "other", "body": " "}])
                assert docs.get(["other"])[0].get("v") is None
                assert "other" not in docs.search(legs=[Dense([0, 1])]).ids
                docs.update([{"id": "c1", "v": None}])
                assert sorted(docs.search(legs=[Dense([0, 1])]).ids) == ["c0", "c2"]

    def test_a_replace_that_is_refused_deletes_nothing(self, kit: Kit) -> None:
        docs, old = kit.empty(SHOP), [item("a"), item("b"), item("z", team="blue")]
        docs.upsert(old)
        with pytest.raises(InvalidInputError, match="filter"):
            docs.replace([item("c")], where={})
        for bad in (item("d", team="blue"), item("d", price="dear")):
            with pytest.raises(WriteError, match="'d'"):
                docs.replace([item("c"), bad], where=F("team") == "red")
        _assert_holds(docs, SHOP, old)
        result = docs.replace(iter([item("c"), item("d", team="blue")]), where=F("team") == "red", on_error="collect")
        assert (result.written, result.deleted, ids_of(docs.scan())) == (1, 0, ["a", "b", "c", "z"])
        assert docs.replace([], where=F("team") == "red").deleted == 3
        assert ids_of(docs.scan()) == ["z"]

    def test_replaces_that_race_leave_the_documents_of_one(self, kit: Kit) -> None:
        docs, red = kit.empty(SHOP), F("team") == "red"
        rival = kit.reopened(docs)
        docs.upsert([item("a"), item("b"), item("c")])
        ours, theirs = [item("a"), item("c", body="fig"), item("d")], [item("b"), item("c", body="plum"), item("e")]
        # The rival runs after this call has read and written, and before it deletes.
        docs.replace(ours, where=red, progress=lambda *_: rival.replace(theirs, where=red))
        assert ids_of(docs.scan()) == ["a", "c", "d"]
        if kit.has("analysis"):  # Elsewhere a value may read back changed, so only the ids are compared.
            _assert_holds(docs, SHOP, ours)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda one, given: one.replace(given, where=red), [docs, rival], [ours[:1], ours[1:]]))
        assert ids_of(docs.scan()) in (["a"], ["c", "d"])

    def test_a_scoped_write_never_crosses_the_scope(self, kit: Kit) -> None:
        docs, theirs = kit.empty(SHOP), item("z", team="blue", price=1.0)
        docs.upsert([item("a"), item("b"), theirs])
        red, pears = docs.scoped(F("team") == "red"), F("price").is_null()
        _need(kit, "scoped_writes", lambda: red.replace([item("a")], where=pears))
        if kit.has("update"):
            changes = [{"id": "z", "price": 2}, {"id": "z", "team": "red"}, {"id": "a", "team": "blue"}]
            result = red.update([*changes, {"id": "b", "team": "red", "tags": ["x"]}], on_error="collect")
            assert (result.written, sorted(result.rejected)) == (1, ["a", "z"])
        for intruder in (item("z"), item("y", team="blue")):
            with pytest.raises(WriteError):
                red.replace([intruder], where=pears)
        assert red.replace([item("b", body="plum"), item("c")], where=~(F("id") == "none")).deleted == 1
        _assert_holds(docs, SHOP, [item("b", body="plum"), item("c"), theirs])

    def test_other_searchers_notice_added_fields(self, kit: Kit) -> None:
        docs = kit.missing()
        kit.create(docs, Schema({"body": TextField(), "n": int}))
        docs.upsert([{"id": "a", "body": "pear", "n": 1}])
        _need(kit, "add_fields", lambda: docs.add_fields({"material": str}))
        writer, filterer, reader, searcher, updater = others = [kit.reopened(docs) for _ in range(5)]
        assert [other.search("pear").ids for other in others] == [["a"]] * 5
        added = {"material": str, "note": TextField(), "day": date, "vec": DenseField(2, "l2"), "meta": dict}
        docs.add_fields(added)
        docs.add_fields({"material": str})
        with pytest.raises(InvalidInputError, match="'n' exists"):
            docs.add_fields({"n": str})
        new = {"id": "b", "material": "oak", "note": "fig", "day": date(2024, 1, 2), "vec": [1, 2], "meta": {"k": 1}}
        writer.upsert([new])
        assert ids_of(filterer.scan(F("material").is_null())) == ["a"]
        assert searcher.search("fig").ids == ["b"]
        if kit.has("update"):
            updater.update([{"id": "b", "n": 2}])
            new["n"] = 2
        schema = docs.describe().schema
        assert list(schema.fields) == ["body", "n", *added]
        assert_same_documents(schema, reader.get(["a", "b"]), [{"id": "a", "body": "pear", "n": 1}, new])
        assert docs.search(vector=[0, 0]).ids == docs.search(legs=[Text("fig", ["note"])]).ids == ["b"]

    def test_a_random_run_of_writes_against_a_dictionary(self, kit: Kit) -> None:
        docs, model, random = kit.missing(), dict[str, Document](), kit.random
        kit.create(docs, SHOP)
        added: list[str] = []
        steps = ["upsert", "replace", "delete", *["update"] * 2 * kit.has("update")] * 3 * self.rounds
        steps += ["add_fields"] * 2 * kit.has("add_fields")
        for step in ["upsert", *random.sample(steps, len(steps))]:
            keys = random.choices("abcdefgh", k=4)
            written = [item(key, **_random_values(random, added)) for key in keys]
            with about((step, written)):
                if step == "upsert":
                    docs.upsert(written)
                    model |= {document["id"]: document for document in written}
                elif step == "replace":
                    written = [document | {"team": "red"} for document in written]
                    docs.replace(written, where={"team": "red"})
                    model = {key: document for key, document in model.items() if document.get("team") != "red"}
                    model |= {document["id"]: document for document in written}
                elif step == "delete":
                    docs.delete(keys[:2])
                    model = {key: document for key, document in model.items() if key not in keys[:2]}
                elif step == "update":
                    patches = [{"id": key, **_random_values(random, added)} for key in keys]
                    for patch in patches if not kit.has("conditional_updates") else ():
                        patch.pop("meta", None)
                    assert docs.update(patches, on_error="collect").rejected.keys() == set(keys) - model.keys()
                    for patch in patches:
                        model |= {key: updated(model[key], patch) for key in model.keys() & {patch["id"]}}
                else:
                    added.append(f"added{len(added)}")
                    docs.add_fields({added[-1]: int})
                _assert_holds(docs, SHOP, model.values())
                tests: list[Any] = [{"tags": {"$null": True}}, *({name: {"$gte": 1}} for name in ["price", *added])]
                where = random.choice(
                    tests + [{"meta.a": {"$eq": 1}}, {"meta.b.c": {"$lt": 2}}] * kit.has("key_filters")
                )
                assert ids_of(docs.scan(where, fields=[])) == passing(where, model.values())
                word = random.choice(_WORDS)
                assert sorted(docs.search(word).ids) == ids_of(doc for doc in model.values() if doc["body"] == word)


def _random_values(random: Random, added: list[str]) -> Document:
    number = random.randint(0, 2)
    values: Document = {
        "body": random.choice([*_WORDS, None]),
        "spot": [float(number), 1.0],
        "price": random.choice([number / 2, None]),
        "tags": random.choice([[], ["x"], None]),
        "team": random.choice(["red", "blue"]),
        "meta": random.choice([{"a": number}, {"b": {"c": number}}, {"b": {"d": 1}}, {"b": 1}, {"a": None}, None]),
        **dict.fromkeys(added, number),
    }
    return {name: value for name, value in values.items() if random.random() < 0.5}
