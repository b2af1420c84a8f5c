"""The two things that can be compared: a live index, and a run saved from one. Every id is text from here on."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias

from hybridsearcher.errors import HybridSearchError, InvalidInputError, shown
from hybridsearcher.evaluation.runs import NOTHING, read_run
from hybridsearcher.evaluation.sending import first_page, naming_query, send_batch
from hybridsearcher.fusion import Ranked, fuse
from hybridsearcher.legs import Leg
from hybridsearcher.query import Query, default_window, legs_by_name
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
    """What one side made of one query. A run has no `query` and no `legs`."""

    ranked: Ranked
    query: Query | None = None
    legs: dict[str, Ranked] = field(default_factory=dict)
    asked: dict[str, Leg] = field(default_factory=dict)
    """What each of `legs` searched for."""
    integer_ids: bool = False
    window: int = 0
    """The depth of each leg that sets none."""

    @property
    def weights(self) -> dict[str, float]:
        return {name: float(leg.weight) for name, leg in self.asked.items()}

    @property
    def windows(self) -> dict[str, int]:
        return {name: leg.window or self.window for name, leg in self.asked.items()}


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
    """A searcher. `seconds` has the time of each search that was sent alone."""

    def __init__(self, name: str, searcher: HybridSearcher, k: int) -> None:
        self.label = searcher.url
        self.description = searcher.describe()
        self.seconds: list[float] = []
        self._searcher = searcher
        self._place = f"on the {name} side"
        self._k = k
        self._timed: dict[str, Hits] = {}
        self._present: set[Id] = set()

    def warm_up(self, name: str, query: Query) -> None:
        with naming_query(name, self._place):
            self._searcher.search(self._first_page(query))

    def time(self, name: str, query: Query) -> None:
        page = self._first_page(query)
        with naming_query(name, self._place):
            started = perf_counter()
            self._timed[name] = self._searcher.search(page)
            self.seconds.append(perf_counter() - started)

    def answers(self, queries: Mapping[str, Query]) -> list[Answer]:
        pages = {name: self._first_page(query) for name, query in queries.items()}
        untimed = {name: page for name, page in pages.items() if name not in self._timed}
        hits = self._timed | send_batch(self._searcher.search_many, untimed, self._place)
        legs = send_batch(self.legs, pages, self._place)
        schema = self.description.schema
        return [
            Answer(
                Ranked([str(hit.id) for hit in hits[name]], [hit.score for hit in hits[name]]),
                page,
                legs[name],
                legs_by_name(page, schema, self._searcher.embedder),
                schema.id_type is int,
                page.window or default_window(page.limit, self.description.limits.window),
            )
            for name, page in pages.items()
        ]

    def count(self) -> int | None:
        """None if counting fails: the number is only shown, and is not worth a finished comparison."""
        try:
            return self._searcher.count()
        except HybridSearchError:
            return None

    def search_again(self, query: Query) -> list[Id]:
        return [str(hit.id) for hit in self._searcher.search(query)]

    def legs(self, queries: Iterable[Query]) -> list[dict[str, Ranked]]:
        found = self._searcher.search_legs(queries)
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
        keys = [key for key in map(self._own_id, ids) if key is not None]
        for start in range(0, len(keys), _DOCUMENTS_A_READ):
            yield from self._searcher.get(keys[start : start + _DOCUMENTS_A_READ], fields=fields)

    def _own_id(self, key: Id) -> Id | None:
        """The id as this index would hold it, if it can."""
        id_type = self.description.schema.id_type
        try:
            return as_id(as_integer(key) if id_type is int else key, id_type)
        except InvalidInputError:
            return None

    def _first_page(self, query: Query) -> Query:
        """A larger limit is kept, because the window follows it."""
        return first_page(query, max(self._k, query.limit))


Side: TypeAlias = IndexSide | RunSide


def as_side(name: str, given: Any, k: int) -> Side:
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
    return IndexSide(name, given, k)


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
