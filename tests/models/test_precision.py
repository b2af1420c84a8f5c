"""Many texts at once, 8-bit weights, and the path that bfloat16 takes."""

import numpy as np
import pytest

from hybridsearcher import DenseField, HybridSearcher, InvalidInputError, Schema, TextField
from hybridsearcher.models import OnnxEmbedder, load_embedder, runtimes
from tests.models.test_embedder import MINILM

pytestmark = pytest.mark.model

TEXTS = [f"{number} pears and {'plums ' * (number % 7)}" for number in range(40)]


@pytest.fixture(scope="module")
def exact():
    return np.array([load_embedder(MINILM).embed_query(text) for text in TEXTS])


def test_many_texts_keep_their_order(exact):
    assert (load_embedder(MINILM).embed_documents(TEXTS) * exact).sum(axis=1).min() > 0.999


def test_an_index_remembers_8_bit_weights(exact, tmp_path):
    with HybridSearcher(tmp_path) as docs:
        docs.create(Schema({"body": TextField(), "v": DenseField(384, source="body", model=MINILM, precision="int8")}))
        docs.upsert({"id": f"{at:02}", "body": text} for at, text in enumerate(TEXTS))
    with HybridSearcher(tmp_path, embedder=load_embedder(MINILM)) as docs:
        cosines = (np.array([document["v"] for document in docs.scan()]) * exact).sum(axis=1)
        assert cosines.min() > 0.95 and cosines.max() < 0.9995
        # A text has one vector, whether it comes alone or among others.
        assert docs.search(vector=TEXTS[3])[0].score == pytest.approx(1, abs=1e-6)
    with pytest.raises(InvalidInputError, match="precision"):
        DenseField(384, precision="int4")


@pytest.mark.parametrize(("noise", "used"), [(0, True), (0.1, False)])
def test_openvino_is_used_only_where_it_agrees_with_float32(monkeypatch, exact, noise, used):
    """A processor without bfloat16 runs this in float32, so the noise stands in for a model that it would spoil."""
    pytest.importorskip("openvino")
    calls, run = [], runtimes.OpenVino.run

    def noisy(self, inputs, output):
        calls.append(output)
        return run(self, inputs, output) + noise

    monkeypatch.setattr(runtimes, "has_bfloat16", lambda: True)
    monkeypatch.setattr(runtimes.OpenVino, "run", noisy)
    assert (OnnxEmbedder(MINILM).embed_documents(TEXTS) * exact).sum(axis=1).min() > 0.999
    assert (len(calls) > 1) == used
