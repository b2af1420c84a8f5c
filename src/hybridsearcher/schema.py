"""What an index holds: its fields and the type of its ids."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from dataclasses import fields as dataclass_fields
from datetime import date, datetime
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar, get_args

from hybridsearcher.errors import InvalidInputError, UnknownFieldError, shown
from hybridsearcher.limits import (
    MAX_OBJECT_DEPTH,
    MAX_SYNONYM_BYTES,
    MAX_SYNONYM_GROUP,
    MAX_SYNONYMS,
    check_count,
    check_text,
    past_limit,
)

Id: TypeAlias = str | int
Document: TypeAlias = dict[str, Any]
EngineOptions: TypeAlias = Mapping[str, Mapping[str, Any]]
Metric: TypeAlias = Literal["cosine", "l2", "ip"]
Precision: TypeAlias = Literal["float32", "int8"]
ScalarKind: TypeAlias = Literal[
    "str", "int", "float", "bool", "date", "datetime", "list[str]", "list[int]", "list[float]"
]

RESERVED_PREFIX = "_hs"
"""Drivers name their own hidden columns with this."""

_SCALAR_KINDS: dict[Any, ScalarKind] = {
    str: "str",
    int: "int",
    float: "float",
    bool: "bool",
    date: "date",
    datetime: "datetime",
    list[str]: "list[str]",
    list[int]: "list[int]",
    list[float]: "list[float]",
}


def check_engine_options(options: object) -> None:
    if not isinstance(options, Mapping) or not all(isinstance(entry, Mapping) for entry in options.values()):
        raise InvalidInputError(f"engine_options maps an engine's name to a mapping of options, not {shown(options)}.")


@dataclass(frozen=True, repr=False)
class _Field:
    _: KW_ONLY
    engine_options: EngineOptions = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        check_engine_options(self.engine_options)
        if not isinstance(required := getattr(self, "required", True), bool):
            raise InvalidInputError(f"required is True or False, not {shown(required)}.")

    def _settings(self) -> dict[str, Any]:
        """Those that are not at their defaults. A metric is always stated."""
        defaults: dict[str, Any] = {item.name: item.default for item in dataclass_fields(self)} | {
            "engine_options": {},
            "metric": None,
        }
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}({settings})"


@dataclass(frozen=True, repr=False)
class TextField(_Field):
    """Text that is searched with BM25, in any script.

    Args:
        language: A code such as "en", for that language's stemmer, elisions and possessives.
        fold_accents: Whether "e" finds "é". None folds all but the marks that make another letter in the language.
        synonyms: Groups of words or phrases that find each other: `[["sofa", "couch"], ["db", "data base"]]`.
        prefixes: Also index the start of each word, which `Text(prefix=True)` needs.
        engine_options: Settings of the field for single engines, by engine name. They can choose an engine's analyser.
    """

    kind: ClassVar[Literal["text"]] = "text"
    language: str | None = None
    _: KW_ONLY
    fold_accents: bool | None = None
    synonyms: Sequence[Sequence[str]] = ()
    prefixes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.language is not None and not (isinstance(self.language, str) and self.language):
            raise InvalidInputError(f'language is a code such as "en", not {shown(self.language)}.')
        if not isinstance(self.fold_accents, bool | None):
            raise InvalidInputError(f"fold_accents is True, False or None, not {shown(self.fold_accents)}.")
        if not isinstance(self.prefixes, bool):
            raise InvalidInputError(f"prefixes is True or False, not {shown(self.prefixes)}.")
        object.__setattr__(self, "synonyms", _as_synonyms(self.synonyms))

    @property
    def analysis_options(self) -> list[str]:
        """The names of the settings in use that only this library's analyser can honour."""
        used = {"fold_accents": self.fold_accents is not None, "synonyms": self.synonyms, "prefixes": self.prefixes}
        return [name for name, value in used.items() if value]


