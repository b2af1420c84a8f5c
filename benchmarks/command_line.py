"""The command line as a whole process: the start-up of `search`, the memory of `load`, and each other command."""

from __future__ import annotations

import contextlib
import io
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import orjson

from benchmarks._legs import random_legs
from benchmarks.harness import Contender, Result, at_most, peak_memory, race
from benchmarks.harness.data import synthetic_documents, texts, vectors
from hybridsearcher import HybridSearcher
from hybridsearcher.cli import main
from hybridsearcher.evaluation import read_queries


def in_this_process(*arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if main(list(arguments)):
            raise RuntimeError(f"{arguments[0]} failed: {errors.getvalue()}")


def process(name: str, *arguments: str) -> Contender:
    command = [sys.executable, *arguments]
    return Contender(
        name, lambda: subprocess.run(command, check=True, capture_output=True), lambda _: None, memory=lambda: None
    )


def run(quick: bool) -> Iterator[Result]:
    vector = orjson.dumps(vectors(1, 384)[0].tolist()).decode()
    for size in (11_000,) if quick else (11_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            file, url = Path(folder, "documents.jsonl"), f"{folder}/index"
            with file.open("wb") as lines:
                for document in synthetic_documents(size):
                    lines.write(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
            start = time.perf_counter()
            peak = peak_memory(in_this_process, "load", url, str(file))
            case = f"load, {size:,} documents of 384 dimensions in {time.perf_counter() - start:.1f} s"
            yield at_most(case, peak / 1e6, 1000, "MB")

            search = ("-m", "hybridsearcher", "search", url, "w100 w2000 w31", "--vector", vector)
            for output, options in {"table": (), "JSON": ("--json",)}.items():
                yield race(
                    f"search as a process, {size:,} documents, {output}",
                    process("hybridsearcher", *search, *options),
                    [process("import opensearchpy", "-c", "import opensearchpy")],
                    goal=1,
                    rounds=7,
                )
            yield from other_commands(Path(folder), url, size)


def search_options(url: str) -> dict[str, list[str]]:
    options = {
        "plain": [],
        "a filter": ["--where", '{"year": {"$gt": 2001}}'],
        "a phrase": ["--match", "phrase"],
        "typos": ["--typos"],
        "a total, facets and highlights": [
            "--total",
            "--facet",
            "tenant",
            "--facet",
            "year=2010",
            "--highlight",
            "text",
        ],
        "sorted": ["--sort", "-year"],
        "groups": ["--group-by", "tenant"],
        "diversity": ["--diversity", "0.3"],
    }
    return {f"search, {case},": ["search", url, "w0 w9 wordy", "--json", *more] for case, more in options.items()}


def changes(folder: Path, url: str, size: int) -> dict[str, list[str]]:
    years, documents = folder / "years.jsonl", folder / "tenant.jsonl"
    years.write_bytes(b"\n".join(orjson.dumps({"id": str(n), "year": 1999}) for n in range(0, size, 10)))
    with HybridSearcher(url) as docs:
        documents.write_bytes(b"\n".join(map(orjson.dumps, docs.scan({"tenant": "t7"}))))
    return {
        "update of a tenth": ["update", url, str(years)],
        "replace of a hundredth": ["replace", url, str(documents), "--where", '{"tenant": "t7"}'],
        "optimize": ["optimize", url],
    }


def other_commands(folder: Path, url: str, size: int) -> Iterator[Result]:
    """Each beside the same command in a process that has already started and imported everything."""
    queries, qrels, copy, *runs = (str(folder / name) for name in ("queries.jsonl", "qrels", "copy", "a.run", "b.run"))
    rows = enumerate(zip(texts(100, 5), vectors(100, 384).tolist(), strict=True))
    Path(queries).write_bytes(b"\n".join(orjson.dumps({"id": f"q{n}", "text": t, "vector": v}) for n, (t, v) in rows))
    with HybridSearcher(url) as docs:
        judged = {name: docs.search(query).ids[::2] for name, query in read_queries(queries).items()}
    Path(qrels).write_text("".join(f"{name} 0 {doc} 1\n" for name, found in judged.items() for doc in found))
    for leg, path in enumerate(runs):
        hits = ((n, rank, doc) for n in range(100) for rank, doc in enumerate(random_legs(2, 1_000, n)[leg], 1))
        Path(path).write_text("".join(f"q{n} Q0 {doc} {rank} {1 / rank} run\n" for n, rank, doc in hits))
    commands = {
        "load": ["load", copy, str(folder / "documents.jsonl")],
        "copy": ["copy", url, copy],
        "copy --audit": ["copy", url, copy, "--audit"],
        "eval of 100 queries": ["eval", url, queries, qrels],
        "compare of 100 queries": ["compare", url, copy, queries, "--qrels", qrels],
        "fuse of 100 queries of 2 x 1,000": ["fuse", *runs],
        **search_options(url),
        **changes(folder, url, size),
    }
    for case, arguments in commands.items():
        before = partial(shutil.rmtree, copy, ignore_errors=True) if case in ("load", "copy") else lambda: None
        whole = replace(process("hybridsearcher", "-m", "hybridsearcher", *arguments), before=before)
        started = replace(whole, name="already started", run=partial(in_this_process, *arguments))
        result = race(f"{case} as a process, {size:,} documents", whole, [started], seconds=0, rounds=1)
        yield replace(result, ratio=None)
    names = map("extra{}=int".format, itertools.count())
    adding = Contender(
        "hybridsearcher", lambda: process("", "-m", "hybridsearcher", "add-fields", url, next(names)).run()
    )
    yield race(
        f"add-fields as a process, {size:,} documents", replace(adding, memory=lambda: None), seconds=0, rounds=1
    )
