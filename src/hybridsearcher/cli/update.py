"""`hybridsearcher update URL FILE`"""

from __future__ import annotations

import argparse

from hybridsearcher.cli.arguments import add_index
from hybridsearcher.cli.changing import change
from hybridsearcher.cli.reading import add_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    add_file(parser)


def run(args: argparse.Namespace) -> int:
    return change(
        args,
        lambda index, changes: index.update(changes, on_error="collect"),
        lambda result: f"Updated {result.written:,} documents.",
        partial=True,
    )
