"""The conformance kit, on a real server and as a user who is no superuser."""

import re
from pathlib import Path

import pytest

from hybridsearcher.drivers import postgresql as driver
from hybridsearcher.testing import Conformance


class TestPostgres(Conformance):
    native = frozenset({"rrf", "rrf_k", "rrf_weights"})

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, postgresql):
        return postgresql.url


def test_it_imports_only_what_any_driver_may():
    sources = (path.read_text(encoding="utf-8") for path in Path(driver.__file__).parent.glob("*.py"))
    modules = {module for source in sources for module in re.findall(r"(?:from|import) (hybridsearcher\S*)", source)}
    outside = {module for module in modules if not module.startswith(driver.__name__)}
    assert outside == {"hybridsearcher", "hybridsearcher.drivers"}
