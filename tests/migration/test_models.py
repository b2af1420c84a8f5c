"""Moves between embedding models. A field never gets a vector of another, or an unknown, model."""

import asyncio

import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    DenseField,
    F,
    HybridSearcher,
    InvalidInputError,
    Query,
    Schema,
    TextField,
)
from hybridsearcher.migration import Migration, Mirror, compare
from tests.migration.samples import Model, contents

PLAIN = Schema({"t": TextField(), "v": DenseField(4)})
DERIVED = Schema({"t": TextField(), "v": DenseField(4, source=["t"])})
OLD, NEW = Model(1), Model(2)


def by(model, key, text):
    return {"id": key, "t": text, "v": model.embed_query(text)}


def made_by(model, docs):
    return bool(stored := contents(docs)) and all(doc["v"] == model.embed_query(doc["t"]) for doc in stored.values())


def old_index(schema=PLAIN, url="memory://", embedder=None):
    old = HybridSearcher(url, embedder=embedder)
    old.create(schema)
    old.upsert(by(OLD, str(number), f"text {number}") for number in range(5))
    return old


@pytest.mark.parametrize(("schema", "embedder"), [(PLAIN, None), (DERIVED, None), (DERIVED, OLD)])
def test_a_repair_the_other_way_keeps_the_old_vectors(schema, embedder):
    old, new = old_index(schema, embedder=embedder), HybridSearcher("memory://", embedder=NEW)
    assert Migration(old, new, schema=DERIVED, rename={"v": None}).copy().ok
    assert made_by(NEW, new)
    new.upsert([{"id": "late", "t": "after the cut-over"}])
    report = Migration(new, old).audit(repair=True, delete_extra=False)
    assert made_by(OLD, old)
    assert (report.ok, old.count(), list(report.uncompared)) == ((True, 6, []) if embedder else (False, 5, ["v"]))


def test_two_unnamed_models_are_told_apart_with_no_embedder_at_hand(tmp_path):
    with old_index(DERIVED, tmp_path / "old") as old, HybridSearcher(tmp_path / "new", embedder=NEW) as new:
        Migration(old, new).copy()
    with HybridSearcher(tmp_path / "old") as old, HybridSearcher(tmp_path / "new") as new:
        assert not Migration(new, old).audit(repair=True).ok
        with pytest.raises(InvalidInputError, match="same_model"):
            Migration(new, old).copy(merge=True)
        assert made_by(OLD, old) and made_by(NEW, new)


def test_one_unnamed_model_is_known_by_the_vectors_that_both_sides_hold():
    old, new = old_index(DERIVED), HybridSearcher("memory://")
    assert Migration(old, new).copy().ok
    old.upsert([by(OLD, "0", "changed")])
    assert Migration(old, new).audit(repair=True).repaired == 1
    assert contents(new) == contents(old)


@pytest.mark.parametrize("old_schema", [PLAIN, DERIVED])
def test_vectors_of_unknown_origin_are_embedded_afresh_unless_the_model_is_said_to_be_the_same(old_schema):
    old, new, same = old_index(old_schema), *(HybridSearcher("memory://", embedder=NEW) for _ in range(2))
    report = Migration(old, new, schema=DERIVED).copy()
    assert made_by(NEW, new) and "same_model=['v']" in report.notes[0]
    assert Migration(old, same, schema=DERIVED, same_model=["v"]).copy().ok
    assert made_by(OLD, same)


def test_one_embedder_on_both_sides_embeds_nothing():
    model = Model(1)
    move = Migration(old_index(DERIVED, embedder=model), HybridSearcher("memory://", embedder=model))
    assert move.copy().ok and move.audit().ok
    assert model.texts == []


def test_a_named_model_that_the_target_cannot_run_gets_no_unknown_vectors():
    schema = Schema({"t": TextField(), "v": DenseField(4, model="a/hosted-model", base_model="")})
    with pytest.raises(InvalidInputError, match="same_model"):
        Migration(old_index(), HybridSearcher("memory://"), schema=schema).copy()


def test_other_prompts_are_another_origin():
    def schema(prompt):
        return Schema(
            {"t": TextField(), "v": DenseField(4, source="t", model="m", base_model="", document_prompt=prompt)}
        )

    new = HybridSearcher("memory://", embedder=NEW)
    assert Migration(old_index(schema("a: ")), new, schema=schema("b: ")).copy().ok
    assert made_by(NEW, new)


def test_the_audit_makes_the_targets_vectors_again():
    old, new = old_index(), HybridSearcher("memory://")
    move = Migration(old, new, reembed={"v": NEW})
    assert move.copy().ok and move.audit().ok
    new.upsert([by(OLD, "1", "text 1")])
    unasked = Migration(old, new.with_embedder(NEW)).audit(repair=True)
    assert (unasked.ok, unasked.different, unasked.repaired) == (False, ["1"], 0)
    assert move.audit(repair=True).repaired == 1
    assert made_by(NEW, new)


@pytest.mark.parametrize("embedder", [None, OLD])
def test_a_plain_mirror_lets_each_side_embed_for_itself(embedder):
    old, new = old_index(DERIVED if embedder else PLAIN, embedder=embedder), HybridSearcher("memory://", embedder=NEW)
    new.create(DERIVED)
    with Mirror(old, new, patience=60) as docs:
        docs.upsert([by(OLD, "a", "during the move")])
    assert docs.report().ok and made_by(NEW, new)
    with Mirror(new, old, patience=60) as docs:
        docs.upsert([by(NEW, "b", "after the cut-over")])
    assert made_by(OLD, old)
    assert (docs.report().missed_ids, old.count()) == (([], 7) if embedder else (["b"], 6))


