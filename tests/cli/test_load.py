import io
import json
from contextlib import redirect_stdout
from datetime import date
from pathlib import Path

import pytest

from hybridsearcher import DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.cli import main
from hybridsearcher.files.layout import Layout
from tests.files.reading import lines
from tests.models.test_embedder import word_model

CSV = """\
ID;Title;Price;Added;Tags;Embedding
007;Night trains;12,5;31.01.2024;["rail"];[1.0, 0.0]
8;Tea;3;01.02.2024;;[0.0, 1.0]
"""


def write(name, content):
    Path(name).write_text(content)
    return name


def stored(url="./docs"):
    with HybridSearcher(url) as index:
        return index.count() if index.exists() else None


def test_creates_the_index_and_says_what_it_inferred(cli):
    outcome = cli("load", "./docs", write("a.csv", CSV), "--language", "en", "--metric", "l2")
    assert (outcome.code, outcome.err) == (0, "")
    assert "2 dimensions, l2" in outcome.out
    assert "Loaded 2 documents into a new index" in outcome.out
    with HybridSearcher("./docs") as index:
        assert index.describe().schema == Schema(
            {"title": TextField("en"), "price": float, "added": date, "tags": list[str]}
            | {"embedding": DenseField(2, "l2")}
        )
        [document] = index.get(["007"])
    assert list(document.pop("embedding")) == [1, 0]
    added = date(2024, 1, 31)
    assert document == {"id": "007", "title": "Night trains", "price": 12.5, "added": added, "tags": ["rail"]}


def test_adds_to_an_existing_index_from_another_format(cli, monkeypatch):
    cli("load", "./docs", write("a.csv", CSV))
    more = lines({"id": 9, "title": "Maps", "price": 4, "added": "2020-01-01", "embedding": [1, 1]})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(more.encode())))
    report = cli("load", "./docs", "-", "--json").json
    assert (report["written"], report["created"], stored()) == (1, False, 3)
    assert "its language is none, not 'ja'" in cli("load", "./docs", "a.csv", "--language", "ja").error
    assert "its type for price is float" in cli("load", "./docs", "a.csv", "--type", "Price=exact").error


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"id": "z", "title": ', "line 3001: not valid JSON"),
        ('{"id": "z", "embedding": [1, 2, 3]}', "line 3001: the vector embedding has 3 dimensions"),
        ('{"id": "z", "embedding": [1, NaN]}', "NaN"),
    ],
)
def test_a_bad_last_line_stops_the_load_before_any_write(cli, last, cause):
    write("bad.jsonl", lines(*({"id": f"d{n}", "title": "t", "embedding": [1, n]} for n in range(3000))) + last)
    assert cause in cli("load", "./docs", "bad.jsonl").error
    assert not Path("docs").exists()
    cli("load", "./docs", write("a.csv", CSV))
    assert cause in cli("load", "./docs", "bad.jsonl").error
    assert stored() == 2


def test_a_new_index_is_removed_when_the_engine_refuses_a_document(cli):
    write("a.jsonl", lines({"id": "a", "embedding": [1, 2]}, {"id": "z" * 600, "embedding": [2, 1]}))
    error = cli("load", "./docs", "a.jsonl", "--json").error
    assert "512" in error
    assert "removed again" in error
    assert stored() is None


def test_ctrl_c_removes_a_new_index_and_keeps_an_old_one(cli, monkeypatch):
    cli("load", "./old", write("a.csv", CSV))

    def interrupted(self, progress):
        yield {"id": "007", "embedding": [1, 1]}
        raise KeyboardInterrupt

    monkeypatch.setattr(Layout, "documents", interrupted)
    assert [cli("load", url, "a.csv").code for url in ("./old", "./new")] == [130, 130]
    assert (stored("./old"), stored("./new")) == (2, None)


def test_a_dry_run_writes_nothing(cli):
    report = cli("load", "./docs", write("a.csv", CSV), "--dry-run", "--skip", "tags,added", "--json").json
    assert (report["rows"], list(report["schema"]["fields"])) == (2, ["title", "price", "embedding"])
    assert not Path("docs").exists()


def test_the_index_remembers_its_model_from_any_folder(cli, tmp_path, monkeypatch):
    word_model(tmp_path / "model")
    write("a.jsonl", lines({"id": "x", "text": "a"}, {"id": "y", "text": "b"}))
    assert cli("load", "./docs", "a.jsonl", "--model", "model").code == 0
    assert cli("load", "./docs", write("b.csv", "id,text\nz,c\n")).code == 0
    monkeypatch.chdir(tmp_path / "model")
    hits = cli("search", tmp_path / "docs", "b", "--explain", "--json").json["hits"]
    assert [(hit["id"], hit["ranks"]) for hit in hits] == [
        ("y", {"text": 1, "dense": 1}),
        ("z", {"text": None, "dense": 2}),
        ("x", {"text": None, "dense": 3}),
    ]


