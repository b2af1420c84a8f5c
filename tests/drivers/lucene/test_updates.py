"""What updates and added fields send, and how they meet other writers."""

import pytest

from hybridsearcher import DenseField, F, Schema, Text, TextField
from tests.standins.fusion.proxy import Proxy

SCHEMA = Schema({"body": TextField(), "spot": DenseField(2), "price": float, "tags": list[str], "meta": dict})
PEAR = {"id": "a", "body": "pear", "spot": [0.625, 0.875], "price": 1.0, "tags": [], "meta": {"team": "red"}}


@pytest.fixture
def docs(server, searcher, index_name):
    docs = searcher(server.url(index_name))
    docs.create(SCHEMA)
    docs.upsert([PEAR])
    yield docs
    docs.drop()


@pytest.fixture
def behind(server, searcher, index_name, docs):
    with Proxy(server) as proxy:
        other = searcher(proxy.url(index_name))
        other.describe()
        proxy.requests.clear()
        yield proxy, other


def test_no_vector_travels_and_plain_values_need_no_read(docs, behind):
    proxy, other = behind
    other.update([{"id": "a", "price": 2.0, "body": "plum"}], wait=False)
    assert [request.endpoint for request in proxy.requests] == ["_bulk"]
    other.update([{"id": "a", "tags": None, "meta": {"n": 1}}])
    [read] = proxy.seen("_mget")
    assert "-docs._source.spot" in read.params.get("filter_path", "") or "spot" in read.params["_source_excludes"]
    assert not any(b"0.625" in request.data for request in proxy.requests)
    assert docs.get(["a"]) == [PEAR | {"price": 2.0, "body": "plum", "tags": None, "meta": {"team": "red", "n": 1}}]
    assert docs.search("plum", where=F("tags").is_null() & (F("meta.n") == 1)).ids == ["a"]


def before_the_first(proxy, endpoint, action):
    actions = [action]

    def answer(request):
        if request.endpoint == endpoint and actions:
            actions.pop()()

    proxy.answer = answer


def test_a_write_between_the_read_and_the_update_is_kept(docs, behind):
    proxy, other = behind
    before_the_first(proxy, "_bulk", lambda: docs.update([{"id": "a", "meta": {"first": 1}}]))
    other.update([{"id": "a", "meta": {"second": 2}}])
    assert docs.count((F("meta.first") == 1) & (F("meta.second") == 2)) == 1


def test_a_scoped_update_spares_a_document_that_has_just_left_the_scope(docs, behind):
    proxy, other = behind
    before_the_first(proxy, "_bulk", lambda: docs.update([{"id": "a", "meta": {"team": "blue"}}]))
    result = other.scoped(F("meta.team") == "red").update([{"id": "a", "price": 9.0}], on_error="collect")
    assert (list(result.rejected), docs.get(["a"])[0]["price"]) == (["a"], 1.0)


def test_fields_that_two_processes_add_at_once_are_both_kept(docs, behind):
    proxy, other = behind
    notes = TextField("en", synonyms=[["sofa", "couch"]])
    before_the_first(proxy, "_mapping", lambda: docs.add_fields({"notes": notes}))
    other.add_fields({"sizes": list[int]})
    assert docs.describe().schema == other.describe().schema == SCHEMA.extended({"notes": notes, "sizes": list[int]})
    other.update([{"id": "a", "notes": "sofas"}])
    assert docs.search(legs=[Text("couch")]).ids == ["a"]


def test_a_vector_can_be_added_to_an_index_that_had_none(server, searcher, index_name):
    docs = searcher(server.url(index_name))
    docs.create(Schema({"body": TextField()}))
    try:
        docs.upsert([{"id": "a"}, {"id": "b"}])
        docs.add_fields({"spot": DenseField(2)})
        docs.update([{"id": "b", "spot": [1, 0]}])
        assert docs.search(vector=[1, 1]).ids == ["b"]
    finally:
        docs.drop()
