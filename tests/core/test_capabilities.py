"""A driver's declaration decides what the searcher lets through."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    HybridSearcher,
    InvalidInputError,
    Schema,
    SparseField,
    Text,
    TextField,
    UnsupportedError,
)
from hybridsearcher.drivers import BASIC_CAPABILITIES, CAPABILITIES, Driver
from tests.core.scripted import Script, ScriptedDriver

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("capability", "leg"),
    [("boosts", Text("x", {"body": 2})), ("match_all", Text("x", match="all")), ("exact", Dense([1, 0], exact=True))],
)
def test_what_is_not_declared_is_refused_before_any_search(connect, monkeypatch, capability, leg):
    monkeypatch.setattr(ScriptedDriver, "capabilities", BASIC_CAPABILITIES - {capability})
    script = Script()
    docs = connect(script)
    with pytest.raises(UnsupportedError, match=repr(capability)):
        docs.search(legs=[leg])
    assert [request.name for request in script.sent] == ["inspect"]
    described = docs.describe().to_dict()
    assert capability in described["lacks"] and capability not in described["capabilities"]


def test_an_index_gives_its_own_reason(connect):
    script = Script()
    script.replies["inspect"] = replace(script.replies["inspect"], lacks={"exact": "This service runs no scripts."})
    with pytest.raises(UnsupportedError, match="runs no scripts"):
        connect(script).search(legs=[Dense([1, 0], exact=True)])


def test_a_driver_that_declares_nothing_has_only_the_basics_that_it_implements(connect):
    described = connect(Script()).describe()
    assert described.capabilities == BASIC_CAPABILITIES - {"delete", "count", "scan"}
    assert described.capabilities | described.lacks.keys() == CAPABILITIES.keys()


def test_a_field_that_the_driver_cannot_hold_is_refused_before_create(connect, monkeypatch):
    monkeypatch.setattr(ScriptedDriver, "capabilities", BASIC_CAPABILITIES - {"sparse"})
    script = Script()
    with pytest.raises(UnsupportedError, match=r"'terms'.*'sparse'"):
        connect(script).create(Schema({"terms": SparseField()}))
    assert script.sent == []


def test_a_misspelt_capability_is_an_error():
    with pytest.raises(TypeError, match="spares"):
        type("Misspelt", (Driver,), {"capabilities": frozenset({"spares"})})


def test_engine_options_for_an_unknown_engine_are_an_error():
    docs, wrong, other = HybridSearcher("memory://"), {"opnsearch": {"x": 1}}, {"opensearch": {"x": 1}}
    schema = Schema({"body": TextField(engine_options=other), "vec": DenseField(2)})
    for create in (
        lambda: docs.create(schema, engine_options=wrong),
        lambda: docs.create(Schema({"body": TextField(engine_options=wrong)})),
    ):
        with pytest.raises(InvalidInputError, match=r"'opnsearch'.*opensearch"):
            create()
    docs.create(schema, engine_options=other)
    assert docs.search(legs=[Dense([1, 0], engine_options=other)]) == []
    with pytest.raises(InvalidInputError, match="'opnsearch'"):
        docs.search(legs=[Dense([1, 0], engine_options=wrong)])


def test_the_example_driver_needs_only_the_documented_modules():
    modules = {
        node.module
        for path in (CHECKOUT / "examples/sqlite-driver/src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "hybridsearcher"
    }
    assert modules == {"hybridsearcher", "hybridsearcher.drivers"}
