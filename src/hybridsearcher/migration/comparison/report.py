"""What `compare` returns, as JSON, tables and a page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

from hybridsearcher.migration.comparison.figures import Figures
from hybridsearcher.migration.comparison.page import render
from hybridsearcher.migration.comparison.tables import Table, tables_of
from hybridsearcher.migration.comparison.verdict import Status, Verdict, decide, notes


class Comparison(Figures):
    """The figures and the verdict. Only the status "passed" is `ok`."""

    @cached_property
    def _verdict(self) -> Verdict:
        return decide(self)

    @property
    def status(self) -> Status:
        """One of "passed", "failed" and "inconclusive"."""
        return self._verdict.status

    @property
    def ok(self) -> bool:
        """Whether the status is "passed"."""
        return self.status == "passed"

    @property
    def blame(self) -> str | None:
        """The main cause of the failure, or else of whatever moved.

        A leg's name, "missing", "extra", "ties", "fusion", "filter", "reranker", "unknown", or None for no change.
        """
        return self._verdict.blame

    @property
    def headline(self) -> str:
        """The first sentence of the verdict."""
        return f"{self.status.capitalize()}. {self._verdict.headline}."

    @property
    def reasons(self) -> list[str]:
        """The sentences that explain the headline."""
        return list(self._verdict.reasons)

    @property
    def verdict(self) -> str:
        """The headline with its reasons."""
        return " ".join([self.headline, *self.reasons])

    @property
    def notes(self) -> list[str]:
        """Anything else that is worth knowing."""
        return list(notes(self))

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {
            "ok": self.ok,
            "status": self.status,
            "verdict": self.verdict,
            "blame": self.blame,
            "old": asdict(self.old),
            "new": asdict(self.new),
            "date": self.date.isoformat(),
            "k": self.k,
            "thresholds": asdict(self.thresholds),
            "overlap": self.overlap,
            "rbo": self.rbo,
            "metrics": {
                name: {"old": metric.old, "new": metric.new, "change": metric.change.to_dict()}
                for name, metric in self.metrics.items()
            },
            "legs": {name: asdict(leg) for name, leg in self.legs.items()},
            "causes": {name: asdict(cause) for name, cause in self.causes.items()},
            "missing": self.missing,
            "differences": list(self.differences),
            "unsearched": dict(self.unsearched),
            "counts": self.counts,
            "unexpressed": self.unexpressed,
            "skipped": {name: list(constructs) for name, constructs in self.skipped.items()},
            "notes": self.notes,
            "worst": [query.id for query in self.worst],
            "queries": [query.to_dict() for query in self.queries],
        }

    def to_html(self) -> str:
        """One page that needs no other file and no network. Save it as UTF-8."""
        return render(self, self.status, self.headline, self.reasons, self.notes, list(self.tables()))

    def tables(self) -> Iterator[Table]:
        """The figures as tables, for the terminal and the HTML page."""
        return tables_of(self)
