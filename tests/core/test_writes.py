"""Batches, their order and their failures."""

import threading

import numpy as np
import pytest

from hybridsearcher import EngineUnavailableError, HybridSearcher, InvalidInputError, WriteError
from hybridsearcher.drivers.contract import WriteReply
from tests.core.scripted import Script


def documents(keys):
    return [{"id": key, "body": str(place), "vec": [1, 0]} for place, key in enumerate(keys)]


def batches(script):
    return [[doc["id"] for doc in request.argument] for request in script.sent if request.name == "write"]


def test_raising_stops_at_the_misfit_and_keeps_what_came_before(connect):
    script, given = Script(), documents("abcdefgh")
    given[4]["vec"] = [1]
    with pytest.raises(WriteError, match=r"'e'.*1 dimensions") as raised:
        connect(script).upsert(given)
    assert isinstance(raised.value, InvalidInputError)
    assert (raised.value.written, list(raised.value.rejected)) == (4, ["e"])
    assert sorted(batches(script)) == [["a", "b", "c"], ["d"]]


def test_collecting_goes_on_and_names_a_document_without_an_id_by_place(connect):
    script = Script(replies={"write": lambda docs: WriteReply({d["id"]: "no" for d in docs if d["id"] == "b"})})
    result = connect(script).upsert([*documents("abc"), {"body": "x"}, "text", *documents("d")], on_error="collect")
    assert (result.written, sorted(result.rejected), result.ok) == (3, ["#4", "#5", "b"], False)


def test_only_busy_documents_are_sent_again(connect):
    script = Script(first={"write": [WriteReply(busy=["b", "c"]), WriteReply(busy=["c"])]})
    assert connect(script).upsert(documents("abc")).written == 3
    assert batches(script) == [["a", "b", "c"], ["b", "c"], ["c"]]


def test_an_engine_that_stays_busy_is_an_error(connect):
    with pytest.raises(EngineUnavailableError, match=r"overloaded.*queue is full"):
        script = Script(replies={"write": WriteReply(busy=["a"], busy_reason="queue is full")})
        connect(script, timeout=0.3).upsert(documents("a"))


def test_progress_follows_acknowledgements_in_order(connect):
    script, reports = Script(), []
    connect(script).upsert(documents("abcdefgh"), progress=lambda done, result: reports.append((done, result.written)))
    assert reports == [(3, 3), (6, 6), (8, 8)]


def test_batches_overlap_in_time_only_when_they_share_no_id():
    second_started, stored = threading.Event(), {}

    def write(docs):
        if docs[0]["id"] == "a":
            # Distinct batches meet here. A later version of "c" must not, or it would be overwritten below.
            stored["overlapped"] = second_started.wait(wait)
        second_started.set()
        stored.update({doc["id"]: doc["body"] for doc in docs})
        return WriteReply()

    for keys, wait, expected in [("abcdef", 30, (True, "2")), ("abccde", 0.1, (False, "3"))]:  # noqa: B007
        second_started.clear()
        with HybridSearcher("scripted://host/docs", client=Script(replies={"write": write})) as docs:
            docs.upsert(documents(keys))
        assert (stored["overlapped"], stored["c"]) == expected


def test_a_stream_that_reuses_its_buffers_is_stored_as_it_was_yielded(connect):
    def stream():
        document = {"vec": np.zeros(2, np.float32)}
        for number in (1, 2):
            document["id"], document["vec"][0] = str(number), number
            yield document

    script = Script()
    connect(script).upsert(stream())
    assert [(doc["id"], doc["vec"][0]) for doc in script.sent[-1].argument] == [("1", 1), ("2", 2)]


def test_only_missing_vectors_are_embedded_and_the_input_is_untouched(connect):
    class Lengths:
        embed_query = None

        def embed_documents(self, texts):
            return [[len(text), 1] for text in texts]

    script, given = Script(), [{"id": "a", "body": "four"}, {"id": "b", "vec": [9, 9]}, {"id": "c", "body": "xy"}]
    connect(script, embedder=Lengths()).upsert(given)
    assert [doc["vec"].tolist() for doc in script.sent[-1].argument] == [[4, 1], [9, 9], [2, 1]]
    assert "vec" not in given[0]


def test_a_vector_that_cannot_be_stored_refuses_only_its_document(connect):
    class Lengths:
        embed_query = None

        def embed_documents(self, texts):
            return [[len(text) - 2, 0] for text in texts]

    script, given = Script(), [{"id": "a", "body": "x"}, {"id": "b", "body": "no"}, {"id": "c", "body": "y"}]
    docs = connect(script, embedder=Lengths())
    result = docs.upsert(given, on_error="collect")
    assert (result.written, list(result.rejected), batches(script)) == (2, ["b"], [["a", "c"]])
    with pytest.raises(WriteError, match=r"'b'.*all zeros"):
        docs.upsert(given)
