"""Numbering the words of many texts at once, without a Python object for each occurrence."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_SPACE = ord(" ")
_KEY_BYTES = 16
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def number_words(
    texts: Sequence[bytes], number_of: Callable[[bytes], int]
) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """`number_of` each word of these space-separated texts, which hold no NUL, and how many words each text has."""
    data = b" ".join([b"", *texts, b" " * _KEY_BYTES])
    in_word = np.frombuffer(data, np.uint8) != _SPACE
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0] + 1
    starts, ends = edges[::2], edges[1::2]

    representatives = _representatives(data, starts, ends - starts)
    asked = (representatives == np.arange(len(representatives))).nonzero()[0]
    words = map(data.__getitem__, map(slice, starts[asked].tolist(), ends[asked].tolist()))
    numbers = np.empty(len(representatives), np.uint32)
    numbers[asked] = np.fromiter(map(number_of, words), np.uint32, len(asked))

    text_ends = np.cumsum([0, *(len(text) + 1 for text in texts)])
    return numbers.take(representatives), np.diff(np.searchsorted(starts, text_ends))


def _representatives(data: bytes, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each word, the position of an equal word that represents it. Equal words nearly always share one."""
    eights = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))  # The eight bytes from each position on.
    head = eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    tail = eights[starts + 8] & _FIRST_BYTES.take(lengths - 8, mode="clip")
    bits = len(starts).bit_length() + 1
    buckets = ((head + tail * _SCRAMBLE) * _SCRAMBLE >> np.uint64(64 - bits)).view(np.int64)
    places, last_in = np.arange(len(starts)), np.empty(2**bits, np.intp)
    last_in[buckets] = places
    representatives: NDArray[np.intp] = last_in.take(buckets)
    # A word that shares its bucket with another, or is too long for its key to tell, stands for itself.
    alone = (head.take(representatives) != head) | (tail.take(representatives) != tail) | (lengths >= _KEY_BYTES)
    np.copyto(representatives, places, where=alone)
    return representatives
