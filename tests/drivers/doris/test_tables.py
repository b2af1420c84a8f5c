"""Table models, safe writes, and tables that somebody else made."""

import base64
import json
from datetime import UTC, datetime

import pytest

from hybridsearcher import DenseField, F, HybridSearcher, Schema, TextField
from hybridsearcher.drivers.doris import DorisDriver
from hybridsearcher.drivers.sql import paging
from hybridsearcher.errors import EngineUnavailableError, HybridSearchError, InvalidInputError, UnsupportedError
from tests.standins.doris import DorisStandIn

SCHEMA = Schema({"body": TextField(), "vec": DenseField(2, metric="l2")})
DUPLICATE = {"doris": {"model": "duplicate"}}
TAIL = 'DISTRIBUTED BY HASH(doc_no) BUCKETS 4 PROPERTIES("replication_num"="1")'
FOREIGN = """CREATE TABLE theirs (doc_no INT NOT NULL, `id` VARCHAR(8), Body STRING, price FLOAT, `in stock%` BOOLEAN,
    seen DATETIME, cost DECIMAL(6,2), tags ARRAY<VARCHAR(20)>, meta VARIANT, shelf VARCHAR(4) NOT NULL,
    vec ARRAY<FLOAT> NOT NULL, INDEX t (body) USING INVERTED PROPERTIES("parser"="english"),
    INDEX v (vec) USING ANN PROPERTIES("index_type"="hnsw", "metric_type"="l2_distance", "dim"="2"))"""
FOREIGN_ROWS = """INSERT INTO theirs VALUES
    (1, 'x', 'pear jam', 0.1, TRUE, '2024-05-01 10:00:00', 9.5, ['a", "b'], '{"team": "red"}', 'top', [0, 1]),
    (2, 'y', 'pear pear', NULL, NULL, NULL, NULL, NULL, '{"team": null}', 'low', [0, 2])"""


def doc(key, body="old"):
    return {"id": key, "body": body, "vec": [1.0, 2.0]}


@pytest.fixture
def theirs(sql, searcher):
    sql(f"{FOREIGN} UNIQUE KEY(doc_no) {TAIL}")
    sql(FOREIGN_ROWS)
    return searcher("theirs")


@pytest.mark.parametrize(
    ("server", "has_ann"), [("4.0.3", False), ("4.1.3", False), ("4.1.4", True)], indirect=["server"]
)
def test_a_failed_upsert_keeps_the_stored_document_on_every_version(server, searcher, has_ann):
    docs = searcher()
    docs.create(SCHEMA)
    docs.upsert([doc("a")])
    server.fail_next("INSERT", "[INTERNAL_ERROR]disk full")
    with pytest.raises(EngineUnavailableError, match="disk full"):
        docs.upsert([doc("a", "new")])
    assert docs.get(["a"]) == [doc("a")]
    assert bool(server.databases["test"]["docs"].index("vec", "ANN")) == has_ann
    notes = " ".join(docs.describe().notes)
    assert "replaces each document atomically" in notes
    assert ("Before 4.1.4" in notes) != has_ann


@pytest.mark.parametrize("server", ["0.0.0"], indirect=True)
def test_a_build_with_no_version_gets_the_oldest_model_unless_the_url_names_one(searcher):
    schema = Schema({"body": TextField()})
    for table, version in [("one", "unknown"), ("two?version=4.1.5", "4.1.5")]:
        docs = searcher(table)
        docs.create(schema)
        assert docs.describe().version == version


@pytest.mark.parametrize("server", ["3.1.2"], indirect=True)
def test_doris_3_is_refused(searcher):
    with pytest.raises(UnsupportedError, match=r"4\.0"):
        searcher().create(SCHEMA)


@pytest.mark.parametrize("server", ["4.0.3"], indirect=True)
def test_duplicate_key_adds_new_ids_refuses_stored_ones_and_hides_deleted_rows(searcher):
    docs = searcher()
    docs.create(SCHEMA, engine_options=DUPLICATE)
    docs.upsert([doc(f"a{number}", "pear pear") for number in range(150)])
    result = docs.upsert([doc("a0", "new"), doc("b", "pear and other words")], on_error="collect")
    assert (result.written, list(result.rejected)) == (1, ["a0"])
    assert docs.get(["a0"]) == [doc("a0", "pear pear")]
    docs.delete(where=F("id").startswith("a"))
    assert docs.search("pear", window=1, limit=1).ids == ["b"]


