"""A value in `_source` as the engine understood it, which may not be how other software spelt it."""

from __future__ import annotations

import base64
import json
import re
import struct
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from hybridsearcher.drivers.columns import from_microseconds
from hybridsearcher.drivers.lucene.index import Column
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.values import packed

PLAIN_TYPES: dict[str, type] = {"text": str, "bool": bool} | {
    name: type_ for type_ in (str, int, float) for name in (type_.__name__, f"list[{type_.__name__}]")
}
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")


def spells_an_int(text: str) -> bool:
    """In its one plain form: to the engine, "007" and "7" are two names."""
    return text.removeprefix("-").isdecimal() and str(int(text)) == text


def read_moment(column: Column, value: Any) -> Any:
    counts_microseconds = column.field.kind == "int"
    try:
        # The engine tries its formats in order, on numbers too.
        millis_first = column.mapping.get("format", "").startswith("epoch") and str(value).isdecimal()
        if not (counts_microseconds or millis_first) and (short := _YEAR_OR_MONTH.fullmatch(str(value))):
            return datetime(int(short[1]), int(short[2] or 1), 1, tzinfo=UTC)
        if isinstance(value, str) and not value.removeprefix("-").isdecimal():
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return from_microseconds(int(value) * (1 if counts_microseconds else 1000))
    except (ValueError, TypeError, OverflowError):
        return value  # Other software may have stored a list, or a spelling that only the engine reads.


def written_vector(indexed: Any, kept: str) -> Any:
    """The vector that `duplicate_vectors` shifted, unless other software has since replaced it."""
    written = np.frombuffer(base64.b64decode(kept), "<f4")
    return written if np.abs(written - indexed).max() <= 1e-4 * (np.linalg.norm(written) or 1.0) else indexed


def texts_in(value: Any) -> list[str]:
    """What a text field indexes of a value, which may be a number or a list at any depth."""
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [] if value is None else [value if isinstance(value, str) else json.dumps(value)]


def _read_day(column: Column, value: Any) -> Any:
    return moment.date() if isinstance(moment := read_moment(column, value), datetime) else value


def _read_list(column: Column, value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def coerced(kind: str, value: Any) -> Any:
    """A value of this kind as the engine indexed it, such as 12 for "12". What it could not read stays as it is."""
    if isinstance(value, list):
        items = (coerced(kind, item) for item in value)
        return [one for item in items for one in (item if isinstance(item, list) else [item]) if one is not None]
    wanted = PLAIN_TYPES[kind]
    if type(value) is wanted or value is None or isinstance(value, dict):
        return value
    if wanted is str:
        return json.dumps(value)
    if wanted is bool:
        return {"true": True, "false": False, "": False}.get(value, value) if isinstance(value, str) else value
    try:
        number = Decimal(value) if isinstance(value, str) and value else value
        if value == "" or isinstance(value, bool) or abs(number) > 1e308:
            return None if value == "" else value
        # The engine indexes 9.99 in an integer field as 9, but a copy must not lose what the document says.
        return wanted(number) if number == int(number) else float(number)
    except (ArithmeticError, ValueError):
        return value


def _read_dense(column: Column, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, str):
        raise UnsupportedError("The index's vectors were written as encoded text, which this driver cannot read.")
    try:
        return packed(value)
    except (struct.error, OverflowError):  # The engines also take numbers in quotes.
        return np.array(value, np.float32)


def _read_sparse(column: Column, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {int(name) if name.isdecimal() and spells_an_int(name) else name: weight for name, weight in value.items()}


READERS: dict[str, Callable[[Column, Any], Any]] = {
    "date": _read_day,
    "datetime": read_moment,
    "list": _read_list,
    "dense": _read_dense,
    "sparse": _read_sparse,
}
