import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridsearcher import RRF, Dense, DenseField, HybridSearcher, Query, Ranking, Schema, ScoreFusion, Text, TextField
from hybridsearcher.fusion import Ranked
from hybridsearcher.migration import compare
from hybridsearcher.migration.comparison.similarity import overlap, rank_biased_overlap
from hybridsearcher.migration.comparison.ties import with_ties_as_in
from tests.migration.comparison.planted import DOCUMENTS, QRELS, QUERIES, TWO_PERCENT, fill, with_window_cap


class IgnoresK(HybridSearcher):
    """A stand-in for an engine whose own fusion is not the one that it was asked for."""

    def search(self, query):
        return super().search(query, fusion=RRF(k=1))

    def search_many(self, queries):
        return [self.search(query) for query in queries]


class Unsteady(HybridSearcher):
    """A stand-in for replicas that disagree: its dense leg is in another order each time."""

    turns = itertools.count(1)

    def search_legs(self, queries):
        found = super().search_legs(queries)
        for legs in found:
            ids, turn = legs["dense"].ids, 1 + next(self.turns) % 50
            legs["dense"] = legs["dense"]._replace(ids=[*ids[turn:], *ids[:turn]])
        return found


@pytest.mark.parametrize("side", ["old", "new"])
def test_an_engine_that_fuses_wrongly_is_blamed_although_its_legs_agree(sound, side):
    with IgnoresK("memory://") as odd:
        sides = (sound, fill(odd)) if side == "new" else (fill(odd), sound)
        found = compare(*sides, QUERIES)
    assert (found.ok, list(found.causes), found.differences) == (False, ["fusion"], [])
    assert [leg.overlap for leg in found.legs.values()] == [1, 1]
    assert found.worst[0].misfused == [side]
    assert f"the {side} side's list is not the requested fusion" in found.notes[0]


def test_a_leg_that_does_not_repeat_itself_is_not_taken_for_the_fusion(sound):
    with Unsteady("memory://") as unsteady:
        found = compare(sound, fill(unsteady, without=TWO_PERCENT), QUERIES)
    assert "fusion" not in found.causes
    assert any("the dense leg gave other hits when asked again" in note for note in found.notes)


def test_a_list_that_does_not_repeat_itself_is_not_taken_for_the_fusion(sound):
    class SlipsOnce(HybridSearcher):
        searches = itertools.count()

        def search(self, query):
            # The first search only warms up.
            return super().search(query, fusion=RRF(k=1 if next(self.searches) == 1 else 60))

    with SlipsOnce("memory://") as slips:
        found = compare(sound, fill(slips), QUERIES)
    assert (found.ok, list(found.causes)) == (True, ["unknown"])
    assert found.notes == ["For 1 of 40 queries, one side gave other hits when asked again."]


def test_a_leg_that_differs_but_moves_nothing_is_not_blamed(sound, memory):
    weighed = [Query(legs=[Text(query.text, weight=1e-6), Dense(query.vector)]) for query in QUERIES.values()]
    found = compare(sound, fill(memory(), language=None, metric="l2"), weighed)
    assert found.legs["text"].overlap < 0.8
    assert list(found.causes) == ["dense"]


def test_two_faults_share_the_blame_and_their_effects_add_up(sound, memory):
    found = compare(sound, fill(memory(), language=None, metric="l2", without=TWO_PERCENT), QUERIES, QRELS)
    assert found.causes.keys() >= {"text", "dense", "missing"}
    assert sum(cause.share for cause in found.causes.values()) == pytest.approx(1)
    for query in found.queries:
        assert sum(effect.ndcg for effect in query.effects.values()) == pytest.approx(query.ndcg_change, abs=1e-9)


@pytest.mark.parametrize(
    "new_settings",
    [
        {"window": 10},
        {"fusion": ScoreFusion()},
        lambda query: replace(query, legs=[replace(query.legs[0], weight=3), query.legs[1]]),
        lambda query: replace(query, legs=[replace(query.legs[0], window=5), query.legs[1]]),
        lambda query: replace(query, legs=[replace(leg, window=300) for leg in query.legs]),
    ],
)
def test_any_setting_of_the_fusion_is_blamed_on_the_fusion(sound, new_settings):
    queries = [Query(legs=[Text(query.text), Dense(query.vector)]) for query in QUERIES.values()]
    found = compare(sound, sound, queries, new_settings=new_settings)
    assert list(found.causes) == ["fusion"]
    assert (found.notes, [leg.overlap for leg in found.legs.values()]) == ([], [1, 1])
    assert found.differences


