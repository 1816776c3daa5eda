"""One statement's writes to tables, and all that foreign keys make follow from them.

Uniqueness and foreign keys are judged as the statement ends, so rows may take each other's keys and
refer to each other. A writer that raises has written a part, so its operation must fail.

It is given tables and rows as the user sees them, and writes and judges the whole rows.
"""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core.access import DELETE, SELECT, UPDATE, Privilege
from facetdb.core.records import Record
from facetdb.core.security import gate
from facetdb.models.tables import dependents, lookups, references
from facetdb.models.tables.definition import (
    CASCADE,
    NO_ACTION,
    RESTRICT,
    SET_DEFAULT,
    Reference,
)
from facetdb.models.tables.lookups import Values
from facetdb.models.tables.table import Change, Table
from facetdb.sql import unit
from facetdb.sql.context import Context
from facetdb.sql.dml import beneath, rules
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
        if (veil := table.veil) is None:
            table.add_fitted(self._txn, rows)
        else:
            veil.check_rows(self._txn, rows)
            with beneath.storing(self._txn, table, veil, rows) as whole:
                whole.add_fitted(self._txn, rows)
        for reference in table.definition.references:
            self._refer(table, reference, rows)

    def update(self, table: Table, changes: Sequence[Change]) -> None:
        """The new rows have been `assigned`."""
        if table.definition.checks:
            rules.of(table).check(self._context, [new for _, _, new in changes])
        if (veil := table.veil) is None:
            moving = self._replace(table, changes)
        else:
            changes = beneath.whole_changes(self._context, table, veil, changes)
            with beneath.storing(self._txn, table, veil, [new for _, _, new in changes]) as whole:
                moving = self._replace(whole, changes)
        if moving:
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
            if (veil := table.veil) is None:
                table.restore(self._txn, changes)
            else:
                rows = [new for _, _, new in changes]
                with beneath.storing(self._txn, table, veil, rows) as whole:
                    whole.restore(self._txn, changes)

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

    def _replace(self, table: Table, changes: Sequence[Change]) -> list[Change]:
        """Gives those that it has only deleted."""
        txn, unique = self._txn, table.unique_names
        staying: list[Change] = []
        moving: list[Change] = []
        for change in changes:
            (moving if _differ(change, unique) else staying).append(change)
        table.update(txn, staying)
        for key, old, _ in moving:
            table.delete(txn, key, old)
        return moving

    def _refer(self, child: Table, reference: Reference, rows: Sequence[Record]) -> None:
        if wanted := references.values_of(child, reference, rows):
            self._doubt(child, reference, references.unmatched(self._txn, reference, wanted))

    def _doubt(self, child: Table, reference: Reference, values: Sequence[Values]) -> None:
        if values:
            self._doubts.setdefault((child.place, reference.name), {}).update(dict.fromkeys(values))

    def _leave(self, parent: Table, rows: Sequence[tuple[Record, Record | None]]) -> None:
        for child, reference in references.incoming(self._txn, parent) if rows else ():
            action = reference.on_delete if rows[0][1] is None else reference.on_update
            concealed = parent.hidden.intersection(reference.parent_columns)
            for old, new in rows:
                before = tuple([old[name] for name in reference.parent_columns])
                after = tuple([new[name] for name in reference.parent_columns]) if new else None
                if concealed and before != after:  # Its children would tell the hidden part.
                    raise dependents.collision(self._txn, parent)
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
        needs = {DELETE if action == CASCADE and new is None else UPDATE for new in moves.values()}
        child, found = self._reached(child, reference, moves, sorted(needs, key=str))
        if action != SET_DEFAULT and UPDATE in needs and gate.knows(self._txn, *child.place):
            for name in names:
                refuse_identity(child, name, f", and {reference.name} would set it")
        own = rules.of(child)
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

    def _reached(
        self, child: Table, reference: Reference, moves: _Moves, needs: Sequence[Privilege]
    ) -> tuple[Table, list[tuple[bytes, Record]]]:
        """The rows that an action must change, which the user could have changed directly."""
        txn = self._txn
        with txn.as_system():
            found = list(lookups.rows_with(txn, child, reference.columns, moves))
        if not found:
            return child, found
        parent = references.related(txn, reference.parent)
        dependents.require(txn, child.place, parent)
        child = references.seen(txn, child.place, SELECT, *needs)
        if (veil := child.veil) is None:
            return child, found
        if child.hidden.intersection(reference.columns) or not all(
            veil.admits(row) for _, row in found
        ):
            raise dependents.collision(txn, parent)
        return child, [(key, veil.blanked(row)) for key, row in found]


def _differ(change: Change, names: Sequence[str]) -> bool:
    _, old, new = change
    for name in names:  # noqa: SIM110
        if old[name] != new[name]:
            return True
    return False
