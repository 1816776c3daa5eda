"""Text, blobs and booleans. The term of each is the element of `core.tuples` for its value."""

from __future__ import annotations

import re
from typing import Any

from facetdb.core import columns
from facetdb.core.tuples import pack_bytes, pack_text
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Spelled
from facetdb.models.wide.cql.types.jsons import json_string

_HEX = re.compile(r"0[xX](?:[0-9a-fA-F]{2})*+")


class Text(Spelled):
    column_type, kinds, natural = columns.VARCHAR, ("string",), True
    encode = staticmethod(str.encode)  # type: ignore[assignment]
    term = staticmethod(pack_text)
    to_json = staticmethod(json_string)

    def __init__(self, name: str, code: int, encoding: str) -> None:
        self.name, self.code, self._encoding = name, code, encoding

    def decode(self, raw: bytes) -> str:
        try:
            return str(raw, self._encoding)
        except UnicodeError as error:
            raise self._foreign(error) from None

    def read(self, text: str) -> str:
        if not text.isascii():
            try:
                text.encode(self._encoding)
            except UnicodeError as error:
                raise self._foreign(error) from None
        return text

    def spell(self, value: str) -> str:
        return value

    def from_python(self, given: Any) -> str:
        if not isinstance(given, str):
            raise self.misfit(given, "a str")
        return self.read(given if type(given) is str else str.__str__(given))

    def _foreign(self, error: Any) -> Invalid:
        return Invalid(f"the value is not {self._encoding.upper()}, from position {error.start}")


class Blob(Spelled):
    name, code, column_type, kinds, natural = "blob", 0x03, columns.BLOB, ("blob",), True
    encode = decode = staticmethod(bytes)  # type: ignore[assignment]
    term = staticmethod(pack_bytes)

    def read(self, text: str) -> bytes:
        if not _HEX.fullmatch(text):
            raise self.misspelled(text, "0xCAFE, with two digits for each byte")
        return bytes.fromhex(text[2:])

    def spell(self, value: bytes) -> str:
        return "0x" + value.hex()

    def from_python(self, given: Any) -> bytes:
        if not isinstance(given, bytes | bytearray | memoryview):
            raise self.misfit(given, "bytes")
        return bytes(given)


class Boolean(Spelled):
    name, code, column_type, kinds, natural = "boolean", 0x04, columns.BOOLEAN, ("boolean",), True

    def encode(self, value: bool) -> bytes:
        return b"\x01" if value else b"\x00"

    def decode(self, raw: bytes) -> bool:
        if len(raw) != 1:
            raise self.malformed(raw, 1)
        return raw != b"\x00"

    def term(self, value: bool) -> bytes:
        return b"\x03" if value else b"\x02"

    def read(self, text: str) -> bool:
        if text.lower() not in ("true", "false"):
            raise self.misspelled(text, "true or false")
        return text.lower() == "true"

    def spell(self, value: bool) -> str:
        return "true" if value else "false"

    def to_json(self, value: bool) -> str:
        return self.spell(value)

    def from_python(self, given: Any) -> bool:
        if not isinstance(given, bool):
            raise self.misfit(given, "a bool")
        return given

    def from_json(self, parsed: Any) -> bool:
        return self.read(parsed) if isinstance(parsed, str) else self.from_python(parsed)


ASCII = Text("ascii", 0x01, "ascii")
TEXT = Text("text", 0x0D, "utf-8")
BLOB = Blob()
BOOLEAN = Boolean()
