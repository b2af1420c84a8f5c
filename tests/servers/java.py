"""OpenSearch and Elasticsearch from packages. The installation is shared; settings and data belong to one server."""

import base64
import contextlib
import hashlib
import json
import os
import re
import shutil
from dataclasses import replace

from tests.servers import install
from tests.servers.process import ServerProcess, free_ports, hand_over, unprivileged, work_folder
from tests.servers.server import LOOPBACK, Server, password_of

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

ROLES = {
    "read_only": {"indices": [{"names": ["*"], "privileges": ["read"]}]},
    "indexes_only": {"indices": [{"names": ["*"], "privileges": ["all"]}]},
}
ROLE_OF_USER = {"admin": "superuser", "reader": "read_only", "writer": "indexes_only"}


def is_healthy(server):
    return server.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")[0] == 200


@contextlib.contextmanager
def opensearch(version, plugins):
    home = install.opensearch(version, plugins)
    with work_folder() as folder, _node("opensearch", home, folder, {}) as server:
        yield server


@contextlib.contextmanager
def elasticsearch(version, *, secure=False):
    home = install.elasticsearch(version)
    with work_folder() as folder:
        settings, login = _set_up_security(folder) if secure else ({"xpack.security.enabled": False}, {})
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
    (config / f"{engine}.yml").write_text(_as_yaml(SETTINGS | places | ports | settings))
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


def _as_yaml(mapping):
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in mapping.items())


def _set_up_security(folder):
    """Write a private CA, a certificate and three users. Gives the settings that use them, and the admin's login."""
    import trustme

    config = folder / "config"
    config.mkdir()
    authority = trustme.CA()
    certificate = authority.issue_cert(LOOPBACK, "localhost")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(config / "http.pem")
    certificate.private_key_pem.write_to_path(config / "http.key")

    (config / "roles.yml").write_text(_as_yaml(ROLES))
    (config / "users").write_text("".join(f"{user}:{_hash(password_of(user))}\n" for user in ROLE_OF_USER))
    (config / "users_roles").write_text("".join(f"{role}:{user}\n" for user, role in ROLE_OF_USER.items()))
    settings = {
        "xpack.security.enabled": True,
        "xpack.security.autoconfiguration.enabled": False,
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.certificate": "http.pem",
        "xpack.security.http.ssl.key": "http.key",
    }
    options = {"tls": "true", "ca": str(folder / "ca.pem")}
    return settings, {"user": "admin", "password": password_of("admin"), "options": options}


def _hash(password):
    """The users file's PBKDF2 form. `elasticsearch-users` would start a JVM for each user."""
    rounds, salt = 10_000, os.urandom(32)
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds, 32)
    return f"{{PBKDF2}}{rounds}${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"