def test_a_model_and_vectors_in_the_file(cli, tmp_path):
    word_model(tmp_path / "model")
    write("a.json", json.dumps([{"id": "x", "text": "a", "vector": [3, 0]}, {"id": "y", "text": "a"}]))
    assert "are kept" in cli("load", "./docs", "a.json", "--model", "./model").err
    with HybridSearcher("./docs") as index:
        assert [list(document["vector"]) for document in index.get(["x", "y"])] == [[3, 0], [1, 0]]
    write("foreign.jsonl", lines({"id": "z", "text": "a", "vector": [0, 3]}))
    for url in ("./docs", "./other"):
        assert (
            "(their cosine is 0.00). Add --skip vector" in cli("load", url, "foreign.jsonl", "--model", "./model").error
        )
    assert cli("load", "./docs", "foreign.jsonl", "--skip", "vector").code == 0
    write("b.jsonl", lines({"id": "x", "text": "a", "vector": [1, 2, 3]}))
    assert "--skip vector" in cli("load", "./other", "b.jsonl", "--model", "./model").error
    assert "does not exist" in cli("load", "./other", "b.jsonl", "--model", "./absent").error
    assert stored("./other") is None


def test_a_location_reads_back_as_it_was(cli):
    rows = [{"id": "a", "title": "t", "location": [48.1, 11.5]}, {"id": "b", "title": "t"}]
    assert cli("load", "./docs", write("a.jsonl", lines(*rows))).code == 0
    assert cli("load", "./docs", write("a.csv", 'id,title,location\nc,t,"[0.0, 0.0]"\n')).code == 0
    with HybridSearcher("./docs") as index:
        assert [document.get("location") for document in index.get(["a", "b", "c"])] == [[48.1, 11.5], None, [0, 0]]


def test_the_first_pass_refuses_zeros_only_for_cosine(cli):
    write("zeros.csv", CSV.replace("[0.0, 1.0]", "[0.0, 0.0]"))
    cause = "line 3: the vector embedding is all zeros"
    assert cause in cli("load", "./docs", "zeros.csv", "--dry-run").error
    cli("load", "./docs", write("a.csv", CSV))
    assert cause in cli("load", "./docs", "zeros.csv", "--dry-run").error
    assert cli("load", "./l2", "zeros.csv", "--metric", "l2").code == 0
    assert cli("load", "./l2", "zeros.csv").code == 0


@pytest.mark.parametrize(
    ("text", "word"),
    [("東京の夜行列車に乗る", "列車"), ("今天仓库盘点完成了", "仓库"), ("서울에서 기차를 탑니다", "기차")],
)
def test_any_script_is_searched_with_no_language(cli, text, word):
    assert (
        cli("load", "./docs", write("a.jsonl", lines({"id": "a", "text": text}, {"id": "b", "text": "Tea"}))).code == 0
    )
    assert [hit["id"] for hit in cli("search", "./docs", word, "--json").json["hits"]] == ["a"]


def test_a_file_that_is_not_utf8_is_pointed_to_the_option(cli):
    Path("a.csv").write_bytes("id,title\n1,Café\n".encode("cp1252"))
    assert "--encoding" in cli("load", "./docs", "a.csv").error


def test_json_goes_to_a_stdout_that_takes_only_text(cli):
    with redirect_stdout(io.StringIO()) as out:
        assert main(["load", "./docs", write("a.csv", CSV), "--json"]) == 0
    assert json.loads(out.getvalue())["written"] == 2


@pytest.mark.parametrize("key", ["product_id", "objectID"])
def test_loading_a_changed_product_replaces_it(cli, key):
    write("a.jsonl", lines(*({key: n, "title": "Tea", "price": n} for n in (1, 2))))
    assert cli("load", "./docs", "a.jsonl").code == 0
    assert cli("load", "./docs", write("b.csv", f"{key},title,price\n2,Tea,5\n2,Tea,7\n")).code == 0
    with HybridSearcher("./docs") as index:
        assert sorted((each["id"], each[key], each["price"]) for each in index.scan()) == [(1, 1, 1), (2, 2, 7)]


def test_a_key_that_repeated_in_the_first_file_is_not_the_id_of_a_later_one(cli):
    cli("load", "./docs", write("a.csv", "product_id,text\n1,Good\n1,Bad\n"))
    for review in ("Fine", "Poor"):
        assert cli("load", "./docs", write("b.csv", f"product_id,text\n1,{review}\n")).code == 0
    assert stored() == 4


def test_the_text_in_a_qdrant_dump_is_searched(cli):
    points = [{"id": n, "vector": [1, n], "payload": {"page_content": text}} for n, text in enumerate(["Tea", "Jam"])]
    assert cli("load", "./docs", write("a.jsonl", lines(*points))).code == 0
    assert [hit["id"] for hit in cli("search", "./docs", "jam", "--json").json["hits"]] == [1]
    with HybridSearcher("./nested") as index:
        index.create(Schema({"vector": DenseField(2), "payload": {"page_content": str}}, int))
        assert cli("load", "./nested", "a.jsonl").code == 0
        assert index.get([1])[0]["payload"] == {"page_content": "Jam"}
