"""LIKE, and regular expressions in Java's syntax.

DuckDB's RE2 runs a literal pattern where it gives Java's answer. `core.patterns`, which is far
slower, has the rest: look-around, back references, possessive repeats, patterns that match nothing
at all, and patterns that come from a column.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from facetdb.core import patterns
from facetdb.core.columns import BOOLEAN, VARCHAR, list_of, map_of
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.sql.hive.queries.library.table import function, known
from facetdb.sql.hive.queries.values import Value, call, constant, listed, macro, python, variable

_MATCH_SECONDS = 5

_PIECE = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pP]\{\w+\}|\\u[0-9a-fA-F]{4}|\\k<\w+>|\\.|\[\^?\]?|\(\?<\w+>"
    r"|\(\?(?:<?[=!]|>)|\(\?[a-zA-Z-]+[:)]|[*+?}]\+|&&|.",
    re.DOTALL,
)
_LINE_ENDS = "\\n\\r\x85\u2028\u2029"
_CLASSES = {
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "Upper": "A-Z",
    "Lower": "a-z",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": r" \t-\r",
    "Blank": r" \t",
    "XDigit": "0-9a-fA-F",
    "ASCII": r"\x00-\x7f",
    "Print": " -~",
    "Graph": "!-~",
    "Cntrl": r"\x00-\x1f\x7f",
}
_STRINGS = list_of(VARCHAR)

_BY_ENDING = macro(
    "by_ending", 3, f"CASE WHEN regexp_matches(a, '[{_LINE_ENDS}]$') THEN b ELSE c END"
)
_TEXTS = macro("texts", 1, """from_json(a, '["VARCHAR"]')""")
_MATCHES = macro("matches", 2, "regexp_matches(a, b)")
_GROUP = macro("group", 3, "regexp_extract(a, b, c)")
_SPLIT = macro("split_at", 2, "string_split(a, b)")
_REPLACED = macro("replaced", 3, "regexp_replace(a, b, c, 'g')")
_ALL = macro(
    "all_groups", 3, "list_transform(regexp_extract_all(a, b, c), lambda _m: coalesce(_m, ''))"
)
_LIKES = {name: macro(name, 3, f"{name}_escape(a, b, c)") for name in ("like", "ilike")}


class _Pattern(NamedTuple):
    python: Any
    re2: str | None
    """Each is None if that engine lacks something that the pattern has."""
    has_dollar: bool
    """Java's also matches before a last line end."""


@lru_cache(maxsize=256)
def _translated(java: str) -> _Pattern:
    pieces, in_class, flags = list[str](), False, ""
    for_re2, for_python, has_dollar = True, True, False
    for piece in _PIECE.findall(java):
        if piece.startswith(r"\Q"):
            piece = "".join(map(_plain, piece[2:].removesuffix(r"\E")))
        elif piece[:3] in (r"\p{", r"\P{") and piece[3:-1] in _CLASSES:
            if in_class and piece[1] == "P":
                raise _refusal(java, piece)
            inner = _CLASSES[piece[3:-1]]
            piece = inner if in_class else f"[{'^' * (piece[1] == 'P')}{inner}]"
        elif piece[:3] in (r"\p{", r"\P{"):
            piece, for_python = piece.replace("{Is", "{"), False
        elif piece.startswith(r"\u") and len(piece) > 2:
            piece = _plain(chr(int(piece[2:], 16)))
        elif piece in (r"\s", r"\S") and not (in_class and piece == r"\S"):
            piece = r" \t-\r" if in_class else rf"[{'^' * (piece[1] == 'S')} \t-\r]"
        elif piece[0] == "\\" and piece[1:] and piece[1] in "hHvVRXGcN0Z":
            raise _refusal(java, piece)
        elif in_class:
            if piece == "&&" or piece[0] == "[":
                raise _refusal(java, "a class within a class")
            in_class = piece != "]"
        elif piece[0] == "[":
            in_class = True
        elif piece == "." and "s" not in flags:
            piece = f"[^{_LINE_ENDS}]"
        elif re.fullmatch(r"\(\?<\w+>", piece):
            piece = "(?P" + piece[2:]
        elif re.fullmatch(r"\(\?[a-zA-Z-]+[:)]", piece):
            if not set(flags := flags + piece[2:-1]) <= set("ism") or pieces or piece[-1] == ":":
                raise _refusal(java, f"{piece}, but for (?i), (?s) and (?m) at the start,")
        elif re.fullmatch(r"\\[1-9]|\(\?.+|.\+|\\k.+", piece) and piece != r"\+":
            piece, for_re2 = f"(?P={piece[3:-1]})" if piece[1] == "k" else piece, False
        elif piece == "$" and "m" not in flags:
            piece, has_dollar = "\0$", True
        pieces.append(piece)
    ends = {"\0$": rf"(?=(?:\r\n|[{_LINE_ENDS}])?\Z)", r"\z": r"\Z"}
    if not for_python and not for_re2:
        raise _refusal(java, r"\p beside look-around or a back reference")
    spelled = "".join(ends.get(each, each) for each in pieces)
    try:
        compiled = patterns.plain(spelled, "(?a)") if for_python else None
    except InvalidArgument as error:
        said = str(error).replace(f"{spelled!r:.80}", f"{java!r:.80}")
        raise QueryError(said).coded("2201B") from None
    return _Pattern(compiled, "".join(pieces).replace("\0$", "$") if for_re2 else None, has_dollar)


