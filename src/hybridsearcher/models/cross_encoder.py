"""A cross-encoder as a scorer for the `rerank` hook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.models.folder import ModelFolder, ModelName

if TYPE_CHECKING:
    from hybridsearcher.models.network import Floats, Mask


class HasFields(Protocol):
    @property
    def fields(self) -> Mapping[str, Any]: ...


class CrossEncoder:
    """A scorer for the `rerank` argument of `search`, which reads the query and each hit's text together.

    Args:
        name_or_folder: A Hugging Face name, or a folder with ONNX weights.
        fields: The fields, or dotted paths, that make a hit's text, joined by spaces. By default, all its top-level
            strings. The search must return them.
        threads: How many threads the model may use.
    """

    def __init__(
        self, name_or_folder: ModelName, fields: Sequence[str] | None = None, *, threads: int | None = None
    ) -> None:
        from hybridsearcher.models.network import Network

        folder = ModelFolder(name_or_folder)
        self.name = folder.name
        self.fields = [fields] if isinstance(fields, str) else fields
        self._max_tokens = folder.max_tokens()
        self._network = Network(folder, threads)
        self._score([("", "")])  # A model of the wrong kind fails here, not in the first search.

    def __repr__(self) -> str:
        return f"CrossEncoder({self.name!r}, fields={self.fields!r})"

    def __call__(self, query_text: str, hits: Sequence[HasFields]) -> list[float]:
        """Return a score for each hit; higher is better.

        Args:
            query_text: The query.
            hits: The hits to score.
        """
        if not hits:
            return []
        texts = [self._text(hit.fields) for hit in hits]
        if not any(texts):
            raise InvalidInputError(
                f"No hit has text in {shown(self.fields) if self.fields else 'its fields'} to rerank by. "
                "Check the names, and that the search's `fields` returns them."
            )
        return self._score([(query_text, text) for text in texts])

    def _text(self, fields: Mapping[str, Any]) -> str:
        values = [value_at(fields, path) for path in self.fields] if self.fields else fields.values()
        return " ".join(value for value in values if value and isinstance(value, str))

    def _score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        scores: list[float] = self._network.run(
            pairs, self._network.outputs[0], self._relevance, self._max_tokens
        ).tolist()
        return scores

    def _relevance(self, logits: Floats, mask: Mask) -> Floats:
        if logits.ndim != 2 or logits.shape[1] > 2:
            raise InvalidInputError(f"The model {self.name} is not a cross-encoder: it gives no relevance score.")
        # Of two classes the second means "relevant", and the difference is its log odds.
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits[:, 0]
