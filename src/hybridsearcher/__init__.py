"""One hybrid-search API over many engines: change the URL and the same code runs, or says exactly why not."""

from typing import TYPE_CHECKING

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EmbeddingError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidDocumentError,
    InvalidInputError,
    UnsupportedError,
    UntranslatableError,
    WriteError,
)
from hybridsearcher.filters import F, Filter
from hybridsearcher.fusion import RRF, Condorcet, Fusion, Ranked, ScoreFusion, fuse
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.facets import Facet
from hybridsearcher.query.legs import Dense, Leg, Order, Ranking, Sparse, Text
from hybridsearcher.results import (
    Description,
    Hit,
    Hits,
    Plan,
    ReplaceResult,
    Snippet,
    Translation,
    Verification,
    WriteResult,
)
from hybridsearcher.schema import DenseField, OpaqueField, ScalarField, Schema, SparseField, TextField
from hybridsearcher.searcher import Embedder, HybridSearcher

if TYPE_CHECKING:
    from hybridsearcher.searcher.asynchronous import AsyncHybridSearcher
else:

    def __getattr__(name: str) -> object:
        # asyncio alone would add a third to the import time of every program that does not use it.
        if name != "AsyncHybridSearcher":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hybridsearcher.searcher.asynchronous import AsyncHybridSearcher

        return AsyncHybridSearcher


__all__ = [
    "RRF",
    "AsyncHybridSearcher",
    "AuthError",
    "Condorcet",
    "DeadlineError",
    "Dense",
    "DenseField",
    "Description",
    "Embedder",
    "EmbeddingError",
    "EngineUnavailableError",
    "F",
    "Facet",
    "Filter",
    "Fusion",
    "Hit",
    "Hits",
    "HybridSearchError",
    "HybridSearcher",
    "IndexNotFoundError",
    "InvalidDocumentError",
    "InvalidInputError",
    "Leg",
    "OpaqueField",
    "Order",
    "Plan",
    "Query",
    "Ranked",
    "Ranking",
    "ReplaceResult",
    "ScalarField",
    "Schema",
    "ScoreFusion",
    "Snippet",
    "Sparse",
    "SparseField",
    "Text",
    "TextField",
    "Token",
    "Translation",
    "UnsupportedError",
    "UntranslatableError",
    "Verification",
    "WriteError",
    "WriteResult",
    "fuse",
]
