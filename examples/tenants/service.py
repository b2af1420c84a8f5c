"""A multi-tenant search service. HYBRIDSEARCHER_URL chooses the engine; nothing else changes with it."""

import json
import os
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from hybridsearcher import (
    AsyncHybridSearcher,
    DeadlineError,
    DenseField,
    Embedder,
    EngineUnavailableError,
    F,
    HybridSearchError,
    InvalidInputError,
    Schema,
    TextField,
    UnsupportedError,
    WriteError,
)

MODEL, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", 384
SCHEMA = Schema(
    {
        "tenant": str,
        "key": str,
        "text": TextField(),
        "tags": list[str],
        "embedding": DenseField(DIMENSIONS, source="text", model=MODEL),
    }
)
RETURNED = ["key", "text", "tags"]


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str = Field(max_length=16_000)
    tags: list[str] = []


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str
    where: dict[str, Any] | None = None
    limit: int = Field(10, le=100)
    offset: int = 0


class Tenant:
    """All that a request may touch."""

    def __init__(self, docs: AsyncHybridSearcher, name: str) -> None:
        self._docs, self._name = docs, name
        self.view = docs.scoped(F("tenant") == name)

    def id(self, key: str) -> str:
        # Tenants choose their own keys, so the same key must be a different document for each.
        return json.dumps([self._name, key], ensure_ascii=False)

    async def store(self, key: str, note: Note) -> None:
        await self._docs.upsert([{"id": self.id(key), "tenant": self._name, "key": key, **note.model_dump()}])


async def authenticate(
    request: Request, login: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
) -> Tenant:
    for token, tenant in request.state.tenants.items():
        if secrets.compare_digest(token.encode(), login.credentials.encode()):
            return tenant
    raise HTTPException(401, "Unknown token.")


CurrentTenant = Annotated[Tenant, Depends(authenticate)]


def create_app(tokens: Mapping[str, str] | None = None, embedder: Embedder | None = None) -> FastAPI:
    """`tokens` maps each bearer token to its tenant; by default it is the JSON in SERVICE_TOKENS."""
    names = json.loads(os.environ["SERVICE_TOKENS"]) if tokens is None else tokens

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        url = os.environ.get("HYBRIDSEARCHER_URL", "memory://")
        async with AsyncHybridSearcher(url, embedder=embedder, timeout=10) as docs:
            await docs.create(SCHEMA, exist_ok=True)
            await docs.search("load the model before the first request", timeout=600)
            yield {"tenants": {token: Tenant(docs, name) for token, name in names.items()}}

    app = FastAPI(title="Notes", lifespan=lifespan)

    @app.exception_handler(HybridSearchError)
    async def explain(request: Request, error: HybridSearchError) -> JSONResponse:
        if isinstance(error, InvalidInputError | UnsupportedError | WriteError):
            return JSONResponse({"detail": str(error)}, 400)
        if isinstance(error, EngineUnavailableError | DeadlineError):
            return JSONResponse({"detail": "Search is unavailable; try again."}, 503)
        raise error

    @app.put("/notes/{key}", status_code=204)
    async def put_note(key: str, note: Note, tenant: CurrentTenant) -> None:
        await tenant.store(key, note)

    @app.get("/notes/{key}")
    async def get_note(key: str, tenant: CurrentTenant) -> dict[str, Any]:
        for note in await tenant.view.get([tenant.id(key)], fields=RETURNED):
            return {name: note[name] for name in RETURNED}
        raise HTTPException(404, "No such note.")

    @app.delete("/notes/{key}", status_code=204)
    async def delete_note(key: str, tenant: CurrentTenant) -> None:
        await tenant.view.delete([tenant.id(key)])

    @app.post("/search")
    async def search(request: Search, tenant: CurrentTenant) -> list[dict[str, Any]]:
        hits = await tenant.view.search(**request.model_dump(), fields=RETURNED)
        return [{**hit.fields, "score": hit.score} for hit in hits]

    return app
