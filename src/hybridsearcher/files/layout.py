"""One pass over a file that learns how its rows become documents, and finds bad rows before anything is written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from hybridsearcher.documents import put_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.files.columns import Column, vector_advice
from hybridsearcher.files.data_file import DataFile, Progress
from hybridsearcher.files.groups import RowGroup
from hybridsearcher.files.ids import IdChoice
from hybridsearcher.files.names import find_column
from hybridsearcher.files.rows import Row, RowError
from hybridsearcher.files.type_candidates import Kind, Spelling
from hybridsearcher.schema import DenseField, Metric
from hybridsearcher.values import as_dense


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """What the file's owner says about it, in place of a guess. `text` lists all the columns to search as text."""

    id_column: str | None = None
    text: Sequence[str] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    skip: Sequence[str] = ()
    decimal_mark: str | None = None
    day_first: bool | None = None

    @property
    def stated_kinds(self) -> dict[str, Kind]:
        return {**dict.fromkeys(self.text, "text"), **self.kinds}


@dataclass(frozen=True, kw_only=True)
class Target:
    """What an index expects. A vector in `optional` may be left out: it is not required, or a model fills it in.

    `keys` are the fields that repeat the stored documents' ids; None if there are no documents to go by.
    """

    id_type: type
    kinds: Mapping[str, Kind]
    sizes: Mapping[str, int]
    optional: frozenset[str]
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    keys: Sequence[str] | None = None


