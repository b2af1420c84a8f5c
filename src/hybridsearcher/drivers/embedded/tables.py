"""Reading and writing the tables of an index. The caller holds a transaction."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.documents import Projection
from hybridsearcher.documents.undeclared import ValueType
from hybridsearcher.drivers.embedded.layout import ENTRIES, FORMAT, FORMS, Layout
from hybridsearcher.drivers.embedded.where import condition, marks
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id

KEPT_COMMITS = 50_000
"""Derived data that is further behind than this is built again."""
CHUNK_ROWS = 2_000
_ROW = np.dtype("<i8")
_VALUES_A_STATEMENT = 1_500
_CHUNK_BYTES = 2**20
_PAGE_BYTES = 4 * 2**20


class Commit(NamedTuple):
    """One state of an index. The random token tells it from the same version of a restored or re-created one."""

    version: int
    token: int
    last_row: int


class Rows(NamedTuple):
    """The rows above `after`, up to `last`. If there are `few` they are read in turn; otherwise indexes are tried."""

    after: int
    last: int
    few: bool

    @property
    def sql(self) -> str:
        row = "row" if self.few else "+row"
        return f"{row} > {self.after:d} AND {row} <= {self.last:d}"


class Values(NamedTuple):
    """Values of one type, each with its row. With no type, these rows hold a list or an object."""

    type: ValueType | None
    are_items: bool
    rows: Sequence[int]
    values: Sequence[Any]


def new_token() -> int:
    return int.from_bytes(os.urandom(7))


class Tables:
    """One connection's view, which is replaced when another connection commits."""

    def __init__(self, connection: sqlite3.Connection, layout: Layout) -> None:
        self._sql = connection
        self.layout = layout
        self._head: Commit | None = None

    def create(self, made_folder: bool) -> None:
        for statement in self.layout.definitions():
            self._sql.execute(statement)
        self._sql.execute("INSERT INTO definition VALUES (?, ?, ?)", (self.layout.stored, new_token(), made_folder))
        self._sql.execute("INSERT INTO commits VALUES (0, ?, 0, x'')", (new_token(),))

    def head(self) -> Commit:
        """The latest commit. A transaction that writes asks only before it does, since it may yet be rolled back."""
        if self._head is None:
            latest = "SELECT version, token, last_row FROM commits ORDER BY version DESC LIMIT 1"
            self._head = Commit(*self._sql.execute(latest).fetchone())
        return self._head

    def descends_from(self, commit: Commit) -> bool:
        """Whether the log still has this commit, and so everything since."""
        return bool(self._sql.execute("SELECT 1 FROM commits WHERE version = ? AND token = ?", commit[:2]).fetchall())

    def removed_since(self, commit: Commit) -> NDArray[np.int64]:
        entries = self._sql.execute("SELECT removed FROM commits WHERE version > ?", commit[:1])
        return np.frombuffer(b"".join(removed for (removed,) in entries), _ROW)

    def size(self, known: tuple[Commit, int] | None) -> int:
        """How many documents there are. With the size at an earlier commit, only the log since then is read."""
        if known is None or not self.descends_from(known[0]):
            return int(self._sql.execute("SELECT count(*) FROM documents").fetchone()[0])
        commit, size = known
        return size + self.head().last_row - commit.last_row - len(self.removed_since(commit))

    def replace(self, ids: Sequence[Id], documents: Sequence[Document]) -> None:
        """Remove these ids, then add these documents."""
        head = self.head()
        removed = self._rows(f"id IN ({marks(len(ids))})", ids).tolist()
        if not removed and not documents:
            return
        has_entries = self.layout.format > 1
        for table in ("documents", "contents", "items", *["entries"] * has_entries) if removed else ():
            self._sql.execute(f"DELETE FROM {table} WHERE row IN ({marks(len(removed))})", removed)
        rows = range(head.last_row + 1, head.last_row + 1 + len(documents))
        for table, columns in zip(("documents", "contents"), self.layout.encode(documents), strict=True):
            self._insert(table, zip(rows, *columns, strict=True))
        self._insert("items", self.layout.items(rows, documents))
        if has_entries:
            self._insert("entries", self.layout.entries(rows, documents))
        self._commit(head, rows.stop - 1, removed)

    def add_fields(self, fields: Mapping[str, Any]) -> None:
        layout, head = Layout(self.layout.schema.extended(fields)), self.head()
        added = [path for path in layout.columns if path not in self.layout.columns]
        for statement in layout.additions(added):
            self._sql.execute(statement)
        self._sql.execute("UPDATE definition SET schema = ?", (layout.stored,))
        self._commit(head, head.last_row, [])
        if any(layout.kinds[path] in ("text", "dense", "sparse") for path in added):
            # No segment has the field, and one whose commit has left the log is built again.
            self._sql.execute("DELETE FROM commits WHERE version <= ?", (head.version,))

    def upgrade_some(self, after: int) -> int | None:
        """Give a chunk of format 1 rows their entries. Gives its last row, or None once the index has format 2."""
        for statement in ENTRIES:
            self._sql.execute(statement)
        chunk, more = self.bodies_between(after, self.head().last_row)
        rows = [row for row, _ in chunk]
        self._sql.execute("DELETE FROM entries WHERE row > ? AND row <= ?", (after, rows[-1] if rows else after))
        self._insert("entries", self._entries_of(chunk))
        if more:
            return int(rows[-1])
        self._sql.execute("DELETE FROM entries WHERE row NOT IN (SELECT row FROM documents)")
        self._sql.execute("UPDATE definition SET schema = ?", (self.layout.stored,))
        self._sql.execute(f"PRAGMA user_version = {FORMAT}")
        return None

    def _commit(self, head: Commit, last_row: int, removed: Sequence[int]) -> None:
        self._head = None
        entry = (head.version + 1, new_token(), last_row, np.array(removed, _ROW).tobytes())
        self._sql.execute("INSERT INTO commits VALUES (?, ?, ?, ?)", entry)
        self._sql.execute("DELETE FROM commits WHERE version <= ?", (head.version + 1 - KEPT_COMMITS,))

    def _insert(self, table: str, records: Iterator[Sequence[Any]]) -> None:
        # Many rows to a statement: executemany would hand the interpreter's lock to and fro for each of them.
        for first in records:
            values = [*first, *chain.from_iterable(islice(records, _VALUES_A_STATEMENT // len(first)))]
            rows = ",".join([f"({marks(len(first))})"] * (len(values) // len(first)))
            self._sql.execute(f"INSERT OR FAIL INTO {table} VALUES {rows}", values)

    def count(self, where: Filter | None) -> int:
        test, parameters = condition(self.layout, where)
        return int(self._sql.execute(f"SELECT count(*) FROM documents WHERE {test}", parameters).fetchone()[0])

    def get(self, ids: Sequence[Id], fields: Projection, where: Filter | None) -> list[Document]:
        test, parameters = condition(self.layout, where, row_by_row=True)
        return self._select(fields, f"id IN ({marks(len(ids))}) AND {test}", [*ids, *parameters])

    def matching(self, where: Filter, most: int) -> list[Id]:
        """Some ids that pass, in no order."""
        test, parameters = condition(self.layout, where)
        return [key for (key,) in self._sql.execute(f"SELECT id FROM documents WHERE {test} LIMIT {most}", parameters)]

    def page(
        self, where: Filter | None, fields: Projection, after: Id | None, size: int
    ) -> tuple[list[Document], bool]:
        """Up to `size` documents or a few megabytes, in order of id, and whether more may follow.

        Few matches are found through the filter's indexes, and many by walking the ids.
        """
        test, parameters = condition(self.layout, where, row_by_row=True)
        if where is not None and len(few := self.matching(where, size + 1)) <= size:
            test, parameters = f"id IN ({marks(len(few))})", list(few)
        if after is not None:
            test, parameters = f"id > ? AND {test}", [after, *parameters]
        clauses = f"{test} ORDER BY id LIMIT {size}"
        if fields.include == ():
            ids = self._select(fields, clauses, parameters)
            return ids, len(ids) == size
        vectors, records, room = self.layout.wanted_vectors(fields), [], _PAGE_BYTES
        with closing(self._contents(vectors, clauses, parameters)) as found:
            for record in found:
                records.append(record)
                if (room := room - sum(map(len, filter(None, record)))) <= 0:
                    break
        return self.layout.decode(records, vectors), room <= 0 or len(records) == size

    def _select(self, fields: Projection, clauses: str, parameters: Sequence[Any]) -> list[Document]:
        if fields.include == ():
            return [
                {"id": key} for (key,) in self._sql.execute(f"SELECT id FROM documents WHERE {clauses}", parameters)
            ]
        vectors = self.layout.wanted_vectors(fields)
        return self.layout.decode(self._contents(vectors, clauses, parameters).fetchall(), vectors)

    def _contents(self, vectors: Sequence[str], clauses: str, parameters: Sequence[Any]) -> sqlite3.Cursor:
        joined = "documents CROSS JOIN contents USING (row)"
        return self._sql.execute(f"SELECT body{self.layout.listed(vectors)} FROM {joined} WHERE {clauses}", parameters)

    def passing(self, where: Filter, rows: Rows) -> NDArray[np.int64]:
        test, parameters = condition(self.layout, where, row_by_row=rows.few)
        return self._rows(f"{test} AND {rows.sql}", parameters)

    def values(self, path: str, rows: Rows) -> list[Values]:
        """All that filters can see of a field, or of an undeclared key."""
        kind = self.layout.schema.id_type.__name__ if path == "id" else self.layout.kinds.get(path)
        if kind is None:
            return self._entries(path, rows)
        name, within = self.layout.columns.get(path, "id"), rows._replace(few=True).sql
        found = self._pairs(f"SELECT row, {name} FROM documents WHERE {within} AND +{name} IS NOT NULL")
        if kind == "list[str]":
            items = self._pairs(f"SELECT row, value FROM items WHERE {within} AND +field = '{name}'")
            return [Values(None, False, *found), Values("str", True, *items)]
        if kind.startswith("list"):
            return [Values(None, False, *found), *self._entries(path, rows)]
        return [Values("str" if kind == "str" else "bool" if kind == "bool" else "number", False, *found)]

    def _entries(self, path: str, rows: Rows) -> list[Values]:
        if self.layout.format > 1:
            select = f"SELECT row, form, value FROM entries WHERE {'+' * rows.few}path = ? AND {rows.sql}"
            records = self._sql.execute(select, (path,)).fetchall()
        else:
            records, after, more = [], rows.after, True
            while more:
                chunk, more = self.bodies_between(after, rows.last)
                records += [(row, *rest) for row, key, *rest in self._entries_of(chunk) if key == path]
                after = chunk[-1][0] if chunk else after
        found = []
        for form, group in groupby(sorted(records, key=itemgetter(1)), itemgetter(1)):
            alike = list(group)
            found.append(Values(*FORMS[form], list(map(itemgetter(0), alike)), list(map(itemgetter(2), alike))))
        return found

    def _entries_of(self, chunk: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, str, int, Any]]:
        return self.layout.entries([row for row, _ in chunk], self.layout.decode([one[1:] for one in chunk], []))

    def _pairs(self, select: str) -> tuple[list[int], list[Any]]:
        flat = list(chain.from_iterable(self._sql.execute(select)))
        return flat[::2], flat[1::2]

    def _rows(self, clauses: str, parameters: Sequence[Any]) -> NDArray[np.int64]:
        (rows,) = self._sql.execute(f"SELECT group_concat(row) FROM documents WHERE {clauses}", parameters).fetchone()
        return np.fromstring(rows or "", np.int64, sep=",")

    def count_between(self, after: int, last: int) -> int:
        counted = self._sql.execute("SELECT count(*) FROM documents WHERE row > ? AND row <= ?", (after, last))
        return int(counted.fetchone()[0])

    def contents_between(self, after: int, last: int) -> tuple[list[tuple[Any, ...]], bool]:
        """The first chunk of a range's records (the row, the body and each vector), and whether more follow."""
        return self._chunk("*", after, last)

    def bodies_between(self, after: int, last: int) -> tuple[list[tuple[Any, ...]], bool]:
        """The same without the vectors."""
        return self._chunk("row, body", after, last)

    def _chunk(self, columns: str, after: int, last: int) -> tuple[list[tuple[Any, ...]], bool]:
        chunk: list[tuple[Any, ...]] = []
        size = 0
        select = f"SELECT {columns} FROM contents WHERE row > ? AND row <= ?"
        with closing(self._sql.execute(select, (after, last))) as records:
            for record in records:
                if len(chunk) == CHUNK_ROWS or size > _CHUNK_BYTES:
                    return chunk, True
                chunk.append(record)
                size += len(record[1])
        return chunk, False
