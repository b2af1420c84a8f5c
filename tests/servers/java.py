"""OpenSearch and Elasticsearch from packages. The installation is shared; settings and data belong to one server."""

import contextlib
import os
import re
import shutil
from dataclasses import replace

from tests.servers import install, security
from tests.servers.process import ServerProcess, free_ports, hand_over, unprivileged, work_folder
from tests.servers.server import LOOPBACK, Server

# The stock choices that JVM_OPTIONS replaces, and those that write into the shared installation.
REPLACED_JVM_OPTION = re.compile(r"-Xm[sx]|G1|InitiatingHeap|-Xlog|HeapDump|ErrorFile")
JVM_OPTIONS = ["-Xms1g", "-Xmx1g", "-XX:-UsePerfData"]
# A short run gains nothing from the optimising compiler or a concurrent collector, and both take cores from the tests.
QUICK_START = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
FULL_SPEED = ["-XX:+UseG1GC"]

SETTINGS = {
    "discovery.type": "single-node",
    "network.host": LOOPBACK,
    "cluster.routing.allocation.disk.threshold_enabled": False,
    # That breaker counts garbage too, so with the serial collector it would answer 429 at random.
    "indices.breaker.total.use_real_memory": False,
}


def is_healthy(server):
    return server.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")[0] == 200


@contextlib.contextmanager
def opensearch(version, plugins, *, secure=False):
    home = install.opensearch(version, plugins)
    with work_folder() as folder:
        settings, login = security.for_opensearch(folder) if secure else ({}, {})
        with _node("opensearch", home, folder, settings, **login) as server:
            yield server


@contextlib.contextmanager
def elasticsearch(version, *, secure=False):
    home = install.elasticsearch(version)
    with work_folder() as folder:
        settings, login = security.for_elasticsearch(folder) if secure else ({"xpack.security.enabled": False}, {})
        with _node("elasticsearch", home, folder, settings, **login) as server:
            yield server


@contextlib.contextmanager
def old(engine, version):
    """A version that is only read from. Its minimal build has no security, vectors or analysers but the standard."""
    home = install.old_opensearch(version) if engine == "opensearch" else install.elasticsearch(version)
    options = ["-Xms512m", "-Xmx512m", "-Djava.security.manager=allow"]
    with work_folder() as folder, _node(engine, home, folder, {}, options) as server:
        yield server


@contextlib.contextmanager
def _node(engine, home, folder, settings, jvm_options=(), **login):
    port, transport_port = free_ports(2)
    config = folder / "config"
    for name in ("config", "data", "logs", "tmp"):
        (folder / name).mkdir(exist_ok=True)
    shutil.copy(home / "config" / "log4j2.properties", config)
    (config / "jvm.options").write_text(_jvm_options(home, jvm_options))
    places = {"path.data": str(folder / "data"), "path.logs": str(folder / "logs")}
    ports = {"http.port": port, "transport.port": transport_port}
    (config / f"{engine}.yml").write_text(security.as_yaml(SETTINGS | places | ports | settings))
    hand_over(folder)
    folder.chmod(0o755)  # other users' tests may need the CA file

    prefix = "ES" if engine == "elasticsearch" else "OPENSEARCH"
    env = {
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        f"{prefix}_JAVA_HOME": str(install.java_home()),
        f"{prefix}_PATH_CONF": str(config),
        f"{prefix}_TMPDIR": str(folder / "tmp"),
    }
    server = Server(engine, LOOPBACK, port, **login)
    with ServerProcess(
        engine,
        [home / "bin" / engine],
        folder=folder,
        port=port,
        ready=lambda: is_healthy(server),
        env=env,
        run_as=unprivileged(),
    ) as process:
        yield replace(server, process=process)


def _jvm_options(home, more):
    stock = (home / "config" / "jvm.options").read_text().splitlines()
    kept = [line for line in stock if not REPLACED_JVM_OPTION.search(line)]
    tuning = FULL_SPEED if os.environ.get("HYBRIDSEARCHER_TEST_FULL_SPEED") else QUICK_START
    return "\n".join([*kept, *JVM_OPTIONS, *tuning, *more, ""])
