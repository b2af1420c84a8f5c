import contextlib

import pytest

from hybridsearcher import HybridSearcher
from tests.servers.postgresql import connect


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def packaged(postgresql):
    """For tests that need its logins."""
    if postgresql.source != "package" and postgresql.user != "writer":
        pytest.skip("only the packaged server has the logins admin, writer and reader")
    return postgresql


@pytest.fixture
def namespace(postgresql, index_name):
    """A schema of this test's own."""
    with connect(postgresql) as connection:
        connection.execute(f"CREATE SCHEMA {index_name}")
        yield index_name
        connection.execute(f"DROP SCHEMA {index_name} CASCADE")


@pytest.fixture
def sql(postgresql, namespace):
    """Runs statements the way a person would, with no help from the driver."""
    with connect(postgresql, options=f"-c search_path={namespace},public") as connection:

        def run(statement, *parameters):
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

        yield run


@pytest.fixture
def searcher(postgresql, namespace, stack):
    def searcher(table="docs", *, server=postgresql, url={}, **options):  # noqa: B006
        return stack.enter_context(HybridSearcher(server.url(table, schema=namespace, **url), **options))

    return searcher
