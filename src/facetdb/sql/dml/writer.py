"""One statement's writes to tables, and all that foreign keys make follow from them.

Uniqueness and foreign keys are judged as the statement ends, so rows may take each other's keys and
refer to each other. A writer that raises has written a part, so its operation must fail.
"""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core.records import Record
from facetdb.models.tables import lookups, references
from facetdb.models.tables.definition import (
    CASCADE,
    NO_ACTION,
    RESTRICT,
    SET_DEFAULT,
    SET_NULL,
    Reference,
)
from facetdb.models.tables.lookups import Values
from facetdb.models.tables.table import Change, Table
from facetdb.sql import unit
from facetdb.sql.context import Context
from facetdb.sql.dml import rules
from facetdb.sql.dml.assignments import refuse_identity

_BATCH = 2000

_Moves = dict[Values, Values | None]
"""What a parent's values have become. None means that its row was deleted."""


class Writer:
    def __init__(self, context: Context) -> None:
        self._context, self._txn = context, context.txn
        self._displaced: list[tuple[Table, list[Change]]] = []
        """Rows whose unique values change: deleted, and not yet stored again."""
        self._moves: dict[tuple[Table, Reference, str], _Moves] = {}
        self._doubts: unit.Doubts = {}

    def insert(self, table: Table, rows: Sequence[Record]) -> None:
        """The rows have passed the table's `Rules`."""
        table.add_fitted(self._txn, rows)
        for reference in table.definition.references:
            self._refer(table, reference, rows)

    def update(self, table: Table, changes: Sequence[Change]) -> None:
        """The new rows have been `assigned`."""
        txn, unique = self._txn, table.unique_names
        rules.of(table).check(self._context, [new for _, _, new in changes])
        staying: list[Change] = []
        moving: list[Change] = []
        for change in changes:
            (moving if _differ(change, unique) else staying).append(change)
        table.update(txn, staying)
        if moving:
            for key, old, _ in moving:
                table.delete(txn, key, old)
            self._displaced.append((table, moving))
            self._leave(table, [(old, new) for _, old, new in moving])
        for reference in table.definition.references:
            changed = [change[2] for change in changes if _differ(change, reference.columns)]
            self._refer(table, reference, changed)

    def delete(self, table: Table, pairs: Sequence[tuple[bytes, Record]]) -> None:
        for key, old in pairs:
            table.delete(self._txn, key, old)
        self._leave(table, [(old, None) for _, old in pairs])

    def flush(self) -> None:
        while self._displaced:
            table, changes = self._displaced.pop(0)
            table.restore(self._txn, changes)

    def finish(self) -> None:
        self.flush()
        while self._moves:
            action = next(iter(self._moves))
            self._act(*action, self._moves.pop(action))
            self.flush()
        if self._doubts:
            later = self._context.unit
            unit.settle(self._txn, self._doubts, later)
            for (place, name), values in self._doubts.items():
                child = references.related(self._txn, place)
                if any(r.name == name and later.defers(r) for r in child.definition.references):
                    later.doubts.setdefault((place, name), {}).update(values)

    def _refer(self, child: Table, reference: Reference, rows: Sequence[Record]) -> None:
        if wanted := references.values_of(child, reference, rows):
            self._doubt(child, reference, references.unmatched(self._txn, reference, wanted))

    def _doubt(self, child: Table, reference: Reference, values: Sequence[Values]) -> None:
        if values:
            self._doubts.setdefault((child.place, reference.name), {}).update(dict.fromkeys(values))

    def _leave(self, parent: Table, rows: Sequence[tuple[Record, Record | None]]) -> None:
        for child, reference in references.incoming(self._txn, parent) if rows else ():
            action = reference.on_delete if rows[0][1] is None else reference.on_update
            for old, new in rows:
                before = tuple([old[name] for name in reference.parent_columns])
                after = tuple([new[name] for name in reference.parent_columns]) if new else None
                if None not in before and before != after:
                    self._moves.setdefault((child, reference, action), {})[before] = after

    def _act(self, child: Table, reference: Reference, action: str, moves: _Moves) -> None:
        context, names = self._context, reference.columns
        if action in (NO_ACTION, SET_DEFAULT):
            self._doubt(child, reference, list(moves))
        if action == RESTRICT:
            references.refuse_children(self._txn, child, reference, moves)
        if action in (NO_ACTION, RESTRICT):
            return
        if action == SET_NULL or (action == CASCADE and any(moves.values())):
            for name in names:
                refuse_identity(child, name, f", and {reference.name} would set it")
        found, own = list(lookups.rows_with(self._txn, child, names, moves)), rules.of(child)
        for start in range(0, len(found), _BATCH):
            pairs = found[start : start + _BATCH]
            context.spend(len(pairs))
            news = [moves[tuple([row[name] for name in names])] for _, row in pairs]
            if action == SET_DEFAULT:
                defaults = [own.defaults(context, name, len(pairs)) for name in names]
                news = list(zip(*defaults, strict=True))
            elif action != CASCADE:
                news = [(None,) * len(names)] * len(pairs)
            self.delete(child, [pair for pair, new in zip(pairs, news, strict=True) if new is None])
            changes = [
                (key, old, own.assigned(context, old.copy(), names, new))
                for (key, old), new in zip(pairs, news, strict=True)
                if new is not None
            ]
            self.update(child, changes)


def _differ(change: Change, names: Sequence[str]) -> bool:
    _, old, new = change
    for name in names:  # noqa: SIM110
        if old[name] != new[name]:
            return True
    return False
