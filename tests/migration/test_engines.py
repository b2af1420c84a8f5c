"""Migration on running engines. Doris is its stand-in unless a real server is configured."""

import contextlib
import json
import random
import threading
from datetime import UTC, datetime
from itertools import islice, pairwise

import numpy as np
import pytest

from hybridsearcher import DenseField, F, HybridSearcher, InvalidInputError, Schema, SparseField, TextField
from hybridsearcher.migration import Migration, Mirror
from tests.migration.samples import SCHEMA, contents, document

ENGINES = ["opensearch2", "milvus-lite", "elasticsearch", "doris"]


@pytest.fixture
def connect(request, index_name, tmp_path):
    """`connect(engine)` is a searcher whose index is dropped after the test."""

    def searcher(engine, suffix=""):
        name = index_name + suffix
        if engine == "embedded":
            url = tmp_path / name
        elif engine == "milvus-lite":
            url = f"milvus+lite://{tmp_path}/lite/{name}"
        else:
            url = request.getfixturevalue(engine).url(name)
        docs = HybridSearcher(url, timeout=120)
        request.addfinalizer(docs.close)
        request.addfinalizer(lambda: docs.drop(missing_ok=True))
        return docs

    return searcher


@pytest.mark.parametrize("count", [1500, pytest.param(None, marks=pytest.mark.long)])
def test_vaswani_goes_through_every_engine_and_home_again(count, connect, datasets):
    with (datasets / "vaswani" / "corpus.jsonl").open() as lines:
        rows = [json.loads(line) for line in islice(lines, count)]
    # Seeded, and not of unit length, so that an engine which normalises them is found out.
    vectors = np.random.default_rng(0).standard_normal((len(rows), 384), dtype=np.float32)
    documents = [
        {"id": row["_id"], "text": row["text"], "embedding": vector.tolist()}
        for row, vector in zip(rows, vectors, strict=True)
    ]
    stops = [connect("embedded"), *map(connect, ENGINES), connect("embedded", "_home")]
    stops[0].create(Schema({"text": TextField(), "embedding": DenseField(384)}))
    stops[0].upsert(documents)
    for old, new in pairwise(stops):
        move = Migration(old, new)
        assert move.copy().written == len(documents)
        audit = move.audit()
        assert (audit.ok, audit.checked, audit.approximate) == (True, len(documents), {}), new
    assert contents(stops[-1]) == {doc["id"]: doc for doc in documents}


@pytest.mark.parametrize(
    ("source", "target"),
    [("embedded", "opensearch2"), ("elasticsearch", "milvus-lite"), ("opensearch2", "doris"), ("doris", "embedded")],
)
def test_a_copy_under_mirrored_writes_ends_equal_after_repair(source, target, connect):
    old, new = connect(source), connect(target)
    old.create(SCHEMA)
    new.create(SCHEMA)
    truth = {doc["id"]: doc for doc in map(document, range(1200))}
    old.upsert(truth.values())
    stop, failures = threading.Event(), []

    def change(number, version):
        key = document(number)["id"]
        if version is None:
            docs.delete([key], wait=False)
            truth.pop(key, None)
        else:
            truth[key] = document(number, year=version)
            docs.upsert([truth[key]], wait=False)

    def keep_writing():
        draw = random.Random(0)
        try:
            while not stop.wait(0.01):
                change(draw.randrange(100, 1400), draw.choice([None, draw.randrange(1000)]))
        except Exception as error:
            failures.append(error)

    def overtake(doc):
        """Changes two documents on both sides after the copy has read them, and before it writes them."""
        if doc["id"] == "d00010":
            change(10, 1)
        elif doc["id"] == "d00011":
            change(11, None)
        return doc

    with Mirror(old, new, patience=60) as docs:
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            move = Migration(old, new)
            upsert = new.upsert

            def upsert_overtaken(documents, **options):
                return upsert(documents if isinstance(documents, list) else map(overtake, documents), **options)

            new.upsert = upsert_overtaken
            assert move.copy().ok
            found = move.audit(repair=True)
        finally:
            stop.set()
            writer.join()
        assert not failures
        assert docs.flush().ok
    assert "d00010" in found.different
    assert "d00011" in found.extra
    assert found.ok
    assert move.audit().ok
    assert contents(new) == truth


@pytest.mark.parametrize("engine", ENGINES)
def test_a_filtered_copy_resumes_from_each_engine(engine, connect, tmp_path):
    old, new = connect(engine), connect("embedded")
    old.create(SCHEMA)
    old.upsert(document(number, team="blue" if number < 50 else "red") for number in range(2300))
    upsert = new.upsert

    def small_start(documents, **options):
        upsert(islice(documents, 1000), **options)
        raise InterruptedError

    new.upsert = small_start
    with pytest.raises(InterruptedError):
        Migration(old, new, where=F("team") == "red").copy(tmp_path / "move.json")
    del new.upsert
    assert json.loads((tmp_path / "move.json").read_text())["written"] == 1000
    report = Migration(connect(engine), new, where=F("team") == "red").copy(tmp_path / "move.json")
    assert (report.ok, report.resumed, report.written) == (True, True, 2250)
    assert contents(new) == contents(old, F("team") == "red")


