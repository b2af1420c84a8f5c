"""When the `rrf` and `linear` retrievers equal local fusion of their legs, and the request that runs them."""

from __future__ import annotations

from hybridsearcher.drivers.elasticsearch.dialect import facts
from hybridsearcher.drivers.elasticsearch.queries import is_exhaustive, leg_section, needs_missing_scripts
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex, Version
from hybridsearcher.drivers.lucene.legs import equal_weights, refuse_repeats
from hybridsearcher.drivers.lucene.long_text import is_long
from hybridsearcher.drivers.lucene.searching import with_global_statistics
from hybridsearcher.drivers.searches import DenseLeg, NativeSearch, Refusal, TextLeg
from hybridsearcher.fusion import RRF, ScoreFusion

GLOBAL_RRF: Version = (8, 16)
LINEAR: Version = (8, 18)
WEIGHTED_RRF: Version = (9, 2)
_NORMALIZERS = {"min_max": "minmax", "l2": "l2_norm", "none": "none"}
_MAX_RANK_CONSTANT = 2**24 - 10_000  # Beyond this, float32 cannot tell k + rank from its neighbour.
_WEIGHTS = (1e-20, 1e20)


def window_of(search: NativeSearch) -> int:
    """`rank_window_size`: the depth of every leg, and also the length of the fused list."""
    return max(leg.window for leg in search.legs)


def refuse(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    fusion = search.fusion
    if not isinstance(fusion, RRF) and not (isinstance(fusion, ScoreFusion) and fusion.formula == "elasticsearch"):
        return Refusal(
            "no_native_fusion", f"Elasticsearch has RRF and ScoreFusion.elasticsearch(), but not {fusion!r}."
        )
    return (
        index.cluster.refusal or _refuse_formula(index, search) or refuse_repeats(index) or _refuse_legs(index, search)
    )


def _refuse_formula(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    fusion, version = search.fusion, facts(index).at_least
    if isinstance(fusion, RRF):
        if version < GLOBAL_RRF:
            return _too_old(index, "ranks over all shards", "8.16")
        if not isinstance(fusion.k, int) or not 1 <= fusion.k <= _MAX_RANK_CONSTANT:
            return Refusal("rank_constant", f"Elasticsearch needs a whole k from 1 to {_MAX_RANK_CONSTANT:,}.")
        if version < WEIGHTED_RRF and not equal_weights(search):
            return Refusal("weights", _too_old(index, "weights in RRF", "9.2").reason)
        return None
    assert isinstance(fusion, ScoreFusion)
    if version < LINEAR:
        return _too_old(index, "the linear retriever", "8.18")
    if fusion.norm == "l2" and version < (9, 1):
        return _too_old(index, "the l2_norm normalizer", "9.1")
    if fusion.norm == "min_max" and (version < (8, 18, 3) or (9,) <= version < (9, 0, 3)):
        return _too_old(index, "a minmax that handles equal scores", "8.18.3 and 9.0.3")
    return None


def _too_old(index: LuceneIndex, feature: str, since: str) -> Refusal:
    if index.cluster.version:
        return Refusal("old_version", f"Elasticsearch has {feature} from {since}, and this is {index.version}.")
    return Refusal("unknown_version", f"Elasticsearch has {feature} from {since}; this login may not read the version.")


def _refuse_legs(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    window = window_of(search)
    for leg in search.legs:
        if leg.window != window and not (isinstance(leg, DenseLeg) and not is_exhaustive(index, leg)):
            return Refusal("per_leg_windows", "In Elasticsearch only an approximate dense leg has a window of its own.")
        if isinstance(leg, TextLeg) and with_global_statistics(index):
            return Refusal("several_shards", f"A retriever weighs words within each of the {index.shards} shards.")
        if is_long(index, leg):
            return Refusal("too_many_clauses", "A text leg has so many clauses that it takes several searches.")
        if needs_missing_scripts(index, leg):
            return Refusal("no_scripts", "This cluster runs no scripts, so an exact leg takes several searches.")
        if leg.weight and not _WEIGHTS[0] < leg.weight < _WEIGHTS[1]:
            return Refusal("weights", "A weight is too large or too small for Elasticsearch's float32 sums.")
    return None


def fused_body(index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
    fusion, window = search.fusion, window_of(search)
    sections = [leg_section(index, leg) for leg in search.legs]
    children: list[Json] = [section if "knn" in section else {"standard": section} for section in sections]
    weighted = [{"retriever": child, "weight": leg.weight} for child, leg in zip(children, search.legs, strict=True)]
    factor = 1.0
    if isinstance(fusion, RRF):
        if equal_weights(search):
            weighted, factor = children, search.legs[0].weight
        retriever = {"rrf": {"rank_constant": fusion.k, "rank_window_size": window, "retrievers": weighted}}
    else:
        assert isinstance(fusion, ScoreFusion)
        normalised = [child | {"normalizer": _NORMALIZERS[fusion.norm]} for child in weighted]
        retriever = {"linear": {"rank_window_size": window, "retrievers": normalised}}
    return {"retriever": retriever, "size": window}, factor
