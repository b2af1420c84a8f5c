"""Totals, facets, sorting and highlights: on the engine where it is exact, and right where it is not."""

from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest

from hybridsearcher import DenseField, F, Facet, Schema, Text, TextField
from tests.standins.fusion.proxy import Proxy

START = datetime(2024, 1, 1, tzinfo=UTC)
FIELDS = {"body": TextField(), "brand": str, "price": float, "n": int, "new": bool, "at": datetime, "day": date}
RANDOM = Random(0)
DOCUMENTS = [
    {"id": f"d{n:03}", "body": RANDOM.choice(["pear", "plum", "pear jam"])}
    | {
        name: value
        for name, value in {
            "brand": f"b{int(RANDOM.paretovariate(0.5)) % 90}",
            "price": RANDOM.randrange(40) / 10,
            "n": RANDOM.randrange(-5, 5),
            "new": RANDOM.random() < 0.3,
            "at": START + timedelta(milliseconds=RANDOM.randrange(9)),
            "day": START.date() + timedelta(RANDOM.randrange(9)),
        }.items()
        if RANDOM.random() < 0.9
    }
    for n in range(300)
]
FACETS = [
    [Facet("brand", limit=7), "price", "n", "new", "at", "day"],
    [Facet("price", ranges=[0.5, 2.1]), Facet("n", ranges=[-0.5, 0, 3]), Facet("day", ranges=[date(2024, 1, 4)])],
    [Facet("at", ranges=[START + timedelta(microseconds=2_001)]), Facet("brand", where=F("n") > 2)],
]
PAGES = [{"text": "pear", "facets": facets, "sort": ["-price", "new"], "offset": 20} for facets in FACETS] + [
    {"sort": [name], "where": F("n") != 0, "offset": 230, "limit": 50} for name in ("-brand", "n", "-at", "day")
]


def page(docs, **options):
    hits = docs.search(total=True, **options)
    facets = {name: list(counts.items()) for name, counts in (hits.facets or {}).items()}
    return hits.total, facets, [(hit.id, hit.fields) for hit in hits]


@pytest.fixture
def reference(searcher):
    docs = searcher("memory://")
    docs.create(Schema(FIELDS))
    docs.upsert(DOCUMENTS)
    return docs


@pytest.mark.parametrize("shards", [1, 3])
def test_a_page_takes_two_round_trips(server, searcher, index_name, reference, shards):
    docs = searcher(server.url(index_name))
    docs.create(
        Schema(FIELDS | {"spot": DenseField(2, required=False)}), engine_options={server.scheme: {"shards": shards}}
    )
    try:
        docs.upsert(DOCUMENTS)
        with Proxy(server) as proxy:
            behind = searcher(proxy.url(index_name))
            behind.describe()
            for options in PAGES:
                proxy.requests.clear()
                assert page(behind, **options) == page(reference, **options)
                assert len(proxy.requests) <= (2 if "text" in options else 1)
            proxy.requests.clear()
            hits = behind.search("jam", total=True, facets=["brand"], highlight=["body"])
            assert (len(proxy.requests), hits[0].highlights["body"][0].html()) == (2, "pear <mark>jam</mark>")

        extremes = [{"id": "x", "price": -0.0, "n": 2**63 - 1}, {"id": "y", "price": 0.0, "n": -(2**63)}, {"id": "a"}]
        for side in (docs, reference):
            side.upsert(extremes)
        where = F("id").isin(["a", "x", "y", *(document["id"] for document in DOCUMENTS[:60])])
        for name in ("price", "-price", "n", "-n"):
            options = {"where": where, "sort": [name], "facets": [Facet("price", limit=50)], "limit": 70}
            assert page(docs, **options) == page(reference, **options)
    finally:
        docs.drop()


def test_pages_of_an_index_that_others_made(server, foreign, searcher, reference):
    mapping = {"body": {"type": "text"}, "price": {"type": "float"}, "day": {"type": "date", "format": "yyyy-MM-dd"}}
    sources = {
        document["id"]: {k: v.isoformat() if isinstance(v, date) else v for k, v in document.items() if k != "id"}
        for document in DOCUMENTS
    }
    name = foreign(mapping, sources, settings={"number_of_shards": 2})
    with Proxy(server) as proxy:
        docs = searcher(proxy.url(name))
        for options in PAGES:
            assert page(docs, **options) == page(reference, **options)
        assert not [request for request in proxy.requests if "pit" in request.path or "point_in_time" in request.path]

    long = {"body": "pear", "brand": "z" * 300}  # The dynamic keyword subfield skips it.
    server.call("PUT", f"/{name}/_doc/long?refresh=true", long)
    reference.upsert([{"id": "long", **long}])
    for options in ({"text": "pear", "sort": ["-brand"], "facets": [Facet("brand", limit=99)]}, {"offset": 295}):
        assert page(searcher(server.url(name)), **options) == page(reference, **options)


def test_the_engine_highlights_the_fields_that_it_analyses(server, foreign, searcher):
    sources = {"a": {"title": "😀 <b>Running</b> shoes, not running", "body": "nothing"}}
    docs = searcher(server.url(foreign({}, sources)))

    def marked(text, **options):
        [hit] = docs.search(legs=[Text(text, **options)], highlight=["title", "body"])
        assert hit.highlights["body"] == []
        [snippet] = hit.highlights["title"]
        assert snippet.text == sources["a"]["title"]
        return " ".join(text for text, matched in snippet.parts() if matched)

    assert marked("running") == marked("runn", prefix=True) == marked("runing", typos=True) == "Running running"
    assert marked("not running", match="phrase") == "not running"


def test_the_engine_counts_an_undeclared_keys_values_of_any_type(server, searcher, index_name):
    values = [True, False, 3, -1, -2.5, 2.0, 2**63 - 1, -(2**63) + 1, 1e300, "", "1", "é\n*", "😀", "\uffff", "x" * 200]
    random, key = Random(0), 'a|b* "é'
    documents = [{"id": str(n), "meta": {key: random.choice(values), f"{key}s": "other"}} for n in range(40)]
    with Proxy(server) as proxy:
        docs, local = searcher(proxy.url(index_name)), searcher("memory://")
        for side in (docs, local):
            side.create(Schema({"body": TextField(), "meta": dict}))
        for more, on_engine in ((documents, True), ([{key: ["1", 3]}], False), ([{key: "x" * 201}], False)):
            found = []
            for side in (docs, local):
                side.upsert(more if on_engine else [{"id": "odd", "meta": more[0]}])
                proxy.requests.clear()
                for limit in (4, 30):
                    counts = side.search(facets=[Facet(f"meta.{key}", limit)], limit=1, fields=[]).facets
                    found.append(repr(counts))
                if side is docs and on_engine:
                    assert not any("meta" in str(request.body.get("_source")) for request in proxy.seen("_search"))
            assert found[:2] == found[2:]
        docs.drop()
