"""The same two documents as other engines export them."""

import json
from datetime import UTC, datetime

import pytest

from hybridsearcher.errors import InvalidInputError
from tests.files.reading import documents, layout_of, lines

FIELDS = {"a": {"text": "Pear jam", "year": 2020}, "b": {"text": "Tea", "year": 2021}}
VECTOR = [0.5] * 16


def each(record):
    return [record(key, dict(fields)) for key, fields in FIELDS.items()]


HITS = each(lambda key, fields: {"_index": "i", "_id": key, "_source": {**fields, "vector": VECTOR}})
POINTS = each(lambda key, fields: {"id": key, "payload": fields, "vector": VECTOR})
BULK = each(lambda key, fields: lines({"index": {"_index": "i", "_id": key}}, {**fields, "vector": VECTOR}))
SOLR = each(lambda key, fields: {"id": key, **fields, "vector": VECTOR})
DUMPS = {
    "reply.json": json.dumps({"took": 1, "hits": {"total": {"value": 2}, "hits": HITS}}, indent=1),
    "scroll.jsonl": lines(*({"_scroll_id": "x", "hits": {"hits": page}} for page in (HITS[:1], HITS[1:], []))),
    "bulk.json": "".join(BULK),
    "qdrant.jsonl": lines(*POINTS),
    "qdrant-reply.json": json.dumps({"result": {"points": POINTS, "next_page_offset": None}, "status": "ok"}),
    "qdrant-named.jsonl": lines(*({**point, "vector": {"": VECTOR}} for point in POINTS)),
    "weaviate.json": json.dumps({"objects": each(lambda key, f: {"id": key, "properties": f, "vector": VECTOR})}),
    "in-metadata.jsonl": lines(*each(lambda key, fields: {"id": key, "vector": VECTOR, "metadata": fields})),
    "solr.json": json.dumps({"responseHeader": {"status": 0}, "response": {"numFound": 2, "docs": SOLR}}),
}


@pytest.mark.parametrize("name", DUMPS)
def test_every_dump_gives_the_same_documents(tmp_path, name):
    layout = layout_of(tmp_path, name, DUMPS[name])
    assert layout.target.kinds == {"text": "text", "year": "int", "vector": "vector"}
    assert documents(layout) == SOLR


def test_chromas_columns_become_rows(tmp_path):
    columns = {"ids": ["a"], "embeddings": [[1, 0]], "metadatas": [{"n": 1}], "documents": ["Tea"], "uris": None}
    assert documents(layout_of(tmp_path, "a.json", json.dumps(columns))) == [
        {"id": "a", "text": "Tea", "metadata": {"n": 1}, "embedding": [1, 0]}
    ]


def test_named_vectors_and_clashing_keys_are_all_kept(tmp_path):
    vectors = {"image": VECTOR, "words": {"indices": [3], "values": [0.5]}}
    point = {"id": 1, "payload": {"id": "x", "text": "Tea", "image": "a.png"}, "vector": vectors}
    assert documents(layout_of(tmp_path, "a.jsonl", lines(point))) == [
        {"id": 1, "payload_id": "x", "text": "Tea", "image": "a.png", "vector_image": VECTOR, "words": {3: 0.5}}
    ]


def test_metadata_beside_text_stays_an_object(tmp_path):
    saved = {"id": None, "page_content": "Tea", "metadata": {"title": "Drinks"}}
    [document] = documents(layout_of(tmp_path, "a.jsonl", lines(saved)))
    assert document == {**saved, "id": document["id"]} and len(document["id"]) == 20


def test_mongodbs_extended_json(tmp_path):
    row = {"_id": {"$oid": "ab"}, "text": "t", "n": {"$numberLong": "7"}, "at": {"$date": {"$numberLong": "1000"}}}
    assert documents(layout_of(tmp_path, "a.jsonl", lines(row))) == [
        {"id": "ab", "text": "t", "n": 7, "at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)}
    ]


@pytest.mark.parametrize(("last", "cause"), [("delete", "expected an index"), ("index", "no document follows")])
def test_a_bulk_line_that_stores_nothing_is_refused(tmp_path, last, cause):
    with pytest.raises(InvalidInputError, match=f"line 3: {cause}"):
        layout_of(tmp_path, "a.jsonl", BULK[0] + lines({last: {"_id": "a"}}))
