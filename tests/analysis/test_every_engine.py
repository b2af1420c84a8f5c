"""On public collections, every engine finds the same documents as the embedded one. Run with -s to see the figures."""

import json
from functools import cache
from statistics import fmean

import pytest

from hybridsearcher import F, HybridSearcher, Query, Schema, Text, TextField
from hybridsearcher.evaluation import measure, read_qrels

# The nDCG@10 of OpenSearch 2.19's own analyser for each language of XQuAD, and of stemmed BM25 in tantivy.
BASELINES = {"ar": 0.935, "de": 0.933, "el": 0.942, "en": 0.963, "es": 0.953, "hi": 0.951, "ro": 0.962, "ru": 0.949}
BASELINES |= {"th": 0.959, "tr": 0.934, "vi": 0.960, "zh": 0.955, "cranfield": 0.371, "vaswani": 0.439}
LUCENE_SCORES = ["opensearch2", "opensearch3", "elasticsearch", "postgresql"]
ENGINES = [*LUCENE_SCORES, "milvus-lite", "doris"]  # Doris is its stand-in unless a real server is configured.
ANALYSES = ("plain", "language")
PART = 5_000
"""A larger collection is searched a part at a time, since every match is compared and a window has a limit."""


class Collection:
    def __init__(self, datasets, name, most_queries):
        self.is_xquad = len(name) == 2
        folder = datasets / "xquad" / name if self.is_xquad else datasets / name
        self.rows, queries = (
            [json.loads(line) for line in (folder / file).read_bytes().splitlines()]
            for file in ("corpus.jsonl", "queries.jsonl")
        )
        self.queries = {query["_id"]: query["text"] for query in queries[:most_queries]}
        self.qrels = read_qrels(folder.parent / "qrels.tsv" if self.is_xquad else folder / "qrels" / "test.tsv")
        self.columns = [column for column in ("title", "text") if self.rows[0].get(column)]
        self.languages = {"plain": None, "language": name if self.is_xquad else "en"}
        self.embedded = {analysis: self.scores("memory://", analysis) for analysis in ANALYSES}

    def scores(self, url, analysis):
        """For each query, the score of every match by id."""
        fields = dict.fromkeys(self.columns, TextField(self.languages[analysis]))
        found = {name: {} for name in self.queries}
        with HybridSearcher(url, timeout=600) as docs:
            docs.create(Schema({**fields, "part": int}))
            try:
                docs.upsert(
                    {"id": row["_id"], "part": at // PART} | {column: row[column] for column in self.columns}
                    for at, row in enumerate(self.rows)
                )
                for part in range(len(self.rows) // PART + 1):
                    options = {"where": F("part") == part, "limit": min(len(self.rows), PART), "fields": []}
                    queries = [Query(legs=[Text(text)], **options) for text in self.queries.values()]
                    for scores, hits in zip(found.values(), docs.search_many(queries), strict=True):
                        scores.update((hit.id, hit.score) for hit in hits)
            finally:
                docs.drop()
        return found


collection = cache(Collection)


def top_ten(scores):
    return sorted(scores, key=lambda key: (-scores[key], key))[:10]


def overlap(found, expected):
    """The share of a top ten that belongs in the expected one, where any of several tied documents does."""
    lowest = expected[top_ten(expected)[-1]]
    return fmean(expected[key] >= lowest for key in top_ten(found))


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.long) for name in BASELINES])
def test_quality(datasets, name):
    data, quality = collection(datasets, name, None), {}
    for analysis in ANALYSES:
        run = {query: top_ten(scores) for query, scores in data.embedded[analysis].items()}
        quality[analysis] = round(fmean(measure(run, data.qrels)["ndcg@10"].values()), 4)
    print(f"\n{name}: nDCG@10 {quality}, baseline {BASELINES[name]}")
    assert quality["language"] >= BASELINES[name] - 0.01
    assert quality["plain"] >= (0.85 if data.is_xquad else 0.34)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("name", "most_queries"), [("hi", 25), *(pytest.param(name, None, marks=pytest.mark.long) for name in BASELINES)]
)
def test_an_engine_agrees(request, datasets, index_name, tmp_path, engine, name, most_queries, analysis):
    data = collection(datasets, name, most_queries)
    lite = engine == "milvus-lite"
    url = f"milvus+lite://{tmp_path}/lite/{index_name}" if lite else request.getfixturevalue(engine).url(index_name)
    found, expected = data.scores(url, analysis), data.embedded[analysis]
    assert [query for query in expected if found[query].keys() != expected[query].keys()] == []
    pairs = [(found[query], scores) for query, scores in expected.items() if scores]
    error = max(abs(theirs[key] / ours[key] - 1) for theirs, ours in pairs for key in ours)
    shared = fmean(overlap(*pair) for pair in pairs)
    print(f"\n{name} {analysis} on {engine}: scores within {error:.1e}, top ten overlap {shared:.1%}")
    assert shared >= 0.95
    assert error <= 1e-5 or engine not in LUCENE_SCORES
