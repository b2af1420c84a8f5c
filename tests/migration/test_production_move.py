"""A whole move of an index that the vendor's SDK made, with the command line alone."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from hybridsearcher import HybridSearcher
from hybridsearcher.cli import main
from tests.migration.production import answers, products, sdk, source_of, stored, write

COUNT = 300
NEAR = [0.3, -0.2, 0.9, 0.1]
LOG = [
    {"query": {"bool": {"must": {"match": {"body": "oak"}}, "filter": {"term": {"tenant": "bolt"}}}}, "size": 100},
    {
        "routing": "acme",
        "body": {"query": {"bool": {"filter": [{"term": {"tenant": "acme"}}, {"terms": {"sizes": [3]}}]}}, "size": 100},
    },
    {"query": {"knn": {"embedding": {"vector": NEAR, "k": 10}}}},
    {"size": 0, "aggs": {"tenants": {"terms": {"field": "tenant"}}}},
    {"query": {"geo_distance": {"distance": "200km", "place": {"lat": 50, "lon": 5}}}, "sort": ["title.raw"]},
]


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--json"]) == status, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in LOG))
    return tmp_path / "log.jsonl"


@contextlib.contextmanager
def live_writes(server, index, seed):
    """Inserts, updates and deletes through the SDK, for as long as the block runs."""
    stop, random = threading.Event(), Random(seed)

    def keep_writing():
        rounds = 0
        with contextlib.closing(sdk(server)) as client:
            while not stop.wait(0.03):
                rounds += 1
                deleted, *written = random.sample(range(COUNT + 50), 4)
                write(client, index, {number: source_of(number, f"{seed}{rounds}") for number in written}, [deleted])
        return rounds

    with ThreadPoolExecutor(1) as threads:
        writing = threads.submit(keep_writing)
        try:
            yield
        finally:
            stop.set()
        assert writing.result() > 1


def test_there_and_back_under_live_writes(opensearch2, elasticsearch, index_name, command, tmp_path, log):
    back = f"{index_name}_back"
    with products(opensearch2, index_name, COUNT), contextlib.ExitStack() as stack:
        stack.callback(elasticsearch.request, "DELETE", f"/{index_name}")
        stack.callback(opensearch2.request, "DELETE", f"/{back}")
        for old, new, name in ((opensearch2, elasticsearch, index_name), (elasticsearch, opensearch2, back)):
            ends, checkpoint = (old.url(index_name), new.url(name)), tmp_path / f"{name}.json"
            with live_writes(old, index_name, name):
                command("copy", *ends, "--checkpoint", checkpoint, "--workers", 2)
                command("copy", *ends, "--checkpoint", checkpoint, "--follow")
            command("copy", *ends, "--checkpoint", checkpoint, "--follow")
            assert command("copy", *ends, "--audit")["ok"]
            assert stored(new, name) == stored(old, index_name)
            expected = answers(old, index_name)
            assert answers(new, name) == expected and all(expected.values())
            report = command("compare", *ends, log)
            assert not report["unexpressed"]


@pytest.mark.parametrize("target", ["{}/embedded", "milvus+lite://{}/lite/products"])
def test_to_another_engine_with_no_schema_edited(opensearch2, index_name, command, tmp_path, log, target):
    with products(opensearch2, index_name, COUNT):
        ends = opensearch2.url(index_name), target.format(tmp_path)
        assert command("copy", *ends)["written"] == COUNT
        assert command("copy", *ends, "--audit")["ok"]
        report = command("compare", *ends, log, "--max-skipped", 0.4)
        assert report["unexpressed"] == {"geo_distance": 1, "the routing parameter": 1}
        assert report["counts"] == {"queries": 1, "totals_changed": 0, "facets_changed": 0}
        chunks = ends[1] + "_chunks"
        written = command("copy", ends[0], chunks, "--chunks", "chunks")["written"]
        with HybridSearcher(chunks) as docs:
            assert written == docs.count() == sum(len(source_of(number)["chunks"]) for number in range(COUNT))
