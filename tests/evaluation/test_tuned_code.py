"""The search call that `tune` prints must get the score that it reports."""

import random
from statistics import fmean
from types import SimpleNamespace

import pytest

import hybridsearcher
from hybridsearcher import (
    RRF,
    Condorcet,
    Dense,
    DenseField,
    F,
    HybridSearcher,
    InvalidInputError,
    Order,
    Query,
    Ranking,
    Schema,
    ScoreFusion,
    Text,
    TextField,
)
from hybridsearcher.evaluation import Tuning, measure, tune

DOCUMENTS = 400
NAMES = vars(hybridsearcher)


@pytest.fixture(scope="module")
def docs():
    """Document n lies at n on one line, and at a random place on another."""
    rng = random.Random(0)
    with HybridSearcher("memory://") as docs:
        vectors = {name: DenseField(2, metric="l2") for name in ("at", "noisy")}
        docs.create(Schema({"body": TextField(), "shelf": int, **vectors}, id_type=int))
        docs.upsert(
            {
                "id": n,
                "body": " ".join(f"w{rng.randrange(12)}" for _ in range(rng.randint(1, 5))),
                "shelf": n % 3,
                "at": [float(n), 0.0],
                "noisy": [n + rng.gauss(0, 40), 0.0],
            }
            for n in range(DOCUMENTS)
        )
        yield docs


def random_case(rng):
    """Queries of one shape, and for each the values of the variables that the code should have."""
    second_vector, ranking, only_found, gaps = (rng.random() < 0.5 for _ in range(4))
    leg_filter, search_filter = (rng.choice([None, "constant", "varying"]) for _ in range(2))
    queries, variables, qrels = {}, {}, {}
    for number in range(12):
        name, place = str(number), rng.randrange(30, DOCUMENTS - 30)
        qrels[name] = dict.fromkeys(rng.sample(range(place - 30, place + 30), 25), 1)
        values = {
            "text": None if gaps and number % 4 == 0 else f"w{rng.randrange(12)} w{rng.randrange(12)}",
            "vector": [place + 0.1, 0.0],
            "vector_2": [place + 5.1, 0.0],
            "ids": rng.sample(range(DOCUMENTS), 300) if number % 2 else list(qrels[name]),
            "dense_where": {"varying": F("shelf") != number % 3, "constant": F("shelf") != 0}.get(leg_filter),
            "where": {"varying": F("id") >= place - 9, "constant": F("shelf") != 1}.get(search_filter),
        }
        legs = [Text(values["text"], window=3)] if values["text"] else []
        legs.append(Dense(values["vector"], "at", where=values["dense_where"], weight=7))
        if second_vector:
            legs.append(Dense(values["vector_2"], "noisy", name="noisy"))
        if ranking:
            legs.append(Ranking(values["ids"], only_found=only_found))
        queries[name], variables[name] = Query(legs=legs, where=values["where"]), values
    return queries, variables, qrels, 2 + second_vector + ranking, ranking


def run_code(code, docs, values):
    """Runs it as a user would, leaving out the text leg where there is no text."""
    searcher = SimpleNamespace(search=lambda legs, **options: docs.search(legs=list(filter(None, legs)), **options))
    text_leg = {"Text": lambda text, **options: text and Text(text, **options)}
    return eval(code, {**NAMES, **text_leg, **values, "docs": searcher}).ids


@pytest.mark.parametrize("seed", range(40))
def test_the_code_gets_the_reported_score(docs, seed, monkeypatch):
    if seed % 4:  # A gain on so few queries is seldom believed, which would leave only plain RRF to check.
        monkeypatch.setattr(Tuning, "improved", True)
    rng = random.Random(seed)
    queries, variables, qrels, legs, ranking = random_case(rng)
    k, metric = rng.choice([3, 10, 20]), rng.choice(["ndcg", "recall", "map"])
    fusions = [RRF(3), Condorcet(), *([] if ranking else [ScoreFusion(), ScoreFusion("z_score", "mnz")])]
    tuning = tune(
        docs,
        queries,
        qrels,
        k,
        metric=metric,
        fusions=[rng.choice(fusions)],
        weights=[[rng.choice([0, 0.1, 1, 5]) for _ in range(legs)] for _ in range(6)],
        windows=[k, 2 * k],
    )
    pasted = {name: run_code(tuning.code, docs, values) for name, values in variables.items()}
    assert fmean(measure(pasted, qrels, k)[tuning.metric].values()) == pytest.approx(tuning.recommended.score)


