"""Splitting text into terms, for engines that do not do it themselves.

A driver may store these terms in its engine, so changing them changes the format of its indexes.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from operator import add

import tantivy

from hybridsearcher.drivers.languages import BIGRAM_LANGUAGES, SNOWBALL_STEMMERS
from hybridsearcher.errors import UnsupportedError, shown

VERSION = f"{tantivy.__version__}, Unicode {unicodedata.unidata_version}"  # type: ignore[attr-defined]
"""Terms made under another version may differ, so their cache is not used."""

_ASCII_WORDS = bytes(ord(char.lower() if char.isalnum() else " ") for char in map(chr, range(256)))
# Hangul, iteration marks, kana without their punctuation, and Han.
_CJK = (
    "([\u1100-\u11ff\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3131-\u318e\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]+)"
)


class Analyzer:
    """Lower-cased runs of letters and digits."""

    name = "lower-cased words"

    def __init__(self) -> None:
        self._words = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase()).build()

    def words(self, text: str) -> list[str]:
        """The words of a query."""
        return self._spaced(text).decode().split()

    def indexed(self, text: str) -> tuple[bytes, int]:
        """The words that find a document, in UTF-8 between spaces, and how many add nothing to its length for BM25."""
        return self._spaced(text), 0

    def _spaced(self, text: str) -> bytes:
        if text.isascii():  # The same words, many times faster.
            return text.encode().translate(_ASCII_WORDS)
        return " ".join(self._words.analyze(unicodedata.normalize("NFC", text))).encode()

    def term(self, word: str) -> str:
        """A step of its own, so that indexing takes it once for each distinct word."""
        return word

    def query_terms(self, text: str) -> list[str]:
        return list(map(self.term, self.words(text)))


class _Stems(Analyzer):
    def __init__(self, language: str) -> None:
        super().__init__()
        self.name = f"lower-cased words, Snowball {language} stems"
        self._stem = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw()).filter(tantivy.Filter.stemmer(language)).build()
        )

    def term(self, word: str) -> str:
        return self._stem.analyze(word)[0]


class _Bigrams(Analyzer):
    name = "CJK character bigrams and lower-cased words, widths folded"

    def __init__(self) -> None:
        super().__init__()
        self._runs = re.compile(_CJK)

    def words(self, text: str) -> list[str]:
        return self._split(text)[0]

    def indexed(self, text: str) -> tuple[bytes, int]:
        # Single characters are indexed too, for a query of one character.
        words, characters = self._split(text)
        return " ".join(words + characters).encode(), len(characters)

    def _split(self, text: str) -> tuple[list[str], list[str]]:
        parts = self._runs.split(unicodedata.normalize("NFKC", text))
        words = super().words(" ".join(parts[::2]))
        characters: list[str] = []
        for run in parts[1::2]:
            if len(run) == 1:
                words.append(run)
            else:
                words += map(add, run, run[1:])
                characters += run
        return words, characters


@cache
def analyzer_for(language: str | None) -> Analyzer:
    if language is None:
        return Analyzer()
    if language in BIGRAM_LANGUAGES:
        return _Bigrams()
    if language in SNOWBALL_STEMMERS:
        return _Stems(SNOWBALL_STEMMERS[language])
    raise UnsupportedError(
        f"This engine cannot analyse the language {shown(language)}. "
        f"Leave it out for plain words, or use one of: {', '.join(sorted([*SNOWBALL_STEMMERS, *BIGRAM_LANGUAGES]))}."
    )
