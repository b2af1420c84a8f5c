"""The start of each hit's text, as each side holds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from hybridsearcher.documents import value_at
from hybridsearcher.migration.comparison.changes import QueryChange
from hybridsearcher.migration.comparison.sides import IndexSide, Side
from hybridsearcher.schema import Id, TextField

_LENGTH = 160
_MOST_DOCUMENTS = 20_000


@dataclass(frozen=True)
class Excerpts:
    """A side is None if it has no text to show, as a saved run has not."""

    old: Mapping[Id, str] | None = None
    new: Mapping[Id, str] | None = None
    altered: Sequence[Id] = field(default_factory=list)
    """The documents whose excerpts differ although both come from the same fields."""


def read_excerpts(old: Side, new: Side, changes: Sequence[QueryChange]) -> Excerpts:
    wanted = dict.fromkeys(chain.from_iterable((*change.old, *change.new) for change in changes))
    ids = list(islice(wanted, _MOST_DOCUMENTS))
    old_paths, new_paths = _text_paths(old), _text_paths(new)
    if set(old_paths) != set(new_paths):
        return Excerpts(_read(old, ids, old_paths), _read(new, ids, new_paths))
    # Engines list the same fields in different orders, so both sides take the old one.
    was, now = _read(old, ids, old_paths), _read(new, ids, old_paths)
    return Excerpts(was, now, [key for key in was if now.get(key, was[key]) != was[key]] if was and now else [])


def _text_paths(side: Side) -> list[str]:
    if not isinstance(side, IndexSide):
        return []
    return [path for path in side.description.schema.of_type(TextField) if path not in side.description.unreadable]


def _read(side: Side, ids: Sequence[Id], paths: Sequence[str]) -> dict[Id, str] | None:
    if not isinstance(side, IndexSide) or not paths:
        return None
    found: dict[Id, str] = {}
    for document in side.get(ids, paths):
        texts = [str(text)[: 2 * _LENGTH] for path in paths if (text := value_at(document, path))]
        text = " ".join(" · ".join(texts).split())
        found[str(document["id"])] = text if len(text) <= _LENGTH else f"{text[:_LENGTH]}…"
    return found
