"""Fixtures for every test. A server starts when a test first asks for it; docs/testing.md says where it comes from."""

import contextlib
import gc
import os
import shutil
import uuid
from pathlib import Path

import pytest

from hybridsearcher.drivers.milvus import MilvusLiteDriver
from tests.servers import catalog
from tests.servers.server import ServerUnavailable
from tests.standins.doris import DorisStandIn

CHECKOUT = Path(__file__).parents[1]
CHROMIUM = "HYBRIDSEARCHER_TEST_CHROMIUM"
# By name, since the kit ships in the package and knows none of this suite's markers.
SLOW = {
    "test_no_text_is_an_error",
    "test_a_deep_filter_that_branches_at_every_level",
    "test_any_history_gives_the_results_of_a_fresh_load",
    "test_a_server_that_is_down",
    "test_a_copy_killed_again_and_again_ends_complete",
    "test_a_searcher_works_after_a_fork_or_says_why_not",
    "test_more_than_ten_thousand_matches",
    "test_the_kit_catches",
    "test_the_sound_driver_passes_the_same_checks",
    "test_kills_and_other_writers_leave_nothing_for_the_audit",
}


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="skip what needs a server, a browser, a model or a collection"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected lives to the end, so the garbage collector need not walk it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("model"):
        _not_if_quick(item.config, "a model from the hub")
    if item.name.partition("[")[0] in SLOW:
        _not_if_quick(item.config, "many seconds")


def _not_if_quick(config, need):
    if config.getoption("quick"):
        pytest.skip(f"--quick leaves out what needs {need}")


@pytest.fixture(scope="session", autouse=True)
def _servers_inside_the_process(pytestconfig):
    """Milvus Lite and the stand-in for Doris are servers too, which tests start without a fixture."""
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(MilvusLiteDriver, "__init__", lambda *_: _not_if_quick(pytestconfig, "Milvus Lite"))
            patch.setattr(DorisStandIn, "__init__", lambda *_, **__: _not_if_quick(pytestconfig, "a server"))
        yield


def _enter(config, stack, name, source):
    _not_if_quick(config, "a server")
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
    def server(pytestconfig):
        with contextlib.ExitStack() as stack:
            yield _enter(pytestconfig, stack, name, catalog.shared)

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
postgresql14 = _session_server("postgresql14")


@pytest.fixture
def private_server(pytestconfig):
    """`private_server("opensearch2")` starts a server that this test alone may `stop`, `kill` and `restart`."""
    with contextlib.ExitStack() as stack:
        yield lambda name: _enter(pytestconfig, stack, name, catalog.private)


@pytest.fixture(scope="session")
def datasets(pytestconfig):
    """The folder of public test collections, which are not part of the repository."""
    _not_if_quick(pytestconfig, "a test collection")
    folder = Path(os.environ.get("HYBRIDSEARCHER_DATA") or CHECKOUT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no test collections in {folder}: set HYBRIDSEARCHER_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def browser(pytestconfig):
    _not_if_quick(pytestconfig, "a browser")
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
