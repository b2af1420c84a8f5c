"""Everything that a driver needs beyond the names in `hybridsearcher`. The built-in drivers are the folders here."""

from hybridsearcher.analysis.analyzer import SPELLING, Analyzer, analyzers_for, in_ascii
from hybridsearcher.analysis.syntax import ParsedText
from hybridsearcher.analysis.terms import Bonus, Clause, Fuzzy, Phrase, TermQuery
from hybridsearcher.capabilities import (
    BASIC_CAPABILITIES,
    CAPABILITIES,
    DOCUMENT_CAPABILITIES,
    TEXT_CAPABILITIES,
    Capability,
)
from hybridsearcher.documents import STALE, Projection, put_at, value_at
from hybridsearcher.documents.changes import Change, merged
from hybridsearcher.documents.undeclared import type_of, undeclared_values
from hybridsearcher.drivers import sql
from hybridsearcher.drivers.columns import from_microseconds, join, split, to_microseconds
from hybridsearcher.drivers.contract import (
    AsyncTransport,
    Driver,
    IndexChangedError,
    Page,
    Target,
    Transport,
    WriteReply,
)
from hybridsearcher.drivers.declared import (
    left_out,
    read_stored,
    read_stored_schema,
    reconcile,
    stored_schema,
    until_upgraded,
)
from hybridsearcher.drivers.interrupts import ends_within, interruptible
from hybridsearcher.drivers.searches import (
    DenseLeg,
    EngineLeg,
    FusionRefusedError,
    NativeSearch,
    Refusal,
    SparseLeg,
    TextLeg,
)
from hybridsearcher.drivers.steps import Compute, NextBatch, Request, Steps, done, gather
from hybridsearcher.drivers.summaries import (
    UNDECLARED,
    FacetRequest,
    Matches,
    MatchingLeg,
    MatchPage,
    SortKey,
    Summary,
    SummaryRequest,
)
from hybridsearcher.drivers.threads import Workers, on_a_thread
from hybridsearcher.drivers.updates import apply_changes
from hybridsearcher.errors import RequestTooLargeError, shown
from hybridsearcher.extras import needs_extra
from hybridsearcher.filters import And, Not, Or, Test
from hybridsearcher.limits import Limits
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Field, Id, can_name_field
from hybridsearcher.url import Url

__all__ = [
    "BASIC_CAPABILITIES",
    "CAPABILITIES",
    "DOCUMENT_CAPABILITIES",
    "SPELLING",
    "STALE",
    "TEXT_CAPABILITIES",
    "UNDECLARED",
    "Analyzer",
    "And",
    "AsyncTransport",
    "Bonus",
    "Capability",
    "Change",
    "Clause",
    "Compute",
    "DenseLeg",
    "Document",
    "Driver",
    "EngineLeg",
    "FacetRequest",
    "Field",
    "FusionRefusedError",
    "Fuzzy",
    "Id",
    "IndexChangedError",
    "IndexInfo",
    "Limits",
    "MatchPage",
    "Matches",
    "MatchingLeg",
    "NativeSearch",
    "NextBatch",
    "Not",
    "Or",
    "Page",
    "ParsedText",
    "Phrase",
    "Projection",
    "Refusal",
    "Request",
    "RequestTooLargeError",
    "SortKey",
    "SparseLeg",
    "Steps",
    "Summary",
    "SummaryRequest",
    "Target",
    "TermQuery",
    "Test",
    "TextLeg",
    "Transport",
    "Url",
    "Workers",
    "WriteReply",
    "analyzers_for",
    "apply_changes",
    "can_name_field",
    "done",
    "ends_within",
    "from_microseconds",
    "gather",
    "in_ascii",
    "interruptible",
    "join",
    "left_out",
    "merged",
    "needs_extra",
    "on_a_thread",
    "put_at",
    "read_stored",
    "read_stored_schema",
    "reconcile",
    "shown",
    "split",
    "sql",
    "stored_schema",
    "to_microseconds",
    "type_of",
    "undeclared_values",
    "until_upgraded",
    "value_at",
]
