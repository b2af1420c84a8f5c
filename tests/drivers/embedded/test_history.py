"""Results depend on the documents that exist, not on how they came to be there."""

import math
from contextlib import closing

import numpy as np
import pytest

from hybridsearcher import DeadlineError, Dense, DenseField, F, Query, Sparse, SparseField, Text, TextField
from hybridsearcher.drivers import TermQuery
from hybridsearcher.drivers.embedded import indexer, segment, tables, text
from hybridsearcher.drivers.embedded.postings import TextBuilder
from hybridsearcher.drivers.embedded.store import Store
from hybridsearcher.drivers.searches import TextLeg

FIELDS = {"body": TextField("en"), "v": DenseField(6), "s": SparseField(), "n": int}
LEGS = [Text("w0 w3 w3 w17"), Text("w1 w2", match="all"), Dense([1, 2, 0, -1, 0, 1]), Sparse({1: 0.3, 4: 2.0})]
QUERIES = [Query(legs=[leg], where=where, window=25, limit=25) for leg in LEGS for where in (None, F("n") < 3)]


def draw(chance, key):
    return {
        "id": key,
        "body": " ".join(f"w{number}" for number in chance.geometric(0.2, chance.integers(0, 9)) - 1),
        "v": [1, *chance.integers(-1, 2, 5)],
        "s": {int(dimension): 0.1 + dimension for dimension in chance.integers(8, size=2)},
        "n": int(chance.integers(10)),
    }


