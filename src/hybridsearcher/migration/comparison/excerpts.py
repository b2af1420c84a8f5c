"""The start of each hit's text, as each side holds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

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
    """The documents whose excerpts differ in the text fields that both sides have."""


def read_excerpts(old: Side, new: Side, changes: Sequence[QueryChange]) -> Excerpts:
    wanted = dict.fromkeys(chain.from_iterable((*change.old, *change.new) for change in changes))
    ids = list(islice(wanted, _MOST_DOCUMENTS))
    old_paths, new_paths = _text_paths(old), _text_paths(new)
    # Engines list the same fields in different orders, so both sides take the old one.
    shared = [path for path in old_paths if path in new_paths]
    was, was_shared = _read(old, ids, shared, old_paths)
    now, now_shared = _read(new, ids, shared, new_paths)
    return Excerpts(was, now, [key for key, text in was_shared.items() if now_shared.get(key, text) != text])


def _text_paths(side: Side) -> list[str]:
    if not isinstance(side, IndexSide):
        return []
    return [path for path in side.description.schema.of_type(TextField) if path not in side.description.unreadable]


def _read(
    side: Side, ids: Sequence[Id], shared: Sequence[str], paths: Sequence[str]
) -> tuple[dict[Id, str] | None, dict[Id, str]]:
    """The excerpts to show, which start with the shared fields, and those of the shared fields alone."""
    if not isinstance(side, IndexSide) or not paths:
        return None, {}
    paths = list(dict.fromkeys([*shared, *paths]))
    whole: dict[Id, str] = {}
    comparable: dict[Id, str] = {}
    for document in side.get(ids, paths):
        key = str(document["id"])
        whole[key] = _excerpt(document, paths)
        comparable[key] = whole[key] if paths == shared else _excerpt(document, shared)
    return whole, comparable


def _excerpt(document: dict[str, Any], paths: Sequence[str]) -> str:
    texts = [str(text)[: 2 * _LENGTH] for path in paths if (text := value_at(document, path))]
    text = " ".join(" · ".join(texts).split())
    return text if len(text) <= _LENGTH else f"{text[:_LENGTH]}…"
