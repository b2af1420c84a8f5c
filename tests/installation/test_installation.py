"""What a user installs works outside the checkout. These download packages, so they are `long`."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.long

CHECKOUT = Path(__file__).parents[2]
EXTRAS = list(
    tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
)
SERVERS = {
    "opensearch": "opensearch2",
    "elasticsearch": "elasticsearch",
    "milvus": "milvus_server",
    "doris": "doris",
    "postgresql": "postgresql",
}


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    environment["HAYSTACK_TELEMETRY_ENABLED"] = "False"
    ran = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-8000:] + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--out-dir", folder, CHECKOUT, cwd=folder)  # The wheel is built from the sdist.
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it_and_the_demo_runs_with_no_extra(source, wheel, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", wheel if source == "wheel" else f"git+{CHECKOUT.as_uri()}", cwd=tmp_path)
    assert "fused" in run("env/bin/hybridsearcher", "demo", cwd=tmp_path).lower()
    assert list(tmp_path.glob("env/lib/*/site-packages/hybridsearcher/py.typed"))


def install(extras, resolution, folder):
    uv, python = find_uv_bin(), folder / "env" / "bin" / "python"
    run(uv, "venv", "--python", sys.executable, "env", cwd=folder)
    # Named through pyproject.toml, the project's own requirements are the direct ones.
    wanted = ["-r", CHECKOUT / "pyproject.toml", *(f"--extra={extra}" for extra in extras), CHECKOUT]
    run(uv, "pip", "install", "--python", python, "--resolution", resolution, *wanted, cwd=folder)
    return python


@pytest.mark.timeout(3_600)
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
@pytest.mark.parametrize("extra", [extra for extra in [*SERVERS, "milvus-lite"] if extra in EXTRAS])
def test_each_vendors_package_passes_the_kit(extra, resolution, tmp_path, request):
    python = install([extra, "testing"], resolution, tmp_path)
    url = request.getfixturevalue(SERVERS[extra]).url("NAME") if extra in SERVERS else f"milvus+lite://{tmp_path}/NAME"
    shutil.copy(Path(__file__).with_name("vendor_kit.py"), tmp_path / "test_kit.py")
    (tmp_path / "url.txt").write_text(url)
    print(run(python, "-m", "pytest", "-q", "--tb=short", "test_kit.py", cwd=tmp_path))


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
@pytest.mark.parametrize("extra", ["none", *EXTRAS])
def test_each_extra_works_alone(extra, resolution, tmp_path, request, index_name):
    python = install([] if extra == "none" else [extra], resolution, tmp_path)
    if extra in SERVERS:
        url = request.getfixturevalue(SERVERS[extra]).url(index_name)
    else:
        url = f"milvus+lite://{tmp_path}/lite/docs" if extra == "milvus-lite" else "./index"
    run(python, Path(__file__).with_name("use_extra.py"), extra, url, cwd=tmp_path)
