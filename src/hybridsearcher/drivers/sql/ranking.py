"""Legs and their fusion as one statement.

A scan is a SELECT of `id` and `s`, in whatever shape makes the engine use its index. Ranks, windows and fusion happen
in derived tables around it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hybridsearcher.drivers.searches import NativeSearch, Refusal
from hybridsearcher.fusion import RRF, Ranked, ScoreKind
from hybridsearcher.fusion.rrf import RRF_TOLERANCE
from hybridsearcher.schema import Id

TIE_TOLERANCE = RRF_TOLERANCE
"""`fused` adds the same doubles in the same order as the local fuser."""
Rows: TypeAlias = Sequence[Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Scan:
    """The leg's score is `base + factor * s`. `beam` is how many candidates its graph search must keep."""

    sql: str
    descending: bool
    window: int
    repeats_ids: bool
    kind: ScoreKind = "bm25"
    beam: int = 0
    factor: float = 1.0
    base: float = 0.0


def separate(scans: Sequence[Scan], double: str, hint: str = "") -> str:
    """Rows for `read_legs`. `double` is the engine's name for that type."""
    return f"SELECT {hint}leg, id, r, CAST(s AS {double}) AS score FROM (\n{_ranked(scans)}\n) legs"


def read_legs(scans: Sequence[Scan], rows: Rows, as_id: Callable[[Any], Id]) -> list[Ranked]:
    found: list[list[tuple[int, Any, float]]] = [[] for _ in scans]
    for leg, key, rank, score in rows:
        found[leg].append((rank, key, score))
    return [
        Ranked([as_id(key) for _, key, _ in hits], [scan.base + scan.factor * s for _, _, s in hits], scan.kind)
        for scan, hits in zip(scans, map(sorted, found), strict=True)
    ]


def refuse_fusion(search: NativeSearch) -> Refusal | None:
    if isinstance(search.fusion, RRF):
        return None
    return Refusal("fusion_not_native", f"Only RRF is fused in SQL, not {search.fusion!r}.")


def fused(scans: Sequence[Scan], search: NativeSearch, number: Callable[[float], str], hint: str = "") -> str:
    """Rows for `read_fused`. `number` spells an int, or a float as a double.

    Each rank gets a column, so that the terms add up in leg order, which SUM() does not promise.
    """
    assert isinstance(search.fusion, RRF)
    k = search.fusion.k
    ranks = (f"MIN(CASE WHEN leg = {n} THEN r END) AS r{n}" for n in range(len(scans)))
    constant = number(int(k) if float(k).is_integer() and k < 2**31 else float(k))
    terms = (f"COALESCE({number(float(leg.weight))} / ({constant} + r{n}), 0)" for n, leg in enumerate(search.legs))
    return (
        f"SELECT {hint}id, {' + '.join(terms)} AS fused FROM (\n"
        f"SELECT id, {', '.join(ranks)} FROM (\n{_ranked(scans)}\n) legs GROUP BY id\n"
        f") ranks ORDER BY fused DESC, id LIMIT {search.longest}"
    )


def read_fused(rows: Rows, as_id: Callable[[Any], Id]) -> Ranked:
    return Ranked([as_id(key) for key, _ in rows], [score for _, score in rows])


def _ranked(scans: Sequence[Scan]) -> str:
    return "\n  UNION ALL\n".join(_ranked_leg(number, scan) for number, scan in enumerate(scans))


def _ranked_leg(number: int, scan: Scan) -> str:
    source = f"({scan.sql}) top{number}"
    if scan.repeats_ids:
        source = f"(SELECT id, {'MAX' if scan.descending else 'MIN'}(s) AS s FROM {source} GROUP BY id) best{number}"
    # An ORDER BY with a LIMIT here could be merged into the scan, and its second key would disable the index.
    rank = f"ROW_NUMBER() OVER (ORDER BY s {'DESC' if scan.descending else 'ASC'}, id)"
    return (
        f"  SELECT {number} AS leg, id, r, s FROM (SELECT id, s, {rank} AS r FROM\n"
        f"    {source}\n  ) leg{number} WHERE r <= {scan.window}"
    )
