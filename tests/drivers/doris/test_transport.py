"""The pool, deadlines, TLS and error mapping, against the stand-in."""

import os
import socket
import ssl
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pymysql
import pytest
import trustme

from hybridsearcher.drivers.doris.requests import Sql
from hybridsearcher.drivers.doris.transport import BorrowedTransport, PooledTransport
from hybridsearcher.drivers.interrupts import CURRENT, Cancellation, Cancelled
from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
)
from hybridsearcher.url import Url
from tests.standins.doris import DorisStandIn, Login

PASSWORD = "plänted-秘密-pw"
ONE = Sql("SELECT 1")
LONG = Sql(f"SELECT '{'x' * 20_000}'")  # Trickled, its reply outlasts the suite's time limit.


@pytest.fixture
def transport(stack):
    def transport(port, *, login="root", options="", client=None, size=4):
        url = Url.parse(f"doris://{login}@127.0.0.1:{port}/test/t{options}")
        made = PooledTransport(url, port, size) if client is None else BorrowedTransport(url, port, client)
        stack.callback(made.close)
        return made

    return transport


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls_server(stack, authority, tmp_path):
    def start(name="127.0.0.1"):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        return stack.enter_context(DorisStandIn(tls=context)), f"?ca={tmp_path / 'ca.pem'}"

    return start


def test_a_connection_is_reused_also_after_an_sql_error(server, transport):
    pool = transport(server.port)
    with pytest.raises(IndexNotFoundError) as raised:
        pool.send(Sql("SELECT id FROM test.missing"), 10)
    assert isinstance(raised.value.__cause__, pymysql.MySQLError)
    assert pool.send(ONE, 10) == ((1,),)
    assert server.connections == 1


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(
    ("how", "error"),
    [
        ("stall", DeadlineError),
        ("trickle", DeadlineError),
        ("reset", EngineUnavailableError),
        ("cut", EngineUnavailableError),
    ],
)
def test_a_spoilt_request_ends_and_its_connection_is_not_reused(server, tls_server, transport, secure, how, error):
    server, options = tls_server() if secure else (server, "")
    pool = transport(server.port, options=options, size=1)
    pool.send(ONE, 10)
    server.fail_next("xxx", how=how)
    with pytest.raises(error) as raised:
        pool.send(LONG, 0.2 if error is DeadlineError else 10)
    assert error is DeadlineError or raised.value.transient
    assert pool.send(ONE, 10) == ((1,),)
    assert server.connections == 2


def test_cancelling_frees_a_thread_that_waits_for_a_reply_or_for_room(server, transport):
    pool = transport(server.port, size=1)
    server.fail_next("SELECT", how="stall")
    first, second = Cancellation(), Cancellation()

    def send(cancellation):
        CURRENT.set(cancellation)
        return pool.send(ONE, 3_600)

    with ThreadPoolExecutor(2) as threads:
        stalled = threads.submit(send, first)
        server.stalled.wait()
        queued = threads.submit(send, second)
        with pytest.raises(DeadlineError):
            pool.send(ONE, 0.05)
        second.request()
        assert isinstance(queued.exception(), Cancelled)
        first.request()
        assert isinstance(stalled.exception(), Cancelled | EngineUnavailableError)
    assert pool.send(ONE, 10) == ((1,),)
    assert server.connections == 2


def test_a_server_that_never_greets_runs_into_the_deadline(transport):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DeadlineError):
        transport(silent.getsockname()[1]).send(ONE, 0.1)


def test_a_refused_connection_is_transient(transport):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(EngineUnavailableError, match="refused") as raised:
            transport(reserved.getsockname()[1]).send(ONE, 10)
    assert raised.value.transient


def test_a_greeting_that_is_not_mysql_is_our_error(transport):
    def greet():
        with listener.accept()[0] as peer:
            peer.sendall(b"\3\0\0\0abc")

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as threads:
        threads.submit(greet)
        with pytest.raises(EngineUnavailableError, match="not MySQL"):
            transport(listener.getsockname()[1]).send(ONE, 10)


def test_a_connection_that_died_while_idle_is_replaced_before_use(server, transport):
    pool = transport(server.port)
    pool.send(ONE, 10)
    server.disconnect_all()
    assert pool.send(ONE, 10) == ((1,),)


@pytest.mark.parametrize("borrowed", [False, True])
def test_threads_get_their_own_replies_within_the_pool_size(server, transport, connect, borrowed):
    pool = transport(server.port, size=3, client=connect(server) if borrowed else None)
    with ThreadPoolExecutor(16) as threads:
        replies = list(threads.map(lambda n: pool.send(Sql(f"SELECT {n}"), 60)[0][0], range(300)))
    assert replies == list(range(300))
    assert server.connections <= (1 if borrowed else 3)


