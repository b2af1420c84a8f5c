"""A text leg as queries: on our terms where the index holds them, and through the engine's analyser elsewhere."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hybridsearcher.analysis.compiler import MAX_CLAUSES, MAX_PHRASE_TERMS, MAX_TYPO_WORDS, TYPO_LETTERS
from hybridsearcher.analysis.terms import Clause, Fuzzy, TermQuery
from hybridsearcher.drivers.lucene.columns import TEXT_TYPES
from hybridsearcher.drivers.lucene.filters import any_of, clauses
from hybridsearcher.drivers.lucene.fuzzy import AS_CLAUSES
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import TERMS, LuceneIndex
from hybridsearcher.drivers.lucene.legs import options_of
from hybridsearcher.drivers.searches import EngineLeg, TextLeg
from hybridsearcher.errors import UnsupportedError, shown

CLAUSE_LIMIT = 1_024
"""OpenSearch's, and the lowest that Elasticsearch chooses."""
_WORDS_A_PART = 200
_FOREIGN_CLAUSES = 5
_EXPANSIONS = 50  # Of each word, at most, by an option such as fuzziness.
# Never fewer than the standard and CJK analysers make.
_TOKEN = re.compile(r"[0-9A-Za-z]{1,255}|[^\x00-\x7f]")
_TYPOS = {"fuzziness": "AUTO:4,8", "fuzzy_rewrite": AS_CLAUSES}


class Part(NamedTuple):
    """Some of what one field adds to the score, its boost included."""

    path: str
    query: Json
    clauses: int


@dataclass(slots=True)
class FieldGroup:
    """The fields that we analyse, or those that the engine does. A hit matches some part and meets the conditions."""

    parts: list[Part] = field(default_factory=list)
    required: list[Json] = field(default_factory=list)
    excluded: list[Json] = field(default_factory=list)
    conditions: int = 0
    """How many clauses `required` and `excluded` take."""
    cut: bool = False


def field_groups(index: LuceneIndex, leg: TextLeg) -> list[FieldGroup]:
    groups = [_our_group(index, leg, leg.terms)] if leg.terms else []
    if groups and (foreign := index.findings.foreign):
        groups[0].excluded.append(foreign)
        groups[0].conditions += _FOREIGN_CLAUSES
        groups.append(_foreign_group(index, leg, foreign))
    if leg.engine_fields:
        groups.append(_engine_group(index, leg))
    return [group for group in groups if group.parts]


def filter_clauses(leg: EngineLeg) -> int:
    return 0 if leg.where is None else 3 * sum(1 for _ in leg.where.tests())


def clause_count(index: LuceneIndex, leg: TextLeg) -> int:
    """At least as many clauses as the engine will count."""
    plain = not (leg.engine_fields or leg.options or index.findings.foreign)
    if plain and (terms := leg.terms) and not (terms.bonuses or terms.required):
        return filter_clauses(leg) + sum(map(len, terms.counts.values())) + len(terms.excluded)
    groups = field_groups(index, leg)
    return filter_clauses(leg) + sum(group.conditions + sum(part.clauses for part in group.parts) for group in groups)


def text_query(index: LuceneIndex, leg: TextLeg) -> Json:
    groups, filters = field_groups(index, leg), clauses(index, leg.where)
    if len(groups) == 1:
        return joined(leg, groups[0], groups[0].parts, filters)
    both = _combined(leg, [joined(leg, group, group.parts, []) for group in groups]) if groups else {"match_none": {}}
    return {"bool": {"must": both, "filter": filters}} if filters else both


def joined(leg: TextLeg, group: FieldGroup, parts: Sequence[Part], filters: list[Json]) -> Json:
    """The query that scores by these parts of a group."""
    queries = [part.query for part in parts]
    if leg.combine == "best":
        by_field = defaultdict(list)
        for part in parts:
            by_field[part.path].append(part.query)
        queries = [_combined(leg, list(map(_summed, by_field.values())))]
    if not (filters or group.required or group.excluded):
        return _summed(queries)
    conditions = {"filter": [*group.required, *filters], "must_not": group.excluded}
    return {"bool": {"should": queries, "minimum_should_match": 1, **{k: v for k, v in conditions.items() if v}}}


def _summed(queries: list[Json]) -> Json:
    return queries[0] if len(queries) == 1 else {"bool": {"should": queries}}