@pytest.mark.parametrize("fusion", [RRF(), ScoreFusion()])
@pytest.mark.parametrize("window", [10, 20, 100])
def test_a_leg_is_not_blamed_for_filling_the_gaps_that_documents_leave(memory, fusion, window):
    ids = [document["id"] for document in DOCUMENTS]
    whole, fewer, others = (fill(memory(), without=lost) for lost in ((), ids[::9], ids[1::13]))
    vectors = [query.vector for query in QUERIES.values()]
    queries = [
        Query(legs=[Dense(one), Dense(two)], fusion=fusion, window=window) for one, two in itertools.pairwise(vectors)
    ]
    assert list(compare(whole, fewer, queries).causes) == ["missing"]
    assert list(compare(fewer, whole, queries).causes) == ["extra"]
    assert compare(fewer, others, queries).causes.keys() == {"missing", "extra"}


def test_a_ranking_of_what_the_others_found_is_not_blamed_for_their_changes(sound, memory):
    promoted = Ranking([document["id"] for document in DOCUMENTS[::3]], only_found=True)
    queries = [replace(query, legs=[promoted], window=30) for query in QUERIES.values()]
    assert list(compare(sound, sound, queries, new_settings={"window": 15}).causes) == ["fusion"]
    assert list(compare(sound, fill(memory(), metric="l2"), queries).causes) == ["dense"]


@pytest.mark.parametrize(
    "changed",
    [
        lambda text, one, two: [text, one, replace(two, name="semantic")],
        lambda text, one, two: [text, replace(one, name="semantic"), two],  # The second now takes the name "dense".
        lambda text, one, two: [replace(text, name="dense"), replace(one, name="text"), two],
        lambda text, one, two: [two, one, text],
    ],
)
def test_legs_that_were_only_renamed_or_reordered_are_the_same(sound, changed):
    queries = [Query(legs=[Text(q.text), Dense(q.vector), Dense(q.vector[::-1], weight=2)]) for q in QUERIES.values()]
    found = compare(sound, sound, queries, new_settings=lambda query: replace(query, legs=changed(*query.legs)))
    assert (found.ok, found.causes, found.notes) == (True, {}, [])
    assert {name: leg.overlap for name, leg in found.legs.items()} == {"text": 1, "dense": 1, "dense_2": 1}


def test_a_renamed_leg_is_blamed_under_its_old_name_and_an_added_one_apart_from_it(sound):
    def compared(legs):
        return compare(sound, sound, QUERIES, new_settings=lambda query: Query(query.text, legs=legs(query.vector)))

    changed = compared(lambda vector: [Dense(vector[::-1], name="semantic")])
    assert (list(changed.causes), changed.legs["dense"].went_empty) == (["dense"], 0)
    added = compared(lambda vector: [Dense(vector, name="semantic"), Dense(vector[::-1])])
    assert list(added.causes) == ["new dense"]
    assert (added.legs["dense"].overlap, added.legs["new dense"].overlap) == (1, None)
    assert ["new dense leg (one side only)", None, None, 0] in [row for table in added.tables() for row in table.rows]


def test_documents_that_only_the_new_index_has_are_not_blamed_on_a_leg(sound, memory):
    found = compare(fill(memory(), without=TWO_PERCENT), sound, QUERIES)
    assert (found.ok, found.blame, found.missing) == (True, "extra", [])


def test_a_document_deleted_from_both_sides_during_the_comparison_is_not_missing(memory):
    class Overtaken(HybridSearcher):
        def get(self, ids, *, fields=None):
            old.delete(TWO_PERCENT)
            return super().get(ids, fields=fields)

    old = fill(memory())
    with Overtaken("memory://") as new:
        found = compare(old, fill(new, without=TWO_PERCENT), QUERIES)
    assert found.causes
    assert found.missing == []


@pytest.mark.parametrize(("old_type", "new_type"), [(str, int), (int, str), (int, int)])
def test_ids_of_different_types_match_up(memory, old_type, new_type):
    old, new = fill(memory(), id_type=old_type), fill(memory(), id_type=new_type)
    found = compare(old, new, QUERIES, QRELS)
    assert found.overlap > 0.97
    assert list(found.causes) == ([] if old_type is new_type else ["ties"])  # "10" sorts before "9".
    new.delete(map(new_type, TWO_PERCENT))
    assert compare(old, new, QUERIES).blame == "missing"


def test_an_id_that_the_new_index_could_not_hold_is_missing(memory):
    run = {"q0": ["007", "not a number", "9" * 30, "", "x" * 600, "7"]}
    found = compare(run, fill(memory(), id_type=int), {"q0": QUERIES["q0"]})
    assert found.missing == run["q0"][:-1]


def test_a_window_that_ends_inside_a_tie_is_only_ties(memory):
    sides = [memory(), memory()]
    for index, id_type in zip(sides, (str, int), strict=True):
        index.create(Schema({"body": TextField()}, id_type))
        index.upsert({"id": id_type(number), "body": "the same words"} for number in range(300))
    found = compare(*sides, [Query("words", window=20)])
    assert found.overlap < 0.5
    assert list(found.causes) == ["ties"]


