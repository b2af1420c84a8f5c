import pytest
from llama_index.core.schema import QueryBundle
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from hybridsearcher import UnsupportedError
from hybridsearcher.integrations.llama_index import HybridRetriever


def group(*tests, condition="and"):
    parts = [
        test if isinstance(test, MetadataFilters) else MetadataFilter(key=test[0], operator=test[1], value=test[2])
        for test in tests
    ]
    return MetadataFilters(filters=parts, condition=condition)


async def test_it_returns_the_searchers_ranking(docs, async_docs):
    def plain(nodes):
        return [(node.node_id, node.score, {"text": node.text, "metadata": node.metadata}) for node in nodes]

    expected = [(hit.id, hit.score, hit.fields) for hit in docs.search("pear", vector=[0, 1], limit=3)]
    bundle = QueryBundle("pear", embedding=[0, 1])
    assert plain(HybridRetriever(docs, similarity_top_k=3).retrieve(bundle)) == expected
    for searcher in (docs, async_docs):
        assert plain(await HybridRetriever(searcher, similarity_top_k=3).aretrieve(bundle)) == expected


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (group(), "abcd"),
        (group(condition="or"), ""),
        (group(condition="not"), "abcd"),
        (group(("team", "in", [])), ""),
        (group(("tags", "any", [])), ""),
        (group(("team", "==", "red"), ("year", ">", 2020)), "c"),
        (group(("team", "!=", "red")), "bd"),
        (
            group(("year", "<=", 2020), group(("year", "in", [2021, 2023]), ("team", "nin", ["blue"])), condition="or"),
            "ad",
        ),
        (group(("team", "==", "red"), ("year", "==", 2021), condition="not"), "d"),
        (group(("tags", "contains", "y")), "ab"),
        (group(("tags", "any", ["x", "z"])), "a"),
        (group(("tags", "all", ["x", "y"])), "a"),
    ],
)
def test_filters(docs, filters, expected):
    assert sorted(node.node_id for node in HybridRetriever(docs, filters=filters).retrieve("pear")) == list(expected)


def test_an_operator_with_no_equal_is_refused(docs):
    with pytest.raises(UnsupportedError, match="text_match"):
        HybridRetriever(docs, filters=group(("team", "text_match", "re")))


def test_without_a_metadata_field_the_other_fields_are_metadata(docs):
    [node] = HybridRetriever(docs, metadata_field=None, filters=group(("metadata.year", "==", 2023))).retrieve("pear")
    assert (node.text, node.metadata) == ("apple and pear pie", {"metadata": {"year": 2023}})
