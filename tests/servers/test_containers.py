"""The compose file, and what testcontainers asks of Docker for it. Docker is a stand-in here: no image is run."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.servers import catalog, containers
from tests.servers.server import LOOPBACK, ServerUnavailable

MAPPED_PORT = 49999


class DockerStandIn(BaseHTTPRequestHandler):
    """Enough of the Engine API to create, inspect and remove one container."""

    def respond(self):
        docker, path = self.server, self.path.partition("?")[0]
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.endswith("/containers/create"):
            docker.created = json.loads(sent)
        docker.removed |= self.command == "DELETE"
        ports = {port: [{"HostPort": str(MAPPED_PORT)}] for port in docker.created.get("ExposedPorts", {})}
        state = {"Status": "running", "Health": {"Status": docker.health}}
        reply = {"ApiVersion": "1.44", "Id": "box", "State": state, "Config": {"Tty": True}}
        data = json.dumps(reply | {"NetworkSettings": {"Ports": ports}}).encode()
        data = b"OK" if path.endswith("/_ping") else b"out of memory" if path.endswith("/logs") else data
        self.send_response(200)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass


@pytest.fixture
def docker(monkeypatch):
    from testcontainers.core.config import testcontainers_config

    with ThreadingHTTPServer((LOOPBACK, 0), DockerStandIn) as server:
        server.created, server.removed, server.health = {}, False, "healthy"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://{LOOPBACK}:{server.server_port}")
        monkeypatch.setattr(testcontainers_config, "tc_properties", {})
        monkeypatch.setattr(testcontainers_config, "_ryuk_disabled", True)
        for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "HYBRIDSEARCHER_TEST_CONTAINERS"):
            monkeypatch.delenv(name, raising=False)
        for name in catalog.SERVERS:
            monkeypatch.delenv(catalog.variable(name), raising=False)
        containers.docker_runs.cache_clear()
        yield server
        server.shutdown()
    containers.docker_runs.cache_clear()


def test_every_service_is_pinned_and_on_a_loopback_port_of_its_own():
    services = containers.services().values()
    assert all(re.search(r"\d+\.\d+\.\d+(-pg\d+)?$", service["image"]) for service in services)
    bindings = [port.split(":") for service in services for port in service["ports"]]
    assert {address for address, _, _ in bindings} == {LOOPBACK}
    assert len({port for _, port, _ in bindings}) == len(bindings)


@pytest.mark.parametrize(
    ("name", "image", "port"),
    [
        ("opensearch2", "opensearchproject/opensearch:2.", 9200),
        ("opensearch3", "opensearchproject/opensearch:3.", 9200),
        ("elasticsearch", "elasticsearch:", 9200),
        ("milvus_server", "milvusdb/milvus:", 19530),
        ("doris", "apache/doris:", 9030),
        ("postgresql", "pgvector/pgvector:", 5432),
    ],
)
def test_a_container_is_used_where_docker_runs(docker, name, image, port):
    with catalog.shared(name) as server:
        assert (server.source, server.port, docker.removed) == ("container", MAPPED_PORT, False)
    assert docker.removed
    assert docker.created["Image"].startswith(image)
    assert docker.created["HostConfig"]["PortBindings"] == {f"{port}/tcp": [{"HostIp": LOOPBACK, "HostPort": ""}]}
    assert docker.created["Healthcheck"]["Interval"] == 5 * 10**9


def test_the_environment_picks_the_elasticsearch_version_and_licence(docker, monkeypatch):
    monkeypatch.setenv("ELASTICSEARCH_VERSION", "9.2.6")
    monkeypatch.setenv("ELASTICSEARCH_LICENCE", "basic")
    with catalog.shared("elasticsearch"):
        assert docker.created["Image"] == "elasticsearch:9.2.6"
        assert "xpack.license.self_generated.type=basic" in docker.created["Env"]


def test_an_unhealthy_container_shows_its_log_and_is_removed(docker):
    docker.health = "unhealthy"
    with pytest.raises(ServerUnavailable, match="out of memory"), catalog.shared("doris"):
        pass
    assert docker.removed
