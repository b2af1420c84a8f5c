"""What the driver asks of a server and refuses on its behalf, where Milvus Lite would let anything pass."""

import json

import pytest

from hybridsearcher import (
    RRF,
    Dense,
    DenseField,
    F,
    HybridSearcher,
    Query,
    Schema,
    ScoreFusion,
    Sparse,
    SparseField,
    Text,
    TextField,
)
from hybridsearcher.drivers.milvus.filters import literal
from hybridsearcher.drivers.milvus.layout import Release
from hybridsearcher.errors import AuthError, InvalidInputError, UnsupportedError
from hybridsearcher.searcher.running.deadline import MAX_RETRIES
from tests.drivers.milvus.standin import MilvusStandIn, ZillizStandIn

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
        ({"v": DenseField(2), **{f"n{number}": int for number in range(60)}}, "needs 65 columns"),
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
    }
    fitting = DOCUMENT | {"label": "界" * 21_845, "tags": ["x"] * 4_096}
    documents = [DOCUMENT | values | {"id": key} for key, values in too_big.items()]
    result = docs.upsert([*documents, fitting], on_error="collect")
    assert result.rejected.keys() == too_big.keys()
    assert all("past the limit" in reason for reason in result.rejected.values())
    assert list(docs.scan()) == [fitting]


def test_a_server_scores_each_field_by_its_own_bm25(proxy, docs, index_name):
    with HybridSearcher(proxy.url(index_name)) as served:
        served.create(Schema({"title": TextField("en"), "body": TextField("en"), "spot": DenseField(2)}))
        texts = {
            "title": ("pear jams", "a jar"),
            "body": ("", "jam of pears"),
            "split": ("pear", "jam"),
            "one": ("pear", ""),
        }
        served.upsert({"id": key, "title": title, "body": body, "spot": [1, 0]} for key, (title, body) in texts.items())

        def scores(text="pear jam", fields=None, **options):
            return {hit.id: hit.score for hit in served.search(legs=[Text(text, fields, **options)])}

        title, body = scores(fields=["title"]), scores(fields=["body"])
        summed = {key: 3 * title.get(key, 0) + body.get(key, 0) for key in texts}
        assert scores(fields={"title": 3, "body": 1}) == pytest.approx(summed)
        assert scores(match="all").keys() == {"title", "body", "split"}
        assert scores(match="phrase").keys() == {"title"}
        assert scores("pear -jar", operators=True).keys() == {"body", "split", "one"}
        assert served.search("jam", total=True).total == 3
        assert served.search("pear", vector=[1, 0]).plan.code == "text_fields_summed"
        for fusion in (RRF(), ScoreFusion.milvus()):
            hits = served.search(legs=[Text("pear", ["title"]), Dense([1, 0])], fusion=fusion, mode="native")
            assert hits.plan.mode == "native"
        result = served.upsert([{"id": "long", "body": "界" * 11_000, "spot": [1, 0]}], on_error="collect")
        assert "terms of 'body'" in result.rejected["long"]


def test_a_server_filters_keys_inside_json(served):
    values = [1, True, "1", 2.5, [1, "a"], [], {}, None]
    documents = [DOCUMENT | {"id": str(at), "extra": {'a"b': value}} for at, value in enumerate(values)]
    served.upsert(documents)
    with HybridSearcher("memory://") as reference:
        reference.create(SCHEMA)
        reference.upsert(documents)
        key = F('extra.a"b')
        for where in (key == 1, key == True, key > 0, key >= "", key.contains(1), key.is_null()):  # noqa: E712
            for test in (where, ~where):
                found, expected = (sorted(one["id"] for one in docs.scan(test)) for docs in (served, reference))
                assert found == expected, test


def test_a_server_refuses_what_needs_a_conditional_write(served):
    with pytest.raises(UnsupportedError, match=r"'update'.*no conditional write"):
        served.update([{"id": "a", "label": "x"}])


def test_reads_wait_for_this_searchers_writes(proxy, served):
    served.search(vector=[0, 0])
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


@pytest.mark.parametrize(("version", "calls"), [("v2.5.21", 3), ("v2.6.9", 1), ("milvus_lite-3.2.2", 1)])
def test_searches_are_batched_where_that_is_right(proxy, served, version, calls):
    proxy.version = version
    served.upsert([DOCUMENT, {"id": "b", "body": "jam", "spot": [5.0, 0.0]}])
    queries = [Query(text, vector=[x, 0], mode="native") for text, x in (("pear", 0), ("jam", 9), ("absent", 4))]
    assert [hits.ids for hits in served.search_many(queries)] == [["a", "b"], ["b", "a"], ["b", "a"]]
    assert len(proxy.seen("HybridSearch")) == calls
    served.search_legs(queries)
    assert [request.nq for request in proxy.seen("Search")] == [3, 3]


