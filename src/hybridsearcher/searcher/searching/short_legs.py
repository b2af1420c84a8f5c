"""Running a dense leg again when its approximate search came back short although more documents pass its filter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.fusion import Ranked
from hybridsearcher.searcher.searching.ties import ranked_legs
from hybridsearcher.searcher.session import Index, Session

_SHORT_LEG = Refusal("short_dense_leg", "The graph search missed documents, so the dense leg is run again, exactly.")


def filled_legs(session: Session, index: Index, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
    """The legs' hits. A leg that fills its window costs nothing extra."""
    driver = session.driver
    found = yield from ranked_legs(session, index, legs)
    short = [
        (at, leg, wider)
        for at, leg in enumerate(legs)
        if isinstance(leg, DenseLeg) and len(found[at].ids) < leg.window and (wider := driver.widen(index.info, leg))
    ]
    if not short:
        return found
    counts = yield from driver.count_findable(index.info, [leg for _, leg, _ in short])
    if again := {at: wider for (at, _, wider), count in zip(short, counts, strict=True) if count > len(found[at].ids)}:
        for at, ranked in zip(again, (yield from ranked_legs(session, index, list(again.values()))), strict=True):
            found[at] = ranked
    return found


def refuse_short_legs(
    session: Session, index: Index, searches: Sequence[NativeSearch], fused: Sequence[Ranked | Refusal]
) -> Steps[Sequence[Ranked | Refusal]]:
    """The fused lists, with a refusal for each that is short because a leg missed documents."""
    driver = session.driver
    suspects = [
        (at, leg)
        for at, (search, reply) in enumerate(zip(searches, fused, strict=True))
        if not isinstance(reply, Refusal)
        for leg in search.legs
        if isinstance(leg, DenseLeg) and len(reply.ids) < leg.window and driver.widen(index.info, leg)
    ]
    if not suspects:
        return fused
    legs = [leg for _, leg in suspects]
    checks: list[Steps[Any]] = [driver.search(index.info, legs), driver.count_findable(index.info, legs)]
    found, counts = yield from gather(checks)
    short = {at for (at, _), alone, count in zip(suspects, found, counts, strict=True) if count > len(alone.ids)}
    return [_SHORT_LEG if at in short else reply for at, reply in enumerate(fused)]