def test_at_a_shallow_window_later_ids_of_an_only_found_ranking_move_up(docs):
    """At window 100 the dense legs find all 150 ids; at window 10, only the last two."""
    ranking = Ranking([*range(20, 90), *range(300, 378), 0, 399], only_found=True)
    queries = [Query(legs=[Dense([0, 0], "at"), Dense([399, 0], "at"), ranking])] * 2
    tuning = tune(docs, queries, {"1": {399: 1}, "2": {399: 1}}, metric="mrr", weights=[[0, 0, 1]], windows=[10])
    assert {trial.score for trial in tuning.trials if trial.window == 10} == {0.5}


def test_only_what_differs_between_queries_is_a_variable(docs):
    queries = [
        Query(
            legs=[Text(f"w{n}", match="all", where=F("shelf") == n), Dense([n, 0], "at", where=F("shelf") > 0)],
            where=F("id") > n,
        )
        for n in range(2)
    ]
    tuning = tune(docs, queries, {"1": {399: 0}, "2": {399: 0}}, k=20)
    assert tuning.code.splitlines() == [
        "docs.search(",
        "    legs=[Text(text, where=text_where, match='all'), Dense(vector, where={'shelf': {'$gt': 0}}, field='at')],",
        "    where=where,",
        "    fusion=RRF(k=60),",
        "    window=100,",
        "    limit=20,",
        ")",
    ]


@pytest.mark.parametrize("second", [[Text("w1"), Dense([1, 0], "at")], [Text("w1")]])
def test_weights_keep_their_order_when_the_first_query_lacks_a_leg(docs, second):
    queries = [Query(legs=[Dense([1, 0], "at")]), Query(legs=second)]
    tuning = tune(docs, queries, {"1": {1: 1}, "2": {1: 1}}, fusions=[RRF()], weights=[[0.9, 0.1]], windows=[10])
    assert [trial.weights for trial in tuning.trials if trial.window == 10] == [{"text": 0.9, "dense": 0.1}]
    assert tuning.notes[0].startswith("1 of 2 queries have no text leg.")


def test_one_name_for_two_kinds_of_leg_is_refused(docs):
    queries = [Query("w1", legs=[leg]) for leg in (Ranking([1], name="x"), Dense([1, 0], "at", name="x"))]
    with pytest.raises(InvalidInputError, match="Query '2': The leg 'x' is a dense leg here but a ranking leg"):
        tune(docs, queries, {"1": {1: 1}, "2": {1: 1}})


@pytest.mark.parametrize(
    ("sources", "legs"),
    [
        ((["body"], ["body"]), "Dense(text, name='one', field='one'), Dense(text, name='two', field='two')"),
        ((None, ["body"]), "Dense(text, field='two')"),
    ],
)
def test_the_code_names_each_field_that_the_text_is_embedded_for(sources, legs):
    class Lengths:
        def embed_query(self, text):
            return [float(len(text)), 1.0]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    with HybridSearcher("memory://", embedder=Lengths()) as docs:
        vectors = {name: DenseField(2, source=source) for name, source in zip(("one", "two"), sources, strict=True)}
        docs.create(Schema({"body": TextField(), **vectors}))
        docs.upsert([{"id": "a", "body": "pear", "one": [4, 1]}, {"id": "b", "body": "apple", "one": [5, 1]}])
        tuning = tune(docs, ["pear", "apple"], {1: {"a": 1}, 2: {"b": 1}})
        assert f"[Text(text), {legs}]" in tuning.code
        assert run_code(tuning.code, docs, {"text": "pear"})[0] == "a"


def test_the_code_keeps_cut_offs_text_options_and_an_order_leg(docs, monkeypatch):
    monkeypatch.setattr(Tuning, "improved", True)
    values = {str(n): {"text": f"w{n} w{n + 1}", "vector": [n * 30.0, 0.0]} for n in range(6)}
    queries = {
        name: Query(
            legs=[Text(own["text"], match="all"), Dense(own["vector"], "at", min_score=-20), Order("-id")], total=True
        )
        for name, own in values.items()
    }
    qrels = {name: dict.fromkeys(range(int(name) * 30, int(name) * 30 + 6), 1) for name in values}
    tuning = tune(docs, queries, qrels, fusions=[RRF(3)], weights=[[0.1, 1, 0.5]], windows=[10])
    assert tuning.best.window == 10 and "Order('-id', weight=0.5)" in tuning.code
    pasted = {name: run_code(tuning.code, docs, own) for name, own in values.items()}
    assert fmean(measure(pasted, qrels)["ndcg@10"].values()) == pytest.approx(tuning.best.score)


def test_a_query_that_only_browses_cannot_be_judged(docs):
    with pytest.raises(InvalidInputError, match="Query '2' has no text"):
        tune(docs, ["w1", Query(sort=["shelf"])], {"1": {1: 1}, "2": {1: 1}})
