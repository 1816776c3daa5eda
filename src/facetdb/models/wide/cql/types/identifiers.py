"""UUIDs and IP addresses. The term of each is one `bytes` element:

uuid       the version; the first half, with its time in order if the version is 1; the rest
timeuuid   the time in order; the rest with each top bit flipped, as its bytes compare signed
inet       the address
"""

from __future__ import annotations

import ipaddress
import re
import uuid
from typing import Any

from facetdb.core import columns
from facetdb.core.tuples import pack_bytes
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Spelled

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DOTTED = re.compile(r"[0-9]{1,10}(?:\.[0-9]{1,8}){0,3}")
_SIGNED = bytes(byte ^ 0x80 for byte in range(256))
_MAPPED = bytes(10) + b"\xff\xff"

_new, _from_bytes, _Object, _UNKNOWN = (
    object.__new__,
    int.from_bytes,
    uuid.UUID,
    uuid.SafeUUID(None),
)
_set_number, _set_safety = (vars(uuid.UUID)[slot].__set__ for slot in ("int", "is_safe"))


def _uuid_object(value: bytes) -> uuid.UUID:
    """As `UUID(bytes=value)`, in a third of the time."""
    made = _new(_Object)
    _set_number(made, _from_bytes(value))
    _set_safety(made, _UNKNOWN)
    return made


def time_first(value: bytes) -> bytes:
    """The first half of a UUID of version 1, as the version and then the time."""
    return value[6:8] + value[4:6] + value[:4]


class Uuid(Spelled):
    name, code, column_type, kinds = "uuid", 0x0C, columns.UUID, ("uuid",)
    to_python = to_sql = staticmethod(_uuid_object)
    encode = staticmethod(bytes)  # type: ignore[assignment]

    def decode(self, raw: bytes) -> bytes:
        if len(raw) != 16:
            raise self.malformed(raw, 16)
        return bytes(raw)

    def term(self, value: bytes) -> bytes:
        version = value[6] >> 4
        ordered = time_first(value) + value[8:] if version == 1 else value
        return pack_bytes(version.to_bytes() + ordered)

    def read(self, text: str) -> bytes:
        if not _UUID.fullmatch(text):
            raise self.misspelled(text, "123e4567-e89b-12d3-a456-426614174000")
        return self.decode(bytes.fromhex(text.replace("-", "")))

    def spell(self, value: bytes) -> str:
        return str(_uuid_object(value))

    def from_python(self, given: Any) -> bytes:
        if not isinstance(given, uuid.UUID):
            raise self.misfit(given, "a uuid.UUID")
        return self.decode(given.bytes)


class TimeUuid(Uuid):
    name, code = "timeuuid", 0x0F

    def decode(self, raw: bytes) -> bytes:
        if len(raw) != 16:
            raise self.malformed(raw, 16)
        if raw[6] >> 4 != 1:
            raise Invalid(f"a timeuuid is a UUID of version 1, not of version {raw[6] >> 4}")
        return bytes(raw)

    def term(self, value: bytes) -> bytes:
        return pack_bytes(time_first(value) + value[8:].translate(_SIGNED))


def _address_text(value: bytes) -> str:
    return ".".join(map(str, value)) if len(value) == 4 else str(ipaddress.IPv6Address(value))


class Inet(Spelled):
    name, code, column_type, kinds, natural = "inet", 0x10, columns.VARCHAR, ("string",), True
    to_python = to_sql = staticmethod(_address_text)
    encode = staticmethod(bytes)  # type: ignore[assignment]
    term = staticmethod(pack_bytes)

    def decode(self, raw: bytes) -> bytes:
        if len(raw) not in (4, 16):
            raise self.malformed(raw, "4 or 16")
        return bytes(raw)

    def read(self, text: str) -> bytes:
        try:
            if _DOTTED.fullmatch(text):  # As in inet_aton, the last part fills what is left.
                *first, last = map(int, text.split("."))
                return bytes(first) + last.to_bytes(4 - len(first))
            bare = text[1:-1] if text[:1] + text[-1:] == "[]" else text
            return ipaddress.IPv6Address(bare).packed.removeprefix(_MAPPED)
        except (ValueError, OverflowError):
            raise self.misspelled(text, "'192.0.2.1' or '::1', and not as a host name") from None

    def spell(self, value: bytes) -> str:
        value = value.removeprefix(_MAPPED)
        if len(value) == 4:
            return _address_text(value)
        return ":".join(group.lstrip("0") or "0" for group in value.hex(":", 2).split(":"))

    def from_python(self, given: Any) -> bytes:
        if isinstance(given, ipaddress.IPv4Address | ipaddress.IPv6Address):
            return given.packed
        if not isinstance(given, str):
            raise self.misfit(given, "a str or an address from ipaddress")
        value = self.read(given)
        return _MAPPED + value if len(value) == 4 and ":" in given else value


UUID = Uuid()
TIMEUUID = TimeUuid()
INET = Inet()
