"""Failures inside replies, scripted by a proxy in front of each real server. None may pass in silence."""

import pytest

from hybridsearcher import (
    AuthError,
    Dense,
    DenseField,
    EngineUnavailableError,
    InvalidInputError,
    Schema,
    Text,
    TextField,
    WriteError,
)
from hybridsearcher.drivers.lucene import other_writers
from tests.standins.fusion.proxy import Proxy

SEARCHES = ("_search", "_msearch")


def error(kind, reason, status):
    return {"error": {"type": kind, "reason": reason}, "status": status}


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def docs(monkeypatch, proxy, searcher, index_name):
    monkeypatch.setattr(other_writers, "is_due", lambda index: False)  # Its request would race for a scripted fault.
    docs = searcher(proxy.url(index_name))
    docs.create(Schema({"body": TextField(), "spot": DenseField(2, "l2")}))
    docs.upsert([{"id": "a", "body": "pear", "spot": [0, 0]}, {"id": "b", "body": "jam", "spot": [1, 1]}])
    yield docs
    docs.drop()


def test_failures_of_a_search(proxy, docs):
    def search(mode="auto"):
        return docs.search("pear", vector=[0, 0], mode=mode)

    for mode in ("auto", "client"):
        proxy.fail_shard_next()
        with pytest.raises(EngineUnavailableError, match=r"shard.*node that holds"):
            search(mode)
        proxy.forbid_next(SEARCHES)
        with pytest.raises(AuthError, match="unauthorized"):
            search(mode)

    proxy.edit_next("_msearch", lambda reply: reply["responses"][1].update(timed_out=True))
    with pytest.raises(EngineUnavailableError, match="timed out"):
        search("client")
    proxy.edit_next("_msearch", lambda reply: reply["responses"].__setitem__(0, error("boom_exception", "boom", 500)))
    with pytest.raises(EngineUnavailableError, match="boom"):
        search("client")
    proxy.edit_next("_msearch", lambda reply: reply["responses"].pop())
    with pytest.raises(EngineUnavailableError, match="1 of 2"):
        search("client")
    proxy.edit_next("_mget", lambda reply: reply["docs"].__setitem__(0, error("io_exception", "disk", 500)))
    with pytest.raises(EngineUnavailableError, match="disk"):
        search()
    proxy.reply_next(SEARCHES, status=500, body=error("too_many_nested_clauses", "maxClauseCount is set to 1024", 500))
    with pytest.raises(InvalidInputError, match="1,024 clauses"):
        search()

    proxy.edit_next("_msearch", lambda reply: reply["responses"].__setitem__(1, error("rejected", "queue full", 429)))
    assert search("client").ids == ["a", "b"]
    proxy.fail_shard_next("_search")
    with pytest.raises(EngineUnavailableError, match="shard"):
        docs.count()


def test_an_empty_leg_keeps_its_place(docs):
    hits = docs.search(legs=[Text("nothing", weight=5), Dense([0, 0], weight=2)], mode="client")
    assert [hit.score for hit in hits] == pytest.approx([2 / 61, 2 / 62])


def test_failures_of_a_write(proxy, docs):
    batch = [{"id": key, "spot": [2, 2]} for key in "xyz"]
    proxy.reject_bulk_item_next(1)
    assert docs.upsert(batch).written == 3
    assert [line["index"]["_id"] for line in proxy.seen("_bulk")[-1].body[::2]] == ["y"]

    refused = {"index": error("mapper_parsing_exception", "bad value", 400)}
    proxy.edit_next("_bulk", lambda reply: (reply["items"].__setitem__(2, refused), reply.update(errors=True)))
    with pytest.raises(WriteError, match="bad value") as raised:
        docs.upsert(batch)
    assert (raised.value.written, list(raised.value.rejected)) == (2, ["z"])

    proxy.reject_bulk_item_next(0)
    docs.delete(["x", "y", "z"])
    assert docs.count() == 2


def test_only_the_search_that_was_turned_away_is_sent_again(proxy, docs):
    proxy.edit_next("_msearch", lambda reply: reply["responses"].__setitem__(1, error("rejected", "queue full", 429)))
    assert docs.search("pear", vector=[1, 1], mode="client", window=2).ids == ["a", "b"]
    first, second = proxy.seen("_msearch")[:2]
    assert second.body == first.body[2:]


def test_a_request_that_is_too_large_is_split(proxy, docs):
    def is_large(request):
        return request.endpoint in ("_bulk", "_msearch") and len(request.body) > 2

    proxy.reply_next(is_large, status=413, body=b"", times=100)
    assert docs.upsert([{"id": key, "spot": [2, 2]} for key in "xyz"]).written == 3
    assert docs.search("pear", vector=[0, 0], mode="client", limit=2).ids == ["a", "b"]
    assert docs.count() == 5


def test_a_full_disk_is_named_and_not_waited_for(proxy, docs, server, index_name):
    server.call("PUT", f"/{index_name}/_settings", {"index.blocks.read_only_allow_delete": True})
    sent = len(proxy.seen("_bulk"))
    with pytest.raises(EngineUnavailableError, match=r"disk has room.*flood-stage") as raised:
        docs.upsert([{"id": "x", "spot": [2, 2]}])
    assert not raised.value.transient and len(proxy.seen("_bulk")) == sent + 1


def test_a_gateways_own_reason_is_shown(proxy, docs):
    proxy.reply_next("_search", status=403, body={"Message": "User: anonymous is not authorized"})
    with pytest.raises(AuthError, match="anonymous is not authorized"):
        docs.count()
