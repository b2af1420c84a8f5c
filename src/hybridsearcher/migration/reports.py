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
    """What a copy would meet.

    Attributes:
        blockers: Reasons why the copy will not start.
        losses: What the source does or holds, and the target will not.
        notes: Anything else that is worth knowing.
        documents: How many documents the source has.
        checked: How many of them were tried.
        rejected_count: How many the target would refuse.
    """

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
        """The same data in a form that JSON can hold."""
        schema = None if self.schema is None else self.schema.to_dict()
        return {"ok": self.ok, **asdict(self), "schema": schema, "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class CopyReport:
    """What a copy did. The counts cover every run that shared the checkpoint.

    Attributes:
        written: How many documents were stored.
        rejected_count: How many were refused.
        rejected_file: The JSON Lines file of the refused documents, if there are any.
        resumed: Whether this run went on from a checkpoint.
        seconds: How long it took.
        losses: What the source does or holds, and the target will not.
        notes: Anything else that is worth knowing.
    """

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
        """Whether no document was rejected."""
        return not self.rejected_count

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"ok": self.ok, **asdict(self), "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class FollowReport:
    """What one call of `follow` did.

    Attributes:
        written: How many documents were stored.
        deleted: How many were deleted.
        rejected: The reasons for refused documents, by source id.
        rejected_file: The JSON Lines file of the refused documents, if there are any.
        seconds: How long it took.
        notes: Anything else that is worth knowing.
    """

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
        """Whether no document was rejected."""
        return not self.rejected_count

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"ok": self.ok, **asdict(self), "rejected": _by_text_key(self.rejected)}


@dataclass(kw_only=True)
class AuditReport:
    """What an audit found, by target id, whether or not it was then repaired.

    Attributes:
        documents: How many documents the source has.
        counts: The totals of "missing", "extra" and "different" documents.
        missing: The first 1,000 ids that the target lacks.
        extra: The first 1,000 that only the target has.
        different: The first 1,000 whose contents differ.
        repaired: How many differences were repaired.
        notes: Anything else that is worth knowing.
    """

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
        """How many differences have not been repaired."""
        return sum(self.counts.values()) - self.repaired

    @property
    def ok(self) -> bool:
        """The two sides are equal. A difference in a sample, even once repaired, means that others are likely."""
        return not (self.remaining or self.uncompared or self.miscounts or (self.sampled and self.counts["different"]))

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"ok": self.ok, **asdict(self), "details": _by_text_key(self.details), "remaining": self.remaining}
