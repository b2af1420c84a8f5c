"""Milvus Lite inside the process: its folder, its one writer, and what importing pymilvus must not do."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from milvus_lite import MilvusLite
from milvus_lite.engine.collection import Collection
from pymilvus import MilvusClient

from hybridsearcher import DenseField, F, HybridSearcher, Schema, TextField
from hybridsearcher.errors import EngineUnavailableError, IndexNotFoundError
from tests.drivers.milvus.standin import MilvusStandIn

SCHEMA = Schema({"body": TextField(), "spot": DenseField(2, "l2")}, id_type=int)


def documents(keys):
    return [{"id": key, "body": f"pear {key}", "spot": [float(key), 0.0]} for key in keys]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "lite.db"


@pytest.fixture
def url(folder):
    url = f"milvus+lite://{folder}/docs"
    HybridSearcher(url).close()  # So that --quick also skips the tests that run Lite in another process.
    return url


def test_a_collection_that_another_searcher_created_again_is_searched_by_its_own_metric(url):
    with HybridSearcher(url) as writer, HybridSearcher(url) as reader:
        for metric, order in (("cosine", ["far", "near"]), ("l2", ["near", "far"])):
            writer.drop(missing_ok=True)
            writer.create(Schema({"spot": DenseField(2, metric)}))
            writer.upsert([{"id": "near", "spot": [1, 0.5]}, {"id": "far", "spot": [9, 0]}])
            assert reader.search(vector=[1, 0]).ids == order


def test_only_create_makes_the_folder(url, folder):
    with HybridSearcher(url) as docs:
        assert not docs.exists()
        assert docs.preview(SCHEMA).schema == SCHEMA
        with pytest.raises(IndexNotFoundError):
            docs.upsert(documents([1]))
        assert not folder.exists()


def test_the_last_searcher_to_close_releases_the_folder(url, folder):
    with HybridSearcher(url) as first:
        with HybridSearcher(url) as second:
            second.create(SCHEMA)
            first.upsert(documents([1]))
        assert first.count() == 1
    with (
        MilvusLite(str(folder)),
        HybridSearcher(url) as locked_out,
        pytest.raises(EngineUnavailableError, match="another process holds the lock"),
    ):
        locked_out.count()
    with HybridSearcher(url) as reopened:
        assert reopened.search("pear").ids == [1]


def test_a_folder_that_pymilvus_opened_is_left_open(url, folder):
    client = MilvusClient(str(folder))
    with HybridSearcher(url) as docs:
        docs.create(SCHEMA)
    assert client.list_collections() == ["docs"]
    client.close()


def test_writers_take_turns(url, monkeypatch):
    writing, overlaps, upsert = [], [], Collection.upsert

    def watched(*arguments, **options):
        overlaps.append(len(writing))
        writing.append(True)
        try:
            return upsert(*arguments, **options)
        finally:
            writing.pop()

    def load(start):
        with HybridSearcher(url) as own:
            own.upsert(documents(range(start, start + 2_500)))

    monkeypatch.setattr(Collection, "upsert", watched)
    with HybridSearcher(url) as docs, ThreadPoolExecutor(3) as threads:
        docs.create(SCHEMA)
        list(threads.map(load, range(0, 7_500, 2_500)))
        assert [document["id"] for document in docs.scan(fields=[])] == list(range(7_500))
    assert overlaps == [0] * 9


def test_no_side_effects_and_a_clear_word_after_a_fork(url, tmp_path):
    (tmp_path / ".env").write_text("PLANTED=1\n")
    script = f"""
        import os, sys
        from hybridsearcher import *

        before = dict(os.environ)
        docs = HybridSearcher({url!r})
        assert "pymilvus" not in sys.modules and "grpc" not in sys.modules
        docs.create(Schema({{"body": TextField()}}))
        assert os.environ == before
        if (child := os.fork()) == 0:
            try:
                docs.count()
            except UnsupportedError as error:
                print("spawn" in str(error), flush=True)
            docs.close()
            os._exit(0)
        os.waitpid(child, 0)
        print(docs.count())
        docs.close()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ran.stdout.split(), ran.returncode) == (["True", "0"], 0), ran.stderr


