"""Creating, describing and dropping the index."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from hybridsearcher.capabilities import CAPABILITIES, needs_of_schema
from hybridsearcher.drivers.registry import own_options
from hybridsearcher.drivers.steps import NextBatch, Steps
from hybridsearcher.errors import IndexNotFoundError, InvalidInputError
from hybridsearcher.fusion import EXAMPLE_FUSIONS, RRF
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Sparse, Text
from hybridsearcher.results import Description, IndexInfo, Plan
from hybridsearcher.schema import DenseField, EngineOptions, Field, Schema, SparseField, TextField, check_engine_options
from hybridsearcher.searcher.searching.binding import bind_query
from hybridsearcher.searcher.searching.planner import plan_search
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.support import Support
from hybridsearcher.searcher.vectors.origins import with_origins
from hybridsearcher.values import wrong_type


def create(session: Session, schema: Schema, exist_ok: bool, engine_options: EngineOptions | None) -> Steps[None]:
    options = _own_options(session, schema, engine_options)
    created = yield from session.driver.create((yield from with_origins(session, schema)), options)
    session.forget()
    if created:
        return
    if not exist_ok:
        raise InvalidInputError(f"The index at {session.url} already exists. Pass exist_ok=True to use it.")
    found = (yield from session.index()).schema
    if found.id_type is not schema.id_type:
        raise InvalidInputError(f"The index at {session.url} exists, and its ids are {found.id_type.__name__}.")
    for path, leaf in schema.leaves.items():
        if path not in found.leaves or not _is_as_asked(found.leaves[path], leaf):
            has = repr(found.leaves[path]) if path in found.leaves else "missing"
            raise InvalidInputError(f"The index at {session.url} exists, and there {path!r} is {has}, not {leaf!r}.")


def add_fields(session: Session, fields: Mapping[str, Any]) -> Steps[None]:
    if not isinstance(fields, Mapping):
        raise wrong_type("The fields", "a mapping from names to types, as in a Schema", fields)
    index = yield from session.index(fresh=True)
    index.support.require("add_fields", "add_fields")
    known = {name: node for name, node in index.schema.tree.items() if name not in fields}
    asked = Schema({**known, **fields}, index.schema.id_type).with_leaves(_optional)
    added = {name: asked.tree[name] for name in fields}
    if index.schema.extended(added) == index.schema:
        return
    for capability, path in needs_of_schema(asked):
        if path.partition(".")[0] in fields:
            index.support.require(capability, f"The field {path!r}")
    recorded = yield from with_origins(session, asked)
    try:
        yield from session.driver.add_fields(index.info, {name: recorded.tree[name] for name in fields})
    finally:
        session.forget()


def _optional(path: str, leaf: Field) -> Field:
    """Make a new vector field optional, since the existing documents have no value for it."""
    return dataclasses.replace(leaf, required=False) if isinstance(leaf, DenseField | SparseField) else leaf


def preview(session: Session, schema: Schema, engine_options: EngineOptions | None) -> Steps[Description]:
    options = _own_options(session, schema, engine_options)
    info = yield from session.driver.preview((yield from with_origins(session, schema)), options)
    return _description(session, info, {})


def drop(session: Session, missing_ok: bool) -> Steps[None]:
    try:
        yield from session.driver.drop()
    except IndexNotFoundError:
        if not missing_ok:
            raise
    finally:
        session.forget()


def upgrade(session: Session) -> Steps[bool]:
    index = yield from session.index(fresh=True)
    index.support.require("upgrade", "upgrade")
    try:
        return (yield from session.driver.upgrade(index.info))
    finally:
        session.forget()


def optimize(session: Session) -> Steps[None]:
    def steps(index: Index) -> Steps[None]:
        yield from session.driver.refresh(index.info)
        yield NextBatch()
        yield from session.driver.optimize(index.info)

    return session.with_index(steps)


def exists(session: Session) -> Steps[bool]:
    try:
        yield from session.index(fresh=True)
    except IndexNotFoundError:
        return False
    return True


def describe(session: Session) -> Steps[Description]:
    index = yield from session.index(fresh=True)
    return _description(session, index.info, _example_plans(session, index))


def _description(session: Session, info: IndexInfo, fusions: Mapping[str, Plan]) -> Description:
    common = {item.name: getattr(info, item.name) for item in dataclasses.fields(IndexInfo)}
    common["lacks"] = lacks = Support(session.driver, info).lacks
    common["capabilities"] = frozenset(CAPABILITIES.keys() - lacks.keys())
    return Description(fusions=fusions, engine_check=session.driver.row_check(info), **common)


def _example_plans(session: Session, index: Index) -> dict[str, Plan]:
    """How each kind of fusion would run on the legs that a default search has."""
    texts = list(index.default_boosts or index.schema.of_type(TextField))
    legs: list[Leg] = [Text("example", texts)] if texts else []
    legs += [Dense([1.0] * field.dim, path) for path, field in index.dense.items()]
    legs += [Sparse({1: 1.0}, path) for path in index.schema.of_type(SparseField)]
    if not legs:
        return {}
    first, second = (legs * 2)[:2]
    queries = {name: Query(legs=[first, second], fusion=fusion) for name, fusion in EXAMPLE_FUSIONS.items()}
    weighted = Query(legs=[first, dataclasses.replace(second, weight=0.5)], fusion=RRF())
    queries = {"rrf": queries["rrf"], "weighted_rrf": weighted, **queries}
    return {
        name: plan_search(session, index, bind_query(session, index, None, query)) for name, query in queries.items()
    }


def _own_options(session: Session, schema: Schema, engine_options: EngineOptions | None) -> Mapping[str, Any]:
    if not isinstance(schema, Schema):
        raise wrong_type("The schema", "a Schema", schema)
    check_engine_options(engine_options or {})
    support = Support(session.driver)
    support.require("create", "create")
    for capability, path in needs_of_schema(schema):
        options = getattr(schema.leaves[path], "analysis_options", ())
        support.require(capability, f"{options[0]}, on the field {path!r}," if options else f"The field {path!r}")
    for leaf in schema.leaves.values():
        own_options(leaf.engine_options, session.driver.engine)
    return own_options(engine_options or {}, session.driver.engine)


def _is_as_asked(found: Field, asked: Field) -> bool:
    """Whether an existing field means what a new one would. It may have recorded more of its vectors' origin."""
    if isinstance(found, DenseField) and isinstance(asked, DenseField):
        return found.fits(asked) and (found.model is not None or asked.model is None)
    settings = ("kind", "language", "fold_accents", "synonyms", "prefixes")
    return all(getattr(found, name, None) == getattr(asked, name, None) for name in settings)