@pytest.mark.parametrize("engine", ["embedded", *ENGINES])
def test_a_source_that_was_dropped_and_filled_again_is_noticed(engine, connect, tmp_path):
    old, new = connect(engine), connect("embedded", "_new")
    old.create(SCHEMA)
    old.upsert(map(document, range(3)))
    Migration(old, new).copy(tmp_path / "move.json")
    old.drop()
    old.create(SCHEMA)
    old.upsert(document(number, body="refilled") for number in range(3))
    with pytest.raises(InvalidInputError, match=r"another source|made again"):
        Migration(old, new).copy(tmp_path / "move.json")


@pytest.mark.parametrize("engine", ["opensearch2", "elasticsearch"])
def test_documents_that_other_software_wrote_into_our_index_are_named_and_mended(engine, connect, request, index_name):
    server, old, new = request.getfixturevalue(engine), connect("embedded"), connect(engine)
    old.create(Schema({"seen": datetime}))
    moment = datetime(2030, 1, 1, tzinfo=UTC)
    old.upsert([{"id": "a", "seen": datetime(2020, 1, 1, tzinfo=UTC)}, {"id": "c", "seen": None}])
    move = Migration(old, new)
    move.copy()
    old.upsert({"id": key, "seen": moment} for key in "ab")
    server.call("POST", f"/{index_name}/_update/a", {"doc": {"seen": moment.isoformat()}})
    server.call("PUT", f"/{index_name}/_doc/b?refresh=true", {"seen": moment.isoformat()})
    onward = Migration(new, connect("embedded", "_onward"))
    assert onward.copy().written == 3
    assert sorted(onward.audit().stale) == ["a", "b"]
    report = move.audit(repair=True)
    assert (report.ok, report.different, report.repaired) == (True, ["a", "b"], 2)
    assert new.count(F("seen") == moment) == 2 and move.audit().ok


def test_a_field_added_to_the_source_after_the_copy_fails_the_audit(connect, opensearch2, index_name):
    opensearch2.call("PUT", f"/{index_name}/_doc/a?refresh=true", {"n": 1})
    connect("opensearch2")
    with HybridSearcher(opensearch2.url(index_name), schema=Schema({"n": int})) as old:
        move = Migration(old, connect("embedded"))
        assert move.copy().ok and move.audit().ok
        opensearch2.call("PUT", f"/{index_name}/_doc/a?refresh=true", {"n": 1, "late": "x"})
        assert list(move.audit().uncompared) == ["late"]


def test_text_past_a_byte_limit_is_rejected_whole(connect, tmp_path):
    old, new = connect("embedded"), connect("milvus-lite")
    old.create(SCHEMA)
    old.upsert([document(0), document(1, body="界" * 22_000), document(2)])
    move = Migration(old, new)
    checked = move.preflight()
    assert (checked.ok, list(checked.rejected)) == (False, ["d00001"])
    report = move.copy(tmp_path / "move.json")
    assert (report.ok, report.written) == (False, 2)
    (entry,) = map(json.loads, (tmp_path / "move.json.rejected.jsonl").read_bytes().splitlines())
    assert (entry["id"], entry["document"]["body"]) == ("d00001", "界" * 22_000)
    assert all(part in entry["reason"] for part in ("'body'", "66,000", "65,535"))
    assert list(contents(new)) == ["d00000", "d00002"]
    audit = move.audit(repair=True)
    assert (audit.ok, audit.missing) == (False, ["d00001"])
    assert "65,535" in audit.details["d00001"]


def test_vectors_arrive_from_an_engine_that_returns_them_only_when_asked(connect):
    old, new = connect("milvus-lite"), connect("embedded")
    old.create(SCHEMA)
    old.upsert(map(document, range(3)))
    assert "embedding" not in old.search("note")[0].fields
    assert Migration(old, new).copy().ok
    assert [doc["embedding"] for doc in contents(new).values()] == [document(n)["embedding"] for n in range(3)]


def make_foreign(server, name, **mappings):
    vector = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}
    text = {"type": "text", "analyzer": "whitespace", "fields": {"keyword": {"type": "keyword"}}}
    server.call("PUT", f"/{name}", {"mappings": {"properties": {"body": text, "embedding": vector}, **mappings}})
    for key in "abc":
        server.call("PUT", f"/{name}/_doc/{key}?refresh=true", {"body": f"Note {key}", "embedding": [1, 2]})


