"""The HTML report, in a real browser."""

import random

import pytest

from hybridsearcher import HybridSearcher, Query, Schema, Text, TextField
from hybridsearcher.migration import compare
from tests.migration.comparison.planted import QRELS, QUERIES, TWO_PERCENT, fill

PHONE = {"width": 360, "height": 740}
MARKUP = "</script><!--<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">&amp;"


@pytest.fixture
def show(browser, tmp_path):
    """Opens a comparison's page, which must ask for nothing else and log no error."""
    path, requests, errors = tmp_path / "report.html", [], []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)

        def open_page(comparison, viewport=None):
            path.write_text(comparison.to_html(), encoding="utf-8")
            if viewport:
                page.set_viewport_size(viewport)
            page.goto(path.as_uri())
            return page

        yield open_page
    assert (set(requests), errors) == ({path.as_uri()}, [])


def fits_the_width(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('.scrolls')]"
    return page.evaluate(f"{boxes}.every((box) => box.scrollWidth <= box.clientWidth)")


def test_the_verdict_comes_first_and_a_phone_shows_both_rankings(sound, memory, show):
    found = compare(sound, fill(memory(), language=None), QUERIES, QRELS)
    page = show(found, PHONE)
    assert page.inner_text("body").startswith("✕ Failed. Search got worse.")
    assert "the text leg" in page.inner_text("header")
    change = found.metrics["ndcg@10"].change
    assert page.get_attribute("svg .worse", "d").count("M") == change.worse
    assert page.get_attribute("svg .better", "d").count("M") == change.better
    assert page.locator(".old .key").all_inner_texts() == found.worst[0].old
    assert page.locator(".new .key").all_inner_texts() == found.worst[0].new
    old, new = (page.locator(f"{side} .hit").last.bounding_box() for side in (".old", ".new"))
    assert old["y"] == new["y"]
    assert old["x"] + old["width"] <= new["x"]
    assert fits_the_width(page)


def test_every_change_is_marked_in_words(memory, show):
    new = memory()
    new.create(Schema({"body": TextField()}))
    bodies = {"same": "w w w w", "rose": "w w w x", "fell": "w w x x", "entered": "w x x x", "also": "w x x x x"}
    new.upsert({"id": key, "body": body} for key, body in {**bodies, "dropped": "x"}.items())
    page = show(compare({"1": ["same", "fell", "rose", "gone", "dropped"]}, new, ["w"], {"1": {"fell": 1}}))
    marks = {
        side: [hit.locator(".mark").all_inner_texts() for hit in page.locator(f".{side} .hit").all()]
        for side in ("old", "new")
    }
    assert marks["old"] == [[], ["↓ to 3", "★ relevant"], ["↑ to 2"], ["✕ missing"], ["− dropped"]]
    assert marks["new"] == [[], ["↑ from 3"], ["↓ from 2", "★ relevant"], ["+ entered"], ["+ entered"]]
    assert "w w w w" in page.locator(".new .hit").first.inner_text()


def test_each_column_shows_its_own_sides_text(memory, show):
    old, new = memory(), memory()
    for index, names, body in ((old, ("title", "body"), "whole text"), (new, ("body", "title"), "whole t")):
        index.create(Schema(dict.fromkeys(names, TextField())))
        index.upsert([{"id": "a", "title": "w w", "body": body}, {"id": "b", "title": "w", "body": "kept"}])
    page = show(compare(old, new, ["w"]))
    assert page.locator(".old .hit .faint").all_inner_texts() == ["w w · whole text", "w · kept"]
    assert page.locator(".new .hit .faint").all_inner_texts() == ["w w · whole t", "w · kept"]
    assert page.locator(".hit:has(.altered) .key").all_inner_texts() == ["a", "a"]
    assert "≠ the two sides hold different text" in page.inner_text("#queries")
    assert page.locator("h3").all_inner_texts() == ["Old", "New"]

    page = show(compare({"1": ["a", "b"]}, new, ["w"]))
    assert page.locator("h3").all_inner_texts() == ["Old (text from the new index)", "New"]
    page = show(compare(old, new, ["w"], excerpts=False))
    assert page.locator(".hit .faint").all_inner_texts() == [""] * 4


