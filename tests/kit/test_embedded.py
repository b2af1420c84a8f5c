"""The kit on the embedded engine."""

import pytest

from hybridsearcher.testing import Conformance


class TestMemory(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls):
        return lambda name: "memory://"


class TestDisk(Conformance):
    seed = 1

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("embedded")
        return lambda name: str(folder / name)


@pytest.mark.long
class TestMemoryAtLength(TestMemory):
    seed = 2
    rounds = 20
