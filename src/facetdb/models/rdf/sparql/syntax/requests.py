"""A whole request: one query, or the operations of an update."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from facetdb.errors import InvalidArgument, QueryError
from facetdb.models.rdf.sparql import lookups
from facetdb.models.rdf.sparql.spelling import MARK
from facetdb.models.rdf.sparql.syntax.expressions import Uses
from facetdb.models.rdf.sparql.syntax.patterns import Patterns, Scope
from facetdb.models.rdf.sparql.syntax.texts import Facts, Text, written
from facetdb.models.rdf.sparql.syntax.tokens import IRIS
from facetdb.models.rdf.sparql.syntax.triples import OURS, Triple
from facetdb.models.rdf.terms import DEFAULT_GRAPH, Quad

MAX_TEXT = 4 << 20
_CACHED_TEXT = 20_000
_FORMS = ("SELECT", "ASK", "CONSTRUCT", "DESCRIBE")


class Dataset(NamedTuple):
    default: tuple[str, ...] = (DEFAULT_GRAPH,)
    """The graphs whose merge is the default graph."""
    named: tuple[str, ...] | None = None
    """None is all."""

    @classmethod
    def of(cls, default: list[str], named: list[str]) -> Dataset | None:
        """What FROM and FROM NAMED give, if there is either."""
        return cls(tuple(sorted({*default})), tuple(sorted({*named}))) if default or named else None


@dataclass(frozen=True)
class Query:
    form: str
    columns: tuple[str, ...]
    """Without their question marks."""
    text: Text
    dataset: Dataset | None
    uses_graphs: bool
    cased: Mapping[str, str]
    huge: bool
    zones: frozenset[bool]
    look_up: lookups.LookUp | None
    _plain: dict[tuple[bool, ...], str] = field(default_factory=dict)

    def written(self, facts: Facts) -> str:
        """For the evaluator. The query's own literals may be wrapped or cased too."""
        facts = facts._replace(zones=facts.zones | self.zones)
        key = facts.wrapped, facts.cased or bool(self.cased), facts.huge, len(facts.zones) > 1
        if (text := self._plain.get(key)) is None:
            text = written(self.text, facts._replace(cased=key[1]))
            if not facts.wrapped and (f"^^<{MARK}" in text or f"<{MARK}typed>" in text):
                text = written(self.text, facts._replace(wrapped=True, cased=key[1]))
            if not self.uses_graphs:
                self._plain[key] = text
        return text


class Change(NamedTuple):
    """DELETE and INSERT. Templates have variables, and blank nodes as `Triples` names them."""

    deletes: list[Quad]
    inserts: list[Quad]
    where: Query | None = None


class Management(NamedTuple):
    verb: str
    silent: bool
    graph: str
    """A graph, NAMED or ALL."""
    to: str = DEFAULT_GRAPH


class Load(NamedTuple):
    silent: bool
    source: str
    graph: str


Update = list[Change | Management | Load]


