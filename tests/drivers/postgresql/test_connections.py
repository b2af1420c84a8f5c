"""Logins, TLS, cancelling, the caller's connections and a pooler."""

import asyncio
import contextlib
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import psycopg
import psycopg_pool
import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    AuthError,
    DeadlineError,
    DenseField,
    EngineUnavailableError,
    F,
    HybridSearcher,
    IndexNotFoundError,
    InvalidInputError,
    Schema,
    TextField,
    UnsupportedError,
)
from hybridsearcher.drivers.postgresql import PostgresDriver
from tests.reliability.support import done, eventually, opened
from tests.servers.postgresql import authority_file, connect
from tests.servers.process import ServerProcess, free_ports, hand_over, is_listening, unprivileged, work_folder

SCHEMA = Schema({"body": TextField(), "vec": DenseField(2, "l2"), "team": str})
DOCUMENTS = [{"id": key, "body": f"pear {key}", "vec": [at, 0], "team": "red"} for at, key in enumerate("abc")]


@pytest.fixture
def docs(searcher):
    docs = searcher()
    docs.create(SCHEMA)
    docs.upsert(DOCUMENTS)
    return docs


def login(server):
    return {"host": server.host, "port": server.port, "user": server.user, "password": server.password}


def pool_workers():
    named = {thread: thread.name for thread in threading.enumerate()} | {t: t.get_name() for t in asyncio.all_tasks()}
    return {worker for worker, name in named.items() if name.startswith("hybridsearcher-pool")}


async def together(docs, method, times):
    """The outcome of each of some calls that run at once."""
    call, loop = getattr(docs, method), asyncio.get_running_loop()
    with ThreadPoolExecutor(times) as threads:
        start = call if isinstance(docs, AsyncHybridSearcher) else lambda: loop.run_in_executor(threads, call)
        return await asyncio.gather(*(start() for _ in range(times)), return_exceptions=True)


def test_tls_is_verified(packaged, docs, searcher, sql):
    ca = authority_file(packaged)
    assert searcher(url={"ca": ca}).count() == 3
    assert sql("SELECT bool_or(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE pid <> pg_backend_pid()")[
        0
    ][0]
    for server, options in [(packaged, {"tls": "true"}), (replace(packaged, host="localhost"), {"ca": ca})]:
        with pytest.raises(EngineUnavailableError, match="TLS handshake") as raised:
            searcher(server=server, url=options).count()
        assert not raised.value.transient


def test_a_missing_privilege_says_what_to_run(packaged, docs, namespace, searcher, sql):
    reader = searcher(server=packaged.as_user("reader"))
    other = searcher("other", server=packaged.as_user("reader"))
    uses = [reader.exists, lambda: reader.search("pear"), lambda: reader.upsert(DOCUMENTS)]
    for call in (*uses, lambda: other.create(SCHEMA)):
        with pytest.raises(AuthError) as raised:
            call()
        sql(str(raised.value).partition(" run: ")[2])
        call()


def test_what_only_the_owner_may_do_names_the_role(packaged, docs, namespace, searcher, sql):
    sql(
        f"GRANT ALL ON SCHEMA {namespace} TO reader; GRANT SELECT, UPDATE ON ALL TABLES IN SCHEMA {namespace} TO reader"
    )
    reader = searcher(server=packaged.as_user("reader"))
    for call in (reader.optimize, reader.drop, lambda: reader.add_fields({"year": int})):
        with pytest.raises(AuthError, match='GRANT "writer" TO "reader";'):
            call()


def test_row_security_applies_to_every_leg(packaged, docs, namespace, searcher, sql):
    sql(f"GRANT USAGE ON SCHEMA {namespace} TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA {namespace} TO reader")
    reader = searcher(server=packaged.as_user("reader"))
    assert reader.search("pear a b").ids == ["a", "b", "c"]
    sql("ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY only_c ON docs USING (id = 'c')")
    for vector in (None, [0, 0]):
        hits = reader.search("pear a b", vector=vector, window=2, limit=2, fields=[], total=True)
        assert (hits.ids, hits.total) == (["c"], 1)


