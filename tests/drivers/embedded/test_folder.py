"""What the engine does to the files of a folder, and what it does with files that it finds there."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from hybridsearcher import (
    AuthError,
    DenseField,
    EngineUnavailableError,
    F,
    HybridSearcher,
    IndexNotFoundError,
    InvalidInputError,
    Query,
    Schema,
    TextField,
    UnsupportedError,
)
from hybridsearcher.analysis import analyzer

DATABASE = "hybridsearcher.sqlite3"
FIELDS = {"body": TextField(), "v": DenseField(2, "l2")}
SCHEMA = Schema(FIELDS)


def many(word="pear", start=0):
    return [{"id": f"d{number}", "body": f"{word} w{number}", "v": [number, 1]} for number in range(start, start + 300)]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_sql(folder, script):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / DATABASE)) as connection:
        connection.executescript(script)


def test_a_format_1_index_still_opens(opened, folder):
    """format_1.sql is a dump of an index that version 0.1.0 wrote. Never regenerate it."""
    run_sql(folder, Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    docs = opened(folder)
    when = datetime(2024, 5, 17, 9, 30, 0, 1, UTC)
    first = {"id": "a", "body": "running pears", "v": [1.0, 0.5], "s": {7: 0.25}, "n": 3, "x": 0.5, "ok": True}
    assert docs.get(["a", "gone"]) == [{**first, "tags": ["red"], "meta": {"when": when, "team": "é", "free": [1]}}]
    where = (F("meta.when") == when) & F("tags").contains("red") & (F("meta.team") == "é") & (F("x") < 1)
    assert docs.search("run", vector=[1, 0], sparse={7: 1.0}, where=where, explain=True)[0].leg_scores == pytest.approx(
        {"text": 0.609970, "dense": -0.5, "sparse": 0.25}, abs=1e-6
    )
    docs.upsert([{"id": "c", "body": "plum", "v": [0, 0], "s": {}}])
    assert docs.search("plums").ids == ["b", "c"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 3", r"format 3; this release reads up to 2\. Upgrade"),
        ("PRAGMA application_id = 5", "not an"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_and_left_alone(make, opened, folder, script, message):
    already_open = make(FIELDS, many(), url=folder)
    run_sql(folder, script)
    before = files(folder)
    for docs in (opened(folder), already_open):
        for call, arguments in [(docs.count, ()), (docs.drop, ()), (docs.create, (SCHEMA,)), (docs.upsert, (many(),))]:
            with pytest.raises(UnsupportedError, match=message):
                call(*arguments)
    assert files(folder) == before


def test_a_damaged_database_is_named_and_left_alone(opened, folder):
    folder.mkdir()
    (folder / DATABASE).write_bytes(b"not a database" * 100)
    docs = opened(folder)
    for call in (docs.count, docs.drop, lambda: docs.create(SCHEMA)):
        with pytest.raises(EngineUnavailableError, match="damaged"):
            call()
    assert files(folder) == {DATABASE: b"not a database" * 100}


@pytest.mark.parametrize("change", ["body = x'7b'", "f1 = x'00'", "f1 = NULL"])
def test_a_damaged_row_is_named(make, opened, folder, change):
    make(FIELDS, many()[:3], url=folder).close()
    run_sql(folder, f"UPDATE contents SET {change} WHERE row = 1")
    docs = opened(folder)
    for call in (lambda: docs.search("pear"), lambda: docs.get(["d0"])):
        with pytest.raises(EngineUnavailableError, match="damaged"):
            call()


def test_reading_a_missing_index_creates_nothing(opened, tmp_path):
    for docs in (opened(tmp_path), opened(tmp_path / "a" / "b")):
        assert not docs.exists()
        for call, arguments in [(docs.count, ()), (docs.search, ("x",)), (docs.upsert, (many(),))]:
            with pytest.raises(IndexNotFoundError):
                call(*arguments)
    assert files(tmp_path) == {}


def test_what_an_interrupted_create_leaves_is_no_index(opened, tmp_path):
    (tmp_path / DATABASE).touch()
    docs = opened(tmp_path)
    assert not docs.exists()
    docs.create(SCHEMA)
    assert docs.count() == 0


def test_a_file_in_place_of_the_folder_is_kept(opened, folder):
    folder.write_text("mine")
    with pytest.raises(InvalidInputError, match="there is a file"):
        opened(folder).create(SCHEMA)
    assert folder.read_text() == "mine"


def test_other_files_survive_create_and_drop(make, tmp_path):
    theirs = dict.fromkeys(["notes.txt", "hybridsearcher-notes.segment", "hybridsearcher.sqlite3.bak"], b"mine")
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    make(FIELDS, many(), url=tmp_path).drop()
    assert files(tmp_path) == theirs


def test_drop_removes_a_folder_only_if_create_made_it(make, opened, tmp_path):
    make(FIELDS, many(), url=tmp_path / "ours").close()
    opened(tmp_path / "ours").drop()
    make(FIELDS, many(), url=tmp_path).drop()
    assert files(tmp_path) == {}


@pytest.mark.parametrize("name", ["a?mode=ro#b", "100%25 é", ":memory:"])
def test_a_folders_name_is_never_syntax(make, opened, tmp_path, name):
    make(FIELDS, many(), url=tmp_path / name).close()
    assert opened((tmp_path / name).as_uri()).count() == 300
    assert os.listdir(tmp_path) == [name]


def test_a_relative_path_is_fixed_when_the_searcher_is_made(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docs = make(FIELDS, many(), url="./docs")
    monkeypatch.chdir(tmp_path / "docs")
    assert docs.count() == 300


@contextmanager
def read_only(folder):
    """File modes do not hold root back, so root acts as the user "nobody" meanwhile."""
    user = os.geteuid()
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    os.seteuid(user or 65_534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX file modes")
@pytest.mark.parametrize("cached", [True, False])
def test_a_read_only_folder_can_be_searched(make, opened, cached):
    with tempfile.TemporaryDirectory() as name:  # Only its owner may enter tmp_path.
        folder, query = Path(name), Query("w7", vector=[7, 1], where=F("id") != "d6")
        expected = make(FIELDS, many(), url=folder).search(query)
        for path in () if cached else folder.glob("*.segment"):
            path.unlink()
        before = files(folder)
        with read_only(folder):
            docs = opened(folder)
            assert docs.search(query) == expected
            for call in (lambda: docs.upsert(many()), docs.drop):
                with pytest.raises(AuthError, match="read-only"):
                    call()
        assert files(folder) == before


def test_derived_files_are_as_private_as_the_database(make, folder):
    docs = make(FIELDS, url=folder)
    (folder / DATABASE).chmod(0o600)
    docs.upsert(many())
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o600, 0o600]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:10],
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + b"!" + data[101:],
        lambda data: data[:-2_000] + b"\x7f" * 2_000,
    ],
)
def test_a_damaged_segment_is_built_again(make, opened, folder, damage):
    with make(FIELDS, many(), url=folder) as docs:
        expected = docs.search("pear w7", vector=[9, 1], limit=50)
    [path] = folder.glob("*.segment")
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert opened(folder).search("pear w7", vector=[9, 1], limit=50) == expected
    assert path.read_bytes() == whole


def test_a_segment_of_another_analyser_version_is_built_again(make, opened, folder, monkeypatch):
    make(FIELDS, many(), url=folder).close()
    monkeypatch.setattr(analyzer, "VERSION", "the next one")
    assert opened(folder).search("w7").ids == ["d7"]
    assert [b"the next one" in path.read_bytes() for path in folder.glob("*.segment")] == [True]


def test_segments_of_an_abandoned_history_are_not_used_after_a_restore(make, opened, folder, tmp_path):
    docs = make(FIELDS, url=folder)
    shutil.copy(folder / DATABASE, tmp_path / DATABASE)
    docs.upsert(many("pear"))
    assert docs.search("pear")
    opened(tmp_path).upsert(many("plum"))
    shutil.copy(tmp_path / DATABASE, folder / "restored")
    (folder / "restored").replace(folder / DATABASE)
    for reader in (opened(folder), docs):
        assert (len(reader.search("pear")), len(reader.search("plum"))) == (0, 10)


def test_each_memory_searcher_has_its_own_index(make, opened):
    docs = make(FIELDS, many())
    assert not opened("memory://").exists()
    docs.drop()
    assert not docs.exists()
    docs.create(SCHEMA)
    assert docs.search("pear") == []


@pytest.mark.parametrize("url", ["memory://name", "file://host/docs", "file://", "memory://?id_field=key"])
def test_a_url_that_would_be_partly_ignored_is_refused(url):
    with pytest.raises(InvalidInputError):
        HybridSearcher(url)


def test_unknown_engine_options_are_refused(opened):
    with pytest.raises(InvalidInputError, match="shards"):
        opened("memory://").create(SCHEMA, engine_options={"embedded": {"shards": 2}})


@pytest.mark.parametrize("schema", [Schema({"body": str}), Schema({"other": int}), Schema(FIELDS, int)])
def test_a_declared_schema_cannot_contradict_the_stored_one(make, opened, folder, schema):
    make(FIELDS, url=folder)
    with pytest.raises(InvalidInputError):
        opened(folder, schema=schema).count()


def test_a_declared_schema_that_leaves_out_a_vector_reads_but_cannot_write(make, opened, folder):
    make(FIELDS, many(), url=folder)
    docs = opened(folder, schema=Schema({"body": TextField()}))
    assert docs.get(["d1"]) == [{"id": "d1", "body": "pear w1"}]
    assert "'v' is required" in docs.upsert([{"id": "a", "body": "x"}], on_error="collect").rejected["a"]


def test_the_creation_mark_changes_only_when_the_index_is_made_again(opened, folder):
    run_sql(folder, Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    docs = opened(folder)
    first = docs.describe()
    docs.delete(["a"])
    assert opened(folder).describe().created == first.created != ""
    docs.drop()
    docs.create(first.schema)
    assert docs.describe().created not in ("", first.created)


def test_a_write_keeps_the_fields_that_the_schema_hides(make, opened, folder):
    whole = make({**FIELDS, "n": int}, [{"id": "a", "body": "pear", "v": [1, 2], "n": 3}], url=folder)
    narrow = opened(folder, schema=Schema({"body": TextField()}))
    assert narrow.describe().hidden == {"v", "n"}
    result = narrow.upsert([{"id": "a", "body": "plum"}, {"id": "new", "body": "fig"}], on_error="collect")
    assert list(result.rejected) == ["new"]
    assert list(whole.scan()) == [{"id": "a", "body": "plum", "v": [1, 2], "n": 3}]


def test_a_format_1_index_takes_updates_as_it_is_and_the_rest_once_upgraded(opened, folder):
    run_sql(folder, Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    docs, other = opened(folder), opened(folder)
    docs.update([{"id": "b", "meta": {"free": 2}}])
    before = list(other.scan())
    for call in (lambda: docs.count(F("meta.free") == 2), lambda: docs.add_fields({"new": int})):
        with pytest.raises(UnsupportedError, match="hybridsearcher upgrade"):
            call()
    assert (docs.upgrade(), docs.upgrade(), list(other.scan())) == (True, False, before)
    assert [document["id"] for document in other.scan(F("meta.free").isin([1, 2]))] == ["a", "b"]
    other.add_fields({"new": TextField()})
    docs.update([{"id": "a", "new": "fig"}])
    assert other.search("figs fig", vector=[4, 4]).ids == ["a", "b"]