def _combined(leg: TextLeg, queries: list[Json]) -> Json:
    return {"dis_max": {"queries": queries}} if leg.combine == "best" and len(queries) > 1 else _summed(queries)


def _match(name: str, text: str, boost: float, options: Json, kind: str = "match") -> Json:
    return {kind: {name: {"query": text, **options, **({} if boost == 1 else {"boost": boost})}}}


def _our_group(index: LuceneIndex, leg: TextLeg, terms: TermQuery) -> FieldGroup:
    group, options = FieldGroup(), options_of(leg)
    for path, counts in terms.counts.items():
        boost = leg.boosts[path]
        for row, count in _rows(counts, whole=bool(options)):
            query = _match(f"{TERMS}.{path}", " ".join(row), boost * count * index.bm25_factor, options)
            group.parts.append(Part(path, query, len(row) * _cost(options)))
        for score, finders in terms.bonuses.get(path, ()):
            bonus = {"constant_score": {"filter": any_of(_finders(finders)), "boost": boost * score}}
            group.parts.append(Part(path, bonus, len(finders)))
    group.required = [any_of(_finders(finders)) for finders in terms.required]
    group.excluded = _finders(terms.excluded)
    group.conditions = sum(map(len, terms.required)) + len(terms.excluded)
    if terms.bonuses:
        _detect_truncation(group, f"{TERMS}.{next(iter(terms.bonuses))}")
    return group


def _foreign_group(index: LuceneIndex, leg: TextLeg, foreign: Json) -> FieldGroup:
    """Finds by their visible text the documents whose terms are missing or out of date."""
    ours = [path for path in leg.boosts if path not in leg.engine_fields]
    paths = [path for path in ours if index.columns[path].mapping.get("index") is not False]
    parsed, boosts = leg.parsed, {path: leg.boosts[path] * index.bm25_factor for path in paths}
    if leg.match == "any":
        contents = (index.term_analyzers[path].content(parsed.words, unfinished=leg.prefix) for path in ours)
        parsed = parsed._replace(words=max(contents, key=len))
    group = _engine_group(index, replace(leg, engine_fields=paths, boosts=boosts, parsed=parsed))
    group.required.append(foreign)
    group.conditions += _FOREIGN_CLAUSES
    return group


def _detect_truncation(group: FieldGroup, name: str) -> None:
    """A fuzzy query stops in silence at as many terms as the limit on clauses, which Lucene lets a query pass by one.

    With two more clauses, for terms that no text has, such a search fails and is sent again in the slower way.
    """
    group.excluded += [{"term": {name: f"\0 {number}"}} for number in range(2)]
    group.conditions += 2


def _rows(counts: Mapping[str, int], *, whole: bool) -> Iterator[tuple[list[str], int]]:
    """Terms that count equally often. An option such as minimum_should_match needs them all in one query."""
    by_count: dict[int, list[str]] = defaultdict(list)
    for term, count in counts.items():
        by_count[1 if whole else count] += [term] * count if whole else [term]
    for count, row in by_count.items():
        yield from ((row[start : start + _WORDS_A_PART], count) for start in range(0, len(row), _WORDS_A_PART))


def _cost(options: Json) -> int:
    return _EXPANSIONS if "fuzziness" in options else 1


def _finders(finders: Sequence[Clause]) -> list[Json]:
    queries: list[Json] = []
    for finder in finders:
        name = f"{TERMS}.{finder.path}"
        if isinstance(finder, Fuzzy):
            near = {"fuzziness": finder.edits, "prefix_length": finder.fixed, "rewrite": AS_CLAUSES}
            queries.append({"fuzzy": {name: {"value": finder.term, "transpositions": True, **near}}})
        elif len(finder.terms) == 1:
            queries.append({"term": {name: finder.terms[0]}})
        else:
            queries.append({"match_phrase": {name: " ".join(finder.terms)}})
    return queries


