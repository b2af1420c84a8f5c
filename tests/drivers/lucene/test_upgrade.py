"""An index as release 0.3.0 made it. format_1.json has the mappings and sources that it wrote to each engine."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from hybridsearcher import F, HybridSearchError, Text, UnsupportedError
from tests.standins.fusion.proxy import Proxy

SAMPLES = json.loads(Path(__file__).with_name("format_1.json").read_text(encoding="utf-8"))
MOMENT = datetime(2024, 1, 1, 0, 0, 0, 5, tzinfo=UTC)
WRITTEN = [
    {"id": "a", "body": "The baker’s report.pdf", "code": "A-1", "spot": [1, 0], "at": MOMENT, "tags": []}
    | {"meta": {"team": "red", "a.b": 1}},
    {"id": "b", "body": "algodón 今天仓库盘点", "spot": [0, 1], "tags": ["x"]},
]


@pytest.fixture
def old(server, index_name):
    sample = SAMPLES[server.scheme]
    aliases = {f"{index_name}-hs-0123abcd": {"is_hidden": True}}
    server.call(
        "PUT", f"/{index_name}", {"settings": sample["settings"], "mappings": sample["mappings"], "aliases": aliases}
    )
    lines = [line for key, source in sample["documents"].items() for line in ({"index": {"_id": key}}, source)]
    assert not server.call("POST", f"/{index_name}/_bulk?refresh=true", lines)["errors"]
    yield server.url(index_name)
    server.call("DELETE", f"/{index_name}")


def found(docs, text, **options):
    return sorted(docs.search(legs=[Text(text, **options)]).ids)


def test_it_opens_whole_and_is_searched_and_written(old, searcher):
    docs = searcher(old)
    assert list(docs.scan()) == WRITTEN
    assert docs.count(F("at") == MOMENT) == 1
    docs.upsert([{"id": "c", "body": "plum jam", "spot": [1, 1]}])
    assert (found(docs, "algodón jam"), found(docs, "plum jam", match="phrase")) == (["b", "c"], ["c"])
    docs.update([{"id": "a", "at": None, "meta": {"n": 1}}])
    assert docs.get(["a"]) == [WRITTEN[0] | {"at": None, "meta": {"team": "red", "a.b": 1, "n": 1}}]
    assert docs.count(F("at") == MOMENT) == 0
    for call in (
        lambda: docs.analyze("a", field="body"),
        lambda: docs.count(F("meta.n") == 1),
        lambda: docs.add_fields({"n": int}),
    ):
        with pytest.raises(UnsupportedError, match="hybridsearcher upgrade"):
            call()


def test_an_upgrade_keeps_every_document_and_other_searchers_notice(old, searcher):
    docs, other = searcher(old), searcher(old)
    assert found(other, "algodon") == []
    assert (docs.upgrade(), docs.upgrade()) == (True, False)
    assert list(docs.scan()) == WRITTEN
    assert found(other, "algodon") == found(docs, "仓库") == ["b"]
    assert found(docs, "report") == found(docs, "A-1", fields=["code"]) == ["a"]
    assert docs.count((F("meta.team") == "red") & (F("meta.a.b") == 1)) == 1
    assert docs.describe().analyzers["code"] == "whitespace"


@pytest.mark.parametrize("step", [("_mapping", 1), ("_bulk", 1), ("_mapping", 2), ("_aliases", 1)], ids=str)
def test_an_upgrade_that_stops_leaves_the_index_whole_and_can_be_finished(server, old, searcher, index_name, step):
    endpoint, occurrence = step
    with Proxy(server) as proxy:
        proxy.reply_next(
            lambda request: request.endpoint == endpoint and len(proxy.seen(endpoint)) == occurrence,
            status=500,
            body={"error": "stopped"},
        )
        with pytest.raises(HybridSearchError, match="stopped"):
            searcher(proxy.url(index_name)).upgrade()
    docs = searcher(old)
    assert (list(docs.scan()), found(docs, "algodón")) == (WRITTEN, ["b"])
    docs.upsert([{"id": "c", "body": "algodón", "spot": [1, 1]}])
    docs.upgrade()
    assert found(searcher(old), "algodon") == ["b", "c"]


def test_an_upgrade_never_undoes_a_write(server, old, searcher, index_name):
    writer, changes = searcher(old), [{"id": "b", "body": "niños", "spot": [0, 1]}]
    writer.describe()

    def write_first(request):
        if request.endpoint == "_bulk" and changes:
            writer.upsert([changes.pop()])

    with Proxy(server) as proxy:
        proxy.answer = write_first
        searcher(proxy.url(index_name)).upgrade()
    assert (found(writer, "algodon"), found(writer, "ninos")) == ([], ["b"])
