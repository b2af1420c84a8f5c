"""Whether an index would take a document, found out without writing it."""

from __future__ import annotations

import numpy as np

from hybridsearcher.documents import DocumentChecker, put_at, source_text, value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document


class Trial:
    """`embedder` is that of the searcher that would write."""

    def __init__(self, index: Description, embedder: object) -> None:
        self._dense = dense = index.schema.of_type(DenseField)
        self._placeholders = {
            path: np.ones(field.dim, np.float32) for path, field in dense.items() if field.is_embedded(embedder)
        }
        self._check = DocumentChecker(
            index.schema, index.limits, list(self._placeholders), text_lists="text_lists" in index.capabilities
        )
        self._engine_check = index.engine_check

    def refusal(self, document: Document) -> str | None:
        try:
            checked = self._check(document)
            for path, placeholder in self._placeholders.items():
                if value_at(checked, path) is not None:
                    continue
                if source_text(checked, self._dense[path]).strip():
                    put_at(checked, path, placeholder)
                elif self._dense[path].required:
                    return f"The vector {path!r} is required, and the text to make it from is blank."
            if self._engine_check is not None:
                self._engine_check(checked)
        except InvalidInputError as error:
            return str(error)
        return None
