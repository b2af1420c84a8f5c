"""The fusion methods as plain values."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.fusion.engines import ENGINE_FORMULAS
from hybridsearcher.fusion.formulas import TEXTBOOK, Formula


def non_negative(what: str, value: object) -> float:
    """`value` as a float, if it is a finite number of at least 0."""
    if isinstance(value, (float, int, Real)) and not isinstance(value, bool):
        try:
            if 0 <= (number := float(value)) < math.inf:
                return number
        except OverflowError:
            pass
    raise InvalidInputError(f"{what} must be a finite number of at least 0, not {shown(value)}.")


def _one_of(what: str, value: object, choices: Collection[str], spellings: Mapping[str, str]) -> str:
    if isinstance(value, str) and (name := spellings.get(value, value)) in choices:
        return name
    raise InvalidInputError(f"{what} must be one of {', '.join(map(repr, choices))}, not {shown(value)}.")


@dataclass(frozen=True, slots=True)
class RRF:
    """Reciprocal rank fusion: the sum of `weight / (k + rank)` over the legs, with rank from 1.

    Args:
        k: A finite number of at least 0. A small one favours a top place in one leg, and a large one favours being
            found by many. A whole number is kept as an int.
    """

    k: float = 60

    def __post_init__(self) -> None:
        k = non_negative("RRF's k", self.k)
        object.__setattr__(self, "k", int(k) if k.is_integer() else k)

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"method": "rrf", "k": self.k}


@dataclass(frozen=True, slots=True, repr=False)
class ScoreFusion:
    """Normalise each leg's scores, and then combine them. The class methods give an engine's own formula instead.

    Args:
        norm: "min_max", "l2", "z_score" or "none".
        combine: "sum", "mnz" or "max".
        formula: The engine whose formula this is. The class methods set it.
    """

    norm: str = "min_max"
    combine: str = "sum"
    formula: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.formula is not None:
            _one_of("ScoreFusion's formula", self.formula, ENGINE_FORMULAS, {})
        family = formula_of(self)
        norm = _one_of("ScoreFusion's norm", self.norm, family.norms, family.spellings)
        combine = _one_of("ScoreFusion's combination", self.combine, family.combines, family.spellings)
        if (norm, combine) in family.refused:
            raise InvalidInputError(f"The {self.formula} formula has no {combine!r} combination for {norm!r}.")
        object.__setattr__(self, "norm", norm)
        object.__setattr__(self, "combine", combine)

    @classmethod
    def opensearch(cls, norm: str = "min_max", mean: str = "arithmetic") -> ScoreFusion:
        """The formula of the normalization processor.

        Args:
            norm: "min_max", "l2" or "z_score".
            mean: "arithmetic", "geometric" or "harmonic".
        """
        return cls(norm, mean, formula="opensearch")

    @classmethod
    def milvus(cls) -> ScoreFusion:
        """`WeightedRanker`: a fixed curve for each kind of score, then a weighted sum."""
        return cls("arctan", "sum", formula="milvus")

    @classmethod
    def elasticsearch(cls, norm: str = "min_max") -> ScoreFusion:
        """The formula of the linear retriever, which is a weighted sum of normalised scores.

        Args:
            norm: "min_max", "l2" or "none".
        """
        return cls(norm, "sum", formula="elasticsearch")

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        formula = {} if self.formula is None else {"formula": self.formula}
        return {"method": "score_fusion", **formula, "norm": self.norm, "combine": self.combine}

    def __repr__(self) -> str:
        if self.formula is None:
            return f"ScoreFusion(norm={self.norm!r}, combine={self.combine!r})"
        family = formula_of(self)
        options = [f"norm={self.norm!r}"] if len(family.norms) > 1 else []
        options += [f"mean={self.combine!r}"] if len(family.combines) > 1 else []
        return f"ScoreFusion.{self.formula}({', '.join(options)})"


@dataclass(frozen=True, slots=True)
class Condorcet:
    """Every pair of documents is put to a weighted vote of the legs; the score is the share of votes won."""

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"method": "condorcet"}


Fusion = RRF | ScoreFusion | Condorcet

_METHODS: dict[str, type[Fusion]] = {"rrf": RRF, "score_fusion": ScoreFusion, "condorcet": Condorcet}


def formula_of(fusion: ScoreFusion) -> Formula:
    return TEXTBOOK if fusion.formula is None else ENGINE_FORMULAS[fusion.formula]


def fusion_from_dict(data: object) -> Fusion:
    """Read a fusion method from its JSON form.

    Args:
        data: What `to_dict` gave. Options that are left out take their defaults.
    """
    if not isinstance(data, Mapping):
        raise InvalidInputError(f'A fusion must be an object such as {{"method": "rrf", "k": 60}}, not {shown(data)}.')
    options = dict(data)
    name = _one_of("A fusion's method", options.pop("method", None), _METHODS, {})
    known = [option.name for option in dataclasses.fields(_METHODS[name])]
    for option in options:
        if option not in known:
            raise InvalidInputError(f"{name} has no option {shown(option)}; it takes {', '.join(known) or 'none'}.")
    if isinstance(formula := options.get("formula"), str) and (family := ENGINE_FORMULAS.get(formula)):
        options = {"norm": next(iter(family.norms)), "combine": next(iter(family.combines)), **options}
    return _METHODS[name](**options)


EXAMPLE_FUSIONS: dict[str, Fusion] = {
    "rrf": RRF(),
    "score_fusion": ScoreFusion(),
    **{
        f"score_fusion.{engine}": fusion_from_dict({"method": "score_fusion", "formula": engine})
        for engine in ENGINE_FORMULAS
    },
    "condorcet": Condorcet(),
}
