"""An index as a faithful copy sees it: each document is its routing and the text of its `_source`, never parsed."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import msgspec

from hybridsearcher.capabilities import BASIC_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import Driver, Page, Target, Transport, WriteReply
from hybridsearcher.drivers.lucene import attach, bulk, fetching, mappings, searching, sequence
from hybridsearcher.drivers.lucene.connecting import HttpDriver
from hybridsearcher.drivers.lucene.failures import IndexExistsError
from hybridsearcher.drivers.lucene.fitting import fit
from hybridsearcher.drivers.lucene.freshness import confirmed
from hybridsearcher.drivers.lucene.http import Http, Json, encode, index_path
from hybridsearcher.drivers.lucene.index import LuceneIndex, Version
from hybridsearcher.drivers.lucene.likeness import differences, lacking_fields
from hybridsearcher.drivers.lucene.portable import Blueprint, Definition, translate
from hybridsearcher.drivers.lucene.scan import scan_hits
from hybridsearcher.drivers.searches import EngineLeg
from hybridsearcher.drivers.steps import Compute, Steps, done
from hybridsearcher.errors import IndexNotFoundError
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Id, Schema, Tree

T = TypeVar("T")

SOURCE, ROUTING = "_source", "_routing"


class JsonText(str):
    """Equal to any text of the same value: an engine that rebuilds `_source`, or a client, spells it another way."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and (str.__eq__(self, other) or _canonical(self) == _canonical(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


def _canonical(text: str) -> bytes | str:
    try:
        return msgspec.json.encode(msgspec.json.decode(str(text)), order="sorted")
    except ValueError:
        return str(text)


def obstacle_to_verbatim(target: Target, index: LuceneIndex) -> dict[str, str]:
    """The entry for the index's `lacks`, if it cannot be an end of a faithful copy."""
    reasons = {
        "It was made by create, so a copy makes the target from its schema.": index.own,
        "It is opened with schema= or id_field, which change its documents.": target.schema is not None or index.key,
        "This login may not read its mapping.": index.settings is None,
        "Its _source leaves fields out.": index.unreadable,
    }
    return next(({"verbatim": reason} for reason, holds in reasons.items() if holds), {})


@dataclass(frozen=True, kw_only=True)
class VerbatimIndex(IndexInfo):
    real: LuceneIndex


