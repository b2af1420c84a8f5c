"""Text legs beyond the kit: the embedded engine's scores, very long queries, and fields that the engine analyses."""

from random import Random
from string import ascii_lowercase

import pytest

from hybridsearcher import DenseField, F, Schema, Text, TextField, UnsupportedError
from tests.standins.fusion.proxy import Proxy

TEXT = {"type": "text"}
FIELDS = ("one", "two", "three")
RANDOM = Random(0)
WORDS = [f"w{n}" for n in range(3_000)]
DOCUMENTS = [
    {"id": str(n), "n": n, "spot": [1, n]} | {name: " ".join(RANDOM.choices(WORDS, k=30)) for name in FIELDS}
    for n in range(300)
]


def scores(docs, leg, depth=10, **options):
    return {hit.id: hit.score for hit in docs.search(legs=[leg], limit=depth, window=depth, fields=[], **options)}


@pytest.mark.parametrize("shards", [1, 3])
def test_long_texts_score_as_on_the_embedded_engine(server, searcher, index_name, shards):
    docs, reference = searcher(server.url(index_name)), searcher("memory://")
    for side in (docs, reference):
        side.create(
            Schema({**dict.fromkeys(FIELDS, TextField("en")), "n": int, "spot": DenseField(2)}),
            engine_options={server.scheme: {"shards": shards}},
        )
        side.upsert(DOCUMENTS)
    try:
        for count in (5, 350, 5_000):
            text = " ".join(Random(count).choices(WORDS, k=count) if count != 350 else WORDS[:350])
            for options in ({}, {"combine": "best", "fields": {"one": 2, "two": 1, "three": 0.5}}, {"operators": True}):
                leg, where = Text(f"-w7 {text}", **options), F("n") > 20
                found, every = scores(docs, leg, where=where), scores(reference, leg, 300, where=where)
                assert found == pytest.approx({key: every[key] for key in found}, rel=1e-5)
                assert list(found.values()) == pytest.approx(list(every.values())[:10], rel=1e-5)
            assert len(docs.search(text, vector=[1, 0])) == 10
            cut = [Text(text, min_score=sorted(scores(reference, Text(text), 40).values())[0] * 0.9999)]
            assert docs.search(legs=cut, total=True).total == reference.search(legs=cut, total=True).total
    finally:
        docs.drop()


@pytest.mark.long
def test_a_long_text_on_fields_that_the_engine_analyses(server, foreign, searcher):
    sources = {document["id"]: {name: document[name] for name in FIELDS} for document in DOCUMENTS}
    docs = searcher(server.url(foreign(dict.fromkeys(FIELDS, TEXT), sources)))
    halves = [docs.search(" ".join(half), limit=300, fields=[]) for half in (WORDS[:300], WORDS[300:600])]
    totals = {key: sum(hit.score for hits in halves for hit in hits if hit.id == key) for key in sources}
    best = dict(sorted(totals.items(), key=lambda item: -item[1])[:10])
    assert scores(docs, Text(" ".join(WORDS[:600]))) == pytest.approx(best, rel=1e-5)
    for text in (" ".join(WORDS * 2), "界" * 5_000, "x" * 100_000):
        for options in ({"match": "all", "typos": True, "prefix": True}, {"match": "phrase"}):
            assert scores(docs, Text(text, **options)) == {}


def test_every_option_uses_the_engines_queries_on_a_foreign_index(server, foreign, searcher):
    sources = {
        "nike": {"brand": "Nike", "title": "running shoes"},
        "acme": {"brand": "Acme", "title": "shoes for running"},
        "shows": {"brand": "Shoes Ltd", "title": "shows"},
    }
    docs = searcher(server.url(foreign({"brand": TEXT, "title": TEXT}, sources)))

    def found(text, **options):
        return sorted(docs.search(legs=[Text(text, **options)]).ids)

    assert found("nike shoes", match="all") == found("running shoes", match="phrase") == ["nike"]
    assert found("nike runn", match="all", prefix=True) == found("nikke shoes", match="all", typos=True) == ["nike"]
    assert found("runn", prefix=True) == found("runing", typos=True) == ["acme", "nike"]
    assert found('"running shoes"', operators=True) == found("shoes -acme -ltd", operators=True) == ["nike"]
    assert docs.search(legs=[Text("shows", ["title"], typos=True)]).ids[0] == "shows"
    summed, best, alone = (
        scores(docs, Text("nike shoes", **options))["nike"]
        for options in ({}, {"combine": "best"}, {"fields": ["brand"]})
    )
    assert summed > best == pytest.approx(alone)


def test_other_tools_still_search_the_text_itself(server, searcher, index_name):
    docs = searcher(server.url(index_name))
    docs.create(Schema({"body": TextField("en")}))
    try:
        docs.upsert([{"id": "a", "body": "Running Shoes"}])
        [hit] = server.call("POST", f"/{index_name}/_search", {"query": {"match": {"body": "RUNNING"}}})["hits"]["hits"]
        assert hit["_source"]["body"] == "Running Shoes"
    finally:
        docs.drop()


def test_a_login_that_may_not_read_the_mapping_gets_the_same_terms(server, searcher, index_name):
    schema = Schema({"body": TextField("en", prefixes=True), "title": TextField(synonyms=[["sofa", "couch"]])})
    docs = searcher(server.url(index_name))
    docs.create(schema)
    try:
        docs.upsert([{"id": "a", "body": "running", "title": "sofa"}])
        with Proxy(server) as proxy:
            proxy.forbid_next(index_name, times=9)
            blind, told = searcher(proxy.url(index_name)), searcher(proxy.url(index_name), schema=schema)
            assert scores(blind, Text("runs", ["body"])) == scores(docs, Text("runs", ["body"])) != {}
            assert scores(told, Text("couch")) == scores(docs, Text("couch")) != {}
            with pytest.raises(UnsupportedError, match="synonyms"):
                blind.search("couch")
    finally:
        docs.drop()


def test_a_typo_finds_every_near_word_however_many_there_are(server, searcher, index_name):
    words = [f"abcdef{one}{two}" for one in ascii_lowercase for two in ascii_lowercase]
    words += [f"{word[-2:]}cdefgh" for word in words]
    docs = searcher(server.url(index_name))
    docs.create(Schema({"body": TextField()}))
    try:
        docs.upsert({"id": str(n), "body": word} for n, word in enumerate(words))
        hits = docs.search(legs=[Text("abcdefgh", typos=True)], total=True, limit=2_000, fields=["body"])
        assert (hits.total, len(hits), hits[0].fields["body"]) == (len(words), len(words), "abcdefgh")
    finally:
        docs.drop()
