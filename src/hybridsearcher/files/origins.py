"""Keeping a file's vectors out of a field whose model did not make them."""

from __future__ import annotations

from itertools import islice

from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.files.layout import Layout
from hybridsearcher.files.values import read_string
from hybridsearcher.models import load_embedder
from hybridsearcher.models.agreement import SAMPLE, agreement
from hybridsearcher.schema import DenseField, Schema

# Low enough for the same model on a text that was cut or prompted in another way.
_LEAST_AGREEMENT = 0.75


def check_origins(layout: Layout, schema: Schema) -> None:
    """Queries are embedded by the field's model, so another model's vectors would give meaningless hits."""
    for path, field in schema.of_type(DenseField).items():
        if not (field.model and field.source and path in layout.columns and layout.columns[path].filled):
            continue
        rows = (
            (value_at(each, path), [read_string(text) for name in field.source if (text := value_at(each, name))])
            for each in layout.documents()
        )
        usable = ((vector, {" ".join(texts), *texts}) for vector, texts in rows if vector is not None and texts)
        embedder = load_embedder(field.model, **field.model_settings)
        cosine = agreement(embedder, [(vector, list(texts)) for vector, texts in islice(usable, SAMPLE)])
        if cosine < _LEAST_AGREEMENT:
            raise InvalidInputError(
                f"The vectors in {path} are not what {field.model} makes of {' + '.join(field.source)} (their cosine "
                f"is {cosine:.2f}). Add --skip {path} to embed the text afresh, or load an index with no model."
            )
