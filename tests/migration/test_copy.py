import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hybridsearcher import DenseField, F, HybridSearcher, InvalidInputError, Schema, TextField, UnsupportedError
from hybridsearcher.migration import Migration
from tests.migration.samples import SCHEMA, Stop, contents, document, filled, stop

pytestmark = pytest.mark.usefixtures("tiny_batches")


def interrupted(move, checkpoint):
    with pytest.raises(Stop):
        move.copy(checkpoint, progress=stop)
    return json.loads(checkpoint.read_text())


def spoil_early(doc):
    return {**doc, "year": "soon"} if doc["body"] == "note 3 about pears" else doc


def test_everything_arrives_as_written(tmp_path):
    old, new, seen = filled(1200), HybridSearcher("memory://"), []
    report = Migration(old, new).copy(tmp_path / "move.json", progress=lambda *counts: seen.append(counts))
    assert (report.ok, report.written, report.resumed) == (True, 1200, False)
    assert contents(new) == {doc["id"]: doc for doc in map(document, range(1200))}
    assert seen[-1] == (1200, 1200)
    assert [path.name for path in tmp_path.iterdir()] == ["move.json"]
    assert json.loads(json.dumps(report.to_dict()))["ok"] is True


def test_an_empty_source_makes_an_empty_target():
    new = HybridSearcher("memory://")
    assert Migration(filled(0), new).copy().ok
    assert new.describe().schema == SCHEMA


def test_where_then_rename_then_transform():
    def transform(doc):
        return None if doc["id"] == "d00002" else {**doc, "text": doc["text"].upper()}

    rename = {"body": "text", "team": "year", "year": "team", "meta.shelf": "shelf", "meta": "info", "seen": None}
    new = HybridSearcher("memory://")
    move = Migration(filled(6), new, rename=rename, transform=transform, where=F("team") == "red")
    report = move.copy()
    assert (report.ok, report.written, report.skipped) == (True, 2, 1)
    assert contents(new)["d00004"] == {
        "id": "d00004",
        "text": "NOTE 4 ABOUT JAM",
        "embedding": document(4)["embedding"],
        "year": "red",
        "team": 2004,
        "shelf": "s4",
        "info": {"free": [4, {"on": True}]},
    }
    assert move.audit().ok


def test_vectors_of_another_size_are_embedded_afresh():
    class Lengths:
        def embed_documents(self, texts):
            return [[len(text), 1] for text in texts]

        def embed_query(self, text):
            return [len(text), 1]

    schema = Schema({**SCHEMA.fields, "embedding": DenseField(2, source="body")})
    assert not Migration(filled(3), HybridSearcher("memory://"), schema=schema).preflight().ok
    new = HybridSearcher("memory://", embedder=Lengths())
    move = Migration(filled(3), new, schema=schema)
    assert move.copy().ok
    assert contents(new)["d00001"]["embedding"] == [len("note 1 about jam"), 1]
    assert move.audit().ok
    [loss] = Migration(new, HybridSearcher("memory://")).preflight().losses
    assert "no embedder" in loss


def test_a_renamed_text_field_still_feeds_its_vector():
    old = filled(0, schema=Schema({"body": TextField(), "embedding": DenseField(4, source="body")}))
    report = Migration(old, HybridSearcher("memory://"), rename={"body": "text"}).preflight()
    assert report.schema.leaves["embedding"].source == ("text",)


def test_a_resumed_copy_reads_only_the_rest(tmp_path):
    old, new, seen = filled(250), HybridSearcher("memory://"), []
    saved = interrupted(Migration(old, new), tmp_path / "move.json")
    assert 0 < saved["written"] <= new.count() < 250
    upsert = new.upsert
    new.upsert = lambda docs, **options: upsert((seen.append(doc) or doc for doc in docs), **options)
    report = Migration(old, new).copy(tmp_path / "move.json")
    assert (report.ok, report.resumed, report.written, len(seen)) == (True, True, 250, 250 - saved["written"])
    assert contents(new) == contents(old)


