"""The terms that a format 1 table keeps for a language, in a second column. They must stay as 0.3.0 made them."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from operator import add
from typing import Any

from hybridsearcher.extras import needs_extra
from hybridsearcher.schema import RESERVED_PREFIX

_STEMMERS = {
    "ar": "arabic",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sv": "swedish",
    "ta": "tamil",
    "tr": "turkish",
}
# Hangul, iteration marks, kana without their punctuation, and Han.
_CJK = (
    "([\u1100-\u11ff\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3131-\u318e\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]+)"
)
_ENCODED = "0u"
_LONGEST = 250  # Doris's tokeniser would split a longer word in two.


def terms_column(column: str) -> str:
    return f"{RESERVED_PREFIX}_terms_{column}"


def analyser_name(language: str | None) -> str:
    if language in _STEMMERS:
        return f"lower-cased words, Snowball {_STEMMERS[language]} stems"
    return "CJK character bigrams and lower-cased words, widths folded"


def terms(language: str | None, text: str, *, query: bool = False) -> str:
    if language in _STEMMERS:
        words = _words(_STEMMERS[language]).analyze(unicodedata.normalize("NFC", text))
    else:
        parts = re.split(_CJK, unicodedata.normalize("NFKC", text))
        words = _words(None).analyze(" ".join(parts[::2]))
        for run in parts[1::2]:
            words += [run] if len(run) == 1 else map(add, run, run[1:])
        if not query:  # Single characters are indexed too, for a query of one character.
            words += [character for run in parts[1::2] if len(run) > 1 for character in run]
    return " ".join(_in_ascii(word)[:_LONGEST] for word in words)


@cache
def _words(stemmer: str | None) -> Any:
    with needs_extra("doris"):
        import tantivy

    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase())
    return (builder.filter(tantivy.Filter.stemmer(stemmer)) if stemmer else builder).build()


def _in_ascii(term: str) -> str:
    plain = term.isascii() and term.isalnum() and not term.startswith(_ENCODED)
    return term if plain else _ENCODED + term.encode("utf-16-be").hex()
