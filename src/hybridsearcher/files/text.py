"""The one place where a user's file is opened and decompressed, and its bytes become text."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO

from xopen import xopen

from hybridsearcher.errors import InvalidInputError, shown

DEFAULT_ENCODING = "utf-8-sig"  # UTF-8, with or without the byte-order mark that Windows programs write.
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_BUFFER = 1 << 16


def format_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that tells a file's format, in lower case: `.csv` for `books.CSV.gz`."""
    name = Path(os.fspath(path).lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix


def open_bytes(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a file for reading; a failure is an `InvalidInputError` that names the file and the cause."""
    try:
        return open(path, "rb")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a UTF-8 file, compressed or not, with any line ends."""
    with open_bytes(path) as raw, as_text(raw, os.fspath(path)) as text:
        yield text


@contextmanager
def as_text(raw: io.BufferedReader, name: str, encoding: str = DEFAULT_ENCODING, advice: str = "") -> Iterator[TextIO]:
    """The text in an open file. Bytes that do not decode raise `InvalidInputError`, never a wrong letter.

    `advice` ends that error's message, for a caller that offers another way out.
    """
    with decompressed(raw, name) as data:
        try:
            text = io.TextIOWrapper(data, encoding=encoding)
        except LookupError as error:
            raise InvalidInputError(f"Unknown encoding {shown(encoding)}.") from error
        try:
            yield text
        except UnicodeDecodeError as error:
            raise InvalidInputError(
                f"{name} is not {error.encoding.upper()} text (it holds the byte "
                f"0x{error.object[error.start]:02x}). Save it with the UTF-8 encoding{advice}."
            ) from error


@contextmanager
def decompressed(raw: io.BufferedReader, name: str) -> Iterator[BinaryIO]:
    """The bytes inside a gzip, bzip2, xz or Zstandard file or a zip of one file, and any other file's as they are."""
    with ExitStack() as stack:
        with _reading(name):
            if raw.peek(4).startswith(b"PK\x03\x04"):
                data = _only_member(stack.enter_context(zipfile.ZipFile(raw)), name)
            else:
                data = xopen(raw, "rb", threads=0)  # With threads, it would start another program.
        yield raw if data is raw else io.BufferedReader(_Unpacked(stack.enter_context(data), name), _BUFFER)


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    members = [each for each in archive.namelist() if not each.endswith("/") and not each.startswith("__MACOSX/")]
    if {"[Content_Types].xml", "content.xml"}.intersection(members):
        raise InvalidInputError(f"{name} is a spreadsheet or another office document. Save it as CSV.")
    if len(members) != 1:
        raise InvalidInputError(f"{name} is a zip archive of {len(members)} files. Unpack it, and give one of them.")
    return archive.open(members[0])


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except Exception as error:  # The decompressors' errors share no other base class.
        raise InvalidInputError(f"Cannot decompress {name}; it may be damaged or cut short ({error}).") from error


class _Unpacked(io.RawIOBase):
    """A decompressor whose failures name the file."""

    def __init__(self, data: IO[bytes], name: str) -> None:
        self._data, self._name = data, name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._data.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._data.seek(offset, whence)

    def tell(self) -> int:
        return self._data.tell()

    def readinto(self, buffer: Any) -> int:
        with _reading(self._name):
            chunk = self._data.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
