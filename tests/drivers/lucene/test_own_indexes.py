"""What the conformance kit cannot ask of every engine."""

import time
from datetime import UTC, datetime
from random import Random

import numpy as np
import pytest

from hybridsearcher import (
    Dense,
    DenseField,
    F,
    HybridSearcher,
    IndexNotFoundError,
    InvalidInputError,
    Schema,
    Text,
    TextField,
    UnsupportedError,
    WriteError,
)
from hybridsearcher.filters import And, Not, Or
from tests.standins.fusion.proxy import Proxy

SCHEMA = Schema({"body": TextField(), "title": TextField(), "spot": DenseField(2), "n": int, "tags": list[str]})


@pytest.fixture
def docs(server, searcher, index_name):
    docs = searcher(server.url(index_name))
    yield docs
    docs.drop(missing_ok=True)


def filled(docs, **options):
    docs.create(SCHEMA, engine_options=dict.fromkeys(("opensearch", "elasticsearch"), options))
    docs.upsert({"id": f"d{n}", "body": "word", "spot": [1, n], "n": n, "tags": []} for n in range(4))
    return docs


@pytest.mark.parametrize("name", ["*", "_all", "a,b", "..", ".", "a*", "-a", "<a{now}>", "far:a", "a b", "a" * 256])
@pytest.mark.parametrize("scheme", ["opensearch", "elasticsearch"])
def test_a_name_that_could_mean_other_indexes_is_refused_before_any_request(scheme, name):
    with pytest.raises(InvalidInputError, match="cannot name one index"):
        HybridSearcher(f"{scheme}://localhost:1/{name}")


def test_an_unusual_index_name_stays_text(server, searcher, index_name):
    docs = filled(searcher(server.url(f"{index_name}%2a+é&=;")))
    try:
        assert docs.search("word", vector=[1, 0], limit=1).ids == ["d0"]
    finally:
        docs.drop()


def test_unusual_field_names_and_keys_stay_text(docs):
    names = ["a*", "ab", "a,b", "two words", 'a"b', "a^2", "a\nb"]
    docs.create(Schema({"te*t": TextField(), "text": TextField(), **dict.fromkeys(names, str), "meta": {"n": int}}))
    meta = {"n": 1, "n.x": "dot", "": 2, " ": 3, "deep": [{"a..b": {}, ".": None}], "empty": {}, "none": [[], [None]]}
    written = [{"id": name, name: "set", "te*t": "star", "text": "plain", "meta": meta} for name in names]
    docs.upsert(written)
    assert docs.get(names) == written
    assert docs.get(names[:1], fields=["meta"]) == [{"id": names[0], "meta": meta}]
    assert docs.search(legs=[Text("plain", ["te*t"])]) == []
    for name in names:
        assert [found["id"] for found in docs.scan(~F(name).is_null(), fields=[])] == [name]


def test_undeclared_keys_are_not_indexed(server, docs, index_name):
    docs.create(Schema({"meta": {"n": int}, "free": dict}))
    before = server.call("GET", f"/{index_name}/_mapping")
    written = [{"id": str(n), "meta": {"x": value}, "free": {"x": value}} for n, value in enumerate([1, "a", {"b": 1}])]
    docs.upsert(written)
    assert docs.get(["0", "1", "2"]) == written
    assert server.call("GET", f"/{index_name}/_mapping") == before


def test_times_are_dates_to_other_tools_and_microseconds_to_filters(server, docs, index_name):
    docs.create(Schema({"meta": {"at": datetime}}))
    times = [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 1, 1), datetime.max]
    written = [{"id": str(n), "meta": {"at": when.replace(tzinfo=UTC)}} for n, when in enumerate(times)]
    docs.upsert(written)
    assert [list(docs.scan(F("meta.at") == document["meta"]["at"])) for document in written] == [[d] for d in written]
    query = {"query": {"range": {"meta.at": {"gte": "2024-01-01", "lt": "2025-01-01"}}}}
    assert server.call("POST", f"/{index_name}/_count", query)["count"] == 1


def test_the_deepest_filter_fits_in_every_leg(docs):
    where = F("tags").is_null()
    while where.depth < 24:
        where = [Not(where), And((where, F("n") >= 0)), Or((where, F("n") == 9))][where.depth % 3]
    expected = filled(docs).count(where)
    assert expected == 4
    assert len(docs.search(legs=[Text("word"), Dense([1, 0]), Dense([1, 0], exact=True)], where=where)) == expected


