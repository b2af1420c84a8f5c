"""An index remembers what shapes its vectors, and each vector stays with its text."""

import json

import numpy as np
import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    EmbeddingError,
    HybridSearcher,
    InvalidInputError,
    Schema,
    TextField,
    WriteError,
)
from hybridsearcher.drivers import read_stored_schema, stored_schema
from hybridsearcher.models import OnnxEmbedder, load_embedder
from tests.models.test_embedder import MINILM, word_model

SCHEMA = Schema({"title": TextField(), "v": DenseField(2, "l2", source=["title"]), "n": int})
LONG = "the cat sat on the mat " * 50 + "interest rates rose again " * 50


class Lengths:
    def __init__(self):
        self.texts = []

    def embed_documents(self, texts):
        self.texts += texts
        if not all(map(str.strip, texts)) or "boom" in texts:
            raise RuntimeError("bad input")
        return [[len(text), 1] for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@pytest.fixture
def docs(tmp_path):
    with HybridSearcher(tmp_path / "index", embedder=Lengths()) as docs:
        docs.create(SCHEMA)
        docs.upsert([{"id": "a", "title": "pear"}])
        yield docs


def test_a_vector_that_comes_back_beside_another_text_is_made_again(docs):
    docs.upsert([docs.get(["a"])[0] | {"title": "other"}])
    assert docs.get(["a"])[0]["v"] == [5, 1]


@pytest.mark.parametrize("call", ["upsert", "update"])
def test_an_edited_copy_never_brings_its_old_vector_back(docs, call):
    copy = json.loads(json.dumps(docs.get(["a"])[0]))
    for title in ("other", "other", "yet another"):
        with HybridSearcher(docs.url, embedder=Lengths()) as other:
            getattr(other, call)([copy | {"title": title}])
        assert docs.get(["a"])[0]["v"] == [len(title), 1]
    docs.upsert([copy | {"id": "b", "title": "ab"}])
    assert docs.get(["b"])[0]["v"] == [2, 1]


def test_nor_does_a_copy_that_another_process_read(docs):
    copy = {"id": "a", "title": "pear", "v": [99, 1]}  # As the document was before its text became "pear".
    docs.upsert([copy])
    docs.update([copy])
    assert (docs.get(["a"])[0]["v"], docs.embedder.texts) == ([4, 1], ["pear"])
    docs.update([{"id": "a", "v": [99, 1]}])
    assert docs.get(["a"])[0]["v"] == [99, 1]


def test_without_an_embedder_such_a_document_is_refused(docs):
    with HybridSearcher(docs.url) as plain:
        with pytest.raises(WriteError, match="text of 'v' changed"):
            plain.upsert([plain.get(["a"])[0] | {"title": "other"}])
        plain.upsert([{"id": "a", "title": "other", "v": [7, 7]}])
        assert plain.get(["a"])[0]["v"] == [7, 7]


def test_an_unchanged_text_is_embedded_again_only_on_request(docs):
    docs.upsert([{"id": "a", "title": "pear", "n": 1}, {"id": "b", "title": "fig"}])
    assert (docs.embedder.texts, docs.get(["a"])[0]["v"]) == (["pear", "fig"], [4, 1])
    docs.upsert([{"id": "a", "title": "pear", "v": [9, 9]}], vectors="embed")
    assert (docs.embedder.texts[2:], docs.get(["a"])[0]["v"]) == (["pear"], [4, 1])
    docs.upsert([{"id": "a", "title": "other", "v": [4, 1]}], vectors="given")
    assert docs.get(["a"])[0]["v"] == [4, 1]


def test_blank_text_never_reaches_the_embedder(docs):
    chunks = [{"id": str(at), "title": text} for at, text in enumerate(["pear", "", "plum", " \n"])]
    result = docs.upsert(chunks, on_error="collect")
    assert (result.written, list(result.rejected)) == (2, ["1", "3"])
    assert docs.search(legs=[Dense(" ")]) == []


def test_an_embedders_failure_is_our_error_with_the_ids(docs):
    with pytest.raises(EmbeddingError, match="RuntimeError: bad input") as caught:
        docs.upsert([{"id": "b", "title": "boom"}, {"id": "c", "title": "own", "v": [1, 1]}])
    assert (list(caught.value.rejected), caught.value.written) == (["b"], 1)
    assert isinstance(caught.value.__cause__, RuntimeError)
    assert list(docs.upsert([{"id": "b", "title": "boom"}], on_error="collect").rejected) == ["b"]
    with pytest.raises(EmbeddingError):
        docs.search("boom")


def test_a_write_keeps_the_fields_that_its_schema_hides(docs):
    docs.upsert([{"id": "a", "title": "pear", "n": 3}])
    narrow = Schema({"title": TextField(), "v": DenseField(2, "l2")})
    with HybridSearcher(docs.url, schema=narrow, embedder=Lengths()) as other:
        other.upsert([other.get(["a"])[0] | {"title": "other"}])
    assert docs.get(["a"]) == [{"id": "a", "title": "other", "v": [5, 1], "n": 3}]


def test_prompts_are_remembered(tmp_path):
    model, url = word_model(tmp_path / "words"), tmp_path / "index"
    with HybridSearcher(url, embedder=OnnxEmbedder(model, query_prompt="ask ", document_prompt="b ")) as docs:
        docs.create(SCHEMA)
        docs.upsert([{"id": "a", "title": "a"}])
        score = docs.search(vector="c")[0].score
        assert score == pytest.approx(-np.hypot(1 - 0.5, 2 - 1))
    for embedder in (None, OnnxEmbedder(model)):
        with HybridSearcher(url, embedder=embedder) as docs:
            docs.create(SCHEMA, exist_ok=True)
            docs.upsert([{"id": "a", "title": "a"}], vectors="embed")
            assert docs.search(vector="c")[0].score == score
    others = {"query_prompt": OnnxEmbedder(model, query_prompt=""), "runs": OnnxEmbedder(word_model(tmp_path / "new"))}
    for cause, embedder in others.items():
        with HybridSearcher(url, embedder=embedder) as docs, pytest.raises(InvalidInputError, match=cause):
            docs.upsert([{"id": "b", "title": "b"}])


@pytest.mark.model
def test_an_export_takes_the_length_of_its_base_model():
    schema = Schema({"title": TextField(), "v": DenseField(384, source="title", model=MINILM)})
    docs = HybridSearcher("memory://")
    docs.create(schema)
    docs.upsert([{"id": "a", "title": LONG}, {"id": "b", "title": "the cat sat on the mat " * 50}])
    a, b = (document["v"] for document in docs.get(["a", "b"]))
    assert a == pytest.approx(b, abs=1e-6)
    stored = docs.describe().schema
    assert (stored, stored.leaves["v"].max_tokens) == (schema, 256)


@pytest.mark.model
def test_an_index_of_format_1_and_its_copies_keep_the_exports_own_length():
    schema = Schema({"title": TextField(), "v": DenseField(384, source="title", model=MINILM)})
    old = read_stored_schema(json.dumps(json.loads(stored_schema(schema)) | {"format": 1}))
    expected = OnnxEmbedder(MINILM, max_tokens=512).embed_documents([LONG])[0]
    for embedder in (None, load_embedder(MINILM)):
        docs = HybridSearcher("memory://", embedder=embedder)
        docs.create(old)
        docs.upsert([{"id": "a", "title": LONG}])
        assert docs.get(["a"])[0]["v"] == pytest.approx(expected, abs=1e-6)
        assert docs.describe().schema.leaves["v"].origin == old.leaves["v"].origin
    assert expected @ load_embedder(MINILM).embed_documents([LONG])[0] < 0.95
