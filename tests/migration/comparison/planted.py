"""A seeded collection with judgements, and indexes of it with one fault each."""

from dataclasses import replace

import numpy as np

from hybridsearcher import DenseField, Query, Schema, TextField

_DIM = 16
_ENDINGS = ["", "s", "ed", "ing"]


def _collection(topics=40, documents_a_topic=10):
    rng = np.random.default_rng(0)
    stems = [
        f"{a}{b}{c}"
        for a in ("bl", "gr", "sn", "tw", "fr", "sp")
        for b in "aiou"
        for c in ("rk", "mp", "nd", "sk", "lp")
    ]
    rng.shuffle(stems)
    centres = rng.standard_normal((topics, _DIM))

    def words(choices, count):
        return [stem + rng.choice(_ENDINGS) for stem in rng.choice(choices, count)]

    def near(topic):
        vector = centres[topic] + 1.2 * rng.standard_normal(_DIM)
        # Lengths differ, or every metric would give the same order.
        return (vector / np.linalg.norm(vector) * rng.uniform(0.3, 3)).tolist()

    documents, queries, qrels = [], {}, {}
    for topic in range(topics):
        own = stems[3 * topic : 3 * topic + 3]
        ids = [str(topic + topics * number) for number in range(documents_a_topic)]
        for key in ids:
            body = " ".join(words(own, 3) + words(stems, rng.integers(4, 14)))
            documents.append({"id": key, "body": body, "embedding": near(topic)})
        queries[f"q{topic}"] = Query(" ".join(stem + rng.choice(_ENDINGS) for stem in own), vector=near(topic))
        qrels[f"q{topic}"] = dict.fromkeys(ids, 1)
    return documents, queries, qrels


DOCUMENTS, QUERIES, QRELS = _collection()
TWO_PERCENT = [document["id"] for document in DOCUMENTS[::50]]


def fill(index, *, language="en", metric="cosine", without=(), id_type=str):
    index.create(Schema({"body": TextField(language), "embedding": DenseField(_DIM, metric)}, id_type))
    index.upsert({**document, "id": id_type(document["id"])} for document in DOCUMENTS if document["id"] not in without)
    return index


def with_window_cap(index, window):
    """Makes an embedded index state a cap, as a server does whose result window was lowered."""
    driver = index._session.driver
    inspect = driver.inspect

    def capped():
        info = yield from inspect()
        return replace(info, limits=replace(info.limits, window=window))

    driver.inspect = capped
    return index
