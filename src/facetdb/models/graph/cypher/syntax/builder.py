"""What each rule of the grammar makes. A part that was left out arrives as None."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from lark import v_args

from facetdb.models.graph.cypher.errors import BadSyntax, unsupported
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.phrases import NULL, STAR, Phrases
from facetdb.models.graph.cypher.syntax.tokens import Token
from facetdb.models.graph.cypher.syntax.tree import (
    Change,
    Constant,
    Expr,
    Item,
    Label,
    Operation,
    Pattern,
    Projection,
    Query,
    Variable,
)

_UNIQUE = ("UNIQUE", "NODE UNIQUE", "REL UNIQUE", "RELATIONSHIP UNIQUE")
_SHOWN = {"INDEX": "INDEXES", "CONSTRAINT": "CONSTRAINTS", "PROCEDURE": "PROCEDURES"}
_SHOWN |= {"FUNCTION": "FUNCTIONS", "DATABASE": "DATABASES"}
_SHOWN |= {plural: plural for plural in _SHOWN.values()} | {"CURRENT USER": "USER"}
_SHOWN_ANYWAY = {"ALL", "RANGE", "UNIQUE", "UNIQUENESS", "DEFAULT", "HOME", "BUILT", "IN"}


@v_args(inline=True)
class _Clauses(Phrases):
    def query(self, *parts: Any) -> Query:
        if len(set(parts[1::2])) > 1:
            raise BadSyntax("UNION and UNION ALL cannot be mixed")
        return Query(parts[::2], any(parts[1::2]))

    def branch(self, *clauses: tree.Clause) -> tuple[tree.Clause, ...]:
        return clauses

    def match(self, optional: bool | None, patterns: Any, where: Expr | None) -> tree.Clause:
        return tree.Match(patterns, where, bool(optional))

    def unwind(self, source: Expr, variable: Variable) -> tree.Clause:
        return tree.Unwind(source, variable)

    def item(self, marker: Any, value: Expr, alias: Token | None) -> Item:
        if alias or type(value) is Variable:
            return Item(value, (alias or value).name)  # type: ignore[union-attr]
        return Item(value, marker.written, aliased=False)

    def ascending(self, key: Expr) -> tuple[Expr, bool]:
        return key, False

    def descending(self, key: Expr) -> tuple[Expr, bool]:
        return key, True

    def projection(self, distinct: bool | None, items: Any, order: Any, *page: Any) -> Projection:
        star = items[0] is STAR
        return Projection(
            items[star:], "by name" if star else "", bool(distinct), order or (), *page
        )

    def with_(self, projection: Projection, where: Expr | None) -> Projection:
        return replace(projection, where=where)

    def ordered(self, order: Any, skip: Expr | None, limit: Expr | None) -> Projection:
        return Projection((), "as declared", False, order, skip, limit)

    def skipped(self, skip: Expr | None, limit: Expr | None) -> Projection:
        return self.ordered((), skip, limit)

    def limited(self, limit: Expr) -> Projection:
        return self.skipped(None, limit)

    def return_(self, projection: Projection) -> Projection:
        return replace(projection, returns=True)

    def finish(self) -> tree.Clause:
        return tree.Finish()

    def create(self, patterns: tuple[Pattern, ...]) -> tree.Clause:
        return tree.Create(patterns)

    def merge(self, pattern: Pattern, *actions: tuple[bool, tree.Update]) -> tree.Clause:
        on_create, on_match = (
            tuple(change for when, update in actions if when is wanted for change in update.changes)
            for wanted in (True, False)
        )
        return tree.Merge(pattern, on_create, on_match)

    def on_create(self, update: tree.Update) -> tuple[bool, tree.Update]:
        return True, update

    def on_match(self, update: tree.Update) -> tuple[bool, tree.Update]:
        return False, update

    def set(self, *changes: Change) -> tree.Update:
        return tree.Update(changes)

    def assign(self, target: Expr, value: Expr) -> Change:
        match target:
            case tree.Property(of, name):
                return Change("property", of, (Constant(name), value))
            case Operation("[]", (of, computed)):
                return Change("property", of, (computed, value))
            case Variable():
                return Change("replace", target, (value,))
        raise BadSyntax("expected a property or a variable here", target.at)

    def assign_more(self, target: Expr, value: Expr) -> Change:
        if type(target) is not Variable:
            raise BadSyntax("+= needs a variable on its left", target.at)
        return Change("merge", target, (value,))

    def add_labels(self, target: Expr) -> Change:
        if type(target) is not tree.HasLabels:
            raise BadSyntax("expected a value or labels after this", target.at)
        return Change("add labels", target.of, label_names(target.labels))

    def remove(self, *targets: Expr) -> tree.Clause:
        if any(type(target) is Variable for target in targets):
            raise BadSyntax("REMOVE takes properties and labels", targets[0].at)
        changes = (
            replace(self.add_labels(target), kind="remove labels")
            if type(target) is tree.HasLabels
            else self.assign(target, NULL)
            for target in targets
        )
        return tree.Update(tuple(changes))

    def delete(self, targets: tuple[Expr, ...]) -> tree.Clause:
        return tree.Delete(targets, detach=False)

    def detach_delete(self, targets: tuple[Expr, ...]) -> tree.Clause:
        return tree.Delete(targets, detach=True)

    def foreach(self, variable: Variable, source: Expr, clauses: Any) -> tree.Clause:
        return tree.Foreach(variable, source, clauses)

    def arguments(self, given: tuple[Expr, ...] | None) -> tuple[Expr, ...]:
        return given or ()

    def yields(self, *parts: Any) -> tuple[Any, Expr | None]:
        return tuple((output, alias or output) for output, alias in parts[:-1]), parts[-1]

    def yield_all(self) -> tuple[None, None]:
        return None, None

    def call_procedure(
        self, optional: Any, name: Token, arguments: Any, yields: Any
    ) -> tree.Clause:
        outputs, where = yields or ((), None)
        return tree.CallProcedure(name.name, arguments, outputs, where, bool(optional))

    def call_subquery(self, optional: Any, imports: Any, query: Query, batches: Any) -> tree.Clause:
        imported = imports[0] if imports == (STAR,) else imports
        return tree.CallSubquery(imported, query, bool(optional), batches and batches[0])


@v_args(inline=True)
class Builder(_Clauses):
    def create_index(
        self,
        name: Token | None,
        if_absent: Any,
        pattern: Pattern,
        fields: Any,
        unique: bool = False,
    ) -> tree.CreateIndex:
        size = len(pattern.elements)
        element = pattern.elements[size // 2]
        match label_names(element.labels):
            case [Constant(str(owner))] if size <= 3:
                names = tuple(field.name for field in fields)
            case _:
                raise BadSyntax("an index is for one label, as in (n:L), or one type: ()-[r:T]-()")
        for field in fields:
            if field.of != element.variable or names.count(field.name) > 1:
                raise BadSyntax("expected another property of the pattern's variable", field.at)
        return tree.CreateIndex(
            name.name if name else None, bool(if_absent), size > 1, owner, names, unique
        )

    def create_constraint(self, *parts: Any) -> tree.CreateIndex:
        if parts[-1] not in _UNIQUE:
            raise unsupported(f"constraints of the form IS {parts[-1]}", "IS UNIQUE is supported")
        return self.create_index(*parts[:-1], unique=True)  # type: ignore[misc]

    def drop(self, rule: str, name: Token, if_present: bool | None) -> tree.DropIndex:
        return tree.DropIndex(name.name, bool(if_present), unique=rule == "CONSTRAINT")

    def show(self, words: str, where: Expr | None) -> Query:
        return self.show_yield(words, Projection((), "by name"), where, None)

    def show_yield(
        self, words: str, chosen: Projection, where: Any, last: Projection | None
    ) -> Query:
        *adjectives, noun = words.split()
        shown = _SHOWN.get(noun if _SHOWN_ANYWAY.issuperset(adjectives) else words)
        if shown is None:
            raise unsupported(f"SHOW {words}")
        listing = tree.CallProcedure(f"show.{shown.lower()}", ())
        chosen = replace(chosen, star="as declared" if chosen.star else "", where=where)
        last = last or Projection((), "by name", returns=True)
        return Query(((listing, chosen, replace(last, star="as declared" if last.star else "")),))


def label_names(labels: Expr | None) -> tuple[Expr, ...]:
    """The names of labels that are to be written, which only : or & may join."""
    match labels:
        case None:
            return ()
        case Label(Expr() as name):
            return (name,)
        case Operation("AND", operands):
            return tuple(name for operand in operands for name in label_names(operand))
    raise BadSyntax("expected plain labels or one type here, without |, ! or %", labels.at)