def test_a_long_list_of_alternatives_is_one_clause(docs):
    assert filled(docs).count({"$or": [{"n": n} for n in range(2, 5002)]}) == 2


def test_the_clause_cap_is_named_and_not_retried(server, docs, searcher, index_name):
    filled(docs)
    where = {"$or": [{"n": {"$gte": 10 * n, "$lt": 10 * n + 5}} for n in range(1_500)]}
    with Proxy(server) as proxy:
        behind = searcher(proxy.url(index_name))
        behind.describe()
        proxy.requests.clear()
        try:
            assert behind.count(where) == 4
        except InvalidInputError as error:
            assert "clauses" in str(error)
        assert len(proxy.seen("_search")) == 1


def test_an_over_long_keyword_is_refused_with_both_sizes(docs):
    with pytest.raises(WriteError, match=r"66,000.*32,766"):
        filled(docs).upsert([{"id": "long", "spot": [1, 1], "tags": ["界" * 22_000]}])


def test_a_lower_result_window_is_a_named_limit(docs):
    filled(docs, settings={"index": {"max_result_window": 120}})
    assert len(docs.search("word", vector=[1, 0])) == 4
    with pytest.raises((InvalidInputError, UnsupportedError), match="120"):
        docs.search("word", limit=121)


def test_a_write_never_creates_an_index_that_was_just_dropped(server, docs, searcher, index_name):
    filled(docs)
    with Proxy(server) as proxy:
        behind = searcher(proxy.url(index_name))
        behind.describe()
        # The index goes after every check that a client could make: as the write itself arrives.
        proxy.answer = lambda request: (request.endpoint == "_bulk" and docs.drop(missing_ok=True)) or None
        with pytest.raises(IndexNotFoundError):
            behind.upsert([{"id": "a", "spot": [1, 1]}])
    assert server.call("GET", f"/{index_name}*?expand_wildcards=all") == {}


def test_a_login_whose_privileges_do_not_cover_the_write_alias(server, docs, searcher, index_name):
    with Proxy(server) as proxy:
        proxy.forbid_next(lambda request: b"-hs-" in request.data or "-hs-" in request.path, times=9)
        filled(searcher(proxy.url(index_name))).drop()
        filled(docs)
        limited = searcher(proxy.url(index_name))
        for key in "xy":
            limited.upsert([{"id": key, "spot": [1, 1]}])
        assert sum("-hs-" in request.path for request in proxy.requests) == 1
    assert docs.count() == 6


def test_a_login_that_cannot_see_a_field_still_gets_it(server, docs, searcher, index_name):
    docs.create(Schema({"free": dict}))
    docs.upsert([{"id": "a", "free": {"k": 1}}])
    with Proxy(server) as proxy:
        proxy.forbid_next(index_name)
        assert list(searcher(proxy.url(index_name)).scan()) == [{"id": "a", "free": {"k": 1}}]


def test_a_number_can_be_declared_a_time(server, docs, searcher, index_name):
    docs.create(Schema({"at": int}))
    timed, moment = searcher(server.url(index_name), schema=Schema({"at": datetime})), datetime(1970, 1, 2, tzinfo=UTC)
    timed.upsert([{"id": "a", "at": moment}])
    assert list(timed.scan(F("at") == moment)) == [{"id": "a", "at": moment}]
    assert docs.get(["a"]) == [{"id": "a", "at": 86_400_000_000}]


def test_a_write_to_a_foreign_index_that_was_dropped(server, foreign, searcher):
    name = foreign({"n": {"type": "long"}})
    docs = searcher(server.url(name))
    docs.upsert([{"id": "a", "n": 1}])
    server.call("DELETE", f"/{name}")
    with pytest.raises(IndexNotFoundError):
        docs.upsert([{"id": "a", "n": 1}])
    assert not docs.exists()


def test_delete_where_spares_a_document_that_stopped_matching(server, docs, searcher, index_name):
    filled(docs)
    changes = [[{"id": "d0", "spot": [1, 0], "n": 100}, {"id": "d1", "spot": [1, 0], "n": 2}]]

    def change_before_the_delete(request):
        if request.endpoint == "_bulk" and changes:
            docs.upsert(changes.pop())

    with Proxy(server) as proxy:
        proxy.answer = change_before_the_delete
        searcher(proxy.url(index_name)).delete(where=F("n") < 10)
    assert [(document["id"], document["n"]) for document in docs.scan()] == [("d0", 100)]


