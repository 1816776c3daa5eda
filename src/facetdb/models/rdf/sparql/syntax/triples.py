"""Triples, with their abbreviations spelled out, and property paths."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql import operators, spelling
from facetdb.models.rdf.sparql.syntax.tokens import IRIS, Cursor

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
OURS = f"?_{os.urandom(4).hex()}_"
"""Begins the variables that the user did not write."""

_VERBS = {*IRIS, "variable", "a", "^", "!", "("}


class Path(NamedTuple):
    text: str
    stays: bool = False
    """Whether it matches without following any triple."""
    operator: str = ""
    """One of | / ^, if it has a choice outside any repetition. Each way is then a solution."""
    parts: tuple[Path, ...] = ()


def _joined(operator: str, parts: list[Path]) -> Path:
    if len(parts) == 1:
        return parts[0]
    text = operator.join(each.text for each in parts)
    if operator == "|" or any(each.operator for each in parts):
        stays = operator == "|" and any(each.stays for each in parts)
        return Path(text, stays, operator, tuple(parts))
    return Path(text)


Triple = tuple[str, Path, str]


class Triples(Cursor):
    """A blank node is `_:` and its label, or a dot and a number if it has none."""

    def __init__(self, text: str, params: Mapping[str, str]) -> None:
        super().__init__(text, params)
        self._made = 0
        self.cased: dict[str, str] = {}
        """Its literals whose language tags have capitals, by their folded forms."""
        self.huge = False
        """Whether it has a number that is too large for the evaluator, or may make one unseen."""
        self.zones: set[bool] = set()
        """Its own part of `Facts.zones`."""

    def number(self) -> int:
        self._made += 1
        return self._made

    def constant(self, term: str) -> str:
        """The term as the evaluator's store would hold it."""
        if term[0] != '"':
            return term
        self.huge |= operators.is_huge(term)
        self.zones |= spelling.zones([term])
        if (held := terms.folded(term)) != term:
            self.cased[held] = term
        return spelling.wrapped(held)

    def same_subject(self, found: list[Triple], *, paths: bool) -> None:
        before = len(found)
        subject = self._node(found, paths, "a triple")
        if len(found) == before or self.token.key in _VERBS:
            self._properties(subject, found, paths)

    def _properties(self, subject: str, found: list[Triple], paths: bool) -> None:
        while True:
            verb = self._verb(paths)
            while True:
                at = len(found)
                object_ = self._node(found, paths, "an object")
                found.insert(at, (subject, verb, object_))
                if not self.accept(","):
                    break
            if self.token.key != ";":
                return
            while self.accept(";"):
                pass
            if self.token.key not in _VERBS:
                return

    def _node(self, found: list[Triple], paths: bool, called: str) -> str:
        if self.token.key == "blank":
            return self.take().text
        if self.token.key == "[":
            node = f"_:.{self.number()}"
            with self.inside("[", "]"):
                if self.token.key != "]":
                    self._properties(node, found, paths)
            return node
        if self.token.key != "(":
            return self.term(called)
        items = []
        with self.inside("(", ")"):
            while self.token.key != ")":
                items.append(self._node(found, paths, "a term or )"))
        cells = [*(f"_:.{self.number()}" for _ in items), f"<{RDF}nil>"]
        for cell, item, rest in zip(cells, items, cells[1:], strict=False):
            found += (cell, Path(f"<{RDF}first>"), item), (cell, Path(f"<{RDF}rest>"), rest)
        return cells[0]

    def _verb(self, paths: bool) -> Path:
        if self.at_variable:
            return Path(self.variable())
        return self._alternatives() if paths else Path(self._predicate())

    def _predicate(self) -> str:
        if self.token.key not in (*IRIS, "variable", "a"):
            raise self.expected("a predicate")
        return f"<{RDF}type>" if self.accept("a") else self.iri()

    def _alternatives(self) -> Path:
        choices = [self._sequence()]
        while self.accept("|"):
            choices.append(self._sequence())
        return _joined("|", choices)

    def _sequence(self) -> Path:
        steps = [self._step()]
        while self.accept("/"):
            steps.append(self._step())
        return _joined("/", steps)

    def _step(self) -> Path:
        is_inverse = self.accept("^")
        if self.accept("!"):
            path = self._negated()
        elif self.token.key == "(":
            with self.inside("(", ")"):
                path = self._alternatives()
            path = path._replace(text=f"({path.text})")
        else:
            path = Path(self._predicate())
        if (key := self.token.key) in ("*", "?", "+"):
            path = Path(path.text + self.take().key, path.stays or key != "+")
        if is_inverse:
            return Path(f"^{path.text}", path.stays, path.operator and "^", (path,))
        return path

    def _negated(self) -> Path:
        is_list, members = self.accept("("), dict[str, list[str]]()
        while not members or (is_list and self.accept("|")):
            way = "^" * self.accept("^")
            members.setdefault(way, []).append(way + self._predicate())
        if is_list:
            self.expect(")")
        path = _joined("|", [Path(f"!({'|'.join(each)})") for each in members.values()])
        return path._replace(text=f"({path.text})")