@pytest.fixture
def built(monkeypatch):
    """The size of every segment that is built."""
    sizes = []
    advance = segment.SegmentBuilder.advance

    def record(*arguments):
        if (made := advance(*arguments)) is not None:
            sizes.append(len(made.rows))
        return made

    monkeypatch.setattr(segment.SegmentBuilder, "advance", record)
    return sizes


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 40))])
def test_any_history_gives_the_results_of_a_fresh_load(make, opened, folder, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(segment, "MAX_WEIGHT", 250_000)
        monkeypatch.setattr(indexer, "_MERGED_AT_ONCE", 20_000)
        monkeypatch.setattr(tables, "CHUNK_ROWS", 100)
        monkeypatch.setattr(tables, "KEPT_COMMITS", 12)
    chance, live = np.random.default_rng(seed), {}
    searchers = [make(FIELDS, url=folder), opened(folder)]
    for _ in range(40):
        writer, reader = (searchers[at] for at in chance.integers(2, size=2))
        start = chance.integers(1_200)
        keys = [f"d{number}" for number in range(start, start + chance.choice([1, 5, 60, 700]))]
        if chance.random() < 0.3:
            writer.delete(keys)
            for key in keys:
                live.pop(key, None)
        else:
            live |= {key: draw(chance, key) for key in keys}
            writer.upsert([live[key] for key in keys])
        if chance.random() < 0.6:
            expected = make(FIELDS, sorted(live.values(), key=lambda row: row["n"])).search_many(QUERIES)
            assert reader.search_many(QUERIES) == expected
            assert opened(folder).search_many(QUERIES) == expected


def test_scoring_only_some_documents_changes_no_result(make, monkeypatch):
    monkeypatch.setattr(indexer, "_GROWTH", 0)  # No segment is merged with another.
    chance = np.random.default_rng(0)

    def words(count):
        return " ".join(f"word{chr(97 + rank % 26)}{'x' * (rank // 26)}" for rank in chance.zipf(1.3, count) % 200)

    docs = make({"title": TextField(), "body": TextField(), "n": int}, id_type=int)
    for size in (1_500, 700, 5):
        keys = chance.choice(3_000, size, replace=False).tolist()
        docs.upsert({"id": key, "title": words(2), "body": words(key % 20), "n": key % 100} for key in keys)
    options = [{}, {}, {"match": "all"}, {"match": "phrase"}, {"combine": "best"}, {"typos": True}, {"operators": True}]
    queries = [
        Query(
            legs=[Text(f"{words(1 + at % 4)} -{words(1)}", {"title": 2.5, "body": 1}, **options[at % 7])],
            where=[None, F("n") < 70, F("n") < 2][at % 3],
            window=[1, 5, 40, 40, 400][at % 5],
            limit=400,
            fields=[],
        )
        for at in range(300)
    ]
    expected = docs.search_many(queries)
    monkeypatch.setattr(text, "_LARGE", 0)
    for cost in (1, 8):
        monkeypatch.setattr(text, "_SLOTS_FOR_ONE_CHOSEN", cost)
        assert docs.search_many(queries) == expected
    assert sum(map(bool, expected)) > 150


def test_small_writes_never_rebuild_the_bulk_and_nor_does_a_new_searcher(make, opened, folder, built):
    chance = np.random.default_rng(0)
    docs = make(FIELDS, [draw(chance, f"d{number}") for number in range(3_000)], url=folder)
    assert built == [3_000]
    for number in range(100):
        docs.upsert([draw(chance, f"d{number}")])
        docs.search("w1")
    assert opened(folder).search("w1") == docs.search("w1")
    assert max(built[1:]) <= 100


def test_a_load_of_many_calls_builds_each_document_a_few_times_and_leaves_it_ready(make, opened, folder, built):
    chance = np.random.default_rng(0)
    docs = make(FIELDS, url=folder)
    for start in range(0, 6_000, 300):
        docs.upsert([draw(chance, f"d{number}") for number in range(start, start + 300)])
    docs.close()
    assert sum(built) < 6 * 6_000
    built.clear()
    assert len(opened(folder).search("w1")) == 10
    assert built == []


def test_optimize_leaves_one_segment_of_the_living_and_ends_while_writes_go_on(make, opened, folder, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 300)
    chance = np.random.default_rng(0)
    docs, other = make(FIELDS, [draw(chance, f"a{number}") for number in range(3_000)], url=folder), opened(folder)
    docs.upsert([draw(chance, f"b{number}") for number in range(300)])
    docs.delete(["a1", "b2"])
    assert len(list(folder.glob("*.segment"))) == 2
    expected = docs.search_many(QUERIES)
    docs.optimize()
    (whole,) = folder.glob("*.segment")
    assert docs.search_many(QUERIES) == other.search_many(QUERIES) == expected
    docs.optimize()
    assert list(folder.glob("*.segment")) == [whole]

    written, compact_some = [], Store.compact_some

    def write_between_steps(*arguments):
        written.append(draw(chance, f"a{len(written)}"))
        assert len(written) < 100
        other.upsert(written[-1:])
        return compact_some(*arguments)

    docs.delete(["b3"])
    monkeypatch.setattr(Store, "compact_some", write_between_steps)
    docs.optimize()
    assert not whole.exists()
    assert docs.search_many(QUERIES) == make(FIELDS, docs.scan()).search_many(QUERIES)


def test_a_segment_file_goes_once_most_of_its_documents_have(make, folder):
    docs = make({"body": TextField()}, [{"id": f"d{number}", "body": "pear"} for number in range(300)], url=folder)
    assert len(list(folder.glob("*.segment"))) == 1
    docs.search("pear")
    docs.delete([f"d{number}" for number in range(200)])
    assert len(docs.search("pear", limit=300)) == 100
    assert list(folder.glob("*.segment")) == []


def test_indexing_that_runs_out_of_time_goes_on_where_it_stopped(make, folder, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 10)
    make({"body": TextField()}, [{"id": f"d{number}", "body": "pear"} for number in range(30)], url=folder)
    query = {"text": "pear", "terms": TermQuery({"body": {"pear": 1}}), "boosts": {"body": 1}, "match": "any"}
    leg = TextLeg(name="", weight=1, window=50, where=None, options={}, **query)
    with closing(Store(folder)) as store:
        layout, _ = store.inspect(math.inf)
        for _ in range(2):
            with pytest.raises(DeadlineError, match="Indexing"):
                store.search(layout, [leg], 0.0)
        monkeypatch.setattr(tables, "CHUNK_ROWS", 10_000)
        read = []
        monkeypatch.setattr(
            TextBuilder, "add", lambda self, texts, add=TextBuilder.add: (read.extend(texts), add(self, texts))
        )
        assert len(store.search(layout, [leg], math.inf)[0].ids) == 30
        assert len(read) == 10


def test_a_large_merge_is_spread_over_searches_and_shared_with_other_searchers(make, opened, folder, built):
    chance = np.random.default_rng(0)
    docs, other = make(FIELDS, [draw(chance, f"a{number}") for number in range(4_000)], url=folder), opened(folder)
    other.search("w1")
    docs.upsert([draw(chance, f"b{number}") for number in range(1_500)])
    expected = docs.search_many(QUERIES)
    for sizes in ([4_000, 1_500], [4_000, 1_500], [4_000, 1_500, 5_500]):
        assert docs.search_many(QUERIES) == expected
        assert built == sizes
    assert other.search_many(QUERIES) == expected
    assert (len(built), len(list(folder.glob("*.segment")))) == (3, 1)
