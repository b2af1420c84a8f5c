"""Updates from several processes, and a replace that is killed."""

import subprocess
import sys

import pytest

from hybridsearcher import F, HybridSearcher, Schema, TextField

PROCESSES = 8
SCHEMA = Schema({"body": TextField(), "file": str, "meta": dict, **{f"n{at}": int for at in range(PROCESSES)}})

UPDATER = """
import sys
from hybridsearcher import HybridSearcher
url, me = sys.argv[1:]
with HybridSearcher(url, timeout=120) as docs:
    docs.count()
    print(flush=True), input()
    for number in range(10):
        docs.update([{"id": "a", f"n{me}": number, "meta": {f"k{me}_{number}": number}}], wait=False)
"""
REPLACER = """
import os, sys
from hybridsearcher import F, HybridSearcher
docs = HybridSearcher(sys.argv[1])
chunks = ({"id": f"new{at}", "file": "f"} for at in range(1_200))
docs.replace(chunks, where=F("file") == "f", progress=lambda done, result: done == 1_200 and os._exit(9))
"""
RIVAL = """
import sys
from hybridsearcher import F, HybridSearcher
url, me = sys.argv[1], int(sys.argv[2])
with HybridSearcher(url, timeout=120) as docs:
    print(flush=True)
    for _ in sys.stdin:
        docs.replace(({"id": f"c{at}", "file": "f", "n0": me} for at in range(me, me + 2)), where=F("file") == "f")
        print(flush=True)
"""


@pytest.fixture(params=["embedded", "opensearch2", pytest.param("elasticsearch", marks=pytest.mark.long)])
def docs(request, tmp_path, index_name):
    url = (
        str(tmp_path / "index")
        if request.param == "embedded"
        else request.getfixturevalue(request.param).url(index_name)
    )
    with HybridSearcher(url) as docs:
        docs.create(SCHEMA)
        yield docs
        docs.drop()


def test_processes_that_update_one_document_lose_nothing(docs):
    docs.upsert([{"id": "a", "body": "pear"}])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [
        subprocess.Popen([sys.executable, "-c", UPDATER, docs.url, str(me)], **pipes) for me in range(PROCESSES)
    ]
    for child in children:
        child.stdout.readline()
    for child in children:  # They start together, so that they really race.
        child.stdin.write(b"\n")
        child.stdin.flush()
    assert [(child.communicate()[0], child.returncode) for child in children] == [(b"", 0)] * PROCESSES
    docs.refresh()
    meta = {f"k{me}_{number}": number for me in range(PROCESSES) for number in range(10)}
    assert docs.get(["a"]) == [{"id": "a", "body": "pear", "meta": meta, **{f"n{me}": 9 for me in range(PROCESSES)}}]


def test_a_replace_that_is_killed_leaves_the_old_chunks_and_the_next_finishes(docs):
    docs.upsert({"id": f"old{at}", "file": "f"} for at in range(3))
    assert subprocess.run([sys.executable, "-c", REPLACER, docs.url]).returncode == 9
    docs.refresh()
    assert docs.count(F("id").startswith("old")) == 3 and docs.count(F("id").startswith("new")) == 1_200
    docs.replace([{"id": "last", "file": "f"}], where=F("file") == "f")
    assert [document["id"] for document in docs.scan()] == ["last"]


def test_processes_that_replace_the_same_chunks_leave_those_of_one(docs):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, "-c", RIVAL, docs.url, str(me)], **pipes) for me in range(3)]
    assert all(child.stdout.readline() for child in children)
    for _ in range(4):
        docs.upsert({"id": f"c{at}", "file": "f"} for at in range(4))
        for child in children:
            child.stdin.write(b"\n")
            child.stdin.flush()
        assert all(child.stdout.readline() for child in children)
        left = [(document["id"], document["n0"]) for document in docs.scan()]
        assert left in [[(f"c{me}", me), (f"c{me + 1}", me)] for me in range(3)]
    assert [(child.communicate()[0], child.returncode) for child in children] == [(b"", 0)] * 3
