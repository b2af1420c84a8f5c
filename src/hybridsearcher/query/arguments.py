"""The arguments of one search, as a value."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter, Where, as_filter
from hybridsearcher.fusion import MAX_LEGS, RRF, Fusion, fusion_from_dict
from hybridsearcher.limits import (
    INT64,
    MAX_FACETS,
    MAX_OFFSET,
    MAX_QUERY_BYTES,
    MAX_SORT_FIELDS,
    check_count,
    past_limit,
)
from hybridsearcher.query.facets import Facet
from hybridsearcher.query.legs import (
    LEG_CLASSES,
    Leg,
    Order,
    Vector,
    check_names,
    check_vector,
)
from hybridsearcher.results import Hit, with_times_as_text
from hybridsearcher.schema import Schema
from hybridsearcher.values import as_bool, as_float, as_sparse, as_str, wrong_type

Mode: TypeAlias = Literal["auto", "native", "client"]
Scorer: TypeAlias = Callable[[str, Sequence[Hit]], Iterable[float] | Awaitable[Iterable[float]]]

_MODES = get_args(Mode)
_DEFAULT_FUSION = RRF()
_PAGE_DEFAULTS: dict[str, Any] = {
    "total": False,
    "facets": None,
    "sort": None,
    "highlight": None,
    "group_by": None,
    "per_group": 1,
    "diversity": 0,
}
_PAGE_SETTINGS = attrgetter(*_PAGE_DEFAULTS)
_PLAIN_PAGE = tuple(_PAGE_DEFAULTS.values())
_LEG_CLASSES = {cls.kind: cls for cls in LEG_CLASSES}


class QueryOptions(TypedDict, total=False):
    """The keyword arguments of `Query`, for the methods that pass them on."""

    vector: Vector | None
    sparse: Mapping[int, float] | None
    legs: Sequence[Leg] | None
    where: Where | None
    fusion: Fusion
    window: int | None
    limit: int
    offset: int
    fields: Sequence[str] | None
    explain: bool
    mode: Mode
    timeout: float | None
    rerank: Scorer | None
    rerank_depth: int | None
    min_similarity: float | None
    total: bool
    facets: Sequence[str | Facet] | None
    sort: Sequence[str] | None
    highlight: Sequence[str] | None
    group_by: str | None
    per_group: int
    diversity: float


def check_timeout(timeout: object) -> None:
    if not 0 < as_float("timeout", timeout) <= 86_400:
        raise InvalidInputError(f"timeout is in seconds, above 0 and at most a day, not {shown(timeout)}.")


@dataclass(frozen=True, eq=False)
class Query:
    """One search as a value, which can be saved, changed and run again.

    It takes the arguments of `search`, and `text` is always text here. See `HybridSearcher.search`.
    """

    text: str | None = None
    _: KW_ONLY
    vector: Vector | None = None
    sparse: Mapping[int, float] | None = None
    legs: Sequence[Leg] | None = None
    where: Where | None = None
    fusion: Fusion = _DEFAULT_FUSION
    window: int | None = None
    limit: int = 10
    offset: int = 0
    fields: Sequence[str] | None = None
    explain: bool = False
    mode: Mode = "auto"
    timeout: float | None = None
    rerank: Scorer | None = None
    rerank_depth: int | None = None
    min_similarity: float | None = None
    total: bool = False
    facets: Sequence[str | Facet] | None = None
    sort: Sequence[str] | None = None
    highlight: Sequence[str] | None = None
    group_by: str | None = None
    per_group: int = 1
    diversity: float = 0

    def __post_init__(self) -> None:
        self._check_legs()
        if self.where is not None:
            object.__setattr__(self, "where", as_filter(self.where))
        if not isinstance(self.fusion, Fusion):
            raise wrong_type("fusion", "RRF(), ScoreFusion() or Condorcet()", self.fusion)
        if self.window is not None:
            check_count("The window", self.window)
        check_count("The limit, which the window must cover,", self.limit)
        check_count("The offset", self.offset, least=0, most=INT64[-1] if self.window else MAX_OFFSET)
        if self.fields is not None:
            check_names("fields", self.fields)
        as_bool("explain", self.explain)
        if self.mode not in _MODES:
            raise InvalidInputError(f'mode is "auto", "native" or "client", not {shown(self.mode)}.')
        if self.timeout is not None:
            check_timeout(self.timeout)
        if self.rerank is not None and not callable(self.rerank):
            raise wrong_type("rerank", "a function of the query text and the hits", self.rerank)
        if self.rerank_depth is not None:
            check_count("rerank_depth", self.rerank_depth)
        if self.min_similarity is not None:
            as_float("min_similarity", self.min_similarity)
        if _PAGE_SETTINGS(self) != _PLAIN_PAGE:
            self._check_page()

    def _check_page(self) -> None:
        as_bool("total", self.total)
        if self.facets is not None:
            if not isinstance(self.facets, list | tuple):
                raise wrong_type("facets", "a list of names and Facet values", self.facets)
            if len(self.facets) > MAX_FACETS:
                raise past_limit("The number of facets", len(self.facets), MAX_FACETS)
            paths = [facet.field for facet in self.facet_list]
            if repeated := [path for path in paths if paths.count(path) > 1]:
                raise InvalidInputError(f"Two facets count {shown(repeated[0])}; a field can have one.")
        for what, names in (("sort", self.sort), ("highlight", self.highlight)):
            if isinstance(names, Mapping):
                raise wrong_type(what, "a list of names", names)
            if names is not None:
                check_names(what, names)
        if len(self.sort or ()) > MAX_SORT_FIELDS:
            raise past_limit("The number of fields to sort by", len(self.sort or ()), MAX_SORT_FIELDS)
        check_count("per_group", self.per_group)
        if self.group_by is not None:
            as_str("group_by", self.group_by)
        elif self.per_group != 1:
            raise InvalidInputError("per_group needs group_by.")
        if not 0 <= as_float("diversity", self.diversity) <= 1:
            raise InvalidInputError(f"diversity runs from 0 to 1, not {shown(self.diversity)}.")
        if self.is_sorted and (self.diversity or self.rerank is not None):
            raise InvalidInputError(
                f"{'diversity' if self.diversity else 'rerank'} reorders hits by relevance, "
                f"so it {'cannot go with sort' if self.sort else 'needs text, a vector or legs'}."
            )
        if self.is_sorted or self.group_by is not None:
            check_count("The offset", self.offset, least=0, most=MAX_OFFSET)

    @property
    def facet_list(self) -> list[Facet]:
        """The facets, each as a `Facet`."""
        return [facet if isinstance(facet, Facet) else Facet(facet) for facet in self.facets or ()]

    @property
    def is_browsing(self) -> bool:
        """Whether it has no legs, and so matches every document that passes its filter."""
        return self.text is None and self.vector is None and self.sparse is None and not self.legs

    @property
    def is_sorted(self) -> bool:
        """Whether its hits are in order of fields or ids, and not of relevance."""
        return bool(self.sort) or self.is_browsing

    @property
    def is_plain(self) -> bool:
        """Whether it asks only for a ranked list."""
        return _PAGE_SETTINGS(self) == _PLAIN_PAGE and not self.is_browsing

    def plain(self) -> Query:
        """The same legs and fusion, without totals, facets, sorting, highlights, groups or diversity."""
        return self if _PAGE_SETTINGS(self) == _PLAIN_PAGE else dataclasses.replace(self, **_PAGE_DEFAULTS)

    def _check_legs(self) -> None:
        if self.text is not None:
            as_str("The query text", self.text, MAX_QUERY_BYTES)
        if self.vector is not None:
            check_vector(self.vector)
        if self.sparse is not None:
            object.__setattr__(self, "sparse", as_sparse("a sparse query", self.sparse))
        count = (self.text is not None) + (self.vector is not None) + (self.sparse is not None)
        if self.legs is not None:
            if not isinstance(self.legs, list | tuple):
                raise wrong_type("legs", "a list", self.legs)
            if (count := count + len(self.legs)) > MAX_LEGS:
                raise past_limit("The number of legs", count, MAX_LEGS)
            for leg in self.legs:
                if not isinstance(leg, LEG_CLASSES):
                    raise wrong_type("A leg", "a Text, Dense, Sparse, Ranking or Order", leg)
            if count and count == sum(isinstance(leg, Order) for leg in self.legs):
                raise InvalidInputError("An Order ranks what other legs found, and there is none. Use sort instead.")
        if not count:
            check_count("The offset", self.offset, least=0, most=MAX_OFFSET)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, without the settings that are at their defaults."""
        if self.rerank is not None:
            raise InvalidInputError("A query with a rerank function has no JSON form.")
        return _settings(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Query:
        """Read a query from its JSON form.

        Args:
            data: What `to_dict` gave.
        """
        settings = _known_settings(cls, data)
        if "fusion" in settings:
            settings["fusion"] = fusion_from_dict(settings["fusion"])
        if isinstance(legs := settings.get("legs"), list) and len(legs) <= MAX_LEGS:
            settings["legs"] = [_leg_from_dict(leg) for leg in legs]
        if isinstance(facets := settings.get("facets"), list) and len(facets) <= MAX_FACETS:
            settings["facets"] = [_facet_from_dict(facet) for facet in facets]
        return cls(**settings)

    @classmethod
    def from_dsl(cls, body: Mapping[str, Any], *, schema: Schema | None = None) -> Query:
        """The query that a search request in Lucene's JSON query language asks for.

        Raises `UntranslatableError`, which names every part that a `Query` cannot express.

        Args:
            body: The request's body.
            schema: That of the index to be searched. With it, values take their fields' types, field patterns are
                expanded, and a `match` on a keyword becomes a filter.
        """
        from hybridsearcher.query.dsl import settings_from_dsl  # Few programs need it, and it is slow to import.

        return cls(**settings_from_dsl(body, schema))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and _settings(self) == _settings(other)


def as_query(text: str | Query | None, options: QueryOptions) -> Query:
    if not isinstance(text, Query):
        return Query(text, **options)
    return Query(**{**vars(text), **options}) if options else text


def as_queries(queries: Iterable[Query | str]) -> list[Query]:
    if isinstance(queries, str | Mapping) or not isinstance(queries, Iterable):
        raise wrong_type("queries", "a list of Query values or texts", queries)
    return [as_query(query, {}) for query in queries]


def leg_settings(leg: Leg) -> dict[str, Any]:
    """What decides the leg's order, in its JSON form: not its name, nor the weight and window that fusion gives it."""
    return {key: value for key, value in _plain(leg).items() if key not in ("name", "weight", "window")}


def _settings(value: Query | Leg | Facet) -> dict[str, Any]:
    settings = {}
    for setting in dataclasses.fields(value):
        default = setting.default if setting.default_factory is dataclasses.MISSING else setting.default_factory()
        if (plain := _plain(getattr(value, setting.name))) != _plain(default):
            settings[setting.name] = plain
    return settings


def _plain(value: Any) -> Any:
    if isinstance(value, str | int) or type(value) is float:
        return value
    if isinstance(value, Leg):
        return {"type": value.kind, **_settings(value)}
    if isinstance(value, Facet):
        return with_times_as_text(_settings(value))
    if isinstance(value, Filter | Fusion):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _known_settings(cls: Any, data: object, skip: str | None = None) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise wrong_type(f"A {cls.__name__}", "a JSON object", data)
    known = [setting.name for setting in dataclasses.fields(cls)]
    for key in data:
        if key not in known and (skip is None or key != skip):
            raise InvalidInputError(f"A {cls.__name__} has no setting {shown(key)}; it has {', '.join(known)}.")
    return {key: value for key, value in data.items() if key in known}


def _facet_from_dict(data: object) -> str | Facet:
    if isinstance(data, str):
        return data
    if "field" not in (settings := _known_settings(Facet, data)):
        raise InvalidInputError("A facet needs 'field'.")
    return Facet(**settings)


def _leg_from_dict(data: object) -> Leg:
    kind = data.get("type") if isinstance(data, Mapping) else None
    if not isinstance(kind, str) or kind not in _LEG_CLASSES:
        raise InvalidInputError(f'A leg is an object whose "type" is one of {", ".join(_LEG_CLASSES)}: {shown(data)}.')
    cls = _LEG_CLASSES[kind]
    settings = _known_settings(cls, data, skip="type")
    if (required := cls.__match_args__[0]) not in settings:
        raise InvalidInputError(f"A {kind} leg needs {required!r}.")
    leg: Leg = cls(**settings)
    return leg
