"""`hybridsearcher search URL TEXT`"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import Any

from hybridsearcher.cli.arguments import (
    URL_VARIABLE,
    add_index,
    add_query_options,
    add_where,
    json_argument,
    names,
    open_index,
    query_options,
    typed_text,
    where_of,
)
from hybridsearcher.cli.output import json_text, print_json, print_line, print_note, print_table, shortened
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.results import Hits, Plan, Translation

_LONGEST_VALUE = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", help="what to search for; optional with --vector")
    parser.add_argument("--vector", metavar="JSON", help="the query vector, or @FILE (default: from the index's model)")
    add_where(parser.add_argument, 'a filter such as {"year": {"$gte": 2020}}')
    parser.add_argument("--limit", type=int, default=10, metavar="N", help="hits to show (default: 10)")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="hits to skip")
    parser.add_argument("--fields", type=names, metavar="A,B", help="fields to return (default: all but vectors)")
    add_query_options(parser)
    parser.add_argument("--explain", action="store_true", help="show each hit's rank in each leg")
    parser.add_argument("--show-request", action="store_true", help="print the plan and the requests; do not search")


def run(args: argparse.Namespace) -> int:
    if args.text is None and args.url and os.environ.get(URL_VARIABLE) and not _is_an_index(args):
        args.url, args.text = None, args.url
    if args.text is None and args.vector is None:
        raise InvalidInputError(f"Give the index's URL (or set {URL_VARIABLE}), then the text or a --vector.")
    options: dict[str, Any] = {
        "vector": json_argument("--vector", args.vector),
        "where": where_of(args),
        "limit": args.limit,
        "offset": args.offset,
        "fields": args.fields,
        "explain": args.explain,
        **query_options(args),
    }
    text = args.text and typed_text(args.text)
    with open_index(args) as index:
        if args.show_request:
            _print_requests(index.translate(text, **options), as_json=args.json)
            return 0
        hits = index.search(text, **options)
    if args.json:
        print_json(hits.to_dict())
    else:
        _print_hits(hits, args.offset)
        print_line()
        _print_plan(hits.plan, print_line)
    return 0


def _is_an_index(args: argparse.Namespace) -> bool:
    """A lone argument is the text, unless a vector makes text needless and it is plainly a URL or a path."""
    return args.vector is not None and ("://" in args.url or args.url.startswith(("./", "../", "/")))


def _print_requests(translation: Translation, *, as_json: bool) -> None:
    """Without --json, stdout holds only the requests, ready to paste into the engine's own client."""
    if as_json:
        print_json(translation.to_dict())
        return
    _print_plan(translation.plan, print_note)
    for request in translation.requests:
        if isinstance(request, str):
            for line in f"{request};".split("\n"):
                print_line(line)
        else:
            print_json(request, indent=True)


def _print_hits(hits: Hits, offset: int) -> None:
    if not hits:
        print_line("No hits.")
        return
    legs = list(hits[0].ranks or ())
    rows = [
        [rank, str(hit.id), hit.score, *((hit.ranks or {}).get(leg) for leg in legs), _summary(hit.fields)]
        for rank, hit in enumerate(hits, offset + 1)
    ]
    print_table(["", "id", "score", *(f"{leg} rank" for leg in legs), "fields"], rows)


def _summary(fields: dict[str, Any]) -> str:
    texts = {name: _text(value) for name, value in fields.items() if value is not None}
    return "; ".join(f"{name}: {shortened(text, _LONGEST_VALUE)}" for name, text in texts.items() if text)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json_text(value).strip('"')


def _print_plan(plan: Plan, show: Callable[[str], None]) -> None:
    for line in (f"Plan: {plan.mode}. {plan.reason}", *plan.notes):
        show(line)
