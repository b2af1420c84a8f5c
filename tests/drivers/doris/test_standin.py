"""The stand-in itself, through plain pymysql: it must be as strict, and as treacherous, as Doris is known to be."""

import contextlib
import math
from decimal import Decimal

import pymysql
import pytest

from tests.standins.doris import DorisStandIn, Login

ANN = 'INDEX a (vec) USING ANN PROPERTIES("index_type"="hnsw", "metric_type"="l2_distance", "dim"="2")'
SCORED = "SELECT id, score() AS s FROM t WHERE body MATCH_ANY 'pear'"
NEAREST = "SELECT id, l2_distance_approximate(vec, [0, 0]) AS s FROM t"


def ddl(*, name="t", key="INT", model="DUPLICATE", ann=ANN, properties='"replication_num"="1"'):
    return f"""CREATE TABLE {name} (id {key}, body STRING, code VARCHAR(4), price DOUBLE, tags ARRAY<STRING>,
        vec ARRAY<FLOAT> NOT NULL, INDEX b (body) USING INVERTED PROPERTIES("parser"="unicode"), {ann})
        {model} KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES({properties})"""


@contextlib.contextmanager
def running(version="4.0.3", model="DUPLICATE"):
    with (
        DorisStandIn(version) as server,
        pymysql.connect(host=server.host, port=server.port, user="root", database="test", ssl_disabled=True) as client,
    ):

        def run(sql):
            cursor = client.cursor()
            cursor.execute(sql)
            return list(cursor.fetchall())

        run.server = server
        run(ddl(model=model))
        run(
            "INSERT INTO t (id, body, vec) VALUES (1, 'pear pear', [0, 1]), (2, 'pear jam', [3, 4]), (3, 'fig', [0, 2])"
        )
        yield run


@pytest.fixture
def run():
    with running() as run:
        yield run


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (f"{SCORED} ORDER BY s DESC", "requires WHERE clause with MATCH function, ORDER BY and LIMIT"),
        (f"{SCORED} LIMIT 5", "requires WHERE clause"),
        ("SELECT score() AS s FROM t ORDER BY s LIMIT 5", "requires WHERE clause"),
        ("SELECT score() * 2 AS s FROM t WHERE body MATCH_ANY 'a' ORDER BY s LIMIT 5", "requires WHERE clause"),
        (
            "SELECT ROW_NUMBER() OVER (ORDER BY score()) AS r FROM t WHERE body MATCH_ANY 'a' ORDER BY r LIMIT 5",
            "requires WHERE clause",
        ),
        (f"{SCORED} ORDER BY s DESC, id LIMIT 5", "exactly one ordering expression"),
        (f"SELECT id, s FROM ({SCORED} ORDER BY s DESC LIMIT 5) h ORDER BY s DESC, id LIMIT 5", "exactly one ordering"),
        (f"{SCORED} ORDER BY id LIMIT 5", "must reference a score"),
        ("SELECT score() AS s FROM t WHERE id > 0 ORDER BY s LIMIT 5", "at least one MATCH"),
        ("SELECT MAX(score()) FROM t WHERE body MATCH_ANY 'a'", "aggregate functions"),
        (f"{SCORED} AND score() > 1 ORDER BY s LIMIT 5", "not in WHERE clause"),
        ("SELECT score() AS s FROM t WHERE code MATCH_ANY 'a' ORDER BY s LIMIT 5", "without inverted index"),
        ("SELECT id FROM t WHERE body MATCH_ANY code", "right operand is Literal"),
        ("SELECT l2_distance_approximate(vec, [1, 2, 3]) FROM t", "dimension 3 does not match index dimension 2"),
        ("SELECT l2_distance_approximate(vec, CAST(' [1,2]' AS ARRAY<FLOAT>)) FROM t", "cannot be NULL"),
        ("INSERT INTO t (id, vec) VALUES (9, [1])", "expect array with 2 dim, got 1"),
        ("INSERT INTO t (id, vec) VALUES (9, NULL)", "not null"),
        (ddl(name="u", key="STRING"), r"String Type should not be used in key column\[id\]"),
        (ddl(name="u", key="DOUBLE"), "should not be used in key column"),
        (ddl(name="u", properties='"a"="b"'), "replication num should be less than"),
        (ddl(name="u", model="UNIQUE"), "ANN index can only be used in DUP_KEYS table"),
        (ddl(name="u", ann=ANN.replace("l2_distance", "cosine")), "metric_type"),
        (ddl(name="`u v`"), "Incorrect table name"),
        (ddl(), "already exists"),
        ("DELETE FROM t", "Where clause is not set"),
        ("DELETE FROM t WHERE id = 1 OR id = 2", "only supports"),
        ("DELETE FROM t WHERE starts_with(code, 'a')", "only supports"),
        ("DELETE FROM t WHERE price > 1", "not supported in a delete"),
        pytest.param(f"DELETE FROM t WHERE id IN {tuple(range(1025))}", "more than 1024", id="long-delete"),
        ("SELECT id FROM missing", "does not exist"),
        ("SELECT nothing FROM t", "Unknown column"),
        ("SELECT [CAST('1' AS DOUBLE)]", "mismatched input"),
        ("SET no_such_setting = 1", "Unknown system variable"),
    ],
)
def test_refuses(run, sql, message):
    with pytest.raises(pymysql.MySQLError, match=message):
        run(sql)
    assert run("SELECT COUNT(*) FROM t") == [(3,)]


def test_bm25_is_the_documented_formula(run):
    idf, norm = math.log(1 + 1.5 / 2.5), 1.2 * (0.25 + 0.75 * 2 / (5 / 3))
    expected = [(1, pytest.approx(idf * 4.4 / (2 + norm))), (2, pytest.approx(idf * 2.2 / (1 + norm)))]
    assert run(f"{SCORED} ORDER BY s DESC LIMIT 5") == expected


