"""What each kind of leg finds and how it scores, against plain arithmetic."""

from __future__ import annotations

import re
from collections.abc import Mapping
from random import Random
from typing import Any, get_args

import pytest

from hybridsearcher.errors import UnsupportedError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Sparse, Text
from hybridsearcher.results import Hits
from hybridsearcher.schema import DenseField, Metric, Schema, SparseField, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import REFUSALS, assert_cannot_create, in_each_mode
from hybridsearcher.testing.corpus import EVERYTHING, random_vector
from hybridsearcher.testing.reference import similarity
from hybridsearcher.testing.suite import Kit, Suite

_ARTICLES = {
    "a": ("Otter", "river bank notes"),
    "b": ("Notes", "river OTTER, swimming."),
    "c": ("River", "the otter sleeps"),
    "d": ("Weather", None),
    "e": (None, "café in Zürich"),
    "f": ("", "route 66 planner"),
}
# A word, a text that holds it, and one that does not. The Japanese one has both its characters, apart.
_UNSPACED = {
    "zh": ("仓库", "今天仓库盘点完成", "明天下雨"),
    "ja": ("東京", "昨日東京で会議があった", "京都の東にある寺"),
    "ko": ("서울", "오늘 서울에서 만나요", "내일 비가 옵니다"),
}


def _articles(kit: Kit) -> HybridSearcher:
    documents = [
        {"id": key, "title": title, "body": body, "spot": [place, 0]}
        for place, (key, (title, body)) in enumerate(_ARTICLES.items())
    ]
    schema = Schema({"title": TextField(), "body": TextField(), "spot": DenseField(2, "l2")})
    return kit.index("articles", schema, documents)


def _scores(docs: HybridSearcher, leg: Leg) -> dict[Any, float]:
    return {hit.id: hit.score for hit in docs.search(legs=[leg], limit=EVERYTHING, fields=[])}


def _found(docs: HybridSearcher, leg: Leg) -> str:
    return "".join(sorted(_scores(docs, leg)))


def _assert_best(hits: Hits, scores: Mapping[Any, float], count: int) -> None:
    best = sorted(scores.values(), reverse=True)[:count]
    # Some engines report a transform of the score in float32, and turning it back loses a digit or two.
    assert [hit.score for hit in hits] == pytest.approx(best, rel=1e-4, abs=1e-4)
    assert [scores.get(hit.id) for hit in hits] == pytest.approx(best, rel=1e-4, abs=1e-4)
    assert hits.plan.mode == "single"


