"""Indexes that other software made."""

import json
from datetime import UTC, date, datetime

import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    F,
    InvalidInputError,
    Schema,
    Text,
    TextField,
    UnsupportedError,
    fuse,
)
from hybridsearcher.migration import Migration
from tests.standins.fusion.proxy import Proxy

KEYWORD, TEXT = {"type": "keyword"}, {"type": "text"}
SHELVES = {"a": {"shelf": "Cold Room"}, "b": {"shelf": "cold"}}


def ids(documents):
    return sorted(document["id"] for document in documents)


@pytest.mark.parametrize("mapping", [KEYWORD, TEXT | {"fields": {"raw": KEYWORD}}], ids=["keyword", "subfield"])
def test_equality_is_exact(server, foreign, searcher, mapping):
    docs = searcher(server.url(foreign({"shelf": mapping}, SHELVES)))
    assert ids(docs.scan(F("shelf") == "Cold Room")) == ["a"]
    assert docs.count(F("shelf").startswith("c")) == 1


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        (TEXT, "shelf"),
        (KEYWORD | {"normalizer": "lowercase"}, "normalizer"),
        (KEYWORD | {"null_value": "cold"}, "null_value"),
        (KEYWORD | {"index": False, "doc_values": False}, "not indexed"),
    ],
)
def test_a_field_without_its_exact_value_is_refused(server, foreign, searcher, mapping, cause):
    url = server.url(foreign({"shelf": mapping}, SHELVES))
    for schema in (None, Schema({"shelf": str})):
        with pytest.raises((UnsupportedError, InvalidInputError), match=cause):
            searcher(url, schema=schema).count(F("shelf") == "Cold Room")


def test_values_past_ignore_above_are_never_missed_in_silence(server, foreign, searcher):
    long = "x" * 300
    docs = searcher(server.url(foreign({}, {"a": {"title": long, "tag": "xy"}, "b": {"title": "xy"}, "c": {"n": 1}})))
    assert docs.describe().filterable_text == {"title", "tag"}
    assert ids(docs.scan(F("title") != "xy")) == ["a", "c"]
    assert ids(docs.scan(F("title").is_null())) == ["c"]
    assert docs.search("xy", where=F("tag").startswith("x")).ids == ["a"]
    for where in (F("title") == long, F("title").startswith("x"), ~(F("title") > "a")):
        for call in (docs.count, lambda where: docs.search("xy", where=where), lambda where: docs.delete(where=where)):
            with pytest.raises(UnsupportedError, match="ignore_above"):
                call(where)
    assert docs.count() == 3


def test_lists_and_times(server, foreign, searcher):
    moment = datetime(2024, 5, 1, 10, 0, 0, 5000, tzinfo=UTC)
    sources = {
        "a": {"tags": ["x", "y"], "at": "2024-05-01T12:00:00.005+02:00"},
        "b": {"tags": "x", "at": 1714557600006},
        "c": {"tags": [], "at": "2024-05-01"},
    }
    name = foreign({"tags": KEYWORD, "at": {"type": "date"}}, sources)
    docs = searcher(server.url(name), schema=Schema({"tags": list[str], "at": datetime}))
    assert docs.get(["a", "b", "c"]) == [
        {"id": "a", "tags": ["x", "y"], "at": moment},
        {"id": "b", "tags": ["x"], "at": moment.replace(microsecond=6000)},
        {"id": "c", "tags": [], "at": datetime(2024, 5, 1, tzinfo=UTC)},
    ]
    assert ids(docs.scan(F("tags").contains("x"))) == ["a", "b"]
    assert [ids(docs.scan(where)) for where in (F("at") == moment, F("at") > moment)] == [["a"], ["b"]]
    with pytest.raises(UnsupportedError, match="empty list"):
        docs.count(F("tags").is_null())
    with pytest.raises(UnsupportedError, match="milliseconds"):
        docs.count(F("at") > moment.replace(microsecond=5001))