def _plain(letter: str) -> str:
    return f"\\x{ord(letter):02x}" if letter.isascii() and not letter.isalnum() else letter


def _refusal(java: str, what: str) -> Unsupported:
    return Unsupported(f"{what} is not supported in the regular expression {java!r:.80}")


def _matches(java: str, text: str) -> Iterator[re.Match[str]]:
    if (found := _translated(java).python) is None:
        raise _refusal(java, r"\p with a class of Unicode, as it is used here,")
    try:
        yield from found.finditer(text, timeout=_MATCH_SECONDS)
    except (TimeoutError, MemoryError):
        raise patterns.stopped(java, _MATCH_SECONDS) from None


def _chosen(
    text: Value, pattern: Value, fast: Callable[[str], str], slow: str, *, repeats: bool = False
) -> str:
    """If the search `repeats`, the engines differ over where a match of nothing may come."""
    if pattern.constant is None:
        return slow
    compiled, re2, has_dollar = _translated(pattern.constant)
    may_be_empty = compiled and (any(_matches(pattern.constant, "")) or r"\b" in compiled.pattern)
    if re2 is None or (repeats and may_be_empty):
        return slow
    sql = fast(constant(re2).sql)
    return call(_BY_ENDING, text.sql, slow, sql) if has_dollar else sql


def _like(name: str, text: Value, pattern: Value, *escape: Value) -> Value:
    sql = f"{_LIKES[name]}({listed([text, pattern, *(escape or [constant(chr(92))])])})"
    if not escape and pattern.constant is not None and "\\" not in pattern.constant:
        sql = f"({text.sql} {name.upper()} {pattern.sql})"
    said = f"{text.name} LIKE {pattern.name}" + "".join(f" ESCAPE '{it.name}'" for it in escape)
    return Value(sql, BOOLEAN, said * (name == "like"))


for _name in _LIKES:
    function(_name, "string string string?")(partial(_like, _name))


def _rlike(name: str, text: Value, pattern: Value) -> Value:
    slow = f"hive_finds({text.sql}, {pattern.sql})"
    sql = _chosen(text, pattern, lambda own: f"{_MATCHES}({text.sql}, {own})", slow)
    return Value(sql, BOOLEAN, f"{name.upper()}({text.name}, {pattern.name})")


for _name in ("rlike", "regexp", "regexp_like"):
    function(_name, "string string")(partial(_rlike, _name))


@python("finds", "BOOLEAN")
def _finds(_: object, text: str, pattern: str) -> bool:
    return any(_matches(pattern, text))


def _group(pattern: str, place: int) -> int:
    compiled = _translated(pattern).python
    if place < 0 or (compiled and place > compiled.groups):
        raise QueryError(f"the regular expression {pattern!r:.80} has no group {place}").coded(
            "22023"
        )
    return place


def _extracted(every: bool, text: Value, pattern: Value, place: Value) -> Value:
    def fast(own: str) -> str:
        group = _group(pattern.constant, known(place, "the number of the group"))
        return f"{_ALL if every else _GROUP}({text.sql}, {own}, {group})"

    slow = f"{_TEXTS}(hive_groups({listed([text, pattern, place])}))"
    if every:
        return Value(_chosen(text, pattern, fast, slow, repeats=True), _STRINGS)
    return Value(_chosen(text, pattern, fast, f"{_FIRST}({slow})"), VARCHAR)


