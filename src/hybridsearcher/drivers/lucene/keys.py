"""The undeclared keys of objects as terms of one keyword field, so that no key ever adds to the mapping.

A term is the key's path, a letter for the value's type (a capital for an item of a list), and the value in a form that
sorts as values do. The path alone is a term too, which says that the key is not null.
"""

from __future__ import annotations

import hashlib
import re
import struct
from typing import Any

from hybridsearcher.documents.undeclared import comparable, undeclared_values
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import KEYS
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import Test
from hybridsearcher.limits import INT64
from hybridsearcher.schema import Document, Schema

LONGEST = 200
"""Characters. Of a longer path or string, a term has the start and a checksum."""


def key_terms(schema: Schema, document: Document) -> list[str]:
    terms = []
    for path, value in undeclared_values(schema, document).items():
        terms.append(start := _start(path))
        if type(value) is list:
            terms += [start + letter.upper() + text for letter, text in map(_encoded, value)]
        elif type(value) is not dict:
            terms.append(start + "".join(_encoded(value)))
    return terms


def key_clause(test: Test) -> Json:
    start = _start(test.path)
    if test.op == "null":
        return {"bool": {"must_not": [{"term": {KEYS: start}}]}}
    values = [_encoded(value) for value in (test.value if test.op == "in" else [test.value])]
    if test.op in ("eq", "in", "contains"):
        scalars = [start + letter + text for letter, text in values if test.op != "contains"]
        items = [start + letter.upper() + text for letter, text in values if test.op != "eq"]
        return {"terms": {KEYS: scalars + items}}
    [(letter, text)] = values
    if len(text) > LONGEST:
        raise UnsupportedError(
            f"This index orders an undeclared key, such as {shown(test.path)}, by its first {LONGEST} characters, "
            "and the filter's value is longer."
        )
    if test.op == "startswith":
        return {"prefix": {KEYS: start + letter + text}}
    other_end = {"gte": start + letter} if test.op in ("lt", "lte") else {"lt": start + chr(ord(letter) + 1)}
    return {"range": {KEYS: {test.op: start + letter + text, **other_end}}}


def scalar_terms(path: str) -> Json:
    """The options of a `terms` aggregation over the key's single values. Equal counts come in the values' order."""
    pattern = re.sub(r"[^A-Za-z0-9]", r"\\\g<0>", _start(path)) + "[bns].*"
    # Global ordinals would be built for the values of every key, after each refresh.
    return {"field": KEYS, "include": pattern, "execution_hint": "map"}


def holds_a_list(path: str) -> Json:
    return {"range": {KEYS: {"gte": _start(path) + "A", "lt": _start(path) + "a"}}}


def scalar_of(path: str, term: str) -> Any:
    """The value behind a term, or None for a string that was shortened."""
    letter, text = term[len(_start(path))], term[len(_start(path)) + 1 :]
    if letter == "s":
        return text if len(text) <= LONGEST else None
    if letter == "b":
        return text == "1"
    bits, rest = int(text[:16], 16), int(text[16:], 16) - 0x800
    [nearest] = struct.unpack(">d", struct.pack(">Q", bits ^ (2**63 if bits >> 63 else 2**64 - 1)))
    return int(nearest) + rest if rest else comparable(nearest)


def _start(path: str) -> str:
    path = _shortened(path)
    return f"{len(path)}:{path}"


def _shortened(text: str) -> str:
    if len(text) <= LONGEST:
        return text
    return text[:LONGEST] + hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _encoded(value: Any) -> tuple[str, str]:
    if isinstance(value, str):
        return "s", _shortened(value)
    if isinstance(value, bool):
        return "b", str(int(value))
    # The nearest double, with its bits made to sort; then how far an integer lies from that, at most 512.
    [bits] = struct.unpack(">Q", struct.pack(">d", nearest := float(value) + 0.0))
    rest = value - int(nearest) if isinstance(value, int) and value in INT64 else 0
    return "n", f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}{rest + 0x800:03x}"
