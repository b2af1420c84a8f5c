"""Migration from and to indexes that other software made."""

import contextlib

import pymysql
import pytest
from pymilvus import MilvusClient

from hybridsearcher import Dense, DenseField, F, HybridSearcher, InvalidInputError, Query, Schema
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.migration import Migration, Mirror, compare, reading
from tests.migration.samples import Stop, filled, stop

KEYWORD = {"type": "keyword"}


@pytest.fixture
def foreign(elasticsearch, index_name):
    """`foreign(properties, rows)` is a searcher of such an index. A row is its address and its source."""
    with contextlib.ExitStack() as stack:
        stack.callback(elasticsearch.request, "DELETE", f"/{index_name}")

        def make(properties, rows=(), shards=1, **options):
            body = {"mappings": {"properties": properties}, "settings": {"number_of_shards": shards}}
            elasticsearch.call("PUT", f"/{index_name}", body)
            if lines := [line for address, source in rows for line in ({"index": address}, source)]:
                assert not elasticsearch.call("POST", f"/{index_name}/_bulk?refresh=true", lines)["errors"]
            return stack.enter_context(HybridSearcher(elasticsearch.url(index_name), **options))

        yield make


@pytest.fixture
def lite(tmp_path):
    """A pymilvus client, and the URL of its collection "docs"."""
    with contextlib.closing(MilvusClient(f"{tmp_path}/lite.db")) as client:
        yield client, f"milvus+lite://{tmp_path}/lite.db/docs"


@pytest.mark.parametrize("through", ["routing", "id_field"])
def test_an_id_that_several_documents_share_blocks_the_copy_and_fails_the_audit(through, foreign):
    if through == "routing":
        old = foreign({}, [({"_id": "a", "routing": str(n)}, {"n": n}) for n in range(8)], shards=4)
    else:
        old = foreign({"book": KEYWORD}, [({}, {"book": "a", "n": n}) for n in range(8)], id_field="book")
    new = HybridSearcher("memory://")
    with pytest.raises(InvalidInputError, match="Several of the source's documents have the id 'a'"):
        Migration(old, new).copy()
    assert Migration(old, new, where=F("n") == 7).copy().written == 1
    report = Migration(old, new).audit(repair=True)
    assert (report.ok, report.counts["missing"]) == (False, old.count() - 1)
    numbered = Migration(old, HybridSearcher("memory://"), transform=lambda doc: {**doc, "id": str(doc["n"])})
    assert not numbered.preflight().ok


