"""The conformance kit. Unless the `doris` fixture is given a real server, all of this runs on the stand-in."""

import pytest

from hybridsearcher.testing import Conformance
from tests.standins.doris import DorisStandIn


class Doris:
    native = frozenset({"rrf", "rrf_k", "rrf_weights"})
    lacks = frozenset({"lucene_scores"})  # Doris's BM25 also counts the rows that lack the field.


class TestDoris(Doris, Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, doris):
        return doris.url


class TestStandInAsDoris40(Doris, Conformance):
    """Before 4.1.4 the table has no ANN index, deletes are plain, and floats print short."""

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls):
        with DorisStandIn("4.0.3") as server:
            yield server.url
