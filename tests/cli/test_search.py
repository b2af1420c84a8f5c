"""The text and page options of `search`, and the commands that go with them."""

import json
import re
from pathlib import Path

import pytest

from hybridsearcher import HybridSearcher, Query, Text

SHOP = """\
id,title,body,brand,price,added,v
a,Silver ring,A thin band,Acme,5,2024-01-10,"[1, 0]"
b,Gold rings,Worn with silver,Acme,50,2024-02-10,"[1, 0.01]"
c,Ring binder,For a café menu,Bolt,20,2024-03-10,"[0.6, 0.8]"
d,Red sofa,Running boards,Bolt,300,2024-04-10,"[0, 1]"
"""
TEXT_OPTIONS = ["--language", "en", "--prefixes", "--no-fold-accents", "--synonyms", '[["sofa", "couch"]]']


@pytest.fixture
def search(cli):
    Path("shop.csv").write_text(SHOP)
    assert (
        "language en, accents kept, 1 synonym groups, prefixes" in cli("load", "./shop", "shop.csv", *TEXT_OPTIONS).out
    )
    return lambda *arguments: cli("search", "./shop", *arguments)


def test_each_option_reaches_the_search(search):
    for arguments, expected in [
        (["couch"], "d"),
        (["cafe"], ""),
        (["silver", "--in", "title,body^9"], "ba"),
        (["silver ring", "--in", "title", "--match", "all"], "a"),
        (["ring silver", "--match", "phrase"], ""),
        (["runni", "--prefix"], "d"),
        (["bindr", "--typos"], "c"),
        (["ring -silver", "--operators"], "c"),
        (["ring", "--min-score", 99], ""),
        (["--vector", "[1, 0]", "--min-similarity", 0.9], "ab"),
        (["sofa", "--match", "all", "--vector", "[1, 0]", "--min-similarity", 0.9], "adb"),
        (["--vector", "[1, 0]", "--diversity", 0.9, "--limit", 2], "ad"),
        (["--vector", "[1, 0]", "--group-by", "brand"], "ac"),
        (["ring", "--sort", "-price"], "bca"),
        (["ring", "--order", "-price^9"], "bca"),
        (["--sort", "brand,-price", "--offset", 1], "adc"),
        (["--where", '{"brand": "Bolt"}'], "cd"),
    ]:
        assert "".join(hit["id"] for hit in search(*arguments, "--json").json["hits"]) == expected, arguments


def test_a_page_has_its_total_and_facets(search):
    options = ["ring", "--total", "--facet", "brand:1", "--facet", "price=10,50", "--facet", "added=2024-02-01"]
    page = search(*options, "--limit", 1, "--json").json
    assert (page["total"], page["facets"]["brand"]) == (3, [{"value": "Acme", "count": 2}])
    assert [bucket["count"] for bucket in page["facets"]["added"]] == [1, 2]
    shown = re.sub(" +", " ", search(*options).out).splitlines()
    assert {"3 matches in all.", "Acme 2", "under 10 1", "10 to under 50 1", "50 or more 1"} <= set(shown)


def test_highlights_are_marked_and_the_text_stays_text(cli, search, monkeypatch):
    Path("more.jsonl").write_text(json.dumps({"id": "e", "title": "[red]\x1b[2J kettles", "v": [1, 1]}))
    cli("load", "./shop", "more.jsonl")
    assert r"title: [red]\x1b[2J **kettles**" in search("kettle", "--highlight", "title").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "[red]\\x1b[2J \x1b[1;33mkettles\x1b[0m" in search("kettle", "--highlight", "title").out


def test_a_json_query_gives_what_the_library_gives(search):
    query = Query(legs=[Text("rin", prefix=True)], where={"price": {"$gt": 5}}, total=True, facets=["brand"])
    Path("query.json").write_text(json.dumps(query.to_dict()))
    with HybridSearcher("./shop") as docs:
        assert search("--query", "@query.json", "--json").json == docs.search(query).to_dict()
    assert search("--query", "@query.json", "--where", '{"brand": "Acme"}', "--json").json["total"] == 1


def test_bad_options_name_their_cause(cli, search):
    for arguments, cause in [
        (["--query", '{"text": "ring", "where": {}}'], "would pass every document"),
        (["--query", "{}"], "would match every document"),
        (["--query", "[]"], "JSON object"),
        (["ring", "--sort", "title"], "title"),
        (["ring", "--facet", "price="], "ranges"),
        (["ring", "--in", "title^x"], "FIELD^NUMBER"),
        (["--total", "--typos"], "need TEXT"),
    ]:
        assert cause in search(*arguments).error
    assert cli("load", "./shop", "shop.csv", *TEXT_OPTIONS).code == 0
    assert "its fold_accents is False, not True" in cli("load", "./shop", "shop.csv", "--fold-accents").error


def test_analyze_and_upgrade(cli, search):
    assert cli("analyze", "./shop", "Running!", "--json").json["tokens"] == [
        {"term": "run", "start": 0, "end": 7, "kind": "word"}
    ]
    assert cli("analyze", "./shop", "Running!", "--field", "body").out.split()[-5:] == [
        "run",
        "word",
        "0",
        "7",
        "Running",
    ]
    assert "brand" in cli("analyze", "./shop", "x", "--field", "brand").error
    assert cli("upgrade", "./shop", "--json").json == {"ok": True, "upgraded": False}
