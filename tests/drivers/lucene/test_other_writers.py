"""An index of ours that other software also writes to."""

from datetime import UTC, datetime

import pytest

from hybridsearcher import DenseField, F, Schema, Text, TextField, UnsupportedError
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
    docs.refresh()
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
    assert (truth.count(later), docs.count(later)) == (41, 41)
    move = Migration(truth, docs)
    assert not move.audit().ok
    move.audit(repair=True)
    assert move.audit().ok
    assert docs.count(later) == 41
    assert len(docs.search("plum", limit=50)) == 40


def test_their_text_and_times_are_found_and_the_plan_says_how(mixed):
    docs, key = mixed
    hits = docs.search("plum", limit=50, total=True)
    assert (sorted(hits.ids), hits.total) == (sorted(map(key, range(40, 80))), 40)
    assert "Other software" in hits.plan.notes[0]
    assert docs.search(legs=[Text("pear plum")], where=F("at") > WHEN, total=True).total == 41
    assert docs.search(sort=["-at"], limit=2).ids == sorted(map(key, [7, *range(40, 80)]))[:2]
    assert docs.upgrade()
    hits = docs.search("plum", limit=50)
    assert (len(hits), hits.plan.notes) == (40, ())


@pytest.fixture(params=[1, 3])
def fruit(request, server, searcher, index_name):
    docs = searcher(server.url(index_name))
    schema = Schema({"body": TextField("en"), "n": int, "meta": dict})
    docs.create(schema, engine_options={server.scheme: {"shards": request.param}})
    docs.upsert({"id": key, "body": "pears", "meta": {"k": 1}} for key in "abcdef")
    yield docs
    docs.drop()


def test_text_that_others_changed_is_found_as_it_is_now(server, fruit, searcher, index_name):
    fruit.update([{"id": "a", "n": 1}, {"id": "b", "body": "figs"}])
    server.call("POST", f"/{index_name}/_update/c?refresh=true", {"doc": {"n": 2}})
    hits = fruit.search("pear")
    assert (hits.ids, hits.plan.notes) == (list("acdef"), ())

    server.call("POST", f"/{index_name}/_update/d", {"doc": {"body": "plum"}})
    stored = server.call("GET", f"/{index_name}/_doc/e")["_source"]
    server.call("PUT", f"/{index_name}/_doc/e", stored | {"body": "plum"})
    fruit.update([{"id": "e", "n": 3}])
    for docs in (fruit, searcher(server.url(index_name))):
        assert [docs.search(text).ids for text in ("plum", "pear", "fig")] == [["d", "e"], ["a", "c", "f"], ["b"]]
        assert "Other software" in docs.search("pear").plan.notes[0]
    with pytest.raises(UnsupportedError, match="Other software"):
        fruit.delete(where=F("meta.k") == 1)

    fruit.upsert({"id": key, "body": "plums"} for key in "de")
    hits = fruit.search("plum")
    assert (hits.ids, hits.plan.notes, fruit.count(F("meta.k") == 1)) == (["d", "e"], (), 4)


def test_more_changes_than_one_look_reads(server, fruit, index_name):
    fruit.upsert({"id": str(n), "body": "pears"} for n in range(700))
    lines = [line for n in range(700) for line in ({"update": {"_id": str(n)}}, {"doc": {"body": "plum"}})]
    server.call("POST", f"/{index_name}/_bulk?refresh=true", lines)
    assert [fruit.search(text, total=True).total for text in ("plum", "pear")] == [700, 6]
