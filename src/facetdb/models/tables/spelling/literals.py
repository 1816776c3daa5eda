"""The syntax of array literals, `{1,"a b",NULL}`, and of record literals, `(1,"a b",)`.

It deals in the texts of the elements, and knows no types.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from facetdb.models.tables.spelling.faults import SPACE, malformed

_QUOTED = r'"([^"\\]*(?:\\.[^"\\]*)*)"'
_BARE = r'((?:[^\s"\\{},]|\\.)(?:[^"\\{},]++|\\.)*)'
_ARRAY_TOKEN = rf"(?as)\s*(?:([{{}},])|{_QUOTED}|{_BARE})"
_BOUNDS = r"(?a)\s*((?:\[(?:[+-]?\d{1,9}:)?[+-]?\d{1,9}\])+)\s*="
_RECORD_FIELD = rf'(?s)((?:[^",)\\]++|\\.|{_QUOTED})*)([,)])'
_RECORD_PIECE = r'(?s)\\(.)|"((?:[^"\\]++|\\.|"")*)"'
_needs_array_quotes = re.compile(r'[\s"\\{},]', re.ASCII).search
_needs_record_quotes = re.compile(r'[\s"\\(),]', re.ASCII).search


def split_array(text: str, kind: object, depth: int) -> list[Any]:
    """Lists nested `depth` deep, of texts. None stands for NULL, at any depth."""
    bounds = re.match(_BOUNDS, text)
    at, match = bounds.end() if bounds else 0, re.compile(_ARRAY_TOKEN).match
    top: list[Any] = []
    stack, due = [top], True  # `due`: an element comes next, rather than a comma.
    while not top or len(stack) > 1:
        found = match(text, at)
        if not found:
            raise malformed(text, kind)
        at, (mark, quoted, bare) = found.end(), found.groups()
        if mark == "{" and due:
            if len(stack) > depth:
                raise malformed(text, kind, "it has more dimensions than the type")
            stack[-1].append([])
            stack.append(stack[-1][-1])
        elif len(stack) == 1:
            raise malformed(text, kind, "an array is written as {1,2,3}")
        elif mark == "}" and not (due and stack[-1]):
            stack.pop()
            due = False
        elif mark == "," and not due:
            due = True
        elif mark is None and due:
            element = _unescaped(quoted) if bare is None else _bare_element(bare)
            if element is not None and len(stack) <= depth:
                raise malformed(text, kind, "it has fewer dimensions than the type")
            stack[-1].append(element)
            due = False
        else:
            raise malformed(text, kind)
    if text[at:].strip(SPACE):
        raise malformed(text, kind)
    if bounds and bounds[1].replace("[1:", "[") != _bounds_of(top[0]):
        raise malformed(text, kind, "its bounds must start at 1 and match its elements")
    return top[0]  # type: ignore[no-any-return]


def _bounds_of(items: Any) -> str:
    return f"[{len(items)}]{_bounds_of(items[0])}" if items and isinstance(items, list) else ""


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", text) if "\\" in text else text


def _bare_element(text: str) -> str | None:
    bare = text.rstrip(SPACE)
    if "\\" not in bare:
        return None if len(bare) == 4 and bare.lower() == "null" else bare
    space_escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return _unescaped(text[: len(bare) + space_escaped])


def array_element(text: str) -> str:
    if text and not _needs_array_quotes(text) and (len(text) != 4 or text.lower() != "null"):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def split_record(text: str, kind: object) -> list[str | None]:
    bare = text.strip(SPACE)
    if not bare.startswith("("):
        raise malformed(text, kind, "write it as (1,a) or as a JSON object")
    fields: list[str | None] = []
    at, match = 1, re.compile(_RECORD_FIELD).match
    while found := match(bare, at):
        fields.append(re.sub(_RECORD_PIECE, _record_piece, found[1]) if found[1] else None)
        at = found.end()
        if found[3] == ")":
            if at == len(bare):
                return fields
            break
    raise malformed(text, kind)


def _record_piece(found: re.Match[str]) -> str:
    return found[1] or re.sub(r'(?s)\\(.)|"(")', r"\1\2", found[2])


def join_record(fields: Iterable[str | None]) -> str:
    return "(" + ",".join("" if text is None else _record_field(text) for text in fields) + ")"


def _record_field(text: str) -> str:
    if text and not _needs_record_quotes(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '""') + '"'
