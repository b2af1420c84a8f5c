"""What the analyser knows of each language. All of it shapes stored terms, so a change needs a new `VERSION`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Language:
    stemmer: str | None = None
    """Snowball's name for it."""
    letters: str = ""
    """The letters whose mark makes another letter or word, and so is not folded by default."""
    elisions: frozenset[str] = frozenset()
    """Short words that an apostrophe joins to the next one."""
    endings: Mapping[str, str] = field(default_factory=dict)
    """Accents that the stemmer needs, put back after folding so that a word has one stem however it was typed."""


def _eliding(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _accented(endings: str) -> dict[str, str]:
    plain = str.maketrans("àáâãçèéêíõ", "aaaaceeeio")
    return {ending.translate(plain): ending for ending in endings.split()}


LANGUAGES: Mapping[str, Language] = {
    "ar": Language("arabic"),
    "ca": Language("catalan", elisions=_eliding("d l m n s t")),
    "cs": Language("czech", "áčďéěíňóřšťúůýž"),
    "da": Language("danish", "åæø"),
    "de": Language("german"),
    "el": Language("greek"),
    "en": Language("english"),
    "eo": Language("esperanto", "ĉĝĥĵŝŭ"),
    "es": Language("spanish", endings=_accented("ía ías ían íamos")),
    "et": Language("estonian", "äõöšüž"),
    "eu": Language("basque", "ñ"),
    "fa": Language("persian", "آ"),
    "fi": Language("finnish", "åäö"),
    "fr": Language(
        "french",
        elisions=_eliding("c d j l m n s t qu jusqu lorsqu puisqu quoiqu"),
        endings=_accented("ée ées ité ités ière ières èrent"),
    ),
    "ga": Language("irish", "áéíóú", _eliding("b d m")),
    "hi": Language("hindi"),
    "hu": Language("hungarian", "áéíóöőúüű"),
    "hy": Language("armenian"),
    "id": Language("indonesian"),
    "it": Language(
        "italian",
        elisions=_eliding("c d l m s t v un gl agl all coll dagl dall degl dell negl nell sugl sull quell quest"),
        endings=_accented("ità"),
    ),
    "ja": Language(),
    "ko": Language(),
    "lt": Language("lithuanian", "ąčęėįšųūž"),
    "ne": Language("nepali"),
    "nl": Language("dutch"),
    "no": Language("norwegian", "åæø"),
    "pl": Language("polish", "ąćęłńóśźż"),
    "pt": Language("portuguese", endings=_accented("ção ções ável ível ância ência ências")),
    "ro": Language("romanian", "ăâîșț"),
    "ru": Language("russian", "й"),
    "sr": Language("serbian", "čćđšž"),
    "st": Language("sesotho"),
    "sv": Language("swedish", "åäö"),
    "ta": Language("tamil"),
    "th": Language(),
    "tr": Language("turkish", "çğıöşü"),
    "vi": Language(letters="àáảãạăằắẳẵặâầấẩẫậđèéẻẽẹêềếểễệìíỉĩịòóỏõọôồốổỗộơờớởỡợùúủũụưừứửữựỳýỷỹỵ"),
    "yi": Language("yiddish"),
    "zh": Language(),
}
