"""A search box's operators: "a phrase" is required, and -word or -"a phrase" is excluded."""

from __future__ import annotations

import re
from typing import NamedTuple

_OPERATOR = re.compile(r'((?<!\S)-)?["“„＂]([^"“”„＂]*+)["”“＂]|(?<!\S)-([^\s"“”„＂-][^\s"“”„＂]*+)')


class ParsedText(NamedTuple):
    """A query's text, taken apart. None of the parts holds any syntax."""

    words: str
    """What is left without the operators. `match`, `prefix` and `typos` apply to this alone."""
    phrases: tuple[str, ...] = ()
    """Each must be in one of the fields. Their words score too."""
    excluded: tuple[str, ...] = ()
    """Words or phrases that none of the fields may hold."""
    ends_in_words: bool = True
    """False if the text ends with an operator, so that no word of `words` is unfinished."""


def parse_operators(text: str) -> ParsedText:
    """No text is an error: a quote that nothing closes, or a minus inside a word, is punctuation."""
    words: list[str] = []
    phrases: list[str] = []
    excluded: list[str] = []
    end = 0
    for found in _OPERATOR.finditer(text):
        minus, quoted, word = found.groups()
        (excluded if minus or word else phrases).append(word or quoted)
        words.append(text[end : found.start()])
        end = found.end()
    rest = text[end:]
    return ParsedText(" ".join([*words, rest]), tuple(phrases), tuple(excluded), any(map(str.isalnum, rest)))
