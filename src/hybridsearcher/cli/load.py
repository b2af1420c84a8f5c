"""`hybridsearcher load URL FILE`"""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext

from hybridsearcher.batching import optimize_after_load
from hybridsearcher.cli.arguments import add_index, add_text_options, names, open_index, text_options
from hybridsearcher.cli.creating import new_index
from hybridsearcher.cli.output import print_json, print_line, print_note, progress_bar
from hybridsearcher.cli.reading import add_file, checked_file, name_and_kind
from hybridsearcher.cli.schema_table import print_schema
from hybridsearcher.files.layout import Layout
from hybridsearcher.files.origins import check_origins
from hybridsearcher.files.schemas import IndexSettings, schema_of
from hybridsearcher.files.type_candidates import KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    add_file(parser)
    option = parser.add_argument_group("a new index").add_argument
    option("--model", metavar="NAME", help="embed the text fields with this Hugging Face model or folder")
    option("--precision", choices=["float32", "int8"], help="int8 embeds faster, with slightly different vectors")
    add_text_options(option)
    option("--metric", choices=["cosine", "l2", "ip"], help="of the vector fields (default: cosine)")
    option("--text", type=names, action="extend", metavar="COLUMNS", help="all the columns to search as text")
    option("--type", type=name_and_kind, action="append", metavar="COLUMN=TYPE", help=", ".join(KINDS))


def run(args: argparse.Namespace) -> int:
    settings = IndexSettings(model=args.model, precision=args.precision, metric=args.metric, text=text_options(args))
    with open_index(args) as index:
        existing = index.describe().schema if index.exists() else None
        with checked_file(args, index, existing, settings) as layout:
            file, schema = layout.file, schema_of(layout, settings) if existing is None else existing
            check_origins(layout, schema)
            if existing is None and args.dry_run:
                index.preview(schema)  # Raises what creating it would.
            if existing is None and not args.json:
                print_schema(schema, title=f"Schema inferred from {file.name}", notes={"id": _id_note(layout)})
            for note in file.notes:
                print_note(note)
            sys.stdout.flush()  # The schema is worth seeing before a long load, also in a log.
            if not args.dry_run:
                with new_index(index, schema) if existing is None else nullcontext(), progress_bar("Loading") as bar:
                    index.upsert(layout.documents(bar))
        notes = list(file.notes)
        if existing is None and not args.dry_run:
            with progress_bar("Optimizing"):
                unfinished = optimize_after_load(index)
            for note in unfinished:
                print_note(note)
            notes += unfinished

    written = 0 if args.dry_run else layout.rows - layout.ids.repeats
    if args.json:
        created = existing is None and not args.dry_run
        report = {"ok": True, "rows": layout.rows, "written": written, "created": created}
        print_json({**report, "id_column": layout.ids.column, "schema": schema.to_dict(), "notes": notes})
    elif args.dry_run:
        print_line(f"The file has {layout.rows:,} rows, and all can be read. Nothing was written.")
    else:
        print_line(f"Loaded {written:,} documents into {'a new' if existing is None else 'the existing'} index.")
    return 0


def _id_note(layout: Layout) -> str:
    return "a digest of the row" if layout.ids.column is None else f"from the column {layout.ids.column}"
