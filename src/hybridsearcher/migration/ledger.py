"""Sets of ids, kept in SQLite so that memory stays flat however large the index is."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import orjson

from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.schema import Id

_FORMAT = 2
_PAGE = 2_000
# The columns have no type, so 7 and "7" stay apart.
_TABLES = """
CREATE TABLE IF NOT EXISTS claims (target PRIMARY KEY, source) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS present (target PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS suspects (target PRIMARY KEY, source) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS holders (field, target, source);
CREATE TABLE IF NOT EXISTS rejected (source PRIMARY KEY, reason, line);
CREATE TABLE IF NOT EXISTS sent (source PRIMARY KEY, target, batch, digest) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS owner (token);
"""


class Ledger:
    """With no path it is temporary. With one, it is locked against a second process while it is open."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        try:
            if path is not None and not path.exists():
                path.touch(0o600)  # It holds rejected documents.
            self._db = sqlite3.connect(path or "", timeout=0, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise InvalidInputError(f"Cannot write {path}: {error}.") from error
        try:
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            if (version := self._one("PRAGMA user_version")) > _FORMAT:
                raise UnsupportedError(f"{path} has format {version}; this release reads {_FORMAT}.")
            self._db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {_FORMAT}; COMMIT")
        except BaseException as error:
            self._db.close()
            if not isinstance(error, sqlite3.Error):
                raise
            cause = "another copy is running with it" if error.sqlite_errorname == "SQLITE_BUSY" else error
            raise InvalidInputError(f"Cannot use {path}: {cause}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        keep = self._one("SELECT count(*) FROM owner")
        self._db.close()
        if self._path is not None and not keep:
            self._path.unlink(missing_ok=True)

    def commit(self) -> None:
        if self._path is not None:
            self._db.commit()

    def belongs_to(self, token: str) -> bool:
        return bool(self._one("SELECT count(*) FROM owner WHERE token = ?", token))

    def reset(self, token: str | None) -> None:
        """Empty it for a new copy. With no token, the file goes when it is closed."""
        for table in ("owner", "claims", "present", "suspects", "holders", "rejected", "sent"):
            self._db.execute(f"DELETE FROM {table}")
        if token is not None:
            self._db.execute("INSERT INTO owner VALUES (?)", (token,))
        self.commit()

    def claim(self, batch: Sequence[Converted]) -> None:
        """Give each target id to the first source document that asks. A later one gets a `problem`."""
        asking = [item for item in batch if item.problem is None]
        pairs = [(item.target_id, item.source_id) for item in asking]
        if self._db.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?)", pairs).rowcount == len(pairs):
            return
        for item in asking:
            if (first := self._one("SELECT source FROM claims WHERE target = ?", item.target_id)) != item.source_id:
                item.problem = f"The transform gives it the id {shown(item.target_id)}, as it does {shown(first)}."

    def claim_own(self, ids: Iterable[Id]) -> None:
        """`claim`, for documents that keep their ids."""
        self._db.executemany("INSERT OR IGNORE INTO claims VALUES (?1, ?1)", zip(ids))

    def add_present(self, target_ids: Iterable[Id]) -> int:
        """Gives how many were new."""
        return self._db.executemany("INSERT OR IGNORE INTO present VALUES (?)", zip(target_ids)).rowcount

    def any_present(self, target_ids: Iterable[Id]) -> bool:
        return any(self._one("SELECT count(*) FROM present WHERE target = ?", key) for key in target_ids)

    def claimants(self, target_ids: Iterable[Id]) -> dict[Id, Id | None]:
        """The source id that each target id was given to, if any."""
        return {key: self._one("SELECT max(source) FROM claims WHERE target = ?", key) for key in target_ids}

    def release(self, target_ids: Iterable[Id]) -> None:
        self._db.executemany("DELETE FROM claims WHERE target = ?", zip(target_ids))

    def has_unclaimed(self) -> bool:
        return bool(self._one("SELECT EXISTS (SELECT 1 FROM present WHERE target NOT IN (SELECT target FROM claims))"))

    def has_common(self) -> bool:
        return bool(self._one("SELECT EXISTS (SELECT 1 FROM present JOIN claims USING (target))"))

    def suspect(self, pairs: Iterable[tuple[Id, Id]]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO suspects VALUES (?, ?)", pairs)

    def suspect_unclaimed(self, pairs: Iterable[tuple[Id, Id]]) -> None:
        unclaimed = "NOT EXISTS (SELECT 1 FROM claims WHERE target = ?1)"
        self._db.executemany(f"INSERT OR IGNORE INTO suspects SELECT ?1, ?2 WHERE {unclaimed}", pairs)

    def add_holders(self, field: str, pairs: Iterable[tuple[Id, Id]]) -> None:
        """Target and source ids of documents in which only the target has a value for this field."""
        self._db.executemany("INSERT INTO holders VALUES (?, ?, ?)", ((field, *pair) for pair in pairs))

    def suspect_holders(self, fields: Iterable[str]) -> None:
        statement = "INSERT OR IGNORE INTO suspects SELECT target, source FROM holders WHERE field = ?"
        self._db.executemany(statement, zip(fields))

    def suspects(self) -> Iterator[tuple[Id, Id | None]]:
        """Target and source ids: those suspected or claimed but absent, then (with no source) those never claimed."""
        return self._db.execute(
            """SELECT target, source FROM suspects UNION
            SELECT target, source FROM claims WHERE target NOT IN (SELECT target FROM present) UNION
            SELECT target, NULL FROM present WHERE target NOT IN (SELECT target FROM claims)"""
        )

    def record_sent(self, targets: Iterable[tuple[Id, Id | None]], batch: int) -> None:
        """Before a batch is written: its source ids, each with its target id, or with None if it is left out."""
        self._db.executemany(f"INSERT OR REPLACE INTO sent VALUES (?, ?, {batch:d}, NULL)", targets)

    def record_repaired(self, targets: Mapping[Id, Id]) -> None:
        """Before a repair writes. An earlier target id is kept, as the target may still hold a document under it."""
        update = "ON CONFLICT (source) DO UPDATE SET target = coalesce(target, excluded.target), digest = NULL"
        self._db.executemany(f"INSERT INTO sent VALUES (?, ?, NULL, NULL) {update}", targets.items())
        self.commit()

    def record_digests(self, digests: Iterable[tuple[Id, str]]) -> None:
        """Once the target has acknowledged them: which version of each source document it got."""
        self._db.executemany("UPDATE sent SET digest = ?2 WHERE source = ?1", digests)

    def has_digest(self, source_id: Id, digest: str) -> bool:
        return bool(self._one("SELECT count(*) FROM sent WHERE source = ? AND digest = ?", source_id, digest))

    def mark_unacknowledged(self, last_batch: int) -> None:
        """After an interruption: later batches may or may not have been written."""
        self._db.execute("UPDATE sent SET batch = NULL WHERE batch > ?", (last_batch,))

    def sent(self, source_ids: Sequence[Id], *, settled: bool = False) -> dict[Id, Id | None]:
        """The target id that each was last sent under. `settled` leaves out those rejected or never acknowledged."""
        condition = " AND batch NOT NULL AND source NOT IN (SELECT source FROM rejected)" if settled else ""
        places = ",".join("?" * len(source_ids))
        return dict(
            self._db.execute(f"SELECT source, target FROM sent WHERE source IN ({places}){condition}", source_ids)
        )

    def sent_count(self) -> int:
        return int(self._one("SELECT count(*) FROM sent"))

    def written_count(self) -> int:
        return int(self._one("SELECT count(target) FROM sent WHERE source NOT IN (SELECT source FROM rejected)"))

    def sent_ids(self) -> Iterator[list[Id]]:
        return self._pages("source", "sent")

    def claimed_ids(self) -> Iterator[list[Id]]:
        return self._pages("target", "claims")

    def _pages(self, key: str, table: str) -> Iterator[list[Id]]:
        """Rows may be changed between pages."""
        page = f"SELECT {key} FROM {table} {{}} ORDER BY {key} LIMIT {_PAGE}"
        rows = self._db.execute(page.format("")).fetchall()
        while rows:
            yield [row[0] for row in rows]
            rows = self._db.execute(page.format(f"WHERE {key} > ?"), rows[-1]).fetchall()

    def claimed_count(self) -> int:
        return int(self._one("SELECT count(*) FROM claims"))

    def present_count(self) -> int:
        return int(self._one("SELECT count(*) FROM present"))

    def forget(self, source_ids: Sequence[Id]) -> None:
        """These documents are gone from both sides."""
        self._db.executemany("DELETE FROM sent WHERE source = ?", zip(source_ids))
        self.forgive(source_ids)

    def reject(self, item: Converted, reason: str) -> None:
        entry = {"id": item.source_id, "reason": reason}
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        try:
            line = orjson.dumps({**entry, "document": item.document}, default=repr, option=options)
        except TypeError:  # What made the target refuse it may also be beyond JSON.
            line = orjson.dumps({**entry, "document": None})
        self._db.execute("INSERT OR REPLACE INTO rejected VALUES (?, ?, ?)", (item.source_id, reason, line))

    def forgive(self, source_ids: Iterable[Id]) -> None:
        self._db.executemany("DELETE FROM rejected WHERE source = ?", zip(source_ids))

    def rejected_count(self) -> int:
        return int(self._one("SELECT count(*) FROM rejected"))

    def rejected(self) -> Iterator[tuple[Id, str, bytes]]:
        """Source id, reason and JSON line. Rows may be changed meanwhile; each comes once."""
        last, end = 0, self._one("SELECT max(rowid) FROM rejected")
        page = "SELECT rowid, * FROM rejected WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT 100"
        while rows := self._db.execute(page, (last, end)).fetchall():
            last = rows[-1][0]
            yield from (row[1:] for row in rows)

    def _one(self, statement: str, *values: object) -> Any:
        return self._db.execute(statement, values).fetchone()[0]
