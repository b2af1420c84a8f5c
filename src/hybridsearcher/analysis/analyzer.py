"""The terms of a text field's value."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import islice
from operator import add, itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from hybridsearcher.analysis.cache import Cache
from hybridsearcher.analysis.digest import digest
from hybridsearcher.analysis.languages import LANGUAGES
from hybridsearcher.analysis.stop_words import without_stop_words
from hybridsearcher.analysis.words import Letters, WordNormalizer, patterns
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import Schema, TextField

VERSION = 1
"""Terms are a stored format. Any change to the terms of any text needs a new version."""

GAP = "|"
"""The term between the items of a list. No query holds it, so no phrase crosses it."""
SPELLING = "~"
"""Starts the term that keeps a word unstemmed, for typos. In a stemmed field every word has one, even if it is its own
stem: BM25 counts these terms too, and lengths must stay in proportion."""
# Three characters, so that these terms are more than two edits from every word.
PREFIX = "^^^"
SYNONYM = "==="
MAX_PREFIX = 32
_SHORT_WORD = 64
_ASCII_IN_PIECES = "'+#_-./:@\\"
"""The ASCII characters, besides letters and digits, that can be inside a word or an identifier."""

TextValue: TypeAlias = str | Sequence[str] | None
TokenKind: TypeAlias = Literal["word", "pair", "synonym", "spelling", "prefix"]


@dataclass(frozen=True, slots=True)
class Token:
    """One term that the analyser made of a text.

    Attributes:
        term: The term, as the index stores it.
        start: Where it starts in the text.
        end: Where it ends, so that it was made from `text[start:end]`.
        kind: A "word" is a word's stem, or one character of a script without spaces. A "pair" is two such characters,
            or two neighbouring parts of an identifier. A "synonym" stands for a whole group.
    """

    term: str
    start: int
    end: int
    kind: TokenKind = "word"

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return asdict(self)


class Word(NamedTuple):
    term: str
    spelling: str
    """Folded, but not stemmed."""
    start: int
    end: int
    pair: str | None
    """The term that it makes with the word before it, if the two are in one run or identifier."""
    unspaced: bool


class Synonym(NamedTuple):
    """The words from `first` up to `last`, which is left out, are a member of a group."""

    term: str
    first: int
    last: int


class Chunk(NamedTuple):
    """The terms of some text between spaces. Each term is followed by a space."""

    words: str
    extras: str
    lean_extras: str
    """Without the spellings."""
    scored: str
    """Those by which a plain query scores."""


_WORDS, _EXTRAS, _LEAN_EXTRAS, _SCORED = map(itemgetter, range(4))


class Analyzer:
    """Makes the terms of one kind of text field. Get it from `analyzers_for`; threads may share it.

    Its arguments are the field's settings. See `TextField`.
    """

    def __init__(
        self, language: str | None, fold_accents: bool | None, synonyms: Sequence[Sequence[str]], prefixes: bool
    ) -> None:
        if language is not None and language not in LANGUAGES:
            raise UnsupportedError(
                f"hybridsearcher cannot analyse the language {shown(language)}. "
                f"Leave it out for plain words, or use one of: {', '.join(LANGUAGES)}."
            )
        self._normalizer = WordNormalizer(language, fold_accents)
        self._language = language
        self.prefixes = prefixes
        self.stems = language is not None and LANGUAGES[language].stemmer is not None
        self._spellings = Cache(self._normalizer.spelling)
        self._stems = Cache(self._normalizer.stem)
        self._letters = Letters(self._normalizer)
        self._chunks = Cache(self._chunk)
        # Lower case makes fewer distinct chunks, but the Turkish "I" is not the capital of "i".
        self._spacing = bytes(_spaced(byte, keep="I" if language == "tr" else "") for byte in range(256))
        self.groups: dict[str, list[tuple[str, ...]]] = {}
        """The members of each synonym group, as rows of terms, by the group's term."""
        self._members: dict[str, list[tuple[list[str], str]]] = {}
        for group in synonyms:
            self._add_group(group)
        settings = [
            language,
            {None: None, True: "all accents folded", False: "accents kept"}[fold_accents],
            f"{len(self.groups)} synonym groups ({digest(' '.join(sorted(self.groups)))})" if self.groups else None,
            "prefixes" if prefixes else None,
        ]
        self.name = ", ".join(filter(None, [f"hybridsearcher {VERSION}", *settings]))

    def terms(self, value: TextValue, *, typos: bool = True) -> str:
        """Return what an engine stores for a field's value: the terms of its words in order, then the extra terms.

        One space separates terms. A term has at most 255 bytes, and no space or control character. All of them count
        towards the field's length in BM25.

        Args:
            value: A text, or a list of texts.
            typos: An engine that cannot match typos passes False, which halves a stemmed field.
        """
        chunks = list(map(self._chunks.__getitem__, self.spaced(value).split()))
        words = "".join(map(_WORDS, chunks))
        extras = "".join(map(_EXTRAS if typos else _LEAN_EXTRAS, chunks))
        if self.groups:
            extras += _joined([synonym.term for synonym in self.synonyms(words.split())])
        return (words + extras)[:-1]

    def spaced(self, value: TextValue) -> bytes:
        """Return a value in UTF-8, with a space wherever an ASCII character ends a word. `chunks` analyses each piece.

        Args:
            value: A text, or a list of texts.
        """
        if isinstance(value, str):
            return value.encode().translate(self._spacing)
        return f" {GAP} ".encode().join(map(self.spaced, value or ()))

    def chunks(self, texts: Iterable[bytes]) -> tuple[list[str], list[str]]:
        """Return the words and the extra terms of each piece of a value, with a space after every term.

        Synonyms are left out, since they may span several pieces.

        Args:
            texts: Each lies between two spaces of `spaced`.
        """
        chunks = list(map(self._chunks.__getitem__, texts))
        return list(map(_WORDS, chunks)), list(map(_EXTRAS, chunks))

    def scored(self, text: str) -> list[str]:
        """The terms of a plain query on a field without synonyms.

        Args:
            text: The query's text.
        """
        return "".join(map(_SCORED, map(self._chunks.__getitem__, self.spaced(text).split()))).split()

    def content(self, text: str, *, unfinished: bool = False) -> str:
        """Return the words of a query of which a document must hold one. A short query loses its stop words.

        Args:
            text: The query's text.
            unfinished: Whether its last word may be the start of another, and so must stay.
        """
        return without_stop_words(self._language, text, keep_last=unfinished)

    def words(self, text: str, most: int | None = None) -> list[Word]:
        """Split a text into words. Each character of a script without spaces is one word.

        Args:
            text: Any text.
            most: Stop after this many words.
        """
        return list(islice(self._words(text), most))

    def _words(self, text: str) -> Iterator[Word]:
        for piece in patterns().PIECE.finditer(text):
            unspaced, before = piece.lastindex == 1, ""
            for part in (patterns().CHARACTER if unspaced else patterns().PART).finditer(text, *piece.span()):
                if spelling := self._spellings[part[0]]:
                    pair = (before + spelling if unspaced else _pair(before, spelling)) if before else None
                    term = spelling if unspaced else self._stems[spelling]
                    yield Word(term, spelling, part.start(), part.end(), pair, unspaced)
                    before = spelling

    def tokens(self, text: str) -> list[Token]:
        """The same terms as `terms` gives, with their offsets, in the order of the text.

        Args:
            text: Any text.
        """
        words = self.words(text)
        tokens = []
        for at, word in enumerate(words):
            if word.pair:
                tokens.append(Token(word.pair, words[at - 1].start, word.end, "pair"))
            tokens.append(Token(word.term, word.start, word.end))
            if self.stems and not word.unspaced:
                tokens.append(Token(SPELLING + word.spelling, word.start, word.end, "spelling"))
            if self.prefixes and not word.unspaced:
                tokens += [Token(term, word.start, word.end, "prefix") for term in _prefixes(word.spelling)]
        for term, first, last in self.synonyms([word.term for word in words]):
            tokens.append(Token(term, words[first].start, words[last - 1].end, "synonym"))
        return sorted(tokens, key=lambda token: (token.start, token.end))

    def synonyms(self, terms: list[str]) -> list[Synonym]:
        """Find the synonyms in a text. Where several of one group start at the same word, the longest counts.

        Args:
            terms: The terms of the text's words, in order.
        """
        found = {}
        for first in [at for at, term in enumerate(terms) if term in self._members]:
            for member, group in self._members[terms[first]]:
                if terms[first : first + len(member)] == member:
                    found[group, first] = Synonym(group, first, first + len(member))
        return list(found.values())

    def _chunk(self, data: bytes) -> Chunk:
        text = data.decode()
        # Most are one short word, whose letters can be spelt one by one. ASCII in lower case is spelt as it is.
        if len(data) <= _SHORT_WORD and not self.prefixes:
            as_it_is = data.isalnum() and "I" not in text
            if (word := text if as_it_is else text.rstrip(".:").translate(self._letters)).isalnum():
                spaced = f"{self._normalizer.stem(word) if self.stems else word} "
                return Chunk(spaced, f"{SPELLING}{word} " if self.stems else "", "", spaced)
        if text == GAP:
            return Chunk(f"{GAP} ", "", "", "")
        normalizer = self._normalizer
        words: list[str] = []
        extras: list[str] = []
        spellings: list[str] = []
        scored: list[str] = []
        for run, joined in patterns().PIECE.findall(text):
            if run:
                characters = self._characters(run)
                pairs = list(map(add, characters, characters[1:]))
                words += characters
                extras += pairs
                scored += pairs or characters
                continue
            before = ""
            for part in [joined] if joined.isalnum() else patterns().PART.findall(joined):
                if spelling := normalizer.spelling(part):
                    term = normalizer.stem(spelling)
                    words.append(term)
                    scored.append(term)
                    if self.stems:
                        spellings.append(SPELLING + spelling)
                    if self.prefixes:
                        extras += _prefixes(spelling)
                    if before:
                        extras.append(_pair(before, spelling))
                        scored.append(extras[-1])
                    before = spelling
        spaced, lean = _joined(words), _joined(extras)
        return Chunk(spaced, lean + _joined(spellings), lean, spaced if scored == words else _joined(scored))

    def _characters(self, run: str) -> Sequence[str]:
        if not patterns().MARKED.search(run) and unicodedata.is_normalized("NFKC", run) and "\u115f" not in run:
            return run  # These scripts have no case, so only the invisible Hangul filler would change.
        return list(filter(None, map(self._spellings.__getitem__, patterns().CHARACTER.findall(run))))

    def _add_group(self, group: Sequence[str]) -> None:
        members = set()
        for text in group:
            if not (member := tuple(word.term for word in self.words(text))):
                raise InvalidInputError(f"The synonym {shown(text)} holds no word.")
            members.add(member)
        term = SYNONYM + digest(GAP.join(sorted(map(" ".join, members))))
        self.groups[term] = sorted(members)
        for member in members:
            starting = self._members.setdefault(member[0], [])
            starting.append((list(member), term))
            starting.sort(key=lambda entry: (len(entry[0]), entry))


