"""Dense legs on a large index, which leave most vectors unread. Lower limits make a small index count as large."""

import asyncio

import numpy as np
import pytest

from hybridsearcher import AsyncHybridSearcher, Dense, DenseField, F, Query
from hybridsearcher.drivers.embedded import indexer, sketches, snapshot, store, vectors
from tests.drivers.embedded.test_vectors import SHAPES, brute_force

SIZE, DIM = 3_000, 48


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(sketches, "_FEWEST_VECTORS", 500)
    for module in (snapshot, store):
        monkeypatch.setattr(module, "LARGE_INDEX", 2_000)


@pytest.fixture
def read(monkeypatch):
    """How many vectors each first pass reads."""
    counts, estimates = [], vectors.Scan.estimates

    def record(*arguments):
        found = estimates(*arguments)
        counts.extend(map(len, found))
        return found

    monkeypatch.setattr(vectors.Scan, "estimates", record)
    return counts


def topics(chance, shape):
    return chance.standard_normal((60, shape[1]))[chance.integers(60, size=shape[0])] + chance.normal(0, 0.6, shape)


def draw(shape, queries=40):
    return np.split(shape(np.random.default_rng(1), (SIZE + queries, DIM)).astype(np.float32), [SIZE])


def index_of(make, matrix, metric="cosine", **options):
    documents = [{"id": at, "v": row, "n": at % 10} for at, row in enumerate(matrix)]
    return make({"v": DenseField(DIM, metric, required=False), "n": int}, documents, id_type=int, **options)


def search(vector, where=None, **options):
    return Query(legs=[Dense(vector, **options)], window=10, where=where, fields=[])


def recall(found, rows, queries, metric):
    """Also checks that each window is full and has true scores. `rows` has the vectors that may be found, by id."""
    ids, matrix, shared = np.array(list(rows)), np.array(list(rows.values())), 0
    for query, hits in zip(queries, found, strict=True):
        scores = brute_force(matrix, query, metric)
        by_id = dict(zip(ids.tolist(), scores, strict=True))
        assert len(hits) == 10
        assert [hit.score for hit in hits] == pytest.approx([by_id[key] for key in hits.ids], rel=1e-12, abs=0)
        shared += sum(by_id[key] >= np.sort(scores)[-10] for key in hits.ids)
    return shared / (10 * len(queries))


MORE_SHAPES = {
    "topics": topics,
    "topics to one side": lambda chance, shape: 5 + topics(chance, shape),
    "topics of all lengths": lambda chance, shape: topics(chance, shape) * chance.uniform(0.1, 2, (shape[0], 1)),
    "tiny topics": lambda chance, shape: topics(chance, shape) * 1e-17,
    "all equal": lambda chance, shape: np.ones(shape),
    "a plane": lambda chance, shape: chance.standard_normal((shape[0], 2)) @ chance.standard_normal((2, shape[1])),
}


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.parametrize("shape", SHAPES | MORE_SHAPES)
def test_recall_holds_on_any_data(make, shape, metric):
    matrix, queries = draw((SHAPES | MORE_SHAPES)[shape], 20)
    docs = index_of(make, matrix, metric)
    for most in (9, 3):
        rows = {at: row for at, row in enumerate(matrix) if at % 10 <= most}
        batch = [search(query, F("n") <= most) for query in queries]
        found = docs.search_many(batch)
        assert found[:5] == [docs.search(query) for query in batch[:5]]
        assert recall(found, rows, queries, metric) >= 0.99


@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.parametrize("shape", ["topics", "topics to one side"])
def test_most_vectors_go_unread_unless_the_leg_is_exact(make, read, shape, metric):
    matrix, queries = draw(MORE_SHAPES[shape])
    docs = index_of(make, matrix, metric)
    docs.search_many([search(query) for query in queries])
    usual = sum(read)
    assert usual < 0.15 * SIZE * len(queries)
    read.clear()
    assert len(docs.search_many([search(query, candidates=80) for query in queries])[0]) == 10
    assert sum(read) > usual
    read.clear()
    found = docs.search_many([search(query, exact=True) for query in queries])
    assert read == [SIZE] * len(queries)
    assert recall(found, dict(enumerate(matrix)), queries, metric) == 1


