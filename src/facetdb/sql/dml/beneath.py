"""Writing a veiled table's whole rows, with errors that show nothing of what is hidden."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from facetdb.core.indexes import Shared
from facetdb.core.records import Record
from facetdb.core.transaction import Transaction
from facetdb.errors import ConstraintViolation, DuplicateKey, InvalidArgument, QueryError
from facetdb.models.tables import lookups
from facetdb.models.tables.table import Change, Table
from facetdb.models.tables.veil import TableVeil
from facetdb.sql.context import Context
from facetdb.sql.dml import rules

_CANCELLED = "57014"


def whole_changes(
    context: Context, table: Table, veil: TableVeil, changes: Sequence[Change]
) -> list[Change]:
    """Changes to rows as they are shown, with their hidden values put back, and checked."""
    txn, whole = context.txn, table.whole
    with txn.as_system():
        stored = txn.get_many(key for key, _, _ in changes)
        olds = [whole.decode(key, stored[key]) for key, _, _ in changes]
        news = [veil.restored(txn, old, each[2]) for old, each in zip(olds, changes, strict=True)]
        veil.check_rows(txn, news)
        try:
            rules.of(table).check_hidden(context, news)
        except (ConstraintViolation, InvalidArgument, QueryError) as error:
            if error.sqlstate == _CANCELLED:
                raise
            raise veil.collision(txn) from None
    return [(key, old, new) for (key, _, _), old, new in zip(changes, olds, news, strict=True)]


@contextmanager
def storing(
    txn: Transaction, table: Table, veil: TableVeil, rows: Sequence[Record]
) -> Iterator[Table]:
    """Gives the whole table, into which these whole rows are to go."""
    whole = table.whole
    with txn.as_system():
        try:
            yield whole
        except DuplicateKey as error:
            shown = {table.key_name, *(index.name for index in table.indexes)}
            if error.subject["constraint"] in shown and not _hidden_holds(txn, table, veil, rows):
                raise
            raise veil.collision(txn) from None
        except QueryError:  # An index's expression has failed, and its message would spell it.
            if len(table.indexes) == len(whole.indexes):
                raise
            raise veil.collision(txn) from None


def _hidden_holds(txn: Transaction, table: Table, veil: TableVeil, rows: Sequence[Record]) -> bool:
    """Whether a hidden row has a unique value of one of these."""
    keys: set[bytes] = set()
    for ordering in table.orderings if veil.hides_records else ():
        with suppress(QueryError):
            terms = [t for row in rows for t in ordering.terms(row) if type(t) is not Shared]
            keys.update(lookups.holders(txn, table, ordering, terms * ordering.unique).values())
    return len(veil.show(txn, list(txn.get_many(keys).items()))) < len(keys)
