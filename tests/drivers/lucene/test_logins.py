"""Passwords, privileges and a private certificate authority, on real servers with security on."""

import contextlib

import pytest

from hybridsearcher import AuthError, DenseField, EngineUnavailableError, F, InvalidInputError, Schema, Text, TextField

SCHEMA = Schema({"body": TextField(), "spot": DenseField(2, "l2"), "tags": list[str], "meta": {"team": str}})
DOCUMENTS = [
    {"id": "a", "body": "pear", "spot": [0.0, 0.0], "tags": [], "meta": {"team": "red", "free": 1}},
    {"id": "b", "body": "jam", "spot": [1.0, 1.0], "meta": {"team": "blue"}},
]


@pytest.fixture
def secure(elasticsearch_secure, searcher, index_name):
    """The index is made by a login that has no cluster privilege."""
    docs = searcher(elasticsearch_secure.as_user("writer").url(index_name))
    docs.create(SCHEMA)
    docs.upsert(DOCUMENTS)
    yield elasticsearch_secure
    docs.drop()


def test_a_login_that_may_only_read(secure, either, index_name):
    url = secure.as_user("reader").url(index_name)
    docs = either(url, schema=SCHEMA)
    assert docs.search("pear", vector=[1, 1], where=F("meta.team") == "red").ids == ["a"]
    assert docs.get(["a", "b"]) == list(docs.scan()) == DOCUMENTS
    assert docs.count(F("tags").is_null()) == 1
    for write in (lambda: docs.upsert(DOCUMENTS), lambda: docs.delete(["a"]), docs.drop):
        with pytest.raises(AuthError, match="privilege"):
            write()
    with pytest.raises(AuthError, match="privilege"):
        docs.delete(where=F("meta.team") == "red")
    assert either(url).search("jam").ids == ["b"]


def test_every_login_sees_one_identity(secure, searcher, index_name):
    users = ("admin", "writer", "reader")
    assert len({searcher(secure.as_user(user).url(index_name)).describe().identity for user in users}) == 1


def test_a_wrong_password_or_key(secure, either, index_name):
    with pytest.raises(AuthError, match="login was refused") as raised:
        either(secure.as_user("reader", "planted-secret").url(index_name)).count()
    assert "planted-secret" not in repr(raised.value)
    with pytest.raises(AuthError):
        either(secure.as_user("", "").url(index_name, api_key="id:planted-secret")).count()


def test_tls_mistakes_are_named(secure, either, index_name, tmp_path):
    with pytest.raises(EngineUnavailableError, match=r"TLS handshake.*certificate"):
        either(secure.url(index_name, ca=None)).count()
    with pytest.raises(EngineUnavailableError, match="tls=true"):
        either(secure.url(index_name, ca=None, tls=None)).count()
    with pytest.raises(InvalidInputError, match="PEM"):
        either(secure.url(index_name, ca=tmp_path / "absent.pem")).count()


def test_the_callers_client_is_used_and_left_open(secure, either, index_name):
    from elasticsearch import Elasticsearch

    base = Elasticsearch(secure.http, ca_certs=secure.ca)
    with contextlib.closing(base.options(basic_auth=(secure.user, secure.password))) as client:
        for _ in range(2):
            docs = either(f"elasticsearch:///{index_name}", client=client)
            assert docs.search("pear", vector=[0, 0]).ids == ["a", "b"]
            docs.close()


TEXT_ALONE = Schema({"body": TextField(), "title": TextField(), "team": str})
TEXTS = [{"id": key, "body": "pear", "title": "jam", "team": key} for key in "abc"]


def test_the_manuals_roles_for_the_security_plugin(opensearch_secure, searcher, index_name):
    writer, reader = (searcher(opensearch_secure.as_user(user).url(index_name)) for user in ("writer", "reader"))
    writer.create(TEXT_ALONE)
    try:
        writer.upsert(TEXTS)
        writer.delete(where=F("team") == "c")
        legs = [Text("pear", ["body"], name="body"), Text("jam", ["title"], name="title")]
        for docs in (writer, reader):
            assert docs.search(legs=legs).ids == ["a", "b"]
            assert docs.get(["a", "b"]) == list(docs.scan()) == TEXTS[:2]
        with pytest.raises(AuthError, match="privilege"):
            reader.upsert(TEXTS)
        lacking = searcher(opensearch_secure.as_user("indexes_only").url(index_name))
        for call in (lambda: lacking.get(["a"]), lambda: lacking.search(legs=legs), lambda: lacking.upsert(TEXTS)):
            with pytest.raises(AuthError, match="cluster_composite_ops"):
                call()
    finally:
        writer.drop()


def test_those_roles_scan_an_index_that_others_made(opensearch_secure, searcher, index_name):
    opensearch_secure.call("PUT", f"/{index_name}/_doc/a?refresh=true", {"body": "pear"})
    for user in ("reader", "writer"):
        docs = searcher(opensearch_secure.as_user(user).url(index_name))
        assert list(docs.scan()) == [{"id": "a", "body": "pear"}]
    docs.drop()
