"""Seeded documents with every type of field, and random filters and legs over them."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeAlias

from hybridsearcher.documents import put_at
from hybridsearcher.query.legs import Dense, Leg, Sparse, Text
from hybridsearcher.schema import DenseField, Document, Schema, SparseField, TextField

JsonFilter: TypeAlias = dict[str, Any]

SIZE = 90
EVERYTHING = 128
"""A window that holds the whole corpus."""

_WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper", "kelp", "larch"]
# Each pool holds neighbours that an engine may confuse: by letter case, padding, UTF-16 order, or rounding to a
# float32, a double or a millisecond.
_STRINGS = ["", "a", "A", "a ", "ab", "a b", "b", "10", "9", "null", "é", "e", "ａ", "😀", "😀a"]
_INTS = [-(2**53) - 1, -7, -1, 0, 1, 5, 9, 10, 2**31, 2**53, 2**53 + 1]
_FLOATS = [-2.5, -0.0, 0.0, 1e-7, 0.1, 0.10000000000000002, 0.3, 1.0, 16777217.0, 1e21]
_TIMES = [
    datetime(1901, 2, 3, tzinfo=UTC),
    datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC),
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(2024, 2, 29, 12, 0, 0, 1, UTC),
    datetime(2024, 2, 29, 12, 0, 0, 2, UTC),
    datetime(2300, 1, 1, tzinfo=UTC),
]
_IDS = [f"{'dDé'[number % 3]}{number}" for number in range(SIZE)]

_EQUALITY = ("$eq", "$ne", "$in", "$nin", "$null")
_ORDER = (*_EQUALITY, "$lt", "$lte", "$gt", "$gte")
_LIST = ("$contains", "$null")
FILTERABLE: dict[str, tuple[list[Any], tuple[str, ...]]] = {
    "id": (_IDS, (*_ORDER, "$startswith")),
    "label": (_STRINGS, (*_ORDER, "$startswith")),
    "size": (_INTS, _ORDER),
    "price": (_FLOATS, _ORDER),
    "flag": ([True, False], _EQUALITY),
    "seen": (_TIMES, _ORDER),
    "tags": (_STRINGS[:8], _LIST),
    "meta.owner": (_STRINGS[:6], (*_ORDER, "$startswith")),
    "meta.inner.level": (_INTS[1:7], _ORDER),
    "meta.inner.codes": (_STRINGS[-4:], _LIST),
}
"""For each path, the values that it takes and the operators that apply."""


class Corpus:
    """Every document has the word "common" and the sparse dimension 0, so that each kind of leg can find them all."""

    def __init__(self, seed: int, lacks: Collection[str]) -> None:
        self.sparse = "sparse" not in lacks
        # At most four searchable fields, which is all that some engines allow by default.
        self.schema = Schema(
            {
                "body": TextField(),
                "vec": DenseField(4, "l2" if "cosine" in lacks else "cosine"),
                "spot": DenseField(3, "l2"),
                **({"terms": SparseField()} if self.sparse else {}),
                "label": str,
                "size": int,
                "price": float,
                "flag": bool,
                "seen": datetime,
                "tags": list[str],
                "meta": {"owner": str, "inner": {"level": int, "codes": list[str]}},
                "extra": dict,
            }
        )
        random = Random(seed)
        self.documents = [self.random_document(random, key) for key in random.sample(_IDS, SIZE)]

    def bare(self, key: str, values: Document | None = None) -> Document:
        """A document with the vectors that it must have, and these values."""
        sparse = {"terms": {0: 1.0}} if self.sparse else {}
        return {"id": key, "vec": [1.0, 2.0, 3.0, 4.0], "spot": [1.0, 0.0, 0.0], **sparse, **(values or {})}

    def random_document(self, random: Random, key: str) -> Document:
        # Few words and a coarse grid, so that every kind of leg has ties.
        document: Document = {
            "id": key,
            "body": " ".join(["common", *random.choices(_WORDS, k=random.randint(1, 5))]),
            "vec": random_vector(random, 4),
            "spot": [random.randint(-3, 3) / 2 for _ in range(3)],
        }
        if self.sparse:
            document["terms"] = {0: 0.5} | _random_weights(random)
        for path, (pool, operators) in FILTERABLE.items():
            if path != "id" and (draw := random.random()) > 0.12:
                value = random.sample(pool, random.randint(0, 3)) if operators is _LIST else random.choice(pool)
                put_at(document, path, value if draw > 0.24 else None)
        if random.random() < 0.15:
            put_at(document, random.choice(["meta", "meta.inner"]), random.choice([None, {}]))
        if random.random() < 0.3:
            put_at(document, random.choice(["meta.note", "extra.note"]), random.choice([1, "x", [1.5], {"y": None}]))
        return document

    def finding_all(self) -> list[Leg]:
        """One leg of each kind that the engine runs."""
        sparse = [Sparse({0: 1.0})] if self.sparse else []
        return [Text("common"), Dense([1.0, 0.5, 0.25, 2.0], "vec"), *sparse]

    def random_leg(self, random: Random) -> Leg:
        kind = random.choice(["text", "text", "vec", "spot", "terms" if self.sparse else "text"])
        if kind == "text":
            return Text(" ".join(random.choices([*_WORDS, "absent"], k=random.randint(1, 3))))
        if kind == "terms":
            return Sparse(_random_weights(random))
        return Dense(random_vector(random, 4 if kind == "vec" else 3), kind)


def random_vector(random: Random, dim: int) -> list[float]:
    """Exact in float32, and never all zeros."""
    return [random.choice([-1, 1]) * random.randint(1, 256) / 128 for _ in range(dim)]


def _random_weights(random: Random) -> dict[int, float]:
    # Eighths survive the nine bits that Lucene keeps of a weight.
    return {dimension: random.randint(1, 24) / 8 for dimension in random.sample([1, 2, 3, 17, 255, 30_521, 2**31], 2)}


def random_test(random: Random, path: str, operator: str) -> JsonFilter:
    pool = FILTERABLE[path][0]
    operand: Any = random.choice(pool)
    if operator == "$null":
        operand = random.random() < 0.5
    elif operator in ("$in", "$nin"):
        operand = random.choices(pool, k=random.randint(0, 5))
    elif operator == "$startswith":
        operand = operand[: random.randint(0, 2)]
    return {path: {operator: operand}}


def random_filter(random: Random, depth: int = 3) -> JsonFilter:
    shape = random.choice(["test", "$not", "$and", "$or", "$or"]) if depth else "test"
    if shape == "test":
        path = random.choice(list(FILTERABLE))
        return random_test(random, path, random.choice(FILTERABLE[path][1]))
    if shape == "$not":
        return {shape: random_filter(random, depth - 1)}
    return {shape: [random_filter(random, depth - 1) for _ in range(random.randint(2, 3))]}
