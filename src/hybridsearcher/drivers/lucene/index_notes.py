"""What users should know about an index that other software may have made."""

from __future__ import annotations

from collections.abc import Iterator

from hybridsearcher.capabilities import Capability
from hybridsearcher.drivers.declared import SCHEMA_FORMAT, until_upgraded
from hybridsearcher.drivers.lucene.analyzers import analyzer_names, definition_of, describe_analyzer
from hybridsearcher.drivers.lucene.columns import TEXT_TYPES, VECTOR_TYPES, nested_entries
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex

ROUTING = (
    "Documents have routing values, which are not read. A copy places each by its id, so on several shards a search "
    "or a get with routing= would miss it."
)
_SETTINGS = {
    "index.default_pipeline": "ingest pipeline",
    "index.final_pipeline": "final ingest pipeline",
    "index.search.default_pipeline": "search pipeline",
}


def notes_on(index: LuceneIndex) -> list[str]:
    notes = []
    if index.settings is None:
        notes.append("This login may not read the mapping, so vector fields and lists are known only from schema=.")
    if index.hides_id and not index.source_id:
        notes.append('If documents have an unmapped field named "id", it is not read.')
    if index.routed:
        notes.append("The index requires a routing value, so documents can be replaced but new ones not written.")
    for path, leaf in index.schema.leaves.items():
        kind = index.columns[path].mapping["type"]
        if kind in ("float", "half_float", "scaled_float"):
            notes.append(f"Filters on {path!r} compare at the precision of its type, {kind}.")
        elif leaf.kind == "datetime" and kind == "date" and not index.own:
            notes.append(f"Filters on {path!r} compare whole milliseconds.")
        elif leaf.kind == "sparse":
            notes.append(f"The weights of {path!r} are searched at {index.limits.sparse_bits} significant bits.")
    return notes


def lacks_of(index: LuceneIndex, has_schema: bool) -> dict[Capability, str]:
    """`has_schema` says whether the schema that `create` stored could be read."""
    lacks = {}
    if not index.own:
        lacks = dict.fromkeys(
            ("analysis", "upgrade"), "Other software made this index. Copy it into one that create makes."
        )
    elif index.format < SCHEMA_FORMAT:
        lacks = until_upgraded(["analysis", "key_filters", "add_fields"])
    if index.own and not (has_schema and index.direct):
        needs = "That needs a URL that names the one index, no id_field, and the right to read the mapping."
        lacks |= dict.fromkeys(("upgrade", "add_fields"), needs)
    if index.unreadable:
        lacks["update"] = f"The engine would lose {min(index.unreadable)!r}, which it does not keep in _source."
    if index.key is not None or len(index.members) > 1 or index.alias_filter is not None or index.routed:
        lacks["scoped_writes"] = (
            "With id_field, routing, or a filtered or shared alias, the engine cannot keep an id free."
        )
    if index.unknown_synonyms:
        lacks["write"] = lacks["update"] = (
            f"This login may not read the synonyms of {min(index.unknown_synonyms)!r}. Declare them in schema=."
        )
    return lacks


def losses_of(index: LuceneIndex, members: dict[str, Json]) -> Iterator[str]:
    """What the index holds or searches, and its documents as they are read do not."""
    if index.source_id:
        yield 'The engine\'s _id is presented as "id", which hides the field of that name; see id_field.'
    aliases = [member.get("aliases", {}).get(index.name, {}) for member in members.values()]
    if index.routed or any(alias.keys() & {"index_routing", "search_routing"} for alias in aliases):
        yield ROUTING
    yield from dict.fromkeys(loss for member in members.values() for loss in _workings_of(member))
    for path in index.schema.leaves:
        mapping = index.columns[path].mapping
        if copies := mapping.get("copy_to"):
            names = ", ".join(map(repr, [copies] if isinstance(copies, str) else copies))
            yield f"The engine also indexes {path!r} into {names} (copy_to), but documents do not hold it there."
        for name, subfield in mapping.get("fields", {}).items():
            if (kind := "text" if subfield.get("type") in TEXT_TYPES else subfield.get("type")) != "keyword":
                yield f"The {kind} subfield '{path}.{name}' is no field of the schema, and is not searched."
        if not index.own:
            yield from _abilities_of(index, path, mapping)
        if mapping["type"] == "date_nanos":
            yield f"The times in {path!r} are read to the microsecond."


def _abilities_of(index: LuceneIndex, path: str, mapping: Json) -> Iterator[str]:
    """What the engine can do with a field because of its mapping, which its values do not carry."""
    kind, settings = mapping["type"], (index.settings or [{}])[0]
    if kind == "nested":
        vectors = [f"'{path}.{name}'" for name, entry in nested_entries(mapping) if entry["type"] in VECTOR_TYPES]
        among = f", the vectors {', '.join(vectors)} among them" if vectors else ""
        yield f"The nested field {path!r} is read as JSON: the fields inside it are not searched{among}."
    elif index.schema.leaves[path].kind == "opaque" and kind not in ("binary", "unmapped"):
        yield f"The {kind} field {path!r} is read as JSON: the engine's queries on it are not carried over."
    if kind in TEXT_TYPES and any(definition_of("analyzer", n, settings) for n in analyzer_names(mapping, settings)):
        yield f"{path!r} has an analyser from the index's settings, {describe_analyzer(mapping, settings)}."
    for option in ("similarity", "normalizer", "null_value"):
        if kind not in VECTOR_TYPES and mapping.get(option) not in (None, "BM25"):
            yield f"The mapping of {path!r} sets {option}, which its values do not carry."


def _workings_of(member: Json) -> Iterator[str]:
    settings, mappings = member.get("settings", {}), member["mappings"]
    for setting, what in _SETTINGS.items():
        if settings.get(setting, "_none") != "_none":
            yield f"The index has the {what} {settings[setting]!r}, which its documents do not carry."
    if any(setting.startswith("index.similarity.default.") for setting in settings):
        yield "The index sets its own default similarity, which its documents do not carry."
    aliases = [name for name, entry in mappings.get("properties", {}).items() if entry.get("type") == "alias"]
    for name in [*aliases, *mappings.get("runtime", ()), *mappings.get("derived", ())]:
        yield f"The engine works out the field {name!r} for each query, and documents do not hold it."
