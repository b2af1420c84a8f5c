import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridsearcher.drivers.lucene.replies import parse

WORDS = st.sampled_from(["_index", "_source", "v", "docs", "hits", '{"_index":', "{", "]", "\\", "é", "\ud800"])
VALUES = st.recursive(
    WORDS | st.integers(0, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=8,
)
SOURCES = st.fixed_dictionaries({"other": VALUES}, optional={"v": VALUES, "meta": st.fixed_dictionaries({"v": VALUES})})


def reply_with(sources, kind):
    hits = [{"_index": "docs", "_id": str(number), "_source": source} for number, source in enumerate(sources)]
    return {"docs": hits} if kind == "get" else {"took": 1, "hits": {"hits": hits}, "pit_id": "p"}


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(SOURCES, max_size=4), st.sampled_from(["get", "search"]), st.sampled_from([compact, json.dumps]))
def test_any_reply_reads_as_plain_json_does(sources, kind, spell):
    reply = reply_with(sources, kind)
    for data in (spell(reply), spell(reply).encode()):
        assert json.loads(json.dumps(parse(data, ["v", "meta.v"]), default=np.ndarray.tolist)) == reply


@pytest.mark.parametrize("kind", ["get", "search"])
def test_only_the_named_lists_become_arrays(kind):
    source = {"v": [0.1], "meta": {"v": [0.1]}, "other": {"v": [0.1]}}
    reply = parse(compact(reply_with([source] * 3, kind)), ["v", "meta.v"])
    first = (reply["docs"] if kind == "get" else reply["hits"]["hits"])[0]["_source"]
    assert first["v"].dtype == first["meta"]["v"].dtype == np.float32
    assert first["other"] == {"v": [0.1]}


def test_a_reply_cut_off_anywhere_is_not_json():
    data = compact(reply_with([{"v": [1, 2]}] * 3, "search")).encode()
    assert [end for end in range(len(data)) if parse(data[:end], ["v"]) is not None] == []
