"""What the policy's labels say of one node or edge, taken by itself.

A path begins with a node label or an edge type, whichever has that name, or with "" for any.

    ()                   hides everything
    ("secret",)          hides the elements that have that name
    ("person", "ssn")    hides a property of those or, among `by`, has it hold their own labels
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from facetdb.core.security.tables import Path
from facetdb.core.security.veils import Sight
from facetdb.errors import InvalidArgument
from facetdb.models.graph.layout import Properties

ANY = ""

_COLUMN = re.compile(r"(_+)(id|from|to)")


class Rule(NamedTuple):
    """For the elements that have certain names. Properties' names are case-folded."""

    closed: bool
    """Whether they are all hidden."""
    hidden: frozenset[str]
    by: frozenset[str]

    def hides(self, name: str) -> bool:
        return name.casefold() in self.hidden

    def shown(self, properties: Properties) -> Properties:
        hidden = self.hidden
        return {name: value for name, value in properties.items() if name.casefold() not in hidden}


class Rules:
    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._closed = {"".join(path) for path in sight.hidden if len(path) < 2}
        self._hidden = _by_name(path for path in sight.hidden if len(path) > 1)
        self._by = _by_name(sight.by)
        self.hides_elements = bool(self._closed or self._by)
        self.ever_hidden = frozenset[str]().union(*self._hidden.values())
        """The properties that are hidden under any name."""
        self.of = lru_cache(maxsize=1024)(self._of)
        """The `Rule` for some labels, or for a type."""

    def admit(self, rule: Rule, properties: Properties) -> bool:
        """Whether an element is shown. An edge also needs both of its ends to be."""
        if rule.closed or not rule.by:
            return not rule.closed
        admits, by = self._sight.admits, rule.by
        return all(admits(value) for name, value in properties.items() if name.casefold() in by)

    def hides_under(self, name: str) -> bool:
        """Whether this name, and not just `ANY`, is why some property is hidden."""
        return name.casefold() in self._hidden

    def _of(self, *names: str) -> Rule:
        folded = [ANY, *map(str.casefold, names)]
        hidden, by = (
            frozenset(field for name in folded for field in table.get(name, ()))
            for table in (self._hidden, self._by)
        )
        return Rule(not self._closed.isdisjoint(folded), hidden, by)


def _by_name(paths: Iterable[Path]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for name, field, *deeper in paths:
        if deeper:
            raise InvalidArgument(f"a label covers the whole property {field}, not a part of it")
        found[name].add(field)
        if column := _COLUMN.fullmatch(field):
            if column[1] == "_":
                raise InvalidArgument(
                    f"{field} is a column that takes no label; for a property of that name, "
                    f"write _{field}"
                )
            found[name].add(field[1:])  # See `sources`.
    return dict(found)
