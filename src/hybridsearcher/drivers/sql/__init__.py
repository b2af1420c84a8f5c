"""What drivers for SQL engines share: filters, ranks and fusion, summaries, column names and scan pages."""

from hybridsearcher.drivers.sql.filters import SIGNS, any_of, condition, values_of, where_clause
from hybridsearcher.drivers.sql.paging import PageSizer
from hybridsearcher.drivers.sql.ranking import (
    TIE_TOLERANCE,
    Rows,
    Scan,
    fused,
    read_fused,
    read_legs,
    refuse_fusion,
    separate,
)
from hybridsearcher.drivers.sql.summaries import SummaryField, SummaryQuery, paths_of
from hybridsearcher.drivers.sql.tables import column_names, fits_decimal, fits_float32, fits_integer, fits_time

__all__ = [
    "SIGNS",
    "TIE_TOLERANCE",
    "PageSizer",
    "Rows",
    "Scan",
    "SummaryField",
    "SummaryQuery",
    "any_of",
    "column_names",
    "condition",
    "fits_decimal",
    "fits_float32",
    "fits_integer",
    "fits_time",
    "fused",
    "paths_of",
    "read_fused",
    "read_legs",
    "refuse_fusion",
    "separate",
    "values_of",
    "where_clause",
]
