"""`evaluate` and `tune` on the embedded engine."""

import json
import random

import pytest

import hybridsearcher
from hybridsearcher import Dense, DenseField, HybridSearcher, Query, Ranking, Schema, Text, TextField
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation import evaluate, measure, tune
from tests.migration.comparison import planted


@pytest.fixture(scope="module")
def docs():
    """Document n lies at n on a line; its words say nothing about that."""
    rng = random.Random(0)
    with HybridSearcher("memory://") as docs:
        docs.create(Schema({"body": TextField(), "at": DenseField(2, metric="l2")}, id_type=int))
        docs.upsert({"id": n, "body": f"w{rng.randrange(8)} only{n}", "at": [float(n), 0.0]} for n in range(300))
        yield docs


QUERIES = {str(n): Query(f"w{n % 8}", vector=[n + 0.1, 0.0]) for n in range(5, 285, 7)}
QRELS = {name: {str(int(name) + step): 1 for step in range(-4, 6)} for name in QUERIES}


def test_each_leg_and_the_fusion(docs):
    queries = {
        "both": Query("only7", vector=[8.0, 0.0], offset=5, limit=1),
        "no words": Query("absent", vector=[9.0, 0.0]),
        "unjudged": Query("only1"),
    }
    report = evaluate(docs, queries, {"both": {"7": 1}, "no words": {"9": 1}, "unasked": {"1": 1}}, k=2)
    assert {leg: means["mrr@2"] for leg, means in report.to_dict().items()} == {"text": 0.5, "dense": 0.75, "fused": 1}
    assert list(report.to_dict()["fused"]) == ["ndcg@2", "recall@2", "mrr@2", "map@2"]
    assert report.per_query["text"]["ndcg@2"] == {"both": 1, "no words": 0}
    assert (report.ok, report.queries, len(report.notes)) == (True, 2, 2)


def test_tied_scores_are_judged_in_our_order(docs):
    tie = {"q": Query(legs=[Ranking([2], name="x"), Ranking([1], name="y")])}
    assert [evaluate(docs, tie, {"q": {doc: 1}}).to_dict()["fused"]["mrr@10"] for doc in (1, 2)] == [1, 0.5]


def test_a_cut_off_past_the_default_window(docs):
    report = evaluate(docs, [Query(vector=[0.0, 0.0])], {1: {149: 1}}, k=150)
    assert report.to_dict()["dense"]["mrr@150"] == report.to_dict()["fused"]["mrr@150"] == pytest.approx(1 / 150)


def test_paths_and_progress(docs, tmp_path):
    queries, qrels = tmp_path / "queries.jsonl", tmp_path / "qrels"
    queries.write_text("\n".join(json.dumps({"id": name, **query.to_dict()}) for name, query in QUERIES.items()))
    qrels.write_text("".join(f"{name} 0 {doc} 1\n" for name, grades in QRELS.items() for doc in grades))
    steps = []
    report = evaluate(docs, queries, str(qrels), progress=lambda *step: steps.append(step))
    assert report.to_dict()["dense"]["recall@10"] == 1
    assert steps == [(32, 40), (40, 40)]


def test_judgements_that_do_not_fit(docs):
    with pytest.raises(InvalidInputError, match=r"No query has judgements.*'q1'"):
        evaluate(docs, ["w1"], {"q1": {"1": 1}})
    report = evaluate(docs, ["w1"], {"1": {"doc-1": 1}})
    assert not report.ok and "same ids" in report.notes[0]
    with pytest.raises(InvalidInputError, match="no leg can have that name"):
        evaluate(docs, [Query(legs=[Text("w1", name="fused")])], {"1": {"1": 1}})


@pytest.mark.parametrize("explicit", [False, True])
def test_tune_fetches_once_and_its_code_gives_the_score_that_it_reports(docs, monkeypatch, explicit):
    queries = QUERIES
    if explicit:
        queries = {
            name: Query(legs=[Dense(query.vector, name="near", window=2, weight=0.1), Text(query.text, match="all")])
            for name, query in QUERIES.items()
        }
    fetched, steps, search_legs = [], [], HybridSearcher.search_legs
    monkeypatch.setattr(
        HybridSearcher, "search_legs", lambda self, batch: fetched.extend(batch) or search_legs(self, batch)
    )
    tuning = tune(docs, queries, QRELS, windows=[10, 100], progress=lambda *step: steps.append(step))
    assert len(fetched) == len(queries)
    assert steps == sorted(steps) and steps[-1][0] == steps[-1][1]
    assert tuning.improved and tuning.best.score == pytest.approx(1)
    assert ("name='near'" in tuning.code and "match='all'" in tuning.code) == explicit

    names = {name: getattr(hybridsearcher, name) for name in hybridsearcher.__all__} | {"docs": docs}
    pasted = {
        name: [hit.id for hit in eval(tuning.code, {**names, "text": query.text, "vector": query.vector})]
        for name, query in QUERIES.items()
    }
    assert list(measure(pasted, QRELS)["ndcg@10"].values()) == pytest.approx([1] * len(QUERIES))
    assert tuning.baseline.score == pytest.approx(evaluate(docs, QUERIES, QRELS).to_dict()["fused"]["ndcg@10"])


def test_one_leg_cannot_be_tuned(docs):
    with pytest.raises(InvalidInputError, match="only one leg"):
        tune(docs, dict.fromkeys(QUERIES, "w1"), QRELS)


@pytest.mark.parametrize("function", [evaluate, tune])
@pytest.mark.parametrize(
    ("bad", "message"), [(Query("w1", vector=[1, 2, 3]), "3 dimensions"), (Query("w1", where={"nope": 1}), "nope")]
)
def test_a_bad_query_is_named(docs, function, bad, message):
    with pytest.raises(InvalidInputError, match=f"^Query '250': .*{message}"):
        function(docs, QUERIES | {"250": bad}, QRELS)


def test_bm25_on_cranfield(datasets):
    folder = datasets / "cranfield"
    rows = map(json.loads, (folder / "corpus.jsonl").read_text().splitlines())
    with HybridSearcher("memory://") as docs:
        docs.create(Schema({"title": TextField(), "text": TextField()}))
        docs.upsert({"id": row["_id"], "title": row["title"], "text": row["text"]} for row in rows)
        means = evaluate(docs, folder / "queries.jsonl", folder / "qrels" / "test.tsv").to_dict()
    assert means["fused"] == means["text"]
    assert means["text"]["ndcg@10"] == pytest.approx(0.352, abs=0.005)


def test_tuning_keeps_within_an_engines_window_cap():
    with HybridSearcher("memory://") as index:
        tuning = tune(planted.with_window_cap(planted.fill(index), 20), planted.QUERIES, planted.QRELS)
    assert {trial.window for trial in tuning.trials} == {20}
