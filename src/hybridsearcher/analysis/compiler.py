"""Compiling a query's text and options to terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

from hybridsearcher.analysis.analyzer import MAX_PREFIX, PREFIX, SPELLING, Analyzer, Word
from hybridsearcher.analysis.syntax import ParsedText
from hybridsearcher.analysis.terms import Bonus, Clause, Fuzzy, Phrase, TermQuery

MAX_TERMS = 1_000
"""Terms that score, in each field. A repeated one may count each time."""
MAX_OPERATORS = 64
"""Required phrases, and as many exclusions."""
MAX_CLAUSES = 512
"""Of `required` and `excluded` together."""
MAX_PHRASE_TERMS = 256
MAX_WORDINGS = 32
"""Of one phrase, with synonyms in place of its words."""
MAX_TYPO_WORDS = 12
"""Fewer where there are many fields: words x fields is at most `_MAX_BONUSES`."""
_MAX_BONUSES = 64
TYPO_LETTERS = range(4, 41)


@dataclass(slots=True)
class _Unit:
    """What `match="all"` requires one of the fields to hold: a word, or a pair of unspaced characters."""

    first: int
    last: int
    """Its words are `words[first:last]`."""
    scored: list[str]
    """The terms that it scores by."""
    finders: list[str] = field(default_factory=list)
    """The terms that are enough for a field to hold it."""


def compile_text(
    analyzers: Mapping[str, Analyzer], text: ParsedText, match: str = "any", prefix: bool = False, typos: bool = False
) -> TermQuery:
    """The query for the fields that have these analysers, by path."""
    prefix = prefix and text.ends_in_words
    contents = {one: one.content(text.words, unfinished=prefix) for one in analyzers.values()}
    has_stop_words = match == "any" and not text.phrases and any(one != text.words for one in contents.values())
    if match == "any" and not (prefix or typos or text.phrases or text.excluded or has_stop_words):
        counts = {}
        for path, analyzer in analyzers.items():
            if analyzer.groups or len(terms := Counter(analyzer.scored(text.words))) > MAX_TERMS:
                break
            if terms:
                counts[path] = terms
        else:
            return TermQuery(counts)
    compiler = _Compiler(analyzers, cut=max(len(text.phrases), len(text.excluded)) > MAX_OPERATORS)
    for phrase in text.phrases[:MAX_OPERATORS]:
        compiler.add_phrase(phrase)
    for phrase in text.excluded[:MAX_OPERATORS]:
        compiler.exclude(phrase)
    if match == "phrase":
        compiler.add_phrase(text.words)
    else:
        compiler.add_words(text.words, all_words=match == "all", prefix=prefix, typos=typos)
    if has_stop_words:
        compiler.require_any(contents, prefix=prefix)
    return compiler.query()


class _Compiler:
    def __init__(self, analyzers: Mapping[str, Analyzer], *, cut: bool) -> None:
        self._analyzers = analyzers
        self._counts: dict[str, Counter[str]] = {path: Counter() for path in analyzers}
        self._bonuses: dict[str, dict[str, Bonus]] = {path: {} for path in analyzers}
        self._required: dict[tuple[Clause, ...], None] = {}
        self._excluded: dict[Phrase, None] = {}
        self._clauses = 0
        self._cut = cut

    def query(self) -> TermQuery:
        return TermQuery(
            {path: counts for path, counts in self._counts.items() if counts},
            {path: list(bonuses.values()) for path, bonuses in self._bonuses.items() if bonuses},
            list(self._required),
            list(self._excluded),
            self._cut,
        )

    def add_phrase(self, text: str) -> None:
        self.add_words(text)
        if phrases := self._phrases(text):
            self._require(phrases)

    def exclude(self, text: str) -> None:
        phrases = [phrase for phrase in self._phrases(text) if phrase not in self._excluded]
        if self._admit(len(phrases)):
            self._excluded.update(dict.fromkeys(phrases))

    def add_words(self, text: str, *, all_words: bool = False, prefix: bool = False, typos: bool = False) -> None:
        # Words end at the same places in every language, so a span names one word in all the fields.
        finders: dict[tuple[int, int], list[Clause]] = {}
        analysed: dict[Analyzer, tuple[list[Word], list[_Unit]]] = {}
        for path, analyzer in self._analyzers.items():
            if analyzer not in analysed:
                words = analyzer.words(text, MAX_TERMS + 1)
                self._cut |= (cut := len(words) > MAX_TERMS)
                analysed[analyzer] = words, _units(analyzer, words[:MAX_TERMS], prefix and not cut)
            words, units = analysed[analyzer]
            counts = self._counts[path]
            for unit in units:
                if len(counts) + sum(term not in counts for term in unit.scored) > MAX_TERMS:
                    self._cut = True
                    break
                counts.update(unit.scored)
                word = words[unit.first]
                clauses: list[Clause] = [Phrase(path, (term,)) for term in unit.finders]
                if typos and not word.unspaced:
                    clauses = self._with_typos(path, word, clauses)
                finders.setdefault((word.start, words[unit.last - 1].end), []).extend(clauses)
        if all_words:
            for clauses in finders.values():
                self._require(clauses)

    def require_any(self, texts: Mapping[Analyzer, str], *, prefix: bool) -> None:
        """A field must hold one of the words of its analyser's text, or a synonym. `add_words` has had them all."""
        clauses: list[Clause] = []
        for path, analyzer in self._analyzers.items():
            words, counts = analyzer.words(texts[analyzer], MAX_TERMS), self._counts[path]
            terms = [term for unit in _units(analyzer, words, prefix) for term in unit.finders]
            clauses += [Phrase(path, (term,)) for term in [*terms, *filter(analyzer.groups.__contains__, counts)]]
            bonuses = filter(None, (self._bonuses[path].get(word.spelling) for word in words))
            clauses += [clause for bonus in bonuses for clause in bonus.any_of]
        if len(set(clauses)) <= MAX_CLAUSES - self._clauses:
            self._require(clauses)

    def _with_typos(self, path: str, word: Word, exact: list[Clause]) -> list[Clause]:
        spelling, bonuses = word.spelling, self._bonuses[path]
        if len(spelling) not in TYPO_LETTERS or any(map(str.isdigit, spelling)):
            return exact
        if spelling not in bonuses and len(bonuses) >= min(MAX_TYPO_WORDS, _MAX_BONUSES // len(self._analyzers)):
            self._cut = True
            return exact
        edits = 1 if len(spelling) < 8 else 2
        mark = SPELLING if self._analyzers[path].stems else ""
        clauses: list[Clause] = [Fuzzy(path, mark + spelling, edits, len(mark))]
        # An exact match earns the bonus as well as its BM25, so it ranks first.
        clauses += [clause for clause in exact if mark or clause != Phrase(path, (spelling,))]
        # A longer word is rarer, and less likely to be near another by chance.
        bonuses[spelling] = Bonus(min(len(spelling), 12) / 4, tuple(clauses))
        return clauses

    def _phrases(self, text: str) -> list[Phrase]:
        phrases = []
        for path, analyzer in self._analyzers.items():
            terms = [word.term for word in analyzer.words(text, MAX_PHRASE_TERMS + 1)]
            wordings = list(islice(_wordings(analyzer, terms[:MAX_PHRASE_TERMS]), MAX_WORDINGS + 1))
            self._cut |= len(terms) > MAX_PHRASE_TERMS or len(wordings) > MAX_WORDINGS
            phrases += [Phrase(path, wording[:MAX_PHRASE_TERMS]) for wording in wordings[:MAX_WORDINGS] if wording]
        return phrases

    def _require(self, clauses: Sequence[Clause]) -> None:
        any_of = tuple(dict.fromkeys(clauses))
        if any_of not in self._required and self._admit(len(any_of)):
            self._required[any_of] = None

    def _admit(self, clauses: int) -> bool:
        """The first entry is always taken, so that a phrase never becomes a search for any of its words."""
        if self._clauses and self._clauses + clauses > MAX_CLAUSES:
            self._cut = True
            return False
        self._clauses += clauses
        return True


def _units(analyzer: Analyzer, words: Sequence[Word], prefix: bool) -> list[_Unit]:
    units = []
    for at, word in enumerate(words):
        if not word.unspaced:
            units.append(_Unit(at, at + 1, [word.term, word.pair] if word.pair else [word.term], [word.term]))
        elif word.pair:
            units.append(_Unit(at - 1, at + 1, [word.pair], [word.pair]))
        elif not (at + 1 < len(words) and words[at + 1].pair):
            units.append(_Unit(at, at + 1, [word.term], [word.term]))
    by_word: dict[int, list[_Unit]] = {}
    for unit in units if analyzer.groups else ():
        for at in range(unit.first, unit.last):
            by_word.setdefault(at, []).append(unit)
    for term, first, last in analyzer.synonyms([word.term for word in words]):
        touched = [unit for at in range(first, last) for unit in by_word[at]]
        for unit in touched:
            # The group's term takes the place of a one-word member's, so that all its members are equal.
            if (unit.first, unit.last) == (first, last) and unit.finders[0] in unit.scored:
                unit.scored.remove(unit.finders[0])
            if term not in unit.finders:
                unit.finders.append(term)
        touched[0].scored.append(term)
    if prefix and analyzer.prefixes and words and not words[-1].unspaced:
        start = PREFIX + words[-1].spelling[:MAX_PREFIX]
        units[-1].scored.append(start)
        units[-1].finders.append(start)
    return units


def _wordings(analyzer: Analyzer, terms: list[str]) -> Iterator[tuple[str, ...]]:
    """The phrase as it is, and then with synonyms. Of members that overlap, the first and longest is replaced."""
    members: dict[int, dict[int, list[tuple[str, ...]]]] = {}
    for term, first, last in analyzer.synonyms(terms):
        members.setdefault(first, {}).setdefault(last, []).extend(analyzer.groups[term])
    choices, at = [], 0
    while at < len(terms):
        last, others = max(members.get(at, {at + 1: []}).items())
        choices.append(dict.fromkeys([tuple(terms[at:last]), *others]))
        at = last
    return (tuple(term for member in choice for term in member) for choice in product(*choices))
