"""Embedding documents and queries beside fastembed, and a whole `load --model` beside fastembed feeding LanceDB.

Both sides run the same ONNX file.
"""

from __future__ import annotations

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.harness import Contender, Result, in_rotation, race
from benchmarks.harness.data import real_documents, real_queries, synthetic_documents
from hybridsearcher import Dense, DenseField, HybridSearcher, Schema, Text, TextField
from hybridsearcher.models import load_embedder
from hybridsearcher.models.folder import ModelFolder

MODEL = "Xenova/all-MiniLM-L6-v2"
_HOSTED_SECONDS = 0.03
_FLOOR_ROWS = 2_048
_LEAST_COSINES = {"float32": 0.999, "int8": 0.95}


def run(quick: bool) -> Iterator[Result]:
    texts = [row["text"] for row in itertools.islice(real_documents("vaswani", dim=2), 512 if quick else 2_048)]
    queries = [text.lower() for text in real_queries("vaswani").values()]
    with tempfile.TemporaryDirectory() as folder:
        peer = _fastembed()
        for precision, least in _LEAST_COSINES.items():
            ours = load_embedder(MODEL, precision=precision)

            def agree(one: Any, other: Any, least: float = least) -> bool:
                return bool((np.array(one) * np.array(other)).sum(axis=-1).min() >= least)

            yield race(
                f"{precision}: embed {len(texts):,} abstracts",
                _untraced("hybridsearcher", lambda ours=ours: ours.embed_documents(texts)),
                [_untraced("fastembed", lambda: list(peer.embed(texts, batch_size=32)))],
                goal=2,
                agree=agree,
                rounds=1,
            )
            # All in one turn, since fastembed's threads go on spinning after a call, and would slow down the next.
            yield race(
                f"{precision}: embed {len(queries)} queries, one at a time",
                _untraced("hybridsearcher", lambda ours=ours: list(map(ours.embed_query, queries))),
                [_untraced("fastembed", lambda: [next(iter(peer.query_embed(text))) for text in queries])],
                goal=1.5,
                agree=agree,
                seconds=3,
            )
        yield from _floors(peer, texts, queries)
        yield _load(Path(folder), texts)
    yield _hosted()


def _floors(peer: Any, texts: list[str], queries: list[str]) -> Iterator[Result]:
    """For documents, the float32 matrix products alone, in numpy's BLAS. For a query, the runtime on ready tokens."""
    import onnxruntime
    import tokenizers

    folder = ModelFolder(MODEL)
    config, tokenizer = folder.settings("config.json"), tokenizers.Tokenizer.from_file(str(folder.tokenizer)).compile()
    narrow, wide = config["hidden_size"], config["intermediate_size"]
    shapes = [(narrow, 3 * narrow), (narrow, narrow), (narrow, wide), (wide, narrow)] * config["num_hidden_layers"]
    weights = [np.ones(shape, np.float32) for shape in shapes]
    rows = {width: np.ones((_FLOOR_ROWS, width), np.float32) for width in (narrow, wide)}
    of_texts, of_queries = (
        [np.array([found.ids]) for found in tokenizer.encode_batch(some, padding=None, truncation=None)]
        for some in (texts, queries)
    )
    tokens = sum(ids.size for ids in of_texts)
    inputs = [{"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids} for ids in of_queries]
    session = onnxruntime.InferenceSession(str(folder.weights))

    def products() -> None:
        for start, matrix in itertools.product(range(0, tokens, _FLOOR_ROWS), weights):
            rows[len(matrix)][: tokens - start] @ matrix

    for case, floor, theirs in (
        ("abstracts", products, lambda: list(peer.embed(texts, batch_size=32))),
        (
            "queries",
            lambda: [session.run(None, one) for one in inputs],
            lambda: [next(iter(peer.query_embed(text))) for text in queries],
        ),
    ):
        contenders = _untraced("the floor", floor), [_untraced("fastembed", theirs)]
        yield race(f"the floor for {case}", *contenders, agree=lambda *_: True, rounds=2, seconds=3)


def _untraced(name: str, call: Any) -> Contender:
    return Contender(name, call, memory=lambda: None)


def _fastembed() -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384, "onnx/model.onnx")
    return TextEmbedding(MODEL, specific_model_path=str(ModelFolder(MODEL).path))


def _load(folder: Path, texts: list[str]) -> Result:
    file, names = folder / "abstracts.jsonl", (folder / f"index{number}" for number in itertools.count())
    file.write_bytes(b"\n".join(orjson.dumps({"id": str(at), "text": text}) for at, text in enumerate(texts)))

    def program(name: str, *start: Any, end: tuple[str, ...] = ()) -> Contender:
        return _untraced(
            name,
            lambda: (
                subprocess.run(
                    [sys.executable, *start, next(names), file, *end], check=True, capture_output=True
                ).returncode
            ),
        )

    return race(
        f"load --model, {len(texts):,} abstracts, whole process",
        program("hybridsearcher", "-m", "hybridsearcher", "load", end=("--model", MODEL)),
        [program("fastembed and LanceDB", "-m", "benchmarks.embedding")],
        goal=2,
        rounds=1,
    )


def _load_lancedb(folder: str, file: str) -> None:
    import lancedb

    rows = [orjson.loads(line) for line in Path(file).read_bytes().splitlines()]
    vectors = _fastembed().embed([row["text"] for row in rows], batch_size=32)
    table = lancedb.connect(folder).create_table(
        "docs", [row | {"vector": v} for row, v in zip(rows, vectors, strict=True)]
    )
    table.create_fts_index("text")


def _hosted() -> Result:
    """A text leg with typos, which is slow enough to show that it runs while the embedder is waited for."""
    vector = np.ones(8)

    def embed(texts: list[str]) -> list[Any]:
        time.sleep(_HOSTED_SECONDS)
        return [vector] * len(texts)

    texts = [f"w{number} w{number + 7}" for number in range(1_000, 2_000)]
    with HybridSearcher("memory://", embedder=embed) as docs, HybridSearcher("memory://") as plain:
        for index in (docs, plain):  # One each, so that neither finds what the other has cached.
            index.create(Schema({"text": TextField(), "embedding": DenseField(8), "year": int, "tenant": str}))
            index.upsert(synthetic_documents(50_000, dim=8))

        def together(text: str) -> Any:
            return docs.search(legs=[Text(text, typos=True), Dense(text)]).ids

        def in_turn(text: str) -> Any:
            return plain.search(legs=[Text(text, typos=True), Dense(embed([text])[0])]).ids

        return race(
            "from text to ten hits, with an embedder that takes 30 ms",
            Contender("hybridsearcher", in_rotation(together, texts)),
            [Contender("embedding and then searching", in_rotation(in_turn, texts))],
            seconds=2,
        )


if __name__ == "__main__":
    _load_lancedb(*sys.argv[1:])
