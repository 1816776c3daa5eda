"""Triples, with their abbreviations spelled out, and property paths."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql import spelling
from facetdb.models.rdf.sparql.syntax.tokens import IRIS, Cursor

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
OURS = f"?_{os.urandom(4).hex()}_"
"""Begins the variables that the user did not write."""

_VERBS = {*IRIS, "variable", "a", "^", "!", "("}


class Path(NamedTuple):
    text: str
    stays: int = 0
    """In how many ways it matches without following any triple."""


Triple = tuple[str, Path, str]


class Triples(Cursor):
    """A blank node is `_:` and its label, or a dot and a number if it has none."""

    def __init__(self, text: str, params: Mapping[str, str]) -> None:
        super().__init__(text, params)
        self._made = 0
        self.cased: dict[str, str] = {}
        """Its literals whose language tags have capitals, by their folded forms."""

    def number(self) -> int:
        self._made += 1
        return self._made

    def constant(self, term: str) -> str:
        """The term as the evaluator's store would hold it."""
        if term[0] != '"':
            return term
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
        return Path("|".join(each.text for each in choices), sum(each.stays for each in choices))

    def _sequence(self) -> Path:
        steps = [self._step()]
        while self.accept("/"):
            steps.append(self._step())
        return Path("/".join(each.text for each in steps)) if len(steps) > 1 else steps[0]

    def _step(self) -> Path:
        text, stays = "^" * self.accept("^"), 0
        if self.accept("!"):
            text += f"!({self._negated()})"
        elif self.token.key == "(":
            with self.inside("(", ")"):
                inner, stays = self._alternatives()
            text += f"({inner})"
        else:
            text += self._predicate()
        if self.token.key in ("*", "?", "+"):
            stays = min(stays, 1) if self.token.key == "+" else 1
            text += self.take().key
        return Path(text, stays)

    def _negated(self) -> str:
        is_list = self.accept("(")
        members = ["^" * self.accept("^") + self._predicate()]
        while is_list and self.accept("|"):
            members.append("^" * self.accept("^") + self._predicate())
        if is_list:
            self.expect(")")
        return "|".join(members)
