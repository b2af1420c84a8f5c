import json
from pathlib import Path

import numpy as np
import pytest

from hybridsearcher import DenseField, F, HybridSearcher, InvalidInputError, Schema, SparseField
from hybridsearcher.documents import value_at
from hybridsearcher.migration import Migration
from hybridsearcher.schema import OpaqueField
from tests.migration.samples import SCHEMA, before, contents, document, filled, second_handle

RED = F("team") == "red"


def copied(count, **options):
    old, new = filled(count), HybridSearcher("memory://")
    move = Migration(old, new, **options)
    assert move.copy().ok
    return old, new, move


def test_faults_are_found_in_both_directions_and_repaired():
    old, new, move = copied(1200)
    new.delete(["d00005", "d01100"])
    new.upsert([document(5000), document(9, year=1)])
    report = move.audit()
    assert (report.missing, report.extra, report.different) == (["d00005", "d01100"], ["d05000"], ["d00009"])
    assert (report.ok, report.checked, report.details) == (False, 1200, {"d00009": "Differs in 'year'."})
    assert json.loads(json.dumps(report.to_dict()))["remaining"] == 4
    assert new.count() == 1199
    repaired = move.audit(repair=True)
    assert (repaired.ok, repaired.repaired) == (True, 4)
    assert contents(new) == contents(old)


@pytest.mark.parametrize(
    "change",
    [
        {"body": "note 1 about jam "},
        {"year": None},
        {"seen": document(2)["seen"]},
        {"embedding": [value * 1.0001 for value in document(1)["embedding"]]},
        {"embedding": document(2)["embedding"]},
        {"meta": {"shelf": "s1"}},
        {"meta": {"shelf": "s1", "free": [1, {"on": 1}]}},
        {"meta": {"shelf": "s1", "free": [{"on": True}, 1]}},
        {"meta": {**document(1)["meta"], "more": 0}},
    ],
)
def test_the_smallest_difference_counts(change):
    old, new = filled(2), filled(1)
    new.upsert([document(1, **change)])
    assert Migration(old, new).audit().different == ["d00001"]


def test_a_missing_field_equals_none():
    new = filled(0)
    new.upsert([{name: value for name, value in document(0).items() if value is not None}])
    assert Migration(filled(1), new).audit().ok


def test_vectors_travel_as_arrays_but_a_transform_is_given_lists():
    seen = set()
    old, new = filled(30), filled(0)
    move = Migration(old, new, transform=lambda doc: seen.update(map(type, doc.values())) or doc)
    assert move.copy().ok and move.audit().ok
    assert list in seen and np.ndarray not in seen


@pytest.mark.parametrize(
    ("target", "rename"),
    [
        ({"meta": dict}, {}),
        ({"meta": {"vec": OpaqueField()}}, {}),
        ({"meta": dict, "x": dict}, {"meta.vec": "x.old"}),
    ],
)
def test_a_vector_can_become_plain_data(target, rename):
    old, new = filled(0, schema=Schema({"meta": {"vec": DenseField(2)}})), filled(0, schema=Schema(target))
    old.upsert([{"id": "a", "meta": {"vec": [1, 0.5]}}])
    move = Migration(old, new, rename=rename)
    assert move.copy().written == 1 and move.audit().ok
    assert value_at(new.get(["a"])[0], rename.get("meta.vec", "meta.vec")) == [1, 0.5]


def test_unit_vectors_and_short_sparse_weights_pass_but_are_reported():
    schema = Schema({"cosine": DenseField(2), "l2": DenseField(2, metric="l2"), "terms": SparseField()})
    old, new = filled(0, schema=schema), filled(0, schema=schema)
    exact = {"cosine": [3, 4], "l2": [3, 4], "terms": {1: 1.3}}
    changes = [
        {"cosine": [0.6, 0.8]},
        {"terms": {1: 1.296875}},
        {"l2": [0.6, 0.8]},
        {"cosine": [0.8, 0.6]},
        {"cosine": [6, 8]},
        {"terms": {1: 1.299}},
    ]
    old.upsert({"id": str(number), **exact} for number in range(len(changes)))
    new.upsert({"id": str(number), **exact, **change} for number, change in enumerate(changes))
    report = Migration(old, new).audit()
    assert (report.different, report.approximate) == (["2", "3", "4", "5"], {"cosine": 1, "terms": 1})
    assert len(report.notes) == 2


