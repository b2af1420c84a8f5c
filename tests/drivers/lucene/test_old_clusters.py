"""Real Elasticsearch 7.17 and OpenSearch 1.3 as sources. Their minimal builds hold no vectors."""

from itertools import islice

import pytest

from hybridsearcher import F, Query, Text
from hybridsearcher.migration import Migration, compare
from hybridsearcher.url import Url

COUNT = 150
PROPERTIES = {"title": {"type": "text"}, "body": {"type": "text"}, "team": {"type": "keyword"}, "n": {"type": "long"}}
SOURCES = {
    f"d{n:03}": {
        "title": "pear" if n == 7 else "plum",
        "body": "jam" if n in (7, 8) else "tart",
        "team": f"t{n % 3}",
        "n": n,
    }
    for n in range(COUNT)
}
LEGS = [Text("pear", ["title"], name="title"), Text("jam", ["body"], name="body")]


@pytest.fixture(params=["opensearch1", "elasticsearch7"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def old(server, foreign):
    return server.url(foreign(PROPERTIES, SOURCES, settings={"number_of_shards": 3, "number_of_replicas": 0}))


def test_it_is_searched_and_scanned(old, either):
    docs = either(old)
    assert docs.describe().version in ("1.3.20", "7.17.29")
    hits = docs.search(legs=LEGS)
    assert (hits.ids, hits.plan.mode) == (["d007", "d008"], "client")
    assert docs.search("jam", where=F("n") > 7).ids == ["d008"]
    assert docs.count(F("team") == "t0") == COUNT // 3
    assert docs.get(["d001"]) == [{"id": "d001", **SOURCES["d001"]}]
    scan = docs.scan()
    found = list(islice(scan, 40))
    found += docs.scan(cursor=scan.cursor)
    assert sorted(found, key=lambda document: document["n"]) == [{"id": key, **SOURCES[key]} for key in SOURCES]


def test_the_vendors_current_client_reaches_it(old, server, searcher):
    from elasticsearch import Elasticsearch
    from opensearchpy import OpenSearch

    client = (OpenSearch if server.scheme == "opensearch" else Elasticsearch)(server.http)
    assert searcher(old, client=client).search(legs=LEGS).ids == ["d007", "d008"]
    client.close()


def test_it_is_copied_and_audited(old, searcher):
    move = Migration(searcher(old), new := searcher("memory://"))
    assert move.copy().written == COUNT
    assert move.audit().ok
    assert new.search(legs=LEGS).ids == ["d007", "d008"]


@pytest.mark.parametrize("target", ["opensearch3", "elasticsearch"])
def test_it_is_copied_faithfully_followed_and_compared(old, server, target, searcher, request, index_name, tmp_path):
    source, new = searcher(old), searcher(request.getfixturevalue(target).url(index_name))
    request.addfinalizer(lambda: new.drop(missing_ok=True))
    move, path = Migration(source, new, faithful=True), Url.parse(old).path
    report = move.copy(tmp_path / "move.json")
    assert (report.written, report.losses) == (COUNT, [])
    server.call("PUT", f"{path}/_doc/d001", SOURCES["d007"] | {"n": -1})
    server.call("DELETE", f"{path}/_doc/d002")
    followed = move.follow(tmp_path / "move.json")
    assert (followed.written, followed.deleted) == (1, 1) and move.audit().ok
    body = {"query": {"match": {"body": "jam"}}, "sort": ["n"]}
    assert [docs.search_dsl([body])[0].ids for docs in (source, new)] == [["d001", "d007", "d008"]] * 2
    assert compare(source, new, [Query(legs=LEGS)]).ok
