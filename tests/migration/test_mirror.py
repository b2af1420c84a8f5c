import asyncio
import dataclasses
import inspect
import json
import os
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    EngineUnavailableError,
    F,
    HybridSearcher,
    InvalidInputError,
    Query,
    Schema,
    UnsupportedError,
    WriteError,
)
from hybridsearcher.migration import AsyncMirror, Migration, Mirror
from tests.migration.samples import SCHEMA, before, contents, document, filled
from tests.standins.doris import DorisStandIn

pytestmark = pytest.mark.usefixtures("small_batches")

PATIENT = 60  # So that a busy machine does not make a write return before the secondary has it.


def outage():
    raise EngineUnavailableError("The engine is down.")


def mirrored(count, **options):
    old, new = filled(count), filled(count)
    return old, new, Mirror(old, new, **{"shadow": 0, "patience": PATIENT, **options})


@pytest.mark.parametrize(("mirror", "searcher"), [(Mirror, HybridSearcher), (AsyncMirror, AsyncHybridSearcher)])
def test_it_has_the_searchers_methods(mirror, searcher):
    def shape(method):
        parameters = inspect.signature(method).parameters.values()
        return inspect.iscoroutinefunction(method), [(item.name, item.kind, item.default) for item in parameters]

    for name, member in inspect.getmembers(searcher):
        if not name.startswith("_"):
            assert isinstance(member, property) or shape(getattr(mirror, name)) == shape(member), name
            assert hasattr(mirror, name)


def test_the_primary_answers_and_both_get_every_write():
    old, new = HybridSearcher("memory://"), HybridSearcher("memory://")
    with Mirror(old, new, patience=PATIENT) as docs:
        docs.create(SCHEMA)
        assert docs.upsert(map(document, range(10))).written == 10
        docs.delete(key for key in ["d00000", "absent"])
        docs.delete(where=F("year") == 2001)
        docs.delete(["d00002", "d00003"], where=F("team") == "red")
        docs.refresh()
        assert contents(new) == contents(old) == contents(docs)
        assert new.count() == 7
        new.delete(["d00004"])
        assert (docs.count(), docs.search("4").ids, len(docs.get(["d00004"]))) == (7, ["d00004"], 1)
        assert json.loads(json.dumps(docs.report().to_dict()))["ok"] is True
        docs.drop()
    assert not old.exists()
    assert not new.exists()


def test_a_scoped_view_stays_in_its_scope_on_both_sides():
    old, new, docs = mirrored(6, shadow=1)
    red = docs.scoped(F("team") == "red")
    red.delete(["d00000", "d00001"])
    assert red.search("note").ids == ["d00002", "d00004"]
    with pytest.raises(UnsupportedError):
        red.upsert([document(9)])
    with pytest.raises(UnsupportedError):
        red.drop()
    assert contents(new) == contents(old)
    assert new.count() == 5
    report = docs.flush()
    assert (report.ok, report.overlap) == (True, 1)


def test_a_stream_stays_a_stream():
    _, new, docs = mirrored(0, backlog=1000)
    behind = []

    def stream():
        for number in range(5000):
            if number % 1000 == 0:
                behind.append(number - new.count())
            yield document(number % 50, id=str(number))

    docs.upsert(stream())
    assert max(behind) <= 2500
    assert (docs.report().ok, new.count()) == (True, 5000)


def test_the_caller_may_reuse_its_dict_and_buffer():
    old, new, docs = mirrored(0)

    def stream():
        doc = document(0, embedding=np.ones(4))
        for number in range(5):
            doc["id"], doc["embedding"][0], doc["meta"]["free"][1]["on"] = str(number), number, number
            yield doc

    docs.upsert(stream())
    assert contents(new) == contents(old)
    assert new.get(["1"])[0]["embedding"] == [1, 1, 1, 1]


@pytest.mark.parametrize("on_error", ["raise", "collect"])
def test_the_secondary_gets_only_what_the_primary_took(on_error):
    old, new = filled(2), filled(2, schema=Schema({**SCHEMA.fields, "lenient": int}))
    docs = Mirror(old, new, patience=PATIENT)
    batch = [document(5), document(6), document(6, lenient=1), document(1, lenient=1), {"body": "no id"}, document(7)]
    if on_error == "raise":
        with pytest.raises(WriteError):
            docs.upsert(batch)
    else:
        assert list(docs.upsert(batch, on_error="collect").rejected) == ["d00006", "d00001", "#5"]
    assert contents(new) == contents(old)
    assert (new.count(), docs.report().ok) == (4 if on_error == "raise" else 5, True)


def test_a_stream_that_breaks_leaves_both_sides_equal():
    old, new, docs = mirrored(0)

    def stream():
        yield from map(document, range(3500))
        raise OSError("The file ended early.")

    with pytest.raises(OSError, match="ended early"):
        docs.upsert(stream())
    assert docs.flush().ok
    assert contents(new).keys() >= set(list(contents(old))[:1000])
    assert contents(new) == contents(old)


