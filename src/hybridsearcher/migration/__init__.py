"""Moving an index between engines, and showing that nothing was lost on the way."""

from hybridsearcher.migration.comparison import Comparison, compare
from hybridsearcher.migration.mirror import AsyncMirror, Mirror, MirrorReport
from hybridsearcher.migration.move import Migration
from hybridsearcher.migration.reports import AuditReport, CopyReport, FollowReport, PreflightReport

__all__ = [
    "AsyncMirror",
    "AuditReport",
    "Comparison",
    "CopyReport",
    "FollowReport",
    "Migration",
    "Mirror",
    "MirrorReport",
    "PreflightReport",
    "compare",
]
