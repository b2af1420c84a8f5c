"""What `tune` reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hybridsearcher.evaluation.significance import Difference
from hybridsearcher.fusion import Fusion


@dataclass(frozen=True)
class Trial:
    """One setting that was tried.

    Attributes:
        fusion: The fusion method.
        weights: The weight of each leg, by name.
        window: The depth of the legs.
        score: The mean of the metric over all the queries.
    """

    fusion: Fusion
    weights: dict[str, float]
    window: int
    score: float

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"fusion": self.fusion.to_dict(), "weights": self.weights, "window": self.window, "score": self.score}


@dataclass(frozen=True)
class Tuning:
    """What `tune` found.

    Attributes:
        metric: The metric that was tuned for.
        queries: How many queries counted.
        folds: How many parts the queries are split into for cross-validation.
        baseline: Plain RRF, with k = 60, equal weights and the default window.
        trials: Every setting, best first. Of equal ones, plain RRF comes first.
        cross_validated: The score to expect on new queries. Each query is scored with the setting that the other folds
            chose.
        gain: That held-out score against the baseline's.
        code: The recommended setting as a search call, to paste.
        notes: What was left out, such as queries that lack a leg.
    """

    metric: str
    queries: int
    folds: int
    baseline: Trial
    trials: list[Trial]
    cross_validated: float
    gain: Difference
    code: str
    notes: list[str]

    @property
    def best(self) -> Trial:
        """The setting with the highest score. That score is too hopeful, since the same queries chose it."""
        return self.trials[0]

    @property
    def ok(self) -> bool:
        """False only if nothing relevant was found at all."""
        return self.best.score > 0

    @property
    def improved(self) -> bool:
        """The gain on held-out queries is more than noise."""
        return self.gain.mean > 0 and not self.gain.is_noise

    @property
    def recommended(self) -> Trial:
        """The setting that `verdict` advises and `code` runs: the best if its gain is real, else plain RRF."""
        return self.best if self.improved else self.baseline

    @property
    def verdict(self) -> str:
        """The advice, as a sentence."""
        figures = (
            f"On held-out queries {self.metric} is {self.cross_validated:.4f} against {self.baseline.score:.4f} for "
            f"plain RRF: {self.gain.mean:+.4f}, {self.gain.confidence:.0%} interval {self.gain.low:+.4f} to "
            f"{self.gain.high:+.4f}, over {self.queries:,} queries."
        )
        if self.improved:
            return f"Tuning helps. {figures}"
        return f"Keep plain RRF: {'the difference is noise' if self.gain.is_noise else 'tuning does worse'}. {figures}"

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {
            "ok": self.ok,
            "improved": self.improved,
            "verdict": self.verdict,
            "code": self.code,
            "metric": self.metric,
            "queries": self.queries,
            "folds": self.folds,
            "cross_validated": self.cross_validated,
            "gain": self.gain.to_dict(),
            "recommended": self.recommended.to_dict(),
            "best": self.best.to_dict(),
            "baseline": self.baseline.to_dict(),
            "trials": [trial.to_dict() for trial in self.trials],
            "notes": self.notes,
        }
