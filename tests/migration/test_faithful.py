"""Faithful copies between real OpenSearch and Elasticsearch servers."""

import asyncio
import contextlib
import uuid
from copy import deepcopy

import pytest

from hybridsearcher import AsyncHybridSearcher, F, HybridSearcher, InvalidInputError, Schema, TextField
from hybridsearcher.migration import Migration, Mirror, compare
from tests.migration.production import DEFINITION, TENANTS, VECTOR, answers, products, sdk, source_of, stored, write

COUNT = 120


@pytest.fixture
def at():
    """`at(server)` gives a searcher of a new name, whose index is dropped afterwards. `.name` is that name."""
    with contextlib.ExitStack() as stack:

        def at(server, name=None, **options):
            if name is None:
                name = f"test_{uuid.uuid4().hex[:16]}"
                stack.callback(server.request, "DELETE", f"/{name}")
            docs = stack.enter_context(HybridSearcher(server.url(name), **options))
            docs.name = name
            return docs

        yield at


@pytest.fixture
def old(opensearch2, index_name, at):
    with products(opensearch2, index_name, COUNT) as alias:
        yield at(opensearch2, alias)


def has_synonyms(server):
    return server.request("POST", "/_analyze", {"analyzer": "english", "text": "a"})[0] == 200


def test_the_applications_requests_find_the_same_on_the_target(old, opensearch2, elasticsearch, at):
    move = Migration(old, new := at(elasticsearch))
    checked = move.preflight()
    assert not checked.blockers and not new.exists()
    assert any("aliases" in loss and old.name in loss for loss in checked.losses)
    assert any("furniture" in loss for loss in checked.losses) != has_synonyms(elasticsearch)
    assert move.copy().written == COUNT
    assert stored(elasticsearch, new.name) == stored(opensearch2, old.name)
    expected = answers(opensearch2, old.name)
    assert answers(elasticsearch, new.name) == expected and all(0 < len(ids) < COUNT for ids in expected.values())
    [made] = elasticsearch.call("GET", f"/{new.name}").values()
    assert "_hs" not in str(made) and not made["aliases"]
    assert (made["settings"]["index"]["number_of_shards"], made["settings"]["index"]["max_result_window"]) == (
        "3",
        "20000",
    )
    vector = made["mappings"]["properties"]["chunks"]["properties"]["vector"]
    assert (vector["type"], vector["similarity"], vector["index_options"]["m"]) == ("dense_vector", "cosine", 24)
    assert move.audit().ok


def test_between_versions_of_one_engine_the_synonyms_come_along(old, opensearch2, opensearch3, at):
    report = Migration(old, new := at(opensearch3)).copy()
    assert [loss for loss in report.losses if "aliases" not in loss] == []
    couches = {"query": {"match": {"title": "couch"}}, "size": 0}
    totals = [
        s.call("POST", f"/{d.name}/_search", couches)["hits"]["total"]
        for s, d in ((opensearch2, old), (opensearch3, new))
    ]
    assert totals[0] == totals[1]


def test_follow_and_audit_see_every_kind_of_change(old, opensearch2, elasticsearch, at, tmp_path):
    move, checkpoint = Migration(old, new := at(elasticsearch)), tmp_path / "move.json"
    move.copy(checkpoint)
    assert move.follow(checkpoint).written == 0
    with contextlib.closing(sdk(opensearch2)) as client:
        rerouted = {number: source_of(number) | {"tenant": f"new{number}"} for number in range(10, 16)}
        write(client, old.name, {1: source_of(1, 1), 500: source_of(500), **rerouted}, deleted=[2, *rerouted])
    opensearch2.call("POST", f"/{old.name}/_refresh")
    assert not move.audit().ok
    report = move.follow(checkpoint)
    assert (report.written, report.deleted) == (8, 1)
    assert stored(elasticsearch, new.name) == stored(opensearch2, old.name)
    elasticsearch.call("PUT", f"/{new.name}/_doc/p0?routing=acme&refresh=true", source_of(0) | {"sizes": [99]})
    assert move.audit().details == {"p0": "Differs in 'sizes'."}
    move.audit(repair=True)
    assert move.audit().ok and stored(elasticsearch, new.name) == stored(opensearch2, old.name)


def test_a_filter_parts_and_the_way_back(old, opensearch2, elasticsearch, at):
    move = Migration(old, new := at(elasticsearch), where=F("tenant") == "bolt")
    assert sum(move.copy(part=(number, 2)).written for number in range(2)) == COUNT // 5
    assert stored(elasticsearch, new.name) == [row for row in stored(opensearch2, old.name) if row[1] == "bolt"]
    assert move.audit().ok
    elasticsearch.call("PUT", f"/{new.name}/_doc/p901?routing=bolt&refresh=true", source_of(901))
    move.reverse().audit(repair=True)
    assert ("p901", "bolt", source_of(901)) in (rows := stored(opensearch2, old.name)) and len(rows) == COUNT + 1


