"""The trace context that a transport sends along, so that the engine's spans join the caller's trace."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

trace_headers: ContextVar[Mapping[str, str]] = ContextVar("hybridsearcher_trace", default=MappingProxyType({}))
"""Such as `traceparent`. There are none unless the program has set an OpenTelemetry tracer provider."""
