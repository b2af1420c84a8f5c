"""The example search page: its answers on every engine, and the page itself in a real browser."""

import importlib
import socket
import threading
import time
import uuid
from pathlib import Path

import pytest
import uvicorn
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from hybridsearcher import HybridSearcher

pytestmark = pytest.mark.model

MARKUP = "<img src=x onerror=\"document.title='run'\"> gizmo &amp;"


@pytest.fixture(scope="module")
def service():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples" / "service")
        return importlib.import_module("service")


@pytest.fixture(scope="module")
def site(service, tmp_path_factory):
    """The address of the running service, and the folder of its index."""
    folder = str(tmp_path_factory.mktemp("shop"))
    server = uvicorn.Server(uvicorn.Config(service.create_app(folder), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.05)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/", folder
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, site):
    """A tab on the site, which must log no error."""
    errors = []
    with browser.new_context(base_url=site[0]) as context:
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        yield page
    assert errors == []


def shown(page, selector):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page.locator(selector).all_text_contents()


def prices(page):
    return [float(text.lstrip("$")) for text in shown(page, ".price")]


def test_it_suggests_as_you_type(page):
    page.goto("/")
    assert shown(page, "#total") == ["310 products"]
    page.locator("#q").press_sequentially("slee")
    options = page.locator("#suggestions li")
    expect(options.locator("mark")).to_have_text(["sleeping"] * 3)
    title = options.locator("span").nth(1).text_content()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#q")).to_have_value(title)
    assert shown(page, "h2")[0] == title
    expect(options).to_have_count(0)


def test_facets_count_and_narrow(page, service):
    lights = [product for product in service.products() if product["category"] == "Lighting"]
    brand = lights[0]["brand"]
    page.goto("/")
    page.locator("label", has_text="Lighting").click()
    assert shown(page, "#total") == [f"{len(lights)} products"]
    assert len(shown(page, "[name=category] label")) == 7  # The other categories stay on offer.
    count = sum(product["brand"] == brand for product in lights)
    assert f"{brand}{count}" in shown(page, "[name=brand] label")
    page.locator("label", has_text=brand).click()
    assert [text.split(" · ")[0] for text in shown(page, ".brand")] == [brand] * count
    page.go_back()
    expect(page.locator("#total")).to_have_text(f"{len(lights)} products")


def test_sorted_pages_follow_each_other(page, service):
    expected = sorted(product["price"] for product in service.products() if 100 <= product["price"] < 200)
    page.goto("/")
    page.get_by_label("$100 to $200").click()
    page.get_by_label("Sort by").select_option("cheapest")
    first = prices(page)
    page.get_by_role("button", name="Next").click()
    assert first + prices(page) == expected[:24]


def test_typos_synonyms_meaning_and_nonsense(page):
    page.goto("/?q=lantren")
    assert set(shown(page, "h2 mark")) == {"lantern"}
    page.goto("/?q=flashlight")
    assert set(shown(page, "h2 mark")) == {"torch"}
    page.goto("/?q=something+for+cold+nights")
    assert any("down" in title for title in shown(page, "h2"))
    page.goto("/?q=quarterly+tax+return")
    assert shown(page, "#total") == ["0 products"]


def test_markup_stays_text(page, site, service):
    with HybridSearcher(site[1]) as docs:
        docs.upsert([{**next(service.products()), "id": -1, "title": MARKUP, "description": MARKUP, "brand": MARKUP}])
        try:
            page.goto("/?q=gizmo")
            assert shown(page, "h2")[0] == shown(page, ".description")[0] == MARKUP
            page.get_by_label(MARKUP).click()
            assert shown(page, "#ticked button") == [f"{MARKUP} \N{MULTIPLICATION SIGN}"]
            page.locator("#q").fill("giz")
            expect(page.locator("#suggestions span")).to_have_text(MARKUP)
            assert (page.title(), page.locator("img").count()) == ("Trailhead", 0)
        finally:
            docs.delete([-1])


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/?q=rain&brand=Corrie")
    assert shown(page, "h2")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.long
@pytest.mark.parametrize(
    "engine", ["opensearch2", "opensearch3", "elasticsearch", "milvus_server", "doris", "postgresql"]
)
def test_only_the_url_changes(service, site, engine, request):
    def answers(url):
        with TestClient(service.create_app(url)) as client:
            assert client.get("/api/search?page=0").status_code == 422
            pages = [
                client.get(f"/api/search?{asked}").raise_for_status().json()
                for asked in ("page=2&features=Recycled", "q=rain+jacket&sort=cheapest&price=100-200")
            ]
            kinds = {option["category"] for option in client.get("/api/suggest?q=boo").json()}
        return [(page["total"], page["facets"], page["products"]) for page in pages], kinds

    url = request.getfixturevalue(engine).url(f"shop_{uuid.uuid4().hex}")
    try:
        assert answers(url) == answers(site[1])
    finally:
        with HybridSearcher(url) as docs:
            docs.drop(missing_ok=True)
