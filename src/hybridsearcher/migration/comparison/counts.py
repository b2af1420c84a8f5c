"""How the totals and the facets of one query differ between the sides."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from hybridsearcher.migration.comparison.sides import Answer
from hybridsearcher.results import with_times_as_text


class CountChange(NamedTuple):
    """`facet` and `value` are None for the total. A count is None where the value is not among that side's."""

    facet: str | None
    value: Any
    old: int | None
    new: int | None

    def __str__(self) -> str:
        was, now = ("none" if count is None else f"{count:,}" for count in (self.old, self.new))
        return f"{'The total' if self.facet is None else f'{self.facet} = {self.value}'} went from {was} to {now}."


def count_changes(old: Answer, new: Answer) -> list[CountChange] | None:
    """None if the two sides counted nothing in common."""
    totals = old.total is not None and new.total is not None
    facets = _paired_facets(old, new)
    if not totals and not facets:
        return None
    changes = [CountChange(None, None, old.total, new.total)] if totals and old.total != new.total else []
    for name, was, now in facets:
        changed = (value for value in {**was, **now} if was.get(value) != now.get(value))
        changes += [CountChange(name, value, was.get(value), now.get(value)) for value in changed]
    return changes


def count_overlap(old: Answer, new: Answer) -> float | None:
    """For a query with no hits to compare: the share that is common in its total or its facet that changed most."""
    pairs = [(was, now) for _, was, now in _paired_facets(old, new)]
    if old.total is not None and new.total is not None:
        pairs.append((Counter({None: old.total}), Counter({None: new.total})))
    return min(((was & now).total() / either for was, now in pairs if (either := (was | now).total())), default=None)


def _paired_facets(old: Answer, new: Answer) -> list[tuple[str, Counter[Any], Counter[Any]]]:
    """By position, since a side may know a facet by a renamed field, or by its aggregation's name."""
    was, now = (
        [Counter({_label(value): count for value, count in counts.items()}) for counts in side.facets.values()]
        for side in (old, new)
    )
    return list(zip(old.facets, was, now, strict=False))


def _label(value: Any) -> Any:
    if isinstance(value, tuple):
        return " to ".join("any" if end is None else str(with_times_as_text(end)) for end in value)
    return with_times_as_text(value)