def test_a_scan_sees_past_a_run_of_deleted_documents(docs):
    docs.create(Schema({}, id_type=int), engine_options={"opensearch": {"settings": {"refresh_interval": -1}}})
    docs.upsert({"id": n} for n in range(12_000))
    docs.delete(range(10_500))
    assert [document["id"] for document in docs.scan()] == list(range(10_500, 12_000))


def test_another_clients_scroll_does_not_break_reads(server, docs, index_name):
    docs.create(SCHEMA)
    docs.upsert({"id": str(n), "spot": [1, n]} for n in range(300))
    page = server.call("POST", f"/{index_name}/_search?scroll=1m", {"size": 100, "sort": ["_doc"]})
    while page["hits"]["hits"]:
        page = server.call("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": page["_scroll_id"]})
    server.call("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
    assert docs.get(["7"]) == [{"id": "7", "spot": [1, 7]}]
    assert not any("derived" in note for note in docs.describe().notes)


def test_a_document_alone_on_its_shard_keeps_its_global_rank(docs):
    hits = filled(docs, shards=3).search("nothing", vector=[1, 0])
    assert hits.ids == ["d0", "d1", "d2", "d3"]
    assert [hit.score for hit in hits] == pytest.approx([1 / 61, 1 / 62, 1 / 63, 1 / 64])


def test_default_recall_and_exact_search_past_one_slice(docs):
    centres = np.random.default_rng(0).normal(size=(11_000, 8)).astype(np.float32)
    docs.create(Schema({"spot": DenseField(8, "l2")}, id_type=int))
    docs.upsert({"id": n, "spot": row} for n, row in enumerate(centres))
    found = 0
    for query in Random(0).sample(list(centres[::7] + 0.3), 10):
        truth = np.argsort(((centres - query) ** 2).sum(axis=1))[:100].tolist()
        exact, graph = (docs.search(legs=[Dense(query, exact=e)], limit=100, fields=[]).ids for e in (True, False))
        assert (set(exact), len(graph)) == (set(truth), 100)
        found += len(set(graph) & set(truth))
    assert found >= 980


def test_engine_options_reach_the_engine_but_cannot_replace_a_filter(server, docs, index_name):
    engine = server.scheme
    schema = Schema({"body": TextField(engine_options={engine: {"analyzer": "whitespace"}}), "spot": DenseField(2)})
    docs.create(schema, engine_options={engine: {"replicas": 0, "settings": {"refresh_interval": "7s"}}, "milvus": {}})
    docs.upsert([{"id": "a", "body": "Pear jam", "spot": [1, 0]}])
    settings = server.call("GET", f"/{index_name}/_settings")[index_name]["settings"]["index"]
    assert (settings["number_of_replicas"], settings["refresh_interval"]) == ("0", "7s")
    assert docs.search("pear") == []
    assert docs.search(legs=[Text("pear", engine_options={engine: {"fuzziness": 1}})]).ids == ["a"]
    with pytest.raises(InvalidInputError, match="filter"):
        docs.search(legs=[Dense([1, 0], engine_options={engine: {"filter": {"match_all": {}}}})])
    with pytest.raises(InvalidInputError, match="candidates"):
        docs.search(legs=[Dense([1, 0], candidates=10_001)])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"body": TextField("tlh")}, "tlh"), ({"spot": DenseField(20_000)}, "dimensions"), ({"_source": str}, "_source")],
)
def test_preview_refuses_what_create_refuses(docs, fields, cause):
    for call in (docs.preview, docs.create):
        with pytest.raises(UnsupportedError, match=cause):
            call(Schema(fields))
    assert not docs.exists()


def test_a_newer_stored_format_is_refused(server, docs, searcher, index_name):
    filled(docs)
    server.call("PUT", f"/{index_name}/_mapping", {"_meta": {"hybridsearcher": '{"format": 99}'}})
    with pytest.raises(UnsupportedError, match="format 99"):
        searcher(server.url(index_name)).count()


@pytest.mark.parametrize("slow", [False, True])
def test_optimize_merges_and_outlasts_a_timeout(server, docs, searcher, index_name, slow):
    filled(docs).upsert([{"id": "more", "spot": [1, 9]}])

    def answer_late(request):
        if slow and request.endpoint == "_forcemerge":
            server.call("POST", f"/{index_name}/_forcemerge?max_num_segments=1")
            time.sleep(2.2)

    with Proxy(server) as proxy:
        proxy.answer = answer_late
        searcher(proxy.url(index_name), timeout=2 if slow else 30).optimize()
    assert [row["docs.count"] for row in server.call("GET", f"/_cat/segments/{index_name}?format=json")] == ["5"]
