"""What the driver asks of a server and refuses on its behalf, where Milvus Lite would let anything pass."""

import json

import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    F,
    HybridSearcher,
    Query,
    Schema,
    ScoreFusion,
    SparseField,
    Text,
    TextField,
)
from hybridsearcher.drivers.milvus.filters import literal
from hybridsearcher.drivers.milvus.layout import Release
from hybridsearcher.errors import AuthError, InvalidInputError, UnsupportedError
from tests.drivers.milvus.standin import MilvusStandIn

SCHEMA = Schema({"body": TextField(), "spot": DenseField(2, "l2"), "label": str, "tags": list[str], "extra": dict})
DOCUMENT = {"id": "a", "body": "pear", "spot": [1.0, 0.0]}


@pytest.fixture
def proxy(milvus_server):
    with MilvusStandIn(milvus_server) as stand_in:
        yield stand_in


@pytest.fixture
def served(proxy, docs, index_name):
    with HybridSearcher(proxy.url(index_name)) as searcher:
        searcher.create(SCHEMA)
        yield searcher


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"v": DenseField(1)}, "2 to 32,768"),
        ({"v": DenseField(32_769)}, "2 to 32,768"),
        ({"body": TextField(), "terms": SparseField(), **dict.fromkeys("abc", DenseField(2))}, "needs 5 vector fields"),
        ({"v": DenseField(2), **{f"n{number}": int for number in range(61)}}, "needs 65 columns"),
        ({"body": TextField("xx")}, "language 'xx'"),
    ],
)
def test_a_schema_past_the_servers_limits_is_refused(docs, fields, message):
    for attempt in (docs.preview, docs.create):
        with pytest.raises(UnsupportedError, match=message):
            attempt(Schema(fields))
    assert not docs.exists()


def test_a_limit_that_the_server_was_given_can_be_raised(docs):
    schema = Schema(dict.fromkeys("abcde", DenseField(2)))
    docs.create(schema, engine_options={"milvus": {"max_vector_fields": 5}})
    assert docs.describe().schema == schema


def test_unknown_options_are_refused(docs):
    with pytest.raises(InvalidInputError, match="num_shards"):
        docs.create(SCHEMA, engine_options={"milvus": {"shards": 2}})
    with pytest.raises(InvalidInputError, match="index_type"):
        docs.create(Schema({"v": DenseField(2, engine_options={"milvus": {"index": "FLAT"}})}))


def test_sizes_are_counted_in_bytes_and_nothing_is_cut(docs):
    schema = Schema({**SCHEMA.fields, "title": TextField()})
    limits = docs.preview(schema).limits
    docs.create(schema)
    assert limits == docs.describe().limits
    assert (limits.value_bytes["tags"], limits.list_items["tags"]) == (65_535, 4_096)
    too_big = {
        "label": {"label": "界" * 21_846},
        "item": {"tags": ["界" * 21_846]},
        "items": {"tags": ["x"] * 4_097},
        "json": {"extra": {"x": "界" * 21_846}},
        "joined": {"title": "界" * 11_000, "body": "界" * 11_000},
    }
    fitting = DOCUMENT | {"label": "界" * 21_845, "tags": ["x"] * 4_096}
    documents = [DOCUMENT | values | {"id": key} for key, values in too_big.items()]
    result = docs.upsert([*documents, fitting], on_error="collect")
    assert result.rejected.keys() == too_big.keys()
    assert all("past the limit" in reason for reason in result.rejected.values())
    assert list(docs.scan()) == [fitting]


@pytest.mark.parametrize(
    ("version", "language", "analyzer"),
    [
        ("v2.5.4", "en", "english"),
        ("v2.5.4", "zh", "jieba"),
        ("v2.6.9", "ja", "icu"),
        ("v2.5.4", "ja", None),
        ("milvus_lite-3.2.2", "en", None),
        ("milvus_lite-3.2.2", "ko", None),
    ],
)
def test_a_language_gets_the_releases_analyser_or_an_error(proxy, index_name, version, language, analyzer):
    proxy.version, schema = version, Schema({"body": TextField(language)})
    with HybridSearcher(proxy.url(index_name)) as docs:
        if analyzer:
            assert analyzer in docs.preview(schema).analyzers["body"]
        else:
            with pytest.raises(UnsupportedError, match=f"language '{language}'"):
                docs.preview(schema)


