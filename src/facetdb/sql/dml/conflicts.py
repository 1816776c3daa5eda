"""ON CONFLICT: new rows that would repeat a unique value are left out, or update its holder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from facetdb.core.indexes import Shared
from facetdb.core.records import Record
from facetdb.errors import NotFound, QueryError
from facetdb.models.tables import lookups, terms
from facetdb.models.tables.language import lexer
from facetdb.models.tables.table import Table
from facetdb.models.tables.terms import Ordering
from facetdb.sql.context import Context
from facetdb.sql.dml import assignments, rules
from facetdb.sql.dml.programs import Default, Program
from facetdb.sql.dml.writer import Writer
from facetdb.sql.syntax.changes import Insert, OnConflict

_Term = tuple[int, bytes]
"""Which of the arbiters, and a term in it."""


class Upsert:
    def __init__(self, table: Table, statement: Insert, conflict: OnConflict) -> None:
        self._table, self._assignments = table, conflict.assignments
        self._arbiters = _arbiters(table, conflict)
        program = partial(
            Program, table.columns, statement.alias, proposal=True, prefix=statement.prefix
        )
        self._values = {
            name: given if isinstance(given, Default) else program(given)
            for name, given in assignments.resolved(table, conflict.assignments).items()
        }
        self._where = conflict.where and program(conflict.where, condition=True)
        programs = [*self._values.values(), *filter(None, [self._where])]
        self._untried = [each for each in programs if each.formula is None]

    def run(
        self, context: Context, writer: Writer, rows: Sequence[Record], touched: set[Any]
    ) -> list[Record]:
        """The rows that were inserted or updated. `touched` lasts as long as the statement."""
        for program in self._untried:  # A mistake in one must not wait for the first conflict.
            program.evaluate(context, [])
        self._untried = []
        assignments.refuse_misfits(context, self._table, self._assignments)
        claims = [self._terms(row) for row in rows]
        held = self._holders(context, claims)
        results: dict[int, Record] = {}
        clashes: list[tuple[int, bytes]] = []
        for at, wanted in enumerate(claims):
            if not touched.isdisjoint(wanted):
                if self._values:
                    raise _twice()
            elif holder := next((held[term] for term in wanted if term in held), None):
                clashes.append((at, holder))
            else:
                touched.update(wanted)
                results[at] = rows[at]
        new = list(results.values())
        if self._values and clashes:
            results |= self._update(context, writer, rows, clashes, touched)
        if new:
            writer.insert(self._table, new)
        return [results[at] for at in sorted(results)]

    def _terms(self, row: Record) -> list[_Term]:
        return [
            (which, term)
            for which, ordering in enumerate(self._arbiters)
            for term in ordering.terms(row)
            if type(term) is not Shared
        ]

    def _holders(self, context: Context, claims: list[list[_Term]]) -> dict[_Term, bytes]:
        held = {}
        for which, ordering in enumerate(self._arbiters):
            wanted = [term for each in claims for of, term in each if of == which]
            for term, key in lookups.holders(context.txn, self._table, ordering, wanted).items():
                held[which, term] = key
        return held

    def _update(
        self,
        context: Context,
        writer: Writer,
        rows: Sequence[Record],
        clashes: list[tuple[int, bytes]],
        touched: set[Any],
    ) -> dict[int, Record]:
        table = self._table
        stored = context.txn.get_many(key for _, key in clashes)
        olds = [table.decode(key, stored[key]) for _, key in clashes]
        proposed = [rows[at] for at, _ in clashes]
        verdicts = self._where.run(context, olds, proposed) if self._where else [True] * len(olds)
        kept = []
        for number, (verdict, (_, key)) in enumerate(zip(verdicts, clashes, strict=True)):
            if key in touched:
                raise _twice()
            if verdict:
                touched.add(key)
                kept.append(number)
        olds, proposed = [olds[n] for n in kept], [proposed[n] for n in kept]
        columns = [program.run(context, olds, proposed) for program in self._values.values()]
        news = [
            rules.of(table).assigned(context, old.copy(), self._values, values)
            for old, *values in zip(olds, *columns, strict=True)
        ]
        changes = zip(kept, olds, news, strict=True)
        writer.update(table, [(clashes[n][1], old, new) for n, old, new in changes])
        writer.flush()
        return {clashes[n][0]: new for n, new in zip(kept, news, strict=True)}


def _arbiters(table: Table, conflict: OnConflict) -> list[Ordering]:
    unique = [ordering for ordering in table.orderings if ordering.unique]
    if name := conflict.constraint.casefold():
        for each in unique:
            if (each.index.name if each.index else table.key_name).casefold() == name:
                return [each]
        raise NotFound(f"{table} has no constraint named {conflict.constraint}").coded("42704")
    if not conflict.fields:
        return unique
    wanted = set(map(_words, conflict.fields))
    for words in wanted:
        if len(words) == 1:
            table.field(words[0])
    found = [each for each in unique if _is_meant(each, wanted, conflict.condition)]
    if not found:
        said = f"{table} has no unique constraint or index on ({', '.join(conflict.fields)})"
        raise QueryError(f"{said}, which ON CONFLICT needs").coded("42P10")
    return found


def _is_meant(ordering: Ordering, wanted: set[tuple[str, ...]], condition: str) -> bool:
    """Whether it has just these fields, and either covers all rows or has this condition."""
    options = ordering.index.options if ordering.index else {}
    computed = options.get(terms.COMPUTED, ())
    fields = {
        _words(name) if at in computed else (name.casefold(),)
        for at, name in enumerate(ordering.names)
    }
    return fields == wanted and _words(options.get(terms.WHERE, "")) in ((), _words(condition))


def _words(text: str) -> tuple[str, ...]:
    tokens = (token for token in lexer.tokens(text)[:-1] if token.word not in ("(", ")"))
    return tuple(t.value if t.kind == lexer.STRING else t.value.casefold() for t in tokens)


def _twice() -> QueryError:
    said = "ON CONFLICT DO UPDATE cannot change a row twice: two of the new rows have the same key"
    return QueryError(said).coded("21000")