def test_a_rejected_document_fails_every_run_until_it_is_corrected(tmp_path):
    old, new, checkpoint = filled(200), HybridSearcher("memory://"), tmp_path / "move.json"
    move = Migration(old, new, transform=spoil_early)
    assert interrupted(move, checkpoint)["rejected"] == 1
    assert sys.platform == "win32" or {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}
    for lost in (None, None, "move.json.rejected.jsonl", "move.json.ids"):
        if lost:
            (tmp_path / lost).unlink()
        report = move.copy(checkpoint)
        assert (report.ok, report.written, list(report.rejected)) == (False, 199, ["d00003"])
        (entry,) = map(json.loads, Path(report.rejected_file).read_text().splitlines())
        assert (entry["id"], entry["document"]["year"]) == ("d00003", "soon")
        assert "'year'" in entry["reason"]
    old.upsert([document(3, body="corrected")])
    report = move.copy(checkpoint)
    assert (report.ok, report.written, report.rejected_file, new.count()) == (True, 200, None, 200)
    assert [path.name for path in tmp_path.iterdir()] == ["move.json"]


def test_ids_that_collide_after_the_transform_are_rejected_across_a_resume(tmp_path):
    def renumber(doc):
        return {**doc, "id": int(doc["id"][1:]) % 198}

    new = HybridSearcher("memory://")
    move = Migration(filled(200), new, schema=Schema(SCHEMA.fields, int), transform=renumber)
    assert list(move.preflight().rejected) == ["d00198", "d00199"]
    interrupted(move, tmp_path / "move.json")
    report = move.copy(tmp_path / "move.json")
    assert (report.ok, report.resumed, list(report.rejected)) == (False, True, ["d00198", "d00199"])
    assert "'d00000'" in report.rejected["d00198"]
    assert new.get([0])[0]["body"] == "note 0 about pears"
    assert move.audit(repair=True).remaining == 2


@pytest.mark.parametrize("key", [None, "", 7, ["a"]])
def test_an_unusable_id_from_the_transform_is_rejected(key, tmp_path):
    move = Migration(
        filled(3), HybridSearcher("memory://"), transform=lambda doc: {**doc, "id": key} if doc["year"] == 2001 else doc
    )
    report = move.copy(rejected_file=tmp_path / "rejected.jsonl")
    assert (report.written, list(report.rejected)) == (2, ["d00001"])


def test_an_error_in_the_transform_names_the_document():
    with pytest.raises(KeyError) as caught:
        Migration(filled(3), HybridSearcher("memory://"), transform=lambda doc: doc["typo"]).copy()
    assert "d00000" in caught.value.__notes__[0]


