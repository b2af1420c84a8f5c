"""The way back from a migration."""

from __future__ import annotations

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.inference import keyword_path
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.renames import Renames, Transform
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import DenseField, TextField


def reversed_route(route: Route, transform: Transform | None) -> Route:
    """Each side keeps what only it has: the fields that were dropped or added, and the vectors of its own model."""
    if route.transform is not None and transform is None:
        raise InvalidInputError("This migration has a transform. Give reverse() the one that undoes it.")
    old, new = route.source.describe(), route.target.describe()
    forward = conversion_for(route, old.schema, new.schema)
    moves: dict[str, str | None] = {after: before for before, after in route.renames.moves.items() if after}
    back = Renames(moves)
    renamed = route.renames.schema(old.schema).leaves
    copied = {path for path in new.schema.of_type(DenseField) if path in renamed and path not in forward.withheld}
    copied -= set(map(route.renames.path, old.unreadable))
    added = forward.target_only
    if old.schemaless and new.schemaless:  # The old index takes any field that the application adds to the new.
        added = added & {*forward.withheld, *forward.excused}
    new_only = {*added, *new.schema.of_type(DenseField).keys() - copied}
    new_only |= {
        name
        for path in route.renames.schema(old.schema).of_type(TextField)
        if (name := keyword_path(path)) in new.schema.leaves and name not in renamed
    }
    old_only = {before for before, after in route.renames.moves.items() if after is None} | old.hidden
    old_only |= {path for path in old.schema.of_type(DenseField) if route.renames.path(path) not in copied}
    scope, where = route.source.scope, route.target_where
    if where is None and scope is not None:
        where = route.renames.filter(scope)
    return Route(
        source=route.target if where is None else route.target.scoped(where),
        whole_source=route.target,
        target=route.whole_source,
        renames=Renames(moves | dict.fromkeys(new_only)),
        transform=transform,
        target_where=scope,
        same_model=frozenset(map(back.kept, copied)),
        target_fields=frozenset(old_only),
        updated_field=route.updated_field and route.renames.path(route.updated_field),
        forward=route,
    )
