"""What an index holds: its fields and the type of its ids."""

from hybridsearcher.schema.fields import (
    MODEL_SETTINGS,
    DenseField,
    EngineOptions,
    Field,
    Metric,
    OpaqueField,
    Origin,
    Precision,
    ScalarField,
    ScalarKind,
    SparseField,
    TextField,
    check_engine_options,
    check_precision,
    same_model,
)
from hybridsearcher.schema.tree import RESERVED_PREFIX, Document, Id, Schema, Tree, can_name_field

__all__ = [
    "MODEL_SETTINGS",
    "RESERVED_PREFIX",
    "DenseField",
    "Document",
    "EngineOptions",
    "Field",
    "Id",
    "Metric",
    "OpaqueField",
    "Origin",
    "Precision",
    "ScalarField",
    "ScalarKind",
    "Schema",
    "SparseField",
    "TextField",
    "Tree",
    "can_name_field",
    "check_engine_options",
    "check_precision",
    "same_model",
]
