"""Whatever the order of mirrored writes, kills and reruns, a copy and a repair leave the two indexes equal."""

from random import Random

import pytest

from hybridsearcher import F, HybridSearcher
from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.migration import Migration, Mirror, reading
from tests.migration.samples import SCHEMA, contents, document, filled, second_handle

SIZE = 120


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(12))
def test_a_copy_under_mirrored_writes_and_kills_ends_equal(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(EmbeddedDriver, "batch_documents", 20)
    monkeypatch.setattr(reading, "BATCH", 20)
    random = Random(seed)
    old, new = filled(SIZE), HybridSearcher("memory://")
    new.create(SCHEMA)
    mirror = Mirror(old, second_handle(new), shadow=0, patience=60)
    where, transform = random.choice([None, F("team") == "red"]), random.choice([None, dict])
    kills = [random.randrange(1, 4) for _ in range(3)]

    def write_and_perhaps_die(done, total):
        for _ in range(3):
            run = range(start := random.randrange(SIZE + 10), start + random.choice([1, 2, 25]))
            if random.random() < 0.3:
                mirror.delete([document(number)["id"] for number in run])
            else:
                mirror.upsert(document(number, team=random.choice(["red", "blue"]), year=done) for number in run)
        if kills:
            kills[0] -= 1
            if not kills[0]:
                kills.pop(0)
                raise Killed

    while True:
        move = Migration(old, new, where=where, transform=transform)
        try:
            assert move.copy(tmp_path / "move.json", workers=1 + seed % 3, progress=write_and_perhaps_die).ok
            break
        except Killed:
            continue
    report = move.audit(repair=True)
    assert (report.ok, report.missing) == (True, [])
    assert contents(new, where) == contents(old, where)
