"""Fetch the servers once, into a cache outside the checkout: conda-forge through py-rattler, zips through Maven."""

import asyncio
import contextlib
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

from filelock import FileLock

from tests.servers.process import is_root
from tests.servers.server import ServerUnavailable

# OpenSearch 3 needs at least this JDK, and 2.19 supports none newer.
JDK = "openjdk=21"
MAVEN_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"


def cache():
    """Root's home is closed to `nobody`, who runs the Java servers for root, so root's cache lies elsewhere."""
    if chosen := os.environ.get("HYBRIDSEARCHER_TEST_CACHE"):
        return Path(chosen).resolve()
    base = "/var/cache" if is_root() else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base, "hybridsearcher-tests")


def installed(name, build):
    """The cache's folder `name`, made by `build(folder)` unless an earlier run finished it."""
    folder = cache() / name
    finished = folder / ".finished"
    if finished.exists():
        return folder
    try:
        with _readable_by_all(), FileLock(cache() / f"{name}.lock"):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                finished.touch()
    except OSError as error:
        raise ServerUnavailable(f"could not install {name} in {cache()}: {error}") from error
    return folder


@contextlib.contextmanager
def _readable_by_all():
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def run(command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise ServerUnavailable(f"{Path(command[0]).name} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def conda_install(prefix, specs, *, only=None):
    """Install `specs` from conda-forge; with `only`, just that package and none of its dependencies."""
    import rattler

    async def solve_and_install():
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        wanted = [record for record in records if only in (None, record.name.normalized)]
        with tempfile.TemporaryDirectory(dir=cache()) as downloads:
            await rattler.install(wanted, prefix, cache_dir=Path(downloads), show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no common base
        raise ServerUnavailable(f"could not install {' '.join(specs)} from conda-forge: {error}") from error


def _java_tools():
    return installed("java", lambda prefix: conda_install(prefix, [JDK, "maven"]))


def java_home():
    return _java_tools() / "lib" / "jvm"


def unzip_from_maven(artifact, target):
    """Unpack the zip `group:name:version` into `target`."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["-B", "-q", f"-Dartifact={artifact}:zip", f"-DoutputDirectory={folder}", *_trust_options(folder)]
        env = os.environ | {"JAVA_HOME": str(java_home())}
        run([_java_tools() / "bin" / "mvn", MAVEN_COPY, *options], cwd=folder, env=env)
        with zipfile.ZipFile(next(Path(folder).glob("*.zip"))) as archive:
            archive.extractall(target)


def _trust_options(folder):
    """Have Java trust the authorities that Python does. Its own list lacks that of a company's proxy or mirror."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    with warnings.catch_warnings(action="ignore"):  # some old roots have serial numbers that are now frowned on
        trusted = map(x509.load_der_x509_certificate, ssl.create_default_context().get_ca_certs(binary_form=True))
        entries = [pkcs12.PKCS12Certificate(certificate, b"%d" % number) for number, certificate in enumerate(trusted)]
    if not entries:
        return []
    store = Path(folder, "trusted.p12")
    store.write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
    return [f"-Djavax.net.ssl.trustStore={store}"]


def opensearch(version, plugins):
    """The home folder of OpenSearch with these plugins."""
    home = Path("libexec", "opensearch")

    def build(prefix):
        conda_install(prefix, [f"opensearch={version}", JDK], only="opensearch")
        for plugin in plugins:
            unzip_from_maven(f"org.opensearch.plugin:{plugin}:{version}.0", prefix / home / "plugins" / plugin)

    return installed("-".join(["opensearch", version, *plugins]), build) / home


def elasticsearch(version):
    """The home folder of Elastic's minimal distribution: the core, security, and few other modules."""
    return _integration_zip("elasticsearch", version)


def _integration_zip(engine, version):
    home = f"{engine}-{version}"

    def build(folder):
        unzip_from_maven(f"org.{engine}.distribution.integ-test-zip:{engine}:{version}", folder)
        (folder / home / "plugins").mkdir(exist_ok=True)
        for program in (folder / home / "bin").iterdir():
            program.chmod(0o755)  # zipfile drops the modes

    return installed(home, build) / home


def old_opensearch(version):
    """The home folder of OpenSearch's minimal distribution, for a version that conda-forge does not have."""
    return _integration_zip("opensearch", version)


def milvus_lite_binary(version):
    """The server program of Milvus Lite 2, kept apart because the test environment holds Lite 3 under the same name."""

    def build(folder):
        run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, f"milvus-lite=={version}"])

    return installed(f"milvus-lite-{version}", build) / "milvus_lite" / "lib" / "milvus"
