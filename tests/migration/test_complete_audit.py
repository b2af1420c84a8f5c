"""An audit that passes has compared everything, and a repair erases nothing that it did not compare."""

from itertools import islice

import pytest

from hybridsearcher import F, HybridSearcher, InvalidInputError, Schema
from hybridsearcher.migration import Migration, Mirror
from tests.migration.samples import SCHEMA, contents, document, filled

WITHOUT_YEAR = Schema({name: kind for name, kind in SCHEMA.fields.items() if name != "year"})


@pytest.fixture
def hiding(tmp_path):
    """A whole index, and the same through a `schema=` that hides "year"."""
    with filled(4, tmp_path / "docs") as whole, HybridSearcher(tmp_path / "docs", schema=WITHOUT_YEAR) as narrow:
        yield whole, narrow


@pytest.mark.parametrize("sample", [None, 1])
def test_a_field_that_the_sources_schema_hides_fails_the_audit_until_it_is_dropped_by_name(sample, hiding):
    old, new = hiding[1], HybridSearcher("memory://")
    assert Migration(old, new).copy().ok
    report = Migration(old, new).audit(sample, repair=True)
    assert (report.ok, report.remaining, list(report.uncompared)) == (False, 0, ["year"])
    assert Migration(old, new, rename={"year": None}).audit(sample).ok
    with pytest.raises(InvalidInputError, match="Unknown field 'yaer'"):
        Migration(old, new, rename={"yaer": None}).audit(sample)


def test_a_hidden_field_that_the_target_has_is_compared(hiding):
    new = filled(4)
    assert Migration(hiding[1], new).audit().ok
    new.upsert([document(1, year=1)])
    assert list(Migration(hiding[1], new).audit().uncompared) == ["year"]


def test_no_write_erases_a_field_that_the_other_side_hides_or_lacks(hiding):
    whole, narrow = hiding
    new = HybridSearcher("memory://")
    Migration(narrow, new).copy()
    for number, old in enumerate((narrow, whole), 1):
        changed = {name: value for name, value in document(number, body="changed").items() if name != "year"}
        with Mirror(new, old, patience=60) as docs:
            docs.upsert([changed])
        new.upsert([changed | {"team": "green"}])
        report = Migration(new, old).audit(repair=True)
        assert (report.ok, report.repaired, list(report.uncompared)) == (False, 1, ["year"])
        assert contents(whole)[changed["id"]] == document(number, body="changed", team="green")
        assert Migration(new, old, target_fields=["year"]).audit().ok


def flag_jam(doc):
    return {**doc, "flag": "jam"} if "jam" in doc["body"] else doc


def with_target_fields(count, checkpoint=None):
    """The transform fills "flag" in some documents, and the target's application fills "clicks"."""
    old, new = filled(count), filled(0, schema=Schema({**SCHEMA.fields, "flag": str, "clicks": int}))
    Migration(old, new, transform=flag_jam, updated_field="seen").copy(checkpoint)
    new.update({"id": key, "clicks": 7} for key in contents(new))
    return old, new


def test_a_repair_keeps_a_field_that_the_transform_never_fills_and_clears_one_that_it_does():
    old, new = with_target_fields(600)
    old.upsert(document(number, body="plain") for number in range(598))  # Only the scan's last page shows a flag.
    new.update({"id": document(number)["id"], "body": "plain"} for number in range(598))
    report = Migration(old, new, transform=flag_jam).audit(repair=True)
    assert (report.ok, report.repaired, list(report.uncompared)) == (False, 199, ["clicks"])
    assert (new.count(F("clicks") == 7), new.count(F("flag") == "jam")) == (600, 1)
    assert Migration(old, new, transform=flag_jam, target_fields=["clicks"]).audit().ok
    assert Migration(old, new, transform=lambda doc: {**flag_jam(doc), "clicks": None}).audit(repair=True).ok
    assert new.count(F("clicks") == 7) == 0


@pytest.mark.parametrize("how", ["follow", "mirror"])
def test_later_writes_keep_a_field_that_the_transform_never_fills(how, tmp_path):
    old, new = with_target_fields(3, tmp_path / "move.json")
    move = Migration(old, new, transform=flag_jam, updated_field="seen")
    changed = document(1, body="plain", seen=document(9)["seen"])
    if how == "follow":
        old.upsert([changed])
        move.follow(tmp_path / "move.json")
    else:
        with move.mirror(patience=60) as docs:
            docs.upsert([changed])
    assert contents(new)["d00001"] == changed | {"clicks": 7}


def test_a_roll_back_keeps_a_field_that_the_transform_dropped():
    old, new = filled(5), HybridSearcher("memory://")
    move = Migration(old, new, transform=lambda doc: {**doc, "team": None})
    move.copy()
    new.update([{"id": "d00001", "year": None}, {"id": "d00002", "body": "edited"}])
    report = move.reverse(dict).audit(repair=True)
    assert report.ok and "'team' is the target's own, and was left alone." in report.notes
    assert old.get(["d00001", "d00002"]) == [document(1, year=None), document(2, body="edited")]


class ShortScan:
    def __init__(self, scan, length):
        self._scan, self._documents = scan, islice(scan, length)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._scan.close()

    def __iter__(self):
        return self._documents

    @property
    def cursor(self):
        return self._scan.cursor


def end_scans_early(docs, length, times=float("inf")):
    scan, left = docs.scan, [times]

    def short(*arguments, **options):
        left[0] -= 1
        return ShortScan(scan(*arguments, **options), length if left[0] >= 0 else None)

    docs.scan = short


@pytest.mark.parametrize("options", [{}, {"sample": 3}, {"part": (0, 2)}])
@pytest.mark.parametrize("transform", [None, dict])
def test_a_source_whose_scan_ends_early_fails_the_audit(options, transform):
    old, new = filled(30), filled(10)
    end_scans_early(old, 10)
    report = Migration(old, new, transform=transform).audit(**options)
    assert (report.ok, report.miscounts) == (False, ["The source counts 30 documents, but a scan of it gives 10."])


def test_a_target_whose_scan_ends_early_cannot_hide_extra_documents():
    new = filled(30)
    end_scans_early(new, 10)
    report = Migration(filled(10), new).audit()
    assert (report.ok, report.miscounts) == (False, ["The target counts 30 documents, but a scan of it gives 10."])


@pytest.mark.parametrize("transform", [None, dict])
def test_what_one_short_scan_passed_over_is_still_compared(transform):
    old, new = filled(30), filled(29)
    new.upsert([document(20, year=1)])
    end_scans_early(old, 10, times=1)
    report = Migration(old, new, transform=transform).audit()
    assert (report.miscounts, report.missing, report.different) == ([], ["d00029"], ["d00020"])
