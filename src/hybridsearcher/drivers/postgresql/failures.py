"""What an error from psycopg means."""

from __future__ import annotations

import re

import psycopg

from hybridsearcher import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    UnsupportedError,
)
from hybridsearcher.drivers import IndexChangedError
from hybridsearcher.drivers.postgresql.statements import NameTakenError, Transaction

CHANGED = "hybridsearcher: the table has changed"
_CONFLICTS = ("40001", "40P01", "55P03")  # A serialisation failure, a deadlock and a lock time-out: nothing was done.
_TAKEN = ("42P07", "42710")
_BAD_LOGIN = re.compile(r"authentication failed|pg_hba\.conf|no password|role .* does not exist|permission denied")


def explain(error: psycopg.Error, request: Transaction, where: str) -> HybridSearchError:
    if (code := error.sqlstate) is None:
        return _without_an_answer(error, where)
    # Only the first line, since the detail can quote a whole row.
    message = error.diag.message_primary or ""
    said = f"PostgreSQL answered with error {code}: {message[:400]!r}."
    if code == "22P02" and message.endswith(f'"{CHANGED}"'):
        return IndexChangedError(CHANGED)
    if code in ("42P01", "3F000", "3D000"):
        return IndexNotFoundError(said)
    if code == "42501" or code.startswith("28"):
        return AuthError(f"{said} Have the owner or an administrator run: {request.grant}" if request.grant else said)
    if code in _TAKEN or (code == "23505" and error.diag.schema_name == "pg_catalog"):
        return NameTakenError(said)
    if code == "57014":
        return DeadlineError(said)
    if code in _CONFLICTS or code == "53300":
        return EngineUnavailableError(said, throttled=True)
    if code.startswith(("22", "23", "2B", "54", "P0")):
        return InvalidInputError(said)
    if code.startswith(("0A", "42", "25006")):
        return UnsupportedError(said)
    return EngineUnavailableError(said, transient=code.startswith(("08", "57P")))


def _without_an_answer(error: psycopg.Error, where: str) -> HybridSearchError:
    """libpq gives no code for a refused login, so its text has to decide."""
    text = " ".join(str(error).split())[:400]
    if isinstance(error, psycopg.errors.ConnectionTimeout):
        return DeadlineError(f"{where} did not answer in time.")
    if isinstance(error, psycopg.DataError):
        return UnsupportedError(f"The table holds a value that Python cannot: {text}. Leave its field out.")
    if not isinstance(error, psycopg.OperationalError):
        return EngineUnavailableError(f"psycopg could not use the connection to {where}: {text}")
    if re.search(r'database ".*" does not exist|no such database', text):
        return IndexNotFoundError(f"{where} has no such database. Make it with CREATE DATABASE.")
    if _BAD_LOGIN.search(text):
        return AuthError(f"{where} refused the login: {text}")
    if re.search(r"certificate|does not support SSL", text):
        return EngineUnavailableError(
            f"The TLS handshake with {where} failed: {text}. "
            "Give its authority's certificate with ?ca=FILE, or use ?tls=false if it has no TLS."
        )
    full = bool(re.search(r"too many (?:clients|connections)|connection slots", text))
    return EngineUnavailableError(f"The connection to {where} failed: {text}", transient=True, throttled=full)
