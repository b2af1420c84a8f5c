"""TREC runs: each query's ranked documents."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import TextIO

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.tables import DOCUMENT_COLUMN, QUERY_COLUMN, FilePath, Numbers, read_table
from hybridsearcher.files.rows import RowError, naming_places
from hybridsearcher.fusion import RRF, Fusion, Ranked, ScoreKind
from hybridsearcher.fusion.api import check_options, with_kinds
from hybridsearcher.fusion.fuser import fused_lists

Run = dict[str, Ranked]

_COLUMNS = (QUERY_COLUMN, DOCUMENT_COLUMN, "rank", "score")
_LAYOUT = "query, Q0, document, rank, score, tag"
NOTHING = Ranked((), ())
_DEFAULT_FUSION = RRF()


def read_run(path: FilePath) -> Run:
    """Read a TREC run. Each query's documents are ordered by score, and equal scores by rank.

    Args:
        path: The file, which may be compressed.
    """
    rows: defaultdict[str, list[tuple[str, float, float]]] = defaultdict(list)
    numbers = Numbers()
    with naming_places(os.fspath(path)):
        for line, (query, doc, rank_cell, score_cell) in read_table(path, _COLUMNS, {6: (0, 2, 3, 4)}, _LAYOUT):
            rank, score = numbers.read(line, rank_cell), numbers.read(line, score_cell)
            if not math.isfinite(rank + score):
                cells = f"{shown(rank_cell)} and {shown(score_cell)}"
                raise RowError(line, f"the rank and the score must be finite numbers, not {cells}")
            rows[query].append((doc, rank, score))
        numbers.check()
    if not rows:
        raise InvalidInputError(f"{os.fspath(path)} holds no results.")
    run = {}
    for query in list(rows):
        found = sorted(rows.pop(query), key=itemgetter(1))
        found.sort(key=itemgetter(2), reverse=True)
        run[query] = Ranked([row[0] for row in found], [row[2] for row in found]).without_repeats()
    return run


def write_run(run: Mapping[str, Ranked], out: TextIO, *, tag: str = "hybridsearcher") -> None:
    """Write TREC's six columns. An id that the format cannot hold is refused before anything is written.

    Args:
        run: Each query's ids and scores.
        out: An open text file.
        tag: The run's name, for the last column.
    """
    for names in ([tag], list(run), *(leg.ids for leg in run.values())):
        words = list(map(str, names))
        if " ".join(words).split() != words:
            bad = next(word for word in words if not re.fullmatch(r"\S+", word))
            raise InvalidInputError(f"A TREC run cannot hold {shown(bad)}: its columns are separated by white space.")
    for query, (ids, scores, _) in run.items():
        rows = enumerate(zip(ids, scores or range(len(ids), 0, -1), strict=True), 1)
        out.write("".join([f"{query} Q0 {doc} {rank} {score} {tag}\n" for rank, (doc, score) in rows]))


def fuse_runs(
    runs: Sequence[Mapping[str, Ranked]],
    *,
    fusion: Fusion = _DEFAULT_FUSION,
    weights: Sequence[float] | None = None,
    limit: int | None = None,
    window: int | None = None,
    kinds: Sequence[ScoreKind | None] | None = None,
) -> Run:
    """Fuse TREC runs query by query. A run that lacks a query adds nothing to it.

    Args:
        runs: The runs, as `read_run` gives them.
        fusion: `RRF()`, a `ScoreFusion` or `Condorcet()`.
        weights: One number for each run; 1 by default.
        limit: How many results to keep for each query; by default all.
        window: First cut each run to this depth.
        kinds: As for `fuse`.
    """
    check_runs(runs)
    weights = check_options(len(runs), fusion, weights, limit)
    if window is not None and (type(window) is not int or window < 1):
        raise InvalidInputError(f"window must be a whole number of at least 1, or None, not {shown(window)}.")
    fused = {}
    for query in dict.fromkeys(chain.from_iterable(runs)):
        legs = legs_of(runs, query)
        if window is not None:
            legs = [leg.head(window) for leg in legs]
        fused[query] = Ranked(*fused_lists(legs if kinds is None else with_kinds(legs, kinds), fusion, weights, limit))
    return fused


def check_runs(runs: Iterable[object]) -> None:
    if not all(isinstance(run, Mapping) and set(map(type, run.values())) <= {Ranked} for run in runs):
        raise InvalidInputError("Each run must map query ids to Ranked lists, as read_run's result does.")


def legs_of(runs: Iterable[Mapping[str, Ranked]], query: str) -> list[Ranked]:
    return [run.get(query, NOTHING) for run in runs]
