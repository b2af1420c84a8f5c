"""The searcher. Each operation is written once, as steps; `sync` and `asynchronous` are the shells that run them."""

from hybridsearcher.drivers.dsl import DslRequest, GivenRequest
from hybridsearcher.searcher.operations import AnySearcher
from hybridsearcher.searcher.sync import HybridSearcher, Scan
from hybridsearcher.searcher.vectors.embedders import AnyEmbedder, Embedder
from hybridsearcher.searcher.verbatim import verbatim_obstacle, verbatim_view, verbatim_views

__all__ = [
    "AnyEmbedder",
    "AnySearcher",
    "DslRequest",
    "Embedder",
    "GivenRequest",
    "HybridSearcher",
    "Scan",
    "verbatim_obstacle",
    "verbatim_view",
    "verbatim_views",
]
