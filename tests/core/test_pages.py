"""The options of a results page as values, and the requests that they cost."""

import json
from datetime import UTC, datetime

import pytest

from hybridsearcher import (
    DenseField,
    F,
    Facet,
    HybridSearcher,
    InvalidInputError,
    Order,
    Query,
    Ranked,
    Schema,
    ScoreFusion,
    Snippet,
    Text,
    TextField,
    UnsupportedError,
)
from hybridsearcher.drivers import BASIC_CAPABILITIES, Summary
from tests.core.scripted import Script, ScriptedDriver, ask

MAY = datetime(2024, 5, 1, tzinfo=UTC)
FUSED = Ranked(["b", "a", "c"], [1 / 62 + 1 / 61, 1 / 61, 1 / 62])


@pytest.fixture(scope="module")
def docs():
    with HybridSearcher("memory://") as docs:
        docs.create(Schema({"body": TextField(), "v": DenseField(2), "n": int, "at": datetime, "meta": dict}, int))
        docs.upsert(
            {
                "id": n,
                "body": "ring" + " x" * (n % 9),
                "v": [1, n / 50],
                "n": n % 40,
                "at": MAY,
                "meta": {"m": [1, True][n % 2]},
            }
            for n in range(400)
        )
        yield docs


@pytest.fixture
def summarizing(monkeypatch):
    monkeypatch.setattr(ScriptedDriver, "capabilities", BASIC_CAPABILITIES | {"matches"})
    monkeypatch.setattr(ScriptedDriver, "summarize", lambda self, index, requests: ask("summarize", requests))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"offset": 10_001}, "offset is 10,001, past the limit of 10,000"),
        ({"offset": 10_001, "window": 5, "sort": ["n"]}, "past the limit"),
        ({"facets": "n"}, "facets must be a list"),
        ({"facets": ["n", Facet("n", 3)]}, "Two facets count 'n'"),
        ({"facets": [f"f{number}" for number in range(33)]}, "number of facets"),
        ({"facets": [Facet("n", ranges=[5, 5])]}, "must rise"),
        ({"facets": [Facet("n", ranges=["5"])]}, "must be numbers"),
        ({"facets": [Facet("at", ranges=[5])]}, "'at'"),
        ({"facets": ["meta.m"]}, "both bools and the numbers"),
        ({"sort": "n"}, "sort must be a list"),
        ({"sort": ["n"], "diversity": 0.5}, "cannot go with sort"),
        ({"sort": ["n"], "rerank": len}, "cannot go with sort"),
        ({"per_group": 2}, "needs group_by"),
        ({"diversity": 1.5}, "from 0 to 1"),
        ({"min_similarity": 0.5}, "this search has none"),
        ({"legs": [Order("body")]}, "order by the text field 'body'"),
    ],
)
def test_bad_options_are_named(docs, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        docs.search("ring", **options)


def test_a_page_has_a_json_form_both_ways(docs):
    facets = ["n", Facet("at", ranges=[MAY], where={})]
    query = Query("ring", legs=[Order("-n", 0.5)], where=F("n") == 3, total=True, facets=facets, highlight=["body"])
    again = Query.from_dict(json.loads(json.dumps(query.to_dict())))
    assert again == query
    page = json.loads(json.dumps(docs.search(again, limit=1).to_dict()))
    ranges = [
        {"from": None, "to": "2024-05-01T00:00:00Z", "count": 0},
        {"from": "2024-05-01T00:00:00Z", "to": None, "count": 400},
    ]
    assert (page["total"], page["facets"]) == (10, {"n": [{"value": 3, "count": 10}], "at": ranges})
    assert page["hits"][0]["highlights"]["body"][0]["spans"] == [[0, 4]]


def test_a_snippet_escapes_what_it_marks_and_what_it_does_not():
    assert Snippet('<b a="1">&', ((0, 2), (9, 10))).html() == "<mark>&lt;b</mark> a=&quot;1&quot;&gt;<mark>&amp;</mark>"


def test_pages_of_vectors_go_on_in_order_and_end_with_a_given_window(docs):
    assert docs.search(vector=[1, 0], offset=95, limit=10).ids == list(range(95, 105))
    assert docs.search(vector=[1, 0], offset=95, limit=10, window=100).ids == list(range(95, 100))
    [hit] = docs.search(vector=[1, 0], offset=250, limit=1, explain=True)
    assert hit.ranks == {"dense": 251}


def test_rerank_comes_before_groups_and_deep_pages_follow_it(docs):
    query = Query("ring", vector=[1, 0], rerank=lambda _, hits: [hit.id for hit in hits], rerank_depth=20, fields=["n"])
    head = sorted(docs.search("ring", vector=[1, 0], limit=20).ids, reverse=True)
    assert docs.search(query, group_by="meta.m", limit=5).ids == [head[0], next(n for n in head if (n - head[0]) % 2)]
    assert sorted(key for at in range(0, 400, 50) for key in docs.search(query, offset=at, limit=50).ids) == [
        *range(400)
    ]


def test_an_order_gives_score_fusion_its_values(docs):
    hits = docs.search(legs=[Text("ring"), Order("-n", 100)], fusion=ScoreFusion(), explain=True, limit=1)
    assert (hits[0].fields["n"], hits[0].leg_scores["order"], hits.plan.code) == (39, 39.0, "order_leg")


def test_a_whole_page_keeps_native_fusion_and_takes_two_requests(connect, summarizing):
    def summarize(requests):
        [request] = requests
        assert ([leg.name for leg in request.matches.legs], request.matches.ids) == (["text"], ["b", "a", "c"])
        return [Summary(7, [[("red", 7)]], documents=[{"id": key, "body": "x y"} for key in request.page])]

    script = Script(native=True, replies={"fused": FUSED, "summarize": summarize})
    hits = connect(script).search("x", vector=[1, 0], total=True, facets=["team"], highlight=["body"], limit=2)
    assert (hits.ids, hits.total, hits.facets, hits.plan.mode) == (["b", "a"], 7, {"team": {"red": 7}}, "native")
    assert hits[1].highlights["body"][0].html() == "<mark>x</mark> y"
    assert [request.name for request in script.sent] == ["inspect", "fused", "summarize"]


def test_a_sorted_search_does_not_rank_its_text(connect, summarizing):
    script = Script(replies={"summarize": [Summary(ids=["c", "a"])]})
    assert connect(script).search("x", vector=[1, 0], sort=["team"], fields=[]).ids == ["c", "a"]
    assert [request.name for request in script.sent] == ["inspect", "dense", "summarize"]


def test_an_older_driver_cuts_legs_and_refuses_a_total_before_any_request(connect):
    script = Script(native=True)
    docs = connect(script)
    with pytest.raises(UnsupportedError, match="A total needs the capability 'matches'"):
        docs.search("x", total=True)
    assert [request.name for request in script.sent] == ["inspect"]
    hits = docs.search("x", vector=[1, 0], min_similarity=0.6)
    assert (hits.ids, hits.plan.code) == (["b", "a"], "min_score")
