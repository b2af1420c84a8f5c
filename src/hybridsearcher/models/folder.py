"""Finding a model's files, on disk or on the hub, and reading the settings that they state."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from hybridsearcher.errors import EngineUnavailableError, InvalidInputError, shown
from hybridsearcher.extras import needs_extra

ModelName = str | os.PathLike[str]

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_SENTENCE_SETTINGS = [
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "*Pooling/config.json",
]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_DOWNLOADS = [
    "config.json",
    "tokenizer*.json",
    *_SENTENCE_SETTINGS,
    *(f"{weights}*" for weights in _WEIGHTS),  # Large models keep their tensors beside the graph.
]


def stable_name(name_or_folder: ModelName) -> str:
    """Return the name by which an index remembers a model: a hub name as it is, or a folder's absolute path.

    Args:
        name_or_folder: A Hugging Face name, or a folder with ONNX weights.
    """
    name = os.fspath(name_or_folder)
    if not name.strip():
        raise InvalidInputError("The model name is empty.")
    if isinstance(name_or_folder, os.PathLike) or name.startswith((".", "~", "/")) or os.path.isdir(name):
        return os.path.abspath(os.path.expanduser(name))
    return name


class ModelFolder:
    """The files of one model. A hub model is downloaded once and read from the hub's cache ever after.

    Settings that it leaves out come from `base_model`: with None, the model that it says it was exported from.
    """

    def __init__(self, name_or_folder: ModelName, base_model: str | None = "") -> None:
        self.name = stable_name(name_or_folder)
        self.path = (
            Path(self.name) if os.path.isabs(self.name) else _cached(self.name) or _download(self.name, _DOWNLOADS)
        )
        if not self.path.is_dir():
            raise InvalidInputError(f"The model folder {self.name} does not exist.")
        weights = _weights(self.path)
        if weights is None:
            raise InvalidInputError(
                f"The model {self.name} has no ONNX weights ({' or '.join(_WEIGHTS)}). "
                "Name an ONNX export of it, such as Xenova/all-MiniLM-L6-v2."
            )
        self.weights = weights
        self.tokenizer = self.path / "tokenizer.json"
        if not self.tokenizer.is_file():
            raise InvalidInputError(f"The model {self.name} has no tokenizer.json.")
        self.base_model = self._exported_from() if base_model is None else base_model
        self._folders = [self.path]
        if self.base_model:
            try:
                self._folders.append(_settings_of(self.base_model))
            except InvalidInputError:
                if base_model is not None:
                    raise
                self.base_model = ""  # What it was exported from is not on the hub.

    def _exported_from(self) -> str:
        if (self.path / "modules.json").is_file():
            return ""
        name = str(self._read(self.path / "config.json").get("_name_or_path", ""))
        return name if _HUB_NAME.fullmatch(name) and name != self.name else ""

    def settings(self, file_name: str) -> Any:
        """One of the model's JSON files; an empty mapping if the model does not have it."""
        return next(filter(None, (self._read(folder / file_name) for folder in self._folders)), {})

    def _read(self, file: Path) -> Any:
        try:
            return json.loads(file.read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"Cannot read {file.name} of the model {self.name}: {error}") from error

    def embedding_settings(self) -> dict[str, Any]:
        """The model's own prompts and length, named as `DenseField` names them."""
        settings = self.settings("config_sentence_transformers.json")
        prompts = settings.get("prompts") or {}

        def prompt(*names: str) -> str:
            candidates = (*names, settings.get("default_prompt_name"))
            return next((str(prompts[name]) for name in candidates if prompts.get(name)), "")

        return {
            "query_prompt": prompt("query"),
            "document_prompt": prompt("document", "passage", "corpus"),
            "max_tokens": self.max_tokens(),
            "base_model": self.base_model,
            "precision": "float32",
        }

    def max_tokens(self) -> int:
        """The length that the model's authors chose, else the most that its tokenizer and network take."""
        if chosen := self.settings("sentence_bert_config.json").get("max_seq_length"):
            return int(chosen)
        caps = (
            self.settings("tokenizer_config.json").get("model_max_length"),
            self.settings("config.json").get("max_position_embeddings"),
        )
        # Tokenizers with no limit state a huge number.
        return min((int(cap) for cap in caps if cap and cap < 1_000_000), default=512)


def _weights(folder: Path) -> Path | None:
    usual = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    others = [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    return usual or (others[0] if len(others) == 1 else None)


def _cached(name: str) -> Path | None:
    with needs_extra("embed"):
        from huggingface_hub import snapshot_download
    try:
        folder = Path(str(snapshot_download(name, allow_patterns=_DOWNLOADS, local_files_only=True)))
    except (OSError, ValueError):
        return None
    return folder if _weights(folder) and (folder / "tokenizer.json").is_file() else None


def _settings_of(base_model: str) -> Path:
    with needs_extra("embed"):
        from huggingface_hub import snapshot_download
    with suppress(OSError, ValueError):
        folder = Path(str(snapshot_download(base_model, allow_patterns=_SENTENCE_SETTINGS, local_files_only=True)))
        if (folder / "modules.json").is_file():
            return folder
    try:
        return _download(base_model, _SENTENCE_SETTINGS)
    except EngineUnavailableError as error:
        raise EngineUnavailableError(
            f"This export leaves out its pooling and length, and {shown(base_model)}, which states them, could not be "
            'downloaded. Check the network, copy its settings files into the folder, or pass base_model="".'
        ) from error


def _download(name: str, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(str(snapshot_download(name, allow_patterns=files)))
    except Exception as error:  # The hub lets its HTTP client's own errors through, and that client varies by version.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if status in (401, 403, 404) or (isinstance(error, ValueError) and not isinstance(error, OSError)):
            raise InvalidInputError(
                f"The model {shown(name)} is neither a folder nor a Hugging Face model that can be read from here. "
                "Check its spelling; a private or gated model needs HF_TOKEN."
            ) from error
        raise EngineUnavailableError(
            f"The model {shown(name)} is not cached and could not be downloaded ({type(error).__name__}). "
            "Check the network, or name a folder that holds the model."
        ) from error
