"""`hybridsearcher replace URL FILE --where JSON`"""

from __future__ import annotations

import argparse

from hybridsearcher.cli.arguments import add_index, add_where, where_of
from hybridsearcher.cli.changing import change
from hybridsearcher.cli.reading import add_file
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.results import ReplaceResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    add_file(parser)
    add_where(parser.add_argument, 'the documents that the file replaces, such as {"parent": "guide.pdf"}')


def run(args: argparse.Namespace) -> int:
    if (where := where_of(args)) is None:
        raise InvalidInputError("Say with --where which documents the file replaces.")
    return change(args, lambda index, documents: index.replace(documents, where=where, on_error="collect"), _summary)


def _summary(result: ReplaceResult) -> str:
    deleted = f"{result.deleted:,} deleted" if result.ok else "none deleted, since some were rejected"
    return f"{result.written:,} documents written, {result.unchanged:,} unchanged, {deleted}."
