"""What an index of other software holds or does that a copy of its documents would not."""

import pytest

from hybridsearcher import DenseField, Schema, UnsupportedError
from tests.standins.fusion.proxy import Proxy

TEXT = {"type": "text"}


def losses(docs):
    return "\n".join(sorted(docs.describe().losses))


def test_a_plain_index_loses_nothing(server, foreign, searcher, vector):
    name = foreign({"spot": vector}, {"a": {"body": "pear", "n": 1, "spot": [1, 2]}}, settings={"number_of_shards": 2})
    assert losses(searcher(server.url(name))) == ""


@pytest.mark.parametrize("required", [False, True])
def test_routing_is_a_loss(server, foreign, searcher, required):
    name = foreign({}, _routing={"required": required})
    server.call("PUT", f"/{name}/_doc/a?routing=red&refresh=true", {"n": 1})
    assert "routing" in losses(searcher(server.url(name)))


def test_analysers_of_one_name_differ_by_their_definitions(server, foreign, searcher):
    def described(words):
        analyzer = {"tokenizer": "standard", "filter": ["lowercase", "mine"]}
        analysis = {"analyzer": {"shop": analyzer}, "filter": {"mine": {"type": "stop", "stopwords": words}}}
        mapping = {"body": TEXT | {"analyzer": "standard", "search_analyzer": "shop"}}
        return searcher(server.url(foreign(mapping, settings={"analysis": analysis}))).describe()

    one, same, other = described(["the"]), described(["the"]), described(["a"])
    assert one.analyzers == same.analyzers != other.analyzers
    assert any("'body' has an analyser" in loss and "stop" in loss for loss in one.losses)


def test_what_only_the_engine_can_search_is_a_loss(server, foreign, searcher, vector):
    mapping = {
        "chunks": {"type": "nested", "properties": {"spot": vector}},
        "place": {"type": "geo_point"},
        "body": TEXT | {"similarity": "boolean"},
        "other": {"type": "alias", "path": "body"},
    }
    listed = losses(searcher(server.url(foreign(mapping))))
    assert [word for word in ("'chunks.spot'", "geo_point", "similarity", "'other'") if word not in listed] == []


@pytest.mark.parametrize("server", ["elasticsearch"], indirect=True)
def test_every_vector_is_asked_for_where_the_source_leaves_them_out(server, foreign, searcher, vector):
    """A stand-in: the proxy claims 9.2 in front of 8.19, which knows the flag but has no need of it."""
    mapping = {
        "chunks": {"type": "nested", "properties": {"spot": vector}},
        "bytes": {"type": "dense_vector", "dims": 2, "element_type": "byte"},
        "spot": vector,
    }
    name = foreign(mapping, {"a": {"chunks": [{"spot": [1, 2]}], "bytes": [3, 4], "spot": [5, 6], "n": 1}})
    with Proxy(server) as proxy:
        proxy.edit_next("http", lambda reply: [node.update(version="9.2.0") for node in reply["nodes"].values()])
        docs = searcher(proxy.url(name))
        docs.describe()
        for field, asked in (("chunks", True), ("bytes", True), ("spot", True), ("n", False)):
            for read in (lambda fields: list(docs.scan(fields=fields)), lambda fields: docs.get(["a"], fields=fields)):
                proxy.requests.clear()
                assert field in read([field])[0]
                assert any(b'"exclude_vectors":false' in request.data for request in proxy.requests) == asked


@pytest.mark.parametrize("server", ["elasticsearch", "opensearch2"], indirect=True)
def test_a_nested_vector_that_the_source_lacks_is_unreadable(server, foreign, searcher, vector):
    mapping = {"chunks": {"type": "nested", "properties": {"spot": vector, "text": TEXT}}}
    name = foreign(mapping, _source={"excludes": ["chunks.spot"]})
    assert searcher(server.url(name)).describe().unreadable == {"chunks.spot"}


def test_fields_that_a_schema_hides_are_listed(server, foreign, searcher, vector):
    name = foreign({"spot": vector, "n": {"type": "long"}})
    assert searcher(server.url(name), schema=Schema({"spot": DenseField(2, "l2")})).describe().hidden == {"n"}


@pytest.mark.parametrize("server", ["opensearch2", "opensearch3"], indirect=True)
def test_a_data_stream_is_searched_and_read_only(server, searcher, index_name):
    """Elastic's minimal build cannot delete a data stream, so none is made there."""
    server.call("PUT", f"/_index_template/{index_name}", {"index_patterns": [index_name], "data_stream": {}})
    try:
        server.call("POST", f"/{index_name}/_doc?refresh=true", {"@timestamp": "2024-01-01", "body": "pear"})
        docs = searcher(server.url(index_name))
        [hit] = docs.search("pear")
        assert hit.fields["body"] == docs.get([hit.id])[0]["body"] == next(docs.scan())["body"] == "pear"
        assert "data stream" in docs.describe().read_only
        with pytest.raises(UnsupportedError, match="data stream"):
            docs.upsert([{"id": "a", "body": "plum"}])
    finally:
        server.request("DELETE", f"/_data_stream/{index_name}")
        server.call("DELETE", f"/_index_template/{index_name}")
