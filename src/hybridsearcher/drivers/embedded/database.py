"""The SQLite file of an index: finding it, transactions, locks and errors.

It uses SQLite's rollback journal, not its write-ahead log: a load is then written once instead of twice, a reader
creates no file, and no lock is held between transactions, which is what makes a fork safe.
"""

from __future__ import annotations

import math
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TypeVar

from hybridsearcher.drivers.declared import read_stored_schema
from hybridsearcher.drivers.embedded.layout import APPLICATION_ID, FORMAT, DamagedRowError, Layout
from hybridsearcher.drivers.embedded.locks import ReadWriteLock
from hybridsearcher.drivers.embedded.tables import Commit, Tables, new_token
from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    UnsupportedError,
)

T = TypeVar("T")

FILE_NAME = "hybridsearcher.sqlite3"
_BUSY_SLICE = 0.02
_PROGRESS_STEPS = 200_000
_IDLE_CONNECTIONS = 8
_READS = ("", "BEGIN")
_SHARED_MEMORY = sqlite3.sqlite_version_info >= (3, 36)
"""Whether several connections can open one database in memory."""


class _Connection:
    """Used by one thread at a time."""

    def __init__(self, address: str, inode: tuple[int, int] | None) -> None:
        self.sql = sqlite3.connect(address, _BUSY_SLICE, isolation_level=None, check_same_thread=False, uri=True)
        self.inode = inode
        self.tables: Tables | None = None
        self.data_version = 0
        self.deadline = deadline = [math.inf]
        try:
            self.sql.execute("PRAGMA page_size = 16384")
            self.sql.execute("PRAGMA cache_size = -32768")
            self.sql.execute("PRAGMA synchronous = EXTRA")  # With less, a power cut can undo the last commit.
            self.sql.execute("PRAGMA secure_delete = FAST")
        except BaseException:
            self.sql.close()
            raise
        self.sql.set_progress_handler(lambda: time.monotonic() > deadline[0], _PROGRESS_STEPS)

    def commit(self) -> None:
        # Waiting here, instead of starting again, keeps new readers out, so they cannot starve the write.
        while True:
            try:
                return self.sql.commit()
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() >= self.deadline[0]:
                    raise