def test_a_document_that_also_differs_is_counted_as_approximate_once():
    old, new = filled(0), filled(0)
    old.upsert([document(1, embedding=[3, 4, 0, 0])])
    new.upsert([document(1, embedding=[0.6, 0.8, 0, 0], year=1)])
    report = Migration(old, new).audit()
    assert (report.different, report.approximate) == (["d00001"], {"embedding": 1})


def test_a_transform_may_give_arrays_and_doubles():
    _, _, move = copied(5, transform=lambda doc: {**doc, "embedding": np.array(doc["embedding"]) / 3})
    report = move.audit()
    assert (report.ok, report.approximate) == (True, {})


@pytest.mark.parametrize("transform", [None, dict])
def test_a_sample_compares_some_contents_and_all_ids(transform):
    _, new, move = copied(600, transform=transform)
    new.upsert(document(number, year=1) for number in range(601))
    new.delete(["d00007"])
    report = move.audit(sample=50)
    assert (report.checked, report.missing, report.extra) == (50, ["d00007"], ["d00600"])
    assert len(report.different) in (49, 50)
    for sample in (0, 0.1, True):
        with pytest.raises(InvalidInputError, match="number of documents"):
            move.audit(sample=sample)


def test_lists_are_capped_and_counts_are_not():
    report = Migration(filled(1500), filled(0)).audit(repair=True)
    assert (len(report.missing), report.counts["missing"], report.repaired) == (1000, 1500, 1500)


def test_a_write_between_the_two_reads_is_not_reported():
    old, new, move = copied(4)
    rival = second_handle(new)

    def mirrored_writes():
        for side in (old, rival):
            side.upsert([document(1, year=1), document(9)])
            side.delete(["d00002"])

    before(new, "get", mirrored_writes)
    assert move.audit().ok
    assert contents(new)["d00001"]["year"] == 1


@pytest.mark.parametrize("race", ["update", "delete", "insert"])
def test_a_repair_that_overwrites_a_newer_write_corrects_itself(race):
    old, new, move = copied(3)
    rival = second_handle(new)
    new.upsert([document(9) if race == "insert" else document(1, year=1)])

    def mirrored_write():
        for side in (old, rival):
            if race == "delete":
                side.delete(["d00001"])
            else:
                side.upsert([document(9 if race == "insert" else 1, body="newest")])

    before(new, "delete" if race == "insert" else "upsert", mirrored_write)
    assert move.audit(repair=True).ok
    assert contents(new) == contents(old)


def test_a_repair_that_does_not_hold_is_not_called_done():
    _, new, move = copied(3)
    new.upsert([document(9)])
    new.delete = lambda ids: None
    report = move.audit(repair=True)
    assert (report.ok, report.repaired) == (False, 0)


@pytest.mark.parametrize(
    ("options", "team", "prefix"),
    [
        ({}, "team", ""),
        ({"rename": {"team": "meta.group"}}, "meta.group", ""),
        ({"transform": lambda doc: {**doc, "id": f"x{doc['id']}"}}, "team", "x"),
    ],
)
@pytest.mark.parametrize("through", ["where", "scoped"])
def test_repair_stays_within_where(options, team, prefix, through):
    old, new, _ = copied(8, **options)
    blue = contents(new, F(team) == "blue")
    old.delete(["d00000", "d00001"])
    old.upsert([document(2, team="blue"), document(3, year=1), document(4, year=1), document(11)])
    move = (
        Migration(old, new, where=RED, **options) if through == "where" else Migration(old.scoped(RED), new, **options)
    )
    report = move.audit(repair=True)
    assert (report.ok, report.missing, report.different) == (True, [], [f"{prefix}d00004"])
    assert report.extra == [f"{prefix}d00000", f"{prefix}d00002"]
    assert contents(new, F(team) == "blue") == blue


def test_nothing_is_deleted_when_the_transform_changes_the_filtered_field():
    def swap(doc):
        return {**doc, "team": {"red": "blue", "blue": "red"}[doc["team"]]}

    old, new, _ = copied(6, transform=swap)
    old.delete(["d00000", "d00001"])
    report = Migration(old, new, transform=swap, where=RED).audit(repair=True)
    assert (report.ok, new.count()) == (False, 6)
    assert "target_where" in report.notes[0]
    report = Migration(old, new, transform=swap, where=RED, target_where=F("team") == "blue").audit(repair=True)
    assert (report.ok, report.extra, new.count()) == (True, ["d00000"], 5)


def test_a_document_that_the_transform_carries_into_the_filter_is_not_extra():
    def all_red(doc):
        return {**doc, "team": "red"}

    old, new, _ = copied(4, transform=all_red)
    assert Migration(old, new, transform=all_red, where=RED).audit(repair=True).ok
    assert new.count() == 4


