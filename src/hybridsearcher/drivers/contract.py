"""What a driver provides. It receives validated values and holds no fusion, retry or paging policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from hybridsearcher.capabilities import BASIC_CAPABILITIES, CAPABILITIES, Capability
from hybridsearcher.documents import ONLY_IDS, Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.dsl import DslRequest
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal, TextLeg
from hybridsearcher.drivers.steps import NextBatch, Steps, done
from hybridsearcher.drivers.summaries import MatchingLeg, MatchPage, Summary, SummaryRequest
from hybridsearcher.errors import HybridSearchError, UnsupportedError
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import Hits, IndexInfo, Snippet
from hybridsearcher.schema import Document, Id, Schema, Tree
from hybridsearcher.url import Url

IndexT = TypeVar("IndexT", bound=IndexInfo)


class Transport(Protocol):
    """Sends requests, from many threads at once, and makes no decisions and no retries.

    `send` returns within `timeout` seconds and raises only this library's errors. Where the same request may succeed
    shortly it raises `EngineUnavailableError(transient=True)`, and the runner retries a repeatable request.
    With `throttled=True`, which says that nothing was done, a write keeps trying until its deadline.
    """

    def send(self, request: Any, timeout: float) -> Any:
        """Send one request, and return its reply.

        Args:
            request: One of the driver's own requests.
            timeout: The seconds that are left.
        """

    def close(self) -> None:
        """Release the connections."""


class AsyncTransport(Protocol):
    """The same on an event loop. `send` is cancelled at the deadline, and then leaves no busy connection behind."""

    async def send(self, request: Any, timeout: float) -> Any:
        """See `Transport.send`."""

    async def close(self) -> None:
        """See `Transport.close`."""


@dataclass(frozen=True, slots=True)
class Target:
    """Which index a driver serves.

    Attributes:
        url: The parsed URL.
    """

    url: Url
    client: Any = field(default=None, repr=False)
    """The caller's own vendor client: used as it is, and never closed."""
    id_field: str | None = None
    """The field to present as "id", from the argument or the URL."""
    schema: Schema | None = None
    """The caller's `schema=`. See `drivers.declared.reconcile`."""


@dataclass(slots=True)
class WriteReply:
    """The documents of a batch that were not stored.

    Attributes:
        rejected: The reason for each refused document, by id.
        busy_reason: What the engine said of those in `busy`.
    """

    rejected: dict[Id, str] = field(default_factory=dict)
    busy: list[Id] = field(default_factory=list)
    """Turned away for load; the searcher sends these again."""
    busy_reason: str = "no reason given"
    absent: list[Id] = field(default_factory=list)
    """For `update`: no such document exists, or it does not pass the filter."""
    stale: list[Id] = field(default_factory=list)
    """For `update`: `Change.expects` did not hold, or another writer came first; the searcher starts these again."""
    outside: list[Id] = field(default_factory=list)
    """For `write_within`: the id is that of a document which does not pass the filter."""


@dataclass(slots=True)
class Page:
    """Part of a scan.

    Attributes:
        documents: The next documents.
        positions: For each document, a value that resumes the scan after it. It is JSON-safe, and is not None.
    """

    documents: list[Document]
    positions: Sequence[Any]
    more: bool
    """When true, there is at least one document."""


class IndexChangedError(HybridSearchError):
    """The index is no longer the one that `inspect` described. The searcher inspects it again and starts over."""


