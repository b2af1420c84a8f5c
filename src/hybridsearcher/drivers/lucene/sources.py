"""Documents as the engine's `_source`, and back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson

from hybridsearcher.documents import HIDDEN, STALE, Projection, nest_dotted_keys, put_at, value_at
from hybridsearcher.drivers.columns import to_microseconds
from hybridsearcher.drivers.lucene.coercion import PLAIN_TYPES, READERS, coerced, spells_an_int, written_vector
from hybridsearcher.drivers.lucene.hidden import derived_from, staleness
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import (
    KEYS,
    META,
    ODD_KEYS,
    REMOVED,
    SEAL,
    TERMS,
    WRITTEN_VECTORS,
    LuceneIndex,
    put_in_copy,
)
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import RESERVED_PREFIX, Document, Id, Tree

_WHOLE_SEAL = orjson.Fragment(b"1.00")
_SORTED_AS_MISSING = frozenset({None, 2**31 - 1, 2**63 - 1, 2**64 - 1})
_BOUNDS = {"byte": 2**7, "short": 2**15, "integer": 2**31, "half_float": 65_520, "float": 2**128}


def to_source(index: LuceneIndex, document: Document, hidden_ids: Mapping[Id, Any]) -> Json:
    """The document itself is left as it is: it may be sent again."""
    source = dict(document)
    key = source.pop("id")
    for path in index.by_kind["datetime"]:
        # `schema=` may read a number as a time.
        if index.columns[path].field.kind == "int" and (moment := value_at(source, path)) is not None:
            put_in_copy(source, path.split("."), to_microseconds(moment))
    # The engines refuse null for some kinds of vector.
    nulls = [path.split(".") for path in index.stored.vectors if value_at(source, path, REMOVED) is None]
    for names in nulls:
        put_in_copy(source, names, REMOVED)
    if index.own:
        _hide_odd_keys(index, source, nulls)
        source |= derived_from(index, document)
    if SEAL in index.helpers:
        source[SEAL] = _WHOLE_SEAL
    if key in hidden_ids:
        source["id"] = hidden_ids[key]
    elif index.source_id:
        source["id"] = key
    if index.key is not None:
        put_in_copy(source, index.key.split("."), key)
    return source


def check_ranges(index: LuceneIndex, document: Document) -> None:
    """The engine refuses a number that its field's type cannot hold."""
    lenient = any(str(member.get("index.mapping.ignore_malformed")) == "true" for member in index.settings or ())
    for path, column in index.columns.items():
        bound = _BOUNDS.get(kind := column.mapping["type"])
        if bound and not column.mapping.get("ignore_malformed", lenient):
            number = value_at(document, path)
            if isinstance(number, int | float) and not -bound <= number < bound:
                raise InvalidInputError(f"The field {path!r} has the type {kind}, which cannot hold {number}.")


def _hide_odd_keys(index: LuceneIndex, source: Json, nulls: list[list[str]]) -> None:
    odd = [entry for name, node in index.stored.tree.items() for entry in _odd_keys(node, source.get(name), [name])]
    for path, _ in odd:
        put_in_copy(source, path, REMOVED)
    if odd or nulls:
        source[ODD_KEYS] = orjson.dumps([*odd, *((path, None) for path in nulls)]).decode()


def _odd_keys(node: Any, value: Any, path: list[str]) -> Iterator[tuple[list[str], Any]]:
    """The undeclared values that hold a key which the engine would split at a dot, or refuse as blank."""
    if isinstance(node, dict):
        tree: Tree = node
        for name, item in value.items() if isinstance(value, dict) else ():
            if name in tree:
                yield from _odd_keys(tree[name], item, [*path, name])
            elif _has_odd_key({name: item}):
                yield [*path, name], item
    elif node.kind == "opaque" and _has_odd_key(value):
        yield path, value


def _has_odd_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any("." in name or not name.strip() or _has_odd_key(item) for name, item in value.items())
    return isinstance(value, list) and any(map(_has_odd_key, value))


def source_filter(index: LuceneIndex, fields: Projection) -> Json | bool:
    """What to ask for in `_source`. It may give more than `fields`, never less."""
    wanted = [path for path in index.schema.vectors if fields.wants(path)]
    chosen: Json = dict(index.source_extras) if any(map(fields.wants, index.vector_holders)) else {}
    if fields.include is not None:
        # Whole top-level fields, because the engine's filter loses empty values and reads keys as patterns.
        names = [path.partition(".")[0] for path in fields.include]
        if index.key is not None:
            names.append(index.key)
        if not names:
            return False
        chosen["includes"] = [
            *dict.fromkeys(map(_pattern, names)),
            *sorted(index.helpers & {ODD_KEYS, WRITTEN_VECTORS}),
        ]
    if unwanted := [path for path in index.schema.vectors if path not in wanted and "*" not in path]:
        chosen["excludes"] = unwanted
    # Where vectors are wanted, sending the terms too is quicker than filtering, which parses the whole document.
    if fields.include is None and not (wanted or fields.audit) and (bulky := index.helpers & {TERMS, KEYS}):
        chosen["excludes"] = [*unwanted, *sorted(bulky)]
    return chosen or True


def vectors_of(index: LuceneIndex, document: Document) -> list[Any]:
    return [vector for path in index.by_kind["dense"] if (vector := value_at(document, path)) is not None]


def vectors_in(index: LuceneIndex, source: object) -> Sequence[str]:
    """The dense fields that come with each hit when this is asked for as `_source`."""
    if isinstance(source, dict):
        return [path for path in index.by_kind["dense"] if path not in source.get("excludes", ())]
    return index.by_kind["dense"] if source is True else ()


