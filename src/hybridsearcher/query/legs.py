"""The kinds of ranked list that a search can fuse."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.limits import MAX_QUERY_BYTES, MAX_WINDOW, check_count, past_limit
from hybridsearcher.schema import EngineOptions, Id, Schema, TextField, check_engine_options
from hybridsearcher.values import as_bool, as_float, as_sparse, as_str, wrong_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

Vector: TypeAlias = "Sequence[float] | NDArray[Any]"


def check_names(what: str, names: object) -> None:
    if isinstance(names, str) or not isinstance(names, Sequence | Mapping):
        raise wrong_type(what, "a list of names", names)
    for name in names:
        as_str(f"Each of {what}", name)


def check_vector(vector: object) -> None:
    """Only the shape; the numbers are checked against the field."""
    if isinstance(vector, bytes | Mapping) or not hasattr(vector, "__len__"):
        raise wrong_type("A query vector", "a list of numbers", vector)
    if isinstance(vector, str):
        as_str("The query text", vector, MAX_QUERY_BYTES)


@dataclass(frozen=True)
class Leg:
    """What every kind of leg takes.

    Args:
        weight: The leg's weight in fusion.
        name: Its name in explanations; by default its kind.
        window: How deep it goes, in place of the search's `window`.
        where: A filter that is ANDed with the search's own.
        min_score: Drops the leg's hits that score less, before fusion.
        engine_options: Settings for one engine, by its name.
    """

    kind: ClassVar[str]
    _: KW_ONLY
    weight: float = 1.0
    name: str | None = None
    window: int | None = None
    where: Where | None = None
    min_score: float | None = None
    engine_options: EngineOptions = field(default_factory=dict)

    def __post_init__(self) -> None:
        if as_float("A leg's weight", self.weight) < 0:
            raise InvalidInputError(f"A leg's weight cannot be negative: {self.weight}.")
        if self.name is not None and not as_str("A leg's name", self.name):
            raise InvalidInputError("A leg's name cannot be empty.")
        if self.window is not None:
            check_count("A leg's window", self.window)
        if self.where is not None:
            object.__setattr__(self, "where", as_filter(self.where))
        if self.min_score is not None:
            as_float("min_score", self.min_score)
            if isinstance(self, Ranking | Order):
                raise InvalidInputError(f"{type(self).__name__} takes no min_score; narrow it with where.")
        if self.engine_options != {}:
            check_engine_options(self.engine_options)
        if (path := getattr(self, "field", None)) is not None:
            as_str("A leg's field", path)


@dataclass(frozen=True)
class Text(Leg):
    """BM25 over text fields. No text is an error.

    Args:
        query: The text to search for.
        fields: A list, a mapping to boosts, or by default every top-level text field.
        match: "any" word; "all", each in one of the fields; or a "phrase", in order and adjacent in one field.
        combine: The "sum" of the fields' scores, or the "best" field's.
        prefix: The last word may be unfinished. It needs a field with `prefixes=True`.
        typos: Allow one edit in a word of 4 to 7 letters, and two in a longer one. An exact match ranks first.
        operators: A "quoted phrase" is required and a -word is excluded, as in a search box.
    """

    kind: ClassVar[str] = "text"
    query: str
    fields: Sequence[str] | Mapping[str, float] | None = None
    match: Literal["any", "all", "phrase"] = "any"
    combine: Literal["sum", "best"] = "sum"
    prefix: bool = False
    typos: bool = False
    operators: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        as_str("The query text", self.query, MAX_QUERY_BYTES)
        if self.match not in ("any", "all", "phrase"):
            raise InvalidInputError(f'match is "any", "all" or "phrase", not {shown(self.match)}.')
        if self.combine not in ("sum", "best"):
            raise InvalidInputError(f'combine is "sum" or "best", not {shown(self.combine)}.')
        as_bool("operators", self.operators)
        for name, value in (("prefix", self.prefix), ("typos", self.typos)):
            if as_bool(name, value) and self.match == "phrase":
                raise InvalidInputError(f'A phrase matches whole, exact words, so match="phrase" takes no {name}=True.')
        if self.fields is not None:
            check_names("a text leg's fields", self.fields)
            if not self.fields:
                raise InvalidInputError("A text leg needs at least one field; leave `fields` out to search them all.")
        if isinstance(self.fields, Mapping):
            for path, boost in self.fields.items():
                if as_float(f"The boost of {shown(path)}", boost) <= 0:
                    raise InvalidInputError(f"The boost of {shown(path)} must be positive, not {boost}.")


@dataclass(frozen=True)
class Dense(Leg):
    """A leg that finds the nearest vectors. Its score is the cosine, the inner product or minus the Euclidean distance.

    It also takes the arguments of `Leg`.

    Args:
        vector: The vector to search for. Text in its place is embedded with the field's model or the embedder.
        field: The dense field to search. It may be left out if the index has only one.
        candidates: How many neighbours an approximate search considers. More is slower, and misses fewer.
        exact: Compare with every vector, instead of using an approximate index.
    """

    kind: ClassVar[str] = "dense"
    vector: Vector | str
    field: str | None = None
    candidates: int | None = None
    exact: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_vector(self.vector)
        as_bool("exact", self.exact)
        if self.candidates is not None:
            check_count("candidates", self.candidates)


@dataclass(frozen=True)
class Sparse(Leg):
    """A leg that finds documents which share a dimension with a sparse vector. Its score is the inner product.

    It also takes the arguments of `Leg`.

    Args:
        weights: The vector, as `{dimension: weight}`.
        field: The sparse field to search. It may be left out if the index has only one.
    """

    kind: ClassVar[str] = "sparse"
    weights: Mapping[int, float]
    field: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "weights", as_sparse("a sparse query", self.weights))


@dataclass(frozen=True)
class Ranking(Leg):
    """A leg that is your own order of ids, such as promoted products.

    It has no scores, so it is fused by `RRF` or `Condorcet`; alone, it scores 1 / rank. It also takes the arguments of
    `Leg`.

    Args:
        ids: The ids, best first. Those that are absent or filtered out are dropped before it is ranked.
        only_found: Also drop the ids that no other leg found.
    """

    kind: ClassVar[str] = "ranking"
    ids: Sequence[Id]
    only_found: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.ids, str | bytes | Mapping | set | frozenset) or not hasattr(self.ids, "__len__"):
            raise wrong_type("A Ranking's ids", "an ordered list", self.ids)
        if len(self.ids) > MAX_WINDOW:
            raise past_limit("The window that a Ranking's ids need", len(self.ids), MAX_WINDOW)
        as_bool("only_found", self.only_found)


@dataclass(frozen=True, init=False)
class Order(Leg):
    """Ranks all that the other legs found by a field, as a boost for rating or recency.

    Args:
        field: A field that `sort` takes, after "-" for descending. Ties go by id, and a null gets no boost.
        weight: The leg's weight in fusion.
        settings: `name`, `where` and `window`, as for any leg. The search's own `window` does not cut it.
    """

    kind: ClassVar[str] = "order"
    field: str

    def __init__(self, field: str, weight: float = 1.0, **settings: Any) -> None:
        object.__setattr__(self, "field", as_str("An Order's field", field))
        super().__init__(weight=weight, **settings)


LEG_CLASSES = (Text, Dense, Sparse, Ranking, Order)


def default_text_fields(schema: Schema) -> list[str]:
    """What a text leg searches if it names no fields."""
    return [path for path in schema.of_type(TextField) if "." not in path]


def follows_others(leg: Leg | None) -> bool:
    """Whether the leg holds only what the other legs found, and so changes with their depth."""
    return isinstance(leg, Order) or (isinstance(leg, Ranking) and leg.only_found)


def keeping(leg: Ranked, kept: Sequence[bool]) -> Ranked:
    return Ranked(list(compress(leg.ids, kept)), leg.scores and list(compress(leg.scores, kept)), leg.kind)


def cut_to_windows(
    legs: Sequence[Ranked], windows: Sequence[int], followers: Collection[int]
) -> tuple[list[Ranked], bool]:
    """Each leg down to its window, and whether any was longer. `followers` are the positions that follow others."""
    if followers:
        found = {key for at, leg in enumerate(legs) if at not in followers for key in leg.ids[: windows[at]]}
        legs = [
            keeping(leg, [key in found for key in leg.ids]) if at in followers else leg for at, leg in enumerate(legs)
        ]
    heads = [leg.head(window) if len(leg.ids) > window else leg for leg, window in zip(legs, windows, strict=True)]
    return heads, any(head is not leg for head, leg in zip(heads, legs, strict=True))
