import json
import socket
from pathlib import Path

import numpy as np
import pytest

from hybridsearcher import HybridSearcher
from hybridsearcher.cli import sample
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.models import load_embedder
from tests.files.reading import lines

FOUR_ROWS = [
    {"id": 1, "text": "this is about music", "year": 2020, "v": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]},
    {"id": 2, "text": "sports news today", "year": 2021, "v": [0.2, 0.1, 0.5, 0.3, 0.9, 0.4, 0.7, 0.1]},
    {"id": 3, "text": "latest music trend", "year": 2022, "v": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]},
    {"id": 4, "text": "politics update", "year": 2023, "v": [0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.2, 0.3]},
]
VECTOR = [0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4]
MUSIC = ("music", "--vector", json.dumps(VECTOR))


@pytest.fixture
def docs(cli):
    Path("rows.jsonl").write_text(lines(*FOUR_ROWS))
    Path("queries.jsonl").write_text(lines(*({"id": f"q{n}", "text": "music", "vector": VECTOR} for n in range(5))))
    Path("qrels.txt").write_text("".join(f"q{n} 0 1 1\n" for n in range(5)))
    assert cli("load", "./docs", "rows.jsonl", "--metric", "l2").code == 0
    return "./docs"


def ids(outcome):
    return [hit["id"] for hit in outcome.json["hits"]]


def test_search_fuses_the_worked_example(cli, docs):
    result = cli("search", docs, *MUSIC, "--explain", "--json").json
    assert [hit["id"] for hit in result["hits"]] == [1, 3, 4, 2]
    assert [hit["score"] for hit in result["hits"]] == pytest.approx([2 / 62, 1 / 61 + 1 / 64, 1 / 61, 1 / 63])
    assert result["hits"][1]["ranks"] == {"text": 1, "dense": 4}
    assert result["hits"][0]["fields"] == {"text": "this is about music", "year": 2020}
    assert result["plan"]["mode"] == "client"
    first_row = cli("search", docs, *MUSIC, "--explain").out.splitlines()[2]
    assert first_row.split()[:7] == ["1", "1", "0.0323", "2", "2", "text:", "this"]


@pytest.mark.parametrize("where", ["null", "{}", " { } ", "", "[]", "false", '{"year": 2020, "year": 2021}'])
@pytest.mark.parametrize("command", [["search", "./docs", "music"], ["copy", "./docs", "./other", "--repair"]])
def test_a_filter_that_tests_nothing_is_an_error(cli, docs, command, where):
    Path("other.jsonl").write_text(lines({**FOUR_ROWS[0], "id": 9}))
    assert cli("load", "./other", "other.jsonl", "--metric", "l2").code == 0
    assert cli(*command, "--where", where).error
    assert ids(cli("search", "./other", "music", "--json")) == [9]


def test_info_shows_capabilities_and_what_is_lacking(cli, docs, monkeypatch):
    monkeypatch.setattr(EmbeddedDriver, "capabilities", EmbeddedDriver.capabilities - {"sparse"})
    [has] = [line for line in cli("info", docs).out.splitlines() if line.startswith("Capabilities: ")]
    assert "scan" in has and "sparse" not in has
    assert "cannot hold sparse vectors" in cli("info", docs).out
    assert "sparse" in cli("info", docs, "--json").json["lacks"]


def test_every_where_holds(cli, docs):
    wheres = ["--where", '{"year": {"$gt": 2020}}', "--where", '{"year": {"$lt": 2023}}']
    assert ids(cli("search", docs, *MUSIC, *wheres, "--json")) == [3, 2]


def test_search_options(cli, docs):
    Path("vector.json").write_text(json.dumps(VECTOR))
    assert ids(cli("search", docs, "--json", *MUSIC, "--where", '{"year": {"$gte": 2022}}')) == [3, 4]
    assert ids(cli("search", docs, *MUSIC, "--limit", 2, "--offset", 1, "--json")) == [3, 4]
    assert ids(cli("search", docs, "--vector", "@vector.json", "--json")) == [4, 1, 2, 3]
    assert ids(cli("search", "--json", docs, "--", "-music")) == [3, 1]
    [top] = cli("search", docs, *MUSIC, "--fusion", "rrf:0", "--limit", 1, "--fields", "year", "--json").json["hits"]
    assert (top["id"], top["score"], top["fields"]) == (3, 1.25, {"year": 2022})
    shown = cli("search", docs, *MUSIC, "--show-request")
    assert [shown.json] == cli("search", docs, *MUSIC, "--show-request", "--json").json["requests"]
    assert shown.err.startswith("Plan: client.")
    assert cli("search", docs, "absent").out.startswith("No hits.")


