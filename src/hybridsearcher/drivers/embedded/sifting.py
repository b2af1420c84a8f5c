"""A new filter that most documents pass is tried on the best of them only, instead of being run on them all.

A leg's order is total, so those of its unfiltered best that pass are the start of its filtered list.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from hybridsearcher.drivers.searches import EngineLeg
from hybridsearcher.fusion import Ranked
from hybridsearcher.schema import Id

_MOST_TRIED = 2_000
_ROWS_FOR_ONE_TRIED = 20
"""Running the filter on this many documents that pass takes as long as finding and trying one more hit."""
_MARGIN = 1.5
_SPARE = 10


def deepened(legs: Sequence[EngineLeg], share: float, documents: int) -> list[EngineLeg] | None:
    """The legs without their filter, deep enough if `share` of the documents pass. None if that would save no time."""
    wanted = sum(_MARGIN * leg.window + _SPARE for leg in legs)
    if wanted >= share * min(_MOST_TRIED, share * documents / _ROWS_FOR_ONE_TRIED):
        return None
    return [replace(leg, where=None, window=int(_MARGIN * leg.window / share) + _SPARE) for leg in legs]


def sifted(leg: EngineLeg, depth: int, found: Ranked, passing: Container[Id]) -> Ranked | None:
    """The leg's hits, from the best `depth` without its filter. None if too few of those pass."""
    places = [place for place, key in enumerate(found.ids) if key in passing][: leg.window]
    if len(places) < leg.window and len(found.ids) == depth:
        return None
    assert found.scores is not None
    return Ranked([found.ids[place] for place in places], [found.scores[place] for place in places])
