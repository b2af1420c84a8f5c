"""What differs on Amazon OpenSearch Serverless."""

from __future__ import annotations

from collections.abc import Mapping

from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError, IndexNotFoundError, InvalidInputError, UnsupportedError

_NO_SCRIPTS = "This Amazon OpenSearch Serverless collection runs no scripts."
_SCRIPT = {"query": {"script_score": {"query": {"ids": {"values": ["0"]}}, "script": {"source": "1"}}}, "size": 1}


def has_no_refresh(path: str) -> Steps[bool]:
    """What tells the service from a cluster behind a gateway that hides the root."""
    try:
        yield Http("POST", f"{path}/_refresh", tolerated=(401, 403))
    except IndexNotFoundError:
        return False
    except UnsupportedError:
        return True
    return False


def missing_scripts(path: str) -> Steps[Mapping[str, str]]:
    """The capabilities that a collection lacks for want of scripts."""
    try:
        yield Http("POST", f"{path}/_search?filter_path=took,error", encode(_SCRIPT))
    except (InvalidInputError, AuthError):
        return {"exact": _NO_SCRIPTS}
    return {}


def with_engine(mapping: Json, engine: str | None) -> Json:
    """The mapping with this engine for every graph that names Lucene's, which the service does not have."""
    if mapping.get("type") == "knn_vector" and mapping.get("method", {}).get("engine") == "lucene":
        method = {name: value for name, value in mapping["method"].items() if name != "engine"}
        return mapping | {"method": method | ({"engine": engine} if engine else {})}
    fields = {name: with_engine(entry, engine) for name, entry in mapping.get("properties", {}).items()}
    return mapping | {"properties": fields} if fields else mapping


def put_index(path: str, body: Json) -> Steps[None]:
    """A classic collection needs Faiss named, to filter as it searches. A NextGen one refuses any engine."""

    def put(engine: str | None) -> Http:
        return Http("PUT", path, encode(body | {"mappings": with_engine(body["mappings"], engine)}), idempotent=False)

    try:
        yield put("faiss")
    except InvalidInputError as error:
        if "'engine' is not supported" not in str(error):
            raise
        yield put(None)
