"""An embedded index moves to each engine, and one thing goes wrong on the way."""

import contextlib
import uuid

import pytest

from hybridsearcher import RRF, HybridSearcher
from hybridsearcher.migration import compare
from tests.migration.comparison.planted import QRELS, QUERIES, TWO_PERCENT, fill


@pytest.fixture(scope="module", params=["embedded", "opensearch2", "opensearch3", "elasticsearch", "milvus_server"])
def index_on_engine(request):
    """Makes an index that does not stem, since not every server has a stemmer."""
    url = (lambda name: "memory://") if request.param == "embedded" else request.getfixturevalue(request.param).url
    with contextlib.ExitStack() as stack:

        def make(**fault):
            index = stack.enter_context(HybridSearcher(url(f"test_{uuid.uuid4().hex[:16]}")))
            stack.callback(index.drop, missing_ok=True)
            return fill(index, language=None, **fault)

        yield make


@pytest.fixture(scope="module")
def old():
    with HybridSearcher("memory://") as index:
        yield fill(index, language=None)


@pytest.fixture(scope="module")
def faithful(index_on_engine):
    return index_on_engine()


def assert_blamed(old, new, cause, **options):
    for qrels in (None, QRELS):
        found = compare(old, new, QUERIES, qrels, **options)
        assert (found.status, found.blame) == ("failed", cause), found.verdict
        assert found.worst[0].blame == cause
    return found


def test_an_index_compared_with_itself_passes(faithful):
    found = compare(faithful, faithful, QUERIES, QRELS)
    assert found.ok
    assert found.rbo > 0.99  # Elasticsearch's approximate search does not always repeat itself.
    assert found.metrics["ndcg@10"].new > 0.3


def test_a_faithful_copy_passes_and_its_fusion_is_not_blamed(old, faithful):
    found = compare(old, faithful, QUERIES)
    assert found.ok, found.verdict
    assert not found.causes.keys() & {"fusion", "missing", "extra"}


def test_stemming_lost(sound, faithful):
    found = assert_blamed(sound, faithful, "text")
    assert "The language of 'body' was 'en' and is not set." in found.differences


def test_the_wrong_metric(old, index_on_engine):
    found = assert_blamed(old, index_on_engine(metric="l2"), "dense")
    assert "The metric of 'embedding' was 'cosine' and is 'l2'." in found.differences


def test_two_percent_of_documents_missing(old, index_on_engine):
    found = assert_blamed(old, index_on_engine(without=TWO_PERCENT), "missing")
    old_hits = {key for hits in old.search_many(QUERIES.values()) for key in hits.ids}
    assert set(found.missing) == old_hits.intersection(TWO_PERCENT)


def test_k_changed(old, faithful):
    found = assert_blamed(old, faithful, "fusion", new_settings={"fusion": RRF(k=1)})
    assert "The fusion was RRF(k=60) and is RRF(k=1)." in found.differences
    assert not any(query.misfused for query in found.queries)
