"""Documents, and searchers that misbehave on cue, for the migration tests."""

import copy
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from hybridsearcher import DenseField, HybridSearcher, Schema, TextField

SCHEMA = Schema(
    {
        "body": TextField(),
        "embedding": DenseField(4),
        "team": str,
        "year": int,
        "seen": datetime,
        "meta": {"shelf": str},
    }
)


@cache
def _vector(number):
    return np.random.default_rng(number).standard_normal(4).astype(np.float32).tolist()


def document(number, **changes):
    return {
        "id": f"d{number:05}",
        "body": f"note {number} about {('pears', 'jam', 'music')[number % 3]}",
        "embedding": list(_vector(number)),
        "team": ("red", "blue")[number % 2],
        "year": None if number % 7 == 0 else 2000 + number % 25,
        "seen": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(microseconds=number),
        "meta": {"shelf": f"s{number % 5}", "free": [number, {"on": True}]},
        **changes,
    }


def filled(count, url="memory://", schema=SCHEMA):
    docs = HybridSearcher(url)
    docs.create(schema)
    docs.upsert(map(document, range(count)))
    return docs


def contents(docs, where=None):
    return {doc["id"]: doc for doc in docs.scan(where)}


def before(searcher, method, action, times=1):
    """Run `action` ahead of the next calls of a method, which places a rival's write exactly where it does harm."""
    original, left = getattr(searcher, method), [times]

    def call(*arguments, **options):
        if left[0]:
            left[0] -= 1
            action()
        return original(*arguments, **options)

    setattr(searcher, method, call)


def second_handle(searcher):
    """The same index through an object that `before` has not touched. Take it first."""
    return copy.copy(searcher)


class Model:
    """A stand-in embedder. Two with different seeds give unrelated vectors for one text."""

    def __init__(self, seed, dim=4):
        self.seed, self.dim, self.texts = seed, dim, []

    def embed_query(self, text):
        draw = np.random.default_rng([self.seed, *text.encode()])
        return draw.standard_normal(self.dim).astype(np.float32).tolist()

    def embed_documents(self, texts):
        self.texts += texts
        return [self.embed_query(text) for text in texts]


class Stop(Exception):
    pass


def stop(done, total):
    raise Stop
