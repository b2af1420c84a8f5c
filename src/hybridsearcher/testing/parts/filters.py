"""Random filters against a plain Python evaluator, through every call that takes one."""

from __future__ import annotations

from hybridsearcher.filters import F
from hybridsearcher.limits import MAX_FILTER_DEPTH, MAX_FILTER_VALUES
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Ranking, Text
from hybridsearcher.testing.checks import REFUSALS, about
from hybridsearcher.testing.corpus import EVERYTHING, FILTERABLE, SIZE, JsonFilter, random_filter, random_test
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of


def _assert_holds_everywhere(kit: Kit, where: JsonFilter) -> None:
    expected, legs = passing(where, kit.corpus.documents), kit.corpus.finding_all()
    everyone = passing(None, kit.corpus.documents)
    with about(where):
        assert kit.docs.count(where) == len(expected)
        assert ids_of(kit.docs.scan(where, fields=[])) == expected
        [found] = kit.docs.search_legs([Query(legs=[*legs, Ranking(everyone)], where=where, window=EVERYTHING)])
        assert {name: sorted(leg.ids) for name, leg in found.items()} == dict.fromkeys(found, expected)
        assert sorted(kit.docs.search(legs=legs, where=where, window=EVERYTHING, limit=SIZE, fields=[]).ids) == expected


class Filters(Suite):
    def test_every_operator_on_every_type(self, kit: Kit) -> None:
        filters = []
        for path, (_, operators) in FILTERABLE.items():
            for operator in operators * self.rounds:
                filters += [random_test(kit.random, path, operator), {"$not": random_test(kit.random, path, operator)}]
        queries = [Query("common", where=where, window=EVERYTHING) for where in filters]
        for where, legs in zip(filters, kit.docs.search_legs(queries), strict=True):
            assert sorted(legs["text"].ids) == passing(where, kit.corpus.documents), where

    def test_neighbouring_values_are_told_apart(self, kit: Kit) -> None:
        for path in ("label", "size", "price", "seen"):
            for value in FILTERABLE[path][0]:
                where = {path: {kit.random.choice(["$eq", "$eq", "$lt", "$gte"]): value}}
                assert kit.docs.count(where) == len(passing(where, kit.corpus.documents)), where

    def test_random_filters(self, kit: Kit) -> None:
        for _ in range(12 * self.rounds):
            _assert_holds_everywhere(kit, random_filter(kit.random))

    def test_an_empty_list_or_string_is_not_null(self, kit: Kit) -> None:
        for path in ("tags", "meta.inner.codes", "label"):
            _assert_holds_everywhere(kit, {path: {"$null": True}})
        _assert_holds_everywhere(kit, {"$not": {"tags": {"$contains": ""}}})

    def test_the_deepest_filter(self, kit: Kit) -> None:
        where: JsonFilter = {"size": {"$gte": 0}}
        for level in range(MAX_FILTER_DEPTH - 1):
            key = kit.random.choice(FILTERABLE["id"][0])
            # None of these settles the result for many documents, so the innermost test still shows in it.
            shapes: list[JsonFilter] = [
                {"$or": [{"id": {"$eq": key}}, where]},
                {"$and": [{"id": {"$gt": "D2"}}, where]},
                {"$not": where},
            ]
            where = shapes[level % 3]
        _assert_holds_everywhere(kit, where)

    def test_the_widest_filter(self, kit: Kit) -> None:
        _assert_holds_everywhere(kit, {"size": {"$nin": list(range(MAX_FILTER_VALUES))}})
        _assert_holds_everywhere(kit, {"$or": [{"id": {"$eq": f"d{number}"}} for number in range(200)]})

    def test_a_filter_applies_before_the_window(self, kit: Kit) -> None:
        where = {"id": {"$in": kit.random.sample(FILTERABLE["id"][0], 6)}}
        [found] = kit.docs.search_legs([Query(legs=kit.corpus.finding_all(), where=where, window=5, limit=5)])
        for name, leg in found.items():
            assert len(leg.ids) == 5, name
            assert set(leg.ids) <= set(where["id"]["$in"]), name

    def test_a_legs_own_filter_joins_the_searchs(self, kit: Kit) -> None:
        shared, own = {"size": {"$gte": 0}}, {"flag": {"$ne": True}}
        legs: list[Leg] = [Text("common", where=own), Dense([0, 0, 0], "spot")]
        [found] = kit.docs.search_legs([Query(legs=legs, where=shared, window=EVERYTHING)])
        assert sorted(found["text"].ids) == passing({**shared, **own}, kit.corpus.documents)
        assert sorted(found["dense"].ids) == passing(shared, kit.corpus.documents)

    def test_a_filter_leaves_no_mark_on_a_score(self, kit: Kit) -> None:
        where = (F("label") == "a") | (F("size") >= 0) | F("tags").contains("a")
        leg = Dense([0, 0, 0], "spot")
        plain, filtered = kit.docs.search_many([Query(legs=[leg], where=w, limit=EVERYTHING) for w in (None, where)])
        assert filtered
        assert {(hit.id, round(hit.score, 4)) for hit in filtered} <= {(hit.id, round(hit.score, 4)) for hit in plain}

    def test_text_is_filtered_by_its_whole_value_or_not_at_all(self, kit: Kit) -> None:
        where = {"body": {"$in": ["common", kit.corpus.documents[0]["body"]]}}
        try:
            found = ids_of(kit.docs.scan(where))
        except REFUSALS as error:
            assert "body" in str(error)
        else:
            assert found == passing(where, kit.corpus.documents)
