"""The multi-tenant example, unchanged on every engine."""

import uuid

import pytest
from fastapi.testclient import TestClient

from examples.tenants.service import create_app
from hybridsearcher import HybridSearcher

pytestmark = pytest.mark.model

RED, BLUE = ({"Authorization": f"Bearer {name}-token"} for name in ("red", "blue"))
NOTES = [
    (RED, "jam", "Boil the pears with sugar until they set", ["food"]),
    (RED, "bike", "Oil the chain and check both brakes", []),
    (BLUE, "jam", "Traffic stood still on the bridge", []),
    (BLUE, "pie", "Pears, sugar and pastry", ["food"]),
]


@pytest.fixture(
    scope="module", params=["memory", "opensearch2", "opensearch3", "elasticsearch", "milvus_server", "doris"]
)
def service(request):
    server = None if request.param == "memory" else request.getfixturevalue(request.param)
    url = server.url(f"service_{uuid.uuid4().hex}") if server else "memory://"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYBRIDSEARCHER_URL", url)
        with TestClient(create_app({"red-token": "red", "blue-token": "blue"})) as client:
            for login, key, text, tags in NOTES:
                assert client.put(f"/notes/{key}", headers=login, json={"text": text, "tags": tags}).status_code == 204
            yield client
    with HybridSearcher(url) as docs:
        docs.drop(missing_ok=True)


def keys(service, login, **search):
    return [hit["key"] for hit in service.post("/search", headers=login, json=search).raise_for_status().json()]


def test_search_finds_by_meaning_within_the_tenant(service):
    assert keys(service, RED, text="fruit preserve") == ["jam", "bike"]
    assert keys(service, BLUE, text="fruit dessert") == ["pie", "jam"]
    assert keys(service, RED, text="bicycle repair", limit=1, offset=1) == ["jam"]


def test_a_filter_narrows_but_cannot_leave_the_tenant(service):
    assert keys(service, RED, text="pears", where={"tags": {"$contains": "food"}}) == ["jam"]
    assert keys(service, RED, text="pears", where={"tenant": "blue"}) == []
    assert keys(service, RED, text="pears", where={"$or": [{"tenant": "blue"}, {"key": "bike"}]}) == ["bike"]


def test_tenants_share_no_keys(service):
    assert service.get("/notes/jam", headers=BLUE).json() == {"key": "jam", "text": NOTES[2][2], "tags": []}
    assert service.get("/notes/pie", headers=RED).status_code == 404
    for login in (RED, BLUE):
        service.put("/notes/draft", headers=login, json={"text": "draft"})
    service.delete("/notes/draft", headers=RED)
    assert [service.get("/notes/draft", headers=login).status_code for login in (RED, BLUE)] == [404, 200]
    service.delete("/notes/draft", headers=BLUE)


def test_bad_requests(service):
    assert service.get("/notes/jam", headers={"Authorization": "Bearer other"}).status_code == 401
    reply = service.post("/search", headers=RED, json={"text": "x", "where": {"tgas": "food"}})
    assert (reply.status_code, "Did you mean 'tags'" in reply.json()["detail"]) == (400, True)
