"""What `update` and `replace` share: a file is checked against an index, written, and reported on."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

from hybridsearcher import HybridSearcher
from hybridsearcher.cli.arguments import open_index
from hybridsearcher.cli.output import print_json, print_line, print_note, print_table, progress_bar
from hybridsearcher.cli.reading import checked_file
from hybridsearcher.files.origins import check_origins
from hybridsearcher.files.schemas import IndexSettings
from hybridsearcher.results import WriteResult
from hybridsearcher.schema import Document

Result = TypeVar("Result", bound=WriteResult)

_REJECTIONS_SHOWN = 10


def change(
    args: argparse.Namespace,
    write: Callable[[HybridSearcher, Iterator[Document]], Result],
    summary: Callable[[Result], str],
    *,
    partial: bool = False,
) -> int:
    with open_index(args) as index:
        schema = index.describe().schema
        with checked_file(args, index, schema, IndexSettings(), partial=partial) as layout:
            check_origins(layout, schema)
            for note in layout.file.notes:
                print_note(note)
            with progress_bar("Writing") as progress:
                result = None if args.dry_run else write(index, layout.documents(progress))
    if args.json:
        print_json({**(result or WriteResult()).to_dict(), "rows": layout.rows, "notes": list(layout.file.notes)})
    elif result is None:
        print_line(f"The file has {layout.rows:,} rows, and all can be read. Nothing was written.")
    else:
        if rows := [(str(key), reason) for key, reason in islice(result.rejected.items(), _REJECTIONS_SHOWN)]:
            print_table(["id", "reason"], rows, title=f"Rejected ({len(rows)} of {len(result.rejected):,})")
        print_line(summary(result))
    return 0 if result is None or result.ok else 1
