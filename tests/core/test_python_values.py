"""Python's own values, records and tables are stored by the written rules, and embedders come in several shapes."""

import asyncio
import dataclasses
import enum
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from pathlib import PurePosixPath
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    DenseField,
    F,
    HybridSearcher,
    InvalidInputError,
    Schema,
    TextField,
    WriteError,
)

KEY = UUID(int=7)
FIELDS = {"name": TextField(), "n": int, "price": float, "day": date, "at": datetime, "tags": list[str], "meta": dict}
EMBEDDED = Schema({"name": TextField(), "v": DenseField(2, "l2", source="name")})


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(slots=True)
class Box:
    cm: int


@pytest.fixture
def docs():
    with HybridSearcher("memory://") as docs:
        docs.create(Schema({**FIELDS, "v": DenseField(2, required=False)}))
        yield docs


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("name", Colour.RED, "red"),
        ("n", Decimal("12"), 12),
        ("n", 3.0, 3),
        ("price", Decimal("19.99"), 19.99),
        ("day", pd.Timestamp("2024-02-29"), date(2024, 2, 29)),
        ("at", date(2024, 2, 29), datetime(2024, 2, 29, tzinfo=UTC)),
        ("tags", {"b", "a"}, ["a", "b"]),
        ("tags", np.array(["a"]), ["a"]),
    ],
)
def test_a_declared_field_converts_where_nothing_is_lost(docs, field, given, stored):
    docs.upsert([{"id": KEY, field: given}])
    assert repr(docs.get([KEY])) == repr([{"id": str(KEY), field: stored}])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (KEY, str(KEY)),
        (PurePosixPath("/docs/a.pdf"), "/docs/a.pdf"),
        (Colour.RED, "red"),
        (Decimal("0.1"), 0.1),
        (Decimal("3"), 3),
        (date(2024, 2, 29), "2024-02-29"),
        (time(9, 30), "09:30:00"),
        (datetime(2024, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))), "2024-01-01T00:00:00+00:00"),
        (np.float32(0.5), 0.5),
        (np.True_, True),
    ],
)
def test_an_undeclared_value_is_found_by_the_value_that_was_given(docs, given, stored):
    docs.upsert([{"id": "a", "meta": {"x": given}}])
    assert repr(list(docs.scan(F("meta.x") == given))) == repr([{"id": "a", "meta": {"x": stored}}])


def test_what_loaders_put_in_metadata(docs):
    given = {"points": ((1, 2.5),), "pages": {3, 1}, 7: Box(4), "cell": float("nan"), "made": datetime(2024, 1, 1)}
    docs.upsert([{"id": "a", "meta": given | {"array": np.arange(2)}}])
    stored = {"points": [[1, 2.5]], "pages": [1, 3], "7": {"cm": 4}, "cell": None, "made": "2024-01-01T00:00:00"}
    assert docs.get(["a"])[0]["meta"] == stored | {"array": [0, 1]}


@pytest.mark.parametrize(
    "values",
    [
        {"price": Decimal("0.12345678901234567890")},
        {"price": Decimal("NaN")},
        {"n": Decimal("1.5")},
        {"n": float(2**53)},
        {"day": datetime(2024, 1, 1, 9)},
        {"meta": {1: "a", "1": "b"}},
        {"meta": {"x": Decimal("1e-999")}},
        {"meta": {"x": object()}},
        {"meta": {"x": np.timedelta64(3, "D")}},
    ],
)
def test_a_value_that_would_be_lost_is_named_with_its_id_and_field(docs, values):
    with pytest.raises(WriteError, match=f"{KEY}.*'{next(iter(values))}"):
        docs.upsert([{"id": KEY, **values}])


def test_dataclasses_and_pydantic_models(docs):
    class Product(pydantic.BaseModel):
        id: UUID
        price: Decimal | None = None
        n: int = 5

    row = dataclasses.make_dataclass("Row", ["id", "meta"])("b", Box(4))
    docs.upsert([Product(id=KEY, n=1), row])
    docs.update([Product(id=KEY, price="9.90")])
    assert docs.get([KEY, "b"]) == [{"id": str(KEY), "price": 9.9, "n": 1}, {"id": "b", "meta": {"cm": 4}}]
    with pytest.raises(InvalidInputError, match="list or stream"):
        docs.upsert(Product(id=KEY))


