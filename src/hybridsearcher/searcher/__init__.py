"""The searcher. Each operation is written once, as steps; `sync` and `asynchronous` are the shells that run them."""

from hybridsearcher.searcher.operations import AnySearcher
from hybridsearcher.searcher.session import Embedder
from hybridsearcher.searcher.sync import HybridSearcher, Scan

__all__ = ["AnySearcher", "Embedder", "HybridSearcher", "Scan"]
