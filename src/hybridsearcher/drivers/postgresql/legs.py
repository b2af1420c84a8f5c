"""Each kind of leg as a scan, and as a condition for all that it matches."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher import DenseField, InvalidInputError, UnsupportedError
from hybridsearcher.drivers import DenseLeg, EngineLeg, MatchingLeg, SparseLeg, TextLeg, shown, sql
from hybridsearcher.drivers.postgresql import layout
from hybridsearcher.drivers.postgresql.bm25 import Bm25, sparse_scores
from hybridsearcher.drivers.postgresql.filters import conditions
from hybridsearcher.drivers.postgresql.index import PostgresIndex
from hybridsearcher.drivers.postgresql.postings import NUMBER
from hybridsearcher.drivers.postgresql.statements import Parameters, as_json

_DISTANCES = {"cosine": "<=>", "l2": "<->", "ip": "<#>"}
_LEAST_BEAM, _WIDEST_BEAM = 100, 1_000
SETTINGS = {"jit": "off", "work_mem": "64MB"}


def scan_of(index: PostgresIndex, leg: EngineLeg, bind: Parameters) -> sql.Scan:
    if leg.options:
        raise InvalidInputError(f"A leg takes no engine_options for PostgreSQL, unlike {shown(dict(leg.options))}.")
    if isinstance(leg, DenseLeg):
        return _dense(index, leg, bind)
    best = f"SELECT doc, s FROM ({_scores(index, leg, bind, leg.window)}) scores"
    if index.unique_ids:
        best += f" ORDER BY s DESC {_first(leg.window)}"
    key = f"(SELECT {index.id} FROM {index.source} WHERE t.{NUMBER} = best.doc)" if index.stored else "doc"
    scan = f"SELECT {key} AS id, s::float8 FROM ({best}) best"
    return sql.Scan(scan, True, leg.window, not index.unique_ids, leg.kind)


def settings_for(scans: Sequence[sql.Scan]) -> dict[str, str]:
    if not (beam := max(scan.beam for scan in scans)):
        return SETTINGS
    # An iterative scan goes on through the index until enough rows have passed the filter.
    return SETTINGS | {
        "hnsw.ef_search": str(min(beam, _WIDEST_BEAM)),
        "hnsw.iterative_scan": "relaxed_order",
        "ivfflat.iterative_scan": "relaxed_order",
    }


def matching(index: PostgresIndex, leg: MatchingLeg, bind: Parameters) -> str:
    """A query for the `document_key` of all that the leg finds."""
    least = [] if leg.min_score is None else [f"s >= {bind.number(leg.min_score)}"]
    return f"SELECT doc FROM ({_scores(index, leg, bind, None)}) scores{sql.where_clause(least)}"


def document_key(index: PostgresIndex) -> str:
    return f"t.{NUMBER}" if index.stored else index.id


def _scores(index: PostgresIndex, leg: MatchingLeg, bind: Parameters, depth: int | None) -> str:
    """In single precision, so that the order of a sum cannot part two equal documents."""
    if isinstance(leg, SparseLeg):  # A product of two weights can be past that range, and the cast would fail.
        rounded = "CASE WHEN abs(s) BETWEEN 1e-37 AND 1e38 THEN s::real ELSE s END"
        return f"SELECT doc, {rounded} AS s FROM ({sparse_scores(index, leg, bind)}) part"
    parts = _ts_ranks(index, leg, bind)
    if leg.terms and leg.terms.counts:
        parts.append(Bm25(index, leg, leg.terms, bind).scores(None if parts else depth))
    if len(parts) == 1:
        return f"SELECT doc, s::real FROM ({parts[0]}) part"
    return f"SELECT doc, sum(s)::real AS s FROM (({') UNION ALL ('.join(parts)})) parts GROUP BY doc"


def _ts_ranks(index: PostgresIndex, leg: TextLeg, bind: Parameters) -> list[str]:
    """The fields under PostgreSQL's own text search."""
    vectors = {}
    for path in leg.engine_fields:
        if (found := index.tsvectors.get(path)) is None:
            raise UnsupportedError(f"{shown(path)} is not a text field of this table, so it has no terms to search.")
        config, boost = bind(found.config, "regconfig"), leg.boosts[path]
        whole = found.sql and all(leg.boosts.get(source) == boost for source in found.sources)
        vectors[found.sql if whole else f"to_tsvector({config}, t.{index.columns[path].sql})"] = config, boost
    parts = []
    for vector, (config, boost) in vectors.items():
        query = f"plainto_tsquery({config}, {bind(leg.text.replace(chr(0), ' '), 'text')})"
        any_word = f"(SELECT replace({query}::text, ' & ', ' | ')::tsquery)"
        where = [f"{vector} @@ {any_word if leg.match == 'any' else query}", *conditions(index, leg.where, bind)]
        parts.append(
            f"SELECT {document_key(index)} AS doc, {bind.number(boost)} * ts_rank({vector}, {any_word}, 1) AS s "
            f"FROM {index.source}{sql.where_clause(where)}"
        )
    return parts