def test_the_variable_stands_in_for_a_missing_url(cli, docs, monkeypatch):
    assert "HYBRIDSEARCHER_URL" in cli("info").error
    assert "HYBRIDSEARCHER_URL" in cli("search", "music").error
    monkeypatch.setenv("HYBRIDSEARCHER_URL", docs)
    assert cli("load", "rows.jsonl", "--json").json["written"] == 4
    assert cli("info", "--json").json["count"] == 4
    assert ids(cli("search", "music", "--json")) == [3, 1]
    assert cli("eval", "queries.jsonl", "qrels.txt").code == 0
    assert "0 of 5 queries" in cli("verify", "queries.jsonl").out
    assert cli("search", "./other", "music").code == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "./docs", "music", "--vector", "[1, 2]"], "2 dimensions"),
        (["search", "./docs", "music", "--vector", "[NaN]"], "NaN"),
        (["search", "./docs", "music", "--where", "{year: 1}"], "--where is not valid JSON"),
        (["search", "./docs", "music", "--where", '{"yaer": 1}'], "yaer"),
        (["search", "./docs", "music", "--fusion", "rrf:many"], "--fusion"),
        (["search", "./docs", "music", "--fusion", "best"], "min_max"),
        (["search", "./docs", "music", "--limit", "ten"], "--limit"),
        (["search", "./absent", "music"], "absent"),
        (["info", "solr://localhost/docs"], "solr"),
        (["load", "./docs", "absent.csv"], "Cannot read absent.csv"),
        (["load", "./docs", "."], "Cannot read ."),
        (["load", "./docs", "rows.jsonl", "--type", "year"], "COLUMN=TYPE"),
        (["eval", "./docs", "queries.jsonl", "absent.tsv"], "absent.tsv"),
        (["serch"], "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, docs, arguments, cause):
    assert cause in cli(*arguments).error


def test_a_server_that_is_down(cli):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        error = cli("info", f"opensearch://me:hunter2@{address}/docs", "--timeout", 5).error
    assert address in error
    assert "hunter2" not in error


def test_info(cli, docs):
    out = cli("info", docs).out
    assert "4 documents" in out
    assert "8 dimensions, l2" in out
    assert out.count("no fusion of its own") == 1


def test_eval_measures_each_leg_and_the_fusion(cli, docs):
    means = cli("eval", docs, "queries.jsonl", "qrels.txt", "--json").json
    assert {leg: metrics["mrr@10"] for leg, metrics in means.items()} == {"text": 0.5, "dense": 0.5, "fused": 1}
    assert cli("eval", docs, "queries.jsonl", "qrels.txt", "--fusion", "rrf:0", "--json").json["fused"]["mrr@10"] < 1
    assert cli("eval", docs, "queries.jsonl", "qrels.txt").out.splitlines()[-1].split() == ["fused", *["1.0000"] * 4]
    Path("qrels.txt").write_text("q0 0 elsewhere 1\n")
    assert cli("eval", docs, "queries.jsonl", "qrels.txt").code == 1


def test_tune_keeps_plain_rrf_when_nothing_beats_it(cli, docs):
    assert "Keep plain RRF" in cli("tune", docs, "queries.jsonl", "qrels.txt").out
    report = cli("tune", docs, "queries.jsonl", "qrels.txt", "--metric", "mrr", "-k", 3, "--json").json
    assert (report["metric"], report["baseline"]["score"], report["improved"]) == ("mrr@3", 1, False)


def test_verify_is_inconclusive_where_nothing_runs_natively(cli, docs):
    outcome = cli("verify", docs)
    assert outcome.code == 1
    assert outcome.out.startswith("inconclusive: 0 of 4 queries")


def test_fuse_run_files(cli):
    Path("a.run").write_text("q Q0 a 1 9 x\nq Q0 b 2 8 x\n")
    Path("b.run").write_text("q Q0 b 1 0.9 y\nq Q0 a 2 0.8 y\n")
    rows = [line.split() for line in cli("fuse", "a.run", "b.run", "--weights", "1,3", "--tag", "t").out.splitlines()]
    assert [(row[2], row[3], round(float(row[4]), 6), row[5]) for row in rows] == [
        ("b", "1", 0.065309, "t"),
        ("a", "2", 0.064781, "t"),
    ]
    assert cli("fuse", "a.run", "b.run", "--fusion", "min_max", "--limit", 1, "--json").json == {"q": {"a": 1}}


def test_each_demo_query_shows_what_it_claims(cli):
    ranks = [
        [
            next((rank for rank, hit in enumerate(query[name], 1) if hit["id"] == query["wanted"]), None)
            for name in ("text", "dense", "fused")
        ]
        for query in cli("demo", "--json").json["queries"]
    ]
    assert ranks == [[1, 2, 1], [None, 1, 1], [2, 2, 1]]
    assert "* Seal draughty windows" in cli("demo").out
    assert not list(Path().iterdir())


@pytest.mark.model
def test_the_demo_never_changes_a_users_index(cli, docs, monkeypatch):
    assert "already exists" in cli("demo", docs).error
    monkeypatch.setenv("HYBRIDSEARCHER_URL", docs)
    assert cli("demo").code == 0
    with HybridSearcher(docs) as index:
        assert index.count() == 4
    assert cli("demo", "./sample", "--json").json == cli("demo", "./sample", "--json").json
    assert ids(cli("search", "./sample", "leaky faucet", "--limit", 1, "--json")) == ["a11"]


@pytest.mark.model
def test_the_demos_vectors_are_the_models():
    articles, queries = sample.with_vectors()
    texts = [*map(sample.embedded_text, articles), *(query["text"] for query in queries)]
    shipped = np.array([row["embedding"] for row in articles + queries])
    assert shipped == pytest.approx(load_embedder(sample.MODEL).embed_documents(texts), abs=1e-3)


def test_demo_and_sampled_verify_run_natively_on_opensearch(cli, opensearch2, index_name):
    url = opensearch2.url(index_name)
    try:
        assert {query["plan"]["mode"] for query in cli("demo", url, "--json").json["queries"]} == {"native"}
        report = cli("verify", url, "--sample", 30, "--json").json
        assert (report["status"], report["checked"]) == ("passed", 30)
    finally:
        with HybridSearcher(url) as index:
            index.drop()


def test_sql_is_shown_ready_to_paste(cli, doris, index_name):
    url = doris.url(index_name)
    Path("rows.jsonl").write_text(lines(*FOUR_ROWS))
    assert cli("load", url, "rows.jsonl").code == 0
    try:
        [statement] = cli("search", url, *MUSIC, "--show-request", "--json").json["requests"]
        assert cli("search", url, *MUSIC, "--show-request").out == f"{statement};\n"
    finally:
        with HybridSearcher(url) as index:
            index.drop()
