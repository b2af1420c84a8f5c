"""The corpora of the servers suite, and an index that every contender can read."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Skip, data
from hybridsearcher import DenseField, HybridSearcher, Schema, SparseField, TextField
from tests.servers.server import Server

Document = dict[str, Any]
_BATCH = 1_000
_LATENT_DIM = 16


@dataclass(frozen=True)
class Question:
    text: str
    vector: NDArray[np.float32]
    floats: list[float]
    """The vector as the peers take it, converted before the clock starts."""
    sparse: dict[int, float]


@dataclass(frozen=True)
class Corpus:
    label: str
    schema: Schema
    documents: Callable[[], Iterator[Document]]
    questions: list[Question]


@dataclass(frozen=True)
class Index:
    server: Server
    name: str
    docs: HybridSearcher
    corpus: Corpus

    @property
    def url(self) -> str:
        return self.server.url(self.name)

    def empty(self) -> None:
        self.docs.drop(missing_ok=True)
        self.docs.create(self.corpus.schema)

    def settle(self) -> None:
        """Commit, so that no flush falls into a measurement. The segments stay as the load left them."""
        self.server.call("POST", f"/{self.name}/_flush")

    def merge(self) -> None:
        """One segment, and so one graph to search, as both vendors advise for an index that is mostly read."""
        self.server.call("POST", f"/{self.name}/_forcemerge?max_num_segments=1")
        self.docs.refresh()


@contextmanager
def empty_index(server: Server, corpus: Corpus) -> Iterator[Index]:
    name = f"bench_{uuid.uuid4().hex[:12]}"
    with HybridSearcher(server.url(name), timeout=300) as docs:
        index = Index(server, name, docs, corpus)
        index.empty()
        try:
            yield index
        finally:
            docs.drop(missing_ok=True)


@contextmanager
def filled_index(server: Server, corpus: Corpus) -> Iterator[Index]:
    with empty_index(server, corpus) as index:
        index.docs.upsert(corpus.documents())
        index.settle()
        yield index


def usual(count: int) -> Corpus:
    """Vaswani, if HYBRIDSEARCHER_VECTORS names a folder with vaswani-docs.npy and vaswani-queries.npy in file order."""
    try:
        texts = [document["text"] for document in data.real_documents("vaswani", dim=1)][:count]
        queries = list(data.real_queries("vaswani").values())
    except Skip:
        return synthetic(count)
    if not (folder := os.environ.get("HYBRIDSEARCHER_VECTORS")):
        return synthetic(count)
    vectors, asked = (np.load(Path(folder, f"vaswani-{part}.npy")) for part in ("docs", "queries"))
    return Corpus(
        f"{len(texts):,} Vaswani documents",
        _schema(vectors.shape[1], str, sparse=False),
        lambda: (_document(number, str, text, vectors[number]) for number, text in enumerate(texts)),
        _questions(queries, asked),
    )


def synthetic(count: int, *, dim: int = 384, words: int = 60, id_type: type = str, sparse: bool = False) -> Corpus:
    def documents() -> Iterator[Document]:
        for start in range(0, count, _BATCH):
            size, seed = min(_BATCH, count - start), start + 1
            rows = zip(data.texts(size, words, seed), _embeddings(size, dim, seed), strict=True)
            for number, (text, vector) in enumerate(rows, start):
                yield _document(number, id_type, text, vector) | ({"terms": _weights(text)} if sparse else {})

    questions = _questions(data.texts(100, 6), _embeddings(100, dim, 0))
    return Corpus(f"{count:,} synthetic documents", _schema(dim, id_type, sparse=sparse), documents, questions)


def _schema(dim: int, id_type: type, *, sparse: bool) -> Schema:
    # These are the names that Haystack and LlamaIndex expect.
    fields = {"content": TextField(), "embedding": DenseField(dim), "metadata": {"year": int, "tenant": str}}
    return Schema(fields | ({"terms": SparseField()} if sparse else {}), id_type=id_type)


def _document(number: int, id_type: type, text: str, vector: NDArray[np.float32]) -> Document:
    metadata = {"year": 2000 + number % 25, "tenant": f"t{number // 25 % 100}"}
    return {"id": id_type(number), "content": text, "embedding": vector, "metadata": metadata}


def _embeddings(count: int, dim: int, seed: int) -> NDArray[np.float32]:
    """Like a model's vectors, these lie near a small subspace. Uniform ones have no neighbours for a graph to find."""
    matrix = data.vectors(count, _LATENT_DIM, seed) @ data.vectors(_LATENT_DIM, dim)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _weights(text: str) -> dict[int, float]:
    numbers = (word[1:] for word in text.split())
    return {int(number): 1 + place % 97 / 32 for place, number in enumerate(numbers) if number.isdecimal()}


def _questions(texts: list[str], vectors: NDArray[np.float32]) -> list[Question]:
    pairs = zip(texts, vectors, strict=True)
    return [Question(text, vector, vector.tolist(), _weights(text)) for text, vector in pairs]
