"""What preflight, copy, follow and audit return. Counts are exact; a list of ids stops at `MOST_LISTED`."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from hybridsearcher.schema import Id, Schema

MOST_LISTED = 1_000


def _by_text_key(values: dict[Id, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in values.items()}


@dataclass(kw_only=True)
class PreflightReport:
    """A blocker stops the copy. A loss is something that the source does or holds and the target will not."""

    blockers: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    schema: Schema | None = None
    """The target's."""
    documents: int = 0
    checked: int = 0
    rejected_count: int = 0
    rejected: dict[Id, str] = field(default_factory=dict)
    """The documents that the target would refuse, by source id."""

    @property
    def ok(self) -> bool:
        """Nothing blocks the copy, and every document that was checked fits."""
        return not self.blockers and not self.rejected_count

    def to_dict(self) -> dict[str, Any]:
        schema = None if self.schema is None else self.schema.to_dict()
        return {"ok": self.ok, **asdict(self), "schema": schema, "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class CopyReport:
    """The counts cover every run that shared the checkpoint."""

    written: int
    skipped: int
    """Left out by the transform."""
    rejected_count: int
    rejected: dict[Id, str]
    """Reasons by source id. `rejected_file` has them all, with the documents."""
    rejected_file: str | None
    resumed: bool
    seconds: float
    losses: list[str]
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.rejected_count

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self), "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class FollowReport:
    """What one catch-up did."""

    written: int
    deleted: int
    rejected_count: int
    """Of all the source's documents, not only those that changed."""
    rejected: dict[Id, str]
    rejected_file: str | None
    seconds: float
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.rejected_count

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self), "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class AuditReport:
    """What was found, by target id, whether or not it was then repaired."""

    documents: int = 0
    checked: int = 0
    """How many documents had their fields and vectors compared. Ids are always compared in full."""
    sampled: bool = False
    """Whether a sample left some contents uncompared."""
    counts: dict[str, int] = field(default_factory=lambda: {"missing": 0, "extra": 0, "different": 0})
    missing: list[Id] = field(default_factory=list)
    extra: list[Id] = field(default_factory=list)
    different: list[Id] = field(default_factory=list)
    details: dict[Id, str] = field(default_factory=dict)
    """Which fields differ, or why a document cannot be written."""
    repaired: int = 0
    deleted_file: str | None = None
    """JSON Lines of the documents that a repair deleted, if it could not know that they came from the source."""
    approximate: dict[str, int] = field(default_factory=dict)
    """By vector field, the documents that are equal only up to an engine's scaling or rounding."""
    uncompared: dict[str, str] = field(default_factory=dict)
    """The fields that hold values and could not be compared, each with the reason and the remedy."""
    miscounts: list[str] = field(default_factory=list)
    """Where a scan gave fewer documents than its engine counts, so that some may never have been looked at."""
    stale: list[Id] = field(default_factory=list)
    """The source's documents that other software wrote, and that the source itself may not find by every filter."""
    notes: list[str] = field(default_factory=list)

    @property
    def remaining(self) -> int:
        return sum(self.counts.values()) - self.repaired

    @property
    def ok(self) -> bool:
        """The two sides are equal. A difference in a sample, even once repaired, means that others are likely."""
        return not (self.remaining or self.uncompared or self.miscounts or (self.sampled and self.counts["different"]))

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self), "details": _by_text_key(self.details), "remaining": self.remaining}
