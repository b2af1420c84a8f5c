"""Aligning the two sides' legs, so that no leg is blamed for another window or for missing documents."""

from __future__ import annotations

from collections.abc import Collection
from itertools import compress

from hybridsearcher.evaluation.runs import NOTHING
from hybridsearcher.fusion import Ranked
from hybridsearcher.migration.comparison.sides import Answer
from hybridsearcher.query.arguments import leg_settings
from hybridsearcher.query.legs import Ranking
from hybridsearcher.schema import Id


def common_depths(old: Answer, new: Answer) -> dict[str, int]:
    """The shallower of each leg's two windows."""
    was, now = old.windows, new.windows
    return {name: min(window, was.get(name, window)) for name, window in (was | now).items()}


def at_common_depth(old: Answer, new: Answer) -> tuple[dict[str, Ranked], dict[str, Ranked]]:
    """Both sides' legs cut to the shallower window, so that no leg is blamed for having been asked to go deeper."""
    depths = common_depths(old, new).items()
    was, now = ({name: side.legs.get(name, NOTHING).head(depth) for name, depth in depths} for side in (old, new))
    return was, now


def shared_only_found(old: Answer, new: Answer) -> dict[str, Ranked]:
    """Each `only_found` ranking that both sides were given alike: those of its ids that either side kept."""
    alike = {}
    for name, leg in old.asked.items():
        if not isinstance(leg, Ranking) or not leg.only_found or name not in new.asked:
            continue
        if (given := leg_settings(leg)) == leg_settings(new.asked[name]):
            kept = {*old.legs[name].ids, *new.legs[name].ids}
            alike[name] = Ranked([key for key in dict.fromkeys(map(str, given["ids"])) if key in kept])
    return alike


def aligned(
    old: Ranked, new: Ranked, missing: Collection[Id], extra: Collection[Id], depth: int
) -> tuple[Ranked, Ranked]:
    """Both sides' versions of a leg, as they would be if each index held only the documents that both do."""
    kept, known = without(old, missing), without(new, extra)
    # A full window would have filled the gaps from below, and only the other side shows with what.
    if len(kept.ids) < len(known.ids) and len(old.ids) == depth:
        return _refilled(kept, known), known
    if len(known.ids) < len(kept.ids) and len(new.ids) == depth:
        return kept, _refilled(known, kept)
    return kept, known


def without(ranked: Ranked, unwanted: Collection[Id]) -> Ranked:
    if not unwanted or all(keep := [key not in unwanted for key in ranked.ids]):
        return ranked
    return Ranked(list(compress(ranked.ids, keep)), ranked.scores and list(compress(ranked.scores, keep)), ranked.kind)


def _refilled(short: Ranked, full: Ranked) -> Ranked:
    length, held = len(short.ids), set(short.ids)
    ids = [*short.ids, *[key for key in full.ids if key not in held][length - len(full.ids) :]]
    if short.scores is None or full.scores is None:
        return Ranked(ids, None, short.kind)
    # The sides may score on different scales, so the borrowed scores go on from where the leg's own end.
    shift = short.scores[-1] - full.scores[length - 1] if length else 0.0
    return Ranked(ids, [*short.scores, *(score + shift for score in full.scores[length:])], short.kind)
