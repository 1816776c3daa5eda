"""A Cassandra ring as a source: the keyspace that the URL names, or else all of them.

The schema is what DESCRIBE says. Values are read as the protocol's bytes, since the driver's own
types cannot hold them all, and each cell is written with the timestamp and expiry that it had.
"""

from contextlib import closing
from functools import partial
from typing import Any, ClassVar

from facetdb.core import catalog
from facetdb.errors import NotFound
from facetdb.models.buckets.ring import address, faults
from facetdb.models.buckets.ring.connections import Connection
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.schema import keyspaces, tables
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.statements import prepare
from facetdb.models.wide.cql.storage import layout
from facetdb.models.wide.cql.storage.cells import NEVER, Cells, Stamp
from facetdb.models.wide.cql.storage.source import RowSource
from facetdb.models.wide.cql.storage.writer import Place, Writer
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.transfer.moving.move import NOTHING, Move, batches, label, taken

# isort: split
# By now `faults` has named the extra, if the driver is missing.
import cassandra
from cassandra import cqltypes, protocol, query

_OWN = {"system", "system_auth", "system_distributed", "system_schema", "system_traces"}
_OWN |= {"system_views", "system_virtual_schema", "system_metrics", "system_cluster_metadata"}
_CARRIED = {
    "keyspace": tree.CreateKeyspace,
    "type": tree.CreateType,
    "table": tree.CreateTable,
    "index": tree.CreateIndex,
}
_PAGE = 500
_PROTOCOL = 4
"""The version that every server of CQL speaks."""


class _RawResult(protocol.ResultMessage):  # type: ignore[misc]
    @classmethod
    def read_type(cls, file: Any, user_types: Any) -> Any:
        protocol.ResultMessage.read_type(file, user_types)
        return cqltypes.BytesType


class _RawHandler(protocol._ProtocolHandler):  # type: ignore[misc]
    message_types_by_opcode: ClassVar = protocol._ProtocolHandler.message_types_by_opcode | {
        _RawResult.opcode: _RawResult
    }


class _Ring:
    def __init__(self, connection: Connection) -> None:
        self._connection, levels = connection, cassandra.ConsistencyLevel
        self._level = levels.LOCAL_QUORUM if connection.address.local_dc() else levels.QUORUM
        connection.session.client_protocol_handler = _RawHandler

    def rows(self, text: str) -> Any:
        """Tuples of bytes or None. Each further page is fetched when it is reached."""
        statement = query.SimpleStatement(text, consistency_level=self._level, fetch_size=_PAGE)
        return iter(self._connection.run(statement))

    def texts(self, text: str) -> list[list[str]]:
        return [[cell.decode() for cell in row] for row in self.rows(text)]


def copy(move: Move, url: str) -> None:
    where, named = address.parse(url)
    with (
        move.reading(url, faults.FAILURES, lambda error: isinstance(error, cassandra.Unauthorized)),
        closing(Connection(where, protocol=_PROTOCOL)) as connection,
    ):
        ring = _Ring(connection)
        listed = ring.texts("SELECT keyspace_name FROM system_schema.keyspaces")
        names = sorted({name for (name,) in listed} - _OWN)
        if named is not None and named not in names:
            known = ", ".join(names) or "its own"
            raise NotFound(f"the ring has no keyspace {named}, only {known}. {NOTHING}.")
        described = []
        for name in names:
            if named in (None, name):
                described += ring.texts(f"DESCRIBE KEYSPACE {quote(name)}")
            else:
                move.leave(f"the keyspace {name}", "the URL names another")
        if where.user is not None:
            move.leave("the roles and their permissions", "FacetDB has its own users")
        for table in _define(move, described):
            _Load(move, ring, table).run()
        triggers = "SELECT keyspace_name, table_name, trigger_name FROM system_schema.triggers"
        for keyspace, table_name, name in ring.texts(triggers):
            if named in (None, keyspace):
                move.leave(f"the trigger {name} of {keyspace}.{table_name}", "FacetDB has none")


def _define(move: Move, described: list[list[str]]) -> list[Table]:
    """Run each statement, and give the tables that were made."""
    txn, made = move.txn, []
    described = [[*map(_unquoted, names), text] for *names, text in described]
    move.claim((space, name) for space, kind, name, _ in described if kind == "table")
    present = {space for space, *_ in described if space == catalog.MAIN}
    present |= {space for space, *_ in described if catalog.within(txn, space)}
    for space, kind, name, _ in described:
        if kind == "type" and space in present and name in keyspaces.lookup(txn, space).types:
            raise taken([f"the type {space}.{name}"])

    def run(space: str, kind: str, text: str) -> None:
        prepared = prepare(text, space)
        if not isinstance(prepared.statement.tree, _CARRIED[kind]):
            raise Invalid(f"its description does not create a {kind}")
        prepared.run(txn, lambda _: ())

    for space, kind, name, text in described:
        subject = (
            f"the {kind.replace('_', ' ')} {name if kind == 'keyspace' else label(space, name)}"
        )
        if kind not in _CARRIED:
            move.leave(subject, "FacetDB's CQL has none")
        elif kind == "keyspace" and space in present:
            continue
        elif kind != "table":
            move.attempt(subject, partial(run, space, kind, text))
        elif move.attempt(subject, partial(run, space, kind, text), is_data=True):
            made.append((space, name))
    return [tables.lookup(txn, *place) for place in made]


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