_FIRST = macro("first_text", 1, "CASE WHEN a IS NOT NULL THEN coalesce(a[1], '') END")
function("regexp_extract", "string string int", 1)(partial(_extracted, False))
function("regexp_extract_all", "string string int", 1)(partial(_extracted, True))


@python("groups")
def _groups(_: object, text: str, pattern: str, place: str) -> str:
    group = _group(pattern, int(place))
    return json.dumps([match[group] or "" for match in _matches(pattern, text)])


@lru_cache(maxsize=256)
def _replacement(java: str, pattern: str) -> list[str | int]:
    """Its texts and the numbers of its groups."""
    found: list[str | int] = []
    for piece in re.findall(r"\$[0-9]|\\.|.", java, re.DOTALL):
        if piece in ("$", "\\"):
            raise QueryError(f"a {piece} in a replacement needs a backslash before it").coded(
                "22023"
            )
        found.append(_group(pattern, int(piece[1])) if piece[0] == "$" else piece[-1])
    return found


@function("regexp_replace", "string string string int", 1)
def _regexp_replace(text: Value, pattern: Value, new: Value, start: Value) -> Value:
    def fast(own: str) -> str:
        parts = _replacement(new.constant, pattern.constant)
        spelled = (f"\\{it}" if isinstance(it, int) else it.replace("\\", r"\\") for it in parts)
        return f"{_REPLACED}({text.sql}, {own}, {constant(''.join(spelled)).sql})"

    if start.constant != 1:
        raise Unsupported("regexp_replace takes no position here; use substr")
    slow = f"hive_substituted({listed([text, pattern, new])})"
    is_known = new.constant is not None
    return Value(_chosen(text, pattern, fast, slow, repeats=True) if is_known else slow, VARCHAR)


@python("substituted")
def _substituted(_: object, text: str, pattern: str, new: str) -> str:
    pieces, done = list[str](), 0
    for match in _matches(pattern, text):
        pieces.append(text[done : match.start()])
        pieces += (
            match[it] or "" if isinstance(it, int) else it for it in _replacement(new, pattern)
        )
        done = match.end()
    return "".join([*pieces, text[done:]])


@function("split", "string string int", -1)
def _split(text: Value, pattern: Value, limit: Value) -> Value:
    slow = f"{_TEXTS}(hive_pieces({listed([text, pattern, limit])}))"
    if limit.constant is None or limit.constant > 0:
        return Value(slow, _STRINGS)
    if sign := re.fullmatch(r"([^\\.$|()\[{^?*+]+)|\\([^\w])", pattern.constant or ""):
        plain = constant(sign[1] or sign[2])
        return Value(f"{_SPLIT}({text.sql}, {plain.sql})", _STRINGS)
    fast = lambda own: f"string_split_regex({text.sql}, {own})"  # noqa: E731
    is_anchored = "^" in (pattern.constant or "").replace("[^", "")  # DuckDB would begin anew.
    return Value(
        slow if is_anchored else _chosen(text, pattern, fast, slow, repeats=True), _STRINGS
    )


@python("pieces")
def _pieces(_: object, text: str, pattern: str, limit: str) -> str:
    found, done = list[str](), 0
    for match in _matches(pattern, text):
        if len(found) + 1 == int(limit):
            break
        if match.end() and (pattern or match.end() < len(text)):
            found.append(text[done : match.start()])
            done = match.end()
    return json.dumps([*found, text[done:]])


@function("str_to_map", "string string string", ",", ":")
def _str_to_map(text: Value, between: Value, within: Value) -> Value:
    each = variable(text.sql)
    if re.fullmatch(r"[^\\.$|()\[{^?*+]+", within.constant or ""):
        pair = call(_PAIR, each, within.sql)
    else:
        parts = _split(Value(each, VARCHAR), within, constant(2)).sql
        pair = f"struct_pack(key := {parts}[1], value := {parts}[2])"
    entries = f"list_transform({_split(text, between, constant(-1)).sql}, lambda {each}: {pair})"
    return Value(f"map_from_entries({entries})", map_of(VARCHAR, VARCHAR))


_PAIR = macro(
    "pair",
    2,
    "struct_pack(key := split_part(a, b, 1), "
    "value := CASE WHEN contains(a, b) THEN substr(a, instr(a, b) + length(b)) END)",
)
