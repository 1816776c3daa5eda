"""Databases that differ only in what one user may not see, and random requests to put to them.

A world is a module of this package with four functions. `shown` and `rng` are seeded alike for
every database, and `hidden` differently for each. Neither may be drawn from because of the other.

    build(db, shown, hidden)   make the containers, the data and the policy for the user `ana`, who
                               exists and holds the token `open` alone
    disturb(db, hidden)        change only what she may not see
    secrets(db)                all of that, as the owner reads it, for comparing
    request(rng)               a function of a `Client`, often a `partial`, that gives plain values

For the last database `hidden.exists` is false, and nothing hidden is to be made at all. Every
hidden text contains `SECRET`. Requests leave out the collisions that the manual lists.
"""

import re
from contextlib import ExitStack
from functools import cached_property
from random import Random

from tests.apis import Api, Failed

SECRET = "s3cr3t"
PASSWORD = "correct horse"
_LANE = r"\b[0-9a-f]{16}(?=\.\d)"
"""The random part of a version in a bucket."""


class Hidden(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.exists = seed is not None

    def some(self, most):
        """A range of up to so many, for making that many hidden things."""
        return range(self.randint(1, most) * self.exists)

    def maybe(self):
        return self.exists and self.random() < 0.7

    def text(self):
        return f"{SECRET}{self.randrange(4)}"


class Client(ExitStack):
    """`db` is the database as the user. Each driver connects and logs in when it is first used."""

    def __init__(self, owner, name):
        super().__init__()
        self._owner, self._name = owner, name
        self.db = owner.as_user(name)
        self.kept = {}
        """For what one request leaves to later ones, such as a feed."""

    @cached_property
    def server(self):
        return self.enter_context(self._owner.serve())

    @cached_property
    def api(self):
        return Api(self.server, self._name, PASSWORD)

    @cached_property
    def redis(self):
        import redis

        login = {"username": self._name, "password": PASSWORD}
        return self.enter_context(redis.Redis(port=self.server.ports["redis"], **login))

    @cached_property
    def mongo(self):
        import pymongo

        login = {"username": self._name, "password": PASSWORD}
        return self.enter_context(pymongo.MongoClient(self.server.mongo_url, **login)).main

    @cached_property
    def bolt(self):
        import neo4j

        driver = neo4j.GraphDatabase.driver(self.server.bolt_url, auth=(self._name, PASSWORD))
        return self.enter_context(self.enter_context(driver).session())

    @cached_property
    def cql(self):
        from cassandra.auth import PlainTextAuthProvider
        from cassandra.cluster import Cluster

        host, port = self.server.cql_address
        login = PlainTextAuthProvider(self._name, PASSWORD)
        cluster = Cluster([host], port=port, auth_provider=login, protocol_version=4)
        return self.enter_context(cluster).connect("main")

    @cached_property
    def postgres(self):
        import psycopg

        login = {"user": self._name, "password": PASSWORD, "autocommit": True}
        return self.enter_context(psycopg.connect(self.server.postgres_url, **login))


def in_order(rows):
    return rows


def sql(client, text, *, served=False):
    """The columns and the rows, or the count of rows written."""
    if text.startswith("SUMMARIZE"):  # The last digits of a deviation depend on the rows' order.
        text = f"SELECT * REPLACE (round(std::DOUBLE, 6) AS std) FROM ({text})"
    if served:
        cursor = client.postgres.execute(text)
        described = [(each.name, each.type_code) for each in cursor.description or ()]
        return described, in_order(cursor.fetchall()) if described else cursor.rowcount
    result = client.db.sql(text)
    return (
        result.columns,
        list(map(str, result.types)),
        in_order(result.fetchall()),
        result.rowcount,
    )


def changes(client, name):
    """What the feed of a source has shown since this was last asked."""
    feed = client.kept.get(name) or client.kept.setdefault(name, client.db.changes(name))
    return [(change.operation, change.key, change.before, change.after) for change in feed]


def browse(client):
    """All that the console shows of every container, with the changes since this was last asked."""

    def asked(call, *arguments, **options):
        try:
            return call(*arguments, **options)
        except Failed as error:
            return str(error)

    api, shown = client.api, client.api.get("examples")["examples"]
    shown += [asked(api.run, each["text"], language=each["language"]) for each in shown]
    for entry in api.get("containers")["containers"]:
        place = {"namespace": entry["namespace"], "name": entry["name"]}
        paths = "container", "schema", "count", "records"
        shown += [asked(api.get, path, **place) for path in paths]
        since = {"since": client.kept.get(key := (browse, *place.values()))}
        if isinstance(feed := asked(api.call, "POST", "changes", since, **place), dict):
            client.kept[key] = feed.pop("token")
        shown.append(feed)
    return [re.sub(_LANE, "", repr(each)) for each in shown]
