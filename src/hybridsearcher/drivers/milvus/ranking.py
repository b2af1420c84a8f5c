"""Legs and fusions as searches of columns, and their hits as ranked lists."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from hybridsearcher.drivers.milvus import terms
from hybridsearcher.drivers.milvus.filters import both, expression, has_token, has_value, literal, one_of
from hybridsearcher.drivers.milvus.layout import ALL_TEXT, MAX_HITS, METRICS, WEIGHTS, Collection, DataType
from hybridsearcher.drivers.milvus.requests import Consistency
from hybridsearcher.drivers.milvus.schema import STANDARD_ANALYZER
from hybridsearcher.drivers.milvus.search_requests import Ann, HybridSearch, Ranker, Search
from hybridsearcher.drivers.milvus.weights import Tally
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal, SparseLeg, TextLeg
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.fusion import RRF, Ranked, ScoreFusion, from_milvus_score
from hybridsearcher.schema import Id

_BATCH_HITS = 50_000
_MAX_REQUIRED_WORDS = 1_024
# From the first release, up to the one with the fix. Before 3.0 the proxy can panic.
_FAILS_ON_EMPTY_LEG = (((0,), (2, 5, 21)), ((2, 6), (2, 6, 5)), ((3, 0), (3, 0, 1)))
_GRAPH_INDEXES = ("HNSW", "AUTOINDEX")
_EXACT_INDEXES = ("FLAT", "BRUTE_FORCE")

ShapeT = TypeVar("ShapeT", bound=Hashable)


class Part(NamedTuple):
    """One search of one column. A text leg over fields that have no common index has several."""

    ann: Ann
    query: Any
    boost: float = 1.0
    field: str = ""
    """With combine="best", the parts of one field are summed first."""


def parts(collection: Collection, leg: EngineLeg, tally: Tally | None, within: str = "") -> list[Part]:
    expr = both(expression(collection, leg.where), within)
    params = dict(leg.options)
    if {"radius", "range_filter"} & params.keys():
        raise UnsupportedError("Milvus's range search is not offered: some releases ignore it inside a fusion.")
    if isinstance(leg, TextLeg):
        summed = leg.combine == "sum" and count_parts(collection, leg) > 1
        ann = Ann("", DataType.VARCHAR, "BM25", _dumps(params), _field_depth(leg) if summed else leg.window, expr)
        found = [
            one for paths in _term_groups(collection, leg) for one in _term_parts(collection, leg, paths, ann, tally)
        ]
        for path, boost in _text_indexes(collection, leg).items():
            required = _every_word(collection, path, leg.text) if leg.match == "all" else ""
            found.append(
                Part(ann._replace(column=collection.bm25[path], expr=both(expr, required)), leg.text, boost, path)
            )
        return found
    if (column := collection.columns.get(leg.path)) is None:
        raise UnsupportedError(f"The collection {collection.name} has no vector column {leg.path!r}.")
    expr = both(expr, has_value(collection, leg.path))
    if isinstance(leg, SparseLeg):
        return [Part(Ann(column.name, column.type, "IP", _dumps(params), leg.window, expr), leg.weights)]
    index_type = _index_type(collection, leg)
    if leg.exact and index_type not in _EXACT_INDEXES:
        raise UnsupportedError(
            f"Milvus searches exactly only through a FLAT index, and {leg.path!r} has {index_type or 'none'}. "
            'Create the field with engine_options={"milvus": {"index_type": "FLAT"}}.'
        )
    if leg.candidates and index_type.startswith(_GRAPH_INDEXES):
        params.setdefault("ef", leg.candidates)
    if isinstance(ef := params.get("ef"), int) and ef < leg.window:
        raise InvalidInputError(f"Milvus needs an ef of at least the window, {leg.window:,}, not {ef:,}.")
    return [Part(Ann(column.name, column.type, METRICS[leg.metric], _dumps(params), leg.window, expr), leg.vector)]


def _term_groups(collection: Collection, leg: TextLeg) -> list[list[str]]:
    """The fields with our terms, grouped by the one search that scores them."""
    groups: dict[Hashable, list[str]] = {}
    for path in leg.terms.counts if leg.terms else ():
        together = None if collection.weighted else (collection.term_places[path].column, leg.boosts[path])
        groups.setdefault(path if leg.combine == "best" else together, []).append(path)
    return list(groups.values())


def count_parts(collection: Collection, leg: TextLeg) -> int:
    return len(_term_groups(collection, leg)) + len(_text_indexes(collection, leg))


def cuts_ties_by_id(collection: Collection, leg: EngineLeg) -> bool:
    """Summed searches are cut here, and an approximate one does not promise to meet every tied document anyway."""
    if isinstance(leg, DenseLeg):
        return _index_type(collection, leg) not in _EXACT_INDEXES
    return isinstance(leg, TextLeg) and leg.combine == "sum" and count_parts(collection, leg) > 1


def _term_parts(
    collection: Collection, leg: TextLeg, paths: Sequence[str], ann: Ann, tally: Tally | None
) -> list[Part]:
    assert leg.terms is not None
    counted = [
        (terms.tokens(collection.term_places[path].prefix, term), count, leg.boosts[path])
        for path in paths
        for term, count in leg.terms.counts[path].items()
    ]
    expr = both(ann.expr, terms.constraints(collection, leg.terms))
    if tally is None:
        column = collection.definition.bm25[collection.term_places[paths[0]].column]
        text = " ".join(token for token, count, _ in counted for _ in range(count))
        return [Part(ann._replace(column=column, expr=expr), text, leg.boosts[paths[0]], paths[0])]
    ann = ann._replace(column=WEIGHTS, data_type=DataType.SPARSE_FLOAT_VECTOR, metric="IP", expr=expr)
    boosts = {token: count * boost for token, count, boost in counted}
    # A term that has the dimensions of another is searched apart, among the rows that really hold it.
    apart = {token: {token: boosts.pop(token)} for token in list(boosts) if tally.collides(token)}
    ann, column = ann._replace(limit=MAX_HITS) if apart else ann, collection.term_places[paths[0]].column
    searches = [(both(expr, has_token(collection.release, column, token)), own) for token, own in apart.items()]
    searches += [(expr, boosts)] if boosts else []
    return [Part(ann._replace(expr=where), tally.query_weights(own), field=paths[0]) for where, own in searches]


def _dumps(params: dict[str, Any]) -> str:
    try:
        return json.dumps(params, allow_nan=False) if params else "{}"
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"engine_options must hold only JSON values: {error}.") from error


def _index_type(collection: Collection, leg: DenseLeg) -> str:
    column = collection.columns.get(leg.path)
    return str(column.index.get("index_type", "")) if column else ""


def _field_depth(leg: TextLeg) -> int:
    return min(MAX_HITS, max(2_000, 20 * leg.window))


def _text_indexes(collection: Collection, leg: TextLeg) -> dict[str, float]:
    """The boost of each BM25 index that serves the fields which Milvus analyses."""
    boosts = {path: leg.boosts[path] for path in leg.engine_fields}
    if leg.match == "any" and len(distinct := set(boosts.values())) == 1 and boosts.keys() == set(collection.joined):
        return {ALL_TEXT: distinct.pop()}
    for path in boosts:
        if path not in collection.bm25:
            remedy = (
                "Run `hybridsearcher upgrade URL`, after which any field can be searched."
                if path in collection.joined
                else "Milvus searches only text that feeds a BM25 function."
            )
            raise UnsupportedError(f"The field {path!r} has no BM25 index of its own. {remedy}")
    return boosts


def _every_word(collection: Collection, path: str, text: str) -> str:
    """TEXT_MATCH finds any of its words, so each gets its own; only the standard analyser's words are known here."""
    column = collection.columns[path]
    analyzer = json.loads(column.params.get("analyzer_params") or "null") or STANDARD_ANALYZER
    if analyzer != STANDARD_ANALYZER or column.params.get("enable_match", "").lower() != "true":
        raise UnsupportedError(f'On Milvus, match="all" needs enable_match and the standard analyser, unlike {path!r}.')
    words = dict.fromkeys(re.findall(r"\w+" if collection.release.python_lite else r"[^\W_]+", text))
    if len(words) > _MAX_REQUIRED_WORDS:
        raise InvalidInputError(f'match="all" has {len(words):,} words, past the limit of {_MAX_REQUIRED_WORDS:,}.')
    return both(*(f"text_match({column.name}, {literal(collection.release, word)})" for word in words))


