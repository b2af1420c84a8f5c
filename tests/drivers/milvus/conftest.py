import pytest
from pymilvus import MilvusClient

from hybridsearcher import HybridSearcher
from hybridsearcher.errors import IndexNotFoundError


@pytest.fixture
def docs(milvus_server, index_name):
    """A searcher whose collection does not exist yet."""
    with HybridSearcher(milvus_server.url(index_name)) as searcher:
        yield searcher
        try:
            searcher.drop()
        except IndexNotFoundError:
            return


@pytest.fixture(scope="session")
def pymilvus_client(milvus_server):
    login = {"user": milvus_server.user or "", "password": milvus_server.password or ""}
    # Lite hangs up on a client that pings while idle.
    quiet = {"grpc.keepalive_permit_without_calls": False}
    client = MilvusClient(milvus_server.http, **login, timeout=60, grpc_options=quiet)
    yield client
    client.close()
