"""The time that one call has, and the retries that fit in it."""

from __future__ import annotations

import logging
from time import monotonic

from hybridsearcher.drivers.interrupts import Cancellation, Cancelled
from hybridsearcher.drivers.steps import Request
from hybridsearcher.errors import DeadlineError, EngineUnavailableError, HybridSearchError

MAX_RETRIES = 5
_FIRST_PAUSE = 0.05
# Somebody is waiting for these, and holding them would add to an overload. The others wait a throttle out.
_INTERACTIVE = frozenset({"search", "count", "exists", "describe", "translate"})

logger = logging.getLogger("hybridsearcher")


class Deadline:
    __slots__ = ("_paused_for", "cancellation", "expires", "operation", "timeout")

    def __init__(self, timeout: float, operation: str = "search", expires: float | None = None) -> None:
        self.operation = operation
        self.timeout = timeout
        self.expires = monotonic() + timeout if expires is None else expires
        self.cancellation = Cancellation()
        self._paused_for: Exception | None = None

    def branch(self) -> Deadline:
        """For spawned steps, which keep this expiry and can be cancelled alone."""
        return Deadline(self.timeout, self.operation, self.expires)

    def restart(self) -> None:
        self.expires = monotonic() + self.timeout

    def left(self, purpose: str) -> float:
        if self.cancellation.requested:
            raise Cancelled
        paused_for, self._paused_for = self._paused_for, None
        if (left := self.expires - monotonic()) <= 0:
            raise paused_for or self.missed(purpose)  # A pause can oversleep.
        return left

    def missed(self, purpose: str) -> DeadlineError:
        return DeadlineError(f"The timeout of {self.timeout:g} s ran out while {purpose}.")

    def pause(self, attempt: int, error: Exception) -> float:
        """The seconds to wait before retry number `attempt`. Raises `error` when there is to be none."""
        from random import uniform

        asked = getattr(error, "retry_after", None) or 0.0
        pause: float = asked + _FIRST_PAUSE * 2 ** min(attempt - 1, 4) * uniform(0.5, 1.0)
        patient = getattr(error, "throttled", False) and self.operation not in _INTERACTIVE
        if (attempt > MAX_RETRIES and not patient) or monotonic() + pause >= self.expires:
            raise error
        # Only the class, since a message can quote a document.
        logger.debug("Retry %d in %.3f s, after %s.", attempt, pause, type(error).__name__)
        self._paused_for = error
        return pause

    def pause_after_failure(self, attempt: int, request: Request, error: Exception) -> float:
        """The same for a request that failed, which is repeated only if that is safe and may help."""
        if not isinstance(error, HybridSearchError):
            raise EngineUnavailableError(f"The driver failed with {type(error).__name__}.") from error
        if isinstance(error, EngineUnavailableError) and error.transient and (request.repeatable or error.throttled):
            return self.pause(attempt, error)
        raise error
