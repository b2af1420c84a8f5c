"""How far a copy has come, and which copy it is."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import orjson

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import Document, Id

_FORMAT = 2
_KIND = "hybridsearcher copy"
_LARGEST_FILE = 2**22
_TYPES = {
    int: ("read", "written", "skipped", "rejected", "batches"),
    bool: ("finished", "rescanning", "tracked"),
    list: ("samples", "supplied"),
}
_NEW_IN_FORMAT_2: dict[str, Any] = {
    **dict.fromkeys(("source_created", "target_created", "mark", "marked_by", "shared")),
    **dict.fromkeys(("rescanning", "tracked"), False),
    "batches": 0,
    "samples": [],
    "supplied": [],
}
_SAMPLES = 20
_ANY_VALUE = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


@dataclass(kw_only=True)
class Checkpoint:
    """The URLs are masked and the options are hashed, so the file holds no secret."""

    source_url: str
    source_identity: str
    source_created: str | None
    """The creation mark. Format 1 has none."""
    target_url: str
    target_identity: str
    target_created: str | None
    options: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Ties it to its ledger."""
    cursor: Any = None
    finished: bool = False
    read: int = 0
    written: int = 0
    skipped: int = 0
    rejected: int = 0
    batches: int = 0
    """The number of the last batch that was acknowledged, with all those before it."""
    rescanning: bool = False
    """The scan had to start again, and passes over what is already copied."""
    shared: bool | None = False
    """The target also holds other data where this copy writes. Format 1 does not say."""
    tracked: bool = True
    """The ledger lists every document that was sent."""
    mark: Any = None
    """Where the source's changes stood before the copy, or the last catch-up, began to read."""
    marked_by: str | None = None
    """The field that `mark` is a value of; None for the engine's sequence numbers."""
    samples: list[list[Any]] = field(default_factory=list)
    """Recent source ids, each with digests of the document before and after the transform."""
    supplied: list[str] = field(default_factory=list)
    """The target's fields that documents were seen to fill. See `Route.supplied`."""

    def add_sample(self, key: Id, before: str, after: str) -> None:
        self.samples = [[key, before, after], *self.samples][:_SAMPLES]

    @classmethod
    def load(cls, path: Path) -> Checkpoint | None:
        if not path.exists():
            return None
        with path.open("rb") as file:
            text = file.read(_LARGEST_FILE)
        if not text:  # As `mktemp` leaves it.
            return None
        try:
            data = json.loads(text)
            if data["kind"] == _KIND and data["format"] > _FORMAT:
                raise UnsupportedError(
                    f"The checkpoint {path} has format {data['format']}; this release reads {_FORMAT}. "
                    "Upgrade hybridsearcher."
                )
            if data["format"] == 1:
                data = _NEW_IN_FORMAT_2 | data
            saved = cls(**{setting.name: data[setting.name] for setting in fields(cls)})
            if any(type(data[name]) is not kind for kind, names in _TYPES.items() for name in names):
                raise TypeError("A value has the wrong type.")
            saved.samples = [[key, before, after] for key, before, after in saved.samples]
            saved.supplied = list(map(str, saved.supplied))
            return saved
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InvalidInputError(
                f"{path} is not a copy's checkpoint, or is damaged. Name another file, or delete it to start again."
            ) from error

    def save(self, path: Path) -> None:
        replace_file(path, [json.dumps({"kind": _KIND, "format": _FORMAT, **asdict(self)}, indent=2).encode()])


def replace_file(path: Path, lines: Iterable[bytes]) -> None:
    """A kill or a power cut leaves either the old content or the new."""
    draft = path.with_name(f"{path.name}.tmp")
    with open(draft, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.writelines(line + b"\n" for line in lines)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def options_digest(route: Route) -> str:
    """Of everything that decides which documents are written, and how they look."""
    options = [
        None if route.schema is None else route.schema.to_dict(),
        route.renames.moves,
        None if (where := route.source.scope) is None else where.to_dict(),
        _behaviour(route.transform),
    ]
    # Added only where they are set, so that the digests in format 1 files stay valid.
    models = {path: model if isinstance(model, str) else None for path, model in route.reembed.items()}
    later = [models, sorted(route.same_model), sorted(route.target_fields), route.part, route.chunks, route.keywords]
    options += later if any(later) else []
    return hashlib.sha256(json.dumps(options, sort_keys=True, default=str).encode()).hexdigest()


def document_digest(document: Document | None) -> str:
    try:
        text = orjson.dumps(document, default=repr, option=_ANY_VALUE)
    except TypeError:  # Other software can store a lone surrogate.
        text = ascii(document).encode()
    return hashlib.blake2b(text, digest_size=8).hexdigest()


def _behaviour(value: Any) -> Any:
    """A function's own code and constants, without what differs between processes: addresses and the order of sets."""
    if isinstance(value, partial):
        return [_behaviour(part) for part in (value.func, value.args, tuple(sorted(value.keywords.items())))]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _behaviour(value.co_consts)]
    if isinstance(value, tuple):
        return [_behaviour(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if hasattr(value, "__code__"):
        return [_behaviour(value.__code__), _behaviour(value.__defaults__)]
    return type(value).__qualname__
