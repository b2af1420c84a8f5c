"""Checking a query against an index, and filling in its defaults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.registry import own_options
from hybridsearcher.drivers.searches import BoundLeg, DenseLeg, EngineLeg, SparseLeg, TextLeg
from hybridsearcher.drivers.summaries import SortKey
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import MAX_LEGS
from hybridsearcher.limits import MAX_WINDOW, past_limit
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.defaults import default_window, legs_by_name
from hybridsearcher.query.legs import Dense, Leg, Order, Ranking, Sparse, Text
from hybridsearcher.schema import Id, SparseField
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.searching.page_options import PageOptions, bind_page, bind_sort_key, with_highlighted
from hybridsearcher.searcher.searching.text import bind_text
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import as_dense, as_id


@dataclass(slots=True, kw_only=True)
class RankingLeg(BoundLeg):
    ids: Sequence[Id]
    only_found: bool
    order: SortKey | None = None
    """For an `Order`, what ranks the documents that the other legs found. It then has no `ids`."""
    kind: ClassVar[None] = None


@dataclass(slots=True)
class BoundQuery:
    query: Query
    legs: list[EngineLeg | RankingLeg]
    where: Filter | None
    fields: Projection
    read: Projection
    """The fields to return, and those to highlight."""
    window: int
    rerank_depth: int
    """Zero without a reranker."""
    text: str | None
    """What a reranker is told that the query was."""
    unembedded: list[tuple[DenseLeg, str]]
    """Legs whose vector is still to be made from this text."""
    depth: int
    """How much of the fused list the page needs."""
    notes: tuple[str, ...] = ()
    given: list[tuple[Leg, Filter | None]] = field(default_factory=list)
    """Each leg as the caller gave it, with its own filter bound."""
    page: PageOptions | None = None
    """None for a search that asks only for a ranked list."""
    ranks: bool = True
    """False where only the matches are needed, so that text and sparse legs need not be ranked."""

    def under(self, where: Filter | None) -> BoundQuery:
        """The same embedded legs under another filter, to be used for their matches and not for ranking."""
        legs = [
            leg if isinstance(leg, DenseLeg) and leg.vector is None else replace(leg, where=both(where, own))
            for leg, (_, own) in zip(self.legs, self.given, strict=True)
        ]
        return replace(self, where=where, legs=legs, ranks=False)


def finds_nothing(leg: BoundLeg) -> bool:
    """Whether the leg is empty whatever the index holds, so that the engine need not be asked."""
    if isinstance(leg, TextLeg) and not (leg.text.strip() if leg.engine_fields else leg.terms and leg.terms.counts):
        return True
    return leg.where is NEVER or (isinstance(leg, SparseLeg) and not leg.weights)


def bind_query(session: Session, index: Index, scope: Filter | None, query: Query) -> BoundQuery:
    scope = bind_filter(index, scope)
    where = both(scope, bind_filter(index, query.where))
    window = query.window or default_window(query.limit, index.info.limits.window)
    fields = index.without_vectors if query.fields is None else Projection.of(index.info, query.fields)
    rerank_depth = 0 if query.rerank is None else query.rerank_depth or window
    depth = max(query.offset + query.limit, rerank_depth)
    bound = BoundQuery(query, [], where, fields, fields, window, rerank_depth, query.text, [], depth)
    legs = legs_by_name(query, index.schema, session.embedder)
    for name, leg in legs.items():
        bound.given.append((leg, own := bind_filter(index, leg.where)))
        common: dict[str, Any] = {
            "name": name,
            "weight": float(leg.weight),
            "window": leg.window or window,
            "where": both(where, own),
            "min_score": None if leg.min_score is None else float(leg.min_score),
            "options": own_options(leg.engine_options, index.info.engine),
        }
        if common["window"] > index.info.limits.window:
            raise past_limit(
                f"The window on this {index.info.engine} index", common["window"], index.info.limits.window
            )
        bound.legs.append(_bind_leg(index, bound, leg, common))
    if query.text and not any(isinstance(leg, Dense) for leg in legs.values()) and query.text.strip():
        bound.notes += tuple(
            f"{path!r} is made from text, but this searcher has no embedder, so there is no dense leg."
            for path, dense in index.dense.items()
            if dense.source
        )
    if rerank_depth and bound.text is None:
        raise InvalidInputError("rerank needs query text, and this search has none.")
    if not query.is_plain:
        _bind_page(index, scope, bound)
    return bound


def _bind_page(index: Index, scope: Filter | None, bound: BoundQuery) -> None:
    query = bound.query
    bound.page = page = bind_page(index, scope, bound.where, query, bound.legs)
    bound.read = with_highlighted(index, bound.fields, query.highlight or ())
    bound.ranks = not page.sort or query.explain
    counts_found = page.summarizes and not all(isinstance(leg, TextLeg | SparseLeg) for leg in bound.legs)
    if counts_found or query.group_by is not None or query.diversity:
        bound.depth = max(bound.depth, sum(leg.window for leg in bound.legs))


def _bind_leg(index: Index, bound: BoundQuery, leg: Leg, common: dict[str, Any]) -> EngineLeg | RankingLeg:
    if isinstance(leg, Text):
        bound.text = leg.query if bound.text is None else bound.text
        text, notes = bind_text(index, leg, common)
        bound.notes += notes
        return text
    if isinstance(leg, Ranking):
        ids = list(dict.fromkeys(as_id(key, index.schema.id_type) for key in leg.ids))
        return RankingLeg(ids=ids, only_found=leg.only_found, **common)
    if isinstance(leg, Order):
        common["window"] = leg.window or MAX_LEGS * MAX_WINDOW
        return RankingLeg(ids=(), only_found=True, order=bind_sort_key(index, "order by", leg.field), **common)
    if isinstance(leg, Sparse):
        index.support.require("sparse", "A sparse leg")
        path = _vector_path(index, "sparse", index.schema.of_type(SparseField), leg.field)
        return SparseLeg(path=path, weights=leg.weights, **common)
    assert isinstance(leg, Dense)
    path = _vector_path(index, "dense", index.dense or index.nested_dense, leg.field)
    field = index.searchable_dense[path]
    if leg.exact:
        index.support.require("exact", "exact=True")
    vector: Any = None if isinstance(leg.vector, str) else as_dense("The query vector", leg.vector, field)
    candidates = leg.candidates and max(leg.candidates, common["window"])
    dense = DenseLeg(path=path, vector=vector, metric=field.metric, candidates=candidates, exact=leg.exact, **common)
    if isinstance(leg.vector, str):
        bound.text = leg.vector if bound.text is None else bound.text
        if leg.vector.strip():
            bound.unembedded.append((dense, leg.vector))
        else:
            dense.where = NEVER  # Blank text has no vector, so the leg is empty.
    return dense


def _vector_path(index: Index, kind: str, candidates: Mapping[str, object], path: str | None) -> str:
    if path is not None:
        if (index.nested_dense.get(path) or index.schema.leaf(path)).kind != kind:
            raise InvalidInputError(f"{shown(path)} is not a {kind} vector field.")
        return path
    if not candidates:
        raise InvalidInputError(f"The index has no {kind} vector field.")
    if len(candidates) > 1:
        raise InvalidInputError(
            f"The index has several {kind} vectors ({', '.join(candidates)}); name one with {kind.title()}(field=...)."
        )
    return next(iter(candidates))
