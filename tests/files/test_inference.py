from datetime import UTC, date, datetime

import pytest

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.files.layout import Target
from tests.files.reading import documents, layout_of, lines, notes

PROSE = "a sentence with several words in it"


def column(folder, values, name="x", **corrections):
    """The kind and the values that one JSON column is read as, beside a text column."""
    rows = [{"id": f"d{number}", "text": "t", name: value} for number, value in enumerate(values)]
    layout = layout_of(folder, "a.jsonl", lines(*rows), **corrections)
    return layout.target.kinds[name], [document.get(name) for document in documents(layout)]


def cells(folder, values, name="x", **corrections):
    content = f"id;text;{name}\n" + "".join(f"d{number};t;{value}\n" for number, value in enumerate(values))
    layout = layout_of(folder, "a.csv", content, **corrections)
    return layout.target.kinds[name], [document.get(name) for document in documents(layout)]


@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        ([1, None, -2], "int", None),
        ([10.0, 20.0], "float", None),
        ([1, 2, 2.5], "float", None),
        ([True, False], "bool", None),
        (["12", "true", ""], "exact", None),
        ([PROSE, ""], "text", None),
        (["今天仓库盘点完成了"], "text", None),
        (["x" * 2000], "text", None),
        ([None, None], "exact", None),
        ([["a"], []], "list", None),
        ([[48.1, 11.5], None, [0.0, 0.0], [], [1]], "list[float]", None),
        ([{"3": 0.5}, {"9": 2}], "sparse", [{3: 0.5}, {9: 2}]),
        ([{"indices": [3], "values": [0.5]}, None], "sparse", [{3: 0.5}, None]),
        ([{"2020": 5}, {"2021": 7}], "object", None),
        ([1, 2, "n/a"], "exact", ["1", "2", "n/a"]),
        ([True, 2], "exact", ["true", "2"]),
        ([2**60 + 1, 0.5], "exact", [str(2**60 + 1), "0.5"]),
        (["a", ["b", "c"]], "list", [["a"], ["b", "c"]]),
        ([[1, 2], [12], []], "list[int]", None),
        ([[2**60 + 1, 0.5]], "opaque", None),
        ([[PROSE, PROSE], []], "text", None),
        (["2024-01-15", "2024-01-16 00:00:00"], "date", [date(2024, 1, 15), date(2024, 1, 16)]),
        (
            ["2024-01-15", "2024-01-15T09:00:00+09:00", "2024-01-15 00:00Z"],
            "datetime",
            [datetime(2024, 1, 15, tzinfo=UTC)] * 3,
        ),
        ([[1, "a"]], "list", [["1", "a"]]),
        ([[0.5] * 16], "vector", None),
        ([[{"a": 1}], {"b": 2}], "exact", ['[{"a":1}]', '{"b":2}']),
        (["2024-01-01", "soon"], "exact", None),
        (["1969-12-31T23:59:59.999999Z"], "datetime", [datetime(1969, 12, 31, 23, 59, 59, 999999, UTC)]),
    ],
)
def test_json_values(tmp_path, values, kind, read):
    assert column(tmp_path, values) == (kind, read or values)


@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        (["1", "", "-2", "N/A", "#DIV/0!"], "int", [1, None, -2, None, None]),
        (["1", "2.0", "1e3"], "float", [1, 2, 1000]),
        (["1,234", "0,5"], "float", [1.234, 0.5]),
        (["1.234", "0.5"], "float", [1.234, 0.5]),
        (["1.234.567", "1.234"], "int", [1234567, 1234]),
        (["1\u00a0234,5", "１２"], "float", [1234.5, 12]),
        (["12", "007"], "exact", None),
        (["+4412345678"], "exact", None),
        (["1", "9" * 25], "exact", None),
        (["DE", "NA"], "exact", None),
        (["[1]", "see [2]", "[draft]"], "exact", None),
        (['["a", "b"]', "['c']", "[]"], "list", [["a", "b"], ["c"], []]),
        (["[0.5, 1]", "[1.  2.5]"], "list[float]", [[0.5, 1], [1, 2.5]]),
        (['{"3": 0.5}', "{4: 1.5}"], "sparse", [{3: 0.5}, {4: 1.5}]),
        ([f'["{PROSE}"]'], "text", [[PROSE]]),
        (['{"a": "1"}'], "object", [{"a": "1"}]),
    ],
)
def test_csv_cells(tmp_path, values, kind, read):
    assert cells(tmp_path, values) == (kind, read or values)


