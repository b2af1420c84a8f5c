"""The URL that names an engine and an index. Its text forms never show a secret."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.values import as_str

FILE_SCHEME = "file"
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
# A mistyped URL must not become a folder, least of all one named after a password.
_NEARLY_A_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]+(:|//)|.*://", re.DOTALL)
_MISPLACED_IN_PATH = re.compile(r"[&;]\w+=")
_MISPLACED_IN_QUERY = re.compile(r"[?;]\w+=")
_OTHER_HOSTS = re.compile(r"([^/]*//(?:[^/?#]*@)?+[^/?#,]*),([^/?#]*)")
_PUBLIC_OPTIONS = ("tls", "ca", "db", "id_field")
_ESCAPE_HINT = "Percent-encode any of @ : / ? # [ ] in a user name, password or option."


@dataclass(frozen=True, repr=False)
class Url:
    """A parsed URL. A plain path has the scheme "file". Every part is percent-decoded.

    Attributes:
        scheme: What chooses the driver.
        host: The first host.
        port: Its port.
        path: What follows the hosts.
        user: The login's name.
        password: The login's password.
        options: The options after "?".
    """

    scheme: str
    host: str | None = None
    port: int | None = None
    path: str = ""
    user: str | None = None
    password: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    other_hosts: tuple[tuple[str, int | None], ...] = ()
    """The hosts and ports that follow the first, after commas."""

    @classmethod
    def parse(cls, url: str | os.PathLike[str]) -> Url:
        """Parse a URL, or a folder's path.

        Args:
            url: What the searcher was given.
        """
        if isinstance(url, os.PathLike):
            return cls(FILE_SCHEME, path=os.fspath(url))
        if not isinstance(url, str) or not url.strip() or "\0" in url:
            raise InvalidInputError("The URL must be a folder's path, or text such as opensearch://host:9200/index.")
        as_str("The URL", url)
        if _SCHEME.match(url):
            return _parse_with_scheme(url)
        if _NEARLY_A_URL.match(url):
            raise InvalidInputError(
                "The URL must start with SCHEME:// as in opensearch://host:9200/index. For a folder, start with ./"
            )
        return cls(FILE_SCHEME, path=url)

    def segments(self, *names: str) -> list[str]:
        """Return the parts of the path, or raise if there are too few or too many.

        Args:
            *names: What each part is, for the error message, as in `segments("database", "table")`.
        """
        parts = self.path.strip("/").split("/")
        if len(parts) != len(names) or not all(parts) or not self.host:
            form = "/".join(name.upper() for name in names)
            raise InvalidInputError(f"The URL must have the form {self.scheme}://HOST:PORT/{form}.")
        return parts

    @property
    def hosts(self) -> tuple[tuple[str, int | None], ...]:
        """Every host with its port."""
        return () if self.host is None else ((self.host, self.port), *self.other_hosts)

    def check_options(self, known: Collection[str]) -> None:
        """Raise `InvalidInputError` for an option that is unknown or has a wrong value.

        Args:
            known: The options that the driver takes.
        """
        for name in self.options:
            if name not in known:
                offered = ", ".join(sorted(known)) or "none"
                raise InvalidInputError(f"Unknown URL option {name[:40]!r}; {self.scheme} takes: {offered}.")
        if self.options.get("tls", "true").lower() not in ("true", "false"):
            raise InvalidInputError("The URL option tls is true or false.")
        if self.ca is not None and not self.tls:
            raise InvalidInputError("The URL option ca has no effect with tls=false.")

    @property
    def ca(self) -> str | None:
        """The file of certificate authorities to trust, if the URL names one."""
        return self.options.get("ca")

    @property
    def tls(self) -> bool:
        """On for every host but loopback, unless the options say otherwise."""
        if "tls" in self.options:
            return self.options["tls"].lower() == "true"
        return self.ca is not None or not all(is_loopback(host) for host, _ in self.hosts)

    @property
    def secrets(self) -> list[str]:
        """The values that must never be shown."""
        private = [value for name, value in self.options.items() if name not in _PUBLIC_OPTIONS]
        return [secret for secret in (self.password, *private) if secret]

    def __str__(self) -> str:
        if self.scheme == FILE_SCHEME:
            return self.path
        # A user name with no password is often a token.
        login = "" if self.user is None else "***@" if self.password is None else f"{quote(self.user, safe='')}:***@"
        hosts = ",".join(authority(*host) for host in self.hosts)
        options = "&".join(
            f"{name}={quote(value) if name in _PUBLIC_OPTIONS else '***'}" for name, value in self.options.items()
        )
        return f"{self.scheme}://{login}{hosts}{quote(self.path)}{'?' if options else ''}{options}"

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"


def _parse_with_scheme(url: str) -> Url:
    try:
        first, others = _without_other_hosts(url)
        parts = urlsplit(first)
        port = parts.port
    except ValueError:
        parts = None  # Raised below, because this error's text and context can quote a piece of the password.
    # A stray "@" past the host means that a password held "/" or "?", and that the host was read wrongly.
    if parts is None or "#" in url or (parts.netloc and "@" in parts.path + parts.query):
        raise InvalidInputError(f"The URL's host or port is not valid. {_ESCAPE_HINT}")
    # Taken for part of a name, a token would be shown wherever that name is.
    if parts.netloc and (_MISPLACED_IN_PATH.search(parts.path) or _MISPLACED_IN_QUERY.search(parts.query)):
        raise InvalidInputError(f"The URL's first option follows ?, and each further one follows &. {_ESCAPE_HINT}")
    # Decoded, it would move part of a name into the path before it.
    if parts.netloc and "%2f" in parts.path.lower():
        raise InvalidInputError("A name in the URL cannot hold a slash.")
    options: dict[str, str] = {}
    # Not parse_qsl: that reads "+" as a space, which would damage a base64 key.
    for option in filter(None, parts.query.split("&")):
        name, equals, value = option.partition("=")
        if not equals or not value or not name.isidentifier() or name in options:
            raise InvalidInputError(f"Each URL option must appear once, as name=value. {_ESCAPE_HINT}")
        options[name] = unquote(value)
    user, password = (None if part is None else unquote(part) for part in (parts.username, parts.password))
    return Url(parts.scheme, parts.hostname, port, unquote(parts.path), user, password, options, others)


def _without_other_hosts(url: str) -> tuple[str, tuple[tuple[str, int | None], ...]]:
    """The URL with its first host alone, and the hosts that followed that one."""
    if not (found := _OTHER_HOSTS.match(url)):
        return url, ()
    others = [urlsplit(f"//{other}") for other in found[2].split(",")]
    if not all(other.hostname for other in others) or not urlsplit(found[1]).hostname:
        raise ValueError("a host is empty")
    return found[1] + url[found.end() :], tuple((other.hostname or "", other.port) for other in others)


def authority(host: str, port: int | None) -> str:
    """A host and port as a URL or a Host header spells them."""
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
