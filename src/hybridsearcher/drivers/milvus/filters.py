"""Filters as Milvus expressions. Every value in a request's text passes through `literal`."""

from __future__ import annotations

import operator
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from hybridsearcher.drivers.milvus import keys
from hybridsearcher.drivers.milvus.layout import (
    DYNAMIC,
    FILLERS,
    KEYS,
    TAGS,
    USABLE_NAME,
    Collection,
    Column,
    DataType,
    Release,
)
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test
from hybridsearcher.limits import INT64


class _Comparison(NamedTuple):
    sign: str
    opposite: str
    holds: Callable[[Any, Any], bool]


_COMPARISONS = {
    "eq": _Comparison("==", "!=", operator.eq),
    "lt": _Comparison("<", ">=", operator.lt),
    "lte": _Comparison("<=", ">", operator.le),
    "gt": _Comparison(">", "<=", operator.gt),
    "gte": _Comparison(">=", "<", operator.ge),
}
_MOST_TAGS = 64
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_LAST_CHARACTER = chr(0x10FFFF)
# The server does not undo escapes in a JSON key.
_PLAIN_KEY = re.compile(r'[^"\\\[\]\n\r\U00010000-\U0010ffff]+')


def literal(release: Release, value: str | float | datetime) -> str:
    if isinstance(value, datetime):
        return f'ISO "{value.isoformat()}"'
    if type(value) is int and value == INT64[0] and not release.lite:
        return f"({value + 1} - 1)"  # The server reads the digits apart from the sign, and they overflow.
    if not isinstance(value, str):
        return repr(value).lower()
    text = value.translate(_ESCAPES)
    if not release.lite:
        # The server rewrites a raw Han character as \u and its last four digits, which for these is another character.
        text = _ASTRAL.sub(lambda found: f"\\U{ord(found[0]):08x}", text)
    elif release.old_lite and ("\n" in value or "\r" in value):
        raise UnsupportedError(f"Milvus Lite 2 has no way to write the line break in {shown(value)}.")
    return f'"{text}"'


def one_of(release: Release, subject: str, values: Iterable[Any], *, negated: bool = False) -> str:
    return f"{subject} {'not in' if negated else 'in'} [{', '.join([literal(release, value) for value in values])}]"


def both(*expressions: str) -> str:
    """The conjunction of those that are not empty."""
    given = [expression for expression in expressions if expression]
    return _join(given, either=False) if given else ""


def either(*expressions: str) -> str:
    return _join(expressions, either=True)


def has_token(release: Release, column: str, token: str, *, negated: bool = False) -> str:
    """For a column of ours that has spaces around its tokens, in which no character means anything to LIKE."""
    text = f"{column} like {literal(release, f'% {token} %')}"
    return f"not ({text})" if negated else text


def has_value(collection: Collection, path: str) -> str:
    """Empty unless this is an optional vector, whose column then holds a filler that no leg may find."""
    flagged = collection.columns[path].name in collection.null_flags
    return _is_null(collection, path, collection.columns[path], negated=True) if flagged else ""


def expression(collection: Collection, where: Filter | None, *, negated: bool = False) -> str:
    """Negation is pushed down into single tests, since releases disagree on what "not" does when it meets a null."""
    if where is None:
        return ""
    if isinstance(where, Not):
        return expression(collection, where.part, negated=not negated)
    if isinstance(where, And | Or):
        parts = [expression(collection, part, negated=negated) for part in where.parts]
        return _join(parts, either=isinstance(where, Or) != negated)
    assert isinstance(where, Test)
    column = collection.key if where.path == "id" else collection.columns.get(where.path)
    if column is None:
        return (_by_key if collection.ours else _inside_json)(collection, where, negated)
    release, op = collection.release, where.op
    if op == "null":
        return _is_null(collection, where.path, column, negated=negated)
    if op == "contains" and TAGS in collection.internal:
        return has_token(release, TAGS, keys.tag(where.path, where.value, listed=True), negated=negated)
    value = [_stored(column, item) for item in where.value] if op == "in" else _stored(column, where.value)
    text = _test(release, column.name, op, value, negated)
    if column.nullable:
        needs_guard = negated
    else:
        needs_guard = column.name in collection.null_flags and _holds(FILLERS[column.type], op, value)
    return (
        _join([text, _is_null(collection, where.path, column, negated=not negated)], either=negated)
        if needs_guard
        else text
    )


