"""Snippets from the engine's highlighter, for the fields that its own analyser indexes."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.drivers.lucene.filters import clauses, matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import search_all
from hybridsearcher.drivers.lucene.sources import key_of, source_filter
from hybridsearcher.drivers.lucene.text import CLAUSE_LIMIT, highlighted
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.filters import Filter, Test
from hybridsearcher.results import Snippet
from hybridsearcher.schema import Id

_SNIPPETS = {"type": "unified", "fragment_size": 200, "number_of_fragments": 3, "order": "score"}


def highlight(
    index: LuceneIndex, legs: Sequence[TextLeg], ids: Sequence[Id], paths: Sequence[str], where: Filter | None
) -> Steps[dict[Id, dict[str, list[Snippet]]]]:
    queries: dict[str, list[Json]] = defaultdict(list)
    room = dict.fromkeys(paths, CLAUSE_LIMIT)
    for part in (part for leg in legs for part in highlighted(index, leg) if part.path in room):
        room[part.path] -= part.clauses
        if room[part.path] > 0:
            queries[part.path].append(part.query)
    if not (queries and ids):
        return {}
    mark = secrets.token_hex(8)  # No document can hold it, so text is never taken for a mark.
    fields = {path: {"highlight_query": {"bool": {"should": should}}} for path, should in queries.items()}
    body = {
        "query": matching([*clauses(index, Test("id", "in", tuple(ids))), *clauses(index, where)]),
        "size": min(index.limits.window, len(ids) if index.unique_ids else 2 * len(ids)),
        "_source": source_filter(index, ONLY_IDS),
        "highlight": {**_SNIPPETS, "pre_tags": [mark], "post_tags": [mark], "fields": fields},
    }
    [hits] = yield from search_all(index, [body])
    return {
        key_of(index, hit): {
            path: [_snippet(text.split(mark)) for text in texts]
            for path, texts in hit.get("highlight", {}).items()
            if path in queries
        }
        for hit in reversed(hits)
    }


def _snippet(pieces: list[str]) -> Snippet:
    """Join pieces of text that are, in turn, unmatched and matched."""
    ends = list(accumulate(map(len, pieces)))
    return Snippet("".join(pieces), tuple(zip(ends[:-1:2], ends[1::2], strict=False)))
