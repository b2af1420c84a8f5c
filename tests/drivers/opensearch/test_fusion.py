"""When OpenSearch fuses, and why not. 2.19 is a real server; 3.x's plugin is a stand-in in front of a real 3.5."""

import pytest

from hybridsearcher import (
    RRF,
    Condorcet,
    Dense,
    DenseField,
    EngineUnavailableError,
    HybridSearcher,
    Query,
    Schema,
    ScoreFusion,
    Sparse,
    Text,
    TextField,
)
from tests.drivers.lucene.plans import DENSE, SCHEMA, TEXT, code, made
from tests.standins.fusion import OpenSearchFusionStandIn
from tests.standins.fusion.proxy import Proxy


@pytest.fixture
def docs(opensearch2, index_name):
    with made(opensearch2, index_name) as docs:
        yield docs


@pytest.fixture
def on_3(opensearch3, index_name):
    with made(opensearch3, index_name) as docs:
        yield docs


def test_each_search_that_2_19_cannot_fuse_exactly_says_why(docs):
    words = " ".join(f"w{n}" for n in range(600))
    assert code(docs) == code(docs, [Text("pear", weight=3), Dense([1, 0], weight=3, exact=True)]) == "native"
    assert code(docs, [TEXT, Dense([1, 0], weight=3)], fusion=ScoreFusion.opensearch("l2", "harmonic")) == "native"
    assert code(docs, [TEXT, Dense([1, 0], weight=3)]) == "weights"
    assert code(docs, [TEXT, Dense([1, 0], window=1)]) == "per_leg_windows"
    assert code(docs, [Text("pear", name=str(n)) for n in range(6)]) == "too_many_legs"
    assert code(docs, [Text(f"pear {words}", name=name) for name in "xy"]) == "too_many_clauses"
    assert code(docs, [TEXT, Sparse({1: 1e-37})]) == "zero_scores"
    assert {code(docs, fusion=RRF(k)) for k in (0, 1.5, 10_001)} == {"rank_constant"}
    assert code(docs, window=6_000) == "result_window"
    assert code(docs, fusion=ScoreFusion.opensearch("z_score")) == "old_version"
    assert code(docs, fusion=Condorcet()) == code(docs, fusion=ScoreFusion()) == "no_native_fusion"


def test_the_opposite_vector_keeps_its_rank(docs):
    hits = docs.search(legs=[Text("nothing"), DENSE], mode="native")
    assert [(hit.id, hit.score) for hit in hits] == [("a", pytest.approx(1 / 61)), ("b", pytest.approx(1 / 62))]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shards": 2}, "several_shards"),
        ({"settings": {"search.concurrent_segment_search.mode": "auto"}}, "concurrent_segments"),
        ({"settings": {"search.concurrent_segment_search.mode": None}}, "native"),
    ],
)
def test_index_settings(opensearch2, index_name, options, expected):
    with made(opensearch2, index_name, **options) as docs:
        assert code(docs) == expected


def test_aliases(opensearch2, docs, index_name):
    aliases = {"plain": {}, "filtered": {"filter": {"term": {"_hs_id": "b"}}}}
    for alias, body in aliases.items():
        opensearch2.call("PUT", f"/{index_name}/_alias/{index_name}_{alias}", body)
    assert [code(opensearch2.url(f"{index_name}_{alias}")) for alias in aliases] == ["native", "filtered_alias"]


@pytest.mark.parametrize(
    ("forbidden", "expected"),
    [(("", "http"), "unknown_version"), (("settings",), "native"), (None, "unreadable_settings")],
)
def test_a_login_without_privileges(opensearch2, docs, index_name, forbidden, expected):
    with Proxy(opensearch2) as proxy, HybridSearcher(proxy.url(index_name), schema=SCHEMA) as limited:
        proxy.forbid_next(forbidden or index_name, times=9)
        assert code(limited) == expected


def test_a_default_pipeline_changes_neither_side(opensearch2, docs, index_name):
    hide_all = {"request_processors": [{"filter_query": {"query": {"match_none": {}}}}]}
    if opensearch2.request("PUT", f"/_search/pipeline/{index_name}", hide_all)[0] != 200:
        pytest.skip("this server has no filter_query processor")
    try:
        opensearch2.call("PUT", f"/{index_name}/_settings", {"index.search.default_pipeline": index_name})
        with HybridSearcher(opensearch2.url(index_name)) as piped:
            assert (code(piped), piped.count(), len(piped.search("pear"))) == ("native", 2, 2)
    finally:
        opensearch2.call("DELETE", f"/_search/pipeline/{index_name}")


def test_legs_that_come_back_unfused_are_an_error(opensearch2, docs, index_name):
    with Proxy(opensearch2) as proxy, HybridSearcher(proxy.url(index_name)) as behind:
        behind.describe()
        proxy.edit_next("_search", lambda reply: reply["hits"]["hits"][0].update(_score=-9549512000.0))
        with pytest.raises(EngineUnavailableError, match="without fusing"):
            behind.search(legs=[TEXT, DENSE])


