"""A filter's first search may try it on the best hits alone; its second runs it on every document."""

import random

import pytest

from hybridsearcher import DenseField, F, Query, SparseField, TextField
from hybridsearcher.drivers.embedded import store
from hybridsearcher.drivers.embedded.snapshot import Snapshot

FIELDS = {"body": TextField(), "vec": DenseField(2, "l2"), "terms": SparseField(), "n": int, "tags": list[str]}


def document(key, draw):
    """Few distinct scores make long ties. `n` follows the vector, so that a filter on it can drop all the nearest."""
    n = draw.randrange(20)
    return {
        "id": key,
        "body": " ".join(draw.choices(["pear", "plum", "fig", f"rare{draw.randrange(400)}"], k=2)),
        "vec": [n, draw.randrange(3)],
        "terms": {draw.randrange(50): 1.0},
        "n": n if key % 13 else None,
        "tags": draw.sample("abc", 2),
    }


@pytest.fixture
def docs(make):
    draw = random.Random(0)
    docs = make(FIELDS, [document(key, draw) for key in range(3_000)], id_type=int)
    docs.upsert([document(key, draw) for key in draw.sample(range(3_000), 100)])
    docs.delete(draw.sample(range(3_000), 100))
    return docs


def test_both_ways_give_the_same_legs(docs, monkeypatch):
    outcomes = []
    monkeypatch.setattr(
        store, "sifted", lambda *given, sift=store.sifted: outcomes.append(sift(*given)) or outcomes[-1]
    )
    draw = random.Random(1)
    for number in range(100):
        broad = draw.choice([F("n") > draw.randrange(8), F("n") != 3, F("tags").contains("a"), ~F("n").is_null()])
        query = Query(
            draw.choice(["pear", f"rare{number}", "fig plum", "absent"]),
            vector=[draw.randrange(20), 1],
            sparse={number % 50: 1.0},
            where=broad & (F("id") != number),
            window=draw.randint(1, 12),
            limit=1,
        )
        assert docs.search_legs([query]) == docs.search_legs([query])
    assert None in outcomes and sum(outcome is not None for outcome in outcomes) > 100


def test_a_write_between_ranking_and_trying_the_filter_does_not_mix_two_versions(docs, monkeypatch):
    hidden = {"id": -1, "body": "quince", "vec": [0, 0], "terms": {0: 1.0}, "n": 0}
    docs.upsert([hidden])
    writes = [hidden | {"body": "pear", "n": 19}]

    def search_then_write(*given, search=Snapshot.search):
        found = search(*given)
        docs.upsert([writes.pop()] if writes else [])
        return found

    monkeypatch.setattr(Snapshot, "search", search_then_write)
    assert docs.search("quince", where=F("n") > 0, window=10).ids == []
    assert not writes
