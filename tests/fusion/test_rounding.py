"""The margin that `verify` allows: wide enough for float32 arithmetic, and far too narrow for a wrong formula."""

import random

import numpy as np
import pytest

from hybridsearcher.fusion import Ranked, ScoreFusion
from hybridsearcher.fusion.fuser import fuse_ranked, rounding_margins
from hybridsearcher.searcher.searching.verification import TOLERANCE
from tests.standins.fusion import processors


@pytest.mark.parametrize("norm", ["min_max", "l2", "z_score"])
@pytest.mark.parametrize("window", [2, 10, 100])
def test_the_margin_covers_the_standins_float32_and_little_more(norm, window):
    rng, fusion, needed = random.Random(window), ScoreFusion.opensearch(norm), 0
    for _ in range(60):
        legs, native = [], {}
        for kind, low, spread in [("bm25", 8, 2), ("cosine", 0.75, 0.02)]:
            ids = rng.sample(range(2 * window), window)
            scores = np.sort(np.float32([low + spread * (at + rng.random() / 2) / window for at in range(window)]))[
                ::-1
            ]
            printed = [float(str(score)) for score in scores]
            legs.append(Ranked(ids, [2 * score - 1 for score in printed] if kind == "cosine" else printed, kind))
            for key, value in zip(ids, getattr(processors, f"_{norm}")(scores), strict=True):
                native[key] = native.get(key, 0) + float(value) / 2
        local, margins = dict(fuse_ranked(legs, fusion, [1, 1], None)), rounding_margins(legs, fusion, [1, 1])
        floor = TOLERANCE * max(local.values())
        assert all(abs(native[key] - local[key]) <= floor + margins[key] for key in local)
        assert np.median(list(margins.values())) < 1e-4
        needed += any(abs(native[key] - local[key]) > floor for key in local)
    assert needed or (norm, window) not in [("min_max", 10), ("z_score", 10)]
