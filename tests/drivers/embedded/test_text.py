import json
import math
import random
import string

import pytest
import tantivy

from hybridsearcher import InvalidInputError, Query, Schema, Text, TextField, UnsupportedError
from hybridsearcher.evaluation import measure, read_qrels


def bodies(*texts):
    return [{"id": key, "body": text} for key, text in zip(string.ascii_lowercase, texts, strict=False)]


def scores(docs, *legs, **options):
    return {hit.id: hit.score for hit in docs.search(legs=list(legs), **options)}


def test_scores_equal_those_of_a_fresh_tantivy_index(make):
    chance = random.Random(1)
    words = [f"w{number}" for number in range(200)]
    weights = [1 / rank for rank in range(1, 201)]
    texts = [" ".join(chance.choices(words, weights, k=int(2 ** chance.uniform(0, 11)))) for _ in range(300)]
    docs = make({"body": TextField()}, [{"id": at, "body": text} for at, text in enumerate(texts)], id_type=int)
    schema = tantivy.SchemaBuilder().add_text_field("body").add_integer_field("id", stored=True).build()
    index = tantivy.Index(schema)
    with index.writer(15_000_000, 1) as writer:
        for at, text in enumerate(texts):
            writer.add_document(tantivy.Document(id=at, body=text))
    index.reload()
    theirs = index.searcher()
    for _ in range(20):
        query = " ".join(chance.sample(words, 4))
        hits = theirs.search(index.parse_query(query, ["body"]), 300).hits
        expected = {theirs.doc(address)["id"][0]: score for score, address in hits}
        assert scores(docs, Text(query), limit=300) == pytest.approx(expected, rel=1e-4)


def test_a_document_without_the_field_is_not_in_its_statistics(make):
    docs = make({"body": TextField()}, [*bodies("pear jam", "plum jam", None, ""), {"id": "e"}])
    assert scores(docs, Text("pear")) == pytest.approx({"a": math.log(2)})


def test_repeated_words_and_boosts_multiply(make):
    docs = make({"title": TextField(), "body": TextField()}, [{"id": "a", "title": "pear", "body": "pear jam"}])
    title, body = (scores(docs, Text("pear", fields=[name]))["a"] for name in ("title", "body"))
    boosted = scores(docs, Text("pear PEAR", fields={"title": 3, "body": 0.5}))
    assert boosted == pytest.approx({"a": 2 * (3 * title + 0.5 * body)})
    with pytest.raises(InvalidInputError, match="overflow"):
        scores(docs, Text("pear", fields={"title": 1e308}))


@pytest.mark.parametrize("padding", [0, 40])
def test_match_all_needs_each_word_in_some_field(make, padding):
    documents = [{"id": "a", "title": "pear", "body": "jam"}, {"id": "b", "title": "pear", "body": "jam pear"}]
    documents += [{"id": f"other{number}", "body": "plum"} for number in range(padding)]
    docs = make({"title": TextField(), "body": TextField()}, documents)
    assert scores(docs, Text("pear jam jam", match="all")) == scores(docs, Text("pear jam jam"))
    assert list(scores(docs, Text("pear jam", ["body"], match="all"))) == ["b"]
    assert scores(docs, Text("pear quince", match="all")) == scores(docs, Text("?!", match="all")) == {}


@pytest.mark.parametrize("query", ["-pear", "body:pear", '"pear', "pear*", "NOT pear", "(pear^2", "pear\0", "p.* pear"])
def test_query_text_is_never_syntax(make, query):
    assert make({"body": TextField()}, bodies("pear", "pears", "plum")).search(query).ids == ["a"]


@pytest.mark.parametrize(
    ("language", "text", "query", "found"),
    [
        (None, "Running", "RUNNING", True),
        (None, "Running", "runs", False),
        (None, "ÉCOLE", "e\u0301cole", True),
        (None, "x" * 1_000, "x" * 1_000, True),
        ("en", "Running", "runs", True),
        ("de", "Häuser", "haus", True),
        ("ru", "книгами", "книга", True),
        ("zh", "今天仓库盘点完成", "仓库", True),
        ("zh", "今天仓库盘点完成", "成", True),
        ("zh", "今天仓库盘点完成", "库仓", False),
        ("zh", "仓，库", "仓库", False),
        ("zh", "𠮷野家", "𠮷野", True),
        ("ja", "新しいｉＰｈｏｎｅ１５を買う", "IPHONE15", True),
        ("ja", "コンピューターゲーム", "ｹﾞｰﾑ", True),
        ("ja", "Python入門", "python 入門", True),
        ("ko", "서울에서 만나요", "서울", True),
    ],
)
def test_languages(make, language, text, query, found):
    docs = make({"body": TextField(language)}, bodies(text, "other"))
    assert list(scores(docs, Text(query, match="all"))) == ["a"] * found


def test_an_unknown_language_creates_nothing(opened, folder):
    with pytest.raises(UnsupportedError, match=r"'tlh'.*en, eo"):
        opened(folder).create(Schema({"body": TextField("tlh")}))
    assert not folder.exists()


@pytest.mark.parametrize(
    ("name", "language", "least"),
    [("cranfield", None, 0.347), ("cranfield", "en", 0.366), ("vaswani", "en", 0.434), ("jsquad", "ja", 0.93)],
)
def test_quality_on_public_collections(make, datasets, name, language, least):
    corpus, queries = (
        [json.loads(line) for line in (datasets / name / file).read_bytes().splitlines()]
        for file in ("corpus.jsonl", "queries.jsonl")
    )
    fields = {"title": TextField(language), "text": TextField(language)}
    docs = make(fields, [{"id": row["_id"], "title": row["title"], "text": row["text"]} for row in corpus])
    found = docs.search_many([Query(query["text"], fields=[]) for query in queries])
    run = {query["_id"]: hits.ids for query, hits in zip(queries, found, strict=True)}
    gains = measure(run, read_qrels(datasets / name / "qrels" / "test.tsv"))["ndcg@10"]
    assert sum(gains.values()) / len(gains) >= least
