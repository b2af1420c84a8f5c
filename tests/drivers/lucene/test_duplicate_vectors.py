"""Many documents with one vector, as boilerplate chunks have."""

import numpy as np
import pytest

from hybridsearcher import Dense, DenseField, Query, Schema


@pytest.fixture
def docs(server, searcher, index_name):
    docs = searcher(server.url(index_name))
    docs.create(Schema({"meta": {"spot": DenseField(32)}}, id_type=int))
    yield docs
    docs.drop()


def with_duplicates(count):
    vectors = np.random.default_rng(0).normal(size=(count, 32)).astype(np.float32)
    vectors[::10] = vectors[0]
    return vectors, [{"id": n, "meta": {"spot": vector.tolist()}} for n, vector in enumerate(vectors)]


@pytest.mark.long
def test_duplicates_hide_no_other_document(docs):
    vectors, documents = with_duplicates(6_000)
    docs.upsert(documents)
    others = [n for n in range(1, 6_000, 7) if n % 10]
    found = docs.search_many([Query(vector=vectors[n], limit=1, fields=[]) for n in others])
    assert [hits.ids[0] for hits in found] == others


def indexed_copies(server, index_name):
    hits = server.call("POST", f"/{index_name}/_search", {"size": 1_000})["hits"]["hits"]
    return [hit["_source"]["meta"]["spot"] for hit in hits if int(hit["_id"]) % 10 == 0]


def test_duplicates_are_jittered_in_the_graph_and_read_back_as_written(server, docs, index_name):
    vectors, documents = with_duplicates(400)
    docs.upsert(documents)
    assert len(set(map(tuple, indexed_copies(server, index_name)))) == 40 - 15
    assert list(docs.scan()) == docs.get(range(400)) == docs.get(range(400), fields=["meta.spot"]) == documents
    hits = docs.search(legs=[Dense(vectors[1], exact=True)], limit=400, fields=[])
    assert np.ptp([hit.score for hit in hits if hit.id % 10 == 0]) < 2e-5

    server.call("POST", f"/{index_name}/_update/390?refresh=true", {"doc": {"meta": documents[1]["meta"]}})
    assert docs.get([390])[0]["meta"] == documents[1]["meta"]


def test_a_new_writer_learns_of_duplicates_from_the_index(server, docs, searcher, index_name):
    _, documents = with_duplicates(170)
    docs.upsert(documents[:160])
    for _ in range(20):  # Writing one document again and again makes no duplicates.
        docs.upsert(documents[:1], wait=False)
    assert len(set(map(tuple, indexed_copies(server, index_name)))) == 1
    searcher(server.url(index_name)).upsert(documents[160:])
    assert len(set(map(tuple, indexed_copies(server, index_name)))) == 2


def test_duplicates_that_others_wrote_hide_no_document(server, foreign, vector, searcher):
    vectors = np.random.default_rng(0).normal(size=(1_500, 32)).astype(np.float32)
    vectors[:300] = vectors[0]
    mapping = vector | {"dimension" if "dimension" in vector else "dims": 32}
    docs = searcher(
        server.url(foreign({"spot": mapping}, {str(n): {"spot": v.tolist()} for n, v in enumerate(vectors)}))
    )
    others = range(300, 1_500, 12)
    found = docs.search_many([Query(vector=vectors[n], limit=1, fields=[]) for n in others])
    assert [hits.ids[0] for hits in found] == list(map(str, others))
    assert "many equal vectors" in found[0].plan.notes[-1]


def test_a_search_that_meets_duplicates_notices_them_without_a_sample(server, foreign, vector, searcher):
    documents = {str(n): {"spot": [0, 0] if n % 2 else [n, 1]} for n in range(200)}
    docs = searcher(server.url(foreign({"spot": vector}, documents, _source={"excludes": ["spot"]})))
    assert "many equal vectors" in docs.search(vector=[0, 0]).plan.notes[-1]
