"""The records of another model, such as the rows of a table, read as documents.

| Value | In the document |
|---|---|
| an integer | an int if it has 32 bits, or else a long; a BIGINT is always a long |
| a decimal | the same, rounded if it has more than 34 digits |
| a date or a timestamp | a date in UTC, cut to the millisecond |
| a time | a string such as "09:30:00" |
| an interval | a string in ISO 8601, such as "P1M2DT3H" |
| JSON or JSONB | the value that it spells |
| a map | a document, with its keys as strings |
| NULL | null |

A record has the fields that it has in SQL, so usually no `_id`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

from bson import Int64

from facetdb.core import jsoncells
from facetdb.core.columns import INTEGER_BITS, Column
from facetdb.core.records import Interval, Narrowing, Record, Source
from facetdb.core.transaction import Transaction
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.values import numbers, ordering
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.decimals import ARITHMETIC
from facetdb.models.documents.values.ordering import NUMBERS

MAX_LISTED_KEYS = 1_000_000
"""If a narrowing has more keys than this, the source is scanned instead."""

_INT, _LONG = 1 << 31, 1 << 63
_STEPS_PER_VALUE = 1


def read(source: Source, narrowing: Narrowing | None, scope: Scope) -> Iterator[Document]:
    """The live records, in key order; at least those of the narrowing, if there is one."""
    longs = [column.name for column in source.columns if column.type.name == "BIGINT"]
    spelled = [column for column in source.columns if jsoncells.holds_json(column.type)]
    for records in _batches(source, narrowing, scope.run.txn):
        scope.run.spend(_STEPS_PER_VALUE * sum(map(len, records)))
        for record in records:
            parsed = {name: jsoncells.parsed(record[name], kind) for name, kind, _ in spelled}
            document = _document(record | parsed if spelled else record)
            for name in longs:
                if document[name] is not None:
                    document[name] = Int64(document[name])
            yield document


def _batches(
    source: Source, narrowing: Narrowing | None, txn: Transaction
) -> Iterable[list[Record]]:
    if narrowing is not None:
        keys = list(islice(narrowing.keys, MAX_LISTED_KEYS))
        if len(keys) < MAX_LISTED_KEYS:
            fetched = source.fetch(txn, sorted(set(keys)))
            return (source.unexpired(txn, records) for _, records in fetched)
    return source.live(txn)


# Values


def _document(record: Mapping[Any, Any]) -> Document:
    return {str(k): v if type(v) in _SAME else _value(v) for k, v in record.items()}


def _value(value: Any) -> Any:
    convert = _CONVERSIONS.get(type(value))
    if convert is not None:
        return convert(value)
    return value if type(value) in ordering.TYPES else str(value)


def _integer(value: int) -> int | Decimal:
    if -_INT <= value < _INT:
        return value
    return Int64(value) if -_LONG <= value < _LONG else ARITHMETIC.create_decimal(value)


def _moment(value: datetime) -> datetime:
    if value.tzinfo is not None:
        value = value.astimezone(UTC)
    return value.replace(tzinfo=None, microsecond=value.microsecond // 1000 * 1000)


_SAME = frozenset({str, float, bool, bytes, UUID, type(None)})
_CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    int: _integer,
    Decimal: ARITHMETIC.create_decimal,
    datetime: _moment,
    date: lambda value: datetime.combine(value, time()),
    time: time.isoformat,
    dict: _document,
    list: lambda items: [_value(item) for item in items],
    tuple: lambda items: [_value(item) for item in items],
}


# Narrowing


def narrow(source: Source, wanted: filters.Node, scope: Scope) -> Narrowing | None:
    """Use a filter's equalities and ranges on declared columns. It must still be applied."""
    columns = {column.name: column for column in source.columns}
    conditions: dict[tuple[str, ...], Sequence[Interval]] = {}
    for clause in filters.conjuncts(wanted):
        column = columns.get(clause.path[0]) if len(clause.path) == 1 else None
        if column is None or (column.type.name in ("CHAR", "VARCHAR") and scope.collation):
            continue
        if (intervals := _intervals(column, clause.operator, clause.operand)) is not None:
            conditions[clause.path] = _both(conditions.get(clause.path), intervals)
    return source.narrow(scope.run.txn, conditions) if conditions else None


def _intervals(column: Column, operator: str, operand: Any) -> list[Interval] | None:
    """Where the column's value lies if a comparison holds, or None if that is not known."""
    if operator not in ("$eq", "$in", "$gt", "$gte", "$lt", "$lte"):
        return None
    found = []
    for value in operand if operator == "$in" else [operand]:
        if value is None and not column.nullable:
            continue
        if (equal := _equal_to(column, value)) is None:
            return None
        low, high = equal
        found.append(
            Interval(None if "$lt" in operator else low, None if "$gt" in operator else high)
        )
    return found


def _equal_to(column: Column, value: Any) -> Interval | None:
    """The values of a column that are read as equal to `value`."""
    kind = column.type.name
    if kind in INTEGER_BITS:
        value = numbers.whole(value)
    elif kind == "DECIMAL" and column.type.size <= ARITHMETIC.prec:
        finite = type(value) in NUMBERS and Decimal(value).is_finite()
        value = Decimal(value) if finite else None
    elif kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        return _moments(kind, value) if type(value) is datetime else None
    elif type(value) is not _EXACT_TYPES.get(kind):
        return None
    return None if value is None else Interval(value, value)


_EXACT_TYPES = {"CHAR": str, "VARCHAR": str, "UUID": UUID, "BOOLEAN": bool}


def _moments(kind: str, value: datetime) -> Interval:
    if kind == "DATE":
        day = value.date()
        return Interval(day, day)
    first = value.replace(tzinfo=UTC) if kind == "TIMESTAMPTZ" else value
    return Interval(first, first.replace(microsecond=first.microsecond + 999))


def _both(earlier: Sequence[Interval] | None, later: Sequence[Interval]) -> Sequence[Interval]:
    """Intervals that cover what two conditions on one column have in common."""
    if earlier is None:
        return later
    if len(earlier) == len(later) == 1:
        [(low, high)], [other] = earlier, later
        return [Interval(other.low if low is None else low, other.high if high is None else high)]
    return later if len(earlier) == 1 else earlier
