"""The files of the documents that a copy could not write, and of those that a repair deleted."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.checkpoint import replace_file
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.schema import Document

_ENTRY = re.compile(rb'\{"id":(-?\d+|"(?:[^"\\]|\\.)*"),"reason":')
_ENTRY_WITHIN = 2**20


def check_replaceable(path: Path | None) -> None:
    """A copy replaces or removes this file, which therefore must not be the user's own."""
    if path is None or not path.exists():
        return
    with path.open("rb") as file:
        if (start := file.read(_ENTRY_WITHIN)) and not _ENTRY.match(start):
            raise InvalidInputError(f"{path} exists, and is not a list of rejected documents. Name another file.")


def keep_deleted(documents: Iterable[Document], name: str | None) -> str:
    """Add them to this file, or to a new one in a private temporary folder."""
    name = name or str(Path(tempfile.mkdtemp(prefix="hybridsearcher-"), "deleted.jsonl"))
    with open(name, "a", encoding="utf-8") as file:
        file.writelines(json.dumps(document, default=_plain) + "\n" for document in documents)
        file.flush()
        os.fsync(file.fileno())
    return name


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()


def export(ledger: Ledger, path: Path | None) -> str | None:
    """Where the list was written, or None if nothing is rejected any more."""
    if not ledger.rejected_count():
        if path is not None:
            path.unlink(missing_ok=True)
        return None
    path = path or Path(tempfile.mkdtemp(prefix="hybridsearcher-"), "rejected.jsonl")
    replace_file(path, (line for _, _, line in ledger.rejected()))
    return str(path)
