"""Marks, nested vectors and request bodies, on one index and on its faithful copy on the other engine."""

import contextlib
import uuid

import numpy as np
import pytest

from hybridsearcher import Dense, F, HybridSearcher, InvalidInputError, Text, UnsupportedError
from hybridsearcher.migration import Migration
from tests.migration.production import REQUESTS, products, source_of

COUNT = 60
NEAR = [0.3, -0.2, 0.9, 0.1]
TEXT = {"term": {"title.raw": source_of(7)["title"]}}
BOLT = {"term": {"tenant": "bolt"}}
RRF = {"phase_results_processors": [{"score-ranker-processor": {"combination": {"technique": "rrf"}}}]}


@pytest.fixture(scope="module")
def pair(opensearch2, elasticsearch):
    name = f"test_{uuid.uuid4().hex[:16]}"
    with products(opensearch2, name, COUNT), contextlib.ExitStack() as stack:
        old, new = (stack.enter_context(HybridSearcher(server.url(name))) for server in (opensearch2, elasticsearch))
        stack.callback(new.drop, missing_ok=True)
        Migration(old, new).copy()
        yield old, new


def nearest(vectors_of, count, tenant=None):
    def best(source):
        return max(np.dot(vector, NEAR) / np.linalg.norm(vector) for vector in vectors_of(source))

    numbers = [number for number in range(COUNT) if tenant in (None, source_of(number)["tenant"])]
    return [f"p{number}" for number in sorted(numbers, key=lambda number: -best(source_of(number)))[:count]]


def whole(source):
    return [source["embedding"]]


def chunks(source):
    return [chunk["vector"] for chunk in source["chunks"]]


def test_a_nested_vector_ranks_documents_by_their_best_chunk(pair):
    for docs in pair:
        assert docs.describe().nested["chunks"].leaves["vector"].dim == 4
        leg = Dense(NEAR, "chunks.vector")
        assert docs.search(legs=[leg], limit=5).ids == nearest(chunks, 5)
        assert docs.search(legs=[leg], limit=5, where=F("tenant") == "bolt").ids == nearest(chunks, 5, "bolt")
        assert set(docs.search(legs=[leg, Text("7", ["title"])], limit=2).ids) == {"p7", *nearest(chunks, 1)}
    exact = pair[0].search(legs=[Dense(NEAR, "chunks.vector", exact=True)], limit=5, where=F("tenant") == "bolt")
    assert exact.ids == nearest(chunks, 5, "bolt")


def test_plain_bodies_are_sent_as_they_are(pair):
    counted = {"size": 0, "aggs": {"tenants": {"terms": {"field": "tenant"}}}}
    old, new = (docs.search_dsl([*REQUESTS.values(), counted]) for docs in pair)
    assert [(hits.ids, hits.total) for hits in old] == [(hits.ids, hits.total) for hits in new]
    assert 0 < len(new[-2]) < COUNT
    assert old[-1].facets == new[-1].facets and new[-1].facets["tenants"]["bolt"] == COUNT // 5


def test_each_engines_vector_syntax_runs_on_both(pair):
    theirs = {"field": "embedding", "query_vector": NEAR, "k": 3, "num_candidates": 50}
    nested = {"path": "chunks", "score_mode": "max", "query": {"knn": {"chunks.vector": {"vector": NEAR, "k": 3}}}}
    cases = [
        ({"query": {"knn": {"embedding": {"vector": NEAR, "k": 3, "filter": BOLT}}}}, nearest(whole, 3, "bolt")),
        ({"query": {"nested": nested}}, nearest(chunks, 3)),
        ({"knn": theirs | {"filter": BOLT}}, nearest(whole, 3, "bolt")),
        ({"query": {"bool": {"must": {"knn": theirs}}}}, nearest(whole, 3)),
        ({"retriever": {"knn": theirs}}, nearest(whole, 3)),
    ]
    for docs in pair:
        assert [hits.ids for hits in docs.search_dsl(body | {"size": 3} for body, _ in cases)] == [
            ids for _, ids in cases
        ]


