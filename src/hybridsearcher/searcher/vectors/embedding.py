"""Making the vectors that the caller left to us, so that each belongs to its document's text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents import DocumentChecker, put_at, remove_at, source_text, value_at
from hybridsearcher.drivers.searches import DenseLeg
from hybridsearcher.drivers.steps import Call, Compute, NextBatch, Steps
from hybridsearcher.errors import EmbeddingError, HybridSearchError, InvalidInputError
from hybridsearcher.limits import Limits
from hybridsearcher.records import Documents, as_mapping, rows_of
from hybridsearcher.schema import DenseField, Document, Id
from hybridsearcher.searcher.searching.binding import BoundQuery
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.embedders import embed_query_texts, embed_texts
from hybridsearcher.searcher.vectors.origins import embedder_for
from hybridsearcher.searcher.vectors.provenance import read_with_other_text
from hybridsearcher.values import as_dense, as_str, wrong_type

# Small enough for a model on a slow processor to finish well inside one timeout.
_TEXTS_A_CALL = 64


def embedded_paths(session: Session, index: Index) -> list[str]:
    """The vectors that this searcher can make from a document's text."""
    return [path for path, field in index.dense.items() if field.is_embedded(session.embedder)]


def embed_queries(session: Session, index: Index, queries: Sequence[BoundQuery]) -> Steps[None]:
    waiting: dict[str, list[tuple[DenseLeg, str]]] = {}
    for bound in queries:
        for leg, text in bound.unembedded:
            waiting.setdefault(leg.path, []).append((leg, text))
    for path, legs in waiting.items():
        texts = list(dict.fromkeys(text for _, text in legs))
        embed = partial(_embed_queries, session, index, path)
        vectors = dict(zip(texts, (yield from _called(embed, texts, "embedding the query")), strict=True))
        for leg, text in legs:
            leg.vector = as_dense("The embedder's vector for the query", vectors[text], index.searchable_dense[path])


def match_vectors_to_text(
    session: Session,
    index: Index,
    paths: Iterable[str],
    documents: Sequence[Document],
    stored: Mapping[Id, Document],
    chosen: Collection[Id] = (),
) -> None:
    """Reuse a stored vector whose text is unchanged, and drop one that belongs to another text.

    The vectors of the `chosen` documents were given without any text, and so on purpose.
    """
    for path in paths:
        field = index.derived[path]
        can_embed = field.is_embedded(session.embedder)
        for document in documents:
            key, given = document["id"], value_at(document, path)
            if (vector := value_at(old := stored.get(key, {}), path)) is None and given is None:
                continue
            text = source_text(document, field)
            reusable = vector is not None and text == source_text(old, field)
            if given is not None:
                if vector is not None and (given == vector).all():
                    outdated = not reusable
                elif (owner := read_with_other_text(index, path, given, text)) is not None:
                    outdated = can_embed or owner == key
                else:  # Another process may have read it before the text last changed.
                    outdated = reusable and can_embed
                if not outdated or key in chosen:
                    continue
                remove_at(document, path)
            if reusable:
                put_at(document, path, vector)


def embed_documents(
    session: Session,
    index: Index,
    fields: Mapping[str, DenseField],
    documents: Sequence[Document],
    failures: list[EmbeddingError],
    *,
    stop: bool,
) -> Steps[dict[Id, str]]:
    """Fill in the missing vectors, and give the reason for each document that cannot have one that it needs.

    The embedder's own failures are added to `failures`. With `stop`, it is not called again after one.
    """
    unusable: dict[Id, str] = {}
    for path, field in fields.items():
        waiting = []
        for document in documents:
            if value_at(document, path) is not None:
                continue
            text = source_text(document, field)
            if text.strip() and field.is_embedded(session.embedder):
                waiting.append((text, document))
            elif field.required:
                unusable[document["id"]] = (
                    f"The text of {path!r} changed and the vector did not. Give the new text's vector, or an embedder."
                    if text.strip()
                    else f"The vector {path!r} is required, and the text to make it from is blank."
                )
        if not waiting:
            continue
        waiting.sort(key=lambda pair: len(pair[0]))  # Texts of like length need little padding.
        embedder = yield Compute(partial(embedder_for, session, index, path))
        for start in range(0, len(waiting), _TEXTS_A_CALL):
            part = waiting[start : start + _TEXTS_A_CALL]
            try:
                if stop and failures:
                    raise failures[-1]
                unusable |= yield from _embed_part(partial(embed_texts, embedder), path, field, part)
            except EmbeddingError as error:
                failures[:] = [error]
                unusable |= {document["id"]: str(error) for _, document in part}
    return unusable


def vectors_of(session: Session, documents: Documents, path: str, index: Index) -> Steps[list[Any]]:
    """What a write of these documents would store in the field, if they brought no vector."""
    field = index.schema.leaf(as_str("The field", path))
    if not isinstance(field, DenseField) or not field.is_embedded(session.embedder):
        raise InvalidInputError(f"{path!r} is not a vector with a source and a model or an embedder.")
    check, texts = DocumentChecker(index.schema, Limits(), partial=True), []
    for at, given in enumerate(rows_of(documents)):
        if (document := as_mapping(given)) is None:
            raise wrong_type("A document", "a dict", given)
        text: Document = {"id": index.schema.id_type(at)}
        for name in field.source or ():
            put_at(text, name, value_at(document, name))
        texts.append(check(text))
    failures: list[EmbeddingError] = []
    yield from embed_documents(session, index, {path: field}, texts, failures, stop=True)
    if failures:
        raise failures[0]
    return [value_at(text, path) for text in texts]


def _embed_part(
    embed: Callable[[list[str]], Any], path: str, field: DenseField, part: Sequence[tuple[str, Document]]
) -> Steps[dict[Id, str]]:
    yield NextBatch()
    vectors = yield from _called(embed, [text for text, _ in part], "embedding documents")
    unusable = {}
    for (_, document), vector in zip(part, vectors, strict=True):
        try:
            put_at(document, path, as_dense(f"The embedder's vector for {path!r}", vector, field))
        except InvalidInputError as error:
            unusable[document["id"]] = str(error)
    return unusable


def _called(embed: Callable[[list[str]], Any], texts: list[str], purpose: str) -> Steps[Any]:
    try:
        vectors = yield Call(partial(embed, texts), purpose)
    except HybridSearchError:
        raise
    except Exception as error:
        raise EmbeddingError(f"The embedder failed with {type(error).__name__}: {str(error)[:300]}") from error
    if not hasattr(vectors, "__len__") or len(vectors) != len(texts):
        raise InvalidInputError(f"The embedder must return one vector for each of the {len(texts)} texts.")
    return vectors


def _embed_queries(session: Session, index: Index, path: str, texts: list[str]) -> Any:
    return embed_query_texts(embedder_for(session, index, path), texts)
