"""A text leg as terms, which every engine can search with its term and phrase queries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias


class Phrase(NamedTuple):
    """Matches where the field has these terms in a row. Most often it is one term.

    Attributes:
        path: The field to search.
        terms: The terms, in order.
    """

    path: str
    terms: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"field": self.path, "terms": list(self.terms)}


class Fuzzy(NamedTuple):
    """Matches where the field has a term that is nearly this one.

    An edit inserts, deletes or replaces a code point, or swaps two neighbours (optimal string alignment).

    Attributes:
        path: The field to search.
        term: The term as it was typed.
        edits: The most edits.
        fixed: How many characters at the start must be the same.
    """

    path: str
    term: str
    edits: int
    fixed: int

    def among(self, terms: Sequence[str]) -> list[int]:
        """Return the places of the terms that match.

        Args:
            terms: The terms to try.
        """
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extract

        close = extract(self.term, terms, scorer=OSA.distance, score_cutoff=self.edits, limit=None)
        return [at for term, _, at in close if term.startswith(self.term[: self.fixed])]

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"field": self.path, "term": self.term, "edits": self.edits, "fixed": self.fixed}


Clause: TypeAlias = Phrase | Fuzzy


class Bonus(NamedTuple):
    """A constant that joins its field's score, once, if any of the clauses matches.

    Attributes:
        score: The constant.
        any_of: The clauses.
    """

    score: float
    any_of: tuple[Clause, ...]


@dataclass(slots=True)
class TermQuery:
    """A field's score is its boost x (the sum of count x BM25 over its `counts`, plus its `bonuses`).

    The leg's `combine` joins the fields' scores. A document is found if it scores anything, matches a clause of each
    entry of `required`, and matches none of `excluded`. Those two never add to a score. Only `typos=True` makes
    `Fuzzy` clauses and bonuses.

    Attributes:
        required: Groups of clauses. A document must match one clause of each group.
        excluded: Phrases that it must not match.
    """

    counts: Mapping[str, Mapping[str, int]]
    """By path, how often the query has each term. A field that has no term is left out."""
    bonuses: Mapping[str, Sequence[Bonus]] = field(default_factory=dict)
    """By path, which is always one of `counts`."""
    required: Sequence[tuple[Clause, ...]] = ()
    excluded: Sequence[Phrase] = ()
    cut: bool = False
    """Whether the end of the query was left out, to stay within the limits."""

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        parts = {
            "counts": {path: dict(counts) for path, counts in self.counts.items()},
            "bonuses": [
                {"score": score, "any_of": [clause.to_dict() for clause in any_of]}
                for bonuses in self.bonuses.values()
                for score, any_of in bonuses
            ],
            "required": [[clause.to_dict() for clause in any_of] for any_of in self.required],
            "excluded": [phrase.to_dict() for phrase in self.excluded],
        }
        return {name: part for name, part in parts.items() if part}
