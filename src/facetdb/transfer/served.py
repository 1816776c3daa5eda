"""A served database as a side of a sync. Each step is a request, in MessagePack both ways.

It reaches the one host that was named: no redirect is followed, and no proxy is used.
"""

from __future__ import annotations

import ipaddress
import json
import os
import ssl
from base64 import b64encode
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from facetdb import errors
from facetdb.core import values
from facetdb.errors import InvalidArgument, StorageError
from facetdb.models.buckets.exchange import LEVELS, MAX_MESSAGE, MEDIA_TYPE

_PASSED_ON = (
    *(errors.AccessDenied, errors.AlreadyExists, errors.Busy, errors.InvalidArgument),
    *(errors.NotFound, errors.Unsupported),
)
_AGAIN = "What has moved so far is kept; run the sync again."


def is_served(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))


class Served:
    """Close it after use. The URL has the user's name, if there is to be a log-in."""

    def __init__(
        self,
        url: str,
        password: str | None,
        *,
        ca_file: str | os.PathLike[str] | None,
        private_network: bool,
        timeout: float,
    ) -> None:
        try:
            parts = urlsplit(url)
            host, port, user = parts.hostname, parts.port, unquote(parts.username or "")
            is_plain = not (parts.query or parts.fragment or "@" in parts.path)
            if not (host and is_plain and url.isascii() and url.isprintable() and " " not in url):
                raise ValueError
        except ValueError:  # It is not quoted, as it may hold a password.
            raise InvalidArgument("a served database is written https://user@host:port") from None
        if parts.password is not None:
            raise InvalidArgument(
                "a password does not belong in the URL, where others can see it; give it as "
                "`password`, or on the command line by --password-file or FACETDB_PASSWORD"
            )
        self._path = parts.path.rstrip("/")
        self.name = f"{parts.scheme}://{parts.netloc}{self._path}"
        self._headers = {"Content-Type": MEDIA_TYPE}
        if user:
            if password is None:
                raise InvalidArgument(
                    f"{self.name} needs a password; give it as `password`, or on the command line "
                    "by --password-file or FACETDB_PASSWORD"
                )
            proof = b64encode(f"{user}:{password}".encode(errors="replace")).decode()
            self._headers["Authorization"] = f"Basic {proof}"
        self._link: HTTPConnection
        if parts.scheme == "https":
            self._link = HTTPSConnection(
                host, port or 443, timeout=timeout, context=_trust(ca_file)
            )
        elif private_network or _is_loopback(host):
            self._link = HTTPConnection(host, port or 80, timeout=timeout)
        else:
            raise InvalidArgument(
                f"{self.name} would get the data, and any password, in plain text. Use https://, "
                "or if no one can listen on the way, --private-network (`private_network`)."
            )

    def close(self) -> None:
        self._link.close()

    def take(self, step: str, namespace: str, bucket: str, arguments: list[Any]) -> Any:
        path = f"{self._path}/buckets/{quote(bucket, '')}/sync/{step}"
        try:
            response, body = self._post(f"{path}?namespace={quote(namespace, '')}", arguments)
        except ssl.SSLCertVerificationError as error:
            raise StorageError(
                f"the certificate of {self.name} is not trusted: {error.verify_message}. If it is "
                "from an authority of your own, name that by --ca-file (`ca_file`)."
            ) from None
        except (OSError, HTTPException, UnicodeError) as error:
            raise StorageError(f"cannot reach {self.name}: {error!r:.200}. {_AGAIN}") from None
        if response.status != 200:
            raise self._refusal(response, body)
        try:
            answer = values.decode_sent(body)
            if response.getheader("Content-Type") == MEDIA_TYPE and _FITS[step](answer, *arguments):
                return answer
        except (errors.Corrupt, TypeError, ValueError):
            pass
        raise StorageError(f"the answer of {self.name} is not that of a FacetDB server. {_AGAIN}")

    def _post(self, path: str, arguments: list[Any]) -> tuple[HTTPResponse, bytes]:
        """A server closes a connection that has been idle, and any step may be repeated."""
        was_open = self._link.sock is not None
        try:
            self._link.request("POST", path, values.encode(arguments), self._headers)
            response = self._link.getresponse()
            body = bytearray()
            while chunk := response.read(1 << 20):
                body += chunk
                if len(body) > MAX_MESSAGE:
                    raise HTTPException("the answer is too long")
            if response.length:
                raise ConnectionError("the answer was cut short")
        except (ConnectionError, ssl.SSLEOFError):
            self._link.close()
            if was_open:
                return self._post(path, arguments)
            raise
        return response, bytes(body)

    def _refusal(self, response: HTTPResponse, body: bytes) -> errors.Error:
        if 300 <= response.status < 400:
            return StorageError(
                f"{self.name} answered with a redirect, which is not followed; give the real URL"
            )
        try:
            said = f"{self.name}: {json.loads(body)['error']:.1000}"
        except (LookupError, RecursionError, TypeError, ValueError):
            return StorageError(f"{self.name} answered with status {response.status}. {_AGAIN}")
        if response.status == 401 and "Authorization" not in self._headers:
            said += "; put the user's name in the URL, as in https://ana@host"
        named = response.getheader("FacetDB-Error")
        return next((kind for kind in _PASSED_ON if kind.__name__ == named), StorageError)(said)


def _trust(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InvalidArgument(
            f"cannot read certificates from {ca_file}: {error.strerror}"
        ) from None
    except (TypeError, ValueError):
        raise InvalidArgument(f"ca_file is the path of a PEM file, not {ca_file!r:.80}") from None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_page(answer: Any, kind: type) -> bool:
    page, _ = answer
    return type(page) is list and all(type(key) is str and type(its) is kind for key, its in page)


def _is_page_of(answer: Any, keys: list[str]) -> bool:
    told = [key for key, _ in answer[0]] if _is_page(answer, bytes) else []
    return bool(told) and told == keys[: len(told)]


def _are_children(answer: Any, bits: int, parents: list[int]) -> bool:
    count = len(parents) << LEVELS[LEVELS.index(bits) + 1] - bits
    return type(answer) is list and len(answer) == count


_FITS: dict[str, Callable[..., bool]] = {
    "describe": lambda answer: answer is None or (type(answer) is list and len(answer) == 2),
    **dict.fromkeys(("create", "mark"), lambda answer, *_: answer is None),
    "marked": lambda answer: isinstance(answer, bytes | None),
    "children": _are_children,
    "within": lambda answer, *_: _is_page(answer, bytes),
    "digests": lambda answer, *_: _is_page(answer, int),
    **dict.fromkeys(("states", "outlines"), _is_page_of),
    "absorb": lambda answer, _: type(answer) is int,
}
"""Whether an answer has the form of its step's."""
