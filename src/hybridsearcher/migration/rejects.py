"""The file of the documents that a copy could not write."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.checkpoint import replace_file
from hybridsearcher.migration.ledger import Ledger

_ENTRY = re.compile(rb'\{"id":(-?\d+|"(?:[^"\\]|\\.)*"),"reason":')
_ENTRY_WITHIN = 2**20


def check_replaceable(path: Path | None) -> None:
    """A copy replaces or removes this file, which therefore must not be the user's own."""
    if path is None or not path.exists():
        return
    with path.open("rb") as file:
        if (start := file.read(_ENTRY_WITHIN)) and not _ENTRY.match(start):
            raise InvalidInputError(f"{path} exists, and is not a list of rejected documents. Name another file.")


def export(ledger: Ledger, path: Path | None) -> str | None:
    """Where the list was written, or None if nothing is rejected any more."""
    if not ledger.rejected_count():
        if path is not None:
            path.unlink(missing_ok=True)
        return None
    path = path or Path(tempfile.mkdtemp(prefix="hybridsearcher-"), "rejected.jsonl")
    replace_file(path, (line for _, _, line in ledger.rejected()))
    return str(path)