def notes(collection: Collection, legs: Sequence[EngineLeg]) -> Iterator[str]:
    for leg in legs:
        if isinstance(leg, TextLeg) and len(leg.boosts) > 1:
            if ALL_TEXT in _text_indexes(collection, leg):
                yield (
                    f"The leg {leg.name!r} is one BM25 score over {', '.join(leg.boosts)} joined, not the sum of "
                    "boost x BM25: the fields share their word counts and their length."
                )
            elif leg.combine == "sum" and count_parts(collection, leg) > 1:
                yield f"The leg {leg.name!r} sums boost x BM25 over the best {_field_depth(leg):,} of each field."
        elif isinstance(leg, DenseLeg) and leg.candidates:
            index_type = _index_type(collection, leg)
            if not index_type.startswith((*_GRAPH_INDEXES, "FLAT")):
                yield f"candidates has no effect on the {index_type} index of {leg.path!r}; use engine_options."


def refusal(collection: Collection, search: NativeSearch) -> Refusal | None:
    fusion, weights = search.fusion, [leg.weight for leg in search.legs]
    texts = [leg for leg in search.legs if isinstance(leg, TextLeg)]
    if isinstance(fusion, RRF):
        if any(weight != 1 for weight in weights):
            return Refusal("weighted_rrf", "Milvus's RRFRanker would ignore the weights.")
        if not 0 < fusion.k < MAX_HITS:
            return Refusal("rrf_k_out_of_range", f"Milvus's RRFRanker needs a k above 0 and below {MAX_HITS:,}.")
    elif not isinstance(fusion, ScoreFusion) or fusion.formula != "milvus":
        return Refusal("fusion_not_native", f"Milvus fuses by RRF and ScoreFusion.milvus(), not by {fusion!r}.")
    elif collection.release.old_lite:
        return Refusal("wrong_score_curve", "The WeightedRanker of Milvus Lite 2 bends BM25 as if it were a distance.")
    elif not all(0 < weight <= 1 for weight in weights):
        return Refusal("weights_out_of_range", "Milvus's WeightedRanker needs weights above 0 and at most 1.")
    elif collection.weighted and any(leg.terms for leg in texts):
        return Refusal(
            "wrong_score_curve", "Lite scores text as an inner product, which WeightedRanker bends otherwise."
        )
    elif any(boost != 1 for leg in texts for boost in leg.boosts.values()):
        return Refusal("boosted_text", "Milvus's WeightedRanker cannot boost a text field.")
    if any(count_parts(collection, leg) != 1 for leg in texts):
        return Refusal("text_fields_summed", "A text leg joins several searches, which Milvus cannot rank as one.")
    release = collection.release
    if not release.lite and any(first <= release.number < fixed for first, fixed in _FAILS_ON_EMPTY_LEG):
        return Refusal("empty_leg_fails", f"Milvus {release.version} can fail a fusion when one leg finds nothing.")
    if any(leg.window > release.max_hits for leg in search.legs):
        return Refusal("window_past_limit", f"One call to this Milvus finds at most {release.max_hits:,} hits a leg.")
    return None


