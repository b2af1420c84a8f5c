"""The request type, and the only code that touches SQLite."""

from __future__ import annotations

import json
import math
import operator
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hybridsearcher import DeadlineError, EngineUnavailableError, IndexNotFoundError, UnsupportedError
from hybridsearcher.drivers import Request

Statement = tuple[str, Sequence[Any]]


@dataclass(frozen=True)
class Transaction(Request):
    """Statements that succeed or fail together. The reply is each one's rows."""

    statements: Sequence[Statement]
    writes: bool = False
    creates_file: bool = False

    def show(self) -> Any:
        return [{"sql": sql, "parameters": list(parameters)} for sql, parameters in self.statements]


class SqliteTransport:
    """Opens a connection for each request, which is cheap here and makes it safe for threads."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, request: Transaction, timeout: float) -> list[list[Any]]:
        deadline = time.monotonic() + timeout
        uri = f"{self._path.as_uri()}?mode={'rwc' if request.creates_file else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, timeout, uri=True)) as connection, connection:
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                connection.create_function("similarity", 3, _similarity)
                connection.create_function("has_item", 2, lambda items, item: item in json.loads(items or "[]"))
                connection.execute("BEGIN IMMEDIATE" if request.writes else "BEGIN")
                return [connection.execute(*statement).fetchall() for statement in request.statements]
        except sqlite3.Error as error:
            if "no such table" in str(error) or not (request.creates_file or self._path.exists()):
                raise IndexNotFoundError(f"There is no index in {self._path}.") from error
            if error.sqlite_errorname in ("SQLITE_INTERRUPT", "SQLITE_BUSY"):
                raise DeadlineError(f"SQLite did not finish within {timeout:.1f} s.") from error
            if error.sqlite_errorname == "SQLITE_ERROR":
                raise UnsupportedError(f"SQLite refused the statement: {error}.") from error
            raise EngineUnavailableError(f"SQLite failed on {self._path}: {error}.") from error

    def close(self) -> None:
        pass


def _similarity(metric: str, first: str, second: str) -> float:
    """Higher is better, whatever the metric."""
    one, other = json.loads(first), json.loads(second)
    if metric == "l2":
        return -math.dist(one, other)
    product = math.fsum(map(operator.mul, one, other))
    return product if metric == "ip" else product / (math.hypot(*one) * math.hypot(*other))
