"""The analyser: its speed on one core, and how much its terms add to an index.

Speed is given for words that it has met, which is nearly all of a load, and for its first pass over a collection.
XQuAD is so small that a first pass is mostly new words.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.harness import Result
from benchmarks.harness.data import dataset
from hybridsearcher import HybridSearcher, Schema, TextField
from hybridsearcher.analysis.analyzer import Analyzer, analyzer_for

_XQUAD = ("ar", "de", "el", "es", "hi", "ro", "ru", "th", "tr", "vi", "zh")
_FIELDS = {"no language": TextField(), "en": TextField("en"), "en with prefixes": TextField("en", prefixes=True)}


def run(quick: bool) -> Iterator[Result]:
    english = _texts(dataset("vaswani"))
    yield _speed("Vaswani, no language", english, None, 20)
    yield _speed("Vaswani, en", english, "en", 20)
    yield _speed("JSQuAD, ja", _texts(dataset("jsquad")), "ja", 5)
    for code in ("ru", "th") if quick else _XQUAD:
        yield _speed(f"XQuAD, {code}", _texts(dataset("jsquad").parent / "xquad" / code), code, 5)
    for name, field in _FIELDS.items():
        yield _size(f"size, Vaswani, {name}", english[: 2_000 if quick else None], field)


def _texts(folder: Path) -> list[str]:
    return [orjson.loads(line)["text"] for line in (folder / "corpus.jsonl").read_bytes().splitlines()]


def _speed(case: str, texts: list[str], language: str | None, goal: float) -> Result:
    analyzer, size = Analyzer(language, None, (), False), sum(len(text.encode()) for text in texts)
    analyzer.terms("é")  # Loads the libraries.
    speeds = []
    for _ in range(6):
        start = time.process_time()
        for text in texts:
            analyzer.terms(text)
        speeds.append(size / 1e6 / (time.process_time() - start))
    first, known = speeds[0], sorted(speeds[1:])[2]
    note = f"{known:.1f} MB/s; {first:.1f} MB/s on the first pass over {size / 1e6:.2f} MB"
    return Result(f"analysis, {case}", known / goal, 1, f"a floor of {goal} MB/s", note=note)


def _size(case: str, texts: list[str], field: TextField) -> Result:
    size = sum(len(text.encode()) for text in texts)
    terms = sum(len(analyzer_for(field).terms(text).encode()) for text in texts)
    with TemporaryDirectory() as folder:
        with HybridSearcher(folder) as docs:
            docs.create(Schema({"text": field}))
            docs.upsert({"id": str(number), "text": text} for number, text in enumerate(texts))
        stored = sum(file.stat().st_size for file in Path(folder).iterdir())
    note = f"the terms are {terms / size:.2f}x the text; an embedded index is {stored / size:.2f}x the text"
    return Result(case, None, None, "", note=note)
