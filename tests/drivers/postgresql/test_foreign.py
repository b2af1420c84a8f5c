"""Tables that other software made. The frameworks' are as pg_dump showed them after each had made its own."""

from datetime import UTC, date, datetime
from uuid import UUID

import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    F,
    HybridSearcher,
    InvalidInputError,
    Schema,
    Text,
    TextField,
    UnsupportedError,
)
from hybridsearcher.migration import Migration
from tests.servers.postgresql import connect

ROWS = """(VALUES (1, 'pears in syrup', '[1,0]'::vector, '{"team": "red"}'::jsonb),
    (2, 'plum jam', '[0,1]', '{"team": "blue"}'),
    (3, 'running shoes', '[1,1]', '{"team": "red", "n": [1]}')) r (n, t, v, m)"""
LANGCHAIN = f"""
    CREATE TABLE langchain_pg_collection (uuid uuid PRIMARY KEY, name varchar NOT NULL UNIQUE, cmetadata json);
    CREATE TABLE langchain_pg_embedding (id varchar PRIMARY KEY, collection_id uuid REFERENCES langchain_pg_collection
        ON DELETE CASCADE, embedding vector, document varchar, cmetadata jsonb);
    INSERT INTO langchain_pg_collection VALUES (gen_random_uuid(), 'one'), (gen_random_uuid(), 'two');
    INSERT INTO langchain_pg_embedding SELECT n, uuid, v, t, m FROM {ROWS}, langchain_pg_collection WHERE name = 'one';
    INSERT INTO langchain_pg_embedding SELECT 'x', uuid, '[1,2,3]', 'pear'
        FROM langchain_pg_collection WHERE name = 'two'"""
TABLES = {
    "langchain_pg_embedding": LANGCHAIN,
    "langchain": f"""CREATE TABLE langchain (langchain_id uuid PRIMARY KEY, content text NOT NULL,
        embedding vector(2) NOT NULL, langchain_metadata json);
        INSERT INTO langchain SELECT gen_random_uuid(), t, v, m FROM {ROWS}""",
    "hybrid": f"""CREATE TABLE hybrid (langchain_id uuid PRIMARY KEY, content text NOT NULL,
        embedding vector(2) NOT NULL, content_tsv tsvector NOT NULL, langchain_metadata json);
        INSERT INTO hybrid SELECT gen_random_uuid(), t, v, to_tsvector('english', t), m FROM {ROWS}""",
    "triggered": f"""CREATE TABLE triggered (id int PRIMARY KEY, body text, v vector(2), meta jsonb, tsv tsvector);
        CREATE TRIGGER fill BEFORE INSERT OR UPDATE ON triggered FOR EACH ROW
        EXECUTE FUNCTION tsvector_update_trigger(tsv, 'pg_catalog.english', body);
        INSERT INTO triggered SELECT * FROM {ROWS}""",
    "llama": f"""CREATE TABLE llama (id bigserial PRIMARY KEY, text varchar NOT NULL, metadata_ json, node_id varchar,
        embedding vector(2), text_search_tsv tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED);
        CREATE INDEX ON llama USING hnsw (embedding vector_cosine_ops);
        INSERT INTO llama SELECT n, t, m, n, v FROM {ROWS}""",
    "haystack": f"""CREATE TABLE haystack (id varchar(128) PRIMARY KEY, embedding vector(2), content text,
        blob_data bytea, blob_meta jsonb, blob_mime_type varchar(255), meta jsonb);
        CREATE INDEX ON haystack USING gin (to_tsvector('english', content));
        INSERT INTO haystack SELECT n, v, t, 'bytes', NULL, NULL, m FROM {ROWS}""",
    "plain": f"""CREATE TABLE plain (no int PRIMARY KEY, "Title" text, body text, v halfvec(2), meta jsonb, tsv tsvector
        GENERATED ALWAYS AS (setweight(to_tsvector('english', coalesce("Title", '')), 'A')
        || to_tsvector('english', body)) STORED);
        CREATE INDEX ON plain USING ivfflat (v halfvec_l2_ops) WITH (lists = 2);
        INSERT INTO plain SELECT n, NULL, t, v, m FROM {ROWS}""",
}
SHOP = """CREATE TYPE state AS ENUM ('used', 'new');
    CREATE TABLE shop (no smallint PRIMARY KEY, id text, code varchar(4) NOT NULL, price real, cost numeric(6, 2),
    state state, rate numeric(15, 8), total numeric(20, 2),
    seen timestamp(0), day date, ref uuid, sizes int[], stock int CHECK (stock >= 0), tsv tsvector,
    added timestamptz NOT NULL DEFAULT '2024-01-01Z')"""
