"""The same books in every format, and saved in the ways that people and their programs save them."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import tracemalloc
import zipfile
from datetime import date
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from xopen import xopen

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.evaluation import read_qrels, read_queries, read_run
from hybridsearcher.files import json_rows
from hybridsearcher.files.data_file import DataFile
from hybridsearcher.files.layout import Corrections, Layout
from tests.files.reading import documents, layout_of, lines, notes

ROWS = [
    {"id": "007", "title": "Café, hill", "price": 1234.5, "in_stock": True, "added": "2024-01-15"},
    {"id": "8", "title": "Night trains", "price": 3, "in_stock": False, "added": "2023-11-03"},
]
BOOKS = [{**row, "added": date.fromisoformat(row["added"])} for row in ROWS]
KINDS = {"title": "text", "price": "float", "in_stock": "bool", "added": "date"}
CSV = 'id,title,price,in_stock,added\n007,"Café, hill",1234.5,true,2024-01-15\n8,Night trains,3,false,2023-11-03\n'
SEMICOLONS = CSV.replace(",", ";").replace('"Café; hill"', "Café, hill")
SAVED = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "decimal-comma.csv": SEMICOLONS.replace("1234.5", "1.234,5"),
    "thousands.csv": CSV.replace("1234.5", '"1,234.50"'),
    "tabs.txt": SEMICOLONS.replace(";", "\t"),
    "hint.csv": "sep=|\n" + SEMICOLONS.replace(";", "|"),
    "spaces.csv": SEMICOLONS.replace(";", " ; "),
    "title.csv": "Our books,,,,\nExported,2024-05-01\n\n" + CSV,
    "empty-rows.csv": CSV.replace("\n", ",\n,,,,,\n  \n"),
    "totals.csv": CSV + "Total,,1237.5,,\n",
    "labels.csv": CSV.replace("id,title,price,in_stock", "ID,Title,PRICE,In stock").replace("true", "TRUE"),
    "day-first.csv": CSV.replace("2024-01-15", "15/01/2024").replace("2023-11-03", "03/11/2023"),
    "month-first.csv": CSV.replace("2024-01-15", "1/15/2024 12:00 AM").replace("2023-11-03", "11/3/2023"),
    "month-names.csv": CSV.replace("2024-01-15", "15 Jan 2024").replace("2023-11-03", '"November 3, 2023"'),
    "clean.jsonl": lines(*ROWS),
    "windows.jsonl": "\ufeff" + lines(*ROWS).replace("\n", "\r\n \r\n"),
    "beir.jsonl": lines(*ROWS).replace('"id"', '"_id"'),
    "array.jsonl": json.dumps(ROWS),
    "lines.json": lines(*ROWS),
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"count": 2, "tags": ["x"], "documents": ROWS, "next": None}, indent=2),
    "wrapped-on-one-line.json": json.dumps({"data": ROWS}) + "\n",
    "from-jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "no-suffix": lines(*ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_documents(tmp_path, name):
    layout = layout_of(tmp_path, name, SAVED[name])
    assert layout.target.kinds == KINDS
    assert documents(layout) == BOOKS


def zipped(content, *names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def zstandard(content):
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(content)
    return buffer.getvalue()


PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstandard,
    ".zip": lambda content: zipped(content, "books", "__MACOSX/._books"),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_reads_as_the_plain_one(tmp_path, suffix):
    for name in ("windows.CSV", "tabs.txt", "clean.jsonl", "wrapped.json"):
        for saved_as in (name + suffix, "piped"):
            assert documents(layout_of(tmp_path, saved_as, PACKERS[suffix](SAVED[name].encode()))) == BOOKS
    for read, name, content in [
        (read_queries, "q.csv", b"text\npear jam\n"),
        (read_qrels, "qrels", b"1 0 a 2\n"),
        (read_run, "run", b"1 Q0 a 1 0.5 x\n"),
    ]:
        (tmp_path / name).write_bytes(content)
        (tmp_path / (name + suffix)).write_bytes(PACKERS[suffix](content))
        assert read(tmp_path / (name + suffix)) == read(tmp_path / name)


BAD = {
    "cut.jsonl": (lines(*ROWS) + '\n{"id": "9", "title": \n', "cut.jsonl, line 4: not valid JSON"),
    "nan.jsonl": (lines(ROWS[0], {"id": "9", "v": [1, float("nan")]}), "line 2: .*NaN"),
    "nan.json": (json.dumps([ROWS[0], {"id": "9", "price": float("inf")}], indent=0), "line 9: price .*infinite"),
    "nan.csv": ('id,v\na,"[1.5, 2]"\nb,"[nan, 2]"\n', "line 3: v .*NaN"),
    "scalar.jsonl": (lines(ROWS[0], 5), "line 2: a document is a JSON object"),
    "comma.json": ('[\n{"id": 1}\n{"id": 2}]', "line 3: .*expected , or ]"),
    "inner.json": ('[\n{"id": 1},\n{"id":\n oops}]', "line 4: .*near 'oops"),
    "cut.json": ('[{"id": 1},\n{"id": 2}', "line 2: .*end of the file"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "two-lists.json": (json.dumps({"a": ROWS, "b": ROWS}), "both 'a' and 'b'"),
    "by-id.json": (json.dumps({row["id"]: row for row in ROWS}), "an object of objects"),
    "long-row.csv": (CSV + "9,a,b,1,true,2020-01-01\n", "line 4: the header has 5 columns but this row has 6"),
    "short-row.csv": (CSV + "9,a\n", "line 4: the header has 5 columns but this row has 2"),
    "unquoted.csv": ("text\none, two\nthree, four\n", "line 2: the header has 1 columns"),
    "open-quote.csv": (CSV + '9,"a,1,true,2020-01-01\n10,b,1,true,2020-01-01\n', "line 4: a quote"),
    "no-header.tsv": ("0\tfirst passage\n1\tsecond passage\n", "must name the columns"),
    "twins.csv": ("id,a,a\n1,2,3\n", "2 columns are named 'a'"),
    "cases.csv": ("id,a,A\n1,2,3\n", "'a' and 'A' would both be the field a"),
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "empty.jsonl": ("", "holds no documents"),
    "header-only.csv": ("id,title\n", "holds no documents"),
    "book.xlsx": (zipped("", "[Content_Types].xml", "xl/workbook.xml"), "spreadsheet"),
    "two.zip": (zipped(CSV, "a.csv", "b.csv"), "zip archive of 2 files"),
    "books.tar.gz": (gzip.compress(tarfile.TarInfo("a.csv").tobuf()), "a tar archive"),
    **{f"cut.csv{suffix}": (pack(CSV.encode())[:-9], "cut short") for suffix, pack in PACKERS.items()},
    "deep-infinity.jsonl": ('{"id": 1, "a": NaN, "m": {"b c": [Infinity]}}', "line 1: not valid JSON"),
    "deep-infinity.json": ('{"id": 1, "m": {"b c": [Infinity]}}', "line 1: m .*infinite"),
    "broken.parquet": (b"PAR1 and no more", "cannot be read as Parquet"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, name):
    content, cause = BAD[name]
    with pytest.raises(InvalidInputError, match=cause):
        layout_of(tmp_path, name, content)


def test_says_which_lines_it_skipped(tmp_path):
    layout = layout_of(tmp_path, "a.csv", "Our books\n\n" + SAVED["totals.csv"])
    assert "header is on line 3" in notes(layout)
    assert "Line 6 is a row of totals" in notes(layout)


def test_a_key_marks_the_header_below_an_exports_details(tmp_path):
    layout = layout_of(tmp_path, "a.csv", "Our books\nExported today\n" + CSV.replace("id,", "Book ID,", 1))
    assert [document["id"] for document in documents(layout)] == ["007", "8"]


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, encoding="utf-16")
    assert documents(Layout(DataFile(tmp_path / "a.csv", encoding="utf-16"), Corrections())) == BOOKS


def test_parquet_keeps_its_own_types(tmp_path):
    table = pyarrow.table(
        {
            "id": [7, 8],
            "text": ["one", None],
            "price": [Decimal("1.50"), None],
            "day": [date(2024, 1, 15), None],
            "tags": [["a"], []],
            "embedding": pyarrow.array([[0.5, 1], [2, 3]], pyarrow.list_(pyarrow.float32(), 2)),
            "meta": [{"tenant": "t", "seen": [date(2020, 1, 2)]}, None],
        }
    )
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    first = {"id": 7, "text": "one", "price": 1.5, "day": BOOKS[0]["added"], "tags": ["a"], "embedding": [0.5, 1]}
    assert documents(Layout(DataFile(tmp_path / "a.parquet"), Corrections())) == [
        {**first, "meta": {"tenant": "t", "seen": ["2020-01-02"]}},
        {"id": 8, "tags": [], "embedding": [2, 3]},
    ]


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 50])
def test_json_reads_the_same_wherever_a_chunk_ends(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    rng = random.Random(chunk)
    rows = [{"id": n, "s": "".join(rng.choices('}]",\\\n é', k=9)), "x": rng.random() * 1e-9} for n in range(30)]
    (tmp_path / "a.json").write_text(json.dumps({"took": 1.25e-7, "n": 12345, "rows": rows}, indent=1))
    assert list(DataFile(tmp_path / "a.json").rows()) == [(5 + 5 * n, row) for n, row in enumerate(rows)]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    rows = [{"id": str(number), "text": "word " * 2000} for number in range(3000)]
    csv = "id,text\n" + "".join(f"{row['id']},{row['text']}\n" for row in rows)
    path = tmp_path / f"a.{suffix}"
    path.write_text({"json": json.dumps({"rows": rows}), "jsonl": lines(*rows), "csv": csv}[suffix])
    tracemalloc.start()
    count = sum(1 for _ in Layout(DataFile(path), Corrections()).documents())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000
    assert peak < path.stat().st_size / 3
