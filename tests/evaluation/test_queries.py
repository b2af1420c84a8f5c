"""Queries files."""

import json

import pytest

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation import as_queries, read_queries
from hybridsearcher.fusion import RRF
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Text


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode())
        return read_queries(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "[pear], jam\n\n  café \n"),
        ("q.txt", "\ufeff[pear], jam\r\ncafé"),
        ("q.tsv", "1\t[pear], jam\n2\tcafé\n"),
        ("q.tsv", "qid\tquery\n1\t[pear], jam\n2\tcafé\n"),
        ("q.tsv", '"1"\t"[pear], jam"\n"2"\t"café"\n'),
        ("q.tsv", "query\n[pear], jam\ncafé\n"),
        ("q.tsv", "Query ID\tText\n1\t[pear], jam\n2\tcafé\n"),
        ("q.tsv", "id;text\n1;[pear], jam\n2;café\n"),
        ("q.txt", 'My queries\n\nid,text\n1,"[pear], jam"\n2,café\n'),
        ("q.csv", 'Text,ID\n"[pear], jam",1\ncafé,2\n'),
        ("q.csv", "My queries\n\nid;text\n1;[pear], jam\n;\n2;café\n"),
        ("q.jsonl", '{"_id": "1", "text": "[pear], jam", "metadata": {}}\n\n{"id": 2, "text": "café"}\n'),
        ("q.txt", '{"text": "[pear], jam"}\n{"text": "café"}\n'),
        ("q.json", '[\n {"query_id": 1, "query": "[pear], jam"},\n {"query_id": 2, "query": "café"}\n]'),
    ],
)
def test_layouts(read, name, content):
    assert read(name, content) == {"1": Query("[pear], jam"), "2": Query("café")}


@pytest.mark.parametrize("texts", [["text", "query, plan"], ["1,000 islands", "2,4-D"], ["paris, tx", "rome, ga"]])
def test_plain_queries_are_not_taken_for_a_table(read, texts):
    assert [query.text for query in read("q.txt", "\n".join(texts)).values()] == texts


def test_vectors_filters_and_whole_queries(read):
    short = Query("jam", vector=[1.0, 0.0], where={"year": 2024})
    whole = Query(legs=[Text("jam", weight=2), Dense([0.5, 1.0])], fusion=RRF(10), window=20)
    lines = [{"_id": "007", "text": "jam", "vector": [1.0, 0.0], "where": {"year": 2024}}, {"id": 7, **whole.to_dict()}]
    assert read("q.jsonl", "\n".join(map(json.dumps, lines))) == {"007": short, "7": whole}
    assert read("q.csv", 'id,text,vector,where\n007,jam,"[1.0, 0.0]","{""year"": 2024}"\n') == {"007": short}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.txt", "\n", "holds no queries"),
        ("q.jsonl", "", "holds no queries"),
        ("q.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("q.jsonl", '{"id": 1, "text": "a"}\n{"id": "1", "text": "b"}\n', "line 2: the query id '1' appears twice"),
        ("q.jsonl", '{"id": 2, "text": "a"}\n{"text": "b"}\n', "line 2: either every query needs an id"),
        ("q.jsonl", '{"id": [1], "text": "a"}\n', "line 1: a query id is"),
        ("q.jsonl", '{"id": 1, "_id": 2, "text": "a"}\n', "line 1: this query has two ids"),
        ("q.jsonl", '{"id": 1, "text": "a", "filter": {}}\n', "line 1: .* no setting 'filter'"),
        ("q.jsonl", '{"id": 1}\n', "line 1: this query's text is empty or missing"),
        ("q.tsv", "id\ttext\n1\t\n2\t\n", "q.tsv, line 2: this query's text is empty"),
        ("q.tsv", "1\t\n2\t\n", "q.tsv, line 1: this query's text is empty"),
        ("q.csv", "id,text,vector\n1,,[1]\n2,,\n", "q.csv, line 3: this query's text is empty"),
        ("q.jsonl", '{"id": 1, "question": "a"}\n', "line 1: .* no setting 'question'"),
        ("q.jsonl", '{"text": "a", "where": null}\n', "line 1: where is null or empty"),
        ("q.jsonl", '{"text": "a", "where": {}}\n', "line 1: where is null or empty"),
        ("q.jsonl", '{"legs": [{"type": "text", "query": "a", "where": {}}]}\n', "line 1: where is null or empty"),
        ("q.jsonl", '{"text": "a", "where": {"a": 1}, "Where": {"b": 1}}\n', "line 1: this query gives where twice"),
        ("q.csv", "id,text,where\n1,a,\n2,b,null\n", "line 3: where is null or empty"),
        ("q.tsv", "1\ta\n2 b\n", "line 2: line 1 is an id, a tab"),
        ("q.tsv", "1\ta\tb\n", "line 1: .*header"),
        ("q.tsv", "q1;a\nq2;b\n", "line 1: this is a table.*header"),
        ("q.txt", "1,a\n2,b\n", "line 1: this is a table.*header"),
        ("q.tsv", "pear jam\tq1\nleek soup\tq2\n", "line 1: this is a table.*header"),
        ("q.csv", "id,text,vector\n1,a,[1\n", "line 2: vector is not valid JSON"),
    ],
)
def test_a_bad_file_names_the_line(read, name, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(name, content)


def test_lists_and_mappings():
    assert as_queries(["a", Query("b")]) == as_queries({1: "a", "2": "b"}) == {"1": Query("a"), "2": Query("b")}
    for bad in (None, [3]):
        with pytest.raises(InvalidInputError):
            as_queries(bad)


def test_real_queries(datasets):
    assert list(read_queries(datasets / "cranfield" / "queries.jsonl")) == [str(number) for number in range(1, 226)]
