import uuid

import pytest

from hybridsearcher import AsyncHybridSearcher, HybridSearcher
from hybridsearcher.searcher.running import deadline
from tests.reliability.proxy import FaultProxy
from tests.reliability.support import SERVERS, filled, opened, ranking


@pytest.fixture(params=[HybridSearcher, AsyncHybridSearcher], ids=["sync", "async"])
def searcher_class(request):
    return request.param


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def index(server):
    name = f"test_{uuid.uuid4().hex[:16]}"
    with filled(server.url(name)):
        yield name


@pytest.fixture
def proxy(server):
    with FaultProxy(server) as proxy:
        yield proxy


@pytest.fixture
async def docs(searcher_class, proxy, index):
    """A searcher behind the proxy, which has connected and knows its index."""
    async with opened(searcher_class, proxy.server.url(index)) as docs:
        await ranking(docs)
        proxy.heal()
        yield docs


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(deadline, "_FIRST_PAUSE", 0.001)
