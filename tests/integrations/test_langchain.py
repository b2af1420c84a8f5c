import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests.integration_tests import RetrieversIntegrationTests, VectorStoreIntegrationTests

from hybridsearcher import F, HybridSearcher, InvalidInputError, UnsupportedError
from hybridsearcher.integrations.langchain import HybridRetriever, HybridVectorStore


class TestVectorStore(VectorStoreIntegrationTests):
    @pytest.fixture(params=["memory", "opensearch2"])
    def vectorstore(self, request, index_name):
        url = "memory://" if request.param == "memory" else request.getfixturevalue(request.param).url(index_name)
        store = HybridVectorStore.from_texts([], self.get_embeddings(), url=url)
        with store.docs:
            yield store
            store.docs.drop()


class TestRetriever(RetrieversIntegrationTests):
    retriever_constructor = property(lambda self: HybridRetriever)
    retriever_constructor_params = property(lambda self: {"docs": self.docs})
    retriever_query_example = property(lambda self: "pear")

    @pytest.fixture(autouse=True)
    def _open(self, docs):
        self.docs = docs


def ids(documents):
    return sorted(document.id for document in documents)


def test_the_retriever_returns_the_searchers_ranking(docs):
    hits = docs.search("pear", limit=4)
    expected = [Document(hit.fields["text"], id=hit.id, metadata=hit.fields["metadata"]) for hit in hits]
    assert HybridRetriever(docs=docs).invoke("pear") == expected
    scored = HybridVectorStore(docs).similarity_search_with_score("pear")
    assert scored == [(document, hit.score) for document, hit in zip(expected, hits, strict=True)]


def test_a_calls_filter_narrows_the_retrievers(docs):
    retriever = HybridRetriever(docs=docs, filter={"team": "red"})
    assert ids(retriever.invoke("pear")) == ["a", "c"]
    assert ids(retriever.invoke("pear", filter=~(F("year") < 2021) | (F("team") == "blue"))) == ["c"]
    with pytest.raises(TypeError, match="filters"):
        retriever.invoke("pear", filters={"team": "blue"})
    with pytest.raises(ValueError, match="filters"):
        HybridRetriever(docs=docs, filters={"team": "red"})


@pytest.mark.parametrize("red", [{"search_kwargs": {"filter": {"team": "red"}}}, {"filter": {"team": "red"}}])
async def test_no_call_lifts_the_filter_of_a_stores_retriever(docs, red):
    retriever = HybridVectorStore(docs).as_retriever(**red)
    for given, expected in [({"team": "blue"}, []), (None, ["a", "c"]), ({}, ["a", "c"]), ({"year": 2022}, ["c"])]:
        assert ids(retriever.invoke("pear", filter=given)) == expected
        assert ids(await retriever.ainvoke("pear", filter=given)) == expected
        assert ids(retriever.bind(filter=given).batch(["pear"])[0]) == expected
    assert len(retriever.invoke("pear", k=1)) == 1
    with pytest.raises(InvalidInputError, match="every document"):
        HybridVectorStore(docs, where={})


def test_a_stores_own_filter_confines_reads_and_deletes(docs):
    store = HybridVectorStore(docs, where={"metadata.team": "red"})
    assert ids(store.as_retriever(search_kwargs={"filter": {"year": 2020}}).invoke("pear")) == ["a"]
    assert ids(store.similarity_search_by_vector([1, 0])) == ids(store.get_by_ids(list("abcd"))) == ["a", "c"]
    for nothing in (None, {}):
        with pytest.raises(InvalidInputError):
            store.delete(filter=nothing)
    with pytest.raises(UnsupportedError, match="scope"):
        store.add_texts(["mine now"], [{"team": "red"}], ids=["b"])
    store.delete(["a", "b"])
    store.delete(filter={"year": {"$gt": 2021}})
    assert [document["id"] for document in docs.get(list("abcd"))] == ["b", "d"]


def test_langchains_indexing_api(docs):
    store, records = HybridVectorStore(docs), InMemoryRecordManager("test")
    counts = [index([Document("fig")], records, store, key_encoder="sha256")["num_added"] for _ in range(2)]
    assert (counts, docs.count()) == ([1, 0], 5)


async def test_an_async_searcher_serves_the_async_methods(async_docs):
    store = HybridVectorStore(async_docs)
    await store.aadd_texts(["fig"], [{"team": "blue"}], ids=["e"])
    assert ids(await store.asimilarity_search("fig", filter={"team": "blue"})) == ["b", "e"]
    assert ids(await HybridRetriever(docs=async_docs).ainvoke("fig", filter={"team": "blue"})) == ["b", "e"]
    with pytest.raises(UnsupportedError, match="async"):
        store.similarity_search("fig")


def test_another_embedding_cannot_add_to_an_index(tmp_path):
    class Prompted(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            return super().embed_documents([f"passage: {text}" for text in texts])

    for text in ("pear", "plum"):
        HybridVectorStore.from_texts([text], DeterministicFakeEmbedding(size=64), url=str(tmp_path)).docs.close()
    with pytest.raises(InvalidInputError, match="not made by this embedding"):
        HybridVectorStore.from_texts(["fig"], Prompted(size=64), url=str(tmp_path))
    with HybridSearcher(tmp_path) as docs:
        assert docs.count() == 2
