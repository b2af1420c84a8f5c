"""The documents of a call, kept until it ends. Those of a long stream go to a temporary file."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from hybridsearcher.schema import Document, Id

_BYTES_IN_MEMORY = 32 * 2**20


class KeptBatches:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._batches = 0
        self.batch_of: dict[Id, int] = {}
        """For each id, the last batch that has it."""

    def add(self, documents: dict[Id, Document]) -> None:
        pickle.dump(documents, self._file, pickle.HIGHEST_PROTOCOL)
        self.batch_of |= dict.fromkeys(documents, self._batches)
        self._batches += 1

    def __iter__(self) -> Iterator[list[Document]]:
        """The last version of each document, a batch at a time. No batch can be added afterwards."""
        self._file.seek(0)
        for number in range(self._batches):
            yield [document for key, document in pickle.load(self._file).items() if self.batch_of[key] == number]

    def close(self) -> None:
        self._file.close()
