"""A search's hits, total and facets, or its requests, as they are printed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from hybridsearcher.cli.output import Marked, json_text, print_json, print_line, print_note, print_table, shortened
from hybridsearcher.documents import remove_at
from hybridsearcher.query.arguments import Query
from hybridsearcher.results import Hit, Hits, Plan, Translation

_LONGEST_VALUE = 80


def print_page(hits: Hits, query: Query) -> None:
    if hits:
        _print_hits(hits, query)
    else:
        print_line("No hits.")
    if hits.total is not None:
        print_line()
        print_line(f"{hits.total:,} {'match' if hits.total == 1 else 'matches'} in all.")
    for path, counts in hits.facets.items():
        print_line()
        print_table([path, "count"], [[_label(value), count] for value, count in counts.items()])
    print_line()
    _print_plan(hits.plan, print_line)


def print_requests(translation: Translation, *, as_json: bool) -> None:
    """Without --json, stdout holds only the requests, ready to paste into the engine's own client."""
    if as_json:
        print_json(translation.to_dict())
        return
    _print_plan(translation.plan, print_note)
    for request in translation.requests:
        if isinstance(request, str):
            for line in f"{request};".split("\n"):
                print_line(line)
        else:
            print_json(request, indent=True)


def _print_hits(hits: Hits, query: Query) -> None:
    legs, scored = list(hits[0].ranks or ()), not query.is_sorted
    rows = [
        [rank, str(hit.id), *[hit.score] * scored, *((hit.ranks or {}).get(leg) for leg in legs), _summary(hit)]
        for rank, hit in enumerate(hits, query.offset + 1)
    ]
    print_table(["", "id", *["score"] * scored, *(f"{leg} rank" for leg in legs), "fields"], rows)


def _summary(hit: Hit) -> Marked:
    parts = Marked()
    for name, value in _shown_fields(hit):
        parts += [("; " * bool(parts) + f"{name}: ", False), *value]
    return parts


def _shown_fields(hit: Hit) -> Iterator[tuple[str, list[tuple[str, bool]]]]:
    """A field's snippets stand in for its value."""
    for path, snippets in (hit.highlights or {}).items():
        if snippets:
            remove_at(hit.fields, path)
            yield path, [part for snippet in snippets for part in [(" ... ", False), *snippet.parts()]][1:]
    for name, value in hit.fields.items():
        if value is not None and (text := _text(value)):
            yield name, [(shortened(text, _LONGEST_VALUE), False)]


def _label(value: Any) -> str:
    if not isinstance(value, tuple):
        return _text(value)
    low, high = value
    if low is None or high is None:
        return f"under {_text(high)}" if low is None else f"{_text(low)} or more"
    return f"{_text(low)} to under {_text(high)}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json_text(value).strip('"')


def _print_plan(plan: Plan, show: Callable[[str], None]) -> None:
    for line in (f"Plan: {plan.mode}. {plan.reason}", *plan.notes):
        show(line)
