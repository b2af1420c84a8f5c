"""Text legs: checking their options against an index and compiling them to terms; and showing a text's terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.analysis.compiler import (
    MAX_CLAUSES,
    MAX_OPERATORS,
    MAX_PHRASE_TERMS,
    MAX_TERMS,
    MAX_TYPO_WORDS,
    compile_text,
)
from hybridsearcher.analysis.syntax import ParsedText, parse_operators
from hybridsearcher.capabilities import Capability
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.drivers.steps import Steps, done
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.query.legs import Text
from hybridsearcher.searcher.session import Index

_CUT = (
    f"The end of the text was left out of part of the search: a query has at most {MAX_TERMS:,} terms in a field, "
    f"{MAX_OPERATORS} operators of each kind, {MAX_CLAUSES} conditions, {MAX_PHRASE_TERMS} words in a phrase and "
    f"{MAX_TYPO_WORDS} words with typos."
)


def bind_text(index: Index, leg: Text, common: dict[str, Any]) -> tuple[TextLeg, tuple[str, ...]]:
    """The leg, and notes for the plan. `common` has what every bound leg holds."""
    boosts = _boosts(index, leg)
    if leg.fields is not None and set(boosts.values()) != {1.0}:
        index.support.require("boosts", "A boost")
    if leg.match == "all":
        index.support.require("match_all", 'match="all"')
    known = index.info.term_analyzers
    ours = {path: known[path] for path in boosts if path in known}
    theirs = [path for path in boosts if path not in known]
    for capability, option in _options(leg):
        index.support.require(capability, option)
        if theirs:
            index.support.require("engine_queries", f"{option} on {shown(theirs[0])}, which the engine analyses,")
    notes: tuple[str, ...] = ()
    if ours and theirs:
        mixed = f"the engine analyses {shown(theirs[0])} and hybridsearcher analyses {shown(next(iter(ours)))}"
        if leg.operators:
            raise UnsupportedError(f"operators=True needs fields of one kind, but {mixed}. Search them in two legs.")
        if leg.match == "all":
            notes += (f'match="all" needs all the words in fields of one kind, since {mixed}.',)
    if leg.prefix and (plain := [path for path, analyzer in ours.items() if not analyzer.prefixes]):
        if len(plain) == len(boosts):
            raise InvalidInputError(f"prefix=True needs a TextField(prefixes=True), and {shown(plain[0])} is not one.")
        notes += (f"In {', '.join(map(repr, plain))}, made without prefixes=True, only whole words match.",)
    parsed = parse_operators(leg.query) if leg.operators else ParsedText(leg.query)
    terms = compile_text(ours, parsed, leg.match, leg.prefix, leg.typos) if ours else None
    bound = TextLeg(
        text=leg.query,
        parsed=parsed,
        boosts=boosts,
        match=leg.match,
        combine=leg.combine,
        prefix=leg.prefix,
        typos=leg.typos,
        terms=terms,
        engine_fields=theirs,
        **common,
    )
    return bound, (*notes, _CUT) if terms and terms.cut else notes


def analyze(text: str, path: str | None, index: Index) -> Steps[list[Token]]:
    index.support.require("analysis", "analyze")
    paths = list(_boosts(index, Text("", None if path is None else [path])))
    analyzers = index.info.term_analyzers
    if len({analyzers[name].name if name in analyzers else name for name in paths}) > 1:
        raise InvalidInputError(f"The text fields ({', '.join(paths)}) are not analysed alike; name one with field=.")
    if paths[0] not in analyzers:
        raise UnsupportedError(f"The engine analyses {shown(paths[0])} itself, so only the engine can show its terms.")
    return done([token for token in analyzers[paths[0]].tokens(text) if token.kind not in ("spelling", "prefix")])


def _options(leg: Text) -> Iterator[tuple[Capability, str]]:
    if leg.match == "phrase":
        yield "phrase", 'match="phrase"'
    if leg.combine == "best":
        yield "best_field", 'combine="best"'
    if leg.prefix:
        yield "prefix", "prefix=True"
    if leg.typos:
        yield "typos", "typos=True"
    if leg.operators:
        yield "operators", "operators=True"


def _boosts(index: Index, leg: Text) -> Mapping[str, float]:
    if leg.fields is None:
        if not index.default_boosts:
            raise InvalidInputError("The index has no top-level text field. Name one with Text(fields=...).")
        return index.default_boosts
    for path in leg.fields:
        if (kind := index.schema.leaf(path).kind) != "text":
            raise InvalidInputError(f"{shown(path)} is a {kind} field; a text leg searches TextField fields.")
    return {path: float(leg.fields[path]) if isinstance(leg.fields, Mapping) else 1.0 for path in leg.fields}