def test_an_ambiguous_spelling_is_not_guessed(tmp_path):
    with pytest.raises(InvalidInputError, match=r"line 3: x is '01/02/2024'.*--dates day-first"):
        cells(tmp_path, ["05/05/2024", "01/02/2024"])
    assert cells(tmp_path, ["01/02/2024"], day_first=True) == ("date", [date(2024, 2, 1)])
    with pytest.raises(InvalidInputError, match=r"line 2: x is '1\.234'.*--decimal"):
        cells(tmp_path, ["1.234"])
    assert cells(tmp_path, ["1.234"], decimal_mark=",") == ("int", [1234])
    assert cells(tmp_path, ["1.234"], decimal_mark=".") == ("float", [1.234])


def test_what_first_appears_on_the_last_line_is_kept(tmp_path):
    rows = [{"id": number, "text": "t", "n": 1, "m": {"a": 1}} for number in range(5000)]
    last = {"id": "x", "text": "t", "n": "about 2", "late": True, "m": {"a": "one", "b": 2.5, "odd key": [1]}}
    layout = layout_of(tmp_path, "a.jsonl", lines(*rows, last))
    assert layout.target.kinds == {"text": "text", "n": "exact", "m": "object", "m.b": "float", "late": "bool"}
    loaded = documents(layout)
    assert (loaded[0], loaded[-1]) == ({"id": "0", "text": "t", "n": "1", "m": {"a": 1}}, last)
    assert "'about 2' (line 5001)" in notes(layout)


def test_an_object_used_as_a_map_declares_no_fields(tmp_path):
    rows = [{"id": number, "text": "t", "m": {f"key{number}": number}} for number in range(100)]
    layout = layout_of(tmp_path, "a.jsonl", lines(*rows))
    assert layout.target.kinds == {"text": "text", "m": "object"}
    assert documents(layout) == rows


@pytest.mark.parametrize("name", ["embedding", "v"])
@pytest.mark.parametrize("bad", [0, 3])
def test_the_odd_vector_out_is_named_by_its_line(tmp_path, name, bad):
    vectors = [[0.5, 1.0] if number == bad else [0.5, 1.0, 2.0] for number in range(4)]
    with pytest.raises(InvalidInputError, match=f"line {bad + 1}: the vector {name} has 2 dimensions, but .* 3"):
        column(tmp_path, vectors, name)
    vectors[bad] = None
    assert column(tmp_path, vectors, name) == ("vector", vectors)
    required = Target(id_type=int, kinds={name: "vector"}, sizes={name: 3}, optional=frozenset())
    with pytest.raises(InvalidInputError, match=f"line {bad + 1}: document {bad} has no {name}"):
        layout_of(tmp_path, "a.jsonl", lines(*({"id": n, name: each} for n, each in enumerate(vectors))), required)


@pytest.mark.parametrize("vector", [[1, "2"], [1, None], [1, 1e39], "none", []])
def test_a_bad_vector_is_an_error_rather_than_a_string(tmp_path, vector):
    with pytest.raises(InvalidInputError, match="line 2: embedding is"):
        column(tmp_path, [[1, 2], vector], "embedding")


def test_ids(tmp_path):
    def ids(name, content, **corrections):
        return [document["id"] for document in documents(layout_of(tmp_path, name, content, **corrections))]

    assert ids("a.csv", "id,text\n7,a\n8,b\n") == ["7", "8"]
    assert ids("a.csv", "Doc ID,text\n007,a\n") == ["007"]
    assert ids("a.jsonl", lines({"id": 7}, {"id": 8})) == [7, 8]
    assert ids("a.jsonl", lines({"_id": {"$oid": "ab"}}, {"_id": 8.0})) == ["ab", "8"]
    first, second = ids("a.csv", "text\none\ntwo\n")
    assert first != second
    assert ids("a.jsonl", lines({"text": "two"})) == [second]
    for content, cause in {
        lines({"id": "a"}, {"text": "t"}): "line 2: this row has no id",
        lines({"text": "t"}, {"id": "a"}): "line 1: this document has no id",
        lines({"id": 1.5}): "not a whole number",
        lines({"doc_id": "a"}, {"doc_id": "a"}): "line 2: doc_id looks like the id, but 'a' repeats",
    }.items():
        with pytest.raises(InvalidInputError, match=cause):
            ids("a.jsonl", content)
    assert "first 'a' on line 3" in notes(layout_of(tmp_path, "a.csv", "id,text\na,x\na,y\n"))


