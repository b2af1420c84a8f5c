"""The stand-in's types: how values are cast, and how they are printed on the wire."""

import json
import re
from dataclasses import dataclass
from datetime import date, datetime
from decimal import ROUND_DOWN, Decimal

import numpy as np

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64, "largeint": 128}
STRINGS = ("text", "varchar", "char")
OTHERS = ("boolean", "float", "double", "decimal", "date", "datetime", "json", "variant", "array")
STRING_BYTES = 1 << 20


class Refused(Exception):
    """An error packet."""

    def __init__(self, message, code=1105):
        super().__init__(f"errCode = 2, detailMessage = {message}" if code != 1045 else message)
        self.code = code


class Json(str):
    """A JSON value, held as its normalised text."""


@dataclass(frozen=True)
class Type:
    name: str
    sizes: tuple = ()
    item: "Type | None" = None

    def __str__(self):
        if self.item:
            return f"array<{self.item}>"
        return self.name + (f"({','.join(map(str, self.sizes))})" if self.sizes else "")

    @property
    def max_bytes(self):
        return STRING_BYTES if self.name == "text" else (self.sizes or (65533,))[0]


def cast(value, to, *, strict, short_floats=False):
    """What cannot be cast is an error under `enable_strict_cast`, and silently NULL otherwise."""
    if value is None:
        return None
    try:
        return _convert(value, to, short_floats)
    except (ValueError, KeyError, TypeError, ArithmeticError):
        if strict:
            raise Refused(f"[INVALID_ARGUMENT]{str(value)[:40]} can't cast to {to} in strict mode.") from None
        return None


def _convert(value, to, short_floats):
    if isinstance(value, Json) and to.name not in (*STRINGS, "json", "variant", "array"):
        value = json.loads(value)
        if value is None:
            return None
    if to.name in STRINGS:
        return str(printed(value, short_floats))
    if to.name in INTEGER_BITS:
        if not -(limit := 1 << INTEGER_BITS[to.name] - 1) <= (number := int(value)) < limit:
            raise ValueError
        return number
    match to.name:
        case "boolean":
            return {"true": True, "false": False, "1": True, "0": False}[value] if type(value) is str else bool(value)
        case "double":
            return float(value)
        case "float":
            return np.float32(value)
        case "decimal":
            return Decimal(str(value)).quantize(Decimal(1).scaleb(-(*to.sizes, 0, 0)[1]))
        case "date":
            return date.fromisoformat(str(value)[:10])
        case "datetime":
            moment = datetime.fromisoformat(str(value))
            step = 10 ** (6 - (to.sizes or (0,))[0])
            return moment.replace(microsecond=moment.microsecond // step * step)
        case "json" | "variant":
            return Json(compact(json.loads(value) if isinstance(value, str) else value))
    if isinstance(value, str):
        if not re.fullmatch(r"\[.*\]", value, re.S):  # Not even a space may stand outside the brackets.
            raise ValueError
        value = json.loads(value)
    if to.item.name in ("float", "double") and (isinstance(value, np.ndarray) or None not in value):
        return np.array(value, dtype=np.float32 if to.item.name == "float" else np.float64)
    return [None if item is None else _convert(item, to.item, short_floats) for item in value]


def compact(value):
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"), default=float)


def divide(left, right):
    if right == 0:
        return None
    if isinstance(left, float | np.floating) or isinstance(right, float | np.floating):
        return float(left) / float(right)
    if isinstance(left, Decimal) or isinstance(right, Decimal):  # Four more places than the dividend, then cut.
        places = max(0, -Decimal(left).as_tuple().exponent) + 4
        return (Decimal(left) / Decimal(right)).quantize(Decimal(1).scaleb(-places), ROUND_DOWN)
    return left / right


def printed(value, short_floats):
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, np.float32):
        return f"{value:.7g}" if short_floats else str(value).removesuffix(".0")
    if isinstance(value, float):
        return f"{value:.16g}" if short_floats else repr(float(value)).removesuffix(".0")
    if isinstance(value, list | np.ndarray):  # Strings are quoted but not escaped, so this only looks like JSON.
        items = ("null" if v is None else f'"{v}"' if isinstance(v, str) else printed(v, short_floats) for v in value)
        return f"[{', '.join(items)}]"
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def wire_type(value):
    """The MySQL column type under which a value travels."""
    kinds = [(bool, 1), (int, 8), (np.float32, 4), (float, 5), (Decimal, 246), (datetime, 12), (date, 10)]
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        return 254
    return next((code for kind, code in kinds if isinstance(value, kind)), 254)
