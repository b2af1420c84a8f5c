"""OpenTelemetry spans, after its conventions for database clients. They hold no query text, document or secret."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from hybridsearcher.drivers.propagation import trace_headers
from hybridsearcher.results import Hits, WriteResult
from hybridsearcher.searcher.session import Session

_OFF: AbstractContextManager[Callable[[Any], None]] = nullcontext(lambda result: None)


def span(session: Session, operation: str) -> AbstractContextManager[Callable[[Any], None]]:
    """A context that gives a function to record the result with."""
    # A program that traces has imported the API to set its provider, so we never need to.
    trace = sys.modules.get("opentelemetry.trace")
    if not hasattr(trace, "get_tracer_provider"):
        return _OFF
    return _OFF if _is_off(trace) else _span(trace, session, operation)


def _is_off(trace: Any) -> bool:
    return isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


@contextmanager
def _span(trace: Any, session: Session, operation: str) -> Iterator[Callable[[Any], None]]:
    from opentelemetry.propagate import inject

    url = session.url
    namespace, _, collection = url.path.strip("/").rpartition("/")
    attributes = {
        "db.system.name": session.driver.engine,
        "db.operation.name": operation,
        "db.collection.name": collection,
        "db.namespace": url.options.get("db", namespace if url.host else None),
        "server.address": url.host,
        "server.port": url.port,
    }
    with trace.get_tracer("hybridsearcher").start_as_current_span(
        f"{operation} {collection}".strip(),
        kind=trace.SpanKind.CLIENT,
        attributes={name: value for name, value in attributes.items() if value},
        record_exception=False,  # An error's message can quote a document.
        set_status_on_exception=False,
    ) as current:
        headers: dict[str, str] = {}
        inject(headers)
        token = trace_headers.set(headers)
        try:
            yield lambda result: current.set_attributes(_result_attributes(result))
        except Exception as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            trace_headers.reset(token)


def _result_attributes(result: object) -> dict[str, Any]:
    if isinstance(result, Hits):
        return {
            "db.response.returned_rows": len(result),
            "hybridsearcher.plan.mode": result.plan.mode,
            "hybridsearcher.plan.code": result.plan.code,
        }
    if isinstance(result, WriteResult):
        return {"hybridsearcher.written": result.written, "hybridsearcher.rejected": len(result.rejected)}
    if isinstance(result, list) and len(result) > 1 and isinstance(result[0], Hits):
        return {"db.operation.batch.size": len(result)}
    return {}
