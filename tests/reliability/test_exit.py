"""Calls made while a program ends, and work that must not keep it from ending."""

import subprocess
import sys
from dataclasses import replace

import pytest

from tests.reliability.support import SERVERS, filled, url_of

LATE_WRITES = """
import asyncio, atexit, sys, threading
from hybridsearcher import AsyncHybridSearcher, HybridSearcher

def documents(name):
    return ({"id": f"{name}{n}", "body": "late", "embedding": [1, 0]} for n in range(3))

def write(name):
    with HybridSearcher(sys.argv[1]) as docs:
        docs.upsert(documents(name), progress=lambda done, result: None)
        assert docs.search("late", vector=[1, 0], rerank=lambda text, hits: range(len(hits)))

async def write_async():
    async with AsyncHybridSearcher(sys.argv[1]) as docs:
        await docs.upsert(documents("async"))

atexit.register(write, "atexit")
atexit.register(lambda: asyncio.run(write_async()))
threading.Thread(target=lambda: (threading.main_thread().join(), write("thread"))).start()
"""

OVERRUN = """
import threading
from hybridsearcher import DeadlineError, HybridSearcher, Schema, TextField
docs = HybridSearcher("memory://")
docs.create(Schema({"body": TextField()}))
docs.upsert([{"id": "a", "body": "pear"}])
docs.search("pear")
started = threading.Event()
while not started.is_set():
    try:
        docs.search("pear", rerank=lambda text, hits: (started.set(), threading.Event().wait()), timeout=0.3)
    except DeadlineError:
        pass
"""


def run(script, *arguments):
    child = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)
    assert not child.returncode and not child.stderr, child.stderr


@pytest.mark.parametrize("engine", ["opensearch2", "milvus_server", "doris", "postgresql", "folder"])
def test_a_first_connection_and_a_write_after_the_main_thread_has_ended(engine, request, index_name):
    if engine in SERVERS and (server := request.getfixturevalue(engine)).host == "127.0.0.1":
        url = replace(server, host="localhost").url(index_name)  # So that the name is looked up.
    else:
        url = url_of(engine, request, index_name)
    with filled(url, []) as docs:
        run(LATE_WRITES, url)
        assert docs.count() == 9


def test_a_reranker_that_never_returns_does_not_hold_the_exit():
    run(OVERRUN)