@pytest.mark.parametrize("options", [{}, {"format": "epoch_millis||strict_date_optional_time"}])
def test_a_time_is_read_as_the_engine_indexed_it(server, foreign, searcher, options):
    spellings = ["2019", 2019, "2019-02", "2019-02-03T04", "20190203", 999, "2019-02-03T04:05:06+0200", -(10**12)]
    sources = {str(number): {"at": spelling} for number, spelling in enumerate(spellings)}
    name = foreign({"at": {"type": "date", **options}}, sources)
    asked = {"docvalue_fields": [{"field": "at", "format": "epoch_millis"}]}
    hits = server.call("POST", f"/{name}/_search", asked)["hits"]["hits"]
    read = {doc["id"]: round(doc["at"].timestamp() * 1000) for doc in searcher(server.url(name)).scan()}
    assert read == {hit["_id"]: int(hit["fields"]["at"][0]) for hit in hits}


def test_a_dotted_key_inside_an_object_is_its_field(server, foreign, searcher):
    docs = searcher(server.url(foreign({}, {"a": {"meta": {"doc.year": 2020, "n": 1}}})))
    assert docs.get(["a"]) == [{"id": "a", "meta": {"doc": {"year": 2020}, "n": 1}}]


@pytest.mark.parametrize("beside", [[{"n": 1}, {"n": 2}], {"year": 2021}])
def test_a_dotted_key_never_displaces_another_value(server, foreign, searcher, beside):
    source = {"meta": {"doc.year": 2020, "doc": beside}, "doc.year": 2020, "doc": beside}
    assert searcher(server.url(foreign({}, {"a": source}))).get(["a"]) == [{"id": "a", **source}]


def test_a_scan_gets_past_a_key_that_fills_pages_and_resumes_within_it(server, foreign, searcher):
    sources = {str(n): {"book": "one" if n < 150 else "two", "n": n} for n in range(160)}
    docs = searcher(server.url(foreign({"book": KEYWORD}, sources, settings={"number_of_shards": 2})), id_field="book")
    with docs.scan() as scan:
        first = [next(scan)["n"] for _ in range(70)]
        rest = [document["n"] for document in docs.scan(cursor=json.loads(json.dumps(scan.cursor)))]
    assert sorted(first + rest) == list(range(160))


def test_a_key_that_repeats_past_the_result_window_is_an_error(server, foreign, searcher):
    name = foreign({"book": KEYWORD}, {str(n): {"book": "one"} for n in range(9)}, settings={"max_result_window": 5})
    with pytest.raises(UnsupportedError, match="the id 'one'"):
        list(searcher(server.url(name), id_field="book").scan())


def test_pages_of_large_documents_are_limited_in_bytes(server, foreign, searcher):
    name = foreign({"blob": {"type": "object", "enabled": False}}, {str(n): {"blob": "x" * 200_000} for n in range(90)})
    with Proxy(server) as proxy:
        docs = searcher(proxy.url(name))
        docs.describe()
        proxy.requests.clear()
        assert sum(1 for _ in docs.scan()) == 90
        assert max(request.body["size"] for request in proxy.seen("_search")) * 200_000 < 8 * 2**20


def test_a_threshold_in_engine_options_cuts_a_dense_leg(server, foreign, searcher, vector):
    docs = searcher(server.url(foreign({"spot": vector}, {str(n): {"spot": [n, 0]} for n in range(9)})))
    for threshold in (
        [{"min_score": 0.15}, {"max_distance": 6}] if server.scheme == "opensearch" else [{"similarity": 2.5}]
    ):
        for exact in (False, True):
            leg = Dense([0, 0], exact=exact, engine_options={server.scheme: threshold})
            assert docs.search(legs=[leg]).ids == ["0", "1", "2"]


def test_sparse_keys_that_the_engine_keeps_apart_stay_apart(server, foreign, searcher):
    kind = "rank_features" if server.scheme == "opensearch" else "sparse_vector"
    name = foreign({"terms": {"type": kind}}, {"a": {"terms": {"7": 1.0, "007": 2.0}}})
    assert searcher(server.url(name)).get(["a"])[0]["terms"] == {7: 1.0, "007": 2.0}