def _dense(index: PostgresIndex, leg: DenseLeg, bind: Parameters) -> sql.Scan:
    column, field, pgvector = index.columns[leg.path], index.schema.leaves[leg.path], index.server.pgvector
    assert isinstance(field, DenseField)
    if pgvector is None:
        raise UnsupportedError("A dense leg needs pgvector. Run in this database: CREATE EXTENSION vector;")
    type_ = f"{pgvector}.{'halfvec' if column.type == 'halfvec' else 'vector'}"
    stored, query = (
        f"t.{column.sql}::{type_}" if column.type[0] == "_" else f"t.{column.sql}",
        bind(as_json(leg.vector), type_),
    )
    operator = f"OPERATOR({pgvector}.{_DISTANCES[leg.metric]})"
    distance = f"({stored} {operator} {query})"
    rows = (
        f"FROM {index.source}{sql.where_clause([f't.{column.sql} IS NOT NULL', *conditions(index, leg.where, bind)])}"
    )
    # Adding 0 keeps the planner from the index. A vector of zeros has no cosine, which is NaN and sorts last.
    cut = f" ORDER BY s {_first(leg.window)}" if index.unique_ids else ""
    scan = f"SELECT * FROM (SELECT {index.id} AS id, {distance} + 0 AS s {rows}{cut}) exact WHERE s <> 'NaN'"
    beam = 0
    if leg.path in index.approximate and not leg.exact:
        beam, order, depth = max(leg.candidates or 0, leg.window + 20, _LEAST_BEAM), distance, leg.window
        if index.stored:  # The index's order is close to that of the scores, and the whole beam makes up for the rest.
            key = layout.indexed(column.sql, field, pgvector, index.companions, "t.")
            order = f"{key} {operator} {layout.comparable(query, field, pgvector)}"
            depth = beam - 1  # One more row is read, to see whether it ties.
        elif leg.candidates or beam > _WIDEST_BEAM:  # IVFFlat has no beam, and looks further only for more rows.
            depth = beam
        # The index gives up after a number of rows, and the window must be full if enough pass the filter.
        enough = f"(SELECT count({'*' if index.unique_ids else 'DISTINCT id'}) FROM near) >= {leg.window}"
        scan = (
            f"WITH near AS MATERIALIZED (SELECT {index.id} AS id, {distance} AS s {rows} ORDER BY {order} "
            f"{_first(depth)}) SELECT * FROM near WHERE {enough} AND s <> 'NaN' UNION ALL {scan} AND NOT {enough}"
        )
    base = 1.0 if leg.metric == "cosine" else 0.0
    return sql.Scan(scan, False, leg.window, not index.unique_ids, leg.metric, beam, factor=-1.0, base=base)


def _first(count: int) -> str:
    return f"FETCH FIRST {count:d} ROWS WITH TIES"
