"""Snippets of a field's text, with the words that a search matched."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain, compress, count
from operator import not_
from typing import TypeAlias

from hybridsearcher.analysis.analyzer import PREFIX, SPELLING, Analyzer, TextValue, Word, analyzer_for
from hybridsearcher.analysis.cache import Cache
from hybridsearcher.analysis.compiler import compile_text
from hybridsearcher.analysis.languages import LANGUAGES
from hybridsearcher.analysis.syntax import ParsedText
from hybridsearcher.analysis.terms import Fuzzy, Phrase
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.results import IndexInfo, Snippet
from hybridsearcher.schema import TextField

MAX_SNIPPETS = 3
SNIPPET_CHARACTERS = 200
_MATCHED_CHARACTERS = 160
"""How much of a snippet may lie between its first match and its last."""

Span: TypeAlias = tuple[int, int]


def highlighter(index: IndexInfo, legs: Sequence[TextLeg], path: str) -> Callable[[TextValue], list[Snippet]]:
    """A function that gives the best snippets of the field's value, best first, or none if no word of it matches.

    Only the legs that search the field count. Where the engine analyses it, the same settings of this library's
    analyser stand in for the engine's, so the marks can differ a little from what matched.
    """
    legs = [leg for leg in legs if path in leg.boosts]
    if (analyzer := index.term_analyzers.get(path)) is None:
        leaf = index.schema.leaves[path]
        assert isinstance(leaf, TextField)
        language = leaf.language if leaf.language in LANGUAGES else None
        analyzer = analyzer_for(replace(leaf, language=language, prefixes=any(leg.prefix for leg in legs)))
    marker = _Marker(analyzer, legs)

    def snippets(value: TextValue) -> list[Snippet]:
        texts = [value] if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
        found = [one for text in texts if isinstance(text, str) for one in _snippets(text, marker.spans(text))]
        return sorted(found, key=_worth, reverse=True)[:MAX_SNIPPETS] if len(found) > 1 else found

    return snippets


@lru_cache(maxsize=16)
def _known(analyzer: Analyzer) -> tuple[Cache[str, list[Word]], Cache[str, tuple[str, ...]]]:
    """The words and the terms of text between spaces. With these, most of a document costs a look-up for each word."""
    return Cache(analyzer.words), Cache(lambda chunk: tuple(analyzer.terms(chunk).split()))


class _Marker:
    def __init__(self, analyzer: Analyzer, legs: Sequence[TextLeg]) -> None:
        self._analyzer = analyzer
        self._words_of, self._terms_of = _known(analyzer)
        terms: set[str] = set()
        rows: set[tuple[str, ...]] = set()
        self._fuzzy: list[Fuzzy] = []
        for leg in legs:
            words, phrases, _, ends_in_words = leg.parsed
            if leg.match == "phrase":
                words, phrases = "", (*phrases, words)
            # The words of a phrase are marked only where they make the phrase.
            text = ParsedText(words, ends_in_words=ends_in_words)
            loose = compile_text({"": analyzer}, text, "any", leg.prefix, leg.typos)
            terms.update(loose.counts.get("", ()))
            self._fuzzy += [one for _, any_of in loose.bonuses.get("", ()) for one in any_of if isinstance(one, Fuzzy)]
            if phrases:
                required = compile_text({"": analyzer}, ParsedText("", phrases)).required
                rows.update(clause.terms for any_of in required for clause in any_of if isinstance(clause, Phrase))
        rows.update(member for term in terms for member in analyzer.groups.get(term, ()))
        self._terms = terms | {row[0] for row in rows if len(row) == 1}
        self._starts = tuple(term.removeprefix(PREFIX) for term in terms if term.startswith(PREFIX))
        self._rows: dict[str, list[tuple[str, ...]]] = {}
        for row in rows:
            if len(row) > 1:
                self._rows.setdefault(row[0], []).append(row)

    def spans(self, text: str) -> list[Span]:
        chunks = self._analyzer.spaced(text).decode().split(" ")
        terms = list(map(self._terms_of.__getitem__, chunks))
        wanted = self._terms.union(self._near(terms)) if self._fuzzy else self._terms
        # A phrase needs each word's neighbours. Otherwise only the chunks that hold a wanted term are looked at.
        places = compress(count(), terms if self._rows else map(not_, map(wanted.isdisjoint, terms)))
        lengths = list(accumulate(map(len, chunks), initial=0))
        words = [(word, lengths[at] + at) for at in places for word in self._words_of[chunks[at]]]
        marked: set[int] = set()
        for at, (word, _) in enumerate(words):
            if word.pair in wanted:
                marked.update((at - 1, at))
            elif word.term in wanted or SPELLING + word.spelling in wanted or word.spelling.startswith(self._starts):
                marked.add(at)
            for row in self._rows.get(word.term, ()):
                if tuple(other.term for other, _ in words[at : at + len(row)]) == row:
                    marked.update(range(at, at + len(row)))
        spans: list[Span] = []
        for at in sorted(marked):
            word, offset = words[at]
            start = spans.pop()[0] if spans and spans[-1][1] == word.start + offset else word.start + offset
            spans.append((start, word.end + offset))
        return spans

    def _near(self, terms: Sequence[Sequence[str]]) -> Iterator[str]:
        held = list(set(chain.from_iterable(terms)))
        for fuzzy in self._fuzzy:
            yield from map(held.__getitem__, fuzzy.among(held))


def _snippets(text: str, spans: Sequence[Span]) -> Iterator[Snippet]:
    if not spans:
        return
    if len(text) <= SNIPPET_CHARACTERS:
        yield Snippet(text, tuple(spans))
        return
    first = 0
    for last in range(1, len(spans) + 1):
        if last < len(spans) and spans[last][1] - spans[first][0] <= _MATCHED_CHARACTERS:
            continue
        start, end = spans[first][0], spans[last - 1][1]
        # The context stops short of other snippets' matches, which it would show unmarked.
        lowest, highest = spans[first - 1][1] if first else 0, spans[last][0] if last < len(spans) else len(text)
        room = max(SNIPPET_CHARACTERS - (end - start), 0)
        before = min(start - lowest, max(room // 2, room - (highest - end)))
        left, right = _widened(text, start, end, start - before, min(highest, end + room - before))
        yield Snippet(text[left:right], tuple((low - left, high - left) for low, high in spans[first:last]))
        first = last


def _widened(text: str, start: int, end: int, left: int, right: int) -> Span:
    """The widest stretch within `left` and `right` that cuts no word; or where there are no spaces, no character."""
    if left and (space := text.find(" ", left - 1, start)) >= 0:
        left = space + 1
    if right < len(text) and (space := text.rfind(" ", end, right + 1)) >= 0:
        right = space
    while left < start and unicodedata.category(text[left])[0] == "M":
        left += 1
    while end < right < len(text) and unicodedata.category(text[right])[0] == "M":
        right -= 1
    return left, right


def _worth(snippet: Snippet) -> tuple[int, int]:
    return len({snippet.text[start:end].lower() for start, end in snippet.spans}), len(snippet.spans)
