import random

import pytest

from hybridsearcher import Schema, Text, TextField
from hybridsearcher.analysis.analyzer import analyzers_for
from hybridsearcher.analysis.highlights import MAX_SNIPPETS, SNIPPET_CHARACTERS, highlighter
from hybridsearcher.analysis.syntax import ParsedText, parse_operators
from hybridsearcher.drivers import IndexInfo, TextLeg

FIELD = TextField("en", prefixes=True, synonyms=[["sofa", "couch"], ["db", "data base"]])


def snippets(value, leg, field=FIELD, *, ours=True):
    schema = Schema({"body": field, "title": TextField()})
    index = IndexInfo(engine="any", version="1", schema=schema, term_analyzers=analyzers_for(schema) if ours else {})
    bound = TextLeg(
        name="text",
        weight=1,
        window=10,
        where=None,
        options={},
        match=leg.match,
        prefix=leg.prefix,
        typos=leg.typos,
        text=leg.query,
        parsed=parse_operators(leg.query) if leg.operators else ParsedText(leg.query),
        boosts=dict.fromkeys(leg.fields or ["body"], 1),
    )
    return highlighter(index, [bound], "body")(value)


@pytest.mark.parametrize(
    ("marked", "leg"),
    [
        ("She [Runs], he is [running]; a runway.", Text("run")),
        ("🙂 Un [CAFE\u0301]  et\ndeux [cafés]", Text("cafe")),
        ("[red] [shoes], and red socks, shoes", Text("red shoe", match="phrase")),
        ("[red] [shoes], red [socks], blue", Text('"red shoes" socks -blue', operators=True)),
        ("[running] to the ruin", Text("runni", prefix=True)),
        ("rung [running]", Text("run running", prefix=True)),
        ("a [couch], a [data] [base], some data", Text("sofa db")),
        ("a [red] [couch], a blue couch", Text("red sofa", match="phrase")),
        ("[wireless] [keyboards] and keys", Text("wirless kyeboards", typos=True)),
        ("今天[仓库盘点]完成，库存", Text("仓库盘点")),
        ("明天下[雨]", Text("雨")),
        ("ฉันชอบกิน[ข้าว]ผัด", Text("ข้าว")),
        ("set [retry]_[limit] in os.[path]", Text("retry_limit path")),
    ],
)
def test_the_words_that_matched_are_marked(marked, leg):
    [snippet] = snippets(marked.replace("[", "").replace("]", ""), leg)
    assert "".join(f"[{text}]" if found else text for text, found in snippet.parts()) == marked


def test_nothing_is_marked_without_a_match_in_a_searched_field():
    assert snippets("red shoes", Text("blue")) == snippets("red shoes", Text("red", ["title"])) == []
    assert snippets(None, Text("red")) == snippets(7, Text("7")) == []


def test_a_phrase_does_not_cross_the_items_of_a_list():
    found = snippets(["a red", "shoe", "one red shoe"], Text("red shoe", match="phrase"))
    assert [snippet.html() for snippet in found] == ["one <mark>red</mark> <mark>shoe</mark>"]


def test_a_field_of_the_engines_is_marked_with_its_settings():
    [snippet] = snippets("<b>running</b> shoes", Text("runs sho", prefix=True), TextField("en"), ours=False)
    assert snippet.html() == "&lt;b&gt;<mark>running</mark>&lt;/b&gt; <mark>shoes</mark>"


@pytest.mark.parametrize("seed", range(20))
def test_a_long_text_gives_its_best_stretches_with_every_match_marked(seed):
    chance = random.Random(seed)
    words = chance.choices(["filler", "naïve", "x", "pear"], [30, 30, 30, 2], k=1500)
    words.insert(chance.randrange(len(words)), "pear jam")
    text = " ".join(words)
    found = snippets(text, Text("pear jam"))
    assert len(found) == MAX_SNIPPETS
    assert "<mark>jam</mark>" in found[0].html()
    for snippet in found:
        assert len(snippet.text) <= SNIPPET_CHARACTERS
        assert f" {snippet.text} " in f" {text} "
        matches = [word for word in snippet.text.split() if word in ("pear", "jam")]
        assert [snippet.text[start:end] for start, end in snippet.spans] == matches
