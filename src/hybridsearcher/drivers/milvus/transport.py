"""Sending calls: on a gRPC channel of our own, or through the caller's `MilvusClient`.

For a URL, `MilvusClient` is left out on purpose. Given a timeout it retries until that runs out, whatever `retry_times`
says, it cannot be interrupted, and it logs each failure, filter text included, to stderr.
"""

from __future__ import annotations

import asyncio
import base64
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

from hybridsearcher.drivers.interrupts import Cancelled, interruptible
from hybridsearcher.drivers.milvus import client, failures, lite, vendor
from hybridsearcher.drivers.milvus.layout import Release
from hybridsearcher.drivers.milvus.requests import CreateCollection, Exclusive, GetVersion, Rpc
from hybridsearcher.drivers.steps import Compute
from hybridsearcher.drivers.threads import Workers
from hybridsearcher.errors import DeadlineError, HybridSearchError, InvalidInputError

_CHANNEL_OPTIONS = {
    "grpc.enable_retries": 0,
    "grpc.max_send_message_length": -1,
    # A read whose reply is larger is split.
    "grpc.max_receive_message_length": 64 * 2**20,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 5_000,
    # A pool shared between channels would carry one's wait before reconnecting over to the next.
    "grpc.use_local_subchannel_pool": 1,
}
_LONGEST_CONNECT_SECONDS = 20  # gRPC's default.
_BROKEN = ("UNAVAILABLE", "DEADLINE_EXCEEDED")
_TURN_POLL_SECONDS = 0.002
_LONGEST_LITE_WRITE_SECONDS = 3_600
_MAX_THREADS = 256


@dataclass(frozen=True, slots=True)
class Endpoint:
    place: str
    """host:port, or the folder of Milvus Lite."""
    in_process: bool = False
    tls: bool = False
    ca: str | None = None
    database: str | None = None
    login: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    client: Any = field(default=None, repr=False)


def is_async_client(given: object) -> bool:
    return inspect.iscoroutinefunction(getattr(given, "hybrid_search", None))


@dataclass(eq=False, slots=True)
class _Connection:
    """A channel. One that broke or stalled gets no new calls, and the last call on it closes it."""

    address: str
    channel: Any
    stub: Any
    calls: int = 0


