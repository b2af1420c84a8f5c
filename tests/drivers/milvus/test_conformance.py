"""The kit on Milvus Lite 3, and its fusion, quoting and text parts on the server's C++ core."""

from functools import partial

import pytest

from hybridsearcher import AsyncHybridSearcher, HybridSearcher
from hybridsearcher.testing import Conformance, Fusions, Quoting, Texts, corpus, suite
from hybridsearcher.testing.parts import quoting

NATIVE = frozenset({"rrf", "rrf_k"})


class TestInProcess(Conformance):
    native = NATIVE
    lacks = frozenset({"lucene_scores"})

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("lite")
        return lambda name: f"milvus+lite://{folder}/{name}"


class TestServer(Conformance):
    native = NATIVE
    lacks = frozenset({"lucene_scores"})

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, milvus_server):
        return milvus_server.url


@pytest.mark.long
class TestCallersClient(TestServer):
    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, milvus_server, pymilvus_client):
        with pytest.MonkeyPatch.context() as patch:
            for searcher in (HybridSearcher, AsyncHybridSearcher):
                patch.setattr(suite, searcher.__name__, partial(searcher, client=pymilvus_client))
            yield milvus_server.url


class TestLite25(Fusions, Quoting, Texts):
    native = NATIVE
    lacks = frozenset({"nul", "lucene_scores"})

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls, milvus_lite25):
        """The kit's inputs, less what the driver refuses on this Lite: see test_lite25.py."""

        def storable(texts):
            return [text for text in texts if not set(text) & set("'\n\r")]

        with pytest.MonkeyPatch.context() as patch:
            for name in ("_PIECES", "_KNOWN", "_NAMES"):
                patch.setattr(quoting, name, storable(getattr(quoting, name)))
            for path in ("tags", "meta.inner.codes"):
                patch.delitem(corpus.FILTERABLE, path)
            yield milvus_lite25.url
