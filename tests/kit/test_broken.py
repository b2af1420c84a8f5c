"""The kit and `verify` can fail: each broken driver is caught, by tests that the sound one passes."""

from contextlib import contextmanager

import pytest
from hybridsearcher_sqlite import SqliteDriver

from hybridsearcher import RRF, Dense, F, Query, Text
from hybridsearcher.testing import Conformance, Kit
from hybridsearcher.testing.checks import about
from hybridsearcher.testing.suite import Indexes
from tests.kit import broken

FUSION_FAULTS = {
    broken.RankFromZero: ["test_random_rrf", "test_four_rows"],
    broken.KIgnored: ["test_random_rrf", "test_k_reaches_the_scores"],
    broken.WeightsIgnored: ["test_random_rrf", "test_weights_reach_the_scores"],
    broken.WeightsRescaled: ["test_random_rrf", "test_weights_reach_the_scores"],
    broken.FilterOnOneLeg: ["test_random_rrf", "test_every_leg_carries_the_filter", "test_random_filters"],
    broken.LegsGoTooDeep: ["test_random_rrf", "test_pages_add_up_to_the_union_of_the_legs"],
    broken.RanksPerShard: ["test_random_rrf", "test_an_empty_leg_adds_nothing"],
    broken.FusedListCutUnannounced: ["test_random_rrf", "test_pages_add_up_to_the_union_of_the_legs"],
}
OTHER_FAULTS = {
    broken.AlwaysFallsBack: ["test_random_rrf", "test_four_rows", "test_verify_agrees"],
    broken.UnsteadyTextLeg: ["test_random_rrf_on_the_client"],
    broken.CutsTiesAnywhere: ["test_equal_scores_in_a_leg_go_by_id"],
    broken.NotDropsNulls: ["test_negation_keeps_nulls", "test_every_operator_on_every_type", "test_random_filters"],
    broken.EmptyListIsNull: ["test_an_empty_list_or_string_is_not_null"],
    broken.CaseBlindIds: ["test_deleting_an_awkward_id_touches_nothing_else"],
    broken.PaddingIgnoredOnDelete: ["test_deleting_an_awkward_id_touches_nothing_else"],
    broken.ScanRepeatsItsCursor: ["test_a_cursor_resumes_in_another_searcher", "test_a_scan_resumes_after_any_id"],
    broken.SquaredDistance: ["test_dense_scores l2"],
    broken.FiltersAfterTheWindow: ["test_a_filter_applies_before_the_window"],
    broken.PrefixIsAPattern: ["test_awkward_filter_values_match_only_themselves"],
    broken.GetIgnoresTheScope: ["test_a_scope_holds_for_every_read"],
    broken.CutsLongText: ["test_long_text_is_never_cut body"],
    broken.TimesToTheMillisecond: ["test_times_keep_their_microseconds", "test_neighbouring_values_are_told_apart"],
    broken.IntsThroughADouble: ["test_values_read_back_as_written"],
    broken.WriteCreatesTheIndex: ["test_an_index_dropped_by_another_searcher_stays_dropped"],
    broken.FacetsIgnoreTheFilter: [
        "test_totals_facets_and_sorted_pages_are_exact",
        "test_a_scope_holds_for_every_count",
    ],
    broken.ScanStopsAtTenThousand: ["test_more_than_ten_thousand_matches"],
    broken.DeleteDoesNothing: ["test_delete_by_id_and_by_filter"],
}
FAULTS = FUSION_FAULTS | OTHER_FAULTS
QUERIES = [
    Query(
        legs=[Text("amber kelp"), Dense([0.3, 0.1, -0.7], "spot", weight=3)],
        fusion=RRF(20),
        where=F("size") >= 0,
        window=12,
    )
]


class Sqlite(Conformance):
    native = ("rrf", "rrf_k", "rrf_weights")
    lacks = ("sparse", "cjk")


@pytest.fixture
def indexes_of(monkeypatch, tmp_path):
    @contextmanager
    def indexes(driver):
        monkeypatch.setattr("hybridsearcher.searcher.session.driver_class", lambda scheme: driver)
        with Indexes(Sqlite, lambda name: f"sqlite://{tmp_path / name}") as opened:
            yield opened

    return indexes


def run(indexes, interface, test):
    name, *arguments = test.split()
    with Kit(indexes, interface, name) as kit:
        getattr(Sqlite(), name)(kit, *arguments)


def verify(indexes, queries=QUERIES):
    with Kit(indexes, "sync", "verify") as kit:
        return kit.docs.verify(queries)


def test_the_sound_driver_passes_the_same_checks(indexes_of):
    with indexes_of(SqliteDriver) as indexes:
        for test in sorted({test for tests in FAULTS.values() for test in tests}):
            run(indexes, "sync", test)
        assert verify(indexes).status == "passed"


@pytest.mark.parametrize("interface", ["sync", "async"])
@pytest.mark.parametrize("driver", FAULTS)
def test_the_kit_catches(indexes_of, driver, interface):
    with indexes_of(driver) as indexes:
        for test in FAULTS[driver]:
            with about(test), pytest.raises((AssertionError, pytest.fail.Exception)):
                run(indexes, interface, test)


@pytest.mark.parametrize("driver", FUSION_FAULTS)
def test_verify_catches(indexes_of, driver):
    with indexes_of(driver) as indexes:
        report = verify(indexes)
    assert (report.status, report.ok, report.checked) == ("failed", False, 1)
    assert [mismatch.blame for mismatch in report.mismatches] == ["fusion"]


def test_verify_fails_on_the_scores_although_the_order_is_right(indexes_of):
    query = Query(legs=[Text("amber"), Text("amber")], fusion=RRF(20))
    with indexes_of(broken.KIgnored) as indexes, Kit(indexes, "sync", "order") as kit:
        assert kit.docs.search(query, mode="native").ids == kit.docs.search(query, mode="client").ids
        assert kit.docs.verify([query]).status == "failed"


def test_verify_does_not_pass_a_driver_that_never_fuses(indexes_of):
    with indexes_of(broken.AlwaysFallsBack) as indexes:
        report = verify(indexes)
    assert (report.status, report.ok, report.checked) == ("inconclusive", False, 0)


def test_verify_blames_a_leg_that_moves_and_not_the_fusion(indexes_of):
    with indexes_of(broken.UnsteadyTextLeg) as indexes:
        report = verify(indexes)
    assert report.status == "inconclusive"
    assert [(mismatch.blame, mismatch.leg) for mismatch in report.mismatches] == [("leg", "text")]