def _pattern(name: str) -> str:
    """OpenSearch 2's source filter never matches a character beyond 16 bits, so a wildcard stands in for it."""
    return name if name.isascii() else "".join("*" if ord(letter) > 0xFFFF else letter for letter in name)


class KeylessError(Exception):
    """A hit lacks the doc values of its key, as other software wrote it. Ask again with `stored_keys`."""


def stored_keys(index: LuceneIndex) -> LuceneIndex:
    """The index with its keys read the slower way, which every document allows."""
    return replace(index, key_values=None)


def key_request(index: LuceneIndex) -> Json:
    """The cheapest way to have each hit's key and nothing else."""
    if index.key_values is not None:
        return {"_source": False, "stored_fields": "_none_", "docvalue_fields": [index.key_values]}
    return {"_source": False if index.key is None else [_pattern(index.key)]}


def ordered_key_request(index: LuceneIndex) -> Json:
    """The same with equal scores in order of key. Each key then comes as a sort value, and need not be read again."""
    return {"_source": False, "stored_fields": "_none_", "sort": ["_score", {index.key_values: "asc"}]}


def ranked_keys(index: LuceneIndex, hits: Sequence[Json]) -> list[Id]:
    """The keys of hits that `key_request` asked for."""
    if (name := index.key_values) is None:
        return [key_of(index, hit) for hit in hits]
    try:
        keys = [hit["fields"][name][0] for hit in hits]
    except KeyError:
        raise KeylessError from None
    return _all_typed(index, keys)


def ordered_keys(index: LuceneIndex, hits: Sequence[Json]) -> list[Id]:
    """The keys of hits that `ordered_key_request` asked for."""
    if not _SORTED_AS_MISSING.isdisjoint(keys := [hit["sort"][1] for hit in hits]):
        raise KeylessError
    return _all_typed(index, keys)


def _all_typed(index: LuceneIndex, keys: list[Any]) -> list[Id]:
    return keys if not keys or type(keys[0]) is index.schema.id_type else [_typed(index, key) for key in keys]


def key_of(index: LuceneIndex, hit: Json) -> Id:
    if index.key is None:
        return _typed(index, hit["_id"])
    source = hit.get("_source", {})
    if (key := source.get(index.key, value_at(source, index.key))) is None:
        raise missing_key(index)
    return _typed(index, key)


def missing_key(index: LuceneIndex) -> UnsupportedError:
    return UnsupportedError(f"A document has no value in {shown(index.key)}, so id_field cannot name that field.")


def _typed(index: LuceneIndex, key: Any) -> Id:
    if type(key) is index.schema.id_type:
        return key
    if type(key) is int:
        return str(key)
    if isinstance(key, str) and spells_an_int(key):
        return int(key)
    raise InvalidInputError(f"The index has the id {shown(key)}, which is not one {index.schema.id_type.__name__}.")


def to_documents(index: LuceneIndex, hits: Sequence[Json], *, audit: bool = False) -> list[Document]:
    """With `audit`, a document that searches would not see as it is says so under `STALE`."""
    checks_helpers = audit and META in index.meta and index.own and index.key is None
    names = index.schema.tree
    readers = [(path, READERS[kind]) for kind, paths in index.by_kind.items() for path in paths]
    loose = [] if index.own else [(p, leaf.kind) for p, leaf in index.schema.leaves.items() if leaf.kind in PLAIN_TYPES]
    documents = []
    for hit in hits:
        source = hit.get("_source", {})
        # In the schema's order, because a filtered `_source` comes in none.
        document = {"id": key_of(index, hit), **{name: source[name] for name in names if name in source}}
        _add_undeclared(index, document, source)
        if not index.own:  # The engine takes {"a.b": 1} for {"a": {"b": 1}}.
            nest_dotted_keys(names, document)
        if index.own and source.get(ODD_KEYS):
            for path, value in orjson.loads(source[ODD_KEYS]):
                if value is not None or value_at(document, ".".join(path)) is None:
                    put_in_copy(document, path, value)
        for path, kind in loose:
            value = value_at(document, path) if "." in path else document.get(path)
            if value is not None and type(value) is not PLAIN_TYPES[kind]:
                put_at(document, path, coerced(kind, value))
        for path, read in readers:
            if (value := value_at(document, path) if "." in path else document.get(path)) is not None:
                put_at(document, path, read(index.columns[path], value))
        if shifted := source.get(WRITTEN_VECTORS):
            _restore_vectors(index, document, shifted)
        if checks_helpers and (reason := staleness(index, document, source)):
            document[STALE] = reason
        if audit and index.hides_id and (own_id := source.get("id")) is not None and str(own_id) != str(document["id"]):
            document[HIDDEN] = {"_source.id": own_id}  # The key has taken its name.
        documents.append(document)
    return documents


def _add_undeclared(index: LuceneIndex, document: Document, source: Json) -> None:
    for name in source.keys() - document.keys():
        value = source[name]
        unwanted = value is None or name == index.key or name.startswith(RESERVED_PREFIX)
        if not unwanted or ("." in name and value_at(index.schema.tree, name) is not None):
            document[name] = value


def _restore_vectors(index: LuceneIndex, document: Document, shifted: Json) -> None:
    for path in index.stored_by_kind["dense"]:
        if (kept := value_at(shifted, path)) and (indexed := value_at(document, path)) is not None:
            put_at(document, path, written_vector(indexed, kept))