def test_the_page_says_what_was_compared_when_and_by_which_rules(sound, memory, show):
    found = compare(sound, fill(memory(), language=None, without=TWO_PERCENT), QUERIES, min_overlap=0.5, max_missing=1)
    page = show(found)
    facts = dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts(), strict=True))
    assert (found.ok, facts["Old"][-13:], facts["New"][-13:]) == (True, "400 documents", "392 documents")
    assert facts["Compared"] == "the top 10 of 40 queries · no judgements"
    assert facts["To pass"].split(" · ") == [
        "overlap of at least 50.0%",
        "at most 100% of the old hits missing from the new index",
        "each leg still finds something for at least 50.0% of its queries",
    ]
    assert facts["Date"] == f"{found.date:%Y-%m-%d %H:%M} UTC"
    assert page.locator("h2").first.inner_text() == "How the set-ups differ"
    assert f"{found.overlap:.1%}" in page.inner_text("header")
    assert page.inner_text("tr:has(th:text-is('results')) td") == f"{found.overlap:.1%}"
    text = page.inner_text("body")
    for explanation in ("Its share of movement is", "Rank-biased overlap also", "Went empty counts", "How far a cause"):
        assert explanation in text
    assert "None" not in text
    # Without judgements a change is neither worse nor better.
    assert page.locator("svg .worse, svg .better").count() == 0
    assert page.get_attribute("svg .changed", "d").count("M") == sum(query.rbo < 1 for query in found.queries)


def test_text_stays_text(memory, show):
    old, new = memory(), memory()
    for index in (old, new):
        index.create(Schema({"body": TextField(), "private": str}))
    old.upsert([{"id": MARKUP, "body": f"{MARKUP} 仓库", "private": "not for the report"}])
    query = Query(legs=[Text(f"{MARKUP} {'long' * 200}", name=MARKUP)])
    page = show(compare(old, new, {MARKUP: query}), PHONE)
    assert page.title().startswith("Failed.")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.inner_text("summary b") == page.inner_text(".old .key") == MARKUP
    assert page.inner_text("summary .text") == query.legs[0].query
    assert page.text_content(".old .hit .faint") == f"{MARKUP} 仓库"
    assert f"The {MARKUP} leg went empty" in page.inner_text("header")
    assert "not for the report" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_thousands_of_queries_are_paged_and_can_be_found(show):
    rng = random.Random(0)
    queries = {f"q{number}": f"topic number {number}." for number in range(3_000)}
    old, new = ({name: rng.sample(range(14), 10) for name in queries} for _ in range(2))
    found = compare(old, new, queries)
    page = show(found, PHONE)
    assert page.inner_text(".count") == "Showing 25 of 3,000."
    assert page.evaluate("document.querySelectorAll('*').length") < 1_000
    page.click("text=Show more")
    page.locator("summary").last.click()
    page.wait_for_selector("details:last-child .rankings")
    assert page.locator("details:last-child .new .key").all_inner_texts() == found.queries[49].new

    page.fill("input", "NUMBER 2717.")
    assert page.locator("summary b").all_inner_texts() == ["q2717"]
    assert page.locator("button").is_hidden()

    page.click("svg")  # Its middle.
    place = [query.id for query in found.queries].index(page.locator("summary b").first.inner_text())
    assert abs(place - 1_500) < 30
    assert fits_the_width(page)


def test_queries_can_be_chosen_by_cause(sound, memory, show):
    found = compare(sound, fill(memory(), language=None, metric="l2"), QUERIES)
    page = show(found)
    page.select_option("select", "the dense leg")
    blamed = [query.id for query in found.queries if query.blame == "dense"]
    assert 0 < len(blamed) < len(QUERIES)
    assert page.locator("summary b").all_inner_texts() == blamed[:25]


def test_a_pass_and_an_empty_comparison_draw_no_bars(sound, show):
    assert show(compare(sound, sound, QUERIES)).inner_text("h1") == "✓ Passed. The results are the same."
    page = show(compare(sound, sound, ["zzz"]))
    assert page.inner_text("h1").startswith("? Inconclusive.")
    assert (page.locator("svg").count(), page.locator(".hit").all_inner_texts()) == (0, ["Nothing found"] * 2)


def test_no_password_reaches_a_report(sound, elasticsearch_secure, index_name):
    url = elasticsearch_secure.url(index_name)
    password = url.partition("@")[0].rpartition(":")[2]
    with HybridSearcher(url) as new:
        try:
            found = compare(sound, fill(new, language=None), QUERIES)
        finally:
            new.drop(missing_ok=True)
    for report in (found.to_html(), str(found.to_dict())):
        assert index_name in report
        assert password not in report
