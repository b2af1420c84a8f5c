"""One index under threads, processes, forks and kills."""

import multiprocessing
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from hybridsearcher import DeadlineError, DenseField, HybridSearcher, IndexNotFoundError, Schema, TextField
from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.embedded.store import Store
from hybridsearcher.drivers.embedded.tables import Tables

FIELDS = {"body": TextField(), "v": DenseField(2, "l2")}
BATCH = 300
WRITER = f"""
import itertools, sys
from hybridsearcher import HybridSearcher

docs, name, rounds = HybridSearcher(sys.argv[1]), sys.argv[2], int(sys.argv[3])
for batch in range(rounds):
    body = f"{{name}}x{{batch}} " + "pad " * 200
    docs.upsert([{{"id": f"{{name}}-{{batch}}-{{n}}", "body": body, "v": [batch, n]}} for n in range({BATCH})])
    print(batch, flush=True)
"""
JOURNAL = "hybridsearcher.sqlite3-journal"


def start_writer(folder, name, rounds):
    return subprocess.Popen([sys.executable, "-c", WRITER, folder, name, str(rounds)], stdout=subprocess.PIPE)


def document(key, body="pear"):
    return {"id": key, "body": body, "v": [1, 2]}


@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.long)])
def test_a_kill_during_a_write_loses_nothing_acknowledged(make, opened, folder, kills):
    docs, total = make(FIELDS, url=folder), 0
    for attempt in range(kills):
        with start_writer(folder, f"p{attempt}", 10_000) as writer:
            acknowledged = [writer.stdout.readline() for _ in range(1 + attempt % 4)]
            while not (folder / JOURNAL).exists():  # It is there only inside a write.
                assert writer.poll() is None
            writer.kill()
            acknowledged += writer.stdout.readlines()
        for reader in (opened(folder), docs):
            for batch in range(len(acknowledged)):
                assert len(reader.search(f"p{attempt}x{batch}", limit=1_000, fields=[])) == BATCH
            assert reader.count() - total in (len(acknowledged) * BATCH, (len(acknowledged) + 1) * BATCH)
        total = docs.count()


def test_processes_write_at_once_and_a_reader_sees_each_acknowledged_batch(make, folder):
    docs = make(FIELDS, url=folder)
    with start_writer(folder, "a", 6) as first, start_writer(folder, "b", 6) as second:
        for lines in zip(first.stdout, second.stdout, strict=True):
            assert len(docs.search(f"ax{int(lines[0])} bx{int(lines[1])}", limit=1_000)) == 2 * BATCH
    assert (first.returncode, second.returncode, docs.count()) == (0, 0, 12 * BATCH)


def test_another_searcher_sees_a_drop_and_a_new_index(make, opened, folder):
    first, second = make(FIELDS, [document("a")], url=folder), opened(folder)
    assert second.search("pear").ids == ["a"]
    first.drop()
    with pytest.raises(IndexNotFoundError):
        second.upsert([document("lost")])
    first.create(Schema(FIELDS))
    first.upsert([document("b")])
    assert second.search("pear").ids == ["b"]
    first.drop()
    first.create(Schema({"title": TextField()}, int))
    first.upsert([{"id": 1, "title": "pear"}])
    assert second.search("pear")[0].fields == {"title": "pear"}


def test_a_write_checked_against_a_dropped_schema_is_refused(make, folder):
    docs = make(FIELDS, url=folder)
    with closing(Store(folder)) as store:
        layout, _ = store.inspect(float("inf"))
        docs.drop()
        docs.create(Schema({"body": int}))
        with pytest.raises(IndexChangedError):
            store.write(layout, lambda tables: tables.replace(["a"], [document("a")]), 1, float("inf"))
    assert docs.count() == 0


def test_only_one_of_many_creators_wins(opened, folder):
    def create(docs):
        docs.create(Schema(FIELDS), exist_ok=True)
        docs.upsert([document(str(id(docs)))])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(create, [opened(folder) for _ in range(8)]))
    assert opened(folder).count() == 8


@pytest.mark.parametrize("shared", ["memory", "one searcher", "a searcher each"])
def test_threads_see_their_own_writes(make, opened, folder, shared):
    first = make(FIELDS, url="memory://" if shared == "memory" else folder)

    def work(name):
        docs = opened(folder) if shared == "a searcher each" else first
        for number in range(10):
            docs.upsert([document(f"t{name}", f"t{name}x{number}")])
            assert docs.search(f"t{name}x{number}").ids == [f"t{name}"]
            assert docs.search(f"t{name}x{number - 1}").ids == []

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert first.count() == 8


