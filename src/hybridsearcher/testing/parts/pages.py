"""A results page: totals, facets, sorting, cut-offs, groups, diversity, and pages past the first window."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any

import pytest

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.facets import Facet
from hybridsearcher.query.legs import Dense, Leg, Order, Text
from hybridsearcher.results import Hits
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing import page_reference, reference
from hybridsearcher.testing.checks import about, assert_page
from hybridsearcher.testing.corpus import EVERYTHING, FILTERABLE, random_filter
from hybridsearcher.testing.suite import Kit, Suite

_SINGLE = ["label", "size", "price", "flag", "seen", "meta.owner", "meta.inner.level"]
_COUNTED = [*_SINGLE, "tags", "meta.inner.codes"]
_RANGED = ["size", "price", "seen", "meta.inner.level"]
_MANY = Schema({"body": TextField(), "spot": DenseField(2, "l2"), "brand": str, "stock": int}, int)


class Pages(Suite):
    def test_totals_facets_and_sorted_pages_are_exact(self, kit: Kit) -> None:
        by_id = _by_id(kit.corpus.documents)
        for _ in range(16 * self.rounds):
            query, wheres = _random_page(kit)
            with about(query):
                hits = kit.docs.search(query)
                matches = _matches(kit, kit.docs, query, wheres[None])
                assert hits.total == len(matches)
                assert list(hits.facets) == [facet.field for facet in query.facet_list]
                for facet in query.facet_list:
                    among = _matches(kit, kit.docs, query, wheres[facet.field]) if facet.field in wheres else matches
                    _assert_facet(hits, facet, among)
                if query.is_sorted:
                    ids = page_reference.in_order(matches, query.sort or ())
                    if query.group_by:
                        ids = page_reference.grouped(ids, by_id, query.group_by, query.per_group)
                    assert hits.ids == ids[query.offset : query.offset + query.limit]
                elif not query.group_by:
                    assert hits.ids == kit.docs.search(query.plain()).ids
                assert [hit.fields.get("body") for hit in hits] == [by_id[key]["body"] for key in hits.ids]

    def test_a_scope_holds_for_every_count(self, kit: Kit) -> None:
        view = kit.docs.scoped(F("flag") == True)  # noqa: E712
        own = [document for document in kit.corpus.documents if document.get("flag")]
        facets = [Facet("flag", where={}), Facet("label", 50, where=F("flag") == False), Facet("size", 50)]  # noqa: E712
        for legs in [
            None,
            *([leg] for leg in kit.corpus.finding_all() if kit.has("matches") or isinstance(leg, Dense)),
        ]:
            hits = view.search(legs=legs, window=EVERYTHING, total=True, facets=facets, group_by="flag", per_group=99)
            assert (hits.total, hits.facets["flag"], hits.facets["label"]) == (len(own), {True: len(own)}, {})
            _assert_facet(hits, facets[2], own)
            assert set(hits.ids) <= set(_by_id(own))

    def test_cut_offs_orders_and_groups_combine(self, kit: Kit) -> None:
        by_id, random = _by_id(kit.corpus.documents), kit.random
        for _ in range(8 * self.rounds):
            where = random_filter(random, 1) if random.random() < 0.4 else None
            legs = [_with_cut_off(kit, kit.corpus.random_leg(random)) for _ in range(random.randint(1, 2))]
            [uncut] = kit.docs.search_legs([Query(legs=[replace(leg, min_score=None) for leg in legs], where=where)])
            lists = [_reaching(found, leg) for found, leg in zip(uncut.values(), legs, strict=True)]
            order = Order(random.choice(["", "-"]) + random.choice(_SINGLE), 0.5)
            found = [by_id[key] for key in {key for ids in lists for key in ids}]
            valued = [one for one in found if page_reference.value_of(one, order.field.lstrip("-")) is not None]
            lists.append(page_reference.in_order(valued, [order.field]))
            fused = reference.rrf(lists, [*(1 for _ in legs), order.weight], 60)
            query = Query(legs=[*legs, order], where=where, offset=random.choice([0, 3]), explain=True, fields=[])
            if random.random() < 0.6:
                query = replace(query, group_by=random.choice(_SINGLE), per_group=random.randint(1, 3))
                kept = page_reference.grouped([key for key, _ in fused], by_id, query.group_by or "", query.per_group)
                fused = [hit for hit in fused if hit[0] in kept]
            with about(query):
                hits = kit.docs.search(query)
                assert_page(hits, fused, query)
                ranks = {key: rank for rank, key in enumerate(lists[-1], 1)}
                assert [(hit.ranks or {})["order"] for hit in hits] == list(map(ranks.get, hits.ids))

    def test_diversity_is_maximal_marginal_relevance(self, kit: Kit) -> None:
        vectors = {document["id"]: document["vec"] for document in kit.corpus.documents}
        query = Query(legs=[Text("amber birch"), Dense([1.0, 0.5, 0.25, 2.0], "vec")], window=20, limit=20, fields=[])
        head = [(hit.id, hit.score) for hit in kit.docs.search(query)]
        for diversity in (0.3, 0.8):
            pages = [kit.docs.search(query, diversity=diversity, limit=5, offset=offset).ids for offset in (0, 5)]
            assert pages[0] + pages[1] == page_reference.diverse(head, vectors, diversity)[:10] != list(dict(head))[:10]

    def test_a_page_is_full_while_more_groups_match(self, kit: Kit) -> None:
        labels = {document.get("label") for document in kit.corpus.documents} - {None}
        query = Query(
            legs=kit.corpus.finding_all()[:2], where=~F("label").is_null(), group_by="label", window=3, limit=4
        )
        hits = [hit for offset in range(0, len(labels) + 4, 4) for hit in kit.docs.search(query, offset=offset)]
        assert sorted(hit.fields["label"] for hit in hits) == sorted(labels)  # type: ignore[type-var]

    def test_highlights_mark_the_words_that_matched(self, kit: Kit) -> None:
        by_id = _by_id(kit.corpus.documents)
        options: list[dict[str, Any]] = [{}, {"total": True, "sort": ["size"]}] if kit.has("matches") else [{}]
        for option in options:
            hits = kit.docs.search("Amber kelp", highlight=["body"], fields=["label"], **option)
            assert len(hits) == 10
            for hit in hits:
                marked = re.sub("amber|kelp", r"<mark>\g<0></mark>", by_id[hit.id]["body"])
                assert [snippet.html() for snippet in (hit.highlights or {})["body"]] == [marked]
                assert set(hit.fields) <= {"label"}
        assert [hit.highlights for hit in kit.docs.search(highlight=["body"], limit=1)] == [{"body": []}]

    def test_pages_of_dates_number_lists_and_undeclared_keys(self, kit: Kit) -> None:
        if not all(map(kit.has, ("key_filters", "dates", "number_lists"))):
            pytest.skip("the engine lacks one of these types")
        parents = ["a", "a", "a", "b", 7, 7.0, 2.5, ["a", "b"], None, {"x": 1}, ["a"]]
        schema = Schema({"body": TextField(), "day": date, "sizes": list[int], "meta": dict}, int)
        documents: list[Document] = [
            {
                "id": number,
                "body": "ring" + " fine" * number,
                "day": date(2024, 1 + number % 3, 1),
                "sizes": [number, number + 1, number],
                "meta": {"parent": parent, "a.b": number % 2 == 0},
            }
            for number, parent in enumerate(parents)
        ]
        docs = kit.index("page types", schema, documents)
        months = [date(2024, 2, 1), date(2024, 3, 1)]
        hits = docs.search(facets=["meta.parent", "meta.a.b", "day", Facet("sizes", 2)], sort=["meta.parent"], limit=20)
        assert list(hits.facets["meta.parent"].items()) == [("a", 5), (7, 2), ("b", 2), (2.5, 1)]
        assert hits.facets["meta.a.b"] == {True: 6, False: 5}
        assert hits.facets["day"] == {date(2024, 1, 1): 4, months[0]: 4, months[1]: 3}
        assert hits.facets["sizes"] == {1: 2, 2: 2}
        assert hits.ids == [6, 4, 5, 0, 1, 2, 3, 7, 8, 9, 10]
        ranged = [Facet("meta.parent", ranges=[7]), Facet("sizes", ranges=[2.5]), Facet("day", ranges=months)]
        hits = docs.search(facets=ranged, sort=["-day"], limit=4)
        assert [list(counts.values()) for counts in hits.facets.values()] == [[1, 2], [3, 9], [4, 4, 3]]
        assert hits.ids == [2, 5, 8, 1]
        ranked = docs.search("ring", limit=20).ids  # On several shards, this is not always the shortest first.
        beaten = [key for group in ({0, 1, 2}, {4, 5}) for key in [key for key in ranked if key in group][1:]]
        assert docs.search("ring", group_by="meta.parent", window=2).ids == [key for key in ranked if key not in beaten]

    def test_more_than_ten_thousand_matches(self, kit: Kit) -> None:
        docs, documents = kit.index("many", _MANY, _many_documents()), _many_documents()
        facets = [Facet("brand", 7), Facet("stock", ranges=[10, 4_000])]
        for text in [None, "ring"] if kit.has("matches") else [None]:
            matches = [one for one in documents if one["stock"] > 2 and (text or "") in one["body"]]
            query = Query(text, where=F("stock") > 2, total=True, facets=facets, sort=["-stock"], offset=9_995)
            hits = docs.search(query, timeout=300)
            assert hits.total == len(matches) > 10_000
            assert hits.ids == page_reference.in_order(matches, ["-stock"])[9_995:10_005]
            for facet in facets:
                _assert_facet(hits, facet, matches)

    def test_pages_go_on_and_neither_repeat_nor_skip(self, kit: Kit) -> None:
        docs, documents = kit.index("many", _MANY, _many_documents()), _many_documents()
        query = Query("gold", vector=[0.0, 0.0], where=F("id") < 900, limit=70, fields=[], timeout=300)
        [legs] = docs.search_legs([query])
        matches = {one["id"] for one in documents[:900] if "gold" in one["body"]} | set(legs["dense"].ids)
        hits = [hit for offset in range(0, len(matches) + 70, 70) for hit in docs.search(query, offset=offset)]
        assert len(matches) > 300
        assert sorted(hit.id for hit in hits) == sorted(matches)
        assert all(first.score >= second.score * (1 - 1e-6) for first, second in pairwise(hits))
        last = docs.search("ring", offset=9_990, limit=20, fields=[], timeout=300)
        assert len(set(last.ids)) == 20
        assert all("ring" in documents[int(key)]["body"] for key in last.ids)

    def test_what_cannot_be_counted_or_sorted_is_named(self, kit: Kit) -> None:
        options: list[tuple[str, dict[str, Any]]] = [
            ("body", {"sort": ["body"]}),
            ("tags", {"sort": ["-tags"]}),
            ("vec", {"facets": ["vec"]}),
            ("label", {"facets": [Facet("label", ranges=[1])]}),
            ("absent", {"facets": ["absent"]}),
            ("tags", {"group_by": "tags"}),
            ("label", {"highlight": ["label"]}),
        ]
        for path, option in options:
            with about(option), pytest.raises(InvalidInputError, match=path):
                kit.docs.search(**option)
        if not kit.has("matches"):
            with pytest.raises(UnsupportedError, match="matches"):
                kit.docs.search(legs=[Text("common")], total=True)


@cache
def _many_documents() -> list[Document]:
    random = Random(0)
    return [
        {
            "id": number,
            "body": ("ring" if number % 50 else "pin") + " gold" * (number % 3 == 0) + " fine" * random.randint(0, 6),
            "spot": [random.random(), random.random()],
            "brand": f"b{int(random.paretovariate(0.3)) % 2_000}",
            "stock": random.randint(0, 5_000),
        }
        for number in range(10_400)
    ]


def _by_id(documents: Sequence[Document]) -> dict[Any, Document]:
    return {document["id"]: document for document in documents}


def _random_page(kit: Kit) -> tuple[Query, dict[str | None, Any]]:
    """A query, with its filter under None and each facet's own under its field."""
    random = kit.random
    legs = [_with_cut_off(kit, kit.corpus.random_leg(random)) for _ in range(random.choice([0, 1, 1, 2, 2, 3]))]
    legs = [leg for leg in legs if kit.has("matches") or isinstance(leg, Dense)]
    legs = [replace(leg, where=random_filter(random, 0)) if random.random() < 0.15 else leg for leg in legs]
    wheres: dict[str | None, Any] = {None: random_filter(random, 1) if random.random() < 0.5 else None}
    facets = []
    for path in random.sample(_COUNTED, 3):
        if random.random() < 0.2:
            wheres[path] = random.choice([{}, random_filter(random, 1)])
        ranged = path in _RANGED and random.random() < 0.5
        ranges = sorted(set(random.sample(FILTERABLE[path][0], 3))) if ranged else None
        facets.append(Facet(path, random.choice([1, 3, 50]), ranges, wheres.get(path)))
    sort = [random.choice(["", "-"]) + path for path in random.sample([*_SINGLE, "id"], random.choice([0, 0, 1, 1, 2]))]
    groups: dict[str, Any] = {"group_by": random.choice(_SINGLE), "per_group": 2} if random.random() < 0.25 else {}
    page: dict[str, Any] = {"limit": random.choice([3, 10]), "offset": random.choice([0, 0, 4]), "window": 12}
    return Query(legs=legs, where=wheres[None], total=True, facets=facets, sort=sort, **groups, **page), wheres


