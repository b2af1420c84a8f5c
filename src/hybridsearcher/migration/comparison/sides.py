"""The two things that can be compared: a live index, and a run saved from one. Every id is text from here on."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias

from hybridsearcher.batching import batched
from hybridsearcher.documents import value_at
from hybridsearcher.errors import HybridSearchError, InvalidInputError, shown
from hybridsearcher.evaluation.runs import NOTHING, read_run
from hybridsearcher.evaluation.sending import first_page, naming_query, send_batch
from hybridsearcher.filters import F, Filter, Where, as_filter
from hybridsearcher.fusion import Ranked, fuse
from hybridsearcher.limits import MAX_WINDOW
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.defaults import default_window, legs_by_name
from hybridsearcher.query.legs import Dense, Leg, Order
from hybridsearcher.schema import Id
from hybridsearcher.values import as_id

if TYPE_CHECKING:
    from hybridsearcher.results import Hits
    from hybridsearcher.searcher import HybridSearcher

SideInput: TypeAlias = (
    "HybridSearcher | str | os.PathLike[str] | Mapping[Any, Ranked | Sequence[Id] | Mapping[Any, float]]"
)

_DOCUMENTS_A_READ = 500


@dataclass(slots=True)
class Answer:
    """What one side made of one query. It has `query` and `legs` only if its order is the fusion of those legs."""

    ranked: Ranked
    query: Query | None = None
    legs: dict[str, Ranked] = field(default_factory=dict)
    asked: dict[str, Leg] = field(default_factory=dict)
    """What each of `legs` searched for."""
    integer_ids: bool = False
    window: int = 0
    """The depth of each leg that sets none."""
    settings: Query | None = None
    """The query, whatever decides its order. A run, and a request sent as it is, have none."""
    scope: Filter | None = None
    total: int | None = None
    facets: Mapping[str, Mapping[Any, int]] = field(default_factory=dict)

    @property
    def weights(self) -> dict[str, float]:
        return {name: float(leg.weight) for name, leg in self.asked.items()}

    @property
    def windows(self) -> dict[str, int]:
        return {
            name: leg.window or (MAX_WINDOW if isinstance(leg, Order) else self.window)
            for name, leg in self.asked.items()
        }


def answer_from(hits: Hits, *, sorted_: bool, id_field: str | None = None) -> Answer:
    """Hits as an answer. A sorted list loses its scores, which say nothing of its order and must not pass for ties."""
    ids = [str(hit.id if id_field is None else value_at(hit.fields, id_field)) for hit in hits]
    return Answer(Ranked(ids, None if sorted_ else [hit.score for hit in hits]), total=hits.total, facets=hits.facets)


class RunSide:
    """Saved rankings. It cannot tell which documents exist, or what any leg found."""

    def __init__(self, label: str, run: Mapping[str, Ranked]) -> None:
        self.label = label
        self.run = run

    def answers(self, queries: Mapping[str, Query]) -> list[Answer]:
        return [Answer(self.run.get(name, NOTHING)) for name in queries]

    def absent(self, ids: Iterable[Id], *, again: bool = False) -> set[Id]:
        return set()


class IndexSide:
    """A searcher. `seconds` has the time of each search that was sent alone.

    With a `parent_field`, its documents are chunks, and each hit stands for the document which that field names.
    """

    def __init__(self, name: str, searcher: HybridSearcher, k: int, parent_field: str | None = None) -> None:
        self.name, self.label = name, searcher.url
        self.description = searcher.describe()
        self.seconds: list[float] = []
        self.searcher = searcher
        self.place = f"on the {name} side"
        self.k = k
        self.answered: dict[str, Hits] = {}
        self.mentioned: set[str] = set()
        """The names in the requests that it was sent as they are."""
        self.counts_only: set[str] = set()
        """The queries of which only the total and the facets are compared."""
        self._parent_field = parent_field
        self._present: set[Id] = set()

    def check(self, query: Query) -> None:
        """Raise if the index cannot be asked this."""
        self.searcher.translate(self._first_page(query))

    def warm_up(self, name: str, query: Query) -> None:
        with naming_query(name, self.place):
            self.searcher.search(self._first_page(query))

    def time(self, name: str, query: Query) -> None:
        page = self._first_page(query)
        with naming_query(name, self.place):
            started = perf_counter()
            self.answered[name] = self.searcher.search(page)
            self.seconds.append(perf_counter() - started)

    def answers(self, queries: Mapping[str, Query]) -> list[Answer]:
        pages = {name: self._first_page(query) for name, query in queries.items()}
        untimed = {name: page for name, page in pages.items() if name not in self.answered}
        hits = self.answered | send_batch(self.searcher.search_many, untimed, self.place)
        for name in self.counts_only & pages.keys():
            hits[name].clear()
        fused = {
            name: page for name, page in pages.items() if _is_in_fused_order(page) and name not in self.counts_only
        }
        legs = send_batch(self.legs, fused, self.place)
        schema = self.description.schema
        return [
            replace(
                answer_from(hits[name], sorted_=page.is_browsing or bool(page.sort), id_field=self._parent_field),
                query=fused.get(name),
                legs=legs.get(name, {}),
                asked=legs_by_name(page, schema, self.searcher.embedder),
                integer_ids=schema.id_type is int,
                window=page.window or default_window(page.limit, self.description.limits.window),
                settings=page,
                scope=self.searcher.scope,
            )
            for name, page in pages.items()
        ]

    def passing(self, ids: Iterable[Id], where: Where | None) -> set[Id]:
        """Those of the ids that the index holds, and that pass the filter."""
        keys = [key for key in map(self._own_id, ids) if key is not None]
        view = self.searcher if (condition := as_filter(where)) is None else self.searcher.scoped(condition)
        return {str(document["id"]) for document in view.get(keys, fields=[])}

    def count(self) -> int | None:
        """None if counting fails: the number is only shown, and is not worth a finished comparison."""
        try:
            return self.searcher.count()
        except HybridSearchError:
            return None

    def search_again(self, query: Query) -> list[Id]:
        return [str(hit.id) for hit in self.searcher.search(query)]

    def legs(self, queries: Iterable[Query]) -> list[dict[str, Ranked]]:
        found = self.searcher.search_legs(queries)
        if self.description.schema.id_type is str:
            return found
        return [{name: _with_text_ids(leg) for name, leg in legs.items()} for legs in found]

    def absent(self, ids: Iterable[Id], *, again: bool = False) -> set[Id]:
        """Those of the ids that the index does not hold. One that it held earlier is only looked up `again`."""
        unknown = set(ids)
        if again:
            self._present -= unknown
        unknown -= self._present
        self._present.update(str(document["id"]) for document in self.get(unknown, ()))
        return unknown - self._present

    def get(self, ids: Iterable[Id], fields: Sequence[str]) -> Iterable[dict[str, Any]]:
        if (parent := self._parent_field) is not None:
            for part in batched(ids, _DOCUMENTS_A_READ):
                with self.searcher.scan(F(parent).isin(part), fields=[*fields, parent]) as scan:
                    yield from ({**chunk, "id": value_at(chunk, parent)} for chunk in scan)
            return
        keys = [key for key in map(self._own_id, ids) if key is not None]
        for start in range(0, len(keys), _DOCUMENTS_A_READ):
            yield from self.searcher.get(keys[start : start + _DOCUMENTS_A_READ], fields=fields)

    def _own_id(self, key: Id) -> Id | None:
        """The id as this index would hold it, if it can."""
        id_type = self.description.schema.id_type
        try:
            return as_id(as_integer(key) if id_type is int else key, id_type)
        except InvalidInputError:
            return None

    def _first_page(self, query: Query) -> Query:
        """A larger limit is kept, because the window follows it."""
        page = replace(first_page(query, max(self.k, query.limit)), highlight=None)
        if (parent := self._parent_field) is None:
            return page
        # Totals and facets would count chunks.
        # A parent's chunks can fill a leg that asks for its few nearest documents.
        legs = page.legs and [
            replace(leg, window=None, candidates=None) if isinstance(leg, Dense) else leg for leg in page.legs
        ]
        return replace(page, legs=legs, group_by=parent, fields=[parent], total=False, facets=None)


def _is_in_fused_order(query: Query) -> bool:
    return not (query.is_browsing or query.sort or query.group_by or query.diversity)


Side: TypeAlias = IndexSide | RunSide


def as_side(name: str, given: Any, k: int, parent_field: str | None = None) -> Side:
    if isinstance(given, str | os.PathLike):
        # The text is not quoted back: it may be a URL with a password.
        if "://" in str(given) or os.path.isdir(given):
            raise InvalidInputError(
                f"A path as the {name} side is a TREC run file. Give an index as HybridSearcher(url)."
            )
        return RunSide(os.fspath(given), read_run(given))
    if isinstance(given, Mapping):
        return RunSide("a saved run", {str(query): _saved_ranking(query, found) for query, found in given.items()})
    if not hasattr(given, "search_legs") or inspect.iscoroutinefunction(given.search_legs):
        raise InvalidInputError(
            f"The {name} side must be a HybridSearcher, a TREC run's path or a run, not a {type(given).__name__}."
        )
    return IndexSide(name, given, k, parent_field)


def as_integer(key: Id) -> int | None:
    """The integer that is written exactly so: "7" is 7, but "007" is another id."""
    return int(key) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", str(key)) else None


def _saved_ranking(query: object, found: Any) -> Ranked:
    if isinstance(found, Mapping) and all(isinstance(key, str | int) for key in found):
        scores = {str(key): score for key, score in found.items()}
        with naming_query(str(query), "of the run"):
            ids = [key for key, _ in fuse([scores])]  # Fusing one leg checks its scores and orders it.
        found = Ranked(ids, [float(scores[key]) for key in ids])
    elif isinstance(found, list | tuple) and not isinstance(found, Ranked):
        found = Ranked(found)
    if not isinstance(found, Ranked) or not all(isinstance(key, str | int) for key in found.ids):
        raise InvalidInputError(f"The run must give query {shown(query)} a list of ids, or a mapping from id to score.")
    return _with_text_ids(found).without_repeats()


def _with_text_ids(ranked: Ranked) -> Ranked:
    return Ranked(list(map(str, ranked.ids)), ranked.scores, ranked.kind)
