"""The inverted index of a table of ours: two tables beside it, which its triggers keep in step.

`postings` has a row for each term of each document, and for each dimension of a sparse vector. A writer holds the
document's row lock, so no other touches those. `counts` has the number of documents with each term, and under the
empty term a field's totals. A term's count is the sum of its rows: a writer folds in those that nobody has locked and
adds its own, so writers never wait for each other, and every snapshot has exact statistics.

Half the terms of a stemmed field are spellings, which only typos use, and many are their own stem. So a spelling has no
row of its own: it sets `spelt` in that of the term with the same letters, whose weight is 0 if the document lacks it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from hybridsearcher.drivers import SPELLING
from hybridsearcher.drivers.postgresql.catalog import Table
from hybridsearcher.drivers.postgresql.statements import literal, name

NUMBER = "_hs_number"
"""The column that gives each document a short key for its postings."""

# Lucene keeps a length in one byte: of what exceeds 24, the four highest bits.
_ROUNDED = """CASE WHEN size < 40 THEN size
  ELSE 24 + ((size - 24) & (-1 << (length(ltrim((size - 24)::bit(32)::text, '0')) - 4))) END"""
_DISTANCE = """
DECLARE
  width int := length(b);
  before int[]; above int[] := ARRAY(SELECT generate_series(0, width)); here int[];
BEGIN
  FOR i IN 1..length(a) LOOP
    here := ARRAY[i];
    FOR j IN 1..width LOOP
      here[j + 1] := least(above[j + 1] + 1, here[j] + 1, above[j] + (substr(a, i, 1) <> substr(b, j, 1))::int);
      IF i > 1 AND j > 1 AND substr(a, i - 1, 2) = reverse(substr(b, j - 1, 2)) THEN
        here[j + 1] := least(here[j + 1], before[j - 1] + 1);
      END IF;
    END LOOP;
    before := above;
    above := here;
  END LOOP;
  RETURN above[width + 1];
