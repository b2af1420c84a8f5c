"""The conformance kit on a real Elasticsearch, and its fusion part on the stand-in for the paid retrievers."""

import pytest

from hybridsearcher.testing import Conformance, Fusions
from tests.standins.fusion import ElasticsearchFusionStandIn

# A merge changes scores and tie order when a refresh shows it, which must not happen between two compared searches.
STILL = {"elasticsearch": {"settings": {"refresh_interval": -1}}}


class TestElasticsearch(Conformance):
    engine_options = STILL

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, elasticsearch):
        return elasticsearch.url


class StandIn(Fusions):
    engine_options = STILL
    licence = "trial"

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, elasticsearch):
        with ElasticsearchFusionStandIn(elasticsearch, version=cls.version, licence=cls.licence) as stand_in:
            yield stand_in.url


class TestStandIn816(StandIn):
    version = "8.16.0"
    native = frozenset({"rrf", "rrf_k"})


class TestStandIn819(StandIn):
    version = "8.19.0"
    native = frozenset({"rrf", "rrf_k", "elasticsearch"})


class TestStandIn92(StandIn):
    version = "9.2.0"
    native = frozenset({"rrf", "rrf_k", "rrf_weights", "elasticsearch"})


class TestStandIn92Basic(StandIn):
    version = "9.2.0"
    licence = "basic"
