"""A shop's search page. Run it with an index's URL to choose the engine; nothing else changes with it."""

import argparse
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from catalogue import products
from fastapi import FastAPI, Request
from fastapi import Query as Parameters
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from hybridsearcher import (
    AsyncHybridSearcher,
    DeadlineError,
    Dense,
    DenseField,
    EngineUnavailableError,
    Facet,
    Hit,
    InvalidInputError,
    Leg,
    Order,
    Schema,
    Text,
    TextField,
)

SCHEMA = Schema(
    {
        "title": TextField("en", prefixes=True, synonyms=[["torch", "flashlight"], ["backpack", "rucksack"]]),
        "description": TextField("en"),
        "embedding": DenseField(384, source=["kind", "description"], model="Xenova/all-MiniLM-L6-v2"),
        **dict.fromkeys(["kind", "category", "brand", "colour"], str),
        "features": list[str],
        "price": float,
        "rating": float,
        "added": datetime,
    },
    id_type=int,
)
PAGE_SIZE = 12
LEAST_SIMILARITY = 0.35
"""With this model, less than that is rarely about the same thing, so nonsense finds nothing."""
PRICE_ENDS = [50, 100, 200]
PRICES = {f"{low or 0}-{high or ''}": (low, high) for low, high in pairwise([None, *PRICE_ENDS, None])}
SORTS = {"best": None, "cheapest": ["price"], "dearest": ["-price"], "rating": ["-rating"], "newest": ["-added"]}
FACETS = ["category", "price", "brand", "colour", "features"]


class Search(BaseModel):
    """The page's query string. Values of one facet are alternatives, and different facets must all hold."""

    q: str = Field("", max_length=200)
    sort: Literal[*SORTS] = "best"
    page: int = Field(1, ge=1, le=800)
    category: list[str] = []
    price: list[Literal[*PRICES]] = []
    brand: list[str] = []
    colour: list[str] = []
    features: list[str] = []

    def where(self, without: str | None = None) -> dict[str, Any]:
        ticked = {name: values for name in FACETS if name != without and (values := getattr(self, name))}
        tests = [{"$or": [{name: _test(name, value)} for value in values]} for name, values in ticked.items()]
        return {"$and": tests} if tests else {}


def _test(name: str, value: str) -> dict[str, Any]:
    if name == "price":
        return {test: end for test, end in zip(("$gte", "$lt"), PRICES[value], strict=True) if end is not None}
    return {"$contains" if name == "features" else "$eq": value}


def _marked(hit: Hit, field: str) -> list[tuple[str, bool]]:
    """The field as pieces of plain text, each with whether it matched. The page never treats them as HTML."""
    snippets = (hit.highlights or {}).get(field)
    return snippets[0].parts() if snippets else [(hit.fields[field], False)]


def create_app(url: str = "memory://") -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with AsyncHybridSearcher(url, timeout=120) as docs:
            await docs.create(SCHEMA, exist_ok=True)
            if not await docs.count():
                await docs.upsert(products())
            await docs.search("load the model before the first request")
            yield {"docs": docs, "index": await docs.describe()}

    app = FastAPI(title="Shop", lifespan=lifespan)

    @app.exception_handler(InvalidInputError)
    async def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(EngineUnavailableError)
    @app.exception_handler(DeadlineError)
    async def apologise(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": "Search is unavailable; try again."}, 503)

    @app.get("/api/search")
    async def search(asked: Annotated[Search, Parameters()], request: Request) -> dict[str, Any]:
        legs: list[Leg] = []
        if asked.q.strip():
            typos = "typos" not in request.state.index.lacks
            legs = [
                Text(asked.q, {"title": 3, "description": 1}, match="all", typos=typos),
                Dense(asked.q, min_score=LEAST_SIMILARITY, window=500),
                Order("-rating", weight=0.2),
            ]
        hits = await request.state.docs.search(
            legs=legs,
            where=asked.where(),
            total=True,
            # Each facet is counted without its own ticks, so that it shows what ticking another value would add.
            facets=[
                Facet(name, ranges=PRICE_ENDS if name == "price" else None, where=asked.where(name)) for name in FACETS
            ],
            sort=SORTS[asked.sort] or (None if legs else ["-rating"]),
            highlight=["title", "description"],
            limit=PAGE_SIZE,
            offset=PAGE_SIZE * (asked.page - 1),
            timeout=10,
        )
        facets = {**hits.facets, "price": {name: hits.facets["price"][ends] for name, ends in PRICES.items()}}
        return {
            "total": hits.total,
            "pages": -(-hits.total // PAGE_SIZE),
            "facets": {name: list(counts.items()) for name, counts in facets.items()},
            "products": [
                {**hit.fields, "id": hit.id, "title": _marked(hit, "title"), "description": _marked(hit, "description")}
                for hit in hits
            ],
            "engine": request.state.index.engine,
            "milliseconds": round(1000 * hits.timings["total"]),
        }

    @app.get("/api/suggest")
    async def suggest(q: Annotated[str, Parameters(max_length=200)], request: Request) -> list[dict[str, Any]]:
        leg = Text(q, ["title"], match="all", prefix=True)
        hits = await request.state.docs.search(legs=[leg], group_by="kind", highlight=["title"], limit=6, timeout=10)
        return [{"title": _marked(hit, "title"), "category": hit.fields["category"]} for hit in hits]

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="memory://", help="the index, which is made and filled if need be")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    uvicorn.run(create_app(options.url), port=options.port)
