"""The only place where a name or a value becomes SQL."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime

import numpy as np
import orjson

# A quote is doubled, so that it cannot end the string under any sql_mode. The other escapes keep a statement
# on one line and in one piece when it is pasted into a MySQL client.
_ESCAPES = {"'": "''", "\\": "\\\\", "\0": "\\0", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\x1a": "\\Z"}
_SPECIAL = re.compile("[" + re.escape("".join(_ESCAPES)) + "]")


def name(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + _SPECIAL.sub(lambda found: _ESCAPES[found[0]], value) + "'"
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, float):
        # Any bare number with a point or an exponent is DECIMAL, and DECIMAL division drops digits.
        return f"CAST('{float(value)!r}' AS DOUBLE)"
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return f"CAST('{moment.isoformat(' ', 'microseconds')}' AS DATETIME(6))"
    if isinstance(value, date):
        return f"CAST('{value.isoformat()}' AS DATE)"
    if isinstance(value, np.ndarray):
        # Doris parses one string far faster than hundreds of numbers.
        digits = orjson.dumps(np.ascontiguousarray(value), option=orjson.OPT_SERIALIZE_NUMPY).decode()
        return f"CAST('{digits}' AS ARRAY<FLOAT>)"
    if isinstance(value, list | tuple):
        if any(isinstance(item, float) for item in value):  # Brackets take only constants, and so no CAST.
            return f"CAST('{orjson.dumps(value).decode()}' AS ARRAY<DOUBLE>)"
        return f"[{literals(value)}]"
    raise TypeError(f"{type(value).__name__} has no SQL literal")


def literals(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))