def test_a_checkpoint_serves_only_its_own_copy(tmp_path):
    old, new, checkpoint = filled(3), HybridSearcher(tmp_path / "new"), tmp_path / "move.json"
    Migration(old, new, transform=lambda doc: {**doc, "year": 1}).copy(checkpoint)
    for move, message in [
        (Migration(filled(3), new), "another source"),
        (Migration(old, HybridSearcher(tmp_path / "other")), "another target"),
        (Migration(old, new), "another schema, rename, transform or filter"),
        (Migration(old, new, transform=lambda doc: {**doc, "year": 2}), "transform"),
        (Migration(old, new, transform=lambda doc: {**doc, "year": 1}, where={"team": "red"}), "filter"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            move.copy(checkpoint)
    assert Migration(old, new, transform=lambda doc: {**doc, "year": 1}).copy(checkpoint).resumed


@pytest.mark.parametrize("fate", ["dropped", "recreated", "emptied"])
def test_a_target_that_lost_its_documents_is_filled_from_the_start(fate, tmp_path):
    old, new = filled(250), HybridSearcher(tmp_path / "new")
    interrupted(Migration(old, new), tmp_path / "move.json")
    new.delete(list(contents(new))) if fate == "emptied" else new.drop()
    if fate == "recreated":
        new.create(SCHEMA)
    report = Migration(old, new).copy(tmp_path / "move.json")
    assert (report.ok, report.resumed, new.count()) == (True, False, 250)


def test_a_target_that_was_made_again_is_not_the_one_that_was_being_filled(tmp_path):
    old, new = filled(250), HybridSearcher(tmp_path / "new")
    interrupted(Migration(old, new), tmp_path / "move.json")
    new.drop()
    new.create(SCHEMA)
    new.upsert(document(number, body="other data under the same ids") for number in range(250))
    with pytest.raises(InvalidInputError, match=r"target was replaced.*other data"):
        Migration(old, new).copy(tmp_path / "move.json")


def test_what_a_target_lost_during_a_pause_is_written_again_and_nothing_else(tmp_path):
    old, new, seen = filled(250), HybridSearcher("memory://"), []
    saved = interrupted(Migration(old, new), tmp_path / "move.json")
    new.delete(list(contents(new))[5:])
    upsert = new.upsert
    new.upsert = lambda docs, **options: upsert((seen.append(doc) or doc for doc in docs), **options)
    report = Migration(old, new).copy(tmp_path / "move.json")
    assert saved["written"] > 5
    assert (report.ok, report.resumed, report.written, len(seen)) == (True, True, 250, 245)
    assert contents(new) == contents(old)


@pytest.mark.parametrize("field", ["year", "id"])
def test_a_copy_does_not_go_on_with_a_transform_whose_closure_changed(field, tmp_path):
    def marking(mark):
        return lambda doc: {**doc, field: mark if field == "year" else f"{mark}{doc['id']}"}

    old, new, checkpoint = filled(250), HybridSearcher("memory://"), tmp_path / "move.json"
    interrupted(Migration(old, new, transform=marking(1)), checkpoint)
    move = Migration(old, new, transform=marking(2))
    with pytest.raises(InvalidInputError, match=r"changed since the checkpoint.*merge"):
        move.copy(checkpoint)
    assert move.copy(checkpoint, merge=True).ok
    assert new.count(F("year") == 2 if field == "year" else F("id").startswith("2")) == 250


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("change", ["update", "delete", "mirrored delete"])
def test_changes_to_a_live_source_do_not_stop_a_resume(change, transform, tmp_path):
    old, new, checkpoint = filled(250), HybridSearcher("memory://"), tmp_path / "move.json"
    move = Migration(old, new, transform=transform)
    interrupted(move, checkpoint)
    copied = [document(number)["id"] for number in range(2, 50)]
    if change == "update":
        old.upsert(document(number, year=1) for number in range(250))
    else:
        old.delete(["d00001", *copied])
        new.delete(copied if change == "mirrored delete" else [])
    assert move.copy(checkpoint).resumed
    assert move.audit(repair=True).ok
    assert contents(new) == contents(old)


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("finished", [False, True])
def test_edits_in_the_target_survive_a_rerun(finished, transform, tmp_path):
    new, checkpoint = HybridSearcher("memory://"), tmp_path / "move.json"
    move = Migration(filled(150), new, transform=transform)
    move.copy(checkpoint) if finished else interrupted(move, checkpoint)
    new.upsert(document(number, year=1) for number in range(20))
    assert move.copy(checkpoint, merge=True).resumed
    assert new.count(F("year") == 1) == 20


def test_an_id_is_free_again_once_the_document_that_took_it_is_deleted(tmp_path):
    old, new = filled(3), HybridSearcher("memory://")
    move = Migration(old, new, transform=lambda doc: {**doc, "id": doc["team"]})
    for _ in range(2):
        assert list(move.copy(tmp_path / "move.json").rejected) == ["d00002"]
    old.delete(["d00000"])
    assert move.copy(tmp_path / "move.json").ok
    assert new.get(["red"]) == [document(2, id="red")]


@pytest.mark.parametrize("transform", [None, spoil_early])
def test_the_rejected_file_never_takes_the_place_of_another(transform, tmp_path):
    (path := tmp_path / "data.jsonl").write_text('{"id":"a","body":"mine"}\n')
    with pytest.raises(InvalidInputError, match="not a list of rejected"):
        Migration(filled(5), HybridSearcher("memory://"), transform=transform).copy(rejected_file=path)
    assert "mine" in path.read_text()


def test_a_format_1_checkpoint_still_resumes(tmp_path, monkeypatch):
    """Version 0.2.0 wrote the two samples. Never regenerate them."""
    monkeypatch.chdir(tmp_path)
    samples = Path(__file__).parent
    Path("move.json").write_text((samples / "checkpoint_1.json").read_text().replace("FOLDER", os.getcwd()))
    with closing(sqlite3.connect("move.json.ids")) as ledger:
        ledger.executescript((samples / "ledger_1.sql").read_text())
    with filled(9, "./old") as old, HybridSearcher("./new") as new:
        options = {"rename": {"team": "meta.group"}, "transform": dict}
        Migration(old, new, where=F("id").isin(["d00000", "d00002"]), **options).copy()
        report = Migration(old, new, where=F("id") != "d00008", **options).copy("move.json")
        assert (report.ok, report.resumed, report.written, new.count()) == (True, True, 8, 8)


def test_a_checkpoint_of_the_last_release_resumes_where_it_stopped(tmp_path, monkeypatch):
    """Version 0.3.0 wrote the sample, with a schema and a filter among its options. Never regenerate it."""
    monkeypatch.chdir(tmp_path)
    Path("move.json").write_text(
        (Path(__file__).parent / "checkpoint_030.json").read_text().replace("FOLDER", os.getcwd())
    )
    with filled(1200, "./old") as old, filled(0, "./new") as new:
        new.upsert(document(number, year=1) for number in range(500))
        report = Migration(old, new, schema=SCHEMA, where=F("id") != "d01199").copy("move.json")
        assert (report.ok, report.resumed, report.written, new.count(F("year") == 1)) == (True, True, 1199, 500)
        assert new.count() == 1199


def test_a_newer_or_foreign_checkpoint_is_refused_and_left_alone(tmp_path):
    move, checkpoint = Migration(filled(3), HybridSearcher("memory://")), tmp_path / "move.json"
    move.copy(checkpoint)
    newer = json.dumps({**json.loads(checkpoint.read_text()), "format": 3})
    edits = ({"written": "x"}, {"samples": 5}, {"finished": "no"}, {"samples": [5]})
    damaged = ["my notes", "[1]", *(json.dumps(json.loads(checkpoint.read_text()) | edit) for edit in edits)]
    for text, error in [(newer, UnsupportedError), *((text, InvalidInputError) for text in damaged)]:
        checkpoint.write_text(text)
        with pytest.raises(error, match=r"move\.json"):
            move.copy(checkpoint)
        assert checkpoint.read_text() == text


def test_a_checkpoint_that_cannot_be_written_stops_the_copy_first(tmp_path):
    new = HybridSearcher("memory://")
    for path in (tmp_path, tmp_path / "absent" / "move.json"):
        with pytest.raises(InvalidInputError, match="checkpoint must name a file"):
            Migration(filled(3), new).copy(path)
    assert not new.exists()


def test_two_copies_cannot_share_a_checkpoint(tmp_path):
    move = Migration(filled(3), HybridSearcher("memory://"))
    with pytest.raises(InvalidInputError, match="another copy is running"):
        move.copy(tmp_path / "move.json", progress=lambda *_: move.copy(tmp_path / "move.json"))


KILLED_COPY = """
import os, signal, sys
from hybridsearcher import HybridSearcher
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.migration import Migration, checkpoint, ledger, progress_files, reading

EmbeddedDriver.batch_documents = reading.BATCH = 50
place, moment, call = sys.argv[1].split()
owner, name = {
    "create": (HybridSearcher, "create"), "save": (checkpoint.Checkpoint, "save"),
    "commit": (ledger.Ledger, "commit"), "sync": (os, "fsync"), "reset": (ledger.Ledger, "reset"),
    "settle": (progress_files.ProgressFiles, "save"),
}[place]
original, calls = getattr(owner, name), []

def deadly(*arguments, **options):
    calls.append(None)
    if moment == "after" or len(calls) != int(call):
        result = original(*arguments, **options)
    if len(calls) == int(call):
        os.kill(os.getpid(), signal.SIGKILL)
    return result

setattr(owner, name, deadly)
transform = lambda doc: {**doc, "year": "soon"} if doc["id"] == "d00003" else doc
with HybridSearcher(sys.argv[2]) as old, HybridSearcher("new") as new:
    report = Migration(old, new, transform=transform).copy(sys.argv[3] or None)
    print(report.ok, report.written, *report.rejected)
"""


@pytest.fixture(scope="module")
def stored_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "old"
    with filled(250, folder) as old:
        return folder, contents(old)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("kills", "checkpoint"),
    [
        (["create after 1", "reset after 1", "sync before 1"], "move.json"),
        (["commit before 2", "save before 2", "save after 2"], "move.json"),
        (["commit after 1", "settle after 2"], ""),
    ],
)
def test_a_copy_killed_again_and_again_ends_complete(kills, checkpoint, stored_source, tmp_path):
    source, expected = stored_source

    def run(kill):
        command = [sys.executable, "-c", KILLED_COPY, kill, source, checkpoint]
        return subprocess.run(command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}, capture_output=True)

    for kill in kills:
        killed = run(kill)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
    last = run("create after 0")
    assert last.stdout.split() == [b"False", b"249", b"d00003"], last.stderr
    with HybridSearcher(tmp_path / "new") as new:
        assert contents(new) == {key: doc for key, doc in expected.items() if key != "d00003"}
