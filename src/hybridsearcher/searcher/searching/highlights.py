"""Giving the hits of a page their snippets: from our analyser, or from the engine for fields that it analyses."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.documents import value_at
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.results import Hit
from hybridsearcher.searcher.searching.binding import finds_nothing
from hybridsearcher.searcher.searching.ranking import Search
from hybridsearcher.searcher.session import Index, Session


def engine_paths(index: Index, search: Search) -> list[str]:
    """The fields to highlight that are the engine's job."""
    if not search.bound.query.highlight or not index.support.has("engine_highlights"):
        return []
    theirs = {path for leg in _text_legs(search) for path in leg.engine_fields}
    return [path for path in dict.fromkeys(search.bound.query.highlight) if path in theirs]


def ask_engine(session: Session, index: Index, search: Search) -> Steps[None]:
    if ids := [key for key, _ in search.page]:
        legs = [leg for leg in _text_legs(search) if leg.engine_fields]
        paths = engine_paths(index, search)
        search.snippets = yield from session.driver.highlight(index.info, legs, ids, paths, search.bound.where)


def highlight(index: Index, search: Search, hits: Sequence[Hit]) -> None:
    """The hits come with the fields to highlight, and keep only those that were asked for."""
    from hybridsearcher.analysis.highlights import highlighter

    bound, theirs, legs = search.bound, engine_paths(index, search), _text_legs(search)
    paths = bound.query.highlight or ()
    ours = {path: highlighter(index.info, legs, path) for path in paths if path not in theirs}
    for hit in hits:
        given = (search.snippets or {}).get(hit.id, {})
        hit.highlights = {
            path: ours[path](value_at(hit.fields, path)) if path in ours else list(given.get(path, ()))
            for path in paths
        }
        if bound.read != bound.fields:
            hit.fields = bound.fields.apply({**hit.fields, "id": hit.id})
            del hit.fields["id"]


def _text_legs(search: Search) -> list[TextLeg]:
    return [leg for leg in search.bound.legs if isinstance(leg, TextLeg) and not finds_nothing(leg)]
