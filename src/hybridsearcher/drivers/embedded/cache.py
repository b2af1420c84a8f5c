"""Segments as files, so that a new process need not build them. Any of them may be missing, stale or damaged.

A file is a mark, a checksum of the rest, the length of a JSON header, that header, and the arrays that it describes.
"""

from __future__ import annotations

import math
import mmap
import os
import re
import struct
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from hybridsearcher.analysis import analyzer
from hybridsearcher.drivers.embedded.database import FILE_NAME
from hybridsearcher.drivers.embedded.postings import Postings
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.sketches import Sketches
from hybridsearcher.drivers.embedded.tables import Commit, Tables, new_token
from hybridsearcher.drivers.embedded.vectors import Vectors

_WORTH_SAVING = 2**17
"""A segment of less weight is built again in a few milliseconds."""
_MARK = b"hySrSeg5"
_PREFIX = struct.Struct("<8sQQ")
_ALIGNMENT = 64
_NAME = re.compile(r"hybridsearcher-(\d{1,18})-(\d{1,18})-(\d{1,18})-(\d{1,18})\.segment(-\d+\.partial)?")
_ABANDONED_SECONDS = 600


class SegmentFile(NamedTuple):
    """What a file's name says. Of two with the same start, the greater is the better."""

    after: int
    last: int
    version: int
    token: int

    @classmethod
    def of(cls, segment: Segment) -> SegmentFile:
        return cls(segment.after, segment.last, segment.commit.version, segment.commit.token)

    @property
    def name(self) -> str:
        return f"hybridsearcher-{self.after}-{self.last}-{self.version}-{self.token}.segment"


class SegmentCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unusable: set[SegmentFile] = set()

    def saved(self) -> list[SegmentFile]:
        """The files, best first."""
        return sorted(
            (SegmentFile(*map(int, name.groups()[:4])) for name in self._names() if not name[5]), reverse=True
        )

    def find(self, saved: Sequence[SegmentFile], tables: Tables, after: int, held: Segment | None) -> Segment | None:
        """The best usable segment that starts at this row, if it is better than the one held."""
        for file in saved:
            if file.after == after and (held is None or file > SegmentFile.of(held)) and file not in self._unusable:
                if tables.descends_from(Commit(file.version, file.token, 0)) and (segment := self._read(file)):
                    return segment
                self._unusable.add(file)
        return None

    def store(self, chain: Sequence[Segment]) -> list[Segment]:
        """Make the files match these segments, which come back mapped from them. A light tail is not saved."""
        saved = set(self.saved()) - self._unusable
        count = max((at for at, segment in enumerate(chain, 1) if segment.weight >= _WORTH_SAVING), default=0)
        stored = [segment if SegmentFile.of(segment) in saved else self._save(segment) for segment in chain[:count]]
        self.keep_only(stored)
        return [*stored, *chain[count:]]

    def _save(self, segment: Segment) -> Segment:
        """The segment mapped from its new file, which processes share; or as it is, if no file can be written."""
        saved = SegmentFile.of(segment)
        partial = self._folder / f"{saved.name}-{new_token()}.partial"
        try:
            # It holds the documents' terms and vectors, so it is no more widely readable than they are.
            mode = (self._folder / FILE_NAME).stat().st_mode & 0o666
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                file.writelines(_serialise(segment))
            partial.replace(self._folder / saved.name)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return segment
        self._unusable.discard(saved)
        # Not checked, since that would bring all of it into memory beside the original.
        return self._read(saved, check=False) or segment

    def keep_only(self, segments: Collection[Segment]) -> None:
        kept = {SegmentFile.of(segment).name for segment in segments}
        for name in self._names():
            path = self._folder / name[0]
            with suppress(OSError):
                if name[0] in kept or (kept and name[5] and time.time() - path.stat().st_mtime < _ABANDONED_SECONDS):
                    continue
                path.unlink()

    def _names(self) -> list[re.Match[str]]:
        try:
            return [name for name in map(_NAME.fullmatch, os.listdir(self._folder)) if name]
        except OSError:
            return []

    def _read(self, saved: SegmentFile, *, check: bool = True) -> Segment | None:
        try:
            with open(self._folder / saved.name, "rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            mark, checksum, _ = _PREFIX.unpack_from(mapped)
        except (OSError, ValueError, struct.error):
            return None
        if mark != _MARK or (check and checksum != xxhash.xxh3_64_intdigest(memoryview(mapped)[16:])):
            return None
        segment = _deserialise(mapped)
        return segment if segment and SegmentFile.of(segment) == saved else None


def _serialise(segment: Segment) -> list[Any]:
    pieces: list[Any] = []

    def place(array: NDArray[Any]) -> dict[str, Any]:
        offset = sum(map(len, pieces))
        pieces.extend([array.reshape(-1).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)])
        return {"dtype": array.dtype.str, "shape": array.shape, "offset": offset}

    header = orjson.dumps(
        {
            "analysis": analyzer.VERSION,
            "commit": list(segment.commit),
            "range": [segment.after, segment.last, segment.weight],
            "rows": segment.rows,
            "ids": segment.ids,
            "id_ranks": segment.id_ranks,
            "postings": {path: list(postings) for path, postings in segment.postings.items()},
            "vectors": {path: list(vectors) for path, vectors in segment.vectors.items()},
            "sketches": {path: list(sketches) for path, sketches in segment.sketches.items()},
        },
        default=place,
    )
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    checksum = xxhash.xxh3_64(len(header).to_bytes(8, "little") + header)
    for piece in pieces:
        checksum.update(piece)
    return [_PREFIX.pack(_MARK, checksum.intdigest(), len(header)), header, *pieces]


def _deserialise(mapped: mmap.mmap) -> Segment | None:
    start = _PREFIX.size + _PREFIX.unpack_from(mapped)[2]
    header = orjson.loads(mapped[_PREFIX.size : start])
    if header["analysis"] != analyzer.VERSION:
        return None

    def array(place: dict[str, Any]) -> NDArray[Any]:
        flat = np.frombuffer(mapped, np.dtype(place["dtype"]), math.prod(place["shape"]), start + place["offset"])
        return flat.reshape(place["shape"])

    after, last, weight = header["range"]
    return Segment(
        Commit(*header["commit"]),
        after,
        last,
        weight,
        array(header["rows"]),
        header["ids"],
        array(header["id_ranks"]),
        {path: Postings(terms, *map(array, arrays)) for path, (terms, *arrays) in header["postings"].items()},
        {path: Vectors(*map(array, arrays)) for path, arrays in header["vectors"].items()},
        {path: Sketches(*map(array, arrays)) for path, arrays in header["sketches"].items()},
    )
