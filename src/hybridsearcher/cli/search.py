"""`hybridsearcher search URL TEXT`"""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from typing import Any

from hybridsearcher import Facet, HybridSearcher, Order, Query, Text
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
from hybridsearcher.cli.output import print_json
from hybridsearcher.cli.results_page import print_page, print_requests
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.files.saved_queries import query_from_json
from hybridsearcher.filters import as_filter, together
from hybridsearcher.query.defaults import legs_by_name

_TEXT_OPTIONS = ("match", "combine", "prefix", "typos", "operators", "min_score")
_PAGE_OPTIONS = ("total", "facets", "sort", "highlight", "group_by", "per_group", "diversity", "min_similarity")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", help="what to search for; leave it out to browse")
    parser.add_argument("--vector", metavar="JSON", help="the query vector, or @FILE (default: from the index's model)")
    add_where(parser.add_argument, 'a filter such as {"year": {"$gte": 2020}}')
    parser.add_argument("--query", metavar="JSON", help="a whole query in its JSON form, or @FILE; options change it")

    option = parser.add_argument_group("matching the text").add_argument
    option("--in", dest="boosts", type=_boosts, metavar="A^2,B", help="the text fields to search, with any boosts")
    option("--match", choices=["any", "all", "phrase"], help="which of the words must match (default: any)")
    option("--combine", choices=["sum", "best"], help="the fields' scores (default: sum)")
    option("--prefix", action="store_true", default=None, help="the last word may be unfinished")
    option("--typos", action="store_true", default=None, help="allow an edit or two in a word")
    option("--operators", action="store_true", default=None, help='read "a phrase" and -word as a search box does')
    option("--min-score", type=float, metavar="X", help="drop the text leg's hits under this BM25 score")

    option = parser.add_argument_group("the page").add_argument
    option("--limit", type=int, metavar="N", help="hits to show (default: 10)")
    option("--offset", type=int, metavar="N", help="hits to skip")
    option("--fields", type=names, metavar="A,B", help="fields to return (default: all but vectors)")
    option("--total", action="store_true", default=None, help="count all the matches")
    option("--facet", dest="facets", type=_facet, action="append", metavar="FIELD[:N|=EDGES]", help="count its values")
    option("--sort", type=names, action="extend", metavar="A,-B", help="order by these fields; - is descending")
    option("--highlight", type=names, action="extend", metavar="A,B", help="mark the matching words in these fields")
    option("--group-by", metavar="FIELD", help="keep the best hits of each of its values")
    option("--per-group", type=int, metavar="N", help="how many (default: 1)")
    option("--diversity", type=float, metavar="X", help="from 0 to 1: prefer hits that are unlike those above")
    option("--min-similarity", type=float, metavar="X", help="drop the vector leg's hits under this score")
    option("--order", type=_order, action="append", default=[], metavar="[-]FIELD[^W]", help="boost by a field")

    add_query_options(parser)
    parser.add_argument("--explain", action="store_true", default=None, help="show each hit's rank in each leg")
    parser.add_argument("--show-request", action="store_true", help="print the plan and the requests; do not search")


def _weighted(text: str) -> tuple[str, float]:
    path, caret, weight = text.partition("^")
    try:
        return path, float(weight) if caret else 1.0
    except ValueError:
        raise argparse.ArgumentTypeError(f"write FIELD or FIELD^NUMBER, not {shown(text)}") from None


def _boosts(text: str) -> dict[str, float]:
    return dict(map(_weighted, names(text)))


def _order(text: str) -> Order:
    return Order(*_weighted(text))


def _facet(text: str) -> Facet:
    path, equals, edges = text.partition("=")
    try:
        if equals:
            return Facet(path, ranges=[_number_or_date(edge) for edge in names(edges)])
        path, colon, limit = text.rpartition(":")
        return Facet(path, int(limit)) if colon and limit.isdecimal() else Facet(text)
    except InvalidInputError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None


def _number_or_date(text: str) -> float | str:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def run(args: argparse.Namespace) -> int:
    can_lack_text = any((args.vector, args.query, args.where, args.sort, args.facets, args.total))
    if args.text is None and args.url and os.environ.get(URL_VARIABLE):
        # A lone argument is the text, unless text is needless and it is plainly a URL or a path.
        is_index = can_lack_text and ("://" in args.url or args.url.startswith(("./", "../", "/")))
        args.url, args.text = (args.url, None) if is_index else (None, args.url)
    if args.text is None and not can_lack_text:
        raise InvalidInputError(
            f"Give the index's URL (or set {URL_VARIABLE}), then the text or a --vector. "
            "To browse, give --where, --sort, --facet or --total."
        )
    query = _query(args)
    with open_index(args) as index:
        query = _with_text_options(index, query, args)
        if args.show_request:
            print_requests(index.translate(query), as_json=args.json)
            return 0
        hits = index.search(query)
    if args.json:
        print_json(hits.to_dict())
    else:
        print_page(hits, query)
    return 0


def _query(args: argparse.Namespace) -> Query:
    """The options replace the settings of `--query`, except that filters and legs add to its own."""
    base = Query() if args.query is None else query_from_json(json_argument("--query", args.query))
    given: dict[str, Any] = {
        "text": args.text and typed_text(args.text),
        "vector": json_argument("--vector", args.vector),
        **_given(args, "limit", "offset", "fields", "explain", *_PAGE_OPTIONS),
        **query_options(args),
    }
    settings = vars(base) | {name: value for name, value in given.items() if value is not None}
    if filters := [part for where in (settings["where"], where_of(args)) if (part := as_filter(where)) is not None]:
        settings["where"] = together(filters)
    if args.order:
        settings["legs"] = [*(settings["legs"] or ()), *args.order]
    return Query(**settings)


def _with_text_options(index: HybridSearcher, query: Query, args: argparse.Namespace) -> Query:
    """They are settings of a leg, so the legs that the text stands for on this index are written out."""
    options = _given(args, *_TEXT_OPTIONS) | ({} if args.boosts is None else {"fields": args.boosts})
    if not options:
        return query
    legs = list(legs_by_name(query, index.describe().schema, None).values())
    if args.boosts and query.text is not None and not any(isinstance(leg, Text) for leg in legs):
        legs.insert(0, Text(query.text))
    if not any(isinstance(leg, Text) for leg in legs):
        raise InvalidInputError("The options for matching text need TEXT, and an index with a text field.")
    legs = [replace(leg, **options) if isinstance(leg, Text) else leg for leg in legs]
    return replace(query, text=None, vector=None, sparse=None, min_similarity=None, legs=legs)


def _given(args: argparse.Namespace, *options: str) -> dict[str, Any]:
    return {name: value for name in options if (value := getattr(args, name)) is not None}
