"""Scores from the postings: BM25 as Lucene computes it, and the inner product of sparse vectors.

Each query here gives rows of (doc, s).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from hybridsearcher.drivers import SPELLING, Clause, Fuzzy, Phrase, SparseLeg, TermQuery, TextLeg, sql
from hybridsearcher.drivers.postgresql.filters import conditions
from hybridsearcher.drivers.postgresql.index import PostgresIndex
from hybridsearcher.drivers.postgresql.layout import terms_column
from hybridsearcher.drivers.postgresql.postings import NUMBER
from hybridsearcher.drivers.postgresql.statements import Parameters, name

_K1, _B = 1.2, 0.75
_SCORE = f"q.top * p.weight / (p.weight + {_K1 * (1 - _B):.1f}::float8 + q.slope * p.length)"
# The common terms together can score at most this share of all, and each has this many postings for a wanted hit.
_COMMON_SHARE, _COMMON_PER_HIT = 0.07, 15
_HOLDS = "weight > 0"
"""Whether a posting is of its term, and not only of a spelling with the same letters."""


def sparse_scores(index: PostgresIndex, leg: SparseLeg, bind: Parameters) -> str:
    rows = [(str(dimension), float(weight)) for dimension, weight in leg.weights.items()]
    allowed = _allowed(index, conditions(index, leg.where, bind))
    return (
        f"SELECT doc, sum(q.factor * p.weight) AS s FROM {_table(bind, rows, 'q', term='text', factor='float8')}, "
        f"{_postings(index, str(index.numbers[leg.path]), 'TRUE')}{sql.where_clause(allowed)} GROUP BY doc"
    )


class Bm25:
    """One leg's terms."""

    def __init__(self, index: PostgresIndex, leg: TextLeg, terms: TermQuery, bind: Parameters) -> None:
        self._index, self._leg, self._terms, self._bind = index, leg, terms, bind
        clauses = [clause for any_of in terms.required for clause in any_of]
        clauses += [clause for bonuses in terms.bonuses.values() for bonus in bonuses for clause in bonus.any_of]
        self._fuzzy = list(dict.fromkeys(clause for clause in clauses if isinstance(clause, Fuzzy)))

    def scores(self, depth: int | None) -> str:
        """Of every match, or of at least the best `depth` and those that tie with them."""
        parts = [f"q AS MATERIALIZED ({self._weights(depth or 0)})"]
        parts += [f"near AS MATERIALIZED ({self._near()})"] if self._fuzzy else []
        tests = self._constraints()
        allowed = _allowed(self._index, tests)
        if tests and (self._terms.required or self._terms.bonuses):  # These tests are costly, so they run once.
            parts.append(f"allowed AS MATERIALIZED ({_passing(self._index, tests)})")
            allowed = ["doc IN (TABLE allowed)"]
        each = f"SELECT doc, q.field, {_SCORE} AS s FROM q, {_postings(self._index)}"
        if depth and self._leg.combine == "sum" and not self._terms.bonuses:
            return f"WITH {', '.join(parts)}, {self._pruned(each, allowed, depth)}"
        each = " UNION ALL ".join([each, *self._bonuses()])
        by_field = f"SELECT doc, sum(s) AS s FROM ({each}) hits{sql.where_clause(allowed)} GROUP BY doc"
        if self._leg.combine == "best":
            by_field = f"SELECT doc, max(s) AS s FROM ({by_field}, field) fields GROUP BY doc"
        return f"WITH {', '.join(parts)} {by_field}"

    def _pruned(self, each: str, allowed: list[str], depth: int) -> str:
        """Common terms have most of the postings and add little, so they are looked up only where they can matter.

        The rare terms' best documents, scored in full, set a bar. If the common terms together cannot reach it, the
        documents that could are those whose rare terms come within that much of it. Otherwise everything is read.
        """

        def completed(chosen: str) -> str:
            among = f"{_HOLDS} AND doc = ANY(ARRAY(SELECT doc FROM {chosen} ORDER BY doc))"
            postings = _postings(self._index, test=among)
            rest = f"SELECT doc, {_SCORE} FROM q, {postings} WHERE common"
            return f"SELECT doc, sum(s) AS s FROM (TABLE {chosen} UNION ALL {rest}) hits GROUP BY doc"

        rare, common = (sql.where_clause([test, *allowed]) for test in ("NOT common", "common"))
        return f"""rare AS MATERIALIZED (SELECT doc, sum(s) AS s FROM ({each}{rare}) hits GROUP BY doc),
leaders AS MATERIALIZED (SELECT * FROM rare ORDER BY s DESC LIMIT {depth}),
bar AS MATERIALIZED (
  SELECT CASE WHEN count(*) = {depth} THEN min(s) * 0.999999 ELSE 0 END
    - (SELECT coalesce(sum(top), 0) FROM q WHERE common) AS low FROM ({completed("leaders")}) whole),
contenders AS MATERIALIZED (SELECT * FROM rare WHERE s >= (TABLE bar))
SELECT * FROM ({completed("contenders")}) whole WHERE (TABLE bar) > 0
UNION ALL SELECT doc, sum(s) FROM (SELECT doc, s FROM ({each}{common}) hits UNION ALL TABLE rare) hits
  WHERE (TABLE bar) <= 0 GROUP BY doc"""

    def _weights(self, depth: int) -> str:
        """Each term that some document has, with the most that it can score."""
        rows = [
            (self._index.numbers[path], term, count * float(self._leg.boosts[path]))
            for path, counts in self._terms.counts.items()
            for term, count in counts.items()
        ]
        counts = self._index.companions.counts
        return f"""SELECT *, found > {_COMMON_PER_HIT * depth}
  AND sum(top) OVER (ORDER BY top ROWS UNBOUNDED PRECEDING) <= {_COMMON_SHARE} * sum(top) OVER () AS common
FROM (SELECT field, term, found, factor * {_K1 + 1:.1f} * ln(1 + (total - found + 0.5) / (found + 0.5)) AS top,
  {_K1 * _B:.1f} * total / size AS slope
  FROM {_table(self._bind, rows, "q", field="int2", term="text", factor="float8")},
  LATERAL (SELECT sum(documents)::float8 AS found FROM {counts} WHERE term = q.term AND field = q.field) term_count,
  LATERAL (SELECT sum(documents)::float8 AS total, sum(length)::float8 AS size FROM {counts}
    WHERE term = '' AND field = q.field) field_count
WHERE found > 0) terms"""

    def _near(self) -> str:
        """Rows of (clause, doc) for the fuzzy clauses. Cheap tests of length and letters come before the distance."""
        rows = [
            (at, self._index.numbers[path], term.startswith(SPELLING), edits, *map(_unmarked, (term, term[:fixed])))
            for at, (path, term, edits, fixed) in enumerate(self._fuzzy)
        ]
        types = {"clause": "int", "field": "int2", "marked": "bool", "edits": "int", "word": "text", "start": "text"}
        companions = self._index.companions
        return f"""SELECT clause, doc FROM (
  SELECT clause, field, marked, term FROM {_table(self._bind, rows, "f", **types)},
    LATERAL (SELECT DISTINCT term FROM {companions.counts} c
      WHERE c.field = f.field AND term > start COLLATE "C" AND term < start || chr(1114111) COLLATE "C"
        AND (spelt <> 0 OR NOT marked) AND abs(length(term) - length(word)) <= edits
        AND length(translate(term, word, '')) <= edits
        AND length(translate(word, term, '')) <= edits AND {companions.distance}(term, word COLLATE "C") <= edits) terms
  OFFSET 0) q, {_postings(self._index, test="(spelt OR NOT q.marked)")}"""

    def _bonuses(self) -> list[str]:
        bonuses = [(path, bonus) for path, some in self._terms.bonuses.items() for bonus in some]
        return [
            f"SELECT doc, {self._index.numbers[path]}::int2, {self._bind.number(bonus.score * self._leg.boosts[path])} "
            f"FROM ({' UNION '.join(map(self._documents, bonus.any_of))}) found GROUP BY doc"
            for path, bonus in bonuses
        ]

    def _documents(self, clause: Clause) -> str:
        if isinstance(clause, Fuzzy):
            return f"SELECT doc FROM near WHERE clause = {self._fuzzy.index(clause)}"
        first = (
            f"SELECT doc FROM {self._index.companions.postings} WHERE {_HOLDS} "
            f"AND term = {self._bind(clause.terms[0], 'text')} AND field = {self._index.numbers[clause.path]}"
        )
        return first if len(clause.terms) == 1 else f"{first} AND doc IN ({_passing(self._index, [self._has(clause)])})"

    def _constraints(self) -> list[str]:
        terms = self._terms
        tests = conditions(self._index, self._leg.where, self._bind)
        if plain := [any_of for any_of in terms.required if all(isinstance(clause, Phrase) for clause in any_of)]:
            tests.append(f"t.{NUMBER} = ANY(ARRAY({self._candidates(plain)}))")
        tests += [sql.any_of([self._has(clause) for clause in any_of]) for any_of in terms.required]
        return tests + [f"NOT {self._has(phrase)}" for phrase in terms.excluded]

    def _candidates(self, required: Sequence[Sequence[Any]]) -> str:
        """The documents with the rarest term of a phrase, for the requirement that makes these fewest."""
        rows = [
            (entry, at, self._index.numbers[phrase.path], term)
            for entry, any_of in enumerate(required)
            for at, phrase in enumerate(any_of)
            for term in phrase.terms
        ]
        return f"""WITH rarest AS (
  SELECT DISTINCT ON (entry, phrase) *, (SELECT coalesce(sum(documents), 0) FROM {self._index.companions.counts}
    WHERE term = r.term AND field = r.field) AS found
  FROM {_table(self._bind, rows, "r", entry="int", phrase="int", field="int2", term="text")}
  ORDER BY entry, phrase, found)
SELECT doc FROM rarest q, {_postings(self._index)}
WHERE entry = (SELECT entry FROM rarest GROUP BY entry ORDER BY sum(found) LIMIT 1)"""

    def _has(self, clause: Clause) -> str:
        if isinstance(clause, Fuzzy):
            return f"(t.{NUMBER} IN ({self._documents(clause)})) IS TRUE"
        column = name(terms_column(self._index.columns[clause.path].name))
        return f"coalesce(strpos(t.{column}, {self._bind(' '.join(['', *clause.terms, '']), 'text')}) > 0, FALSE)"


def _unmarked(term: str) -> str:
    return term.removeprefix(SPELLING)


def _allowed(index: PostgresIndex, tests: list[str]) -> list[str]:
    return [f"doc IN ({_passing(index, tests)})"] if tests else []


def _passing(index: PostgresIndex, tests: list[str]) -> str:
    return f"SELECT t.{NUMBER} FROM {index.source}{sql.where_clause(tests)}"


def _postings(index: PostgresIndex, field: str = "q.field", test: str = _HOLDS) -> str:
    """SQL for the postings of `q.term`. OFFSET keeps it an index lookup per term, whatever the statistics say."""
    return (
        f"LATERAL (SELECT doc, weight, length FROM {index.companions.postings} "
        f"WHERE term = q.term AND field = {field} AND {test} OFFSET 0) p"
    )


def _table(bind: Parameters, rows: Iterable[Sequence[Any]], alias: str, **types: str) -> str:
    columns = zip(zip(*rows, strict=True), types.values(), strict=True)
    arrays = ", ".join(bind(list(values), f"{type_}[]") for values, type_ in columns)
    return f"unnest({arrays}) {alias} ({', '.join(types)})"
