"""Small searches whose right result is known, most of them faults that users of hybrid search have met."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pytest

from hybridsearcher.filters import F
from hybridsearcher.fusion import RRF, ScoreFusion
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Ranking, Text
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import FLOAT32, REFUSALS, in_each_mode
from hybridsearcher.testing.suite import Kit, Suite, ids_of

# For each stage, what its text leg and its vector leg find, best first. A letter is a document.
_STAGES = {
    "five": ("13254", "24513"),
    "pages": ("abcdef", "abcdef"),
    "tie": ("m", "c"),
    "ties": ("mno", "cde"),
    "notext": ("", "abcd"),
    "nothing": ("", ""),
    "k": ("ab", "a"),
    "crossed": ("ab", "ba"),
}
_LISTED: dict[str, dict[str, Document]] = {
    "teams": {
        "a": {"team": "red", "body": "pear jam", "spot": [5, 0]},
        "b": {"team": "blue", "body": "pear pear", "spot": [0, 0]},
    },
    "sizes": {"a": {"size": 0}, "b": {"size": 5}, "c": {"size": 9}},
    "shelves": {"a": {"team": "Cold Room"}, "b": {"team": "cold"}},
    "grades": {"a": {"team": "x"}, "b": {"team": "y"}, "c": {"team": None}, "d": {}},
    "distances": {"a": {"spot": [0, 1], "vec": [1, 0]}, "b": {"spot": [0, 4], "vec": [-1, 0]}},
    "forty": {f"{number:02}": {"body": "plum", "spot": [number, 1]} for number in range(40)},
}


def _words(stage: str, key: str) -> list[str]:
    """Words that only this document has, twice as many as the next: an order that per-shard statistics cannot upset."""
    text = _STAGES[stage][0]
    return [f"{stage}{key}x{number}" for number in range(2 ** text[::-1].index(key) if key in text else 0)]


def _documents() -> list[Document]:
    stages = dict(_LISTED)
    for stage, (text, near) in _STAGES.items():
        stages[stage] = {}
        # Written against the order of ids, so that an engine's own order of ties shows.
        for key in sorted({*text, *near}, reverse=True):
            words = _words(stage, key)
            stages[stage][key] = {
                "body": " ".join(words + ["leaf"] * (32 - len(words))),
                "spot": [1 + near.find(key), 0],
                "near": key in near,
            }
    return [
        {"id": f"{stage}:{key}", "stage": stage, "spot": [9, 9], "vec": [1, 1], **values}
        for stage, documents in stages.items()
        for key, values in documents.items()
    ]


def _stage(kit: Kit, name: str) -> HybridSearcher:
    vectors = {"spot": DenseField(2, "l2"), "vec": DenseField(2, "cosine" if kit.has("cosine") else "l2")}
    schema = Schema({"body": TextField(), **vectors, "stage": str, "team": str, "size": int, "near": bool})
    return kit.index("cases", schema, _documents()).scoped(F("stage") == name)


def _query(stage: str, text_weight: float = 1, vector_weight: float = 1) -> Query:
    text = " ".join(word for key in _STAGES[stage][0] for word in _words(stage, key)) or "absent"
    vector = Dense([0, 0], "spot", weight=vector_weight, where={"near": True})
    return Query(legs=[Text(text, weight=text_weight), vector])


def _letters(ids: list[Any]) -> str:
    return "".join(key.partition(":")[2] for key in ids)


def _assert_fused(kit: Kit, stage: str, query: Query, letters: str, scores: list[float] | None = None) -> None:
    for hits in in_each_mode(kit, _stage(kit, stage), query):
        assert _letters(hits.ids) == letters, hits.plan
        assert scores is None or [hit.score for hit in hits] == pytest.approx(scores, rel=FLOAT32), hits.plan


def _found(docs: HybridSearcher, where: Any) -> str:
    return _letters(ids_of(docs.scan(where)))


class Cases(Suite):
    def test_four_rows(self, kit: Kit) -> None:
        rows = [
            ("this is about music", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]),
            ("sports news today", [0.2, 0.1, 0.5, 0.3, 0.9, 0.4, 0.7, 0.1]),
            ("latest music trend", [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]),
            ("politics update", [0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.2, 0.3]),
        ]
        docs = kit.index(
            "four rows",
            Schema({"body": TextField(), "embedding": DenseField(8, metric="l2")}, id_type=int),
            [{"id": key, "body": body, "embedding": vector} for key, (body, vector) in enumerate(rows, 1)],
        )
        for hits in in_each_mode(kit, docs, Query("music", vector=[0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4])):
            assert hits.ids == [1, 3, 4, 2]
            assert [hit.score for hit in hits] == pytest.approx([2 / 62, 1 / 61 + 1 / 64, 1 / 61, 1 / 63], rel=FLOAT32)
            assert hits[0].fields == {"body": "this is about music"}

    def test_five_documents(self, kit: Kit) -> None:
        scores = [1 / (60 + one) + 1 / (60 + other) for one, other in [(3, 1), (1, 4), (2, 5), (5, 2), (4, 3)]]
        _assert_fused(kit, "five", _query("five"), "21345", scores)

    def test_every_leg_carries_the_filter(self, kit: Kit) -> None:
        query = Query(legs=[Text("pear"), Dense([0, 0], "spot")], where=F("team") == "red")
        _assert_fused(kit, "teams", query, "a", [2 / 61])

    def test_zero_and_an_empty_list_are_values(self, kit: Kit) -> None:
        docs = _stage(kit, "sizes")
        assert _found(docs, F("size") >= 5) == "bc"
        assert _found(docs, F("size") == 0) == "a"
        assert _found(docs, F("size").isin([])) == ""

    def test_a_mistyped_filter_is_an_error(self, kit: Kit) -> None:
        docs = _stage(kit, "sizes")
        with pytest.raises(REFUSALS, match="between"):
            docs.search("pear", where={"size": {"$between": [1, 2]}})
        with pytest.raises(REFUSALS, match="siez"):
            docs.search("pear", where=F("siez") == 5)

    def test_a_string_matches_whole(self, kit: Kit) -> None:
        docs = _stage(kit, "shelves")
        assert [_found(docs, F("team") == shelf) for shelf in ("Cold Room", "cold", "Cold")] == ["a", "b", ""]

    def test_negation_keeps_nulls(self, kit: Kit) -> None:
        docs = _stage(kit, "grades")
        assert _found(docs, F("team") != "x") == _found(docs, ~(F("team") == "x")) == "bcd"
        assert _found(docs, F("team").is_null()) == "cd"

    def test_pages_neither_repeat_nor_skip(self, kit: Kit) -> None:
        for mode in ("auto", "client"):
            pages = [replace(_query("pages"), window=6, limit=2, offset=offset, mode=mode) for offset in (0, 2, 4, 6)]
            assert [_letters(hits.ids) for hits in _stage(kit, "pages").search_many(pages)] == ["ab", "cd", "ef", ""]

    def test_a_limit_above_an_engines_default_size(self, kit: Kit) -> None:
        docs = _stage(kit, "forty")
        legs: list[Leg] = [Text("plum"), Dense([0, 0], "spot")]
        assert [len(docs.search(legs=[leg], limit=25)) for leg in legs] == [25, 25]
        assert [len(hits) for hits in in_each_mode(kit, docs, Query(legs=legs, limit=25))] == [25, 25]

    def test_a_limit_above_the_cap_names_it(self, kit: Kit) -> None:
        docs = _stage(kit, "forty")
        cap = docs.describe().limits.window
        assert len(docs.search(legs=[Text("plum"), Dense([0, 0], "spot")], limit=cap)) == 40
        with pytest.raises(REFUSALS, match=f"{cap:,}|{cap}"):
            docs.search("plum", limit=cap + 1)

    def test_a_tie_for_first_place_always_goes_to_the_smaller_id(self, kit: Kit) -> None:
        query = replace(_query("tie"), limit=1)
        _assert_fused(kit, "tie", query, "c", [1 / 61])
        assert [_letters(hits.ids) for hits in _stage(kit, "tie").search_many([query] * 50)] == ["c"] * 50

    def test_ties_order_by_id_wherever_the_page_is_cut(self, kit: Kit) -> None:
        for limit in (1, 3, 5):
            _assert_fused(kit, "ties", replace(_query("ties"), limit=limit), "cmdneo"[:limit])

    def test_an_empty_leg_adds_nothing(self, kit: Kit) -> None:
        _assert_fused(kit, "notext", _query("notext"), "abcd", [1 / 61, 1 / 62, 1 / 63, 1 / 64])
        _assert_fused(kit, "nothing", _query("nothing"), "")

    def test_weights_stay_with_their_legs_beside_an_empty_one(self, kit: Kit) -> None:
        _assert_fused(kit, "notext", _query("notext", 5, 2), "abcd", [2 / 61, 2 / 62, 2 / 63, 2 / 64])

    def test_k_reaches_the_scores(self, kit: Kit) -> None:
        _assert_fused(kit, "k", replace(_query("k"), fusion=RRF(k=20)), "ab", [2 / 21, 1 / 22])

    def test_weights_reach_the_scores(self, kit: Kit) -> None:
        _assert_fused(kit, "crossed", _query("crossed", 1, 3), "ba", [1 / 62 + 3 / 61, 1 / 61 + 3 / 62])

    def test_a_repeated_id_counts_once(self, kit: Kit) -> None:
        hits = _stage(kit, "k").search(legs=[Ranking(["k:a", "k:a", "k:b"]), Ranking(["k:b"], name="other")])
        assert hits.ids == ["k:b", "k:a"]
        assert [hit.score for hit in hits] == pytest.approx([1 / 62 + 1 / 61, 1 / 61])

    def test_score_fusion_prefers_the_nearer_vector(self, kit: Kit) -> None:
        docs = _stage(kit, "distances")
        for fusion in (ScoreFusion(), ScoreFusion.opensearch(), ScoreFusion.milvus(), ScoreFusion.elasticsearch()):
            for leg in (Dense([0, 0], "spot"), Dense([1, 0], "vec")):
                for hits in in_each_mode(kit, docs, Query(legs=[Text("pear"), leg], fusion=fusion)):
                    assert _letters(hits.ids[:1]) == "a", (fusion, leg)
                    assert all(hit.score < hits[0].score for hit in hits[1:]), (fusion, leg)

    def test_identical_texts_come_back_in_one_order(self, kit: Kit) -> None:
        docs = _stage(kit, "forty")
        for legs in ([], [Dense([20, 0], "spot")]):
            runs = [docs.search("plum", legs=legs, window=30, limit=5).ids for _ in range(10)]
            assert len(runs[0]) == 5
            assert runs == runs[:1] * 10
