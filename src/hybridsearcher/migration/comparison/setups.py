"""How the two sides are set up by their own account, and which of their fields the queries reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hybridsearcher.errors import shown
from hybridsearcher.legs import Dense, Leg, Sparse, Text, default_text_fields
from hybridsearcher.migration.comparison.sides import Answer, IndexSide, Side
from hybridsearcher.schema import DenseField, Schema, SparseField, TextField


class SetUps:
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
        for setting, was, now in _settings(old, new):
            if was != now:
                sentence = f"The {setting} was {_or_default(was)} and is {_or_default(now)}."
                self._changed_settings.setdefault(setting, sentence)

    @property
    def differences(self) -> list[str]:
        return [*_field_differences(*self._sides), *self._changed_settings.values()]

    @property
    def unsearched(self) -> dict[str, str]:
        """The kind of each text or vector field that no query searched on either side, by path."""
        return {
            path: field.kind
            for side in self._sides
            if isinstance(side, IndexSide)
            for path, field in side.description.schema.leaves.items()
            if isinstance(field, TextField | DenseField | SparseField) and path not in self._searched
        }


def _searched_paths(leg: Leg, schema: Schema) -> Iterable[str]:
    if isinstance(leg, Text) and leg.query.strip():
        return leg.fields or default_text_fields(schema)
    if isinstance(leg, Dense):
        return [leg.field] if leg.field else schema.of_type(DenseField)
    if isinstance(leg, Sparse) and leg.weights:
        return [leg.field] if leg.field else schema.of_type(SparseField)
    return ()


def _settings(old: Answer, new: Answer) -> Iterator[tuple[str, object, object]]:
    if old.query and new.query:
        for setting in ("fusion", "window", "mode"):
            yield setting, getattr(old.query, setting), getattr(new.query, setting)
    for name in filter(new.asked.__contains__, old.asked):
        for setting in ("name", "weight", "window"):
            yield f"{setting} of the {name} leg", getattr(old.asked[name], setting), getattr(new.asked[name], setting)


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
