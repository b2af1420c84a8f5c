"""The fixtures give the servers that they promise, and leave nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import catalog
from tests.servers.process import ServerProcess, is_listening, wait_until
from tests.servers.server import Server, ServerUnavailable

CHECKOUT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="packaged servers need Linux or macOS")


@pytest.mark.parametrize(
    ("url", "with_index"),
    [
        ("opensearch://127.0.0.1:9200", "opensearch://127.0.0.1:9200/a%2Cb"),
        ("doris://root@[::1]:9030/test", "doris://root@[::1]:9030/test/a%2Cb"),
        ("milvus://u:p%40ss@localhost:1?tls=true&ca=/c.pem", "milvus://u:p%40ss@localhost:1/a%2Cb?tls=true&ca=/c.pem"),
    ],
)
def test_a_url_in_the_environment_comes_first(monkeypatch, url, with_index):
    monkeypatch.setenv("HYBRIDSEARCHER_TEST_DORIS", url)
    with catalog.shared("doris") as server:
        assert (server.url(), server.url("a,b"), server.source) == (url, with_index, "environment")
        with pytest.raises(RuntimeError, match="private_server"):
            server.restart()


def test_a_misspelt_container_name_is_an_error(monkeypatch):
    monkeypatch.setenv("HYBRIDSEARCHER_TEST_CONTAINERS", "milvus")
    with pytest.raises(ValueError, match="milvus_server"):
        catalog.wants_container("doris")


@pytest.mark.parametrize(("name", "version"), [("opensearch2", "2."), ("opensearch3", "3.")])
def test_opensearch_has_its_version_and_vector_search(request, name, version):
    server = request.getfixturevalue(name)
    assert server.call("GET", "/")["version"]["number"].startswith(version)
    assert "opensearch-knn" in server.call("GET", "/_cat/plugins")


def test_the_secured_users_have_their_privileges_and_no_more(elasticsearch_secure, index_name):
    def statuses(user, password=None):
        login = elasticsearch_secure.as_user(user, password)
        calls = [("GET", "/_nodes"), ("PUT", f"/{index_name}/_doc/1", {}), ("GET", f"/{index_name}/_search")]
        return [login.request(*call)[0] for call in calls]

    try:
        assert statuses("admin") == [200, 201, 200]
        assert statuses("writer") == [403, 200, 200]
        assert statuses("reader") == [403, 403, 200]
        assert statuses("reader", "wrong") == [401, 401, 401]
    finally:
        elasticsearch_secure.request("DELETE", f"/{index_name}")


@pytest.mark.parametrize("name", ["milvus_server", "milvus_lite25"])
def test_milvus_answers(request, name, index_name):
    from pymilvus import MilvusClient

    server = request.getfixturevalue(name)
    client = MilvusClient(server.http, user=server.user or "", password=server.password or "", timeout=60)
    try:
        assert not client.has_collection(index_name, timeout=60)
    finally:
        client.close()


def test_doris_has_its_database(doris):
    import pymysql

    login = {"user": doris.user, "password": doris.password or "", "database": doris.database}
    with pymysql.connect(host=doris.host, port=doris.port, **login) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchall() == ((1,),)


@pytest.mark.long
@pytest.mark.parametrize("name", ["opensearch2", "elasticsearch"])
def test_a_private_server_keeps_its_port_and_data_through_a_crash_and_a_restart(private_server, name):
    server = private_server(name)
    server.call("PUT", "/kept/_doc/1", {"n": 1})
    for end in (server.kill, server.stop):
        end()
        assert not is_listening(server.port)
        server.restart()
        assert server.call("GET", "/kept/_doc/1")["_source"] == {"n": 1}


@posix
def test_a_server_dies_with_its_starter_even_on_sigkill():
    env = {name: value for name, value in os.environ.items() if name != catalog.variable("milvus_server")}
    env["HYBRIDSEARCHER_TEST_CONTAINERS"] = "none"
    command = [sys.executable, "-m", "tests.servers", "milvus_server"]
    with subprocess.Popen(command, cwd=CHECKOUT, env=env, stdout=subprocess.PIPE, text=True) as starter:
        try:
            port = Server.from_url(starter.stdout.readline().strip().partition("=")[2]).port
            assert is_listening(port)
        finally:
            starter.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_listening(port), "the server to die", seconds=30)


@posix
def test_a_failed_start_shows_the_log(tmp_path):
    broken = ServerProcess("broken", ["sh", "-c", "echo no heap; exit 3"], folder=tmp_path, port=0, ready=lambda: False)
    with pytest.raises(ServerUnavailable, match=r"(?s)exited with status 3.*no heap"):
        broken.start()


@posix
@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_a_server_that_cannot_start_is_a_skip_but_in_ci_a_failure(tmp_path, ci, outcome):
    (tmp_path / "test_it.py").write_text("def test_it(opensearch2): pass\n")
    unusable_cache = tmp_path / "test_it.py" / "cache"
    env = os.environ | {
        "CI": ci,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(CHECKOUT),
        "HYBRIDSEARCHER_TEST_OPENSEARCH2": "",
        "HYBRIDSEARCHER_TEST_CONTAINERS": "none",
        "HYBRIDSEARCHER_TEST_CACHE": str(unusable_cache),
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-ra"]
    output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False).stdout
    assert outcome in output
    assert "Install Docker, or give a server's URL in HYBRIDSEARCHER_TEST_OPENSEARCH2" in output
