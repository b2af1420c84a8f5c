import json
import math

import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    DeadlineError,
    Dense,
    DenseField,
    EngineUnavailableError,
    HybridSearcher,
    InvalidInputError,
    Query,
    Schema,
    SparseField,
    Text,
    TextField,
    UnsupportedError,
)
from hybridsearcher.evaluation import write_run
from hybridsearcher.fusion import Ranked
from hybridsearcher.migration import compare
from tests.migration.comparison.planted import DOCUMENTS, QRELS, QUERIES, TWO_PERCENT, fill

FIRST, SECOND, ELSEWHERE = ["good", "x"], ["x", "good"], ["good", "y"]
LOSS = 1 - 1 / math.log2(3)


def judged(old, new, **options):
    """Compare two runs, each a list of rankings, in which the document "good" is relevant."""
    names = [str(number + 1) for number in range(len(old))]
    runs = (dict(zip(names, run, strict=True)) for run in (old, new))
    return compare(*runs, names, {name: {"good": 1} for name in names}, **options)


def test_the_figures_of_a_small_case():
    found = judged([FIRST] * 4, [SECOND, SECOND, FIRST, FIRST])
    ndcg, mrr = found.metrics["ndcg@2"], found.metrics["mrr@2"]
    assert (ndcg.old, ndcg.new, mrr.new) == pytest.approx((1, 1 - LOSS / 2, 0.75))
    assert ndcg.change.high == pytest.approx(-LOSS / 2 + 3.182446 * LOSS / math.sqrt(12))
    assert (ndcg.change.better, ndcg.change.worse, found.overlap, found.rbo) == (0, 2, 1, pytest.approx(0.95))
    assert [query.id for query in found.worst] == ["1", "2"]
    assert found.headline == "Failed. Quality fell past the limit, though it may be noise."


@pytest.mark.parametrize(
    ("worse", "max_drop", "headline"),
    [
        (0, 0, "Passed. No regression on the judged queries."),
        (2, 0.01, "Passed. Quality is within the limit on average."),
        (20, 0.01, "Failed. Search got worse."),
        (20, 0.2, "Passed. Quality fell, but within the limit."),
    ],
)
def test_the_verdict_claims_what_the_interval_shows(worse, max_drop, headline):
    assert judged([FIRST] * 100, [SECOND] * worse + [FIRST] * (100 - worse), max_drop=max_drop).headline == headline


def test_results_may_differ_only_as_far_as_judgements_vouch_for_them():
    assert judged([SECOND] * 5, [ELSEWHERE] * 5).ok
    unsure = judged([SECOND, FIRST] * 2, [ELSEWHERE, ["y", "good"]] * 2)
    assert (unsure.ok, unsure.metrics["ndcg@2"].change.mean) == (False, 0)
    assert "do not rule out a drop" in unsure.verdict


def test_queries_without_judgements_are_still_held_to_overlap():
    old = {"1": FIRST, "2": FIRST, "3": ["a"]}
    found = compare(old, old | {"3": ["b"]}, ["x", "y", "z"], {"1": {"good": 1}, "2": {"good": 1}})
    assert not found.ok
    assert "Over 1 query without judgements, the top 2 overlap by 0.0%" in found.verdict


@pytest.mark.parametrize("grades", [{"unfound": 1}, {"a": 0}])
@pytest.mark.parametrize(("silent", "ok"), [(59, False), (13, False), (12, True)])
def test_judgements_that_say_nothing_about_either_ranking_do_not_vouch_for_it(grades, silent, ok):
    names = [str(number + 1) for number in range(60)]
    old, new = (dict(zip(names, [[key]] * silent + [["good"]] * (60 - silent), strict=True)) for key in "ab")
    found = compare(old, new, names, {name: grades if old[name] == ["a"] else {"good": 1} for name in names})
    assert found.status == ("passed" if ok else "inconclusive")
    assert (f"{silent} had no relevant hit on either side" in found.verdict) is not ok
    assert any(note.startswith(f"{silent} of 60 queries changed") for note in found.notes)


@pytest.mark.parametrize(
    ("seen", "unseen", "status"),
    [(10, 200, "passed"), (9, 200, "inconclusive"), (3, 3, "passed"), (3, 4, "inconclusive"), (0, 9, "inconclusive")],
)
def test_sparse_judgements_count_if_enough_changed_queries_have_a_relevant_hit(seen, unseen, status):
    found = judged([FIRST] * seen + [["a", "b"]] * unseen, [ELSEWHERE] * seen + [["c", "d"]] * unseen)
    assert found.status == status
    assert found.verdict.count("nDCG@2 went from") == 1