@pytest.mark.parametrize(
    ("slow", "fast"),
    [
        (lambda docs: docs.delete(["d00001"]), lambda docs: docs.upsert([document(1, year=1)])),
        (lambda docs: docs.delete(where=F("team") == "blue"), lambda docs: docs.upsert([document(1, year=1)])),
    ],
)
def test_replies_that_cross_do_not_reorder_the_secondary(slow, fast):
    old, new, docs = mirrored(4)
    delete = old.delete

    def delete_and_reply_late(*arguments, **options):
        delete(*arguments, **options)
        fast(docs)

    old.delete = delete_and_reply_late
    slow(docs)
    assert contents(new) == contents(old)
    assert contents(new)["d00001"]["year"] == 1


def test_threads_that_fight_over_a_few_ids_leave_both_sides_equal():
    old, new, docs = mirrored(0, patience=0)

    def write(seed):
        draw = random.Random(seed)
        for step in range(40):
            if (action := draw.random()) < 0.7:
                docs.upsert([document(draw.randrange(4), year=seed * 100 + step)])
            elif action < 0.9:
                docs.delete([document(draw.randrange(4))["id"]])
            else:
                docs.delete(where=F("team") == "red")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert docs.flush().ok
    assert contents(new) == contents(old)


def test_a_dead_secondary_fails_nothing_and_its_misses_are_reported(caplog):
    old, new, docs = mirrored(3, shadow=1)
    for method, times in (("upsert", 1), ("delete", 1), ("search", 1)):
        before(new, method, outage, times)
    assert docs.upsert([document(5), document(6)]).written == 2
    docs.delete(["d00000"])
    assert docs.search("note").ids == old.search("note").ids
    report = docs.flush()
    assert (report.ok, report.missed, report.shadows_failed) == (False, 3, 1)
    assert (report.missed_ids, report.last_error) == (["d00005", "d00006", "d00000"], "The engine is down.")
    assert "missed" in caplog.text
    docs.upsert([document(7)])
    assert docs.flush().mirrored == 1
    assert Migration(old, new).audit(repair=True).repaired == 3


def test_a_secondary_that_stalls_on_its_socket_is_missed_and_then_recovers():
    with DorisStandIn() as stand_in:
        with HybridSearcher(stand_in.url("docs")) as patient:
            patient.create(SCHEMA)
        with HybridSearcher(stand_in.url("docs"), timeout=2) as new, Mirror(filled(0), new, patience=0) as docs:
            new.describe()
            stand_in.fail_next("INSERT", "", how="stall")
            docs.upsert([document(0)])
            assert docs.search("pears").ids == ["d00000"]
            report = docs.flush()
            assert (report.missed_ids, "time" in report.last_error) == (["d00000"], True)
            docs.upsert([document(1)])
            assert docs.flush().mirrored == 1


def test_a_document_that_only_the_secondary_refuses_is_missed():
    docs = Mirror(filled(0, schema=Schema({**SCHEMA.fields, "more": int})), filled(0), patience=PATIENT)
    assert docs.upsert([document(0), document(1, more=1)]).ok
    report = docs.report()
    assert (report.mirrored, report.missed_ids) == (1, ["d00001"])
    assert "'more'" in report.last_error


def test_a_hung_secondary_holds_up_nothing_and_the_queues_are_bounded():
    _, new, docs = mirrored(3, shadow=1, patience=0, backlog=5)
    awake = threading.Event()
    for method in ("upsert", "search"):
        before(new, method, awake.wait)
    for number in range(10, 18):
        docs.upsert([document(number)])
    for _ in range(130):
        assert docs.search("17").ids == ["d00017"]
    report = docs.report()
    assert (report.ok, report.pending, report.missed, report.shadows_dropped) == (False, 5, 3, 30)
    awake.set()
    report = docs.flush()
    assert (report.pending, report.mirrored, report.shadowed, new.count()) == (0, 5, 100, 8)


def test_streams_stop_waiting_for_a_secondary_that_has_stalled(monkeypatch):
    _, new, docs = mirrored(0, patience=0, backlog=1000)
    awake, waits = threading.Event(), []
    before(new, "upsert", awake.wait)
    docs.upsert([document(0)])
    queue = docs._relay.queue
    queue.moved_at -= 3600
    monkeypatch.setattr(queue.changed, "wait_for", lambda ready, timeout: waits.append(timeout))
    docs.upsert(map(document, range(1, 3000)))
    assert set(waits) == {0}
    monkeypatch.undo()
    awake.set()
    report = docs.flush()
    assert report.mirrored + report.missed == 3000 and report.missed > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_inherit_the_queue():
    _, new, docs = mirrored(0, patience=0)
    awake = threading.Event()
    before(new, "upsert", awake.wait)
    for number in range(3):
        docs.upsert([document(number)])
    if (child := os.fork()) == 0:
        os._exit(docs.flush(timeout=0).pending)
    assert (os.waitpid(child, 0)[1], docs.report().pending) == (0, 3)
    awake.set()
    assert docs.flush().mirrored == 3


