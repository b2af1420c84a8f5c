"""An engine that turns requests away for their rate or their size."""

import pytest

from hybridsearcher import EngineUnavailableError, WriteError
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.errors import RequestTooLargeError
from hybridsearcher.searcher.running.deadline import MAX_RETRIES
from tests.core.scripted import Script

THROTTLED = EngineUnavailableError("over the rate", throttled=True)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("hybridsearcher.searcher.running.deadline._FIRST_PAUSE", 0.0002)


def documents(keys):
    return [{"id": key, "body": "text", "vec": [1, 0]} for key in keys]


@pytest.mark.parametrize("refusal", [THROTTLED, WriteReply(busy=["a"])], ids=["request", "document"])
def test_a_write_waits_a_throttle_out(connect, refusal):
    script = Script(first={"write": [refusal] * 4 * MAX_RETRIES})
    assert connect(script).upsert(documents("a")).written == 1
    assert script.times("write") == 4 * MAX_RETRIES + 1


def test_a_throttle_that_outlasts_the_deadline_is_named(connect):
    with pytest.raises(EngineUnavailableError, match="over the rate"):
        connect(
            Script(replies={"write": EngineUnavailableError("over the rate", throttled=True, retry_after=0.1)}),
            timeout=0.39,
        ).upsert(documents("a"))


def test_a_search_does_not_add_to_the_load(connect):
    script = Script(replies={"text": THROTTLED})
    with pytest.raises(EngineUnavailableError, match="over the rate"):
        connect(script).search("pear")
    assert script.times("text") == 1 + MAX_RETRIES


def test_a_batch_that_is_too_large_is_split_and_later_ones_are_smaller(connect):
    stored = []

    def write(batch):
        if len(batch) > 2 or any(document["id"] == "h" for document in batch):
            raise RequestTooLargeError("too large")
        stored.extend(document["id"] for document in batch)
        return WriteReply()

    script = Script(replies={"write": write})
    result = connect(script).upsert(documents("abcdefghijklmnopqrstuvwxyz"), on_error="collect")
    assert (result.written, result.rejected) == (25, {"h": "too large"})
    assert "".join(sorted(stored)) == "abcdefgijklmnopqrstuvwxyz"
    assert sum(request.name == "write" and len(request.argument) > 2 for request in script.sent) <= 3
    with pytest.raises(WriteError, match="too large"):
        connect(script).upsert(documents("h"))
