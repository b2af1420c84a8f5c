"""From bound queries to fused lists, natively or from their legs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import compress
from typing import Any

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.drivers.searches import BoundLeg, FusionRefusedError, NativeSearch, Refusal, SparseLeg, TextLeg
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.drivers.summaries import Matches, SortKey, fields_holding, in_order, value_key, values_at
from hybridsearcher.fusion import Ranked, fuse_ranked, order_ties
from hybridsearcher.query.legs import cut_to_windows, keeping
from hybridsearcher.results import Plan, Snippet
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.searching.binding import BoundQuery, RankingLeg, finds_nothing
from hybridsearcher.searcher.searching.planner import FUSED_LIST_CUT, TIED, fall_back, native_search
from hybridsearcher.searcher.searching.short_legs import filled_legs, refuse_short_legs
from hybridsearcher.searcher.searching.ties import may_misrank_ties, misranked_ties
from hybridsearcher.searcher.session import Index, Session

_NOTHING = Ranked((), ())


@dataclass(slots=True)
class Search:
    """One query on its way through the stages."""

    bound: BoundQuery
    plan: Plan
    legs: list[Ranked] = field(default_factory=list)
    fused: list[tuple[Id, float]] = field(default_factory=list)
    window_full: bool = False
    whole: bool = False
    """Whether to ask the engine for all of its fused list, and not only the head."""
    cut: bool = False
    """The engine may have left off the end of its fused list."""
    floor: float = 0.0
    """The last fused score, before any reranking."""
    page: list[tuple[Id, float]] = field(default_factory=list)
    later: Sequence[tuple[Search, Collection[Id], bool]] = ()
    """The deeper runs of its legs: each with the hits that it added, and whether its ranks are among all documents."""
    variants: Sequence[Search] = ()
    """The same legs under each filter that a facet has of its own."""
    matches: Matches | None = None
    total: int | None = None
    facets: dict[str, dict[Any, int]] = field(default_factory=dict)
    documents: dict[Id, Document] | None = None
    """Those of the page that came with its summary."""
    snippets: Mapping[Id, Mapping[str, Sequence[Snippet]]] | None = None
    """Those that the engine made."""
    early: dict[int, Ranked] = field(default_factory=dict)
    """The hits of the legs that ran while the query was embedded, by each leg's `id()`."""


def first_requests(session: Session, index: Index, searches: Sequence[Search]) -> list[Steps[None]]:
    """The operations that rank these searches, which can all run at once."""
    local = []
    native: dict[type, list[Search]] = {}
    for search in searches:
        if search.plan.mode == "native":
            # An engine refuses a kind of fusion as a whole, so each kind travels alone.
            native.setdefault(type(search.bound.query.fusion), []).append(search)
        else:
            local.append(search)
    operations = [_fuse_natively(session, index, group) for group in native.values()]
    return [*operations, fetch_legs(session, index, local)] if local else operations


def fetch_early(session: Session, index: Index, searches: Sequence[Search]) -> Steps[None]:
    """Run the legs that need no vector."""
    legs = [
        (search, leg)
        for search in searches
        for leg in search.bound.legs
        if isinstance(leg, TextLeg | SparseLeg) and not finds_nothing(leg)
    ]
    if legs:
        found = yield from filled_legs(session, index, [leg for _, leg in legs])
        for (search, leg), ranked in zip(legs, found, strict=True):
            search.early[id(leg)] = ranked


def fetch_legs(session: Session, index: Index, searches: Sequence[Search]) -> Steps[None]:
    legs = [leg for search in searches for leg in search.bound.legs if search.bound.ranks or _adds_matches(leg)]
    found = {key: ranked for search in searches for key, ranked in search.early.items()}
    asked = [leg for leg in legs if not isinstance(leg, RankingLeg) and not finds_nothing(leg) and id(leg) not in found]
    rankings = [leg for leg in legs if isinstance(leg, RankingLeg)]
    operations = [_existing(session, index, leg) for leg in rankings]
    if asked:
        operations.insert(0, filled_legs(session, index, asked))
    replies = yield from gather(operations)
    found |= dict(zip(map(id, [*asked, *rankings]), (leg for reply in replies for leg in reply), strict=True))
    for search in searches:
        search.legs = [_reaching(Ranked(*found.get(id(leg), _NOTHING)[:2], leg.kind), leg) for leg in search.bound.legs]
        if rankings:
            _cut_rankings(search)
        search.window_full |= any(
            len(ranked.ids) >= leg.window and not isinstance(leg, RankingLeg)
            for leg, ranked in zip(search.bound.legs, search.legs, strict=True)
        )
    if any(leg.order for leg in rankings):
        yield from gather([_rank_by_fields(session, index, search) for search in searches if search.bound.ranks])


def _adds_matches(leg: BoundLeg) -> bool:
    return not (isinstance(leg, TextLeg | SparseLeg) or (isinstance(leg, RankingLeg) and leg.only_found))


def _reaching(ranked: Ranked, leg: BoundLeg) -> Ranked:
    least = leg.min_score
    return ranked if least is None else keeping(ranked, [score >= least for score in ranked.scores or ()])


