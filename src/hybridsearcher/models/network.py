"""A tokenizer and an ONNX network that runs texts in batches of similar length. Safe to share between threads."""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.extras import needs_extra
from hybridsearcher.models.folder import ModelFolder

# ONNX Runtime otherwise reports usage to its maker, from a thread that also keeps a forked process from exiting.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

with needs_extra("embed"):
    import onnxruntime
    import tokenizers

Floats = NDArray[np.float32]
Mask = NDArray[np.int64]

# On a CPU, small batches stay in cache and waste little on padding; they also keep memory flat.
_TOKENS_PER_BATCH = 512
_TEXTS_PER_SORT = 4096

_sessions: weakref.WeakSet[object] = weakref.WeakSet()


def _never_free_inherited_sessions() -> None:
    """A session still runs after a fork, but freeing it waits for ever for threads that the child does not have."""
    if kept := list(_sessions):
        kept.append(kept)  # Only the collector could free a cycle, and it never looks at what is frozen.
        gc.freeze()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_sessions)


class Network:
    def __init__(self, folder: ModelFolder, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4  # Failures are raised; the runtime need not print them too.
        # Spinning threads would take the cores that the search itself needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._name = folder.name
        self._pad_id = folder.settings("config.json").get("pad_token_id") or 0
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder.tokenizer)).compile()
            self._session = onnxruntime.InferenceSession(str(folder.weights), options, ["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a common base for its errors.
            raise InvalidInputError(f"Cannot load the model {folder.name}: {error}") from error
        _sessions.add(self._session)
        self._inputs = [node.name for node in self._session.get_inputs()]
        self.outputs: list[str] = [node.name for node in self._session.get_outputs()]

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, padding=None, truncation=None))

    def run(
        self,
        texts: Sequence[str] | Sequence[tuple[str, str]],
        output: str,
        reduce: Callable[[Floats, Mask], Floats],
        max_tokens: int,
    ) -> Floats:
        """One row for each of the texts (at least one), in their order: `reduce` of the output and attention mask."""
        places: list[int] = []
        rows = []
        truncation = tokenizers.Truncation(max_length=max_tokens)
        for start in range(0, len(texts), _TEXTS_PER_SORT):
            try:
                encodings = self._tokenizer.encode_batch(
                    texts[start : start + _TEXTS_PER_SORT], padding=None, truncation=truncation
                )
            except (TypeError, ValueError) as error:
                raise InvalidInputError(f"The model {self._name} takes valid Unicode text only: {error}") from error
            for batch in _batches([len(encoding) for encoding in encodings]):
                rows.append(reduce(*self._forward([encodings[place] for place in batch], output)))
                places.extend(start + place for place in batch)
        return np.concatenate(rows).astype(np.float32, copy=False)[np.argsort(places)]

    def _forward(self, encodings: Sequence[tokenizers.Encoding], output: str) -> tuple[Floats, Mask]:
        shape = (len(encodings), max(map(len, encodings)))
        ids, types, mask = np.full(shape, self._pad_id, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for row, encoding in enumerate(encodings):
            length = len(encoding)
            ids[row, :length], types[row, :length], mask[row, :length] = encoding.ids, encoding.type_ids, 1
        known = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask, "position_ids": mask.cumsum(1) - 1}
        try:
            return self._session.run([output], {name: known[name] for name in self._inputs if name in known})[0], mask
        except Exception as error:
            raise InvalidInputError(f"The model {self._name} cannot be run on text: {error}") from error


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Positions grouped so that each group, padded to its longest, fits the token budget."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, _TOKENS_PER_BATCH // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