def _engine_group(index: LuceneIndex, leg: TextLeg) -> FieldGroup:
    group, options, parsed = FieldGroup(), options_of(leg), leg.parsed
    unfinished = leg.prefix and parsed.ends_in_words and leg.match != "phrase"
    texts = _in_parts(" ".join([*parsed.phrases, parsed.words]))
    words = _words(parsed.words)
    # An automaton for a very long word would keep the engine busy for seconds.
    loose = [word for word in words if len(word) in TYPO_LETTERS] if leg.typos and leg.match != "phrase" else []
    typed, group.cut = loose[:MAX_TYPO_WORDS], len(loose) > MAX_TYPO_WORDS
    for path in leg.engine_fields:
        _check_searchable(index, path)
        for at, text in enumerate(texts, 1):
            kind = "match_bool_prefix" if unfinished and at == len(texts) else "match"
            group.parts.append(
                Part(path, _match(path, text, leg.boosts[path], options, kind), _size(text) * _cost(options))
            )
        for word in typed:  # An exact match earns this too, so it ranks first.
            near = {"filter": _match(path, word, 1, _TYPOS), "boost": leg.boosts[path]}
            group.parts.append(Part(path, {"constant_score": near}, _size(word)))

    def condition(into: list[Json], text: str, kind: str, extras: Json) -> None:
        size = len(leg.engine_fields) * (1 if kind == "match_phrase" else _size(text))
        if group.conditions and group.conditions + size > MAX_CLAUSES:
            group.cut = True
        elif _size(text):
            group.conditions += size
            into.append(any_of([_match(path, text, 1, extras, kind) for path in leg.engine_fields]))

    # The analyser may drop all of a text, as it does a stop word. That requires nothing, and excludes nothing.
    lenient = {"zero_terms_query": "all"}
    for into, phrases, extras in [
        (group.required, [*parsed.phrases, *([parsed.words] if leg.match == "phrase" else [])], lenient),
        (group.excluded, parsed.excluded, {}),
    ]:
        for phrase in phrases:
            head, *rest = _in_parts(phrase, MAX_PHRASE_TERMS) or [""]
            group.cut |= bool(rest)
            condition(into, head, "match_phrase", extras)
    for at, word in enumerate(words if leg.match == "all" else (), 1):
        extras = {"operator": "and", **(_TYPOS if word in typed else {})}
        extras |= {name: options[name] for name in options.keys() & {"analyzer", "fuzziness"}}
        if unfinished and at == len(words):
            condition(group.required, word, "match_bool_prefix", extras)
        else:
            condition(group.required, word, "match", extras | lenient)
    if typed and leg.engine_fields:
        _detect_truncation(group, leg.engine_fields[0])
    return group


def highlighted(index: LuceneIndex, leg: TextLeg) -> list[Part]:
    """The queries whose words are to be marked in the fields that the engine analyses. A phrase's are only in it."""
    phrases = [*leg.parsed.phrases, *([leg.parsed.words] if leg.match == "phrase" else [])]
    heads = [head for phrase in phrases for head in _in_parts(phrase, MAX_PHRASE_TERMS)[:1]]
    parts = [Part(p, _match(p, head, 1, {}, "match_phrase"), _size(head)) for p in leg.engine_fields for head in heads]
    words = replace(leg, parsed=leg.parsed._replace(phrases=()))
    return parts if leg.match == "phrase" else parts + _engine_group(index, words).parts


def _check_searchable(index: LuceneIndex, path: str) -> None:
    mapping = index.columns[path].mapping
    if path in index.unknown_synonyms:
        raise UnsupportedError(f"{shown(path)} has synonyms, which this login may not read. Declare them in schema=.")
    if (mapping["type"] not in TEXT_TYPES and path not in index.pending) or mapping.get("index") is False:
        raise UnsupportedError(f"{shown(path)} is not indexed as text, so a text leg cannot search it.")


def _size(text: str) -> int:
    return len(_TOKEN.findall(text))


def _words(text: str) -> list[str]:
    return [part for word in text.split() for part in _in_parts(word)]


def _in_parts(text: str, most: int = _WORDS_A_PART) -> list[str]:
    """Cut at a space where there is one, as analysers do."""
    if len(text) <= most:
        return [text] if text.strip() else []
    parts, start, count = [], 0, 0
    for token in _TOKEN.finditer(text):
        if (count := count + 1) > most:
            space = text.rfind(" ", start + 1, token.start())
            end = space if space > 0 and token.start() - space < 50 else token.start()
            parts.append(text[start:end])
            start, count = end, _size(text[end : token.end()])
    return [*parts, text[start:]]
