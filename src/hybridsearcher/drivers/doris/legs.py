"""Each kind of leg as a scan of the table."""

from __future__ import annotations

from collections.abc import Iterator

from hybridsearcher.drivers.doris.filters import conditions, where_clause
from hybridsearcher.drivers.doris.index import DorisIndex, ann_column
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.ranking import Scan, weighted_sum
from hybridsearcher.drivers.doris.rows import unit
from hybridsearcher.drivers.doris.schema import NO_SPARSE, terms_column
from hybridsearcher.drivers.doris.terms import terms
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, TextLeg
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.limits import MAX_WINDOW

# An index scan takes one sort key and so cuts ties anywhere. Reading past the window lets the ranking cut them by id.
_TIE_MARGIN = 100
_FUNCTIONS = {"l2": "l2_distance", "ip": "inner_product", "cosine": "cosine_distance"}


def scan_of(index: DorisIndex, leg: EngineLeg) -> Scan:
    if leg.options:
        raise InvalidInputError(f"A leg takes no engine_options for Doris, unlike {shown(dict(leg.options))}.")
    if isinstance(leg, TextLeg):
        return _text(index, leg)
    if isinstance(leg, DenseLeg):
        return _dense(index, leg)
    raise UnsupportedError(f"{NO_SPARSE}, so it cannot run the leg {shown(leg.name)}.")


def notes_on(leg: EngineLeg) -> Iterator[str]:
    if isinstance(leg, TextLeg) and len(set(leg.boosts.values())) > 1:
        yield (
            f"Doris has no boosts, so the leg {leg.name!r} scores each field apart and adds up the best "
            f"{MAX_WINDOW:,} matches of each."
        )


def _text(index: DorisIndex, leg: TextLeg) -> Scan:
    matches = [_match(index, leg, path) for path in leg.boosts]
    where = conditions(index, leg.where)
    if not index.table.merge_on_write:
        # Otherwise the index cuts its top N before DELETE predicates apply. A test that no index answers prevents it.
        where.append(f"crc32(CAST({name(index.key.name)} AS STRING)) >= 0")
    boosts = list(leg.boosts.values())
    if len(set(boosts)) == 1:
        sql = _top(index, "score()", [f"({' OR '.join(matches)})", *where], "s DESC", leg.window + _TIE_MARGIN)
        return Scan(sql, True, leg.window, not index.unique_ids, factor=boosts[0])
    scans = [_top(index, "score()", [match, *where], "s DESC", MAX_WINDOW) for match in matches]
    return Scan(weighted_sum(scans, boosts), True, leg.window, repeats_ids=False)


def _match(index: DorisIndex, leg: TextLeg, path: str) -> str:
    column, text = index.columns.get(path), leg.text
    if column and path in index.languages:
        column, text = index.table.columns[terms_column(column.name)], terms(index.languages[path], text, query=True)
    # With no positions in the index, rows would match and all score 0.
    if not column or index.table.text_indexes.get(column.name, {}).get("support_phrase") != "true":
        raise UnsupportedError(
            f'Doris can rank by {shown(path)} only if its inverted index has a parser and "support_phrase"="true".'
        )
    return f"{name(column.name)} MATCH_{leg.match.upper()} {literal(text)}"


def _dense(index: DorisIndex, leg: DenseLeg) -> Scan:
    if (column := index.columns.get(leg.path)) is None:
        raise UnsupportedError(f"Doris cannot search the vector {shown(leg.path)}, which lies inside JSON.")
    where = conditions(index, leg.where)
    indexed = None if leg.exact else ann_column(index.table, column.name, leg.metric)
    depth = leg.window + _TIE_MARGIN
    metric, vector = leg.metric, leg.vector
    if indexed and metric == "cosine":
        metric, vector = "ip", unit(vector)
    order = "s DESC" if metric == "ip" else "s ASC"
    if indexed:
        score = f"{_FUNCTIONS[metric]}_approximate({name(indexed)}, {literal(vector)})"
    else:
        subject = name(column.name) if column.family == "array<float>" else f"CAST({name(column.name)} AS ARRAY<FLOAT>)"
        score, order = f"{_FUNCTIONS[metric]}({subject}, {literal(vector)})", f"{order}, id"
        where += [] if column.required else [f"{name(column.name)} IS NOT NULL"]
    return Scan(
        _top(index, score, where, order, depth),
        descending=metric == "ip",
        window=leg.window,
        repeats_ids=not index.unique_ids,
        kind=leg.metric,
        beam=max(depth, leg.candidates or 0) if indexed else 0,
        factor=1.0 if metric == "ip" else -1.0,
        base=1.0 if metric == "cosine" else 0.0,
    )


def _top(index: DorisIndex, score: str, where: list[str], order: str, limit: int) -> str:
    return (
        f"SELECT {name(index.key.name)} AS id, {score} AS s FROM {index.path}{where_clause(where)} "
        f"ORDER BY {order} LIMIT {limit}"
    )
