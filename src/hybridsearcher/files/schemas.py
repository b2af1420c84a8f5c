"""From what a file holds to a new index's `Schema`, and from an existing `Schema` to what a file must hold."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count
from typing import Any

from hybridsearcher.documents import put_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.files.layout import Corrections, Layout, Target
from hybridsearcher.files.names import find_column
from hybridsearcher.files.type_candidates import Kind
from hybridsearcher.models import load_embedder, stable_name
from hybridsearcher.schema import DenseField, Metric, OpaqueField, Precision, Schema, SparseField, TextField, Tree

PLAIN_TYPES: dict[Kind, Any] = {
    "exact": str,
    "int": int,
    "float": float,
    "bool": bool,
    "date": date,
    "datetime": datetime,
    "list": list[str],
    "list[int]": list[int],
    "list[float]": list[float],
    "object": dict,
    "opaque": OpaqueField(),
}
KIND_OF_TYPE: dict[str, Kind] = {"str": "exact", "list[str]": "list", "dense": "vector"}


@dataclass(frozen=True, kw_only=True)
class IndexSettings:
    """What a file cannot say about the index that is made for it."""

    model: str | None = None
    precision: Precision | None = None
    metric: Metric | None = None
    text: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Arguments of every `TextField`."""


def schema_of(layout: Layout, settings: IndexSettings) -> Schema:
    kinds, metric = layout.target.kinds, settings.metric or "cosine"
    fields: dict[str, Any] = {}
    for path, kind in kinds.items():
        if kind == "text":
            put_at(fields, path, TextField(**settings.text))
        elif kind == "vector":
            put_at(
                fields, path, DenseField(layout.target.sizes[path], metric, required=path not in layout.target.optional)
            )
        elif kind == "sparse":
            put_at(fields, path, SparseField(required=path not in layout.target.optional))
        else:
            put_at(fields, path, PLAIN_TYPES[kind])
    if settings.model:
        fields |= _embedded_field(layout, stable_name(settings.model), metric, settings.precision)
    elif settings.precision:
        raise InvalidInputError("--precision is a setting of --model, which was not given.")
    elif {"text", "vector", "sparse"}.isdisjoint(kinds.values()):
        raise InvalidInputError(f"{layout.file.name} has no text and no vector to search. Name a column with --text.")
    return Schema(fields, layout.target.id_type)


def _embedded_field(layout: Layout, model: str, metric: Metric, precision: Precision | None) -> dict[str, DenseField]:
    kinds, sizes = layout.target.kinds, layout.target.sizes
    texts = [path for path, kind in kinds.items() if kind == "text"]
    # Titles go first whatever the file's order, because a model reads only the start of a long text.
    source = sorted([path for path in texts if "." not in path] or texts, key=lambda path: path.lower() != "title")
    if not source:
        raise InvalidInputError(f"{layout.file.name} has no text for the model to embed. Name a column with --text.")
    dim = load_embedder(model, precision=precision or "float32").dim
    if not sizes:
        name = next(name for n in count(1) if (name := "embedding" if n == 1 else f"embedding_{n}") not in kinds)
    elif list(sizes.values()) == [dim]:
        [name] = sizes
        layout.file.note(f"The vectors in {name} are kept. To embed the text afresh, add --skip {name}.")
    else:
        held = " and ".join(f"{path} ({size} dimensions)" for path, size in sizes.items())
        raise InvalidInputError(
            f"The model makes one vector of {dim} dimensions, but the file has {held}. "
            f"Leave out --model to keep them, or add --skip {','.join(sizes)} to embed the text afresh."
        )
    required = "optional_vectors" in layout.lacks  # Blank text has no vector.
    return {name: DenseField(dim, metric, source=source, model=model, required=required, precision=precision)}


def target_of(schema: Schema, settings: IndexSettings, corrections: Corrections, keys: Sequence[str] | None) -> Target:
    """What the index expects. Asking for something else is refused, since it could only be ignored."""
    vectors, kinds = schema.of_type(DenseField), kinds_of(schema)
    asked_and_held: list[tuple[str, Any, set[Any]]] = [
        ("model", settings.model and stable_name(settings.model), {field.model for field in vectors.values()}),
        ("precision", settings.precision, {field.precision for field in vectors.values()}),
        ("metric", settings.metric, {field.metric for field in vectors.values()}),
    ]
    for name in settings.text:
        held = {getattr(field, name) for field in schema.of_type(TextField).values()}
        asked_and_held.append((name, getattr(TextField(**settings.text), name), held))
    for name, kind in corrections.stated_kinds.items():
        # A column that is told to be dates may have times.
        if (path := find_column(kinds, [name])) and (kind, kinds[path]) != ("date", "datetime"):
            asked_and_held.append((f"type for {path}", kind, {kinds[path]}))
    for what, asked, held in asked_and_held:
        if asked is not None and asked not in held:
            has = ", ".join(sorted(each if isinstance(each, str) else shown(each) for each in held - {None})) or "none"
            raise InvalidInputError(
                f"The index exists, and its {what} is {has}, not {shown(asked)}. To change that, load a new index."
            )
    embedded = [path for path, field in vectors.items() if field.is_embedded(None)]
    return Target(
        id_type=schema.id_type,
        keys=keys,
        kinds=kinds,
        sizes={path: field.dim for path, field in vectors.items()},
        metrics={path: field.metric for path, field in vectors.items()},
        optional=frozenset(schema.vectors).difference(schema.required_vectors).union(embedded),
    )


def kinds_of(schema: Schema) -> dict[str, Kind]:
    """Every field and object by path, each object ahead of what it holds."""
    return dict(_kinds(schema.tree, ""))


def _kinds(tree: Tree, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, node in tree.items():
        if isinstance(node, dict):
            yield prefix + name, "object"
            yield from _kinds(node, f"{prefix}{name}.")
        else:
            yield prefix + name, KIND_OF_TYPE.get(node.kind, node.kind)
