"""A query for the evaluator, as a tree of text whose choices depend on what the store holds.

Data without oddly spelled literals so gets the query much as the user wrote it, at full speed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from facetdb.errors import QueryError

MAX_WRITTEN = 32 << 20


class Facts(NamedTuple):
    wrapped: bool
    """Whether any literal may be wrapped; see `spelling`."""
    cased: bool
    """Whether any language tag has a capital."""
    blank_graphs: bool
    """Whether any graph may be named by a blank node."""
    huge: bool
    """Whether any number may be too large for the evaluator; see `operators`."""
    zones: frozenset[bool]
    """For each xsd:dateTime that there may be, whether it has a time zone."""
    graphs: Callable[[], Sequence[str]]
    """The named graphs of the dataset."""


Text: TypeAlias = "str | Sequence[Text] | Callable[[Facts], Text]"


def if_wrapped(careful: Text, plain: Text) -> Text:
    return lambda facts: careful if facts.wrapped else plain


def if_huge(careful: Text, plain: Text) -> Text:
    return lambda facts: careful if facts.huge else plain


def if_zones_differ(careful: Text, plain: Text) -> Text:
    return lambda facts: careful if len(facts.zones) > 1 else plain


def call(function: str, *arguments: Text) -> Text:
    return f"{function}(", separated(",", arguments), ")"


def separated(separator: str, parts: Iterable[Text]) -> list[Text]:
    return [piece for part in parts for piece in (separator, part)][1:]


def union(groups: Sequence[Text]) -> Text:
    """Balanced, since the evaluator recurses down a chain."""
    if len(groups) < 2:
        return groups[0] if groups else "{ FILTER(false) }"
    half = len(groups) // 2
    return "{", union(groups[:half]), "UNION", union(groups[half:]), "}"


def written(text: Text, facts: Facts) -> str:
    pieces, pending, size = [], [text], 0
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            pieces.append(part)
            if (size := size + len(part) + 1) > MAX_WRITTEN:
                raise QueryError(
                    f"the query is too complex, at over {MAX_WRITTEN:,} characters once it is "
                    "written out; divide it, or name fewer graphs"
                )
        elif callable(part):
            pending.append(part(facts))
        else:
            pending += reversed(part)
    return " ".join(pieces)
