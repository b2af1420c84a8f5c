"""Query sets: a file, a mapping from id to query, or a plain list."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import orjson

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.tables import FilePath
from hybridsearcher.files import open_text
from hybridsearcher.files.csv_rows import csv_rows, find_separator
from hybridsearcher.files.json_rows import json_rows
from hybridsearcher.files.names import letters_of
from hybridsearcher.files.rows import Row, RowError, naming_places
from hybridsearcher.files.saved_queries import query_from_json
from hybridsearcher.files.text import format_suffix
from hybridsearcher.query.arguments import Query

QueriesInput = Mapping[Any, Query | str] | Iterable[Query | str] | FilePath

_ID_KEYS = ("id", "qid", "queryid")
_TEXT_KEYS = {"text", "query"}
_JSON_KEYS = ("vector", "where")
_OPTIONS = {option.name for option in fields(Query)}
_SEARCHED_FOR = ("text", "vector", "sparse", "legs")
_BROWSING = ("sort", "facets", "total")
# Any other unknown key may be a misspelt `where`.
_IGNORED_KEYS = ("metadata", "title", "description", "narrative", "note", "notes", "remarks", "comment", "comments")
_ID_AND_TEXT = re.compile(r"\s*(\S+) *\t(.*\S.*)")
_ID_AND_TEXT_WITHOUT_TAB = re.compile(r'"?[\w.-]*\d"?([;|]|,(?!\d)).')
_ID_WITHOUT_TEXT = re.compile(r"[\w.-]*\d\t\s*")
_LINES_TO_HEADER = 10
_NO_TEXT = "this query's text is empty or missing, and it has no vector or legs"
_NEEDS_HEADER = "a header must name the columns, such as id and text"


def read_queries(path: FilePath) -> dict[str, Query]:
    """Queries by id, from one query a line, `id<TAB>text` lines, CSV with a header, or JSON Lines.

    A record has `_id` or `id`, then `text` with optional `vector` and `where`, or a whole `Query.to_dict()`.
    In a file without ids, the queries are numbered from 1.

    Args:
        path: The file, which may be compressed.
    """
    with open_text(path) as file:
        content = file.read()
    queries: dict[str, Query] = {}
    with_ids = set()
    with naming_places(os.fspath(path)):
        for line, row in _rows(content, format_suffix(path)):
            name, query = _query(line, row)
            with_ids.add(name is not None)
            if len(with_ids) > 1:
                raise RowError(line, "either every query needs an id, or none")
            if name in queries:
                raise RowError(line, f"the query id {shown(name)} appears twice")
            queries[name or str(len(queries) + 1)] = query
    if not queries:
        raise InvalidInputError(f"{os.fspath(path)} holds no queries.")
    return queries


def as_queries(queries: QueriesInput) -> dict[str, Query]:
    """Return queries by id, from any of the forms that `evaluate` takes.

    Args:
        queries: A file of queries, a mapping from id to a `Query` or a text, or a list of those, numbered from 1.
    """
    if isinstance(queries, (str, os.PathLike)):
        return read_queries(queries)
    if not isinstance(queries, Iterable):
        raise InvalidInputError(f"queries must be a path, a mapping from id to query or a list, not {shown(queries)}.")
    named = {}
    for name, query in queries.items() if isinstance(queries, Mapping) else enumerate(queries, 1):
        if not isinstance(query, (Query, str)):
            raise InvalidInputError(f"Query {shown(name)} must be text or a Query, not {shown(query)}.")
        named[str(name)] = Query(query) if isinstance(query, str) else query
    return named


def _rows(content: str, suffix: str) -> Iterator[Row]:
    text = io.StringIO(content)
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', content):
        return json_rows(text, one_a_line=suffix != ".json") if content.strip() else iter(())
    lines = [(number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip()]
    if suffix == ".csv" or _has_header([line for _, line in lines[:_LINES_TO_HEADER]]):
        return map(_with_json_cells, csv_rows(text, find_separator(text), note=lambda _: None))
    if suffix == ".tsv" and lines and letters_of(lines[0][1]) in _TEXT_KEYS:  # The header of its only column.
        del lines[0]
    pairs = [(number, pair) for number, line in lines if (pair := _ID_AND_TEXT.fullmatch(_unquoted(line)))]
    if not pairs:
        if lines and all(_ID_WITHOUT_TEXT.fullmatch(line) for _, line in lines):
            raise RowError(lines[0][0], _NO_TEXT)
        # Searching for a whole row, id and all, would give wrong figures and no error.
        if len(lines) > 1 and all("\t" in line.strip() or _ID_AND_TEXT_WITHOUT_TAB.match(line) for _, line in lines):
            raise RowError(lines[0][0], f"this is a table, but not of an id, a tab and the text, so {_NEEDS_HEADER}")
        return ((number, {"text": line.strip()}) for number, line in lines)
    if len(pairs) < len(lines):
        odd = min({number for number, _ in lines} - {number for number, _ in pairs})
        raise RowError(odd, f"line {pairs[0][0]} is an id, a tab and the text, but this line is not")
    if wide := [number for number, pair in pairs if "\t" in pair[2].strip()]:
        raise RowError(wide[0], f"with more than two columns, {_NEEDS_HEADER}")
    return ((number, {"id": pair[1], "text": pair[2].strip()}) for number, pair in pairs)


def _has_header(lines: list[str]) -> bool:
    """The word "text" or "query" could also be a query, so it takes a second known name, or a tab on the first line."""
    for line in lines:
        names = set(map(letters_of, re.split(r"[\t,;|]", line)))
        if names & _TEXT_KEYS and names & {*_ID_KEYS, *_JSON_KEYS}:
            return True
    top = lines[0].split("\t") if lines else []
    return len(top) > 1 and not _TEXT_KEYS.isdisjoint(map(letters_of, top))


def _unquoted(line: str) -> str:
    """A quoted id shows that a spreadsheet put quotes around every cell."""
    return "\t".join(next(csv.reader([line], delimiter="\t"))) if re.match(r'"[^"\s]+"\t', line) else line


def _with_json_cells(record: Row) -> Row:
    line, row = record
    for name, cell in list(row.items()):
        if cell is None and letters_of(name) == "where":  # A table has no other way to leave it out.
            del row[name]
        elif cell is not None and letters_of(name) in _JSON_KEYS:
            try:
                row[name] = orjson.loads(cell)
            except orjson.JSONDecodeError as error:
                raise RowError(line, f"{name} is not valid JSON: {shown(cell)}") from error
    return record


def _query(line: int, row: dict[str, Any]) -> tuple[str | None, Query]:
    name, options = None, {}
    for given, value in row.items():
        key = letters_of(given)
        if key in _ID_KEYS:
            if type(value) not in (str, int) or value == "":
                raise RowError(line, f"a query id is text or a whole number, not {shown(value)}")
            if name not in (None, str(value)):
                raise RowError(line, f"this query has two ids, {shown(name)} and {shown(value)}")
            name = str(value)
        elif key not in _IGNORED_KEYS:
            option = "text" if key == "query" and "text" not in row else given.strip().lower()
            if option in options:
                raise RowError(line, f"this query gives {option} twice")
            options[option] = value
    browses = any(options.get(key) for key in _BROWSING)
    if options.keys() <= _OPTIONS and all(options.get(key) in (None, []) for key in _SEARCHED_FOR) and not browses:
        raise RowError(line, _NO_TEXT)
    try:
        return name, query_from_json(options)
    except InvalidInputError as error:
        raise RowError(line, str(error).rstrip(".")) from error
