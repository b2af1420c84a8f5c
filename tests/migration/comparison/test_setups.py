from dataclasses import replace

import pytest

from hybridsearcher import Dense, DenseField, F, Query, Schema, Text, TextField
from hybridsearcher.migration import compare

TEXT, DENSE, PRIVATE = Text("pear"), Dense([1, 0]), F("owner") == "hunter2"


def filled(index, body="pear jam", **more):
    index.create(Schema({**more, "title": TextField(), "body": TextField(), "owner": str, "vector": DenseField(2)}))
    index.upsert([{"id": "a", "body": body, "owner": "hunter2", "vector": [1, 0], **dict.fromkeys(more, "more")}])
    return index


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ({"where": PRIVATE}, {}, "The filter is set on the old side only."),
        ({"where": PRIVATE}, {"where": ~PRIVATE}, "The filter differs between the sides."),
        ({"where": PRIVATE}, {"where": {"owner": "hunter2"}}, None),
        ({"rerank": lambda text, hits: [1]}, {}, "The reranker is set on the old side only."),
        ({}, {"window": 100}, None),
        ({}, {"legs": [TEXT, DENSE]}, "The dense leg runs on the new side only."),
        ({"legs": [TEXT, DENSE]}, {}, "The dense leg runs on the old side only."),
        ({}, {"legs": [replace(TEXT, where=PRIVATE)]}, "The filter of the text leg is set on the new side only."),
        (
            {},
            {"legs": [Text("pear", ["body"])]},
            "The choice of fields of the text leg was the default and is ['body'].",
        ),
        ({"legs": [Text("pear", ("body",))]}, {"legs": [Text("pear", ["body"])]}, None),
        ({}, {"legs": [Text("pear", match="all")]}, "The match of the text leg was any and is all."),
    ],
)
def test_a_changed_setting_is_listed_without_any_filters_values(memory, old, new, difference):
    index, plain = filled(memory()), Query(legs=[TEXT])
    found = compare(index, index, [replace(plain, **old)], new_settings=lambda _: replace(plain, **new))
    assert found.differences == ([difference] if difference else [])
    assert "hunter2" not in found.to_html() + str(found.to_dict())


@pytest.mark.parametrize(("body", "altered"), [("pear jam", []), ("pear", ["a"])])
def test_text_is_compared_in_the_fields_that_both_sides_have(memory, body, altered):
    sides = filled(memory()), filled(memory(), body, summary=TextField())
    for found, lacking in ((compare(*sides, ["pear"]), "old"), (compare(*sides[::-1], ["pear"]), "new")):
        assert found.excerpts.altered == altered
        assert found.notes == ["The text differs between the sides for 1 of the documents in the hits."] * len(altered)
        assert found.differences == [f"The {lacking} index has no text field 'summary'."]
    assert found.excerpts.old == {"a": f"{body} · more"}
