"""Languages that Doris cannot stem or segment. We analyse them ourselves, into a second column that Doris indexes."""

from __future__ import annotations

from hybridsearcher.errors import UnsupportedError, shown

INDEX = {"parser": "english", "lower_case": "true", "support_phrase": "true"}
"""Despite its name, this parser only splits runs of ASCII letters and digits, so it keeps our terms whole."""

_ENCODED = "0u"
_LONGEST = 250  # Doris's tokeniser would split a longer word in two.


def analyser_name(language: str | None) -> str:
    from hybridsearcher.drivers.analysis import analyzer_for

    try:
        return analyzer_for(language).name
    except UnsupportedError as error:
        raise UnsupportedError(
            f"The Doris driver cannot analyse the language {shown(language)}. "
            'Leave it out for plain words, or name an analyser in engine_options={"doris": {...}}.'
        ) from error


def terms(language: str | None, text: str, *, query: bool = False) -> str:
    from hybridsearcher.drivers.analysis import analyzer_for

    analyzer = analyzer_for(language)
    words = analyzer.words(text) if query else analyzer.indexed(text)[0].decode().split()
    spelt = {word: _in_ascii(analyzer.term(word))[:_LONGEST] for word in set(words)}
    return " ".join(map(spelt.__getitem__, words))


def _in_ascii(term: str) -> str:
    plain = term.isascii() and term.isalnum() and not term.startswith(_ENCODED)
    return term if plain else _ENCODED + term.encode("utf-16-be").hex()
