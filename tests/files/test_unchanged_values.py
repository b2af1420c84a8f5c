"""A value is loaded as the file has it, or the load says why not and what to do."""

import json
import random
import re
from datetime import date

import pytest

from hybridsearcher.errors import InvalidInputError
from tests.files.reading import documents, layout_of, lines, notes
from tests.files.test_inference import PROSE, cells, column

NANOSECONDS = "2024-01-31T10:00:00.123456789Z"


@pytest.mark.parametrize("number", [12345678901234567890123, 2**63, -(2**63) - 1])
@pytest.mark.parametrize(("name", "shape"), [("a.jsonl", "{}"), ("a.json", "[{}]")])
def test_a_long_whole_number_keeps_its_digits(tmp_path, number, name, shape):
    row = {"id": number, "text": "t", "n": number, "m": {"a b": [number]}, "fits": 2**63 - 1}
    digits = str(number)
    expected = {**row, "id": digits, "n": digits, "m": {"a b": [digits]}}
    assert documents(layout_of(tmp_path, name, shape.format(lines(row)))) == [expected]
    assert cells(tmp_path, [f"[{number}]"]) == ("list", [[digits]])


@pytest.mark.parametrize("shape", ["[0.5, {}]", '["a", [null, {}]]', '[{{"b": {}}}]'])
def test_a_long_whole_number_is_found_at_any_depth(tmp_path, shape):
    content = f'{{"id": "a", "m": {{"a b": {shape.format(-(10**25) - 1)}}}}}'
    [document] = documents(layout_of(tmp_path, "a.jsonl", content))
    assert document["m"]["a b"] == json.loads(shape.format(f'"{-(10**25) - 1}"'))


def test_a_decimal_too_long_for_a_float_keeps_its_digits(tmp_path):
    assert cells(tmp_path, ["12345678901234567.89"]) == ("exact", ["12345678901234567.89"])
    assert cells(tmp_path, ["0.30000000000000004", "1.500000000000000000000"]) == ("float", [0.1 + 0.2, 1.5])


LONG = "12345678901234567.89"
JSON_SHAPES = [("a.jsonl", "{}"), ("a.json", "[{}]"), ("a.json", '{{"rows": [{}]}}'), ("a.json", "{}")]


@pytest.mark.parametrize(("name", "shape"), JSON_SHAPES)
def test_a_json_decimal_too_long_for_a_float_keeps_its_digits(tmp_path, name, shape):
    text = f'a \\" b\\": {LONG}'
    content = shape.format(f'{{"id": "a", "text": "{text}", "x" : {LONG}, "m": {{"a b": -{LONG}}}}}')
    layout = layout_of(tmp_path, name, content)
    assert documents(layout) == [{"id": "a", "text": f'a " b": {LONG}', "x": LONG, "m": {"a b": f"-{LONG}"}}]
    assert "add --type x=float" in notes(layout)
    assert documents(layout_of(tmp_path, name, content, kinds={"x": "float"}))[0]["x"] == float(LONG)


@pytest.mark.parametrize(("name", "shape"), JSON_SHAPES)
def test_long_json_numbers_that_are_measurements_stay_floats(tmp_path, name, shape):
    half = "0.50000000000000000000001"
    row = f'"v": [{half}, 1], "place": [{half}], "sparse": {{"7": {half}}}, "e": {half}e0, "x": {LONG}'
    [document] = documents(layout_of(tmp_path, name, shape.format(f'{{"id": "a", {row}}}')))
    assert document == {"id": "a", "v": [0.5, 1], "place": [0.5], "sparse": {7: 0.5}, "e": 0.5, "x": LONG}


@pytest.mark.parametrize("form", ["", ".17g", ".20g", ".25f", ".18e"])
def test_a_float_is_one_however_many_digits_it_is_printed_with(tmp_path, form):
    rng = random.Random(0)
    floats = [rng.uniform(-1, 1) * 10 ** rng.randint(-3, 12) for _ in range(200)]
    printed = [format(number, form) for number in floats]
    assert cells(tmp_path, printed) == ("float", floats)
    layout = layout_of(tmp_path, "a.jsonl", "".join(f'{{"id": {n}, "x": {x}}}\n' for n, x in enumerate(printed)))
    assert ([document["x"] for document in documents(layout)], notes(layout)) == (floats, "")


def test_a_vector_of_quoted_numbers_is_pointed_out(tmp_path):
    layout = layout_of(tmp_path, "a.jsonl", lines({"id": 1, "embedding": ["0.5", "1.0"], "sparse_terms": ["tea"]}))
    assert (
        notes(layout) == "embedding is kept as a list of strings. If it is a vector, save its numbers without quotes."
    )


def test_nanoseconds_are_not_cut(tmp_path):
    assert column(tmp_path, ["2024-01-01", NANOSECONDS]) == ("exact", ["2024-01-01", NANOSECONDS])
    assert column(tmp_path, ["2024-01-31T10:00:00.123456000Z"])[0] == "datetime"
    assert "microseconds" in notes(layout_of(tmp_path, "a.csv", f"text,x\nt,{NANOSECONDS}\n"))
    with pytest.raises(InvalidInputError, match=r"line 1: .*finer than the microseconds"):
        column(tmp_path, [NANOSECONDS], kinds={"x": "date"})


