"""Giving the hits of a page their snippets."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.results import Hit
from hybridsearcher.searcher.binding import BoundQuery
from hybridsearcher.searcher.session import Index, Session


def highlight(session: Session, index: Index, bound: BoundQuery, hits: Sequence[Hit]) -> Steps[None]:
    raise UnsupportedError("Highlights are not available yet.")
