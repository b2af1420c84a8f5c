"""Reading a mapping, whoever made it: which field each entry is, and where its exact value is kept."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from hybridsearcher.documents import put_at
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import Column
from hybridsearcher.schema import RESERVED_PREFIX, Field, OpaqueField, ScalarField, ScalarKind, SparseField, TextField

TEXT_TYPES = ("text", "match_only_text")
VECTOR_TYPES = ("knn_vector", "dense_vector", "sparse_vector", "rank_features", "rank_vectors")
OBJECT_TYPES = ("object", "flattened", "flat_object")
_KINDS: dict[str, ScalarKind] = {
    **dict.fromkeys(("keyword", "constant_keyword", "wildcard"), "str"),
    **dict.fromkeys(("long", "integer", "short", "byte"), "int"),
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), "float"),
    **dict.fromkeys(("date", "date_nanos"), "datetime"),
    "boolean": "bool",
}
_READABLE_DATE_FORMATS = {"strict_date_optional_time", "date_optional_time", "strict_date_optional_time_nanos"}
_DAY_FORMATS = {"date", "strict_date", "yyyy-MM-dd", "uuuu-MM-dd"}
_DYNAMIC_KEYWORD_LENGTH = 256


def entries(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Every field and object by path, parents first. A `nested` field is one value, as queries cannot see in."""
    for name, entry in mapping.get("properties", {}).items():
        if name.startswith(("$", RESERVED_PREFIX)) or entry.get("type") == "alias":
            continue
        inherited = {"type": "object"} | ({"dynamic": mapping["dynamic"]} if "dynamic" in mapping else {})
        entry = inherited | entry if entry.get("type", "object") == "object" else entry
        yield prefix + name, entry
        if entry["type"] == "object":
            yield from entries(entry, f"{prefix}{name}.")


def nested_entries(entry: Json) -> Iterator[tuple[str, Json]]:
    """Every field at any depth inside a `nested` one."""
    for path, inner in entries(entry):
        yield path, inner
        if inner["type"] == "nested":
            yield from ((f"{path}.{below}", deeper) for below, deeper in nested_entries(inner))


def vectors_within(column: Column) -> bool:
    return any(entry["type"] in VECTOR_TYPES for _, entry in [("", column.mapping), *nested_entries(column.mapping)])


def column_of(dialect: Dialect, path: str, entry: Json, settings: Json) -> Column:
    kind = entry["type"]
    if kind in TEXT_TYPES:
        for name, sub in entry.get("fields", {}).items():
            if sub.get("type") == "keyword" and _obstacle(sub) is None:
                field: Field = ScalarField("str") if "." in path else TextField()
                return Column(field, entry, f"{path}.{name}", sub.get("ignore_above"))
        return Column(TextField(), entry, obstacle="it is analysed text with no keyword subfield")
    if kind in dialect.sparse_types:
        return Column(SparseField(required=False), entry)
    if dense := dialect.dense_field(entry, settings):
        return Column(replace(dense, required=False), entry)
    days = kind == "date" and set(entry.get("format", "").split("||")) <= _DAY_FORMATS
    if kind not in _KINDS or not (days or _has_readable_dates(entry)):
        return Column(OpaqueField(kind), entry, obstacle=f"it has the type {kind}")
    said = entry.get("meta", {}).get("kind")
    is_said = said in get_args(ScalarKind) and said in (f"list[{_KINDS[kind]}]", kind)
    field = ScalarField(said if is_said else "date" if days else _KINDS[kind])
    if obstacle := _obstacle(entry):
        return Column(field, entry, obstacle=obstacle)
    longest = entry.get("ignore_above", settings.get("index.mapping.ignore_above")) if kind == "keyword" else None
    return Column(field, entry, path, None if longest is None else int(longest))


def common(first: Column, second: Column) -> Column:
    """One field of two indexes behind an alias."""
    if first.field != second.field:
        types = f"{first.mapping['type']} and {second.mapping['type']}"
        return Column(OpaqueField(types), {"type": types}, obstacle="the alias's indexes map it differently")
    if first.exact != second.exact:
        return replace(first, exact=None, obstacle="the alias's indexes map it differently")
    return replace(first, longest=min(filter(None, (first.longest, second.longest)), default=None))


def mapping_from_capabilities(fields: Json) -> Json:
    """As much of the mapping as `_field_caps` shows, which is all that a login with only `read` may ask for."""
    mapping: Json = {"dynamic": False}
    known: dict[str, Json] = {}
    for path, types in sorted(fields.items()):
        kind, capabilities = next(iter(types.items()))
        if kind.startswith("_") or capabilities.get("metadata_field"):
            continue
        entry: dict[str, Any] = {"type": " and ".join(types)}
        if kind in _KINDS:
            entry |= {"index": capabilities["searchable"], "doc_values": capabilities["aggregatable"]}
        if meta := capabilities.get("meta"):  # It lists the values of all the indexes.
            entry["meta"] = (
                {key: values[0] for key, values in meta.items()} if all(len(v) == 1 for v in meta.values()) else {}
            )
        parent, _, name = path.rpartition(".")
        if known.get(parent, {"type": "object"})["type"] in ("object", "nested"):
            put_at(mapping, f".{path}".replace(".", ".properties.")[1:], known.setdefault(path, entry))
        else:
            # The limit is not shown, so assume that of the dynamic mapping, which makes most subfields.
            known[parent].setdefault("fields", {})[name] = entry | {"ignore_above": _DYNAMIC_KEYWORD_LENGTH}
    return mapping


def _obstacle(entry: Json) -> str | None:
    if entry.get("normalizer"):
        return "a normalizer changes its values"
    if entry.get("null_value") is not None:
        return "null_value indexes its nulls as a value"
    if entry.get("index") is False and entry.get("doc_values") is False:
        return "it is not indexed"
    return None


def _has_readable_dates(entry: Json) -> bool:
    formats = set(entry.get("format", "strict_date_optional_time").split("||"))
    return formats - {"epoch_millis"} <= _READABLE_DATE_FORMATS and formats != {"epoch_millis"}


def is_dynamic(holder: Json) -> bool:
    return str(holder.get("dynamic", True)).lower() != "false"


def unmapped_column(path: str, leaf: Field, columns: Mapping[str, Column], objects: Mapping[str, Json]) -> Column:
    """For a field that the mapping lacks. Of the type "unmapped" and with an `exact`, it may yet gain one."""
    parent = path
    while (parent := parent.rpartition(".")[0]) not in objects and parent not in columns:
        pass
    holder = objects.get(parent) or {"enabled": parent not in columns}
    if holder.get("type") == "flattened" and leaf.kind in ("str", "list[str]"):
        return Column(leaf, {"type": "keyword"}, path, holder.get("ignore_above"))
    if holder.get("type", "object") == "object" and holder.get("enabled", True) and is_dynamic(holder):
        return Column(leaf, {"type": "unmapped"}, path)
    return Column(leaf, {"type": "unmapped"}, obstacle="the index has no mapping for it")
