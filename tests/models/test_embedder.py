import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybridsearcher.errors import EngineUnavailableError, InvalidInputError, UnsupportedError
from hybridsearcher.models import OnnxEmbedder, load_embedder, stable_name
from tests.models.bert_graph import Graph

MINILM = "Xenova/all-MiniLM-L6-v2"
WORDS = {"[PAD]": [9, 9], "a": [1, 0], "b": [0, 2], "c": [-3, 4], "ask": [5, 0], "[UNK]": [0, 0]}
STEP = "sentence_transformers.models."
UNNORMALISED = [{"type": STEP + "Transformer", "path": ""}, {"type": STEP + "Pooling", "path": "1_Pooling"}]


def word_model(folder, settings=()):
    """A model whose token vectors are the table above, so that the right embedding can be worked out by hand."""
    graph = Graph()
    tokens = graph.op("Gather", np.float32(list(WORDS.values())), "input_ids")
    (folder / "1_Pooling").mkdir(parents=True)
    graph.save(folder / "model.onnx", ["input_ids"], {"last_hidden_state": tokens})
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    for name, content in {"tokenizer.json": tokenizer, "modules.json": UNNORMALISED, **dict(settings)}.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({}, [[0.5, 1], [-1, 2]]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, [[0.5, 1], [-1, 2]]),
        ({"pooling_mode_cls_token": True}, [[1, 0], [-3, 4]]),
        ({"pooling_mode": "cls"}, [[1, 0], [-3, 4]]),
        ({"pooling_mode_max_tokens": True}, [[1, 2], [1, 4]]),
        ({"pooling_mode_lasttoken": True}, [[0, 2], [1, 0]]),
    ],
)
def test_pools_as_the_model_states_and_ignores_padding(tmp_path, pooling, expected):
    embedder = OnnxEmbedder(word_model(tmp_path, {"1_Pooling/config.json": pooling}))
    assert embedder.embed_documents(["a b", "c a c a"]).tolist() == expected


def test_follows_the_models_length_prompts_and_normalisation(tmp_path):
    settings = {
        "modules.json": [*UNNORMALISED, {"type": STEP + "Normalize", "path": "2_Normalize"}],
        "sentence_bert_config.json": {"max_seq_length": 2},
        "config_sentence_transformers.json": {"prompts": {"query": "ask ", "document": ""}},
    }
    embedder = OnnxEmbedder(word_model(tmp_path, settings))
    assert embedder.embed_documents(["c c a a"])[0] == pytest.approx([-0.6, 0.8])
    assert embedder.embed_query("c b") == pytest.approx(np.array([1, 2]) / 5**0.5)
    assert OnnxEmbedder(tmp_path, query_prompt="").embed_query("c") == pytest.approx([-0.6, 0.8])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"modules.json": [*UNNORMALISED, {"type": STEP + "Dense", "path": "2_Dense"}]}, "Dense step"),
        ({"1_Pooling/config.json": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean"),
    ],
)
def test_refuses_a_model_that_it_would_embed_wrongly(tmp_path, settings, cause):
    with pytest.raises(UnsupportedError, match=cause):
        OnnxEmbedder(word_model(tmp_path, settings))


def test_keeps_the_order_of_many_texts_of_mixed_length(tmp_path):
    counts = np.random.default_rng(0).integers(1, 40, 5000)
    vectors = OnnxEmbedder(word_model(tmp_path)).embed_documents(["b" + " a" * count for count in counts])
    assert vectors[:, 0] == pytest.approx(counts / (counts + 1))


def test_threads_share_one_embedder(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(map(id, pool.map(load_embedder, [word_model(tmp_path), str(tmp_path)] * 8)))) == 1


@pytest.mark.model
def test_a_folder_is_remembered_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    assert stable_name("mine") == stable_name("./mine/") == str(tmp_path / "mine")
    assert stable_name(MINILM) == MINILM


def test_names_what_is_wrong_with_a_folder(tmp_path):
    with pytest.raises(InvalidInputError, match="does not exist"):
        load_embedder(tmp_path / "absent")
    with pytest.raises(InvalidInputError, match="no ONNX weights"):
        load_embedder(tmp_path)
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(InvalidInputError, match=r"no tokenizer\.json"):
        load_embedder(tmp_path)
    (word_model(tmp_path) / "model.onnx").write_text("not a model")
    with pytest.raises(InvalidInputError, match="Cannot load the model"):
        load_embedder(tmp_path)


def test_tells_a_wrong_name_from_a_hub_that_is_down(monkeypatch):
    with pytest.raises(InvalidInputError, match="neither a folder nor a Hugging Face model"):
        load_embedder("not a name")

    def unreachable(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(EngineUnavailableError, match="could not be downloaded"):
        load_embedder("some/model")


@pytest.mark.model
def test_real_model_puts_like_meanings_together():
    embedder = load_embedder(MINILM)
    texts = ["Interest rates rose again. " * 200, "A kitten sleeps on the sofa.", ""]
    vectors = embedder.embed_documents(texts)
    assert vectors.shape == (3, embedder.dim) == (3, 384)
    assert embedder.embed_documents([]).shape == (0, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert (vectors @ embedder.embed_query("napping cat")).argmax() == 1
    assert vectors[2] == pytest.approx(embedder.embed_query(""), abs=1e-5)
    with pytest.raises(InvalidInputError, match="Unicode"):
        embedder.embed_query("half a pair \ud83d")


@pytest.mark.model
def test_a_cached_model_loads_without_the_network():
    load_embedder(MINILM)
    program = f"""
import os, sys
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
from hybridsearcher.models import load_embedder
assert "onnxruntime" not in sys.modules and "numpy" not in sys.modules
print(load_embedder({MINILM!r}).dim)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, env=os.environ) == "384\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.model
def test_a_forked_worker_can_embed_and_then_exit():
    program = f"""
import os, signal
from hybridsearcher.models import OnnxEmbedder
embedder, texts = OnnxEmbedder({MINILM!r}, threads=2), ["some words " * 5] * 100
before = embedder.embed_documents(texts)
if os.fork() == 0:
    signal.alarm(30)  # A hang ends as a failure.
    assert abs(embedder.embed_documents(texts) - before).max() < 1e-5
else:
    print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"