class _Load:
    def __init__(self, move: Move, ring: _Ring, table: Table) -> None:
        self._move, self._ring, self._table = move, ring, table
        self._name = label(table.keyspace, table.name)
        self._stamped = [column for column in table.others if self._has_stamps(column)]
        self._bare = 0

    def run(self) -> None:
        move, table, name = self._move, self._table, self._name
        selected = [quote(column.name) for column in (*table.key, *table.others)]
        for column in self._stamped:
            selected += f"writetime({quote(column.name)})", f"ttl({quote(column.name)})"
        written = 0
        for batch in batches(self._ring.rows(f"SELECT {', '.join(selected)} FROM {table}"), _size):
            written += self._write(batch)
            move.tell(name, written, 0)
        # count(*) would time out on a large table.
        at_source = sum(1 for _ in self._ring.rows(f"SELECT {selected[0]} FROM {table}"))
        stored = table.container.derived(RowSource).count(move.txn)
        move.verify(name, "row", written, stored, at_source, live=True)
        if self._bare:
            reason = "they have only a key, whose timestamp and TTL no query shows"
            move.change(f"{self._bare:,} of the rows of {name}", f"{reason}, so they count as new")

    def _has_stamps(self, column: Column) -> bool:
        if self._table.counts or not column.type.multicell:
            return not self._table.counts
        try:
            self._ring.rows(f"SELECT ttl({quote(column.name)}) FROM {self._table} LIMIT 1")
        except cassandra.InvalidRequest:  # Before Cassandra 5.
            reason = "the server does not show its timestamps and TTLs, so it has its row's"
            self._move.change(f"{self._name}.{column.name}", reason)
            return False
        return True

    def _write(self, batch: list[tuple[Any, ...]]) -> int:
        table, width = self._table, len(self._table.partition)
        rows, places = [], {}
        for raw in batch:
            try:
                pairs = zip((*table.key, *table.others), raw, strict=False)
                values = [None if cell is None else each.type.decode(cell) for each, cell in pairs]
                key = tuple(values[: len(table.key)])
                partition = layout.partition(table.partition, key[:width])
                rest = b"" if key[-1] is None else layout.clustering(table.clustering, key[width:])
            except Invalid as error:
                self._move.skip(self._name, error)
                continue
            places[partition, rest] = key
            if table.statics:
                places[partition, b""] = key[:width] + (None,) * len(table.clustering)
            rows.append(((partition, rest), values[len(table.key) :], raw[len(values) :]))
        writer = Writer(self._move.txn, table)
        writer.load(places, list({partition for partition, _ in places}))
        for row in rows:
            self._put(writer, *row)
        writer.save(NEVER)
        return len(rows)

    def _put(self, writer: Writer, place: Place, values: list[Any], raw: tuple[Any, ...]) -> None:
        table, now = self._table, self._move.txn.store.now()
        known = {
            column: _stamps(column, times, ttls, now // 1000)
            for column, times, ttls in zip(self._stamped, raw[::2], raw[1::2], strict=True)
            if times is not None
        }
        own = [
            each for column in table.regulars for each in known.get(column, ()) if each[0] > NEVER
        ]
        fresh = now * 1000, table.default_ttl and now // 1000 + table.default_ttl
        usual, is_bare = min(own, default=fresh), True
        for column, value in zip(table.others, values, strict=True):
            if value is not None:
                static = column.kind == "static"
                cells = writer.rows[(place[0], b"") if static else place]
                _put_cell(
                    cells, column, value, known.get(column) or [usual] * _parts(column, value)
                )
                is_bare = is_bare and static
        if (place[1] or not table.clustering) and not table.counts:
            # No query shows whether INSERT marked the row. Most were made by one.
            writer.rows[place].mark(usual)
            self._bare += is_bare


def _put_cell(cells: Cells, column: Column, value: Any, stamps: list[Stamp]) -> None:
    if not column.type.multicell:
        cells.put(column, stamps[0], value)
    elif not cells.of(column).cells:  # A static list comes again with each row of its partition.
        cells.of(column).add(stamps, value)


def _parts(column: Column, value: Any) -> int:
    return len(value) if column.type.multicell else 1


def _stamps(column: Column, times: bytes, ttls: bytes | None, now: int) -> list[Stamp]:
    """One for a single cell, or else one for each part of the value."""
    every = _items(times) if column.type.multicell else [times]
    lives = _items(ttls) if column.type.multicell and ttls else [ttls] * len(every)
    return [
        (
            int.from_bytes(time, signed=True) if time else NEVER,
            now + max(int.from_bytes(life, signed=True), 1) if life else 0,
        )
        for time, life in zip(every, lives, strict=True)
    ]


def _items(raw: bytes) -> list[Any]:
    """Of a list that may hold nulls, as no stored one can."""
    items, at = [], 4
    while at < len(raw):
        size = max(int.from_bytes(raw[at : at + 4], signed=True), 0)
        items.append(raw[at + 4 : at + 4 + size])
        at += 4 + size
    return items


def _size(row: tuple[Any, ...]) -> int:
    return sum(map(len, filter(None, row)))
