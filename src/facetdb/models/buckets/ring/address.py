"""A ring's URL.

    cassandra://[user[:password]@]host[:port][,host[:port]...][/keyspace][?option=value&...]

A mistyped URL may have its password anywhere, so no error quotes any value from it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import unquote

from facetdb.errors import InvalidArgument, Unsupported

SCHEME, PORT = "cassandra://", 9042

_STORED_VARIABLES = "FACETDB_RING"

_HOST = re.compile(
    r"(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(\d{1,5}))?", re.A
)
_KEYSPACE = re.compile(r"\w{1,48}", re.A)
_FORM = "cassandra://user:password@host1:9042,host2:9042/keyspace?option=value"


@dataclass(frozen=True)
class Address:
    """How to reach a ring. Buckets with equal addresses share their connections."""

    hosts: tuple[tuple[str, int], ...]
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    password_env: str | None = None
    dc: str | None = None
    dc_env: str | None = None
    only_listed: bool = False
    timeout: float = 12.0
    """Longer than Cassandra's own, whose errors say how many replicas answered."""
    tls: bool = False
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_name: str | None = None

    def __str__(self) -> str:
        return SCHEME + ",".join(spelled(*each) for each in self.hosts)

    def secret(self) -> str:
        return _variable("password_env", self.password_env) or self.password or ""

    def local_dc(self) -> str | None:
        return _variable("dc_env", self.dc_env) or self.dc

    def check_storable(self) -> None:
        """A database names both the hosts and the variable, so it must not be free to name any."""
        if not (self.password_env or _STORED_VARIABLES).startswith(_STORED_VARIABLES):
            raise InvalidArgument(
                f"a bucket's password_env must name a variable that begins with {_STORED_VARIABLES}"
            )

    def dump(self) -> dict[str, Any]:
        """The password is masked, so that no catalog entry prints it. That is not encryption."""
        plain = (self.password or "").encode()
        mask = os.urandom(len(plain))
        return asdict(self) | {"password": [mask, _masked(plain, mask)]}


def load(dumped: Mapping[str, Any]) -> Address:
    mask, masked = dumped["password"]
    hosts = tuple((host, port) for host, port in dumped["hosts"])
    password = _masked(masked, mask).decode() or None
    address = Address(**{**dumped, "hosts": hosts, "password": password})
    address.check_storable()
    return address


def spelled(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse(url: object) -> tuple[Address, str | None]:
    """The address, and the keyspace if one is named."""
    if not isinstance(url, str) or not url.startswith(SCHEME) or not url.isprintable():
        raise _malformed(f"does not begin with {SCHEME}, or is not plain text")
    login, _, rest = url.removeprefix(SCHEME).rpartition("@")
    if set(login) & set("/?#"):
        raise _malformed("has / ? or # before an @; write them as %2F, %3F and %23, and @ as %40")
    rest, _, query = rest.partition("?")
    hosts, _, keyspace = rest.partition("/")
    if keyspace and not _KEYSPACE.fullmatch(keyspace):
        raise _malformed("names a keyspace that is not 1 to 48 letters, digits and underscores")
    user, _, password = (unquote(part) or None for part in login.partition(":"))
    options = _options(query)
    if options.keys() & {"tls_ca", "tls_cert", "tls_key", "tls_name"}:
        options.setdefault("tls", True)
    address = Address(tuple(map(_host, hosts.split(","))), user, password, **options)
    for is_wrong, what in [
        (password and address.password_env, "has both a password and password_env"),
        (address.dc and address.dc_env, "has both dc and dc_env"),
        (user and not (password or address.password_env), "has no password or password_env"),
        (not user and (password or address.password_env), "has a password but no user"),
        (address.tls_key and not address.tls_cert, "has tls_key without tls_cert"),
        (not address.tls and any(n.startswith("tls_") for n in options), "turns its TLS off"),
    ]:
        if is_wrong:
            raise _malformed(what)
    return address, keyspace or None


def _host(text: str) -> tuple[str, int]:
    found = _HOST.fullmatch(text)
    if found is None or not 0 < (port := int(found[3] or PORT)) < 1 << 16:
        raise _malformed("has a host or a port that is missing or cannot be one")
    return found[1] or found[2], port


def _options(query: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, equals, value in (pair.partition("=") for pair in query.split("&") if pair):
        if name not in _OPTIONS:
            named = f"the option {name!r:.40}" if equals else "an option without a value"
            raise Unsupported(f"a ring's URL cannot have {named}; it takes {', '.join(_OPTIONS)}")
        read, expected = _OPTIONS[name]
        try:
            if name in options or not value or "\0" in unquote(value):
                raise ValueError
            options[name] = read(unquote(value))
        except (KeyError, ValueError):
            raise _malformed(f"must give {name} once, as {expected}") from None
    return options


def _seconds(text: str) -> float:
    if not 0.1 <= (seconds := float(text)) <= 3600:
        raise ValueError
    return seconds


_FLAG = {"true": True, "false": False}.__getitem__, "true or false"
_FILE = os.path.abspath, "the path of a PEM file"
_VARIABLE = str, "the name of an environment variable"
_OPTIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    "password_env": _VARIABLE,
    "dc": (str, "the name of a data centre"),
    "dc_env": _VARIABLE,
    "only_listed": _FLAG,
    "timeout": (_seconds, "seconds from 0.1 to 3600"),
    "tls": _FLAG,
    "tls_ca": _FILE,
    "tls_cert": _FILE,
    "tls_key": _FILE,
    "tls_name": (str, "the name in the nodes' certificates"),
}


def _variable(option: str, name: str | None) -> str | None:
    if name is not None and not os.environ.get(name):
        raise InvalidArgument(f"the ring's {option} is {name}; set that environment variable")
    return name and os.environ[name]


def _masked(text: bytes, mask: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(text, mask, strict=True))


def _malformed(what: str) -> InvalidArgument:
    return InvalidArgument(f"the ring's URL {what}. Its form is {_FORM}")
