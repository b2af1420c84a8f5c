"""Values that have no column, as filters reach them: undeclared keys, and fields that were added later.

Each is kept in a JSON column under the digest of its path and a letter for its type, so that no key needs quoting and
no test meets a value of another type. Lite reads every column of every row for a test inside JSON or an array, so
there a column of tags answers the tests for equality, by LIKE.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from hybridsearcher.analysis.digest import digest
from hybridsearcher.documents.undeclared import comparable, type_of
from hybridsearcher.drivers.columns import to_microseconds

LIST = "l"
LETTERS = ("s", "n", "b", LIST)


def as_number(value: Any) -> Any:
    """A time is microseconds since 1970 and a date is days since then. Any other value stays."""
    if isinstance(value, datetime):
        return to_microseconds(value)
    return value.toordinal() - date(1970, 1, 1).toordinal() if isinstance(value, date) else value


@lru_cache(maxsize=2**14)
def key(path: str) -> str:
    return digest(path)[:12]


def letter(value: Any) -> str:
    return type_of(value)[0]


def item(value: Any) -> str:
    """A list's item as text, since Lite takes 1 for true."""
    return f"{letter(value)}{comparable(value)}"


def entries(values: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON for values by path. A list starts with "", since a server takes an empty one for null."""
    found: dict[str, Any] = {}
    for path, value in values.items():
        if isinstance(value, list | dict):
            found[key(path) + LIST] = ["", *map(item, value)]
        else:
            found[key(path) + letter(value)] = value
    return found


def tag(path: str, value: Any, *, listed: bool = False) -> str:
    return digest(f"{key(path)}{LIST if listed else ''}{item(value)}")


def tags(values: Mapping[str, Any]) -> Iterator[str]:
    """The key of each path, which says that it is not null, and a tag for each value."""
    for path, value in values.items():
        yield key(path)
        if isinstance(value, list | dict):
            yield from (tag(path, one, listed=True) for one in value)
        else:
            yield tag(path, value)