def test_too_little_evidence_excuses_no_fall_in_quality():
    assert judged([FIRST] + [["a"]] * 9, [["b"]] * 10).status == "failed"


def test_the_failure_and_the_largest_change_are_named_apart(sound, memory):
    lost = sound.search(QUERIES["q0"]).ids[:1]
    found = compare(sound, fill(memory(), language=None, without=lost), QUERIES, QRELS, max_drop=1)
    assert (found.headline, found.blame) == ("Failed. Documents are missing.", "missing")
    assert "nDCG@10 went from" in found.reasons[1]
    assert found.reasons[2:] == [
        "The failure is blamed on missing documents.",
        "The main cause of change is the text leg.",
    ]


def test_different_counts_are_noted_even_if_no_hit_is_missing(sound, memory):
    queries = [Query(vector=QUERIES["q0"].vector)]
    hits = sound.search(queries[0]).ids
    found = compare(sound, fill(memory(), without={document["id"] for document in DOCUMENTS} - set(hits)), queries)
    assert found.ok
    assert found.notes == ["The indexes hold different numbers of documents: 400 in the old and 10 in the new."]


def test_the_hard_queries_of_a_real_collection_do_not_fail_an_improvement(datasets, memory):
    folder = datasets / "cranfield"
    rows = list(map(json.loads, (folder / "corpus.jsonl").read_text().splitlines()))
    sides = memory(), memory()
    for index, language in zip(sides, (None, "en"), strict=True):
        index.create(Schema({"text": TextField(language)}))
        index.upsert({"id": row["_id"], "text": row["text"]} for row in rows)
    found = compare(*sides, folder / "queries.jsonl", folder / "qrels" / "test.tsv")
    hard = [query.overlap for query in found.queries if query.old_ndcg == query.new_ndcg == 0]
    assert sum(hard) / len(hard) < 0.8
    assert found.ok, found.verdict


@pytest.mark.parametrize(
    ("queries", "unsearched"),
    [
        (["pear"], ["notes.text", "one", "two", "terms"]),
        ([Query(legs=[Text("pear", ["title"]), Dense([1, 0], "two")])], ["body", "notes.text", "one", "terms"]),
        (
            [Query(" ", sparse={1: 1.0}, legs=[Dense([1, 0], "one", weight=0)])],
            ["title", "body", "notes.text", "one", "two"],
        ),
        (
            [
                Query("pear", sparse={1: 1.0}, legs=[Dense([1, 0], "one")]),
                Query(legs=[Text("pear", {"notes.text": 2}), Dense([1, 0], "two")]),
            ],
            [],
        ),
    ],
)
def test_the_verdict_names_each_field_that_no_query_searched(memory, queries, unsearched):
    index = memory()
    texts = {"title": TextField(), "body": TextField(), "notes": {"text": TextField()}}
    index.create(Schema({**texts, "one": DenseField(2), "two": DenseField(2), "terms": SparseField(), "year": int}))
    index.upsert([{"id": "a", "title": "pear", "one": [1, 0], "two": [1, 0], "terms": {1: 1.0}}])
    for old in (index, {"1": ["a"], "2": ["a"]}):
        found = compare(old, index, queries)
        assert (found.ok, list(found.to_dict()["unsearched"])) == (True, unsearched)
        assert found.headline.endswith(", but not every field was searched.") is bool(unsearched)
        assert [path for path in index.describe().schema.leaves if f"field {path!r}" in found.verdict] == unsearched


def test_a_pass_states_its_queries_and_its_threshold(sound):
    assert compare(sound, sound, QUERIES).reasons[0] == (
        "Over 40 queries, the top 10 overlap by 100.0% on average; at least 80.0% is required."
    )
    quality = compare(sound, sound, QUERIES, QRELS).reasons[0]
    assert quality.startswith("Over 40 judged queries") and quality.endswith("the allowed drop is 0.01.")


