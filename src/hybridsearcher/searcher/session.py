"""What a searcher and its scoped views know about their index."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from time import monotonic
from typing import Any, TypeVar

from hybridsearcher.documents import HIDDEN, STALE, Projection
from hybridsearcher.drivers.contract import Driver, IndexChangedError, Target
from hybridsearcher.drivers.declared import PartialSchema
from hybridsearcher.drivers.registry import driver_class
from hybridsearcher.drivers.searches import Refusal
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import EngineUnavailableError, IndexNotFoundError, InvalidInputError, UnknownFieldError
from hybridsearcher.fusion import Fusion
from hybridsearcher.query.legs import default_text_fields
from hybridsearcher.results import IndexInfo, Plan
from hybridsearcher.schema import DenseField, Document, Schema
from hybridsearcher.searcher.support import Support
from hybridsearcher.searcher.vectors.embedders import AnyEmbedder, check_embedder
from hybridsearcher.url import Url
from hybridsearcher.values import as_str, wrong_type

T = TypeVar("T")

REFUSAL_LIFETIME = 300.0
# Input that fails against a description older than this gets a second chance against a fresh one.
_RECENT = 2.0

logger = logging.getLogger("hybridsearcher")
logger.addHandler(logging.NullHandler())


class Index:
    """A driver's description, with what every search would otherwise work out again."""

    def __init__(self, driver: Driver[Any], info: IndexInfo) -> None:
        self.info = info
        self.support = Support(driver, info)
        self.declared = declared = driver.target.schema is not None
        self.schema = info.schema
        self.dense = self.schema.of_type(DenseField)
        self.nested_dense = {
            f"{path}.{name}": field
            for path, inner in info.nested.items()
            for name, field in inner.of_type(DenseField).items()
        }
        self.searchable_dense = self.dense | self.nested_dense
        self.derived = {path: field for path, field in self.dense.items() if field.source}
        self.hidden_sources = self.schema.hidden_sources if isinstance(self.schema, PartialSchema) else {}
        self.default_boosts = dict.fromkeys(default_text_fields(self.schema), 1.0)
        # The caller's schema says which fields matter; otherwise a document is all that the engine holds.
        self.whole = Projection(tuple(self.schema.tree) if declared else None, tuple(info.unreadable))
        names = tuple(name for name in self.schema.tree if name not in self.schema.vectors)
        self.without_vectors = Projection(names if declared else None, (*self.schema.vectors, *info.unreadable))

    @cached_property
    def _vector_holders(self) -> Sequence[tuple[list[str], str, bool]]:
        return [(path.split(".")[:-1], path.split(".")[-1], path in self.dense) for path in self.schema.vectors]

    def present(self, document: Document, fields: Projection) -> Document:
        """A driver's document as users get it: only the chosen fields, and vectors as plain float32 numbers."""
        document = fields.apply(document)
        if fields.audit and self.declared and (names := document.keys() - {"id", HIDDEN, STALE, *self.schema.tree}):
            document.setdefault(HIDDEN, {}).update({name: document.pop(name) for name in sorted(names)})
        for parents, name, dense in self._vector_holders:
            holder: Any = document
            for parent in parents:
                holder = holder.get(parent) if isinstance(holder, dict) else None
            if isinstance(holder, dict) and (vector := holder.get(name)) is not None:
                if dense:
                    holder[name] = _float32(vector).copy() if fields.arrays else _float32(vector).tolist()
                else:
                    holder[name] = dict(zip(vector, _float32(list(vector.values())).tolist(), strict=True))
        return document


def _float32(numbers: Any) -> Any:
    import numpy as np

    return np.asarray(numbers, np.float32)


class Session:
    """Shared between threads without a lock: every change is one assignment, and a lost one only repeats a request."""

    def __init__(
        self,
        url: str | os.PathLike[str],
        client: Any,
        schema: Schema | None,
        id_field: str | None,
        embedder: AnyEmbedder | None,
    ) -> None:
        if schema is not None and not isinstance(schema, Schema):
            raise wrong_type("schema", "a Schema", schema)
        check_embedder(embedder)
        self.url = Url.parse(url)
        cls = driver_class(self.url.scheme)
        self.url.check_options(cls.url_options | {"id_field"})
        in_url = self.url.options.get("id_field")
        if id_field is not None and in_url not in (None, as_str("id_field", id_field)):
            raise InvalidInputError(f"id_field is {id_field!r}, but the URL says {in_url!r}.")
        self.driver: Driver[Any] = cls(Target(self.url, client, id_field or in_url, schema))
        self.embedder = embedder
        self.tie_checks_left = 100
        """How many more searches with equal scores are fused natively and then checked, which doubles their cost."""
        self._known: tuple[Index, float] | None = None
        self._refusals: dict[Fusion | type, tuple[Refusal, float]] = {}
        self._logged: set[str] = set()

    def with_driver(self, driver: Driver[Any]) -> Session:
        """For another view of the same index, whose requests suit the same transport."""
        view = copy.copy(self)
        view.driver, view._known = driver, None
        return view

    def forget(self) -> None:
        self._known = None

    def index(self, *, fresh: bool = False) -> Steps[Index]:
        known, now = self._known, monotonic()
        if known and not fresh:
            if now - known[1] < self.driver.index_lifetime:
                return known[0]
            self._known = known[0], now  # Other callers carry on while this one asks again.
        try:
            info = yield from self.driver.inspect()
        except BaseException:
            self.forget()
            raise
        index = known[0] if known and known[0].info is info else Index(self.driver, info)
        self._known = index, now
        return index

    def with_index(self, operation: Callable[[Index], Steps[T]], *, repeatable: bool = True) -> Steps[T]:
        """Run an operation on the index as last described, and again if that description proves out of date."""
        for fresh in (not repeatable and self._is_dated(), True):
            index = yield from self.index(fresh=fresh)
            dated = self._is_dated()
            try:
                return (yield from operation(index))
            except IndexNotFoundError:
                self.forget()
                raise
            except IndexChangedError:
                self.forget()
            except InvalidInputError as error:
                if fresh or not repeatable or not (dated or isinstance(error, UnknownFieldError)):
                    raise
            if not repeatable:
                break
        raise EngineUnavailableError("The index was replaced while this call ran. Call it again.", transient=True)

    def _is_dated(self) -> bool:
        known = self._known
        return known is not None and monotonic() - known[1] > _RECENT

    def refusal(self, fusion: Fusion) -> Refusal | None:
        """What the engine recently answered to this kind of fusion."""
        refusal, until = self._refusals.get(type(fusion), (None, 0.0))
        return refusal if refusal and monotonic() < until else None

    def remember_refusal(self, fusion: Fusion, refusal: Refusal) -> None:
        self._refusals[type(fusion)] = refusal, monotonic() + REFUSAL_LIFETIME

    def log_fallback(self, plan: Plan) -> None:
        if plan.code not in self._logged:
            self._logged.add(plan.code)
            where = replace(self.url, user=None, password=None, options={})
            logger.warning("Fusing on the client for %s (%s): %s", where, plan.code, plan.reason)