class _Transport:
    """What the blocking and the async transport share: everything but the waiting."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._vendor = vendor.load("milvus-lite" if endpoint.in_process else "milvus")
        self._client = endpoint.client
        self._lock = threading.Lock()
        self._connection: _Connection | None = None
        self._folder = lite.LiteFolder(endpoint.place) if endpoint.in_process and self._client is None else None
        self._lite = lite.place(endpoint.place) if endpoint.in_process else None
        self._secrets = list(endpoint.secrets)
        self._process = os.getpid()
        self._errors = (self._vendor.grpc.RpcError, self._vendor.pymilvus.MilvusException)
        if self._client is not None and not hasattr(self._client, "hybrid_search"):
            raise InvalidInputError(f"client must be pymilvus's MilvusClient, not {type(self._client).__name__}.")
        self._metadata = [("dbname", endpoint.database)] if endpoint.database else []
        if endpoint.login:
            self._secrets.append(login := base64.b64encode(endpoint.login.encode()).decode())
            self._metadata.append(("authorization", login))
        try:
            self._authority = Path(endpoint.ca).read_bytes() if endpoint.ca else None
        except OSError as error:
            raise InvalidInputError(f"The file in the URL option ca cannot be read: {error}.") from error

    def _take_connection(self, channels: Any, request: Rpc, expires: float) -> _Connection:
        with self._lock:
            if self._connection is None:
                # Closing a channel does not end a handshake that hangs. Despite its name, this option does.
                # It comes just after the deadline, so that the caller is told of a time-out and not of an outage.
                connect_ms = int(1000 * min(max(expires - monotonic(), 0) + 0.5, _LONGEST_CONNECT_SECONDS))
                options = _CHANNEL_OPTIONS | {"grpc.min_reconnect_backoff_ms": connect_ms}
                address = self._endpoint.place
                if self._folder:
                    address = self._folder.open(create=isinstance(request, CreateCollection))
                    options["grpc.enable_http_proxy"] = 0
                    del options["grpc.keepalive_time_ms"]  # Lite would end a long call for its pings.
                if self._endpoint.tls:
                    trust = self._vendor.grpc.ssl_channel_credentials(self._authority)
                    channel = channels.secure_channel(f"dns:///{address}", trust, list(options.items()))
                else:
                    channel = channels.insecure_channel(f"dns:///{address}", list(options.items()))
                self._connection = _Connection(address, channel, self._vendor.stub(channel))
            self._connection.calls += 1
            return self._connection

    def _give_back(self, connection: _Connection, *, broken: bool) -> bool:
        """End a call on the connection, and return whether the caller must close it."""
        with self._lock:
            if broken and self._connection is connection:
                self._connection = None
            connection.calls -= 1
            return not connection.calls and self._connection is not connection

    def _retire(self) -> _Connection | None:
        """The connection to close now, if no call is on it."""
        with self._lock:
            connection, self._connection = self._connection, None
            return connection if connection and not connection.calls else None

    def _turn(self, request: Rpc) -> threading.Lock | None:
        return self._lite.turn if self._lite and not request.only_reads else None

    @contextmanager
    def _guarding_lite(self, request: Rpc) -> Iterator[None]:
        """After a disk fault Lite goes on taking writes, and its next flush deletes the log of rows that it never
        saved. Opening the collection again replays that log, so nothing is written until then."""
        damaged = self._lite.damaged if self._lite else set()
        if request.changes_rows and request.collection in damaged:
            raise lite.DamagedError(
                f"Milvus Lite at {self._endpoint.place} failed to write to its disk, and another write could make it "
                "lose documents. Make room and restart it; it then recovers them from its log."
            )
        try:
            yield
        except failures.NotLoadedError:
            damaged.discard(request.collection)  # Which is how a restarted Lite starts.
            raise
        except HybridSearchError as error:
            if self._lite and request.changes_rows and lite.is_disk_fault(error):
                damaged.add(request.collection)
                if self._folder:
                    self._folder.stop()
            raise

    def _checked(self, request: Rpc, reply: Any) -> Any:
        status = getattr(reply, "status", reply)
        if status.code or status.error_code:
            raise failures.from_status(status.code, status.error_code, self._masked(status.reason), status.retriable)
        return request.read(reply)

    def _noted(self, request: Rpc, result: Any) -> Any:
        if isinstance(request, GetVersion):
            self._lite = lite.place(self._endpoint.place) if Release(result).lite else None
        return result

    def _client_call(self, name: str, arguments: dict[str, Any], expires: float) -> Any:
        # A rate limit is left to the searcher, which slows all its writes.
        return getattr(self._client, name)(**arguments, timeout=self._left(expires), retry_on_rate_limit=False)

    def _left(self, expires: float) -> float:
        if (left := expires - monotonic()) <= 0:
            raise self._late()
        return left

    def _late(self) -> DeadlineError:
        return DeadlineError(f"Milvus at {self._endpoint.place} did not answer in time.")

    def _mapped(self, error: Any, expires: float) -> HybridSearchError:
        """Our error, to be raised outside the `except` block: the vendor's is its cause only if it holds no secret."""
        mapped: HybridSearchError
        if isinstance(error, self._vendor.grpc.RpcError):
            said = error.details() or ""
            mapped = failures.from_grpc(error.code().name, self._masked(said), self._endpoint.place, self._endpoint.tls)
        else:
            said, retriable = str(error.message), getattr(error, "retriable", False)
            if monotonic() >= expires or not isinstance(error.code, int):
                mapped = self._late()  # The client went on trying until its timeout.
            else:
                mapped = failures.from_status(error.code, error.compatible_code, self._masked(said), retriable)
        if self._masked(text := f"{error} {said}") == text:
            mapped.__cause__ = error
        return mapped

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


