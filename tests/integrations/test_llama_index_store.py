"""LlamaIndex ships no standard tests for a vector store, so ours is run through its index and beside its own store."""

import pytest
from llama_index.core import Document, StorageContext, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.schema import IndexNode, NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQuery

from hybridsearcher import AsyncHybridSearcher, F, InvalidInputError, UnsupportedError
from hybridsearcher.integrations.llama_index import HybridVectorStore
from tests.integrations.test_llama_index import group


def node(key, text, embedding, source, cls=TextNode, **settings):
    relationships = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)}
    return cls(id_=key, text=text, embedding=embedding, relationships=relationships, **settings)


NODES = [
    node("a", "pear jam", [1, 0], "one", metadata={"team": "red", "year": 2020}, excluded_llm_metadata_keys=["year"]),
    node("b", "plum tart", [0.99, 0.1], "one", metadata={"team": "blue", "year": 2021}, start_char_idx=9),
    node("c", "fig roll", [0, 1], "two", IndexNode, metadata={"team": "red", "year": 2022}, index_id="x"),
]


@pytest.fixture
def store(empty):
    store = HybridVectorStore(empty)
    assert store.get_nodes() == []
    assert store.add(NODES) == ["a", "b", "c"]
    return store


def query(**settings):
    return VectorStoreQuery(**{"query_embedding": [1, 0.01], "query_str": "fig", "similarity_top_k": 2, **settings})


def test_nodes_read_back_whole(store):
    expected = [each.model_copy(update={"embedding": None}) for each in NODES]
    assert store.get_nodes(["a", "b", "c"]) == expected
    assert store.query(query()).nodes == expected[:2]
    assert store.get_nodes(filters=group(("ref_doc_id", "==", "two"))) == expected[2:]
    assert store.get_nodes([]) == []


def test_it_answers_as_llamaindexs_own_store_does(store):
    own = SimpleVectorStore()
    own.add(NODES)
    for settings in [{}, {"node_ids": ["b", "c"]}, {"filters": group(("team", "==", "red"), ("year", ">", 2000))}]:
        ours, theirs = store.query(query(**settings)), own.query(query(**settings))
        assert ours.ids == theirs.ids
        assert ours.similarities == pytest.approx(theirs.similarities, abs=1e-5)


def test_query_modes(store):
    for settings, expected in [
        ({"mode": "hybrid"}, "ca"),
        ({"mode": "hybrid", "alpha": 1.0}, "ab"),
        ({"mode": "hybrid", "alpha": 0.0}, "c"),
        ({"mode": "hybrid", "hybrid_top_k": 3}, "cab"),
        ({"mode": "text_search", "query_embedding": None}, "c"),
        ({"mode": "mmr", "mmr_threshold": 0.1}, "ac"),
        ({"doc_ids": ["two"]}, "c"),
        ({"filters": group(condition="or")}, ""),
    ]:
        assert "".join(store.query(query(**settings)).ids) == expected, settings
    with pytest.raises(UnsupportedError, match="svm"):
        store.query(query(mode="svm"))


def test_deleting(store):
    for nothing in (None, group()):
        with pytest.raises(InvalidInputError, match="clear"):
            store.delete_nodes(filters=nothing)
    store.delete_nodes([])
    store.delete_nodes(["a", "b"], group(("team", "==", "blue")))
    assert store.client.count() == 2
    HybridVectorStore(store.client, where=F("metadata.year") == 1999).clear()
    store.delete("one")
    assert [each.node_id for each in store.get_nodes()] == ["c"]
    store.clear()
    assert store.client.count() == 0


async def test_through_an_index_with_an_async_searcher():
    async with AsyncHybridSearcher("memory://") as docs:
        index = VectorStoreIndex.from_vector_store(HybridVectorStore(docs), MockEmbedding(4))
        await index.ainsert_nodes([TextNode(text="pear jam"), TextNode(text="plum tart")])
        found = await index.as_retriever(vector_store_query_mode="hybrid", similarity_top_k=1).aretrieve("plum")
        assert [each.text for each in found] == ["plum tart"]


def test_an_index_that_embeds_for_itself_takes_none_of_llamaindexs_vectors(docs):
    context = StorageContext.from_defaults(vector_store=HybridVectorStore(docs))
    documents = [Document(text="a long fig roll with cream", id_="menu")]
    index = VectorStoreIndex(documents, storage_context=context, embed_model=MockEmbedding(2))
    [top, other] = index.as_retriever(similarity_top_k=2).retrieve("as many letters as that is")
    assert (top.text, top.score, other.text) == (documents[0].text, pytest.approx(1), "apple and pear pie")
