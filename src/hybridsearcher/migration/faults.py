"""How the target differs from the source in given documents, read afresh from both."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from hybridsearcher.errors import shown
from hybridsearcher.migration.equality import Equality
from hybridsearcher.migration.ownership import source_trial
from hybridsearcher.migration.route import Route, refresh
from hybridsearcher.migration.trial import Trial
from hybridsearcher.schema import Document, Id

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

Suspects: TypeAlias = Mapping[Id, Id | None]
"""Target ids and, where it is known, the source id behind each."""

PAUSES = (0.02, 0.08, 0.3)  # Seconds for a mirrored write, which the source already has, to reach the target.


@dataclass(slots=True)
class Fault:
    kind: Literal["missing", "extra", "different"]
    source_id: Id | None
    wanted: Document | None = None
    detail: str = ""
    foreign: bool = False
    """Whether the target's document shows signs of being somebody else's."""


class FaultFinder:
    """The target must exist."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._source, self.target = route.source.describe(), route.target.describe()
        self.conversion = route.conversion(self._source.schema, self.target.schema)
        unreadable = {*self.target.unreadable, *map(route.renames.path, self._source.unreadable)}
        self.unreadable = sorted(path for path in unreadable if path is not None)
        self.equality = Equality(self.target.schema, self.unreadable)
        self.owned = route.target
        """The part of the target in which a document can be extra."""

    def find(self, suspects: Suspects, pauses: Iterable[float] = PAUSES) -> dict[Id, Fault]:
        """The faults that are still there after each pause."""
        faults, pauses = self._reread(suspects), iter(pauses)
        while faults and (pause := next(pauses, None)) is not None:
            time.sleep(pause)
            faults = self._reread({key: fault.source_id for key, fault in faults.items()})
        return faults

    def fetch(self, searcher: HybridSearcher, ids: list[Id]) -> dict[Id, Document]:
        documents = searcher.get(ids, arrays=self._route.arrays) if ids else []
        return {document["id"]: document for document in documents}

    def source_ids(self, suspects: Suspects) -> Suspects:
        """An unknown source id is taken to be the target's, if it can be."""
        guess = self._source.schema.id_type is self.target.schema.id_type
        return {key: key if source is None and guess else source for key, source in suspects.items()}

    def _reread(self, suspects: Suspects) -> dict[Id, Fault]:
        route, differences = self._route, self.equality.differences
        refresh(route.source)
        refresh(route.target)
        source_ids = self.source_ids(suspects)
        wanted = self._images(route.source, source_ids.values())
        found = self.fetch(route.target, [key for key in suspects if key in wanted])
        unwanted = self.fetch(self.owned, [key for key in suspects if key not in wanted])
        if unwanted and self.owned is not route.target and route.transform is not None:
            # The transform may carry a document from outside the filter to inside it. That one is another copy's.
            for key, image in self._images(route.whole_source, [source_ids[key] for key in unwanted]).items():
                if key in unwanted and not differences(image, unwanted[key]):
                    del unwanted[key]

        faults = {}
        for key, source_id in source_ids.items():
            if key in unwanted:
                faults[key] = self._extra(source_id, unwanted[key])
            elif key in wanted and key not in found:
                faults[key] = Fault("missing", source_id, wanted[key])
            elif key in wanted and (paths := differences(wanted[key], found[key])):
                faults[key] = Fault("different", source_id, wanted[key], f"Differs in {shown(paths)[1:-1]}.")
        if self.owned is not route.target:
            different = [key for key, fault in faults.items() if fault.kind == "different"]
            for key in set(different) - self.fetch(self.owned, different).keys():
                faults[key].foreign = True
                faults[key].detail += " The target's document lies outside the filter."
        return faults

    def _extra(self, source_id: Id | None, document: Document) -> Fault:
        if self._as_source is None or (refusal := self._as_source.refusal(document)) is None:
            return Fault("extra", source_id)
        return Fault("extra", source_id, detail=f"The source could not hold it: {refusal}", foreign=True)

    @cached_property
    def _as_source(self) -> Trial | None:
        return source_trial(self._route, self._source, self.target)

    def _images(self, source: HybridSearcher, source_ids: Iterable[Id | None]) -> dict[Id, Document]:
        """What the target should hold for these source ids, by target id."""
        items = self.conversion.of(self.fetch(source, [key for key in source_ids if key is not None]).values())
        return {item.target_id: item.document for item in items if item.problem is None}
