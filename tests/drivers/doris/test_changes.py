"""Updates, added fields, and tables that 0.3.0 made."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from hybridsearcher import DenseField, F, Facet, Schema, Text, TextField
from hybridsearcher.documents import STALE, STORED
from hybridsearcher.drivers.doris import alterations, updates
from hybridsearcher.errors import EngineUnavailableError, UnsupportedError

OLD = [
    {"id": "a", "title": "Running shoes", "body": "The fox runs home", "vec": [3, 4], "in stock": True}
    | {"seen": datetime(2024, 5, 1, tzinfo=UTC), "meta": {"shelf": "top", "team": "red"}},
    {"id": "b", "title": "Shoes for running", "body": None, "vec": [1, 0], "meta": {"team": "blue"}},
    {"id": "c", "title": "Algodón", "body": "A runway", "vec": [0, 1]},
]
PHRASE = Text("running shoes", match="phrase")


@pytest.fixture
def old(server, sql, searcher):
    server.backends = 3
    sql(Path(__file__).with_name("format_1.sql").read_text().partition(";\n")[0])
    sql(Path(__file__).with_name("format_1.sql").read_text().partition(";\n")[2])
    return searcher("old")


def test_a_table_of_format_1_is_read_searched_and_written(old):
    assert list(old.scan()) == OLD
    old.upsert([{"id": "d", "body": "Foxes", "vec": [1, 1]}])
    old.update([{"id": "c", "body": "Two foxes"}])
    assert sorted(old.search("fox").ids) == ["a", "c", "d"]
    assert old.search("shoes", vector=[1, 0], total=True).ids[0] == "b"
    for newer in (lambda: old.search(legs=[PHRASE]), lambda: old.count(F("meta.team") == "red")):
        with pytest.raises(UnsupportedError, match="hybridsearcher upgrade"):
            newer()


@pytest.mark.parametrize("killed_at", [None, "ADD COLUMN", "ADD INDEX", "BUILD INDEX", "INSERT", "MODIFY COMMENT"])
def test_an_upgrade_finishes_what_an_earlier_one_left(server, old, searcher, killed_at):
    late = {"id": "d", "title": "New running shoes", "vec": [1, 1], "meta": {"team": "red"}}
    if killed_at:
        server.fail_next(killed_at, "[INTERNAL_ERROR]killed")
        with pytest.raises(EngineUnavailableError, match="killed"):
            searcher("old").upgrade()
    assert old.search("run").ids == ["a"]
    old.upsert([late])
    assert searcher("old").upgrade()
    assert list(old.scan()) == [*OLD, late]
    assert sorted(old.search(legs=[PHRASE]).ids) == ["a", "d"]
    assert (old.search("algodon").ids, old.count(F("meta.team") == "red")) == (["c"], 2)
    assert "_hs_terms_body" not in server.databases["test"]["old"].columns
    assert not old.upgrade()


def test_an_upgrade_indexes_rows_that_plain_sql_wrote(searcher, sql):
    docs = searcher()
    docs.create(Schema({"body": TextField()}))
    sql("INSERT INTO docs (id, body) VALUES ('a', 'pear')")
    assert STALE in docs.get(["a"], fields=STORED)[0]
    assert docs.upgrade()
    assert docs.search("pear").ids == ["a"]


def test_two_searchers_add_fields_at_once(searcher, monkeypatch):
    one, other = searcher(), searcher()
    one.create(Schema({"body": TextField()}))
    one.upsert([{"id": "a"}])
    add_fields = alterations.add_fields

    def overtaken(*arguments):
        monkeypatch.undo()
        other.add_fields({"odd name": int})
        return add_fields(*arguments)

    monkeypatch.setattr(alterations, "add_fields", overtaken)
    one.add_fields({"note": TextField()})
    other.upsert([{"id": "a", "odd name": 1, "note": "pear"}])
    assert one.search("pear", where=F("odd name") == 1).ids == ["a"]


def test_an_update_sends_only_its_columns_and_never_revives_a_document(server, searcher, monkeypatch):
    docs, other = searcher(), searcher()
    docs.create(Schema({"vec": DenseField(2), "price": float}))
    docs.upsert({"id": key, "vec": [1, 2]} for key in "ab")
    stored_ids = updates.stored_ids

    def deleted_meanwhile(index, ids):
        present = yield from stored_ids(index, ids)
        other.delete(["b"])
        server.statements.clear()
        return present

    monkeypatch.setattr(updates, "stored_ids", deleted_meanwhile)
    result = docs.update([{"id": key, "price": 2.5} for key in "ab"], on_error="collect")
    assert [statement for statement in server.statements if "INSERT" in statement and "vec" in statement] == []
    assert (list(result.rejected), list(docs.scan())) == (["b"], [{"id": "a", "vec": [1, 2], "price": 2.5}])


def test_a_page_is_counted_and_sorted_by_doris(server, searcher):
    docs = searcher()
    docs.create(Schema({"body": TextField(), "tags": list[str], "price": float}, id_type=int))
    docs.upsert({"id": n, "body": "pear", "tags": ["all", str(n % 2)], "price": n / 10} for n in range(30))
    docs.count()
    server.statements.clear()
    facets = ["tags", Facet("price", ranges=[1])]
    hits = docs.search("pear", total=True, facets=facets, sort=["-price"], limit=2, fields=[])
    assert (hits.total, hits.ids) == (30, [29, 28])
    assert hits.facets == {"tags": {"all": 30, "0": 15, "1": 15}, "price": {(None, 1): 10, (1, None): 20}}
    assert len(server.statements) <= 2
