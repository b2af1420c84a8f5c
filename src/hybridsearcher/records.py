"""Python's own records and tables as dicts. No library is imported here: whoever passes its objects already has."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from hybridsearcher.errors import InvalidInputError, shown

Documents: TypeAlias = Iterable[Any] | Any
"""A list or stream of dicts, dataclasses or pydantic models; a pandas or Polars frame; or an Arrow table."""

_ROWS_AT_ONCE = 1_000


def as_mapping(value: Any, *, only_set: bool = False) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass or a pydantic model; None for anything else.

    With `only_set`, a model's fields that are merely at their defaults are left out.
    """
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        dumped = value.model_dump(exclude_unset=only_set)
        return dumped if isinstance(dumped, Mapping) else None
    return None


def rows_of(documents: Any) -> Iterable[Any]:
    """A pandas or Polars frame or an Arrow table as a stream of dicts, with None in the empty cells."""
    libraries = {cls.__module__.partition(".")[0] for cls in type(documents).__mro__}
    if "pandas" in libraries and hasattr(documents, "columns"):
        return _pandas_rows(documents)
    if "polars" in libraries and hasattr(documents, "collect_schema"):
        frame = documents.lazy().fill_nan(None).collect()
        return frame.iter_rows(named=True)  # type: ignore[no-any-return]
    if "pyarrow" in libraries and hasattr(documents, "schema"):
        _check_distinct(documents.schema.names)
        return _arrow_rows([documents] if hasattr(documents, "num_rows") else documents)
    if isinstance(documents, str | bytes) or as_mapping(documents) is not None or not isinstance(documents, Iterable):
        raise InvalidInputError(
            f"The documents must be a list or stream of dicts, or a table, not {type(documents).__name__}."
        )
    return documents


def _pandas_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    if "id" in frame.index.names and "id" not in frame.columns:
        frame = frame.reset_index("id")
    _check_distinct(list(frame.columns))
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        yield from part.astype(object).where(part.notna(), None).to_dict("records")


def _arrow_rows(tables: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for table in tables:
        for start in range(0, table.num_rows, _ROWS_AT_ONCE):
            yield from table.slice(start, _ROWS_AT_ONCE).to_pylist()


def _check_distinct(names: list[Any]) -> None:
    if len(set(names)) < len(names):
        raise InvalidInputError(f"The table has two columns named {shown(max(names, key=names.count))}.")
