"""How the target of a faithful copy differs from the index that its source's definition would make."""

from __future__ import annotations

from collections.abc import Iterator

from hybridsearcher.drivers.lucene.analyzers import describe_analyzer
from hybridsearcher.drivers.lucene.columns import TEXT_TYPES
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.portable import Blueprint

_PARTS = ("properties", "fields")
_OPTIONS = ("normalizer", "format", "null_value", "copy_to", "similarity")


def differences(wanted: Blueprint, found: Blueprint) -> list[str]:
    """A sentence for each field on which a request could find something else."""
    theirs = dict(_fields(found.mappings))
    sentences = []
    for path, entry in _fields(wanted.mappings):
        ours = _traits(entry, wanted.settings)
        traits = _traits(theirs[path], found.settings) if path in theirs else {"type": "no mapping"}
        if name := next((name for name in ours | traits if ours.get(name) != traits.get(name)), None):
            sentences.append(
                f"The source's field {path!r} has the {name} {ours.get(name, 'unset')}. "
                f"In the target it has {traits.get(name, 'none')}."
            )
    return sentences


def lacking_fields(wanted: Blueprint, found: Blueprint) -> Json:
    """The top-level properties that would complete the target. One closed to new fields on purpose gets none."""
    if len({str(side.mappings.get("dynamic", True)).lower() for side in (wanted, found)}) > 1:
        return {}
    additions: Json = _lacking(wanted.mappings, found.mappings).get("properties", {})
    return additions


def _lacking(wanted: Json, found: Json) -> Json:
    parts: Json = {}
    for part in _PARTS:
        for name, entry in wanted.get(part, {}).items():
            if (existing := found.get(part, {}).get(name)) is None:
                parts.setdefault(part, {})[name] = entry
            elif existing.get("type") == entry.get("type") and (inner := _lacking(entry, existing)):
                parts.setdefault(part, {})[name] = existing | inner
    return parts


def _fields(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    for part in _PARTS:
        for name, entry in mapping.get(part, {}).items():
            yield prefix + name, entry
            yield from _fields(entry, f"{prefix}{name}.")


def _traits(entry: Json, settings: Json) -> Json:
    traits = {"type": (kind := entry.get("type", "object"))}
    if kind in TEXT_TYPES:
        traits["analyser"] = describe_analyzer(entry, settings)
    elif kind == "knn_vector":
        traits["metric"] = entry.get("method", {}).get("space_type", entry.get("space_type", "l2"))
    return traits | {name: entry[name] for name in _OPTIONS if name in entry}
