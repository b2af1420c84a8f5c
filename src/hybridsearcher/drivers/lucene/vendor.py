"""A vendor's client that the caller gave as `client=`, as the transports need it."""

from __future__ import annotations

import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.lucene.http import Answer, Http

T = TypeVar("T")


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not sockets.deadline.get()


class Vendor(ABC):
    """What differs between the two vendors' clients. A sync and an async client differ only in what is awaited."""

    loggers: ClassVar[tuple[str, ...]]
    """These print request and reply bodies. They stay silent for our requests, and only for ours."""
    failures: tuple[type[Exception], ...]
    """What the client raises for a broken connection or reply."""
    asynchronous: bool

    def __init__(self, client: Any) -> None:
        self.client = client
        for name in self.loggers:
            logging.getLogger(name).addFilter(_is_not_ours)

    @abstractmethod
    def perform(self, request: Http, timeout: float) -> Any:
        """Send the request as the client's own methods would."""

    @abstractmethod
    def answer(self, outcome: Any) -> Answer: ...

    @abstractmethod
    def refusal(self, error: Exception) -> Answer | None:
        """The reply that the client raised this error for, if there was one."""

    @abstractmethod
    def leave_out(self, error: BaseException) -> None:
        """Tell the client's pool that the host which `error` came from did not answer in time."""


def host_behind(error: BaseException, hosts: Iterable[T]) -> T | None:
    """Which of a client's hosts was being called. Neither vendor's errors say, but their tracebacks pass through it."""
    callees = {id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)}
    return next((host for host in hosts if id(host) in callees), None)
