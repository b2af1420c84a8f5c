"""Where words begin and end, which is the same in every language, and which characters folding changes."""

import regex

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

PIECE = regex.compile(
    rf"(?V1)({_UNSPACED}[{_UNSPACED}{_MARK}]*+)|({_WORD}(?:{_JOINT}{_WORD})*+(?:(?<=[A-Za-z]){_SIGN}(?![A-Za-z0-9+#]))?|{_EMOJI})",
)
"""A run of a script that is written without spaces, or else a word or the joined words of an identifier."""
PART = regex.compile(rf"(?V1){_WORD}|{_SIGN}|{_EMOJI}")
"""A word of an identifier."""
CHARACTER = regex.compile(rf"(?V1).{_MARK}*+")
"""A letter of a run, with its marks."""
MARKED = regex.compile(rf"(?V1){_MARK}")

DROPPED = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}\p{Z}\u0640[\p{ASCII}--[a-z0-9'+#]]]")
DIGIT = regex.compile(r"(?V1)[\p{Nd}--[0-9]]")
# The marks of Latin, Greek and Cyrillic, and the optional ones of Hebrew and Arabic.
ACCENT = regex.compile(
    r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
    r"\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670]"
)