class MilvusTransport(_Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        if is_async_client(self._client):
            raise InvalidInputError("An AsyncMilvusClient needs an AsyncHybridSearcher.")
        self._workers = Workers("hybridsearcher-milvus", _MAX_THREADS)

    def send(self, request: Rpc, timeout: float) -> Any:
        expires, turn = monotonic() + timeout, self._turn(request)
        message = self._message(request)
        if turn and not turn.acquire(timeout=timeout):
            raise DeadlineError("The timeout ran out while Milvus Lite was busy with other writes.")
        # Lite carries on with a write whose caller has gone, so its turn lasts, and its outcome is seen, to the end.
        to_the_end = turn is not None and self._endpoint.in_process
        until = expires + _LONGEST_LITE_WRITE_SECONDS if to_the_end else expires

        def exchange() -> Any:
            try:
                return self._exchange(request, message, until)
            finally:
                if turn:
                    turn.release()

        return self._on_a_worker(exchange, expires) if to_the_end or self._client is not None else exchange()

    def _message(self, request: Rpc) -> Any:
        return (
            None if self._client is not None or isinstance(request, Exclusive) else request.message(self._vendor.protos)
        )

    def _run_exclusive(self, request: Exclusive, expires: float) -> Any:
        steps = request.steps()
        try:
            step = next(steps)
            while True:
                try:
                    if isinstance(step, Compute):
                        outcome = step.function()
                    else:
                        assert isinstance(step, Rpc)
                        outcome = self._exchange(step, self._message(step), expires)
                except HybridSearchError as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as finished:
            return finished.value

    def _exchange(self, request: Rpc, message: Any, expires: float) -> Any:
        if isinstance(request, Exclusive):
            return self._run_exclusive(request, expires)
        with self._guarding_lite(request):
            if self._client is not None:
                return self._noted(request, self._through_client(request, expires))
            return self._noted(request, self._checked(request, self._call(request, message, expires)))

    def _on_a_worker(self, job: Callable[[], Any], expires: float) -> Any:
        work, ended = self._workers.submit(job), threading.Event()
        work.add_done_callback(lambda _: ended.set())
        with interruptible(ended.set):
            interrupted = ended.wait(expires - monotonic())
        if work.done():
            return work.result()
        raise Cancelled if interrupted else self._late()

    def _through_client(self, request: Rpc, expires: float) -> Any:
        calls, reply = client.calls(self._vendor.pymilvus, request), None
        try:
            while True:
                reply = self._client_call(*calls.send(reply), expires)
        except StopIteration as finished:
            return finished.value
        except self._errors as error:
            failure = self._mapped(error, expires)
        raise failure

    def _call(self, request: Rpc, message: Any, expires: float) -> Any:
        if (
            self._folder
            and self._lite
            and (connection := self._connection)
            and connection.address != self._lite.address
        ):
            self._close_line()
        connection, broken = self._take_connection(self._vendor.grpc, request, expires), False
        try:
            method = getattr(connection.stub, request.method)
            if threading.current_thread() is threading.main_thread():
                # Nothing cancels this thread, and a call that can be cancelled makes gRPC start another.
                return method(message, timeout=expires - monotonic(), metadata=self._metadata)
            call = method.future(message, timeout=expires - monotonic(), metadata=self._metadata)
            try:
                with interruptible(call.cancel):
                    return call.result()
            finally:
                call.cancel()
        except self._vendor.grpc.FutureCancelledError:
            broken = True
            raise Cancelled from None
        except self._vendor.grpc.RpcError as error:
            broken, failure = error.code().name in _BROKEN, self._mapped(error, expires)
        finally:
            if self._give_back(connection, broken=broken):
                connection.channel.close()
        raise failure

    def _close_line(self) -> None:
        if connection := self._retire():
            connection.channel.close()

    def close(self) -> None:
        if self._process != os.getpid():
            return
        self._workers.close()
        self._close_line()
        if self._folder:
            self._folder.release()


class AsyncMilvusTransport(_Transport):
    async def send(self, request: Rpc, timeout: float) -> Any:
        expires, turn = monotonic() + timeout, self._turn(request)
        while turn and not turn.acquire(blocking=False):
            await asyncio.sleep(_TURN_POLL_SECONDS)
        try:
            with self._guarding_lite(request):
                if self._client is not None:
                    return self._noted(request, await self._through_client(request, expires))
                return self._noted(request, self._checked(request, await self._call(request, expires)))
        finally:
            if turn:
                turn.release()

    async def _through_client(self, request: Rpc, expires: float) -> Any:
        calls, reply = client.calls(self._vendor.pymilvus, request), None
        try:
            while True:
                reply = await self._client_call(*calls.send(reply), expires)
        except StopIteration as finished:
            return finished.value
        except self._errors as error:
            failure = self._mapped(error, expires)
        raise failure

    async def _call(self, request: Rpc, expires: float) -> Any:
        message = request.message(self._vendor.protos)
        connection, broken = self._take_connection(self._vendor.grpc.aio, request, expires), False
        try:
            method = getattr(connection.stub, request.method)
            return await method(message, timeout=expires - monotonic(), metadata=self._metadata)
        # gRPC's frames are cut from both tracebacks: they hold the call, which keeps a closed channel's socket open.
        except self._vendor.grpc.RpcError as error:
            broken, failure = error.code().name in _BROKEN, self._mapped(error.with_traceback(None), expires)
        except asyncio.CancelledError as cancelled:
            broken = True  # The deadline comes as a cancellation.
            cancelled.__traceback__ = cancelled.__context__ = None
            raise
        finally:
            if self._give_back(connection, broken=broken):
                await connection.channel.close()
        raise failure

    async def close(self) -> None:
        if self._process == os.getpid() and (connection := self._retire()):
            await connection.channel.close()
