"""Running legs and fusions, and streaming all that a leg matches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.milvus import ranking, reading, rows, terms
from hybridsearcher.drivers.milvus.attachment import Attachment
from hybridsearcher.drivers.milvus.filters import both, expression, literal
from hybridsearcher.drivers.milvus.layout import Collection
from hybridsearcher.drivers.milvus.paging import MAX_ROWS
from hybridsearcher.drivers.milvus.search_requests import HybridSearch, Search
from hybridsearcher.drivers.milvus.weights import Tally
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal, TextLeg
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.drivers.summaries import MatchingLeg, MatchPage
from hybridsearcher.errors import EngineUnavailableError
from hybridsearcher.fusion import Ranked
from hybridsearcher.schema import Id

_CALLS_AT_ONCE = 8
_COLLISION = Refusal("term_collision", "A word of the query has the hash of another, so it is searched apart.")


def tally_for(attached: Attachment, index: Collection, legs: Iterable[EngineLeg]) -> Steps[Tally | None]:
    if not index.weighted or not any(isinstance(leg, TextLeg) and leg.terms for leg in legs):
        return None
    return (yield from attached.statistics(index).current(index, partial(attached.columns, index)))


def _colliding(index: Collection, legs: Iterable[EngineLeg], tally: Tally | None) -> set[str]:
    """The terms that are known to share their dimensions. Reading a search's hits can add some."""
    counts = (leg.terms.counts for leg in legs if tally and isinstance(leg, TextLeg) and leg.terms)
    asked = (terms.tokens(index.term_places[path].prefix, term) for one in counts for path in one for term in one[path])
    return {token for token in asked if tally and tally.collides(token)}


def search(attached: Attachment, index: Collection, legs: Sequence[EngineLeg], within: str = "") -> Steps[list[Ranked]]:
    tally = yield from tally_for(attached, index, legs)
    colliding = _colliding(index, legs, tally)
    parts = [ranking.parts(index, leg, tally, within) for leg in legs]
    flat = [part for own in parts for part in own]
    found = yield from _search_parts(attached, index, tally, [ranking.first_call(index, part) for part in flat])
    for place, part in enumerate(flat):
        latest = found[place]
        while len(latest.ids) == index.release.max_hits and len(found[place].ids) < part.ann.limit:
            ids, scores = found[place].ids, found[place].scores or ()
            [latest] = yield from _search_parts(attached, index, tally, [ranking.next_call(index, part, ids)])
            found[place] = Ranked([*ids, *latest.ids], [*scores, *(latest.scores or ())])
    if _colliding(index, legs, tally) != colliding:
        return (yield from search(attached, index, legs, within))
    hits = iter(found)
    return [ranking.leg_result(leg, own, list(islice(hits, len(own)))) for leg, own in zip(legs, parts, strict=True)]


def search_fused(
    attached: Attachment, index: Collection, searches: Sequence[NativeSearch]
) -> Steps[list[Ranked | Refusal]]:
    tally = yield from tally_for(attached, index, [leg for one in searches for leg in one.legs])
    fusable = {}
    for place, one in enumerate(searches):
        parts = [part for leg in one.legs for part in ranking.parts(index, leg, tally)]
        if not _colliding(index, one.legs, tally):
            fusable[place] = parts
    # A false match shifts the ranks behind it, so on Lite the terms of the whole list are read.
    wanted = [replace(searches[place], head=None) if tally else searches[place] for place in fusable]
    batches = ranking.fusions(index, wanted, list(fusable.values()), attached.consistency(index))
    found = dict(zip(fusable, (yield from _hits(attached, index, tally, batches)), strict=True))
    return [_COLLISION if _colliding(index, one.legs, tally) else found[at] for at, one in enumerate(searches)]


def _search_parts(
    attached: Attachment, index: Collection, tally: Tally | None, parts: Sequence[ranking.Part]
) -> Steps[list[Ranked]]:
    return _hits(attached, index, tally, ranking.searches(index, parts, attached.consistency(index)))


def _hits(
    attached: Attachment,
    index: Collection,
    tally: Tally | None,
    batches: Sequence[tuple[Search | HybridSearch, list[int]]],
) -> Steps[list[Ranked]]:
    hits: dict[int, Ranked] = {}
    for start in range(0, len(batches), _CALLS_AT_ONCE):
        wave = batches[start : start + _CALLS_AT_ONCE]
        replies = yield from gather([attached.send(index, request) for request, _ in wave])
        for (_, places), (lists, texts) in zip(wave, replies, strict=True):
            if tally and texts:
                tally.meet(texts)
            if not any(found.ids for found in lists):
                lists = [Ranked([], []) for _ in places]
            if len(lists) != len(places):
                raise EngineUnavailableError(f"Milvus answered {len(lists)} of {len(places)} queries.")
            hits.update(zip(places, lists, strict=True))
    if batches and index.release.python_lite and not index.file_stamp:
        # A server refuses a search by another metric than its index's. Lite runs it.
        yield from attached.check_unchanged(index)
    return [hits[place] for place in range(len(hits))]


def scan_matches(
    attached: Attachment, index: Collection, leg: MatchingLeg, fields: Projection, position: Any
) -> Steps[MatchPage]:
    """`position` is the last key read, or a list of the matches that are still to be read."""
    most, expr, decided = index.release.max_hits, expression(index, leg.where), False
    if isinstance(leg, TextLeg) and leg.terms and not leg.engine_fields:
        expr = both(expr, terms.has_a_term(index, leg.terms), terms.constraints(index, leg.terms))
        decided = leg.min_score is None
    if position is None and not decided:
        [found] = yield from search(attached, index, [replace(leg, window=most)])
        if len(passing := _reaching(found, leg.min_score)) < most and (
            len(found.ids) < most or _one_search(index, leg)
        ):
            position = passing
    if isinstance(position, list):
        documents = (
            (yield from reading.get(attached, index, position[:MAX_ROWS], fields, leg.where)) if position else []
        )
        return MatchPage(documents, position[MAX_ROWS:] or None)

    names = rows.output_fields(index, fields)
    page = yield from attached.page(index, expr, names, position, most)
    if not (keys := page.get(index.primary.name)):
        return MatchPage([], None)
    documents = attached.documents(index, names, page)
    if not decided:
        # No expression tells whether these rows match, but a search among them alone cannot fill its window.
        first, last = (literal(index.release, key) for key in (keys[0], keys[-1]))
        among = f"{index.primary.name} >= {first} and {index.primary.name} <= {last}"
        [found] = yield from search(attached, index, [replace(leg, window=most)], among)
        matched = set(_reaching(found, leg.min_score))
        documents = [document for document in documents if document["id"] in matched]
    return MatchPage(documents, keys[-1])


def _one_search(index: Collection, leg: MatchingLeg) -> bool:
    """Whether no document past the window can score more than those in it."""
    return not isinstance(leg, TextLeg) or ranking.count_parts(index, leg) == 1


def _reaching(found: Ranked, min_score: float | None) -> list[Id]:
    scored = zip(found.ids, found.scores or (), strict=True)
    return [key for key, score in scored if min_score is None or score >= min_score]