def test_corrections_replace_the_guesses(tmp_path):
    content = f"id,SKU,Name,Blurb,Zip code,notes\n1,a-1,Kettle,{PROSE},12345,x\n"
    layout = layout_of(
        tmp_path, "a.csv", content, id_column="sku", text=["Name"], kinds={"zip_code": "exact"}, skip=["Notes"]
    )
    assert layout.target.kinds == {"source_id": "int", "name": "text", "blurb": "exact", "zip_code": "exact"}
    assert documents(layout) == [{"id": "a-1", "source_id": 1, "name": "Kettle", "blurb": PROSE, "zip_code": "12345"}]
    for correction in ({"id_column": "nmae"}, {"text": ["nmae"]}, {"skip": ["nmae"]}):
        with pytest.raises(InvalidInputError, match="no column 'nmae'"):
            layout_of(tmp_path, "a.csv", content, **correction)


def test_with_no_prose_the_wordiest_strings_are_searched(tmp_path):
    layout = layout_of(tmp_path, "a.csv", "id,colour,name\n1,red,Electric kettle\n")
    assert layout.target.kinds == {"colour": "exact", "name": "text"}


def test_rows_are_read_as_an_existing_index_expects(tmp_path):
    kinds = {"Body": "text", "zip": "exact", "price": "float", "m": "object", "m.at": "datetime", "v": "vector"}
    target = Target(id_type=int, kinds=kinds, sizes={"v": 2}, optional=frozenset("v"))
    content = 'id,body,zip,price,m,unused\n7,42,12345,3,"{""at"": ""2024-01-15"", ""k"": 1}",\n'
    [document] = documents(layout_of(tmp_path, "a.csv", content, target))
    moment = datetime(2024, 1, 15, tzinfo=UTC)
    assert document == {"id": 7, "Body": "42", "zip": "12345", "price": 3, "m": {"at": moment, "k": 1}}
    assert type(document["price"]) is float
    for content, cause in {
        "id,price\n1,2\n2,cheap\n": "line 3: price is 'cheap', which is not a number",
        "id,colour\n1,\n2,red\n": "line 3: the index has no field 'colour'",
        "id,price\n007,2\n": "line 2: the id is '007'",
        'id,v\n1,\n2,"[1,2,3]"\n': "line 3: the vector v has 3 dimensions, but the field has 2",
    }.items():
        with pytest.raises(InvalidInputError, match=cause):
            layout_of(tmp_path, "a.csv", content, target)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("link", ["https://example.org/a", "https://example.org/b?c=d"]),
        ("seen", ["Monday, January 15th, 2024", "Tue Jan 16 10:00:00 UTC 2024"]),
        ("event", ["page_view", "addToCart"]),
        ("event_name", ["Page Viewed", "Product Added To Cart", "Page Viewed"]),
    ],
)
def test_urls_dates_and_kinds_of_event_are_exact_values(tmp_path, name, values):
    assert column(tmp_path, values, name) == ("exact", values)
    alone = layout_of(tmp_path, "a.jsonl", lines(*({"id": n, name: x, "v": [1, n]} for n, x in enumerate(values))))
    assert alone.target.kinds[name] == "exact"


def test_names_and_titles_that_look_like_codes_are_still_text(tmp_path):
    assert column(tmp_path, ["Summer Jazz Festival", "May Day Parade"], "event_name")[0] == "text"
    assert column(tmp_path, ["1984", "2001"], "title")[0] == "text"
    assert column(tmp_path, ["12 rules for a long life", "3 men in a boat"])[0] == "text"