def test_only_different_rows_of_a_doris_table_that_share_an_id_block_the_copy(doris, index_name):
    login = {"host": doris.host, "port": doris.port, "user": doris.user, "database": doris.database}
    with pymysql.connect(**login, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(
            f"CREATE TABLE {index_name} (book BIGINT NOT NULL, part INT) DUPLICATE KEY(book) "
            'DISTRIBUTED BY HASH(book) BUCKETS 1 PROPERTIES ("replication_num"="1")'
        )
        cursor.execute(f"INSERT INTO {index_name} (book, part) VALUES (1, 1), (1, 1), (2, 1), (2, 2)")
        with HybridSearcher(doris.url(index_name)) as old:
            [blocker] = Migration(old, HybridSearcher("memory://")).preflight().blockers
        cursor.execute(f"DROP TABLE {index_name}")
    assert "the id 2" in blocker


def test_a_field_named_id_that_the_key_hides_fails_the_audit(foreign, elasticsearch, index_name):
    old = foreign({"n": {"type": "long"}})
    elasticsearch.call("PUT", f"/{index_name}/_mapping", {"dynamic": False})
    elasticsearch.call("PUT", f"/{index_name}/_doc/a?refresh=true", {"id": "SKU-1", "n": 1})
    new = HybridSearcher("memory://")
    assert Migration(old, new).copy().ok
    assert list(Migration(old, new).audit().uncompared) == ["_source.id"]
    assert Migration(old, new, rename={"_source.id": None}).audit().ok


def test_a_repair_from_an_unmapped_source_keeps_a_field_that_only_the_target_has(foreign, elasticsearch, index_name):
    old = foreign({"n": {"type": "long"}})
    elasticsearch.call("PUT", f"/{index_name}/_mapping", {"dynamic": False})
    for key in "ab":
        elasticsearch.call("PUT", f"/{index_name}/_doc/{key}?refresh=true", {"n": 1, "note": key})
    new = HybridSearcher("memory://")
    Migration(old, new).copy()
    new.add_fields({"clicks": int})
    new.update([{"id": "a", "clicks": 7}])
    elasticsearch.call("PUT", f"/{index_name}/_doc/a?refresh=true", {"n": 2})
    assert list(Migration(old, new).audit(repair=True).uncompared) == ["clicks"]
    assert new.get(["a"]) == [{"id": "a", "n": 2, "clicks": 7}]


def test_a_logged_request_in_no_order_does_not_fail_an_equal_copy(foreign):
    old = foreign({"n": {"type": "long"}}, [({"_id": f"d{n:02}"}, {"n": n}) for n in reversed(range(40))])
    new = HybridSearcher("memory://")
    Migration(old, new).copy()
    log = [{"query": {"range": {"n": {"lt": most}}}, "size": 20} for most in (15, 18, 35)]
    result = compare(old, new, log)
    assert (result.ok, result.overlap, result.counts["totals_changed"]) == (True, 1, 0)
    new.delete(["d03"])
    result = compare(old, new, log)
    assert (result.ok, result.missing, result.counts["totals_changed"]) == (False, ["d03"], 3)


def test_a_dotted_key_that_the_target_maps_as_a_path_passes_the_audit(foreign):
    old = filled(0, schema=Schema({"meta": dict}))
    old.upsert([{"id": "a", "meta": {"file.name": "x"}}])
    move = Migration(old, foreign({"meta": {"type": "object"}}))
    assert move.copy().ok and move.audit().ok
    old.upsert([{"id": "a", "meta": {"file.name": "y"}}])
    assert move.audit().different == ["a"]


@pytest.mark.parametrize("target", ["embedded", "lite"])
def test_lists_and_unmapped_fields_are_inferred_from_the_documents(
    target, foreign, elasticsearch, index_name, tmp_path
):
    types = {"tags": "keyword", "sizes": "integer", "days": "date", "one": "keyword", "price": "long"}
    properties = {name: {"type": kind} for name, kind in types.items()}
    properties |= {"offers": {"properties": {"at": {"type": "date"}}}, "v": {"type": "dense_vector", "dims": 2}}
    properties["body"] = {"type": "text", "analyzer": "standard", "fields": {"keyword": KEYWORD}}
    old = foreign(properties, [({"_id": "a"}, {"tags": "x", "sizes": 1, "days": "2024-01-02", "one": "y", "price": 3})])
    elasticsearch.call("PUT", f"/{index_name}/_mapping", {"dynamic": False})
    lists = {
        "tags": ["x", "y"],
        "sizes": [1, 2],
        "days": ["2024-01-02"],
        "offers": [{"at": "2024-01-02"}],
        "price": 9.5,
    }
    unmapped = {"note": "n", "scores": [1, 2.5], "more": {"deep": 1}, "mixed": [1, "a"]}
    elasticsearch.call(
        "PUT", f"/{index_name}/_doc/b?refresh=true", {**lists, **unmapped, "body": "Red hat", "v": [1, 0]}
    )
    with HybridSearcher(f"milvus+lite://{tmp_path}/lite/docs" if target == "lite" else "memory://") as new:
        move = Migration(old, new, keywords=["body"])
        checked = move.preflight()
        kinds = {path: leaf.kind for path, leaf in checked.schema.leaves.items()}
        assert checked.ok and kinds == {
            "tags": "list[str]",
            "sizes": "list[int]",
            "one": "str",
            "price": "float",
            "v": "dense",
            "note": "str",
            "days": "opaque",
            "offers": "opaque",
            "mixed": "opaque",
            "scores": "list[float]",
            "body": "text",
            "body_keyword": "list[str]",
        }
        assert move.copy().ok and Migration(old, new).audit().ok
        assert new.count(F("tags").contains("x") & F("sizes").contains(1)) == 2
        assert new.count((F("more.deep") == 1) & (F("price") == 9.5)) == 1
        assert new.search(
            Query.from_dsl({"query": {"term": {"body.keyword": "Red hat"}}}, schema=checked.schema)
        ).ids == ["b"]
        elasticsearch.call("PUT", f"/{index_name}/_doc/b?refresh=true", {"tags": "z"})
        assert move.audit(repair=True).ok
        assert {name for name, value in new.get(["b"])[0].items() if value is not None} == {"id", "tags"}


def test_lists_are_pointed_out_where_the_given_schema_has_none(foreign):
    old = foreign({"tags": KEYWORD}, [({"_id": "a"}, {"tags": ["x", "y"]})], schema=Schema({"tags": str}))
    [loss] = Migration(old, HybridSearcher("memory://")).preflight().losses
    assert "lists in 'tags'" in loss


def test_nested_vectors_become_one_document_a_chunk(foreign, elasticsearch, index_name, tmp_path, monkeypatch):
    def parent(number, chunks):
        parts = [{"text": f"part {at}", "vec": [number, at], "at": "2024-01-02"} for at in range(chunks)]
        return {"title": f"book {number}", "chunks": parts}

    monkeypatch.setattr(EmbeddedDriver, "batch_documents", 7)
    monkeypatch.setattr(reading, "BATCH", 7)
    inner = {
        "text": {"type": "text"},
        "at": {"type": "date"},
        "vec": {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"},
    }
    properties = {"title": {"type": "text"}, "chunks": {"type": "nested", "properties": inner}}
    old = foreign(properties, [({"_id": f"p#{n}"}, parent(n, n % 4)) for n in range(20)])
    new, checkpoint = HybridSearcher("memory://"), tmp_path / "move.json"
    assert any("--chunks" in note for note in Migration(old, new).preflight().notes)
    move = Migration(old, new, chunks="chunks")
    with pytest.raises(Stop):
        move.copy(checkpoint, progress=stop)
    report = move.copy(checkpoint)
    assert (report.resumed, report.written, new.count(), report.losses) == (True, 35, 35, [])
    [hit] = new.search(vector=[7, 2], limit=1)
    assert (hit.id, hit.fields["parent_id"], hit.fields["title"], hit.fields["chunks"]["text"]) == (
        "p#7#2",
        "p#7",
        "book 7",
        "part 2",
    )
    assert move.audit().ok and move.audit(sample=5).ok

    assert old.with_embedder(lambda texts: [[7, 2]]).search(legs=[Dense("part", "chunks.vec")], limit=1).ids == ["p#7"]
    knn = {"field": "chunks.vec", "query_vector": [7.2, 0.9], "k": 3, "num_candidates": 50}
    assert compare(old, new, [{"knn": knn, "size": 3}], k=3, parent_field="parent_id").overlap == 1

    elasticsearch.call("PUT", f"/{index_name}/_doc/p%237", parent(70, 1))
    elasticsearch.call("DELETE", f"/{index_name}/_doc/p%232")
    followed = move.follow(checkpoint)
    assert (followed.written, followed.deleted, move.audit().ok) == (1, 4, True)
    for call in (move.mirror, move.reverse, Migration(old, new, chunks="title").preflight):
        with pytest.raises(InvalidInputError, match="chunks"):
            call()


@pytest.mark.parametrize(
    ("properties", "options", "words"),
    [
        ({"id": KEYWORD, "n": KEYWORD}, {}, "hides the field"),
        ({"all": {"type": "text"}, "title": {"type": "text", "copy_to": "all"}}, {}, "copy_to"),
        ({"body": {"type": "text", "fields": {"ws": {"type": "text"}}}}, {}, "'body.ws'"),
        ({"at": {"type": "date_nanos"}}, {}, "microsecond"),
        ({"kept": KEYWORD, "title": KEYWORD}, {"schema": Schema({"kept": str})}, "leaves out 'title'"),
    ],
)
def test_what_documents_are_read_without_is_a_loss(properties, options, words, foreign):
    [loss] = Migration(foreign(properties, **options), HybridSearcher("memory://")).preflight().losses
    assert words in loss


@pytest.mark.parametrize(("kind", "fits", "too_large"), [("byte", -128, 128), ("integer", 2**31 - 1, 2**31)])
def test_preflight_knows_a_narrow_type(kind, fits, too_large, foreign):
    old = filled(0, schema=Schema({"n": int}))
    old.upsert([{"id": "fits", "n": fits}, {"id": "large", "n": too_large}])
    move = Migration(old, foreign({"n": {"type": kind}}))
    assert list(move.preflight().rejected) == list(move.copy().rejected) == ["large"]


def test_a_target_that_cannot_be_written_is_a_blocker(lite):
    client, url = lite
    client.create_collection("docs", dimension=2, auto_id=True)
    with HybridSearcher(url) as new:
        report = Migration(filled(0, schema=Schema({"vector": DenseField(2)}, int)), new).preflight()
    assert any("auto_id" in blocker for blocker in report.blockers)


def test_a_dynamic_field_named_id_is_a_loss(lite):
    client, url = lite
    client.create_collection("docs", dimension=2, primary_field_name="pk")
    client.insert("docs", [{"pk": 1, "vector": [1, 0], "id": "SKU-1"}])
    with HybridSearcher(url) as old:
        [loss] = Migration(old, HybridSearcher("memory://")).preflight().losses
    assert "hides the dynamic field" in loss


def test_a_dynamic_field_that_starts_late_fails_the_audit_and_survives_the_way_back(lite):
    client, url = lite
    client.create_collection("docs", dimension=2)
    client.insert("docs", [{"id": n, "vector": [1, n], **({"late": n} if n > 900 else {})} for n in range(1000)])
    new = HybridSearcher("memory://")
    with HybridSearcher(url, schema=Schema({"vector": DenseField(2)}, int)) as old:
        assert Migration(old, new).copy().ok
        assert list(Migration(old, new).audit().uncompared) == ["late"]
        assert Migration(old, new, rename={"late": None}).audit().ok
        with Mirror(new, old, patience=60) as docs:
            docs.upsert([{"id": 950, "vector": [0, 1]}])
        assert docs.report().ok
    [row] = client.get("docs", [950])
    assert (row["late"], list(row["vector"])) == (950, [0, 1])
