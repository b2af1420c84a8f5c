"""How the target differs from the source in given documents."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from hybridsearcher.documents import HIDDEN, STALE, STORED, value_at
from hybridsearcher.errors import shown
from hybridsearcher.filters import F
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.equality import Equality, same_embedding, same_value
from hybridsearcher.migration.ownership import never_copied, source_trial
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.reading import Fetcher, refresh
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.trial import Trial
from hybridsearcher.schema import Document, Id

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

Suspects: TypeAlias = Mapping[Id, Id | None]
"""Target ids and, where it is known, the source id behind each."""

PAUSES = (0.02, 0.08, 0.3)  # Seconds for a mirrored write, which the source already has, to reach the target.
ONLY_IN_TARGET = "Only the target has it. Name it in target_fields (--target-field) to keep it."


@dataclass(slots=True)
class Fault:
    kind: Literal["missing", "extra", "different"]
    source_id: Id | None
    wanted: Document | None = None
    detail: str = ""
    foreign: bool = False
    """Whether the target's document shows signs of being somebody else's."""


class FaultFinder:
    """The target must exist. With `embeds`, the vectors that the target made are checked by making them again."""

    def __init__(self, route: Route, *, embeds: bool) -> None:
        self._route = route
        self.source, self.target = route.source.describe(), route.target.describe()
        self.conversion = conversion = conversion_for(route, self.source.schema, self.target.schema)
        self.fetcher = Fetcher(arrays=route.arrays)
        lost = {route.renames.path(path) for path in self.source.unreadable} - {None, *conversion.embedded}
        unreadable = {*self.target.unreadable, *filter(None, lost if route.transform is None else ())}
        self.equality = Equality(self.target.schema, unreadable | route.target_fields)
        self.uncompared = {
            path: f"The {'target' if path in self.target.unreadable else 'source'} cannot return it. "
            "Name it in target_fields (--target-field) to accept that."
            for path in sorted(unreadable - conversion.excused)
        }
        """The reason for each field that has values and is not compared."""
        unchecked = unreadable | conversion.excused
        self._checked = {path: leaf for path, leaf in conversion.embedded.items() if embeds and path not in unchecked}
        self.unexplained: set[str] = set()
        """Fields that the target has values in, and that no document had filled when they were met."""
        self.owned = route.target
        """The part of the target in which a document can be extra."""
        self.repeated: set[Id] = set()
        """The ids that the target may hold several times. A read by id shows only one of those documents."""

    def find(self, suspects: Suspects, pauses: Iterable[float] = PAUSES) -> dict[Id, Fault]:
        """The faults that a fresh read of both sides shows, and that are still there after each pause."""
        faults, pauses = self._reread(suspects), iter(pauses)
        while faults and (pause := next(pauses, None)) is not None:
            time.sleep(pause)
            faults = self._reread({key: fault.source_id for key, fault in faults.items()})
        return faults

    def fetch(self, searcher: HybridSearcher, ids: Iterable[Id]) -> dict[Id, Document]:
        return self.fetcher.by_id(searcher, ids, STORED)

    def compare(self, items: Sequence[Converted], found: Mapping[Id, Document]) -> dict[Id, Fault]:
        """The documents that are missing or different. Both arguments are used up."""
        faults, kept = {}, self.conversion.kept
        outdated = self._outdated_vectors(items, found)
        for item in items:
            key, wanted = item.target_id, item.document
            if (stored := found.get(key)) is None:
                faults[key] = Fault("missing", item.source_id, wanted)
                continue
            stale, hidden = stored.pop(STALE, None), stored.pop(HIDDEN, {})
            if item.hidden or hidden or kept:
                self._compare_one_sided(item, stored, hidden)
            paths = self.equality.differences(self._with_own_values(wanted, stored, kept), stored)
            if paths and self._route.verbatim is not None:
                paths = _within_source(wanted, stored, paths)
            vectors = outdated.get(key, [])
            if paths or vectors or stale:
                self.conversion.carry_over(wanted, stored, vectors)
                detail = f"Differs in {shown(paths + vectors)[1:-1]}." if paths or vectors else stale
                faults[key] = fault = Fault("different", item.source_id, wanted, detail)
                if not paths and not self.conversion.afresh.issuperset(vectors):
                    fault.foreign = True
                    fault.detail += " That is not the vector which the target's model makes of the text."
        return faults

    def _with_own_values(self, wanted: Document, stored: Document, kept: set[str]) -> Document:
        """So that what only the target has, or makes, is no difference."""
        for path in (*kept, *self.conversion.embedded):
            if value_at(wanted, path) is None and (value := value_at(stored, path)) is not None:
                wanted = _with_value(wanted, path.split("."), value)
        return wanted

    def _compare_one_sided(self, item: Converted, stored: Document, hidden: Document) -> None:
        """Fields that a `schema=` hides, or that only the target has. A repair would not write them."""
        conversion = self.conversion
        for name, value in item.hidden.items():
            if not same_value(value, hidden.get(name, stored.get(name))):
                self.leaves_out(name)
        for path in {*conversion.target_only, *hidden} - conversion.excused - item.hidden.keys():
            value = hidden.get(path, value_at(stored, path))
            if value is None or value_at(item.document, path) is not None:
                continue
            if path in conversion.withheld:
                self.uncompared[path] = (
                    "The two sides' vectors are not known to come from one model, so the target keeps its own. "
                    "Name it in target_fields (--target-field) to accept that, as reverse() does."
                )
            else:
                self.uncompared[path] = ONLY_IN_TARGET
        self.unexplained.update(name for name in conversion.unseen if stored.get(name) is not None)
        for name in hidden.keys() & item.document.keys():
            stored[name] = hidden[name]

    def leaves_out(self, name: str) -> None:
        self.uncompared[name] = (
            "The source's documents are read without it, and the target lacks its values. Make it a source field "
            f"(schema= or id_field) and copy it, or drop it with rename={{{shown(name)}: None}}."
        )

    def _outdated_vectors(self, items: Sequence[Converted], found: Mapping[Id, Document]) -> dict[Id, list[str]]:
        outdated: dict[Id, list[str]] = {}
        for path, leaf in self._checked.items():
            ids = [item.target_id for item in items if value_at(item.document, path) is None]
            stored = [found[key] for key in ids if key in found]
            for document, made in zip(stored, self._route.target.embed(stored, path), strict=True):
                if not same_embedding(made, value_at(document, path), leaf):
                    outdated.setdefault(document["id"], []).append(path)
        return outdated

    def _reread(self, suspects: Suspects) -> dict[Id, Fault]:
        route = self._route
        refresh(route.source)
        refresh(route.target)
        guess = self.source.schema.id_type is self.target.schema.id_type  # An unknown source id may be the target's.
        source_ids = {key: key if source is None and guess else source for key, source in suspects.items()}
        wanted = self._converted(route.source, source_ids.values())
        items = [wanted[key] for key in suspects if key in wanted]
        faults = self.compare(items, self.fetch(route.target, [item.target_id for item in items]))
        for item in items:
            key = item.target_id
            if key in self.repeated and key not in faults and self.owned.count(F("id") == key) > 1:
                self.conversion.carry_over(item.document, self.fetch(route.target, [key]).get(key, {}))
                faults[key] = Fault("different", item.source_id, item.document, "The target holds it more than once.")
        if self.owned is not route.target:
            different = [key for key, fault in faults.items() if fault.kind == "different"]
            for key in set(different) - self.fetcher.by_id(self.owned, different, []).keys():
                faults[key].foreign = True
                faults[key].detail += " The target's document lies outside the filter."

        unwanted = self.fetcher.by_id(self.owned, [key for key in suspects if key not in wanted])
        if unwanted and self.owned is not route.target and route.transform is not None:
            # The transform may carry a document from outside the filter to inside it. That one is another copy's.
            for key, item in self._converted(route.whole_source, [source_ids[key] for key in unwanted]).items():
                if key in unwanted and key not in self.compare([item], unwanted):
                    del unwanted[key]
        for key, document in unwanted.items():
            if self._never_copied is None or not self._never_copied(document):
                faults[key] = self._extra(source_ids[key], document)
        return {key: faults[key] for key in suspects if key in faults}

    def _extra(self, source_id: Id | None, document: Document) -> Fault:
        if self._as_source is None or (refusal := self._as_source.refusal(document)) is None:
            return Fault("extra", source_id)
        return Fault("extra", source_id, detail=f"The source could not hold it: {refusal}", foreign=True)

    @cached_property
    def _as_source(self) -> Trial | None:
        return source_trial(self._route, self.source, self.target)

    @cached_property
    def _never_copied(self) -> Callable[[Document], bool] | None:
        return None if self._route.forward is None else never_copied(self._route.forward)

    def _converted(self, source: HybridSearcher, source_ids: Iterable[Id | None]) -> dict[Id, Converted]:
        """What the target should hold for these source ids, by target id."""
        items = self.conversion.of(self.fetch(source, [key for key in source_ids if key is not None]).values())
        return {item.target_id: item for item in items if item.problem is None}


def _within_source(wanted: Document, stored: Document, paths: list[str]) -> list[str]:
    """A faithful copy compares `_source` as one text. A report names the fields in it."""
    one, other = (json.loads(document["_source"]) for document in (wanted, stored))
    names = [name for name in one | other if not same_value(one.get(name), other.get(name))]
    return [name for path in paths for name in (names if path == "_source" and names else [path])]


def _with_value(document: Document, path: list[str], value: object) -> Document:
    inner = document.get(path[0])
    if path[1:]:
        value = _with_value(inner if isinstance(inner, dict) else {}, path[1:], value)
    return {**document, path[0]: value}
