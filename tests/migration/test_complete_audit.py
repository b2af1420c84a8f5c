"""An audit that passes has compared everything, and a repair erases nothing that it did not compare."""

from itertools import islice

import pytest

from hybridsearcher import HybridSearcher, InvalidInputError, Schema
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
