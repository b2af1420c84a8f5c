"""The file of documents that `load`, `update` and `replace` take, and its first pass."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path

from hybridsearcher import HybridSearcher, Schema, TextField
from hybridsearcher.cli.arguments import names
from hybridsearcher.cli.output import progress_bar
from hybridsearcher.files.data_file import DataFile
from hybridsearcher.files.ids import key_fields
from hybridsearcher.files.layout import Corrections, Layout
from hybridsearcher.files.schemas import KIND_OF_TYPE, IndexSettings, kinds_of, target_of
from hybridsearcher.files.text import DEFAULT_ENCODING, open_bytes
from hybridsearcher.files.type_candidates import KINDS, Kind

_KEY_SAMPLE = 100


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet, compressed or not; - is standard input"
    )
    parser.add_argument("--dry-run", action="store_true", help="check the file, and write nothing")
    parser.set_defaults(text=[], type=[])
    option = parser.add_argument_group("reading the file").add_argument
    option("--id", metavar="COLUMN", help="the column that identifies a document (default: id, or a key such as sku)")
    option("--skip", type=names, action="extend", default=[], metavar="COLUMNS", help="columns to leave out")
    option("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    option("--decimal", choices=["point", "comma"], help="the decimal mark")
    option("--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="such as utf-16 or cp1252 (default: UTF-8)")


def name_and_kind(text: str, what: str = "COLUMN") -> tuple[str, Kind]:
    """An argparse type: COLUMN=TYPE."""
    name, _, wanted = text.rpartition("=")
    for kind in KINDS:
        if name and kind == KIND_OF_TYPE.get(wanted, wanted):
            return name, kind
    raise argparse.ArgumentTypeError(f"write {what}=TYPE, where TYPE is one of {', '.join(KINDS)}")


@contextmanager
def checked_file(
    args: argparse.Namespace,
    index: HybridSearcher,
    existing: Schema | None,
    settings: IndexSettings,
    *,
    partial: bool = False,
) -> Iterator[Layout]:
    """The file after its first pass, which infers a schema or checks the rows against the `existing` one."""
    corrections = Corrections(
        id_column=args.id,
        text=args.text,
        kinds=dict(args.type),
        skip=args.skip,
        decimal_mark={"point": ".", "comma": ","}.get(args.decimal),
        day_first={"day-first": True, "month-first": False}.get(args.dates),
    )
    target = None if existing is None else target_of(existing, settings, corrections, _keys(index, existing))
    lacks = index.preview(Schema({"text": TextField()})).lacks if existing is None else {}
    with _rereadable(args.file) as path:
        name = "standard input" if args.file == "-" else args.file
        file = DataFile(path, encoding=args.encoding, name=name, fields=existing.tree if existing else ())
        with progress_bar("Checking the file") as progress:
            metric = settings.metric or "cosine"
            layout = Layout(
                file,
                corrections,
                target,
                embedding=bool(settings.model),
                metric=metric,
                lacks=lacks,
                partial=partial,
                progress=progress,
            )
        yield layout


def _keys(index: HybridSearcher, schema: Schema) -> list[str] | None:
    """Where earlier loads took their ids from, so that this one replaces the same documents."""
    description = index.describe()
    if "scan" in description.lacks:
        return []
    kinds = {name: kind for name, kind in kinds_of(schema).items() if name not in description.unreadable}
    fields = [name for name, kind in kinds.items() if kind in ("exact", "int", "float") and "." not in name]
    with index.scan(fields=fields) as scan:
        return key_fields(islice(scan, _KEY_SAMPLE))


@contextmanager
def _rereadable(name: str) -> Iterator[Path]:
    """The file is read twice, so a pipe is first copied to disk."""
    if name != "-" and (os.path.isfile(name) or not os.path.exists(name)):
        yield Path(name)
        return
    with tempfile.TemporaryDirectory(prefix="hybridsearcher-") as folder:
        path = Path(folder, "input")
        with nullcontext(sys.stdin.buffer) if name == "-" else open_bytes(name) as pipe, path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield path
