"""Collections that plain pymilvus made, in the layouts that langchain-milvus uses."""

from datetime import UTC, datetime
from random import Random

import pytest
from pymilvus import DataType, Function, FunctionType

from hybridsearcher import DenseField, F, HybridSearcher, Query, Schema, Text, TextField
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.schema import OpaqueField
from hybridsearcher.testing.reference import passing

TEXT = {"datatype": DataType.VARCHAR, "max_length": 65_535, "enable_analyzer": True}
STR = {"datatype": DataType.VARCHAR, "max_length": 8}
STRINGS = {"datatype": DataType.ARRAY, "element_type": DataType.VARCHAR, "max_capacity": 4, "max_length": 8}


@pytest.fixture(params=["url", "client"])
def docs(request, docs, milvus_server, index_name, pymilvus_client):
    client = pymilvus_client if request.param == "client" else None
    with HybridSearcher(milvus_server.url(index_name), client=client) as searcher:
        yield searcher


@pytest.fixture
def make(pymilvus_client, index_name, docs):
    """Makes LangChain's pk, text, dense and sparse, with more columns."""

    def make(columns, rows, *, auto_id=False, dynamic=False):
        schema = pymilvus_client.create_schema(enable_dynamic_field=dynamic)
        key = {"datatype": DataType.INT64} if auto_id else {"datatype": DataType.VARCHAR, "max_length": 65_535}
        schema.add_field("pk", **key, is_primary=True, auto_id=auto_id)
        schema.add_field("text", **TEXT)
        schema.add_field("dense", DataType.FLOAT_VECTOR, dim=2)
        schema.add_field("sparse", DataType.SPARSE_FLOAT_VECTOR)
        for name, column in columns.items():
            schema.add_field(name, **column)
        schema.add_function(Function("bm25_function", FunctionType.BM25, ["text"], ["sparse"]))
        indexes = pymilvus_client.prepare_index_params()
        indexes.add_index("dense", "AUTOINDEX", metric_type="L2")
        indexes.add_index("sparse", "SPARSE_INVERTED_INDEX", metric_type="BM25")
        pymilvus_client.create_collection(index_name, schema=schema, index_params=indexes, consistency_level="Strong")
        base = [{"text": "pear", "dense": [float(at), 1.0]} for at in range(len(rows))]
        pymilvus_client.insert(index_name, [common | row for common, row in zip(base, rows, strict=True)])

    return make


def found(docs, where):
    """The ids that pass, which each of Milvus's ways to filter must agree on."""
    scanned = sorted(document["id"] for document in docs.scan(where, fields=[]))
    [legs] = docs.search_legs([Query("pear", vector=[0, 0], where=where)])
    assert sorted(legs["text"].ids) == sorted(legs["dense"].ids) == scanned, where
    return scanned


def test_reading_changes_nothing(make, docs, pymilvus_client, index_name):
    def state():
        rows = pymilvus_client.query(index_name, 'pk != ""', ["pk", "text", "dense", "year"])
        indexes = [
            pymilvus_client.describe_index(index_name, name) for name in pymilvus_client.list_indexes(index_name)
        ]
        return pymilvus_client.describe_collection(index_name), indexes, list(rows)

    make({"year": {"datatype": DataType.INT64}}, [{"pk": "a", "year": 1}, {"pk": "it's", "text": "jam", "year": 2}])
    before = state()
    pymilvus_client.release_collection(index_name)
    assert docs.describe().schema == Schema({"text": TextField(), "dense": DenseField(2, "l2"), "year": int})
    hits = docs.search("jam", vector=[0, 0], mode="native")
    assert [(hit.id, hit.fields) for hit in hits] == [
        ("it's", {"text": "jam", "year": 2}),
        ("a", {"text": "pear", "year": 1}),
    ]
    assert docs.get(["a"]) == [{"id": "a", "text": "pear", "dense": [0.0, 1.0], "year": 1}]
    assert docs.count(F("text") == "jam") == docs.count(F("id") == "a") == 1
    assert (docs.count(F("year").is_null()), docs.count(~F("year").is_null())) == (0, 2)
    with pytest.raises(UnsupportedError, match="enable_match"):
        docs.search(legs=[Text("pear jam", match="all")])
    assert state() == before


@pytest.mark.parametrize("docs", ["url"], indirect=True)
@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("place", ["columns", "dynamic", "json"])
def test_filters_are_two_valued(make, milvus_server, pymilvus_client, index_name, place, flushed):
    random = Random(1)
    pools = {"n": [-1, 0, 2], "s": ["", "a", "ab", 'b"'], "b": [True, False], "l": [[], ["a"], ["a", "b"]]}
    values = [
        {name: random.choice([*pool, None]) for name, pool in pools.items() if random.random() < 0.8} for _ in range(30)
    ]
    declared, prefix = {"n": int, "s": str, "b": bool, "l": list[str]}, ""
    columns = {"n": {"datatype": DataType.INT32}, "s": STR, "b": {"datatype": DataType.BOOL}, "l": STRINGS}
    columns = {name: column | {"nullable": True} for name, column in columns.items() if place == "columns"}
    if place == "json":
        columns, declared, prefix = {"meta": {"datatype": DataType.JSON}}, {"meta": declared}, "meta."
        values = [{"meta": row} for row in values]
    make(columns, [{"pk": str(at), **row} for at, row in enumerate(values)], dynamic=place == "dynamic")
    if flushed:
        pymilvus_client.flush(index_name)
    tests = [{"n": {op: 0}} for op in ("$eq", "$lt", "$gte")] + [
        {"n": {"$in": [-1, 2]}},
        {"b": {"$eq": False}},
        {"s": {"$eq": 'b"'}},
    ]
    tests += [{"s": {"$startswith": "a"}}, {"l": {"$contains": "a"}}, *({name: {"$null": True}} for name in pools)]
    tests = [{prefix + name: test for name, test in where.items()} for where in tests]
    tests += [{random.choice(["$and", "$or"]): random.sample(tests, 2)} for _ in range(8)]
    documents = [{"id": str(at), **row} for at, row in enumerate(values)]
    schema = Schema({"text": TextField(), "dense": DenseField(2, "l2"), **declared})
    with HybridSearcher(milvus_server.url(index_name), schema=schema if place == "json" else None) as docs:
        assert docs.describe().schema.tree == schema.tree
        for where in tests + [{"$not": where} for where in tests]:
            assert found(docs, where) == passing(where, documents), where


