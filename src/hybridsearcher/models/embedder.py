"""Text embeddings that follow the model's own pooling, length, prompts and normalisation."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.models.folder import ModelFolder, ModelName, stable_name
from hybridsearcher.schema import MODEL_SETTINGS, Precision, check_precision

if TYPE_CHECKING:
    from hybridsearcher.models.network import Floats, Mask, Network

# Named as in the pooling file of sentence-transformers. Padding is always on the right.
_POOLINGS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "cls_token": lambda tokens, mask: tokens[:, 0],
    "max_tokens": lambda tokens, mask: tokens.max(axis=1, where=mask[..., None] > 0, initial=float("-inf")),
    "mean_tokens": lambda tokens, mask: tokens.mean(axis=1, where=mask[..., None] > 0),
    "lasttoken": lambda tokens, mask: tokens[range(len(tokens)), mask.sum(axis=1) - 1],
}
_SHORT_POOLING_NAMES = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}
_WHOLE_TEXT_OUTPUT = "sentence_embedding"


class OnnxEmbedder:
    """An embedder for one model. `load_embedder` shares one; make your own to change a setting.

    An index records the settings when it is created, and they apply there wherever one is left out here.

    Args:
        name_or_folder: A Hugging Face name, or a folder with ONNX weights.
        query_prompt: Put before each query. By default, the model's own.
        document_prompt: Put before each document. By default, the model's own.
        max_tokens: How much of a text is read. By default, the model's own length.
        base_model: Whose settings stand in for those that an export leaves out. By default, the model that it was
            exported from; "" for none.
        precision: "float32", the default, or "int8", which is faster and gives slightly different vectors.
        threads: How many the model may use. By default, one for each core.
    """

    def __init__(
        self,
        name_or_folder: ModelName,
        *,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        max_tokens: int | None = None,
        base_model: str | None = None,
        precision: Precision | None = None,
        threads: int | None = None,
    ) -> None:
        check_precision(precision)
        given = dict(
            zip(MODEL_SETTINGS, (query_prompt, document_prompt, max_tokens, base_model, precision), strict=True)
        )
        self.chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        folder = ModelFolder(name_or_folder, base_model)
        self.name = folder.name
        self._threads = threads
        self._networks: dict[str, Network] = {}
        self._variants: dict[tuple[Any, ...], OnnxEmbedder] = {}
        self._configure(folder, self.chosen)
        self.dim = len(self.embed_query("size"))
        if self.dim == 1:
            raise InvalidInputError(f"The model {self.name} gives one score, not an embedding. Is it a cross-encoder?")

    def configured(self, **settings: Any) -> OnnxEmbedder:
        """Return an embedder with other settings, which shares what this one has loaded.

        Args:
            **settings: Named as the constructor names them.
        """
        if settings.items() <= self.settings.items():
            return self
        if (key := tuple(settings.items())) not in self._variants:
            variant, chosen = copy.copy(self), self.chosen | settings
            variant._configure(ModelFolder(self.name, settings.get("base_model", self.settings["base_model"])), chosen)
            self._variants[key] = variant
        return self._variants[key]

    def _configure(self, folder: ModelFolder, chosen: dict[str, Any]) -> None:
        from hybridsearcher.models.network import Network

        self.settings: dict[str, Any] = folder.embedding_settings() | chosen | {"base_model": folder.base_model}
        if (precision := self.settings["precision"]) not in self._networks:
            self._networks[precision] = Network(folder, self._threads, precision)
        self._network = self._networks[precision]
        steps = {step["type"].rpartition(".")[2]: step["path"] for step in folder.settings("modules.json")}
        self._normalise = "Normalize" in steps or not steps
        if _WHOLE_TEXT_OUTPUT in self._network.outputs:
            self._output = _WHOLE_TEXT_OUTPUT
        elif missing := sorted(steps.keys() - {"Transformer", "Pooling", "Normalize"}):
            raise UnsupportedError(
                f"The model {self.name} has a {missing[0]} step that its ONNX file leaves out. "
                f"Export it with a {_WHOLE_TEXT_OUTPUT} output."
            )
        else:
            self._output = self._network.outputs[0]
        self._pooling = folder.settings(f"{steps.get('Pooling', '1_Pooling')}/config.json")

    def __repr__(self) -> str:
        return f"OnnxEmbedder({self.name!r})"

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Return a float32 matrix with one row for each text.

        Args:
            texts: The documents' texts. One that is longer than the model takes is embedded by its beginning.
        """
        if isinstance(texts, str):
            raise InvalidInputError("embed_documents takes a list of texts, not one text.")
        return self._embed(texts, self.settings["document_prompt"]) if len(texts) else self._embed([""], "")[:0]

    def embed_query(self, text: str) -> Floats:
        """Return the float32 vector of a query.

        Args:
            text: The query's text.
        """
        vector: Floats = self.embed_queries([text])[0]
        return vector

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Return a float32 matrix with one row for each query.

        Args:
            texts: The queries' texts; one or more.
        """
        return self._embed(texts, self.settings["query_prompt"])

    def _embed(self, texts: Sequence[str], prompt: str) -> Floats:
        skipped = 0
        if prompt and not self._pooling.get("include_prompt", True):
            skipped = self._network.count_tokens(prompt) - 1  # All but the closing special token.

        def pool(output: Floats, mask: Mask) -> Floats:
            return output if output.ndim == 2 else self._pooler()(output[:, skipped:], mask[:, skipped:])

        vectors = self._network.run([prompt + text for text in texts], self._output, pool, self.settings["max_tokens"])
        if self._normalise:
            vectors /= ((vectors * vectors).sum(axis=1, keepdims=True) ** 0.5).clip(min=1e-12)
        return vectors

    def _pooler(self) -> Callable[[Floats, Mask], Floats]:
        prefix = "pooling_mode_"
        stated = self._pooling.get("pooling_mode") or "+".join(
            key.removeprefix(prefix) for key, used in self._pooling.items() if key.startswith(prefix) and used
        )
        mode = _SHORT_POOLING_NAMES.get(str(stated), str(stated)) or "mean_tokens"
        if mode not in _POOLINGS:
            raise UnsupportedError(f"The model {self.name} pools by {mode}; supported are {', '.join(_POOLINGS)}.")
        return _POOLINGS[mode]


_loaded: dict[tuple[Any, ...], OnnxEmbedder] = {}
_loading = threading.Lock()


def load_embedder(name_or_folder: ModelName, **settings: Any) -> OnnxEmbedder:
    """The process's one embedder for this model, loaded on first use.

    Args:
        name_or_folder: A Hugging Face name, or a folder with ONNX weights.
        **settings: The prompts, `max_tokens`, `base_model` or `precision`, as for `OnnxEmbedder`.
    """
    name = stable_name(name_or_folder)
    if (key := (name, *sorted(settings.items()))) not in _loaded:
        with _loading:
            if loaded := next((embedder for other, embedder in _loaded.items() if other[0] == name), None):
                own = ModelFolder(name, settings.get("base_model")).embedding_settings()
                _loaded[key] = loaded.configured(**own | settings)
            else:
                _loaded[key] = OnnxEmbedder(name, **settings)
                _loaded[key].chosen.clear()  # It is shared, so no caller's choice binds it.
    return _loaded[key]