def test_reads_wait_for_this_searchers_writes(proxy, served):
    served.search("pear")
    proxy.edit_next("Upsert", lambda reply: setattr(reply, "timestamp", 77))
    served.upsert([DOCUMENT])
    [waited] = proxy.seen("Query")
    assert (waited.use_default_consistency, waited.consistency_level) == (False, 0)  # Strong
    served.search("pear", vector=[0, 0])
    assert proxy.seen("Search")[0].use_default_consistency
    for request in (proxy.seen("HybridSearch")[0], proxy.seen("Query")[1]):
        assert (request.use_default_consistency, request.consistency_level) == (False, 1)  # Session
        assert request.guarantee_timestamp == 77
    assert not proxy.seen("Flush")


@pytest.mark.parametrize(("version", "calls"), [("v2.5.4", 3), ("v2.6.9", 1), ("milvus_lite-3.2.2", 1)])
def test_searches_are_batched_where_that_is_right(proxy, served, version, calls):
    proxy.version = version
    served.upsert([DOCUMENT, {"id": "b", "body": "jam", "spot": [5.0, 0.0]}])
    queries = [Query(text, vector=[x, 0]) for text, x in (("pear", 0), ("jam", 9), ("absent", 4))]
    assert [hits.ids for hits in served.search_many(queries)] == [["a", "b"], ["b", "a"], ["b", "a"]]
    assert len(proxy.seen("HybridSearch")) == calls
    served.search_legs(queries)
    assert [request.nq for request in proxy.seen("Search")] == [3, 3]


@pytest.mark.parametrize(
    ("version", "options", "code"),
    [
        ("v3.0.0", {"legs": [Text("pear"), Dense([0, 0])]}, "empty_leg_fails"),
        ("v3.0.5", {"legs": [Text("pear", weight=0.5), Dense([0, 0])]}, "weighted_rrf"),
        (
            "v3.0.5",
            {"legs": [Text("a", weight=2), Dense([0, 0])], "fusion": ScoreFusion.milvus()},
            "weights_out_of_range",
        ),
        ("v3.0.5", {"legs": [Text("a", {"body": 2}), Dense([0, 0])], "fusion": ScoreFusion.milvus()}, "boosted_text"),
    ],
)
def test_what_the_server_would_fuse_wrongly_goes_to_the_client(proxy, served, version, options, code):
    proxy.version = version
    plan = served.search(**options).plan
    assert (plan.mode, plan.code, proxy.seen("HybridSearch")) == ("client", code, [])


def test_the_fused_list_stays_within_the_cap(served):
    [request] = served.translate("pear", vector=[0, 0], window=10_000, offset=9_000).requests
    assert (request["limit"], [leg["limit"] for leg in request["reqs"]]) == (16_384, [10_000, 10_000])


@pytest.mark.parametrize("code", [1100, 65535])
def test_a_refused_metric_leads_to_the_collection_that_replaced_the_old_one(proxy, index_name, code):
    with HybridSearcher(proxy.url(index_name)) as writer, HybridSearcher(proxy.url(index_name)) as reader:
        writer.create(Schema({"spot": DenseField(2)}))
        assert reader.count() == 0
        writer.drop()
        writer.create(Schema({"spot": DenseField(2, "l2")}))
        writer.upsert([{"id": "near", "spot": [1, 0.5]}, {"id": "far", "spot": [9, 0]}])
        proxy.status_next("Search", code, "metric type not match: invalid parameter[expected=L2][actual=COSINE]")
        assert reader.search(vector=[1, 0]).ids == ["near", "far"]
        writer.drop()


def test_search_parameters(proxy, served):
    served.search(legs=[Dense([0, 0], candidates=300)])
    params = {pair.key: pair.value for pair in proxy.seen("Search")[0].search_params}
    assert json.loads(params["params"]) == {"ef": 300}
    with pytest.raises(InvalidInputError, match="at least the window"):
        served.search(legs=[Dense([0, 0], engine_options={"milvus": {"ef": 10}})])
    with pytest.raises(UnsupportedError, match="FLAT"):
        served.search(legs=[Dense([0, 0], exact=True)])


def test_literals_that_a_server_would_misread_are_spelt_out(served):
    [request] = served.translate("pear", where=F("label") == "界𠀀").requests
    assert request["filter"] == r'label == "界\U00020000"'
    assert literal(Release("v2.5.4"), -(2**63)) == "(-9223372036854775807 - 1)"


def test_a_login_that_may_not_read_indexes_needs_the_schema(proxy, served, index_name):
    served.upsert([DOCUMENT])
    for _ in range(2):
        proxy.status_next("DescribeIndex", 1401)
    with HybridSearcher(proxy.url(index_name)) as docs, pytest.raises(AuthError):
        docs.count()
    with HybridSearcher(proxy.url(index_name), schema=SCHEMA) as docs:
        assert docs.search("pear", vector=[0, 0]).ids == ["a"]