ROWS = [
    {"id": "a", "name": "pear", "n": 1, "price": 0.5, "day": date(2024, 1, 2), "tags": ["x"], "v": [1.0, 2.0]},
    {"id": "b", **dict.fromkeys(["name", "n", "price", "day", "tags", "v"])},
]
TABLES = {
    "pandas": pd.DataFrame,
    "pandas with an index": lambda rows: pd.DataFrame(rows).set_index("id"),
    "pandas with nullable types": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas from Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(date_as_object=False),
    "Polars": pl.DataFrame,
    "lazy Polars": pl.LazyFrame,
    "Arrow": pa.Table.from_pylist,
    "an Arrow batch": pa.RecordBatch.from_pylist,
    "an Arrow stream": lambda rows: pa.Table.from_pylist(rows).to_reader(),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_with_empty_cells(docs, table):
    assert docs.upsert(table(ROWS)).written == 2
    found = docs.get(["a", "b"])
    assert found == ROWS and type(found[0]["n"]) is int


@pytest.mark.parametrize("key", [pd.NA, np.array([1, 2])])
def test_an_id_that_cannot_be_compared_is_rejected(docs, key):
    assert list(docs.upsert([{"id": key}], on_error="collect").rejected) == ["#1"]


def test_a_progress_that_is_no_function_is_refused_before_anything_is_written(docs):
    with pytest.raises(InvalidInputError, match="progress"):
        docs.upsert([{"id": "a"}], progress=True)
    assert docs.count() == 0


def lengths(texts):
    return [[len(text), 0] for text in texts]


def test_embed_takes_what_a_write_takes():
    docs = HybridSearcher("memory://", embedder=lengths)
    docs.create(EMBEDDED)
    first, second = docs.embed(pd.DataFrame({"name": ["pear", None]}), "v")
    assert (first.tolist(), second) == ([4, 0], None)
    for given, field in [(None, "v"), (["pear"], "v"), ([{"name": 5}], "v"), ([], ["v"])]:
        with pytest.raises(InvalidInputError):
            docs.embed(given, field)


def test_a_copy_that_is_edited_and_written_again_never_brings_its_old_vector_back():
    docs = HybridSearcher("memory://", embedder=lengths)
    docs.create(EMBEDDED)
    docs.upsert([{"id": "a", "name": "pear"}])
    [copy] = docs.get(["a"])
    for write, name in [(docs.upsert, "fig"), (docs.upsert, "fig"), (docs.update, "banana"), (docs.upsert, "pear")]:
        write([copy | {"name": name}])
        assert docs.get(["a"])[0]["v"] == [len(name), 0]
    docs.upsert([copy | {"v": [9, 9]}], vectors="given")
    assert docs.get(["a"])[0]["v"] == [9, 9]


def test_replace_embeds_a_document_that_was_stored_without_its_vector():
    docs, given, where = HybridSearcher("memory://"), [{"id": "a", "name": "pear"}], F("id") == "a"
    docs.create(Schema({"name": TextField(), "v": DenseField(2, "l2", source="name", required=False)}))
    docs.upsert(given)
    failed = docs.with_embedder(lambda texts: 1 / 0).replace(given, where=where, on_error="collect")
    assert (list(failed.rejected), failed.unchanged) == (["a"], 0)
    results = [docs.with_embedder(embedder).replace(given, where=where) for embedder in (None, lengths, lengths)]
    assert [(result.written, result.unchanged) for result in results] == [(0, 1), (1, 0), (0, 1)]
    assert docs.get(["a"])[0]["v"] == [4, 0]


def test_a_function_embeds_a_batch_of_queries_in_one_call():
    calls = []

    def embed(texts):
        calls.append(texts)
        return [[len(text), 0] for text in texts]

    docs = HybridSearcher("memory://", embedder=embed)
    docs.create(EMBEDDED)
    docs.upsert([{"id": "a", "name": "x"}, {"id": "b", "name": "xxxx"}])
    assert [hits.ids[0] for hits in docs.search_many(["y", "yyyy", "y"])] == ["a", "b", "a"]
    assert calls == [["x", "xxxx"], ["y", "yyyy"]]


async def test_async_embedders_are_awaited_and_their_queries_run_together():
    class Hosted:
        running = most = 0

        async def aembed_documents(self, texts):
            return [[len(text), 0] for text in texts]

        async def aembed_query(self, text):
            self.running += 1
            self.most = max(self.most, self.running)
            await asyncio.sleep(0)
            self.running -= 1
            return [len(text), 0]

    hosted = Hosted()
    for embedder in (hosted, hosted.aembed_documents):
        async with AsyncHybridSearcher("memory://", embedder=embedder) as docs:
            await docs.create(EMBEDDED)
            await docs.upsert({"id": str(size), "name": "x" * size} for size in range(1, 41))
            found = await docs.search_many("y" * size for size in range(1, 41))
            assert [hits.ids[0] for hits in found] == [str(size) for size in range(1, 41)]
    assert hosted.most == 16


@pytest.mark.parametrize("also", [{}, {"v": DenseField(2, "l2")}], ids=["the vector", "part of its source"])
def test_text_is_not_changed_under_a_vector_that_the_schema_hides(tmp_path, also):
    seen = {"name": TextField(), "n": int}
    with (
        HybridSearcher(tmp_path / "index", embedder=lengths) as whole,
        HybridSearcher(tmp_path / "index", embedder=lengths, schema=Schema(seen | also)) as narrow,
    ):
        whole.create(Schema({**seen, "more": TextField(), "v": DenseField(2, "l2", source=["name", "more"])}))
        whole.upsert([{"id": "a", "name": "pear", "more": "jam"}])
        [copy] = narrow.get(["a"])
        for write in (narrow.upsert, partial(narrow.replace, where=F("id") == "a")):
            with pytest.raises(WriteError, match="'v' is made from 'name'"):
                write([copy | {"name": "fig"}])
            write([copy | {"n": 1}])
        with pytest.raises(WriteError, match="'v' is made from 'name'"):
            narrow.update([{"id": "a", "name": "fig"}])
        narrow.update([{"id": "a", "n": 2}])
        assert whole.get(["a"]) == [{"id": "a", "name": "pear", "more": "jam", "n": 2, "v": [8, 0]}]
