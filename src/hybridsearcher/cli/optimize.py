"""`hybridsearcher optimize URL`"""

from __future__ import annotations

import argparse

from hybridsearcher.cli.arguments import add_index, open_index
from hybridsearcher.cli.output import print_json, print_line, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)


def run(args: argparse.Namespace) -> int:
    with open_index(args) as index, progress_bar("Optimizing"):
        index.optimize()
    if args.json:
        print_json({"ok": True})
    else:
        print_line("The index is optimized.")
    return 0