GOOD = {"id": 1, "code": "Ab", "price": 0.1, "cost": 9.1, "seen": datetime(2024, 5, 1, tzinfo=UTC)}
GOOD |= {"day": date(2024, 5, 1), "ref": str(UUID(int=10)), "sizes": [1, 2], "stock": 0}
GOOD |= {"state": "used", "rate": 1e-7, "total": "123456789012345678.90"}


def url_options(table):
    return {"collection": "one"} if table == "langchain_pg_embedding" else {}


@pytest.mark.parametrize("table", TABLES)
def test_a_login_that_only_reads_searches_and_copies(packaged, namespace, searcher, sql, table):
    sql(TABLES[table])
    sql(f"GRANT USAGE ON SCHEMA {namespace} TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA {namespace} TO reader")
    docs = searcher(table, server=packaged.as_user("reader"), url=url_options(table))
    *_, meta = (name for name, node in docs.describe().schema.tree.items() if node == {})
    hits = docs.search("a shoe or a fig", vector=[1, 1], where=F(f"{meta}.team") == "red", total=True)
    assert (hits.plan.mode, hits.total, hits[0].fields[meta]["n"]) == ("native", 2, [1])
    assert len(docs.search(legs=[Text("pear syrup", match="all")])) == docs.count(F(f"{meta}.n").contains(1)) == 1
    with HybridSearcher("memory://") as copy:
        move = Migration(docs, copy)
        assert move.copy().ok and move.audit().ok
        assert len(copy.search("pear")) == 1


def test_a_langchain_collection_moves_to_opensearch_and_back(opensearch2, index_name, searcher, sql):
    sql(LANGCHAIN)
    old = searcher("langchain_pg_embedding", url={"collection": "one"})
    with HybridSearcher(opensearch2.url(index_name)) as there:
        try:
            assert Migration(old, there).copy().ok
            assert Migration(there, searcher("back")).copy().ok
            assert Migration(old, searcher("back")).audit().ok
            there.upsert([{"id": "4", "document": "fig", "embedding": [2, 1], "cmetadata": {}}])
            assert Migration(there, old).audit(repair=True).ok
        finally:
            there.drop(missing_ok=True)
    assert sql("SELECT count(*) FROM langchain_pg_embedding") == [(5,)]


def test_a_collection_never_touches_another(searcher, sql):
    sql(LANGCHAIN)
    with pytest.raises(InvalidInputError, match=r"\?collection=NAME"):
        searcher("langchain_pg_embedding").drop()
    one = searcher("langchain_pg_embedding", url={"collection": "one"})
    assert list(one.upsert([{"id": "x", "document": "fig"}], on_error="collect").rejected) == ["x"]
    one.delete(["x"])
    one.drop()
    assert not one.exists()
    assert [hit.fields["document"] for hit in searcher("langchain_pg_embedding").search(vector=[1, 2, 3])] == ["pear"]


@pytest.mark.parametrize(
    "misfit",
    [
        *({"id": 2**15}, {"code": "long "}, {"code": None}, {"price": 0.1234567891}, {"cost": 1.005}),
        *({"cost": 1e5}, {"total": "1.005"}, {"state": "broken"}),
        *({"seen": datetime(2024, 1, 1, 0, 0, 0, 5, UTC)}, {"ref": "A" * 32}, {"sizes": [2**31]}, {"stock": -1}),
    ],
)
def test_a_column_is_never_made_to_fit(searcher, sql, misfit):
    sql(SHOP)
    docs, bad = searcher("shop"), {**GOOD, "id": 2, **misfit}
    assert list(docs.upsert([GOOD, bad], on_error="collect").rejected) == [bad["id"]]
    assert list(docs.scan()) == [GOOD | {"added": datetime(2024, 1, 1, tzinfo=UTC)}]


def test_filters_mean_the_same_on_any_type_and_collation(searcher, sql):
    sql(SHOP)
    docs = searcher("shop")
    docs.upsert([GOOD, {"id": 2, "code": "aa"}])
    tests = [F(name) == value for name, value in GOOD.items() if name not in ("total", "sizes")]
    for where in [*tests, F("code") < "a", F("sizes").contains(2), F("ref").isin(["x", GOOD["ref"]])]:
        assert ([found["id"] for found in docs.scan(where)], docs.count(~where)) == ([1], 1), where
    hits = docs.search(sort=["-code"], facets=["price", "seen", "sizes"])
    assert (hits.ids, hits.facets) == ([2, 1], {"price": {0.1: 1}, "seen": {GOOD["seen"]: 1}, "sizes": {1: 1, 2: 1}})
    docs.update([{"id": 2, "cost": 10, "state": "new"}])
    assert docs.search(sort=["-cost"]).ids == docs.search(sort=["state"]).ids == [2, 1]
    assert docs.search(facets=["cost", "state"]).facets == {"cost": {9.1: 1, 10: 1}, "state": {"new": 1, "used": 1}}


