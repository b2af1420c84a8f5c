"""A graph search that comes back short although more documents pass its filter."""

import contextlib
import re

import numpy as np
import pytest

from hybridsearcher import Dense, DenseField, F, Query, Schema, Text, TextField
from tests.standins.fusion import ElasticsearchFusionStandIn
from tests.standins.fusion.proxy import Proxy

SCHEMA = Schema({"body": TextField(), "spot": DenseField(64), "n": int})
VECTORS = np.random.default_rng(0).normal(size=(1_000, 64))
VECTORS[:300] = VECTORS[0]


@pytest.fixture
def filled(server, index_name, searcher):
    """`filled(vectors)` gives a searcher of an index that holds them."""
    docs = searcher(server.url(index_name))
    docs.create(SCHEMA)

    def fill(vectors):
        words = {len(vectors) - 1: "pear"}
        docs.upsert({"id": str(n), "body": words.get(n, "plum"), "spot": v, "n": n} for n, v in enumerate(vectors))
        return docs

    yield fill
    docs.drop()


def test_equal_vectors_do_not_shorten_a_leg(filled):
    docs = filled(VECTORS)
    assert [len(docs.search(vector=vector, limit=100, fields=[])) for vector in VECTORS[-15:]] == [100] * 15


def test_native_fusion_fills_a_short_leg_as_the_client_does(server, filled, searcher, index_name):
    filled(VECTORS)
    with contextlib.ExitStack() as stack:
        if server.scheme == "elasticsearch":
            server = stack.enter_context(ElasticsearchFusionStandIn(server))
        docs = searcher(server.url(index_name))
        queries = [{"legs": [Text("pear"), Dense(v)], "window": 100, "limit": 90, "fields": []} for v in VECTORS[-6:]]
        for query in queries:
            hits, local = docs.search(**query), docs.search(**query, mode="client")
            assert (len(hits), hits.ids) == (90, local.ids)
        report = docs.verify(Query(**query) for query in queries)
        assert not report.mismatches
        assert {plan.code for plan in report.skipped.values()} <= {"short_dense_leg", "no_fusion_module"}


def test_a_large_index_is_searched_more_widely(server, filled, searcher, index_name, monkeypatch):
    monkeypatch.setattr("hybridsearcher.drivers.lucene.legs.LARGE_GRAPH", 10)
    filled(VECTORS[-9:])
    with Proxy(server) as proxy:

        def width(docs):
            docs.describe()
            proxy.requests.clear()
            docs.search(vector=VECTORS[0], window=100, fields=[])
            request = proxy.seen("_search")[0]
            return max(map(int, re.findall(r"'(?:k|num_candidates)': (\d+)", str(request.body))))

        writer = searcher(proxy.url(index_name))
        assert width(writer) == 150
        writer.upsert([{"id": "tenth", "spot": VECTORS[0]}])
        assert width(writer) == width(searcher(proxy.url(index_name))) == 300


def test_only_a_short_leg_costs_a_count(server, filled, searcher, index_name):
    filled(VECTORS[-20:])
    with Proxy(server) as proxy:
        docs = searcher(proxy.url(index_name))
        docs.describe()

        def sizes(**options):
            proxy.requests.clear()
            found = len(docs.search(vector=VECTORS[0], window=10, fields=[], **options))
            return found, [request.body["size"] for request in proxy.seen("_search")]

        assert sizes() == (10, [10])
        assert sizes(where=F("n") < 3) == (3, [10, 0])
