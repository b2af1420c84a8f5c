"""A default search on data that nobody tuned to, beside one hand-written `_msearch`.

The documents have 120 Zipf-distributed words and clustered vectors of 512 dimensions. First both sides search one
index. Then each searches the index that its own load left: ours after `optimize()`, as `load` leaves it, and the SDK's
after the bulk helper. The servers are chosen as in `servers`. HYBRIDSEARCHER_BENCH_LARGE=1 adds 150,000 documents.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from benchmarks import _server_reads as reads
from benchmarks._server_data import Corpus, Index, Question, empty_index, filled_index
from benchmarks._server_peers import WINDOW, Json, Sdk
from benchmarks.harness import Contender, Result, data, in_rotation, race
from benchmarks.servers import LARGE, SERVERS, chosen_servers, started
from hybridsearcher import DenseField, Schema, TextField
from tests.servers.server import Server

DIM, WORDS, CLUSTERS, QUESTIONS = 512, 120, 100, 100


def run(quick: bool) -> Iterator[Result]:
    sizes = {5_000: 2.5} if quick else {15_000: 2.5} | ({150_000: 2} if os.environ.get(LARGE) else {})
    for name in chosen_servers(quick):
        with ExitStack() as stack:
            server = started(stack, name)
            for size, goal in sizes.items():
                for result in _cases(server, size, goal, warm_up=4 if quick else 30):
                    yield replace(result, case=f"{SERVERS[name]}, {size:,} documents, {result.case}")


def _cases(server: Server, size: int, goal: float, warm_up: float) -> Iterator[Result]:
    vectors = _clustered(size + QUESTIONS)
    corpus = _corpus(vectors[:size], vectors[size:])
    truth = [set(map(str, np.argsort(-vectors[:size] @ asked)[:WINDOW])) for asked in vectors[size:]]
    with filled_index(server, corpus) as ours, empty_index(server, corpus) as theirs, Sdk(theirs) as sdk:
        if size < 100_000:
            with Sdk(ours) as shared:
                if ours.docs.search("w1", vector=vectors[0]).plan.mode == "native":
                    shared.store_pipeline()
                reads.warm_up(ours, shared, warm_up)
                yield reads.searches("one shared index", ours, reads.ours(ours), {reads.MSEARCH: shared.msearch}, 4)
        ours.docs.optimize()
        _load_by_hand(theirs, sdk)

        def their_leg(question: Question) -> list[str]:
            body = sdk.legs(question)[1] | {"size": WINDOW, "_source": False}
            return [hit["_id"] for hit in sdk.client.search(index=sdk.name, body=body)["hits"]["hits"]]

        def our_leg(question: Question) -> list[str]:
            return list(map(str, ours.docs.search(vector=question.vector, limit=WINDOW, fields=[]).ids))

        our_recall, their_recall = (
            fmean(
                len(best.intersection(leg(question))) / WINDOW
                for question, best in zip(corpus.questions, truth, strict=True)
            )
            for leg in (our_leg, their_leg)
        )
        first, second = (
            Contender(name, in_rotation(search, corpus.questions), len, memory=lambda: None)
            for name, search in (("hybridsearcher", reads.ours(ours)), (reads.MSEARCH, sdk.msearch))
        )
        note = f"dense recall@{WINDOW} {our_recall:.3f} against {their_recall:.3f}"
        yield race("each on its own load", first, [second], goal=goal, seconds=6, rounds=10, note=note)


def _load_by_hand(index: Index, sdk: Sdk) -> None:
    """The same graph settings, and none of our hidden fields."""
    server, path = index.server, f"/{index.name}"
    made = server.call("GET", f"{path}?flat_settings=true")[index.name]
    properties = {name: made["mappings"]["properties"][name] for name in index.corpus.schema.tree}
    settings = {name: value for name, value in made["settings"].items() if name.startswith("index.knn")}
    index.docs.drop()
    server.call("PUT", path, {"mappings": {"properties": properties}, "settings": settings})
    sdk.load(row | {"embedding": row["embedding"].tolist()} for row in index.corpus.documents())
    index.settle()


def _clustered(count: int) -> NDArray[np.float32]:
    centres = data.vectors(CLUSTERS, DIM, 1)[np.random.default_rng(0).integers(CLUSTERS, size=count)]
    matrix = centres + data.vectors(count, DIM, 2)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _corpus(vectors: NDArray[np.float32], asked: NDArray[np.float32]) -> Corpus:
    texts = data.texts(len(vectors), WORDS, 1)

    def documents() -> Iterator[Json]:
        rows = enumerate(zip(texts, vectors, strict=True))
        return ({"id": str(number), "content": text, "embedding": vector} for number, (text, vector) in rows)

    pairs = zip(data.texts(len(asked), 6), asked, strict=True)
    questions = [Question(text, vector, vector.tolist(), {}) for text, vector in pairs]
    return Corpus("untuned", Schema({"content": TextField(), "embedding": DenseField(DIM)}), documents, questions)
