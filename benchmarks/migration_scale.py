"""A move of an index that the SDK made: the copy, catching up, a sampled audit, and the memory of large documents.

Start the servers with HYBRIDSEARCHER_TEST_FULL_SPEED=1, or they, and not the clients, set the pace. Each step of the
full size takes many seconds, so it is timed once.
"""

from __future__ import annotations

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks._copy_peers import SERVERS, SdkIndex, new_index
from benchmarks._server_floor import Recording, Wire, race_beside_floor, record
from benchmarks.harness import Contender, Result, Skip, at_most, peak_memory, race
from benchmarks.harness.data import synthetic_documents, texts
from hybridsearcher import F, HybridSearcher, Schema, TextField
from hybridsearcher.migration import Migration
from tests.servers.server import Server

DIM = 384
LARGE = 500_000


def run(quick: bool) -> Iterator[Result]:
    urls = [os.environ.get(name) for name in SERVERS]
    if not all(urls):
        raise Skip(f"set {' and '.join(SERVERS)}; `python -m tests.servers elasticsearch opensearch2` starts both")
    servers = [Server.from_url(url) for url in urls]
    for source, target in servers, servers[::-1]:
        yield from copying(source, target, 2_000 if quick else 20_000)
    yield from catching_up(*servers, 10_000 if quick else 200_000)
    yield from large_documents(*servers, 100 if quick else 1_000)


def _fill(index: SdkIndex, size: int) -> None:
    index.create(DIM)
    index.load(synthetic_documents(size, dim=DIM))


def copying(source: Server, target: Server, size: int) -> Iterator[Result]:
    """Both contenders fill an index of the same mapping, made before the clock starts, and end with a refresh."""
    with ExitStack() as stack:
        (old_name, old), (new_name, new) = new_index(stack, source), new_index(stack, target)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        reader = stack.enter_context(SdkIndex(source, old_name, with_orjson=True))
        writer = stack.enter_context(SdkIndex(target, new_name, with_orjson=True))
        _fill(reader, size)

        def start_afresh() -> None:
            new.drop(missing_ok=True)
            Migration(old, new, where=F("year") < 0).copy()
            for file in folder.iterdir():
                file.unlink()

        def copy(workers: int) -> int:
            return Migration(old, new).copy(folder / "move.json", workers=workers).written

        filling = partial(Contender, before=start_afresh, memory=lambda: None)
        peer = filling("SDK scan and bulk, with orjson", lambda: writer.bulk(reader.scan()))
        case = f"copy {size:,} documents that the SDK indexed, {source.scheme} to {target.scheme}"
        start_afresh()
        writes: Recording = []
        reads = record(source, lambda: writes.extend(record(target, partial(copy, 1), new_name)), old_name)
        with Wire(source) as reading, Wire(target) as writing, ThreadPoolExecutor(1) as beside:

            def replay() -> None:
                read = beside.submit(reading.replay, reads)
                writing.replay(writes)
                read.result()

            ours = filling("hybridsearcher", partial(copy, 1))
            yield race_beside_floor(case, ours, [peer], replay, goal=2, seconds=1)
        yield race(f"{case}, 4 workers", filling("hybridsearcher", partial(copy, 4)), [peer], rounds=1)


def _seconds(step: Callable[[], Any]) -> float:
    started = time.perf_counter()
    if not step().ok:
        raise RuntimeError("A step of the move did not pass.")
    return time.perf_counter() - started


def catching_up(source: Server, target: Server, size: int) -> Iterator[Result]:
    with ExitStack() as stack:
        (old_name, old), (_, new) = new_index(stack, source), new_index(stack, target)
        checkpoint = Path(stack.enter_context(tempfile.TemporaryDirectory()), "move.json")
        sdk = stack.enter_context(SdkIndex(source, old_name, with_orjson=True))
        _fill(sdk, size)
        move, third = Migration(old, new), size // 300
        ids = iter(random.Random(0).sample(range(size), 4 * third))

        def change_one_in_a_hundred(turn: int) -> None:
            """Updates, inserts and deletes in equal parts."""
            keys = [*islice(ids, third), *range(size + turn * third, size + (turn + 1) * third)]
            documents = synthetic_documents(len(keys), dim=DIM, seed=turn + 1)
            sdk.load({**document, "id": str(key)} for key, document in zip(keys, documents, strict=True))
            sdk.delete(map(str, islice(ids, third)))

        Migration(old, new, where=F("year") < 0).copy()  # A target that the copy makes would also be optimized.
        copy = _seconds(lambda: move.copy(checkpoint))
        kept = sum(file.stat().st_size for file in checkpoint.parent.iterdir()) / size
        yield Result(
            f"copy {size:,} documents",
            None,
            None,
            "",
            note=f"{size / copy:,.0f} a second; {kept:.0f} bytes of files each",
        )
        change_one_in_a_hundred(0)
        follow = _seconds(lambda: move.follow(checkpoint))
        full = _seconds(move.audit)
        sampled = {
            "with": _seconds(lambda: move.audit(sample=size // 200, checkpoint=checkpoint)),
            "without": _seconds(lambda: Migration(old, new).audit(sample=size // 200)),
        }
        change_one_in_a_hundred(1)
        repair = _seconds(lambda: move.audit(repair=True))
    case = f"{size:,} documents"
    yield Result(
        f"follow, 1% of {case} changed", repair / follow, 10, "a full repair", note=f"{follow:.1f} s and {repair:.1f} s"
    )
    for how, seconds in sampled.items():
        label = f"audit a sample of {size // 200:,} of {case}, {how} the checkpoint"
        yield Result(label, full / seconds, 5, "a full audit", note=f"{seconds:.1f} s and {full:.1f} s")


def migrate(step: str, source: str, target: str) -> None:
    with HybridSearcher(source, timeout=300) as old, HybridSearcher(target, timeout=300) as new:
        _seconds(getattr(Migration(old, new), step))


def large_documents(source: Server, target: Server, count: int) -> Iterator[Result]:
    with ExitStack() as stack:
        (old_name, old), (new_name, _) = new_index(stack, source), new_index(stack, target)
        old.create(Schema({"title": TextField(), "file": dict}))
        content = (texts(1, 5_000)[0] * 100)[:LARGE]
        old.upsert({"id": str(number), "title": "large", "file": {"content": content}} for number in range(count))
        for step in ("copy", "audit"):
            peak = peak_memory(migrate, step, source.url(old_name), target.url(new_name)) / 1e6
            yield at_most(f"{step} memory, {count:,} documents of {LARGE // 1000} KB", peak, 300, "MB")
