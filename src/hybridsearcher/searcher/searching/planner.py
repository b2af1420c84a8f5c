"""Deciding where a search is fused."""

from __future__ import annotations

from dataclasses import replace

from hybridsearcher.drivers.searches import DenseLeg, NativeSearch, Refusal
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.results import Plan
from hybridsearcher.searcher.searching.binding import BoundQuery, RankingLeg, finds_nothing
from hybridsearcher.searcher.searching.ties import may_misrank_ties
from hybridsearcher.searcher.session import Index, Session

_SINGLE = Plan("single", "single_leg", "There is one leg, so there is nothing to fuse.")
UNFUSED = Plan("single", "sorted", "The matches are in order of their fields or ids, so there is nothing to fuse.")
_REQUESTED = Plan("client", "client_requested", 'The search asked for mode="client".')
_NATIVE = Plan("native", "native", "The engine's own fusion equals local fusion for this search.")
_FASTER = "client_is_faster"

_EXPLAIN = Refusal("explain", "Explaining needs each leg's ranks and scores, so the legs are fetched.")
_RANKING = Refusal("ranking_leg", "A Ranking leg is the caller's own list, which the engine cannot fuse.")
_ORDER = Refusal("order_leg", "An Order leg ranks what the other legs found, so those are fetched.")
_MIN_SCORE = Refusal("min_score", "A leg's hits are cut at a score before fusion, so the legs are fetched.")
_FACET_FILTER = Refusal("facet_filter", "A facet has its own filter, and its legs share a request with the search's.")
_EMPTY = Refusal("empty_leg", "A leg is blank or its filter can match nothing, so it is not sent to the engine.")
FUSED_LIST_CUT = Refusal("fused_list_cut", "The engine cuts its fused list before this page, ties included, ends.")
TIED = Refusal("tied_scores", "Legs have equal scores here, which the engine's fusion may not rank by id.")
_ENGINES_TIES = 'The engine ranks a leg\'s equal scores in its own order. Without mode="native", they go by id.'

_ROUTINE_CODES = {"no_native_fusion", _REQUESTED.code, _FASTER, TIED.code} | {
    refusal.code for refusal in (_EXPLAIN, _RANKING, _ORDER, _MIN_SCORE, _FACET_FILTER, _EMPTY)
}


def native_search(bound: BoundQuery) -> NativeSearch:
    """The legs that the engine is asked for."""
    legs = [leg for leg in bound.legs if not isinstance(leg, RankingLeg) and not finds_nothing(leg)]
    return NativeSearch(legs, bound.query.fusion)


def plan_search(session: Session, index: Index, bound: BoundQuery) -> Plan:
    search = native_search(bound)
    if bound.page and bound.page.sort:
        plan = UNFUSED
    elif len(bound.legs) == 1:
        plan = _SINGLE
    elif bound.query.mode == "client":
        plan = _REQUESTED
    elif refusal := _refusal(session, index, bound, search):
        plan = fall_back(bound, refusal)
    elif bound.query.mode == "auto" and (reason := session.driver.fuses_slowly(index.info, search)):
        plan = Plan("client", _FASTER, reason)
    elif not may_misrank_ties(session, search):
        plan = _NATIVE
    elif bound.query.mode == "native":
        plan = replace(_NATIVE, notes=(_ENGINES_TIES,))
    else:
        plan = _NATIVE if session.tie_checks_left > 0 else fall_back(bound, TIED)
    return replace(plan, notes=plan.notes + bound.notes) if bound.notes else plan


def with_driver_notes(session: Session, index: Index, bound: BoundQuery, plan: Plan) -> Plan:
    """Asked last, since a driver may learn something of the index as the search runs."""
    notes = session.driver.notes(index.info, native_search(bound).legs)
    return replace(plan, notes=(*plan.notes, *notes)) if notes else plan


def prefer_native(plan: Plan) -> Plan:
    """Undo a choice of client fusion that was made only for speed or for the order of ties."""
    return replace(_NATIVE, notes=plan.notes) if plan.code in (_FASTER, TIED.code) else plan


def fall_back(bound: BoundQuery, refusal: Refusal, notes: tuple[str, ...] = ()) -> Plan:
    if bound.query.mode == "native":
        raise UnsupportedError(f"This search cannot be fused natively ({refusal.code}). {refusal.reason}")
    return Plan("client", refusal.code, refusal.reason, notes)


def is_fallback(plan: Plan) -> bool:
    """Whether the engine fell short, as opposed to the search never being one for it to fuse."""
    return plan.mode == "client" and plan.code not in _ROUTINE_CODES


def _refusal(session: Session, index: Index, bound: BoundQuery, search: NativeSearch) -> Refusal | None:
    if len(search.legs) < len(bound.legs):
        return next((_ORDER if leg.order else _RANKING for leg in bound.legs if isinstance(leg, RankingLeg)), _EMPTY)
    if refusal := session.driver.refuse_fusion(index.info, search) or session.refusal(search.fusion):
        return refusal
    if bound.query.explain:
        return _EXPLAIN
    if any(leg.min_score is not None for leg in search.legs):
        return _MIN_SCORE
    has_own_filters = bound.page and any(facet.where != bound.where for facet in bound.page.facets)
    if has_own_filters and bound.query.mode == "auto" and any(isinstance(leg, DenseLeg) for leg in search.legs):
        return _FACET_FILTER
    cap = session.driver.fusion_cap(index.info, search)
    # When native fusion is demanded it is tried anyway: the list may turn out shorter than the cap.
    if bound.query.mode == "auto" and cap < search.longest and cap <= bound.depth:
        return FUSED_LIST_CUT
    return None
