"""Graph patterns and SELECT, written anew, with the evaluator's departures from SPARQL mended.

Only what is parsed here is passed on, and every IRI is in full. So SERVICE cannot reach it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from facetdb.models.rdf.sparql.operators import ORDER
from facetdb.models.rdf.sparql.spelling import MARK, held_graph
from facetdb.models.rdf.sparql.syntax.expressions import CALLS, Expressions, Uses, comparable, ours
from facetdb.models.rdf.sparql.syntax.texts import Facts, Text, call, if_huge, union
from facetdb.models.rdf.sparql.syntax.tokens import Token
from facetdb.models.rdf.sparql.syntax.triples import OURS, Path, Triple

Scope = dict[str, None]
"""The variables that a pattern may bind, in order of appearance."""

_CLAUSES = {"{", "OPTIONAL", "MINUS", "GRAPH", "FILTER", "BIND", "VALUES"}


class Group(NamedTuple):
    text: Text
    scope: Scope
    is_plain: bool = False
    """Whether it is the same if each of its triples is matched in GRAPH ?g by itself."""


class Projection(NamedTuple):
    modifier: str
    columns: list[tuple[Token, str, Text | None, list[Token]]] | None
    """Where each begins, its name, any expression and that one's variables. None is a star."""
    uses: Uses