@pytest.mark.parametrize(
    ("name", "values", "kind", "read"),
    [
        ("x", ["1.10", "1.2", "1.1"], "exact", None),
        ("App Version", ["1.10", "2"], "exact", None),
        ("version", ["1", "2"], "int", [1, 2]),
        ("x", ["1.10", "2.50", "1.10"], "float", [1.1, 2.5, 1.1]),
        ("price", ["1.10", "1.1"], "float", [1.1, 1.1]),
        ("conversion", ["1.10"], "float", [1.1]),
    ],
)
def test_versions_are_not_numbers(tmp_path, name, values, kind, read):
    name = name.lower().replace(" ", "_")
    assert cells(tmp_path, values, name) == (kind, read or values)


@pytest.mark.parametrize("name", ["embedding", "vector", "vec", "v", "emb", "titleVector"])
def test_a_short_list_named_like_a_vector_is_one(tmp_path, name):
    assert column(tmp_path, [[0.5, 1]], name)[0] == "vector"


@pytest.mark.parametrize("bad", [[0.0, 0.0], [1.0], "none", [1e30, 1e30]])
def test_the_advice_for_a_bad_vector_works(tmp_path, bad):
    vectors = [[0.1, 1], bad, [1, 2]]
    with pytest.raises(InvalidInputError, match=r"line 2: .*--type v=opaque.*--skip v\."):
        column(tmp_path, vectors, "v")
    assert column(tmp_path, vectors, "v", kinds={"v": "opaque"}) == ("opaque", vectors)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["12", "7"], ["--type x=int"]),
        (["12", "7.5"], ["--type x=float"]),
        (["12", "$1,299.00"], ["--type x=int"]),
        (["12", "13", "12 or so"], []),
        (["1/2/24"], ["--type x=date", "--dates day-first", "--dates month-first"]),
        (["1/2/24", "1/31/24"], ["--type x=date", "--dates month-first"]),
        (["1/2/24", "3 or so"], []),
    ],
)
def test_a_hint_names_only_options_that_read_every_value(tmp_path, values, options):
    said = notes(layout_of(tmp_path, "a.jsonl", lines(*({"id": x, "text": "t", "x": x} for x in values))))
    assert "x is kept as a string" in said
    assert re.findall(r"--\w+ [\w=-]+", said) == options
    if options:
        kind = options[0].partition("=")[2]
        assert column(tmp_path, values, kinds={"x": kind}, day_first=False)[0] == kind


def test_two_digit_years_need_the_order(tmp_path):
    dates = [date(2024, 2, 1), date(1999, 12, 31), date(2005, 3, 4)]
    assert cells(tmp_path, ["1/2/24", "31.12.99", "4-Mar-05"], day_first=True) == ("date", dates)
    with pytest.raises(InvalidInputError, match=r"two-digit year.*--dates"):
        cells(tmp_path, ["1/2/24"], kinds={"x": "date"})


def test_quotes_in_tsv(tmp_path):
    def texts(content):
        return [document["text"] for document in documents(layout_of(tmp_path, "a.tsv", f"id\ttext\n{content}"))]

    assert texts('0\t"Go"\n1\t"Hello" she said\n2\t"open\n') == ['"Go"', '"Hello" she said', '"open']
    assert texts('1\t"""Hello""\tshe\nsaid"\n') == ['"Hello"\tshe\nsaid']


def test_a_product_name_is_text(tmp_path):
    layout = layout_of(tmp_path, "a.csv", f"Product Name,Country Name,Description\nBlue Pan,New Zealand,{PROSE}\n")
    assert layout.target.kinds == {"product_name": "text", "country_name": "exact", "description": "text"}


def test_a_dump_of_hits_is_unwrapped(tmp_path):
    hits = [{"_index": "i", "_id": key, "_score": 1, "_source": {"id": 7, "title": "Tea"}} for key in "ab"]
    layout = layout_of(tmp_path, "a.json", lines(*hits))
    assert layout.target.kinds == {"source_id": "int", "title": "text"}
    assert documents(layout) == [{"id": key, "source_id": 7, "title": "Tea"} for key in "ab"]


def test_parquet_nanoseconds_are_kept_or_refused(tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    for type_ in (pyarrow.timestamp("ns"), pyarrow.time64("ns")):
        sink = pyarrow.BufferOutputStream()
        parquet.write_table(pyarrow.table({"text": ["t"], "x": pyarrow.array([123456789], type_)}), sink)
        try:  # pyarrow hands nanoseconds over only where pandas is installed.
            outcome = documents(layout_of(tmp_path, "a.parquet", sink.getvalue().to_pybytes()))[0]["x"]
        except InvalidInputError as error:
            outcome = str(error)
        assert "123456789" in outcome
