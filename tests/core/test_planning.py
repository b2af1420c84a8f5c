"""Fallbacks, ties in native lists, reranking and verify, with the engine's replies written out."""

import logging
import threading

import pytest

from hybridsearcher import RRF, Dense, F, InvalidInputError, Query, Ranked, Ranking, Text, UnsupportedError
from hybridsearcher.drivers.searches import FusionRefusedError, Refusal
from hybridsearcher.searcher import session
from tests.core.scripted import Script

HYBRID = Query("x", vector=[1, 0])
FUSED = Ranked(["b", "a", "c"], [1 / 62 + 1 / 61, 1 / 61, 1 / 62])
LICENCE = FusionRefusedError(Refusal("licence", "The licence does not cover it."))


def test_a_refusal_falls_back_once_and_is_remembered_for_a_while(connect, caplog, monkeypatch):
    script = Script(native=True, replies={"fused": FUSED}, first={"fused": [LICENCE]})
    docs = connect(script, url="scripted://user:hunter2@host/docs")
    with caplog.at_level(logging.DEBUG):
        results = [docs.search("private words", vector=[1, 0]) for _ in range(3)]
    assert {(hits.plan.mode, hits.plan.code, *hits.ids) for hits in results} == {("client", "licence", "b", "a", "c")}
    assert script.times("fused") == 1
    [line] = [record.getMessage() for record in caplog.records if record.name == "hybridsearcher"]
    assert "licence" in line and "hunter2" not in line and "private" not in line
    with pytest.raises(UnsupportedError, match="licence"):
        docs.search(HYBRID, mode="native")

    now = session.monotonic()
    monkeypatch.setattr(session, "monotonic", lambda: now + session.REFUSAL_LIFETIME + 1)
    assert docs.search(HYBRID).plan.mode == "native"


def test_native_mode_raises_on_the_first_refusal(connect):
    script = Script(native=True, replies={"fused": LICENCE})
    with pytest.raises(UnsupportedError, match="licence"):
        connect(script).search(HYBRID, mode="native")
    assert script.times("text") == 0


@pytest.mark.parametrize(
    ("options", "mode", "code"),
    [
        ({}, "native", "native"),
        ({"mode": "client"}, "client", "client_requested"),
        ({"explain": True}, "client", "explain"),
        ({"legs": [Ranking(["a"])]}, "client", "ranking_leg"),
        ({"where": F("team").isin([])}, "client", "empty_leg"),
        ({"vector": None}, "single", "single_leg"),
    ],
)
def test_plan_codes(connect, options, mode, code):
    docs = connect(Script(native=True, replies={"fused": FUSED}))
    plan = docs.search(HYBRID, **options).plan
    assert (plan.mode, plan.code) == (mode, code)
    assert docs.translate(HYBRID, **options).plan == plan


def test_translate_shows_the_requests_and_sends_none(connect):
    script = Script(native=True)
    docs = connect(script)
    assert docs.translate(HYBRID).requests == ["fused"]
    assert docs.translate(HYBRID, mode="client").requests == ["text", "dense"]
    assert [request.name for request in script.sent] == ["inspect"]


def test_ties_that_float32_split_order_by_id(connect):
    reply = Ranked(["m", "c", "n", "d"], [0.016393444, 0.016393442, 0.016129032, 0.016129032])
    docs = connect(Script(native=True, replies={"fused": reply}))
    assert [docs.search(HYBRID, limit=1, offset=at).ids for at in range(5)] == [["c"], ["m"], ["d"], ["n"], []]


def test_the_engine_is_asked_for_its_whole_list_only_when_a_tie_runs_past_the_head(connect):
    whole = Ranked(list("zyxwvutsra"), [0.9, 0.8, *[0.5] * 8])
    script = Script(native=True, replies={"fused": lambda search: whole.head(search.size)})
    docs = connect(script)
    pages = [docs.search("x", vector=[1, 0], window=5, limit=limit, mode="native") for limit in (2, 3)]
    assert [(page.ids, page.window_full) for page in pages] == [(["z", "y"], True), (["z", "y", "a"], True)]
    assert [request.argument.size for request in script.sent if request.name == "fused"] == [5, 6, 10]


def test_a_list_cut_inside_a_tie_that_the_page_needs_is_fused_locally(connect):
    legs = {"text": Ranked(list("mnop"), [4, 3, 2, 1]), "dense": Ranked(list("cdef"), [4, 3, 2, 1])}
    cut = Ranked(["m", "c", "n"], [1 / 61, 1 / 61, 1 / 62])
    docs = connect(Script(native=True, cap=3, replies={"fused": cut, **legs}))
    pages = {limit: docs.search(HYBRID, window=4, limit=limit) for limit in (2, 3, 5)}
    assert (pages[2].ids, pages[2].plan.mode) == (["c", "m"], "native")
    assert (pages[3].ids, pages[3].plan.code) == (["c", "m", "d"], "fused_list_cut")
    assert pages[5].ids == ["c", "m", "d", "n", "e"]
    with pytest.raises(UnsupportedError, match="fused_list_cut"):
        docs.search(HYBRID, window=4, limit=3, mode="native")
    assert docs.verify([Query("x", vector=[1, 0], window=4, limit=2)]).ok


