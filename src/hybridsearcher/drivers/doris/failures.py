"""What an error from Doris means. Most carry the catch-all code 1105, so their text has to decide."""

from __future__ import annotations

import re

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    UnsupportedError,
)

_PREFIX = re.compile(r"(?:\w+, msg: |errCode = \d+, detailMessage = )+")
_DENIED = re.compile(r"Access denied|Permission denied|\w+ command denied")
_MISSING = re.compile(r"Unknown (?:table|database)|(?:Table|Database) \[.*\] does not exist", re.I)
_NOT_SERVED = re.compile(
    r"ANN index can only|Score query is not supported|Can not found function|Unknown system variable"
)
_BAD_INPUT = re.compile(
    r"already exists|Incorrect (?:table|column) name|Duplicate column|Insert has filtered data"
    r"|has no default value|replication num should|\[INVALID_ARGUMENT\]|Ann (?:index expect|topn query)"
    r"|max_allowed_packet|Unknown properties|Invalid inverted index|INVERTED index with parser"
)
_TIMED_OUT = re.compile(r"query time ?out|\[TIMEOUT\]", re.I)
_BUSY = re.compile(
    r"no queryable replicas|No (?:available|alive) backend|No backend available|not alive|RpcException"
    r"|Reach limit of connections|Too many connections|\[E-230\]",
    re.I,
)
# Loads have outrun compaction (-235), a queue is full, or the table is being altered. Doris has done nothing.
_THROTTLED = re.compile(r"\[E-235\]|TOO_MANY_VERSION|too many versions|queue is full|state.* is not NORMAL", re.I)


class MissingRowError(InvalidInputError):
    """A partial load named a row that does not exist."""


class ColumnExistsError(InvalidInputError):
    """ALTER TABLE would add a column twice."""


def explain(code: int, message: str) -> HybridSearchError:
    detail = _PREFIX.sub("", message)[:400].strip()
    said = f"Doris answered with error {code}: {detail!r}"
    # Matched at the start, since the rest of a message may quote the user's own text.
    if code in (1044, 1045, 1142, 1143, 1227) or _DENIED.match(detail):
        return AuthError(said)
    if code in (1049, 1051, 1146) or _MISSING.match(detail):
        return IndexNotFoundError(said)
    if detail.startswith("Unknown column"):
        return IndexChangedError(said)
    if "Can't append new rows in partial update" in detail:
        return MissingRowError(said)
    if detail.startswith("Can not add column which already exists"):
        return ColumnExistsError(said)
    if _NOT_SERVED.search(detail):
        return UnsupportedError(f"{said}. The driver needs Doris 4.0 or later.")
    if _BAD_INPUT.search(detail):
        return InvalidInputError(said)
    if _TIMED_OUT.search(detail):
        return DeadlineError(said)
    if _THROTTLED.search(detail):
        return EngineUnavailableError(said, throttled=True)
    return EngineUnavailableError(said, transient=bool(_BUSY.search(detail)))
