"""A tokenizer and an ONNX network that runs texts in batches of similar length. Safe to share between threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.threads import Workers
from hybridsearcher.errors import HybridSearchError, InvalidInputError
from hybridsearcher.extras import needs_extra
from hybridsearcher.models import runtimes
from hybridsearcher.models.folder import ModelFolder

with needs_extra("embed"):
    import tokenizers

Floats = NDArray[np.float32]
Mask = NDArray[np.int64]
Reduce = Callable[[Floats, Mask], Floats]
Runtime = runtimes.OnnxRuntime | runtimes.OpenVino

# On a CPU, small batches stay in cache and waste little on padding; they also keep memory flat.
_TOKENS_PER_BATCH = 256
_TEXTS_PER_SORT = 4096
_BULK_TEXTS = 32
"""From this many texts on, a runtime that is set up for throughput repays its loading."""
_LEAST_COSINE = 0.9995


class Network:
    """A few texts are spread over the cores inside each operation. Many texts keep each core on a batch of its own."""

    def __init__(self, folder: ModelFolder, threads: int | None, precision: str = "float32") -> None:
        self.precision = precision
        self._name = folder.name
        self._threads = threads or (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )
        self._pad_id = folder.settings("config.json").get("pad_token_id") or 0
        self._weights = runtimes.quantized(folder.weights) if precision == "int8" else folder.weights
        # 8-bit activations are scaled by the whole batch, so a text's vector would depend on its neighbours.
        self._tokens_per_batch = 1 if precision == "int8" else _TOKENS_PER_BATCH
        self._process = os.getpid()
        self._bulk: Runtime | None = None
        self._loading = threading.Lock()
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder.tokenizer)).compile()
            self._runtime = runtimes.OnnxRuntime(self._weights, threads or 0)
        except Exception as error:  # Neither library has a common base for its errors.
            raise InvalidInputError(f"Cannot load the model {folder.name}: {error}") from error
        self.outputs = self._runtime.outputs

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, padding=None, truncation=None))

    def run(
        self, texts: Sequence[str] | Sequence[tuple[str, str]], output: str, reduce: Reduce, max_tokens: int
    ) -> Floats:
        """One row for each of the texts (at least one), in their order: `reduce` of the output and attention mask."""
        places: list[int] = []
        rows: list[Floats] = []
        truncation = tokenizers.Truncation(max_length=max_tokens)
        for start in range(0, len(texts), _TEXTS_PER_SORT):
            try:
                encodings = self._tokenizer.encode_batch(
                    texts[start : start + _TEXTS_PER_SORT], padding=None, truncation=truncation
                )
            except (TypeError, ValueError) as error:
                raise InvalidInputError(f"The model {self._name} takes valid Unicode text only: {error}") from error
            batches = list(_batches([len(encoding) for encoding in encodings], self._tokens_per_batch))
            rows += self._run_batches([[encodings[place] for place in batch] for batch in batches], output, reduce)
            places += (start + place for batch in batches for place in batch)
        return np.concatenate(rows).astype(np.float32, copy=False)[np.argsort(places)]

    def _run_batches(self, batches: Sequence[Sequence[Any]], output: str, reduce: Reduce) -> list[Floats]:
        forward = partial(self._forward, output, reduce)
        # A forked child has neither the threads of its parent's runtimes nor a lock that is sure to be free.
        if sum(map(len, batches)) < _BULK_TEXTS or self._process != os.getpid():
            return [forward(self._runtime, batch) for batch in batches]
        with self._loading:
            self._bulk = self._bulk or self._bulk_runtime(partial(forward, encodings=batches[0]))
        workers = Workers("hybridsearcher-model", self._threads)
        running = [workers.submit(forward, self._bulk, batch) for batch in batches]
        try:
            return [work.result() for work in running]
        finally:
            for work in running:
                work.cancel()
            workers.close()

    def _bulk_runtime(self, sample: Callable[[Runtime], Floats]) -> Runtime:
        """bfloat16 is used only for a model whose vectors it leaves all but unchanged."""
        if self.precision == "float32" and runtimes.has_bfloat16() and (exact := sample(self._runtime)).ndim == 2:
            try:
                near = sample(runtime := runtimes.OpenVino(self._weights, self._threads))
            except (RuntimeError, HybridSearchError):  # OpenVINO does not know every operator.
                near = np.zeros_like(exact)
            lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(near, axis=1)
            if ((exact * near).sum(axis=1) > _LEAST_COSINE * lengths).all():
                return runtime
        return self._runtime if self._threads == 1 else runtimes.OnnxRuntime(self._weights, 1)

    def _forward(self, output: str, reduce: Reduce, runtime: Runtime, encodings: Sequence[Any]) -> Floats:
        shape = (len(encodings), max(map(len, encodings)))
        ids, types, mask = np.full(shape, self._pad_id, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for row, encoding in enumerate(encodings):
            length = len(encoding)
            ids[row, :length], types[row, :length], mask[row, :length] = encoding.ids, encoding.type_ids, 1
        known = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask, "position_ids": mask.cumsum(1) - 1}
        try:
            result = runtime.run({name: known[name] for name in self._runtime.inputs if name in known}, output)
        except Exception as error:
            raise InvalidInputError(f"The model {self._name} cannot be run on text: {error}") from error
        return reduce(result, mask)


def _batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Positions grouped so that each group, padded to its longest, has at most that many tokens, or is one text."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, tokens // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
