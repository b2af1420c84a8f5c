"""Schemas, documents, filters, queries and URLs as plain values."""

import json
import pickle
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from hybridsearcher import (
    RRF,
    Dense,
    DenseField,
    F,
    Filter,
    HybridSearcher,
    InvalidInputError,
    Order,
    Query,
    Ranking,
    ScalarField,
    Schema,
    ScoreFusion,
    Sparse,
    SparseField,
    Text,
    TextField,
    UnsupportedError,
    WriteError,
)
from hybridsearcher.documents import DocumentChecker
from hybridsearcher.drivers import columns
from hybridsearcher.drivers.declared import read_stored_schema, reconcile, stored_schema
from hybridsearcher.limits import Limits
from hybridsearcher.url import Url

SCHEMA = Schema(
    {
        "body": TextField("en"),
        "vec": DenseField(2, source="body", model="org/model"),
        "terms": SparseField(),
        "year": int,
        "price": float,
        "new": bool,
        "at": datetime,
        "tags": list[str],
        "meta": {"tenant": ScalarField("str", engine_options={"x": {"y": 1}}), "free": dict},
    }
)
FORMAT_1 = (
    '{"format":1,"id_type":"str","fields":{"body":{"kind":"text","language":"en"},"vec":{"kind":"dense","dim":2,'
    '"metric":"cosine","source":["body"],"model":"org/model"},"terms":{"kind":"sparse"},"year":{"kind":"int"},'
    '"price":{"kind":"float"},"new":{"kind":"bool"},"at":{"kind":"datetime"},"tags":{"kind":"list[str]"},'
    '"meta":{"kind":"object","fields":{"tenant":{"kind":"str","engine_options":{"x":{"y":1}}},'
    '"free":{"kind":"object","fields":{}}}}}}'
)
GOOD = {"id": "a", "vec": [1, 0], "terms": {1: 0.5}}
check = DocumentChecker(SCHEMA, Limits(value_bytes={"body": 65_535}, list_items={"tags": 2}))


def test_a_stored_schema_of_format_1_opens_and_a_newer_one_is_refused():
    assert read_stored_schema(FORMAT_1) == read_stored_schema(stored_schema(SCHEMA)) == Schema(SCHEMA.fields) == SCHEMA
    assert eval(repr(SCHEMA)) == SCHEMA
    with pytest.raises(UnsupportedError, match="Upgrade"):
        read_stored_schema(FORMAT_1.replace('"format":1', '"format":3'))


def test_a_declared_schema_may_refine_but_not_contradict():
    declared = Schema({"body": list[str], "unmet": int})
    assert reconcile(SCHEMA, declared) == declared
    with pytest.raises(InvalidInputError, match="dim=3"):
        reconcile(SCHEMA, Schema({"vec": DenseField(3)}))


@pytest.mark.parametrize(
    "fields",
    [
        {"id": str},
        {"a.b": str},
        {"": str},
        {"_hs_id": str},
        {"a": bytes},
        {"a": TextField},
        {"a": list},
        {"v": DenseField(2, source="missing")},
    ],
)
def test_bad_schemas(fields):
    with pytest.raises(InvalidInputError):
        Schema(fields)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": None}, 'no "id"'),
        ({"id": 7}, "must be a str"),
        ({"id": "é" * 257}, "514 bytes.*512"),
        ({"yaer": 1}, "Did you mean 'year'"),
        ({"year": 1.5}, "must be an int"),
        ({"year": True}, "must be an int"),
        ({"year": 2**63}, "64 bits"),
        ({"price": 2**53 + 1}, "exactly"),
        ({"price": float("nan")}, "NaN"),
        ({"new": 1}, "must be a bool"),
        ({"at": "2024-01-01"}, "must be a datetime"),
        ({"at": datetime(2024, 1, 1)}, "time zone"),
        ({"tags": "art"}, "must be a list"),
        ({"tags": ["a", "b", "c"]}, "3 items"),
        ({"body": "界" * 22_000}, "'body' is 66,000 bytes.*65,535"),
        ({"body": "\ud800"}, "surrogate"),
        ({"vec": None}, "required"),
        ({"vec": [1, 2, 3]}, "3 dimensions"),
        ({"vec": [float("nan"), 1]}, "NaN"),
        ({"vec": [1e39, 1]}, "too large"),
        ({"vec": ["1", "2"]}, "numbers"),
        ({"vec": [[1], [2]]}, "flat"),
        ({"vec": [0, 0]}, "all zeros"),
        ({"terms": {1: 0}}, "positive"),
        ({"terms": {-1: 1}}, "keys from 0 to"),
        ({"meta": {"tenant": 1}}, "'meta.tenant'"),
        ({"meta": {"other": {1.5: 2}}}, "key"),
        ({"meta": {"other": b"\xff"}}, "JSON"),
    ],
)
def test_a_misfit_names_its_cause(change, cause):
    with pytest.raises(InvalidInputError, match=cause):
        check(GOOD | change)