def test_a_scan_returns_every_document_of_a_repeated_key(server, foreign, searcher):
    name = foreign({"book": KEYWORD}, {str(n): {"book": f"b{n // 3}", "n": n} for n in range(300)})
    assert sorted(doc["n"] for doc in searcher(server.url(name), id_field="book").scan()) == list(range(300))


def test_other_types_are_returned_but_not_filtered(server, foreign, searcher):
    source = {"host": "10.0.0.1", "parts": [{"n": 1}], "loose": {"k": 1}, "meta.tenant": "red"}
    mapping = {"host": {"type": "ip"}, "parts": {"type": "nested"}, "meta": {"properties": {"tenant": KEYWORD}}}
    url = server.url(foreign(mapping, {"a": source}, dynamic=False))
    docs = searcher(url)
    assert docs.get(["a"]) == [
        {"id": "a", "host": "10.0.0.1", "parts": [{"n": 1}], "loose": {"k": 1}, "meta": {"tenant": "red"}}
    ]
    with pytest.raises((UnsupportedError, InvalidInputError), match="host"):
        docs.count(F("host") == "10.0.0.1")
    with pytest.raises(UnsupportedError, match="no mapping"):
        searcher(url, schema=Schema({"loose": {"k": int}})).count(F("loose.k") == 1)


def test_a_declared_field_that_the_dynamic_mapping_meets_later(server, foreign, searcher):
    docs = searcher(server.url(foreign({})), schema=Schema({"meta": {"tenant": str}}))
    assert docs.count(F("meta.tenant") == "Red Team") == 0
    docs.upsert([{"id": "a", "meta": {"tenant": "Red Team"}}, {"id": "b", "meta": {"tenant": "red"}}])
    assert [ids(docs.scan(F("meta.tenant") == name)) for name in ("Red Team", "red")] == [["a"], ["b"]]


def test_a_filtered_alias_gives_a_full_window_and_hides_the_rest(server, foreign, searcher, vector, index_name):
    sources = {str(n): {"body": "word", "spot": [n, 0], "rare": n % 50 == 49} for n in range(1000)}
    aliases = {index_name: {"filter": {"term": {"rare": True}}}}
    name = foreign({"body": TEXT, "spot": vector, "rare": {"type": "boolean"}}, sources, aliases=aliases)
    docs, nearest = searcher(server.url(index_name)), [str(n) for n in range(49, 500, 50)]
    for exact in (False, True):
        assert docs.search(legs=[Dense([0, 0], exact=exact)], window=10).ids == nearest
    tied = sorted(map(str, range(49, 1000, 50)))[:10]
    assert docs.search("word", vector=[0, 0], window=10).ids == [key for key, _ in fuse([tied, nearest], limit=10)]
    assert ids(docs.get(["0", "49"])) == ["49"]
    assert docs.count() == len(list(docs.scan())) == 20
    docs.delete(["0", "49"])
    assert ids(searcher(server.url(name)).get(["0", "49"])) == ["0"]

    with Proxy(server) as proxy:  # A login that cannot see the alias's filter.
        proxy.forbid_next(index_name)
        blind = searcher(proxy.url(index_name), schema=Schema({"spot": DenseField(2, "l2")}))
        assert blind.search(vector=[0, 0], window=10).ids == [*nearest[1:], "549"]


def test_an_alias_of_several_indexes(server, foreign, searcher, index_name):
    mapping = {"body": TEXT, "n": {"type": "long"}}
    old = foreign(mapping | {"mixed": KEYWORD}, {"a": {"body": "x", "n": 1}}, aliases={index_name: {}})
    write = {index_name: {"is_write_index": True}}
    new = foreign(mapping | {"mixed": {"type": "long"}}, {"b": {"body": "x y", "n": 2}}, aliases=write)
    docs = searcher(server.url(index_name))
    assert docs.describe().schema.leaves["mixed"].kind == "opaque"
    hits = docs.search(legs=[Text("x"), Text("y")])
    assert (hits.ids, hits.plan.mode) == (["b", "a"], "client")
    docs.upsert([{"id": "a", "n": 10}, {"id": "c", "n": 3}])
    assert docs.get(["a", "b", "c"], fields=["n"]) == [{"id": "a", "n": 10}, {"id": "b", "n": 2}, {"id": "c", "n": 3}]
    assert [ids(searcher(server.url(name)).scan()) for name in (old, new)] == [["a"], ["b", "c"]]
    docs.delete(["a", "b"])
    assert ids(docs.scan()) == ["c"]
    with pytest.raises(UnsupportedError, match="alias"):
        docs.drop()
    assert searcher(server.url(old)).exists() and searcher(server.url(new)).exists()


