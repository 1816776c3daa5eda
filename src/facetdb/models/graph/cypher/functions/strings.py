"""The functions of strings, and matching one against a regular expression."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from facetdb.core import patterns
from facetdb.core.transaction import UNBOUNDED
from facetdb.errors import InvalidArgument
from facetdb.models.graph.cypher.errors import BadArgument
from facetdb.models.graph.cypher.functions.table import function
from facetdb.models.graph.cypher.running.run import Run
from facetdb.models.graph.cypher.values import sizes
from facetdb.models.graph.cypher.values.kinds import INTEGER, LIST, STRING

_QUICK_SECONDS = 0.002

function("toUpper upper", STRING, returns=STRING)(lambda text: text.upper())
function("toLower lower", STRING, returns=STRING)(lambda text: text.lower())
function("trim btrim", STRING, STRING, returns=STRING)(lambda text, cut=None: text.strip(cut))
function("ltrim", STRING, STRING, returns=STRING)(lambda text, cut=None: text.lstrip(cut))
function("rtrim", STRING, STRING, returns=STRING)(lambda text, cut=None: text.rstrip(cut))
function("char_length character_length", STRING, returns=INTEGER)(lambda text: len(text))


@function("normalize", STRING, STRING, returns=STRING)
def _normalize(text: str, form: Any = "NFC") -> str:
    return unicodedata.normalize(form, text)


@function("substring", STRING, INTEGER, INTEGER, returns=STRING)
def _substring(text: str, start: int, length: int = 1 << 62) -> str:
    if start < 0 or length < 0:
        raise ValueError("a start or a length cannot be negative")
    return text[start : start + length]


@function("left", STRING, INTEGER, returns=STRING)
def _left(text: str, length: int) -> str:
    return _substring(text, 0, length)


@function("right", STRING, INTEGER, returns=STRING)
def _right(text: str, length: int) -> str:
    return _substring(text, max(0, len(text) - length), length)


@function("replace", STRING, STRING, STRING, returns=STRING)
def _replace(text: str, search: str, replacement: str) -> str:
    sizes.check(text.count(search) * len(replacement) * 2)
    return text.replace(search, replacement)


@function("split", STRING, STRING | LIST, returns=LIST, items=STRING)
def _split(text: str, delimiter: str | list[Any]) -> list[str]:
    delimiters = [delimiter] if isinstance(delimiter, str) else delimiter
    if any(type(each) is not str for each in delimiters):
        raise ValueError("the delimiters are strings")
    sizes.check(sum(map(text.count, delimiters)) * 60)
    if "" in delimiters:
        return list(text)
    return re.split("|".join(map(re.escape, delimiters)), text) if delimiters else [text]


def matches(run: Run, text: str, pattern: str) -> bool:
    """Whether the whole text fits. A long search moves off a server's loop, and ends in time."""
    compiled, seconds = _compiled(pattern), _QUICK_SECONDS
    while True:
        try:
            found = compiled.fullmatch(text, timeout=seconds, concurrent=seconds > _QUICK_SECONDS)
        except TimeoutError:
            run.spend(UNBOUNDED)
            seconds = max(_QUICK_SECONDS, min(seconds * 16, run.seconds_left))
        else:
            return found is not None


def _compiled(pattern: str) -> Any:
    try:
        return patterns.java(pattern)
    except InvalidArgument as error:
        raise BadArgument(str(error)) from None