def test_each_engines_fusion_runs_on_both(pair):
    knn = {"field": "embedding", "query_vector": NEAR, "k": 2, "num_candidates": 50}
    rrf = {"retriever": {"rrf": {"retrievers": [{"standard": {"query": TEXT}}, {"knn": knn}]}}}
    hybrid = {"hybrid": {"queries": [TEXT, {"knn": {"embedding": {"vector": NEAR, "k": 2}}}]}}
    weighted = {"combination": {"parameters": {"weights": [0.3, 0.7]}}}
    pipeline = {"phase_results_processors": [{"normalization-processor": weighted}]}
    first, second = nearest(whole, 2)
    for docs in pair:
        by_rank, ranked, by_score = docs.search_dsl(
            [rrf, {"knn": knn, "query": TEXT, "rank": {"rrf": {}}}, {"query": hybrid, "search_pipeline": pipeline}]
        )
        expected = {"p7": 1 / 61, first: 1 / 61, second: 1 / 62}
        assert (
            {hit.id: hit.score for hit in by_rank} == {hit.id: hit.score for hit in ranked} == pytest.approx(expected)
        )
        assert (by_score[0].id, by_score[0].score) == (first, pytest.approx(0.7))


def test_a_stored_pipeline_is_carried_to_the_other_engine(pair, opensearch2, index_name):
    old, new = pair
    request = ({"query": {"hybrid": {"queries": [TEXT, TEXT]}}}, {"search_pipeline": index_name})
    opensearch2.call("PUT", f"/_search/pipeline/{index_name}", RRF)
    try:
        assert "search_pipeline" in str(new.search_dsl([request])[0])
        [here], [there] = old.search_dsl([request]), new.search_dsl(old.resolve_dsl([request]))
    finally:
        opensearch2.call("DELETE", f"/_search/pipeline/{index_name}")
    assert here.ids == there.ids == ["p7"] and here[0].score == pytest.approx(there[0].score)


def test_a_request_that_fails_costs_only_itself(pair):
    good = {"query": TEXT}
    radial = {"query": {"knn": {"embedding": {"vector": NEAR, "min_score": 0.9}}}}
    bad = [{"query": {"no_such_query": {}}}, {"sort": ["absent"]}, {"query": {"knn": 3}}, radial, (good, {"q": "a"})]
    found = pair[1].search_dsl([good, *bad, good])
    assert found[0].ids == found[-1].ids == ["p7"]
    for error, word in zip(found[1:-1], ("no_such_query", "absent", "malformed", "min_score", "'q'"), strict=True):
        assert isinstance(error, InvalidInputError | UnsupportedError) and word in str(error)
    with pytest.raises(UnsupportedError, match="scoped"):
        pair[1].scoped(F("tenant") == "bolt").search_dsl([good])
    with pytest.raises(InvalidInputError, match="list of request bodies"):
        pair[1].search_dsl(good)


@pytest.mark.parametrize("indexes", [1, 2])
def test_a_mark_is_followed_by_exactly_the_later_writes(server, foreign, searcher, index_name, indexes):
    names = [
        foreign(
            {"n": {"type": "long"}},
            {f"{at}-{n}": {"n": n} for n in range(50)},
            settings={"number_of_shards": 3 - 2 * at},
            aliases={index_name: {}},
        )
        for at in range(indexes)
    ]
    docs = searcher(server.url(index_name))
    mark = docs.change_mark()
    assert docs.change_mark() == mark and list(docs.scan(cursor=mark)) == []
    server.call("DELETE", f"/{names[0]}/_doc/0-9")
    assert docs.change_mark() != mark
    lines = [line for n in range(30, 130) for line in ({"index": {"_id": f"{indexes - 1}-{n}"}}, {"n": -n})]
    server.call("POST", f"/{names[-1]}/_bulk?refresh=true", lines)
    assert sorted(-document["n"] for document in docs.scan(cursor=mark)) == list(range(30, 130))
    assert len(list(docs.scan(F("n") < -119, cursor=mark))) == 10
    with pytest.raises(InvalidInputError, match="cursor"):
        list(docs.scan(cursor={"after": {"marks": {"a": "b"}, "shard": "", "after": 0}}))
