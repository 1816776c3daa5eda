"""Parts of a job's input. Each can be pickled, and needs neither the database nor a file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from facetdb.errors import BadFile


class Piece(Protocol):
    def records(self) -> list[Any]: ...


class Records(NamedTuple):
    held: list[Any]
    schemaless: bool = False

    def records(self) -> list[Any]:
        return self.held


class Lines(NamedTuple):
    block: bytes
    """Whole lines, each with a line feed."""

    def records(self) -> list[str]:
        return self.block.decode(errors="replace").split("\n")[:-1]


class JsonLines(NamedTuple):
    block: bytes
    file: str
    first_line: int

    def records(self) -> list[Any]:
        found = []
        for number, line in enumerate(self.block.split(b"\n"), start=self.first_line):
            try:
                if line.strip():
                    found.append(json.loads(line.decode()))
                    if type(found[-1]) is not dict:
                        raise ValueError("it is not an object")
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise BadFile(
                    f"{self.file}, line {number}: {cause}. Each line must be one JSON object in "
                    "UTF-8; otherwise give the encoding, or the format 'text'"
                ) from None
        return found


def ramped(records: list[Any], done: int, most: int) -> Iterator[list[Any]]:
    """Parts that begin small, so that a few slow records are shared out too."""
    start = 0
    while start < len(records):
        size = 1 + min((done + start) // 16, most)
        yield records[start : start + size]
        start += size