class Legs(Suite):
    @pytest.mark.parametrize("metric", get_args(Metric))
    def test_dense_scores(self, kit: Kit, metric: Metric) -> None:
        if not kit.has(metric):
            assert_cannot_create(kit, Schema({"vec": DenseField(5, metric)}))
            return
        random, metrics = Random(self.seed), list(filter(kit.has, get_args(Metric)))
        vectors = {f"v{number}": random_vector(random, 5) for number in range(30)}
        docs = kit.index(
            "metrics",
            Schema({f"by_{name}": DenseField(5, name) for name in metrics}),
            [{"id": key} | {f"by_{name}": vector for name in metrics} for key, vector in vectors.items()],
        )
        query = random_vector(kit.random, 5)
        scores = {key: similarity(metric, query, vector) for key, vector in vectors.items()}
        _assert_best(docs.search(legs=[Dense(query, f"by_{metric}")], limit=30), scores, 30)
        _assert_best(docs.search(legs=[Dense(query, f"by_{metric}", candidates=50)], window=5, limit=5), scores, 5)
        exact = Dense(query, f"by_{metric}", exact=True, where=F("id") != "v0")
        del scores["v0"]
        _assert_best(docs.search(legs=[exact], window=7, limit=7), scores, 7)

    def test_sparse_scores(self, kit: Kit) -> None:
        if not kit.has("sparse"):
            assert_cannot_create(kit, Schema({"body": TextField(), "terms": SparseField()}))
            with pytest.raises(UnsupportedError):
                kit.docs.search("amber", sparse={1: 1.0})
            return
        query = {1: 0.5, 17: 100.0, 2**31: 1.25, 99: 3.0}
        scores = {
            document["id"]: score
            for document in kit.corpus.documents
            if (score := sum(weight * query.get(dimension, 0) for dimension, weight in document["terms"].items()))
        }
        _assert_best(kit.docs.search(legs=[Sparse(query)], limit=EVERYTHING), scores, len(scores))
        assert not kit.docs.search(legs=[Sparse({99: 1.0})])

    def test_a_leg_stops_at_its_window(self, kit: Kit) -> None:
        legs = kit.corpus.finding_all()
        for name, leg in kit.docs.search_legs([Query(legs=legs, window=13)])[0].items():
            assert len(set(leg.ids)) == len(leg.ids) == 13, name
            assert leg.scores is not None
            assert list(leg.scores) == sorted(leg.scores, reverse=True), name
        assert kit.docs.search(legs=legs, window=13).window_full
        assert not kit.docs.search(legs=legs, window=EVERYTHING).window_full

    def test_text_finds_any_of_its_words(self, kit: Kit) -> None:
        found = _scores(kit.docs, Text("amber kelp absent"))
        assert found.keys() == {doc["id"] for doc in kit.corpus.documents if re.search("amber|kelp", doc["body"])}
        assert min(found.values()) > 0

    def test_text_is_lower_cased_words(self, kit: Kit) -> None:
        docs = _articles(kit)
        expected = {"oTTer": "abc", "otters": "", "ott": "", "the": "c", "CAFÉ": "e", "rich": "", "66": "f", "?!": ""}
        assert {text: _found(docs, Text(text)) for text in expected} == expected
        assert _found(docs, Text(" ")) == _found(docs, Text("")) == ""

    def test_text_searches_the_fields_it_is_given(self, kit: Kit) -> None:
        docs = _articles(kit)
        assert [_found(docs, Text("otter", [field])) for field in ("title", "body")] == ["a", "bc"]

    def test_the_default_search_of_two_text_fields(self, kit: Kit) -> None:
        for hits in in_each_mode(kit, _articles(kit), Query("weather planner", vector=[0, 0])):
            assert sorted(hits.ids[:2]) == ["d", "f"]

    def test_boosts_multiply_each_fields_score(self, kit: Kit) -> None:
        docs, leg = _articles(kit), Text("otter river", {"title": 3, "body": 0.5})
        if not kit.has("boosts"):
            with pytest.raises(UnsupportedError):
                docs.search(legs=[leg])
            return
        title, body = (_scores(docs, Text(leg.query, [field])) for field in ("title", "body"))
        summed = {key: 3 * title.get(key, 0) + 0.5 * body.get(key, 0) for key in title | body}
        hits = docs.search(legs=[leg])
        assert sorted(hits.ids) == sorted(summed)
        assert hits.plan.notes or {hit.id: hit.score for hit in hits} == pytest.approx(summed, rel=1e-4)

    def test_a_repeated_word_counts_each_time(self, kit: Kit) -> None:
        once = _scores(kit.docs, Text("amber"))
        hits = kit.docs.search("amber amber", limit=EVERYTHING)
        assert sorted(hits.ids) == sorted(once)
        assert hits.plan.notes or {hit.id: hit.score / 2 for hit in hits} == pytest.approx(once, rel=1e-4)

    def test_match_all_needs_every_word(self, kit: Kit) -> None:
        docs, leg = _articles(kit), Text("Otter river", ["body"], match="all")
        if not kit.has("match_all"):
            with pytest.raises(UnsupportedError):
                docs.search(legs=[leg])
            return
        assert _found(docs, leg) == "b"
        assert _found(docs, Text("otter absent", match="all")) == _found(docs, Text("?!", match="all")) == ""
        hits = docs.search(legs=[Text("otter river", match="all")])
        if kit.has("analysis"):
            assert sorted(hits.ids) == ["a", "b", "c"]
        else:  # An engine's own analyser may need all the words in one field.
            assert hits.ids == ["b"] or (hits.plan.notes and "b" in hits.ids)

    def test_two_thousand_words_give_results_or_name_the_cap(self, kit: Kit) -> None:
        text = " ".join(["sleeps", *(f"w{number}" for number in range(1999))])
        try:
            hits = _articles(kit).search(text, vector=[0, 0])
        except REFUSALS as error:
            assert re.search(r"\d{3}", str(error)), "the error names the cap"
        else:
            assert hits.ids[0] == "c"

    def test_english_is_stemmed(self, kit: Kit) -> None:
        schema = Schema({"body": TextField("en")})
        if not kit.has("english"):
            assert_cannot_create(kit, schema)
            return
        docs = kit.index("english", schema, [{"id": "a", "body": "Running foxes"}, {"id": "b", "body": "runway"}])
        assert _found(docs, Text("runs")) == _found(docs, Text("fox")) == "a"

    @pytest.mark.parametrize("language", _UNSPACED)
    def test_words_without_spaces_are_found(self, kit: Kit, language: str) -> None:
        served = [code for code in _UNSPACED if kit.has(code) and kit.has("cjk")]
        if language not in served:
            assert_cannot_create(kit, Schema({"body": TextField(language)}))
            return
        docs = kit.index(
            "cjk",
            Schema({code: TextField(code) for code in served}),
            [{"id": key} | {code: _UNSPACED[code][at] for code in served} for at, key in enumerate("ab", 1)],
        )
        assert _found(docs, Text(_UNSPACED[language][0], [language])) == "a"

    def test_an_unknown_language_is_refused(self, kit: Kit) -> None:
        assert_cannot_create(kit, Schema({"body": TextField("tlh")}))
