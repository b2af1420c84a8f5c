"""Searches as a driver receives them: checked against the index, with every default filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

from hybridsearcher.analysis.syntax import ParsedText
from hybridsearcher.analysis.terms import TermQuery
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Fusion, ScoreKind
from hybridsearcher.schema import Metric

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_NO_TEXT = ParsedText("")


@dataclass(slots=True, kw_only=True)
class BoundLeg:
    """A leg as a driver gets it: checked against the index, with every default filled in.

    Attributes:
        name: Its name in explanations.
        weight: Its weight in fusion.
        window: The most hits to return.
    """

    name: str
    weight: float
    window: int
    where: Filter | None
    """The scope, the search's filter and the leg's own in one. Its values have their fields' types, its "in" lists are
    not empty, and no `And` or `Or` in it is empty. The path "id" is the key."""
    options: Mapping[str, Any]
    """This engine's entry of `engine_options`."""
    min_score: float | None = None
    """The least score that is kept, in the units of `Driver.search`. The searcher cuts that method's lists itself, and
    never asks for native fusion; `scan_matches` and `summarize` must apply it."""
    ties_by_id: bool = True
    """False asks for equal scores in the order in which the engine's own fusion would rank them."""


@dataclass(slots=True, kw_only=True)
class TextLeg(BoundLeg):
    """Each field of `boosts` is searched either by `terms` or, if it is one of `engine_fields`, by the engine.

    A document is found if either side finds it, and `combine` joins the scores of all the fields.

    Attributes:
        boosts: The boost of each field to search, by path.
        combine: Whether the fields' scores are summed, or the best one counts.
        prefix: Whether the last word may be unfinished.
        typos: Whether words may have typos.
    """

    text: str
    """Never blank, but it may hold no word; the leg is then empty."""
    boosts: Mapping[str, float]
    combine: Literal["sum", "best"] = "sum"
    terms: TermQuery | None = None
    """The whole query for the fields in `IndexInfo.term_analyzers`, options included; None if it has no such field."""
    engine_fields: Sequence[str] = ()
    """The fields that the engine analyses, to which the settings below apply. Without the capability "engine_queries",
    a leg that has such fields has no operators, prefix or typos, sums its fields, and matches "any" or "all"."""
    match: Literal["any", "all", "phrase"]
    """With "all", each word must be in one of the fields; an engine that cannot do so may need them all in one."""
    parsed: ParsedText = _NO_TEXT
    """The text without its operators, and those. With none, `parsed.words` is the whole text."""
    prefix: bool = False
    typos: bool = False
    kind: ClassVar[ScoreKind] = "bm25"


@dataclass(slots=True, kw_only=True)
class DenseLeg(BoundLeg):
    """A search for the nearest vectors.

    Attributes:
        path: The field to search.
        vector: The query's vector.
        metric: How the field compares vectors.
        exact: Whether every vector must be compared.
    """

    path: str
    vector: NDArray[np.float32]
    metric: Metric
    candidates: int | None
    """How many an approximate search should consider; when given, at least the window."""
    exact: bool

    @property
    def kind(self) -> ScoreKind:
        """What the leg's scores measure."""
        return self.metric


@dataclass(slots=True, kw_only=True)
class SparseLeg(BoundLeg):
    """A search for the largest inner products with a sparse vector.

    Attributes:
        path: The field to search.
    """

    path: str
    weights: Mapping[int, float]
    """Never empty. Documents that share no dimension with it are not found."""
    kind: ClassVar[ScoreKind] = "sparse"


EngineLeg: TypeAlias = TextLeg | DenseLeg | SparseLeg


@dataclass(slots=True)
class NativeSearch:
    """Two or more legs for the engine to fuse.

    Attributes:
        legs: The legs to fuse.
        fusion: The fusion method.
    """

    legs: Sequence[EngineLeg]
    fusion: Fusion
    head: int | None = None
    """How many of the best fused hits are enough, at least the deepest window. None asks for them all."""

    @property
    def size(self) -> int:
        """How many hits to ask the engine for. A driver may return more."""
        return min(self.head or self.longest, self.longest)

    @property
    def longest(self) -> int:
        """How long the fused list can be."""
        return sum(leg.window for leg in self.legs)


class Refusal(NamedTuple):
    """Why native fusion would not equal local fusion.

    Attributes:
        code: The reason as a stable snake_case name, for `plan.code`.
        reason: The reason as a sentence.
    """

    code: str
    reason: str


class FusionRefusedError(UnsupportedError):
    """The engine answered that it cannot do this fusion at all (a licence, a missing module).

    It is the only error that leads to a fallback, and the searcher does not ask again for a while.

    Args:
        refusal: The reason, for the search's plan.
    """

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.reason)
        self.refusal = refusal
