"""What users should know about an index that other software may have made."""

from __future__ import annotations

from collections.abc import Iterator

from hybridsearcher.drivers.lucene.columns import TEXT_TYPES
from hybridsearcher.drivers.lucene.index import LuceneIndex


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


def losses_of(index: LuceneIndex) -> Iterator[str]:
    """What the index holds or searches, and its documents as they are read do not."""
    if index.source_id:
        yield 'The engine\'s _id is presented as "id", which hides the field of that name; see id_field.'
    for path in index.schema.leaves:
        mapping = index.columns[path].mapping
        if copies := mapping.get("copy_to"):
            names = ", ".join(map(repr, [copies] if isinstance(copies, str) else copies))
            yield f"The engine also indexes {path!r} into {names} (copy_to), but documents do not hold it there."
        for name, subfield in mapping.get("fields", {}).items():
            if subfield.get("type") in TEXT_TYPES:
                yield f"The text subfield '{path}.{name}' is no field of the schema, and is not searched."
        if mapping["type"] == "date_nanos":
            yield f"The times in {path!r} are read to the microsecond."
