"""Judgements and runs, clean and as people save them."""

import io

import pytest

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation import fuse_runs, read_qrels, read_run, write_run
from hybridsearcher.fusion import Condorcet, Ranked, ScoreFusion, fuse


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\n1\t007\t2\n1\tb\t0\n2\tb\t1\n",
        "1\t007\t2\n1\tb\t0\n2\tb\t1",
        "1 0 007 2\n1 0 b 0\n2 0 b 1\n",
        "# judged in May\n1   Q0\t007  2 \n\n1 Q0 b\t0\n2\tQ0 b 1\n2 Q0 b 1\n",
        "\ufeffQuery ID;Doc ID;Relevance\r\n1;007;2,0\r\n;;\r\n1;b;0\r\n2;b;1\r\n",
        'Judgements,,\n\n"score","corpus_id","query_id"\r"2.0", "007", "1"\r0,b,1\r1,b,2\r',
        "sep=|\nquery|qid|docno|label|note\nwing|1|007|2|sure\nwing|1|b|0\ntail|2|b|1|\n",
    ],
)
def test_judgements(saved, content):
    assert read_qrels(saved(content)) == {"1": {"007": 2, "b": 0}, "2": {"b": 1}}


def test_ids_keep_their_spaces_commas_and_hashes(saved):
    assert read_qrels(saved("#1\tCold Room, 2\t1\n")) == {"#1": {"Cold Room, 2": 1}}
    assert read_qrels(saved("q 0 a,b,c -1\n")) == {"q": {"a,b,c": -1}}


@pytest.mark.parametrize("cell", ['"Odd"_Song', '"""Odd""_Song"', ' """Odd""_Song" '])
def test_an_id_keeps_its_quotes(saved, cell):
    assert read_qrels(saved(f"1\t{cell}\t1\n")) == {"1": {'"Odd"_Song': 1}}


@pytest.mark.parametrize("scores", [["1.234,5", "3,125", "-0,5"], ["1,234.5", "３.125", "−0.5"]])
def test_scores_as_a_spreadsheet_writes_them(saved, scores):
    content = "".join(f"1;Q0;d{rank};{rank};{score};x\n" for rank, score in enumerate(scores))
    assert read_run(saved(content))["1"].scores == [1234.5, 3.125, -0.5]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_qrels, "", "holds no judgements"),
        (read_qrels, "query-id\tcorpus-id\tscore\n", "holds no judgements"),
        (read_qrels, "1 0 a 1\n\n1 0 b\n", "line 3: expected 4 cells"),
        (read_qrels, "1\ta\t1\n1\t\t1\n1\tc\t1\n", "line 2: expected 3 cells"),
        *((read_qrels, f"1 0 a 1\n1 0 b {bad}\n", "line 2: a grade is") for bad in ("high", 0.5, "nan", "inf", 10**9)),
        (read_qrels, "1 0 a 1\n1 0 a 2\n", "line 2: 'a' already has the grade 1"),
        (read_qrels, "1 Q0 a 1 9.5 run\n", "line 1: expected BEIR's"),
        (read_qrels, "1 0 a 1\n".encode("utf-16"), "not UTF-8"),
        (read_run, "\n", "holds no results"),
        (read_run, "1 0 a 1\n", "line 1: expected query, Q0"),
        (read_run, "1 Q0 a 1 2 x\n1 Q0 b 2 nan x\n", "line 2: the rank and the score"),
        (read_run, "1 Q0 a 1 1,234 x\n", "line 1: the comma in '1,234' may mark"),
        (read_run, "1 Q0 a 1 2,000.5 x\n1 Q0 b 2 1,234 x\n", "line 2: the comma in"),
        (read_run, "1 Q0 a 1 2 x\n1 Q0 b c 2 1 x\n", "line 2: expected 6 cells"),
    ],
)
def test_a_bad_file_names_the_cause(saved, read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(saved(content))


def test_a_missing_file(tmp_path):
    with pytest.raises(InvalidInputError, match="Cannot read"):
        read_run(tmp_path / "absent")


@pytest.mark.parametrize(
    "content",
    [
        "1 Q0 a 3 1.5 x\n2 Q0 007 1 -2e0 x\n1 Q0 z 2 1.5 x\n1 Q0 top 9 4 x\n1 Q0 top 4 0 x\n",
        "qid;docno;rank;score\n1;top;1;4\n1;z;2;1,5\n1;a;3;1,5\n2;007;1;-2\n",
    ],
)
def test_a_run_orders_by_score_and_then_rank(saved, content):
    assert read_run(saved(content)) == {"1": Ranked(["top", "z", "a"], [4, 1.5, 1.5]), "2": Ranked(["007"], [-2])}


def test_a_written_run_reads_back_exactly(saved):
    run = {"q": Ranked(["z", "a,b", '6"'], [1 / 3, 1 / 3, 1e-30])}
    write_run(run, out := io.StringIO(), tag="mine")
    assert out.getvalue().startswith("q Q0 z 1 0.3333333333333333 mine\n")
    assert read_run(saved(out.getvalue())) == run


@pytest.mark.parametrize("bad", ["two words", "", "a\n1 Q0 forged 1 9 x"])
def test_an_id_that_would_break_the_columns_is_refused_before_writing(bad):
    out = io.StringIO()
    with pytest.raises(InvalidInputError, match="cannot hold"):
        write_run({"1": Ranked(["fine"]), "2": Ranked([bad])}, out)
    assert not out.getvalue()


@pytest.mark.parametrize(
    "options",
    [{}, {"limit": 1}, {"fusion": Condorcet()}, {"fusion": ScoreFusion.milvus(), "kinds": ["bm25", "cosine"]}],
)
def test_runs_fuse_as_their_legs_do_and_weights_stay_with_their_run(options):
    first = {"1": Ranked(["a", "b"], [3.0, 1.0])}
    second = {"2": Ranked(["c"], [0.5]), "1": Ranked(["b", "c"], [0.9, 0.1])}
    fused = fuse_runs([first, second], weights=[1, 3], **options)
    assert {query: list(zip(leg.ids, leg.scores, strict=True)) for query, leg in fused.items()} == {
        "1": fuse([{"a": 3, "b": 1}, {"b": 0.9, "c": 0.1}], weights=[1, 3], **options),
        "2": fuse([{}, {"c": 0.5}], weights=[1, 3], **options),
    }


def test_fuse_runs_checks_its_input():
    with pytest.raises(InvalidInputError, match="1 legs and 2 weights"):
        fuse_runs([{}], weights=[1, 2])
    with pytest.raises(InvalidInputError, match="Ranked"):
        fuse_runs([{"1": ["a"]}])


def test_real_judgements(datasets):
    qrels = read_qrels(datasets / "cranfield" / "qrels" / "test.tsv")
    grades = [grade for judged in qrels.values() for grade in judged.values()]
    assert (len(qrels), len(grades), sum(grade > 0 for grade in grades)) == (225, 1837, 1612)


def test_a_window_cuts_each_run_before_fusing():
    runs = [{"1": Ranked(["a", "deep"])}, {"1": Ranked(["b", "deep"])}]
    assert fuse_runs(runs, limit=1)["1"].ids == ["deep"]
    assert fuse_runs(runs, window=1)["1"].ids == ["a", "b"]
