import pytest

from hybridsearcher import DenseField, HybridSearcher, InvalidInputError, Schema, SparseField, TextField
from hybridsearcher.migration import Migration
from tests.migration.samples import SCHEMA, contents, document, filled


def changed(id_type=str, **fields):
    return Schema({name: kind for name, kind in {**SCHEMA.fields, **fields}.items() if kind is not None}, id_type)


def mentions(findings, *words):
    return any(all(word in finding for word in words) for finding in findings)


def test_a_clean_preflight_writes_nothing(tmp_path):
    with HybridSearcher(tmp_path / "new") as new:
        report = Migration(filled(30), new).preflight()
        assert (report.ok, report.blockers, report.losses, report.checked) == (True, [], [], 30)
        assert report.schema == SCHEMA
        assert not new.exists()
    assert not list(tmp_path.iterdir())


def test_every_blocker_and_loss_is_listed_at_once():
    schema = changed(
        int, embedding=DenseField(8, metric="l2"), year=str, seen=None, body=TextField("en"), terms=SparseField()
    )
    new = HybridSearcher("memory://")
    move = Migration(filled(3), new, schema=schema, rename={"team": None})
    report = move.preflight()
    assert not report.ok
    assert len(report.blockers) == 5
    for words in (("ids", "int"), ("'embedding'", "4", "8"), ("'year'", "str"), ("'seen'",), ("'terms'",)):
        assert mentions(report.blockers, *words)
    for words in (("cosine", "l2"), ("'body'", "language"), ("'team'", "dropped")):
        assert mentions(report.losses, *words)
    with pytest.raises(InvalidInputError, match=r"Nothing was copied.*ids"):
        move.copy()
    assert not new.exists()


def test_each_field_that_the_engine_refuses_is_named():
    schema = changed(body=TextField("xx"), title=TextField("yy"))
    report = Migration(filled(3), HybridSearcher("memory://"), schema=schema).preflight()
    assert len(report.blockers) == 2
    assert mentions(report.blockers, "'body'", "xx")
    assert mentions(report.blockers, "'title'", "yy")


def test_documents_that_will_not_fit_are_named():
    def spoil(doc):
        return {**doc, "year": "soon"} if doc["id"] == "d00700" else doc

    move = Migration(filled(800), HybridSearcher("memory://"), transform=spoil)
    report = move.preflight()
    assert (report.ok, report.blockers, list(report.rejected)) == (False, [], ["d00700"])
    assert mentions(report.losses, "1 of the 800", "'year'")
    assert move.preflight(sample=10).checked == 10


def test_a_transform_that_fits_nothing_blocks_the_copy():
    new = HybridSearcher("memory://")
    with pytest.raises(InvalidInputError, match="200 of the 200"):
        Migration(filled(200), new, transform=lambda doc: {**doc, "typo": 1}).copy()
    assert not new.exists()


def test_a_bad_start_does_not_block_the_rest(tmp_path):
    def spoil(doc):
        return {**doc, "typo": 1} if doc["id"] < "d00150" else doc

    report = Migration(filled(200), HybridSearcher("memory://"), transform=spoil).copy(tmp_path / "move.json")
    assert (report.written, report.rejected_count) == (50, 150)


def test_the_source_under_another_spelling_is_refused(tmp_path):
    with filled(3, tmp_path / "docs") as old, HybridSearcher(f"{tmp_path}/docs/../docs/") as same:
        move = Migration(old, same, transform=lambda doc: {**doc, "year": 1})
        for call in (lambda: move.copy(merge=True), lambda: move.audit(repair=True)):
            with pytest.raises(InvalidInputError, match="target is the source"):
                call()
        assert old.count({"year": 1}) == 0


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("other", [document(99), document(1, body="another corpus, the same id")])
def test_other_data_is_refused_unless_merging(other, transform):
    new = filled(0)
    new.upsert([other])
    move = Migration(filled(5), new, transform=transform)
    with pytest.raises(InvalidInputError, match=f"other data: '{other['id']}'"):
        move.copy()
    assert list(contents(new).values()) == [other]
    assert move.preflight(merge=True).ok
    assert move.copy(merge=True).written == 5


@pytest.mark.parametrize("transform", [None, dict])
def test_what_a_mirror_already_wrote_is_not_other_data(transform):
    old, new = filled(5), filled(2)
    assert Migration(old, new, transform=transform).copy().ok
    assert contents(new) == contents(old)


def test_what_a_mirror_wrote_outside_the_filter_is_not_other_data():
    old, new = filled(5), filled(2)
    assert Migration(old, new, where={"team": "red"}).preflight().ok
    new.upsert([document(1, body="another corpus, the same id")])
    assert mentions(Migration(old, new, where={"team": "red"}).preflight().blockers, "other data", "d00001")


def test_an_existing_target_with_another_schema_is_refused():
    report = Migration(filled(1), filled(0), schema=changed(extra=int)).preflight()
    assert mentions(report.blockers, "not the one given")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"bodi": "text"}}, "Did you mean 'body'"),
        ({"rename": {"body": "team"}}, "overwrite"),
        ({"rename": {"body": "x", "team": "x"}}, "overwrite"),
        ({"rename": {"body": "team.text"}}, "overwrite"),
        ({"rename": {"team": "id"}}, "transform"),
        ({"rename": ["body"]}, "mapping"),
        ({"transform": "upper"}, "function"),
        ({"transform": lambda doc: [doc]}, "a document or None"),
        ({"schema": {"body": str}}, "Schema"),
        ({"where": {"tem": "red"}}, "Did you mean 'team'"),
        ({"target_where": {"tem": "red"}}, "Did you mean 'team'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        Migration(filled(1), HybridSearcher("memory://"), **options).preflight()


def test_a_url_in_place_of_a_searcher_is_not_echoed():
    with pytest.raises(InvalidInputError, match="must be a HybridSearcher") as caught:
        Migration(filled(0), "opensearch://user:hunter2@localhost/docs")
    assert "hunter2" not in str(caught.value)
