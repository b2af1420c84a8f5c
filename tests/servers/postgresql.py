"""PostgreSQL with pgvector on loopback, with logins and TLS from a private authority."""

import contextlib
import os
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.servers import install
from tests.servers.process import ServerProcess, free_ports, hand_over, unprivileged, work_folder
from tests.servers.server import LOOPBACK, Server, ServerUnavailable, password_of

# "writer" may create tables, and "reader" may only read what "writer" makes. Neither is a superuser.
SET_UP = [
    "CREATE EXTENSION vector",
    *(f"CREATE ROLE {user} LOGIN PASSWORD '{password_of(user)}'" for user in ("writer", "reader")),
    "REVOKE CREATE ON SCHEMA public FROM PUBLIC",  # The default from version 15 on.
    "GRANT CREATE ON SCHEMA public TO writer",
    "GRANT CREATE ON DATABASE postgres TO writer",
    "ALTER DEFAULT PRIVILEGES FOR ROLE writer IN SCHEMA public GRANT SELECT ON TABLES TO reader",
]
DEBIAN_SOURCES = "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} trixie main"


def connect(server, **options):
    """A connection that does not go through the product."""
    import psycopg

    login = {"user": server.user, "password": server.password, "dbname": server.database}
    return psycopg.connect(host=server.host, port=server.port, autocommit=True, **login | options)


def authority_file(server):
    """The certificate of the packaged server's authority. TLS is on offer there, and not required."""
    with connect(server.as_user("admin")) as connection:
        return connection.execute("SHOW data_directory").fetchone()[0].removesuffix("data") + "ca.pem"


def _debian_mirror():
    """The one that this machine's apt uses."""
    listed = install.run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
    if (mirror := next((uri for uri in listed.split() if uri.endswith("/debian/")), None)) is None:
        raise ServerUnavailable("pgvector's source comes from Debian, and apt knows no Debian mirror")
    return mirror


def _install(version, prefix):
    if version >= 17:
        install.conda_install(prefix, [f"postgresql={version}", "pgvector=0.8"])
        return
    # conda-forge builds pgvector 0.8 for no older server, so it is compiled from Debian's source package.
    install.conda_install(prefix, [f"postgresql={version}"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists" / "partial").mkdir(parents=True)
        (folder / "sources.list").write_text(DEBIAN_SOURCES.format(mirror=_debian_mirror()))
        # apt keeps its state in this folder, so it needs no root and changes nothing on the machine.
        own = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": ""}
        apt = ["apt-get", *(f"-oDir::{key}={folder / value}" for key, value in own.items())]
        install.run([*apt, "update"], cwd=folder)
        install.run([*apt, "source", "--download-only", "pgvector"], cwd=folder)
        install.run(["tar", "--strip-components=1", "-xf", *folder.glob("pgvector_*.orig.tar.gz")], cwd=folder)
        install.run(["make", "install", "CC=cc", "OPTFLAGS=", f"PG_CONFIG={prefix}/bin/pg_config"], cwd=folder)


@contextlib.contextmanager
def postgresql(version):
    import trustme

    programs = install.installed(f"postgresql-{version}-pgvector", lambda prefix: _install(version, prefix)) / "bin"
    (port,) = free_ports(1)
    admin = Server("postgresql", LOOPBACK, port, user="admin", password=password_of("admin"), database="postgres")
    with work_folder() as folder:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "server.pem").chmod(0o600)
        (folder / "password").write_text(admin.password)
        hand_over(folder)
        folder.chmod(0o755)
        # As on hosted services, the default collation is not the order of code points. Version 14 has no ICU default.
        locale = ["--encoding=UTF8", "--locale=C", *["--locale-provider=icu", "--icu-locale=en-US"] * (version > 14)]
        login = ["--username=admin", "--pwfile=password", "--auth=scram-sha-256"]
        install.run([programs / "initdb", "data", "--no-sync", *locale, *login], cwd=folder, **unprivileged())
        settings = {
            "port": port,
            "listen_addresses": LOOPBACK,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # In the folder, so that a killed server leaves nothing behind.
            "shared_buffers": "256MB",
            "max_connections": 200,
            "fsync": "on" if os.environ.get("HYBRIDSEARCHER_TEST_FULL_SPEED") else "off",
            "ssl": "on",
            "ssl_cert_file": folder / "server.pem",
            "ssl_key_file": folder / "server.pem",
        }
        command = [programs / "postgres", "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]
        with _Postmaster(
            "PostgreSQL", command, folder=folder, port=port, ready=lambda: _answers(admin), run_as=unprivileged()
        ) as process:
            with connect(admin) as connection:
                for statement in SET_UP:
                    connection.execute(statement)
            yield replace(admin.as_user("writer"), process=process)


class _Postmaster(ServerProcess):
    stop_signal = signal.SIGINT  # After SIGTERM it would wait for every client to leave.


def _answers(server):
    import psycopg

    try:
        connect(server).close()
    except psycopg.OperationalError:
        return False
    return True
