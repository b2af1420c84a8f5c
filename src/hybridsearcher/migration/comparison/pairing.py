"""Which leg of the new side stands for which leg of the old."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from hybridsearcher.migration.comparison.sides import Answer
from hybridsearcher.query.arguments import leg_settings
from hybridsearcher.query.legs import Leg

# From the surest sign that two legs are one to the weakest.
_LIKENESSES: tuple[Callable[[str, Leg], Hashable], ...] = (
    lambda name, leg: (name, repr(leg_settings(leg))),
    lambda name, leg: repr(leg_settings(leg)),
    lambda name, leg: name,
    lambda name, leg: leg.kind,
)


def under_old_names(old: Answer, new: Answer) -> Answer:
    """The new answer with each leg named as its counterpart is, so that a renamed leg is not taken for a lost one."""
    if not old.query or not new.query or (old.query.legs is new.query.legs and list(old.legs) == list(new.legs)):
        return new
    names = _counterparts(old.asked, new.asked)
    for name in new.legs:
        if name not in names:
            free = name
            while free in old.legs or free in names.values():
                free = f"new {free}"
            names[name] = free
    return replace(
        new,
        legs={names[name]: leg for name, leg in new.legs.items()},
        asked={names[name]: leg for name, leg in new.asked.items()},
    )


def _counterparts(old: Mapping[str, Leg], new: Mapping[str, Leg]) -> dict[str, str]:
    """The old name of each new leg that has one."""
    names: dict[str, str] = {}
    for likeness in _LIKENESSES:
        unpaired = {name: likeness(name, leg) for name, leg in old.items() if name not in names.values()}
        for name in [name for name in new if name not in names]:
            sign = likeness(name, new[name])
            if match := next((other for other in unpaired if unpaired[other] == sign), None):
                names[name] = match
                del unpaired[match]
    return names
