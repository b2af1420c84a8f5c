"""A searcher whose description is of an index that is no longer there."""

import json
from datetime import UTC, datetime

import pytest

from hybridsearcher import Dense, DenseField, EngineUnavailableError, F, IndexNotFoundError, Schema, Text, TextField
from tests.standins.fusion.proxy import Proxy


def make(docs, metric):
    docs.create(Schema({"body": TextField(), "spot": DenseField(2, metric)}))
    docs.upsert([{"id": "near", "body": "pear", "spot": [1, 1.5]}, {"id": "far", "body": "plum", "spot": [9, 9]}])


def scored(docs, legs):
    return [(hit.id, hit.score) for hit in docs.search(legs=legs, mode="client")]


@pytest.mark.parametrize(
    "legs", [[Dense([1, 1])], [Dense([1, 1], exact=True)], [Text("pear"), Dense([1, 1])]], ids=["graph", "exact", "two"]
)
def test_an_index_created_again_is_searched_by_its_own_metric(server, searcher, index_name, legs):
    stale, other = searcher(server.url(index_name)), searcher(server.url(index_name))
    make(other, "cosine")
    try:
        before = scored(stale, legs)
        other.drop()
        make(other, "l2")
        assert scored(stale, legs) == scored(other, legs) != before
        assert stale.describe().schema == other.describe().schema
    finally:
        other.drop()
    with pytest.raises(IndexNotFoundError):
        scored(stale, legs)


@pytest.mark.parametrize(
    "read",
    [
        lambda docs: docs.search("pear").ids,
        lambda docs: docs.search("pear", vector=[9, 9], limit=1).ids,
        lambda docs: [document["id"] for document in docs.scan() if isinstance(document.get("when"), datetime)],
    ],
    ids=["text", "fused", "scan"],
)
def test_an_index_created_again_is_read_by_its_own_fields(server, searcher, index_name, read):
    stale, other = searcher(server.url(index_name)), searcher(server.url(index_name))
    other.create(Schema({"old": TextField(), "spot": DenseField(2, "l2"), "when": str}))
    try:
        assert read(stale) == []
        other.drop()
        other.create(Schema({"body": TextField(), "spot": DenseField(2, "l2"), "when": datetime}))
        pear = {"id": "pear", "body": "pear", "spot": [1, 1], "when": datetime(2020, 1, 1, tzinfo=UTC)}
        other.upsert([pear, {"id": "plum", "body": "plum", "spot": [9, 9]}])
        assert read(stale) == ["pear"]
    finally:
        other.drop()


def test_a_swapped_alias_is_searched_by_the_new_metric(server, searcher, index_name):
    old, new = (searcher(server.url(f"{index_name}_{age}")) for age in ("old", "new"))
    legs = [Dense([1, 1])]
    try:
        make(old, "cosine")
        make(new, "l2")
        server.call("PUT", f"/{index_name}_old/_alias/{index_name}")
        docs = searcher(server.url(index_name))
        assert scored(docs, legs) == scored(old, legs)
        swap = {"remove": "old", "add": "new"}
        actions = [{verb: {"index": f"{index_name}_{age}", "alias": index_name}} for verb, age in swap.items()]
        server.call("POST", "/_aliases", {"actions": actions})
        assert scored(docs, legs) == scored(new, legs) != scored(old, legs)
    finally:
        old.drop(missing_ok=True)
        new.drop(missing_ok=True)


READS = {
    "get": lambda docs: docs.get(["a"]),
    "scan": lambda docs: list(docs.scan()),
    "count": lambda docs: docs.count(F("v").is_null() | (F("id") == "a")),
    "search": lambda docs: [(hit.score, hit.fields) for hit in docs.search(vector=[1, 0])],
}


@pytest.mark.parametrize("through_alias", [False, True])
def test_every_call_notices_a_foreign_index_created_again(server, foreign, searcher, vector, index_name, through_alias):
    aliases = {index_name: {}} if through_alias else {}
    cosine = json.loads(json.dumps(vector).replace("l2_norm", "cosine").replace('"l2"', '"cosinesimil"'))
    name = foreign({"spot": cosine, "v": {"type": "date"}}, {"a": {"spot": [3, 4], "v": 2020}}, aliases=aliases)
    url = server.url(index_name if through_alias else name)
    stale = {call: searcher(url) for call in READS}
    created = {docs.describe().created for docs in stale.values()}
    server.call("DELETE", f"/{name}")
    body = {"mappings": {"properties": {"spot": vector, "v": {"type": "long"}}}, "aliases": aliases}
    server.call("PUT", f"/{name}", body | {"settings": {"index.knn": True} if server.scheme == "opensearch" else {}})
    server.call("PUT", f"/{name}/_doc/a?refresh=true", {"spot": [3, 4], "v": 2020})
    fresh = searcher(url)
    assert {call: read(stale[call]) for call, read in READS.items()} == {c: read(fresh) for c, read in READS.items()}
    assert len(created | {fresh.describe().created}) == 2


def test_get_notices_an_index_of_ours_created_again(server, searcher, index_name):
    stale, other = searcher(server.url(index_name)), searcher(server.url(index_name))
    other.create(Schema({"v": DenseField(2)}))
    try:
        assert stale.get(["a"]) == []
        other.drop()
        other.create(Schema({"v": int}))
        other.upsert([{"id": "a", "v": 1}])
        assert stale.get(["a"]) == [{"id": "a", "v": 1}]
    finally:
        other.drop()


def test_a_write_that_made_the_server_create_the_index_again_raises(server, foreign, searcher):
    name = foreign({"n": {"type": "long"}})
    with Proxy(server) as proxy:
        docs = searcher(proxy.url(name))
        docs.describe()
        proxy.answer = lambda request: (
            (request.endpoint == "_bulk" and server.call("DELETE", f"/{name}") and None) or None
        )
        with pytest.raises(EngineUnavailableError, match="replaced"):
            docs.upsert([{"id": "a", "n": 1}])
