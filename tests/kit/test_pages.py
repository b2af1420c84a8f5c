"""The kit's results pages where the engines' own suites do not reach: on the client's tally, and on three shards."""

from dataclasses import replace

import pytest

from hybridsearcher.drivers import Driver, MatchPage
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.testing import Pages


def scan_matches(driver, index, leg, fields, position):
    if position is None:
        [found] = yield from driver.search(index, [replace(leg, window=10**6)])
        position = [key for key, score in zip(found.ids, found.scores, strict=True) if score >= (leg.min_score or 0)]
    size = max(7, len(position) // 10)
    return MatchPage((yield from driver.get(index, position[:size], fields, None)), position[size:] or None)


class TestOnTheClient(Pages):
    """The embedded engine as a stand-in for one that can only stream its matches."""

    lacks = ("reopen",)
    seed = 3
    rounds = 4

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(EmbeddedDriver, "summarize", Driver.summarize)
            patch.setattr(EmbeddedDriver, "scan_matches", scan_matches)
            yield lambda name: "memory://"


@pytest.mark.long
class TestThreeShardsOfOpenSearch2(Pages):
    seed = 4
    engine_options = {  # noqa: RUF012
        engine: {"settings": {"number_of_shards": 3, "refresh_interval": -1}}
        for engine in ("opensearch", "elasticsearch")
    }

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, opensearch2):
        return opensearch2.url


class TestThreeShardsOfOpenSearch3(TestThreeShardsOfOpenSearch2):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, opensearch3):
        return opensearch3.url


class TestThreeShardsOfElasticsearch(TestThreeShardsOfOpenSearch2):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, elasticsearch):
        return elasticsearch.url
