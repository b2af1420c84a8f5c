"""nDCG, recall, MRR and MAP for each query, computed by trec_eval."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.qrels import Qrels, QrelsInput, as_qrels
from hybridsearcher.extras import needs_extra
from hybridsearcher.limits import MAX_WINDOW

# Rankings are cut to k first, so the reciprocal rank needs no cut-off of its own.
METRICS = {"ndcg": "ndcg_cut_{k}", "recall": "recall_{k}", "mrr": "recip_rank", "map": "map_cut_{k}"}

_trec_eval = threading.Lock()  # It keeps each measure's cut-offs in global variables.


def measure(rankings: Mapping[str, Iterable[str | int]], qrels: QrelsInput, k: int = 10) -> dict[str, dict[str, float]]:
    """Score rankings query by query, as `{"ndcg@10": {query: value}, ...}`. A query with no ranking scores 0.

    Args:
        rankings: Each query's ids, best first. They are scored in exactly that order.
        qrels: A file of judgements, or each document's grade by query, as in `{"q1": {"doc": 1}}`.
        k: How many hits of each query are judged.
    """
    return Evaluator(as_qrels(qrels), k).measure({str(query): ids for query, ids in rankings.items()})


def check_k(k: object) -> None:
    if not isinstance(k, int) or isinstance(k, bool) or not 1 <= k <= MAX_WINDOW:
        raise InvalidInputError(f"k must be a whole number from 1 to {MAX_WINDOW:,}, not {shown(k)}.")


class Evaluator:
    """Judgements in the form that trec_eval takes, for scoring many runs.

    It sees documents and queries by number only, since its C strings would cut an id short at a NUL.
    """

    def __init__(self, qrels: Qrels, k: int) -> None:
        with needs_extra("eval"):
            from pytrec_eval import RelevanceEvaluator

        check_k(k)
        self._evaluator = RelevanceEvaluator
        self.k = k
        self._queries = list(qrels)
        self._relevant: dict[str, tuple[str, dict[str, str]]] = {}
        self._grades: dict[str, dict[str, int]] = {}
        for number, (query, grades) in enumerate(qrels.items()):
            if aliases := {doc: f"r{place}" for place, (doc, grade) in enumerate(grades.items()) if grade > 0}:
                self._relevant[query] = str(number), aliases
                self._grades[str(number)] = {alias: grades[doc] for doc, alias in aliases.items()}
        # Falling scores, because trec_eval would reorder equal ones by id.
        self._places = [(f"n{place}", float(k - place)) for place in range(k)]

    def measure(
        self, rankings: Mapping[str, Iterable[str | int]], metrics: Sequence[str] = tuple(METRICS)
    ) -> dict[str, dict[str, float]]:
        run = {}
        for query, (number, aliases) in self._relevant.items():
            if top := list(islice(dict.fromkeys(map(str, rankings.get(query, ()))), self.k)):
                places = zip(top, self._places, strict=False)
                run[number] = {aliases.get(doc, unjudged): score for doc, (unjudged, score) in places}
        names = {metric: METRICS[metric].format(k=self.k) for metric in metrics}
        with _trec_eval:
            values = self._evaluator(self._grades, set(names.values())).evaluate(run) if run else {}
        rows = [values.get(str(number)) for number in range(len(self._queries))]
        return {
            f"{metric}@{self.k}": {
                query: row[name] if row else 0.0 for query, row in zip(self._queries, rows, strict=True)
            }
            for metric, name in names.items()
        }
