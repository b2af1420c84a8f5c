import os

import pytest

from hybridsearcher import AsyncHybridSearcher, DenseField, HybridSearcher, Schema, TextField

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

METADATA = {
    "a": {"team": "red", "year": 2020, "tags": ["x", "y"], "note": "undeclared"},
    "b": {"team": "blue", "year": 2021, "tags": ["y"]},
    "c": {"team": "red", "year": 2022, "tags": []},
    "d": {"year": 2023},
}


class Lengths:
    """A stand-in for a model."""

    def embed_query(self, text):
        return [1.0, len(text) / 10]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.fixture
def docs(tmp_path):
    metadata = {"team": str, "year": int, "tags": list[str]}
    with HybridSearcher(tmp_path / "docs", embedder=Lengths()) as docs:
        docs.create(Schema({"text": TextField(), "embedding": DenseField(2, source="text"), "metadata": metadata}))
        texts = ["pear jam", "pear pear tart", "plum", "apple and pear pie"]
        docs.upsert(
            {"id": key, "text": text, "metadata": METADATA[key]} for key, text in zip(METADATA, texts, strict=True)
        )
        yield docs


@pytest.fixture
async def async_docs(docs):
    async with AsyncHybridSearcher(docs.url, embedder=Lengths()) as async_docs:
        yield async_docs


@pytest.fixture(params=["memory", pytest.param("opensearch2", marks=pytest.mark.long)])
def empty(request, index_name):
    """A searcher whose index does not exist yet."""
    url = "memory://" if request.param == "memory" else request.getfixturevalue(request.param).url(index_name)
    with HybridSearcher(url) as docs:
        yield docs
        docs.drop(missing_ok=True)