def test_a_mirror_gives_the_secondary_the_vector_that_the_primary_made():
    model = Model(1)
    old, new = old_index(DERIVED, embedder=model), HybridSearcher("memory://", embedder=model)
    new.create(DERIVED)
    with Mirror(old, new, patience=60) as docs:
        docs.upsert([{**old.get(["0"])[0], "t": "new text beside the old vector"}])
    assert made_by(OLD, new) and len(model.texts) == 1


def test_a_change_of_model_and_back():
    wide = Model(2, dim=6)
    old = HybridSearcher("memory://", embedder=OLD)
    old.create(Schema({"t": TextField(), "v": DenseField(4, source="t"), "note": str, "n": int}))
    old.upsert({"id": str(n), "t": f"text {n}", "note": "kept", "n": n} for n in range(5))
    new = HybridSearcher("memory://")
    move = Migration(old, new, rename={"t": "text", "note": None}, reembed={"v": wide})
    with move.mirror(shadow=1, patience=60) as docs:
        docs.upsert([{"id": "5", "t": "mirrored", "note": "kept", "n": 5}])
        docs.delete(where=F("n") == 0)
        assert move.copy().ok and move.audit().ok
        docs.search("mirrored", vector=OLD.embed_query("mirrored"))
        report = docs.flush()
        assert (report.ok, report.shadowed, report.overlap) == (True, 1, 1)
    assert contents(new)["5"] == {"id": "5", "text": "mirrored", "v": wide.embed_query("mirrored"), "n": 5}
    queries = [Query("text 2", vector=OLD.embed_query("text 2"))]
    assert compare(old, move.target, queries, new_settings=move.query).ok

    back = move.reverse()
    with back.mirror(patience=60) as docs:
        docs.upsert([{"id": "1", "text": "rewritten", "n": 1}])
    move.target.upsert([{"id": "2", "text": "missed", "n": 2}, {"id": "6", "text": "new", "n": 6}])
    new.delete(["3"])
    report = back.audit(repair=True)
    assert (report.ok, report.missing, report.extra, report.different) == (True, ["6"], ["3"], ["2"])
    assert made_by(OLD, old)
    assert [doc.get("note") for doc in old.get(["1", "2", "6"])] == ["kept", "kept", None]


def test_a_roll_back_keeps_plain_vectors_and_what_the_copy_left_out():
    def leave_out(doc):
        return None if doc["id"] == "0" else doc

    old, new = old_index(), HybridSearcher("memory://")
    move = Migration(old, new, reembed={"v": NEW}, transform=leave_out)
    move.copy()
    with pytest.raises(InvalidInputError, match="undoes"):
        move.reverse()
    before = contents(old)
    assert move.reverse(dict).audit(repair=True, delete_extra=True).ok
    assert contents(old) == before


def test_a_roll_back_of_a_copy_that_never_finished_deletes_nothing():
    old, new = old_index(), HybridSearcher("memory://")
    move = Migration(old, new)
    with move.mirror(patience=60) as docs:
        docs.upsert([by(OLD, "0", "the only one mirrored")])
    assert not move.reverse().audit(repair=True).ok
    assert old.count() == 5


def test_the_async_mirror_of_a_migration_embeds_for_the_new_side(tmp_path):
    async def main(move):
        async with AsyncHybridSearcher(tmp_path / "old") as first, AsyncHybridSearcher(tmp_path / "new") as second:
            async with move.async_mirror(first, second, patience=60) as docs:
                await docs.upsert([by(OLD, "a", "during the move")])
            assert docs.report().ok

    with old_index(url=tmp_path / "old") as old, HybridSearcher(tmp_path / "new") as new:
        asyncio.run(main(Migration(old, new, reembed={"v": NEW})))
        assert made_by(NEW, new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reembed": {"t": NEW}}, "not a dense vector"),
        ({"reembed": {"w": NEW}}, "Unknown field"),
        ({"reembed": {"v": 5}}, "embedder"),
        ({"reembed": {"v": NEW}, "same_model": ["v"]}, "both"),
        ({"same_model": "v"}, "list of names"),
        ({"same_model": ["w"]}, "Unknown field"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        Migration(old_index(), HybridSearcher("memory://"), **options).preflight()


def test_one_shared_vector_does_not_make_two_models_one():
    old, new = old_index(), HybridSearcher("memory://", embedder=NEW)
    Migration(old, new, schema=DERIVED, rename={"v": None}).copy()
    for side in (old, new):
        side.upsert([by(OLD, "both", "written to each side")])
    assert not Migration(new, old).audit(repair=True, delete_extra=False).ok
    assert made_by(OLD, old)


def test_plain_vectors_are_not_the_first_in_a_field_that_an_absent_embedder_fills():
    old, new = old_index(), HybridSearcher("memory://")
    new.create(DERIVED)
    with pytest.raises(InvalidInputError, match="same_model"):
        Migration(old, new).copy()
    assert not new.count()
    assert Migration(old, new, same_model=["v"]).copy().ok and made_by(OLD, new)
