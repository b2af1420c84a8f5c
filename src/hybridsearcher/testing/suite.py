"""What a driver's author declares, and the indexes that the tests work on."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from random import Random
from typing import Any, ClassVar, Literal, TypeAlias, cast, get_args

import pytest

from hybridsearcher.capabilities import CAPABILITIES
from hybridsearcher.fusion import RRF, Fusion, ScoreFusion
from hybridsearcher.schema import Document, EngineOptions, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.searcher.asynchronous import AsyncHybridSearcher
from hybridsearcher.testing.blocking import Blocking, background_loop
from hybridsearcher.testing.corpus import Corpus

Interface: TypeAlias = Literal["sync", "async"]

NATIVE_FUSIONS = frozenset({"rrf", "rrf_k", "rrf_weights", "score", "opensearch", "milvus", "elasticsearch"})
LANGUAGES = frozenset({"english", "cjk", "zh", "ja", "ko"})
QUALITIES = frozenset({"lucene_scores"})
"""What no call asks for, so that nothing is refused. Without "lucene_scores", text legs find the reference's documents,
but with the scores of the engine's own BM25."""


class Suite:
    """The base of every part. A subclass gives the fixture `url_for`, and overrides the attributes that it needs."""

    native: ClassVar[Collection[str]] = frozenset()
    """The `NATIVE_FUSIONS` that must run on the engine. Any other may run on either side, with the same result."""
    lacks: ClassVar[Collection[str]] = frozenset()
    """What the engine lacks beyond what its driver declares, such as `LANGUAGES`. The tests expect a refusal."""
    gaps: ClassVar[Mapping[str, str]] = {}
    """Tests that are known to fail, by name, with the reason. One that passes fails the run."""
    engine_options: ClassVar[EngineOptions] = {}
    """Given to every `create`."""
    seed: ClassVar[int] = 0
    rounds: ClassVar[int] = 1
    """Multiplies the number of random filters, queries and strings."""

    def __init_subclass__(cls) -> None:
        tests = [name for name in dir(cls) if name.startswith("test_")]
        for setting, known in (
            ("native", NATIVE_FUSIONS),
            ("lacks", [*CAPABILITIES, *LANGUAGES, *QUALITIES]),
            ("gaps", tests),
        ):
            if unknown := {name.partition("[")[0] for name in getattr(cls, setting)} - set(known):
                raise TypeError(f"{cls.__name__}.{setting} names {sorted(unknown)}; the kit knows {sorted(known)}.")

    @pytest.fixture(scope="class")
    @classmethod
    def indexes(cls, url_for: Callable[[str], str]) -> Iterator[Indexes]:
        """The fixture of the indexes that the tests of one class share.

        Args:
            url_for: Your fixture, which turns an index name into a URL.
        """
        with Indexes(cls, url_for) as indexes:
            yield indexes

    @pytest.fixture(params=get_args(Interface))
    def kit(self, request: pytest.FixtureRequest, indexes: Indexes) -> Iterator[Kit]:
        """The fixture that each test takes, once for the sync searcher and once for the async one.

        Args:
            request: pytest's own fixture.
            indexes: The shared indexes.
        """
        test = request.node.originalname
        if reason := self.gaps.get(request.node.name) or self.gaps.get(test):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
        with Kit(indexes, request.param, test) as kit:
            yield kit


class Indexes(ExitStack):
    """The searchers and indexes that the tests of one class share, since creating an index is slow."""

    def __init__(self, suite: type[Suite], url_for: Callable[[str], str]) -> None:
        super().__init__()
        self.suite = suite
        self.url_of: dict[HybridSearcher, str] = {}
        self._url_for = url_for
        with HybridSearcher(self.new_url()) as searcher:
            declared = searcher.preview(Schema({"body": TextField()}), engine_options=suite.engine_options).lacks
        self.lacks = frozenset({*suite.lacks, *declared})
        self.corpus = Corpus(suite.seed, self.lacks)
        self._loop = self.enter_context(background_loop())
        self._urls: dict[object, str] = {}
        self._searchers: dict[tuple[object, Interface], HybridSearcher] = {}

    def new_url(self) -> str:
        return str(self._url_for(f"kit_{uuid.uuid4().hex[:16]}"))

    def open(
        self, url: str, interface: Interface, owner: ExitStack, *, schema: Schema | None = None, embedder: Any = None
    ) -> HybridSearcher:
        if interface == "sync":
            searcher = HybridSearcher(url, schema=schema, embedder=embedder)
        else:
            searcher = cast(
                HybridSearcher, Blocking(AsyncHybridSearcher(url, schema=schema, embedder=embedder), self._loop)
            )
        self.url_of[searcher] = url
        return owner.enter_context(searcher)

    def shared(
        self, key: object, interface: Interface, schema: Schema, documents: Sequence[Document]
    ) -> HybridSearcher:
        """The index known by `key`, created and filled on first use."""
        if (key, interface) not in self._searchers:
            url = self._urls.get(key) or self.new_url()
            searcher = self.open(url, interface, self)
            if key not in self._urls:
                self.callback(searcher.drop, missing_ok=True)
                searcher.create(schema, engine_options=self.suite.engine_options)
                searcher.upsert(documents)
                if "reopen" not in self.lacks:
                    self._urls[key] = url
            self._searchers[key, interface] = searcher
        return self._searchers[key, interface]


