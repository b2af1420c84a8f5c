"""How a mirror turns the primary's documents and searches into the secondary's."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.migration.conversion import Conversion, Converted, is_open_ended
from hybridsearcher.migration.ownership import owned_filter, same_index
from hybridsearcher.migration.queries import query_for_target
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document, Id, Tree

ONE_INDEX = "The primary and the secondary are the same index, where a repeated write could undo a later one."
_LIFETIME = 2.0  # Seconds for which the two descriptions are trusted: either index may be made again.


class DocumentMapping:
    """The options of a migration, or none, and the two indexes as last described.

    `ids_kept` and `filter_kept` say whether the transform leaves the ids, and the fields of `where`, as they are.
    With `verbatim`, the fields of a faithful copy's view, documents are passed on as that copy would.
    """

    def __init__(
        self, route: Route, *, ids_kept: bool = True, filter_kept: bool = True, verbatim: Tree | None = None
    ) -> None:
        self.verbatim = verbatim
        self.route, self.ids_kept, self._filter_kept = route, ids_kept, filter_kept
        self.one_index = False
        self._described: Described | None = None
        self._expires = 0.0

    def forget(self) -> None:
        self._expires = 0.0

    def described(self, primary: Any, secondary: Any) -> Generator[Callable[[], Any], Any, Described]:
        if self._described is None or time.monotonic() > self._expires:
            source, target = (yield primary.describe), (yield secondary.describe)
            self.one_index = same_index(source, target)
            self._described, self._expires = Described(self, source, target), time.monotonic() + _LIFETIME
        if self.one_index:
            raise InvalidInputError(ONE_INDEX)
        return self._described

    def owned(self, target: Description) -> Filter | None:
        return owned_filter(self.route, target, keeps_filter_fields=self._filter_kept)

    def repeats(self, where: Filter | None) -> bool:
        """Whether the secondary can be sent a delete with this filter, or else has to be told which documents went."""
        route = self.route
        if route.is_partial or not self.ids_kept:
            return False
        return where is None or (route.transform is None and all(route.renames.path(t.path) for t in where.tests()))

    def target_id(self, document: Document) -> Id | None:
        """Of a stored document, which is read whole if ids change."""
        if self.ids_kept:
            key: Id = document["id"]
            return key
        assert self._described is not None
        item = self._described.convert(document)
        return None if item is None or item.problem else item.target_id

    def start_from(self, source: Description, target: Description) -> None:
        self._described = Described(self, source, target)


class Described:
    """What follows from one pair of descriptions."""

    def __init__(self, mapping: DocumentMapping, source: Description, target: Description) -> None:
        route = mapping.route
        self.source, self.target, self.owned = source, target, mapping.owned(target)
        # With no embedder on either side, the application gives both fields the one vector that it made.
        dense = source.schema.of_type(DenseField)
        given = [
            path
            for path, field in target.schema.of_type(DenseField).items()
            if path in dense and dense[path].origin == field.origin
        ]
        plain = route.source.embedder is None and route.target.embedder is None and not route.renames.moves
        self.conversion = Conversion(
            route, source.schema, target.schema, given if plain else (), open_ended=is_open_ended(source)
        )
        changes = route.transform or route.renames.moves or route.is_partial or self.conversion.reshapes
        self.verbatim = None if "verbatim" in {*source.lacks, *target.lacks} else mapping.verbatim
        changes = changes or self.verbatim is not None
        self.reads_primary = bool(changes or any(field.source for field in dense.values()))
        """Whether a write has to be read back, because the primary may complete it, or the mapping changes it."""
        self.query = partial(query_for_target, renames=route.renames, source=source.schema, conversion=self.conversion)

    def convert(self, document: Document) -> Converted | None:
        """The transform's own error makes a miss of that document, and of no other."""
        key = document["id"]
        try:
            return self.conversion(document)
        except Exception as error:
            return Converted(key, {"id": key}, f"The transform raised {type(error).__name__}: {error}")

    def stranded(self, item: Converted) -> str | None:
        """Why the secondary cannot have a vector for this version of the document, if it cannot."""
        for path in self.conversion.target_only.intersection(self.conversion.withheld) - self.conversion.excused:
            if value_at(item.document, path) is None:
                return (
                    f"The primary's vectors in {path!r} are not known to come from the secondary's model, and the "
                    "secondary has no embedder to make its own. Give it one, or use Migration.mirror()."
                )
        return None
