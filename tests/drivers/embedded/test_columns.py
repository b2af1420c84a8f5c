"""A segment answers a filter from SQLite or from its columns, and both must agree with a plain evaluator."""

import math
from datetime import UTC, date, datetime
from random import Random

import numpy as np
import pytest

from hybridsearcher import F, TextField
from hybridsearcher.drivers.embedded import fields, indexer, segment
from hybridsearcher.drivers.embedded.selection import cutoff
from hybridsearcher.drivers.embedded.tables import Tables
from hybridsearcher.filters import all_of, any_of
from hybridsearcher.testing.reference import passing

TEXTS = ["", "a", "a\0", "ab", "a\U0010ffff", "a\U0010ffffz", "a\uffff", "b", "é"]
NUMBERS = [-1.5, -0.0, 0, 1, 1.0, 2, 2**53, 2**53 + 1]
SCALARS = {
    "s": (str, TEXTS),
    "n": (int, [-(2**63), *range(400), 2**63 - 1]),
    "x": (float, [-1.5, 0.0, 5e-324, 1.0, 1e300]),
    "b": (bool, [False, True]),
    "d": (date, [date(1, 1, 1), date(2024, 2, 29), date(2024, 3, 1)]),
    "t": (datetime, [datetime(1969, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, tzinfo=UTC)]),
}
LISTS = {"ss": (list[str], TEXTS), "ns": (list[int], range(5)), "xs": (list[float], [0.5, 1.0])}
ANY = [*TEXTS[:4], *NUMBERS, False, True]
FIELDS = {"body": TextField(), "m": dict, **{name: kind for name, (kind, _) in (SCALARS | LISTS).items()}}


def document(key, random):
    values = {name: random.choice(pool) for name, (_, pool) in SCALARS.items()}
    values |= {name: random.choices(pool, k=random.randrange(4)) for name, (_, pool) in LISTS.items()}
    values["m"] = {"k": random.choice([*ANY, None, {}, [], random.choices(ANY, k=3), random.choices(ANY, k=3)])}
    return {"id": key, "body": "x", **{name: value for name, value in values.items() if random.random() < 0.85}}


def random_filter(random, depth):
    if depth and random.random() < 0.6:
        group = random.choice([all_of, any_of])([random_filter(random, depth - 1) for _ in range(2)])
        return ~group if random.random() < 0.3 else group
    path = random.choice([*SCALARS, *LISTS, "m.k", "m.k", "m.k", "m.absent", "id"])
    pool = range(700) if path == "id" else (SCALARS | LISTS).get(path, (None, ANY))[1]
    field, value = F(path), random.choice(pool)
    tests = [field.is_null(), field.isin(random.choices(pool, k=3))]
    if path in LISTS or "." in path:
        tests += [field.contains(value)] * 2
    if path not in LISTS:
        tests += [field == value, field != value]
        tests += [] if isinstance(value, bool) else [field < value, field <= value, field > value, field >= value]
        tests += [field.startswith(value)] * 2 if isinstance(value, str) else []
    return random.choice(tests)


@pytest.fixture
def calls(monkeypatch):
    """How SQLite was asked: "passing" for a filter, and "values" for a column."""
    names = []
    for name in ("passing", "values"):
        call = getattr(Tables, name)
        monkeypatch.setattr(Tables, name, lambda *given, name=name, call=call: names.append(name) or call(*given))
    return names


@pytest.mark.parametrize(("cost", "way"), [(0, "values"), (math.inf, "passing")])
def test_both_ways_pass_the_same_documents(make, monkeypatch, calls, cost, way):
    monkeypatch.setattr(fields, "_SECONDS_TO_READ_A_ROW", cost)
    monkeypatch.setattr(segment, "_FEW_ROWS", 100)
    monkeypatch.setattr(indexer, "_GROWTH", 0)  # No segment is merged with another.
    random, docs = Random(0), make(FIELDS, id_type=int)
    for size in (600, 30, 1):
        docs.upsert([document(key, random) for key in random.sample(range(700), size)])
        docs.delete(random.sample(range(700), 20))
        stored = list(docs.scan())
        for _ in range(120):
            where = random_filter(random, 2)
            found = docs.search("x", where=where, limit=700, fields=[]).ids
            assert found == [one["id"] for one in docs.scan(where, fields=[])], where
            if not {"d", "t", "m.k"} & {test.path for test in where.tests()}:
                assert found == passing(where.to_dict(), stored), where
    assert set(calls) == {way}


def test_a_column_is_read_once_filters_on_it_keep_coming(make, calls):
    docs = make({"body": TextField(), "n": int}, [{"id": n, "body": "x", "n": n} for n in range(2_000)], id_type=int)
    docs.search("x", where=F("n") >= 0)
    assert calls == ["passing"]
    for least in range(1, 200):
        assert docs.search("x", where=F("n") >= least, limit=1).ids == [least]
    assert calls.index("values") == len(calls) - 1


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.2, 0.9, 1])
@pytest.mark.parametrize("allowed_score_least", [False, True])
def test_a_cutoff_keeps_the_best_of_the_allowed(share, allowed_score_least):
    random = np.random.default_rng(0)
    scores = random.integers(3_000, size=20_000).astype(float)
    allowed = (scores / 3_000 if allowed_score_least else random.random(len(scores))) < share
    kept = np.count_nonzero(scores[allowed] >= cutoff(scores, 50, allowed))
    assert min(50, allowed.sum()) <= kept <= 100