class Kit(ExitStack):
    """What one test uses to reach the engine, through the sync or the async searcher. The fixture `kit` makes it.

    Args:
        indexes: The shared indexes.
        interface: "sync" or "async".
        test: The test's name, which seeds `random`.
    """

    def __init__(self, indexes: Indexes, interface: Interface, test: str) -> None:
        super().__init__()
        self._indexes = indexes
        self._interface = interface
        self.suite = indexes.suite
        self.corpus = indexes.corpus
        self.random = Random(f"{self.suite.seed} {test} {interface}")

    def has(self, capability: str) -> bool:
        """Whether the engine can do something.

        Args:
            capability: Any name that `lacks` may hold.
        """
        return capability not in self._indexes.lacks

    def expects_native(self, fusion: Fusion, weighted: bool = False) -> bool:
        """Whether the suite's `native` says that a fusion must run on the engine.

        Args:
            fusion: The fusion method.
            weighted: Whether the legs have weights.
        """
        if isinstance(fusion, RRF):
            needs = {"rrf": True, "rrf_k": fusion != RRF(), "rrf_weights": weighted}
            return all(name in self.suite.native for name, needed in needs.items() if needed)
        return isinstance(fusion, ScoreFusion) and (fusion.formula or "score") in self.suite.native

    @cached_property
    def docs(self) -> HybridSearcher:
        """The corpus, to read only."""
        return self.index("corpus", self.corpus.schema, self.corpus.documents)

    def index(self, name: str, schema: Schema, documents: Sequence[Document]) -> HybridSearcher:
        """Return an index to read only, which is filled on first use.

        Args:
            name: Every test that gives this name shares the index.
            schema: Its fields.
            documents: Its documents.
        """
        return self._indexes.shared(name, self._interface, schema, documents)

    def empty(self, schema: Schema | None = None) -> HybridSearcher:
        """Return an empty index to write to. Earlier tests may have used it.

        Args:
            schema: Its fields; by default those of the corpus.
        """
        schema = schema or self.corpus.schema
        searcher = self._indexes.shared(schema, self._interface, schema, [])
        searcher.delete(ids_of(searcher.scan(fields=[])))
        return searcher

    def missing(self, embedder: Any = None) -> HybridSearcher:
        """A searcher whose index does not exist. If the test creates it, it is dropped afterwards.

        Args:
            embedder: The searcher's embedder.
        """
        searcher = self._indexes.open(self._indexes.new_url(), self._interface, self, embedder=embedder)
        self.callback(searcher.drop, missing_ok=True)
        return searcher

    def create(self, searcher: HybridSearcher, schema: Schema, *, exist_ok: bool = False) -> None:
        """Create an index with the suite's `engine_options`.

        Args:
            searcher: The searcher of the index.
            schema: Its fields.
            exist_ok: Keep an index that already exists.
        """
        searcher.create(schema, exist_ok=exist_ok, engine_options=self.suite.engine_options)

    def reopened(self, searcher: HybridSearcher, schema: Schema | None = None) -> HybridSearcher:
        """A new searcher on the same index, or the same one where an index lives in its searcher.

        Args:
            searcher: The searcher of the index.
            schema: The new searcher's `schema=`.
        """
        if not self.has("reopen"):
            return searcher
        return self._indexes.open(self._indexes.url_of[searcher], self._interface, self, schema=schema)


def ids_of(documents: Any) -> list[Any]:
    """Sorted, with any repeats kept."""
    return sorted(document["id"] for document in documents)