def test_an_insert_whose_reply_was_lost_is_repeated_only_where_that_is_harmless(server, searcher, sql):
    unique, duplicate = searcher("u"), searcher("d")
    unique.create(SCHEMA)
    duplicate.create(SCHEMA, engine_options=DUPLICATE)
    server.fail_next("INSERT", how="cut")
    assert unique.upsert([doc("a")]).written == 1
    server.fail_next("INSERT", how="cut")
    with pytest.raises(EngineUnavailableError):
        duplicate.upsert([doc("a")])
    assert sql("SELECT COUNT(*) FROM u") == sql("SELECT COUNT(*) FROM d") == [(1,)]


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_write_waits_until_it_is_visible(server, searcher, connect, borrowed):
    client = connect(server)
    docs = searcher(client=client if borrowed else None)
    docs.create(SCHEMA)
    server.publish_ms = 100_000
    docs.upsert([doc("a")])
    assert docs.get(["a"]) == [doc("a")]
    cursor = client.cursor()
    cursor.execute("SELECT @@insert_visible_timeout_ms, @@enable_strict_cast")
    assert cursor.fetchall() == ((60_000, 0),)


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_table_that_another_program_made_again_is_described_afresh(server, searcher, connect, borrowed):
    docs, other = searcher(client=connect(server) if borrowed else None), searcher()

    def remake(metric, value):
        if other.exists():
            other.drop()
        other.create(Schema({"vec": DenseField(2, metric=metric), "year": type(value)}))
        other.upsert([{"id": "a", "vec": [3, 4], "year": value}])

    remake("l2", 2024)
    assert docs.search(vector=[3, 0])[0].score == -4
    remake("ip", 2024)
    assert docs.search(vector=[3, 0])[0].score == 9
    remake("ip", "n/a")
    assert docs.get(["a"], fields=["year"]) == [{"id": "a", "year": "n/a"}]
    remake("ip", 2024)
    with pytest.raises(HybridSearchError):
        docs.upsert([{"id": "a", "vec": [3, 4], "year": "7"}])
    assert other.get(["a"])[0]["year"] == 2024


@pytest.mark.parametrize("options", [None, DUPLICATE])
def test_writes_slow_down_while_compaction_is_behind(server, searcher, monkeypatch, options):
    monkeypatch.setattr("hybridsearcher.searcher.running.deadline._FIRST_PAUSE", 0.0001)
    docs = searcher()
    docs.create(SCHEMA, engine_options=options)
    for _ in range(8):
        server.fail_next("INSERT", "(10.0.0.1)[E-235]failed to init rowset builder. version count: 2001, exceed limit")
    assert docs.upsert([doc("a")]).written == docs.count() == 1


def test_floats_reach_an_array_that_is_no_vector(sql, searcher):
    sql(f"CREATE TABLE t (doc_no INT, sizes ARRAY<DOUBLE>) UNIQUE KEY(doc_no) {TAIL}")
    document = {"id": 1, "sizes": [0.1 + 0.2, -1e-300, 2]}
    searcher("t").upsert([document])
    assert searcher("t").get([1]) == [document]


def test_a_value_of_another_type_inside_json_does_not_match(sql, searcher):
    sql(f"CREATE TABLE t (doc_no INT, meta STRING) UNIQUE KEY(doc_no) {TAIL}")
    years = ["2020", '"n/a"', '"2020"', "true", "[2020]", "not JSON"]
    sql("INSERT INTO t VALUES " + ", ".join(f"""({n}, '{{"year": {year}}}')""" for n, year in enumerate(years)))
    for kind, value, found in [(int, 2020, 0), (float, 2020, 0), (str, "2020", 2), (bool, True, 3)]:
        docs = searcher("t", schema=Schema({"meta": {"year": kind}}, id_type=int))
        assert [document["id"] for document in docs.scan(F("meta.year") == value)] == [found]


def test_a_page_of_large_documents_is_short(server, searcher, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 10_000)
    docs = searcher()
    docs.create(Schema({"body": str}, id_type=int))
    documents = [{"id": key, "body": "x" * size} for key, size in enumerate([1] * 30 + [4_000] * 9 + [20_000, 1])]
    docs.upsert(documents)
    driver, pages = DorisDriver.scan, []

    def scan(*arguments):
        pages.append((yield from driver(*arguments)))
        return pages[-1]

    monkeypatch.setattr(DorisDriver, "scan", scan)
    assert list(docs.scan()) == documents
    assert [len(page.documents) for page in pages] == [32, 2, 2, 2, 1, 1, 1]


