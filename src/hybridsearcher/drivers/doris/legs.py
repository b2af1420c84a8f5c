"""Each kind of leg as a scan of the table.

Doris allows `score()`, and uses an ANN index, in only one shape: one table, a WHERE, a single sort key and a LIMIT.
"""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.analysis.analyzer import in_ascii
from hybridsearcher.analysis.terms import Clause, Phrase
from hybridsearcher.drivers.doris import legacy
from hybridsearcher.drivers.doris.filters import conditions
from hybridsearcher.drivers.doris.index import DorisIndex, ann_column
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.rows import unit
from hybridsearcher.drivers.doris.schema import presence_column, words_column
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, TextLeg
from hybridsearcher.drivers.sql import Scan, any_of, where_clause
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown

# An index scan takes one sort key and so cuts ties anywhere. Reading past the window lets the ranking cut them by id.
_TIE_MARGIN = 100
_EVERY_ROW = 2**31 - 1
_FUNCTIONS = {"l2": "l2_distance", "ip": "inner_product", "cosine": "cosine_distance"}


def scan_of(index: DorisIndex, leg: EngineLeg) -> Scan:
    if leg.options:
        raise InvalidInputError(f"A leg takes no engine_options for Doris, unlike {shown(dict(leg.options))}.")
    if isinstance(leg, TextLeg):
        return _text(index, leg, leg.window + _TIE_MARGIN)
    assert isinstance(leg, DenseLeg)
    return _dense(index, leg)


def hint(scans: Sequence[Scan]) -> str:
    # A parallel scan splits a tablet, and each part would compute BM25 from its own statistics.
    beam = max(scan.beam for scan in scans)
    return f"/*+ SET_VAR(enable_parallel_scan=false{f', hnsw_ef_search={beam}' if beam else ''}) */ "


def matching(index: DorisIndex, leg: TextLeg) -> list[str]:
    """What a row must meet for the leg to find it at any depth."""
    if leg.min_score is None:
        return [any_of(list(_matches(index, leg).values())), *_constraints(index, leg)]
    scan = _text(index, leg, _EVERY_ROW)
    # The rank keeps the test of the score out of the scan, where Doris refuses it.
    ranked = f"SELECT {hint([scan])}id, s, ROW_NUMBER() OVER (ORDER BY s) AS r FROM ({scan.sql}) scored"
    good = f"IF(r > 0, {literal(scan.factor)} * s, NULL) >= {literal(float(leg.min_score))}"
    return [f"{name(index.key.name)} IN (SELECT id FROM ({ranked}) ranked WHERE {good})"]


def _text(index: DorisIndex, leg: TextLeg, depth: int) -> Scan:
    matches, where = _matches(index, leg), _constraints(index, leg)
    if not index.table.merge_on_write:
        # Otherwise the index cuts its top N before DELETE predicates apply. A test that no index answers prevents it.
        where.append(f"crc32(CAST({name(index.key.name)} AS STRING)) >= 0")
    boosts = [float(leg.boosts[path]) for path in matches]
    if len(boosts) == 1 or (len(set(boosts)) == 1 and leg.combine == "sum"):
        sql = _top(index, "score()", [any_of(list(matches.values())), *where], "s DESC", depth)
        return Scan(sql, True, leg.window, not index.unique_ids, factor=boosts[0])
    # Doris has no boosts, so each field is scored apart. A document's share may lie at any depth of each list.
    scans = (_top(index, "score()", [match, *where], "s DESC", _EVERY_ROW) for match in matches.values())
    parts = " UNION ALL ".join(f"SELECT {n} AS part, id, s FROM ({sql}) f{n}" for n, sql in enumerate(scans))
    shares = [f"COALESCE({literal(w)} * MAX(CASE WHEN part = {n} THEN s END), 0)" for n, w in enumerate(boosts)]
    score = " + ".join(shares) if leg.combine == "sum" else f"GREATEST({', '.join(shares)})"
    return Scan(f"SELECT id, {score} AS s FROM ({parts}) parts GROUP BY id", True, leg.window, repeats_ids=False)


def _matches(index: DorisIndex, leg: TextLeg) -> dict[str, str]:
    """By path, the test that also scores."""
    matches = {path: _engine_match(index, leg, path) for path in leg.engine_fields}
    for path, counts in leg.terms.counts.items() if leg.terms else ():
        terms = in_ascii(" ".join(term for term, count in counts.items() for _ in range(count)))
        matches[path] = f"{_words(index, path)} MATCH_ANY {literal(terms)}"
    return matches


def _constraints(index: DorisIndex, leg: TextLeg) -> list[str]:
    where = conditions(index, leg.where)
    if leg.terms:
        tests = [any_of([_has(index, clause) for clause in clauses]) for clauses in leg.terms.required]
        tests += [f"NOT {_has(index, phrase)}" for phrase in leg.terms.excluded]
        if tests:  # They are about our terms, and a document that the engine's own fields find is not held to them.
            where.append(
                any_of([" AND ".join(tests), *(_engine_match(index, leg, path) for path in leg.engine_fields)])
            )
    return where


def _has(index: DorisIndex, clause: Clause) -> str:
    """MATCH_PHRASE would add to the score."""
    assert isinstance(clause, Phrase)
    terms = literal(f" {in_ascii(' '.join(clause.terms))} ")
    return f"(instr(concat(' ', COALESCE({_words(index, clause.path)}, ''), ' '), {terms}) > 0)"


def _words(index: DorisIndex, path: str) -> str:
    return name(words_column(index.columns[path].name))


def _engine_match(index: DorisIndex, leg: TextLeg, path: str) -> str:
    column, text = index.columns[path].name if path in index.columns else None, leg.text
    if column and path in index.languages:
        column, text = legacy.terms_column(column), legacy.terms(index.languages[path], text, query=True)
    # With no positions in the index, rows would match and all score 0.
    if not column or index.table.text_indexes.get(column, {}).get("support_phrase") != "true":
        raise UnsupportedError(
            f'Doris can rank by {shown(path)} only if its inverted index has a parser and "support_phrase"="true".'
        )
    return f"{name(column)} MATCH_{leg.match.upper()} {literal(text)}"


def _dense(index: DorisIndex, leg: DenseLeg) -> Scan:
    if (column := index.columns.get(leg.path)) is None:
        raise UnsupportedError(f"Doris cannot search the vector {shown(leg.path)}, which lies inside JSON.")
    where = conditions(index, leg.where)
    indexed = None if leg.exact else ann_column(index.table, column.name)
    depth = leg.window + _TIE_MARGIN
    metric, vector = leg.metric, leg.vector
    if indexed and metric == "cosine":
        metric, vector = "ip", unit(vector)
    order = "s DESC" if metric == "ip" else "s ASC"
    if indexed:
        score = f"{_FUNCTIONS[metric]}_approximate({name(indexed)}, {literal(vector)})"
        where += [] if column.required else [f"{name(presence_column(column.name))} = TRUE"]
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
