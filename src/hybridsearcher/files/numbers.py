"""Numbers as people and programs write them. Each reader returns the value or raises `ValueError` with the cause."""

from __future__ import annotations

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from hybridsearcher.limits import INT64

_NUMBERS = {
    mark: re.compile(rf"[-+]?(\d+|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+|(?=[{mark}]\d))([{mark}]\d+)?([eE][-+]?\d+)?")
    for mark, groups in ((".", ","), (",", "."))
}
_PLAIN_DIGITS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₫]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR)"
_HAS_CURRENCY = re.compile(_CURRENCY).search
_MONEY = re.compile(rf"(?P<sign>-?)(?P<before>{_CURRENCY})\s?(?P<rest>.+)|(?P<amount>.+?)\s?(?P<after>{_CURRENCY})")
_PLAIN_FRACTION = re.compile(r"-?\d+\.\d+")


class NotFiniteError(ValueError):
    """NaN and infinity fit no type, so they are not a reason to try another."""


def split_currency(text: str) -> tuple[str, str]:
    """The amount and its currency, which is empty if there is none: `-$5` is `-5` and `$`."""
    money = len(text) < 40 and _HAS_CURRENCY(text) and _MONEY.fullmatch(text)
    if not money:
        return text, ""
    return (money["sign"] + money["rest"], money["before"]) if money["before"] else (money["amount"], money["after"])


def read_number(value: Any, decimal_mark: str) -> int | float:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    elif isinstance(value, str):
        text = value if value.isascii() else unicodedata.normalize("NFKC", value).replace("−", "-")
        text, _ = split_currency(text)
        if not _NUMBERS[decimal_mark].fullmatch(text):
            raise ValueError("not a number")
        text = text.translate(_PLAIN_DIGITS[decimal_mark])
        value = int(text) if text.lstrip("+-").isdigit() else float(text)
    elif isinstance(value, Decimal):
        value = int(value) if value.as_tuple().exponent == 0 else float(value)
    if type(value) is int:
        if value not in INT64:
            raise ValueError("too large for a 64-bit integer")
        return value
    if type(value) is not float:
        raise ValueError("not a number")
    if not math.isfinite(value):
        raise NotFiniteError("NaN or infinite")
    return value


def read_int(value: Any, decimal_mark: str) -> int:
    number = read_number(value, decimal_mark)
    if isinstance(number, float) and not (number.is_integer() and abs(number) < 2**53):
        raise ValueError("not a whole number")
    return int(number)


def read_float(value: Any, decimal_mark: str) -> float:
    number = read_number(value, decimal_mark)
    if float(number) != number:
        raise ValueError("too long for a float to hold exactly")
    return float(number)


def has_too_many_digits(number: str) -> bool:
    """Whether a float would lose some of them.

    17 digits tell any two floats apart. More are harmless with an exponent, or if a float prints as just those.
    """
    if len(number) <= 17 or "e" in number.lower():
        return False
    digits = re.sub(r"\D", "", number).strip("0")
    if len(digits) <= 17:
        return False
    plain = number.replace(",", ".")
    if not _PLAIN_FRACTION.fullmatch(plain):
        return True
    return Decimal(f"{float(plain):.{len(digits)}g}") != Decimal(plain)
