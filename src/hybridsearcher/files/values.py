"""Reading one value from a file as one type. Each reader returns the value or raises `ValueError` with the cause.

Numbers and dates have modules of their own.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from datetime import date, time
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hybridsearcher.files.json_numbers import parse_json
from hybridsearcher.files.numbers import NotFiniteError

_BOOLS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_LONGEST_PYTHON_LITERAL = 1 << 20


def is_missing(value: Any) -> bool:
    """NaN is how pandas, and so Python's JSON and some Parquet, writes an empty cell."""
    return value is None or (type(value) is float and math.isnan(value))


def read_string(value: Any) -> str:
    """Any value as text, so that a column of mixed types loses nothing: lists and objects become JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("binary data") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise NotFiniteError("NaN or infinite")
    if isinstance(value, date | time):
        return value.isoformat()
    return _json_text(value).decode() if isinstance(value, bool | dict | list | np.ndarray) else str(value)


def read_json(value: Any) -> Any:
    """A value that no field declares, with Parquet's dates, decimals and arrays turned into what JSON has."""
    if is_missing(value):
        return None
    return value if isinstance(value, str | int | float) else orjson.loads(_json_text(value))


def _json_text(value: Any) -> bytes:
    try:
        text = orjson.dumps(value, default=read_string, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"not something that JSON can hold ({error})") from None
    if b"null" in text and _holds_infinity(value):  # orjson writes it as null.
        raise NotFiniteError("infinite, or holds an infinite number")
    return text


def _holds_infinity(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_infinity, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isinf(value)


def read_bool(value: Any) -> bool:
    word = str(value).lower() if isinstance(value, str | int) else ""
    if word not in _BOOLS:
        raise ValueError("not true or false")
    return _BOOLS[word]


def structured(value: Any) -> Any:
    """The list or object written in a cell, as JSON or as pandas and numpy print it. Other values stay as they are."""
    if not isinstance(value, str) or value[:1] + value[-1:] not in ("[]", "{}"):
        return value
    try:
        return parse_json(value)
    except orjson.JSONDecodeError:
        pass
    try:
        return [float(number) for number in value[1:-1].replace(",", " ").split()]
    except ValueError:
        pass
    try:
        return ast.literal_eval(value) if len(value) < _LONGEST_PYTHON_LITERAL else value
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def read_json_cell(value: Any) -> Any:
    return read_json(structured(value))


def read_list(value: Any) -> list[str]:
    """A lone value is a list of one."""
    value = structured(value)
    if isinstance(value, str):
        return [value]
    items = value.tolist() if isinstance(value, np.ndarray) else value if isinstance(value, list) else [value]
    if any(item is None or isinstance(item, dict | list) for item in items):
        raise ValueError("not a list of plain values")
    return [read_string(item) for item in items]


def read_text(value: Any) -> str | list[str]:
    return value if isinstance(value, list) and all(isinstance(item, str) for item in value) else read_string(value)


def read_numbers(value: Any, read: Callable[[Any, str], float]) -> list[float]:
    """A lone number is a list of one."""
    value = structured(value)
    items = value.tolist() if isinstance(value, np.ndarray) else value if isinstance(value, list) else [value]
    try:
        return [read(item, ".") for item in items]
    except ValueError as error:
        raise ValueError(f"a list with an item that is {error}") from None


def read_object(value: Any) -> dict[Any, Any]:
    value = structured(value)
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value


def read_vector(value: Any) -> NDArray[np.float32]:
    value = structured(value)
    if isinstance(value, list) and value and type(value[0]) in (float, int):
        try:
            total = sum(value)  # The quickest check that every item is a number.
        except (TypeError, OverflowError):
            raise ValueError("not a list of numbers") from None
    elif isinstance(value, np.ndarray) and value.size:
        total = 0
    else:
        raise ValueError("not a list of numbers")
    with np.errstate(over="ignore"):
        vector = np.asarray(value if abs(total) < 1e300 else [math.nan], np.float32)
    if not np.isfinite(vector).all():
        raise NotFiniteError("a vector that holds NaN or an infinite number")
    return vector


def read_sparse(value: Any) -> dict[int, float]:
    """From `{"7": 0.5}` or `{"indices": [7], "values": [0.5]}`. A zero weight is the same as none."""
    value = read_object(value)
    try:
        pairs = zip(value["indices"], value["values"], strict=True) if len(value) == 2 and "indices" in value else None
        weights = {int(index): weight for index, weight in pairs or value.items() if weight != 0}
        if all(index >= 0 and type(weight) is not bool and 0 < weight < math.inf for index, weight in weights.items()):
            return {index: float(weight) for index, weight in weights.items()}
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise ValueError("not a sparse vector (whole-number keys and positive weights)")
