"""The kit, in an environment that has one vendor's package and little else. `url.txt` holds a URL that ends in NAME."""

from functools import partial
from pathlib import Path

import pytest

from hybridsearcher import AsyncHybridSearcher, HybridSearcher
from hybridsearcher.testing import Conformance, suite
from hybridsearcher.url import Url, authority

URL = Path("url.txt").read_text()
PARTS = Url.parse(URL)
LUCENE = PARTS.scheme in ("opensearch", "elasticsearch")


def clients():
    """A blocking and an async one. These two drivers use their vendor's package only for `client=`."""
    address = f"http://{authority(PARTS.host, PARTS.port)}"
    if PARTS.scheme == "opensearch":
        from opensearchpy import AsyncOpenSearch, OpenSearch

        return OpenSearch(address), AsyncOpenSearch(address)
    from elasticsearch import AsyncElasticsearch, Elasticsearch

    return Elasticsearch(address), AsyncElasticsearch(address)


class TestKit(Conformance):
    # A merge changes scores when a refresh shows it, which must not happen between two compared searches.
    engine_options = {PARTS.scheme: {"settings": {"refresh_interval": -1}}} if LUCENE else {}

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls):
        with pytest.MonkeyPatch.context() as patch:
            if LUCENE:
                for searcher, client in zip((HybridSearcher, AsyncHybridSearcher), clients(), strict=True):
                    patch.setattr(suite, searcher.__name__, partial(searcher, client=client))
            yield partial(URL.replace, "NAME")
