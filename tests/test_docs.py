"""The manual's examples and commands run, its links lead somewhere, and the README's table is current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hybridsearcher import HybridSearcher
from scripts import capabilities
from tests import manual

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
TUTORIAL = ROOT / "docs/tutorial.md"
TUTORIAL_URL = "opensearch://localhost:9200/books"
SERVER_PAGES = {
    ROOT / "docs/engines" / f"{engine}.md": fixture
    for engine, fixture in [
        ("opensearch", "opensearch2"),
        ("elasticsearch", "elasticsearch"),
        ("doris", "doris"),
        ("postgresql", "postgresql"),
    ]
}
LOCAL_PAGES = [page for page in PAGES if page != TUTORIAL and page not in SERVER_PAGES]
VISIT = """
```python
from fastapi.testclient import TestClient

with TestClient(app) as browser:
    assert "<mark>night</mark>" in browser.get("/?q=night+trains").text
    assert "<p>0 found" in browser.get("/?q=tax+return").text
    assert "<p>0 found" in browser.get("/").text
    assert "<script" not in browser.get('/?q="><script>').text
```
"""


def read(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def run(tmp_path):
    """Runs a page's text in a process of its own, in a folder that has only `examples`."""

    def run(text):
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        (tmp_path / "page.md").write_text(text, encoding="utf-8")
        command = [sys.executable, "-P", manual.__file__, "page.md"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def marked(page):
    return pytest.param(page, marks=[pytest.mark.model] * ("MiniLM" in read(page)))


@pytest.mark.parametrize("page", [marked(page) for page in LOCAL_PAGES if manual.blocks(read(page))], ids=name)
def test_examples_run(page, run):
    ran = run(read(page))
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(("page", "server"), SERVER_PAGES.items(), ids=SERVER_PAGES.values())
def test_examples_run_on_their_engine(page, server, run, request, index_name):
    url = request.getfixturevalue(server).url(index_name)
    text, places = re.subn(r'(?<=HybridSearcher\()"\w+://[^"]*localhost[^"]*"', lambda _: repr(url), read(page))
    assert places == 1
    ran = run(text)
    with HybridSearcher(url) as docs:
        assert ran.returncode == 0, ran.stderr
        docs.drop()


def tutorial(url):
    """The tutorial with this as its second engine, and a visit to its search page on each engine."""
    return f"{read(TUTORIAL).replace(TUTORIAL_URL, url)}{VISIT}\n```python\nbooks = HybridSearcher({url!r})\n```{VISIT}"


def test_the_tutorial_runs(run, opensearch3, index_name):
    try:
        ran = run(tutorial(opensearch3.url(index_name)))
    finally:
        opensearch3.request("DELETE", f"/{index_name}")
    assert ran.returncode == 0, ran.stderr


@pytest.mark.long
def test_the_tutorial_runs_without_docker(run, tmp_path):
    ran = run(tutorial(f"milvus+lite://{tmp_path}/milvus/books"))
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nhybridsearcher info ./nowhere\n```", "exited with 2"),
        ("```console\n$ hybridsearcher load ./books examples/books.csv\nyear float\n```", "did not print"),
        ("```python\nassert 1 == 2\n```", "In this block"),
    ],
)
def test_a_wrong_example_is_noticed(text, complaint, run):
    ran = run(text)
    assert ran.returncode != 0 and complaint in ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    targets = re.findall(r'(?:\]\(|src=")(?!https?://|#)([^)#"]+)', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_capabilities_is_current():
    readme = read(capabilities.README)
    assert readme == capabilities.refreshed(readme), "Run: python scripts/capabilities.py"
