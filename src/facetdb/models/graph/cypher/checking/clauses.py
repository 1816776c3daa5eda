"""Checking a whole query, clause by clause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.models.graph.cypher.checking import bound, patterns
from facetdb.models.graph.cypher.checking.bound import Symbol, Type
from facetdb.models.graph.cypher.checking.expressions import Expressions, union
from facetdb.models.graph.cypher.checking.projections import project
from facetdb.models.graph.cypher.errors import BadSyntax, NoSuchProcedure
from facetdb.models.graph.cypher.procedures.table import PROCEDURES, Procedure
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Variable
from facetdb.models.graph.cypher.values import kinds

_WRITES = (tree.Create, tree.Merge, tree.Update, tree.Delete, tree.Foreach)


class Checked(NamedTuple):
    query: bound.Query
    width: int
    """The slots of a row."""
    parameters: frozenset[str]
    needs: tuple[Privilege, ...]


def check(query: tree.Query) -> Checked:
    checker = _Checker()
    match query.branches:
        case [[tree.CallProcedure() as call]]:
            query = tree.Query((_standing_alone(call),))
    checked = checker.query(query, "")
    needs = tuple(privilege for privilege in Privilege if privilege in checker.needs)
    return Checked(checked, checker.width, frozenset(checker.parameters), needs)


class _Checker(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.needs: set[Privilege] = set()
        self._writes = 0

    def subquery(self, query: tree.Query, kind: str) -> bound.Query:
        if kind == "PATTERN":
            [[match]] = query.branches
            assert isinstance(match, tree.Match)
            for element in match.patterns[0].elements:
                if element.variable:
                    self.resolve(element.variable)
        checked = self.query(query, kind)
        if checked.writes:
            raise BadSyntax(f"{kind} {{}} cannot change the graph")
        if kind == "COLLECT" and len(checked.outputs) != 1:
            raise BadSyntax("COLLECT {} must RETURN one column")
        return checked

    def query(self, query: tree.Query, within: str, *, isolated: bool = False) -> bound.Query:
        """`within` is the word before its braces. If `isolated`, a leading WITH imports names."""
        writes, branches, names = self._writes, [], None
        for clauses in query.branches:
            imports = isinstance(clauses[0], tree.Projection) and not clauses[0].returns
            with self.inner({} if isolated and not imports else self.names):
                checked, columns = self._branch(clauses, within)
            names = tuple(columns) if names is None else names
            if set(columns) != set(names):
                raise BadSyntax("all parts of a UNION must return the same columns")
            branches.append(bound.Branch(checked, tuple(columns[name] for name in names)))
        outputs = branches[0].results
        if within == "CALL" or len(branches) > 1:
            alike = zip(
                names or (), zip(*(each.results for each in branches), strict=True), strict=True
            )
            outputs = tuple(self.fresh(n, union([s.type for s in group])) for n, group in alike)
        return bound.Query(
            tuple(branches), names or (), outputs, query.distinct, self._writes > writes
        )

    def _branch(
        self, clauses: Sequence[tree.Clause], within: str
    ) -> tuple[tuple[bound.Clause, ...], dict[str, Symbol]]:
        checked: list[bound.Clause] = []
        columns: dict[str, Symbol] = {}
        ended = complete = False
        for clause in clauses:
            if ended:
                raise BadSyntax("RETURN and FINISH can only end a query")
            if isinstance(clause, tree.Projection):
                made, projected = project(self, clause)
                ended, columns = clause.returns, projected if clause.returns else {}
                if ended and within == "CALL" and not all(item.aliased for item in clause.items):
                    raise BadSyntax("an expression that CALL {} returns needs a name; add AS")
            else:
                made, ended = self._clause(clause), isinstance(clause, tree.Finish)
            checked += made
            complete = ended or isinstance(clause, _WRITES) or _yields_nothing(made[0])
        if not complete and within in ("", "CALL"):
            raise BadSyntax("a query must end with RETURN, FINISH or a clause that writes")
        return tuple(checked), columns

    def _clause(self, clause: tree.Clause) -> list[bound.Clause]:
        self._writes += isinstance(clause, _WRITES)
        match clause:
            case tree.Match(found, where, optional):
                self.needs.add(SELECT)
                return [replace(patterns.match(self, found, where), optional=optional)]
            case tree.Unwind(source, variable):
                items, type = self.typed(source)
                each = Type(type.element if type.kinds == kinds.LIST else kinds.ANY)
                return [bound.Unwind(items, self.declare(variable, each))]
            case tree.Create(made):
                self.needs.add(INSERT)
                return [patterns.create(self, made)]
            case tree.Merge(pattern, on_create, on_match):
                self.needs |= {SELECT, INSERT}
                both = patterns.merge(self, pattern)
                return [bound.Merge(*both, self._update(on_create), self._update(on_match))]
            case tree.Update(changes):
                return [self._update(changes)]
            case tree.Delete(targets, detach):
                self.needs.add(DELETE)
                wanted = kinds.ELEMENT | kinds.PATH | kinds.LIST
                return [
                    bound.Delete(tuple(self.value(t, wanted, "DELETE") for t in targets), detach)
                ]
            case tree.Foreach():
                return [self._foreach(clause)]
            case tree.CallProcedure():
                return self._call_procedure(clause)
            case tree.CallSubquery():
                return [self._call_subquery(clause)]
        return []

    def _update(self, changes: Sequence[tree.Change]) -> bound.Update:
        checked = []
        for change in changes:
            self.needs.add(UPDATE)
            subject = kinds.NODE if change.kind.endswith("labels") else kinds.ELEMENT
            wanted = kinds.MAP | kinds.ELEMENT if change.kind in ("replace", "merge") else kinds.ANY
            operands = tuple(self.value(operand, wanted, "SET") for operand in change.operands)
            checked.append(
                tree.Change(change.kind, self.value(change.of, subject, "SET"), operands)
            )
        return bound.Update(tuple(checked))

    def _foreach(self, clause: tree.Foreach) -> bound.Clause:
        if not all(isinstance(inner, _WRITES) for inner in clause.clauses):
            raise BadSyntax("FOREACH takes only clauses that write", clause.variable.at)
        source, type = self.expect(clause.source, kinds.LIST, "FOREACH")
        with self.inner(self.names):
            each = self._shadow(clause.variable, Type(type.element))
            body, _ = self._branch(clause.clauses, "FOREACH")
        for_one = bound.CallSubquery(_unit(body))
        return bound.CallSubquery(_unit((bound.Unwind(source, each), for_one)))

    def _call_subquery(self, clause: tree.CallSubquery) -> bound.Clause:
        if clause.batch_size:
            self.value(clause.batch_size, kinds.INTEGER, "IN TRANSACTIONS")
        listed = clause.imports
        imported = (
            self.names
            if not isinstance(listed, tuple)
            else {v.name: self.resolve(v) for v in listed}
        )
        with self.inner(imported):
            self.lasting = {} if listed is None else dict(imported)
            query = self.query(clause.query, "CALL", isolated=listed is None)
        for at, (name, output) in enumerate(zip(query.names, query.outputs, strict=True)):
            if any(
                self.names.get(name, each.results[at]) is not each.results[at]
                for each in query.branches
            ):
                raise BadSyntax(f"CALL {{}} returns `{name}`, which is already declared")
            self.names[name] = output
        return bound.CallSubquery(query, clause.optional)

    def _call_procedure(self, clause: tree.CallProcedure) -> list[bound.Clause]:
        procedure = _procedure(clause.name)
        wanted = procedure.accepting(len(clause.arguments or ()))
        if wanted is None:
            raise BadSyntax(f"{procedure.name} takes {procedure.arity}")
        pairs = zip(clause.arguments or (), wanted, strict=True)
        arguments = tuple(self.value(given, each, procedure.name) for given, each in pairs)
        if clause.yields == () and procedure.outputs:
            raise BadSyntax(f"say which outputs of {procedure.name} to take, with YIELD")
        outputs = []
        for output, alias in _all_outputs(clause) if clause.yields is None else clause.yields:
            if output.name not in procedure.outputs and not procedure.open_ended:
                listed = ", ".join(procedure.outputs)
                raise BadSyntax(f"{procedure.name} yields only {listed}", output.at)
            type = Type(procedure.outputs.get(output.name, kinds.ANY))
            outputs.append((output.name, self.declare(alias, type)))
        self.needs.update(procedure.needs)
        made: list[bound.Clause] = [bound.CallProcedure(procedure, arguments, tuple(outputs))]
        made += [bound.Filter(self.condition(clause.where))] if clause.where else []
        if not clause.optional:
            return made
        symbols = tuple(symbol for _, symbol in outputs)
        query = bound.Query((bound.Branch(tuple(made), symbols),), (), symbols, False, False)
        return [bound.CallSubquery(query, optional=True)]


def _procedure(name: str) -> Procedure:
    if (found := PROCEDURES.get(name.lower())) is None:
        raise NoSuchProcedure(f"there is no procedure named {name}; SHOW PROCEDURES lists them")
    return found


def _all_outputs(call: tree.CallProcedure) -> tuple[tuple[Variable, Variable], ...]:
    return tuple((Variable(name), Variable(name)) for name in _procedure(call.name).outputs)


def _standing_alone(call: tree.CallProcedure) -> tuple[tree.Clause, ...]:
    """A call that is the whole statement returns its outputs, and may take parameters by name."""
    procedure = _procedure(call.name)
    if call.arguments is None:
        call = replace(call, arguments=tuple(map(tree.Parameter, procedure.required)))
    if not procedure.outputs:
        return (call,)
    everything = tree.Projection((), "as declared", returns=True)
    return replace(call, yields=call.yields or None), everything


def _unit(clauses: tuple[bound.Clause, ...]) -> bound.Query:
    return bound.Query((bound.Branch(clauses, ()),), (), (), distinct=False, writes=True)


def _yields_nothing(clause: bound.Clause) -> bool:
    if isinstance(clause, bound.CallSubquery):
        return not clause.query.outputs
    return isinstance(clause, bound.CallProcedure) and not clause.procedure.outputs
