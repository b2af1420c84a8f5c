"""One program gives the same results page on every engine, with only the URL changed."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from hybridsearcher import DenseField, F, Facet, HybridSearcher, Order, Schema, Text, TextField

WORDS = ["rings", "ring", "gold", "silver", "café", "chain", "lamp", "<b>small</b>", "engraved"]
START = datetime(2024, 1, 1, tzinfo=UTC)
FIELDS = {"title": TextField("en"), "v": DenseField(2), "brand": str, "tags": list[str], "price": float, "stock": int}
SCHEMA = Schema({**FIELDS, "added": datetime, "metadata": dict})


def catalogue():
    random = Random(0)
    for number in range(400):
        yield {
            "id": f"p{number}",
            "title": " ".join(random.choices(WORDS, k=random.randint(1, 4))),
            "v": [1, number / 100],
            "brand": random.choice(["Acme", "acme", "Bolt", "Ünal", None]),
            "tags": random.choices(["new", "sale", "gift"], k=random.randint(0, 3)),
            "price": random.choice([None, random.randint(1, 400) / 4]),
            "stock": random.randint(0, 5),
            "added": START + timedelta(hours=random.randrange(100)),
            "metadata": {"parent": f"set{random.randrange(12)}"},
        }


def program(url):
    with HybridSearcher(url, timeout=120) as shop:
        shop.create(SCHEMA)
        try:
            shop.upsert(catalogue())
            facets = ["brand", Facet("tags", where={}), Facet("price", ranges=[10, 50])]
            page = {"where": F("stock") > 0, "total": True, "facets": facets, "highlight": ["title"]}
            near = {"vector": [1, 0], "min_similarity": 0.9}
            searches = [
                shop.search("ring cafe", **near, **page, sort=["price", "-added"]),
                shop.search("ring cafe", **near, **page, sort=["price", "-added"], offset=150),
                shop.search(legs=[Text("gold ring", match="phrase")], **page, sort=["-brand"], group_by="brand"),
                shop.search(**page, sort=["-added"], group_by="metadata.parent", per_group=2, offset=10),
                shop.search(**near, **page, legs=[Order("-price", 0.5)], group_by="metadata.parent"),
                shop.scoped(F("brand") == "Bolt").search(**page),
            ]
        finally:
            shop.drop()
    return [
        (
            hits.total,
            {name: list(counts.items()) for name, counts in hits.facets.items()},
            *((hit.id, hit.fields, hit.highlights) for hit in hits),
        )
        for hits in searches
    ]


@pytest.fixture(scope="module")
def expected():
    pages = program("memory://")
    assert all(total and len(hits) >= 5 for total, _, *hits in pages)
    assert any(highlights["title"] for _, _, highlights in pages[0][2:])
    return pages


@pytest.mark.parametrize(
    "engine", ["opensearch2", "opensearch3", "elasticsearch", "milvus_server", "doris", "postgresql"]
)
def test_a_server_gives_the_embedded_engines_pages(expected, engine, request, index_name):
    assert program(request.getfixturevalue(engine).url(index_name)) == expected


def test_milvus_lite_gives_the_embedded_engines_pages(expected, tmp_path):
    assert program(f"milvus+lite://{tmp_path}/shop") == expected
