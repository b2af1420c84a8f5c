"""Settings that give a Java server TLS from a private authority, and three users: admin, reader and writer."""

import base64
import hashlib
import json
import os

from tests.servers.server import LOOPBACK, password_of

ROLES = {
    "read_only": {"indices": [{"names": ["*"], "privileges": ["read"]}]},
    "indexes_only": {"indices": [{"names": ["*"], "privileges": ["all"]}]},
}
ROLE_OF_USER = {"admin": "superuser", "reader": "read_only", "writer": "indexes_only"}

# The two roles of docs/engines/connecting.md, and one without their cluster permissions.
OPENSEARCH_ROLES = {
    "reader": (["cluster_composite_ops_ro"], ["read", "indices:admin/get"]),
    "writer": (["cluster_composite_ops"], ["crud", "manage"]),
    "indexes_only": ([], ["indices_all"]),
    "admin": (["*"], ["*"]),
}


def as_yaml(mapping):
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in mapping.items())


def _certificates(folder):
    """Write them, and give the admin's login."""
    import trustme
    from cryptography.hazmat.primitives import serialization

    (config := folder / "config").mkdir()
    authority = trustme.CA()
    certificate = authority.issue_cert(LOOPBACK, "localhost")
    for place in (folder, config):
        authority.cert_pem.write_to_path(place / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(config / "http.pem")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (config / "http.key").write_bytes(key.private_bytes(*forms))
    options = {"tls": "true", "ca": str(folder / "ca.pem")}
    return {"user": "admin", "password": password_of("admin"), "options": options}


def for_elasticsearch(folder):
    """The settings, and the admin's login."""
    login, config = _certificates(folder), folder / "config"
    (config / "roles.yml").write_text(as_yaml(ROLES))
    (config / "users").write_text("".join(f"{user}:{_hash(password_of(user))}\n" for user in ROLE_OF_USER))
    (config / "users_roles").write_text("".join(f"{role}:{user}\n" for user, role in ROLE_OF_USER.items()))
    settings = {
        "xpack.security.enabled": True,
        "xpack.security.autoconfiguration.enabled": False,
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.certificate": "http.pem",
        "xpack.security.http.ssl.key": "http.key",
    }
    return settings, login


def for_opensearch(folder):
    """The same for the security plugin. Each user has the role of its name."""
    import bcrypt

    login, config = _certificates(folder), folder / "config" / "opensearch-security"
    basic = {"type": "basic", "challenge": True}
    domain = {
        "http_enabled": True,
        "order": 0,
        "http_authenticator": basic,
        "authentication_backend": {"type": "intern"},
    }
    users = OPENSEARCH_ROLES
    files = {
        "config": {"config": {"dynamic": {"authc": {"basic": domain}}}},
        "internal_users": {
            user: {"hash": bcrypt.hashpw(password_of(user).encode(), bcrypt.gensalt(4)).decode()} for user in users
        },
        "roles": {
            role: {
                "cluster_permissions": cluster,
                "index_permissions": [{"index_patterns": ["*"], "allowed_actions": index}],
            }
            for role, (cluster, index) in OPENSEARCH_ROLES.items()
        },
        "roles_mapping": {user: {"users": [user]} for user in users},
        **{name: {} for name in ("action_groups", "tenants", "nodes_dn")},
        **{name: {"config": {"enabled": False}} for name in ("whitelist", "allowlist")},
    }
    config.mkdir()
    for name, entries in files.items():
        meta = {"_meta": {"type": name.replace("_", ""), "config_version": 2}}
        (config / f"{name}.yml").write_text(as_yaml(meta | entries))
    pems = {"pemcert_filepath": "http.pem", "pemkey_filepath": "http.key", "pemtrustedcas_filepath": "ca.pem"}
    settings = {
        **{f"ssl.{layer}.{name}": file for layer in ("http", "transport") for name, file in pems.items()},
        "ssl.http.enabled": True,
        "nodes_dn": ["*"],
        "allow_default_init_securityindex": True,
    }
    return {f"plugins.security.{name}": value for name, value in settings.items()}, login


def _hash(password):
    """The users file's PBKDF2 form. `elasticsearch-users` would start a JVM for each user."""
    rounds, salt = 10_000, os.urandom(32)
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds, 32)
    return f"{{PBKDF2}}{rounds}${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"
