"""BM25 in SQL against the embedded engine, and vector legs that fill their windows."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybridsearcher import Dense, DenseField, F, HybridSearcher, Schema, SparseField, Text, TextField, UnsupportedError
from tests.servers.postgresql import connect

SCHEMA = Schema({"title": TextField("en"), "body": TextField("en"), "size": int}, id_type=int)
WORDS = [f"w{number}" for number in range(300)]
ZIPF = [1 / (1 + number) for number in range(300)]


def text(rng, most):
    return " ".join(rng.choices(WORDS, ZIPF, k=rng.randint(0, most)))


def document(rng, key):
    return {"id": key, "title": text(rng, 4), "body": text(rng, 90), "size": rng.randrange(4)}


def assert_scores_as_embedded(docs, queries=30):
    rng = random.Random(1)
    with HybridSearcher("memory://") as embedded:
        embedded.create(SCHEMA)
        embedded.upsert(docs.scan())
        for _ in range(queries):
            # The first words are in nearly every document, so most of their postings are passed over.
            leg = Text(f"w0 w1 w2 {text(rng, 6)}", fields={"title": rng.choice([1, 3]), "body": 1})
            options = {"legs": [leg], "window": 5, "limit": 5, "where": rng.choice([None, F("size") > 0])}
            found, expected = docs.search(**options), embedded.search(**options)
            assert [hit.score for hit in found] == pytest.approx([hit.score for hit in expected], rel=1e-6)


def test_concurrent_writers_neither_deadlock_nor_spoil_the_statistics(searcher, monkeypatch):
    retries = []
    monkeypatch.setattr("hybridsearcher.searcher.running.deadline.logger.debug", lambda *told: retries.append(told))
    docs = searcher()
    docs.create(SCHEMA)

    def work(seed):
        rng = random.Random(seed)
        for _ in range(6):
            docs.upsert([document(rng, key) for key in rng.sample(range(400), 40)])
            docs.delete(rng.sample(range(400), 10))
            docs.delete(where=F("id").isin(rng.sample(range(400), 5)))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert retries == []
    assert_scores_as_embedded(docs)


def test_plain_sql_can_join_delete_truncate_and_rename(searcher, sql):
    docs, rng = searcher(), random.Random(2)
    docs.create(SCHEMA)
    docs.upsert(document(rng, key) for key in range(50))
    sql("TRUNCATE docs")
    docs.upsert(document(rng, key) for key in range(200))
    sql("DELETE FROM docs USING generate_series(0, 200, 3) n WHERE id = n; UPDATE docs SET size = 3 - size")
    sql("ALTER TABLE docs RENAME TO moved")
    docs.create(SCHEMA)
    assert_scores_as_embedded(searcher("moved"), 10)
    for table in ("docs", "moved"):
        searcher(table).drop()
    assert sql("SELECT count(*) FROM pg_class WHERE relnamespace = current_schema()::regnamespace") == [(0,)]
    assert sql("SELECT count(*) FROM pg_proc WHERE pronamespace = current_schema()::regnamespace") == [(0,)]


def test_upgrade_indexes_the_text_that_plain_sql_wrote(searcher, sql):
    docs = searcher()
    docs.create(SCHEMA)
    docs.upsert([{"id": 1, "body": "plum"}, {"id": 2, "body": "pear"}])
    assert not docs.upgrade()
    sql("INSERT INTO docs (id, body) VALUES (3, 'pears'); UPDATE docs SET body = 'fig' WHERE id = 2")
    assert docs.upgrade()
    assert docs.search("pear").ids == [3]


def test_a_spelling_and_a_stem_with_the_same_letters_are_told_apart(searcher):
    """The stem of "agreed" is "agre", which is itself a spelling whose stem is "agr"."""
    words = ["agreed", "agre", "agreed agre", "running", "runs", "ponies", "poni", "pond", "other"]
    options = [{}, {"typos": True}, {"match": "all"}, {"match": "all", "typos": True}]
    with HybridSearcher("memory://") as embedded:
        for docs in (ours := searcher(), embedded):
            docs.create(SCHEMA)
            docs.upsert({"id": key, "body": "agre pond"} for key in range(len(words)))
            docs.upsert({"id": key, "body": body} for key, body in enumerate(words))
        for leg in [Text(word, **option) for word in [*words, "agro", "pony", "ponx"] for option in options]:
            found, expected = ({hit.id: hit.score for hit in docs.search(legs=[leg])} for docs in (ours, embedded))
            assert found == pytest.approx(expected, rel=1e-6), leg


def test_a_field_can_use_postgresqls_own_text_search(searcher):
    own = TextField(engine_options={"postgresql": {"text_config": "english"}})
    searcher().create(Schema({"theirs": own, "ours": TextField()}))
    docs = searcher()
    docs.upsert([{"id": "a", "theirs": "the running fox"}, {"id": "b", "ours": "run"}, {"id": "c", "theirs": "the"}])
    assert sorted(docs.search("the run").ids) == ["a", "b"]


@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_a_sparse_score_may_be_past_single_precision(searcher, weight):
    docs = searcher()
    docs.create(Schema({"terms": SparseField()}))
    docs.upsert([{"id": "a", "terms": {1: weight}}])
    assert docs.search(sparse={1: weight})[0].score == pytest.approx(weight**2, rel=1e-6, abs=0)


def index_scans(sql, docs, **search):
    [request] = docs.translate(**search).requests
    [statement] = request["statements"]
    sql("SET enable_seqscan = off")
    sql(f"PREPARE search AS {statement['sql']}")
    values = ", ".join(f"'{value}'" for value in statement["parameters"])
    return "".join(line for (line,) in sql(f"EXPLAIN EXECUTE search({values})")).count("Order By:")


@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.parametrize(("dim", "indexed"), [(2_000, 1), (3_072, 1), (4_001, 0)])
def test_vectors_past_the_limit_of_hnsw_keep_their_exact_scores(searcher, sql, dim, indexed, metric):
    vectors = np.random.default_rng(0).standard_normal((30, dim), np.float32)
    docs = searcher()
    docs.create(Schema({"vec": DenseField(dim, metric)}, id_type=int))
    docs.upsert({"id": key, "vec": vector} for key, vector in enumerate(vectors))
    found, exact = (docs.search(legs=[Dense(vectors[3] + 0.1, exact=exact)], window=10) for exact in (False, True))
    assert [(hit.id, hit.score) for hit in found] == [(hit.id, hit.score) for hit in exact]
    assert (found.ids[0], docs.get([3])[0]["vec"]) == (3, vectors[3].tolist())
    assert index_scans(sql, docs, vector=vectors[3]) == indexed


def test_a_vector_that_pgvector_cannot_hold_is_refused(searcher):
    with pytest.raises(UnsupportedError, match="16,000"):
        searcher().create(Schema({"vec": DenseField(16_001)}))


def test_a_filter_that_the_graph_search_gives_up_on_still_fills_the_window(postgresql, searcher, stack):
    settings = "-c hnsw.max_scan_tuples=10 -c enable_seqscan=off -c enable_sort=off"
    docs = searcher(client=stack.enter_context(connect(postgresql, options=settings)))
    docs.create(Schema({"vec": DenseField(2, "l2"), "far": bool}, id_type=int))
    docs.upsert({"id": key, "vec": [key, key % 3], "far": key >= 900} for key in range(1_000))
    legs = [Dense([0, 0], name="a"), Dense([1, 0], name="b")]
    hits = docs.search(legs=legs, where=F("far") == True, window=20, limit=20, mode="native")  # noqa: E712
    assert hits.ids == list(range(900, 920))


def test_identical_vectors_hide_no_other_document(searcher):
    vectors = np.random.default_rng(0).standard_normal((3_000, 16), np.float32)
    vectors[::5] = vectors[0]
    docs = searcher()
    docs.create(Schema({"vec": DenseField(16)}, id_type=int))
    docs.upsert({"id": key, "vec": vector} for key, vector in enumerate(vectors))
    others = [key for key in range(1, 3_000, 7) if key % 5]
    assert [docs.search(vector=vectors[key], limit=1, window=10, fields=[]).ids[0] for key in others] == others
