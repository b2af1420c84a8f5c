"""Rows from CSV and TSV as people save them: any usual separator, a title above the header, empty rows, totals."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

from hybridsearcher.errors import shown
from hybridsearcher.files.names import hints_of
from hybridsearcher.files.rows import ID_NAMES, Row, RowError

_Cells = tuple[int, list[str]]

_SEPARATORS = ",\t;|"
_SAMPLE_LINES = 60
_LONGEST_CELL = 64 << 20
_LONGEST_NAME = 64
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_FIGURE = re.compile(r"[-+]?\d[\d.,\s]*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def find_separator(text: TextIO) -> str:
    """The separator that cuts the most of the first lines into the same number of cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines = list(islice(text, _SAMPLE_LINES))
    text.seek(0)
    if lines and (hint := _EXCEL_HINT.match(lines[0])):
        return hint[1]

    def fit(separator: str) -> tuple[bool, int, int]:
        rows = [cells for _, cells in _records(lines, separator, strict=False) if len(cells) > 1]
        width, count = next(iter(Counter(map(len, rows)).most_common(1)), (0, 0))
        return any(map(_names_an_id, rows)), count, width

    return max(_SEPARATORS, key=fit)


def csv_rows(text: TextIO, separator: str, note: Callable[[str], None]) -> Iterator[Row]:
    """Cells come without the spaces around them, and empty ones as `None`."""
    quoted = separator != "\t" or _has_csv_quoting(text)
    if not quoted:
        note("The file's quotes do not enclose whole cells, so each is kept as a part of the text.")
    records = _records(text, separator, strict=True, quoted=quoted)
    sample = list(islice(records, _SAMPLE_LINES))
    if sample and _EXCEL_HINT.match(separator.join(sample[0][1])):
        del sample[0]
    if not sample:
        return
    top = _header_position(sample)
    line, header = sample[top]
    if top:
        note(f"The header is on line {line}; what is above it was skipped.")
    _check_header(line, header)
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    unnamed = [made for made, name in zip(names, header, strict=True) if not name]
    needed = max(number for number, name in enumerate(header, 1) if name)

    for line, cells in _without_totals(chain(sample[top + 1 :], records), note):
        if len(cells) < needed or any(cells[len(names) :]):
            raise RowError(
                line,
                f"the header has {needed} columns but this row has {len(cells)}, starting with {shown(cells[0])}. "
                f"A cell that holds {shown(separator)} or a line break needs double quotes around it",
            )
        row = {name: cell or None for name, cell in zip(names, cells, strict=False)}
        for name in unnamed:
            if row.get(name) is None:
                row.pop(name, None)
        yield line, row


def _has_csv_quoting(text: TextIO) -> bool:
    """Spreadsheets quote a TSV's cells as in CSV. In plain TSV, as databases write it, a quote is only a character."""
    try:
        for _ in csv.reader(text, delimiter="\t", skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    finally:
        text.seek(0)
    return True


def _records(lines: Iterable[str], separator: str, *, strict: bool, quoted: bool = True) -> Iterator[_Cells]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise RowError(
            line, f'a quote is out of place or never closed ({error}). Inside a quoted cell, write " as ""'
        ) from error


def _names_an_id(cells: list[str]) -> bool:
    return any(
        cell.lower() in ID_NAMES or (len(cell) <= _LONGEST_NAME and hints_of(cell) & {"key", "own key"})
        for cell in cells
    )


def _could_be_header(cells: list[str]) -> bool:
    return _names_an_id(cells) or not (_FIGURE.fullmatch(cells[0]) or any(len(cell) > _LONGEST_NAME for cell in cells))


def _header_position(sample: list[_Cells]) -> int:
    """A title, export details and group names all fill fewer cells than the header below them."""
    filled = [sum(map(bool, cells)) for _, cells in sample]
    for position, (_, cells) in enumerate(sample):
        if _names_an_id(cells) and filled[position] > max(filled[:position], default=0):
            return position
    usual_width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
    for position, (line, cells) in enumerate(sample):
        if len(cells) >= usual_width and 2 * filled[position] > max(filled):
            # With no id to go by, only a gap tells a title from a header that is too short for its rows.
            set_apart = position and (line > sample[position - 1][0] + 1 or len(sample[0][1]) == len(cells))
            return position if set_apart and _could_be_header(cells) else 0
    return 0


def _check_header(line: int, header: list[str]) -> None:
    if not _could_be_header(header):
        raise RowError(line, f"the first row must name the columns, but it is {shown(header)}")
    name, count = Counter(filter(None, header)).most_common(1)[0]
    if count > 1:
        raise RowError(line, f"{count} columns are named {shown(name)}")


def _without_totals(records: Iterable[_Cells], note: Callable[[str], None]) -> Iterator[_Cells]:
    held = None
    for record in records:
        if held:
            yield held
        held = record
    if held:
        label, *figures = filter(None, held[1])
        if _TOTAL.fullmatch(label) and figures and all(map(_FIGURE.fullmatch, figures)):
            note(f"Line {held[0]} is a row of totals and was skipped.")
        else:
            yield held
