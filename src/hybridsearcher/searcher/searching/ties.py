"""Ordering a leg's equal scores by id, also where its window ends among them.

Engines put them in the order of storage, which would make ranks, and so fused pages, depend on the engine.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from operator import eq, neg

from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.fusion import RRF, Ranked
from hybridsearcher.searcher.session import Index, Session

_MARGIN = 16
_DEEPER = 3


def ranked_legs(session: Session, index: Index, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
    """Each leg's hits. Where the engine would cut a tie as it likes, the leg is read on to the end of that tie."""
    driver, most = session.driver, index.info.limits.window
    waiting = dict(enumerate(legs))
    for at, leg in enumerate(legs):
        if leg.ties_by_id and not driver.cuts_ties_by_id(index.info, leg):
            waiting[at] = replace(leg, window=min(leg.window + (1 if isinstance(leg, DenseLeg) else _MARGIN), most))
    found: dict[int, Ranked] = {}
    while waiting:
        found |= zip(waiting, (yield from driver.search(index.info, list(waiting.values()))), strict=True)
        waiting = {
            at: replace(leg, window=min(leg.window * _DEEPER, most))
            for at, leg in waiting.items()
            if legs[at].window < leg.window < most and _ends_in_tie(found[at], legs[at].window, leg.window)
        }
    return [_by_id(found[at], leg.window) if leg.ties_by_id else found[at] for at, leg in enumerate(legs)]


def _ends_in_tie(ranked: Ranked, window: int, depth: int) -> bool:
    scores = ranked.scores or ()
    return len(scores) >= depth and scores[window - 1] == scores[-1]


def _has_tie(scores: Sequence[float]) -> bool:
    return any(map(eq, scores, islice(scores, 1, None)))


def _by_id(ranked: Ranked, window: int) -> Ranked:
    ids, scores, kind = ranked
    if scores is not None and _has_tie(scores):
        ids = [key for _, key in sorted(zip(map(neg, scores), ids, strict=True))]
    return Ranked(ids[:window], None if scores is None else scores[:window], kind)


def may_misrank_ties(session: Session, search: NativeSearch) -> bool:
    return not session.driver.fuses_ties_by_id and any(leg.ties_by_id for leg in search.legs)


def misranked_ties(session: Session, index: Index, searches: Sequence[NativeSearch]) -> Steps[list[bool]]:
    """For each search, whether the engine's order of a leg's equal scores could change its natively fused list."""
    driver, misranked = session.driver, [False] * len(searches)
    legs = [(at, leg) for at, search in enumerate(searches) for leg in search.legs]
    deeper, tied = [], set()
    for _, leg in legs:
        approximate = isinstance(leg, DenseLeg) and driver.cuts_ties_by_id(index.info, leg)
        window = min(leg.window + (not approximate), index.info.limits.window)
        deeper.append(replace(leg, window=window, ties_by_id=False))
    for (at, leg), found in zip(legs, (yield from driver.search(index.info, deeper)), strict=True):
        if _has_tie(scores := found.scores or ()):
            tied.add(at)
            # A fusion of scores sees no ranks, so only a tie across the end of the window matters to it.
            reordered = isinstance(searches[at].fusion, RRF) and _by_id(found, len(scores)).ids != list(found.ids)
            misranked[at] |= reordered or _has_tie(scores[leg.window - 1 :])
    session.tie_checks_left = 0 if any(misranked) else session.tie_checks_left - len(tied)
    return misranked
