"""Checks on single values, shared by documents, filters and legs. Nothing is cut or coerced to fit."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import INT64, MAX_ID_BYTES, MAX_OBJECT_DEPTH, SPARSE_DIMENSIONS, check_text
from hybridsearcher.schema import DenseField, Id

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Engines square and sum components in float32, and store sparse weights as normal float32 numbers.
_FLOAT32_MAX = 3.4028234663852886e38
_FLOAT32_MIN = 1.1754943508222875e-38


def wrong_type(what: str, expected: str, value: object) -> InvalidInputError:
    return InvalidInputError(f"{what} must be {expected}, not {type(value).__name__} {shown(value)}.")


def as_str(what: str, value: object, max_bytes: int | None = None) -> str:
    if type(value) is str and value.isascii() and (max_bytes is None or len(value) <= max_bytes):
        return value
    if not isinstance(value, str):
        raise wrong_type(what, "a str", value)
    check_text(what, value, max_bytes)
    return value if type(value) is str else str.__str__(value)


def as_int(what: str, value: object) -> int:
    if type(value) is not int:
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise wrong_type(what, "an int", value)
        value = int(value)
    if value not in INT64:
        raise InvalidInputError(f"{what} does not fit in 64 bits: {shown(value)}.")
    return value


def as_float(what: str, value: object) -> float:
    if type(value) is not float:
        if not isinstance(value, Real) or isinstance(value, bool):
            raise wrong_type(what, "a float", value)
        if isinstance(value, Integral) and float(as_int(what, value)) != int(value):
            raise InvalidInputError(f"{what} cannot be held exactly in a float: {shown(value)}.")
        value = float(value)
    if not math.isfinite(value):
        raise InvalidInputError(f"{what} must be a finite number, not {'NaN' if value != value else value}.")
    return value


def as_bool(what: str, value: object) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):  # numpy's is no subclass of Python's.
        raise wrong_type(what, "a bool", value)
    return bool(value)


def as_datetime(what: str, value: object) -> datetime:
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
    if value == "":
        raise InvalidInputError("An id cannot be empty.")
    return as_str("An id of this index", value, max_bytes)


def as_id_list(ids: Iterable[Id]) -> list[Id]:
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise wrong_type("ids", "a list of ids", ids)
    return list(ids)


def as_json(what: str, value: object, depth: int = 0) -> Any:
    """A value that JSON gives back unchanged."""
    if value is None or value is True or value is False:
        return value
    if isinstance(value, str):
        return as_str(what, value)
    if isinstance(value, Integral):
        return as_int(what, value)
    if isinstance(value, Real):
        return as_float(what, value)
    if depth >= MAX_OBJECT_DEPTH:
        raise InvalidInputError(f"{what} nests deeper than the limit of {MAX_OBJECT_DEPTH}.")
    if isinstance(value, list | tuple):
        return [as_json(what, item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {as_str(f"{what} has a key that", key): as_json(what, item, depth + 1) for key, item in value.items()}
    raise wrong_type(f"{what}, which has no declared type,", "a JSON value", value)


def packed(numbers: list[float]) -> NDArray[np.float32]:
    """In half the time that numpy takes to read a list. Raises `struct.error` for what is not a number."""
    import numpy as np

    return np.frombuffer(bytearray(struct.Struct(f"={len(numbers)}f").pack(*numbers)), np.float32)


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
