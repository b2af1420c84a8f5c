"""A Lite folder that release 0.3.0 wrote, and rebuilding a collection."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pymilvus import MilvusClient

from hybridsearcher import DenseField, F, HybridSearcher, Schema, Text, TextField
from hybridsearcher.drivers.milvus.transport import MilvusTransport
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from tests.drivers.milvus.standin import MilvusStandIn

DOCUMENTS = [
    {
        "id": "a",
        "title": "pear jam",
        "body": "in a jar",
        "spot": [1.0, 0.0],
        "when": datetime(2024, 2, 29, tzinfo=UTC),
        "tags": ["x"],
        "meta": {"year": 0, "team": "red"},
    },
    {"id": "b", "title": None, "body": "jam of pear", "note": "今天仓库盘点", "spot": [2.0, 0.0], "meta": {}},
    {"id": "c", "note": "plum", "spot": [3.0, 0.0]},
]
PHRASE = Text("pear jam", match="phrase")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "lite.db")


@pytest.fixture
def old(folder):
    with HybridSearcher(f"milvus+lite://{folder}/docs") as searcher:
        yield searcher


def collections(folder):
    return sorted(path.name for path in (folder / "collections").iterdir())


def test_it_is_read_searched_and_written_as_it_is(old):
    assert list(old.scan()) == DOCUMENTS
    hits = old.search("plum", vector=[9, 0])
    assert (hits.ids, hits.plan.mode) == (["c", "b", "a"], "native")
    assert old.search("pear", where=F("meta.year") == 0, total=True).total == 1
    old.upsert([{"id": "d", "body": "quince", "spot": [4, 0]}])
    old.update([{"id": "d", "title": "medlar"}])
    assert old.search("quince").ids == old.search("medlar").ids == ["d"]
    for refused in (
        lambda: old.search(legs=[PHRASE]),
        lambda: old.search(legs=[Text("plum", {"title": 2, "body": 1, "note": 1})]),
        lambda: old.count(F("meta.team") == "red"),
        lambda: old.add_fields({"size": int}),
    ):
        with pytest.raises(UnsupportedError, match="hybridsearcher upgrade URL"):
            refused()


@pytest.mark.parametrize("own_client", [False, True])
def test_an_upgrade_keeps_everything_and_brings_the_new_features(old, folder, own_client):
    before, client = old.describe(), MilvusClient(str(folder)) if own_client else None
    narrow = Schema({"body": TextField()})
    with HybridSearcher(f"milvus+lite://{folder}/docs", schema=narrow, client=client) as other:
        assert (other.upgrade(), other.upgrade()) == (True, False)
    assert list(old.scan()) == DOCUMENTS
    assert (old.describe().created, old.describe().schema) == (before.created, before.schema)
    assert (old.search(legs=[PHRASE]).ids, old.search("仓库").ids) == (["a"], ["b"])
    assert old.count(F("meta.team") == "red") == 1
    assert collections(folder) == ["docs"]
    if client:
        client.close()


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("method", "after"),
    [("RenameCollection", 1), ("CreateCollection", 1), ("Upsert", 1), ("RenameCollection", 2)],
)
def test_an_upgrade_that_is_killed_leaves_the_index_whole(old, folder, monkeypatch, method, after):
    send, sent = MilvusTransport.send, []

    def dying(transport, request, timeout):
        reply = send(transport, request, timeout)
        sent.append(request.method)
        if sent.count(method) == after:
            raise Killed
        return reply

    old.count()
    with monkeypatch.context() as patch, HybridSearcher(f"milvus+lite://{folder}/docs") as other:
        patch.setattr(MilvusTransport, "send", dying)
        with pytest.raises(Killed):
            other.upgrade()
    assert list(old.scan()) == DOCUMENTS
    assert old.search("plum").ids == ["c"]
    if after == 1:
        for write in (lambda: old.upsert(DOCUMENTS), lambda: old.delete(["a"])):
            with pytest.raises(UnsupportedError, match="being rebuilt"):
                write()
    old.upgrade()
    assert (list(old.scan()), old.search(legs=[PHRASE]).ids, collections(folder)) == (DOCUMENTS, ["a"], ["docs"])


def test_a_rebuild_that_fails_gives_the_collection_its_name_back(milvus_server, docs, index_name, pymilvus_client):
    with MilvusStandIn(milvus_server) as proxy, HybridSearcher(proxy.url(index_name)) as served:
        served.create(Schema({"year": int}))
        served.upsert([{"id": "a", "year": 1}])
        proxy.status_next("Upsert", 1100, "no such luck")
        with pytest.raises(InvalidInputError, match="no such luck"):
            served.add_fields({"spot": DenseField(2)})
        assert [name for name in pymilvus_client.list_collections() if name.startswith(index_name)] == [index_name]
        served.add_fields({"spot": DenseField(2)})
        served.upsert([{"id": "b", "spot": [1, 0]}])
        assert (served.search(vector=[1, 1]).ids, served.get(["a"])) == (["b"], [{"id": "a", "year": 1}])
