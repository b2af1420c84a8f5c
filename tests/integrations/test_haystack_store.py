from dataclasses import replace

import numpy as np
import pytest
from haystack import Document, Pipeline
from haystack.components.writers import DocumentWriter
from haystack.dataclasses import ByteStream, SparseEmbedding
from haystack.document_stores.errors import DuplicateDocumentError
from haystack.document_stores.types import DuplicatePolicy
from haystack.errors import FilterError
from haystack.testing import document_store as standard
from haystack.testing import document_store_async as standard_async
from haystack.utils import Secret

from hybridsearcher import AsyncHybridSearcher, F, InvalidInputError, UnsupportedError
from hybridsearcher.integrations.haystack import HybridDocumentStore, HybridRetriever


class AsStored:
    @staticmethod
    def assert_documents_are_equal(received, expected):
        """The protocol promises no order, and vectors are kept as float32."""

        def comparable(documents):
            rounded = (
                replace(each, embedding=each.embedding and np.float32(each.embedding).tolist()) for each in documents
            )
            return sorted(rounded, key=lambda document: document.id)

        assert comparable(received) == comparable(expected)


class TestStandard(AsStored, standard.DocumentStoreBaseExtendedTests, standard.CountDocumentsByFilterTest):
    @pytest.fixture
    def document_store(self, empty):
        return HybridDocumentStore(empty)

    def test_write_documents(self, document_store):
        for content in ("old", "new"):
            assert document_store.write_documents([Document(id="a", content=content)]) == 1
        assert document_store.filter_documents() == [Document(id="a", content="new")]


class TestStandardAsync(
    AsStored,
    standard_async.CountDocumentsAsyncTest,
    standard_async.CountDocumentsByFilterAsyncTest,
    standard_async.WriteDocumentsAsyncTest,
    standard_async.DeleteDocumentsAsyncTest,
    standard_async.DeleteAllAsyncTest,
    standard_async.DeleteByFilterAsyncTest,
    standard_async.UpdateByFilterAsyncTest,
    standard_async.FilterDocumentsAsyncTest,
):
    @pytest.fixture
    async def document_store(self):
        async with AsyncHybridSearcher("memory://") as docs:
            yield HybridDocumentStore(docs)

    async def test_write_documents_async(self, document_store):
        assert [await document_store.write_documents_async([Document(id="a")]) for _ in range(2)] == [1, 1]
        assert await document_store.filter_documents_async() == [Document(id="a")]


def test_vectors_that_come_later_are_added_and_searched(empty):
    store, sparse = HybridDocumentStore(empty), SparseEmbedding([3], [0.5])
    documents = [Document("a", "pear"), Document("b", "plum", embedding=[1, 0]), Document("c", sparse_embedding=sparse)]
    for document in documents:
        store.write_documents([document])
    AsStored.assert_documents_are_equal(store.filter_documents(), documents)
    found = HybridRetriever(store).run("pear", [1, 0], query_sparse_embedding=sparse)["documents"]
    assert [document.id for document in found] == ["a", "b", "c"]


def test_nothing_is_lost_or_mixed(docs):
    store = HybridDocumentStore(docs)
    with pytest.raises(InvalidInputError, match="unknown origin"):
        store.write_documents([Document("e", "fig", embedding=[0, 1])])
    with pytest.raises(UnsupportedError, match="blob"):
        store.write_documents([Document("e", blob=ByteStream(b"fig"))])
    with pytest.raises(DuplicateDocumentError):
        store.write_documents([Document("e", "fig"), Document("e", "date")], DuplicatePolicy.FAIL)
    for nothing in (None, {}, {"operator": "AND", "conditions": []}):
        with pytest.raises(FilterError, match="tests nothing"):
            store.delete_by_filter(nothing)
    assert store.write_documents(store.filter_documents()) == docs.count() == 4
    HybridDocumentStore(docs.scoped(F("metadata.team") == "red")).delete_all_documents()
    assert sorted(document.id for document in store.filter_documents()) == ["b", "d"]


def test_a_saved_pipeline_writes_and_retrieves(tmp_path, monkeypatch):
    monkeypatch.setenv("HYBRIDSEARCHER_URL", str(tmp_path / "docs"))
    monkeypatch.setenv("HAYSTACK_DESERIALIZATION_ALLOWLIST", "hybridsearcher.*")
    store = HybridDocumentStore(Secret.from_env_var("HYBRIDSEARCHER_URL"), text_field="body")
    indexing, querying = Pipeline(), Pipeline()
    indexing.add_component("writer", DocumentWriter(store))
    querying.add_component("retriever", HybridRetriever(store))
    assert str(tmp_path) not in indexing.dumps() + querying.dumps()
    assert "type: hybridsearcher.integrations.haystack.HybridRetriever" in querying.dumps()
    Pipeline.loads(indexing.dumps()).run({"documents": [Document("a", "pear jam")]})
    assert Pipeline.loads(querying.dumps()).run({"query": "pear"})["retriever"]["documents"][0].content == "pear jam"
