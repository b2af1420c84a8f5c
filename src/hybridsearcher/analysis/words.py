"""Where words begin and end, which is the same in every language, and how one word is spelt and stemmed."""

from __future__ import annotations

import threading
import unicodedata

import regex
import Stemmer

from hybridsearcher.analysis.digest import digest
from hybridsearcher.analysis.languages import LANGUAGES, Language

MAX_WORD_CHARACTERS = 256
"""The rest of a longer word is ignored. Normalising takes quadratic time in a row of marks."""
_MAX_WORD_BYTES = 120  # Two words and their joint stay within the 255 bytes that engines allow a term.

# Soft hyphens, joiners and direction marks are invisible, and do not end a word.
_INVISIBLE = r"\u00ad\u061c\u200c-\u200f\u2060\ufeff"
# Half-width voicing marks, and the vowels and finals of decomposed Hangul, also belong to the letter before them.
_MARK = rf"[\p{{M}}{_INVISIBLE}\uff9e\uff9f\u1160-\u11ff]"
_SCRIPTS = r"\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = rf"[[\p{{Han}}\u3006\u30fc\uff70[[{_SCRIPTS}]&&\p{{L}}]]--{_MARK}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}--{_MARK}]"
_LETTERS = rf"{_LETTER}[{_LETTER}{_MARK}]*+"
_WORD = rf"{_LETTERS}(?:['’＇]{_LETTERS})*+"
_JOINT = r"(?:[_＿]++|::|[\-./:@\\\u2010\u2011－．／])"
# What tells C++ and C# from C.
_SIGN = r"(?:\+\+|#)"
_EMOJI = r"[[\p{Emoji}&&\p{So}]--[©®™\p{Regional_Indicator}]]"

_PIECE = regex.compile(
    rf"(?V1)({_UNSPACED}[{_UNSPACED}{_MARK}]*+)|({_WORD}(?:{_JOINT}{_WORD})*+(?:(?<=[A-Za-z]){_SIGN}(?![A-Za-z0-9+#]))?|{_EMOJI})",
)
"""A run of a script that is written without spaces, or else a word or the joined words of an identifier."""
_PART = regex.compile(rf"(?V1){_WORD}|{_SIGN}|{_EMOJI}")
"""A word of an identifier."""
_CHARACTER = regex.compile(rf"(?V1).{_MARK}*+")
"""A letter of a run, with its marks."""
_MARKED = regex.compile(rf"(?V1){_MARK}")

_DROPPED = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}\p{Z}\u0640[\p{ASCII}--[a-z0-9'+#]]]")
_DIGIT = regex.compile(r"(?V1)[\p{Nd}--[0-9]]")
# The marks of Latin, Greek and Cyrillic, and the optional ones of Hebrew and Arabic.
_ACCENT = regex.compile(
    r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
    r"\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670]"
)
_UNDECOMPOSED = str.maketrans(dict(zip("đðħıłøŧ", "ddhilot", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})
_VARIANTS = {None: {"’": "'", "ʼ": "'"}, "ro": {"ş": "ș", "ţ": "ț"}}


class Speller:
    """The rules for single words in one language."""

    piece, part, character, mark = _PIECE, _PART, _CHARACTER, _MARKED

    def __init__(self, code: str | None, fold_accents: bool | None) -> None:
        self._turkish = code == "tr"
        self._language = language = LANGUAGES[code] if code else Language()
        self._folds = fold_accents is not False
        self._kept = frozenset(language.letters if fold_accents is None else "")
        self._endings = tuple(language.endings) if self._folds else ()
        self._variants = [*(_VARIANTS[None] | _VARIANTS.get(code, {})).items()]
        self._local = threading.local()  # A stemmer holds state while it works.
        self._stems = language.stemmer is not None

    def spelling(self, word: str) -> str:
        """The word with its case, width and accents folded, and without an elision or possessive. It may be empty."""
        word = word[:MAX_WORD_CHARACTERS]
        word = word.lower() if word.isascii() and not self._turkish else self._folded(word)
        if self._stems and "'" in word:
            first, _, rest = word.partition("'")
            if self._turkish:  # Suffixes follow a name after an apostrophe.
                word = first
            elif first in self._language.elisions:
                word = rest
            word = word.removesuffix("'s")
        return _bounded(word)

    def stem(self, spelling: str) -> str:
        if not self._stems:
            return spelling
        word = spelling
        if word.endswith(self._endings):
            ending = max(filter(word.endswith, self._endings), key=len)
            word = word.removesuffix(ending) + self._language.endings[ending]
        try:
            stem = self._local.stem
        except AttributeError:
            stem = self._local.stem = Stemmer.Stemmer(self._language.stemmer, 0).stemWord
        stemmed: str = stem(word)
        return _bounded(stemmed if word is spelling else self._unaccented(stemmed)) or spelling

    def _folded(self, word: str) -> str:
        word = unicodedata.normalize("NFKC", word)
        if self._turkish:
            word = word.replace("I", "ı")
        word = word.replace("İ", "i").casefold()
        for variant, usual in self._variants:
            word = word.replace(variant, usual)
        if not word.isalpha() or _DROPPED.search(word):
            word = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), _DROPPED.sub("", word))
        word = unicodedata.normalize("NFKC", word)
        return self._unaccented(word) if self._folds else word

    def _unaccented(self, word: str) -> str:
        if self._kept.isdisjoint(word):
            return _without_accents(word)
        return "".join([letter if letter in self._kept else _without_accents(letter) for letter in word])


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)).translate(_UNDECOMPOSED))


def _bounded(word: str) -> str:
    """The word, or if it is too long, its start and a hash that keeps it apart from others."""
    if 4 * len(word) <= _MAX_WORD_BYTES or len(data := word.encode()) <= _MAX_WORD_BYTES:
        return word
    return f"{data[: _MAX_WORD_BYTES - 17].decode(errors='ignore')}0{digest(word)}"