def test_shadows_compare_ids_of_different_types():
    old, new = (filled(0, schema=Schema(SCHEMA.fields, id_type)) for id_type in (str, int))
    old.upsert([document(7, id="7")])
    new.upsert([document(7, id=7)])
    docs = Mirror(old, new, shadow=1)
    docs.search("note")
    assert docs.flush().overlap == 1


def test_shadows_measure_the_overlap():
    _, new, docs = mirrored(6, shadow=1)
    new.delete(["d00000"])
    vector = np.array(document(1)["embedding"])
    docs.search("pears")
    docs.search_many(query for query in ["jam", Query(vector=vector, limit=1)])
    docs.search("jam", rerank=lambda text, hits: [0] * len(hits))
    report = docs.flush()
    assert (report.shadowed, report.overlap) == (3, pytest.approx(2.5 / 3))
    assert [(entry.text, entry.secondary) for entry in report.worst] == [("pears", ["d00003"])]


def test_only_a_share_of_searches_is_shadowed():
    _, _, docs = mirrored(1, shadow=0.1)
    docs.search_many(["note"] * 500)
    assert 10 < docs.flush().shadowed < 100


def test_bad_arguments_are_named():
    old = filled(0)
    for arguments, message in [
        ((old, old), "same searcher"),
        ((old, AsyncHybridSearcher("memory://")), "AsyncMirror"),
        ((old, filled(0), 5), "from 0 to 1"),
        ((old.scoped(F("team") == "red"), filled(0)), "scoped"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            Mirror(*arguments)
    docs = Mirror(old, filled(0))
    for call in (lambda: docs.upsert(document(0)), lambda: docs.delete("d00000"), lambda: docs.delete(where={})):
        with pytest.raises(InvalidInputError):
            call()
    assert docs.flush().ok


def test_the_async_mirror_writes_shadows_and_survives_a_hung_secondary():
    async def stream():
        for number in range(1500):
            yield document(number)

    async def everything(docs):
        return {doc["id"]: doc async for doc in docs.scan()}

    async def main():
        async with AsyncHybridSearcher("memory://") as old, AsyncHybridSearcher("memory://") as new:
            async with AsyncMirror(old, new, shadow=1, patience=PATIENT) as docs:
                await docs.create(SCHEMA)
                await docs.upsert(stream())
                await asyncio.gather(*(docs.upsert([document(1, year=year)]) for year in range(20)))
                await docs.scoped(F("team") == "red").delete(["d00002", "d00003"])
                assert await everything(new) == await everything(old)
                assert await new.count() == 1499
                assert (await docs.search("7")).ids == ["d00007"]
                report = await docs.flush()
                assert (report.ok, report.shadowed, report.overlap) == (True, 1, 1)

            awake, upsert = asyncio.Event(), new.upsert

            async def hung(*arguments, **options):
                await awake.wait()
                return await upsert(*arguments, **options)

            new.upsert = hung
            async with AsyncMirror(old, new, patience=0) as docs:
                await docs.upsert([document(9000)])
                await docs.delete(["d09000"])
                assert (await docs.search("7")).ids == ["d00007"]
                assert docs.report().pending == 2
                awake.set()
            assert docs.report().ok
            assert await new.get(["d09000"]) == []

    asyncio.run(main())


def test_writes_cut_off_by_the_end_of_the_loop_are_missed():
    old, new = AsyncHybridSearcher("memory://"), AsyncHybridSearcher("memory://")
    docs = AsyncMirror(old, new, patience=0)
    new.upsert = lambda *_, **__: asyncio.Event().wait()

    async def main():
        await old.create(SCHEMA)
        await docs.upsert([document(0)])
        await docs.upsert([document(1)])

    asyncio.run(main())
    report = docs.report()
    assert (report.missed, report.pending) == (2, 0)


def test_two_searchers_of_one_index_are_refused(tmp_path):
    async def main():
        async with AsyncHybridSearcher(tmp_path / "docs") as one, AsyncHybridSearcher(tmp_path / "docs") as other:
            with pytest.raises(InvalidInputError, match="same index"):
                await AsyncMirror(one, other).delete(["d00000"])

    with HybridSearcher(tmp_path / "docs") as one, HybridSearcher(f"{tmp_path}/../{tmp_path.name}/docs") as other:
        early = Mirror(one, other)
        with pytest.raises(InvalidInputError, match="same index"):
            early.create(SCHEMA)
        one.upsert([document(0)])
        for call in (lambda: Mirror(one, other), lambda: early.upsert([document(1)]), Migration(one, other).mirror):
            with pytest.raises(InvalidInputError, match="same index"):
                call()
        asyncio.run(main())
        assert list(contents(one)) == ["d00000"]


def test_a_scoped_views_report_has_nothing_of_another_scope():
    _, new, docs = mirrored(6, shadow=1)
    new.delete(["d00001", "d00002"])
    red, blue = (docs.scoped(F("team") == team) for team in ("red", "blue"))
    red.search("music")
    blue.search("jam")
    before(new, "upsert", outage)
    docs.upsert([document(7)])
    assert [entry.text for entry in docs.flush().worst] == ["music", "jam"]
    assert [entry.text for entry in red.report().worst] == ["music"]
    for view in (red, docs.scoped(F("team") == "red")):
        told = json.dumps(view.report().to_dict())
        assert not any(word in told for word in ("jam", "d00001", "d00007", "down"))


def test_updates_replacements_and_new_fields_reach_the_secondary():
    old, new, docs = mirrored(8)
    new.delete(["d00001"])
    docs.add_fields({"price": float})
    result = docs.update([{"id": "d00001", "price": 9.5}, {"id": "absent", "price": 1.0}], on_error="collect")
    assert list(result.rejected) == ["absent"]
    red = docs.scoped(F("team") == "red")
    red.update([{"id": "d00002", "meta": {"shelf": "top"}}])
    result = red.replace([document(0), document(20, body="new")], where=F("id") != "d00002")
    assert (result.written, result.unchanged, result.deleted) == (1, 1, 2)
    with pytest.raises(WriteError):
        docs.replace([document(31), document(32)], where=F("team") == "blue")
    assert contents(new) == contents(old)
    assert (docs.flush().ok, new.count(), contents(new)["d00001"]["price"]) == (True, 7, 9.5)


def test_the_async_mirror_updates_replaces_and_adds_fields():
    async def main():
        async with AsyncHybridSearcher("memory://") as old, AsyncHybridSearcher("memory://") as new:
            async with AsyncMirror(old, new, patience=PATIENT) as docs:
                await docs.create(SCHEMA)
                await docs.upsert(map(document, range(4)))
                await docs.add_fields({"price": float})
                await docs.update([{"id": "d00001", "price": 9.5}])
                await docs.replace([document(6)], where=F("team") == "red")
            assert [doc async for doc in new.scan()] == [doc async for doc in old.scan()]
            assert (docs.report().ok, await new.count(), await new.count(F("price") == 9.5)) == (True, 3, 1)

    asyncio.run(main())


def test_records_and_tables_are_mirrored_like_dicts():
    import pyarrow

    @dataclasses.dataclass
    class Note:
        id: uuid.UUID
        n: int

    old, new = (filled(0, schema=Schema({"n": int})) for _ in range(2))
    with Mirror(old, new, patience=PATIENT) as docs:
        docs.upsert([Note(uuid.UUID(int=1), 1)])
        docs.upsert(pyarrow.table({"id": ["a", "b"], "n": [2, None]}))
    assert contents(new) == contents(old) and new.count() == 3


def test_a_results_page_passes_through_and_is_shadowed_by_its_hits():
    old, _, docs = mirrored(9, shadow=1)
    options = {"total": True, "facets": ["team"], "sort": ["-year"], "highlight": ["body"]}
    assert docs.search("jam", **options).to_dict() == old.search("jam", **options).to_dict()
    assert docs.search(where=F("team") == "red", total=True).total == 5
    report = docs.flush()
    assert (report.shadowed, report.overlap) == (2, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"rename": {"team": "group", "year": None}},
        {"where": F("team") == "red"},
        {"transform": lambda doc: None if doc["year"] == 3 else doc},
        {"transform": lambda doc: {**doc, "id": int(doc["id"][1:]) + 1}, "schema": Schema(SCHEMA.fields, int)},
    ],
)
def test_a_migrations_mirror_leaves_nothing_to_repair(options):
    old, new, draw = filled(12), HybridSearcher("memory://"), random.Random(0)
    move = Migration(old, new, **options)
    with move.mirror(patience=PATIENT) as docs:
        move.copy()
        for _ in range(12):
            number, year, team = draw.randrange(14), draw.randrange(5), draw.choice(["red", "blue"])
            docs.upsert([document(number, year=year, team=team)])
            docs.update([{"id": document(draw.randrange(14))["id"], "year": year}], on_error="collect")
            draw.choice([lambda: docs.delete([f"d{draw.randrange(14):05}"]), lambda: docs.delete(where={"year": 4})])()
        docs.replace([document(20, year=1)], where=F("year") == 1)
    assert docs.report().ok and new.count()
    assert move.audit().ok
