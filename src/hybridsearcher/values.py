"""Checks on single values, for documents, filters and legs. A value changes its type only where nothing is lost."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from datetime import UTC, date, datetime, time
from enum import Enum
from numbers import Complex, Integral, Number, Real
from typing import TYPE_CHECKING, Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import INT64, MAX_ID_BYTES, MAX_OBJECT_DEPTH, SPARSE_DIMENSIONS, check_text
from hybridsearcher.records import as_mapping
from hybridsearcher.schema import DenseField, Id

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Engines square and sum components in float32, and store sparse weights as normal float32 numbers.
_FLOAT32_MAX = 3.4028234663852886e38
_FLOAT32_MIN = 1.1754943508222875e-38


def wrong_type(what: str, expected: str, value: object) -> InvalidInputError:
    return InvalidInputError(f"{what} must be {expected}, not {type(value).__name__} {shown(value)}.")


def as_str(what: str, value: object, max_bytes: int | None = None) -> str:
    if type(value) is str and value.isascii() and (max_bytes is None or len(value) <= max_bytes):
        return value
    if not isinstance(value, str) and not isinstance(value := _spelt(value), str):
        raise wrong_type(what, "a str", value)
    check_text(what, value, max_bytes)
    return value if type(value) is str else str.__str__(value)


def _spelt(value: Any) -> Any:
    """An enum member as its value, and a UUID or a path as its text."""
    from uuid import UUID

    value = value.value if isinstance(value, Enum) else value
    return str(value) if isinstance(value, UUID) else os.fspath(value) if isinstance(value, os.PathLike) else value


def as_int(what: str, value: Any) -> int:
    if type(value) is not int:
        value = value.value if isinstance(value, Enum) else value
        if isinstance(value, bool) or not (isinstance(value, Integral) or _is_whole(value)):
            raise wrong_type(what, "an int", value)
        value = int(value)
    if value not in INT64:
        raise InvalidInputError(f"{what} does not fit in 64 bits: {shown(value)}.")
    return int(value)


def _is_decimal(value: object) -> bool:
    """Known without importing `decimal`: it is the one number that is not a `Complex`."""
    return isinstance(value, Number) and not isinstance(value, Complex)


def _is_whole(value: Any) -> bool:
    """Past 2**53, a float may be the rounded form of another integer."""
    if _is_decimal(value):
        return bool(value.is_finite() and value.adjusted() < 20 and value == int(value))
    return bool(isinstance(value, Real) and -(2**53) < value < 2**53 and value % 1 == 0)  # type: ignore[operator]


def as_float(what: str, value: Any) -> float:
    if type(value) is not float:
        if _is_decimal(value) and value.is_finite():
            if type(value)(repr(float(value))) != value:
                raise InvalidInputError(f"{what} has more digits than a float holds: {shown(value)}.")
            return float(value)
        if not isinstance(value, Real) or isinstance(value, bool):
            raise wrong_type(what, "a float", value)
        if isinstance(value, Integral) and float(as_int(what, value)) != int(value):
            raise InvalidInputError(f"{what} cannot be held exactly in a float: {shown(value)}.")
        value = float(value)
    if not math.isfinite(value):
        raise InvalidInputError(f"{what} must be a finite number, not {'NaN' if value != value else value}.")
    return float(value)


def as_bool(what: str, value: object) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):  # numpy's is no subclass of Python's.
        raise wrong_type(what, "a bool", value)
    return bool(value)


def as_date(what: str, value: Any) -> date:
    """Tables keep a date as its midnight."""
    if isinstance(value, datetime) and value == value and value.time() == time() and not value.utcoffset():
        return value.date()
    if isinstance(value, datetime) or not isinstance(value, date):
        raise wrong_type(what, "a date", value)
    return value


def as_datetime(what: str, value: object) -> datetime:
    if type(value) is date:
        return datetime.combine(value, time(), UTC)
    if not isinstance(value, datetime) or value != value:
        raise wrong_type(what, "a datetime", value)
    if value.utcoffset() is None:
        raise InvalidInputError(f"{what} needs a time zone; for UTC, use .replace(tzinfo=datetime.UTC).")
    if getattr(value, "nanosecond", 0):
        raise InvalidInputError(f"{what} has nanoseconds; times are stored to the microsecond.")
    try:
        utc = value.astimezone(UTC)
    except (OverflowError, ValueError):
        raise InvalidInputError(f"{what} lies outside the years 1 to 9999 in UTC.") from None
    return utc if type(utc) is datetime else datetime.combine(utc.date(), utc.timetz())


def as_id(value: object, id_type: type[str] | type[int], max_bytes: int = MAX_ID_BYTES) -> Id:
    if id_type is int:
        return as_int("An id of this index", value)
    if not (key := as_str("An id of this index", value, max_bytes)):
        raise InvalidInputError("An id cannot be empty.")
    return key


def as_id_list(ids: Iterable[Id]) -> list[Id]:
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise wrong_type("ids", "a list of ids", ids)
    return list(ids)


def as_json(what: str, value: Any, depth: int = 0) -> Any:
    """A value that JSON gives back unchanged. NaN, which tables use for an empty cell, is None."""
    if value is None or value is True or value is False:
        return value
    if isinstance(value, str):
        return as_str(what, value)
    if getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M"):  # Their unit would be lost.
        raise wrong_type(f"{what}, which has no declared type,", "a JSON value", value)
    if _is_decimal(value) and value.is_nan():
        return None
    if isinstance(value, Integral) or (_is_decimal(value) and value.as_tuple().exponent == 0):
        return as_int(what, value)
    if isinstance(value, Real) or _is_decimal(value):
        return None if value != value else as_float(what, value)
    if isinstance(value, date | time):
        aware = isinstance(value, datetime) and value == value and value.utcoffset() is not None
        return None if value != value else (as_datetime(what, value) if aware else value).isoformat()
    if depth >= MAX_OBJECT_DEPTH:
        raise InvalidInputError(f"{what} nests deeper than the limit of {MAX_OBJECT_DEPTH}.")
    if (mapping := as_mapping(value)) is not None:
        return {key: as_json(what, item, depth + 1) for key, item in with_text_keys(what, mapping).items()}
    if isinstance(value, list | tuple | Set):
        return [as_json(what, item, depth + 1) for item in as_list(what, value)]
    plain = value.tolist() if hasattr(value, "dtype") and hasattr(value, "tolist") else _spelt(value)
    if plain is value:
        raise wrong_type(f"{what}, which has no declared type,", "a JSON value", value)
    return as_json(what, plain, depth + 1)


def with_text_keys(what: str, mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """JSON's keys are text, so a whole number becomes its digits."""
    keyed = {
        str(key) if type(key) is int and key in INT64 else as_str(f"{what} has a key that", key): item
        for key, item in mapping.items()
    }
    if len(keyed) < len(mapping):
        raise InvalidInputError(f"{what} has two keys that are spelt alike.")
    return keyed


