"""A tuned setting as a search call to paste. What differs from query to query is a variable in it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, count
from typing import Any, TypeAlias

from hybridsearcher.evaluation.trials import Trial
from hybridsearcher.filters import as_filter
from hybridsearcher.query.arguments import Query, leg_settings
from hybridsearcher.query.legs import Dense, Leg, Order, Ranking, Sparse, Text

_ByQuery: TypeAlias = Mapping[str, Any]

# Each leg's first argument, and the variable that stands for it.
_SUBJECTS = {
    Text: ("query", "text"),
    Dense: ("vector", "vector"),
    Sparse: ("weights", "sparse"),
    Ranking: ("ids", "ids"),
}


class _Variables:
    """Two arguments share a variable only if they are equal for every query that has both."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, Any]] = {}

    def name(self, stem: str, values: _ByQuery) -> str:
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(name for name in names if self._fits(name, values))
        self._values.setdefault(name, {}).update(values)
        return name

    def literal_or_name(self, stem: str, values: _ByQuery) -> str:
        first, *others = values.values()
        return repr(first) if all(value == first for value in others) else self.name(stem, values)

    def _fits(self, name: str, values: _ByQuery) -> bool:
        taken = self._values.get(name, {})
        return all(taken.get(query, value) == value for query, value in values.items())


def search_code(trial: Trial, k: int, queries: Mapping[str, Query], asked: Mapping[str, Mapping[str, Leg]]) -> str:
    """`asked` has each query's legs by name."""
    variables = _Variables()
    calls = [
        _leg_code(name, weight, {query: legs[name] for query, legs in asked.items() if name in legs}, variables)
        for name, weight in trial.weights.items()
    ]
    arguments = [f"legs=[{', '.join(calls)}]"]
    filters = {
        name: where.to_dict() for name, query in queries.items() if (where := as_filter(query.where)) is not None
    }
    if filters:
        arguments.append(f"where={variables.literal_or_name('where', dict.fromkeys(queries) | filters)}")
    arguments += [f"fusion={trial.fusion!r}", f"window={trial.window}"]
    if k != Query.limit:
        arguments.append(f"limit={k}")
    return "\n".join(["docs.search(", *(f"    {argument}," for argument in arguments), ")"])


def _leg_code(name: str, weight: float, legs: Mapping[str, Leg], variables: _Variables) -> str:
    example = next(iter(legs.values()))
    settings = {query: leg_settings(leg) for query, leg in legs.items()}
    keys = dict.fromkeys(chain.from_iterable(settings.values()))
    values = {
        key: {query: own.get(key, getattr(legs[query], key)) for query, own in settings.items()}
        for key in keys
        if key != "type"
    }
    if isinstance(example, Order):
        arguments = [variables.literal_or_name("order_field", values.pop("field"))]
    else:
        subject, stem = _SUBJECTS[type(example)]
        subjects = values.pop(subject)
        is_text = all(isinstance(each, str) for each in subjects.values())
        arguments = [variables.name("text" if is_text else stem, subjects)]
    if any(leg.name for leg in legs.values()):
        arguments.append(f"name={name!r}")
    arguments += [f"{key}={variables.literal_or_name(f'{example.kind}_{key}', own)}" for key, own in values.items()]
    if weight != 1:
        arguments.append(f"weight={weight!r}")
    return f"{type(example).__name__}({', '.join(arguments)})"
