"""Hive tables and their files, made without HiveQL."""

import io
from pathlib import Path

import pyarrow as pa

import facetdb
from facetdb.core import catalog
from facetdb.core.access import OWNER
from facetdb.core.columns import Column
from facetdb.core.modes import Mode
from facetdb.core.runners import Within
from facetdb.core.transaction import Transaction
from facetdb.models.warehouse import formats, lifecycle, partitions, places, writing
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.definition import Definition, Format


def columns(**kinds):
    return tuple(Column(name, kind) for name, kind in kinds.items())


def write(db, operation):
    """`db` may be a transaction."""
    return db._runner.write(operation, long=True)


def begin(db):
    """A transaction that is not a block, so that several can take turns."""
    return facetdb.Transaction(Within(Transaction(db._store, OWNER, Mode.OPTIMISTIC)))


def end(tx, *, commit=False):
    tx._runner.txn.commit() if commit else tx._runner.txn.rollback()


def settle(db, folder):
    """Give a database on a server a folder for its tables, and say where any database's is."""
    if db._store.warehouse_folder is not None:
        return db._store.warehouse_folder
    write(db, lambda txn: lifecycle.set_location(txn, "main", str(folder / "main.db")))
    return folder


def create(db, name, stored, format=Format(), location="", **options):  # noqa: B008
    """Returns its folder, as others name it."""

    def run(txn):
        where = location and places.canonical(txn.store, str(location))
        made = lifecycle.create(txn, "main", name, Definition(stored, where, format, **options))
        url = places.url(txn.store, made.definition.location)
        return Path(url) if places.is_local(url) else url

    return write(db, run)


def table(txn, name):
    return tables.of(catalog.find(txn, "main", name))


def overwrite(db, name, rows):
    """Every partition."""

    def run(txn):
        target = table(txn, name)
        given = (
            [pa.table(list(zip(*rows, strict=True)), [c.name for c in target.columns])]
            if rows
            else []
        )
        written = writing.write(txn, target, given)
        writing.publish(txn, target, written, partitions.every(txn, target.container))

    write(db, run)


def rows(db, query, params=None):
    return sorted(db.sql(query, params).fetchall(), key=repr)


def files(folder, pattern="*"):
    """Hidden ones too."""
    found = (path for path in Path(folder).rglob(pattern) if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def in_view(folder):
    """The lines that another program would read."""
    shown = (name for name in files(folder) if not any(map(places.is_hidden, name.split("/"))))
    return sorted(line for name in shown for line in Path(folder, name).read_text().splitlines())


def encoded(format, stored, batch):
    stream = io.BytesIO()
    encoder = formats.of(format).encoder(stream, format, stored)
    try:
        encoder.write(batch)
    finally:
        encoder.close()
    return stream.getvalue()


def decoded(format, stored, data, name="file"):
    """The rows, and how many had a fault."""
    names, found, faulty = [column.name for column in stored], [], 0
    for piece in formats.of(format).pieces(io.BytesIO(data), name, format, stored, names):
        cells = list(piece().columns.values())
        found += zip(*(each.values.to_pylist() for each in cells), strict=True)
        marks = (each.faults for each in cells if each.faults is not None)
        faulty += sum(map(any, zip(*marks, strict=True)))
    return found, faulty
