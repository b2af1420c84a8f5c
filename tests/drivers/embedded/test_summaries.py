"""Totals, facets and sorting on several segments, some of whose rows have been replaced or deleted."""

from random import Random

from hybridsearcher import F, Facet, TextField
from hybridsearcher.drivers.embedded import indexer
from hybridsearcher.testing import page_reference


def test_pages_follow_every_write(make, monkeypatch):
    monkeypatch.setattr(indexer, "_GROWTH", 0)  # No segment is merged with another.
    random, stored = Random(0), {}
    docs = make({"body": TextField(), "brand": str, "n": int, "tags": list[str]}, id_type=int)
    facets = [Facet("brand", 4), Facet("n", ranges=[3, 7]), Facet("tags", 2)]
    for size in (200, 40, 60, 3, 90, 1):
        for key in (keys := random.sample(range(300), size)):
            stored[key] = {
                "id": key,
                "body": random.choice(["pear", "plum", "pear plum"]),
                "brand": random.choice([None, f"b{random.randint(0, size // 8)}"]),
                "n": random.choice([None, *range(10)]),
                "tags": random.choices("abcde", k=random.randint(0, 3)),
            }
        docs.upsert([stored[key] for key in keys])
        docs.delete([stored.pop(key)["id"] for key in random.sample(sorted(stored), 10)])
        matches = [one for one in stored.values() if "pear" in one["body"] and one["id"] >= 20]
        for sort in (["-n", "brand"], ["brand", "-id"]):
            hits = docs.search("pear", where=F("id") >= 20, total=True, facets=facets, sort=sort, offset=5)
            assert (hits.total, hits.ids) == (len(matches), page_reference.in_order(matches, sort)[5:15])
            for facet in facets:
                expected = page_reference.facet(matches, facet.field, facet.limit, facet.ranges)
                assert list(hits.facets[facet.field].items()) == expected
