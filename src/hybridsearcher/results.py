"""What searches, writes and checks return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from itertools import chain, pairwise, starmap
from typing import Any, Literal, TypeAlias

from hybridsearcher.analysis.analyzer import Analyzer
from hybridsearcher.capabilities import Capability
from hybridsearcher.limits import Limits
from hybridsearcher.schema import Document, Id, Schema


@dataclass(frozen=True, slots=True)
class Snippet:
    """A stretch of a field's text, with the words that matched.

    Attributes:
        text: The plain text.
        spans: The (start, end) of each match in it, counted in code points. They are in order and do not overlap.
    """

    text: str
    spans: tuple[tuple[int, int], ...] = ()

    def parts(self) -> list[tuple[str, bool]]:
        """The text in pieces, each with whether it matched."""
        cuts = [0, *chain.from_iterable(self.spans), len(self.text)]
        return [(self.text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairwise(cuts)) if start < end]

    def html(self) -> str:
        """The text, escaped, with `<mark>` around each match."""
        from html import escape  # Its table of entities is slow to import.

        return "".join(f"<mark>{escape(text)}</mark>" if marked else escape(text) for text, marked in self.parts())

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"text": self.text, "spans": [list(span) for span in self.spans]}


@dataclass(slots=True)
class Hit:
    """One document that a search found.

    Attributes:
        id: The document's id.
        score: Its score; higher is better.
        fields: The fields that the search asked for.
        ranks: With `explain`, its rank in each leg by name, or None for a leg that missed it.
        leg_scores: With `explain`, its score in each leg by name.
        highlights: With `highlight`, the snippets of each of those fields; an empty list where no word matched.
    """

    id: Id
    score: float
    fields: Document
    ranks: dict[str, int | None] | None = None
    leg_scores: dict[str, float | None] | None = None
    highlights: dict[str, list[Snippet]] | None = None

    def to_dict(self) -> dict[str, Any]:
        """JSON-safe: a datetime becomes ISO 8601 text."""
        plain = {**asdict(self), "fields": with_times_as_text(self.fields)}
        del plain["highlights"]
        if self.highlights is not None:
            plain["highlights"] = {path: [one.to_dict() for one in some] for path, some in self.highlights.items()}
        return plain


def with_times_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_times_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_times_as_text(item) for item in value]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else value


@dataclass(frozen=True, slots=True)
class Plan:
    """Where a search is fused, and why.

    Attributes:
        mode: "native" on the engine, "client" in this process, or "single" if there is nothing to fuse.
        code: The reason as a stable name, for programs.
        reason: The reason as a sentence.
        notes: Where the engine only comes near to what a leg asked for.
    """

    mode: Literal["native", "client", "single"]
    code: str
    reason: str
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"mode": self.mode, "code": self.code, "reason": self.reason, "notes": list(self.notes)}


class Hits(list[Hit]):
    """One page of hits, as a list with the best first. Each argument but the first is also an attribute.

    Args:
        hits: The hits of the page.
        plan: Where the search was fused, and why.
        window_full: Whether a deeper window could find more. Native fusion does not show its legs, so there it is true
            whenever one may be full.
        timings: The seconds that each stage took. The queries of one `search_many` share them.
        total: The number of matches, or None unless the search asked for it.
        facets: Each facet's counts by its field, and then by value or by the (low, high) ends of a range.
    """

    def __init__(
        self,
        hits: Iterable[Hit],
        plan: Plan,
        window_full: bool,
        timings: Mapping[str, float],
        total: int | None = None,
        facets: Mapping[str, dict[Any, int]] | None = None,
    ) -> None:
        super().__init__(hits)
        self.plan = plan
        self.window_full = window_full
        self.timings = timings
        self.total = total
        self.facets = facets or {}

    @property
    def ids(self) -> list[Id]:
        """The ids of the hits, in order."""
        return [hit.id for hit in self]

    def to_dict(self) -> dict[str, Any]:
        """JSON-safe. A facet becomes a list of {"value", "count"} or of {"from", "to", "count"}."""
        plain: dict[str, Any] = {"hits": [hit.to_dict() for hit in self]}
        if self.total is not None:
            plain["total"] = self.total
        if self.facets:
            plain["facets"] = {path: list(starmap(_bucket, counts.items())) for path, counts in self.facets.items()}
        return {**plain, "plan": self.plan.to_dict(), "window_full": self.window_full}


def _bucket(key: Any, count: int) -> Any:
    named = {"from": key[0], "to": key[1]} if isinstance(key, tuple) else {"value": key}
    return with_times_as_text({**named, "count": count})


@dataclass(slots=True)
class WriteResult:
    """What a write did.

    Attributes:
        written: How many documents were stored.
        rejected: Why each of the others was not, by id.
    """

    written: int = 0
    rejected: dict[Id, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether no document was rejected."""
        return not self.rejected

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        rejected = {str(key): reason for key, reason in self.rejected.items()}
        return {"ok": self.ok, "written": self.written, "rejected": rejected}


@dataclass(slots=True)
class ReplaceResult(WriteResult):
    """What `replace` did. It also has the attributes of `WriteResult`.

    Attributes:
        unchanged: How many of the given documents were already stored as they are.
        deleted: How many old documents were deleted.
    """

    unchanged: int = 0
    deleted: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return WriteResult.to_dict(self) | {"unchanged": self.unchanged, "deleted": self.deleted}


