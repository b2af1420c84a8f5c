"""Japanese, Chinese and Korean text, told by its script: spaces alone do not cut it into the words that people seek."""

from __future__ import annotations

import re
from collections import Counter

WORDS_IN_PROSE = 4
_SAMPLE = 2000
# In this order, because Japanese and Korean also use Chinese characters.
_SCRIPTS = {
    "ko": re.compile(r"[\uac00-\ud7a3]"),
    "ja": re.compile(r"[\u3041-\u3096\u30a1-\u30fa\uff66-\uff9d]"),
    "zh": re.compile(r"[\u3400-\u9fff]"),
}
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")


def word_count(text: str) -> int:
    """Where a script has no spaces, two characters count as a word."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 2)


def script_language(text: str) -> str | None:
    return next((language for language, letters in _SCRIPTS.items() if letters.search(text, 0, _SAMPLE)), None)


def main_language(values_by_language: Counter[str]) -> str:
    """Many Japanese names and titles have no kana, so a tenth as many values with kana outweigh those without."""
    return max(values_by_language, key=lambda code: values_by_language[code] * (1 if code == "zh" else 10))