def test_a_scan_of_several_shards_resumes_anywhere(server, foreign, searcher):
    settings = {"number_of_shards": 3, "max_result_window": 7}
    url = server.url(foreign({"n": {"type": "long"}}, {f"d{n}": {"n": n} for n in range(40)}, settings=settings))
    first = searcher(url)
    assert ids(first.scan()) == ids(first.get([f"d{n}" for n in range(40)])) == sorted(f"d{n}" for n in range(40))
    seen, cursor = [], None
    for docs in [first, searcher(url)] * 20:
        seen.append(next(scan := docs.scan(cursor=cursor)))
        cursor = json.loads(json.dumps(scan.cursor))
    assert ids(seen) == sorted(f"d{n}" for n in range(40))
    first.delete(where=F("n") >= 5)
    assert first.count() == 5


def test_an_expired_or_stolen_cursor_is_refused(server, foreign, searcher):
    docs, other = (searcher(server.url(foreign({}, SHELVES))) for _ in range(2))
    scan = docs.scan()
    next(scan)
    cursor = scan.cursor
    with pytest.raises(InvalidInputError, match="cursor"):
        list(other.scan(cursor=cursor))
    assert len(list(scan)) == 1
    with pytest.raises(InvalidInputError, match="expired"):
        list(docs.scan(cursor=cursor))
    with pytest.raises(InvalidInputError):
        list(docs.scan(cursor={"after": ["not a snapshot", 0, 0, False]}))


def test_custom_routing_does_not_hide_a_document(server, foreign, searcher):
    name = foreign({"n": {"type": "long"}}, settings={"number_of_shards": 3})
    lines = [line for n in range(6) for line in ({"index": {"_id": f"d{n}", "routing": "one"}}, {"n": n})]
    server.call("POST", f"/{name}/_bulk?refresh=true", lines)
    docs, keys = searcher(server.url(name)), [f"d{n}" for n in range(6)]
    docs.upsert({"id": key, "n": 9} for key in keys)
    assert (docs.count(), docs.get(keys)) == (6, [{"id": key, "n": 9} for key in keys])
    docs.delete(keys)
    assert docs.count() == 0


@pytest.mark.parametrize("place", range(3))
def test_a_document_that_looks_like_hits_is_read_whole(server, foreign, either, vector, place):
    hit = {"_index": "other", "_source": {"v": [0.1, 0.2]}}
    sources = {str(n): {"v": [n, 0.5], "log": {"hits": [hit, hit] if n == place else []}} for n in range(3)}
    docs = either(server.url(foreign({"v": vector, "log": {"type": "object", "enabled": False}}, sources)))
    assert docs.get(list(sources)) == list(docs.scan()) == [{"id": key, **source} for key, source in sources.items()]


@pytest.mark.parametrize("server", ["opensearch2"], indirect=True)
def test_a_vector_of_quoted_numbers_is_read(server, foreign, searcher, vector):
    docs = searcher(server.url(foreign({"spot": vector}, {"a": {"spot": ["0.5", "1.5"]}})))
    assert list(docs.scan()) == docs.get(["a"]) == [{"id": "a", "spot": [0.5, 1.5]}]


