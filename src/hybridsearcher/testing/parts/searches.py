"""The rest of a search: fields, explanations, rankings, scopes, translation and sharing a searcher."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Ranking, Text
from hybridsearcher.schema import DenseField, Schema, TextField
from hybridsearcher.testing.checks import REFUSALS, TIED, assert_same_documents, in_each_mode
from hybridsearcher.testing.corpus import EVERYTHING, SIZE, random_filter
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of


class _Lengths:
    """An embedder that places a text by its length."""

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        return [float(len(text)), 1.0]


class Searches(Suite):
    def test_hits_carry_everything_but_vectors(self, kit: Kit) -> None:
        schema, query = kit.corpus.schema, Query(legs=kit.corpus.finding_all(), window=EVERYTHING, limit=SIZE)
        expected = [{name: doc[name] for name in doc if name not in schema.vectors} for doc in kit.corpus.documents]
        for hits in in_each_mode(kit, kit.docs, query):
            assert_same_documents(schema, ({"id": hit.id, **hit.fields} for hit in hits), expected)
            assert hits[0].ranks is None and hits[0].leg_scores is None

    def test_fields_choose_vectors_and_paths_in_objects(self, kit: Kit) -> None:
        docs = kit.empty()
        meta = {"owner": "me", "note": [1], "inner": {"level": 2, "codes": ["x"]}}
        docs.upsert([kit.corpus.bare("a", {"body": "word", "size": 1, "meta": meta})])
        choices: list[tuple[list[str], dict[str, Any]]] = [
            ([], {}),
            (["spot", "label"], {"spot": [1.0, 0.0, 0.0]}),
            (["meta"], {"meta": meta}),
            (["meta.inner.level", "size"], {"size": 1, "meta": {"inner": {"level": 2}}}),
            (["meta.note"], {"meta": {"note": [1]}}),
        ]
        for fields, expected in choices:
            assert docs.search(legs=[Text("word"), Dense([0, 0, 0], "spot")], fields=fields)[0].fields == expected
        with pytest.raises(REFUSALS, match="siez"):
            docs.search("word", fields=["siez"])

    def test_explain_gives_each_legs_rank_and_score(self, kit: Kit) -> None:
        legs: list[Leg] = [Text("amber"), Dense([0.3, 0.1, -0.7], "spot", weight=2)]
        [found] = kit.docs.search_legs([Query(legs=legs, window=20)])
        hits = kit.docs.search(legs=legs, window=20, explain=True)
        assert hits.ids == kit.docs.search(legs=legs, window=20).ids
        for hit in hits:
            ranks = {name: leg.ids.index(hit.id) + 1 if hit.id in leg.ids else None for name, leg in found.items()}
            scores = {
                name: dict(zip(leg.ids, leg.scores or (), strict=True)).get(hit.id) for name, leg in found.items()
            }
            assert hit.ranks == ranks
            assert hit.leg_scores == pytest.approx(scores)

    def test_a_ranking_drops_ids_before_it_ranks(self, kit: Kit) -> None:
        first, second, outside = ids_of(kit.corpus.documents)[:3]
        ids, text = ["absent", outside, second, first], Text("common", where=F("id") == first)
        for only_found, expected in ((False, {first: 2, second: 1}), (True, {first: 1})):
            legs: list[Leg] = [text, Ranking(ids, only_found=only_found)]
            hits = kit.docs.search(legs=legs, where=F("id") != outside, explain=True)
            assert {hit.id: (hit.ranks or {})["ranking"] for hit in hits} == expected

    def test_rerank_reorders_the_head_before_paging(self, kit: Kit) -> None:
        query = Query("amber", legs=[Dense([0.3, 0.1, -0.7], "spot")], limit=8)
        fused = kit.docs.search(query).ids
        hits = kit.docs.search(query, rerank=lambda _, head: range(len(head)), rerank_depth=5, offset=2, limit=5)
        assert hits.ids == [*fused[2::-1], *fused[5:7]]

    def test_a_scope_holds_for_every_read(self, kit: Kit) -> None:
        outer, inner = {"size": {"$gte": 0}}, {"meta.owner": {"$ne": "a"}}
        docs, everyone = kit.docs.scoped(outer).scoped(inner), ids_of(kit.corpus.documents)
        inside = passing(outer | inner, kit.corpus.documents)
        assert docs.count() == len(inside)
        assert ids_of(docs.scan()) == ids_of(docs.get(everyone)) == inside
        assert docs.search(legs=[Ranking(everyone)], limit=EVERYTHING).ids == inside
        anything = (F("size") < 0) | ~(F("size") < 0)
        query = Query(legs=kit.corpus.finding_all(), where=anything, window=EVERYTHING, limit=SIZE)
        assert [sorted(hits.ids) for hits in in_each_mode(kit, docs, query)] == [inside, inside]

    def test_a_scope_cannot_change_what_is_outside_it(self, kit: Kit) -> None:
        docs = kit.empty()
        docs.upsert(kit.corpus.bare(key, {"label": key[0]}) for key in ("a1", "a2", "b1", "b2"))
        tenant = docs.scoped(F("label") == "a")
        refused: list[Callable[[], Any]] = [
            lambda: tenant.upsert([kit.corpus.bare("b1", {"label": "a"})]),
            lambda: tenant.create(kit.corpus.schema),
            lambda: docs.scoped({}),
            tenant.drop,
        ]
        for call in refused:
            with pytest.raises(REFUSALS):
                call()
        tenant.delete(["a1", "b1"])
        assert ids_of(docs.scan()) == ["a2", "b1", "b2"]
        tenant.delete(where=F("size").is_null())
        assert ids_of(docs.scan()) == ["b1", "b2"]

    def test_translate_shows_the_plan_and_the_requests(self, kit: Kit) -> None:
        legs: list[Leg] = [Text("juniper"), Dense([0, 0, 0], "spot")]
        for mode in ("auto", "client"):
            plan = kit.docs.search(legs=legs, where=F("label") != "marker", mode=mode).plan
            translation = kit.docs.translate(legs=legs, where=F("label") != "marker", mode=mode)
            assert translation.plan == plan
            shown = json.dumps(translation.to_dict()["requests"], allow_nan=False)
            assert "juniper" in shown and "marker" in shown

    def test_describe_says_which_fusions_are_native(self, kit: Kit) -> None:
        description = kit.docs.describe()
        plan = kit.docs.search(legs=kit.corpus.finding_all()).plan
        assert description.fusions["rrf"].mode == plan.mode or plan.code == TIED  # Only a search shows ties.
        assert json.loads(json.dumps(description.to_dict()))["engine"] == description.engine

    def test_batched_and_concurrent_searches_equal_single_ones(self, kit: Kit) -> None:
        docs, filters = kit.docs, [None, random_filter(kit.random, 1)]
        queries = [
            Query(
                word,
                legs=[Dense([at, 0.3, -0.7], "spot")] if at % 3 else None,
                where=filters[at % 2],
                limit=3 + at % 4,
            )
            for at, word in enumerate(["amber", "absent", "cedar", "kelp", "grove", "heron"] * 2)
        ]
        single = [docs.search_many([query])[0].ids for query in queries]
        assert [hits.ids for hits in docs.search_many(queries)] == single
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda query: docs.search_many([query])[0].ids, queries)) == single

    def test_an_embedder_fills_in_vectors(self, kit: Kit) -> None:
        docs = kit.missing(embedder=_Lengths())
        kit.create(docs, Schema({"body": TextField(), "spot": DenseField(2, "l2", source="body")}))
        docs.upsert([{"id": "short", "body": "fig"}, {"id": "long", "body": "pomegranate"}])
        assert docs.get(["short"])[0]["spot"] == [3.0, 1.0]
        assert docs.search("watermelon").ids == ["long", "short"]