def test_a_table_that_a_view_needs_is_not_dropped(docs, sql):
    sql("CREATE VIEW ids AS SELECT id FROM docs")
    with pytest.raises(InvalidInputError, match="depend on it"):
        docs.drop()
    assert len(docs.search("pear")) == 3


def test_a_missing_database_or_extension_says_what_to_run(packaged, index_name):
    admin = replace(packaged.as_user("admin"), database=index_name)
    with connect(packaged.as_user("admin")) as connection, HybridSearcher(admin.url("docs")) as docs:
        with pytest.raises(IndexNotFoundError, match="CREATE DATABASE"):
            docs.create(SCHEMA)
        connection.execute(f"CREATE DATABASE {index_name}")
        try:
            with pytest.raises(UnsupportedError, match="CREATE EXTENSION vector"):
                docs.create(SCHEMA)
            with connect(admin) as inside:  # Where hosted services put it: off the search path.
                inside.execute("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
            docs.create(SCHEMA)
            docs.upsert(DOCUMENTS)
            assert docs.search("pear b", vector=[1, 0], fields=["vec"])[0].fields == {"vec": [1, 0]}
            with connect(admin) as inside, HybridSearcher(admin.as_user("reader").url("docs")) as reader:
                with pytest.raises(AuthError) as raised:
                    reader.search(vector=[1, 0])
                inside.execute(str(raised.value).partition(" run: ")[2])
                assert reader.search(vector=[1, 0]).ids[0] == "b"
        finally:
            connection.execute(f"DROP DATABASE {index_name} WITH (FORCE)")


@pytest.mark.parametrize("how", ["late", "late async", "late client", "cancelled"])
async def test_a_call_that_ends_cancels_its_statement(postgresql, docs, namespace, sql, stack, how):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'docs'::regclass"
    client = stack.enter_context(connect(postgresql)) if how == "late client" else None
    searcher_class = AsyncHybridSearcher if how in ("late async", "cancelled") else HybridSearcher
    async with opened(searcher_class, postgresql.url("docs", schema=namespace), client=client, timeout=600) as other:
        await done(other.count())
        sql("BEGIN; LOCK TABLE docs")
        if how == "cancelled":
            call = asyncio.create_task(other.delete(["a"]))
            await eventually(lambda: sql(waiting) == [(1,)], "the statement waits")
            call.cancel()
        else:
            with pytest.raises(DeadlineError):
                await done(other.search("pear", timeout=0.3))
        await eventually(lambda: sql(waiting) == [(0,)], "the statement is cancelled")
        sql("COMMIT")
        assert await done(other.count()) == 3


def test_the_callers_transaction_holds_our_writes_and_none_of_our_settings(postgresql, docs, searcher, stack):
    client = stack.enter_context(connect(postgresql, row_factory=psycopg.rows.dict_row))
    borrowed = searcher(client=client)
    with client.transaction(force_rollback=True):
        borrowed.delete(["a"])
        assert (borrowed.search("pear", vector=[0, 0]).ids, docs.count()) == (["b", "c"], 3)
        assert client.execute("SHOW work_mem").fetchone() != {"work_mem": "64MB"}
    assert borrowed.count() == 3
    client.autocommit = False
    borrowed.delete(["a"])
    borrowed.close()
    assert (docs.count(), client.closed) == (2, False)


@pytest.mark.parametrize("kind", ["pool", "async pool", "async connection"])
async def test_the_callers_pool_or_async_connection(postgresql, docs, namespace, kind):
    options = login(postgresql) | {"dbname": postgresql.database}
    async with contextlib.AsyncExitStack() as stack:
        if kind == "pool":
            client = stack.enter_context(psycopg_pool.ConnectionPool(kwargs=options, min_size=1))
        elif kind == "async pool":
            client = await stack.enter_async_context(psycopg_pool.AsyncConnectionPool(kwargs=options, open=False))
        else:
            client = await stack.enter_async_context(await psycopg.AsyncConnection.connect(**options))
        async with AsyncHybridSearcher(postgresql.url("docs", schema=namespace), client=client) as other:
            await other.delete(["c"])
            found = await asyncio.gather(*(other.search(key, vector=[9, 0]) for key in "ab" * 4))
            assert ([hits.ids[0] for hits in found], docs.count()) == (list("ab" * 4), 2)


def test_something_else_as_client_is_refused(searcher):
    with pytest.raises(InvalidInputError, match="psycopg Connection"):
        searcher(client=object()).exists()


def test_a_connection_that_died_while_idle_is_replaced_before_a_write(docs, sql):
    ours = (
        "application_name = 'hybridsearcher' AND usename = current_user AND query LIKE '%' || current_schema() || '%'"
    )
    assert sql(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {ours}")
    docs.drop()


def test_a_replace_holds_no_row_while_it_waits_for_an_earlier_one(postgresql, docs, searcher, sql, stack):
    """It would deadlock with a writer that has inserted that one, and goes on in order."""
    client = stack.enter_context(connect(postgresql))
    other, new = searcher(client=client), DOCUMENTS[0] | {"id": "0"}
    with ThreadPoolExecutor(1) as threads:
        with client.transaction():
            other.upsert([new])
            replaced = threads.submit(docs.replace, [new], where=F("team") == "red")
            waits = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
            asyncio.run(eventually(lambda: sql(waits, client.info.backend_pid), "the replace waits"))
            assert len(sql("SELECT 1 FROM docs FOR UPDATE SKIP LOCKED")) == 3
        assert replaced.result().deleted == 3
    assert [document["id"] for document in docs.scan()] == ["0"]


def test_writes_go_on_after_the_table_has_changed(searcher, sql):
    docs = searcher(embedder=lambda texts: [[len(text), 1] for text in texts])
    docs.create(Schema({"body": TextField(), "vec": DenseField(2, source="body"), "team": str}))
    writes = [docs.upsert, docs.update, partial(docs.replace, where=F("team") == "red")]
    for number, write in enumerate(writes):
        docs.count()
        searcher().add_fields({f"added{number}": int})
        sql(f"ALTER TABLE docs ADD COLUMN mine{number} int; CREATE INDEX ON docs (mine{number})")
        assert write([{"id": "a", "body": "pear " * (number + 1), "team": "red"}]).written == 1


def test_a_replace_is_one_transaction(docs, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(PostgresDriver, "delete_where", killed)
    with pytest.raises(KeyboardInterrupt):
        docs.replace([DOCUMENTS[0], DOCUMENTS[1] | {"id": "d"}], where=F("team") == "red")
    assert [document["id"] for document in docs.scan()] == ["a", "d"]
    result = docs.replace([DOCUMENTS[1], DOCUMENTS[2] | {"body": "\0"}], where=F("team") == "red", on_error="collect")
    assert (list(result.rejected), docs.count()) == (["c"], 3)


@pytest.fixture
def pooler(postgresql):
    """PgBouncer in transaction mode, with two connections to share and no prepared statements."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    (port,) = free_ports(1)
    upstream = " ".join(f"{key}={value}" for key, value in login(postgresql).items() if value)
    settings = f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\npool_mode=transaction"
    with work_folder() as folder:
        (folder / "pooler.ini").write_text(
            f"[databases]\n* = {upstream}\n[pgbouncer]\n{settings}\ndefault_pool_size=2\n"
        )
        hand_over(folder)
        options = {"folder": folder, "port": port, "ready": lambda: is_listening(port), "run_as": unprivileged()}
        with ServerProcess("PgBouncer", [program, "pooler.ini"], **options):
            yield replace(postgresql, port=port)


def test_behind_a_pooler_in_transaction_mode(pooler, searcher):
    docs = searcher(server=pooler)
    docs.create(SCHEMA)

    def work(number):
        docs.upsert([{"id": str(number), "body": f"word{number}", "vec": [number, 0]}])
        docs.update([{"id": str(number), "team": "red"}])
        return docs.search(f"word{number}", vector=[number, 0], where=F("team") == "red").ids[0]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(40))) == list(map(str, range(40)))
    docs.optimize()
    with connect(pooler) as connection:
        assert connection.execute("SHOW statement_timeout").fetchone() == ("0",)


@pytest.mark.parametrize("searcher_class", [HybridSearcher, AsyncHybridSearcher])
async def test_the_pool_says_why_it_cannot_connect_and_stops_trying(packaged, searcher_class, caplog):
    (unused,) = free_ports(1)
    for server, error, words in [
        (packaged.as_user("writer", "wrong"), AuthError, "password authentication failed"),
        (replace(packaged, database="absent"), IndexNotFoundError, "CREATE DATABASE"),
        (replace(packaged, port=unused), EngineUnavailableError, "refused"),
    ]:
        before = pool_workers()
        async with opened(searcher_class, server.url("docs"), timeout=600) as docs:
            for outcome in await together(docs, "count", 6):
                assert isinstance(outcome, error) and words in str(outcome)
            await eventually(lambda before=before: pool_workers() <= before, "the pool has ended")
    assert [record for record in caplog.records if record.name.startswith("psycopg")] == []


@pytest.mark.parametrize("searcher_class", [HybridSearcher, AsyncHybridSearcher])
async def test_callers_share_the_connections_that_the_server_allows(packaged, docs, namespace, searcher_class, sql):
    with connect(packaged.as_user("admin")) as admin:
        admin.execute(f"CREATE ROLE {namespace} LOGIN PASSWORD 'few' CONNECTION LIMIT 2 IN ROLE writer")
        try:
            async with opened(searcher_class, packaged.as_user(namespace, "few").url("docs", schema=namespace)) as few:
                await done(few.count())
                sql("BEGIN; LOCK TABLE docs")
                counts = asyncio.create_task(together(few, "count", 8))
                await asyncio.sleep(2)  # Longer than a search's retries last.
                sql("COMMIT")
                assert await counts == [3] * 8
        finally:
            admin.execute(f"DROP ROLE {namespace}")


@pytest.mark.parametrize("searcher_class", [HybridSearcher, AsyncHybridSearcher])
async def test_a_pool_keeps_to_its_size_and_close_ends_it(postgresql, docs, namespace, searcher_class, sql):
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'docs'::regclass"
    before = pool_workers()
    async with opened(searcher_class, postgresql.url("docs", schema=namespace, pool_size=3)) as other:
        await done(other.count())
        sql("BEGIN; LOCK TABLE docs")
        counts = asyncio.create_task(together(other, "count", 8))
        await eventually(lambda: len(sql(waiting)) == 3, "three statements wait")
        await asyncio.sleep(0.2)
        pids = [pid for (pid,) in sql(waiting)]
        assert len(pids) == 3
        sql("COMMIT")
        assert await counts == [3] * 8
    assert pool_workers() <= before
    await eventually(lambda: not sql("SELECT 1 FROM pg_stat_activity WHERE pid = ANY(%s)", pids), "they are closed")


def test_a_searcher_that_is_left_open_does_not_hold_the_exit(postgresql):
    script = """
import asyncio, sys, threading, hybridsearcher
docs, other = hybridsearcher.HybridSearcher(sys.argv[1]), hybridsearcher.AsyncHybridSearcher(sys.argv[1])
print(docs.exists(), asyncio.run(other.exists()), asyncio.run(other.exists()))
threading.Thread.join = lambda *_, write=sys.stderr.write: write("a thread is waited for")
"""
    child = subprocess.run([sys.executable, "-c", script, postgresql.url("absent")], capture_output=True, text=True)
    assert (child.stdout, child.stderr) == ("False False False\n", "")


def test_a_call_works_where_no_thread_can_start(docs, searcher, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    late = searcher()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert late.count() == 3
