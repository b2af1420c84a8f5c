"""How the two sides are set up by their own account, and which of their fields the queries reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields
from fnmatch import fnmatchcase

from hybridsearcher.errors import shown
from hybridsearcher.migration.comparison.sides import Answer, IndexSide, Side
from hybridsearcher.query.legs import Dense, Leg, Sparse, Text, default_text_fields
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, OpaqueField, Schema, SparseField, TextField

_LABELS = {
    "where": "filter",
    "scope": "filter of scoped()",
    "group_by": "grouping",
    "rerank": "reranker",
    "fields": "choice of fields",
    "candidates": "number of candidates",
    "engine_options": "set of engine options",
}
# A filter can hold a customer's data, and a report is passed around.
_NEVER_QUOTED = ("where", "scope", "rerank", "engine_options")
_SETTINGS = (
    *("fusion", "mode", "where", "rerank", "rerank_depth"),
    *("min_similarity", "sort", "group_by", "per_group", "diversity"),
)
_SEARCHABLE_TYPES = ("nested", "geo", "completion", "search_as", "semantic", "rank_", "knn_", "dense_", "sparse_")


class Configurations:
    """Gathered from one pair of answers after another. These are leads to follow; blame does not rest on them."""

    def __init__(self, old: Side, new: Side) -> None:
        self._sides = old, new
        self._searched: set[str] = set()
        self._changed_settings: dict[str, str] = {}

    def add(self, old: Answer, new: Answer) -> None:
        for side, answer in zip(self._sides, (old, new), strict=True):
            if isinstance(side, IndexSide):
                for leg in answer.asked.values():
                    if leg.weight or len(answer.asked) == 1:
                        self._searched.update(_searched_paths(leg, side.description.schema))
        for subject, change in _changed_settings(old, new):
            self._changed_settings.setdefault(subject, f"The {subject} {change}.")

    @property
    def differences(self) -> list[str]:
        return [*_field_differences(*self._sides), *self._changed_settings.values()]

    @property
    def unsearched(self) -> dict[str, str]:
        """The kind of each field that can be searched, and that no query searched on either side, by path."""
        sides = [side for side in self._sides if isinstance(side, IndexSide)]
        named = self._searched.union(*(side.mentioned for side in sides))
        patterns = [name for name in named if "*" in name]
        reached = named | {name[:end] for name in named for end, letter in enumerate(name[:500]) if letter == "."}
        return {
            path: kind
            for side in sides
            for path, kind in _searchable(side.description)
            if path not in reached and not any(fnmatchcase(path, pattern) for pattern in patterns)
        }


def _searchable(index: Description) -> Iterator[tuple[str, str]]:
    """Also the fields that only the engine's own queries can reach, by the engine's name for their type."""
    for path, field in index.schema.leaves.items():
        if isinstance(field, TextField | DenseField | SparseField):
            yield path, field.kind
        elif isinstance(field, OpaqueField) and field.engine_type.startswith(_SEARCHABLE_TYPES):
            yield path, field.engine_type


def _searched_paths(leg: Leg, schema: Schema) -> Iterable[str]:
    if isinstance(leg, Text) and leg.query.strip():
        return leg.fields or default_text_fields(schema)
    if isinstance(leg, Dense):
        return [leg.field] if leg.field else schema.of_type(DenseField)
    if isinstance(leg, Sparse) and leg.weights:
        return [leg.field] if leg.field else schema.of_type(SparseField)
    return ()


def _changed_settings(old: Answer, new: Answer) -> Iterator[tuple[str, str]]:
    """Each setting that differs, and how."""
    if not old.settings or not new.settings:
        return
    yield from _changed("scope", old.scope, new.scope)
    for setting in _SETTINGS:
        yield from _changed(setting, getattr(old.settings, setting), getattr(new.settings, setting))
    yield from _changed("window", old.window, new.window)
    for name in old.asked | new.asked:
        was, now = old.asked.get(name), new.asked.get(name)
        if was is None or now is None:
            yield f"{name} leg", f"runs on the {'old' if now is None else 'new'} side only"
            continue
        for setting in _leg_options(was) if type(was) is type(now) else ["kind"]:
            yield from _changed(setting, getattr(was, setting), getattr(now, setting), f" of the {name} leg")


def _leg_options(leg: Leg) -> list[str]:
    """All but what it searches for, which belongs to the query and not to the set-up."""
    return [option.name for option in fields(leg) if option.name not in ("query", "vector", "weights", "ids")]


def _changed(setting: str, was: object, now: object, owner: str = "") -> Iterator[tuple[str, str]]:
    was, now = (list(value) if isinstance(value, tuple) else value for value in (was, now))
    if was == now:
        return
    subject = _LABELS.get(setting, setting) + owner
    if setting not in _NEVER_QUOTED:
        yield subject, f"was {_or_default(was)} and is {_or_default(now)}"
    elif was in (None, {}) or now in (None, {}):
        yield subject, f"is set on the {'new' if was in (None, {}) else 'old'} side only"
    else:
        yield subject, "differs between the sides"


def _or_default(value: object) -> str:
    return "the default" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _field_differences(old: Side, new: Side) -> Iterator[str]:
    if not isinstance(old, IndexSide) or not isinstance(new, IndexSide):
        return
    was, now = old.description, new.description
    for path, before in was.schema.leaves.items():
        after = now.schema.leaves.get(path)
        if isinstance(before, TextField | DenseField) and type(after) is not type(before):
            yield f"The new index has no {before.kind} field {shown(path)}."
            continue
        settings = {
            key: (getattr(before, key, None), getattr(after, key, None)) for key in ("language", "metric", "model")
        }
        settings["analyser"] = was.analyzers.get(path), now.analyzers.get(path)
        for setting, values in settings.items():
            if values[0] != values[1]:
                one, other = ("not set" if value is None else shown(value) for value in values)
                yield f"The {setting} of {shown(path)} was {one} and is {other}."
    for path, field in now.schema.leaves.items():
        if isinstance(field, TextField | DenseField) and path not in was.schema.leaves:
            yield f"The old index has no {field.kind} field {shown(path)}."
