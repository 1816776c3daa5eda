"""The registry of labels and edge types, and the name that each has in SQL.

It lies in the graph's own keys, not in the catalog, so a new label needs no right to define
things and disturbs no other model. Only the first use of a name writes here.
"""

from collections.abc import Iterable, Iterator
from itertools import count

from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_text, prefix_end, unpack
from facetdb.models.graph.layout import Layout, pack_name

LABEL, TYPE = pack_text("label"), pack_text("type")


def key(layout: Layout, kind: bytes, name: str) -> bytes:
    return layout.names + kind + pack_name(name)


def table_key(layout: Layout, table: str) -> bytes:
    return layout.tables + pack_text(table.casefold())


def register(txn: Transaction, layout: Layout, kind: bytes, names: Iterable[str]) -> None:
    """Make names known. One that SQL could not tell from an earlier one gets _2, _3, ... there."""
    wanted = {key(layout, kind, name): name for name in names}
    known = txn.get_many(wanted)
    for entry, name in wanted.items():
        if entry not in known:
            table, suffixes = name, count(2)
            while not txn.claim(table_key(layout, table), b""):
                table = f"{name}_{next(suffixes)}"
            txn.insert(entry, table.encode())


def known(txn: Transaction, layout: Layout, kind: bytes) -> Iterator[tuple[str, str]]:
    """Each label or type in order, with its name in SQL."""
    prefix = layout.names + kind
    for pairs in txn.pages(prefix, prefix_end(prefix), first=256):
        for entry, table in pairs:
            yield unpack(entry, len(prefix))[0], table.decode()


def tables(txn: Transaction, container: Container) -> Iterator[tuple[bytes, str, str]]:
    """Each kind and name, with its name in SQL. Those that a veil left alike get suffixes here."""
    layout, taken = container.derived(Layout), set[str]()
    for kind in LABEL, TYPE:
        for name, table in known(txn, layout, kind):
            suffixes = count(2)
            while table.casefold() in taken:
                table = f"{name}_{next(suffixes)}"
            taken.add(table.casefold())
            yield kind, name, table


def behind(txn: Transaction, container: Container, table: str) -> str:
    """The label or type that has this name in SQL, or else the name itself."""
    found = (name for _, name, own in tables(txn, container) if own.casefold() == table.casefold())
    return next(found, table)
