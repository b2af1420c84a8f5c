"""The rows of a run or judgements file: TREC's bare columns, or a table with a header as spreadsheets save it."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter

from hybridsearcher.errors import shown
from hybridsearcher.files import open_text
from hybridsearcher.files.names import letters_of
from hybridsearcher.files.numbers import read_number
from hybridsearcher.files.rows import RowError

FilePath = str | os.PathLike[str]

# Header names, as patterns over their letters in lower case.
QUERY_COLUMN = "(q|query|topic|question)(id|no)?"
DOCUMENT_COLUMN = "(corpus|doc|document|passage)(id|no)?|[dp]id"

_SEPARATORS = ("\t", ",", ";", "|", None)  # None is any white space.
_SAMPLE_LINES = 60


class Numbers:
    """The numbers of one file. 1,234 is read as a fraction, which `check` refuses unless another cell agrees."""

    def __init__(self) -> None:
        self._marks: set[str] = set()  # The decimal marks that some cell has proved.
        self._doubt: RowError | None = None

    def read(self, line: int, cell: str) -> float:
        """The cell's value, or NaN."""
        try:
            return float(cell)
        except ValueError:
            pass
        parsed = {}
        for mark in ",.":
            with suppress(ValueError):
                parsed[mark] = float(read_number(cell, mark))
        if len(parsed) == 1:
            self._marks.update(parsed)
        elif len(set(parsed.values())) > 1 and self._doubt is None:
            self._doubt = RowError(line, f"the comma in {shown(cell)} may mark decimals or thousands; write a point")
        return next(iter(parsed.values()), math.nan)

    def check(self) -> None:
        if self._doubt and self._marks != {","}:
            raise self._doubt


def read_table(
    path: FilePath, columns: Sequence[str], bare: Mapping[int, Sequence[int]], layout: str
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line number and its cells for `columns`, which are patterns for the names in a header.

    `bare` gives their positions in a file with no header, by the number of cells. `layout` describes a good row.
    """
    with open_text(path) as text:
        sample = list(islice(text, _SAMPLE_LINES))
        separator = max(_SEPARATORS, key=lambda separator: _rows_that_fit(sample, separator))
        rows = _rows(chain(sample, text), separator)
        head = list(islice(rows, _SAMPLE_LINES))
        if not head:
            return
        for index, (_, header) in enumerate(head):
            if positions := _positions(header, columns):
                del head[: index + 1]  # What stands above the header is a title.
                widths = range(max(positions) + 1, len(header) + 1)
                break
        else:
            header = head[0][1]
            positions = bare.get(len(header), ())
            widths = range(len(header), len(header) + 1)
            if not positions:
                raise RowError(head[0][0], f"expected {layout}, but found {shown(header)}")

        pick = itemgetter(*positions)
        for line, cells in chain(head, rows):
            if len(cells) not in widths or "" in (picked := pick(cells)):
                raise RowError(line, f"expected {len(header)} cells ({layout}), but found {shown(cells)}")
            yield line, picked


def _rows(lines: Iterable[str], separator: str | None) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        if separator is None:
            cells = line.split()
        else:
            cells = [cell.strip() for cell in _split(line, separator)]
            while cells and not cells[-1]:
                cells.pop()
        if cells and not line.startswith(("# ", "#\n")):
            yield number, cells


def _split(line: str, separator: str) -> list[str]:
    """Where quotes do not enclose whole cells, as in the id `"Weird_Al"_Yankovic`, they are a part of the text."""
    if '"' in line:
        with suppress(csv.Error):
            padless = re.sub(rf'" +(?=[{separator}]|$)', '"', line)
            return next(csv.reader([padless], delimiter=separator, skipinitialspace=True, strict=True))
    return line.split(separator)


def _rows_that_fit(sample: Sequence[str], separator: str | None) -> int:
    rows = [cells for _, cells in _rows(sample, separator) if len(cells) >= 3]
    return sum(any(not math.isnan(Numbers().read(0, cell)) for cell in cells) for cells in rows)


def _positions(header: Sequence[str], columns: Sequence[str]) -> Sequence[int]:
    """Where each column is, or nothing if this row is no header. An id column beats one with the text."""
    names = list(map(letters_of, header))
    found = [[place for place, name in enumerate(names) if re.fullmatch(column, name)] for column in columns]
    return [max(places, key=lambda place: names[place].endswith("id")) for places in found] if all(found) else ()