def test_decimal_division_is_cut_at_five_places(run):
    assert run("SELECT 1.0 / 62, 0.7e0 / 62, CAST('1' AS DOUBLE) / 64") == [
        (Decimal("0.01612"), Decimal("0.01129"), 1 / 64)
    ]


@pytest.mark.parametrize(
    ("version", "expected"), [("4.1.3", (0.3, "[0.1234568]")), ("4.1.4", (0.1 + 0.2, "[0.12345679]"))]
)
def test_floats_print_short_before_4_1_4(version, expected):
    with running(version) as run:
        assert run("SELECT CAST('0.30000000000000004' AS DOUBLE), CAST('[0.12345679]' AS ARRAY<FLOAT>)") == [expected]


def test_string_arrays_are_not_escaped(run):
    assert run("""SELECT ['a", "b'], CAST(['a", "b'] AS JSON)""") == [('["a", "b"]', r'["a\", \"b"]')]


def test_values_are_damaged_silently_without_strict_cast(run):
    run("INSERT INTO t (id, code, price, vec) VALUES (9, 'abcdef', 'cheap', [0, 0])")
    assert run("SELECT code, price FROM t WHERE id = 9") == [("abcd", None)]
    run("SET enable_strict_cast = true")
    with pytest.raises(pymysql.MySQLError, match="too long than schema"):
        run("INSERT INTO t (id, code, vec) VALUES (10, 'ok', [0, 0]), (11, 'abcdef', [0, 0])")
    assert run("SELECT id FROM t WHERE id > 9") == []


def test_only_one_shape_uses_the_ann_index_and_the_beam_caps_it(run):
    assert run(f"{NEAREST} ORDER BY s, id LIMIT 2") == [(1, 1.0), (3, 2.0)]
    run(f"{NEAREST} ORDER BY s DESC LIMIT 2")
    run(f"SELECT id, s FROM ({NEAREST} ORDER BY s LIMIT 2) h ORDER BY s, id LIMIT 2")
    assert run.server.ann_searches == 0
    run("SET hnsw_ef_search = 1")
    assert run(f"{NEAREST} ORDER BY s LIMIT 2") == [(1, 1.0)]
    assert run.server.ann_searches == 1


def test_duplicate_key_keeps_repeats_and_deleted_rows_use_up_the_top_n(run):
    run("INSERT INTO t (id, vec) VALUES (3, [1, 1])")
    assert run("SELECT COUNT(*) FROM t WHERE id = 3") == [(2,)]
    run("DELETE FROM t WHERE id = 1")
    assert run(f"{SCORED} ORDER BY s DESC LIMIT 1") == []
    assert run(f"{SCORED} AND crc32(CAST(id AS STRING)) >= 0 ORDER BY s DESC LIMIT 1")[0][0] == 2


def test_merge_on_write_with_an_ann_index_replaces_and_deletes_by_sign():
    with running("4.1.4", "UNIQUE") as run:
        run("INSERT INTO t (id, vec) VALUES (1, [5, 5])")
        with pytest.raises(pymysql.MySQLError, match="got 0"):
            run("DELETE FROM t WHERE id = 2")
        run("INSERT INTO t (id, vec, __DORIS_DELETE_SIGN__) VALUES (2, [0, 0], 1)")
        assert run("SELECT id, body FROM t ORDER BY id") == [(1, None), (3, "fig")]


def test_an_untokenised_index_stops_at_nul_and_leaves_out_long_strings(run):
    run(ddl(name="u", ann="INDEX c (code) USING INVERTED").replace("VARCHAR(4)", "STRING"))
    run(f"INSERT INTO u (id, code, vec) VALUES (1, 'a', [0]), (2, '{'z' * 257}', [0])")
    assert run(r"SELECT id FROM u WHERE code = 'a\0b'") == [(1,)]
    assert run("SELECT id FROM u WHERE code > 'b'") == []
    assert run("SELECT id FROM u WHERE concat(code, '') > 'b'") == [(2,)]


def test_logic_has_three_values_and_literals_follow_mysql(run):
    assert run("SELECT id FROM t WHERE NOT (code = 'x')") == []
    assert run(r"SELECT 'a''b\\\n\0\%\q'") == [("a'b\\\n\0\\%q",)]


def test_logins_and_planned_faults():
    with DorisStandIn(logins={"reader": Login("pw", read_only=True)}) as server:
        address = {"host": server.host, "port": server.port, "user": "reader", "ssl_disabled": True}
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            pymysql.connect(**address, password="wrong")
        with pymysql.connect(**address, password="pw") as client:
            with pytest.raises(pymysql.OperationalError, match="command denied"):
                client.query(ddl())
            server.fail_next("SELECT 2", "no backend")
            client.query("SELECT 1")
            with pytest.raises(pymysql.OperationalError, match="no backend"):
                client.query("SELECT 2")
            client.query("SELECT 2")
        assert server.statements[-3:] == ["SELECT 1", "SELECT 2", "SELECT 2"]


def test_every_statement_of_a_query_runs(run):
    assert run("SELECT 1; SELECT ';'") == [(";",)]


def test_one_value_of_another_type_fails_a_json_extraction_under_strict_casts(run):
    query = """SELECT json_extract_bigint(CAST('{"year": "n/a"}' AS JSON), '$.year')"""
    assert run(query) == [(None,)]
    run("SET enable_strict_cast = true")
    with pytest.raises(pymysql.MySQLError, match="strict mode"):
        run(query)