class Layout:
    """Reads the whole file once, to infer its fields or to check it against an existing index's `target`.

    With `embedding`, a model is to make the vectors, so a row may lack one. `metric` is a new index's, and `lacks`
    the capabilities that it would not have. `partial` rows are changes to stored documents: they need only an id,
    JSON's null clears a field, and an empty cell leaves it.
    """

    def __init__(
        self,
        file: DataFile,
        corrections: Corrections,
        target: Target | None = None,
        *,
        embedding: bool = False,
        metric: Metric = "cosine",
        lacks: Collection[str] = (),
        partial: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self.file = file
        self.rows = 0
        self._is_new, self._partial, self.lacks = target is None, partial, lacks
        rows = file.rows(progress)
        first = next(rows, None)
        if first is None:
            raise InvalidInputError(f"{file.name} holds no documents.")
        with file.naming_places():
            named = corrections.id_column or file.dump.id_column
            id_type, keys = (target.id_type, target.keys) if target else (None, None)
            choice = IdChoice(*first, named, id_type, keys, in_table=file.format == "csv")
            self._group = self._new_group(corrections, target, choice.column)
            for place, row in chain([first], rows):
                choice.observe(place, row)
                self._group.observe(place, row)
                self.rows += 1
            self.ids = choice.settle(file.note, file.place)
            if partial and self.ids.column is None:
                raise RowError(first[0], "no column says which document to change. Name one with --id")
            self._group.settle()
        self.columns = {column.path: column for column in self._group.walk()}
        self._group.check_names([*corrections.stated_kinds, *corrections.skip], file.name)
        if target is None:
            self._choose_text(corrections)
        self.target = target or self._inferred_target(embedding, metric)
        with file.naming_places():
            self._check_vectors(progress)
        self._take_notes()

    def _new_group(self, corrections: Corrections, target: Target | None, id_column: str | None) -> RowGroup:
        # Semicolons separate cells where the comma is the decimal mark, but also in many files where it is not.
        marks = (".", ",") if self.file.separator == ";" else (".",)
        spelling = Spelling(
            all_text=self.file.format == "csv",
            decimal_marks=(corrections.decimal_mark,) if corrections.decimal_mark else marks,
            day_first=(True, False) if corrections.day_first is None else (corrections.day_first,),
            for_index=target is not None,
            lacks=self.lacks,
        )
        stated = corrections.stated_kinds
        group = RowGroup(spelling, stated, target.kinds if target else None, skip=corrections.skip)
        # The id column is also a field if its owner gives it a type, or if the index has a field of its name.
        if id_column is not None and not find_column([*stated, *(target.kinds if target else ())], [id_column]):
            group.ignored.add(id_column)
        elif id_column is None:
            group.ignored.add("id")  # Null in every row.
        return group

    def _choose_text(self, corrections: Corrections) -> None:
        guessed = [column for column in self._group.columns.values() if column.guessed]
        if corrections.text:
            for column in guessed:
                if column.kind == "text" and not column.is_long:
                    column.kind = "exact"
        elif not any(column.kind == "text" for column in self._group.columns.values()):
            strings = [column for column in guessed if column.kind == "exact" and column.filled and column.is_uniform]
            if strings := [column for column in strings if column.holds_words and column.path != self.ids.column]:
                max(strings, key=lambda column: column.mean_words).kind = "text"

    def _inferred_target(self, embedding: bool, metric: Metric) -> Target:
        kinds = {path: column.field_kind for path, column in self.columns.items()}
        sizes = {path: self.columns[path].vector_size for path, kind in kinds.items() if kind == "vector"}
        vectors = [path for path, kind in kinds.items() if kind in ("vector", "sparse")]
        lacking = {path: self.rows - self.columns[path].filled for path in vectors}
        optional = frozenset(path for path in vectors if lacking[path] and "optional_vectors" not in self.lacks)
        for path in sorted(optional - sizes.keys() if embedding else optional):
            self.file.note(f"{lacking[path]:,} of the rows have no {path}, so a search by it will not find those.")
        return Target(
            id_type=self.ids.type,
            kinds=kinds,
            sizes=sizes,
            optional=optional.union(sizes if embedding else ()),
            metrics=dict.fromkeys(sizes, metric),
        )

    def _check_vectors(self, progress: Progress | None) -> None:
        for path, size in self.target.sizes.items():
            column: Column | None = self.columns.get(path)
            expected = (column.filled if column else 0) if self._may_lack(path) else self.rows
            if (column.lengths[size] if column else 0) != expected:
                for _ in self.documents(progress):  # Raises at the first such row, with its line.
                    pass
            for _, place, vector in column.extremes.values() if column else ():
                try:
                    as_dense(f"the vector {path}", vector, DenseField(size, self.target.metrics.get(path, "cosine")))
                except InvalidInputError as error:
                    raise RowError(place, f"{error} {self._vector_advice(path)}") from error

    def _may_lack(self, path: str) -> bool:
        return self._partial or path in self.target.optional

    def _vector_advice(self, path: str) -> str:
        if self._is_new:
            return vector_advice(path)
        return f"--type and --skip cannot change {path} in an existing index: mend the row, or load a new index"

    def _take_notes(self) -> None:
        is_table = self.file.format in ("csv", "parquet")
        if self._partial and is_table and any(column.filled < self.rows for column in self._group.columns.values()):
            self.file.note("An empty cell leaves its field as it is. To clear a field, give it null in JSON.")
        for column in self.columns.values():
            for note in column.notes(self.file.place):
                self.file.note(note)

    def documents(self, progress: Progress | None = None) -> Iterator[dict[str, Any]]:
        """Read the file again, as documents that `upsert`, or if partial `update`, takes as they are."""
        sparse = [path for path, kind in self.target.kinds.items() if kind == "sparse" and not self._may_lack(path)]
        with self.file.naming_places():
            for row in self.file.rows(progress):
                document = self._document(row)
                for path in sparse:
                    put_at(document, path, value_at(document, path) or {})
                yield document

    def _document(self, row: Row) -> dict[str, Any]:
        place, cells = row
        try:
            document = {"id": self.ids.read(place, cells), **self._group.read(cells)}
        except ValueError as error:
            raise RowError(place, f"a value is {error}") from error
        if self._partial and self.file.format in ("json", "jsonl"):
            document |= self._group.nulls(cells)
        for path, size in self.target.sizes.items():
            vector = value_at(document, path)
            if vector is None and not self._may_lack(path):
                cause = f"document {shown(document['id'])} has no {path}, and each needs a vector"
                raise RowError(place, f"{cause}. {self._vector_advice(path)}")
            if vector is not None and len(vector) != size:
                cause = f"the vector {path} has {len(vector)} dimensions, but the field has {size}"
                raise RowError(place, f"{cause}. {self._vector_advice(path)}")
        return document
