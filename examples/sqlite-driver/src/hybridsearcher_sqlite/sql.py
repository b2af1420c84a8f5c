"""Filters, legs and fusion as SQL. Every value is a bound parameter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from hybridsearcher import Filter
from hybridsearcher.drivers import And, DenseLeg, EngineLeg, Not, Or, Test, TextLeg
from hybridsearcher_sqlite.table import Table, encode
from hybridsearcher_sqlite.transport import Statement

_TESTS = {
    "eq": "{} = {}",
    "lt": "{} < {}",
    "lte": "{} <= {}",
    "gt": "{} > {}",
    "gte": "{} >= {}",
    "in": "{} IN ({})",
    "contains": "has_item({}, {})",
    "startswith": "instr({}, {}) = 1",
}


class Builder:
    """Writes one statement. Its parts must be asked for in the order in which they appear."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._parameters: list[Any] = []

    def statement(self, sql: str) -> Statement:
        return sql, self._parameters

    def bind(self, *values: Any) -> str:
        self._parameters += map(encode, values)
        return ", ".join("?" * len(values))

    def where(self, node: Filter | None) -> str:
        if node is None:
            return "TRUE"
        if isinstance(node, Not):
            # SQL's NOT keeps null as null, which would lose the documents that lack the field.
            return f"({self.where(node.part)}) IS NOT TRUE"
        if isinstance(node, And | Or):
            return "(" + (" AND " if isinstance(node, And) else " OR ").join(map(self.where, node.parts)) + ")"
        assert isinstance(node, Test)
        column = "id" if node.path == "id" else self._table.columns[node.path]
        if node.op == "null":
            return f"{column} IS NULL"
        return _TESTS[node.op].format(column, self.bind(*node.value if node.op == "in" else [node.value]))

    def leg(self, leg: EngineLeg) -> str:
        """The ids and scores of one leg. The filter applies before the window does."""
        if isinstance(leg, DenseLeg):
            score = f"similarity({self.bind(leg.metric, leg.vector)}, {self._table.columns[leg.path]})"
            rows = f"SELECT id, {score} AS score FROM docs WHERE {self.where(leg.where)}"
        else:
            assert isinstance(leg, TextLeg)  # The table's limits rule out a sparse leg.
            matches = self._matches(leg)
            rows = f"SELECT id, sum(part) AS score FROM docs JOIN ({matches}) USING (place)"
            rows += f" WHERE {self.where(leg.where)} GROUP BY id"
        return f"{rows} ORDER BY score DESC, id LIMIT {self.bind(leg.window)}"

    def _matches(self, leg: TextLeg) -> str:
        # In quotes, a word such as NOT is no longer an FTS5 operator. An empty phrase matches nothing.
        words = [f'"{word}"' for word in re.findall(r"[^\W_]+", leg.text)] or ['""']
        query = (" AND " if leg.match == "all" else " OR ").join(words)
        fields = []
        for path, boost in leg.boosts.items():
            words_table = f"words_{self._table.columns[path]}"
            score = f"-bm25({words_table}) * {self.bind(boost)}"
            fields.append(f"SELECT rowid AS place, {score} AS part FROM {words_table}({self.bind(query)})")
        # The LIMIT keeps SQLite from moving bm25() into the sum, where it cannot run.
        return " UNION ALL ".join(fields) + " LIMIT -1"

    def rrf(self, legs: Sequence[EngineLeg], k: float) -> str:
        rank = "row_number() OVER (ORDER BY score DESC, id)"
        terms = " UNION ALL ".join(
            f"SELECT id, {self.bind(float(leg.weight))} / ({self.bind(k)} + {rank}) AS term FROM ({self.leg(leg)})"
            for leg in legs
        )
        return f"SELECT id, sum(term) AS fused FROM ({terms}) GROUP BY id ORDER BY fused DESC"
