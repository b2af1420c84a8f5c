"""BM25 as an inner product, and the statistics behind it."""

from itertools import count
from random import Random

import pytest

from hybridsearcher import HybridSearcher, Query, Schema, Text, TextField
from hybridsearcher.drivers.milvus import statistics, weights


def loaded(url, documents):
    docs = HybridSearcher(url)
    docs.create(Schema({"title": TextField(), "body": TextField("en")}, id_type=int))
    for start in range(0, len(documents), 250):
        docs.upsert(documents[start : start + 250])
    return docs


def scores(docs, text):
    return {hit.id: hit.score for hit in docs.search(text, limit=1_000, fields=[])}


@pytest.fixture(scope="module")
def documents():
    """Later documents are longer, so no early batch has the collection's average length."""
    random = Random(1)

    def text(length):
        words = [f"w{int(random.paretovariate(0.6))}" for _ in range(length)]
        return " ".join(words + ["stemmed"] * random.randint(0, length // 3))

    return [{"id": key, "title": text(random.randint(0, 8)), "body": text(5 + key // 5)} for key in range(600)]


def test_the_stored_weights_never_change():
    assert weights.row_weights(" pear pear jam || 1:jar ") == pytest.approx(
        {
            2129317121: 0.6684126,
            2129317122: 0.2011526,
            2708493746: 0.7273479,
            2708493747: 0.0418829,
            1707312976: 0.4080882,
            1707312977: 0.3611425,
        },
        abs=1e-6,
    )


def test_scores_are_those_of_the_embedded_engine(tmp_path, documents):
    with loaded(f"milvus+lite://{tmp_path}/docs", documents) as lite, loaded("memory://", documents) as ours:
        for text in ("w1", "w7 w30", "w2 w2 w11 absent"):
            assert scores(lite, text) == pytest.approx(scores(ours, text), rel=0.02)
        with HybridSearcher(f"milvus+lite://{tmp_path}/docs") as other:
            other.delete(range(300))
        ours.delete(range(300))
        assert scores(lite, "w7 w30") == pytest.approx(scores(ours, "w7 w30"), rel=0.02)


def test_a_large_collection_is_sampled(tmp_path, documents, monkeypatch):
    monkeypatch.setattr(statistics, "_SLICE_ROWS", 30)
    with loaded(f"milvus+lite://{tmp_path}/docs", documents) as lite, loaded("memory://", documents) as ours:
        sampled, exact = scores(lite, "w9"), scores(ours, "w9")
    assert sampled == pytest.approx(exact, rel=0.2)


def twins():
    owners = {}
    pairs = ((word, owners.setdefault(min(weights.row_weights(word)), word)) for word in map("w{}".format, count()))
    return next((word, twin) for word, twin in pairs if word != twin)


@pytest.mark.parametrize("fused", [False, True])
def test_a_term_that_is_not_yet_counted_adds_no_false_match(tmp_path, monkeypatch, fused):
    word, twin = twins()
    monkeypatch.setattr(statistics, "_EXACT_ROWS", -1_000)  # A few writes then bring no new count.
    with loaded(f"milvus+lite://{tmp_path}/docs", [{"id": 1, "title": word}, {"id": 2, "title": "pear"}]) as docs:
        assert docs.search(word).ids == [1]
        docs.upsert([{"id": 3, "title": f"{twin} fig"}])
        legs = [Text(word), *[Text("absent", name="other")] * fused]
        assert docs.search(legs=legs).ids == [1]
        assert docs.search(twin).ids == [3]


def test_two_terms_with_the_same_dimensions_do_not_find_each_other(tmp_path):
    word, twin = twins()
    documents = [
        {"id": 1, "title": f"{word} pear"},
        {"id": 2, "title": "pear"},
        {"id": 3, "title": twin, "body": "pear"},
    ]
    with loaded(f"milvus+lite://{tmp_path}/docs", documents) as lite, loaded("memory://", documents) as ours:
        for text in (word, twin, f"{twin} pear"):
            best, legs = Text(text, combine="best"), [Text(text), Text("pear", name="pear")]
            for query in (Query(text), Query(legs=[best]), Query(legs=legs)):
                found, expected = ({hit.id: hit.score for hit in docs.search(query)} for docs in (lite, ours))
                assert found == pytest.approx(expected, rel=0.02)
