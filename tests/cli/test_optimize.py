from pathlib import Path

import pytest

from hybridsearcher import AuthError, HybridSearcher
from hybridsearcher.drivers.embedded import EmbeddedDriver


@pytest.fixture
def optimized(monkeypatch):
    """The folder of each index that is optimized."""
    folders, optimize = [], EmbeddedDriver.optimize

    def record(driver, index):
        folders.append(Path(driver.target.url.path).name)
        return optimize(driver, index)

    monkeypatch.setattr(EmbeddedDriver, "optimize", record)
    return folders


@pytest.fixture
def file(cli):
    Path("fruit.csv").write_text("id,name\na,pear\nb,plum\n")
    return "fruit.csv"


def test_only_an_index_that_the_command_made_is_optimized_unasked(cli, file, optimized):
    for _ in range(2):
        assert cli("load", "./old", file, "--json").json["ok"]
    assert cli("copy", "./old", "./new", "--json").json["ok"]
    assert cli("copy", "./old", "./new", "--merge", "--json").json["ok"]
    assert optimized == ["old", "new"]
    assert cli("optimize", "./old", "--json").json == {"ok": True}
    assert optimized == ["old", "new", "old"]


def test_a_load_that_may_not_optimize_keeps_its_documents(cli, file, monkeypatch):
    def refuse(driver, index):
        raise AuthError("This login may not merge.")

    monkeypatch.setattr(EmbeddedDriver, "optimize", refuse)
    assert "may not merge" in cli("load", "./old", file, "--json").json["notes"][-1]
    with HybridSearcher("./old") as docs:
        assert docs.count() == 2
