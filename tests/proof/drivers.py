"""The named pieces of text of `cells`, through the stock driver of each protocol.

A driver has `get(model, name)`, `put(model, name, text)`, which deletes for None, and a
`transaction()` block, which raises `Refused` if it loses. In a block, do not read what it has put.
`spoil()` adds a write that the server must refuse, and the whole block with it.
"""

import http.client
import json
from contextlib import contextmanager
from urllib.parse import quote

import neo4j
import psycopg
import pymongo
import redis
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import FallthroughRetryPolicy, RoundRobinPolicy

from tests.proof import cells
from tests.servers import until

HOST, PATIENCE = "127.0.0.1", 60
QUERIES = {**cells.QUERIES, "cql": "SELECT name, text FROM slots"}
del QUERIES["wide"]  # No protocol writes it.


class Refused(Exception):
    """The server has said that nothing was written."""


def define(db):
    cells.define(db)
    db.cql("CREATE TABLE slots (part int, name text, text text, PRIMARY KEY (part, name))")


def stored(db):
    """Every cell that has a name, by a scan in SQL."""
    found = ((model, *row) for model, query in QUERIES.items() for row in db.sql(query))
    return {(model, name): text for model, name, text in found if name}


@contextmanager
def _refusing(errors, is_refusal=lambda _: True):
    try:
        yield
    except errors as error:
        if not is_refusal(error):
            raise
        raise Refused(error) from error


class Redis:
    """WATCH, MULTI and EXEC."""

    scheme, reads, writes = "redis", ("keys",), ("keys",)

    def __init__(self, port):
        self.client = redis.Redis(
            HOST, port, socket_timeout=PATIENCE, socket_connect_timeout=PATIENCE, retry=None
        )
        self._pipe = None

    def get(self, _, name):
        if self._pipe is not None:
            self._pipe.watch(name)
        found = (self._pipe or self.client).get(name)
        return found and found.decode()

    def put(self, _, name, text):
        self._send(*(("DEL", name) if text is None else ("SET", name, text, "EX", 10**6)))

    def spoil(self):
        self._send("SET", "without a value")

    def _send(self, *words):
        if self._pipe is None:
            self.client.execute_command(*words)
        else:
            self._queued.append(words)

    @contextmanager
    def transaction(self):
        self._pipe, self._queued = self.client.pipeline(), [("PING",)]
        try:
            yield
            self._pipe.multi()
            for words in self._queued:
                self._pipe.execute_command(*words)
            # A WatchError with another text stands for a lost connection.
            said = "Watched variable changed", "wrong number of arguments"
            with _refusing(redis.RedisError, lambda error: any(s in str(error) for s in said)):
                self._pipe.execute()
        finally:
            pipe, self._pipe = self._pipe, None
            pipe.reset()

    def close(self):
        self.client.close()


class Mongo:
    scheme, reads, writes = "mongodb", ("documents",), ("documents",)

    def __init__(self, port):
        self.client = pymongo.MongoClient(
            HOST,
            port,
            directConnection=True,
            serverMonitoringMode="poll",
            socketTimeoutMS=PATIENCE * 1000,
            connectTimeoutMS=PATIENCE * 1000,
            serverSelectionTimeoutMS=2000,  # Which a client of a killed server waits out.
        )
        until(self._has_heard, PATIENCE)
        self._docs, self._session = self.client.main.docs, None

    def _has_heard(self):
        [server] = self.client.topology_description.server_descriptions().values()
        return server.is_server_type_known or server.error

    def get(self, _, name):
        return (self._docs.find_one({"_id": name}, session=self._session) or {}).get("text")

    def put(self, _, name, text):
        if text is None:
            self._docs.delete_one({"_id": name}, session=self._session)
        else:
            change = {"$set": {"text": text}}
            self._docs.update_one({"_id": name}, change, upsert=True, session=self._session)

    def spoil(self):
        self._docs.insert_one({"_id": ""}, session=self._session)

    @contextmanager
    def transaction(self):
        try:
            with (
                _refusing(pymongo.errors.OperationFailure, lambda e: e.code in (112, 251, 11000)),
                self.client.start_session() as self._session,
                self._session.start_transaction(),
            ):
                yield
        finally:
            self._session = None

    def close(self):
        with pymongo.timeout(1):
            self.client.close()


class Bolt:
    scheme, reads, writes = "bolt", ("graph",), ("graph",)

    def __init__(self, port):
        self.client = neo4j.GraphDatabase.driver(f"bolt://{HOST}:{port}")
        self.session = self._runner = self.client.session(fetch_size=20)

    def get(self, _, name):
        found = self._runner.run("MATCH (c:Cell {name: $name}) RETURN c.text", name=name).value()
        return found[0] if found else None

    def put(self, _, name, text):
        if text is None:
            query = "MATCH (c:Cell {name: $name})-[:OWNS]->(s) DETACH DELETE c, s"
        else:
            query = "MERGE (c:Cell {name: $name}) SET c.text = $text MERGE (c)-[:OWNS]->(:Shadow)"
        self._runner.run(query, name=name, text=text).consume()

    def spoil(self):
        self._runner.run("CREATE (:Cell {name: ''})").consume()

    @contextmanager
    def transaction(self):
        try:
            with (
                _refusing((neo4j.exceptions.TransientError, neo4j.exceptions.ConstraintError)),
                self.session.begin_transaction() as self._runner,
            ):
                yield
        finally:
            self._runner = self.session

    def close(self):
        try:
            self.session.close()
        finally:
            self.client.close()