def _hit_fields(collection: Collection, anns: Iterable[Ann]) -> tuple[list[str], str | None]:
    """Naming a field can cost the server a second read, while Lite 3 returns every column unless one is named."""
    id_column = None if collection.key is collection.primary else collection.key.name
    names = [collection.key.name] if collection.release.python_lite or id_column else []
    if any(ann.column == WEIGHTS for ann in anns):  # A hit's terms show whether a hash collision scored for it.
        names += {place.column for place in collection.term_places.values()}
    return names, id_column


def _batches(shapes: Sequence[ShapeT], depths: Sequence[int], most: int) -> Iterator[tuple[ShapeT, list[int]]]:
    """The places of searches that differ only in their query, which Milvus takes in one call."""
    groups: dict[ShapeT, list[int]] = {}
    for place, shape in enumerate(shapes):
        groups.setdefault(shape, []).append(place)
    for shape, places in groups.items():
        size = max(1, min(most, _BATCH_HITS // depths[places[0]]))
        for start in range(0, len(places), size):
            yield shape, places[start : start + size]


def searches(
    collection: Collection, wanted: Sequence[Part], consistency: Consistency
) -> list[tuple[Search, list[int]]]:
    """Each request, with the places in `wanted` that it answers."""
    most, fields = collection.release.max_queries, partial(_hit_fields, collection)
    return [
        (Search(collection.name, *fields([ann]), consistency, ann, [wanted[at].query for at in places]), places)
        for ann, places in _batches([part.ann for part in wanted], [part.ann.limit for part in wanted], most)
    ]


def first_call(collection: Collection, part: Part) -> Part:
    """The part, cut to as many hits as one call may ask for."""
    return part._replace(ann=part.ann._replace(limit=min(part.ann.limit, collection.release.max_hits)))


def next_call(collection: Collection, part: Part, found: Sequence[Id]) -> Part:
    """The search for the hits that follow those found."""
    others = both(part.ann.expr, one_of(collection.release, collection.key.name, found, negated=True))
    return first_call(collection, part._replace(ann=part.ann._replace(expr=others, limit=part.ann.limit - len(found))))


def fusions(
    collection: Collection, wanted: Sequence[NativeSearch], legs: Sequence[Sequence[Part]], consistency: Consistency
) -> list[tuple[HybridSearch, list[int]]]:
    """`legs` has the one part of each leg of each search."""
    release = collection.release
    rankers = [_ranker(search, release.max_hits) for search in wanted]
    shapes = [(ranker, tuple(part.ann for part in own)) for ranker, own in zip(rankers, legs, strict=True)]
    # In a batch, early releases count RRF ranks on from one query to the next, and some of 2.6 mix up output fields.
    most = release.max_queries if release.number >= (2, 6) and collection.key is collection.primary else 1
    requests = []
    for (ranker, anns), places in _batches(shapes, [search.longest for search in wanted], most):
        batch = [(ann, [legs[at][leg].query for at in places]) for leg, ann in enumerate(anns)]
        fields = _hit_fields(collection, anns)
        requests.append((HybridSearch(collection.name, *fields, consistency, ranker, batch), places))
    return requests


def _ranker(search: NativeSearch, max_hits: int) -> Ranker:
    limit = min(search.size, max_hits)
    if isinstance(search.fusion, RRF):
        return Ranker("rrf", f'{{"k": {search.fusion.k}}}', limit)
    return Ranker("weighted", json.dumps({"weights": [leg.weight for leg in search.legs], "norm_score": True}), limit)


def leg_result(leg: EngineLeg, own: Sequence[Part], hits: Sequence[Ranked]) -> Ranked:
    scores = [from_milvus_score(leg.kind, found.scores or ()) for found in hits]
    if len(own) == 1:
        boost, first = own[0].boost, scores[0][: leg.window]
        return Ranked(hits[0].ids[: leg.window], first if boost == 1 else [boost * score for score in first])
    by_field: dict[str, dict[Id, float]] = {}
    for part, found, part_scores in zip(own, hits, scores, strict=True):
        sums = by_field.setdefault(part.field if isinstance(leg, TextLeg) and leg.combine == "best" else "", {})
        for key, score in zip(found.ids, part_scores, strict=True):
            sums[key] = sums.get(key, 0.0) + part.boost * score
    totals: dict[Id, float] = {}
    for sums in by_field.values():
        totals |= {key: score for key, score in sums.items() if score >= totals.get(key, 0.0)}
    best = sorted(totals, key=lambda key: (-totals[key], key))[: leg.window]
    return Ranked(best, [totals[key] for key in best])