OnError: TypeAlias = Literal["raise", "collect"]
Vectors: TypeAlias = Literal["auto", "given", "embed"]
"""What a write does with a vector that is made from text. See `HybridSearcher.upsert`."""
Progress: TypeAlias = Callable[[int, WriteResult], object]
"""Called with how many of a write's documents the engine has dealt with, and the result so far."""


@dataclass(frozen=True, slots=True)
class Translation:
    """What a search would send.

    Attributes:
        plan: Where it would be fused, and why.
        requests: The requests that would rank its legs, in the engine's own language.
    """

    plan: Plan
    requests: Sequence[Any]

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"plan": self.plan.to_dict(), "requests": list(self.requests)}


@dataclass(frozen=True, kw_only=True)
class IndexInfo:
    """What a driver knows of one index. A driver subclasses it to keep what its requests need.

    Attributes:
        engine: The engine's name.
        version: The engine's version.
        schema: The index's fields.
        limits: What the index can hold.
    """

    engine: str
    version: str
    schema: Schema
    identity: str = ""
    """Equal for two URLs exactly when they reach the same stored index. Holds no secret."""
    stores: frozenset[str] = frozenset()
    """Where one name can stand for several stored indexes, as an alias does, the `identity` of each."""
    created: str = ""
    """The creation mark: it stays while the index lives, and differs once that is made again. Empty if unknown."""
    lacks: Mapping[Capability, str] = field(default_factory=dict)
    """What this index or its server cannot do, with the reason as a sentence."""
    hidden: frozenset[str] = frozenset()
    """The top-level fields that the index is known to hold and that the caller's `schema=` leaves out."""
    analyzers: Mapping[str, str] = field(default_factory=dict)
    """How each text field is split into terms, by path."""
    term_analyzers: Mapping[str, Analyzer] = field(default_factory=dict, repr=False, compare=False)
    """The text fields that hold this library's terms, as the index was made. The engine analyses the others."""
    limits: Limits = field(default_factory=Limits)
    filterable_text: frozenset[str] = frozenset()
    """Text fields that also keep their exact value, and so can be filtered like a `str`."""
    unreadable: frozenset[str] = frozenset()
    """Fields that can be searched but that the engine cannot return."""
    nested: Mapping[str, Schema] = field(default_factory=dict)
    """For each field that holds a list of objects which the engine indexes one by one, the fields of those objects."""
    schemaless: bool = False
    """Whether documents may hold lists, or whole fields, that `schema` does not show. Never with `schema=`."""
    learns_fields: bool = False
    """Whether a `schemaless` index still lists every top-level field, since its engine adds each as it arrives."""
    unique_ids: bool = True
    """False where the engine could hold several documents under one id."""
    read_only: str | None = None
    """Why documents cannot be written."""
    notes: tuple[str, ...] = ()
    """Where this index falls short of the common meaning, or what was chosen for it."""
    losses: frozenset[str] = frozenset()
    """Those of `notes` which say that something the index holds or does would not reach a copy of it."""


@dataclass(frozen=True, kw_only=True)
class Description(IndexInfo):
    """An index as `describe` and `preview` report it.

    Attributes:
        fusions: The plan that each kind of fusion would get.
    """

    capabilities: frozenset[Capability] = frozenset()
    """What this index can do. `lacks` has every other capability."""
    fusions: Mapping[str, Plan] = field(default_factory=dict)
    engine_check: Callable[[Document], object] | None = field(default=None, compare=False, repr=False)
    """Raises `InvalidInputError` for a document that fits the schema and `limits`, and that a write would reject."""

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {
            "engine": self.engine,
            "version": self.version,
            "schema": self.schema.to_dict(),
            "capabilities": sorted(self.capabilities),
            "lacks": dict(self.lacks),
            "analyzers": dict(self.analyzers),
            "fusions": {name: plan.to_dict() for name, plan in self.fusions.items()},
            "limits": asdict(self.limits),
            "filterable_text": sorted(self.filterable_text),
            "unreadable": sorted(self.unreadable),
            "notes": list(self.notes),
        }


@dataclass(frozen=True, slots=True)
class Mismatch:
    """One query, by position, on which native and local fusion differ. `leg` is set when that leg itself moved."""

    query: int
    blame: Literal["fusion", "leg"]
    detail: str
    leg: str | None = None


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of checking native fusion against local fusion.

    Attributes:
        checked: How many queries ran natively.
        mismatches: The queries whose two results differ.
        skipped: The plan of each query that was not checked, by its place in the list.
    """

    checked: int
    mismatches: Sequence[Mismatch]
    skipped: Mapping[int, Plan]

    @property
    def status(self) -> Literal["passed", "failed", "inconclusive"]:
        """Either "passed" or "failed", or "inconclusive" if nothing ran natively or a leg changed meanwhile."""
        if any(mismatch.blame == "fusion" for mismatch in self.mismatches):
            return "failed"
        return "passed" if self.checked and not self.mismatches else "inconclusive"

    @property
    def ok(self) -> bool:
        """Whether the status is "passed"."""
        return self.status == "passed"

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {
            "ok": self.ok,
            "status": self.status,
            "checked": self.checked,
            "mismatches": [asdict(mismatch) for mismatch in self.mismatches],
            "skipped": [{"query": at, "code": plan.code, "reason": plan.reason} for at, plan in self.skipped.items()],
        }
