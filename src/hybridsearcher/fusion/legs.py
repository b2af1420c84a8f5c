"""What the fuser takes: one ranked list a leg."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

MAX_LEGS = 32

Id = str | int
ScoreKind = Literal["bm25", "cosine", "l2", "ip", "sparse"]


def first_places(ids: Sequence[Id]) -> Sequence[Id]:
    """`ids` itself, or if any repeats, a copy with each at its first place only."""
    return ids if len(set(ids)) == len(ids) else list(dict.fromkeys(ids))


class Ranked(NamedTuple):
    """One leg's result.

    Attributes:
        ids: The ids, best first.
        scores: Their higher-is-better scores: BM25, cosine similarity, inner product, or minus the Euclidean distance.
        kind: Which of those the scores are, for an engine's own formula.
    """

    ids: Sequence[Id]
    scores: Sequence[float] | None = None
    kind: ScoreKind | None = None

    def head(self, depth: int) -> Ranked:
        """Return the start of the list.

        Args:
            depth: How many ids to keep.
        """
        return Ranked(self.ids[:depth], self.scores and self.scores[:depth], self.kind)

    def without_repeats(self) -> Ranked:
        """The same leg with each id at its first place only."""
        ids = first_places(self.ids)
        if ids is self.ids:
            return self
        if self.scores is None:
            return Ranked(ids, None, self.kind)
        first_score = dict(zip(reversed(self.ids), reversed(self.scores), strict=True))
        return Ranked(ids, [first_score[doc] for doc in ids], self.kind)
