"""One search through a URL, through the caller's client, and through another release of this library.

HYBRIDSEARCHER_BENCH_SERVERS chooses the servers, as for the servers suite. HYBRIDSEARCHER_BENCH_BASELINE may name the
`src` folder of another checkout. That release then searches the same documents from a process of its own, in turns with
this one in another.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

from benchmarks._server_data import Index, filled_index, usual
from benchmarks.harness import Contender, Result, at_most, in_rotation, race
from benchmarks.servers import SERVERS, started
from hybridsearcher import HybridSearcher

_SEARCHER = """
import json, sys, time
from hybridsearcher import HybridSearcher
docs = HybridSearcher(sys.argv[1])
for line in sys.stdin:
    taken = []
    for text, vector in json.loads(line):
        start = time.perf_counter()
        docs.search(text, vector=vector)
        taken.append(time.perf_counter() - start)
    print(json.dumps(taken), flush=True)
"""


def run(quick: bool) -> Iterator[Result]:
    chosen = os.environ.get("HYBRIDSEARCHER_BENCH_SERVERS", "").replace(",", " ").split()
    for name in chosen or ["opensearch2", "elasticsearch"]:
        with ExitStack() as stack:
            index = stack.enter_context(filled_index(started(stack, name), usual(2_000 if quick else 11_429)))
            yield _through_a_client(SERVERS[name], index, 3 if quick else 8)
            if baseline := os.environ.get("HYBRIDSEARCHER_BENCH_BASELINE"):
                yield _against_a_release(SERVERS[name], index, baseline, 3 if quick else 8)


def _through_a_client(label: str, index: Index, seconds: float) -> Result:
    if index.server.scheme == "opensearch":
        from opensearchpy import OpenSearch as Client
    else:
        from elasticsearch import Elasticsearch as Client

    def contender(name: str, docs: HybridSearcher) -> Contender:
        return Contender(name, in_rotation(lambda q: docs.search(q.text, vector=q.vector).ids, index.corpus.questions))

    with closing(Client(index.server.http)) as client, HybridSearcher(index.url, client=client) as borrowed:
        race("warming up", contender("client=", borrowed), [contender("a URL", index.docs)], seconds=seconds)
        case = f"{label}, a search through client=, which may take 1.15 times one through a URL"
        return race(case, contender("client=", borrowed), [contender("a URL", index.docs)], goal=0.87, seconds=seconds)


def _against_a_release(label: str, index: Index, baseline: str, seconds: float) -> Result:
    """Each release makes an index of its own, since the older may not read the newer's."""
    questions = [[question.text, list(map(float, question.vector))] for question in index.corpus.questions]
    turns = cycle(json.dumps(questions[start : start + 5]) for start in range(0, len(questions) - 4, 5))
    samples: list[list[float]] = [[], []]
    with ExitStack() as stack:
        old_url = f"{index.url}_old"
        stack.callback(index.server.request, "DELETE", f"/{index.name}_old")
        _copy_with(baseline, old_url, index)
        ends = ((str(Path(__file__).parents[1] / "src"), index.url), (baseline, old_url))
        children = [stack.enter_context(_child(source, "-c", _SEARCHER, url)) for source, url in ends]
        end = time.perf_counter() + 2 * seconds
        while time.perf_counter() < end:
            turn = next(turns)
            for child, taken in zip(children, samples, strict=True):
                print(turn, file=child.stdin, flush=True)
                taken += json.loads(child.stdout.readline())
    ours, theirs = (1000 * statistics.median(taken[len(taken) // 2 :]) for taken in samples)
    return at_most(f"{label}, a search through a URL, against the baseline's {theirs:.2f} ms", ours, 1.1 * theirs, "ms")


def _child(source: str, *arguments: str) -> subprocess.Popen[str]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], env=os.environ | {"PYTHONPATH": source}, text=True, **pipes)


_LOADER = """
import json, sys
from hybridsearcher import HybridSearcher, Schema
with HybridSearcher(sys.argv[1], timeout=300) as docs:
    docs.create(Schema.from_dict(json.loads(input())))
    docs.upsert(map(json.loads, sys.stdin))
"""


def _copy_with(source: str, url: str, index: Index) -> None:
    with _child(source, "-c", _LOADER, url) as loader:
        print(json.dumps(index.corpus.schema.to_dict()), file=loader.stdin)
        for document in index.corpus.documents():
            print(json.dumps(document, default=lambda vector: vector.tolist()), file=loader.stdin)
    index.server.call("POST", f"/{index.name}_old/_flush")
