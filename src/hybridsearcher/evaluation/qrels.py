"""Relevance judgements."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.tables import DOCUMENT_COLUMN, QUERY_COLUMN, FilePath, Numbers, read_table
from hybridsearcher.files.rows import RowError, naming_places

Qrels = dict[str, dict[str, int]]
QrelsInput = Mapping[Any, Mapping[Any, int]] | FilePath

_MAX_GRADE = 10_000  # trec_eval keeps a table with a row for every grade up to the highest.
_GRADE_RULE = f"a grade is a whole number between -{_MAX_GRADE:,} and {_MAX_GRADE:,}"
_COLUMNS = (QUERY_COLUMN, DOCUMENT_COLUMN, "score|rel|relevance|relevant|grade|label|rating|judge?ment")
_LAYOUT = "BEIR's query-id, corpus-id, score or TREC's query, 0, document, grade"


def read_qrels(path: FilePath) -> Qrels:
    """The grade of each judged document by query, from BEIR's TSV or TREC qrels. A grade above 0 is relevant.

    Args:
        path: The file, which may be compressed.
    """
    qrels: Qrels = {}
    numbers = Numbers()
    with naming_places(os.fspath(path)):
        for line, (query, doc, cell) in read_table(path, _COLUMNS, {3: (0, 1, 2), 4: (0, 2, 3)}, _LAYOUT):
            if not _is_grade(grade := numbers.read(line, cell)):
                raise RowError(line, f"{_GRADE_RULE}, not {shown(cell)}; the columns are {_LAYOUT}")
            if (earlier := qrels.setdefault(query, {}).setdefault(doc, int(grade))) != grade:
                raise RowError(line, f"{shown(doc)} already has the grade {earlier} for query {shown(query)}")
        numbers.check()
    if not qrels:
        raise InvalidInputError(f"{os.fspath(path)} holds no judgements.")
    return qrels


def as_qrels(qrels: QrelsInput) -> Qrels:
    """Return judgements with every id as text, from any of the forms that `evaluate` takes.

    Args:
        qrels: A file of judgements, or each document's grade by query, as in `{"q1": {"doc": 1}}`.
    """
    if isinstance(qrels, (str, os.PathLike)):
        return read_qrels(qrels)
    if not isinstance(qrels, Mapping) or not all(isinstance(grades, Mapping) for grades in qrels.values()):
        raise InvalidInputError(f"qrels must be a path or {{query id: {{document id: grade}}}}, not {shown(qrels)}.")
    for query, grades in qrels.items():
        for doc, grade in grades.items():
            if not _is_grade(grade):
                raise InvalidInputError(f"Query {shown(query)} gives {shown(doc)} {shown(grade)}, but {_GRADE_RULE}.")
    return {str(query): {str(doc): int(grade) for doc, grade in grades.items()} for query, grades in qrels.items()}


def _is_grade(value: Any) -> bool:
    try:
        return bool(abs(value) <= _MAX_GRADE and value % 1 == 0)
    except TypeError:
        return False
