"""A sink for each model that takes records. Its model is imported when it is first written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from uuid import UUID

from facetdb.columnar.kinds import to_json
from facetdb.core import catalog, records
from facetdb.core.access import DEFINE, DELETE, INSERT, SELECT, UPDATE
from facetdb.core.catalog import Container
from facetdb.core.columns import Column, quote
from facetdb.core.records import Record
from facetdb.core.runners import Within
from facetdb.core.security import gate
from facetdb.errors import InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.tables import casts
from facetdb.models.tables import table as tables
from facetdb.sql import running
from facetdb.sql.context import Context
from facetdb.sql.dml import inserts
from facetdb.sql.syntax import parse

if TYPE_CHECKING:
    import pyarrow as pa

Batches = Iterable[list[Record]]

_OVERWRITING = ("cql", "wide")
_TAKEN = "a collection, a table, a Hive, CQL or wide table, or kv.strings"


def find(context: Context, into: str, replace: bool) -> Sink:
    """What "name" or "namespace.name" means, if the principal may write it so."""
    context.take_time()
    catalog.check_name(into)
    txn = context.txn
    namespace, name = records.place_of(txn, into)
    if namespace.casefold() in catalog.SHARED:
        if (namespace.casefold(), name.casefold()) != ("kv", "strings"):
            raise Unsupported(f"rows cannot be written into {into}, only into {_TAKEN}")
        if replace:
            raise Unsupported("replace would delete other keys of kv.strings; delete them yourself")
        gate.require(txn, INSERT, "kv")
        return _Strings(context, "kv", "strings", None, replace)
    catalog.check_name(namespace, "namespace")
    catalog.check_name(name)
    found = catalog.find(txn, namespace, name, INSERT, *(SELECT, DELETE) * bool(replace))
    if found is None:
        gate.require(txn, DEFINE, namespace, name)
        catalog.check_vacant(txn, namespace, name)
        return _Collection(context, catalog.spelling(txn, namespace), name, None, replace)
    if found.model not in _SINKS or not txn.store.model(found.model).sources(txn, found):
        noun = "a view" if found.model in _SINKS else catalog.noun(found.model)
        raise Unsupported(f"{found} is {noun}; rows go into {_TAKEN}").coded("42809")
    if found.model in _OVERWRITING:
        gate.require(txn, UPDATE, found.namespace, found.name)
    return _SINKS[found.model](context, found.namespace, found.name, found, replace)


class Sink:
    """One write. A subclass implements `_add`."""

    def __init__(
        self, context: Context, namespace: str, name: str, found: Container | None, replace: bool
    ) -> None:
        self._context, self._txn, self._replace = context, context.txn, replace
        self._namespace, self._name, self._found = namespace, name, found
        self._quoted = f"{quote(namespace)}.{quote(name)}"
        self._columns = {column.name: column for column in self._declared()}
        self._folded = {name.casefold(): name for name in self._columns}

    def __str__(self) -> str:
        return self._name if self._namespace == catalog.MAIN else f"{self._namespace}.{self._name}"

    def write(self, batches: Batches) -> int:
        count = 0

        def counted() -> Batches:
            nonlocal count
            for batch in filter(None, batches):
                self._context.spend(len(batch))
                count += len(batch)
                yield list(map(self._named, batch)) if self._columns else batch

        if self._replace and self._found is not None:
            self._clear()
        self._add(counted())
        return count

    def spread(self, key: Any, value: Any) -> Iterable[Record]:
        """To the columns `key` and `value` where there are such, and else from left to right.

        A tuple then fills several columns, and a value that is a dict those that it names.
        """
        free = [name for name in self._columns if name.casefold() not in ("key", "value")]
        record: Record = {}
        for role, given in (("key", key), ("value", value)):
            is_whole = len(free) == 1 and _is_nested(self._columns[free[0]])
            if role in self._folded:
                record[self._folded[role]] = given
            elif isinstance(given, Mapping) and not is_whole:
                record = self._merged(record, given)
            else:
                parts = given if isinstance(given, tuple) and not is_whole else (given,)
                if len(parts) > len(free):
                    raise InvalidArgument(f"{self} has no column left for the {role} {given!r:.80}")
                record.update(zip(free, parts, strict=False))
                del free[: len(parts)]
        return [record]

    def _merged(self, record: Record, fields: Mapping[str, Any]) -> Record:
        for name, value in self._named(fields).items():
            if record.setdefault(name, value) is not value and record[name] != value:
                said = f"the key gives {name} of {self} as {record[name]!r:.80}"
                raise InvalidArgument(f"{said}, and the value as {value!r:.80}")
        return record

    def _named(self, record: Mapping[str, Any]) -> Record:
        """With the names as the container spells them."""
        found = {}
        for name, value in record.items():
            own = name if name in self._columns else self._folded.get(str(name).casefold())
            if own is None:
                said = f"{self} has no column named {name}; it has {', '.join(self._columns)}"
                raise NotFound(said).coded("42703")
            if own in found:
                raise InvalidArgument(f"{own} of {self} is given twice").coded("42701")
            found[own] = value
        return found

    def _declared(self) -> Sequence[Column]:
        container = self._container
        return self._txn.store.model(container.model).sources(self._txn, container)[0].columns

    @property
    def _container(self) -> Container:
        assert self._found is not None
        return self._found

    def _clear(self) -> None:
        [statement] = parse(f"DELETE FROM {self._quoted}").statements
        running.run(self._context, statement)

    def _add(self, batches: Batches) -> None:
        raise NotImplementedError


class _Table(Sink):
    def _add(self, batches: Batches) -> None:
        from facetdb.sql.dml.assignments import refuse_identity

        table = tables.of(self._container)

        def checked() -> Batches:
            for batch in batches:
                for name in set().union(*batch):
                    refuse_identity(table, name, "")
                yield batch

        inserts.load(self._context, table, checked())


class _Collection(Sink):
    def spread(self, key: Any, value: Any) -> Iterable[Record]:
        """The key is no `_id`, because it may have several values."""
        return [{"key": key, "value": value}]

    def _declared(self) -> Sequence[Column]:
        return ()

    def _add(self, batches: Batches) -> None:
        from facetdb.models.documents import store
        from facetdb.sql.dml.documents.writer import Writer, refusals

        found, txn = self._found, self._txn
        documents = store.of(found) if found else store.create(txn, self._namespace, self._name)
        writer = Writer(self._context, documents)
        with refusals(documents):
            for batch in batches:
                writer.insert(list(map(store.prepare, batch)))


class _Hive(Sink):
    def _clear(self) -> None:
        """As INSERT OVERWRITE does it, along with the write."""

    def _add(self, batches: Batches) -> None:
        from facetdb.models.warehouse import table
        from facetdb.sql.duck.streams import Spool
        from facetdb.sql.warehouse import changes

        context = self._context
        spool = Spool(self._txn.store, self._as_arrow(batches))
        query = f"SELECT * FROM {context.keep(spool.view(self._name, [*self._columns.values()]))}"
        changes.stage(context, table.of(self._container), query, overwrite=self._replace).publish()

    def _as_arrow(self, batches: Batches) -> Iterator[pa.Table]:
        import pyarrow as pa

        from facetdb.columnar.arrow import to_result

        def array(column: Column, batch: list[Record]) -> pa.Array:
            fit, zone = casts.assigner(column.type), self._context.zone
            values = (record.get(column.name) for record in batch)
            try:
                return to_result(column.type, [v if v is None else fit(v, zone) for v in values])
            except QueryError as error:
                raise QueryError(f"{column.name} of {self}: {error}").coded(
                    error.sqlstate
                ) from None

        for some in ([[]], batches):  # A spool needs a first batch.
            for batch in some:
                arrays = [array(column, batch) for column in self._columns.values()]
                yield pa.table(arrays, names=list(self._columns))


class _Cql(Sink):
    def _clear(self) -> None:
        self._run(f"TRUNCATE {self._quoted}", [])

    def _add(self, batches: Batches) -> None:
        for batch in batches:
            for record in batch:
                names, marks = ", ".join(map(quote, record)), ", ".join("?" * len(record))
                self._run(f"INSERT INTO {self._quoted} ({names}) VALUES ({marks})", record.values())

    def _run(self, text: str, values: Iterable[Any]) -> None:
        from facetdb.sql import cql

        cql.execute(Within(self._txn), text, list(values), self._namespace)


class _Wide(Sink):
    def spread(self, key: Any, value: Any) -> Iterable[Record]:
        """The key is the row, and the value a dict of its cells."""
        if not isinstance(value, Mapping) or not all(":" in str(name) for name in value):
            said = f"{self} is a wide table, so a value is like {{'family:qualifier': 1}}"
            raise InvalidArgument(f"{said}, not {value!r:.80}")
        for column, cell in value.items():
            family, _, qualifier = _as_bytes(column, "a column").partition(b":")
            yield {"row": key, "family": family, "qualifier": qualifier, "value": cell}

    def _clear(self) -> None:
        from facetdb.models.wide.table import WideTable

        table = WideTable(Within(self._txn), self._namespace, self._name)
        while rows := [row for row, _ in table.scan(limit=1000)]:
            with table.batch(transaction=True) as batch:
                for row in rows:
                    batch.delete(row)

    def _add(self, batches: Batches) -> None:
        from facetdb.models.wide.table import WideTable

        table = WideTable(Within(self._txn), self._namespace, self._name)
        for batch in batches:
            for cell in batch:
                row, family, qualifier, value = (
                    _as_bytes(cell.get(name), f"the {name} of a cell of {self}")
                    for name in ("row", "family", "qualifier", "value")
                )
                table.put(row, {b"%b:%b" % (family, qualifier): value}, cell.get("timestamp"))


class _Strings(Sink):
    _last: tuple[Any, ...] = ()

    def spread(self, key: Any, value: Any) -> Iterable[Record]:
        if self._last == (key,):
            raise InvalidArgument(f"{key!r:.80} has several values, and {self} would keep only one")
        self._last = (key,)
        return [{"key": key, "value": value}]

    def _declared(self) -> Sequence[Column]:
        from facetdb.models.keys.sources.strings import Strings

        return Strings.columns

    def _add(self, batches: Batches) -> None:
        from facetdb.models.keys.client.keys import Keys

        keys = Keys(Within(self._txn))
        for batch in batches:
            for record in batch:
                key, value = (
                    _as_bytes(record.get(name), f"a {name} of {self}") for name in ("key", "value")
                )
                keys.set(key, value, pxat=record.get("expires_at"))


def _is_nested(column: Column) -> bool:
    return bool(column.type.members) or column.type.name in ("JSON", "JSONB")


def _as_bytes(value: Any, what: str) -> bytes:
    """For a model that holds only bytes: a number or a time as its text, and a nest as JSON."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, date | time):
        value = value.isoformat()
    elif isinstance(value, bool | dict | list | tuple):
        value = to_json(value)
    elif not isinstance(value, str | int | float | Decimal | UUID):
        raise InvalidArgument(f"{what} cannot be {value!r:.80}")
    return str(value).encode(errors="surrogateescape")


_SINKS: dict[str, type[Sink]] = {
    "documents": _Collection,
    "table": _Table,
    "hive": _Hive,
    "cql": _Cql,
    "wide": _Wide,
}