def _rank_by_fields(session: Session, index: Index, search: Search) -> Steps[None]:
    found = [key for ranked in search.legs for key in ranked.ids]
    for at, leg in enumerate(search.bound.legs):
        if isinstance(leg, RankingLeg) and (order := leg.order):
            documents = yield from fetch(session, index, found, fields_holding(index.info, [order.path]), leg.where)
            values = values_at(index.schema, documents.values(), order.path)
            rows = zip(map(value_key, values), map(value_key, documents), strict=True)
            best = in_order((row for row in rows if row[0]), [order, SortKey("id", "")])[: leg.window]
            scores = _as_scores([row[0][1] for row in best], order.descending)
            search.legs[at] = Ranked([row[1][1] for row in best], scores, "ip" if scores else None)


def _as_scores(values: Sequence[Any], descending: bool) -> list[float] | None:
    """Numbers and times as scores, for a fusion that needs them. Text has only its order."""
    if any(isinstance(value, str) for value in values):
        return None
    numbers = [
        value.timestamp() if isinstance(value, datetime) else value.toordinal() if isinstance(value, date) else value
        for value in values
    ]
    return [float(number if descending else -number) for number in numbers]


def fuse_locally(search: Search, depth: int | None) -> list[tuple[Id, float]]:
    if len(search.legs) == 1:
        ids, scores, _ = search.legs[0].without_repeats()
        scores = [1 / rank for rank in range(1, len(ids) + 1)] if scores is None else scores
        return list(zip(ids[:depth], map(float, scores[:depth]), strict=True))
    return fuse_ranked(search.legs, search.bound.query.fusion, [leg.weight for leg in search.bound.legs], depth)


def _existing(session: Session, index: Index, leg: RankingLeg) -> Steps[list[Ranked]]:
    present = yield from fetch(session, index, leg.ids, ONLY_IDS, leg.where)
    return [Ranked([key for key in leg.ids if key in present])]


def _cut_rankings(search: Search) -> None:
    legs = search.bound.legs
    followers = [at for at, leg in enumerate(legs) if isinstance(leg, RankingLeg) and leg.only_found]
    search.legs, was_longer = cut_to_windows(search.legs, [leg.window for leg in legs], followers)
    search.window_full |= was_longer


def _fuse_natively(session: Session, index: Index, searches: Sequence[Search]) -> Steps[None]:
    requests = [_native_request(search) for search in searches]
    try:
        replies = yield from session.driver.search_fused(index.info, requests)
        replies = yield from refuse_short_legs(session, index, requests, replies)
        replies = yield from _refuse_ties(session, index, searches, requests, replies)
    except FusionRefusedError as error:
        session.remember_refusal(requests[0].fusion, error.refusal)
        replies = [error.refusal] * len(searches)
    again = []
    for search, request, reply in zip(searches, requests, replies, strict=True):
        refusal: Refusal | None
        if isinstance(reply, Refusal):
            refusal = reply
        else:
            cap = session.driver.fusion_cap(index.info, request)
            if _accept(search, request, reply, min(cap, request.size), session.driver.tie_tolerance):
                continue
            search.whole = request.size < cap
            refusal = None if search.whole else FUSED_LIST_CUT
        if refusal is not None:
            search.plan, search.window_full = fall_back(search.bound, refusal, search.plan.notes), False
        again.append(search)
    if again:
        yield from gather(first_requests(session, index, again))


def _refuse_ties(
    session: Session,
    index: Index,
    searches: Sequence[Search],
    requests: Sequence[NativeSearch],
    replies: Sequence[Ranked | Refusal],
) -> Steps[Sequence[Ranked | Refusal]]:
    doubtful = {
        at: request
        for at, (search, request, reply) in enumerate(zip(searches, requests, replies, strict=True))
        if search.bound.query.mode == "auto" and may_misrank_ties(session, request) and not isinstance(reply, Refusal)
    }
    if not doubtful:
        return replies
    tied = set(compress(doubtful, (yield from misranked_ties(session, index, list(doubtful.values())))))
    return [TIED if at in tied else reply for at, reply in enumerate(replies)]


def _native_request(search: Search) -> NativeSearch:
    request = native_search(search.bound)
    if not search.whole:
        # A window's worth shows whether the legs are full, and twice the page leaves room for a tie at its end.
        request.head = max(2 * search.bound.depth, *(leg.window for leg in request.legs))
    return request


def _accept(search: Search, request: NativeSearch, reply: Ranked, most: int, tolerance: float) -> bool:
    """Take the engine's list of up to `most` hits, unless it was cut in a tie that reaches the page."""
    fused = order_ties(reply.ids, reply.scores or (), tolerance)
    search.window_full = len(fused) >= min(leg.window for leg in request.legs)
    search.cut = request.longest > len(reply.ids) >= most
    # Which members of its last tie the engine kept is its own choice, so that tie cannot be ordered by id.
    search.fused = [hit for hit in fused if hit[1] != fused[-1][1]] if search.cut else fused
    return not search.cut or len(search.fused) >= search.bound.depth
