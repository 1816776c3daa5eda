"""A row's values as bytes that sort as SQL sorts them: its primary key, and its terms in an index.

An index's fields are column names, or SQL for those that its options list as `COMPUTED`. Every row
has one term, NULLs included, unless the index has a `WHERE` that it does not meet. Terms ascend,
whatever direction was asked for, since a range can be read either way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from facetdb.core.catalog import Index
from facetdb.core.columns import INTEGER_BITS, Column, ColumnType
from facetdb.core.indexes import Shared
from facetdb.core.records import Record
from facetdb.core.scalars import DAY, Duration
from facetdb.core.tuples import pack, pack_bytes, pack_int, pack_number, pack_text
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.cells import Misfit

CONSTRAINT = "constraint"
"""Among the options of an index that was declared as a UNIQUE constraint."""
HIDDEN = "hidden"
"""Among those of one that is kept only because a foreign key has no other."""
NULLS_EQUAL, WHERE, COMPUTED = "nulls equal", "where", "computed"

Packer = Callable[[Any], bytes]

_MICROSECOND = timedelta(microseconds=1)
_NULL = pack(None)
_VOLATILE = {"now", "transaction_timestamp", "gen_random_uuid", "nextval", "parameter"}


def _pack_time(value: time) -> bytes:
    return pack_int((datetime.combine(date.min, value) - datetime.min) // _MICROSECOND)


def _pack_real(value: float) -> bytes:
    return pack_number(value) if value == value else pack_int(0)  # In SQL, NaN sorts last.


def _pack_interval(value: Duration) -> bytes:
    return pack_int((value.months * 30 + value.days) * DAY + value.nanoseconds)


_PACKERS: dict[str, Packer] = {
    **dict.fromkeys(INTEGER_BITS, pack_int),
    "BOOLEAN": lambda value: pack_int(int(value)),
    **dict.fromkeys(("FLOAT", "DOUBLE"), _pack_real),
    **dict.fromkeys(("DECIMAL", "NUMERIC"), pack_number),
    **dict.fromkeys(("CHAR", "VARCHAR"), pack_text),
    "BLOB": pack_bytes,
    "UUID": lambda value: pack_bytes(value.bytes),
    "DATE": lambda value: pack_int(value.toordinal()),
    "TIME": _pack_time,
    "TIMESTAMP": lambda value: pack_int((value - datetime.min) // _MICROSECOND),
    "TIMESTAMPTZ": lambda at: pack_int((at - datetime.min.replace(tzinfo=UTC)) // _MICROSECOND),
    "INTERVAL": _pack_interval,
}


def packer(name: str, kind: ColumnType) -> Packer:
    if kind.name not in _PACKERS:
        raise Unsupported(f"a key or an index cannot include {name}, a {kind}")
    return _PACKERS[kind.name]


def columns_of(index: Index) -> set[str]:
    """Those that it needs, case-folded."""
    from facetdb.models.tables.language import mentions

    found = set(mentions.names(index.options.get(WHERE, "")))
    for at, (text, _) in enumerate(index.fields):
        computed = at in index.options.get(COMPUTED, ())
        found.update(mentions.names(text) if computed else [text.casefold()])
    return found


class Ordering:
    """The primary key, or one index: the values that it orders rows by."""

    def __init__(self, index: Index | None, names: Sequence[str], known: Mapping[str, Column]):
        options = index.options if index else {}
        self.index = index
        self.names = tuple(names)
        self.unique = index is None or index.unique
        self.is_plain = not (options.get(COMPUTED) or options.get(WHERE))
        """Whether it has every row, under the values of some columns."""
        self._shares_nulls = self.unique and not options.get(NULLS_EQUAL)
        self._where = _formula(options[WHERE], known, True)[0] if options.get(WHERE) else None
        self._formulas = {
            at: _formula(self.names[at], known, False) for at in options.get(COMPUTED, ())
        }
        self.packers = [
            packer(name, self._formulas[at][1] if at in self._formulas else known[name].type)
            for at, name in enumerate(self.names)
        ]

    def pack(self, values: Sequence[Any]) -> bytes:
        """For all of its fields, or for the first ones."""
        pairs = zip(self.packers, values, strict=False)
        return b"".join([_NULL if value is None else each(value) for each, value in pairs])

    def values(self, row: Record) -> list[Any]:
        if self.is_plain:
            return [row[name] for name in self.names]
        formulas = self._formulas
        return [
            formulas[at][0](row) if at in formulas else row[n] for at, n in enumerate(self.names)
        ]

    def terms(self, row: Record) -> tuple[bytes, ...]:
        if self._where is not None and not self._where(row):
            return ()
        values = self.values(row)
        term = self.pack(values)
        return (Shared(term) if self._shares_nulls and None in values else term,)


class _Nowhere:
    """The surroundings of a formula that must give the same value for ever."""

    zone = UTC


def _formula(
    text: str, known: Mapping[str, Column], condition: bool
) -> tuple[Callable[[Record], Any], ColumnType]:
    from facetdb.core.columns import BOOLEAN
    from facetdb.models.tables.language import expressions
    from facetdb.models.tables.language.formulas import Compiler

    node, compiler = expressions.tree(text), Compiler(known)
    try:
        if node is None or any(each.kind in _VOLATILE for each in node.walk()):
            raise Misfit
        run, kind = (compiler.condition(node), BOOLEAN) if condition else compiler.compile(node)
        if kind is None:
            raise Misfit
    except Misfit:
        raise Unsupported(
            f"an index cannot use {text}. It takes its table's columns, constants, comparisons, "
            "AND, OR, NOT, IN, IS NULL, + - *, / and % of integers, ||, lower, upper, length, abs "
            "and coalesce."
        ) from None

    def compute(row: Record) -> Any:
        try:
            return run(row, _Nowhere)  # type: ignore[arg-type]
        except Misfit:
            raise QueryError(f"{text}, which is indexed, is out of range").coded("22003") from None

    return compute, kind