def test_the_source_arrives_as_the_same_text(opensearch2, elasticsearch, at):
    old, new = at(elasticsearch), at(opensearch2)
    text = b'{"z": 1.10,\n "id": "mine", "big": 123456789012345678901234567890, "a.b": "12"}'
    elasticsearch.call("PUT", f"/{old.name}", {"mappings": {"dynamic": False}})

    def exchange(server, method, path, body=None):
        with contextlib.closing(server.connect()) as connection:
            connection.request(method, path, body, {"content-type": "application/json"})
            return connection.getresponse().read()

    exchange(elasticsearch, "PUT", f"/{old.name}/_doc/a?refresh=true", text)
    move = Migration(old, new)
    assert move.copy().written == 1 and move.audit().ok
    assert exchange(opensearch2, "GET", f"/{new.name}/_source/a") == text.replace(b"\n", b" ")
    exchange(elasticsearch, "PUT", f"/{old.name}/_doc/b?refresh=true", b'{"half": "\\ud800"}')
    move.audit(repair=True)
    assert move.audit().ok and stored(opensearch2, new.name) == stored(elasticsearch, old.name)


def test_what_the_target_cannot_take_is_a_listed_loss(opensearch2, elasticsearch, at):
    old, new = at(elasticsearch), at(opensearch2)
    properties = {
        "bytes": {"type": "dense_vector", "dims": 2, "element_type": "byte", "similarity": "l2_norm"},
        "terms": {"type": "sparse_vector"},
        "labels": {"type": "flattened"},
        "count": {"type": "long", "time_series_metric": "gauge"},
        "lazy": {"type": "dense_vector"},
    }
    mappings = {"properties": properties, "runtime": {"day": {"type": "keyword"}}}
    elasticsearch.call(
        "PUT", f"/{old.name}", {"mappings": mappings, "settings": {"index.translog.durability": "async"}}
    )
    document = {"bytes": [1, -2], "terms": {"pear": 1.5}, "labels": {"a": "b"}, "count": 3}
    elasticsearch.call("PUT", f"/{old.name}/_doc/a?refresh=true", document)
    report = Migration(old, new).copy()
    assert report.written == 1 and len(report.losses) == 4
    for name in ("time_series_metric", "'lazy'", "runtime", "translog"):
        assert any(name in loss for loss in report.losses)
    [made] = opensearch2.call("GET", f"/{new.name}/_mapping").values()
    types = {name: entry["type"] for name, entry in made["mappings"]["properties"].items()}
    assert types == {
        "bytes": "knn_vector",
        "terms": "rank_features",
        "labels": "flat_object",
        "count": "long",
        "lazy": "object",
    }


def test_through_the_callers_clients(old, opensearch2, elasticsearch, at):
    with contextlib.closing(sdk(opensearch2)) as reading, contextlib.closing(sdk(elasticsearch)) as writing:
        new = at(elasticsearch, client=writing)
        move = Migration(at(opensearch2, old.name, client=reading), new)
        assert move.copy().written == COUNT and move.audit().ok
    assert stored(elasticsearch, new.name) == stored(opensearch2, old.name)


def test_it_is_only_the_default(opensearch2, elasticsearch, at):
    old, new = at(opensearch2), at(elasticsearch)
    opensearch2.call("PUT", f"/{old.name}/_doc/a?refresh=true", {"body": "pear"})
    with pytest.raises(InvalidInputError, match=r"cannot be faithful.*schema"):
        Migration(old, new, schema=Schema({"body": TextField()}), faithful=True).preflight()
    Migration(old, new, faithful=False).copy()
    assert "_hs_id" in str(elasticsearch.call("GET", f"/{new.name}/_mapping"))
    assert Migration(old, new).audit().ok


def test_a_field_that_the_source_gains_is_mapped_alike(old, opensearch2, elasticsearch, at, tmp_path):
    move = Migration(old, new := at(elasticsearch))
    move.copy(tmp_path / "move.json")
    gained = {"depot": {"type": "geo_point"}, "chunks": {"type": "nested", "properties": {"tag": {"type": "keyword"}}}}
    opensearch2.call("PUT", f"/{old.name}/_mapping", {"properties": gained})
    assert ["no mapping" in note for note in move.audit().notes] == [True, True]
    document = source_of(0) | {"depot": {"lat": 1, "lon": 2}, "chunks": [{"tag": "A-1"}]}
    opensearch2.call("PUT", f"/{old.name}/_doc/p0?routing=acme", document)
    assert move.follow(tmp_path / "move.json").notes == []
    near = {"geo_distance": {"distance": "1km", "depot": document["depot"]}}
    tagged = {"nested": {"path": "chunks", "query": {"term": {"chunks.tag": "A-1"}}}}
    assert (
        elasticsearch.call("POST", f"/{new.name}/_count", {"query": {"bool": {"must": [near, tagged]}}})["count"] == 1
    )


def test_an_existing_targets_other_analyser_and_metric_are_losses(old, opensearch2, at):
    definition, new = deepcopy(DEFINITION), at(opensearch2)
    definition["settings"]["analysis"]["analyzer"]["shop"]["filter"] = ["lowercase"]
    definition["mappings"]["properties"]["embedding"] = VECTOR | {"method": VECTOR["method"] | {"space_type": "l2"}}
    opensearch2.call("PUT", f"/{new.name}", definition)
    metric, analyser = (loss for loss in Migration(old, new).preflight().losses if "aliases" not in loss)
    assert "'embedding'" in metric and "l2" in metric and "'title'" in analyser and "synonym" in analyser