def test_nothing_is_deleted_when_the_filtered_field_is_dropped():
    old, new, _ = copied(4, rename={"team": None})
    assert not Migration(old, new, rename={"team": None}, where=RED).audit(repair=True).ok
    assert new.count() == 4


def test_repair_keeps_merged_data_and_does_not_empty_a_target_by_default():
    new = filled(0)
    new.upsert([document(99)])
    merged = Migration(filled(3), new)
    merged.copy(merge=True)
    unrelated = filled(0)
    unrelated.upsert([document(50)])
    for move in (merged, Migration(filled(0), new), Migration(filled(0), new, where=RED), Migration(unrelated, new)):
        report = move.audit(repair=True)
        assert (report.ok, len(new.get(["d00000", "d00099"]))) == (False, 2)
        assert "delete_extra" in report.notes[0]
    assert merged.audit(repair=True, delete_extra=True).ok
    assert new.count() == 3


def test_a_repair_that_knows_nothing_of_the_copy_saves_what_it_deletes():
    old, new = filled(3), filled(0)
    new.upsert([document(99)])
    Migration(old, new).copy(merge=True)
    report = Migration(old, new).audit(repair=True)
    [saved] = map(json.loads, Path(report.deleted_file).read_text().splitlines())
    assert (new.count(), saved) == (3, document(99, seen=document(99)["seen"].isoformat()))
    _, new, move = copied(3)
    new.upsert([document(99)])
    assert (move.audit(repair=True).deleted_file, new.count()) == (None, 3)


@pytest.mark.parametrize("transform", [None, dict, lambda doc: {**doc, "id": f"x{doc['id']}"}])
def test_a_filter_does_not_make_an_unrelated_index_ours(transform):
    unrelated = filled(0)
    unrelated.upsert(map(document, range(100, 110)))
    report = Migration(filled(4), unrelated, where=RED, transform=transform).audit(repair=True)
    assert (report.ok, report.counts["extra"], unrelated.count()) == (False, 5, 12)


def test_a_tenant_that_is_gone_from_the_source_is_removed_from_a_related_target():
    old, new, _ = copied(6)
    old.delete(where=RED)
    assert Migration(old, new, where=RED).audit(repair=True).ok
    assert contents(new) == contents(old)


@pytest.mark.parametrize(("others", "kept"), [([101], False), ([100, 101], True)])
def test_after_a_merge_only_a_part_without_other_data_is_ours(others, kept):
    new = filled(0)
    new.upsert(map(document, [*others, 2]))  # The last is the source's, as a mirror would write it.
    move = Migration(filled(4), new, where=RED)
    move.copy(merge=True)
    new.upsert([document(50)])
    assert move.audit(repair=True).ok is not kept
    assert bool(new.get(["d00050"])) is kept
    assert len(new.get(document(number)["id"] for number in others)) == len(others)


def test_repair_does_not_overwrite_a_document_outside_the_filter():
    _, new, move = copied(4, where=RED)
    theirs = document(2, team="blue", body="another tenant's")
    new.upsert([theirs, document(0, year=1)])
    report = move.audit(repair=True)
    assert (report.ok, report.repaired, new.get(["d00002"])) == (False, 1, [theirs])
    assert "outside the filter" in report.details["d00002"]
    assert move.audit(repair=True, delete_extra=True).ok
    assert new.get(["d00002"]) == [document(2)]


def test_a_difference_in_a_sample_is_not_ok_even_when_repaired():
    _, new, move = copied(40)
    assert move.audit(sample=5).ok
    new.upsert(document(number, year=1) for number in range(40))
    report = move.audit(sample=5, repair=True)
    assert (report.ok, report.repaired, report.sampled) == (False, 5, True)
    assert "5 of the 5" in report.notes[0]
    assert move.audit(sample=40, repair=True).ok


def test_a_document_that_the_target_refuses_is_missing_with_the_reason():
    move = Migration(filled(1), filled(0), transform=lambda doc: {**doc, "year": "soon"})
    assert "'year' must be an int" in move.audit().details["d00000"]


def test_different_id_types_need_the_transform():
    with pytest.raises(InvalidInputError, match="id types"):
        Migration(filled(1), filled(0, schema=Schema(SCHEMA.fields, int))).audit()


def test_repair_refuses_a_target_that_the_source_does_not_fit():
    old, new, _ = copied(3, rename={"body": "text"})
    old.delete(["d00000"])
    with pytest.raises(InvalidInputError, match=r"Nothing was repaired.*'body'"):
        Migration(old, new).audit(repair=True)
    assert new.count() == 3
