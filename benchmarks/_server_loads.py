"""The servers suite's loads, and what it measures in other processes: memory and the command line."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import orjson

from benchmarks._server_data import Corpus, Index, empty_index, synthetic
from benchmarks._server_floor import race_with_floor, record
from benchmarks._server_peers import Sdk
from benchmarks.harness import Contender, Result, at_most, overlap, peak_memory, race
from hybridsearcher import HybridSearcher
from tests.servers.server import Server

_FLAT = 1.15  # The most that ten times the documents may multiply the peak by.

# What one would write in place of each command. The arguments follow the server's address and the index.
_SCRIPT = """
import json, sys
from {module} import {client} as Client, helpers
client, index = Client(sys.argv[1], **json.loads(sys.argv[3])), sys.argv[2]
"""
_SEARCH = """
scores = {}
for leg in client.msearch(index=index, body=json.loads(sys.argv[4]))["responses"]:
    for rank, hit in enumerate(leg["hits"]["hits"], 61):
        scores[hit["_id"]] = scores.get(hit["_id"], 0) + 1 / rank
print(json.dumps({"hits": [{"id": key} for key in sorted(scores, key=scores.get, reverse=True)[:10]]}))
"""
_LOAD = """
rows = map(json.loads, open(sys.argv[4]))
helpers.bulk(client, ({"_index": index, "_id": row.pop("id"), "_source": row} for row in rows))
client.indices.refresh(index=index)
"""


def load(server: Server, corpus: Corpus, rounds: int, *, orjson_sdk: bool = True) -> Result:
    """Each contender fills a new index of the same mapping, and ends with a refresh."""
    documents = list(corpus.documents())
    with empty_index(server, corpus) as index, Sdk(index, with_orjson=orjson_sdk) as sdk:
        contender = partial(Contender, before=index.empty, memory=lambda: None)
        ours = contender("hybridsearcher", lambda: index.docs.upsert(documents).written)
        peers = [contender("SDK, bulk helper", partial(sdk.load, documents))]
        recordings = [record(server, ours.run)]
        case = f"load, {corpus.label}{'' if orjson_sdk else ', SDK with its default serialiser'}"
        return race_with_floor(case, server, recordings, ours, peers, goal=2.5, seconds=0, rounds=rounds)


def _upsert(url: str, count: int) -> None:
    with HybridSearcher(url, timeout=300) as docs:
        docs.upsert(synthetic(count).documents())


def _scan(url: str, count: int) -> None:
    with HybridSearcher(url, timeout=300) as docs:
        if (found := sum(1 for _ in docs.scan())) != count:
            raise RuntimeError(f"the scan found {found} of {count} documents")


def flat_memory(large: Index, count: int) -> Iterator[Result]:
    """Fills `large`, which must be empty, with `count` synthetic documents."""
    with empty_index(large.server, large.corpus) as small:
        for name, work in {"upsert": _upsert, "scan": _scan}.items():
            before, after = peak_memory(work, small.url, count // 10), peak_memory(work, large.url, count)
            result = at_most(f"{name} memory, {count:,} documents", after / 1e6, _FLAT * before / 1e6, "MB")
            yield replace(result, note=f"{result.note}, and {before / 1e6:.0f} MB for {count // 10:,}")


def _python(*arguments: str) -> bytes:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def _script(sdk: Sdk, body: str, argument: str) -> bytes:
    module, client = ("opensearchpy", "OpenSearch") if sdk.is_opensearch else ("elasticsearch", "Elasticsearch")
    place = (sdk.index.server.http, sdk.name, orjson.dumps(sdk.settings).decode())
    return _python("-c", _SCRIPT.format(module=module, client=client) + body, *place, argument)


def search_command(index: Index, sdk: Sdk, rounds: int) -> Result:
    question = index.corpus.questions[0]
    vector, lines = (orjson.dumps(value).decode() for value in (question.floats, sdk.lines(sdk.legs(question))))
    command = ("-m", "hybridsearcher", "search", index.url, question.text, "--vector", vector, "--json")
    contender = partial(
        Contender, answer=lambda printed: [hit["id"] for hit in orjson.loads(printed)["hits"]], memory=lambda: None
    )
    ours = contender("hybridsearcher search", partial(_python, *command))
    script = contender("SDK script", partial(_script, sdk, _SEARCH, lines))
    return race("search as a process", ours, [script], agree=overlap(0.8), seconds=0, rounds=rounds)


def load_command(server: Server, corpus: Corpus, rounds: int) -> Result:
    with empty_index(server, corpus) as index, Sdk(index) as sdk, tempfile.TemporaryDirectory() as folder:
        file, options = Path(folder, "documents.jsonl"), orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        file.write_bytes(b"".join(orjson.dumps(document, option=options) for document in corpus.documents()))
        contender = partial(Contender, answer=lambda _: index.docs.count(), before=index.empty, memory=lambda: None)
        ours = contender("hybridsearcher load", partial(_python, "-m", "hybridsearcher", "load", index.url, str(file)))
        script = contender("SDK script", partial(_script, sdk, _LOAD, str(file)))
        return race(f"load as a process, {corpus.label}", ours, [script], seconds=0, rounds=rounds)