class Database:
    """Each transaction has a connection to itself, so readers run side by side. With no folder, it is in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._file = folder and str(folder / FILE_NAME)
        self._memory = f"file:/hybridsearcher-{new_token()}?vfs=memdb" if _SHARED_MEMORY else ":memory:"
        self._shared = folder is not None or _SHARED_MEMORY
        self._in_memory = False
        self._idle: list[_Connection] = []
        self._layout: tuple[tuple[Any, ...], Layout] | None = None
        self.access_lock = ReadWriteLock()
        with _forking:
            _databases.add(self)

    def latest(self, deadline: float) -> tuple[Layout, Commit]:
        """Every call starts here, so a transaction begins only if the file has changed."""
        return self._run("", lambda connection: ((tables := self._tables(connection)).layout, tables.head()), deadline)

    def read(self, work: Callable[[Tables], T], deadline: float) -> T:
        return self._run("BEGIN", lambda connection: work(self._tables(connection)), deadline)

    def write(self, work: Callable[[Tables], T], deadline: float) -> T:
        return self._run("BEGIN IMMEDIATE", lambda connection: work(self._tables(connection)), deadline)

    def alter(self, work: Callable[[Tables], T], deadline: float) -> T:
        """A write that may change the layout."""

        def run(connection: _Connection) -> T:
            tables, connection.tables = self._tables(connection), None  # `data_version` ignores our own commits.
            return work(tables)

        return self._run("BEGIN IMMEDIATE", run, deadline)

    def create(self, layout: Layout, deadline: float) -> bool:
        made_folder = self.folder is not None and not os.path.lexists(self.folder)

        def work(connection: _Connection) -> bool:
            with suppress(IndexNotFoundError):
                self._tables(connection)
                return False
            Tables(connection.sql, layout).create(made_folder)
            return True

        return self._run("BEGIN IMMEDIATE", work, deadline, create=True)

    def drop(self, deadline: float) -> bool:
        """Remove the file, and say whether its folder was made for it."""

        def work(connection: _Connection) -> bool:
            self._check_format(connection)
            (made_folder,) = connection.sql.execute("SELECT made_folder FROM definition").fetchone()
            if self._file and os.name != "nt":
                os.unlink(self._file)
            return bool(made_folder)

        made_folder = self._run("BEGIN EXCLUSIVE", work, deadline, then_close=True)
        if self._file and os.name == "nt":  # Windows deletes no open file, which also keeps it from being in use.
            try:
                os.unlink(self._file)
            except OSError as error:
                raise EngineUnavailableError(f"The index {self._place} cannot be dropped: {error}.") from error
        return made_folder

    def close(self) -> None:
        owner = object()
        try:
            self.access_lock.acquire(owner, math.inf, exclusive=True)
            self._disconnect()
        finally:
            self.access_lock.release(owner)

    def __del__(self) -> None:
        self._disconnect()

    def _run(
        self,
        begin: str,
        work: Callable[[_Connection], T],
        deadline: float,
        *,
        create: bool = False,
        then_close: bool = False,
    ) -> T:
        owner, exclusive = object(), begin not in _READS or not self._shared
        try:
            if not self.access_lock.acquire(owner, deadline, exclusive=exclusive):
                raise self.out_of_time()
            if exclusive or self._shared:
                result = self._transact(begin, work, deadline, create)
                if then_close:
                    self._disconnect()
                return result
        except HybridSearchError:
            raise
        except (sqlite3.Error, OSError, DamagedRowError, JSONDecodeError) as error:
            raise self._explain(error) from error
        finally:
            self.access_lock.release(owner)
        return self._run(begin, work, deadline)  # The database stopped being shared while this reader waited.

    def _transact(self, begin: str, work: Callable[[_Connection], T], deadline: float, create: bool) -> T:
        """Do the work in one transaction, and again if another process's lock was in the way."""
        while True:
            connection = None
            try:
                connection = self._connect(create)
                connection.deadline[0] = deadline
                with connection.sql:
                    if begin:
                        connection.sql.execute(begin)
                    result = work(connection)
                    if begin not in _READS:
                        connection.commit()
                return result
            except sqlite3.OperationalError as error:
                if _code(error) == sqlite3.SQLITE_FULL and connection and self._in_memory and self._shared:
                    connection = self._outgrow_shared_memory(connection)
                elif _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_INTERRUPT) and not (
                    connection and self._has_moved(connection)
                ):
                    raise
                if time.monotonic() >= deadline:
                    raise self.out_of_time() from error
            finally:
                if connection is not None and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(connection)
                elif connection is not None:
                    connection.sql.close()

    def _outgrow_shared_memory(self, connection: _Connection) -> _Connection:
        """SQLite shares at most 1 GiB of memory. A larger index moves to one connection, on which calls take turns."""
        private = _Connection(":memory:", None)
        connection.sql.backup(private.sql)
        connection.sql.close()
        self._disconnect()
        self._memory, self._shared, self._in_memory = ":memory:", False, True
        return private

    def _current_inode(self) -> tuple[int, int] | None:
        if not self._file:
            return None
        try:
            status = os.stat(self._file)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_dev, status.st_ino

    def _has_moved(self, connection: _Connection) -> bool:
        """Whether the index was dropped, and perhaps made again, since the file was opened."""
        return self._current_inode() != connection.inode

    def _connect(self, create: bool) -> _Connection:
        try:
            while self._has_moved(connection := self._idle.pop()):
                connection.sql.close()
            return connection
        except IndexError:  # None is idle.
            inode = self._current_inode()
        if inode is None and not (create or self._in_memory):
            raise self._missing()
        if self.folder is None:
            self._in_memory = True
            return _Connection(self._memory, None)
        if create:
            self.folder.mkdir(parents=True, exist_ok=True)
        try:
            connection = _Connection(f"{(self.folder / FILE_NAME).as_uri()}?mode={'rwc' if create else 'rw'}", inode)
        except sqlite3.OperationalError:
            if inode is None or inode == self._current_inode():
                raise
            return self._connect(create)  # It was dropped just now.
        connection.inode = inode or self._current_inode()
        return connection

    def _disconnect(self) -> None:
        while self._idle:
            self._idle.pop().sql.close()
        self._in_memory = False

    def _tables(self, connection: _Connection) -> Tables:
        """The tables, whose layout is the same object for as long as the file holds the same index and schema."""
        (version,) = connection.sql.execute("PRAGMA data_version").fetchone()  # Moves when another connection commits.
        if connection.tables is None or version != connection.data_version:
            if not connection.sql.in_transaction:
                connection.sql.execute("BEGIN")
            format = self._check_format(connection)
            schema, token = connection.sql.execute("SELECT schema, token FROM definition").fetchone()
            if (known := self._layout) is None or known[0] != (schema, token, format):
                self._layout = known = (schema, token, format), Layout(read_stored_schema(schema), token, format)
            connection.tables, connection.data_version = Tables(connection.sql, known[1]), version
        return connection.tables

    def _check_format(self, connection: _Connection) -> int:
        marks = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application, version, objects = connection.sql.execute(marks).fetchone()
        if not (application or version or objects):  # What an interrupted create leaves.
            raise self._missing()
        if application != APPLICATION_ID:
            raise UnsupportedError(f"{self._file!r} is not an index of this library, and is left as it is.")
        if version not in range(1, FORMAT + 1):
            raise UnsupportedError(
                f"The index {self._place} has format {version}; this release reads up to {FORMAT}. "
                "Upgrade hybridsearcher."
            )
        return int(version)

    @property
    def _place(self) -> str:
        return "in memory" if self.folder is None else f"in {str(self.folder)!r}"

    def _missing(self) -> IndexNotFoundError:
        return IndexNotFoundError(f"There is no index {self._place}.")

    def out_of_time(self) -> DeadlineError:
        return DeadlineError(f"The index {self._place} stayed busy, with this call or another, past the timeout.")

    def _explain(self, error: Exception) -> HybridSearchError:
        code = _code(error)
        if isinstance(error, FileExistsError | NotADirectoryError):
            return InvalidInputError(f"An embedded index is a folder, but there is a file at {str(self.folder)!r}.")
        if isinstance(error, PermissionError) or code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            return AuthError(f"The index {self._place} is read-only or closed to this user: {error}.")
        if isinstance(error, ValueError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return EngineUnavailableError(f"The index {self._place} is damaged: {error}. Restore it from a copy.")
        if code == sqlite3.SQLITE_TOOBIG:
            return InvalidInputError("A document is past the embedded engine's limit of 1,000,000,000 bytes.")
        return EngineUnavailableError(f"The index {self._place} cannot be used: {error}.")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.RLock()
_paused: list[Database] = []


def _pause() -> None:
    """Let transactions end before a fork: the child would inherit SQLite's record of their locks, but not the locks."""
    _forking.acquire()
    for database in list(_databases):
        database.access_lock.acquire(_forking, math.inf, exclusive=True)
        _paused.append(database)


def _resume() -> None:
    while _paused:
        _paused.pop().access_lock.release(_forking)
    _forking.release()


def _resume_in_child() -> None:
    while _paused:
        _paused.pop().access_lock = ReadWriteLock()  # The old one may be held by a thread that the child does not have.
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
