"""A text leg with more clauses than one query may have, run in pieces whose scores are joined here.

This is Fagin's threshold algorithm. Each piece gives its best documents, and then every piece scores all of those. A
document that no piece gave scores at most the pieces' last scores together, so a list that ends above that is exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hybridsearcher.drivers.lucene.filters import clauses
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import search_all, with_global_statistics
from hybridsearcher.drivers.lucene.sources import key_request, ranked_keys
from hybridsearcher.drivers.lucene.text import (
    CLAUSE_LIMIT,
    FieldGroup,
    Part,
    clause_count,
    field_groups,
    filter_clauses,
    joined,
)
from hybridsearcher.drivers.searches import EngineLeg, TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.filters import Test
from hybridsearcher.fusion import Ranked
from hybridsearcher.schema import Id

_DEEPER = 8


def is_long(index: LuceneIndex, leg: EngineLeg) -> bool:
    return isinstance(leg, TextLeg) and clause_count(index, leg) > CLAUSE_LIMIT


def notes_on_text(index: LuceneIndex, leg: TextLeg) -> Iterator[str]:
    if leg.engine_fields and any(group.cut for group in field_groups(index, leg)):
        yield "The end of the text was left out of the search's conditions or typos, to stay within their limits."
    if is_long(index, leg):
        most = index.limits.window
        yield f"The text is so long that it runs in pieces, and a hit must be among the first {most:,} of one of them."


def rank_in_pieces(index: LuceneIndex, leg: TextLeg) -> Steps[Ranked]:
    pieces, most = _pieces(index, leg), index.limits.window
    paths = [parts[0].path for _, parts in pieces]

    def run(size: int, extra: list[Json]) -> Steps[list[dict[Id, float]]]:
        filters = [*clauses(index, leg.where), *extra]
        shared = {"size": size, **key_request(index), **with_global_statistics(index)}
        bodies = [{"query": joined(leg, *piece, filters), **shared} for piece in pieces]
        found = yield from search_all(index, bodies)
        return [dict(zip(ranked_keys(index, hits), (hit["_score"] for hit in hits), strict=True)) for hits in found]

    depth = leg.window
    while True:
        depth = min(depth * _DEEPER, most)
        known = yield from run(depth, [])
        unseen = _total(leg, paths, [min(scores.values()) if len(scores) == depth else 0.0 for scores in known])
        keys = list(dict.fromkeys(key for scores in known for key in scores))
        for start in range(0, len(keys) if unseen else 0, most):
            these = tuple(keys[start : start + most])
            more = yield from run(len(these), clauses(index, Test("id", "in", these)))
            for scores, added in zip(known, more, strict=True):
                scores.update(added)
        totals = {key: _total(leg, paths, [scores.get(key, 0.0) for scores in known]) for key in keys}
        best = sorted(keys, key=lambda key: -totals[key])[: leg.window]
        if not unseen or totals[best[-1]] >= unseen or depth == most:
            return Ranked(best, [totals[key] for key in best])


def _pieces(index: LuceneIndex, leg: TextLeg) -> list[tuple[FieldGroup, list[Part]]]:
    """Each has parts of one field, and leaves room for the conditions, the filter and a list of ids."""
    pieces: list[tuple[FieldGroup, list[Part]]] = []
    for group in field_groups(index, leg):
        room = 0
        for part in group.parts:
            if part.clauses > room or part.path != pieces[-1][1][0].path:
                pieces.append((group, []))
                room = CLAUSE_LIMIT - group.conditions - filter_clauses(leg) - 1
            pieces[-1][1].append(part)
            room -= part.clauses
    return pieces


def _total(leg: TextLeg, paths: Sequence[str], scores: Sequence[float]) -> float:
    if leg.combine == "sum":
        return sum(scores)
    by_field: dict[str, float] = defaultdict(float)
    for path, score in zip(paths, scores, strict=True):
        by_field[path] += score
    return max(by_field.values())
