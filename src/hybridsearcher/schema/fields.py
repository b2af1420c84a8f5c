"""The types that a field can have, and their settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from dataclasses import fields as dataclass_fields
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, get_args

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import (
    MAX_SYNONYM_BYTES,
    MAX_SYNONYM_GROUP,
    MAX_SYNONYMS,
    check_count,
    check_text,
    past_limit,
)

EngineOptions: TypeAlias = Mapping[str, Mapping[str, Any]]
Metric: TypeAlias = Literal["cosine", "l2", "ip"]
Precision: TypeAlias = Literal["float32", "int8"]
ScalarKind: TypeAlias = Literal[
    "str", "int", "float", "bool", "date", "datetime", "list[str]", "list[int]", "list[float]"
]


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
