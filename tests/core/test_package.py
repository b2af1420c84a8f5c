"""The shape of the package: what it imports, and that the two searchers agree."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest

import hybridsearcher
from hybridsearcher import AsyncHybridSearcher, HybridSearcher, Query, UnsupportedError
from hybridsearcher.drivers.registry import GROUP, driver_class
from hybridsearcher.query.arguments import QueryOptions

ROOT = Path(hybridsearcher.__file__).parent


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_importing_loads_no_dependency():
    loaded = run("import sys; before = set(sys.modules); import hybridsearcher; print(*set(sys.modules) - before)")
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"hybridsearcher"}


@pytest.mark.parametrize(
    ("module", "url", "extra"),
    [
        ("opensearchpy", "opensearch:///docs", "opensearch"),
        ("elasticsearch", "elasticsearch:///docs", "elasticsearch"),
        ("pymilvus", "milvus://localhost:1/docs", "milvus"),
        ("psycopg", "postgresql://localhost:1/db/docs", "postgresql"),
        ("pymysql", "doris://localhost:1/db/docs", "doris"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, url, extra):
    client = "object()" if ":///" in url else None  # These two engines need their vendor's package only for client=.
    message = run(
        f"import sys; sys.modules[{module!r}] = None\nimport hybridsearcher as h\n"
        f"try: h.HybridSearcher({url!r}, client={client}).exists()\nexcept h.UnsupportedError as error: print(error)"
    )
    assert f'pip install ".[{extra}]"' in message


def test_two_drivers_for_one_scheme_are_an_error(monkeypatch):
    claims = EntryPoints(EntryPoint("twice", f"{name}:Driver", GROUP) for name in ("one", "other"))
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: claims)
    with pytest.raises(UnsupportedError, match="one:Driver, other:Driver"):
        driver_class("twice")


def test_the_two_searchers_have_the_same_methods():
    def methods(cls):
        return {
            name: [(p.name, p.kind, p.default) for p in inspect.signature(member).parameters.values()]
            for name, member in inspect.getmembers(cls, inspect.isfunction)
            if not name.startswith("_")
        }

    assert methods(HybridSearcher) == methods(AsyncHybridSearcher)
    blocking = {
        name for name in methods(HybridSearcher) if not inspect.iscoroutinefunction(getattr(AsyncHybridSearcher, name))
    }
    assert blocking == {"scan", "scoped", "with_embedder"}


def test_search_options_are_those_of_a_query():
    assert ["text", *QueryOptions.__annotations__] == list(inspect.signature(Query).parameters)


def test_no_import_cycle():
    def name(path):
        return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")

    files = {name(path): path for path in ROOT.rglob("*.py")}
    graph = {
        module: {
            f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in files else node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for module, path in files.items()
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("hybridsearcher.query.arguments") < order.index("hybridsearcher.searcher.sync")


@pytest.mark.parametrize("package", ["files", "evaluation", "migration", "integrations"])
def test_what_builds_on_the_searcher_sees_only_its_public_face(package):
    inner = re.compile(r"from hybridsearcher\.(drivers|searcher\.(?!asynchronous ))")
    assert [
        path.name for path in (ROOT / package).rglob("*.py") if inner.search(path.read_text(encoding="utf-8"))
    ] == []


def test_the_core_names_no_engine():
    folders = (".", "documents", "query", "searcher/**", "drivers", "migration")
    core = [path for folder in folders for path in ROOT.glob(f"{folder}/*.py")]
    # An example URL in a message is the only exception.
    engine = re.compile(r"(opensearch|elasticsearch|milvus|doris|postgres)(?!://)", re.IGNORECASE)
    assert [path.name for path in core if engine.search(path.read_text(encoding="utf-8"))] == []
