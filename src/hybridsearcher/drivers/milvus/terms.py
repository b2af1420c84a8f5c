"""The analyser's terms as a collection stores them, and the expressions that test them.

A column holds " pear jam || 1:in 1:a 1:jar ": the terms of one or more fields, each later field's behind its prefix.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hybridsearcher.analysis.terms import Phrase, TermQuery
from hybridsearcher.drivers.milvus.filters import both, either, has_token, literal
from hybridsearcher.drivers.milvus.layout import Collection

NEXT_FIELD = " || "


def tokens(prefix: str, terms: str) -> str:
    """Space-separated terms in their stored form. LIKE would take an underscore for any character."""
    terms = terms.replace("_", "=")
    return prefix + terms.replace(" ", f" {prefix}") if prefix and terms else terms


def prefix_of(token: str) -> str:
    return token[: token.find(":") + 1]


def column_texts(collection: Collection, values: Mapping[str, Any]) -> dict[str, str]:
    """What each column of terms holds for a document's values, which are by path."""
    fields: dict[str, list[str]] = {}
    for path, (column, prefix) in collection.term_places.items():
        analyzer, value = collection.term_analyzers[path], values.get(path)
        terms = analyzer.terms(value, typos=False)
        if analyzer.stems:
            # Other engines keep spellings for typos. One character for each gives the field the same length in BM25.
            terms += " ~" * (analyzer.terms(value).count(" ") - terms.count(" "))
        fields.setdefault(column, []).append(tokens(prefix, terms))
    # The separator would count towards the length in a server's BM25.
    between = NEXT_FIELD if collection.weighted else " "
    return {column: f" {between.join(filter(None, texts))} " for column, texts in fields.items()}


def constraints(collection: Collection, query: TermQuery) -> str:
    """The phrases and words that a match must have, and must not have."""
    # Without typos, every clause is a phrase.
    required = [_any_of(collection, [one for one in group if isinstance(one, Phrase)]) for group in query.required]
    return both(*required, f"not ({_any_of(collection, query.excluded)})" if query.excluded else "")


def has_a_term(collection: Collection, query: TermQuery) -> str:
    """Passes the documents to which the query gives a score."""
    return _any_of(collection, [Phrase(path, (term,)) for path, counts in query.counts.items() for term in counts])


def _any_of(collection: Collection, phrases: Iterable[Phrase]) -> str:
    release, tests = collection.release, []
    single: dict[str, list[str]] = {}
    for path, terms in phrases:
        column, prefix = collection.term_places[path]
        text = tokens(prefix, " ".join(terms))
        if release.lite:  # Its text_match is many times slower than LIKE.
            tests.append(has_token(release, column, text))
        elif len(terms) == 1:
            single.setdefault(column, []).append(text)
        else:
            tests.append(
                both(_indexed(collection, column, [max(text.split(), key=len)]), has_token(release, column, text))
            )
    return either(*tests, *(_indexed(collection, column, words) for column, words in single.items()))


def _indexed(collection: Collection, column: str, any_of: Sequence[str]) -> str:
    return f"text_match({column}, {literal(collection.release, ' '.join(any_of))})"
