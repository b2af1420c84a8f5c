"""Random hybrid searches, whose results must equal local fusion of the same legs wherever they are fused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pytest

from hybridsearcher.errors import UnsupportedError
from hybridsearcher.fusion import MAX_LEGS, RRF, Condorcet, Fusion, Ranked, ScoreFusion, fuse_ranked
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Leg
from hybridsearcher.results import Hits
from hybridsearcher.schema import DenseField, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing import reference
from hybridsearcher.testing.checks import TIED, about, assert_page, in_each_mode
from hybridsearcher.testing.corpus import random_filter
from hybridsearcher.testing.suite import Kit, Suite

_SCORE_FUSIONS: list[Fusion] = [
    ScoreFusion(),
    ScoreFusion("l2", "max"),
    ScoreFusion("z_score", "mnz"),
    ScoreFusion("none"),
    ScoreFusion.opensearch(),
    ScoreFusion.opensearch("l2", "geometric"),
    ScoreFusion.opensearch("min_max", "harmonic"),
    ScoreFusion.opensearch("z_score"),
    ScoreFusion.milvus(),
    ScoreFusion.milvus(),
    ScoreFusion.elasticsearch(),
    ScoreFusion.elasticsearch("l2"),
    ScoreFusion.elasticsearch("none"),
    Condorcet(),
]


def _random_legs(kit: Kit, count: int, weighted: bool = False) -> list[Leg]:
    weights = kit.random.choices([0.25, 0.3, 1, 2, 7] if weighted else [1], k=count)
    return [replace(kit.corpus.random_leg(kit.random), name=f"leg{at}", weight=weights[at]) for at in range(count)]


def _random_query(kit: Kit, fusion: Fusion, weighted: bool = False) -> Query:
    random = kit.random
    return Query(
        legs=_random_legs(kit, random.randint(2, 5), weighted),
        fusion=fusion,
        where=random_filter(random, 1) if random.random() < 0.6 else None,
        window=random.choice([12, 20, 40, 100]),
        limit=random.choice([1, 5, 10, 12]),
        offset=random.choice([0, 0, 0, 2, 11]),
        fields=[],
    )


def _rrf_queries(kit: Kit, count: int) -> list[Query]:
    """Plain, with another k, with weights and with both, in turn."""
    return [
        _random_query(kit, RRF(kit.random.choice([1, 10, 20, 1000]) if number & 1 else 60), bool(number & 2))
        for number in range(count * kit.suite.rounds)
    ]


def _assert_fusion_of(legs: Mapping[str, Ranked], query: Query, hits: Hits) -> None:
    ranked = [legs[str(leg.name)] for leg in query.legs or ()]
    weights = [leg.weight for leg in query.legs or ()]
    with about((hits.plan, query)):
        if isinstance(query.fusion, RRF):
            assert_page(hits, reference.rrf([leg.ids for leg in ranked], weights, query.fusion.k), query)
        else:
            # Normalising subtracts nearby float32 scores, so the error is a share of the largest score, not of each.
            fused = fuse_ranked(ranked, query.fusion, weights, None)
            assert_page(hits, fused, query, noise=1e-5 * max((abs(score) for _, score in fused), default=0))


def _assert_local_fusion(docs: HybridSearcher, queries: Sequence[Query]) -> list[Hits]:
    results = docs.search_many(queries)
    for legs, query, hits in zip(docs.search_legs(queries), queries, results, strict=True):
        _assert_fusion_of(legs, query, hits)
    return results


def _assert_mostly_native(kit: Kit, docs: HybridSearcher, queries: Sequence[Query]) -> None:
    """An engine may hand back the odd search, such as a page beyond its cut."""
    expected = [
        (query, hits.plan)
        for query, hits in zip(queries, _assert_local_fusion(docs, queries), strict=True)
        if kit.expects_native(query.fusion, any(leg.weight != 1 for leg in query.legs or ()))
    ]
    tied = docs.verify([query for query, plan in expected if plan.code == TIED])
    assert not tied.mismatches
    plans = [*(plan for _, plan in expected if plan.code != TIED), *tied.skipped.values()]
    fallbacks = [plan.reason for plan in plans if plan.mode != "native"]
    assert 2 * len(fallbacks) <= len(expected), fallbacks


class Fusions(Suite):
    def test_random_rrf(self, kit: Kit) -> None:
        queries = _rrf_queries(kit, 32)
        _assert_mostly_native(kit, kit.docs, queries)

    def test_random_rrf_on_the_client(self, kit: Kit) -> None:
        _assert_local_fusion(kit.docs, [replace(query, mode="client") for query in _rrf_queries(kit, 4)])

    def test_random_score_fusions(self, kit: Kit) -> None:
        fusions = _SCORE_FUSIONS * self.rounds
        _assert_local_fusion(kit.docs, [_random_query(kit, fusion, kit.random.random() < 0.5) for fusion in fusions])

    def test_legs_with_their_own_windows_and_filters(self, kit: Kit) -> None:
        queries = []
        for query in _rrf_queries(kit, 8):
            legs = [
                replace(leg, window=kit.random.choice([None, 1, 7, 30]), where=random_filter(kit.random, 0))
                for leg in query.legs or ()
            ]
            queries.append(replace(query, legs=legs))
        _assert_local_fusion(kit.docs, queries)

    def test_settings_at_the_edge_of_what_engines_take(self, kit: Kit) -> None:
        first, second = _random_legs(kit, 2)
        queries = [Query(legs=[first, second], fusion=RRF(k), fields=[]) for k in (0, 0.5, 60.5, 20_000)]
        queries += [
            Query(legs=[replace(first, weight=weight), second], window=10, offset=offset, fields=[])
            for weight in (0, 1e-3, 1e6)
            for offset in (0, 8)
        ]
        queries += [Query(legs=_random_legs(kit, count), window=10, fields=[]) for count in (6, MAX_LEGS)]
        _assert_local_fusion(kit.docs, queries)

    def test_pages_add_up_to_the_union_of_the_legs(self, kit: Kit) -> None:
        legs = [replace(leg, name=leg.kind) for leg in kit.corpus.finding_all()]
        pages = [Query(legs=legs, window=10, limit=4, offset=offset, fields=[]) for offset in range(0, 36, 4)]
        paged = [key for hits in _assert_local_fusion(kit.docs, pages) for key in hits.ids]
        [found] = kit.docs.search_legs(pages[:1])
        assert sorted(paged) == sorted({key for leg in found.values() for key in leg.ids})

    def test_random_rrf_after_updates_and_deletes(self, kit: Kit) -> None:
        docs, stored = kit.empty(), {document["id"]: document for document in kit.corpus.documents}
        docs.upsert(stored.values())
        for _ in range(2):
            changed = {key: kit.corpus.random_document(kit.random, key) for key in kit.random.sample(list(stored), 20)}
            docs.upsert(changed.values())
            gone = kit.random.sample(list(stored), 10)
            docs.delete(gone)
            stored = {key: document for key, document in (stored | changed).items() if key not in gone}
            queries = _rrf_queries(kit, 6)
            _assert_mostly_native(kit, docs, queries)
        where = {"size": {"$gte": 0}}
        for name, leg in docs.search_legs([Query(legs=kit.corpus.finding_all(), where=where)])[0].items():
            assert sorted(leg.ids) == reference.passing(where, stored.values()), name

    def test_equal_scores_in_a_leg_go_by_id(self, kit: Kit) -> None:
        docs, keys = kit.missing(), [f"k{number:03}" for number in range(150)]
        kit.create(docs, Schema({"body": TextField(), "spot": DenseField(2, "l2")}))
        docs.upsert({"id": key, "body": "pear", "spot": [int(key[1:]), 0]} for key in kit.random.sample(keys, 150))
        assert docs.search("pear", window=12, limit=12).ids == keys[:12]
        assert [key for offset in (0, 90) for key in docs.search("pear", limit=90, offset=offset).ids] == keys
        query = Query("pear", vector=[8.2, 0], window=5, limit=10)
        [legs] = docs.search_legs([query])
        for _ in range(2):  # The second search knows of the ties.
            assert_page(docs.search_many([query])[0], reference.rrf([keys[:5], legs["dense"].ids], [1, 1], 60), query)

    def test_declared_fusions_run_natively(self, kit: Kit) -> None:
        legs = [replace(leg, name=leg.kind) for leg in kit.corpus.finding_all()]
        [found] = kit.docs.search_legs([Query(legs=legs)])
        engines = [ScoreFusion.opensearch(), ScoreFusion.milvus(), ScoreFusion.elasticsearch()]
        fusions: list[Fusion] = [RRF(), RRF(20), ScoreFusion(), *engines]
        for fusion in fusions:
            for weight in (1, 0.5):
                query = Query(legs=[replace(legs[0], weight=weight), *legs[1:]], fusion=fusion, fields=[])
                for hits in in_each_mode(kit, kit.docs, query):
                    _assert_fusion_of(found, query, hits)

    def test_native_mode_never_falls_back(self, kit: Kit) -> None:
        legs = kit.corpus.finding_all()
        fusions: list[Fusion] = [RRF(), ScoreFusion.milvus(), Condorcet()]
        for fusion in fusions:
            chosen = kit.docs.search(legs=legs, fusion=fusion)
            if chosen.plan.mode == "native":
                assert kit.docs.search(legs=legs, fusion=fusion, mode="native").ids == chosen.ids
            elif chosen.plan.code == TIED:
                plan = kit.docs.search(legs=legs, fusion=fusion, mode="native").plan
                assert plan.mode == "native" and "equal scores" in plan.notes[0]
            else:
                assert chosen.plan.code and chosen.plan.reason
                with pytest.raises(UnsupportedError):
                    kit.docs.search(legs=legs, fusion=fusion, mode="native")

    def test_verify_agrees(self, kit: Kit) -> None:
        report = kit.docs.verify([Query(legs=kit.corpus.finding_all()), *_rrf_queries(kit, 4)])
        assert not report.mismatches
        assert report.status == ("passed" if report.checked else "inconclusive")
        assert report.checked or not kit.expects_native(RRF())
