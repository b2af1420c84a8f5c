"""One column of values to and from Milvus's FieldData message."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hybridsearcher.drivers.columns import from_microseconds
from hybridsearcher.drivers.milvus.layout import DENSE_TYPES, DYNAMIC, Column, DataType

SCALAR_SLOTS: dict[int, str] = {
    DataType.BOOL: "bool_data",
    **dict.fromkeys((DataType.INT8, DataType.INT16, DataType.INT32), "int_data"),
    DataType.INT64: "long_data",
    DataType.FLOAT: "float_data",
    DataType.DOUBLE: "double_data",
    **dict.fromkeys((DataType.VARCHAR, DataType.TEXT, DataType.TIMESTAMPTZ), "string_data"),
    DataType.ARRAY: "array_data",
    DataType.JSON: "json_data",
}


def sparse_bytes(weights: Mapping[int, float]) -> bytes:
    return struct.pack(f"<{'If' * len(weights)}", *chain.from_iterable(sorted(weights.items())))


def dense_bytes(data_type: int, vectors: NDArray[np.float32]) -> bytes:
    if data_type == DataType.BFLOAT16_VECTOR:
        return bytes(((vectors.view("u4") + 0x8000) >> 16).astype("<u2").tobytes())
    return vectors.astype("<f2" if data_type == DataType.FLOAT16_VECTOR else "<f4", copy=False).tobytes()


def encode(column: Column, values: Sequence[Any], floats: dict[str, bytes]) -> dict[str, Any]:
    """The message's fields. JSON values come as bytes. The data of a float vector column goes into `floats`."""
    data: dict[str, Any] = {"field_name": column.name, "type": column.type, "is_dynamic": column.name == DYNAMIC}
    if column.nullable or column.has_default:
        data["valid_data"] = [value is not None for value in values]
        values = [value for value in values if value is not None]
    if column.type in DENSE_TYPES:
        packed = dense_bytes(column.type, np.asarray(values, np.float32))
        data["vectors"] = {"dim": int(column.params["dim"])}
        if column.type == DataType.FLOAT_VECTOR:
            floats[column.name] = packed
        else:
            data["vectors"][DataType(column.type).name.lower()] = packed
    elif column.type == DataType.SPARSE_FLOAT_VECTOR:
        dim = max(map(max, values)) + 1
        data["vectors"] = {"dim": dim, "sparse_float_vector": {"dim": dim, "contents": list(map(sparse_bytes, values))}}
    elif column.type == DataType.ARRAY:
        rows = [{SCALAR_SLOTS[column.element]: {"data": items}} for items in values]
        data["scalars"] = {"array_data": {"element_type": column.element, "data": rows}}
    else:
        data["scalars"] = {SCALAR_SLOTS[column.type]: {"data": values}}
    return data


def decode(data: Any) -> list[Any]:
    """The values, with None for null."""
    valid = list(data.valid_data)
    values = _vectors(data.vectors) if data.HasField("vectors") else _scalars(data.scalars)
    if valid and len(values) < len(valid):
        present = iter(values)
        values = [next(present) if is_valid else None for is_valid in valid]
    elif valid:
        values = [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]
    if data.type == DataType.TIMESTAMPTZ:
        return [None if value is None else read_time(value) for value in values]
    return values


def read_time(value: str | int) -> datetime:
    return from_microseconds(value) if isinstance(value, int) else datetime.fromisoformat(value).astimezone(UTC)


def _scalars(scalars: Any) -> list[Any]:
    slot = scalars.WhichOneof("data")
    if slot is None:
        return []
    values = getattr(scalars, slot).data
    if slot == "json_data":
        return [orjson.loads(value) if value else None for value in values]
    return [_scalars(row) for row in values] if slot == "array_data" else list(values)


def _vectors(vectors: Any) -> list[Any]:
    slot = vectors.WhichOneof("data")
    if slot is None:
        return []
    packed = getattr(vectors, slot)
    if slot == "sparse_float_vector":
        return [dict(struct.iter_unpack("<If", row)) for row in packed.contents]
    if slot == "float_vector":
        # The wire form is a short header and then the numbers, so no Python float is made for each.
        wire, count = packed.SerializeToString(), len(packed.data)
        matrix = np.frombuffer(wire, "<f4", count, len(wire) - 4 * count).astype(np.float32)
        return list(matrix.reshape(-1, vectors.dim)) if count else []
    return unpack_vectors(DataType[slot.upper()], packed, vectors.dim)


def unpack_vectors(data_type: int, packed: bytes, dim: int) -> list[Any]:
    """The rows of a column whose numbers are narrower than float32."""
    if data_type == DataType.BINARY_VECTOR:
        return list(np.frombuffer(packed, np.uint8).reshape(-1, dim // 8).tolist())
    if data_type == DataType.INT8_VECTOR:
        return list(np.frombuffer(packed, np.int8).reshape(-1, dim).tolist())
    if data_type == DataType.FLOAT16_VECTOR:
        matrix = np.frombuffer(packed, "<f2").astype(np.float32)
    else:
        matrix = (np.frombuffer(packed, "<u2").astype(np.uint32) << 16).view(np.float32)
    return list(matrix.reshape(-1, dim))
