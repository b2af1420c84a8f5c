"""All that a text or sparse leg matches, at any depth, as a query that need not score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from hybridsearcher.drivers.lucene.filters import any_of, clauses, matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import TERMS, LuceneIndex
from hybridsearcher.drivers.lucene.long_text import rank_in_pieces
from hybridsearcher.drivers.lucene.text import CLAUSE_LIMIT, Part, clause_count, field_groups, filter_clauses, joined
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.drivers.summaries import Matches, MatchingLeg
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.filters import Test

Matcher: TypeAlias = Callable[[MatchingLeg], Json]
"""Gives the query that ranks a leg."""
_MOST_IDS = 60_000


def matches_query(index: LuceneIndex, matches: Matches, matcher: Matcher) -> Json | None:
    """None if that would be too large for one query."""
    filters = clauses(index, matches.where)
    if matches.everything:
        return matching(filters)
    # A leg's filter includes the search's, and most often is no more than that.
    legs = [replace(leg, where=None) if leg.where == matches.where else leg for leg in matches.legs]
    tests = 0 if matches.where is None else 3 * sum(1 for _ in matches.where.tests())
    if len(matches.ids) > _MOST_IDS or (legs and tests + sum(_clauses(index, leg) for leg in legs) >= CLAUSE_LIMIT - 8):
        return None
    ids = clauses(index, Test("id", "in", tuple(matches.ids))) if matches.ids else []
    return matching([*filters, any_of([*(_leg_query(index, leg, matcher) for leg in legs), *ids])])


def leg_matches(index: LuceneIndex, leg: MatchingLeg, matcher: Matcher) -> Steps[Json]:
    """A text that only fits in pieces is ranked, and the query lists its ids."""
    if not isinstance(leg, TextLeg) or _clauses(index, leg) <= CLAUSE_LIMIT:
        return _leg_query(index, leg, matcher)
    most = index.limits.window
    ranked = yield from rank_in_pieces(index, replace(leg, window=most))
    ids = [key for key, score in zip(ranked.ids, ranked.scores or (), strict=True) if score >= (leg.min_score or 0)]
    if len(ids) == most:
        raise UnsupportedError(f"A text this long can only be counted or sorted if it has under {most:,} matches.")
    return clauses(index, Test("id", "in", tuple(ids)))[0] if ids else {"match_none": {}}


def _has_plain_terms(index: LuceneIndex, leg: TextLeg) -> bool:
    return not (leg.engine_fields or leg.options or leg.min_score is not None or index.findings.foreign)


def _clauses(index: LuceneIndex, leg: MatchingLeg) -> int:
    if not isinstance(leg, TextLeg):
        return filter_clauses(leg) + len(leg.weights)
    counts = leg.terms.counts.values() if leg.terms and _has_plain_terms(index, leg) else ()
    return clause_count(index, leg) - sum(len(terms) - 1 for terms in counts)


def _leg_query(index: LuceneIndex, leg: MatchingLeg, matcher: Matcher) -> Json:
    if isinstance(leg, TextLeg) and leg.terms and leg.terms.counts and _has_plain_terms(index, leg):
        [group] = field_groups(index, leg)
        # Without scores, all of a field's terms are one clause.
        parts = [Part(path, {"terms": {f"{TERMS}.{path}": list(terms)}}, 1) for path, terms in leg.terms.counts.items()]
        parts += [part for part in group.parts if "constant_score" in part.query]
        return joined(replace(leg, combine="sum"), group, parts, clauses(index, leg.where))
    if leg.min_score is None:
        return matcher(leg)
    return {"function_score": {"query": matcher(leg), "min_score": _as_float32(leg.min_score)}}


def _as_float32(least: float) -> float:
    """The lowest float32 that reaches `least` as a reply would spell it, so that this cut and the searcher's agree."""
    score = np.float32(min(max(least, 0.0), 3e38))
    return float(score if float(str(score)) >= least else np.nextafter(score, np.float32(np.inf)))
