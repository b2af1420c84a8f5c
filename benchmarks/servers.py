"""OpenSearch 2.19, OpenSearch 3.5 and Elasticsearch, beside the vendors' SDKs, Haystack and LlamaIndex.

The servers run one at a time, from their packages and with the optimising compiler, unless a variable such as
HYBRIDSEARCHER_TEST_OPENSEARCH2 holds a URL. HYBRIDSEARCHER_BENCH_SERVERS chooses among opensearch2, opensearch3 and
elasticsearch; the default is all three, or the first with --quick, whose short warm-up leaves the JVM slow. The last
server chosen also gets the command line and the unusual shapes. `_server_data.usual` names the real data.

Most cases also time the floor: our requests alone, with no client around them. A goal that the floor misses too is
bounded by the server.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

from benchmarks import _server_loads as loads
from benchmarks import _server_reads as reads
from benchmarks._server_data import Index, empty_index, filled_index, synthetic, usual
from benchmarks._server_peers import Sdk
from benchmarks.harness import Result, Skip
from tests.servers import catalog
from tests.servers.server import Server, ServerUnavailable

SERVERS = {"opensearch2": "OpenSearch 2.19", "opensearch3": "OpenSearch 3.5", "elasticsearch": "Elasticsearch"}
LARGE = "HYBRIDSEARCHER_BENCH_LARGE"
_USUAL_SIZE = 11_429


def chosen_servers(quick: bool) -> list[str]:
    chosen = os.environ.get("HYBRIDSEARCHER_BENCH_SERVERS", "").replace(",", " ").split()
    names = chosen or list(SERVERS)[: 1 if quick else None]
    if unknown := set(names) - SERVERS.keys():
        raise ValueError(f"HYBRIDSEARCHER_BENCH_SERVERS names {sorted(unknown)}; the servers are {list(SERVERS)}")
    return names


def run(quick: bool) -> Iterator[Result]:
    names = chosen_servers(quick)
    for name in names:
        with ExitStack() as stack:
            server = started(stack, name)
            for result in _cases(server, quick, everything=name == names[-1] and not quick):
                yield replace(result, case=f"{SERVERS[name]}, {result.case}")


def started(stack: ExitStack, name: str) -> Server:
    try:
        with mock.patch.dict(os.environ, HYBRIDSEARCHER_TEST_FULL_SPEED="1", HYBRIDSEARCHER_TEST_CONTAINERS="none"):
            return stack.enter_context(catalog.shared(name))
    except ServerUnavailable as error:
        raise Skip(f"{name}: {error}") from error


def _cases(server: Server, quick: bool, *, everything: bool) -> Iterator[Result]:
    seconds = 0.4 if quick else 2
    with filled_index(server, usual(2_000 if quick else _USUAL_SIZE)) as index, Sdk(index) as sdk:
        if reads.fuses_natively(index):
            sdk.store_pipeline()
        reads.warm_up(index, sdk, 4 if quick else 60)
        yield from reads.plain_search(index, sdk, seconds)
        yield reads.search_many(index, seconds)
        if not quick:
            yield reads.many_callers(index, sdk, seconds)
        yield from reads.search_features(index, sdk, seconds)
        yield from reads.get_and_scan(index, sdk, seconds)
        if everything:
            yield loads.search_command(index, sdk, rounds=3)
        index.merge()
        yield _search(f"search, {index.corpus.label} in one segment", index, 3 * seconds)
    with filled_index(server, synthetic(1_000 if quick else 5_000, sparse=True)) as index, Sdk(index) as sdk:
        yield reads.sparse_search(index, sdk, seconds)
    yield loads.load(server, usual(1_000 if quick else 4_000), rounds=1 if quick else 3)
    if server.scheme == "elasticsearch":  # The other SDK has no faster serialiser than its default.
        yield loads.load(server, usual(1_000 if quick else 4_000), rounds=1 if quick else 3, orjson_sdk=False)
    if everything:
        yield loads.load_command(server, usual(4_000), rounds=1)
        yield from _other_shapes(server, seconds)
    if not quick:
        yield from _ten_times(server, 3 * seconds)


def _other_shapes(server: Server, seconds: float) -> Iterator[Result]:
    shapes = {
        "768 dimensions and integer ids": synthetic(4_000, dim=768, id_type=int),
        "1,536 dimensions": synthetic(2_000, dim=1_536),
        "20 KB of text": synthetic(1_000, words=4_000),
    }
    for shape, corpus in shapes.items():
        with filled_index(server, corpus) as index:
            yield _search(f"search, {corpus.label} with {shape}", index, seconds)
    yield loads.load(server, replace(synthetic(1_000, dim=1_536), label="1,000 vectors of 1,536 dimensions"), rounds=1)


def _ten_times(server: Server, seconds: float) -> Iterator[Result]:
    with empty_index(server, synthetic(100_000)) as index:
        yield from loads.flat_memory(index, 100_000)
        index.settle()
        yield _search(f"search, {index.corpus.label}", index, seconds)
        if reads.fuses_natively(index):
            yield _search(f'search, {index.corpus.label}, mode="client"', index, seconds, mode="client")


def _search(case: str, index: Index, seconds: float, mode: str = "auto") -> Result:
    with Sdk(index) as sdk:
        return reads.searches(case, index, reads.ours(index, mode=mode), {reads.MSEARCH: sdk.msearch}, seconds)
