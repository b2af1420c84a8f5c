"""Fixtures for every test. A server starts when a test first asks for it; docs/testing.md says where it comes from."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path

import pytest

from tests.servers import catalog
from tests.servers.server import ServerUnavailable

CHECKOUT = Path(__file__).parents[1]
CHROMIUM = "HYBRIDSEARCHER_TEST_CHROMIUM"


def _enter(stack, name, source):
    try:
        return stack.enter_context(source(name))
    except ServerUnavailable as error:
        message = (
            f"{name} could not start: {error}\nInstall Docker, or give a server's URL in {catalog.variable(name)}."
        )
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def _session_server(name):
    @pytest.fixture(scope="session", name=name)
    def server():
        with contextlib.ExitStack() as stack:
            yield _enter(stack, name, catalog.shared)

    return server


opensearch2 = _session_server("opensearch2")
opensearch3 = _session_server("opensearch3")
elasticsearch = _session_server("elasticsearch")
elasticsearch_secure = _session_server("elasticsearch_secure")
opensearch_secure = _session_server("opensearch_secure")
opensearch1 = _session_server("opensearch1")
elasticsearch7 = _session_server("elasticsearch7")
milvus_server = _session_server("milvus_server")
milvus_lite25 = _session_server("milvus_lite25")
doris = _session_server("doris")
postgresql = _session_server("postgresql")


@pytest.fixture
def private_server():
    """`private_server("opensearch2")` starts a server that this test alone may `stop`, `kill` and `restart`."""
    with contextlib.ExitStack() as stack:
        yield lambda name: _enter(stack, name, catalog.private)


@pytest.fixture(scope="session")
def datasets():
    """The folder of public test collections, which are not part of the repository."""
    folder = Path(os.environ.get("HYBRIDSEARCHER_DATA") or CHECKOUT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no test collections in {folder}: set HYBRIDSEARCHER_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def browser():
    names = [os.environ[CHROMIUM]] if os.environ.get(CHROMIUM) else ["chromium", "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        message = f"no browser: install Chromium (apt-get install chromium), or give its path in {CHROMIUM}"
        if os.environ.get("CI"):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def index_name():
    """A name that no other test uses and that every engine accepts."""
    return f"test_{uuid.uuid4().hex[:16]}"