def test_verify_catches_a_server_that_ignores_k(opensearch2, docs, index_name):
    query = Query(legs=[TEXT, DENSE], fusion=RRF(20))
    assert docs.verify([query]).ok
    # Told that it is 3.5, the driver puts k where the real 2.19 ignores it.
    with Proxy(opensearch2) as proxy, HybridSearcher(proxy.url(index_name)) as misled:
        proxy.edit_next("", lambda reply: reply["version"].update(number="3.5.0"))
        assert misled.verify([query]).status == "failed"


def test_a_missing_plugin_is_known_before_the_first_search(opensearch3, on_3):
    if "neural-search" in opensearch3.call("GET", "/_cat/plugins"):
        pytest.skip("this server has the plugin")
    assert on_3.describe().fusions["rrf"].code == code(on_3) == "no_fusion_module"


@pytest.mark.parametrize(
    ("version", "plain", "weighted"),
    [("3.0.0", "native", "weights"), ("3.3.0", "lossy_version", "lossy_version"), ("3.5.0", "native", "native")],
)
def test_version_rules_on_the_stand_in(opensearch3, on_3, index_name, version, plain, weighted):
    with OpenSearchFusionStandIn(opensearch3, version=version) as stand_in:
        url = stand_in.url(index_name)
        assert code(url, fusion=RRF(20)) == plain
        assert code(url, [Text("pear", weight=0), Dense([-1, 0], weight=3)], fusion=RRF(20)) == weighted


def test_concurrent_search_is_the_default_of_3_x(opensearch3, index_name):
    unset = {"search.concurrent_segment_search.mode": None}
    with made(opensearch3, index_name, settings=unset), OpenSearchFusionStandIn(opensearch3) as stand_in:
        assert code(stand_in.url(index_name)) == "concurrent_segments"


@pytest.mark.parametrize(
    ("on_index", "on_cluster", "expected"),
    [
        ({"enabled": False}, {"mode": "all"}, "concurrent_segments"),
        ({"enabled": True}, {"mode": "none"}, "native"),
        ({"enabled": False}, {"enabled": "true"}, "native"),
        ({"mode": "none"}, {"mode": "all"}, "native"),
        ({}, {"enabled": "false"}, "native"),
    ],
)
def test_concurrency_settings_rank_as_on_the_server(opensearch3, index_name, on_index, on_cluster, expected):
    settings = {"search": {"concurrent_segment_search": {"mode": None} | on_index}}
    with made(opensearch3, index_name, settings=settings), OpenSearchFusionStandIn(opensearch3) as stand_in:
        chosen = {"search": {"concurrent_segment_search": on_cluster}}
        stand_in.edit_next("settings", lambda reply: reply.update(persistent=chosen))
        assert code(stand_in.url(index_name)) == expected


def test_equal_scores_stay_native_while_the_engine_has_them_in_the_order_of_their_ids(opensearch2, index_name):
    def plans(docs, times):
        found = docs.search_many([Query("pear", vector=[0, 1])] * times)
        return {hits.plan.code for hits in found}

    with HybridSearcher(opensearch2.url(index_name)) as docs, HybridSearcher(opensearch2.url(index_name)) as other:
        docs.create(Schema({"body": TextField(), "spot": DenseField(2, "l2")}))
        docs.upsert({"id": key, "body": "pear", "spot": [at, 1]} for at, key in enumerate("bcd"))
        assert (plans(docs, 100), plans(docs, 1), plans(other, 1)) == ({"native"}, {"tied_scores"}, {"native"})
        docs.upsert([{"id": "a", "body": "pear", "spot": [9, 1]}])
        assert plans(other, 1) == {"tied_scores"}
        docs.drop()


def test_a_large_index_without_vectors_is_counted_too(opensearch2, index_name, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.opensearch.fusion.LARGE_INDEX", 1)
    with HybridSearcher(opensearch2.url(index_name)) as docs, HybridSearcher(opensearch2.url(index_name)) as other:
        docs.create(Schema({"body": TextField()}))
        docs.upsert([{"id": "a", "body": "pear jam"}])
        assert other.search(legs=[Text("pear", name="one"), Text("jam", name="two")]).plan.code == "client_is_faster"
        docs.drop()


def test_a_large_index_on_2_19_is_fused_on_the_client_unless_native_is_asked_for(
    opensearch2, docs, index_name, monkeypatch
):
    monkeypatch.setattr("hybridsearcher.drivers.opensearch.fusion.LARGE_INDEX", 3)
    assert code(docs) == "native"
    docs.upsert([{"id": "c", "body": "plum", "spot": [0, 1], "terms": {1: 1.0}}])
    with HybridSearcher(opensearch2.url(index_name)) as other:
        for searcher in (docs, other):
            auto, native = (searcher.search(legs=[TEXT, DENSE], mode=mode) for mode in ("auto", "native"))
            assert (auto.plan.code, native.plan.code, auto.ids) == ("client_is_faster", "native", native.ids)
            assert searcher.verify([Query(legs=[TEXT, DENSE])]).checked == 1