def packed(numbers: list[float]) -> NDArray[np.float32]:
    """In half the time that numpy takes to read a list. Raises `struct.error` for what is not a number."""
    import numpy as np

    return np.frombuffer(bytearray(struct.Struct(f"={len(numbers)}f").pack(*numbers)), np.float32)


def as_list(what: str, value: Any) -> Iterable[Any]:
    """The items of a list, a tuple or a flat array, or those of a set in order."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, Real) else (1, str(item)))
    if getattr(value, "ndim", 0) >= 1 and hasattr(value, "tolist"):
        return value.tolist()  # type: ignore[no-any-return]
    raise wrong_type(what, "a list", value)


def as_dense(what: str, value: Any, field: DenseField) -> NDArray[np.float32]:
    """A float32 copy, so that a caller who reuses a buffer cannot change what is written."""
    import numpy as np

    # The two usual forms, with a length far from either limit, pass without the slower steps below.
    usual = None
    if type(value) is np.ndarray and value.dtype.char == "f" and value.shape == (field.dim,):
        usual = value.astype(np.float32)
    elif type(value) is list and len(value) == field.dim and type(value[0]) is float:
        with suppress(struct.error, OverflowError, TypeError, ValueError):
            usual = packed(value)
    if usual is not None and 1e-30 < np.vdot(usual, usual) < 1e30:
        return usual

    if isinstance(value, str | bytes | Mapping) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) != 1:
        raise wrong_type(what, f"a flat list of {field.dim} numbers", value)
    if len(value) != field.dim:
        raise InvalidInputError(f"{what} has {len(value):,} dimensions; the index expects {field.dim:,}.")
    try:
        given = np.asarray(value)
    except ValueError:
        raise wrong_type(what, f"a flat list of {field.dim} numbers", value) from None
    if given.dtype.kind not in "fiu" or given.ndim != 1:
        raise wrong_type(what, f"a flat list of {field.dim} numbers", value)
    exact = given.astype(np.float64, copy=False)
    squared_length = np.vdot(exact, exact)
    if not squared_length <= _FLOAT32_MAX:
        raise InvalidInputError(f"{what} holds NaN, infinity or numbers too large for float32.")
    if field.metric == "cosine" and squared_length < _FLOAT32_MIN:
        raise InvalidInputError(f"{what} is all zeros, which has no cosine similarity.")
    return given.astype(np.float32)


def as_sparse(what: str, value: object) -> dict[int, float]:
    """The weights rounded to float32. A key may be a string of digits, which is how JSON spells it."""
    from array import array

    if not isinstance(value, Mapping):
        raise wrong_type(what, "a mapping from int to positive float", value)
    weights: dict[int, float] = {}
    for key, weight in value.items():
        usual = type(key) is int and type(weight) is float and _FLOAT32_MIN <= weight <= _FLOAT32_MAX
        if usual and key in SPARSE_DIMENSIONS and key not in weights:
            weights[key] = weight
            continue
        spelt = isinstance(key, str) and key.isascii() and key.isdigit() and len(key) <= 10
        dimension = int(key) if spelt else as_int(f"{what} has a key that", key)
        if dimension not in SPARSE_DIMENSIONS or dimension in weights:
            raise InvalidInputError(
                f"{what} needs distinct keys from 0 to {SPARSE_DIMENSIONS[-1]:,}, unlike {dimension}."
            )
        weights[dimension] = number = as_float(f"{what} has a weight that", weight)
        if not _FLOAT32_MIN <= number <= _FLOAT32_MAX:
            raise InvalidInputError(f"{what} needs positive float32 weights, unlike {number!r}.")
    return dict(zip(weights, array("f", weights.values()), strict=True))
