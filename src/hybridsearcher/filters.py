"""Filters as a small tree, built with `F` or from JSON.

Logic is two-valued: every `Test` but "null" is false on null, and `Not` is the exact complement. So `!=` and `$nin`
need no node of their own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import InitVar, dataclass
from datetime import date, datetime
from itertools import islice
from numbers import Number
from typing import Any, Literal, NoReturn, TypeAlias

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import MAX_FILTER_DEPTH, MAX_FILTER_VALUES, past_limit
from hybridsearcher.values import as_bool, as_datetime, as_json, as_str, wrong_type

Operator: TypeAlias = Literal["eq", "lt", "lte", "gt", "gte", "in", "contains", "startswith", "null"]


class Filter:
    """A condition on documents. Combine with `&`, `|` and `~`."""

    __slots__ = ()
    depth: int
    size: int

    def __and__(self, other: Where) -> Filter:
        return all_of([self, _required(other)])

    def __or__(self, other: Where) -> Filter:
        return any_of([self, _required(other)])

    def __invert__(self) -> Filter:
        return self.part if isinstance(self, Not) else Not(self)

    def __bool__(self) -> NoReturn:
        raise InvalidInputError(
            "A filter has no truth value. Combine filters with & | ~ (each comparison in parentheses), "
            "not with and, or, not or a chained comparison."
        )

    def _measure(self, depth: int, size: int) -> None:
        if depth > MAX_FILTER_DEPTH:
            raise past_limit("The filter depth", depth, MAX_FILTER_DEPTH)
        if size > MAX_FILTER_VALUES:
            raise _too_many_values()
        object.__setattr__(self, "depth", depth)
        object.__setattr__(self, "size", size)

    def tests(self) -> Iterator[Test]:
        """Each test of a single field that the filter holds, at any depth."""
        if isinstance(self, Test):
            yield self
        elif isinstance(self, Not):
            yield from self.part.tests()
        elif isinstance(self, And | Or):
            for part in self.parts:
                yield from part.tests()

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, such as `{"year": {"$gte": 2020}}`."""
        if isinstance(self, Test):
            value = [_json_value(item) for item in self.value] if self.op == "in" else _json_value(self.value)
            return {self.path: {f"${self.op}": value}}
        if isinstance(self, Not):
            return {"$not": self.part.to_dict()}
        assert isinstance(self, And | Or)
        return {"$and" if isinstance(self, And) else "$or": [part.to_dict() for part in self.parts]}

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Filter:
        """Read a filter from its JSON form.

        Args:
            data: A mapping such as `{"year": {"$gte": 2020}}`.
        """
        return _required(data)


Where: TypeAlias = Filter | Mapping[str, Any]


@dataclass(frozen=True)
class Test(Filter):
    """One test of one field.

    Args:
        path: The field's dotted path.
        op: The comparison, such as "eq" or "in".
        value: What to compare with. It is a tuple for "in", and True for "null".
    """

    __test__ = False  # Not a pytest class.
    path: str
    op: Operator
    value: Any

    def __post_init__(self) -> None:
        self._measure(1, max(1, len(self.value)) if self.op == "in" else 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Test) and self._meaning() == other._meaning()

    def _meaning(self) -> tuple[Any, ...]:
        """In Python True equals 1, but they pass different documents."""
        values = self.value if self.op == "in" else (self.value,)
        return self.path, self.op, values, [value is True or value is False for value in values]


@dataclass(frozen=True)
class Not(Filter):
    """True exactly when its part is false.

    Args:
        part: The filter to negate.
    """

    part: Filter

    def __post_init__(self) -> None:
        self._measure(self.part.depth + 1, self.part.size)


@dataclass(frozen=True)
class _Group(Filter):
    parts: tuple[Filter, ...]
    measures: InitVar[tuple[int, int] | None] = None
    """The depth and size, where the maker knows them, so that a long chain of `|` stays quick."""

    def __post_init__(self, measures: tuple[int, int] | None) -> None:
        if measures is None:
            depth = 1 + max((part.depth for part in self.parts), default=0)
            measures = depth, max(1, sum(part.size for part in self.parts))
        self._measure(*measures)


class And(_Group):
    """True when every part is, so also with no parts.

    Args:
        parts: The filters to combine.
    """


class Or(_Group):
    """True when any part is, so never with no parts.

    Args:
        parts: The filters to combine.
    """


def all_of(parts: Iterable[Filter]) -> Filter:
    return _group(And, parts)


def any_of(parts: Iterable[Filter]) -> Filter:
    return _group(Or, parts)


def together(filters: Iterable[Filter]) -> Filter:
    """Filters that were given apart, such as a scope and a search's own. Each has the limits to itself."""
    return _group(And, filters, apart=True)


def _group(cls: type[And] | type[Or], parts: Iterable[Filter], apart: bool = False) -> Filter:
    flat: list[Filter] = []
    depth, size = 1, 0
    for part in parts:
        flat.extend(part.parts if isinstance(part, cls) else [part])
        depth = max(depth, part.depth + (not apart and not isinstance(part, cls)))
        if (size := max(size, part.size) if apart else size + part.size) > MAX_FILTER_VALUES:
            raise _too_many_values()
    return flat[0] if len(flat) == 1 else cls(tuple(flat), (depth, max(1, size)))


