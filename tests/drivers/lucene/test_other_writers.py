"""An index of ours that other software also writes to."""

from datetime import UTC, datetime

import pytest

from hybridsearcher import DenseField, F, Schema, TextField
from hybridsearcher.migration import Migration

WHEN = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture(params=[str, int])
def mixed(request, server, searcher, index_name):
    """Documents 0 to 39 are ours. Others changed the time of 7, and wrote 40 to 79."""
    key = request.param
    docs = searcher(server.url(index_name))
    docs.create(Schema({"body": TextField(), "spot": DenseField(2, "l2"), "at": datetime, "n": int}, id_type=key))
    docs.upsert({"id": key(n), "body": "pear", "spot": [n, 1], "at": WHEN, "n": n} for n in range(40))
    lines = [{"update": {"_id": "7"}}, {"doc": {"at": "2030-01-01T00:00:00Z"}}]
    for n in range(40, 80):
        lines += [{"index": {"_id": str(n)}}, {"body": "plum", "spot": [n, 1], "at": "2030-01-01", "n": n}]
    assert not server.call("POST", f"/{index_name}/_bulk?refresh=true", lines)["errors"]
    yield docs, key
    docs.drop()


def test_reads_go_on(mixed):
    docs, key = mixed
    for fields in (None, []):
        assert sorted(int(document["id"]) for document in docs.scan(fields=fields)) == list(range(80))
    with docs.scan() as scan:
        first = [next(scan)["n"] for _ in range(50)]
        assert sorted(first + [document["n"] for document in docs.scan(cursor=scan.cursor)]) == list(range(80))
    assert docs.search(vector=[39.6, 1], where=F("n") > 0, limit=2).ids == [key(40), key(39)]
    assert docs.search("nothing", vector=[39.6, 1], limit=2).ids == [key(40), key(39)]
    docs.delete(where=F("n") >= 30)
    assert docs.count() == 30


def test_an_audit_names_their_documents_and_repair_mends_them(mixed, searcher):
    docs, _ = mixed
    truth = searcher("memory://")
    truth.create(docs.describe().schema)
    truth.upsert(docs.scan())
    later = F("at") > WHEN
    assert (truth.count(later), docs.count(later)) == (41, 0)
    move = Migration(truth, docs)
    assert not move.audit().ok
    move.audit(repair=True)
    assert move.audit().ok
    assert docs.count(later) == 41
    assert len(docs.search("plum", limit=50)) == 40
