"""Tuning on runs whose best setting is known."""

import json
import random
from statistics import fmean

import pytest

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation import fuse_runs, measure, tune_runs
from hybridsearcher.fusion import RRF, Condorcet, Ranked, ScoreFusion


def judged_runs(queries=40, seed=0, **signal):
    """Each run lifts the five relevant documents of 60 by its `signal`, under noise of 1."""
    rng = random.Random(seed)
    qrels = {str(query): dict.fromkeys(map(str, rng.sample(range(60), 5)), 1) for query in range(queries)}
    runs = {name: {} for name in signal}
    for name, lift in signal.items():
        for query, relevant in qrels.items():
            scores = {doc: rng.gauss(lift * (doc in relevant), 1) for doc in map(str, range(60))}
            runs[name][query] = Ranked(sorted(scores, key=scores.get)[::-1], sorted(scores.values())[::-1])
    return runs, qrels


def test_a_useless_leg_loses_its_weight_and_the_code_gives_the_best_score():
    runs, qrels = judged_runs(good=3, junk=0)
    tuning = tune_runs(runs, qrels, windows=[20, 60])
    assert tuning.improved and tuning.verdict.startswith("Tuning helps")
    assert tuning.best.weights["good"] > tuning.best.weights["junk"]
    assert tuning.cross_validated - tuning.baseline.score == pytest.approx(tuning.gain.mean)
    assert json.loads(json.dumps(tuning.to_dict()))["best"]["window"] == tuning.best.window

    names = {"fuse_runs": fuse_runs, "runs": list(runs.values()), "RRF": RRF, "ScoreFusion": ScoreFusion}
    for trial, fused in [(tuning.best, eval(tuning.code, names)), (tuning.baseline, fuse_runs(names["runs"]))]:
        values = measure({query: leg.ids for query, leg in fused.items()}, qrels)["ndcg@10"]
        assert fmean(values.values()) == pytest.approx(trial.score)


@pytest.mark.parametrize("seed", range(3))
def test_a_gain_on_pure_noise_is_not_believed(seed):
    tuning = tune_runs(
        *judged_runs(seed=seed, one=0, other=0), fusions=[RRF(1), RRF(), ScoreFusion()], windows=[10, 60]
    )
    assert tuning.best.score > max(tuning.baseline.score, tuning.cross_validated)
    assert tuning.ok and not tuning.improved and tuning.verdict.startswith("Keep plain RRF")
    assert tuning.recommended == tuning.baseline != tuning.best
    assert tuning.code == "fuse_runs(runs, fusion=RRF(k=60), weights=[1.0, 1.0], window=100)"


def test_no_query_helps_to_choose_its_own_setting():
    """Each query is served only by the weights that fail the other."""
    hit, miss = Ranked(["hit"]), Ranked(["a miss"])
    runs = {"left": {"1": hit, "2": miss}, "right": {"1": miss, "2": hit}}
    tuning = tune_runs(runs, {"1": {"hit": 1}, "2": {"hit": 1}}, k=1, weights=[(1, 0), (0, 1)])
    assert (tuning.best.score, tuning.cross_validated, tuning.folds) == (0.5, 0, 2)


def test_plain_rrf_wins_a_draw_and_legs_without_scores_get_rank_methods_only():
    run = {"1": Ranked(["a"]), "2": Ranked(["a"])}
    tuning = tune_runs({"x": run, "y": run, "z": {}}, {"1": {"a": 1}, "2": {"a": 1}}, metric="mrr")
    assert tuning.best == tuning.baseline
    assert {type(trial.fusion) for trial in tuning.trials} == {RRF, Condorcet}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "p@5"}, "metric must be"),
        ({"folds": 1}, "folds must be"),
        ({"k": 0}, "k must be"),
        ({"fusions": RRF()}, "fusions must be a list"),
        ({"fusions": ["rrf"]}, "fusion must be"),
        ({"weights": [1, 2]}, "weights must be a list"),
        ({"weights": [[1]]}, "2 legs and 1 weights"),
        ({"windows": []}, "windows must be a list"),
        ({"windows": [5]}, "window must be from k"),
        ({"runs": {"only": {}}}, "only one leg"),
        ({"runs": [{}, {}]}, "must map a name"),
        ({"qrels": {"1": {"a": 1}}}, "at least two judged queries"),
    ],
)
def test_bad_options(options, message):
    runs, qrels = judged_runs(2, a=1, b=1)
    with pytest.raises(InvalidInputError, match=message):
        tune_runs(**{"runs": runs, "qrels": qrels, **options})
