"""`evaluate`: how good each leg and the fusion are on judged queries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING

from hybridsearcher.batching import Progress
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation.judged import NOTHING_RELEVANT, judged_queries
from hybridsearcher.evaluation.metrics import Evaluator
from hybridsearcher.evaluation.qrels import QrelsInput
from hybridsearcher.evaluation.queries import QueriesInput
from hybridsearcher.evaluation.sending import batches, first_page, naming_query, send_batch

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

FUSED = "fused"


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` measured.

    Attributes:
        per_query: The values, as `per_query[leg][metric][query id]`. The last leg, "fused", is what `search` returns.
        queries: How many queries were measured.
        ok: False only if nothing relevant was found at all, which usually means that the ids do not match.
        notes: What was left out, such as queries without judgements.
    """

    per_query: dict[str, dict[str, dict[str, float]]]
    queries: int
    ok: bool
    notes: list[str]

    def to_dict(self) -> dict[str, dict[str, float]]:
        """The means: `{"text": {"ndcg@10": ...}, "dense": ..., "fused": ...}`."""
        return {
            leg: {metric: fmean(values.values()) for metric, values in metrics.items()}
            for leg, metrics in self.per_query.items()
        }


def evaluate(
    searcher: HybridSearcher, queries: QueriesInput, qrels: QrelsInput, k: int = 10, *, progress: Progress | None = None
) -> Evaluation:
    """Measure nDCG, recall, MRR and MAP for each leg and for the fusion. A query that finds nothing scores 0.

    Args:
        searcher: The index to search.
        queries: A file of queries, a mapping from id to a `Query` or a text, or a list of those, numbered from 1.
        qrels: A file of judgements, or each document's grade by query, as in `{"q1": {"doc": 1}}`.
        k: How many hits of each query are judged.
        progress: Called as `progress(done, total)`.
    """
    judged = judged_queries(queries, qrels)
    evaluator = Evaluator(judged.qrels, k)
    rankings: defaultdict[str, dict[str, Sequence[str | int]]] = defaultdict(dict)
    fused: dict[str, Sequence[str | int]] = {}
    for batch in batches(judged.queries):
        first_pages = {
            name: replace(first_page(query, k), total=False, facets=None, highlight=None)
            for name, query in batch.items()
        }
        for name, legs in send_batch(
            searcher.search_legs, {name: query.plain() for name, query in first_pages.items()}
        ).items():
            if FUSED in legs:
                with naming_query(name):
                    raise InvalidInputError(f"The report calls the fusion {FUSED!r}, so no leg can have that name.")
            for leg, ranked in legs.items():
                rankings[leg][name] = ranked.ids[:k]
        for name, hits in send_batch(searcher.search_many, first_pages).items():
            fused[name] = [hit.id for hit in hits]
        if progress:
            progress(len(fused), len(judged.queries))

    per_query = {leg: evaluator.measure(by_query) for leg, by_query in {**rankings, FUSED: fused}.items()}
    ok = any(any(metrics[f"recall@{k}"].values()) for metrics in per_query.values())
    return Evaluation(per_query, len(fused), ok, judged.notes if ok else [*judged.notes, NOTHING_RELEVANT])
