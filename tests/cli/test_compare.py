import json
from pathlib import Path

import pytest

from hybridsearcher import HybridSearcher
from tests.migration.comparison.planted import DOCUMENTS, QRELS, QUERIES, fill


@pytest.fixture
def cli(cli):
    """The command, in a folder with two indexes, a run of the first, queries and judgements."""
    with HybridSearcher("old") as old, HybridSearcher("unstemmed") as unstemmed:
        fill(unstemmed, language=None)
        results = zip(QUERIES, fill(old).search_many(QUERIES.values()), strict=True)
    lines = [f"{name} Q0 {hit.id} {rank} {hit.score} today" for name, hits in results for rank, hit in enumerate(hits)]
    Path("today.trec").write_text("\n".join(lines))
    Path("queries.jsonl").write_text("\n".join(json.dumps({"id": name, **q.to_dict()}) for name, q in QUERIES.items()))
    Path("qrels.txt").write_text("\n".join(f"{name} 0 {key} 1" for name, keys in QRELS.items() for key in keys))
    return cli


def test_an_index_against_itself_exits_0(cli):
    outcome = cli("compare", "old", "old", "queries.jsonl")
    assert outcome.code == 0
    assert outcome.out.startswith("Passed. The results are the same.")
    assert "regression" not in outcome.out


def test_a_regression_exits_1_with_its_cause_and_a_page(cli):
    outcome = cli("compare", "old", "unstemmed", "queries.jsonl", "--qrels", "qrels.txt", "--html", "report.html")
    assert outcome.code == 1
    for part in (
        "Failed. Search got worse.",
        "the text leg",
        "ndcg@10",
        "The worst queries",
        "was 'en' and is not set",
    ):
        assert part in outcome.out
    assert "Search got worse" in Path("report.html").read_text(encoding="utf-8")


def test_percentages_line_up_and_different_counts_are_told(cli):
    with HybridSearcher("old") as old:
        old.delete([DOCUMENTS[0]["id"]])
    lines = cli("compare", "old", "unstemmed", "queries.jsonl").out.splitlines()
    header, *rows = (
        next(line for line in lines if line.startswith(start)) for start in ("list", "results", "dense leg")
    )
    assert {row.index("%") + 1 for row in rows} == {header.index("overlap") + len("overlap")}
    assert "The indexes hold different numbers of documents: 399 in the old and 400 in the new." in lines


def test_the_page_can_leave_out_the_documents_text(cli):
    arguments = ("compare", "old", "old", "queries.jsonl", "--html")
    assert cli(*arguments, "with.html").code == cli(*arguments, "without.html", "--no-excerpts").code == 0
    pages = [Path(name).read_text(encoding="utf-8") for name in ("with.html", "without.html")]
    assert [any(document["body"] in page for document in DOCUMENTS) for page in pages] == [True, False]


def test_json_and_thresholds(cli):
    arguments = ("compare", "old", "unstemmed", "queries.jsonl", "--json", "-k", 5)
    failed = cli(*arguments)
    assert (failed.code, json.loads(failed.out)["blame"]) == (1, "text")
    allowed = cli(*arguments, "--qrels", "qrels.txt", "--max-drop", 1).json
    assert (allowed["ok"], list(allowed["metrics"])) == (True, ["ndcg@5", "recall@5", "mrr@5"])
    assert cli(*arguments, "--min-overlap", 0).json["ok"]


def test_settings_for_both_sides_or_the_new_one(cli):
    arguments = ("compare", "old", "old", "queries.jsonl", "--json")
    assert cli(*arguments, "--fusion", "rrf:1").json["rbo"] == 1
    changed = cli(*arguments, "--new-fusion", "rrf:1")
    assert (changed.code, json.loads(changed.out)["blame"]) == (1, "fusion")


def test_a_run_file_on_either_side(cli):
    assert cli("compare", "today.trec", "old", "queries.jsonl", "--json").json["rbo"] == 1
    assert cli("compare", "unstemmed", "today.trec", "queries.jsonl").code == 1


def test_queries_cannot_steer_the_terminal(cli):
    Path("odd.jsonl").write_text(json.dumps({"id": "[red]1", "text": f"\x1b[2J {QUERIES['q0'].text}"}))
    out = cli("compare", "old", "unstemmed", "odd.jsonl").out
    assert "\x1b" not in out
    assert "[red]1" in out


def test_errors_exit_2_and_destroy_nothing(cli):
    queries = Path("queries.jsonl").read_text()
    assert "one of the inputs" in cli("compare", "old", "old", "queries.jsonl", "--html", "./queries.jsonl").error
    assert Path("queries.jsonl").read_text() == queries
    assert "folder that exists" in cli("compare", "old", "old", "queries.jsonl", "--html", "no/report.html").error
    assert "absent" in cli("compare", "old", "absent", "queries.jsonl").error
    assert not Path("absent").exists()
    assert "qrels.txt" in cli("compare", "qrels.txt", "old", "queries.jsonl").error
    assert "min_overlap" in cli("compare", "old", "old", "queries.jsonl", "--min-overlap", 80).error