def test_a_scan_gives_every_row_of_a_repeated_id_from_any_cursor(sql, searcher, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_ROWS", 4)
    sql(f"CREATE TABLE t (doc_no INT, part INT) DUPLICATE KEY(doc_no) {TAIL}")
    rows = [(key, part // 2) for key, repeats in enumerate([3, 2, 11, 1, 4, 4]) for part in range(repeats)]
    sql("INSERT INTO t VALUES " + ", ".join(map(str, rows)))
    scan, read = searcher("t").scan(), []
    for document in scan:
        read.append(document)
        rest = searcher("t").scan(cursor=json.loads(json.dumps(scan.cursor)))
        assert [(row["id"], row["part"]) for row in (*read, *rest)] == rows
    assert len(read) == len(rows)


def test_a_write_keeps_the_columns_that_schema_hides(sql, searcher):
    sql(f"CREATE TABLE t (doc_no INT, body STRING, shelf VARCHAR(4) DEFAULT 'new') UNIQUE KEY(doc_no) {TAIL}")
    sql("INSERT INTO t VALUES (1, 'old', 'top'), (2, 'old', NULL)")
    docs = searcher("t", schema=Schema({"body": str}, id_type=int))
    docs.upsert({"id": key, "body": "x"} for key in (1, 2, 3))
    assert docs.describe().hidden == {"shelf"}
    assert sql("SELECT * FROM t ORDER BY doc_no") == [(1, "x", "top"), (2, "x", None), (3, "x", "new")]


def test_the_creation_mark_lasts_as_long_as_the_table(searcher):
    docs = searcher()
    docs.create(SCHEMA)
    mark = docs.describe().created
    docs.upsert([doc("a")])
    assert searcher().describe().created == mark
    docs.drop()
    docs.create(SCHEMA)
    assert docs.describe().created != mark


def test_a_write_keeps_a_column_that_no_field_can_name(theirs, sql):
    theirs.upsert({"id": key, "shelf": "new", "vec": [0, 0]} for key in (1, 3))
    assert sql("SELECT `id`, shelf FROM theirs ORDER BY doc_no") == [("x", "new"), ("y", "low"), (None, "new")]


def test_text_that_is_too_long_is_refused_by_id(searcher):
    docs = searcher()
    docs.create(Schema({"body": TextField(), "meta": dict}))
    long = "界" * 350_000
    documents = [{"id": "text", "body": long}, {"id": "ok"}, {"id": "json", "meta": {"note": long}}]
    result = docs.upsert(documents, on_error="collect")
    assert result.rejected.keys() == {"text", "json"}
    assert all("1,048,576 bytes" in reason for reason in result.rejected.values())
    assert docs.get(["text", "ok", "json"]) == [{"id": "ok"}]


@pytest.mark.parametrize(("backends", "replicas"), [(1, "1"), (2, "2"), (3, None)])
def test_create_makes_the_database_and_keeps_as_many_replicas_as_fit(backends, replicas):
    with DorisStandIn(backends=backends) as server, HybridSearcher(server.url("t").replace("test", "new")) as docs:
        docs.create(SCHEMA)
        assert server.databases["new"]["t"].properties.get("replication_num") == replicas


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": {"replication_num": 3}}, "available backends"),
        ({"bucket": 2}, "Unknown Doris option"),
        ({"buckets": "1) --"}, "whole number"),
        ({"model": "aggregate"}, "unique"),
    ],
)
def test_bad_options_create_nothing(searcher, options, message):
    docs = searcher()
    with pytest.raises(InvalidInputError, match=message):
        docs.create(SCHEMA, engine_options={"doris": options})
    assert not docs.exists()


def test_our_own_table_keeps_its_key(searcher):
    searcher().create(SCHEMA)
    with pytest.raises(InvalidInputError, match="leave id_field out"):
        searcher(id_field="body").count()


def test_a_newer_stored_schema_is_refused(server, searcher):
    searcher().create(SCHEMA)
    server.databases["test"]["docs"].comment = "hybridsearcher schema " + base64.b64encode(b'{"format":9}').decode()
    with pytest.raises(UnsupportedError, match="Upgrade"):
        searcher().count()


def test_global_settings_that_would_damage_text_are_overridden_or_refused(connect, stack):
    server = stack.enter_context(DorisStandIn(variables={"sql_mode": "NO_BACKSLASH_ESCAPES"}))
    docs = stack.enter_context(HybridSearcher(server.url("docs")))
    docs.create(SCHEMA)
    docs.upsert([doc("a\\b\n")])
    assert docs.get(["a\\b\n"]) == [doc("a\\b\n")]
    with HybridSearcher(server.url("docs"), client=connect(server)) as borrowed, pytest.raises(UnsupportedError):
        borrowed.count()


def test_a_foreign_table_is_read_as_it_is(server, theirs):
    server.statements.clear()
    assert theirs.get([1]) == [
        {
            "id": 1,
            "Body": "pear jam",
            "price": 0.1,
            "in stock%": True,
            "seen": datetime(2024, 5, 1, 10, tzinfo=UTC),
            "cost": "9.50",
            "tags": ['a", "b'],
            "meta": {"team": "red"},
            "shelf": "top",
            "vec": [0, 1],
        }
    ]
    hits = theirs.search("pear", vector=[0, 2])
    assert (hits.plan.mode, hits.ids) == ("native", [2, 1])
    assert theirs.search("pear", where=(F("price") == 0.1) & (F("id") == 1)).ids == [1]
    assert "may have several" in " ".join(theirs.describe().notes)
    assert {statement.split()[0] for statement in server.statements} <= {"SET", "SHOW", "SELECT"}


@pytest.mark.parametrize(
    "misfit",
    [
        {"id": 2**31},
        {"shelf": "bottom"},
        {"shelf": None},
        {"price": 0.1234567891},
        {"seen": datetime(2024, 1, 1, 0, 0, 0, 5, UTC)},
        {"cost": "1.005"},
    ],
)
def test_a_foreign_column_is_never_made_to_fit(theirs, misfit):
    good = {"id": 7, "shelf": "top", "vec": [0, 0], "price": 0.3, "cost": "1.25", "meta": {"a": [1]}}
    bad = {**good, "id": 8, **misfit}
    result = theirs.upsert([good, bad], on_error="collect")
    assert list(result.rejected) == [bad["id"]]
    assert next(iter(misfit)) in result.rejected[bad["id"]]
    assert theirs.get([7, 8]) == [good]


def test_a_foreign_table_with_required_columns_and_an_ann_index_can_delete(theirs):
    theirs.delete([1, 99])
    assert [document["id"] for document in theirs.scan()] == [2]


def test_schema_declares_what_lies_inside_json(theirs, searcher):
    docs = searcher("theirs", schema=Schema({"meta": {"team": str, "tags": list[str]}}, id_type=int))
    for where, expected in [
        (F("meta.team") == "red", [1]),
        (F("meta.team").is_null(), [2]),
        (F("meta.team") > "a", [1]),
    ]:
        assert [document["id"] for document in docs.scan(where)] == expected
    with pytest.raises(UnsupportedError, match="inside JSON"):
        docs.count(F("meta.tags").contains("a"))
    with pytest.raises(InvalidInputError, match="no such column"):
        searcher("theirs", schema=Schema({"nothing": str}, id_type=int)).count()


def test_another_id_field_makes_a_unique_table_read_only(theirs, searcher):
    docs = searcher("theirs", id_field="shelf")
    assert docs.search("jam").ids == ["top"]
    with pytest.raises(UnsupportedError, match="read-only"):
        docs.delete(["top"])


def test_a_repeated_id_counts_once(sql, searcher):
    sql(f"{FOREIGN} DUPLICATE KEY(doc_no) {TAIL}")
    sql(FOREIGN_ROWS)
    sql(FOREIGN_ROWS)
    docs = searcher("theirs", id_field="doc_no")
    hits = docs.search("pear", vector=[0, 2], mode="native")
    assert [(hit.id, hit.score) for hit in hits] == [(2, pytest.approx(2 / 61)), (1, pytest.approx(2 / 62))]
    assert (docs.count(), [row["id"] for row in docs.scan()]) == (2, [1, 1, 2, 2])


def test_a_text_index_that_cannot_score_is_refused(sql, searcher):
    sql(f"{FOREIGN} UNIQUE KEY(doc_no) {TAIL}".replace('"english"', '"english", "support_phrase"="false"'))
    with pytest.raises(UnsupportedError, match="support_phrase"):
        searcher("theirs").search("pear")
