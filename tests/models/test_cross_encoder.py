from types import SimpleNamespace

import pytest

from hybridsearcher import HybridSearcher, Schema, TextField
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.models import CrossEncoder, load_embedder
from tests.models.bert_graph import export_cross_encoder

QUESTION = "How many people live in Berlin?"
ANSWER = "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."
ASIDE = "Berlin is well known for its museums."

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return export_cross_encoder("cross-encoder/ms-marco-MiniLM-L6-v2", tmp_path_factory.mktemp("cross-encoder"))


def hits(*fields):
    return [SimpleNamespace(fields=each) for each in fields]


def test_gives_the_scores_on_the_models_card(model):
    scorer = CrossEncoder(model)
    scores = scorer(QUESTION, hits({"body": ASIDE, "year": 2020}, {"body": ANSWER, "title": None}))
    assert scores == pytest.approx([-4.320078, 8.607138], abs=1e-3)
    assert scorer(QUESTION, []) == []
    assert scorer(QUESTION, hits({"body": ANSWER + " More words." * 2000}))[0] > 0


def test_reranks_a_search(model):
    docs = HybridSearcher("memory://")
    docs.create(Schema({"body": TextField()}))
    docs.upsert([{"id": "answer", "body": ANSWER}, {"id": "echo", "body": "Many people like how live music sounds."}])
    assert docs.search(QUESTION).ids == ["echo", "answer"]
    assert docs.search(QUESTION, rerank=CrossEncoder(model)).ids == ["answer", "echo"]


def test_reads_only_the_named_fields(model):
    scorer = CrossEncoder(model, fields=["page.body"])
    assert scorer(QUESTION, hits({"page": {"body": ASIDE}, "note": ANSWER})) == pytest.approx([-4.320078], abs=1e-3)
    with pytest.raises(InvalidInputError, match=r"No hit has text in \['page.body'\]"):
        scorer(QUESTION, hits({"body": ANSWER}))


def test_a_model_of_the_other_kind_is_refused(model):
    with pytest.raises(InvalidInputError, match="not a cross-encoder"):
        CrossEncoder("Xenova/all-MiniLM-L6-v2")
    with pytest.raises(InvalidInputError, match="not an embedding"):
        load_embedder(model)
