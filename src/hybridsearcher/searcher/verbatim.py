"""Views of two indexes through their drivers' `verbatim`, for a faithful copy from the first to the second."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hybridsearcher.schema import Tree
from hybridsearcher.searcher.operations import Operation
from hybridsearcher.searcher.support import Support
from hybridsearcher.searcher.sync import HybridSearcher


def verbatim_obstacle(source: HybridSearcher, target: HybridSearcher) -> str | None:
    """Why a faithful copy between the two is impossible, or None. Neither is read unless both drivers support it."""
    for searcher in (source, target):
        if not isinstance(searcher, HybridSearcher):
            return f"A {type(searcher).__name__} has no single index."
        if reason := Support(searcher._session.driver).lacks.get("verbatim"):
            return reason
    ends = {"source": source, "target": target} if target.exists() else {"source": source}
    reasons = ((end, searcher.describe().lacks.get("verbatim")) for end, searcher in ends.items())
    return next((f"As for the {end}: {reason}" for end, reason in reasons if reason), None)


def verbatim_view(searcher: Any, filtered: Tree) -> Any:
    """One such view, of a sync or an async searcher whose index exists."""
    return searcher._with_driver(searcher._session.driver.verbatim(filtered))


def verbatim_views(
    source: HybridSearcher, target: HybridSearcher, filtered: Tree
) -> tuple[HybridSearcher, HybridSearcher, Callable[[bool], list[str]]]:
    """`filtered` are the fields that filters will name. The source's view lists what the target will lack as losses.

    The function reads both definitions again and tells how they differ. Given True, it first adds the source's new
    fields to the target.
    """
    reader, writer = (searcher._session.driver.verbatim(filtered) for searcher in (source, target))

    def definition() -> object:
        return source._run(Operation("describe", reader.definition()))

    def align(extend: bool) -> list[str]:
        return target._run(Operation("preview", writer.align(definition(), extend=extend)))

    reader.losses = target._run(Operation("preview", writer.adopt(definition())))
    return source._with_driver(reader), target._with_driver(writer), align