@pytest.mark.parametrize("place", ["folder", "server"])
def test_a_collection_that_pymilvus_created_again_is_not_misread(
    url, folder, milvus_server, pymilvus_client, index_name, place
):
    name, url = ("docs", url) if place == "folder" else (index_name, milvus_server.url(index_name))
    client = MilvusClient(str(folder)) if place == "folder" else pymilvus_client
    marks = set()
    with HybridSearcher(url) as reader:
        reader.create(Schema({"vector": DenseField(2, "ip"), "when": datetime}, id_type=int))
        for metric, order in (("L2", [1, 2]), ("COSINE", [2, 1])):
            marks.add(reader.describe().created)
            client.drop_collection(name)
            client.create_collection(name, 2, metric_type=metric)
            client.insert(name, [{"id": 1, "vector": [1, 0.5], "when": "now"}, {"id": 2, "vector": [9, 0]}])
            assert reader.search(vector=[1, 0], fields=[]).ids == order
        marks.add(reader.describe().created)
        reader.drop()
    if place == "folder":
        client.close()
    assert len(marks) == (3 if place == "folder" else 2)  # A Lite server tells nothing of others' collections.


def test_rows_of_a_collection_that_was_created_again_are_not_misread(docs, milvus_server, index_name):
    docs.create(Schema({"when": datetime}))
    assert docs.get(["a"]) == []
    for kind, value in ((str, "now"), (int, 5)):
        with HybridSearcher(milvus_server.url(index_name)) as other:
            other.drop()
            other.create(Schema({"when": kind}))
            other.upsert([{"id": "a", "when": value}])
        assert docs.get(["a"]) == [{"id": "a", "when": value}]


@pytest.mark.parametrize("fails", ["log", "flush"])
def test_no_acknowledged_document_is_lost_to_a_full_disk(url, fails):
    """A limit on the size of files stands in for the disk. The process ends without closing anything."""
    script = f"""
        import os, resource
        from hybridsearcher import *

        def write(start, stop, **options):
            docs.upsert([{{"id": key, "label": os.urandom(50).hex()}} for key in range(start, stop)], **options)

        docs = HybridSearcher({url!r})
        docs.create(Schema({{"label": str}}, id_type=int))
        write(0, 1_000, wait=False)
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({200_000 if fails == "log" else 5_000}, room[1]))
        try:
            write(2_000, 3_000) if {fails == "log"} else docs.delete([-1])
        except HybridSearchError:
            print("refused", flush=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        write(1_000, 2_000, wait={fails == "flush"})
        os._exit(0)
    """
    ran = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=120)
    assert ran.stdout.split() == ["refused"], ran.stderr
    with HybridSearcher(url) as docs:
        assert docs.count(F("id") < 2_000) == 2_000


def test_a_lite_server_gets_no_write_between_a_disk_fault_and_its_restart(milvus_server, docs, index_name):
    docs.create(SCHEMA)
    with (
        MilvusStandIn(milvus_server, version="milvus_lite-3.2.2") as proxy,
        HybridSearcher(proxy.url(index_name)) as writer,
    ):
        proxy.status_next("Upsert", 1, "[Errno 28] No space left on device")
        for message in ("No space left", "restart it"):
            with pytest.raises(EngineUnavailableError, match=message):
                writer.upsert(documents([1]))
        assert len(proxy.seen("Upsert")) == 1
        proxy.status_next("Query", 101, "collection not loaded")
        assert writer.upsert(documents([1])).written == 1


def test_updates_of_different_fields_lose_nothing(url):
    names = [f"n{number}" for number in range(6)]

    def count_up(name):
        with HybridSearcher(url) as own:
            for value in range(10):
                own.update([{"id": 1, name: value}])

    with HybridSearcher(url) as docs, ThreadPoolExecutor(6) as threads:
        docs.create(Schema({**SCHEMA.fields, **dict.fromkeys(names, int)}, id_type=int))
        docs.upsert(documents([1]))
        list(threads.map(count_up, names))
        assert docs.get([1]) == [documents([1])[0] | dict.fromkeys(names, 9)]
        assert docs.search("pear", vector=[0, 0]).ids == [1]
