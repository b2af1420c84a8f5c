"""Several text fields, and the requests that `translate` shows."""

import json
from random import Random

import pytest
from pymilvus import AnnSearchRequest, RRFRanker

from hybridsearcher import (
    Dense,
    DenseField,
    F,
    HybridSearcher,
    Query,
    Schema,
    ScoreFusion,
    SparseField,
    Text,
    TextField,
)
from hybridsearcher.testing.corpus import FILTERABLE, Corpus, random_filter, random_test
from hybridsearcher.testing.reference import passing

FIELDS = {"title": TextField(), "body": TextField(), "spot": DenseField(2, "l2"), "year": int}
DOCUMENTS = [
    {"id": "title", "title": "pear jam", "body": "in a jar", "spot": [1.0, 0.0], "year": 1},
    {"id": "body", "title": None, "body": "pear jam, and more pear", "spot": [2.0, 0.0], "year": 2},
    {"id": "split", "title": "pear", "body": "jam", "spot": [3.0, 0.0], "year": 3},
    {"id": "neither", "title": "pe", "body": "ar", "spot": [4.0, 0.0]},
]


@pytest.fixture
def two_texts(docs):
    docs.create(Schema(FIELDS))
    docs.upsert(DOCUMENTS)
    return docs


def scores(docs, leg):
    return {hit.id: hit.score for hit in docs.search(legs=[leg])}


def test_the_default_search_is_native(two_texts):
    assert two_texts.search("pear", vector=[0, 0], mode="native").ids[-1] == "neither"
    assert scores(two_texts, Text("pear")).keys() == {"title", "body", "split"}
    assert two_texts.verify([Query("pear jam", vector=[0, 0])]).ok


def test_any_number_of_fields_is_summed_natively_with_any_boosts(docs):
    docs.create(Schema({**FIELDS, "note": TextField(), "terms": SparseField()}))
    docs.upsert(document | {"terms": {1: 1.0}, "note": document["id"]} for document in DOCUMENTS)
    boosts, text = {"title": 3, "body": 1, "note": 0.5}, "pear jam neither"
    alone = {name: scores(docs, Text(text, [name])) for name in boosts}
    summed = {one["id"]: sum(boosts[name] * alone[name].get(one["id"], 0) for name in boosts) for one in DOCUMENTS}
    assert scores(docs, Text(text, boosts)) == pytest.approx(summed)
    assert docs.search(legs=[Text(text, boosts), Dense([0, 0])]).plan.mode == "native"


def test_milvus_score_fusion_is_native_where_lite_has_the_right_curve(two_texts):
    legs = [Dense([0, 0], name="near"), Dense([9, 0], name="far", weight=0.5)]
    query = Query(legs=legs, fusion=ScoreFusion.milvus())
    assert (two_texts.search(query).plan.mode, two_texts.verify([query]).ok) == ("native", True)
    assert two_texts.search("pear", vector=[0, 0], fusion=ScoreFusion.milvus()).plan.code == "wrong_score_curve"


def test_a_field_can_keep_the_engines_analyser(docs):
    own = TextField(engine_options={"milvus": {"analyzer_params": {"type": "standard"}}})
    docs.create(Schema({"own": own, "ours": TextField("en")}))
    docs.upsert([{"id": "own", "own": "pears"}, {"id": "ours", "ours": "pears"}])
    assert (docs.search("pear").ids, sorted(docs.search("pears").ids)) == (["ours"], ["ours", "own"])
    assert docs.search("pears", total=True).total == 2


def test_translate_gives_arguments_that_pymilvus_takes(two_texts, pymilvus_client):
    query = Query("pear", vector=[0, 0], where=F("year") < 3)
    [fused] = json.loads(json.dumps(two_texts.translate(query).requests))
    assert fused.pop("method") == "hybrid_search"
    assert fused.pop("terms") == [{"pear": 1, "1:pear": 1}]
    fused |= {
        "reqs": [AnnSearchRequest(**leg) for leg in fused["reqs"]],
        "ranker": RRFRanker(**fused["ranker"]["params"]),
    }
    [hits] = pymilvus_client.hybrid_search(**fused)
    assert {hit["id"]: hit["distance"] for hit in hits} == pytest.approx(
        {hit.id: hit.score for hit in two_texts.search(query)}
    )
    [single] = two_texts.translate(vector=[0, 0], where=F("year") < 3).requests
    assert single.pop("method") == "search"
    assert pymilvus_client.search(**single)[0].ids == ["title", "body"]


def test_a_schema_with_no_vector_or_text_works(docs):
    docs.create(Schema({"year": int}, id_type=int))
    docs.upsert(documents := [{"id": -(2**63), "year": -(2**63)}, {"id": 2**63 - 1}])
    assert list(docs.scan()) == docs.get([-(2**63), 2**63 - 1]) == documents
    assert docs.count(F("year") <= -(2**63)) == 1


def test_a_collection_that_was_replaced_is_noticed(two_texts, milvus_server, index_name):
    two_texts.search(vector=[0, 0])
    with HybridSearcher(milvus_server.url(index_name)) as other:
        other.drop()
        other.create(Schema({"place": DenseField(2, "l2")}))
        other.upsert([{"id": "new", "place": [1, 1]}])
    assert two_texts.search(vector=[0, 0]).ids == ["new"]


def test_get_keeps_what_milvus_itself_would(docs):
    corpus, random = Corpus(3, lacks=()), Random(3)
    docs.create(corpus.schema)
    docs.upsert(corpus.documents)
    keys = sorted(document["id"] for document in corpus.documents)
    filters = [random_test(random, path, op) for path, (_, operators) in FILTERABLE.items() for op in operators]
    for where in filters + [random_filter(random) for _ in range(20)]:
        found = docs.scoped(where).get(keys, fields=[])
        assert found == list(docs.scan(where, fields=[])) == [{"id": key} for key in passing(where, corpus.documents)]


def test_the_largest_filter_parses(two_texts):
    assert two_texts.count({"$or": [{"year": year} for year in range(3, 10_000)]}) == 1


def test_a_list_with_one_zero_finds_both(docs):
    docs.create(Schema({"price": float}))
    docs.upsert([{"id": "plus", "price": 0.0}, {"id": "minus", "price": -0.0}, {"id": "one", "price": 1.0}])
    for where in (F("price").isin([0.0, 5.0]), F("price").isin([-0.0, 5.0])):
        assert (docs.count(where), docs.count(~where)) == (2, 1)
