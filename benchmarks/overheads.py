"""What the library costs when it has nothing to do: tracing that is off, the import, and refusing oversized input."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import timeit
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from benchmarks.harness import Result, at_most
from hybridsearcher import DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.searcher.operations import Operation
from hybridsearcher.searcher.running.deadline import Deadline

_IMPORTS = ("hybridsearcher", "opensearchpy")


def _child(*arguments: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True, text=True).stdout


def percent_for_tracing(rounds: int) -> float:
    """Of about the fastest search there is. Two whole searches differ by more than 1% from noise alone, so what
    tracing adds is timed around a runner that does nothing."""
    with HybridSearcher("memory://") as docs, HybridSearcher("memory://") as idle:
        docs.create(Schema({"body": TextField(), "vec": DenseField(2)}))
        docs.upsert({"id": str(n), "body": f"word{n % 7} common", "vec": [n, 1]} for n in range(100))
        idle._runner.run = lambda steps, deadline: None
        operation = Operation("search", None)
        calls = {
            "search": (lambda: docs.search("word3", vector=[1, 2]), 20),
            "with the check": (lambda: idle._run(operation), 2_000),
            "without": (lambda: _untraced(idle, operation), 2_000),
        }
        best = dict.fromkeys(calls, float("inf"))
        for _ in range(rounds):
            for name, (call, number) in calls.items():
                best[name] = min(best[name], timeit.timeit(call, number=number) / number)
    return 100 * (best["with the check"] - best["without"]) / best["search"]


def _untraced(docs: HybridSearcher, operation: Operation) -> object:
    return docs._runner.run(operation.steps, Deadline(operation.timeout or docs._timeout))


def _tracing(rounds: int) -> Iterator[Result]:
    measure = f"from benchmarks.overheads import percent_for_tracing; print(percent_for_tracing({rounds}))"
    for state, start in {"not imported": "", "imported, no provider": "import opentelemetry.trace; "}.items():
        yield at_most(f"tracing off, OpenTelemetry {state}", float(_child("-c", start + measure)), 1, "% of a search")


def _import(rounds: int) -> Result:
    script = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    pairs = [[float(_child("-c", script.format(name))) for name in _IMPORTS] for _ in range(rounds)]
    ours, theirs = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    return at_most(f"import hybridsearcher, against half of opensearchpy's {theirs:.0f} ms", ours, theirs / 2, "ms")


def _refusals(rounds: int) -> Iterator[Result]:
    for limit, ways in groupby(json.loads(_child("-m", "benchmarks._limits", str(rounds))), itemgetter("limit")):
        slowest = max(cases := list(ways), key=itemgetter("seconds"))
        if wrong := [case for case in cases if "InvalidInputError" not in case["classes"]]:
            raise RuntimeError(f"not refused: {wrong}")
        case = f"refusing 100 times the {limit} limit, slowest of {len(cases)} ways ({slowest['way']})"
        yield at_most(case, 1000 * slowest["seconds"], 100, "ms")


def run(quick: bool) -> Iterator[Result]:
    yield from _tracing(30 if quick else 200)
    yield _import(3 if quick else 15)
    if sys.platform == "linux":
        yield from _refusals(3 if quick else 9)