def test_verify_fails_on_scores_although_the_order_matches(connect):
    docs = connect(Script(native=True, replies={"fused": FUSED}))
    report = docs.verify([HYBRID, Query("x", vector=[1, 0], fusion=RRF(k=20)), "one leg"])
    assert (report.status, report.ok, report.checked, list(report.skipped)) == ("failed", False, 2, [2])
    assert [(mismatch.query, mismatch.blame) for mismatch in report.mismatches] == [(1, "fusion")]
    assert docs.verify([HYBRID]).status == "passed"


def test_verify_blames_a_leg_that_moves(connect):
    script = Script(native=True, replies={"fused": FUSED}, first={"text": [Ranked(["b", "a"], [2.0, 1.5])]})
    report = connect(script).verify([HYBRID])
    assert (report.status, [mismatch.leg for mismatch in report.mismatches]) == ("inconclusive", ["text"])


def test_verify_is_inconclusive_when_nothing_is_native(connect):
    assert connect(Script()).verify([HYBRID]).to_dict()["status"] == "inconclusive"


def test_rerank_reorders_the_head_before_paging(connect):
    seen = []

    def alphabetical(text, hits):
        seen.append((text, [hit.fields["body"] for hit in hits]))
        return [-ord(hit.id) for hit in hits]

    docs = connect(Script())
    pages = [docs.search(HYBRID, rerank=alphabetical, rerank_depth=2, limit=1, offset=at, fields=[]) for at in range(3)]
    assert [(page[0].id, page[0].fields) for page in pages] == [("a", {}), ("b", {}), ("c", {})]
    assert seen == [("x", ["about b", "about a"])] * 3
    with pytest.raises(InvalidInputError, match="one score for each"):
        docs.search(HYBRID, rerank=lambda text, hits: [1.0])
    with pytest.raises(InvalidInputError, match="NaN"):
        docs.search(HYBRID, rerank=lambda text, hits: [float("nan")] * 3)


def test_a_document_that_goes_between_ranking_and_fetching_is_dropped(connect):
    script = Script(replies={"get": lambda ids: [{"id": key} for key in ids if key != "a"]})
    assert connect(script).search(HYBRID).ids == ["b", "c"]


def test_hits_of_one_batch_share_no_fields(connect):
    first, second = connect(Script()).search_many([HYBRID, HYBRID])
    first[0].fields["body"] = "changed"
    assert second[0].fields == {"body": "about b"}


def test_legs_get_unique_names(connect):
    docs = connect(Script())
    hits = docs.search(legs=[Text("x"), Text("y"), Dense([1, 0], name="text")], explain=True)
    assert hits[0].ranks == {"text_2": 2, "text_3": 2, "text": 1}
    with pytest.raises(InvalidInputError, match="unique"):
        docs.search(legs=[Text("x", name="n"), Text("y", name="n")])


def test_a_promotion_keeps_the_dense_leg_and_a_missing_embedder_is_noted(connect):
    class Constant:
        embed_documents = None

        def embed_query(self, text):
            return [1, 0]

    hits = connect(Script(), embedder=Constant()).search("x", legs=[Ranking(["c"])], explain=True)
    assert (list(hits[0].ranks), hits.plan.notes) == (["text", "dense", "ranking"], ())
    [note] = connect(Script()).search("x").plan.notes
    assert "no embedder" in note


def test_a_refusal_of_one_search_falls_back_and_is_not_remembered(connect):
    docs = connect(Script(native=True, replies={"fused": FUSED}, first={"fused": [Refusal("short", "Too short.")]}))
    first, second = docs.search(HYBRID), docs.search(HYBRID)
    assert (first.plan.mode, first.plan.code, second.plan.mode) == ("client", "short", "native")
    assert first.ids == second.ids


def test_legs_that_need_no_vector_run_while_the_callers_embedder_does(connect):
    text_ran = threading.Event()

    def embed(texts):
        assert text_ran.wait(5)
        return [[3, 4]]

    script = Script(replies={"text": lambda leg: text_ran.set() or Ranked(["a", "b"], [2.0, 1.0])})
    assert connect(script, embedder=embed).search("pear").ids == ["b", "a", "c"]
    assert [request.argument.vector.tolist() for request in script.sent if request.name == "dense"] == [[3, 4]]
    assert script.times("text") == 1
