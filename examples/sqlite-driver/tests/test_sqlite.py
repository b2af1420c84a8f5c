import pytest

from hybridsearcher.testing import Conformance


class TestSqlite(Conformance):
    native = ("rrf", "rrf_k", "rrf_weights")
    lacks = ("cjk",)

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("sqlite")
        return lambda name: f"sqlite://{folder / name}.db"
