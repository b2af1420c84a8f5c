"""`hybridsearcher load URL FILE`"""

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

from hybridsearcher import HybridSearcher, Schema
from hybridsearcher.cli.arguments import add_index, add_text_options, names, open_index, text_options
from hybridsearcher.cli.creating import new_index
from hybridsearcher.cli.output import print_json, print_line, print_note, progress_bar
from hybridsearcher.cli.schema_table import print_schema
from hybridsearcher.files.data_file import DataFile
from hybridsearcher.files.ids import key_fields
from hybridsearcher.files.layout import Corrections, Layout
from hybridsearcher.files.origins import check_origins
from hybridsearcher.files.readings import KINDS, Kind
from hybridsearcher.files.schemas import KIND_OF_TYPE, IndexSettings, kinds_of, schema_of, target_of
from hybridsearcher.files.text import DEFAULT_ENCODING, open_bytes

_KEY_SAMPLE = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    parser.add_argument(
        "file", metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet, compressed or not; - is standard input"
    )
    parser.add_argument("--dry-run", action="store_true", help="check the file and show the schema; write nothing")

    option = parser.add_argument_group("a new index").add_argument
    option("--model", metavar="NAME", help="embed the text fields with this Hugging Face model or folder")
    add_text_options(option)
    option("--metric", choices=["cosine", "l2", "ip"], help="of the vector fields (default: cosine)")
    option(
        "--text", type=names, action="extend", default=[], metavar="COLUMNS", help="all the columns to search as text"
    )
    option("--type", type=_kind, action="append", default=[], metavar="COLUMN=TYPE", help=", ".join(KINDS))

    option = parser.add_argument_group("reading the file").add_argument
    option("--id", metavar="COLUMN", help="the column that identifies a document (default: id, or a key such as sku)")
    option("--skip", type=names, action="extend", default=[], metavar="COLUMNS", help="columns to leave out")
    option("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    option("--decimal", choices=["point", "comma"], help="the decimal mark")
    option("--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="such as utf-16 or cp1252 (default: UTF-8)")


def _kind(text: str) -> tuple[str, Kind]:
    column, _, wanted = text.rpartition("=")
    for kind in KINDS:
        if column and kind == KIND_OF_TYPE.get(wanted, wanted):
            return column, kind
    raise argparse.ArgumentTypeError(f"write COLUMN=TYPE, where TYPE is one of {', '.join(KINDS)}")


def run(args: argparse.Namespace) -> int:
    corrections = Corrections(
        id_column=args.id,
        text=args.text,
        kinds=dict(args.type),
        skip=args.skip,
        decimal_mark={"point": ".", "comma": ","}.get(args.decimal),
        day_first={"day-first": True, "month-first": False}.get(args.dates),
    )
    settings = IndexSettings(model=args.model, metric=args.metric, text=text_options(args))
    with open_index(args) as index, _rereadable(args.file) as path:
        existing = index.describe().schema if index.exists() else None
        name = "standard input" if args.file == "-" else args.file
        file = DataFile(path, encoding=args.encoding, name=name, fields=existing.tree if existing else ())
        with progress_bar("Checking the file") as progress:
            target = None if existing is None else target_of(existing, settings, corrections, _keys(index, existing))
            layout = Layout(
                file, corrections, target, embedding=bool(args.model), metric=args.metric or "cosine", progress=progress
            )
        schema = schema_of(layout, settings) if existing is None else existing
        check_origins(layout, schema)
        if existing is None and args.dry_run:
            index.preview(schema)  # Raises what creating it would.
        if existing is None and not args.json:
            print_schema(schema, title=f"Schema inferred from {file.name}", remarks={"id": _id_note(layout)})
        for note in file.notes:
            print_note(note)
        written = 0 if args.dry_run else _write(index, layout, schema if existing is None else None)

    if args.json:
        created = existing is None and not args.dry_run
        report = {
            "ok": True,
            "rows": layout.rows,
            "written": written,
            "created": created,
            "id_column": layout.ids.column,
        }
        print_json({**report, "schema": schema.to_dict(), "notes": list(file.notes)})
    elif args.dry_run:
        print_line(f"The file has {layout.rows:,} rows, and all can be read. Nothing was written.")
    else:
        print_line(f"Loaded {written:,} documents into {'a new' if existing is None else 'the existing'} index.")
    return 0


def _keys(index: HybridSearcher, schema: Schema) -> list[str] | None:
    """Where earlier loads took their ids from, so that this one replaces the same documents."""
    fields = [name for name, kind in kinds_of(schema).items() if kind in ("exact", "int", "float") and "." not in name]
    with index.scan(fields=fields) as scan:
        return key_fields(islice(scan, _KEY_SAMPLE))


def _id_note(layout: Layout) -> str:
    return "a digest of the row" if layout.ids.column is None else f"from the column {layout.ids.column}"


def _write(index: HybridSearcher, layout: Layout, new_schema: Schema | None) -> int:
    sys.stdout.flush()  # The schema is worth seeing before a long load, also in a log.
    with nullcontext() if new_schema is None else new_index(index, new_schema), progress_bar("Loading") as progress:
        index.upsert(layout.documents(progress))
    return layout.rows - layout.ids.repeats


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
