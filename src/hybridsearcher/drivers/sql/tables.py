"""A schema's columns, and whether a column that we did not design holds a value. SQL engines round without an error."""

from __future__ import annotations

import re
from datetime import datetime

from hybridsearcher.schema import RESERVED_PREFIX, Schema


def column_names(schema: Schema, usable: re.Pattern[str]) -> dict[str, str]:
    """By path. A name that is not usable, or that differs from an earlier one only in case, gets a numbered column."""
    names, taken = {}, {"id"}
    for number, (path, leaf) in enumerate(schema.leaves.items()):
        if leaf.kind != "opaque":
            wanted = path.replace(".", "__")
            free = usable.fullmatch(wanted) and wanted.lower() not in taken
            names[path] = wanted if free else f"{RESERVED_PREFIX}_field_{number}"
            taken.add(names[path].lower())
    return names


def fits_integer(value: object, bits: int) -> bool:
    return isinstance(value, int) and (value if value >= 0 else ~value).bit_length() < bits


def fits_float32(value: float) -> bool:
    import numpy as np

    with np.errstate(over="ignore"):
        return value in (float(np.float32(value)), float(str(np.float32(value))))


def fits_time(value: datetime, places: int) -> bool:
    return bool(value.microsecond % 10 ** (6 - places) == 0)


def fits_decimal(value: object, places: int) -> bool:
    return "e" not in str(value).lower() and len(str(value).partition(".")[2].rstrip("0")) <= places
