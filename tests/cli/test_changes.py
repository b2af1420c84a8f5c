"""`update`, `replace` and `add-fields`, and the optional vectors and types that `load` infers."""

from datetime import date, datetime
from pathlib import Path

import pytest

from hybridsearcher import DenseField, HybridSearcher, TextField
from hybridsearcher.capabilities import DOCUMENT_CAPABILITIES
from hybridsearcher.drivers.embedded import EmbeddedDriver
from tests.files.reading import lines
from tests.models.test_embedder import word_model

RING = {"sku": "a", "title": "Ring", "price": 5.5, "groups": [1, 2], "day": "2024-01-15", "m": {"k": 1}, "v": [1, 0]}
SOFA = {"sku": "b", "title": "Sofa", "price": 300.0, "groups": [12], "day": "2024-01-16", "m": {"k": 2}}


def file(name, content):
    Path(name).write_text(content)
    return name


def stored():
    with HybridSearcher("./shop") as docs:
        return {each["id"]: {name: value for name, value in each.items() if value is not None} for each in docs.scan()}


def found(outcome):
    return [hit["id"] for hit in outcome.json["hits"]]


@pytest.fixture
def before(cli):
    outcome = cli("load", "./shop", file("shop.jsonl", lines(RING, SOFA)))
    assert "1 of the rows have no v" in outcome.err
    return stored()


def test_load_infers_optional_vectors_lists_of_numbers_and_days(cli, before):
    assert before["b"] == {**SOFA, "id": "b", "day": date(2024, 1, 16)}
    assert found(cli("search", "./shop", "sofa", "--json")) == ["b"]
    assert found(cli("search", "./shop", "--vector", "[1, 1]", "--json")) == ["a"]
    assert found(cli("search", "./shop", "--where", '{"groups": {"$contains": 1}}', "--json")) == ["a"]
    late = file("late.csv", "sku,day\nc,2024-01-17 09:30\n")
    assert "line 2: day is '2024-01-17 09:30', which is a time" in cli("load", "./shop", late).error


def test_blank_text_gets_no_vector_from_a_model(cli, tmp_path):
    word_model(tmp_path / "model")
    assert cli("load", "./shop", file("a.csv", "id,text\nx,a\ny,\n"), "--model", "./model").code == 0
    assert stored() == {"x": {"id": "x", "text": "a", "embedding": [1, 0]}, "y": {"id": "y"}}
    assert cli("update", "./shop", file("b.csv", "id,text\nx,b\n")).code == 0
    assert stored()["x"]["embedding"] != [1, 0]


def test_update_changes_only_what_a_row_gives(cli, before):
    prices = file("prices.csv", "SKU,Price,Title\na,$6,\nb,,Couch\n")
    assert cli("update", "./shop", prices, "--dry-run").code == 0
    assert stored() == before
    outcome = cli("update", "./shop", prices)
    assert (outcome.code, outcome.out) == (0, "Updated 2 documents.\n")
    assert "An empty cell leaves" in outcome.err
    assert stored() == {"a": {**before["a"], "price": 6}, "b": {**before["b"], "title": "Couch"}}
    outcome = cli("update", "./shop", file("a.jsonl", lines({"id": "a", "price": None, "m": {"j": 3}}, {"id": "z"})))
    assert (outcome.code, "Rejected (1 of 1)" in outcome.out) == (1, True)
    assert (list(stored()), "price" in stored()["a"], stored()["a"]["m"]) == (["a", "b"], False, {"k": 1, "j": 3})


def test_a_bad_update_changes_nothing(cli, before):
    for content, cause in [("price\n1\n", "Name one with --id"), ("sku,price\na,1\nb,free\n", "line 3: price")]:
        assert cause in cli("update", "./shop", file("bad.csv", content)).error
    assert stored() == before


def test_replace(cli, before):
    cheap = ["--where", '{"price": {"$lt": 100}}']
    pin = {**RING, "sku": "c"}
    report = cli("replace", "./shop", file("a.jsonl", lines(RING, pin)), *cheap, "--json").json
    assert (report["written"], report["unchanged"], report["deleted"]) == (1, 1, 0)
    outcome = cli("replace", "./shop", file("b.jsonl", lines(pin, {**SOFA, "title": "Bed"})), *cheap)
    assert (outcome.code, "none deleted" in outcome.out, stored()["b"], len(stored())) == (1, True, before["b"], 3)
    for bad in (["a.jsonl"], ["a.jsonl", "--where", "{}"], [file("empty.jsonl", ""), *cheap]):
        assert cli("replace", "./shop", *bad).error
    assert (
        "0 documents written, 1 unchanged, 1 deleted"
        in cli("replace", "./shop", file("c.jsonl", lines(pin)), *cheap).out
    )
    assert sorted(stored()) == ["b", "c"]


def test_add_fields(cli, before, monkeypatch):
    care = file("care.csv", "sku,care\nb,Washed by hand\n")
    assert "add-fields" in cli("update", "./shop", care).error
    monkeypatch.setenv("HYBRIDSEARCHER_URL", "./shop")
    assert cli("add-fields", "care=text", "photo=vector:4", "at=datetime", "--language", "en").code == 0
    with HybridSearcher("./shop") as docs:
        added = list(docs.describe().schema.fields.values())[-3:]
    assert added == [TextField("en"), DenseField(4, required=False), datetime]
    assert cli("update", care).code == 0
    assert found(cli("search", "washing", "--json")) == ["b"]
    for arguments, cause in [
        (["x=vector"], "vector:384"),
        (["x=money"], "TYPE is one of"),
        (["price=int"], "exists as float"),
        (["x=int", "--prefixes"], "none is being added"),
    ]:
        assert cause in cli("add_fields", "./shop", *arguments).error


def test_load_guesses_no_type_that_the_driver_lacks(cli, monkeypatch):
    monkeypatch.setattr(EmbeddedDriver, "capabilities", EmbeddedDriver.capabilities - DOCUMENT_CAPABILITIES)
    report = cli("load", "./shop", file("a.jsonl", lines({**RING, "body": ["A thin band"]})), "--json").json
    kinds = {name: field["kind"] for name, field in report["schema"]["fields"].items()}
    assert (kinds["day"], kinds["groups"], kinds["body"]) == ("datetime", "opaque", "list[str]")
    assert "line 2: document 'b' has no v" in cli("load", "./other", file("b.jsonl", lines(RING, SOFA))).error
