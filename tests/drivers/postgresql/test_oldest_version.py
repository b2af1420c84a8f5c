"""PostgreSQL 14: a few tests of each part of the driver, and the whole kit. They are long, as they compile pgvector."""

import pytest

from tests.drivers.postgresql import test_conformance, test_connections, test_foreign, test_legs

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def postgresql(postgresql14):
    return postgresql14


docs = test_connections.docs
test_frameworks_tables = test_foreign.test_a_login_that_only_reads_searches_and_copies
test_other_column_types = test_foreign.test_filters_mean_the_same_on_any_type_and_collation
test_bm25_after_plain_sql = test_legs.test_plain_sql_can_join_delete_truncate_and_rename
test_upgrade = test_legs.test_upgrade_indexes_the_text_that_plain_sql_wrote
test_filtered_vectors = test_legs.test_a_filter_that_the_graph_search_gives_up_on_still_fills_the_window
test_replace = test_connections.test_a_replace_is_one_transaction
test_owner = test_connections.test_what_only_the_owner_may_do_names_the_role
test_pooler = test_connections.test_behind_a_pooler_in_transaction_mode
pooler = test_connections.pooler


def test_it_is_the_oldest_that_the_driver_takes(docs):
    assert docs.describe().version.startswith("14.")


class TestPostgres14(test_conformance.TestPostgres):
    pass
