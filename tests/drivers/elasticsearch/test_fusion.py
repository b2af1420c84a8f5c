"""When Elasticsearch fuses, and why not. The retrievers are a stand-in in front of a real server."""

import pytest

from hybridsearcher import RRF, AuthError, Dense, HybridSearcher, ScoreFusion, Text, UnsupportedError
from tests.drivers.lucene.plans import DENSE, SCHEMA, TEXT, code, made
from tests.standins.fusion import ElasticsearchFusionStandIn

WEIGHTED = (TEXT, Dense([-1, 0], weight=3))
LINEAR = {norm: ScoreFusion.elasticsearch(norm) for norm in ("none", "min_max", "l2")}


@pytest.fixture
def docs(elasticsearch, index_name):
    with made(elasticsearch, index_name, shards=2, mappings={"properties": {"body": {"analyzer": "simple"}}}) as docs:
        yield docs


@pytest.fixture
def stand_in(elasticsearch, docs):
    with ElasticsearchFusionStandIn(elasticsearch) as stand_in:
        yield stand_in


def natively(url):
    with HybridSearcher(url) as docs:
        codes = {name: code(docs, WEIGHTED, fusion=fusion) for name, fusion in LINEAR.items()}
        codes |= {"rrf": code(docs, fusion=RRF(20)), "weights": code(docs, WEIGHTED)}
    return {name for name, found in codes.items() if found == "native"}


@pytest.mark.parametrize(
    ("version", "known", "probed"),
    [
        ("8.14.0", set(), set()),
        ("8.15.0", set(), set()),
        ("8.16.0", {"rrf"}, set()),
        ("8.18.0", {"rrf", "none"}, {"rrf", "none"}),
        ("8.19.0", {"rrf", "none", "min_max"}, {"rrf", "none"}),
        ("9.0.0", {"rrf", "none"}, {"rrf", "none"}),
        ("9.1.0", {"rrf", *LINEAR}, {"rrf", "none"}),
        ("9.2.0", {"rrf", "weights", *LINEAR}, {"rrf", "weights", *LINEAR}),
    ],
)
def test_version_rules_with_and_without_cluster_privileges(stand_in, index_name, version, known, probed):
    stand_in.version = version
    assert natively(stand_in.url(index_name)) == known
    stand_in.forbid_next(("", "http"), times=2)
    assert natively(stand_in.url(index_name)) == probed


def test_each_search_that_cannot_be_fused_exactly_says_why(stand_in, index_name):
    with HybridSearcher(stand_in.url(index_name)) as docs:
        assert code(docs, [TEXT, Dense([1, 0], window=1)]) == "native"
        assert code(docs, [Text("pear", window=1), DENSE]) == "per_leg_windows"
        assert {code(docs, fusion=RRF(k)) for k in (0, 1.5)} == {"rank_constant"}
        assert code(docs, [TEXT, Dense([1, 0], weight=1e30)]) == "weights"
        assert code(docs, fusion=ScoreFusion.opensearch()) == "no_native_fusion"
        assert code(docs, [TEXT, Dense([1, 0], exact=True)]) in ("native", "no_scripts")
        # Text finds a and the vector b, and the engine would keep only one of them.
        beyond = docs.search(legs=[Text("pear pear"), Dense([-1, 0])], window=1, limit=1, offset=1)
        assert (beyond.ids, beyond.plan.code) == (["b"], "fused_list_cut")


def test_a_refusal_is_known_before_the_first_search(stand_in, docs, index_name):
    assert docs.describe().fusions["rrf"].code == code(docs)
    stand_in.licence = "basic"
    with HybridSearcher(stand_in.url(index_name)) as basic:
        assert basic.describe().fusions["rrf"].code == code(basic) == "licence"
    assert sum(b'"rrf"' in request.data for request in stand_in.requests) == 1


def test_a_licence_that_lapses_is_a_fallback_but_a_missing_privilege_is_not(stand_in, index_name):
    with HybridSearcher(stand_in.url(index_name)) as docs:
        assert code(docs) == "native"
        stand_in.forbid_next("_search")
        with pytest.raises(AuthError):
            docs.search(legs=[TEXT, DENSE])
        stand_in.licence = "basic"
        stand_in.requests.clear()
        assert [docs.search(legs=[TEXT, DENSE]).plan.code for _ in range(3)] == ["licence"] * 3
        assert sum(b'"rrf"' in request.data for request in stand_in.requests) == 1
        with pytest.raises(UnsupportedError, match="licence"):
            docs.search(legs=[TEXT, DENSE], mode="native")


def test_a_basic_licence_is_named_and_is_not_mistaken_for_a_missing_privilege(stand_in, index_name):
    stand_in.licence = "basic"
    with HybridSearcher(stand_in.url(index_name)) as docs:
        plan = docs.search(legs=[TEXT, DENSE]).plan
        assert (plan.mode, plan.code) == ("client", "licence")
        assert "licence does not cover fusion" in plan.reason
        assert "Reciprocal Rank Fusion" in plan.reason
        with pytest.raises(UnsupportedError, match="licence does not cover fusion"):
            docs.search(legs=[TEXT, DENSE], mode="native")
        stand_in.forbid_next("_msearch")
        with pytest.raises(AuthError, match="lacks a privilege"):
            docs.search(legs=[TEXT, DENSE])


def test_9_2_is_asked_for_the_vectors_that_it_would_leave_out(stand_in, index_name):
    with HybridSearcher(stand_in.url(index_name)) as docs:
        assert docs.get(["a"])[0]["spot"] == [1, 0]
    assert stand_in.requests[-1].body["_source"] == {"exclude_vectors": False}
    with HybridSearcher(stand_in.url(f"{index_name}_new")) as new:
        new.create(SCHEMA)
        new.drop()
    assert stand_in.seen(f"{index_name}_new")[0].body["settings"]["index.mapping.exclude_source_vectors"] is False


def test_our_terms_on_several_shards_are_fused_on_the_client(elasticsearch, index_name):
    with made(elasticsearch, index_name, shards=2), ElasticsearchFusionStandIn(elasticsearch) as stand_in:
        assert code(stand_in.url(index_name)) == "several_shards"