def _with_cut_off(kit: Kit, leg: Leg) -> Leg:
    """Sometimes with a `min_score`, which lies well between two of the leg's scores."""
    if kit.random.random() > 0.3:
        return leg
    [found] = kit.docs.search_legs([Query(legs=[leg], window=EVERYTHING)])[0].values()
    gaps = [(high + low) / 2 for high, low in pairwise(found.scores or ()) if high - low > 0.01]
    return replace(leg, min_score=kit.random.choice(gaps)) if gaps else leg


def _reaching(found: Any, leg: Leg) -> list[Any]:
    return [
        key
        for key, score in zip(found.ids, found.scores, strict=True)
        if leg.min_score is None or score >= leg.min_score
    ]


def _matches(kit: Kit, docs: HybridSearcher, query: Query, where: Mapping[str, Any] | None) -> list[Document]:
    """From the legs with no cut-off, which other parts of the kit check."""
    ids = set(reference.passing(where, kit.corpus.documents))
    if query.legs:
        whole = [
            replace(leg, min_score=None, window=None if isinstance(leg, Dense) else EVERYTHING) for leg in query.legs
        ]
        [found] = docs.search_legs([Query(legs=whole, where=where, window=query.window)])
        ids &= {key for ranked, leg in zip(found.values(), query.legs, strict=True) for key in _reaching(ranked, leg)}
    return [document for document in kit.corpus.documents if document["id"] in ids]


def _assert_facet(hits: Hits, facet: Facet, matches: Sequence[Document]) -> None:
    expected = page_reference.facet(matches, facet.field, facet.limit, facet.ranges)
    counts = hits.facets[facet.field]
    assert list(counts.items()) == expected, facet
    assert list(map(type, counts)) == [type(value) for value, _ in expected], facet
