"""Workers, parts, a rate limit and catching up."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

import pytest

from hybridsearcher import F, HybridSearcher, InvalidInputError, Schema, TextField, UnsupportedError
from hybridsearcher.migration import Migration, reading
from tests.migration.samples import SCHEMA, Stop, before, contents, document, filled, stop

pytestmark = pytest.mark.usefixtures("tiny_batches")

TICKS = count()


def touched(number, **changes):
    return document(number, seen=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=next(TICKS)), **changes)


def writes_to(docs):
    seen, upsert = [], docs.upsert
    docs.upsert = lambda given, **options: upsert((seen.append(doc["id"]) or doc for doc in given), **options)
    return seen


def test_workers_write_each_document_once_and_resume(tmp_path):
    old, new = filled(400), HybridSearcher("memory://")
    with pytest.raises(Stop):
        Migration(old, new).copy(tmp_path / "move.json", workers=4, progress=stop)
    done, seen = json.loads((tmp_path / "move.json").read_text())["written"], writes_to(new)
    report = Migration(old, new).copy(tmp_path / "move.json", workers=3)
    assert (report.resumed, report.written, len(seen), len(set(seen))) == (True, 400, 400 - done, 400 - done)
    assert contents(new) == contents(old)


def test_parts_run_at_once_and_share_out_every_document(tmp_path):
    old, new = filled(300), HybridSearcher("memory://")
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda at: Migration(old, new).copy(tmp_path / "move.json", part=(at, 3)), range(3)))
    assert sum(report.written for report in reports) == 300
    assert all(60 < report.written < 140 for report in reports)
    assert contents(new) == contents(old)
    new.delete(["d00001"])
    new.upsert([document(2, year=1), document(999)])
    audits = [Migration(old, new).audit(repair=True, part=(at, 3)) for at in range(3)]
    assert (sum(audit.checked for audit in audits), sum(audit.repaired for audit in audits)) == (300, 3)
    assert contents(new) == contents(old)


@pytest.mark.parametrize("part", [None, (1, 2)])
def test_a_copy_whose_cursor_expired_writes_only_the_rest(part, tmp_path):
    old, new = filled(400), HybridSearcher("memory://")
    with pytest.raises(Stop):
        Migration(old, new).copy(tmp_path / "move.json", part=part, progress=stop)
    [path] = [path for path in tmp_path.iterdir() if path.suffix != ".ids"]
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved | {"cursor": "no longer valid"}))
    seen = writes_to(new)
    report = Migration(old, new).copy(tmp_path / "move.json", part=part)
    assert (report.resumed, report.written, len(seen)) == (True, new.count(), new.count() - saved["written"])
    assert saved["written"] and Migration(old, new).audit(part=part).ok


def test_parts_refuse_a_transform_that_changes_ids():
    move = Migration(filled(9), HybridSearcher("memory://"), transform=lambda doc: {**doc, "id": f"x{doc['id']}"})
    with pytest.raises(InvalidInputError, match="Use workers"):
        move.copy(part=(0, 2))
    for part in [(2, 2), (0, 0), "0/2", (-1, 2)]:
        with pytest.raises(InvalidInputError, match="counted from 0"):
            move.copy(part=part)


def test_the_rate_holds_for_all_workers_together():
    move, started = Migration(filled(120), HybridSearcher("memory://")), time.monotonic()
    assert move.copy(max_rate=200, workers=3).written == 120
    assert time.monotonic() - started > 0.45


def test_large_documents_are_read_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(reading, "BATCH", 500)
    monkeypatch.setattr(reading, "_BATCH_BYTES", 100_000)
    old, new = filled(0, schema=Schema({"blob": str, "t": TextField()})), HybridSearcher("memory://")
    old.upsert({"id": str(number), "blob": "x" * 25_000} for number in range(100))
    asked, get = [], new.get
    new.get = lambda ids, **options: get(asked.append(len(ids)) or ids, **options)
    assert Migration(old, new).copy().ok and Migration(old, new).audit().ok
    new.delete(map(str, range(1, 100)))
    assert Migration(old, new).audit(repair=True).ok
    assert sorted(asked)[len(asked) * 3 // 4] <= 8


def test_follow_reads_only_what_changed(tmp_path):
    old, new = filled(200), HybridSearcher("memory://")
    move = Migration(old, new, updated_field="seen")
    move.copy(tmp_path / "move.json")
    old.upsert([touched(3, year=1), touched(500), document(501, seen=None)])
    old.delete(["d00007", "d00008"])
    seen = writes_to(new)
    report = Migration(old, new, updated_field="seen").follow(tmp_path / "move.json")
    # The document at the mark itself comes again, since another may have been written in the same instant.
    assert (report.ok, report.deleted, sorted(seen)) == (True, 2, ["d00003", "d00199", "d00500", "d00501"])
    assert contents(new) == contents(old)
    assert move.follow(tmp_path / "move.json").to_dict()["deleted"] == 0


def test_a_sample_takes_the_ids_from_the_checkpoint_and_scans_only_what_came_later(tmp_path):
    old, new, checkpoint = filled(60), HybridSearcher("memory://"), tmp_path / "move.json"
    move, filters, scan = Migration(old, new, updated_field="seen"), [], old.scan
    move.copy(checkpoint)
    old.scan = lambda **options: filters.append((options.get("fields"), options.get("where"))) or scan(**options)
    assert move.audit(sample=5, checkpoint=checkpoint).ok
    old.upsert([document(70)])
    old.delete(["d00001"])
    report = move.audit(sample=5, checkpoint=checkpoint)
    assert (report.missing, report.extra, report.documents) == (["d00070"], ["d00001"], 60)
    assert filters and ([], None) not in filters
    old.upsert([document(71, seen=None)])  # Only the count shows this one.
    assert move.audit(sample=5, checkpoint=checkpoint).missing == ["d00070", "d00071"]


@pytest.mark.parametrize("unique_ids", [True, False])
def test_counting_finds_exactly_the_absent_ids(unique_ids):
    docs, ids = filled(700), [document(number)["id"] for number in range(703)]
    docs.delete(gone := sorted(Random(0).sample(ids[:700], 9)))
    assert reading.absent(docs, ids, unique_ids=unique_ids) == gone + ids[700:]


def test_follow_deletes_only_what_the_copy_wrote(tmp_path):
    old, new = filled(6), filled(0)
    new.upsert([document(99)])
    move = Migration(old, new, updated_field="seen")
    move.copy(tmp_path / "move.json", merge=True)
    old.delete(["d00000"])
    assert move.follow(tmp_path / "move.json").deleted == 1
    assert contents(new).keys() == {*contents(old), "d00099"}


def test_follow_keeps_what_the_application_wrote_after_the_cut_over(tmp_path):
    old, new = filled(6), HybridSearcher("memory://")
    move = Migration(old, new, updated_field="seen")
    move.copy(tmp_path / "move.json")
    new.upsert([document(99)])
    report = move.follow(tmp_path / "move.json")
    assert (report.deleted, new.count()) == (0, 7) and "has 7 documents, and this move wrote 6" in report.notes[0]
    (tmp_path / "move.json.ids").unlink()
    report = move.follow(tmp_path / "move.json")
    with open(report.notes[-1].rpartition(" ")[2].rstrip(".")) as saved:
        assert (report.deleted, json.load(saved)["id"]) == (1, "d00099")


@pytest.mark.parametrize("transform", [None, dict])
def test_follow_undoes_no_update_or_delete_made_after_the_cut_over(tmp_path, transform):
    old, new = filled(6), HybridSearcher("memory://")
    old.upsert(document(number, seen=datetime(2025, 1, 1, tzinfo=UTC)) for number in (4, 5))  # Both are at the mark.
    move = Migration(old, new, transform=transform, updated_field="seen")
    move.copy(tmp_path / "move.json")
    move.follow(tmp_path / "move.json")
    new.delete(["d00001", "d00004"])
    new.upsert([document(5, body="newer")])
    expected = contents(new)
    assert move.follow(tmp_path / "move.json").written == 0 and contents(new) == expected
    old.upsert([document(5, body="in the same instant", seen=datetime(2025, 1, 1, tzinfo=UTC))])
    assert move.follow(tmp_path / "move.json").written == 1 and contents(new)["d00005"] == contents(old)["d00005"]


@pytest.mark.parametrize("sample", [None, 100])
@pytest.mark.parametrize(("parts", "where"), [(1, None), (3, None), (1, F("id") != "other")])
def test_follow_removes_what_a_repair_brought_and_the_source_then_lost(tmp_path, parts, where, sample):
    old, new = filled(6), HybridSearcher("memory://")
    move = Migration(old, new, where=where, updated_field="seen")
    for number in range(parts):
        move.copy(tmp_path / "move.json", part=(number, parts))
    old.upsert([touched(50)])
    move.audit(sample, repair=True, checkpoint=sample and tmp_path / "move.json")
    old.delete(["d00050"])
    assert move.follow(tmp_path / "move.json").deleted == 1
    assert contents(new) == contents(old)


def test_follow_after_a_copy_that_kept_no_mark_reads_everything_once(tmp_path):
    old, new = filled(30), HybridSearcher("memory://")
    Migration(old, new).copy(tmp_path / "move.json")
    old.upsert([document(1, year=1)])
    old.delete(["d00002"])
    with pytest.raises(UnsupportedError, match="updated_field"):
        Migration(old, new).follow(tmp_path / "move.json")
    move = Migration(old, new, updated_field="seen")
    assert [move.follow(tmp_path / "move.json").written for _ in range(2)] == [29, 0]
    assert contents(new) == contents(old)


def test_follow_needs_a_finished_copy_of_every_part(tmp_path):
    move = Migration(filled(9), HybridSearcher("memory://"), updated_field="seen")
    move.copy(tmp_path / "move.json", part=(0, 2))
    for name in ("move.json", "other.json"):
        assert not move.is_copied(tmp_path / name)
        with pytest.raises(InvalidInputError, match="no finished copy"):
            move.follow(tmp_path / name)


def by_team(doc):
    return None if doc["year"] == 3 else {**doc, "id": f"{doc['team']}-{doc['id']}"}


@pytest.mark.parametrize("seed", range(10))
def test_kills_and_other_writers_leave_nothing_for_the_audit(seed, tmp_path):
    random = Random(seed)
    old, new = filled(100), HybridSearcher("memory://")
    new.create(SCHEMA)
    transform = [None, dict, by_team][seed % 3]
    parts = [(0, 2), (1, 2)] if seed % 2 and transform is not by_team else [None]
    move = Migration(
        old, new, where=random.choice([None, F("team") == "red"]), transform=transform, updated_field="seen"
    )

    def write(*_):
        numbers = random.sample(range(110), 8)
        old.upsert(touched(n, team=random.choice(["red", "blue"]), year=random.randrange(5)) for n in numbers[:5])
        old.delete(document(number)["id"] for number in numbers[5:])

    def write_and_perhaps_die(*_):
        write()
        if random.random() < 0.3:
            raise Stop

    def until_done(step, **options):
        while True:
            try:
                return step(tmp_path / "move.json", workers=1 + seed % 2, progress=write_and_perhaps_die, **options)
            except Stop:
                write()

    for part in parts:
        assert until_done(move.copy, part=part).ok
    before(new, "delete", write)
    until_done(move.follow)
    move.follow(tmp_path / "move.json")
    assert move.follow(tmp_path / "move.json").ok
    report = move.audit()
    assert report.ok, report


def test_a_date_in_the_future_hides_no_later_change(tmp_path):
    old, new = filled(3), HybridSearcher("memory://")
    old.upsert([document(9, seen=datetime(2999, 1, 1, tzinfo=UTC))])
    move = Migration(old, new, updated_field="seen")
    move.copy(tmp_path / "move.json")
    old.upsert([document(1, body="edited", seen=datetime.now(UTC))])
    move.follow(tmp_path / "move.json")
    assert contents(new) == contents(old)
