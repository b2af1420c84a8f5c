import random
from datetime import UTC, datetime

import pytest

from hybridsearcher import DenseField, F, Query, SparseField, TextField
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.filters import all_of, any_of

AWKWARD = ["a", "A", "a\0", "a\0b", "a%", "a_", "ab", "a\U0010ffff", "a\U0010ffffz", "a\uffff", "b", "1", "1.0", "é"]
FIELDS = {"body": TextField(), "s": str, "n": int, "tags": list[str]}


def passing(docs, where):
    """The ids that pass, after checking that every way of filtering agrees."""
    scanned = [document["id"] for document in docs.scan(where)]
    assert docs.search("x", where=where, limit=1_000).ids == scanned
    assert docs.count(where) == len(scanned)
    return scanned


def test_awkward_text_stays_text(make):
    docs = make(FIELDS, [{"id": text, "body": "x", "s": text, "tags": [text, text]} for text in AWKWARD])
    for value in AWKWARD:
        for field in (F("id"), F("s")):
            assert passing(docs, field == value) == passing(docs, F("tags").contains(value)) == [value]
            assert passing(docs, field.startswith(value)) == sorted(text for text in AWKWARD if text.startswith(value))
            assert passing(docs, field < value) == sorted(text for text in AWKWARD if text < value)


def test_logic_is_two_valued_and_an_empty_list_is_not_null(make):
    rows = [{"id": "a", "n": 1, "tags": ["t"]}, {"id": "b", "n": 2, "tags": []}, {"id": "c", "n": None}, {"id": "d"}]
    docs = make(FIELDS, [{**row, "body": "x"} for row in rows])
    assert passing(docs, F("tags").is_null()) == ["c", "d"]
    assert passing(docs, ~F("tags").contains("t")) == passing(docs, F("n") != 1) == ["b", "c", "d"]
    assert passing(docs, ~((F("n") > 1) | (F("s") == "z"))) == ["a", "c", "d"]
    assert passing(docs, ~(~F("n").isin([1]) & (F("n") < 5))) == ["a", "c", "d"]


def test_a_filter_on_true_is_not_taken_for_one_on_1(make):
    docs = make({"body": TextField(), "m": dict}, [{"id": str(k), "body": "x", "m": {"k": k}} for k in (1, True)])
    queries = [Query("x", where=test) for k in (1, True) for test in (F("m.k") == k, F("m.k").isin([k]))]
    assert [hits.ids for hits in docs.search_many(queries)] == [["1"], ["1"], ["True"], ["True"]]


def test_a_replaced_document_loses_its_list_items(make):
    docs = make(FIELDS, [{"id": "a", "body": "x", "tags": ["old"]}])
    assert passing(docs, F("tags").contains("old")) == ["a"]
    docs.upsert([{"id": "a", "body": "x", "tags": ["new"]}])
    assert (passing(docs, F("tags").contains("old")), passing(docs, F("tags").contains("new"))) == ([], ["a"])


@pytest.fixture
def numbers(make):
    return make(
        FIELDS, [{"id": n, "body": "x", "n": n, "s": f"{n}!", "tags": [str(n)]} for n in range(60)], id_type=int
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda values: F("n").isin(values),
        lambda values: any_of(F("n") == n for n in values),
        lambda values: any_of(F("s").startswith(f"{n}!") for n in values),
        lambda values: any_of(F("tags").contains(str(n)) for n in values),
        lambda values: ~all_of(F("n") != n for n in values),
    ],
    ids=["in", "or", "startswith", "contains", "and"],
)
def test_ten_thousand_values(numbers, build):
    assert passing(numbers, build(range(0, 20_000, 2))) == list(range(0, 60, 2))


@pytest.mark.parametrize("width", [1, 12, 400])
def test_the_deepest_filter(numbers, width):
    chance = random.Random(7)
    where, expected = F("tags").contains("0"), {0}
    for level in range(23):
        values = [chance.randrange(60 * width) for _ in range(width)]
        if level % 2:
            where, expected = any_of([*(F("n") == n for n in values), where]), expected | set(values)
        elif level:
            where, expected = all_of([*(F("n") != n for n in values), where]), expected - set(values)
        else:
            where, expected = ~where, set(range(1, 60))
    assert where.depth == 24
    assert passing(numbers, where) == sorted(expected & set(range(60)))


def test_a_deep_filter_that_branches_at_every_level(numbers):
    def build(depth, branching):
        if depth == 1:
            return F("tags").contains("5")
        group = any_of if depth % 2 else all_of
        return group([build(depth - 1, branching - 1), build(depth - 1 if branching > 0 else 1, branching - 1)])

    where = build(24, 7)
    assert (where.depth, where.size) == (24, 2_176)
    assert passing(numbers, where) == [5]


def test_values_read_back_as_written(make, opened, folder):
    fields = {"n": int, "x": float, "b": bool, "t": datetime, 'o"; --': dict, "m": {"t": datetime, "v": DenseField(2)}}
    base = {"m": {"v": [0.5, -0.0]}, "s": {2**32 - 2: 0.25, 0: 3.0}}
    documents = [
        {**base, "id": -(2**63), "n": 2**63 - 1, "x": -0.0, "b": False, "t": datetime(1, 1, 1, tzinfo=UTC)},
        {**base, "id": 0, "n": None, "x": 1.0, 'o"; --': {"k": [1, 1.0, "\0", None, {}], "t": "2024-01-01T00:00:00Z"}},
        {**base, "id": 1, "x": 5e-324, "m": {"v": [1.0, 2.0], "t": datetime.max.replace(tzinfo=UTC), "a.b": True}},
        {**base, "id": 2, "s": {}, 'o"; --': {}, "t": None},
    ]
    make({**fields, "s": SparseField()}, documents, url=folder, id_type=int).close()
    found = list(opened(folder).scan())
    assert found == documents
    assert [repr(document.get("x")) for document in found] == ["-0.0", "1.0", "5e-324", "None"]


@pytest.mark.parametrize("matches", [0, 999, 1_000, 1_001, 2_000])
def test_scan_and_delete_across_pages(make, monkeypatch, matches):
    monkeypatch.setattr(EmbeddedDriver, "batch_documents", 1_000)
    docs = make({"n": int}, [{"id": -n, "n": n} for n in range(2_100)], id_type=int)
    assert [document["id"] for document in docs.scan(F("n") < matches)] == list(range(1 - matches, 1))
    docs.delete(where=F("n") < matches)
    assert [document["n"] for document in docs.scan()] == list(range(2_099, matches - 1, -1))