class VerbatimDriver(Driver[VerbatimIndex]):
    """`filtered` are the fields that filters name. They are declared, and no document holds them."""

    capabilities = BASIC_CAPABILITIES | {"changes"}
    batch_bytes = 3 * 2**20
    writes_in_flight = 3

    def __init__(self, real: HttpDriver, filtered: Tree) -> None:
        self.target, self._real = real.target, real
        self.engine = real.engine  # type: ignore[misc]
        self._schema = Schema({SOURCE: str, ROUTING: str, **filtered})
        self._page_size: int | None = None
        self._version: Version | None = None
        self._wanted = self._blueprint = Blueprint()
        """The source's definition in this engine's words, and as much of it as this cluster accepts."""
        self.losses: Sequence[str] = ()
        """What the description is to list."""

    def definition(self) -> Steps[Definition]:
        return Definition(self.engine, self._real.name, (yield from attach.read_members(self._real.name)))

    def adopt(self, source: Definition) -> Steps[list[str]]:
        """Have `create` make an index like the source. Gives what that index, or the one that is there, lacks of it."""
        try:
            differing = yield from self.align(source, extend=False)
        except IndexNotFoundError:
            differing = []
        return self._blueprint.losses + differing

    def align(self, source: Definition, *, extend: bool) -> Steps[list[str]]:
        """How this index's fields differ from the source's. With `extend`, it first gets those that it lacks.

        Otherwise the engine would guess the type of a field that the source has gained, from its first value.
        """
        if self._version is None:
            self._version = (yield from self._real.version()).version
        if (wanted := translate(source, self.engine, self._version)) != self._wanted:
            self._blueprint, self._wanted = (yield from fit(deepcopy(wanted))), wanted
        found = translate((yield from self.definition()), self.engine, self._version)
        if extend and (additions := lacking_fields(self._blueprint, found)):
            for name, entry in additions.items():  # One that is refused stays a difference, and holds up no other.
                body = encode({"properties": {name: entry}})
                yield Http("PUT", f"{index_path(self._real.name)}/_mapping", body, tolerated=(400, 403))
            found = translate((yield from self.definition()), self.engine, self._version)
        return differences(self._blueprint, found)

    def connect(self) -> Transport:
        return self._real.connect()

    def inspect(self) -> Steps[VerbatimIndex]:
        real = yield from self._real.inspect()
        losses = (*self.losses, *self._real.dialect.read_back_notes(real))
        return VerbatimIndex(
            engine=self.engine,
            version=real.version,
            schema=self._schema,
            identity=real.identity,
            stores=real.stores,
            created=real.created,
            lacks=real.cluster.lacks,
            filterable_text=real.filterable_text & self._schema.leaves.keys(),
            unique_ids=real.unique_ids,
            read_only=real.read_only,
            notes=losses,
            losses=frozenset(losses),
            real=real,
        )

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        mappings.chosen_settings(self._real.name, options)
        texts = frozenset(path for path, leaf in self._schema.leaves.items() if leaf.kind == "text")
        note = "This is a faithful copy: the target gets the source's mapping, settings, routing and _source."
        return done(
            IndexInfo(engine=self.engine, version="", schema=self._schema, filterable_text=texts, notes=(note,))
        )

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        cluster = yield from self._real.version()
        settings = {
            name: value
            for name, value in self._blueprint.settings.items()
            if not (cluster.serverless and _lays_out(name))
        }
        body = {
            "settings": settings | mappings.chosen_settings(self._real.name, options),
            "mappings": mappings.merged(self._blueprint.mappings, options.get("mappings", {})),
            "aliases": dict(options.get("aliases", {})),
        }
        try:
            yield from self._real.put_index(cluster, body, guarded=False)
        except IndexExistsError:
            return False
        return True

    def search(self, index: VerbatimIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        raise self._lacks("search the stored text of documents")

    def count(self, index: VerbatimIndex, where: Filter | None) -> Steps[int]:
        return self._real.count(index.real, where)

    def change_mark(self, index: VerbatimIndex) -> Steps[Any]:
        return self._real.change_mark(index.real)

    def refresh(self, index: VerbatimIndex) -> Steps[None]:
        return self._real.refresh(index.real)

    def delete(self, index: VerbatimIndex, ids: Sequence[Id]) -> Steps[None]:
        return self._real.delete(index.real, ids)

    def delete_where(self, index: VerbatimIndex, where: Filter) -> Steps[None]:
        return self._real.delete_where(index.real, where)

    def get(
        self, index: VerbatimIndex, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        real = index.real
        steps = _unparsed(fetching.hits_by_key(real, ids, where, _wanted(real, fields)))
        return list(map(_document, (yield from confirmed(real, searching.checked(real, [where], steps)))))

    def scan(self, index: VerbatimIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        real, source = index.real, _wanted(index.real, fields)
        size = None if position is None else self._page_size
        if position is None and not real.cluster.serverless:
            position = sequence.START  # It never expires.
        steps = _unparsed(scan_hits(self._real.dialect, real, where, {"_source": source}, position, size))
        page = yield from confirmed(real, searching.checked(real, [where], steps))
        if source:
            self._page_size = page.size
        return Page(list(map(_document, page.hits)), page.positions, page.more)

    def write(self, index: VerbatimIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        real = index.real
        routings = {document["id"]: document.get(ROUTING) for document in documents}
        addresses = {key: {"_id": key} | ({"routing": routing} if routing else {}) for key, routing in routings.items()}
        if not real.direct:
            # Under another routing, the earlier version would stay behind on its own shard.
            moved = []
            for hit in (yield from fetching.locate(real, list(routings), None, False)):
                if hit.get("_routing") == routings[hit["_id"]]:
                    addresses[hit["_id"]] = bulk.address_of(real, hit)
                else:
                    moved.append(bulk.address_of(real, hit))
            yield from bulk.delete(real, moved)
        body = yield Compute(partial(_lines, real, addresses, documents))
        return (yield from bulk.Writer().send(real, list(routings), body, WriteReply()))


def _lays_out(setting: str) -> bool:
    return setting.startswith(("index.number_of_", "index.auto_expand", "index.refresh_interval"))


def _wanted(index: LuceneIndex, fields: Projection) -> Json | bool:
    return fields.wants(SOURCE) and (index.source_extras or True)


def _unparsed(steps: Steps[T]) -> Steps[T]:
    """The same steps, whose hits keep their `_source` as text. None of them may expect to catch a request's error."""
    with closing(steps):
        outcome = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result
            outcome = yield replace(step, verbatim=True) if isinstance(step, Http) else step


def _document(hit: Json) -> Document:
    document = {"id": hit["_id"]}
    if "_source" in hit:
        # It was parsed after all if its page holds something that only Python's own parser takes.
        source = hit["_source"]
        document[SOURCE] = JsonText(json.dumps(source)) if isinstance(source, dict) else JsonText(source, "utf-8")
    if "_routing" in hit:
        document[ROUTING] = hit["_routing"]
    return document


def _lines(index: LuceneIndex, addresses: Mapping[Id, Json], documents: Sequence[Document]) -> bytes:
    # The source's documents have been through its pipeline already.
    piped = any("index.default_pipeline" in settings for settings in index.settings or ())
    extra = {"pipeline": "_none"} if piped else {}
    lines = []
    for document in documents:
        # In JSON a line break can only be white space.
        lines += [encode({"index": addresses[document["id"]] | extra}), document[SOURCE].encode().replace(b"\n", b" ")]
    return b"\n".join([*lines, b""])
