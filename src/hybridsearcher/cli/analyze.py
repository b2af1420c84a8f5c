"""`hybridsearcher analyze URL TEXT`"""

from __future__ import annotations

import argparse

from hybridsearcher.cli.arguments import add_index, open_index, typed_text
from hybridsearcher.cli.output import print_json, print_line, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    parser.add_argument("text", metavar="TEXT", help="any text")
    parser.add_argument("--field", metavar="NAME", help="needed if the text fields are not all analysed alike")


def run(args: argparse.Namespace) -> int:
    text = typed_text(args.text)
    with open_index(args) as index:
        tokens = index.analyze(text, field=args.field)
    if args.json:
        print_json({"tokens": [token.to_dict() for token in tokens]})
    elif tokens:
        rows = [[token.term, token.kind, token.start, token.end, text[token.start : token.end]] for token in tokens]
        print_table(["term", "kind", "start", "end", "from"], rows)
    else:
        print_line("No terms.")
    return 0
