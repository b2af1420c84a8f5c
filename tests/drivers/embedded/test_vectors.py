"""Dense and sparse legs against brute force in float64."""

import gc
import sys

import numpy as np
import pytest

from hybridsearcher import Dense, DenseField, F, Query, SparseField

SHAPES = {
    "normal": lambda chance, shape: chance.standard_normal(shape),
    "far from the origin": lambda chance, shape: 10_000 + chance.standard_normal(shape) / 100,
    "one large component": lambda chance, shape: chance.standard_normal(shape) * ([300] + [1] * (shape[1] - 1)),
    "lengths of all sizes": lambda chance, shape: (
        chance.standard_normal(shape) * 10 ** chance.uniform(-15, 15, (shape[0], 1))
    ),
    "huge": lambda chance, shape: chance.standard_normal(shape) * 1e17,
    "tiny": lambda chance, shape: chance.standard_normal(shape) * 1e-16,
    "clustered": lambda chance, shape: (
        chance.standard_normal((3, shape[1]))[chance.integers(3, size=shape[0])] + chance.standard_normal(shape) / 50
    ),
}


def brute_force(matrix, query, metric):
    matrix, query = matrix.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        return -np.linalg.norm(matrix - query, axis=1)
    products = (matrix * query).sum(axis=1)
    return products / (np.linalg.norm(matrix, axis=1) * np.linalg.norm(query)) if metric == "cosine" else products


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.parametrize("dim", [3, 70])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_pass_never_loses_a_neighbour(make, shape, dim, metric):
    matrix, queries = np.split(SHAPES[shape](np.random.default_rng(3), (2_510, dim)).astype(np.float32), [2_500])
    documents = [{"id": at, "v": row, "n": at % 10} for at, row in enumerate(matrix)]
    docs = make({"v": DenseField(dim, metric), "n": int}, documents, id_type=int)
    for most in (9, 6, 0):
        passing = np.flatnonzero(np.arange(len(matrix)) % 10 <= most)
        batch = [Query(vector=query, window=10, where=F("n") <= most, fields=[]) for query in queries]
        found = docs.search_many(batch)
        assert found == [docs.search(query) for query in batch]
        for query, hits in zip(queries, found, strict=True):
            exact = brute_force(matrix, query, metric)
            best = pytest.approx(np.sort(exact[passing])[::-1][:10], rel=1e-12, abs=0)
            assert [hit.score for hit in hits] == best
            assert exact[hits.ids] == best


@pytest.mark.parametrize("metric", ["l2", "ip"])
@pytest.mark.parametrize("size", [0, 1e-44, 1e-39, 1e-30])
def test_vectors_at_the_bottom_of_float32(make, metric, size):
    matrix = (np.random.default_rng(4).standard_normal((600, 5)) * size).astype(np.float32)
    docs = make({"v": DenseField(5, metric)}, [{"id": at, "v": row} for at, row in enumerate(matrix)], id_type=int)
    expected = np.sort(brute_force(matrix, matrix[0], metric))[::-1][:10]
    assert [hit.score for hit in docs.search(vector=matrix[0], window=10)] == pytest.approx(expected, rel=1e-12, abs=0)


def test_the_widest_vectors_do_not_overflow_the_first_pass(make):
    matrix = np.ones((12, 65_536), np.float32)
    for at, row in enumerate(matrix):
        row[: at * 5_000] = -1
    docs = make({"v": DenseField(65_536, "ip")}, [{"id": at, "v": row} for at, row in enumerate(matrix)], id_type=int)
    assert [(hit.id, hit.score) for hit in docs.search(vector=matrix[0], window=1)] == [(0, 65_536)]


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
def test_equal_vectors_tie_by_id_across_the_cut_and_across_segments(make, metric):
    chance = np.random.default_rng(5)
    vector, query = chance.standard_normal((2, 101))
    documents = [{"id": int(key), "v": vector} for key in chance.permutation(500) + 3]
    docs = make({"v": DenseField(101, metric)}, documents, id_type=int)
    docs.search(vector=query)
    docs.upsert([{"id": key, "v": vector} for key in (4, -1, 900)])
    hits = docs.search(legs=[Dense(query)], window=5)
    assert hits.ids == [-1, 3, 4, 5, 6]
    assert len({hit.score for hit in hits}) == 1


def test_sparse_scores_are_inner_products_of_documents_that_share_a_dimension(make):
    chance = np.random.default_rng(6)
    dimensions = [0, 1, 7, 2**31, 2**32 - 2, *range(100, 130)]

    def draw(size):
        return {int(key): int(chance.integers(1, 9)) / 4 for key in chance.choice(dimensions, size, replace=False)}

    documents = [{"id": at, "s": draw(at % 5)} for at in range(2_500)]
    docs = make({"s": SparseField()}, documents, id_type=int)
    for query in [{5: 1.0}, {2**32 - 2: 1.0}, *(draw(4) for _ in range(10))]:
        products = {row["id"]: sum(weight * query.get(key, 0) for key, weight in row["s"].items()) for row in documents}
        expected = sorted((pair for pair in products.items() if pair[1]), key=lambda pair: (-pair[1], pair[0]))
        assert [(hit.id, hit.score) for hit in docs.search(sparse=query, limit=100)] == expected[:100]


def test_a_search_loses_no_reference_to_none(make):
    """The kernels' `out=` does, and Python 3.11 aborts when the count reaches zero."""
    matrix = np.random.default_rng(7).standard_normal((300, 8))
    docs = make({"v": DenseField(8)}, [{"id": at, "v": row} for at, row in enumerate(matrix)], id_type=int)
    counts = []
    for _ in range(2):
        for row in matrix:
            docs.search(vector=row, window=10)
        gc.collect()
        counts.append(sys.getrefcount(None))
    assert counts[1] > counts[0] - len(matrix) / 2
