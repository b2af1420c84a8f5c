"""Native fusion against local fusion of the same legs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.errors import shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import RRF, Ranked, ScoreFusion
from hybridsearcher.fusion.fuser import rounding_margins
from hybridsearcher.query.arguments import Query
from hybridsearcher.results import Mismatch, Plan, Verification
from hybridsearcher.schema import Id
from hybridsearcher.searcher.searching.planner import prefer_native
from hybridsearcher.searcher.searching.ranking import Search, fetch_legs, first_requests, fuse_locally
from hybridsearcher.searcher.searching.search import in_batches, prepare
from hybridsearcher.searcher.session import Index, Session

TOLERANCE = 1e-6
# A leg that is unstable can repeat itself once by chance.
_REREADS = 2


def verify(session: Session, scope: Filter | None, queries: Sequence[Query]) -> Steps[Verification]:
    as_planned = [replace(query.plain(), mode="auto", explain=False, rerank=None) for query in queries]
    outcomes = yield from in_batches(session, scope, as_planned, _verify_batch, size=20)
    skipped = {at: outcome for at, outcome in enumerate(outcomes) if isinstance(outcome, Plan)}
    mismatches = [replace(outcome, query=at) for at, outcome in enumerate(outcomes) if isinstance(outcome, Mismatch)]
    return Verification(len(outcomes) - len(skipped), mismatches, skipped)


def _verify_batch(
    session: Session, scope: Filter | None, queries: Sequence[Query], index: Index
) -> Steps[list[Plan | Mismatch | None]]:
    """For each query: the plan if it was not native, else its mismatch or None."""
    searches = yield from prepare(session, scope, queries, index)
    for search in searches:
        search.plan = prefer_native(search.plan)
    native = [search for search in searches if search.plan.mode == "native"]
    for search in native:
        search.whole = True
        for leg in search.bound.legs:
            leg.ties_by_id = session.driver.fuses_ties_by_id
    yield from fetch_legs(session, index, native)
    yield from gather(first_requests(session, index, native))
    details = {id(search): _difference(search) for search in native if search.plan.mode == "native"}
    suspects = [search for search in native if details.get(id(search))]
    moved: dict[int, str] = {}
    for _ in range(_REREADS):
        again = [Search(search.bound, search.plan) for search in suspects]
        yield from fetch_legs(session, index, again)
        for search, reread in zip(suspects, again, strict=True):
            for leg, before, after in zip(search.bound.legs, search.legs, reread.legs, strict=True):
                if _contents(before) != _contents(after):
                    moved.setdefault(id(search), leg.name)
    return [
        _mismatch(details[id(search)], moved.get(id(search))) if id(search) in details else search.plan
        for search in searches
    ]


def _mismatch(detail: str | None, moved_leg: str | None) -> Mismatch | None:
    if moved_leg is not None:
        return Mismatch(0, "leg", f"The leg {shown(moved_leg)} gave other hits or scores when run again.", moved_leg)
    return None if detail is None else Mismatch(0, "fusion", detail)


def _contents(leg: Ranked) -> tuple[object, ...]:
    return (*leg.ids, *(leg.scores or ()))


def _difference(search: Search) -> str | None:
    local = dict(fuse_locally(search, None))
    native = dict(search.fused)
    fusion, weights = search.bound.query.fusion, [leg.weight for leg in search.bound.legs]
    # The engine's own sums are float32 too, so a score near zero is only as exact as the largest one.
    floor = 0.0 if isinstance(fusion, RRF) else max(map(abs, local.values()), default=0.0)
    margins = rounding_margins(search.legs, fusion, weights) if isinstance(fusion, ScoreFusion) else {}

    def allowed(key: Id) -> float:
        return TOLERANCE * max(abs(local[key]), floor) + margins.get(key, 0.0)

    for key, score in native.items():
        if key not in local:
            return f"The engine fused {shown(key)}, which none of the legs found."
        if abs(score - local[key]) > allowed(key):
            return f"The engine scored {shown(key)} {score:.9g}; local fusion gives {local[key]:.9g}."
    last = min(native.values(), default=0.0)
    for key, score in local.items():
        if key not in native and (not search.cut or score - last > allowed(key)):
            return f"The engine left out {shown(key)}, to which local fusion gives {score:.9g}."
    return None
