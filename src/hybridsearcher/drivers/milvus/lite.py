"""Milvus Lite: its one writer, and inside this process its one server a folder."""

from __future__ import annotations

import logging
import os
import re
import threading
from dataclasses import dataclass, field

from hybridsearcher.errors import EngineUnavailableError, IndexNotFoundError
from hybridsearcher.extras import needs_extra

_DISK_FAULT = re.compile(r"\[errno \d+\]", re.IGNORECASE)


class DamagedError(EngineUnavailableError):
    """Lite failed to write to its disk, and has not been opened again since."""


@dataclass(eq=False)
class SharedState:
    """What the searchers of this process share about one folder or Lite server."""

    turn: threading.Lock = field(default_factory=threading.Lock)
    """Lite takes no lock, yet allows one writer at a time."""
    damaged: set[str] = field(default_factory=set)
    """Collections whose log has rows that Lite would drop at its next flush, or could not replay after a crash."""
    address: str | None = None
    users: int = 0
    started_here: bool = False


_places: dict[str, SharedState] = {}
_opening = threading.Lock()


def place(name: str) -> SharedState:
    return _places.get(name) or _places.setdefault(name, SharedState())


def is_disk_fault(error: Exception) -> bool:
    return bool(_DISK_FAULT.search(str(error)))


class LiteFolder:
    """One searcher's hold on a folder. The server stops when the last hold is released."""

    def __init__(self, path: str) -> None:
        with needs_extra("milvus-lite"):
            import milvus_lite
        self._lite = milvus_lite
        self._path = path
        self._place = place(path)
        self._held = False
        # Its failures reach the caller as errors; without a handler, logging would also print them to stderr.
        if not (log := logging.getLogger("milvus_lite")).handlers:
            log.addHandler(logging.NullHandler())

    def open(self, *, create: bool) -> str:
        """The server's address. Only creating a collection makes the folder."""
        if not create and not os.path.exists(self._path):
            raise IndexNotFoundError(f"There is no Milvus Lite folder {self._path!r}.")
        with _opening:
            if self._place.address is None or not self._place.started_here:
                self._place.address = self._start()
            if not self._held:
                self._held = True
                self._place.users += 1
            return self._place.address

    def _start(self) -> str:
        # If the folder is locked by a server that the application started through pymilvus, that one is shared.
        cause = None
        try:
            self._lite.MilvusLite(self._path).close()
        except (self._lite.MilvusLiteError, OSError) as error:
            cause = error
        uri: str | None = self._lite.server_manager_instance.start_and_get_uri(self._path)
        if uri is None:
            raise EngineUnavailableError(
                f"Milvus Lite cannot open {self._path!r}, which must be a folder that no other process has open: "
                f"{cause or 'its server did not start'}"
            ) from cause
        self._place.started_here = cause is None
        return uri.removeprefix("http://")

    def stop(self) -> None:
        """Stop the server, unless it is the application's. The next call starts it again, and Lite replays its log."""
        with _opening:
            self._stop()

    def _stop(self) -> None:
        self._place.address = None
        if self._place.started_here:
            self._place.started_here = False
            self._lite.server_manager_instance.release_server(self._path)
            self._place.damaged.clear()

    def release(self) -> None:
        with _opening:
            if not self._held:
                return
            self._held = False
            self._place.users -= 1
            if self._place.users:
                return
        # A write whose caller gave up may still be running.
        with self._place.turn, _opening:
            if not self._place.users:
                self._stop()