@pytest.mark.parametrize("lock", ["BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM definition"])
def test_waiting_for_another_connections_lock_ends_at_the_timeout(make, opened, folder, lock):
    docs = make(FIELDS, url=folder)
    with closing(sqlite3.connect(folder / "hybridsearcher.sqlite3", isolation_level=None)) as other:
        other.executescript(lock)
        with pytest.raises(DeadlineError):
            opened(folder, timeout=0.1).upsert([document("late")])
    docs.upsert([document("a")])
    assert docs.search("pear").ids == ["a"]


@contextmanager
def stalled_count(docs, monkeypatch):
    """Holds a count inside its transaction, as a very slow filter would."""
    inside, release, count = threading.Event(), threading.Event(), Tables.count
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(Tables, "count", lambda *given: (count(*given), inside.set(), release.wait())[0])
        counting = thread.submit(docs.count)
        inside.wait()
        monkeypatch.undo()
        try:
            yield
        finally:
            release.set()
        counting.result()


@pytest.mark.parametrize("on_disk", [True, False])
def test_readers_wait_neither_for_a_slow_one_nor_for_the_writer_behind_it(make, folder, monkeypatch, on_disk):
    docs = make(FIELDS, [document("a")], url=folder if on_disk else "memory://")
    with ThreadPoolExecutor(1) as thread:
        with stalled_count(docs, monkeypatch):
            writing = thread.submit(docs.upsert, [document("b")])
            for _ in range(20):
                assert docs.search("pear", timeout=5)[0].fields == {"body": "pear"}
                assert [found["id"] for found in docs.scan()] == ["a"]
            assert not writing.done()
        assert writing.result().ok
    assert docs.search("pear").ids == ["a", "b"]


def test_a_write_that_waits_for_another_thread_ends_at_the_timeout(make, opened, folder, monkeypatch):
    make(FIELDS, url=folder)
    docs = opened(folder, timeout=0.5)
    with stalled_count(docs, monkeypatch), pytest.raises(DeadlineError):
        docs.upsert([document("late")])
    assert docs.count() == 0


def test_an_index_that_outgrows_shared_memory_keeps_every_document(make, monkeypatch):
    connect = sqlite3.connect

    def small_when_shared(address, *given, **options):
        connection = connect(address, *given, **options)
        if "memdb" in address:  # The same error as at SQLite's own limit of 1 GiB.
            connection.execute("PRAGMA max_page_count = 40")
        return connection

    monkeypatch.setattr(sqlite3, "connect", small_when_shared)
    docs = make(FIELDS, [document("a")])
    docs.upsert(document(f"d{number}", "plum " * 20_000) for number in range(20))
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: docs.count(), range(20))) == {21}
    assert docs.search("pear").ids == ["a"]


def test_a_scan_of_large_documents_holds_few_at_once(make):
    docs = make({"blob": str}, ({"id": f"d{number:02}", "blob": "x" * 500_000} for number in range(60)))
    tracemalloc.start()
    try:
        ids = [found["id"] for found in docs.scan()]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ids == [f"d{number:02}" for number in range(60)]
    assert peak < 25_000_000


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("on_disk", [True, False])
def test_a_child_forked_amid_writes_can_search_and_write(make, folder, on_disk):
    docs: HybridSearcher = make(FIELDS, [document("a")], url=folder if on_disk else "memory://")
    stop = threading.Event()

    def keep_writing():
        while not stop.is_set():
            docs.upsert([document("busy", "plum")])

    def child(key):
        docs.upsert([document(key, key)])
        assert docs.search(f"pear {key}").ids == ["a", key]
        docs.close()

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(keep_writing)
        try:
            for number in range(3):
                process = multiprocessing.get_context("fork").Process(target=child, args=(f"c{number}",))
                process.start()
                process.join()
                assert process.exitcode == 0
        finally:
            stop.set()
        writing.result()
    # In memory, a child has a copy of its own.
    assert docs.search("c0 c1 c2").ids == (["c0", "c1", "c2"] if on_disk else [])