class Cql:
    """A transaction is a batch within one partition, with a condition on each cell that it read."""

    scheme, reads, writes = "cassandra", ("cql",), ("cql",)

    def __init__(self, port):
        profile = ExecutionProfile(
            RoundRobinPolicy(), FallthroughRetryPolicy(), request_timeout=PATIENCE
        )
        self.client = Cluster(
            [HOST],
            port,
            protocol_version=4,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            schema_metadata_enabled=False,
            token_metadata_enabled=False,
            connect_timeout=PATIENCE,
            control_connection_timeout=PATIENCE,
            executor_threads=1,
        )
        self.session = self.client.connect("main")
        self.session.use_client_timestamp = False
        self.session._default_timeout = PATIENCE  # `prepare` heeds no profile.
        self._seen = self._put = None

    def get(self, _, name):
        row = self.session.execute("SELECT text FROM slots WHERE part = 0 AND name = %s", [name])
        text = (row.one() or [None])[0]
        if self._seen is not None:
            self._seen[name] = text
        return text

    def put(self, _, name, text):
        if self._put is None:
            self.session.execute(*self._statement(name, text))
        else:
            self._put[name] = text

    def spoil(self):
        self._seen[""] = "what it never was"

    def _statement(self, name, text):
        verb = "DELETE FROM slots" if text is None else "UPDATE slots SET text = %s"
        said, values = f"{verb} WHERE part = 0 AND name = %s", [text, name][text is None :]
        if name in (self._seen or ()):
            return f"{said} IF text = %s", [*values, self._seen[name]]
        return said, values

    @contextmanager
    def transaction(self):
        self._seen, self._put = {}, {}
        try:
            yield
            parts = [self._statement(*each) for each in (self._seen | self._put).items()]
            batch = f"BEGIN BATCH {'; '.join(said for said, _ in parts)} APPLY BATCH"
            outcome = self.session.execute(batch, [v for _, values in parts for v in values])
            if self._seen and not outcome.one()[0]:
                raise Refused("a condition did not hold")
        finally:
            self._seen = self._put = None

    def close(self):
        self.client.shutdown()


class Sql:
    scheme, reads, writes = "postgresql", tuple(QUERIES), ("table", "documents")

    def __init__(self, port):
        self.client = psycopg.connect(
            host=HOST, port=port, user="owner", autocommit=True, connect_timeout=PATIENCE
        )

    def get(self, model, name):
        query = f"SELECT text FROM ({QUERIES[model]}) WHERE name = %s"
        if model == "table":  # Which skips DuckDB.
            query = "SELECT text FROM lines WHERE name = %s"
        return (self.client.execute(query, [name]).fetchone() or [None])[0]

    def put(self, model, name, text):
        table, key = {"table": ("lines", "name"), "documents": ("docs", "_id")}[model]
        if text is None:
            self.client.execute(f"DELETE FROM {table} WHERE {key} = %s", [name])
        else:
            insert = f"INSERT INTO {table} ({key}, text) VALUES (%s, %s)"
            update = f"ON CONFLICT ({key}) DO UPDATE SET text = excluded.text"
            self.client.execute(f"{insert} {update}", [name, text])

    def spoil(self):
        self.client.execute("INSERT INTO lines VALUES ('', '')")

    @contextmanager
    def transaction(self):
        refusals = psycopg.errors.SerializationFailure, psycopg.errors.UniqueViolation
        with _refusing(refusals), self.client.transaction():
            yield

    def close(self):
        self.client.close()


class Sparql:
    """A transaction is one request of several updates. It cannot depend on what it read."""

    scheme, reads, writes = "http", ("rdf",), ("rdf",)

    def __init__(self, port):
        self.client = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
        self._updates = None

    def request(self, path, body=None, kind=None):
        headers = {"Content-Type": f"application/sparql-{kind}"} if kind else {}
        self.client.close()  # Or the server might close it as idle just now.
        self.client.request("POST" if body else "GET", path, body, headers)
        reply = self.client.getresponse()
        answer = reply.read()
        if reply.status == 409:
            raise Refused(answer)
        assert reply.status < 300, (reply.status, answer)
        return answer

    def get(self, _, name):
        query = f"SELECT ?text {{ GRAPH <cell:{quote(name)}> {{ ?s ?p ?text }} }}"
        found = json.loads(self.request("/sparql", query, "query"))["results"]["bindings"]
        return " and ".join(each["text"]["value"] for each in found) or None

    def put(self, _, name, text):
        graph = f"GRAPH <cell:{quote(name)}>"
        insert = f"; INSERT DATA {{ {graph} {{ <cell:> <cell:text> {json.dumps(text)} }} }}"
        self._update(f"DROP SILENT {graph}{'' if text is None else insert}")

    def spoil(self):
        self._update("CREATE GRAPH <cell:>")

    def _update(self, text):
        if self._updates is None:
            self.request("/sparql", text, "update")
        else:
            self._updates.append(text)

    @contextmanager
    def transaction(self):
        self._updates = []
        try:
            yield
            self.request("/sparql", "; ".join(self._updates), "update")
        finally:
            self._updates = None

    def close(self):
        self.client.close()