END"""


@dataclass(frozen=True)
class Companions:
    """The quoted names of what belongs to one table. They hold a token, so the table itself may be renamed."""

    postings: str
    counts: str
    trigger: str
    distance: str
    jitter: str

    @classmethod
    def of(cls, table: Table, token: str) -> Companions:
        return cls(
            *(table.beside(f"_hs_{token}_{part}") for part in ("postings", "counts", "trigger", "distance", "jitter"))
        )

    def create(self, path: str, texts: Mapping[int, str], sparse: Mapping[int, str]) -> list[str]:
        events = {
            "INSERT": "REFERENCING NEW TABLE AS new_rows",
            "UPDATE": "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows",
            "DELETE": "REFERENCING OLD TABLE AS old_rows",
            "TRUNCATE": "",
        }
        # Postings are read from the index alone once autovacuum has seen their pages, so it comes early.
        eager = "autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.05"
        term = 'field smallint, term text COLLATE "C"'
        return [
            f"CREATE TABLE {self.postings} (doc bigint, weight real, length int, spelt bool, {term}, "
            f"PRIMARY KEY (term, field, doc) INCLUDE (weight, length, spelt)) WITH ({eager})",
            f"CREATE TABLE {self.counts} (documents bigint, length bigint, spelt bigint, {term})",
            f"CREATE INDEX ON {self.counts} (term, field)",
            f"ALTER TABLE {self.counts} REPLICA IDENTITY FULL",  # Or a publication of all tables would stop writes.
            f"CREATE FUNCTION {self.distance}(a text, b text) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT COST 5000 "
            f"AS {literal(_DISTANCE)}",
            self.define_trigger(texts, sparse),
            *(
                f"CREATE TRIGGER _hs_{event.lower()} AFTER {event} ON {path} {rows} EXECUTE FUNCTION {self.trigger}()"
                for event, rows in events.items()
            ),
        ]

    def drop(self) -> list[str]:
        return [
            f"DROP TABLE IF EXISTS {self.postings}, {self.counts}",
            f"DROP FUNCTION IF EXISTS {self.trigger}, {self.distance}, {self.jitter}",
        ]

    def define_trigger(self, texts: Mapping[int, str], sparse: Mapping[int, str]) -> str:
        """`texts` and `sparse` have the columns to index, by their field's number."""

        def apply(rows: str, unless: str | None, sign: int) -> str:
            steps = [self._index_texts(_values(texts, rows, unless), sign)] if texts else []
            steps += [self._index_sparse(_values(sparse, rows, unless), sign)] if sparse else []
            return "".join(f"{step};\n" for step in steps)

        body = (
            f"BEGIN\nIF TG_OP = 'INSERT' THEN\n{apply('new_rows', None, 1)}"
            f"ELSIF TG_OP = 'DELETE' THEN\n{apply('old_rows', None, -1)}"
            f"ELSIF TG_OP = 'UPDATE' THEN\n{apply('old_rows', 'new_rows', -1)}{apply('new_rows', 'old_rows', 1)}"
            f"ELSE\nTRUNCATE {self.postings}, {self.counts};\nEND IF;\nRETURN NULL;\nEND"
        )
        # A session keeps these plans, so they must not suit only the small tables of its first write.
        plans = " ".join(f"SET {off} = off" for off in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"))
        return (
            f"CREATE OR REPLACE FUNCTION {self.trigger}() RETURNS trigger LANGUAGE plpgsql {plans} "
            f"SET work_mem = '64MB' AS {literal(body)}"
        )

    def _index_texts(self, values: str, sign: int) -> str:
        return f"""WITH texts AS MATERIALIZED (
  SELECT doc, field, terms, cardinality(terms) AS size
  FROM (SELECT doc, field, string_to_array(btrim(value), ' ') AS terms FROM ({values}) v OFFSET 0) split
  WHERE cardinality(terms) > 0),
found AS MATERIALIZED (
  SELECT doc, weight::real, length, spelt, field, term
  FROM (SELECT *, {_ROUNDED} AS length FROM texts OFFSET 0) sized, LATERAL (
    SELECT CASE WHEN marked THEN substr(given, 2) ELSE given END COLLATE "C" AS term,
      count(*) FILTER (WHERE NOT marked) AS weight, bool_or(marked) AS spelt
    FROM (SELECT given, ascii(given) = {ord(SPELLING)} AS marked FROM (SELECT unnest(terms) AS given) spread) each_term
    GROUP BY 1) counted),
stored AS ({self._store(sign)}),
changes AS MATERIALIZED (
  SELECT {sign} * count(*) FILTER (WHERE weight > 0) AS documents, 0 AS length,
    {sign} * count(*) FILTER (WHERE spelt) AS spelt, field, term FROM found GROUP BY field, term
  UNION ALL SELECT {sign} * count(*), {sign} * sum(size), 0, field, '' FROM texts GROUP BY field),
earlier AS (
  DELETE FROM {self.counts} WHERE ctid = ANY(ARRAY(
    SELECT free.ctid FROM changes, LATERAL (
      SELECT c.ctid FROM {self.counts} c WHERE c.term = changes.term AND c.field = changes.field
      FOR UPDATE SKIP LOCKED) free))
  RETURNING *)
INSERT INTO {self.counts} SELECT sum(documents), sum(length), sum(spelt), field, term
FROM (TABLE changes UNION ALL TABLE earlier) every GROUP BY field, term
HAVING sum(documents) <> 0 OR sum(length) <> 0 OR sum(spelt) <> 0"""

    def _index_sparse(self, values: str, sign: int) -> str:
        return (
            'WITH found AS (SELECT doc, e.value::real AS weight, 0 AS length, FALSE, field, e.key COLLATE "C" AS term '
            f"FROM ({values}) v, jsonb_each_text(v.value::jsonb) e)\n{self._store(sign)}"
        )

    def _store(self, sign: int) -> str:
        if sign > 0:  # In the index's order, so that a term's postings share pages.
            return f"INSERT INTO {self.postings} SELECT * FROM found ORDER BY term, field, doc"
        return (
            f"DELETE FROM {self.postings} WHERE ctid = ANY(ARRAY(SELECT (SELECT p.ctid FROM {self.postings} p "
            "WHERE (p.term, p.field, p.doc) = (found.term, found.field, found.doc)) FROM found))"
        )


def _values(columns: Mapping[int, str], rows: str, unless: str | None) -> str:
    """Each (doc, field, value) of these rows that the others do not have too."""
    pairs = ", ".join(f'({number}::smallint, r.{name(c)}::text COLLATE "C")' for number, c in columns.items())
    each = f"SELECT r.{NUMBER} AS doc, f.field, f.value FROM {{}} r, LATERAL (VALUES {pairs}) f (field, value)"
    return " EXCEPT ".join(each.replace("{}", source, 1) for source in (rows, unless) if source)
