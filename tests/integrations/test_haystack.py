import pytest
from haystack import Document, Pipeline
from haystack.utils import Secret
from haystack.utils.filters import document_matches_filter

from hybridsearcher import RRF, InvalidInputError, UnsupportedError
from hybridsearcher.integrations.haystack import HybridRetriever
from tests.integrations.conftest import METADATA


def compare(field, operator, value):
    return {"field": field, "operator": operator, "value": value}


RED, RECENT = compare("meta.team", "==", "red"), compare("meta.year", ">=", 2022)


def ids(output):
    return sorted(document.id for document in output["documents"])


async def test_it_returns_the_searchers_ranking(docs, async_docs):
    hits = docs.search("pear", limit=3)
    documents = [Document(id=h.id, content=h.fields["text"], meta=h.fields["metadata"], score=h.score) for h in hits]
    assert HybridRetriever(docs, top_k=3).run("pear") == {"documents": documents}
    for searcher in (docs, async_docs):
        assert await HybridRetriever(searcher).run_async("pear", top_k=3) == {"documents": documents}


@pytest.mark.parametrize(
    "filters",
    [
        RED,
        compare("meta.team", "!=", "red"),
        compare("meta.team", "==", None),
        compare("meta.team", "!=", None),
        compare("meta.team", "not in", ["blue"]),
        compare("id", "in", ["a", "d"]),
        compare("meta.team", "in", []),
        *({"operator": operator, "conditions": []} for operator in ("AND", "OR", "NOT")),
        *({"operator": operator, "conditions": [RED, RECENT]} for operator in ("AND", "OR", "NOT")),
    ],
)
def test_filters_mean_what_they_do_in_haystack(docs, filters):
    expected = [key for key, meta in METADATA.items() if document_matches_filter(filters, Document(id=key, meta=meta))]
    assert ids(HybridRetriever(docs).run("pear", filters=filters)) == expected


def test_a_runs_filter_narrows_the_components(docs):
    assert ids(HybridRetriever(docs, filters=RED).run("pear", filters=RECENT)) == ["c"]
    for lifting, expected in [({}, ["a", "c"]), (compare("meta.team", "==", "blue"), [])]:
        assert ids(HybridRetriever(docs, filters=RED).run("pear", filters=lifting)) == expected
    with pytest.raises(InvalidInputError, match="Haystack filter"):
        HybridRetriever(docs).run("pear", filters={"team": "red"})


def test_a_saved_pipeline_holds_no_url_and_runs_again(docs, monkeypatch):
    monkeypatch.setenv("HYBRIDSEARCHER_URL", docs.url)
    pipeline = Pipeline()
    retriever = HybridRetriever(Secret.from_env_var("HYBRIDSEARCHER_URL"), filters=RED, options={"fusion": RRF(k=1)})
    pipeline.add_component("retriever", retriever)
    assert docs.url not in pipeline.dumps()
    restored = HybridRetriever.from_dict(retriever.to_dict())
    expected = pipeline.run({"query": "pear", "query_embedding": [1, 0.8]})["retriever"]
    assert restored.run("pear", [1, 0.8]) == expected
    assert [(document.id, document.score) for document in expected["documents"]] == [("a", 1.0), ("c", 1 / 3)]
    with pytest.raises(UnsupportedError, match="Secret"):
        HybridRetriever(docs).to_dict()
