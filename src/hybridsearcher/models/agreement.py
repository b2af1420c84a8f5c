"""Whether vectors that state no origin are a given embedder's, told by embedding their texts again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

SAMPLE = 5
"""How many documents are enough to tell."""


def agreement(embedder: Any, samples: Sequence[tuple[Any, Sequence[str]]]) -> float:
    """The median cosine of each vector with the embedder's own, for the closest of the texts that it may be from.

    It is near 1 for the embedder that made them and near 0 for an unrelated one; with no samples it is 1.
    """
    cosines = []
    for vector, texts in samples:
        given, made = np.asarray(vector, float), np.asarray(embedder.embed_documents(list(texts)), float)
        if made.shape[1:] != given.shape:
            return 0.0
        lengths = np.linalg.norm(made, axis=1) * np.linalg.norm(given)
        cosines.append(np.max(made @ given / np.where(lengths, lengths, 1)) if given.any() else float(not made.any()))
    return float(np.median(cosines)) if cosines else 1.0
