"""What a statement's names, locations and PARTITION clauses stand for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import SELECT, Privilege
from facetdb.core.catalog import MAIN
from facetdb.core.columns import Column, backticked
from facetdb.core.security import gate, policy
from facetdb.errors import InvalidArgument, NotFound, QueryError
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse import partitions
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.definition import MODEL
from facetdb.models.warehouse.partitions import Partition, Texts
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.hive.syntax.common import DEFAULT, Spec, Term
from facetdb.sql.syntax.policies import Given, Text
from facetdb.sql.warehouse import guards

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def table(context: Context, name: Name, *needs: Privilege) -> HiveTable:
    return tables.of(names.require(context, name, MODEL, *needs))


def database(context: Context, written: str) -> str:
    """A namespace that exists, or without a name the current one."""
    txn, namespace = context.txn, names.place(context, (written, ""))[0]
    if namespace != MAIN and not policy.rights(txn).reaches(namespace):
        gate.require(txn, SELECT, namespace)
    is_built_in = namespace.casefold() in (MAIN, *catalog.SHARED)
    if not (is_built_in or catalog.within(txn, namespace)):
        raise NotFound(f"there is no database named {namespace}").coded("3F000")
    return namespace


def shown(namespace: str) -> str:
    return DEFAULT if namespace == MAIN else namespace


def spelled(name: Name) -> str:
    return ".".join(map(backticked, filter(None, (shown(name[0]), name[1]))))


def location(context: Context, written: Text) -> str:
    return guards.location(context, text(context, written) or "")


def text(context: Context, written: Text) -> str | None:
    value = context.params[written.key] if isinstance(written, Given) else written
    if isinstance(value, bytes | list | tuple | dict):
        raise InvalidArgument(f"this parameter cannot be of the type {type(value).__name__}")
    return None if value is None else str(value)


def terms(context: Context, table: HiveTable, spec: Spec) -> list[Term]:
    """With the columns' own names, and the one spelling of each value."""
    found = []
    for name, sign, written in spec:
        column = _partition_column(table, name)
        value = partitions.text_of(column, text(context, written)) if sign else None
        found.append(Term(column.name, sign, value))
    return found


def fixed(context: Context, table: HiveTable, spec: Spec) -> dict[str, str]:
    """The columns to which a clause gives values."""
    found = terms(context, table, spec)
    if len({term.column for term in found}) < len(found):
        raise QueryError("PARTITION names a column more than once").coded("42701")
    return {term.column: str(term.value) for term in found if term.operator}


def whole(context: Context, table: HiveTable, spec: Spec) -> Texts:
    """The one partition that a clause must name."""
    given, columns = fixed(context, table, spec), table.definition.partitioned
    if len(given) < len(columns):
        wanted = ", ".join(f"{column.name} = ..." for column in columns)
        raise QueryError(f"{table} is partitioned, so this needs PARTITION ({wanted})")
    return tuple(given[column.name] for column in columns)


def matching(
    context: Context, table: HiveTable, spec: Spec, among: Iterable[Partition]
) -> list[Partition]:
    """Those that meet every comparison of a clause, which may leave columns out."""
    columns, found = table.definition.partitioned, list(among)
    for name, sign, value in terms(context, table, spec):
        at = [column.name for column in columns].index(name)
        found = [each for each in found if _meets(columns[at], each.texts[at], sign, str(value))]
    return found


def no_partition(context: Context, table: HiveTable, spec: Spec) -> Exception:
    said = ", ".join(f"{name} {sign} {value}" for name, sign, value in terms(context, table, spec))
    return NotFound(f"{table} has no partition with {said}").coded("42704")


def _partition_column(table: HiveTable, name: str) -> Column:
    listed = table.definition.partitioned
    for column in listed:
        if column.name.casefold() == name.casefold():
            return column
    by = f"by {name}, but by {', '.join(each.name for each in listed)}" if listed else "at all"
    raise QueryError(f"{table} is not partitioned {by}").coded("42703")


def _meets(column: Column, held: str, sign: str, given: str) -> bool:
    """As in a WHERE, a NULL is neither less than a value nor different from one."""
    if sign in ("=", "=="):
        return held == given
    if held == partitions.NULL or sign not in _ORDERS:
        return held not in (given, partitions.NULL)
    left, right = (partitions.values([column], (each,))[column.name] for each in (held, given))
    return right is not None and _ORDERS[sign](left, right)
