"""The SQL that a search sends, run by the stand-in."""

import numpy as np
import pytest

from hybridsearcher import RRF, Dense, DenseField, F, Schema, ScoreFusion, Sparse, SparseField, Text, TextField
from hybridsearcher.errors import EngineUnavailableError, UnsupportedError

BOTH_MODELS = pytest.mark.parametrize("server", ["4.0.3", "4.1.4"], indirect=True)
ROWS = [
    ("this is about music", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]),
    ("sports news today", [0.2, 0.1, 0.5, 0.3, 0.9, 0.4, 0.7, 0.1]),
    ("latest music trend", [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]),
    ("politics update", [0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.2, 0.3]),
]
VECTOR = [0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4]
FUSED = {1: 2 / 62, 3: 1 / 61 + 1 / 64, 4: 1 / 61, 2: 1 / 63}


@pytest.fixture
def docs(searcher):
    docs = searcher()
    docs.create(Schema({"body": TextField(), "vec": DenseField(8, metric="l2")}, id_type=int))
    docs.upsert({"id": key, "body": body, "vec": vec} for key, (body, vec) in enumerate(ROWS, 1))
    return docs


@BOTH_MODELS
@pytest.mark.parametrize("mode", ["native", "client"])
def test_a_search_is_one_statement_and_one_more_for_fields(server, docs, mode):
    server.statements.clear()
    hits = docs.search("music", vector=VECTOR, mode=mode)
    assert [(hit.id, hit.score) for hit in hits] == [(key, pytest.approx(s, rel=1e-14)) for key, s in FUSED.items()]
    assert hits[0].fields["body"] == "this is about music"
    assert len(server.statements) == 2
    docs.search("music", vector=VECTOR, mode=mode, fields=[])
    assert len(server.statements) == 3


def test_translated_sql_can_be_pasted_and_is_what_search_sends(server, docs, sql):
    arguments = {"vector": VECTOR, "where": F("id") > 0}
    [statement] = docs.translate("music\n\0'; --", **arguments).requests
    assert sql(statement) == [(key, pytest.approx(score)) for key, score in FUSED.items()]
    docs.search("music\n\0'; --", mode="native", **arguments)
    assert server.statements[-2].endswith(statement.removesuffix(";"))
    assert "\0" not in statement


def test_the_ann_index_is_used_unless_the_leg_is_exact(server, docs):
    docs.search("music", vector=VECTOR, mode="native")
    docs.search(legs=[Dense(VECTOR)])
    assert server.ann_searches == 2
    docs.search(legs=[Dense(VECTOR, exact=True)])
    assert server.ann_searches == 2


@pytest.mark.parametrize("server", ["4.0.3"], indirect=True)
def test_deep_ranks_keep_their_own_scores_and_the_beam_covers_the_window(server, searcher):
    docs = searcher()
    schema = Schema({"vec": DenseField(1, metric="l2")}, id_type=int)
    docs.create(schema, engine_options={"doris": {"model": "duplicate"}})
    docs.upsert({"id": key, "vec": [-key]} for key in range(400))
    legs = [Dense([-400], name="a", weight=0.7), Dense([-401], name="b", weight=1e-3)]
    hits = docs.search(legs=legs, fusion=RRF(k=60), limit=400, mode="native", fields=[])
    assert hits.ids == list(range(399, -1, -1))
    assert [hit.score for hit in hits] == pytest.approx([0.701 / (60 + rank) for rank in range(1, 401)], rel=1e-14)
    assert server.ann_searches == 2


def test_ties_at_the_edge_of_the_window_go_by_id(searcher):
    docs = searcher()
    docs.create(Schema({"body": TextField(), "vec": DenseField(1, metric="l2")}, id_type=int))
    docs.upsert({"id": key, "body": "same", "vec": [1]} for key in range(50))
    for leg in (Text("same"), Dense([0])):
        assert docs.search(legs=[leg], window=3, limit=3).ids == [0, 1, 2]


def test_boosts_weigh_each_fields_own_score(searcher):
    docs = searcher()
    docs.create(Schema({"title": TextField(), "body": TextField()}))
    docs.upsert([{"id": "a", "title": "pear", "body": "pear jam"}, {"id": "b", "title": "fig", "body": "pear"}])

    def scores(fields):
        return {hit.id: hit.score for hit in docs.search(legs=[Text("pear", fields=fields)])}

    title, body = scores(["title"]), scores(["body"])
    for x, y in [(1, 1), (2, 2), (3, 0.5)]:
        assert scores({"title": x, "body": y}) == pytest.approx(
            {"a": x * title["a"] + y * body["a"], "b": y * body["b"]}
        )


@BOTH_MODELS
def test_cosine_scores_ignore_length_and_vectors_read_back_as_written(searcher):
    docs = searcher()
    docs.create(Schema({"vec": DenseField(2)}))
    docs.upsert([{"id": "long", "vec": [30, 40]}, {"id": "short", "vec": [0.12345679, 0]}])
    assert [(hit.id, hit.score) for hit in docs.search(vector=[5, 0])] == [
        ("short", pytest.approx(1)),
        ("long", pytest.approx(0.6)),
    ]
    assert [list(doc["vec"]) for doc in docs.get(["long", "short"])] == [[30, 40], [float(np.float32(0.12345679)), 0]]


@pytest.mark.parametrize(
    ("language", "query", "found", "other"),
    [
        ("en", "runs", "Running foxes", "runway"),
        ("ru", "книги", "Новая книга", "книжка"),
        ("ko", "서울", "서울에서", "울서"),
    ],
)
def test_a_language_is_analysed_here(searcher, language, query, found, other):
    searcher().create(Schema({"body": TextField(language)}))
    docs = searcher()
    docs.upsert([{"id": "a", "body": found}, {"id": "b", "body": other}, {"id": "c"}])
    assert [(hit.id, hit.fields["body"]) for hit in docs.search(query)] == [("a", found)]
    assert docs.search("?!") == []


def test_score_fusion_runs_on_the_client(docs):
    assert docs.search("music", vector=VECTOR, fusion=ScoreFusion()).plan.mode == "client"


def test_a_failed_statement_is_no_reason_to_fall_back(server, docs):
    server.fail_next("AS fused", "[INTERNAL_ERROR]failed to read the segment")
    with pytest.raises(EngineUnavailableError, match="segment"):
        docs.search("music", vector=VECTOR)


def test_sparse_vectors_are_unsupported(docs, searcher):
    with pytest.raises(UnsupportedError, match="sparse"):
        searcher("other").create(Schema({"terms": SparseField()}))
    with pytest.raises(UnsupportedError, match="sparse"):
        docs.search(legs=[Sparse({1: 1.0})])
