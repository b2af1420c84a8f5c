"""`Query.from_dsl`. tests/migration/comparison/test_replay.py holds it to the real engines' answers."""

import pickle
from datetime import UTC, datetime
from random import Random

import pytest

from hybridsearcher import (
    RRF,
    Dense,
    DenseField,
    F,
    Facet,
    InvalidInputError,
    Query,
    Schema,
    ScoreFusion,
    Text,
    TextField,
    UntranslatableError,
)

SCHEMA = Schema(
    {"title": TextField(), "body": TextField(), "v": DenseField(2), "brand": str, "n": int, "at": datetime, "ok": bool}
    | {"tags": list[str]}
)
MATCH, TEXT = {"match": {"title": "red"}}, Text("red", {"title": 1})
KNN, DENSE = {"field": "v", "query_vector": [1, 0], "k": 20}, Dense([1, 0], "v", window=20)
ACME, IS_ACME = {"term": {"brand": "Acme"}}, F("brand") == "Acme"


def text(query, **options):
    return {"query": query}, Query(legs=[Text("red", **options)])


def where(query, condition):
    return {"query": query}, Query(where=condition)


CASES = [
    ({}, Query()),
    text(MATCH, fields={"title": 1}),
    text(
        {"match": {"title": {"query": "red", "operator": "AND", "fuzziness": "auto"}}},
        fields={"title": 1},
        match="all",
        typos=True,
    ),
    text({"match_phrase": {"body": "red"}}, fields={"body": 1}, match="phrase"),
    text({"match_bool_prefix": {"body": "red"}}, fields={"body": 1}, prefix=True),
    text(
        {"multi_match": {"query": "red", "fields": ["title^2", "bod*"]}}, fields={"title": 2, "body": 1}, combine="best"
    ),
    text({"multi_match": {"query": "red", "type": "most_fields"}}),
    text(
        {"bool": {"should": [MATCH, {"match": {"body": {"query": "red", "boost": 3}}}]}}, fields={"title": 1, "body": 3}
    ),
    text({"dis_max": {"queries": [MATCH, {"match": {"body": "red"}}]}}, fields={"title": 1, "body": 1}, combine="best"),
    where({"term": {"brand.keyword": {"value": 5}}}, F("brand") == "5"),
    where({"match": {"ok": "true"}}, F("ok") == True),  # noqa: E712
    where({"term": {"tags": "x"}}, F("tags").isin(["x"])),
    where({"terms": {"n": ["1", 2], "boost": 2}}, F("n").isin([1, 2])),
    where({"range": {"n": {"from": 1, "to": None, "include_lower": False}}}, F("n") > 1),
    where(
        {"range": {"at": {"gte": 1000, "lte": "2024-01-31"}}},
        (F("at") >= datetime.fromtimestamp(1, UTC)) & (F("at") <= "2024-01-31T23:59:59.999999Z"),
    ),
    where(
        {"bool": {"must_not": {"exists": {"field": "n"}}, "filter": {"ids": {"values": [7]}}}},
        F("id").isin(["7"]) & F("n").is_null(),
    ),
    where({"bool": {"should": [ACME, {"prefix": {"brand": "B"}}]}}, IS_ACME | F("brand").startswith("B")),
    where({"bool": {"filter": {"bool": {"filter": ACME, "should": {"term": {"n": 1}}}}}}, IS_ACME),
    (
        {"query": {"bool": {"must": [MATCH, ACME]}}, "size": 5, "from": 5},
        Query(legs=[TEXT], where=IS_ACME, limit=5, offset=5),
    ),
    ({"knn": {**KNN, "filter": ACME}}, Query(legs=[DENSE], where=IS_ACME)),
    ({"query": {"knn": {"v": {"vector": [1, 0], "k": 20, "filter": ACME}}}}, Query(legs=[DENSE], where=IS_ACME)),
    (
        {"query": {"bool": {"must": MATCH, "filter": ACME}}, "knn": {**KNN, "boost": 2}},
        Query(
            legs=[Text("red", {"title": 1}, where=IS_ACME), Dense([1, 0], "v", window=20, weight=2)],
            fusion=ScoreFusion("none"),
        ),
    ),
    ({"query": MATCH, "knn": KNN, "rank": {"rrf": {"rank_constant": 20}}}, Query(legs=[TEXT, DENSE], fusion=RRF(20))),
    (
        {
            "retriever": {
                "rrf": {
                    "retrievers": [{"standard": {"query": MATCH}}, {"knn": KNN}],
                    "rank_window_size": 50,
                    "filter": ACME,
                }
            }
        },
        Query(legs=[TEXT, DENSE], where=IS_ACME, window=50),
    ),
    (
        {
            "query": {"hybrid": {"queries": [MATCH, {"knn": {"v": {"vector": [1, 0], "k": 20}}}]}},
            "search_pipeline": {
                "phase_results_processors": [
                    {
                        "normalization-processor": {
                            "normalization": {"technique": "l2"},
                            "combination": {"technique": "harmonic_mean", "parameters": {"weights": [0.3, 0.7]}},
                        }
                    }
                ]
            },
        },
        Query(
            legs=[Text("red", {"title": 1}, weight=0.3), Dense([1, 0], "v", window=20, weight=0.7)],
            fusion=ScoreFusion.opensearch("l2", "harmonic"),
        ),
    ),
    (
        {"sort": [{"n": "desc"}, "brand"], "_source": ["n"], "track_total_hits": True},
        Query(sort=["-n", "brand"], fields=["n"], total=True),
    ),
    (
        {
            "query": MATCH,
            "post_filter": ACME,
            "aggs": {"b": {"terms": {"field": "brand", "size": 3}}},
            "sort": ["_score"],
        },
        Query(legs=[TEXT], where=IS_ACME, facets=[Facet("brand", 3, where={})]),
    ),
    (
        {"query": MATCH, "collapse": {"field": "brand"}, "highlight": {"fields": {"title": {}}}, "timeout": "500ms"},
        Query(legs=[TEXT], group_by="brand", highlight=["title"], timeout=0.5),
    ),
]