def test_numpy_scalars_and_other_time_zones_become_plain_values():
    at = datetime(2024, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    checked = check(GOOD | {"year": np.int32(5), "price": np.float32(0.5), "new": np.True_, "at": at})
    assert [type(checked[name]) for name in ("year", "price", "new")] == [int, float, bool]
    assert checked["at"].isoformat() == "2024-01-01T00:00:00+00:00"


@pytest.mark.parametrize(
    "rest",
    [
        {},
        {"year": None},
        {"tags": []},
        {"meta": None},
        {"meta": {}},
        {"meta": {"tenant": "t"}},
        {"meta": {"tenant": None, "a.b": [1, {"c": None}], "free": {}}},
    ],
)
def test_columns_restore_the_document(rest):
    values, others = columns.split(SCHEMA, {"id": "a", **rest})
    assert columns.join("a", dict.fromkeys(SCHEMA.leaves) | values, json.loads(json.dumps(others))) == {
        "id": "a",
        **rest,
    }


def random_filter(rng, depth=0):
    if depth < 4 and rng.random() < 0.6:
        left, right = random_filter(rng, depth + 1), random_filter(rng, depth + 1)
        return rng.choice([left & right, left | right, ~left])
    subject, value = F(rng.choice(["a", "b.c"])), rng.choice([1, 2.5, "x", True])
    tests = [subject == value, subject != value, subject < value, subject >= value, subject.isin([value, 3])]
    return rng.choice([*tests, subject.is_null(), subject.contains("t"), subject.startswith("p")])


def test_filters_survive_json():
    rng = random.Random(1)
    for where in (random_filter(rng) for _ in range(300)):
        assert Filter.from_dict(json.loads(json.dumps(where.to_dict()))) == where == pickle.loads(pickle.dumps(where))


def test_the_json_form_means_what_the_python_form_does():
    given = {"year": {"$gte": 2020, "$ne": 2022}, "$or": [{"a": "x"}, {"b": {"$nin": [1], "$null": False}}]}
    either = (F("a") == "x") | (~F("b").isin([1]) & ~F("b").is_null())
    assert Filter.from_dict(given) == (F("year") >= 2020) & (F("year") != 2022) & either


def nested(depth):
    where = {"a": 1}
    for level in range(depth):
        where = {("$and", "$or")[level % 2]: [where, {"b": 1}]}
    return where


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: (F("a") == 1) and (F("b") == 2), "truth value"),
        (lambda: 1 < F("a") < 3, "truth value"),
        (lambda: F("a") == None, "is_null"),  # noqa: E711
        (lambda: F("a").isin("abc"), "a list"),
        (lambda: Filter.from_dict({"a": {"$gt3": 1}}), "Unknown filter operator"),
        (lambda: Filter.from_dict({"$or": []}), "at least one"),
        (lambda: Filter.from_dict({"$and": [{}]}), "A filter must be"),
        (lambda: Filter.from_dict(nested(24)), "depth.*24"),
        (lambda: Filter.from_dict(nested(2400)), "depth.*24"),
        (lambda: F("a").isin(range(10**12)), "10,000"),
        (lambda: F("a").isin(range(6000)) | F("b").isin(range(6000)), "10,000"),
        (lambda: Query(legs=[Order("n")]), "Use sort"),
        (lambda: Query("x", window=10_001), "window.*10,000"),
        (lambda: Query("x", limit=10_001), "limit.*10,000"),
        (lambda: Query("x", offset=-1), "offset"),
        (lambda: Query("x" * 131_073), "query text.*131,072"),
        (lambda: Query(legs=[Text("x")] * 33), "legs.*32"),
        (lambda: Query("x", fields="body"), "list of names"),
        (lambda: Query("x", mode="server"), "mode"),
        (lambda: Text("x", weight=-1), "negative"),
        (lambda: Ranking({"a", "b"}), "ordered"),
        (lambda: Query.from_dict({"txt": "x"}), "no setting 'txt'"),
        (lambda: Query.from_dict({"legs": [{"type": "text"}]}), "needs 'query'"),
        (lambda: HybridSearcher("memory://").scoped({}), "empty"),
        (lambda: HybridSearcher("memory://").delete(where={}), "empty"),
        (lambda: HybridSearcher("memory://").delete("abc"), "list of ids"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(InvalidInputError, match=cause):
        make()


def test_the_deepest_filter_allowed_passes():
    assert Filter.from_dict(nested(23)).depth == 24


def test_a_query_survives_json():
    legs = [
        Text("x", {"body": 2}, "all", name="t"),
        Dense(np.ones(2), exact=True, where=F("year") > 1),
        Sparse({3: 0.5}, weight=2),
        Ranking([2, 1], only_found=True, window=5),
    ]
    for fusion in (RRF(20), ScoreFusion.milvus()):
        query = Query(
            "y", legs=legs, where=F("at") < datetime(2024, 1, 1, tzinfo=UTC), fusion=fusion, fields=[], offset=3
        )
        assert Query.from_dict(json.loads(json.dumps(query.to_dict()))) == query != Query("y")
    assert Query("y").to_dict() == {"text": "y"}


def test_a_write_error_crosses_processes():
    error = pickle.loads(pickle.dumps(WriteError("no", written=2, rejected={"a": "why"})))
    assert (error.written, error.rejected) == (2, {"a": "why"})


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("x://localhost/i", False),
        ("x://127.0.0.2/i", False),
        ("x://[::1]:1/i", False),
        ("x://search.example/i", True),
        ("x://localhost.example/i", True),
        ("x://localhost/i?ca=ca.pem", True),
        ("x://search.example/i?tls=false", False),
    ],
)
def test_tls_is_on_except_for_loopback(url, tls):
    assert Url.parse(url).tls is tls


def test_url_parts_are_decoded_and_masked():
    url = Url.parse("x://me:p%40ss@host:1/my%20docs?api_key=a+b==&db=main")
    assert (url.password, url.path, url.options["api_key"]) == ("p@ss", "/my docs", "a+b==")
    assert repr(url) == "Url('x://me:***@host:1/my%20docs?api_key=***&db=main')"


@pytest.mark.parametrize(
    "url",
    [
        "scripted://me:hunter2/x@host/i",
        "scripted://me:1/hunter2@host/i",
        "scripted://me:hunter2#@host/i",
        "scripted://me:hunter2?x@host/i",
        "scripted://me:1?hunter2=@host/i",
        "scripted://me:[hunter2]@host/i",
        "scripted:/me:hunter2@host/i",
        "me:hunter2@host:9200/i",
        " scripted://me:hunter2@host/i",
        "nothing://me:hunter2@host/i",
        "scripted://host/i?hunter2",
        "scripted://host/i?password=hunter2",
        "localhost:9200",
        "",
    ],
)
def test_a_wrong_url_is_refused_without_quoting_its_secret(url):
    with pytest.raises(InvalidInputError) as raised:
        HybridSearcher(url)
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None