def test_an_upsert_replaces_dynamic_fields(make, docs):
    make({}, [{"pk": "a", "year": 1, "source": "old"}], dynamic=True)
    docs.upsert([document := {"id": "a", "text": "pear", "dense": [1.0, 1.0], "year": 2}])
    assert docs.get(["a"]) == [document]
    assert found(docs, F("source") == "old") == []


def test_writes_must_fit_the_columns(make, docs):
    columns = {
        "small": {"datatype": DataType.INT8},
        "ratio": {"datatype": DataType.FLOAT, "nullable": True},
        "code": STR | {"nullable": True},
        "meta": {"datatype": DataType.JSON, "nullable": True},
        "counts": {"datatype": DataType.ARRAY, "element_type": DataType.INT64, "max_capacity": 2, "nullable": True},
        "seen": {"datatype": DataType.TIMESTAMPTZ, "nullable": True},
    }
    make(columns, [{"pk": "old", "small": 1}])
    assert docs.describe().schema.leaves["meta"] == OpaqueField("JSON")
    base = {"text": "pear", "dense": [1.0, 1.0], "small": 127}
    seen = datetime(2024, 2, 29, 1, 2, 3, 4, UTC)
    good = base | {"id": "good", "ratio": 0.1, "meta": {"a": [1]}, "counts": [1, 2], "seen": seen}
    bad = {"wide": {"small": 128}, "null": {"small": None}, "huge": {"ratio": 1e39}, "bytes": {"code": "界界界"}}
    bad |= {"items": {"counts": ["x"]}, "many": {"counts": [1, 2, 3]}}
    result = docs.upsert([good, *(base | values | {"id": key} for key, values in bad.items())], on_error="collect")
    assert result.rejected.keys() == bad.keys()
    assert docs.get(["good"]) == [good | {"ratio": pytest.approx(0.1)}]
    assert found(docs, F("ratio") == 0.1) == found(docs, F("seen") == seen) == ["good"]
    assert found(docs, F("seen") != seen) == found(docs, ~F("seen").isin([seen, seen.replace(day=1)])) == ["old"]


def test_made_up_keys_are_read_but_not_written(make, docs):
    make({}, [{}, {}], auto_id=True)
    first, second = docs.search(vector=[0, 0]).ids
    with pytest.raises(UnsupportedError, match="auto_id"):
        docs.upsert([{"id": first, "text": "jam", "dense": [1, 1]}])
    docs.delete([first])
    assert found(docs, None) == [second]


def test_another_column_as_the_id(make, milvus_server, index_name):
    make({"sku": STR}, [{"sku": "z"}, {"sku": "y"}, {"sku": "x"}], auto_id=True)
    with HybridSearcher(milvus_server.url(index_name, id_field="sku")) as docs:
        assert docs.search("absent", vector=[0, 0], mode="native").ids == ["z", "y", "x"]
        assert docs.search("absent", vector=[0, 0])[0].fields.keys() == {"pk", "text"}
        assert found(docs, F("id") > "x") == ["y", "z"]
        docs.delete(["y"])
        assert [document["id"] for document in docs.get(["x", "y", "z"])] == ["x", "z"]
    with (
        HybridSearcher(milvus_server.url(index_name, id_field="dense")) as docs,
        pytest.raises(InvalidInputError, match="id_field"),
    ):
        docs.count()


def test_a_newer_stored_schema_is_refused(docs, pymilvus_client, index_name):
    pymilvus_client.create_collection(index_name, 2, properties={"hybridsearcher.schema": '{"format": 99}'})
    with pytest.raises(UnsupportedError, match="Upgrade"):
        docs.count()


def test_a_dynamic_field_that_starts_late_is_described_and_kept(make, docs, milvus_server, index_name):
    make({}, [{"pk": f"{at:04}", **({"late": at} if at > 1_100 else {})} for at in range(1_200)], dynamic=True)
    assert docs.describe().schema.leaves["late"].kind == "int"
    narrow = Schema({"text": TextField(), "dense": DenseField(2, "l2")})
    with HybridSearcher(milvus_server.url(index_name), schema=narrow) as hiding:
        assert hiding.describe().hidden == {"late"}
        hiding.upsert([{"id": "1150", "text": "jam", "dense": [1, 1]}])
    assert docs.get(["1150"], fields=["text", "late"]) == [{"id": "1150", "text": "jam", "late": 1150}]


def test_a_dynamic_field_past_the_rows_inspected_is_read_and_then_described(make, docs, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.milvus.attachment._DYNAMIC_ROWS", 1_001)
    make({}, [{"pk": f"{at:04}", **({"late": at} if at == 1_499 else {})} for at in range(1_500)], dynamic=True)
    assert "late" not in docs.describe().schema.leaves
    assert list(docs.scan())[-1]["late"] == 1_499
    assert "late" in docs.describe().schema.leaves
