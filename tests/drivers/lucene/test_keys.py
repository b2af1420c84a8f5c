"""The terms of undeclared keys sort as their values do."""

from random import Random

import pytest

from hybridsearcher import F, Schema, UnsupportedError
from hybridsearcher.drivers.lucene.keys import key_clause, key_terms

SCHEMA = Schema({"meta": dict})


def term(value):
    return key_terms(SCHEMA, {"meta": {"k": value}})[-1]


def test_numbers_of_both_types_keep_their_order():
    random = Random(0)
    ends = [sign * 2**power + step for sign in (1, -1) for power in (0, 53, 62) for step in range(-600, 600, 37)]
    floats = [random.uniform(-1, 1) * 10.0 ** random.randint(-300, 300) for _ in range(500)]
    numbers = {0, 5e-324, 2**63 - 1, -(2**63), 2.0**63, *ends, *floats}
    assert sorted(numbers, key=term) == sorted(numbers)
    assert len(set(map(term, numbers))) == len(numbers)
    assert term(-0.0) == term(0) != term(False) != term("0")


def test_long_strings_stay_apart_and_a_long_bound_is_refused():
    one, other = "x" * 40_000 + "a", "x" * 40_000 + "b"
    assert term(one) != term(other) and len(term(one)) < 300
    assert key_clause(F("meta.k") == one) == {"terms": {"_hs_keys": [term(one)]}}
    with pytest.raises(UnsupportedError, match="first 200 characters"):
        key_clause(F("meta.k") > one)
