"""Filters, totals, facets, other orders, and logs of requests, between two embedded indexes."""

import json

import pytest

from hybridsearcher import F, InvalidInputError, Order, Query, UnsupportedError
from hybridsearcher.migration import compare
from tests.migration.samples import document, filled

RED = F("team") == "red"
JAM = {"query": {"match": {"body": "jam"}}}


@pytest.fixture(scope="module")
def docs():
    return filled(30)


@pytest.mark.parametrize("scoped", ["old", "new"])
def test_the_filter_of_a_scoped_view_is_named_and_blamed(scoped, docs):
    sides = {"old": docs, "new": docs, scoped: docs.scoped(F("team") == "red")}
    result = compare(sides["old"], sides["new"], ["jam", "music"])
    assert result.differences == [f"The filter of scoped() is set on the {scoped} side only."]
    assert (result.ok, result.blame, "red" in result.verdict.split()) == (False, "filter", False)


@pytest.mark.parametrize(("old", "new"), [(RED, None), (None, RED), (RED, ~RED)])
def test_a_changed_filter_is_blamed_and_no_leg(old, new, docs):
    queries = [Query("jam", vector=document(n)["embedding"], where=old) for n in range(3)]
    assert list(compare(docs, docs, queries, new_settings={"where": new}).causes) == ["filter"]


def test_changed_totals_and_facets_are_reported(docs):
    new = filled(30)
    new.upsert([document(28, team="green"), document(31)])
    queries = {"counts": Query("jam", total=True, facets=["team"], limit=2), "same": Query("pears", total=True)}
    result = compare(docs, new, queries, k=2)
    assert result.counts == {"queries": 2, "totals_changed": 1, "facets_changed": 1}
    assert "totals or facets changed" in result.headline
    assert set(result.worst[0].counts) == {
        (None, None, 10, 11),
        ("team", "red", 5, 4),
        ("team", "blue", 5, 6),
        ("team", "green", None, 1),
    }
    assert "The total went from 10 to 11." in json.dumps(result.to_dict())


@pytest.mark.parametrize(
    "query",
    [
        Query(sort=["-year"]),
        Query("jam", sort=["-year"]),
        Query("note", group_by="year"),
        Query("jam", legs=[Order("-year")]),
    ],
)
def test_other_orders_are_compared_without_blaming_the_fusion(query, docs):
    assert compare(docs, docs, [query]).causes == {}
    new = filled(30)
    new.upsert(document(n, year=3000 + n % 2) for n in range(8))
    result = compare(docs, new, [query])
    assert result.causes and not {"fusion", "ties"} & result.causes.keys()


def test_a_log_counts_what_it_could_not_replay_and_does_not_pass_on_the_rest(docs, tmp_path):
    log = [
        JAM,
        {"query": {"geo_distance": {}}},
        {"id": "routed", "routing": "a", "body": JAM},
        {"query": {"term": {"x": 1}}},
        {**JAM, "rescore": {}, "post_filter": {"geo_distance": {}}},
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    result = compare(docs, docs, path)
    assert (result.status, list(result.skipped), [query.text for query in result.queries]) == (
        "inconclusive",
        ["2", "routed", "4", "5"],
        ["jam"],
    )
    assert {"geo_distance": 2, "rescore": 1, "the routing parameter": 1}.items() <= result.unexpressed.items()
    assert "Unknown field 'x'" in result.skipped["4"][0]
    accepted = compare(docs, docs, log, max_skipped=0.8)
    assert (
        accepted.ok and "not every request was replayed" in accepted.headline and "geo_distance" in accepted.to_html()
    )
    with pytest.raises(UnsupportedError, match=r"None of the 1 requests.*geo_distance \(1\)"):
        compare(docs, docs, log[1:2])


@pytest.mark.parametrize("line", ['{"query": ', "[1]", '{"query": {"match": 5}}', '{"body": 5}', '{"size": "many"}'])
def test_a_malformed_line_is_named_by_its_number(line, docs, tmp_path):
    (path := tmp_path / "log.jsonl").write_text(f"{json.dumps(JAM)}\n\n{line}\n")
    with pytest.raises(InvalidInputError, match=r"log\.jsonl, line 3"):
        compare(docs, docs, path)
