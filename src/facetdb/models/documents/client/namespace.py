"""A namespace's collections and views, with the methods of pymongo's `Database`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pymongo.database import Database as PyMongoDatabase

from facetdb.core.runners import Runner
from facetdb.models.documents.client import arguments, collection, embedded
from facetdb.models.documents.client.collection import Collection
from facetdb.models.documents.client.cursor import Listing
from facetdb.models.documents.errors import CollectionInvalid, UnsupportedAttribute
from facetdb.models.documents.values.codec import Document

if TYPE_CHECKING:
    from facetdb.models.documents.changes import ChangeStream

Pipeline = Sequence[Mapping[str, Any]]


class DocumentDatabase:
    """It need not exist. `database["orders"]` and `database.orders` are its collections."""

    __slots__ = ("_runner", "name")

    def __init__(self, runner: Runner, namespace: str) -> None:
        self._runner = runner
        self.name = namespace

    def __repr__(self) -> str:
        return f"<facetdb documents of {self.name}>"

    def get_collection(self, name: str, **options: Any) -> Collection:
        arguments.none_left("get_collection", arguments.options(options))
        return Collection(self._runner, self.name, name)

    __getitem__ = get_collection
    __iter__ = None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Collection:
            if name.startswith("_"):
                raise AttributeError(f"a DocumentDatabase has no attribute {name!r}")
            if hasattr(PyMongoDatabase, name):
                raise UnsupportedAttribute(f"Database.{name}")
            return self[name]

    def create_collection(
        self, name: str, *, check_exists: bool = True, **options: Any
    ) -> Collection:
        """Options are those of the command `create`, such as validator, capped and viewOn."""
        created = self[name]
        if check_exists and self.list_collection_names(filter={"name": name}):
            raise CollectionInvalid(f"collection {name} already exists")
        self.command("create", name, **options)
        return created

    def drop_collection(self, name_or_collection: str | Collection, **options: Any) -> Document:
        return self.command("drop", _name(name_or_collection), **options)

    def validate_collection(self, name_or_collection: str | Collection, **options: Any) -> Document:
        reply = self.command("validate", _name(name_or_collection), **options)
        if not reply["valid"]:
            raise CollectionInvalid(f"{reply['ns']} is damaged: {'; '.join(reply['errors'])}")
        return reply

    def list_collections(self, filter: Mapping[str, Any] | None = None, **options: Any) -> Listing:
        body = {"listCollections": 1, **arguments.options(options | {"filter": filter})}
        return Listing(list(embedded.results(self._runner, self.name, body)))

    def list_collection_names(
        self, filter: Mapping[str, Any] | None = None, **options: Any
    ) -> list[str]:
        return [found["name"] for found in self.list_collections(filter, **options)]

    def command(self, command: str | Mapping[str, Any], value: Any = 1, **options: Any) -> Document:
        """Run any command that the server has, given whole or as its name and its value."""
        body = arguments.document(
            "a command", {command: value} if isinstance(command, str) else command
        )
        reply = embedded.execute(self._runner, self.name, body | arguments.options(options))
        return reply | {"ok": 1.0}

    def aggregate(self, pipeline: Pipeline, **options: Any) -> Listing:
        """Begin a pipeline whose first stage needs no collection, such as `$documents`."""
        return collection.aggregate(self._runner, self.name, 1, pipeline, options)

    def watch(self, pipeline: Pipeline | None = None, **options: Any) -> ChangeStream:
        """A change stream of all the collections here, with the methods of pymongo's."""
        from facetdb.models.documents import changes

        return changes.watch(self._runner, self.name, None, pipeline, **options)


def _name(name_or_collection: str | Collection) -> str:
    if isinstance(name_or_collection, Collection):
        return name_or_collection.name
    return name_or_collection
