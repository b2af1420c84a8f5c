"""A searcher over two indexes. `sync` and `asynchronous` are thin shells over the rest."""

from hybridsearcher.migration.mirror.asynchronous import AsyncMirror
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.mirror.sync import Mirror

__all__ = ["AsyncMirror", "Mirror", "MirrorReport"]
