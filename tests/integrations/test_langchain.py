import math

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests.integration_tests import RetrieversIntegrationTests, VectorStoreIntegrationTests

from hybridsearcher import DenseField, F, HybridSearcher, InvalidInputError, Schema, TextField, UnsupportedError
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


def test_any_metadata_key_can_be_filtered():
    metadatas = [{"team": "red", "page": 1, "loc": {"line": 7}}, {"team": "blue", "page": "iv"}, {"page": 3}]
    store = HybridVectorStore.from_texts(
        ["pear jam", "pear tart", " "], DeterministicFakeEmbedding(size=8), metadatas, ids=list("abc")
    )
    for where in ({"team": "red"}, {"page": {"$lt": 2}}, {"loc.line": 7}):
        assert ids(store.similarity_search("pear", filter=where)) == ["a"]
    assert [document.metadata for document in store.get_by_ids(list("abc"))] == metadatas


class Directions:
    """A stand-in for a model: a text's vector is at the angle in its last word."""

    def embed_query(self, text):
        angle = math.radians(int(text.split()[-1]))
        return [math.cos(angle), math.sin(angle)]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


@pytest.fixture
def compass():
    with HybridSearcher("memory://", embedder=Directions()) as docs:
        docs.create(Schema({"text": TextField(), "embedding": DenseField(2, source="text"), "metadata": {"n": int}}))
        store = HybridVectorStore(docs)
        store.add_texts(["1", "2", "60", "pear 120"], [{"n": n} for n in range(4)], ids=list("abcd"))
        yield store


async def test_maximal_marginal_relevance(compass):
    def found(lambda_mult, **more):
        retriever = compass.as_retriever(search_type="mmr", search_kwargs={"k": 2, "lambda_mult": lambda_mult, **more})
        return [document.id for document in retriever.invoke("0")]

    assert (found(1), found(0.1), found(0.1, fetch_k=3)) == (["a", "b"], ["a", "d"], ["a", "c"])
    assert found(0.1, filter={"n": {"$in": [1, 2]}}) == ["b", "c"]
    assert ids(await compass.amax_marginal_relevance_search_by_vector([1, 0], 2, lambda_mult=0.1)) == ["a", "d"]


async def test_no_document_is_under_the_score_threshold(compass):
    scored = compass.similarity_search_with_relevance_scores("pear 0", k=4)
    assert [document.id for document, _ in scored] == ["d", "a", "b", "c"]
    assert [score for _, score in scored] == pytest.approx([0, 1, 1, 0.5], abs=1e-3)
    retriever = compass.as_retriever(search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.4})
    assert ids(retriever.invoke("pear 0")) == ["a", "b", "c"]
    assert ids(await retriever.ainvoke("pear 0", k=2, filter={"n": {"$gt": 0}})) == ["b", "c"]
    assert retriever.invoke("pear 240") == []


def test_a_call_takes_the_other_arguments_of_search(compass):
    assert ids(compass.similarity_search("0", min_similarity=0.9)) == ["a", "b"]
    assert ids(compass.max_marginal_relevance_search("0", lambda_mult=0.1, min_similarity=0.9)) == ["a", "b"]
    assert ids(HybridRetriever(docs=compass.docs).invoke("0", min_similarity=0.9)) == ["a", "b"]
    scored = compass.similarity_search_with_relevance_scores("0", window=3, where=F("id") != "a")
    assert [document.id for document, _ in scored] == ["b", "c", "d"]
    with pytest.raises(InvalidInputError, match="similarity_score_threshold"):
        compass.as_retriever(search_kwargs={"score_threshold": 0.4}).invoke("0")


def test_a_calls_where_only_narrows(docs):
    red, blue = {"metadata.team": "red"}, {"metadata.team": "blue"}
    for retriever in (
        HybridVectorStore(docs, where=red).as_retriever(),
        HybridVectorStore(docs).as_retriever(where=red),
        HybridRetriever(docs=docs, options={"where": red}),
    ):
        found = [ids(retriever.invoke("pear", where=where)) for where in (blue, None, {"metadata.year": 2022})]
        assert found == [[], ["a", "c"], ["c"]]
