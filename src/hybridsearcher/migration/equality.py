"""Whether the target holds a document as it should."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from copy import deepcopy
from datetime import date, datetime
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.documents import nest_dotted_keys
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.schema import DenseField, Document, Schema, Tree
from hybridsearcher.values import as_sparse

_Match: TypeAlias = Literal["equal", "approximate", "different"]
_PLAIN = {str, int, float, bool, date, datetime, type(None)}
_ROUNDING = 1e-6  # A few steps of float32.
_MODEL_NOISE = 0.05  # A cosine of 0.999. Hosted models and other processors do not repeat every digit.
_LUCENE_SPARSE_BITS = 0xFFFF8000  # Lucene keeps the first nine significant bits of a sparse weight.


class Equality:
    """Values must be equal, vectors as float32. A missing field equals None.

    Where an engine can only give back a unit vector for cosine, a vector rebuilt from one, or shortened sparse
    weights, the document passes and is counted in `approximate`.
    """

    def __init__(self, schema: Schema, unreadable: Collection[str]) -> None:
        self._tree = schema.tree
        self._unreadable = unreadable
        self.approximate: Counter[str] = Counter()

    def differences(self, expected: Document, found: Document) -> list[str]:
        """The paths at which the two differ."""
        return self._in_object(self._tree, expected, found, "")

    def _in_object(self, tree: Tree, expected: Mapping[str, Any], found: Mapping[str, Any], prefix: str) -> list[str]:
        same_names = expected.keys() == found.keys()
        if not same_names and any("." in name for name in expected.keys() - found.keys() if isinstance(name, str)):
            nest_dotted_keys(tree, expected := deepcopy(dict(expected)))  # As some engines read them.
        paths = []
        for name in expected if same_names else {**expected, **found}:
            left, right = expected.get(name), found.get(name)
            if type(left) is type(right) and type(left) in _PLAIN and left == right:
                continue
            node, path = tree.get(name), f"{prefix}{name}"
            if path in self._unreadable:
                continue
            if isinstance(node, dict):
                if isinstance(left, Mapping | None) and isinstance(right, Mapping | None):
                    paths += self._in_object(node, left or {}, right or {}, f"{path}.")
                elif not same_value(left, right):
                    paths.append(path)
            elif node is None or node.kind not in ("dense", "sparse") or left is None or right is None:
                if not same_value(left, right):
                    paths.append(path)
            else:
                match = _dense(left, right, node) if isinstance(node, DenseField) else _sparse(left, right)
                if match == "different":
                    paths.append(path)
                elif match == "approximate":
                    self.approximate[path] += 1
        return paths


def same_embedding(made: Any, stored: Any, field: DenseField) -> bool:
    """Whether two runs of one model on one text could have given these."""
    if made is None or stored is None:
        return made is stored
    left, right = np.asarray(made, np.float32), np.asarray(stored, np.float32)
    if field.metric == "cosine" and abs(_length(right) - 1) <= _ROUNDING:
        left = left / np.float32(_length(left))
    return _length(left - right) <= _MODEL_NOISE * _length(left)


def same_value(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same_value(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    same = left == right  # An array, where a transform gave one.
    return (
        isinstance(same, bool | np.bool_) and bool(same) and isinstance(left, bool | np.bool_) == (type(right) is bool)
    )


def _dense(expected: Any, found: Any, field: DenseField) -> _Match:
    if type(expected) is list and type(found) is list and expected == found:
        return "equal"
    try:
        left, right = np.asarray(expected, np.float32), np.asarray(found, np.float32)
    except (TypeError, ValueError):
        return "different"
    if left.shape != right.shape:
        return "different"
    if left.tobytes() == right.tobytes() or np.array_equal(left, right):
        return "equal"
    if field.metric != "cosine":
        return "different"
    left_length, right_length = _length(left), _length(right)
    if min(abs(left_length - 1), abs(right_length - 1)) <= _ROUNDING and left_length and right_length:
        left, right = left / np.float32(left_length), right / np.float32(right_length)
    return "approximate" if np.all(np.abs(left - right) <= _ROUNDING * np.abs(left)) else "different"


def _length(vector: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))


def _sparse(expected: Any, found: Any) -> _Match:
    if expected == found:
        return "equal"
    try:
        left, right = as_sparse("", expected), as_sparse("", found)
    except InvalidInputError:
        return "different"
    if left == right:
        return "equal"
    if left.keys() != right.keys():
        return "different"
    ours, theirs = (np.array([side[key] for key in left], np.float32).view(np.uint32) for side in (left, right))
    shortened = np.array_equal(ours & _LUCENE_SPARSE_BITS, theirs) or np.array_equal(theirs & _LUCENE_SPARSE_BITS, ours)
    return "approximate" if shortened else "different"