class Driver(ABC, Generic[IndexT]):
    """Builds one engine's requests and reads its replies.

    `connect`, `inspect`, `search` and `get` make a read-only driver. The constructor checks the URL and does no I/O.
    One driver serves many threads. Any operation on a missing index raises `IndexNotFoundError`.

    Documents go in as `DocumentChecker` leaves them, and come back as written: a missing field stays missing, None
    stays None, datetimes are in UTC, sparse keys are ints, and a dense vector is a list or an array. Each has its "id".

    Args:
        target: The index to serve.
    """

    engine: ClassVar[str]
    """The name in `engine_options` and in `describe()`."""
    capabilities: ClassVar[frozenset[Capability]] = BASIC_CAPABILITIES
    """All that the engine can do. `IndexInfo.lacks` takes away what one index or server cannot."""
    url_options: ClassVar[frozenset[str]] = frozenset()
    several_hosts: ClassVar[bool] = False
    """Whether the URL may list hosts with commas, which are then in `url.hosts`."""
    index_lifetime: ClassVar[float] = 30.0
    """Seconds for which the result of `inspect` is trusted."""
    batch_documents: ClassVar[int] = 1_000
    batch_bytes: ClassVar[int] = 4 * 2**20
    """A write batch ends at either size. The bytes are an estimate of the raw values, at four for each float."""
    writes_in_flight: ClassVar[int] = 2
    """How many batches may be on their way at once. They never share an id."""
    tie_tolerance: ClassVar[float] = 4e-7
    """Natively fused scores this close, relatively, are one tie. The default suits float32 arithmetic."""
    fuses_ties_by_id: ClassVar[bool] = True
    """Whether native fusion ranks a leg's equal scores by id. If not, the searcher fuses legs that have some."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if unknown := cls.capabilities - CAPABILITIES.keys():
            raise TypeError(f"{cls.__name__}.capabilities names {sorted(unknown)}, which are not in CAPABILITIES.")

    def __init__(self, target: Target) -> None:
        if target.url.other_hosts and not self.several_hosts:
            raise UnsupportedError(f"The {self.engine} driver takes one host. Put a load balancer in front of several.")
        self.target = target

    @abstractmethod
    def connect(self) -> Transport:
        """Import the vendor's client and set it up. Called on first use and after a fork. Leave I/O to `send`."""

    def connect_async(self) -> AsyncTransport | None:
        """Called off the event loop. With None, the async searcher uses `connect` on worker threads."""
        return None

    @abstractmethod
    def inspect(self) -> Steps[IndexT]:
        """Describe the index, changing nothing in it."""

    @abstractmethod
    def search(self, index: IndexT, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        """Each leg's ids and higher-is-better scores, best first and at most its window long.

        The legs may come from many queries. `translate` shows the requests made before the first reply is needed.

        Args:
            index: What `inspect` found.
            legs: The legs to run.
        """

    @abstractmethod
    def get(self, index: IndexT, ids: Sequence[Id], fields: Projection, where: Filter | None) -> Steps[list[Document]]:
        """Read those of the documents that exist and pass the filter, in any order.

        Args:
            index: What `inspect` found.
            ids: Up to 1,000 distinct ids.
            fields: The fields that each document must have; it may have more.
            where: The filter, or None for all documents.
        """

    def prepare(self, index: IndexT, legs: Sequence[EngineLeg]) -> Steps[None]:
        """Read what `search` would have to read before it can build its requests. `translate` runs this for real.

        Args:
            index: What `inspect` found.
            legs: The legs to run.
        """
        return done(None)

    def notes(self, index: IndexT, legs: Sequence[EngineLeg]) -> Sequence[str]:
        """Where the engine can only come near to what these legs ask, for `plan.notes`.

        Args:
            index: What `inspect` found.
            legs: The legs to run.
        """
        return ()

    def cuts_ties_by_id(self, index: IndexT, leg: EngineLeg) -> bool:
        """Whether `search` keeps the smallest ids of a tie that the window cuts. If not, the searcher reads past it.

        Args:
            index: What `inspect` found.
            leg: The leg to run.
        """
        return True

    def widen(self, index: IndexT, leg: DenseLeg) -> DenseLeg | None:
        """The most thorough form of a leg whose approximate search can come back short; None for any other leg.

        The searcher runs that in its place when `count_findable` shows that the leg missed documents.

        Args:
            index: What `inspect` found.
            leg: The leg as it would first be run.
        """
        return None

    def count_findable(self, index: IndexT, legs: Sequence[DenseLeg]) -> Steps[list[int]]:
        """How many documents each leg could find. Counting may stop at the leg's window.

        Args:
            index: What `inspect` found.
            legs: The dense legs that came back short.
        """
        raise self._lacks("count what a leg could find")

    def refuse_fusion(self, index: IndexT, search: NativeSearch) -> Refusal | None:
        """Why the engine's fusion of this search would not equal local fusion of its legs, or None if it would.

        Args:
            index: What `inspect` found.
            search: The legs and their fusion.
        """
        return Refusal("no_native_fusion", f"The {self.engine} engine has no fusion of its own.")

    def fuses_slowly(self, index: IndexT, search: NativeSearch) -> str | None:
        """Why fusing on the client is measurably quicker, where the engine's fusion is exact. Only `auto` asks.

        Args:
            index: What `inspect` found.
            search: The legs and their fusion.
        """
        return None

    def fusion_cap(self, index: IndexT, search: NativeSearch) -> int:
        """The most fused hits that the engine can return, if that is fewer than the legs can find.

        Args:
            index: What `inspect` found.
            search: The legs and their fusion.
        """
        return search.longest

    def search_fused(self, index: IndexT, searches: Sequence[NativeSearch]) -> Steps[Sequence[Ranked | Refusal]]:
        """Each search's first `size` fused hits, up to `fusion_cap`, with scores as the local fuser defines them.

        The searcher orders ties and cuts the page. A `Refusal` in a list's place sends that one search to the client.

        Args:
            index: What `inspect` found.
            searches: The searches that `refuse_fusion` accepted.
        """
        raise self._lacks("fuse")

    def scan_matches(self, index: IndexT, leg: MatchingLeg, fields: Projection, position: Any) -> Steps[MatchPage]:
        """Return the next page of a leg's matches, each once and in any order.

        With `scan` and `get`, this lets the searcher work out any total, facet or sorted page. The capability "matches"
        needs it, unless `summarize` does all.

        Args:
            index: What `inspect` found.
            leg: A text or sparse leg. Its window does not apply.
            fields: The fields that each document must have; it may have more.
            position: None at the start, and then that of the last page. It never leaves the process.
        """
        raise self._lacks("find every match of a leg")

    def summarize(self, index: IndexT, requests: Sequence[SummaryRequest]) -> Steps[Sequence[Summary | None]]:
        """Work out totals, facets and sorted pages on the engine, in as few requests as it can.

        None in a summary's place leaves that request to the searcher. Give it wherever the engine would not be exact.

        Args:
            index: What `inspect` found.
            requests: What to work out for each search.
        """
        return done([None] * len(requests))

    def highlight(
        self, index: IndexT, legs: Sequence[TextLeg], ids: Sequence[Id], paths: Sequence[str], where: Filter | None
    ) -> Steps[Mapping[Id, Mapping[str, Sequence[Snippet]]]]:
        """Return snippets, by id and then by path, for fields that the engine's own analyser indexes.

        This is the capability "engine_highlights". A document or field with no matching word may be left out.

        Args:
            index: What `inspect` found.
            legs: The text legs whose words to mark.
            ids: The documents of the page.
            paths: The fields to highlight.
            where: The filter, or None for all documents.
        """
        raise self._lacks("highlight")

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        """What `create` would make, writing nothing. Raises what `create` would raise for this schema.

        Args:
            schema: The fields of the index.
            options: This engine's entry of `engine_options`.
        """
        raise self._lacks("create an index")

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        """Make the whole index or nothing. False if it already exists.

        Args:
            schema: The fields of the index.
            options: This engine's entry of `engine_options`.
        """
        raise self._lacks("create an index")

    def upgrade(self, index: IndexT) -> Steps[bool]:
        """Bring an index that an older release made to the current format, in place. False if it already has that.

        The index stays whole and searchable if this is killed, and running it again finishes the work. Yield
        `NextBatch` between batches.

        Args:
            index: What `inspect` found.
        """
        raise self._lacks("upgrade an index")

    def drop(self) -> Steps[None]:
        """Remove the index and its documents."""
        raise self._lacks("drop an index")

    def write(self, index: IndexT, documents: Sequence[Document]) -> Steps[WriteReply]:
        """Durably replace whole documents, whose ids are distinct. This must never create the index.

        After `RequestTooLargeError` the searcher sends the documents again, in two halves.

        Args:
            index: What `inspect` found.
            documents: One batch of checked documents.
        """
        raise self._lacks("write")

    def write_within(self, index: IndexT, documents: Sequence[Document], where: Filter) -> Steps[WriteReply]:
        """As `write`, but each only if its id is free or the stored document passes the filter at that moment.

        It needs the capability "scoped_writes". Put a document that lost a race in `busy`.

        Args:
            index: What `inspect` found.
            documents: One batch of checked documents.
            where: The filter that a stored document must pass to be replaced.
        """
        raise self._lacks("make a write depend on a filter")

    def write_replacing(
        self, index: IndexT, documents: Sequence[Document], scope: Filter | None, gone: Sequence[Id], within: Filter
    ) -> Steps[WriteReply]:
        """The last write of a `replace`: as `write`, or with a scope as `write_within`.

        An engine with transactions also deletes those of `gone` that pass `within`, in the same transaction and only
        if it stores every document. The searcher deletes them afterwards in any case.

        Args:
            index: What `inspect` found.
            documents: The last batch of checked documents.
            scope: The filter of a scoped view, or None.
            gone: The ids of the old documents that are to be deleted.
            within: The filter that those must still pass.
        """
        return self.write(index, documents) if scope is None else self.write_within(index, documents, scope)

    def update(self, index: IndexT, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        """Apply each change as `merged` does, atomically, so that no other process's write is undone.

        The ids are distinct. A change applies only to a document that exists, passes the filter and has what it
        `expects`, all at that moment. `where` is None unless the driver has the capability "scoped_writes".

        Args:
            index: What `inspect` found.
            changes: One batch of changes.
            where: The filter, or None for all documents.
        """
        raise self._lacks("update")

    def add_fields(self, index: IndexT, fields: Mapping[str, Any]) -> Steps[None]:
        """Make the stored schema `stored.extended(fields)`, keeping any field that another process has just added.

        Existing documents have null there. A searcher with the older description must get right results, or
        `IndexChangedError`, and must never erase a new field by an update.

        Args:
            index: What `inspect` found.
            fields: The new top-level fields, with their types.
        """
        raise self._lacks("add fields")

    def row_check(self, index: IndexT) -> Callable[[Document], object] | None:
        """Where `write` rejects documents by rules of its own, a function that raises for them and does no I/O.

        Args:
            index: What `inspect` found.
        """
        return None

    def delete(self, index: IndexT, ids: Sequence[Id]) -> Steps[None]:
        """Delete documents by id. Absent ones are no error.

        Args:
            index: What `inspect` found.
            ids: Up to 1,000 distinct ids.
        """
        raise self._lacks("delete")

    def delete_where(self, index: IndexT, where: Filter) -> Steps[None]:
        """Delete the documents that pass a filter. The default scans for their ids, and deletes those.

        Args:
            index: What `inspect` found.
            where: The filter.
        """
        position = None
        while True:
            page = yield from self.scan(index, where, ONLY_IDS, position)
            if page.documents:
                position = page.positions[-1]
                yield from self.delete(index, [document["id"] for document in page.documents])
            if not page.more:
                return
            yield NextBatch()

    def refresh(self, index: IndexT) -> Steps[None]:
        """Make the acknowledged writes and deletes visible to the next search.

        Args:
            index: What `inspect` found.
        """
        return done(None)

    def optimize(self, index: IndexT) -> Steps[None]:
        """Make searches as fast as the engine can, as by merging segments, and return when that is done.

        It follows a `refresh`. The index must take searches and writes meanwhile and afterwards, with no lasting cost.
        Yield `NextBatch` while waiting, since the work may take far longer than one timeout.

        Args:
            index: What `inspect` found.
        """
        return done(None)

    def count(self, index: IndexT, where: Filter | None) -> Steps[int]:
        """Count the documents that pass a filter.

        Args:
            index: What `inspect` found.
            where: The filter, or None for all documents.
        """
        raise self._lacks("count")

    def scan(self, index: IndexT, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        """Return the next page of the documents that pass a filter.

        Args:
            index: What `inspect` found.
            where: The filter, or None for all documents.
            fields: The fields that each document must have; it may have more.
            position: None at the start, and then one of a page's. It may come from another process, or be forged.
        """
        raise self._lacks("scan")

    def change_mark(self, index: IndexT) -> Steps[Any]:
        """Return a position from which `scan` gives what is written later. This is the capability "changes".

        It is None if the login may not ask for one.

        Args:
            index: What `inspect` found.
        """
        raise self._lacks("list changes")

    def search_dsl(self, index: IndexT, requests: Sequence[DslRequest]) -> Steps[list[Hits | HybridSearchError]]:
        """Run request bodies, and return each one's hits or its own error. This is the capability "dsl".

        Args:
            index: What `inspect` found.
            requests: The bodies, each with its URL parameters.
        """
        raise self._lacks("run request bodies")

    def resolve_dsl(self, index: IndexT, requests: Sequence[DslRequest]) -> Steps[list[DslRequest]]:
        """Write into each request what it names that this cluster stores. This is part of the capability "dsl".

        Args:
            index: What `inspect` found.
            requests: The bodies, each with its URL parameters.
        """
        return done(list(requests))

    def verbatim(self, filtered: Tree) -> Any:
        """Return a driver of the same index that makes a faithful copy. This is the capability "verbatim".

        Args:
            filtered: The fields that the copy's filter may test.
        """
        raise self._lacks("make a faithful copy")

    def _lacks(self, ability: str) -> UnsupportedError:
        return UnsupportedError(f"The {self.engine} driver cannot {ability}.")