_shared = lru_cache(maxsize=64)(Analyzer)


def analyzer_for(field: TextField) -> Analyzer:
    """Fields with the same settings share an analyser, and so what it remembers of words."""
    return _shared(field.language, field.fold_accents, tuple(field.synonyms), field.prefixes)


def analyzers_for(schema: Schema, engine_analyzed: Collection[str] = ()) -> dict[str, Analyzer]:
    """Return the analyser of each text field of a new index, by path.

    Args:
        schema: The index's fields.
        engine_analyzed: The paths to leave out, because their `engine_options` choose the engine's own analyser.
    """
    fields = schema.of_type(TextField)
    for path in engine_analyzed:
        if options := fields[path].analysis_options:
            raise UnsupportedError(
                f"The engine_options of {shown(path)} choose the engine's analyser, which ignores {options[0]}. "
                "Leave out one or the other."
            )
    return {path: analyzer_for(field) for path, field in fields.items() if path not in engine_analyzed}


def _ascii_term(term: str) -> str:
    return term if term.isascii() and term.isalnum() and not term.startswith("0x0x") else f"0x0x{digest(term)}"


_ASCII_TERMS = Cache(_ascii_term)


def in_ascii(terms: str) -> str:
    """Spell terms in lower-case ASCII letters and digits, for an engine that splits text at any other character.

    Each term stays one term, and distinct terms stay distinct, but edit distances are lost.

    Args:
        terms: The terms, separated by spaces.
    """
    return " ".join(map(_ASCII_TERMS.__getitem__, terms.split()))


def _spaced(byte: int, keep: str) -> int:
    character = chr(byte)
    if byte > 127 or character in _ASCII_IN_PIECES + keep:
        return byte
    return ord(character.lower() if character.isalnum() else " ")


def _prefixes(spelling: str) -> list[str]:
    return [PREFIX + spelling[:length] for length in range(1, min(len(spelling), MAX_PREFIX) + 1)]


def _pair(first: str, second: str) -> str:
    return f"{first}_{second}"


def _joined(terms: list[str]) -> str:
    return " ".join(terms) + " " if terms else ""
