"""`hybridsearcher compare A B QUERIES`"""

from __future__ import annotations

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from hybridsearcher.cli.arguments import (
    MODES,
    add_json,
    add_queries,
    add_query_options,
    add_timeout,
    queries_of,
    query_options,
)
from hybridsearcher.cli.output import print_json, print_line, print_note, print_table, progress_bar, shortened
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.comparison import Comparison, compare
from hybridsearcher.migration.comparison.experiments import described
from hybridsearcher.migration.comparison.replay import is_log
from hybridsearcher.migration.comparison.tables import percent
from hybridsearcher.query.arguments import QueryOptions
from hybridsearcher.searcher import HybridSearcher

_QUERY_WIDTH = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help="the old side: a folder, an engine's URL or a TREC run file")
    parser.add_argument("new", metavar="B", help="the new side, likewise")
    add_queries(parser)
    parser.add_argument("--qrels", metavar="FILE", help="relevance judgements: BEIR's TSV or TREC qrels")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write the report as one page")
    parser.add_argument("--no-excerpts", action="store_true", help="leave the documents' text out of that page")
    parser.add_argument("-k", "--k", type=int, default=10, help="how many results are compared (default: 10)")
    for option, default, meaning in (
        ("--max-drop", 0.01, "how far mean nDCG may fall"),
        (
            "--min-overlap",
            0.8,
            "the least mean overlap where no judgements show that quality held, "
            "and the least share of its queries for which each leg must still find something",
        ),
        ("--max-missing", 0.0, "the share of the old hits that the new index may lack"),
        ("--max-skipped", 0.0, "the share of a log's requests that may go unreplayed"),
    ):
        parser.add_argument(option, type=float, default=default, metavar="X", help=f"{meaning} (default: {default:g})")
    parser.add_argument("--parent-field", metavar="FIELD", help="B holds chunks, and this field has their ids in A")
    add_query_options(parser)
    parser.add_argument("--new-fusion", metavar="METHOD", help="--fusion for the new side only")
    parser.add_argument("--new-window", type=int, metavar="N", help="--window for the new side only")
    parser.add_argument("--new-mode", choices=MODES, help="--mode for the new side only")
    add_timeout(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.html:
        _check_page_path(args.html, [args.old, args.new, args.queries, args.qrels])
    new_settings = query_options(argparse.Namespace(fusion=args.new_fusion, window=args.new_window, mode=args.new_mode))
    with ExitStack() as stack:
        old, new = (
            Path(side) if _is_run(side) else stack.enter_context(HybridSearcher(side, timeout=args.timeout))
            for side in (args.old, args.new)
        )
        comparison = compare(
            old,
            new,
            _queries(args),
            args.qrels,
            args.k,
            args.max_drop,
            args.min_overlap,
            max_missing=args.max_missing,
            max_skipped=args.max_skipped,
            parent_field=args.parent_field,
            new_settings=cast(QueryOptions, new_settings) or None,
            excerpts=bool(args.html) and not args.no_excerpts,
            progress=stack.enter_context(progress_bar("Comparing")),
        )
    if args.html:
        args.html.write_text(comparison.to_html(), encoding="utf-8", newline="\n")
    if args.json:
        print_json(comparison.to_dict())
    else:
        _print(comparison)
    if args.html:
        print_note(f"The report is in {args.html}.")
    return 0 if comparison.ok else 1


def _queries(args: argparse.Namespace) -> Any:
    if not is_log(args.queries):
        return queries_of(args)
    if query_options(args):
        raise InvalidInputError("A log's requests say how they are run. To change the new side's, use --new-fusion.")
    return args.queries


def _is_run(side: str) -> bool:
    """An embedded index is a folder, so any other thing on disk, a pipe included, is a run."""
    return os.path.exists(side) and not os.path.isdir(side)


def _check_page_path(page: Path, inputs: list[str | None]) -> None:
    """Before any search, so that a long comparison is not lost at the end."""
    if page.is_dir() or not page.parent.is_dir():
        raise InvalidInputError(f"--html needs a file in a folder that exists, not {page}.")
    if page.exists() and any(path and os.path.exists(path) and page.samefile(path) for path in inputs):
        raise InvalidInputError(f"--html would overwrite {page}, which is one of the inputs.")


def _print(comparison: Comparison) -> None:
    for line in (comparison.headline, *comparison.reasons):
        print_line(line)
    for table in comparison.tables():
        print_line()
        print_table(table.headers, table.rows, title=table.title)
    if comparison.worst:
        rows = [
            [
                query.id,
                shortened(query.text or "", _QUERY_WIDTH),
                *([query.ndcg_change] if comparison.metrics else []),
                percent(query.overlap),
                "; ".join(
                    ([described(query.blame)] if query.blame else [])
                    + [f"the {leg} leg went empty" for leg in query.empty_legs]
                    + [str(change).rstrip(".") for change in (query.counts or [])[:1]]
                ),
            ]
            for query in comparison.worst
        ]
        headers = ["id", "query", *(["nDCG change"] if comparison.metrics else []), "overlap", "blame"]
        print_line()
        print_table(headers, rows, title="The worst queries" if comparison.metrics else "The most changed queries")
    if lines := [*comparison.differences, *comparison.notes]:
        for line in ("", *lines):
            print_line(line)