@pytest.mark.parametrize("mapping", [KEYWORD, TEXT | {"fields": {"raw": KEYWORD}}, {"type": "long"}])
def test_id_field(server, foreign, searcher, mapping):
    one, two, three = (1, 2, 3) if mapping["type"] == "long" else ("One", "Two", "Three")
    sources = {str(three): {"sku": one, "body": "pear"}, "y": {"sku": two, "body": "pear jam"}}
    docs = searcher(server.url(foreign({"sku": mapping, "body": TEXT}, sources), id_field="sku"))
    assert [(hit.id, hit.fields) for hit in docs.search("pear", limit=1)] == [(one, {"body": "pear"})]
    assert ids(docs.scan(F("id") > one, fields=[])) == [two]
    docs.upsert([{"id": two, "body": "new"}, {"id": three, "body": "added"}])
    docs.delete([one])
    assert docs.get([one, two, three]) == [{"id": two, "body": "new"}, {"id": three, "body": "added"}]
    assert docs.count() == 2


def test_a_key_that_repeats_is_deleted_everywhere(server, foreign, searcher):
    sources = {str(n): {"sku": "same" if n < 5 else f"z{n}"} for n in range(8)}
    name = foreign({"sku": KEYWORD}, sources, settings={"max_result_window": 2})
    docs = searcher(server.url(name), id_field="sku")
    assert ids(docs.get(["same", "z7"])) == ["same", "z7"]
    docs.delete(["same"])
    assert docs.count() == 3


def test_the_engines_id_is_only_tested_for_equality(server, foreign, searcher):
    url = server.url(foreign({}, SHELVES))
    assert ids(searcher(url).scan(F("id") != "a")) == ["b"]
    with pytest.raises(UnsupportedError, match="id_field"):
        searcher(url).count(F("id") > "a")
    with pytest.raises(InvalidInputError, match="id_field"):
        searcher(url, id_field="nothing").count()


def test_vectors_left_out_of_the_source_are_searched_but_not_returned(server, foreign, searcher, vector):
    settings = {"index.knn.derived_source.enabled": False} if _version(server) == 3 else {}
    name = foreign({"spot": vector}, {"a": {"spot": [1, 2]}}, settings=settings, _source={"excludes": ["sp*"]})
    docs = searcher(server.url(name))
    assert docs.describe().unreadable == {"spot"}
    assert docs.search(vector=[1, 2]).ids == ["a"]
    with pytest.raises(UnsupportedError, match="spot"):
        docs.get(["a"], fields=["spot"])
    with Proxy(server) as proxy:
        proxy.forbid_next(name)
        assert searcher(proxy.url(name), schema=Schema({"spot": DenseField(2, "l2")})).describe().unreadable == {"spot"}


def _version(server):
    return int(next(iter(server.call("GET", "/_nodes/http")["nodes"].values()))["version"][0])


def test_reading_changes_nothing(server, foreign, searcher, vector):
    name = foreign({"body": TEXT, "spot": vector}, {"a": {"body": "x", "spot": [1, 2]}})
    with Proxy(server) as proxy:
        docs = searcher(proxy.url(name))
        assert docs.search("x", vector=[1, 2]).ids == ids(docs.get(["a"])) == ["a"]
        assert docs.describe().schema == Schema({"body": TextField(), "spot": DenseField(2, "l2", required=False)})
        posts = {request.endpoint for request in proxy.requests if request.method != "GET"}
    assert posts <= {"_search", "_msearch", "_mget"}


@pytest.mark.parametrize(
    ("properties", "made_with", "options", "stored"),
    [
        ({"id": {"type": "long"}}, {}, {}, 78),
        ({"id": KEYWORD}, {"settings": {"number_of_shards": 2}}, {}, "78"),
        ({"id": KEYWORD}, {}, {"id_field": "sku"}, "78"),
        ({}, {"dynamic": False}, {}, 78),
        ({}, {}, {}, {"shop": 78}),
    ],
    ids=["number", "shards", "id_field", "unmapped", "object"],
)
def test_a_write_keeps_the_documents_own_id_field(server, foreign, searcher, properties, made_with, options, stored):
    source = {"id": stored, "sku": "2", "shelf": "cold"}
    name = foreign(properties | {"sku": KEYWORD, "shelf": KEYWORD}, {"2": source}, **made_with)
    docs = searcher(server.url(name), **options)
    assert docs.upsert([docs.get(["2"])[0] | {"shelf": "warm"}]).written == 1
    assert server.call("GET", f"/{name}/_doc/2")["_source"] == source | {"shelf": "warm"}