def _join(parts: Sequence[str], *, either: bool) -> str:
    """A balanced tree, because parsers recurse once for each link of a chain."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left, right = _join(parts[:half], either=either), _join(parts[half:], either=either)
    return f"({left}) {'or' if either else 'and'} ({right})"


def _test(release: Release, subject: str, op: str, value: Any, negated: bool) -> str:
    """Right for every row where the subject has a value."""
    if op == "in":
        # A list cannot hold times, and on Lite it cannot follow a JSON key.
        if isinstance(value[0], datetime) or (release.python_lite and subject.endswith("]")):
            return _join([_test(release, subject, "eq", item, negated) for item in value], either=not negated)
        if isinstance(value[0], float) and 0.0 in value:
            value = [*filter(None, value), 0.0, -0.0]  # In a list, Lite tells the two zeros apart.
        return one_of(release, subject, value, negated=negated)
    if op == "contains":
        if negated and release.old_lite:
            raise UnsupportedError("Milvus Lite 2 cannot test that a list lacks an item.")
        text = f"array_contains({subject}, {literal(release, value)})"
        return f"not ({text})" if negated else text
    if op == "startswith":
        # A range, since LIKE reads its escapes differently from release to release.
        bounds = {"gte": value, "lt": _after_prefix(value)}
        parts = [_test(release, subject, op, bound, negated) for op, bound in bounds.items() if bound is not None]
        return _join(parts, either=negated)
    comparison = _COMPARISONS[op]
    return f"{subject} {comparison.opposite if negated else comparison.sign} {literal(release, value)}"


def _after_prefix(prefix: str) -> str | None:
    """The least text above all that start with `prefix`, if there is one."""
    if not (stem := prefix.rstrip(_LAST_CHARACTER)):
        return None
    following = ord(stem[-1]) + 1
    return stem[:-1] + chr(0xE000 if following == 0xD800 else following)


def _is_null(collection: Collection, path: str, column: Column, *, negated: bool) -> str:
    if column.nullable:
        return f"{column.name} is not null" if negated else f"{column.name} is null"
    if column.name in collection.null_flags and TAGS in collection.internal:
        return has_token(collection.release, TAGS, keys.key(path), negated=not negated)
    if column.name in collection.null_flags:
        return f"{collection.nulls}[{collection.null_flags[column.name]}] == {'false' if negated else 'true'}"
    # Never null, and the server refuses a bare "true" or "false".
    key, some = collection.primary.name, collection.some_key
    return _join([_test(collection.release, key, op, some, negated) for op in ("lt", "gte")], either=negated)


def _holds(held: Any, op: str, value: Any) -> bool:
    if op in _COMPARISONS:
        return _COMPARISONS[op].holds(held, value)
    if op == "startswith":
        return bool(held.startswith(value))
    return held in value if op == "in" else value in held


def _stored(column: Column, value: Any) -> Any:
    if column.type != DataType.TIMESTAMPTZ:
        value = keys.as_number(value)
    if DataType.FLOAT in (column.type, column.element) and isinstance(value, float) and abs(value) < 3.4e38:
        return array("f", [value])[0]
    return value


def _by_key(collection: Collection, test: Test, negated: bool) -> str:
    """For a value of one of our collections that has no column. See `keys.py`."""
    release, path, op = collection.release, test.path, test.op
    declared = path in collection.found.leaves
    if KEYS not in collection.internal or not (declared or collection.found.is_undeclared(path)):
        raise UnsupportedError(f"The collection {collection.name} has no column that could hold {shown(path)}.")
    given = test.value if op == "in" else [test.value]
    if not declared and isinstance(given[0], date):
        raise UnsupportedError(f"Milvus cannot compare times inside JSON, where it keeps {shown(path)}.")
    values = list(map(keys.as_number, given))
    scalar, listed = op != "contains", op == "contains" or (op == "in" and not declared)
    if TAGS in collection.internal and op == "null":
        return has_token(release, TAGS, keys.key(path), negated=not negated)
    if TAGS in collection.internal and op in ("eq", "in", "contains") and len(values) <= _MOST_TAGS:
        tags = [keys.tag(path, value) for value in values if scalar]
        tags += [keys.tag(path, value, listed=True) for value in values if listed]
        return _join([has_token(release, TAGS, tag, negated=negated) for tag in tags], either=not negated)

    subjects = {letter: f'{KEYS}["{keys.key(path)}{letter}"]' for letter in keys.LETTERS}
    if op == "null":
        return _join([f"{one} is {'not ' * negated}null" for one in subjects.values()], either=negated)
    tests = []
    if scalar:
        subject = subjects[keys.letter(values[0])]
        tests.append((subject, _test(release, subject, op, values if op == "in" else values[0], negated)))
    if listed:
        items = ", ".join(literal(release, keys.item(value)) for value in values)
        text = f"array_contains_any({subjects[keys.LIST]}, [{items}])"
        tests.append((subjects[keys.LIST], f"not ({text})" if negated else text))
    return _join([either(text, f"{one} is null") if negated else text for one, text in tests], either=not negated)


def _inside_json(collection: Collection, test: Test, negated: bool) -> str:
    first, *names = test.path.split(".")
    column = collection.columns.get(first)
    if column is not None and column.type == DataType.JSON:
        subject = column.name
    elif column is None and collection.dynamic:
        # Lite takes the bare name in more kinds of test.
        subject, names = (first, names) if USABLE_NAME.fullmatch(first) else (DYNAMIC, [first, *names])
    else:
        raise UnsupportedError(f"The collection {collection.name} has no column that could hold {shown(test.path)}.")
    if not all(map(_PLAIN_KEY.fullmatch, names)):
        raise UnsupportedError(f"Milvus cannot name the JSON key {shown(test.path)} in a filter.")
    if isinstance(test.value[0] if test.op == "in" else test.value, date):
        raise UnsupportedError(f"Milvus cannot compare times inside JSON, where it keeps {shown(test.path)}.")
    subject += "".join(f"[{literal(collection.release, key)}]" for key in names)
    if test.op == "null":
        return f"{subject} is not null" if negated else f"{subject} is null"
    release, first_value = collection.release, test.value[0] if test.op == "in" else test.value
    text = _test(release, subject, test.op, test.value, negated)
    if negated:
        # A value of another type fails a comparison and its opposite.
        other = either(f"{subject} >= 0", f"{subject} < 0") if isinstance(first_value, str) else f'{subject} >= ""'
        text = either(text, f"{subject} is null", *([other] if test.op not in ("eq", "in", "contains") else []))
    if test.op == "in" and collection.schema.is_undeclared(test.path):
        listed = f"array_contains_any({subject}, [{', '.join(literal(release, value) for value in test.value)}])"
        return both(text, either(f"not ({listed})", f"{subject} is null")) if negated else either(text, listed)
    return text