class F:
    """A field in a filter, as in `F("year") >= 2020`. Compare it with `==`, `!=`, `<`, `<=`, `>` or `>=`.

    Args:
        path: The field's name. A dotted path reaches into an object, and "id" is the document's id.
    """

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = as_str("A filter's field name", path)

    def __eq__(self, value: object) -> Filter:  # type: ignore[override]
        return self._test("eq", value)

    def __ne__(self, value: object) -> Filter:  # type: ignore[override]
        return ~self._test("eq", value)

    def __lt__(self, value: object) -> Filter:
        return self._test("lt", value)

    def __le__(self, value: object) -> Filter:
        return self._test("lte", value)

    def __gt__(self, value: object) -> Filter:
        return self._test("gt", value)

    def __ge__(self, value: object) -> Filter:
        return self._test("gte", value)

    def isin(self, values: Iterable[object]) -> Filter:
        """The field, or any item of a list field, is one of these values.

        Args:
            values: The values to accept.
        """
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise wrong_type(f"The values for {shown(self.path)}", "a list", values)
        listed = list(islice(values, MAX_FILTER_VALUES + 1))
        if len(listed) > MAX_FILTER_VALUES:
            raise _too_many_values()
        what = self._what()
        return Test(self.path, "in", tuple(_literal(what, value) for value in listed))

    def contains(self, item: object) -> Filter:
        """A list field has this item.

        Args:
            item: The value to look for.
        """
        return self._test("contains", item)

    def startswith(self, prefix: str) -> Filter:
        """The field is a string that starts in this way.

        Args:
            prefix: The start, with its exact case.
        """
        return self._test("startswith", prefix)

    def is_null(self) -> Filter:
        """The field is missing or None."""
        return Test(self.path, "null", True)

    def _test(self, op: Operator, value: object) -> Filter:
        return Test(self.path, op, _literal(self._what(), value))

    def _what(self) -> str:
        return f"A filter value for {self.path[:80]!r}"

    def __bool__(self) -> NoReturn:
        raise InvalidInputError(f"{self!r} is a field, not a test; compare it with a value.")

    def __repr__(self) -> str:
        return f"F({self.path!r})"


def as_filter(where: Where | None) -> Filter | None:
    """The tree for either form. None and `{}` mean no filter."""
    if where is None or isinstance(where, Filter):
        return where
    return None if isinstance(where, Mapping) and not where else _required(where)


def _required(where: Where) -> Filter:
    if isinstance(where, Filter):
        return where
    _room_after(where, MAX_FILTER_VALUES, 1)
    return _parse(where, 1)


def _room_after(data: object, room: int, depth: int) -> int:
    """Count a JSON filter's tests, which refuses an oversized one far sooner than building it would."""
    if type(data) is not dict or not data or depth > MAX_FILTER_DEPTH:
        room -= 1
    else:
        for key, value in data.items():
            if key in ("$and", "$or", "$not"):
                for part in value if type(value) is list else [value]:
                    room = _room_after(part, room, depth + 1)
            elif (room := room - 1) < 0:
                break
    if room < 0:
        raise _too_many_values()
    return room


def _literal(what: str, value: object) -> Any:
    if isinstance(value, str):
        return as_str(what, value)
    if value is None:
        raise InvalidInputError(f'{what} cannot be None. Test for null with .is_null() or {{"$null": true}}.')
    if isinstance(value, datetime):
        return as_datetime(what, value)
    if type(value) is date:
        return value
    if isinstance(value, Number) and value != value:
        raise InvalidInputError(f"{what} must be a finite number, not NaN.")
    scalar = not isinstance(value, Iterable) and not isinstance(plain := as_json(what, value), dict)
    if not scalar or plain is None:
        raise wrong_type(what, "a str, number, bool, date or datetime", value)
    return plain


def _json_value(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


def _too_many_values() -> InvalidInputError:
    return InvalidInputError(f"The filter has more values than the limit of {MAX_FILTER_VALUES:,}.")


_JSON_OPERATORS: dict[str, Any] = {
    "$eq": F.__eq__,
    "$ne": F.__ne__,
    "$lt": F.__lt__,
    "$lte": F.__le__,
    "$gt": F.__gt__,
    "$gte": F.__ge__,
    "$in": F.isin,
    "$nin": lambda subject, values: ~subject.isin(values),
    "$contains": F.contains,
    "$startswith": F.startswith,
    "$null": lambda subject, wanted: subject.is_null() if as_bool("$null", wanted) else ~subject.is_null(),
}


def _parse(data: object, depth: int) -> Filter:
    if depth > MAX_FILTER_DEPTH:
        raise past_limit("The filter depth", depth, MAX_FILTER_DEPTH)
    if isinstance(data, Filter):
        return data
    if not isinstance(data, Mapping) or not data:
        raise wrong_type("A filter", 'a test such as F("year") >= 2020 or {"year": {"$gte": 2020}}', data)
    return all_of(_parse_entry(key, value, depth) for key, value in data.items())


def _parse_entry(key: Any, value: object, depth: int) -> Filter:
    if key == "$not":
        return ~_parse(value, depth + 1)
    if key in ("$and", "$or"):
        if not isinstance(value, list | tuple) or not value:
            raise wrong_type(key, "a list of at least one filter", value)
        return _group(And if key == "$and" else Or, (_parse(part, depth + 1) for part in value))
    subject = F(key)
    if key.startswith("$"):
        raise InvalidInputError(f"Unknown filter operator {shown(key)}; filters combine with $and, $or and $not.")
    if not isinstance(value, Mapping):
        return subject == value
    if not value:
        raise InvalidInputError(f"The filter on {shown(key)} has no operator.")
    for operator in value:
        if operator not in _JSON_OPERATORS:
            raise InvalidInputError(
                f"Unknown filter operator {shown(operator)} on {shown(key)}. Use {' '.join(_JSON_OPERATORS)}, "
                "and a dotted path for a field inside an object."
            )
    return all_of(_JSON_OPERATORS[operator](subject, operand) for operator, operand in value.items())