def test_values_are_read_and_copied_as_the_engine_reads_them(server, foreign, searcher, vector):
    mapping = {"n": {"type": "long"}, "x": {"type": "double"}, "ok": {"type": "boolean"}, "body": TEXT, "code": KEYWORD}
    mapping |= {"groups": {"type": "long"}, "day": {"type": "date", "format": "yyyy-MM-dd"}, "spot": vector}
    pairs = {
        "quoted": ({"n": "12", "x": "1.5", "ok": "true"}, {"n": 12, "x": 1.5, "ok": True}),
        "other": ({"n": 1.0, "x": 2, "ok": ""}, {"n": 1, "x": 2.0, "ok": False}),
        "number": ({"body": 5, "code": 7}, {"body": "5", "code": "7"}),
        "list": ({"body": ["pear", 6], "groups": [1, "2", None]}, {"body": ["pear", "6"], "groups": [1, 2]}),
        "single": ({"groups": 12, "day": "2024-05-17"}, {"groups": [12], "day": date(2024, 5, 17)}),
        "objects": ({"parts": [{"sku": "a"}, {"sku": "b"}]},) * 2,
        "vector": ({"spot": [1, 2]},) * 2,
    }
    docs = searcher(server.url(foreign(mapping, {key: source for key, (source, _) in pairs.items()})))
    expected = [{"id": key, **read} for key, (_, read) in pairs.items()]
    assert docs.get(list(pairs)) == expected
    assert ids(docs.scan(F("groups").contains(1) | (F("day") > date(2024, 5, 16)))) == ["list", "single"]
    copy = searcher("memory://")
    copy.create(docs.describe().schema)
    assert Migration(docs, copy).copy().ok
    assert copy.get(list(pairs)) == expected


def test_a_key_that_the_schema_lacks_is_filtered_by_its_mapping(server, foreign, searcher):
    name = foreign({}, {"a": {"meta": {"year": 2020, "team": "red"}}, "b": {"meta": {"year": 2024}}})
    docs = searcher(server.url(name), schema=Schema({"meta": dict}))
    assert ids(docs.scan((F("meta.year") > 2021) | (F("meta.team") == "red"))) == ["a", "b"]
    assert docs.count(F("meta.year") == "2020") == docs.count(F("meta.later") == "x") == 0
    server.call("PUT", f"/{name}/_doc/c?refresh=true", {"meta": {"later": "Two Words"}})
    assert ids(docs.scan(F("meta.later") == "Two Words")) == ["c"]


@pytest.mark.parametrize("shards", [1, 2])
def test_an_update_leaves_the_rest_as_other_software_wrote_it(server, foreign, searcher, vector, shards):
    source = {"id": 78, "n": "12", "at": 1714557600006, "meta.a": 1, "price": 1.5, "spot": [1, 2]}
    mapping = {"n": {"type": "long"}, "at": {"type": "date"}, "spot": vector}
    name = foreign(mapping, {"a": source}, settings={"number_of_shards": shards})
    docs = searcher(server.url(name))
    docs.add_fields({"sizes": list[int]})
    docs.update([{"id": "a", "price": 2.5}, {"id": "a", "meta": {"b": 2}}, {"id": "a", "spot": None, "sizes": [3]}])
    expected = {"id": 78, "n": "12", "at": 1714557600006, "meta": {"a": 1, "b": 2}, "price": 2.5, "sizes": [3]}
    assert server.call("GET", f"/{name}/_doc/a")["_source"] == expected


def test_a_fraction_in_an_integer_field_is_read_whole(server, foreign, searcher):
    name = foreign({"price": {"type": "long"}}, {"a": {"price": 9.99}, "b": {"price": "9.99"}})
    assert [document["price"] for document in searcher(server.url(name)).scan()] == [9.99, 9.99]