def test_the_callers_connection_keeps_its_settings_and_stays_open(server, transport, connect):
    client = connect(server, cursorclass=pymysql.cursors.DictCursor)
    borrowed = transport(server.port, client=client)
    server.statements.clear()
    assert borrowed.send(ONE, 10) == ((1,),)
    borrowed.close()
    assert client.open
    assert server.statements == ["SELECT 1"]


def test_a_late_reply_on_the_callers_connection_ends_the_call_and_is_not_taken_for_the_next(server, transport, connect):
    borrowed = transport(server.port, client=connect(server))
    server.fail_next("SELECT 2", how="trickle")
    for late in (Sql("SELECT 2"), Sql("SELECT 3")):
        with pytest.raises(DeadlineError):
            borrowed.send(late, 0.05)
    assert borrowed.send(ONE, 60) == ((1,),)
    assert "SELECT 3" not in server.statements
    server.disconnect_all()
    with pytest.raises(EngineUnavailableError, match="reconnect it"):
        borrowed.send(ONE, 10)


def test_the_callers_connection_needs_no_thread_for_each_request(server, transport, connect, monkeypatch):
    borrowed = transport(server.port, client=connect(server))
    borrowed.send(ONE, 10)
    monkeypatch.setattr(threading.Thread, "start", None)
    assert borrowed.send(ONE, 10) == ((1,),)


def test_a_renamed_vendor_method_is_no_outage(server, searcher, monkeypatch):
    docs = searcher()
    docs.exists()
    monkeypatch.delattr(pymysql.cursors.Cursor, "fetchall")
    server.statements.clear()
    with pytest.raises(HybridSearchError, match="AttributeError") as raised:
        docs.exists()
    assert not getattr(raised.value, "transient", False)
    assert len(server.statements) == 1


def test_something_else_as_client_is_refused(server, transport):
    with pytest.raises(InvalidInputError, match="pymysql connection"):
        transport(server.port, client=object())


def test_tls_is_verified_and_never_falls_back(server, tls_server, transport):
    unknown_authority, _ = tls_server()
    wrong_name, trusted = tls_server("elsewhere.invalid")
    for peer, options in [(unknown_authority, "?tls=true"), (wrong_name, trusted), (server, "?tls=true")]:
        with pytest.raises(EngineUnavailableError, match="TLS handshake") as raised:
            transport(peer.port, options=options).send(ONE, 10)
        assert not raised.value.transient
        assert peer.connections == 0


def test_a_password_may_be_any_text_and_appears_in_no_error(stack, transport):
    server = stack.enter_context(DorisStandIn(logins={"reader": Login(PASSWORD, read_only=True)}))
    reader = transport(server.port, login=f"reader:{quote(PASSWORD)}")
    assert reader.send(ONE, 10) == ((1,),)
    for denied in (reader, transport(server.port, login=f"nobody:{quote(PASSWORD)}")):
        with pytest.raises(AuthError) as raised:
            denied.send(Sql("DROP TABLE test.t"), 10)
        told = "".join(traceback.format_exception(raised.value)) + repr(raised.value.__cause__)
        assert "nted-" not in told


@pytest.mark.parametrize(
    ("message", "error", "transient"),
    [
        ("tablet 10 has no queryable replicas", EngineUnavailableError, True),
        ("(10.0.0.1)[MEM_LIMIT_EXCEEDED]Allocator mem tracker check failed", EngineUnavailableError, False),
        ("Permission denied: user ['a'@'%'] does not have privilege for [SELECT]", AuthError, False),
        ("query timeout", DeadlineError, False),
        ("[INVALID_ARGUMENT]cannot read 'Access denied'", InvalidInputError, False),
    ],
)
def test_error_1105_is_told_apart_by_its_text(server, transport, message, error, transient):
    server.fail_next("SELECT", message)
    with pytest.raises(error) as raised:
        transport(server.port).send(ONE, 10)
    assert getattr(raised.value, "transient", False) == transient


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_process_leaves_the_parents_connection_alone(server):
    script = f"""
import os
from hybridsearcher import HybridSearcher
docs = HybridSearcher({server.url("t")!r})
docs.exists()
if (child := os.fork()) == 0:
    docs.exists()
    docs.close()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
docs.exists()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert server.connections == 2


def test_a_statement_past_the_packet_limit_is_not_sent(server, transport):
    with pytest.raises(InvalidInputError, match="past the limit"):
        transport(server.port).send(Sql("x" * 2**24), 10)
    assert server.connections == 0
