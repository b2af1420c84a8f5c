"""What the driver does differently for a Milvus Lite folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.milvus.driver import MilvusDriver
from hybridsearcher.drivers.milvus.layout import LITE, Collection, Release
from hybridsearcher.drivers.milvus.requests import HybridSearch, Search
from hybridsearcher.drivers.milvus.transport import Endpoint
from hybridsearcher.drivers.steps import Steps, done
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.fusion import Ranked
from hybridsearcher.schema import Schema

_creations: Counter[str] = Counter()
"""How often each collection was created. A folder is open in only one process, so no other's are missed."""


class MilvusLiteDriver(MilvusDriver):
    """`milvus+lite:///absolute/folder/collection`: Milvus Lite inside this process."""

    url_options = frozenset({"id_field"})
    _creations_seen = 0

    @cached_property
    def _place(self) -> str:
        return f"milvus:{os.path.realpath(self._endpoint.place)}/{self._name}"

    def _locate(self) -> tuple[str, Endpoint]:
        url = self.target.url
        folder, _, name = url.path.rstrip("/").rpartition("/")
        if url.host or url.user or url.port or not folder.strip("/"):
            raise InvalidInputError("The URL must have the form milvus+lite:///ABSOLUTE/FOLDER/COLLECTION.")
        return name, Endpoint(os.path.abspath(folder), in_process=True, client=self.target.client)

    def _identity(self) -> str:
        return self._place

    def _release(self) -> Steps[Release]:
        """Known without opening the folder, which `preview` must not create."""
        from importlib.metadata import PackageNotFoundError, version

        with suppress(PackageNotFoundError):
            return done(Release(f"{LITE}-{version('milvus-lite')}"))
        return super()._release()

    def inspect(self) -> Steps[Collection]:
        self._creations_seen = _creations[self._place]
        return super().inspect()

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        created = yield from super().create(schema, options)
        _creations[self._place] += created
        return created

    def _hits(
        self, index: Collection, batches: Sequence[tuple[Search | HybridSearch, list[int]]]
    ) -> Steps[list[Ranked]]:
        # A server refuses a search by another metric than its index's. Lite would run it.
        if self._creations_seen != _creations[self._place]:
            raise IndexChangedError(f"The collection {self._name} was created again.")
        return (yield from super()._hits(index, batches))
