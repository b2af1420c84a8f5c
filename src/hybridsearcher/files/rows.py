"""What every reader yields: a row and the number of the line (in Parquet, the row) where it starts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hybridsearcher.errors import InvalidInputError

Row = tuple[int, dict[str, Any]]

# Columns that are taken for the id, best first.
ID_NAMES = ("id", "_id", "doc_id", "docid", "docno", "document_id", "uuid")


class RowError(Exception):
    """Something is wrong at one place in a file. `naming_places` adds the file's name and raises the public error."""

    def __init__(self, place: int, cause: str) -> None:
        super().__init__(cause)
        self.place = place


@contextmanager
def naming_places(file_name: str, unit: str = "line") -> Iterator[None]:
    """Turn a `RowError` into the public error, with the file's name and the place."""
    try:
        yield
    except RowError as error:
        raise InvalidInputError(f"{file_name}, {unit} {error.place}: {error}.") from error
