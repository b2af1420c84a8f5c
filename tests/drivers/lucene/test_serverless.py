"""Both drivers on the stand-ins for Elasticsearch Serverless and Amazon OpenSearch Serverless."""

import contextlib

import pytest

from hybridsearcher import Dense, EngineUnavailableError, F, Schema, TextField, UnsupportedError
from hybridsearcher.testing import Conformance
from tests.reliability.support import DOCUMENTS, QUERY, RANKING, SCHEMA, filled
from tests.standins.fusion.proxy import Proxy
from tests.standins.serverless import AmazonServerlessStandIn, ElasticServerlessStandIn


@pytest.fixture(params=["elastic", "amazon"])
def service(request):
    if request.param == "elastic":
        stand_in = ElasticServerlessStandIn(request.getfixturevalue("elasticsearch"))
    else:
        stand_in = AmazonServerlessStandIn(request.getfixturevalue("opensearch2"), "nextgen")
    with stand_in:
        yield stand_in


def test_the_life_of_an_index(service, either, index_name):
    docs = either(service.url(index_name))
    docs.create(SCHEMA)
    try:
        created = docs.describe().created
        assert docs.upsert(DOCUMENTS).written == 4
        assert docs.search(**QUERY).ids == RANKING  # At once: `wait` holds without a refresh too.
        assert docs.search(legs=[Dense([0, 0], exact=True)]).ids == ["d", *RANKING]
        assert list(docs.scan()) == docs.get(list("abcd")) == DOCUMENTS
        docs.upsert([DOCUMENTS[0] | {"tenant": "blue"}])
        assert docs.count({"tenant": "red"}) == 2
        docs.delete(["b"])
        docs.delete(where=F("tenant") == "blue")
        assert [document["id"] for document in docs.scan()] == ["c"]
        docs.drop()
        docs.create(SCHEMA)
        assert created and docs.describe().created not in ("", created)
    finally:
        docs.drop(missing_ok=True)


def test_an_index_that_others_made(service, searcher, index_name):
    service.server.call("PUT", f"/{index_name}", {"mappings": {"properties": {"body": {"type": "text"}}}})
    docs = searcher(service.url(index_name))
    try:
        docs.upsert([{"id": "a", "body": "pear"}, {"id": "b", "body": "plum"}])
        assert docs.search("pear").ids == ["a"]
        assert sorted(document["id"] for document in docs.scan()) == ["a", "b"]
    finally:
        docs.drop()


def test_a_write_that_does_not_show_in_time_is_said_to_be_stored(opensearch2, searcher, index_name):
    with AmazonServerlessStandIn(opensearch2, "nextgen", "-1") as service, filled(service.url(index_name), []):
        docs = searcher(service.url(index_name), timeout=2)
        assert docs.upsert(DOCUMENTS, wait=False).written == 4
        with pytest.raises(EngineUnavailableError, match="stored, but not yet searchable"):
            docs.refresh()


def test_a_search_collection_refuses_vectors(opensearch2, searcher, index_name):
    with AmazonServerlessStandIn(opensearch2, "search") as service, contextlib.ExitStack() as stack:
        docs = searcher(service.url(index_name))
        with pytest.raises(UnsupportedError, match="holds no vectors"):
            docs.create(SCHEMA)
        docs.create(Schema({"body": TextField()}))
        stack.callback(docs.drop)
        docs.upsert([{"id": "a", "body": "pear"}])
        assert docs.search("pear").ids == ["a"]


def test_a_classic_vector_collection_is_searched_and_refuses_the_rest_by_name(opensearch2, searcher, index_name):
    with AmazonServerlessStandIn(opensearch2, "classic") as service, filled(opensearch2.url(index_name)):
        docs = searcher(service.url(index_name))
        assert docs.search(**QUERY).ids == RANKING
        with pytest.raises(UnsupportedError, match=r"'exact'.*runs no scripts"):
            docs.search(legs=[Dense([0, 0], exact=True)])
        with pytest.raises(UnsupportedError, match=r"'write'.*takes no document ids"):
            docs.upsert(DOCUMENTS, on_error="collect")
        assert {"write", "exact"} <= docs.describe().lacks.keys()
        docs.delete(["a"])
        assert docs.count() == 3


def test_a_gateway_that_hides_the_root_is_no_serverless_service(opensearch2, searcher, index_name):
    with Proxy(opensearch2) as gateway:
        gateway.reply_next(lambda request: not request.segments, status=404, body=b"", times=100)
        assert searcher(gateway.url(index_name)).preview(SCHEMA).version == "2.19.1"


@pytest.mark.long
class TestElasticServerless(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, elasticsearch):
        with ElasticServerlessStandIn(elasticsearch) as service:
            yield service.url


@pytest.mark.long
class TestAmazonServerless(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, opensearch2):
        with AmazonServerlessStandIn(opensearch2, "nextgen", "50ms") as service:
            yield service.url