@pytest.mark.parametrize("qrels", [None, {"1": {"a": 1}}])
def test_a_leg_that_went_empty_fails_even_if_the_other_leg_hides_it(memory, qrels):
    sides = [memory(), memory()]
    for index, language in zip(sides, ("en", None), strict=True):
        index.create(Schema({"body": TextField(language), "embedding": DenseField(2)}))
        index.upsert(
            [
                {"id": "a", "body": "warehouses counted", "embedding": [1, 0]},
                {"id": "b", "body": "rain tomorrow", "embedding": [0, 1]},
            ]
        )
    found = compare(*sides, [Query("warehouse", vector=[1, 0.1])], qrels)
    assert found.queries[0].old == found.queries[0].new == ["a", "b"]
    assert (found.ok, found.blame, found.worst[0].empty_legs) == (False, "text", ["text"])
    assert "The text leg went empty for 1 of 1 queries" in found.verdict

    alone = compare(*sides, ["warehouse"], qrels)
    assert (alone.ok, alone.blame, alone.overlap) == (False, "text", 0)


def test_a_leg_that_the_new_side_never_runs_is_blamed(memory):
    class Embedder:
        def embed_query(self, text):
            return next(query.vector for query in QUERIES.values() if query.text == text)

        def embed_documents(self, texts):
            raise AssertionError("The documents have their vectors.")

    sides = fill(memory(embedder=Embedder())), fill(memory())
    texts = [query.text for query in QUERIES.values()]
    found = compare(*sides, texts)
    assert (found.ok, found.blame, found.legs["dense"].went_empty) == (False, "dense", len(QUERIES))
    assert compare(*sides[::-1], texts).blame == "dense"


def test_a_leg_named_like_another_cause_is_kept_apart(sound):
    query = Query(legs=[Ranking([document["id"] for document in DOCUMENTS[:10]], name="missing")])
    backwards = Query(legs=[Ranking(query.legs[0].ids[::-1], name="missing")])
    assert compare(sound, sound, [query], new_settings=lambda _: backwards).blame == "missing leg"


def test_a_reranker_is_not_taken_for_the_fusion(sound):
    found = compare(sound, sound, QUERIES, new_settings={"rerank": lambda text, hits: range(len(hits))})
    assert (found.ok, list(found.causes)) == (False, ["reranker"])


def test_a_lost_reranker_is_blamed_although_a_leg_changed_too(sound, memory):
    relevant = {query.text: QRELS[name] for name, query in QUERIES.items()}

    def knows_the_answers(text, hits):
        return [relevant[text].get(hit.id, 0) for hit in hits]

    queries = {name: replace(query, rerank=knows_the_answers) for name, query in QUERIES.items()}
    found = compare(fill(memory(), language=None), sound, queries, QRELS, new_settings={"rerank": None})
    assert (found.status, found.blame) == ("failed", "reranker")
    assert found.causes["text"].ndcg > 0
    assert sum(cause.ndcg for cause in found.causes.values()) == pytest.approx(found.ndcg.change.mean)


def test_a_reranker_that_both_sides_share_is_not_blamed(sound, memory):
    def backwards(text, hits):
        return range(len(hits))

    queries = [replace(query, rerank=backwards, rerank_depth=10) for query in QUERIES.values()]
    assert compare(sound, fill(memory(), metric="l2"), queries).blame == "dense"
    assert list(compare(sound, sound, queries, new_settings={"fusion": RRF(k=1)}).causes) == ["fusion"]


def test_an_engines_window_cap_is_blamed_on_the_fusion(sound, memory):
    found = compare(sound, with_window_cap(fill(memory()), 20), QUERIES)
    assert (list(found.causes), found.differences) == (["fusion"], ["The window was 100 and is 20."])


def test_against_a_run_only_what_can_be_proved_is_blamed():
    tied = {"1": {"a": 2.0, "b": 1.0, "c": 1.0}}
    assert compare(tied, {"1": ["a", "c", "b"]}, ["x"]).blame == "ties"
    assert compare(tied, {"1": ["b", "a", "c"]}, ["x"]).blame == "unknown"


def test_a_tie_that_the_new_leg_breaks_is_left_to_the_leg():
    old = Ranked(["a", "b", "c"], [2.0, 2.0, 1.0])
    assert with_ties_as_in(old, Ranked(["b", "a", "c"], [5.0, 5.0, 3.0])).ids == ["b", "a", "c"]
    assert with_ties_as_in(old, Ranked(["b", "a", "c"], [5.0, 4.0, 3.0])).ids == ["a", "b", "c"]


rankings = st.lists(st.integers(0, 12), unique=True, min_size=1, max_size=10)


@settings(derandomize=True, deadline=None)
@given(rankings, rankings)
def test_similarities_equal_their_definitions(one, other):
    depth = max(len(one), len(other))
    agreement = [len({*one[:d]} & {*other[:d]}) / d for d in range(1, depth + 1)]
    expected = agreement[-1] * 0.9**depth + (0.1 / 0.9) * sum(a * 0.9**d for d, a in enumerate(agreement, 1))
    assert rank_biased_overlap(one, other) == pytest.approx(expected)
    assert overlap(one, other) == overlap(other, one) == agreement[-1]