@pytest.mark.parametrize("error", [UnsupportedError, DeadlineError, EngineUnavailableError])
def test_a_side_that_cannot_count_is_still_compared(sound, error):
    class CannotCount(HybridSearcher):
        def count(self, where=None):
            raise error("No count.")

    with CannotCount("memory://") as new:
        found = compare(sound, fill(new), QUERIES)
    assert (found.ok, found.old.documents, found.new.documents) == (True, len(DOCUMENTS), None)


def test_a_side_whose_text_cannot_be_read_is_still_compared(sound):
    class CannotGet(HybridSearcher):
        def get(self, ids, *, fields=None):
            raise DeadlineError("Too slow.")

    with CannotGet("memory://") as new:
        found = compare(sound, fill(new), QUERIES)
    assert (found.ok, found.notes) == (True, ["The hits' text could not be read. Too slow."])


def test_the_same_results_blame_nothing(sound):
    found = compare(sound, sound, QUERIES, QRELS)
    assert (found.ok, found.overlap, found.rbo, found.blame, found.worst, found.notes) == (True, 1, 1, None, [], [])


def test_without_judgements_it_never_speaks_of_regression(sound, memory):
    for new in (sound, fill(memory(), language=None)):
        found = compare(sound, new, QUERIES)
        assert found.ok is (new is sound)
        assert found.metrics == {}
        assert "regression" not in (json.dumps(found.to_dict()) + found.to_html()).lower()


def test_two_sides_that_find_nothing_do_not_pass(sound, memory):
    empty = memory()
    empty.create(Schema({"body": TextField()}))
    for qrels in (None, {"1": {"a": 1}}):
        found = compare(empty, empty, ["anything"], qrels)
        assert (found.ok, found.status, found.overlap) == (False, "inconclusive", None)
    word = QUERIES["q0"].text
    assert compare(sound, sound, [word, "zzz", "yyy"]).status == "inconclusive"
    mostly = compare(sound, sound, [word, word, "zzz"])
    assert mostly.ok
    assert mostly.notes == ["Neither side found anything for 1 of 3 queries, which are left out of the overlap."]


def test_judgements_about_other_documents_do_not_pass(sound):
    found = compare(sound, sound, QUERIES, {name: {"elsewhere": 1} for name in QUERIES})
    assert found.status == "inconclusive"
    assert "same ids" in found.verdict


def test_an_empty_new_index_fails_for_its_missing_documents(sound, memory):
    found = compare(sound, fill(memory(), without={document["id"] for document in DOCUMENTS}), QUERIES, QRELS)
    assert (found.ok, found.overlap, list(found.causes)) == (False, 0, ["missing"])


def test_an_empty_old_index_is_no_baseline(sound, memory):
    empty = fill(memory(), without={document["id"] for document in DOCUMENTS})
    assert compare(empty, sound, QUERIES, QRELS).status == "inconclusive"


def test_missing_documents_can_be_allowed(sound, memory):
    assert compare(sound, fill(memory(), without=TWO_PERCENT), QUERIES, max_missing=0.05).ok


def test_either_side_may_be_a_run(sound, memory, tmp_path):
    results = zip(QUERIES, sound.search_many(QUERIES.values()), strict=True)
    run = {name: Ranked(hits.ids, [hit.score for hit in hits]) for name, hits in results}
    with (path := tmp_path / "today.trec").open("w") as out:
        write_run(run, out)
    for saved in (run, path, str(path), {name: list(map(int, ranked.ids)) for name, ranked in run.items()}):
        for sides in ((saved, sound), (sound, saved)):
            found = compare(*sides, QUERIES, QRELS)
            assert (found.ok, found.rbo, found.legs) == (True, 1, {})
    assert found.new.latency is None
    assert found.old.latency.searches == len(QUERIES)
    assert compare(path, fill(memory(), without=TWO_PERCENT), QUERIES).blame == "missing"
    assert compare(path, fill(memory(), language=None), QUERIES).blame == "unknown"


def test_gaps_in_a_run_never_favour_the_new_side():
    qrels = {"1": {"good": 1}, "2": {"good": 1}}
    lacks_a_query = compare({"1": FIRST}, {"1": SECOND, "2": FIRST}, ["x", "y"], qrels)
    assert (lacks_a_query.ok, len(lacks_a_query.queries)) == (False, 1)
    assert "which are left out" in lacks_a_query.notes[0]
    assert compare({"1": FIRST, "2": FIRST}, {"1": FIRST}, ["x", "y"], qrels).metrics["ndcg@2"].new == 0.5
    shallow = compare({"1": ["x"]}, {"1": SECOND}, ["x"], qrels)
    assert shallow.metrics["ndcg@1"].new == 0
    assert "stops at rank 1" in shallow.notes[0]