@pytest.mark.parametrize(("body", "expected"), CASES)
def test_a_request_becomes_the_query_that_it_means(body, expected):
    assert Query.from_dsl(body, schema=SCHEMA).to_dict() == expected.to_dict()


def test_without_a_schema_a_term_fits_a_value_or_a_list():
    body = {"query": {"bool": {"must": MATCH, "filter": {"term": {"brand.keyword": "Acme"}}}}}
    assert Query.from_dsl(body) == Query(legs=[TEXT], where=F("brand").isin(["Acme"]))


@pytest.mark.parametrize(
    ("body", "constructs"),
    [
        ({"query": {"function_score": {}}, "rescore": {}}, ["rescore", "function_score"]),
        (
            {"query": {"bool": {"must": MATCH, "filter": [{"geo_distance": {}}, {"nested": {}}]}}},
            ["geo_distance", "nested"],
        ),
        ({"query": {"bool": {"must": MATCH, "should": ACME}}}, ["bool.should that only boosts"]),
        ({"query": {"bool": {"filter": ACME, "should": MATCH}}}, ["bool.should that only boosts"]),
        ({"query": {"bool": {"must": [MATCH, {"match": {"body": "x"}}]}}}, ["bool.must with several searches"]),
        ({"query": {"bool": {"should": [MATCH, ACME]}}}, ["bool.should with a clause that only filters"]),
        ({"query": {"bool": {"should": [ACME, ACME], "minimum_should_match": 2}}}, ["bool.minimum_should_match"]),
        ({"query": {"bool": {"must_not": MATCH}}}, ["match as a filter"]),
        ({"query": {"term": {"title": "red"}}}, ["term on analysed text"]),
        ({"query": {"term": {"brand": {"value": "a", "case_insensitive": True}}}}, ["term.case_insensitive"]),
        ({"query": {"match_phrase": {"title": {"query": "a b", "slop": 2}}}}, ["match_phrase.slop"]),
        ({"query": {"multi_match": {"query": "a", "tie_breaker": 0.3}}}, ["multi_match.tie_breaker"]),
        ({"query": {"range": {"at": {"gte": "now-1d"}}}}, ["range with date math"]),
        (
            {"aggs": {"a": {"avg": {"field": "n"}}}, "sort": [{"_geo_distance": {}}]},
            ["avg aggregation", "sort by _geo_distance"],
        ),
    ],
)
def test_all_that_cannot_be_expressed_is_named(body, constructs):
    with pytest.raises(UntranslatableError, match=constructs[0]) as caught:
        Query.from_dsl(body, schema=SCHEMA)
    assert pickle.loads(pickle.dumps(caught.value)).constructs == constructs


def test_a_damaged_request_raises_only_our_errors():
    draw = Random(0)
    junk = [None, 5, -1, 1e400, "x", "", [], [[]], {}, {"a": 1, "b": 2}, True, [{"x": None}], {"bool": 3}]

    def damaged(value):
        if draw.random() < 0.12:
            return draw.choice(junk)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    refused = 0
    for body, _ in CASES * 150:
        try:
            Query.from_dsl(damaged(body), schema=draw.choice([SCHEMA, None]))
        except (InvalidInputError, UntranslatableError):
            refused += 1
    assert refused > 1000


def test_a_request_that_nests_too_deeply_is_refused():
    query = MATCH
    for _ in range(5000):
        query = {"bool": {"must": query}}
    with pytest.raises(InvalidInputError, match="depth"):
        Query.from_dsl({"query": query})