class Patterns(Expressions):
    def __init__(self, text: str, params: Mapping[str, str]) -> None:
        super().__init__(text, params)
        self.uses_graphs = False
        self._blanks: dict[str, str] = {}
        self._read: list[str] = []
        """Every variable so far, as often as it came."""
        self._mixed = 0
        """How many clauses there have been that keep a group from being plain."""

    def exists(self) -> Text:
        """The evaluator passes bindings into a nested group, unless its expressions name them."""
        at, text = len(self._read), self.group().text
        names = dict.fromkeys(name for name in self._read[at:] if name[0] == "?")
        return call("COALESCE", ("EXISTS", text), *names)

    @contextmanager
    def _using(self, uses: Uses) -> Iterator[Uses]:
        outer, self.uses = self.uses, uses
        yield uses
        self.uses = outer

    def group(self) -> Group:
        parts: list[Text] = []
        scope: Scope = {}
        mixed, rows = self._mixed, list[str]()
        with self.inside("{", "}"):
            if self.accept("SELECT"):
                self._mixed += 1
                text, scope = self.select(self.projection(), nested=True)
                return Group(("{", text, "}"), scope)
            if (is_empty := self.token.key == "}") or self.token.key in _CLAUSES - {"{"}:
                self._mixed += 1
            while (key := self.token.key) != "}":
                if key not in ("BIND", "FILTER"):
                    rows.clear()
                if key in _CLAUSES:
                    parts.append(self._clause(scope, rows))
                    self.accept(".")
                    continue
                found: list[Triple] = []
                self.same_subject(found, paths=True)
                parts.append(self.matching(found, scope))
                if not self.accept(".") and self.token.key not in (*_CLAUSES, "}"):
                    raise self.expected(". or }")
        return Group(("{", parts, "}"), scope, is_empty or mixed == self._mixed)

    def _clause(self, scope: Scope, rows: list[str]) -> Text:
        if self.token.key == "{":
            groups = [self.group()]
            while self.accept("UNION"):
                groups.append(self.group())
            for each in groups:
                scope |= each.scope
            return union([each.text for each in groups])
        key = self.take().key
        if key == "FILTER":
            with self._using(Uses()):
                return key, call("", self.condition())
        if key == "BIND":
            return self._bind(scope, rows)
        if key == "VALUES":
            return self.values(scope)
        if key == "GRAPH":
            return self._graph(scope)
        inner = self.group()
        if key == "MINUS":
            self._mixed += 1
        else:
            scope |= inner.scope
        return key, inner.text

    def _bind(self, scope: Scope, rows: list[str]) -> Text:
        with self.inside("(", ")"), self._using(Uses()) as uses:
            term = self.expression().term
            self.expect("AS")
            name = self._assigned(scope)
        scope[name] = None
        return self._row(uses, rows), "BIND (", term, "AS", name, ")"

    def _row(self, uses: Uses, rows: list[str]) -> Text:
        """Give BNODE a variable that differs in each solution, unless `rows` has one."""
        is_new = bool(uses.row) and not rows
        if is_new:
            rows.append(f"{OURS}{self.number()}")
        uses.row[:] = rows
        return f"BIND(STRUUID() AS {rows[0]})" if is_new else ""

    def _assigned(self, taken: Iterable[str]) -> str:
        token = self.token
        if (name := self.new_variable()) in taken:
            raise self.fault(f"{name} is in use already, and cannot be assigned", token)
        return name

    def _graph(self, scope: Scope) -> Text:
        self._mixed += 1
        is_variable, name = self.at_variable, self.variable_or_iri()
        at, inner = len(self._read), self.group()
        scope |= dict.fromkeys([name] * is_variable) | inner.scope
        return self.in_graph(name, inner.text, inner.is_plain and name not in self._read[at:])

    def in_graph(self, name: str, inner: Text, is_plain: bool) -> Text:
        """See `spelling.held_graph` for the graphs that blank nodes name."""
        self.uses_graphs, is_variable = True, name[0] == "?"
        held, node = (f"{OURS}{self.number()}" for _ in range(2))

        def in_any(facts: Facts) -> Text:
            if not (is_variable and facts.blank_graphs):
                return "GRAPH", name, inner
            blank = f'BNODE(STRAFTER(STR({held}), "{MARK}"))'
            found = f'IF(STRSTARTS(STR({held}), "{MARK}"), {blank}, {held})'
            fits = f"FILTER(COALESCE(sameTerm({name}, {node}), true))"  # EXISTS may have bound it.
            named = f"BIND({found} AS {node}) {fits} }} BIND({node} AS {name}) }}"
            return "{ { GRAPH", held, inner, named

        def in_one(graph: str) -> Text:
            named = f"VALUES {name} {{ {graph} }}" * is_variable
            if graph[0] == "_":
                named = f'{{ BIND(BNODE("{graph[2:]}") AS {name}) }}'
            return "{ GRAPH", held_graph(graph), inner, named, "}"

        def in_each(facts: Facts) -> Text:
            """The evaluator would give the graph to each triple, and not to the whole."""
            return union([in_one(each) for each in facts.graphs() if is_variable or each == name])

        return in_any if is_plain else in_each

    def variable(self) -> str:
        self._read.append(name := super().variable())
        return name

    def matching(self, triples: list[Triple], scope: Scope) -> Text:
        """Blank nodes become variables, so that a block of triples can be divided."""
        parts: list[Text] = []
        for subject, path, object_ in triples:
            scope |= {each: None for each in (subject, path.text, object_) if each[0] == "?"}
            parts.append(self._walk(self._matched(subject), path, self._matched(object_)))
        return parts

    def _walk(self, start: str, path: Path, end: str) -> Text:
        """The evaluator would give one solution where several choices lead to the same node."""
        if path.operator == "|":
            return union([("{", self._walk(start, each, end), "}") for each in path.parts])
        if path.operator == "^":
            return self._walk(end, path.parts[0], start)
        if path.operator == "/":
            stops = [start, *(f"{OURS}{self.number()}" for _ in path.parts[1:]), end]
            return list(map(self._walk, stops, path.parts, stops[1:]))
        if ")+" in path.text:  # In GRAPH ?g, with both ends bound, it would repeat a solution.
            self._mixed += 1
        triple = f"{start} {path.text} {end} ."
        given, other = (end, start) if start[0] == "?" else (start, end)
        if path.stays and given[0] != "?" and (other[0] == "?" or other == given):
            return "{", triple, "} UNION", self._staying(given, other)
        return triple

    def _matched(self, term: str) -> str:
        if term[0] == "_":
            return self._blanks.setdefault(term, f"{OURS}{self.number()}")
        return self.constant(term)

    def _staying(self, given: str, other: str) -> Text:
        """A path of no length matches a term that the graph lacks, but not in the evaluator."""
        self._mixed += 1
        one, two = (f"{OURS}{self.number()}" for _ in range(2))
        name = other if other[0] == "?" else f"{OURS}{self.number()}"
        present = f"{{ {given} {one} {two} }} UNION {{ {one} {two} {given} }}"
        return f"{{ VALUES {name} {{ {given} }} FILTER NOT EXISTS {{ {present} }} }}"

    def values(self, scope: Scope) -> Text:
        def cell() -> str:
            if self.at_variable:
                raise self.expected("a term or UNDEF")
            return "UNDEF" if self.accept("UNDEF") else self.constant(self.term("a term or UNDEF"))

        names: Scope = {}
        rows = []
        if is_table := self.accept("("):
            while not self.accept(")"):
                names[self._assigned(names)] = None
        else:
            names[self.new_variable()] = None
        with self.inside("{", "}"):
            while self.token.key != "}":
                if is_table:
                    self.expect("(")
                rows.append(f"({' '.join([cell() for _ in names])})")
                if is_table:
                    self.expect(")")
        scope |= names
        return "VALUES (", list(names), ") {", rows, "}"

    # SELECT

    def projection(self) -> Projection:
        modifier = self.take().key if self.token.key in ("DISTINCT", "REDUCED") else ""
        with self._using(Uses(may_aggregate=True)) as uses:
            if self.accept("*"):
                return Projection(modifier, None, uses)
            columns: list[tuple[Token, str, Text | None, list[Token]]] = []
            while not columns or self.token.key in ("variable", "("):
                token, uses.variables = self.token, []
                if token.key == "(":
                    with self.inside("(", ")"):
                        term = self.expression().term
                        self.expect("AS")
                        columns.append((self.token, self.new_variable(), term, uses.variables))
                elif token.key != "variable":
                    raise self.expected("a variable, (... AS ?name) or *")
                elif (name := self.variable())[0] == "?":
                    columns.append((token, name, None, [token]))
                else:
                    columns.append((token, f"?{token.text[1:]}", self.constant(name), []))
        uses.variables = []
        return Projection(modifier, columns, uses)

    def select(self, projection: Projection, *, nested: bool = False) -> tuple[Text, Scope]:
        """From the WHERE on. Without columns there is one of ours, which is never bound."""
        token = self.token
        self.accept("WHERE")
        where = self.group()
        modifiers, grouped = self.modifiers(where.scope, projection.uses)
        if projection.columns is None:
            if grouped is not None:
                raise self.fault("a query that groups cannot SELECT *; name its columns", token)
            names, columns = where.scope, list[Text](where.scope)
        else:
            names, columns = self._columns(projection, where.scope, grouped, nested)
        row = self._row(projection.uses, []) if grouped is None else ""
        body = ("{", where.text, row, "}") if row else where.text
        if projection.uses.counts_rows:  # Our own variables must not tell rows apart.
            body = "{ SELECT", list(where.scope) or OURS, body, "}"
        return ("SELECT", projection.modifier, columns or OURS, body, modifiers), names

    def _columns(
        self, projection: Projection, scope: Scope, grouped: Scope | None, nested: bool
    ) -> tuple[Scope, list[Text]]:
        names: Scope = {}
        columns: list[Text] = []
        for token, name, term, read in projection.columns or ():
            for used in read if grouped is not None else ():
                if (its := f"?{used.text[1:]}") not in names and its not in (grouped or ()):
                    said = "must be in GROUP BY, or within an aggregate such as SAMPLE"
                    raise self.fault(f"{used.text} {said}", used)
            if name in names or (
                term is not None and name in (scope if grouped is None else grouped)
            ):
                raise self.fault(f"{name} is in use already; choose another name", token)
            if not (nested and name[1:] in self.params):
                names[name] = None
                columns.append(name if term is None else ("(", term, "AS", name, ")"))
        return names, columns

    def modifiers(self, scope: Scope, uses: Uses) -> tuple[Text, Scope | None]:
        """From GROUP BY to a final VALUES; and the variables left, if solutions are grouped."""
        parts: list[Text] = []
        keys: Scope = {}
        if is_grouped := self.accept("GROUP"):
            parts += "GROUP", self.expect("BY").key, self._key(keys)
            while self.token.key in ("variable", "(") or self.token.key in CALLS:
                parts.append(self._key(keys))
        with self._using(uses):
            if self.accept("HAVING"):
                parts += "HAVING", call("", self.condition())
                while self.token.key == "(" or self.token.key in CALLS:
                    parts.append(call("", self.condition()))
            if self.accept("ORDER"):
                parts += "ORDER", self.expect("BY").key, self._order()
                while self.token.key in ("variable", "(", "ASC", "DESC", *CALLS):
                    parts.append(self._order())
        unseen = {"LIMIT", "OFFSET"}
        while (key := self.token.key) in unseen:
            unseen.remove(self.take().key)
            if not self.token.text.isdigit() or len(self.token.text) > 18:
                raise self.expected("a whole number of up to 18 digits")
            parts += key, self.expect("integer").text
        if self.accept("VALUES"):
            parts.append(self.values(late := Scope()))
            scope |= late
            keys |= late
        return parts, keys if is_grouped or uses.aggregates else None

    def _key(self, keys: Scope) -> Text:
        with self._using(Uses()):
            if self.token.key == "variable":
                keys[name := self.variable()] = None
                return name if name[0] == "?" else call("", self.constant(name))
            if self.token.key != "(":
                return call("", self.constraint().term)
            with self.inside("(", ")"):
                term = self.expression().term
                if self.accept("AS"):
                    keys[name := self.new_variable()] = None
                    # The evaluator would not assign a bare variable.
                    return name if term == name else ("(", call("COALESCE", term), "AS", name, ")")
            if isinstance(term, str):
                keys[term] = None
            return call("", term)

    def _order(self) -> Text:
        direction = self.take().key if self.token.key in ("ASC", "DESC") else ""
        if direction and self.token.key != "(":
            raise self.expected("(")
        key = self.primary() if self.token.key == "variable" else self.constraint()
        value = comparable(key)
        return call(direction or "ASC", if_huge(ours("mended", ORDER, value), value))
