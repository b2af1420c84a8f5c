"""What a text leg means, in plain Python. It takes each text's tokens from the analyser, and shares no other code."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hybridsearcher.analysis.analyzer import Token, analyzer_for
from hybridsearcher.schema import TextField

_K1, _B = 1.2, 0.75


class _Field:
    """One text field of every document."""

    def __init__(self, field: TextField, values: Mapping[Any, str | Sequence[str] | None]) -> None:
        self.tokens, self.content = analyzer_for(field).tokens, analyzer_for(field).content
        items = {key: [value] if isinstance(value, str) else list(value or ()) for key, value in values.items()}
        self.items = {key: list(map(self.tokens, texts)) for key, texts in items.items()}
        self.counts = {key: Counter(token.term for item in some for token in item) for key, some in self.items.items()}
        # A term stands between each two items of a list.
        self.lengths = {key: self.counts[key].total() + max(len(some) - 1, 0) for key, some in items.items()}
        self.filled = sum(map(bool, self.lengths.values()))
        self.average = sum(self.lengths.values()) / max(self.filled, 1)
        self.frequencies = Counter(term for counts in self.counts.values() for term in counts)

    def bm25(self, key: Any, term: str) -> float:
        if not (count := self.counts[key][term]):
            return 0.0
        rarity = math.log(1 + (self.filled - self.frequencies[term] + 0.5) / (self.frequencies[term] + 0.5))
        length = _as_lucene_stores(self.lengths[key])
        return rarity * count * (_K1 + 1) / (count + _K1 * (1 - _B + _B * length / self.average))

    def scored(self, text: str) -> list[Token]:
        """A character scores only if it is in no pair; the parts of an identifier score beside their pairs."""
        tokens = self.tokens(text)
        pairs = [token for token in tokens if token.kind == "pair" and "_" not in token.term]
        paired = {place for pair in pairs for place in range(pair.start, pair.end)}
        return [one for one in tokens if one.kind == "pair" or (one.kind == "word" and one.start not in paired)]

    def has_phrase(self, key: Any, text: str) -> bool:
        phrase = _words(self.tokens(text))
        rows = map(_words, self.items[key])
        return any(row[at : at + len(phrase)] == phrase for row in rows for at in range(len(row))) and bool(phrase)

    def spellings(self, tokens: Sequence[Token]) -> dict[int, str]:
        """Each word, unstemmed, by where it starts."""
        stems = {token.start: token.term for token in tokens if token.kind == "word"}
        return stems | {token.start: token.term[1:] for token in tokens if token.kind == "spelling"}


class TextReference:
    """The scores of text legs over these documents, whose fields have no synonyms."""

    def __init__(self, fields: Mapping[str, TextField], documents: Sequence[Mapping[str, Any]]) -> None:
        self._ids = [document["id"] for document in documents]
        self._fields = {
            path: _Field(field, {document["id"]: document.get(path) for document in documents})
            for path, field in fields.items()
        }

    def scores(
        self,
        text: str,
        boosts: Mapping[str, float],
        *,
        match: str = "any",
        combine: str = "sum",
        prefix: bool = False,
        typos: bool = False,
        phrases: Sequence[str] = (),
        excluded: Sequence[str] = (),
    ) -> dict[Any, float]:
        """By id, for the documents that are found. With `typos`, the text has only words of spaced scripts."""
        fields = {path: self._fields[path] for path in boosts}
        if match == "phrase":
            text, phrases = "", [*phrases, text]
        asked = {path: field.scored(text) for path, field in fields.items()}
        quoted = {path: [one for some in phrases for one in field.scored(some)] for path, field in fields.items()}
        spellings = {path: field.spellings(field.tokens(text)) for path, field in fields.items()}
        contents = {
            path: set(field.spellings(field.tokens(field.content(text, unfinished=prefix))).values())
            for path, field in fields.items()
        }
        found = {}
        for key in self._ids:
            scores, needed, held, has_content = [], set(), set(), False
            for path, field in fields.items():
                score = sum(field.bm25(key, token.term) for token in quoted[path] + asked[path])
                for token in asked[path]:
                    if "_" in token.term:
                        continue
                    word, holds = spellings[path][token.start], token.term in field.counts[key]
                    if prefix and token.kind == "word" and token.start == max(spellings[path]):
                        score += (gain := field.bm25(key, f"^^^{word}"))
                        holds |= gain > 0
                    if typos and len(word) >= 4 and not any(map(str.isdigit, word)):
                        written = [other for item in field.items[key] for other in field.spellings(item).values()]
                        holds |= any(_edits(word, other) <= (1 if len(word) < 8 else 2) for other in written)
                        score += holds * min(len(word), 12) / 4
                    needed.add(token.start)
                    held |= {token.start} if holds else set()
                    has_content |= holds and word in contents[path]
                scores.append(boosts[path] * score)
            if (
                any(scores)
                and (has_content or bool(phrases))
                and (match != "all" or held == needed)
                and all(any(field.has_phrase(key, phrase) for field in fields.values()) for phrase in phrases)
                and not any(field.has_phrase(key, phrase) for field in fields.values() for phrase in excluded)
            ):
                found[key] = max(scores) if combine == "best" else sum(scores)
        return found


def _words(tokens: Sequence[Token]) -> list[str]:
    return [token.term for token in tokens if token.kind == "word"]


def _as_lucene_stores(length: int) -> int:
    """Of what exceeds 24, the four highest bits."""
    dropped = max((length - 24).bit_length() - 4, 0)
    return length if length < 24 else 24 + ((length - 24) >> dropped << dropped)


def _edits(one: str, other: str) -> int:
    """Insertions, deletions, replacements and swaps of neighbours; 3 stands for any more than 2."""
    if abs(len(one) - len(other)) > 2:
        return 3
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, 1):
        row = [i]
        for j, facing in enumerate(other, 1):
            cost = min(row[-1] + 1, rows[-1][j] + 1, rows[-1][j - 1] + (letter != facing))
            swapped = i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], facing)
            row.append(min(cost, rows[-2][j - 2] + 1) if swapped else cost)
        rows.append(row)
    return rows[-1][-1]
