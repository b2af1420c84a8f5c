"""The servers that tests can ask for, and where each one comes from."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tests.servers import containers, java, lite, postgresql
from tests.servers.server import LOOPBACK, Server, ServerUnavailable

DORIS_LOGIN = {"user": "root", "database": "test"}


@dataclass(frozen=True)
class Sources:
    local: Callable  # from packages, or a stand-in
    container: Callable | None = None


@contextlib.contextmanager
def _doris_stand_in():
    from tests.standins.doris import DorisStandIn

    with DorisStandIn(version="4.1.4") as stand_in:
        yield Server("doris", LOOPBACK, stand_in.port, source="stand-in", **DORIS_LOGIN)


SERVERS = {
    "opensearch2": Sources(
        partial(java.opensearch, "2.19.1", ["opensearch-knn", "neural-search"]),
        partial(containers.container, "opensearch2", "opensearch"),
    ),
    "opensearch3": Sources(
        partial(java.opensearch, "3.5.0", ["opensearch-knn"]),
        partial(containers.container, "opensearch3", "opensearch"),
    ),
    "elasticsearch": Sources(
        partial(java.elasticsearch, "8.19.21"),
        partial(containers.container, "elasticsearch", "elasticsearch"),
    ),
    "elasticsearch_secure": Sources(partial(java.elasticsearch, "8.19.21", secure=True)),
    "opensearch_secure": Sources(partial(java.opensearch, "2.19.1", ["opensearch-security"], secure=True)),
    "opensearch1": Sources(partial(java.old, "opensearch", "1.3.20")),
    "elasticsearch7": Sources(partial(java.old, "elasticsearch", "7.17.29")),
    "milvus_server": Sources(lite.lite3, partial(containers.container, "milvus", "milvus")),
    "milvus_lite25": Sources(partial(lite.lite2, "2.5.1")),
    "doris": Sources(_doris_stand_in, partial(containers.container, "doris", "doris", **DORIS_LOGIN)),
    "postgresql": Sources(
        partial(postgresql.postgresql, 18),
        partial(containers.container, "postgresql", "postgresql", user="postgres", database="postgres"),
    ),
    "postgresql14": Sources(partial(postgresql.postgresql, 14)),
}


def variable(name):
    """The environment variable that can hold this server's URL."""
    return f"HYBRIDSEARCHER_TEST_{name.upper()}"


def wants_container(name):
    """HYBRIDSEARCHER_TEST_CONTAINERS lists the servers to run in Docker, or says "none". Unset, any that Docker can."""
    if not SERVERS[name].container:
        return False
    if not (chosen := os.environ.get("HYBRIDSEARCHER_TEST_CONTAINERS")):
        return containers.docker_runs()
    names = set(chosen.replace(",", " ").split())
    if unknown := names - {*SERVERS, "none"}:
        raise ValueError(f"HYBRIDSEARCHER_TEST_CONTAINERS names {sorted(unknown)}; the servers are {list(SERVERS)}")
    if name in names and not containers.docker_runs():
        raise ServerUnavailable("HYBRIDSEARCHER_TEST_CONTAINERS asks for a container, and no Docker engine answers")
    return name in names


@contextlib.contextmanager
def shared(name):
    """A server for many tests, which none of them may stop: by URL, else in a container, else on this machine."""
    if url := os.environ.get(variable(name)):
        yield Server.from_url(url)
        return
    with SERVERS[name].container() if wants_container(name) else private(name) as server:
        yield replace(server, process=None)


@contextlib.contextmanager
def private(name):
    """A new server on this machine. One that comes from packages can be stopped, killed and restarted."""
    if os.name != "posix":
        raise ServerUnavailable("the packaged servers need Linux or macOS")
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(SERVERS[name].local())
        except ModuleNotFoundError as error:
            raise ServerUnavailable(f"{error}: `python scripts/test.py` installs what the tests need") from error
        yield server