class _Parser(Patterns):
    def request(self) -> Query | Update:
        self.prologue()
        found = self._query() if self.token.key in _FORMS else self._update()
        self.expect("end", "the end")
        if self.unused:
            raise InvalidArgument(f"there is no variable ?{min(self.unused)} for that parameter")
        return found

    def _made_query(self, form: str, names: Scope, text: Text, dataset: Dataset | None) -> Query:
        base = "" if self.base is None else f"BASE <{self.base}>"
        columns = tuple(name[1:] for name in names)
        own = self.uses_graphs, self.cased, self.huge, frozenset(self.zones)
        return Query(form, columns, (base, text), dataset, *own, lookups.of(text))

    def _dataset(self, word: str) -> Dataset | None:
        graphs: tuple[list[str], list[str]] = [], []
        while self.accept(word):
            graphs[self.accept("NAMED")].append(self.iri())
        return Dataset.of(*graphs)

    # Queries

    def _query(self) -> Query:
        form = self.take().key
        if form == "SELECT":
            projection, dataset = self.projection(), self._dataset("FROM")
            text, names = self.select(projection)
            return self._made_query(form, names, text, dataset)
        head: Text = ""
        is_short = form == "CONSTRUCT" and self.token.key != "{"
        if form == "DESCRIBE":
            head = self._described()
        elif form == "CONSTRUCT" and not is_short:
            head = self._constructed(self._template())
        dataset = self._dataset("FROM")
        where: Text = "{ }"
        scope: Scope = {}
        if is_short:
            self.expect("WHERE", "{ or WHERE")
            triples = self._template()
            head, where = self._constructed(triples), ("{", self.matching(triples, scope), "}")
        elif self.accept("WHERE") or self.token.key == "{" or form != "DESCRIBE":
            where, scope, _ = self.group()
        modifiers, _ = self.modifiers(scope, Uses(may_aggregate=True))
        head = (list(scope) or OURS) if head == "*" else head
        return self._made_query(form, {}, (form, head, "WHERE", where, modifiers), dataset)

    def _described(self) -> Text:
        if self.accept("*"):
            return "*"
        found: list[str] = []
        while not found or self.token.key in ("variable", *IRIS):
            found.append(self.variable_or_iri())
        return found

    def _template(self) -> list[Triple]:
        found: list[Triple] = []
        with self.inside("{", "}"):
            while self.token.key != "}":
                self.same_subject(found, paths=False)
                if not self.accept("."):
                    break
        return found

    def _constructed(self, triples: list[Triple]) -> Text:
        labels: dict[str, str] = {}

        def made(term: str) -> str:
            is_blank = term[0] == "_"
            return labels.setdefault(term, f"_:b{len(labels)}") if is_blank else self.constant(term)

        return "{", [f"{made(s)} {p.text} {made(o)} ." for s, p, o in triples], "}"

    # Updates

    def _update(self) -> Update:
        operations: Update = []
        while self.token.key != "end":
            if self.token.key in ("INSERT", "DELETE", "WITH"):
                operations.append(self._change())
            elif self.token.key in ("CLEAR", "DROP", "CREATE", "ADD", "COPY", "MOVE"):
                operations.append(self._management())
            elif self.accept("LOAD"):
                operations.append(self._load())
            else:
                raise self.expected("an update" if operations else "a query or an update")
            if not self.accept(";"):
                break
            self.prologue()
        return operations

    def _load(self) -> Load:
        silent, source = self.accept("SILENT"), self.iri()[1:-1]
        if not self.accept("INTO"):
            return Load(silent, source, DEFAULT_GRAPH)
        self.expect("GRAPH")
        return Load(silent, source, self.iri())

    def _management(self) -> Management:
        verb, silent = self.take().key, self.accept("SILENT")
        if verb in ("ADD", "COPY", "MOVE"):
            source = self._graph_or_default()
            self.expect("TO")
            return Management(verb, silent, source, self._graph_or_default())
        if verb != "CREATE" and self.token.key in ("NAMED", "ALL"):
            return Management(verb, silent, self.take().key)
        if verb != "CREATE" and self.accept("DEFAULT"):
            return Management(verb, silent, DEFAULT_GRAPH)
        self.expect("GRAPH", "GRAPH" if verb == "CREATE" else "GRAPH, DEFAULT, NAMED or ALL")
        return Management(verb, silent, self.iri())

    def _graph_or_default(self) -> str:
        if self.accept("DEFAULT"):
            return DEFAULT_GRAPH
        self.accept("GRAPH")
        return self.iri()

    def _change(self) -> Change:
        graph = self.iri() if self.accept("WITH") else DEFAULT_GRAPH
        if self.token.key not in ("INSERT", "DELETE"):
            raise self.expected("INSERT or DELETE")
        inserting, self.uses_graphs = self.take().key == "INSERT", False
        if not graph and self.accept("DATA"):
            data = self._quads(graph, "?" if inserting else "?_")
            return Change([], data) if inserting else Change(data, [])
        if not (graph or inserting) and self.accept("WHERE"):
            deletes, scope, parts = self._quads(graph, "_"), Scope(), []
            for its, *triple in deletes:
                scope |= {each: None for each in (its, *triple) if each[:1] == "?"}
                text = " ".join(map(self.constant, triple))
                parts.append(
                    self.in_graph(its, f"{{ {text} }}", its not in triple) if its else f"{text} ."
                )
            return Change(deletes, [], self._solutions(scope, ("{", parts, "}"), None))
        deletes = [] if inserting else self._quads(graph, "_")
        inserts = self._quads(graph, "") if inserting or self.accept("INSERT") else []
        dataset = self._dataset("USING") or (Dataset((graph,)) if graph else None)
        self.expect("WHERE")
        where, used = self.group(), {term for quad in deletes + inserts for term in quad}
        names = {name: None for name in where.scope if name in used}
        return Change(deletes, inserts, self._solutions(names, where.text, dataset))

    def _solutions(self, names: Scope, where: Text, dataset: Dataset | None) -> Query:
        return self._made_query("SELECT", names, ("SELECT", list(names) or OURS, where), dataset)

    def _quads(self, graph: str, banned: str) -> list[Quad]:
        """`banned` has the first character of variables, of blank nodes, or of both."""
        found: list[Quad] = []
        with self.inside("{", "}"):
            while (token := self.token).key != "}":
                its, triples = graph, list[Triple]()
                if self.accept("GRAPH"):
                    its, triples = self.variable_or_iri(), self._template()
                else:
                    self.same_subject(triples, paths=False)
                for subject, path, object_ in triples:
                    found.append(quad := (its, subject, path.text, object_))
                    if "?" in banned and subject[0] == '"':
                        raise self.fault("a literal cannot be a subject", token)
                    if bad := [term[0] for term in quad if term and term[0] in banned]:
                        said = "DATA cannot have a variable; use WHERE"
                        if bad[0] == "_":
                            said = "DELETE cannot have a blank node; match it with a variable"
                        raise self.fault(said, token)
                if not self.accept(".") and "GRAPH" not in (token.key, self.token.key):
                    break
        return found


def parse(text: str, params: Mapping[str, str]) -> Query | Update:
    """Each of the `params` is a term, and stands wherever the variable of its name does."""
    if not isinstance(text, str):
        raise InvalidArgument(f"a SPARQL request is text, not {type(text).__name__}")
    if len(text) > MAX_TEXT:
        raise QueryError(f"a SPARQL request may have {MAX_TEXT:,} characters; import large data")
    is_short = len(text) + sum(map(len, params.values())) <= _CACHED_TEXT
    return (_parse if is_short else _parse.__wrapped__)(text, tuple(params.items()))


@lru_cache(maxsize=500)
def _parse(text: str, params: tuple[tuple[str, str], ...]) -> Query | Update:
    try:
        text.encode()
        return _Parser(text, dict(params)).request()
    except UnicodeEncodeError:
        raise InvalidArgument("the request is not valid Unicode text") from None
    except RecursionError:
        raise QueryError("the request is nested too deeply") from None
