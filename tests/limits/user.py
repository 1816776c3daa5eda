"""Every way into one database, each opened when a case first takes it."""

import socket
from contextlib import ExitStack
from functools import cached_property
from itertools import count

import psycopg
import pymongo

import facetdb
from tests.apis import Api
from tests.limits.cases import Refused


class User(ExitStack):
    def __init__(self, patch, clock, folder, long):
        super().__init__()
        self.patch, self.clock, self.folder, self.long = patch, clock, folder, long
        self._numbers = count()

    @cached_property
    def db(self):
        return self.enter_context(facetdb.open(":memory:", clock=self.clock))

    @cached_property
    def server(self):
        return self.enter_context(self.db.serve())

    @cached_property
    def mongo(self):
        return self.enter_context(pymongo.MongoClient(self.server.mongo_url))

    @cached_property
    def things(self):
        """A collection with one document."""
        self.db.collection("things").insert_one({"_id": 0, "a": 1})
        return self.db.collection("things")

    def pg(self):
        return self.enter_context(psycopg.connect(self.server.postgres_url, autocommit=True))

    def api(self):
        return Api(self.server)

    def name(self):
        """A new one."""
        return f"t{next(self._numbers)}"

    def redis(self, *words):
        return self.db.keys.execute_command(*words)

    def hive(self, text):
        return self.db.sql(text, dialect="hive")

    def pipe(self, *stages, **options):
        return self.things.aggregate(list(stages), **options).to_list()

    def compute(self, expression):
        return self.pipe({"$project": {"x": {"$type": [expression]}}})

    def file(self, suffix, text):
        (path := self.folder() / f"{self.name()}.{suffix}").write_text(text)
        return path

    def load(self, suffix, text, **options):
        into = "urn:graph" if suffix in ("ttl", "rdf", "jsonld") else self.name()
        self.db.import_files(self.file(suffix, text), into, **options)

    def connect(self, protocol):
        address = "127.0.0.1", self.server.ports[protocol]
        return self.enter_context(socket.create_connection(address, timeout=30))

    def refusal(self, protocol, sent):
        """Raises all that the server says before it closes the connection."""
        (link := self.connect(protocol)).sendall(sent)
        with link.makefile("rb") as replies:
            raise Refused(replies.read().decode("latin-1"))
