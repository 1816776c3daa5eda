"""Making MongoDB's collections and views, whether a server or a dump describes them.

Documents are stored as the bytes that they came in, so every BSON type is kept.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from bson.raw_bson import RawBSONDocument

from facetdb.core import catalog
from facetdb.models.documents import store
from facetdb.models.documents.client.namespace import DocumentDatabase
from facetdb.models.documents.errors import Refusal
from facetdb.transfer.moving.move import Move, batches, label

OWN_DATABASES = ("admin", "config", "local")
SYSTEM = {
    "system.users": "FacetDB has users of its own; make them with facetdb user",
    "system.roles": "FacetDB has roles of its own",
    "system.js": "FacetDB stores no JavaScript",
    "system.profile": "it is the server's own log",
}

_TOGETHER = ("capped", "size", "max"), ("validator", "validationLevel", "validationAction")


class Found(NamedTuple):
    database: str
    name: str
    options: dict[str, Any]
    indexes: list[dict[str, Any]]
    documents: Callable[[], Iterable[RawBSONDocument]]
    expected: int
    """About how many there are, or 0."""
    recount: Callable[[], int] | None
    """None if reading them all is the only count."""


def is_carried(move: Move, database: str, name: str) -> bool:
    """Whether a collection is a user's. Those of the server that hold users' work are listed."""
    if name in SYSTEM:
        move.leave(f"{database}.{name}", SYSTEM[name])
    elif database == "admin" and not name.startswith("system."):
        move.leave(f"admin.{name}", "the namespace admin is reserved", is_data=True)
    return database not in OWN_DATABASES and not name.startswith("system.")


def load(move: Move, every: Sequence[Found]) -> None:
    move.claim((each.database, each.name) for each in every)
    for found in sorted(every, key=lambda each: "viewOn" in each.options):
        name = label(found.database, found.name)
        namespace = DocumentDatabase(move.runner, catalog.spelling(move.txn, found.database))
        command = partial(_command, namespace, found.name)
        if "viewOn" in found.options:
            move.attempt(f"the view {name}", partial(command, "create", found.options))
        elif move.attempt(f"the collection {name}", partial(command, "create", {}), is_data=True):
            _choose_options(move, name, command, found.options)
            for index in found.indexes:
                if index["name"] != "_id_" and not index.get("clustered"):
                    wanted = {"indexes": [_specification(index, found.options)]}
                    subject = f"the index {index['name']} of {name}"
                    move.attempt(subject, partial(command, "createIndexes", wanted))
            documents = store.lookup(move.txn, namespace.name, found.name)
            assert documents is not None
            _fill(move, name, documents, found)


def _command(namespace: DocumentDatabase, name: str, verb: str, fields: dict[str, Any]) -> None:
    namespace.command({verb: name} | {key: each for key, each in fields.items() if key != verb})


def _choose_options(
    move: Move, name: str, command: Callable[[str, dict[str, Any]], None], options: dict[str, Any]
) -> None:
    """Make the empty collection again with each further option that it can have."""
    groups: dict[str, dict[str, Any]] = {}
    for option, value in options.items():
        first = next((group[0] for group in _TOGETHER if option in group), option)
        groups.setdefault(first, {})[option] = value
    kept: dict[str, Any] = {}

    def add(group: dict[str, Any]) -> None:
        command("drop", {})
        command("create", kept | group)
        kept.update(group)

    for first, group in groups.items():
        move.attempt(f"the option {first} of {name}", partial(add, group))


def _specification(index: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """One that lists no collation has none, but would be given the collection's."""
    simple = {"collation": {"locale": "simple"}} if "collation" in options else {}
    return simple | {name: value for name, value in index.items() if name != "ns"}


def _fill(move: Move, name: str, documents: store.Documents, found: Found) -> None:
    read = written = 0
    for batch in batches(found.documents(), lambda each: len(each.raw)):
        prepared = []
        for document in batch:
            try:
                prepared.append(store.prepare(document))
            except Refusal as error:
                move.skip(name, error)
        # As in MongoDB, a validator does not judge what was there before it.
        refused = documents.add_prepared(move.txn, prepared, keep_going=True, validate=False)
        for refusal in refused:
            move.skip(name, refusal)
        read, written = read + len(batch), written + len(prepared) - len(refused)
        move.tell(name, read, found.expected)
    stored = documents.count(move.txn)
    if found.options.get("capped") and stored < written:
        subject = f"the oldest {written - stored:,} documents of {name}"
        move.leave(subject, "its cap was reached", is_data=True)
        read, written = read - written + stored, stored
    at_source = read if found.recount is None else found.recount()
    move.verify(name, "document", written, stored, at_source, live=found.recount is not None)