@pytest.mark.parametrize(
    ("version", "options", "code"),
    [
        ("v2.5.20", {"legs": [Text("pear"), Dense([0, 0])]}, "empty_leg_fails"),
        ("v2.6.4", {"legs": [Text("pear"), Dense([0, 0])]}, "empty_leg_fails"),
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


def test_a_strong_collection_is_never_read_more_weakly(proxy, served):
    proxy.consistency_level = "Strong"
    served.describe()
    proxy.edit_next("Upsert", lambda reply: setattr(reply, "timestamp", 77))
    served.upsert([DOCUMENT])
    served.search("pear", vector=[0, 0])
    reads = proxy.seen("HybridSearch") + proxy.seen("Query")
    assert len(reads) >= 3
    assert all(read.use_default_consistency or read.consistency_level == 0 for read in reads)


def test_no_iterator_names_a_time_which_a_server_would_take_for_its_snapshot(proxy, docs, pymilvus_client, index_name):
    pymilvus_client.create_collection(index_name, 2)
    pymilvus_client.insert(index_name, [{"id": 1, "vector": [1, 0], "year": 1}])
    with HybridSearcher(proxy.url(index_name)) as served:
        assert "year" in served.describe().schema.leaves
        served.upsert(served.scan())
    iterators = [read for read in proxy.seen("Query") if any(pair.key == "iterator" for pair in read.query_params)]
    assert {read.guarantee_timestamp for read in iterators} == {0}


def test_a_short_page_does_not_end_a_scan(proxy, docs, index_name):
    docs.create(Schema({"n": int}, id_type=int))
    docs.upsert({"id": key} for key in range(1_500))
    with HybridSearcher(proxy.url(index_name)) as served:
        proxy.edit_next("Query", lambda reply: reply.fields_data[0].scalars.long_data.data.pop())
        assert [document["id"] for document in served.scan(fields=[])] == list(range(1_500))


def test_pages_are_limited_in_bytes_and_a_read_that_is_too_large_is_split(proxy, docs, index_name, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.milvus.paging._PAGE_BYTES", 2**20)
    docs.create(Schema(dict.fromkeys("abc", str), id_type=int))
    docs.upsert(documents := [{"id": key, **dict.fromkeys("abc", "x" * 50_000)} for key in range(30)])
    with HybridSearcher(proxy.url(index_name)) as served:
        assert list(served.scan()) == documents
        limits = [int(pair.value) for read in proxy.seen("Query") for pair in read.query_params if pair.key == "limit"]
        assert max(limits) * 150_000 <= 2**20
        for read in (lambda: served.get(range(30)), lambda: list(served.scan())):
            proxy.status_next("Query", 65535, "query results exceed the limit size")
            assert read() == documents


def test_a_server_marks_any_collection_by_its_id(proxy, pymilvus_client, index_name):
    marks = []
    with HybridSearcher(proxy.url(index_name)) as served:
        for _ in range(2):
            pymilvus_client.create_collection(index_name, 2)
            marks += [served.describe().created, served.describe().created]
            served.drop()
    assert "" != marks[0] == marks[1] != marks[2] == marks[3]


def test_zilliz_cloud_gets_small_calls_and_gives_the_same_hits(milvus_server, docs, index_name):
    docs.create(Schema({"a": DenseField(2, "l2"), "b": DenseField(2, "l2")}, id_type=int))
    docs.upsert({"id": key, "a": [key, 0], "b": [0, key]} for key in range(2_200))

    def query(at, window):
        return Query(
            legs=[Dense([at + 0.25, 0], "a", name="a"), Dense([0, -1], "b", name="b")], window=window, fields=[]
        )

    with ZillizStandIn(milvus_server) as cloud, HybridSearcher(cloud.url(index_name)) as served:
        for queries, mode in (([query(at, 20) for at in range(23)], "native"), ([query(1_500, 1_000)], "native")):
            found = served.search_many(queries)
            assert [hits.ids for hits in found] == [hits.ids for hits in docs.search_many(queries)]
            assert {hits.plan.mode for hits in found} == {mode}
        assert served.search(query(0, 2_100)).plan.code == "window_past_limit"
        assert served.search_legs([query(0, 2_100)])[0]["a"].ids == list(range(2_100))
        assert len(list(served.scan())) == 2_200
        assert Release(cloud.version).number > (2, 5, 21)


def test_throttled_writes_slow_down_and_finish(milvus_server, docs, index_name):
    docs.create(Schema({"label": str}, id_type=int))
    with (
        ZillizStandIn(milvus_server, write_bytes_a_second=50_000) as cloud,
        HybridSearcher(cloud.url(index_name)) as served,
    ):
        assert served.upsert({"id": key, "label": "x" * 100} for key in range(1_001)).written == 1_001
        served.upsert([{"id": -1}])
        assert cloud.throttled > MAX_RETRIES
    assert docs.count() == 1_002


@pytest.mark.parametrize("min_score", [None, 700.5])
def test_matches_go_on_past_the_most_hits_of_a_call(milvus_server, docs, index_name, min_score):
    docs.create(Schema({"terms": SparseField()}, id_type=int))
    docs.upsert({"id": key, "terms": {1 + key % 3: key + 1}} for key in range(2_400))
    expected = sum(key % 3 < 2 and key + 1 >= (min_score or 0) for key in range(2_400))
    with ZillizStandIn(milvus_server) as cloud, HybridSearcher(cloud.url(index_name)) as served:
        assert served.search(legs=[Sparse({1: 1, 2: 1}, min_score=min_score)], total=True).total == expected > 1_024
