"""The shapes that `embedder=` takes, and calling each of them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.searcher.running.runner import SCHEDULE

_QUERIES_AT_ONCE = 16


class Embedder(Protocol):
    """Anything that turns text into vectors, such as a LangChain `Embeddings`."""

    def embed_documents(self, texts: list[str], /) -> Any:
        """Return one vector for each text.

        Args:
            texts: The documents' texts, none of them blank.
        """

    def embed_query(self, text: str, /) -> Any:
        """Return the vector of a query.

        Args:
            text: The query's text.
        """


AnyEmbedder: TypeAlias = Embedder | Callable[[list[str]], Any]
"""Also a function from a list of texts to their vectors, which then serves for queries too."""


def check_embedder(embedder: object) -> None:
    methods = [any(hasattr(embedder, a + name) for a in ("", "a")) for name in ("embed_documents", "embed_query")]
    if embedder is not None and not (all(methods) or (callable(embedder) and not any(methods))):
        raise InvalidInputError(
            "An embedder is a function from a list of texts to their vectors, or has embed_documents and embed_query "
            "methods. Name a model with DenseField(model=...)."
        )


def embed_texts(embedder: Any, texts: list[str]) -> Any:
    """The documents' vectors, or an awaitable of them."""
    return (_method(embedder, "embed_documents") or embedder)(texts)


def embed_query_texts(embedder: Any, texts: list[str]) -> Any:
    """The queries' vectors, or an awaitable of them, in as few calls as the embedder allows."""
    if together := _method(embedder, "embed_queries"):
        return together(texts)
    # Many models embed a query unlike a document, so `embed_documents` cannot stand in.
    if (single := _method(embedder, "embed_query")) is None:
        return embedder(texts)
    if not isinstance(first := single(texts[0]), Awaitable):
        return [first, *map(single, texts[1:])]
    if SCHEDULE.get() is None:
        return first  # The blocking searcher refuses it.
    return _gathered(first, single, texts[1:])


async def _gathered(first: Awaitable[Any], single: Callable[[str], Awaitable[Any]], texts: list[str]) -> list[Any]:
    import asyncio

    vectors = await asyncio.gather(first, *map(single, texts[: _QUERIES_AT_ONCE - 1]))
    for start in range(len(vectors) - 1, len(texts), _QUERIES_AT_ONCE):
        vectors += await asyncio.gather(*map(single, texts[start : start + _QUERIES_AT_ONCE]))
    return vectors


def _method(embedder: Any, name: str) -> Callable[[Any], Any] | None:
    """The async searcher prefers the async twin, such as `aembed_query`."""
    names = (name, f"a{name}") if SCHEDULE.get() is None else (f"a{name}", name)
    return getattr(embedder, names[0], None) or getattr(embedder, names[1], None)