@pytest.mark.parametrize("count", [1705312800, 1705312800.0, 1705312800000, 1705312800000000, 1705312800 * 10**9])
def test_counts_from_1970_are_dates_when_told(tmp_path, count):
    for read in (column, cells):
        dates = [datetime(2024, 1, 15, 10, tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC)]
        assert read(tmp_path, [count, 0], kinds={"x": "date"}) == ("datetime", dates)
        assert read(tmp_path, [count])[0] in ("int", "float")


def test_a_number_that_could_be_another_date_is_not_guessed(tmp_path):
    assert column(tmp_path, [20240115], kinds={"x": "date"})[1] == [date(2024, 1, 15)]
    for values, cause in [([45306], "count of days"), ([1705312800000, 1705312800], "line 2: .*in milliseconds")]:
        with pytest.raises(InvalidInputError, match=cause):
            column(tmp_path, values, kinds={"x": "date"})


@pytest.mark.parametrize(("name", "shape"), [("a.jsonl", "{}"), ("a.json", "[{}]")])
def test_pythons_nan_is_null(tmp_path, name, shape):
    nan = float("nan")
    row = {"id": 1, "text": "NaN", "title": nan, "price": nan, "m": {"a": nan, "b c": [nan]}}
    assert documents(layout_of(tmp_path, name, shape.format(lines(row)))) == [
        {"id": 1, "text": "NaN", "m": {"a": None, "b c": [None]}}
    ]
    assert column(tmp_path, [1.5, nan]) == ("float", [1.5, None])


@pytest.mark.parametrize("prices", [["$24.5", "-$3"], ["24,50 €", "-3 €"], ["USD 24.50", "-3"], ["24.5", "$-3.00"]])
def test_prices_in_one_currency_are_numbers(tmp_path, prices):
    assert cells(tmp_path, prices, "price") == ("float", [24.5, -3])


@pytest.mark.parametrize(("good", "odd"), [("$24.5", "€3"), ("24.5", "about 24.5"), ("24.5", "ask us for a quote")])
def test_the_cell_that_keeps_prices_from_being_numbers_is_named(tmp_path, good, odd):
    layout = layout_of(tmp_path, "a.csv", f"id,price\n1,{good}\n2,{odd}\n")
    assert layout.target.kinds == {"price": "exact"}
    assert f"because of '{odd}' (line 3)" in notes(layout)
    with pytest.raises(InvalidInputError, match=f"line 3: price is '{odd}'"):
        cells(tmp_path, [good, odd], "price", kinds={"price": "float"})


def test_ids_that_a_table_tool_turned_into_floats(tmp_path):
    def ids(*cells):
        layout = layout_of(tmp_path, "a.csv", "id,text\n" + "".join(f"{cell},t\n" for cell in cells))
        return [document["id"] for document in documents(layout)]

    assert ids("100", "101.0") == ids("100.0", "101.0") == ["100", "101"]
    assert ids("1.0", "1.1") == ["1.0", "1.1"]
    for bad, cause in [("100.0", "line 3: the id is '100.0'"), ("1.23457E+11", "line 3: .*spreadsheet has rounded")]:
        with pytest.raises(InvalidInputError, match=cause):
            ids("100", bad)


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("Product ID,seller_id,text", "Product ID"),
        ("text,seller_id,objectID", "objectID"),
        ("text,category_id,reviewId", "reviewId"),
        ("text,parent_id,tenant_id", None),
    ],
)
def test_a_key_is_the_id_if_every_row_has_its_own(tmp_path, header, key):
    assert layout_of(tmp_path, "a.csv", f"{header}\na,b,c\nd,e,f\n").ids.column == key
    repeated = layout_of(tmp_path, "a.csv", f"{header}\na,b,c\na,b,c\n")
    assert repeated.ids.column is None
    assert ("repeats (line 3)" in notes(repeated)) == bool(key)


def test_two_possible_keys_are_not_guessed_between(tmp_path):
    with pytest.raises(InvalidInputError, match="each of order_id, user_id could be the id"):
        layout_of(tmp_path, "a.csv", "text,order_id,user_id\na,b,c\n")