@pytest.mark.parametrize("transform", [None, dict])
def test_a_source_that_cannot_return_its_vectors_stops_the_copy(transform, connect, elasticsearch, index_name):
    old, new = connect("elasticsearch"), connect("embedded")
    make_foreign(elasticsearch, index_name, _source={"excludes": ["embedding"]})
    with pytest.raises(InvalidInputError, match=r"Nothing was copied.*'embedding'"):
        Migration(old, new, transform=transform).copy()
    assert not new.exists()
    assert Migration(old, new, rename={"embedding": None}).copy().written == 3


def test_what_a_foreign_index_loses_is_listed(connect, elasticsearch, index_name):
    old, new = connect("elasticsearch"), connect("embedded")
    make_foreign(elasticsearch, index_name)
    elasticsearch.call("PUT", f"/{index_name}/_doc/d?refresh=true", {"body": "No vector"})
    report = Migration(old, new).preflight()
    assert report.blockers == []
    assert not report.rejected, "a document without a vector is copied too"
    for words in ("whitespace", "can be filtered in the source"):
        assert any(words in loss for loss in report.losses), report


@pytest.mark.parametrize("engine", ["opensearch2", "elasticsearch"])
def test_sparse_weights_that_lose_bits_in_a_search_are_a_loss(engine, connect):
    old, new = connect("embedded"), connect(engine)
    old.create(Schema({"terms": SparseField()}))
    old.upsert([{"id": "a", "terms": {1: 1.3}}])
    move = Migration(old, new)
    assert any("9 significant bits" in loss for loss in move.copy().losses)
    assert new.search(sparse={1: 1})[0].score == 1.296875
    audit = move.audit()
    assert (audit.ok, audit.approximate) == (True, {})


def test_preflight_rejects_exactly_what_the_copy_does(connect):
    old = connect("embedded")
    old.create(Schema({"title": TextField(), "body": TextField(), "terms": SparseField(), "meta": {"shelf": str}}))
    odd = {
        "fits": {},
        "empty": {"terms": {}},
        "json": {"meta": {"free": "x" * 70_000}},
        "joined": {"title": "x " * 20_000, "body": "y " * 20_000},
    }
    old.upsert({"id": key, "terms": {1: 1.0}, **fields} for key, fields in odd.items())
    move = Migration(old, connect("milvus-lite"))
    expected = move.preflight().rejected
    assert {"empty", "json"} <= expected.keys()
    assert move.copy().rejected == expected


def test_a_repair_the_other_way_keeps_what_the_copy_rejected(connect):
    old, new = connect("embedded"), connect("milvus-lite")
    old.create(SCHEMA)
    old.upsert([*map(document, range(3)), document(3, body="x " * 40_000)])
    assert list(Migration(old, new).copy().rejected) == ["d00003"]
    new.delete(["d00001"])
    report = Migration(new, old).audit(repair=True)
    assert (report.ok, sorted(contents(old))) == (False, ["d00000", "d00002", "d00003"])
    assert "could not hold it" in report.details["d00003"]


def test_derived_source_is_a_note_and_no_loss(connect):
    old = connect("opensearch3")
    settings = {"index.knn.derived_source.enabled": True}
    old.create(Schema({"embedding": DenseField(4)}), engine_options={"opensearch": {"settings": settings}})
    report = Migration(old, connect("embedded")).preflight()
    assert report.losses == []
    assert any("derived source" in note for note in report.notes)


def test_options_for_the_source_engine_are_a_loss(connect):
    old = connect("milvus-lite")
    old.create(Schema({"embedding": DenseField(4, engine_options={"milvus": {"index_type": "FLAT"}})}))
    losses = Migration(old, connect("embedded")).preflight().losses
    assert losses == ["The milvus options of 'embedding' do not carry over: index_type."]


def test_a_read_only_login_can_be_the_source_and_its_password_stays_out_of_files(
    elasticsearch_secure, index_name, tmp_path
):
    reader = elasticsearch_secure.as_user("reader").url(index_name)
    password = reader.partition("@")[0].rpartition(":")[2]
    with contextlib.ExitStack() as stack:
        admin = stack.enter_context(HybridSearcher(elasticsearch_secure.url(index_name)))
        admin.create(SCHEMA)
        stack.callback(admin.drop)
        admin.upsert(map(document, range(3)))
        old = stack.enter_context(HybridSearcher(reader, schema=SCHEMA))
        move = Migration(old, HybridSearcher("memory://"), where=F("team") != "a-secret-tenant")
        reports = [move.preflight(), move.copy(tmp_path / "move.json"), move.audit()]
    assert all(report.ok for report in reports)
    written = (tmp_path / "move.json").read_text() + json.dumps([report.to_dict() for report in reports])
    assert password not in written
    assert "a-secret-tenant" not in written
