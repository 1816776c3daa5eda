"""What SQL keeps for the length of one transaction: its time, savepoints and deferred checks."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from facetdb.core import catalog
from facetdb.core.transaction import Transaction
from facetdb.errors import NotFound
from facetdb.models.tables import references
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.lookups import Values

Doubts = dict[tuple[Name, str], dict[Values, None]]
"""For a table and one of its foreign keys: values that a row may refer to and no parent have.

A doubt is settled by looking, so it is harmless to keep one that a savepoint has undone.
"""


class _Savepoint(NamedTuple):
    name: str
    state: Any


class Unit:
    __slots__ = ("_savepoints", "_timings", "doubts", "locks", "now")

    def __init__(self, now: datetime | None = None) -> None:
        self.now = now
        self.doubts: Doubts = {}
        self.locks = False
        """Whether what it has read must be unchanged at its end, even if it writes nothing."""
        self._timings: dict[str, bool] = {}
        """What SET CONSTRAINTS has said of each name, and under "" of all."""
        self._savepoints: list[_Savepoint] = []

    @property
    def is_bare(self) -> bool:
        """Whether no statement has left anything here for later ones, but the time."""
        return not (self.doubts or self._timings or self._savepoints)

    def defers(self, reference: Reference) -> bool:
        timings = self._timings
        said = timings.get(reference.name.casefold(), timings.get("", reference.deferred))
        return reference.deferrable and said

    def set_timing(self, txn: Transaction, names: Iterable[str], deferred: bool) -> None:
        said = {name.casefold(): deferred for name in names}
        before, self._timings = self._timings, self._timings | said if said else {"": deferred}
        try:
            settle(txn, self.doubts, self)
        except BaseException:
            self._timings = before
            raise

    @classmethod
    def of_open(cls, txn: Transaction) -> Unit:
        """That of a transaction which Python holds. It is finished at the commit."""
        if cls not in txn.private:
            txn.private[cls] = cls()
            txn.before_commit.insert(0, txn.private[cls].finish)
        unit: Unit = txn.private[cls]
        return unit

    def finish(self, txn: Transaction) -> None:
        """Call it last, before the commit."""
        if self.doubts:
            settle(txn, self.doubts)
        if self.locks:
            txn.confirm_reads()

    def save(self, txn: Transaction, name: str, state: Any) -> None:
        txn.open_savepoint()
        self._savepoints.append(_Savepoint(name, (state, self._timings)))

    def release(self, txn: Transaction, name: str) -> None:
        self.close_savepoints(txn, self._place(name), undo=False)

    def roll_back(self, txn: Transaction, name: str) -> Any:
        """Returns the state that was saved. The savepoint stays."""
        txn.ensure_open()
        at = self._place(name)
        state, self._timings = self._savepoints[at].state
        self.close_savepoints(txn, at, undo=True)
        self.save(txn, name, state)
        return state

    def close_savepoints(self, txn: Transaction, first: int = 0, *, undo: bool) -> None:
        while len(self._savepoints) > first:
            self._savepoints.pop()
            txn.close_savepoint(undo=undo)

    def _place(self, name: str) -> int:
        for at in reversed(range(len(self._savepoints))):
            if self._savepoints[at].name == name:
                return at
        raise NotFound(f"there is no savepoint named {name}").coded("3B001")


def settle(txn: Transaction, doubts: Doubts, patient: Unit | None = None) -> None:
    """Raise if a row refers to nothing, other than by a key that `patient` still defers."""
    for (place, name), values in doubts.items():
        container = catalog.entry(txn, *place)
        if container is None or container.model != tables.MODEL:
            continue
        child = tables.of(container)
        for reference in child.definition.references:
            if reference.name == name and not (patient and patient.defers(reference)):
                lacking = references.unmatched(txn, reference, values)
                references.refuse_children(txn, child, reference, lacking)
