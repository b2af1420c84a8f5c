"""What to count among the matches of a search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.limits import MAX_FACET_EDGES, check_count, past_limit
from hybridsearcher.values import as_str, wrong_type


@dataclass(frozen=True)
class Facet:
    """Exact counts of a field's values over the matches of a search.

    Args:
        field: A field that can be filtered. Each value of a list counts once for its document, and nulls are left out.
        limit: How many values to give, by count and then by value.
        ranges: Rising numbers or times that divide the values into ranges, each of which includes its lower end.
            Every range is given, so `limit` does not apply.
        where: The filter to count under, in place of the search's own. `{}` is no filter. A scope always holds.
    """

    field: str
    limit: int = 10
    ranges: Sequence[float | date | str] | None = None
    where: Where | None = None

    def __post_init__(self) -> None:
        as_str("A facet's field", self.field)
        check_count(f"The limit of the facet {shown(self.field)}", self.limit)
        if self.ranges is not None:
            what = f"The ranges of the facet {shown(self.field)}"
            if not isinstance(self.ranges, list | tuple | range) or not self.ranges:
                raise wrong_type(what, "a list of rising numbers or times", self.ranges)
            if len(self.ranges) > MAX_FACET_EDGES:
                raise past_limit(f"The number of range ends for {shown(self.field)}", len(self.ranges), MAX_FACET_EDGES)
            if any(isinstance(edge, bool) or not isinstance(edge, Real | date | str) for edge in self.ranges):
                raise InvalidInputError(f"{what} must be numbers or times, not {shown(self.ranges)}.")
        if self.where is not None:
            object.__setattr__(self, "where", {} if (where := as_filter(self.where)) is None else where)
