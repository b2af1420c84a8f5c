"""`hybridsearcher add-fields URL NAME=TYPE...`"""

from __future__ import annotations

import argparse
import re
from typing import Any

from hybridsearcher import DenseField, SparseField, TextField
from hybridsearcher.cli.arguments import add_index, add_text_options, open_index, text_options
from hybridsearcher.cli.output import print_json
from hybridsearcher.cli.reading import name_and_kind
from hybridsearcher.cli.schema_table import print_schema
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.files.schemas import PLAIN_TYPES

_FIELD = re.compile(r"(?P<field>[^/=]+=[a-z\[\]]+)(:(?P<size>\d{1,9}))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    parser.add_argument("fields", metavar="NAME=TYPE", nargs="+", help="a type as for load --type, or vector:SIZE")
    add_text_options(parser.add_argument)
    parser.add_argument("--metric", choices=["cosine", "l2", "ip"], help="of the vector fields (default: cosine)")


def run(args: argparse.Namespace) -> int:
    if args.url and _FIELD.fullmatch(args.url):  # The URL was left out.
        args.url, args.fields = None, [args.url, *args.fields]
    fields = dict(_field(text, args) for text in args.fields)
    if len(fields) < len(args.fields):
        raise InvalidInputError("A field is named twice.")
    for cls, given in ((TextField, text_options(args)), (DenseField, args.metric)):
        if given and not any(isinstance(field, cls) for field in fields.values()):
            raise InvalidInputError(f"There are options for a {cls.kind} field, but none is being added.")
    with open_index(args) as index:
        index.add_fields(fields)
        schema = index.describe().schema
    if args.json:
        print_json({"ok": True, "schema": schema.to_dict()})
    else:
        print_schema(schema, title=f"Added {', '.join(fields)}", notes={})
    return 0


def _field(text: str, args: argparse.Namespace) -> tuple[str, Any]:
    parts = _FIELD.fullmatch(text)
    try:
        name, kind = name_and_kind(parts["field"] if parts else "", "NAME")
    except argparse.ArgumentTypeError as error:
        raise InvalidInputError(f"{shown(text)} is not a field: {error}.") from None
    size = parts and parts["size"]
    if (kind == "vector") != bool(size):
        raise InvalidInputError(f"A vector, and only a vector, has a size, as in {name}=vector:384.")
    if size:
        return name, DenseField(int(size), args.metric or "cosine", required=False)
    if kind == "text":
        return name, TextField(**text_options(args))
    return name, SparseField(required=False) if kind == "sparse" else PLAIN_TYPES[kind]
