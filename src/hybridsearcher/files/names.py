"""Column names: matching them however they are spelt, and what they suggest about the values below them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Hint = Literal["prose", "label", "thing", "vector", "version", "amount", "date", "key", "own key"]

_HINTS: dict[Hint, str] = {
    "prose": r"(.*_)?(title|text|body|contents?|description|abstract|summary|passage|question|answer|headline|subject)",
    "label": r"(.*_)?(id|authors?|category|type|status|url|uri|path|email|sku|tenant|source|brand|event|action)",
    "thing": r"((product|item|article|book|movie|film|song|track|album|recipe|course|event|listing|project|display)_?)?"
    r"name",
    "vector": r"(.*_)?(vectors?|vec|embeddings?|emb|dense|sparse|splade)(_.*)?|.*(vector|embedding)s?\d*|v",
    "version": r"(.*_)?(ver|release|revision|firmware)|(?!.*conversion).*version(_?(no|number))?",
    "amount": r".*(price|cost|amount|total|fee|salary|weight|score|rating|rate).*",
    # A column named after what documents share is no key, even in a small file where it happens not to repeat.
    "key": r"(?!(parent|tenant|category|group|type|org|organi[sz]ation|owner|brand|session|store|shop)_)"
    r".+_(id|uuid|key)",
    "own key": r"object_?id|(product|item)_?(id|code|no|number)|sku|asin|isbn(_?1[03])?|key|pk|guid|primary_key",
    "date": r"date(_.*)?|.*_(date|at|on)|timestamp|added|created|updated|modified|published",
}


def hints_of(path: str) -> set[Hint]:
    name = path.rpartition(".")[2]
    spellings = {name.lower(), comparable(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))}
    return {hint for hint, pattern in _HINTS.items() if any(re.fullmatch(pattern, each) for each in spellings)}


def comparable(name: str) -> str:
    """A name with case, accents, spaces and punctuation evened out: `Größe (cm)` is `grosse_cm`."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    if (latin := re.sub(r"[\u0300-\u036f]", "", letters)).isascii():
        letters = latin
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", letters)).strip("_") or name


def letters_of(name: str) -> str:
    """A name without case or separators: `Query ID`, `query-id` and `queryId` are all `queryid`."""
    return re.sub(r"[\W_]", "", name.lower())


def find_column(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The first of `names` that is a column: as it is spelt, or else in another case or with other punctuation."""
    columns = list(columns)
    for name in names:
        found = name if name in columns else next((c for c in columns if comparable(c) == comparable(name)), None)
        if found is not None:
            return found
    return None