def _as_synonyms(groups: object) -> tuple[tuple[str, ...], ...]:
    form = 'synonyms is a list of groups, each of two or more words or phrases, such as [["sofa", "couch"]]'
    if not isinstance(groups, list | tuple):
        raise InvalidInputError(f"{form}, not {shown(groups)}.")
    for group in groups:
        if not isinstance(group, list | tuple) or len(group) < 2 or not all(isinstance(text, str) for text in group):
            raise InvalidInputError(f"{form}; one is {shown(group)}.")
        if len(group) > MAX_SYNONYM_GROUP:
            raise past_limit("The size of a synonym group", len(group), MAX_SYNONYM_GROUP)
        for text in group:
            check_text(f"The synonym {shown(text)}", text, MAX_SYNONYM_BYTES)
    if (count := sum(map(len, groups))) > MAX_SYNONYMS:
        raise past_limit("The number of a field's synonyms", count, MAX_SYNONYMS)
    return tuple(map(tuple, groups))


MODEL_SETTINGS = ("query_prompt", "document_prompt", "max_tokens", "base_model", "precision")
"""What shapes a model's vectors besides its name and the text."""


class Origin(NamedTuple):
    """All that shapes a field's vectors. `model` is None for an embedder that did not say what it is."""

    model: str | None
    source: tuple[str, ...]
    query_prompt: str | None
    document_prompt: str | None
    max_tokens: int | None
    base_model: str | None
    precision: Precision | None


def check_precision(precision: object) -> None:
    if precision is not None and precision not in get_args(Precision):
        raise InvalidInputError(f'precision is "float32" or "int8", not {shown(precision)}.')


def same_model(one: str, other: str) -> bool:
    """A folder is known by its own name, so that it can be moved, or stand in for the hub's copy."""
    if os.path.isdir(one) or os.path.isdir(other) or os.path.isabs(one) or os.path.isabs(other):
        return os.path.basename(os.path.abspath(one)) == os.path.basename(os.path.abspath(other))
    return one == other