@pytest.mark.parametrize(("covered", "status"), [(1, "inconclusive"), (19, "inconclusive"), (20, "passed")])
def test_an_old_run_that_lacks_most_queries_is_no_baseline(sound, covered, status):
    run = {name: sound.search(QUERIES[name]).ids for name in list(QUERIES)[:covered]}
    for qrels in (None, QRELS):
        found = compare(run, sound, QUERIES, qrels)
        assert found.status == status
        assert (f"nothing for {40 - covered} of 40 " in found.verdict) is not found.ok


def test_an_old_run_need_only_cover_the_judged_queries(sound):
    names = list(QUERIES)
    run = {name: sound.search(QUERIES[name]).ids for name in names[:15]}
    assert compare(run, sound, QUERIES, {name: QRELS[name] for name in run}).ok
    assert "2 of 3 judged queries" in compare(run, sound, QUERIES, {name: QRELS[name] for name in names[14:17]}).verdict


def test_a_shallow_old_run_is_judged_at_its_own_depth():
    names = [str(number + 1) for number in range(60)]
    old = dict.fromkeys(names, ("0",))
    qrels = {name: dict.fromkeys(range(40), 1) for name in names}
    found = compare(old, old | {"1": ["wrong"], "2": ["wrong", "0"]}, names, qrels)
    assert (found.ok, found.k, list(found.metrics)) == (False, 1, ["ndcg@1", "recall@1", "mrr@1"])
    assert found.metrics["ndcg@1"].change.mean == found.causes["unknown"].ndcg == pytest.approx(-2 / 60)
    assert "Similarity of the top 1<" in found.to_html()
    assert found.reasons[-1].startswith("A saved run holds only the final rankings")


@pytest.mark.parametrize("place", [0, 1, 6, 119])  # Timed alone, sent in a batch, and used to warm up.
def test_a_bad_query_is_named_with_its_side(sound, place):
    queries = list(QUERIES.values()) * 3
    queries[place] = bad = Query("x", vector=[1, 2, 3])
    with pytest.raises(InvalidInputError, match=f"^Query '{place + 1}' on the old side: .*3 dimensions"):
        compare(sound, sound, queries)
    queries[place] = good = Query("x")
    with pytest.raises(InvalidInputError, match=f"^Query '{place + 1}' on the new side: .*3 dimensions"):
        compare(sound, sound, queries, new_settings=lambda query: bad if query is good else query)


def test_progress_reaches_the_total_and_the_report_is_plain_json(sound, memory):
    seen = []
    found = compare(sound, fill(memory(), metric="l2"), QUERIES, QRELS, progress=lambda *at: seen.append(at))
    assert seen[-1] == (len(QUERIES), len(QUERIES))
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False)) == found.to_dict()
    assert repr(found) == f"<Comparison: {found.verdict}>"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queries": []}, "no queries"),
        ({"k": 0}, "k must be"),
        ({"max_drop": float("nan")}, "max_drop"),
        ({"min_overlap": 80}, "min_overlap must be from 0 to 1"),
        ({"qrels": {"other": {"a": 1}}}, "No query has judgements"),
        ({"qrels": {}}, "No query has judgements"),
        ({"old": {"other": ["a"]}}, "hits for none of the queries"),
        ({"old": {"q0": {"a": math.nan}}}, "Query 'q0' of the run: .* not a finite number"),
        ({"old": {"q0": {1.5: 1}}}, "a list of ids"),
        ({"old": {"q0": "abc"}}, "a list of ids"),
        ({"old": "opensearch://me:hunter2@localhost/docs"}, r"HybridSearcher\(url\)"),
        ({"new": AsyncHybridSearcher("memory://")}, "must be a HybridSearcher"),
        ({"new": {"q0": ["a"]}, "new_settings": {"window": 5}}, "saved run"),
        ({"new_settings": {"k": 5}}, "not an option"),
        ({"new_settings": lambda query: None}, "a Query"),
    ],
)
def test_bad_input_is_named(sound, changes, message):
    with pytest.raises(InvalidInputError, match=message) as raised:
        compare(**{"old": sound, "new": sound, "queries": QUERIES, **changes})
    assert "hunter2" not in str(raised.value)
