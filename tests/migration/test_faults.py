"""A move between real servers that is killed, throttled and restarted, while the SDK keeps writing to the source."""

import contextlib
import json
import subprocess
import sys

import pytest

from hybridsearcher import DeadlineError, EngineUnavailableError, HybridSearcher
from hybridsearcher.drivers.lucene.driver import LuceneDriver
from hybridsearcher.migration import Migration, reading
from tests.migration.production import products, sdk, source_of, stored, write
from tests.migration.test_production_move import COUNT, live_writes
from tests.reliability.proxy import FaultProxy

PARTS = [(0, 2), (1, 2)]

KILLED_PART = """
import os, signal, sys
from hybridsearcher import HybridSearcher
from hybridsearcher.drivers.lucene.driver import LuceneDriver
from hybridsearcher.migration import Migration, reading

LuceneDriver.batch_documents = reading.BATCH = 10
move = Migration(HybridSearcher(sys.argv[1]), HybridSearcher(sys.argv[2]))
move.copy(sys.argv[3], part=(0, 2), workers=3, progress=lambda *_: os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.fixture(autouse=True)
def tiny_batches(monkeypatch):
    monkeypatch.setattr(LuceneDriver, "batch_documents", 10)
    monkeypatch.setattr(reading, "BATCH", 10)


@contextlib.contextmanager
def moving(source, target, name):
    with (
        products(source, name, COUNT),
        HybridSearcher(source.url(name)) as old,
        HybridSearcher(target.url(name)) as new,
    ):
        try:
            yield Migration(old, new)
        finally:
            new.drop(missing_ok=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_part_and_a_throttled_target_lose_nothing(opensearch2, elasticsearch, index_name, tmp_path):
    checkpoint, throttled = tmp_path / "move.json", []
    with FaultProxy(elasticsearch) as proxy, moving(opensearch2, proxy.server, index_name) as move:
        urls = opensearch2.url(index_name), proxy.server.url(index_name)
        assert subprocess.run([sys.executable, "-c", KILLED_PART, *urls, checkpoint]).returncode < 0
        saved = json.loads((tmp_path / "move.json.part-0-of-2").read_text())
        assert 0 < saved["written"] < COUNT / 3
        with contextlib.closing(sdk(opensearch2)) as client:  # Some of these arrived without being acknowledged.
            write(client, index_name, {}, deleted=range(0, COUNT, 3))

        def throttle(done, total):
            if proxy.struck and len(throttled) < 3:
                throttled.append(proxy.spoil("429", times=2))

        with live_writes(opensearch2, index_name, "faults"):
            reports = [move.copy(checkpoint, part=part, workers=2, progress=throttle) for part in PARTS]
            proxy.heal()
            move.follow(checkpoint)
        assert reports[0].resumed and throttled
        assert move.follow(checkpoint).ok and all(move.audit(part=part).ok for part in PARTS)
        assert stored(elasticsearch, index_name) == stored(opensearch2, index_name)


@pytest.mark.long
@pytest.mark.parametrize("crashing", ["opensearch2", "elasticsearch"])
def test_a_crash_of_either_server_loses_nothing(crashing, private_server, request, index_name, tmp_path):
    servers = {
        name: private_server(name) if name == crashing else request.getfixturevalue(name)
        for name in ("opensearch2", "elasticsearch")
    }
    source, target, checkpoint = *servers.values(), tmp_path / "move.json"
    with moving(source, target, index_name) as move:
        with pytest.raises((EngineUnavailableError, DeadlineError)):
            move.copy(checkpoint, workers=2, progress=lambda done, _: done == 50 and servers[crashing].kill())
        servers[crashing].restart()
        servers[crashing].call("GET", f"/_cluster/health/{index_name}?wait_for_status=yellow&timeout=60s")
        with contextlib.closing(sdk(source)) as client:
            write(client, index_name, {number: source_of(number, 1) for number in range(0, 400, 7)}, range(1, 300, 7))
        assert move.copy(checkpoint, workers=2).resumed
        assert move.follow(checkpoint).ok and move.audit().ok
        assert stored(target, index_name) == stored(source, index_name)