@dataclass(frozen=True, repr=False)
class DenseField(_Field):
    """A vector of floats, which is made for the caller if it has a `source` and a `model` or an embedder.

    Args:
        dim: How many floats it has.
        metric: How vectors are compared: "cosine", "l2" or "ip".
        source: The text fields that it is made from.
        model: A Hugging Face name or a folder; with a searcher's `embedder`, any name for what that runs.
        required: With False, a document may lack it, and is then not found by it.
        query_prompt: Put before each query. `create` records this and the next four from the model or the embedder.
        document_prompt: Put before each document.
        max_tokens: How much of a text the model reads.
        base_model: The model whose settings stand in for those that an export leaves out; "" for none.
        precision: "float32", or "int8" for a model that runs faster and gives slightly different vectors.
        engine_options: Settings of the field for single engines, by engine name.
    """

    kind: ClassVar[Literal["dense"]] = "dense"
    dim: int
    metric: Metric = "cosine"
    source: str | Sequence[str] | None = None
    model: str | None = None
    _: KW_ONLY
    required: bool = True
    # Not compared, so that the schema which `create` completed equals the one that it was given. `origin` has them.
    query_prompt: str | None = field(default=None, compare=False)
    document_prompt: str | None = field(default=None, compare=False)
    max_tokens: int | None = field(default=None, compare=False)
    base_model: str | None = field(default=None, compare=False)
    precision: Precision | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("A vector's dim", self.dim, most=65_536)
        if self.metric not in get_args(Metric):
            raise InvalidInputError(f'metric is "cosine", "l2" or "ip", not {shown(self.metric)}.')
        names = [self.source] if isinstance(self.source, str) else self.source or ()
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InvalidInputError(f"source names text fields, not {shown(self.source)}.")
        object.__setattr__(self, "source", tuple(names) or None)
        for name in ("model", "query_prompt", "document_prompt", "base_model"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InvalidInputError(f"{name} must be a str, not {shown(value)}.")
        check_precision(self.precision)
        if self.max_tokens is not None:
            check_count("max_tokens", self.max_tokens, most=10_000_000)

    @property
    def origin(self) -> Origin | None:
        """What shapes these vectors, or None if they are plain numbers that the caller gives."""
        if not self.source and not self.model:
            return None
        return Origin(self.model, tuple(self.source or ()), *(getattr(self, name) for name in MODEL_SETTINGS))

    @property
    def model_settings(self) -> dict[str, Any]:
        """Those of the prompts, the length, the base model and the precision that are stated."""
        return {name: value for name in MODEL_SETTINGS if (value := getattr(self, name)) is not None}

    def fits(self, other: DenseField) -> bool:
        """Whether two fields have the same shape, and do not contradict each other about their origin.

        Args:
            other: The field to compare with.
        """
        ours, theirs = self.model_settings, other.model_settings
        return (
            (self.dim, self.metric) == (other.dim, other.metric)
            and (not self.model or not other.model or same_model(self.model, other.model))
            and (not self.source or not other.source or self.source == other.source)
            and all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
        )

    def is_embedded(self, embedder: object) -> bool:
        """Whether a searcher makes this vector from text.

        Args:
            embedder: The searcher's embedder, or None if it has none.
        """
        return bool(self.source and (self.model or embedder))


@dataclass(frozen=True, repr=False)
class SparseField(_Field):
    """A sparse vector, written as `{dimension: weight}` with int dimensions and positive weights.

    Args:
        required: With False, a document may lack it.
        engine_options: Settings of the field for single engines, by engine name.
    """

    kind: ClassVar[Literal["sparse"]] = "sparse"
    _: KW_ONLY
    required: bool = True


@dataclass(frozen=True, repr=False)
class ScalarField(_Field):
    """A value that can be filtered. A schema writes it as the plain type unless it needs `engine_options`.

    Args:
        kind: The type's name, such as "str", "int" or "list[str]".
        engine_options: Settings of the field for single engines, by engine name.
    """

    kind: ScalarKind

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in get_args(ScalarKind):
            raise InvalidInputError(f"kind is one of {', '.join(get_args(ScalarKind))}, not {shown(self.kind)}.")


@dataclass(frozen=True, repr=False)
class OpaqueField(_Field):
    """A value of a type that this library does not know: stored and returned as JSON, never searched or filtered.

    Args:
        engine_type: The engine's own name for the type.
        engine_options: Settings of the field for single engines, by engine name.
    """

    kind: ClassVar[Literal["opaque"]] = "opaque"
    engine_type: str = ""


Field: TypeAlias = TextField | DenseField | SparseField | ScalarField | OpaqueField
Tree: TypeAlias = "dict[str, Field | Tree]"
FieldT = TypeVar("FieldT", bound=Field)

_CLASSES: dict[str, Any] = {cls.kind: cls for cls in (TextField, DenseField, SparseField, OpaqueField)}


class Schema:
    """The fields of an index.

    A name has no dot, and does not start with `$` or `_hs`.

    Args:
        fields: The type of each field by name: a `TextField`, `DenseField` or `SparseField`, or a plain type such as
            `int` or `list[str]`. A nested mapping declares an object, and `dict` is an object with nothing declared.
        id_type: The type of the ids, `str` or `int`.

    Attributes:
        tree: The declaration, with every type as a field object.
        leaves: Those field objects by dotted path.
    """

    def __init__(self, fields: Mapping[str, Any], id_type: type[str] | type[int] = str) -> None:
        if id_type is not str and id_type is not int:
            raise InvalidInputError(f"id_type is str or int, not {shown(id_type)}.")
        if not isinstance(fields, Mapping):
            raise InvalidInputError(f"A schema maps names to field types, not {shown(fields)}.")
        if "id" in fields:
            raise InvalidInputError('"id" is every document\'s key and is not declared; give its type as id_type.')
        self.id_type = id_type
        self.tree = _parse_object(fields, "")
        self.fields = _declaration(self.tree)
        self.leaves: dict[str, Field] = dict(_leaves(self.tree, ""))
        for path, dense in self.of_type(DenseField).items():
            for name in dense.source or ():
                if name not in self.leaves or self.leaves[name].kind not in ("text", "str"):
                    raise InvalidInputError(f"The source of {path!r} names {shown(name)}, which is not a text field.")

    def of_type(self, cls: type[FieldT]) -> dict[str, FieldT]:
        """The fields of one class, by dotted path.

        Args:
            cls: A class such as `TextField`.
        """
        return {path: leaf for path, leaf in self.leaves.items() if isinstance(leaf, cls)}

    @cached_property
    def vectors(self) -> tuple[str, ...]:
        """The paths of the dense and sparse fields."""
        return tuple(path for path, leaf in self.leaves.items() if leaf.kind in ("dense", "sparse"))

    @cached_property
    def required_vectors(self) -> tuple[str, ...]:
        """The paths of the vectors that every document must have."""
        return tuple(path for path in self.vectors if getattr(self.leaves[path], "required", True))

    def is_undeclared(self, path: str) -> bool:
        """Whether the path names a key inside an object that the schema does not declare.

        Args:
            path: A dotted path.
        """
        node: Field | Tree = self.tree
        for name in path.split(".", MAX_OBJECT_DEPTH + 1):
            if not isinstance(node, dict):
                return False
            if name not in node:
                return node is not self.tree
            node = node[name]
        return False

    def extended(self, fields: Mapping[str, Any]) -> Schema:
        """Return the schema with further top-level fields at its end.

        Args:
            fields: Their types by name. A field that the schema already has must have the same type.
        """
        for name, node in _parse_object(fields, "").items():
            if isinstance(self.tree.get(name), dict) and self.tree[name] != node:
                raise InvalidInputError(
                    f"The object {name!r} exists. Any key inside it can be stored and filtered without being added."
                )
            if self.tree.get(name, node) != node:
                raise InvalidInputError(f"The field {name!r} exists as {_as_code(self.tree[name])}.")
        added = {name: node for name, node in fields.items() if name not in self.tree}
        return Schema({**self.tree, **added}, self.id_type)

    def with_leaves(self, change: Callable[[str, Field], Field]) -> Schema:
        """Return the schema with each field replaced.

        Args:
            change: Called as `change(path, field)`, and returns the new field.
        """

        def changed(tree: Tree, prefix: str) -> Tree:
            return {
                name: changed(node, f"{prefix}{name}.") if isinstance(node, dict) else change(prefix + name, node)
                for name, node in tree.items()
            }

        return Schema(changed(self.tree, ""), self.id_type)

    def leaf(self, path: str) -> Field:
        """The field at a path. An unknown one raises `InvalidInputError`.

        Args:
            path: A dotted path.
        """
        try:
            return self.leaves[path]
        except KeyError:
            raise self.unknown_field(path) from None

    def unknown_field(self, path: object) -> InvalidInputError:
        """The error to raise for a field that the schema does not have.

        Args:
            path: The path that was asked for.
        """
        *parents, name = str(path).split(".", MAX_OBJECT_DEPTH)
        holder: Any = self.tree
        for parent in parents:
            holder = holder.get(parent) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and isinstance(holder.get(name), dict):
            return InvalidInputError(f"{shown(path)} is an object; name a field inside it by its dotted path.")
        close = difflib.get_close_matches(str(path)[:200], self.leaves, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The schema declares {shown(list(self.leaves))}."
        if parents and isinstance(holder, dict):
            hint += " An object's undeclared keys can be filtered, but only declared fields can be searched."
        return UnknownFieldError(f"Unknown field {shown(path)}. {hint}")

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"id_type": self.id_type.__name__, "fields": _object_to_dict(self.tree)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Schema:
        """Read a schema from its JSON form.

        Args:
            data: What `to_dict` gave.
        """
        try:
            return cls(_object_from_dict(data["fields"]), int if data["id_type"] == "int" else str)
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            lack = f"{error} is missing or unknown" if isinstance(error, KeyError) else f"it is {shown(data)}"
            raise InvalidInputError(f"Not a schema in the form that Schema.to_dict() gives: {lack}.") from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and (self.tree, self.id_type) == (other.tree, other.id_type)

    def __hash__(self) -> int:
        return hash(frozenset(self.leaves.items()))

    def __repr__(self) -> str:
        return f"Schema({_as_code(self.tree)}{', id_type=int' if self.id_type is int else ''})"


def can_name_field(name: str) -> bool:
    """Whether a schema could declare a top-level field with this name.

    Args:
        name: A column's or a key's name.
    """
    return name not in ("", "id") and "." not in name and not name.startswith(("$", RESERVED_PREFIX))


def _parse_object(fields: Mapping[str, Any], prefix: str) -> Tree:
    if prefix.count(".") > MAX_OBJECT_DEPTH:
        raise past_limit("The depth of a schema's objects", prefix.count("."), MAX_OBJECT_DEPTH)
    tree: Tree = {}
    for name, declared in fields.items():
        if not isinstance(name, str) or not name or "." in name or name.startswith(("$", RESERVED_PREFIX)):
            raise InvalidInputError(
                f"{shown(name)} cannot name a field: a name is text with no dot (nest a mapping for an object), "
                f'and does not start with "$" or "{RESERVED_PREFIX}".'
            )
        check_text(f"The field name {shown(name)}", name)
        if isinstance(declared, Field):
            tree[name] = declared
        elif isinstance(declared, Mapping):
            tree[name] = _parse_object(declared, f"{prefix}{name}.")
        elif declared is dict:
            tree[name] = {}
        elif kind := next((kind for type_, kind in _SCALAR_KINDS.items() if type_ == declared), None):
            tree[name] = ScalarField(kind)
        else:
            raise InvalidInputError(
                f"The field {shown(prefix + name)} has the type {shown(declared)}. Use TextField(), DenseField(dim), "
                f"SparseField(), {', '.join(_SCALAR_KINDS.values())}, dict or a nested mapping."
            )
    return tree


def _is_plain(node: Field) -> bool:
    return isinstance(node, ScalarField) and not node.engine_options


def _declaration(tree: Tree) -> dict[str, Any]:
    types: dict[str, Any] = {kind: type_ for type_, kind in _SCALAR_KINDS.items()}
    return {
        name: (_declaration(node) or dict) if isinstance(node, dict) else types[node.kind] if _is_plain(node) else node
        for name, node in tree.items()
    }


def _as_code(node: Field | Tree) -> str:
    if not isinstance(node, dict):
        return node.kind if _is_plain(node) else repr(node)
    return "{" + ", ".join(f"{name!r}: {_as_code(child)}" for name, child in node.items()) + "}" if node else "dict"


def _leaves(tree: Tree, prefix: str) -> Iterator[tuple[str, Field]]:
    for name, node in tree.items():
        if isinstance(node, dict):
            yield from _leaves(node, f"{prefix}{name}.")
        else:
            yield prefix + name, node


def _object_to_dict(tree: Tree) -> dict[str, Any]:
    return {
        name: {"kind": "object", "fields": _object_to_dict(node)}
        if isinstance(node, dict)
        else {"kind": node.kind} | {key: _as_json(value) for key, value in node._settings().items()}
        for name, node in tree.items()
    }


def _as_json(setting: Any) -> Any:
    return [_as_json(item) for item in setting] if isinstance(setting, tuple) else setting


def _object_from_dict(data: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, entry in data.items():
        if entry["kind"] == "object":
            fields[name] = _object_from_dict(entry["fields"])
        elif entry["kind"] in _CLASSES:
            fields[name] = _CLASSES[entry["kind"]](**{key: value for key, value in entry.items() if key != "kind"})
        else:
            fields[name] = ScalarField(**entry)
    return fields