@pytest.mark.parametrize("part", [None, (0, 2)])
def test_a_document_that_the_target_holds_under_two_routings_is_found(old, elasticsearch, at, part):
    move = Migration(old, new := at(elasticsearch))
    move.copy()
    before = stored(elasticsearch, new.name)
    for number in range(10):  # With one of these on another shard, whichever the read by id prefers.
        for tenant in sorted(TENANTS, key=source_of(number)["tenant"].__eq__):
            elasticsearch.call("PUT", f"/{new.name}/_doc/p{number}?routing={tenant}", source_of(number))
    assert len(stored(elasticsearch, new.name)) > COUNT
    for each in [None] if part is None else [part, (1, 2)]:
        assert move.audit(repair=True, part=each).different
    assert stored(elasticsearch, new.name) == before


def test_an_index_behind_the_sources_alias_is_no_target(opensearch2, at, index_name):
    members = at(opensearch2), at(opensearch2)
    for member in members:
        opensearch2.call("PUT", f"/{member.name}", {"aliases": {index_name: {}}})
        opensearch2.call("PUT", f"/{member.name}/_doc/{member.name}?refresh=true", {"body": "pear"})
    alias = at(opensearch2, index_name)
    for attempt in (
        lambda: Migration(alias, members[0]).copy(merge=True),
        lambda: Migration(members[0], alias, faithful=False).audit(repair=True),
        lambda: Mirror(alias, members[0]),
    ):
        with pytest.raises(InvalidInputError, match="same index"):
            attempt()
    assert alias.count() == 2


def test_requests_that_only_count_are_held_to_their_counts(old, elasticsearch, at):
    Migration(old, new := at(elasticsearch)).copy()
    Migration(old, other := HybridSearcher("memory://")).copy()
    fields = {"zone": "tenant", "a": "sizes"}
    facets = {"size": 0, "aggs": {name: {"terms": {"field": field, "size": 50}} for name, field in fields.items()}}
    log = [{"query": {"term": {"tenant": "bolt"}}}, facets, facets | {"aggs": dict(reversed(facets["aggs"].items()))}]
    for side in (new, other):
        result = compare(old, side, log)
        assert (result.status, result.overlap, result.counts["facets_changed"]) == ("passed", 1, 0)
    mean = {"size": 0, "aggs": {"mean": {"avg": {"field": "sizes"}}}}
    assert any("not compared" in note for note in compare(old, new, [mean]).run_notes)
    other.delete(where=F("tenant") == "bolt")
    result = compare(old, other, [log[0], {"query": {"term": {"tenant": "acme"}}, "size": 100}])
    assert result.status == "failed" and "went from 24 to 0" in result.to_html()


@pytest.mark.parametrize("where", [None, F("tenant") == "bolt"])
def test_a_mirror_writes_what_the_copy_would(old, opensearch2, elasticsearch, at, where):
    move = Migration(old, new := at(elasticsearch), where=where)
    with move.mirror(patience=60) as docs:
        docs.update([{"id": "p1", "body": "before the copy"}, {"id": "p2", "body": "of another tenant"}])

    async def write_async():
        async with (
            AsyncHybridSearcher(opensearch2.url(old.name)) as one,
            AsyncHybridSearcher(elasticsearch.url(new.name)) as other,
            move.async_mirror(one, other, patience=60) as docs,
        ):
            await docs.update([{"id": "p6", "body": "by the async mirror"}])

    asyncio.run(write_async())
    rows = stored(elasticsearch, new.name)
    assert len(rows) == (3 if where is None else 2) and all(row in stored(opensearch2, old.name) for row in rows)
    assert move.copy().ok
    with move.reverse().mirror(patience=60) as docs:
        docs.update([{"id": "p11", "body": "after the cut-over"}])
        docs.delete(["p16"])
    assert move.audit().ok and old.get(["p11"])[0]["body"] == "after the cut-over"


def test_a_repair_keeps_a_field_that_the_sources_mapping_never_had(old):
    Migration(old, new := HybridSearcher("memory://")).copy()
    new.add_fields({"note": str})
    new.update([{"id": "p1", "note": "the target's own", "body": "wrong"}])
    report = Migration(old, new).audit(repair=True)
    assert (report.ok, report.repaired, list(report.uncompared)) == (False, 1, ["note"])
    assert new.get(["p1"])[0]["note"] == "the target's own"


def test_a_field_that_the_application_adds_after_the_cut_over_goes_back(old, opensearch2, elasticsearch, at):
    (move := Migration(old, new := at(elasticsearch))).copy()
    elasticsearch.call("PUT", f"/{new.name}/_doc/p0?routing=acme&refresh=true", source_of(0) | {"late": "field"})
    assert Migration(old, at(elasticsearch, new.name)).reverse().audit(repair=True).ok
    assert stored(opensearch2, old.name) == stored(elasticsearch, new.name) and move.audit().ok
