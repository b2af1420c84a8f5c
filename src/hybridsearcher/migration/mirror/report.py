"""What a mirror has seen so far."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from hybridsearcher.schema import Id


@dataclass(frozen=True, slots=True)
class Disagreement:
    """One shadowed search on which the two indexes gave different hits."""

    overlap: float
    text: str | None
    primary: list[Id]
    secondary: list[Id]


@dataclass(kw_only=True)
class MirrorReport:
    """What a mirror has done. Writes are counted in documents; a delete by filter, a create or a drop is one.

    Attributes:
        mirrored: Writes that both sides took.
        pending: Writes that are still queued.
        missed_ids: Ids of the missed writes.
        last_error: Why the last missed write failed.
        shadowed: Searches that were compared on both sides.
        shadows_dropped: Searches that were chosen for shadowing, but not run.
        shadows_failed: Searches that failed on the secondary.
        last_shadow_error: Why the last of those failed.
        worst: The searches whose hits differed most.
    """

    mirrored: int = 0
    missed: int = 0
    """Writes that the primary took, or may have taken, and the secondary did not."""
    pending: int = 0
    missed_ids: list[Id] = field(default_factory=list)
    last_error: str | None = None
    shadowed: int = 0
    shadows_dropped: int = 0
    shadows_failed: int = 0
    last_shadow_error: str | None = None
    overlap: float | None = None
    """The mean share of hits that both returned."""
    worst: list[Disagreement] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """The secondary has every write made through this mirror."""
        return not self.missed and not self.pending

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"ok": self.ok, **asdict(self)}
