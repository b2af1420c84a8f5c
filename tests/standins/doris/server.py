"""The stand-in's listener, logins and planned faults."""

import contextlib
import re
import secrets
import socket
import threading
from dataclasses import dataclass

from tests.standins.doris import wire
from tests.standins.doris.queries import Result
from tests.standins.doris.session import Session
from tests.standins.doris.syntax import statements_of
from tests.standins.doris.values import Refused

_QUIT, _USE, _QUERY = 1, 2, 3
_MAX_PACKET = 16 << 20


@dataclass(frozen=True)
class Login:
    password: str = ""
    read_only: bool = False


@dataclass(frozen=True)
class _Fault:
    pattern: str
    how: str
    refusal: Refused


class DorisStandIn:
    """A stand-in for one Doris frontend with the database `test`, and `root` with no password.

    `statements` holds every query received, `connections` counts logins, and `ann_searches` counts the scans whose
    shape would have used an ANN index. `tls` is a server-side SSLContext; `variables` are global settings. With
    `publish_ms`, a load takes that long to become visible, and one that would not wait stays invisible.
    """

    host = "127.0.0.1"

    def __init__(self, version="4.1.4", *, logins=None, backends=1, tls=None, variables=None):
        self.version, self.backends, self.tls, self.variables = version, backends, tls, variables or {}
        self.release = tuple(map(int, version.split(".")))
        self.logins = {"root": Login(), **(logins or {})}
        self.databases = {"test": {}}
        self.statements = []
        self.connections = self.ann_searches = self.publish_ms = 0
        self.stalled = threading.Event()  # Set when a statement meets a planned stall.
        self.builds = []
        self._faults = []
        self._clients = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self):
        self._listener = socket.create_server((self.host, 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, name="doris-stand-in", daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        socket.create_connection((self.host, self.port)).close()  # Wakes accept().
        self._acceptor.join()
        self._listener.close()
        self.disconnect_all()

    def url(self, table, login="root"):
        return f"doris://{login}@{self.host}:{self.port}/test/{table}"

    def fail_next(self, pattern, message="injected failure", *, code=1105, how="error"):
        """Spoil the next statement that the regular expression finds.

        Without running it: "error" answers with the message, "reset" hangs up, and "stall" never answers.
        After running it: "cut" sends half of the reply, and "trickle" sends a byte every 50 ms.
        """
        assert how in ("error", "reset", "stall", "cut", "trickle")
        self._faults.append(_Fault(pattern, how, Refused(message, code)))

    def disconnect_all(self):
        """Hang up on every client, as a restart or an idle time-out would."""
        for thread, channel in list(self._clients.items()):
            with contextlib.suppress(OSError):
                channel.sock.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self):
        while True:
            sock, _ = self._listener.accept()
            if self._stopping.is_set():
                sock.close()
                return
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            channel = wire.Channel(sock)
            thread = threading.Thread(target=self._serve, args=[channel], name="doris-stand-in", daemon=True)
            with self._lock:
                self._clients[thread] = channel
                thread.start()

    def _serve(self, channel):
        try:
            with contextlib.suppress(OSError):
                session = self._log_in(channel)
                while session and (packet := channel.read())[0] != _QUIT:
                    if packet[0] == _QUERY:
                        self._answer(channel, session, packet[1:].decode())
                        continue
                    if packet[0] == _USE:
                        session.database = packet[1:].decode()
                    channel.send(wire.ok())
        finally:
            channel.sock.close()
            del self._clients[threading.current_thread()]

    def _log_in(self, channel):
        salt = secrets.token_hex(10).encode()
        channel.send(wire.greeting(salt, tls=self.tls is not None))
        packet = channel.read()
        if int.from_bytes(packet[:4], "little") & wire.SSL and self.tls:
            channel.sock = self.tls.wrap_socket(channel.sock, server_side=True)
            packet = channel.read()
        channel.multi_statements = bool(int.from_bytes(packet[:4], "little") & wire.MULTI_STATEMENTS)
        user, proof, database = wire.login(packet)
        if user not in self.logins or proof != wire.proof(self.logins[user].password, salt):
            return channel.send(wire.error(Refused(f"Access denied for user '{user}@{self.host}'", 1045)))
        if database and database not in self.databases:
            return channel.send(wire.error(Refused(f"Unknown database '{database}'", 1049)))
        with self._lock:
            self.connections += 1
        channel.send(wire.ok())
        return Session(self, user, database)

    def _answer(self, channel, session, sql):
        with self._lock:
            self.statements.append(sql)
            if fault := next((fault for fault in self._faults if re.search(fault.pattern, sql)), None):
                self._faults.remove(fault)
            how = fault and fault.how
            if how not in ("reset", "stall"):
                reply = channel.framed(
                    [wire.error(fault.refusal)] if how == "error" else self._run_all(channel, session, sql)
                )
        if how == "stall":
            self.stalled.set()
            channel.sock.recv(1)  # Returns when the client gives up.
        elif how == "cut":
            channel.sock.sendall(reply[: len(reply) // 2])
        elif how == "trickle":
            for byte in reply:
                channel.sock.sendall(bytes([byte]))
                self._stopping.wait(0.05)
        elif how != "reset":
            channel.sock.sendall(reply)
        if how in ("reset", "stall", "cut"):
            raise ConnectionError

    def _run_all(self, channel, session, query):
        """Doris runs every statement of a query, and gives only the last reply to a client that did not ask for all."""
        *earlier, last = statements_of(query)
        packets = []
        for sql in earlier:
            if (reply := self._run(session, sql))[0][0] == 0xFF:
                return packets + reply
            packets += wire.more_follow(reply) * channel.multi_statements
        return packets + self._run(session, last)

    def _run(self, session, sql):
        try:
            if len(sql.encode()) > _MAX_PACKET:
                raise Refused("Got a packet bigger than 'max_allowed_packet' bytes", 1153)
            outcome = session.execute(sql)
        except Refused as refusal:
            return [wire.error(refusal)]
        if isinstance(outcome, Result):
            return wire.result_set(outcome, short_floats=self.release < (4, 1, 4))
        return [wire.ok(outcome)]
