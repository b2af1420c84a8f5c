"""What the driver does differently for a Milvus Lite folder."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.milvus.driver import MilvusDriver
from hybridsearcher.drivers.milvus.layout import LITE, Collection, Release
from hybridsearcher.drivers.milvus.requests import Rpc
from hybridsearcher.drivers.milvus.transport import Endpoint
from hybridsearcher.drivers.steps import Steps, done
from hybridsearcher.errors import InvalidInputError


class MilvusLiteDriver(MilvusDriver):
    """`milvus+lite:///absolute/folder/collection`: Milvus Lite inside this process."""

    url_options = frozenset({"id_field"})

    def _locate(self) -> tuple[str, Endpoint]:
        url = self.target.url
        folder, _, name = url.path.rstrip("/").rpartition("/")
        if url.host or url.user or url.port or not folder.strip("/"):
            raise InvalidInputError("The URL must have the form milvus+lite:///ABSOLUTE/FOLDER/COLLECTION.")
        return name, Endpoint(os.path.abspath(folder), in_process=True, client=self.target.client)

    @cached_property
    def _identity(self) -> str:
        return f"milvus:{os.path.realpath(self._endpoint.place)}/{self._name}"

    def _release(self) -> Steps[Release]:
        """Known without opening the folder, which `preview` must not create."""
        from importlib.metadata import PackageNotFoundError, version

        with suppress(PackageNotFoundError):
            return done(Release(f"{LITE}-{version('milvus-lite')}"))
        return super()._release()

    def _file_stamp(self) -> str:
        """Lite gives a collection no id and no time of creation, but writes this file when it makes or alters one."""
        with suppress(OSError):
            return f"{os.stat(f'{self._endpoint.place}/collections/{self._name}/schema.json').st_mtime_ns:x}"
        return ""

    def _send(self, index: Collection, request: Rpc) -> Steps[Any]:
        if index.file_stamp != self._file_stamp():
            yield from self._described()  # It may be gone.
            raise IndexChangedError(f"The collection {self._name} has changed.")
        return (yield from super()._send(index, request))