def test_infinite_times_read_as_the_first_and_last(searcher, sql):
    sql("CREATE TABLE t (id int PRIMARY KEY, day date, since timestamp, until timestamptz)")
    sql("INSERT INTO t VALUES (1, 'infinity', '-infinity', 'infinity')")
    first, last = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    hits = searcher("t").search(where=F("until") > datetime(2024, 1, 1, tzinfo=UTC), facets=["day", "since", "until"])
    assert hits[0].fields == {"day": date.max, "since": first, "until": last}
    assert hits.facets == {name: {value: 1} for name, value in hits[0].fields.items()}
    sql("UPDATE t SET day = '0044-03-15 BC'")
    with pytest.raises(UnsupportedError, match="a value that Python cannot"):
        searcher("t").get([1])


def test_a_write_fills_the_tsvector_that_langchain_would(searcher, sql):
    sql(TABLES["hybrid"])
    docs, key = searcher("hybrid"), str(UUID(int=1))
    docs.upsert([{"id": key, "content": "ripe figs", "embedding": [1, 2]}])
    assert docs.search("fig").ids == [key]
    docs.update([{"id": key, "content": "dried dates"}])
    docs.update([{"id": key, "embedding": [2, 1]}])
    assert sql("SELECT content_tsv::text FROM hybrid WHERE langchain_id = %s", key) == [("'date':2 'dri':1",)]


def test_a_write_keeps_what_is_hidden_and_a_bare_tsvector_is_searched(searcher, sql):
    sql(f"{SHOP}; INSERT INTO shop (no, id, code, stock, tsv) VALUES (1, 'x', 'top', 3, 'pear:1')")
    searcher("shop", schema=Schema({"price": float}, id_type=int)).upsert([{"id": 1, "price": 2}])
    assert sql("SELECT id, code, stock, price FROM shop") == [("x", "top", 3, 2)]
    assert searcher("shop", url={"text_config": "english"}).search("pear").ids == [1]


def test_rows_that_share_an_id_are_all_scanned_and_count_once(searcher, sql, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.sql.paging.PAGE_ROWS", 4)
    sql("CREATE TABLE t AS SELECT n / 7 AS id, n, ARRAY[n, 0]::real[] AS v FROM generate_series(0, 19) n")
    docs = searcher("t", schema=Schema({"n": int, "v": DenseField(2, "l2")}, id_type=int))
    assert (sorted(row["n"] for row in docs.scan()), docs.count()) == (list(range(20)), 3)
    assert docs.search(vector=[0, 0], window=2, limit=2).ids == [0, 1]
    with pytest.raises(UnsupportedError, match="unique index"):
        docs.upsert([{"id": 1, "v": [0, 0]}])


def test_candidates_take_a_search_into_more_of_ivfflats_lists(postgresql, searcher, sql, stack):
    sql("SELECT setseed(0)")
    sql("CREATE TABLE t (id int PRIMARY KEY, v vector(8))")
    sql("INSERT INTO t SELECT n / 8, array_agg(random()) FROM generate_series(0, 7199) n GROUP BY 1")
    sql("CREATE INDEX ON t USING ivfflat (v vector_l2_ops) WITH (lists = 30)")
    docs = searcher("t", client=stack.enter_context(connect(postgresql, options="-c enable_sort=off")))
    narrow, wide, exact = (
        docs.search(legs=[Dense([0.5] * 8, **option)], window=20, limit=20).ids
        for option in ({}, {"candidates": 900}, {"exact": True})
    )
    assert narrow != wide == exact


def test_a_page_of_large_documents_is_short(searcher, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.sql.paging.PAGE_BYTES", 10_000)
    docs = searcher()
    docs.create(Schema({"body": TextField(), "meta": dict}, id_type=int))
    docs.upsert({"id": key, "body": "x " * 1_000, "meta": {"more": "y" * 2_000}} for key in range(20))
    scan = docs.scan()
    next(scan)
    docs.delete(list(range(20)))
    assert len(list(scan)) == 2


def test_a_table_that_another_program_made_again_is_described_afresh(searcher, sql):
    docs = searcher("t")
    for metric, score in [("l2", -4), ("ip", 9)]:
        sql("DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1 AS id, '[3,4]'::vector(2) AS v")
        sql(f"CREATE INDEX ON t USING hnsw (v vector_{metric}_ops)")
        assert docs.search(vector=[3, 0])[0].score == score
