"""One small index, and ways to call either searcher and see what it left behind."""

import asyncio
import inspect
import json
import subprocess
import sys
import threading
import time
import traceback
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from hybridsearcher import DenseField, HybridSearcher, Schema, TextField

CHECKOUT = Path(__file__).parents[2]
SERVERS = ("opensearch2", "opensearch3", "elasticsearch", "milvus_server", "doris", "postgresql")
IN_PROCESS = ("memory", "folder", "milvus_in_process")
SCHEMA = Schema({"body": TextField(), "embedding": DenseField(2, metric="l2"), "tenant": str})
QUERY = {"text": "pear", "vector": [0.0, 0.0], "where": {"tenant": "red"}}
RANKING = ["a", "b", "c"]
PATIENCE = 60


def document(key, body="plum", place=9.0, tenant="blue"):
    return {"id": key, "body": body, "embedding": [float(place), 0.0], "tenant": tenant}


DOCUMENTS = [
    document("a", "pear pear", 1, "red"),
    document("b", "pear jam", 2, "red"),
    document("c", "plum jam", 3, "red"),
    document("d", "pear pear", 0, "blue"),
]


def url_of(engine, request, name):
    """The URL of a new index on one of SERVERS or IN_PROCESS."""
    if engine in SERVERS:
        return request.getfixturevalue(engine).url(name)
    folder = request.getfixturevalue("tmp_path")
    urls = {"memory": "memory://", "folder": f"{folder}/{name}", "milvus_in_process": f"milvus+lite://{folder}/{name}"}
    return urls[engine]


def report_of(module, *arguments, timeout=300):
    """Run a module in a process of its own, and give the JSON that it prints."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    child = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=timeout)
    assert child.returncode == 0, child.stderr[-6000:]
    return json.loads(child.stdout)


@contextmanager
def filled(url, documents=DOCUMENTS):
    """A searcher on a new index, which is dropped afterwards."""
    with HybridSearcher(url) as docs:
        docs.create(SCHEMA)
        try:
            docs.upsert(documents)
            yield docs
        finally:
            docs.drop(missing_ok=True)


async def done(outcome):
    """The result of a call on either searcher."""
    return await outcome if inspect.isawaitable(outcome) else outcome


async def ranking(docs, **options):
    return [hit.id for hit in await done(docs.search(**QUERY, **options))]


async def scanned(docs, where=None):
    scan = docs.scan(where)
    return sorted([found["id"] async for found in scan] if hasattr(scan, "__aiter__") else [d["id"] for d in scan])


@asynccontextmanager
async def opened(searcher_class, url, **options):
    docs = searcher_class(url, **options)
    try:
        yield docs
    finally:
        await done(docs.close())


async def eventually(condition, what):
    """Wait for something that another thread or process is about to do."""
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, f"never happened: {what}"
        await asyncio.sleep(0.005)


def busy_threads():
    """The other threads that are inside this library's code, other than workers that wait for a job."""
    return [
        ident
        for ident, frame in sys._current_frames().items()
        if ident != threading.get_ident()
        and frame.f_code.co_name != "_next_job"
        and frame.f_code.co_name != "_next_job"  # A worker that waits for work.
        and any(f.f_globals.get("__name__", "").startswith("hybridsearcher.") for f, _ in traceback.walk_stack(frame))
    ]


def busy_tasks():
    """An open psycopg pool keeps two tasks. One that is connecting has a third, which counts."""
    return {task for task in asyncio.all_tasks() if not task.get_name().startswith("hybridsearcher-pool")}


async def assert_nothing_left(proxy):
    await eventually(lambda: not proxy.hanging, "the spoilt connection is closed")
    await eventually(lambda: not busy_threads(), "every thread is idle")
    await eventually(lambda: busy_tasks() == {asyncio.current_task()}, "every task has ended")