def test_vectors_without_near_neighbours_are_read_once_and_get_no_sketch(make, read):
    matrix = np.random.default_rng(3).standard_normal((2_000, 384))
    docs = make({"v": DenseField(384)}, [{"id": at, "v": row} for at, row in enumerate(matrix)], id_type=int)
    assert docs.search(search(matrix[5])).ids[0] == 5
    assert read == [2_000]


def test_a_neighbour_at_the_floor_is_missed_as_rarely_as_promised():
    """Every vector is at the same angle from the query, which is the worst case."""
    chance, missed = np.random.default_rng(2), []
    for cosine in (0.3, 0.5, 0.7) * 5:
        axes = np.linalg.qr(chance.standard_normal((128, 128)))[0]
        around = chance.standard_normal((2_000, 127))
        around *= (1 - cosine**2) ** 0.5 / np.linalg.norm(around, axis=1, keepdims=True)
        near = np.insert(around, 0, cosine, axis=1) @ axes
        builder = vectors.VectorBuilder(DenseField(128), 4_000)
        builder.add([row.tobytes() for row in np.concatenate([near, -near]).astype(np.float32)])
        votes = sketches.Votes(sketches.sketch(builder.finish(), "cosine"), None, axes[0], 1.0, "cosine", 1.0)
        votes.leaders(1)
        missed.append(1 - np.count_nonzero(votes.candidates(cosine, 4_000) < 2_000) / 2_000)
    assert 0 < np.mean(missed) <= sketches.MISS_CHANCE


def test_later_writes_and_deletes_are_seen_in_every_segment_and_process(make, opened, folder, monkeypatch, read):
    monkeypatch.setattr(indexer, "_GROWTH", 0)  # No segment is merged with another.
    matrix, queries = draw(topics)
    docs, rows = index_of(make, matrix[:2_000], url=folder), dict(enumerate(matrix))
    docs.upsert({"id": at, "v": matrix[at]} for at in range(2_000, SIZE))
    best = list({key for query in queries for key in docs.search(search(query)).ids[:4]})
    docs.delete(best[::2])
    docs.upsert({"id": key} for key in best[1::2])
    docs.upsert({"id": -1 - at, "v": query} for at, query in enumerate(queries))
    rows = {key: row for key, row in rows.items() if key not in best} | {-1 - at: q for at, q in enumerate(queries)}
    batch = [search(query) for query in queries]

    async def in_another_searcher():
        async with AsyncHybridSearcher(folder) as other:
            return await other.search_many(batch)

    for _ in range(2):
        read.clear()
        found = docs.search_many(batch)
        assert sum(read) < 0.5 * SIZE * len(queries)
        assert recall(found, rows, queries, "cosine") >= 0.99
        assert [hits.ids[0] for hits in found] == [-1 - at for at in range(len(queries))]
        assert asyncio.run(in_another_searcher()) == found
        docs.optimize()


def test_the_plan_has_a_note_exactly_while_the_index_is_large(make, opened, folder, read):
    matrix, [query] = draw(topics, 1)
    docs = index_of(make, matrix[:1_999], url=folder)
    docs.upsert({"id": at, "v": matrix[at]} for at in range(50))
    for large in (False, True, False):
        for searcher in (docs, opened(folder)):
            read.clear()
            notes = searcher.search(search(query)).plan.notes
            assert ["exact=True" in note for note in notes] == [True] * large
            assert (sum(read) < 1_000) == large
            assert not searcher.search(search(query, exact=True)).plan.notes
        docs.delete([7]) if large else docs.upsert([{"id": 1_999, "v": matrix[1_999]}])
