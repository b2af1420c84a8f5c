"""JSON numbers that neither a 64-bit integer nor a float can hold. They are read as text, so that no digit is lost."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import orjson

from hybridsearcher.files.numbers import has_too_many_digits
from hybridsearcher.limits import INT64

_NEARLY_64_BITS = 9e18
_LONG_AFTER_COLON = re.compile(r":\s*(-?[\d.]{19,})")
# Every string is matched, so that nothing inside one is taken for a key.
_STRING_AND_FRACTION = re.compile(r'("(?:[^"\\]++|\\.)*+")(?:(\s*:\s*)(-?\d++\.\d++)(?![eE]))?')


def _int_or_text(digits: str) -> int | str:
    return number if len(digits) <= 20 and (number := int(digits)) in INT64 else digits


JSON_DECODER = json.JSONDecoder(parse_int=_int_or_text)


def parse_json(text: str, *, exact_fractions: bool = True) -> Any:
    """orjson, the quickest, rounds long numbers and refuses Python's NaN. The rare text with either is read again."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if not text.startswith("NaN", error.pos):
            raise
        orjson.loads(text.replace("NaN", "0.0"))  # Checks the rest, at the same columns.
        return JSON_DECODER.decode(quote_long_fractions(text) if exact_fractions else text)
    kept = quote_long_fractions(text) if exact_fractions else text
    return JSON_DECODER.decode(kept) if kept is not text or _holds_a_huge_number(value) else value


def _holds_a_huge_number(value: Any) -> bool:
    pending = [value]
    for item in pending:
        if type(item) is dict:
            pending += item.values()
        elif type(item) is list:
            try:
                pending.append(math.hypot(*item))  # At least its largest number, and the quickest look at a vector.
            except TypeError:
                pending += item
        elif type(item) in (int, float) and abs(item) > _NEARLY_64_BITS:
            return True
    return False


def quote_long_fractions(text: str) -> str:
    """Valid JSON with quotes around each key's value that a float would round; the same object if it has none.

    The numbers in a list and the weights of a sparse vector are measurements, and stay floats.
    """
    if not any(map(has_too_many_digits, _LONG_AFTER_COLON.findall(text))):
        return text
    return _STRING_AND_FRACTION.sub(_quoted, text)


def _quoted(match: re.Match[str]) -> str:
    key, colon, number = match.groups()
    return (
        f'{key}{colon}"{number}"' if number and not key[1:-1].isdecimal() and has_too_many_digits(number) else match[0]
    )
