"""How one word is spelt and stemmed."""

from __future__ import annotations

import threading
import unicodedata
from functools import cache
from types import ModuleType

from hybridsearcher.analysis.digest import digest
from hybridsearcher.analysis.languages import LANGUAGES, Language

MAX_WORD_CHARACTERS = 256
"""The rest of a longer word is ignored. Normalising takes quadratic time in a row of marks."""
_MAX_WORD_BYTES = 120  # Two words and their joint stay within the 255 bytes that engines allow a term.

_UNDECOMPOSED = str.maketrans(dict(zip("đðħıłøŧ", "ddhilot", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})
_VARIANTS = {None: {"’": "'", "ʼ": "'"}, "ro": {"ş": "ș", "ţ": "ț"}}


@cache
def patterns() -> ModuleType:
    """Import the patterns on first use. They are slow to compile, and plain ASCII words do not need them."""
    from hybridsearcher.analysis import patterns

    return patterns


class WordNormalizer:
    """The rules for single words in one language."""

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
            import Stemmer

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
        if not word.isalpha() or patterns().DROPPED.search(word):
            word = patterns().DROPPED.sub("", word)
            word = patterns().DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), word)
        word = unicodedata.normalize("NFKC", word)
        return self._unaccented(word) if self._folds else word

    def _unaccented(self, word: str) -> str:
        if self._kept.isdisjoint(word):
            return _without_accents(word)
        return "".join([letter if letter in self._kept else _without_accents(letter) for letter in word])


class Letters(dict[int, str]):
    """For `str.translate`: each letter that is spelt alike in any word of a spaced script, and otherwise a space."""

    def __init__(self, normalizer: WordNormalizer) -> None:
        self._normalizer = normalizer

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        spelt = self._normalizer.spelling(letter) if letter.isalpha() else ""
        # A spelling of no more bytes keeps a short word within the limit on a term.
        is_plain = spelt.isalpha() and len(spelt.encode()) <= len(letter.encode())
        is_plain = is_plain and (letter.isascii() or bool((piece := patterns().PIECE.match(letter)) and piece[2]))
        return self.setdefault(code, spelt if is_plain else " ")


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    bare = patterns().ACCENT.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare.translate(_UNDECOMPOSED))


def _bounded(word: str) -> str:
    """The word, or if it is too long, its start and a hash that keeps it apart from others."""
    if 4 * len(word) <= _MAX_WORD_BYTES or len(data := word.encode()) <= _MAX_WORD_BYTES:
        return word
    return f"{data[: _MAX_WORD_BYTES - 17].decode(errors='ignore')}0{digest(word)}"
