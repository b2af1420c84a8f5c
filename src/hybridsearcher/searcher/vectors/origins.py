"""Recording where an index's vectors come from, and choosing an embedder that matches them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from hybridsearcher.drivers.steps import Compute, NextBatch, Steps
from hybridsearcher.errors import HybridSearchError, InvalidInputError
from hybridsearcher.models import OnnxEmbedder, load_embedder, stable_name
from hybridsearcher.models.folder import ModelFolder
from hybridsearcher.schema import DenseField, Field, Schema, same_model
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.embedders import AnyEmbedder


def with_origins(session: Session, schema: Schema) -> Steps[Schema]:
    """The schema as `create` stores it: each derived vector states its model, prompts and length."""
    if not any(field.origin for field in schema.of_type(DenseField).values()):
        return schema
    recorded: Schema = yield Compute(partial(schema.with_leaves, partial(_recorded, session.embedder)))
    yield NextBatch()  # A download may have used up the time.
    return recorded


def _recorded(embedder: AnyEmbedder | None, path: str, field: Field) -> Field:
    if not isinstance(field, DenseField) or field.origin is None:
        return field
    # A folder's path must not depend on the working directory.
    field = replace(field, model=field.model and stable_name(field.model))
    if field.base_model is not None:  # It comes from an existing index, and stays as it is.
        return field
    if isinstance(embedder, OnnxEmbedder) and _is_served_by(embedder, field):
        return replace(field, model=field.model or embedder.name, **_set_for(embedder, path, field).settings)
    if field.model and (embedder is None or isinstance(embedder, OnnxEmbedder)):
        # The name may be that of a hosted model, whose embedder comes later. Its settings are then not ours to know.
        with suppress(HybridSearchError):
            return replace(field, **ModelFolder(field.model, None).embedding_settings() | field.model_settings)
    return field


def embedder_for(session: Session, index: Index, path: str) -> AnyEmbedder:
    """What embeds text for this field. It may load a model."""
    field, given = index.searchable_dense[path], session.embedder
    if isinstance(given, OnnxEmbedder):
        if _is_served_by(given, field):
            return _set_for(given, path, field)
        if not any(_is_served_by(given, other) for other in index.searchable_dense.values()):
            raise InvalidInputError(
                f"The vectors in {path!r} come from the model {field.model}, and the embedder runs {given.name}. "
                "Leave the embedder out, or copy to a new index to change the model."
            )
    elif given is not None:
        return given
    if field.model is None:
        raise InvalidInputError(f"Text cannot be embedded for {path!r}: it has no model, and there is no embedder.")
    return load_embedder(field.model, **field.model_settings)


def _is_served_by(embedder: OnnxEmbedder, field: DenseField) -> bool:
    return field.model is None or same_model(field.model, embedder.name)


def _set_for(embedder: OnnxEmbedder, path: str, field: DenseField) -> OnnxEmbedder:
    for name, recorded in field.model_settings.items():
        if (chosen := embedder.chosen.get(name, recorded)) != recorded:
            raise InvalidInputError(
                f"The vectors in {path!r} have {name}={recorded!r}, and the embedder has {chosen!r}. Leave that out of "
                "the embedder, or copy to a new index to change it."
            )
    return embedder.configured(**field.model_settings)
