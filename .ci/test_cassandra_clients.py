"""Cassandra's clients, unchanged and with their default settings, against `facetdb serve`.

Each test also runs against a real node, which shows that what it expects is Cassandra's behaviour.
"""

import os
import sys
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import cassandra
import pytest
from cassandra import ConsistencyLevel
from cassandra.cluster import Cluster
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.protocol import SyntaxException
from cassandra.query import BatchStatement, BatchType, SimpleStatement
from outside import CLIENTS, output

from tests import servers
from tests.cql.answers import Client
from tests.cql.recording import keyspace

KEYSPACE = "golden_clients"
JAVA_DRIVER = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>facetdb</groupId><artifactId>client</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.cassandra</groupId><artifactId>java-driver-core</artifactId>
    <version>4.19.4</version>
  </dependency></dependencies>
</project>"""
EVENTS = "CREATE TABLE events (k int, c int, v text, PRIMARY KEY (k, c))"
SCHEMA = [
    "CREATE TYPE place (city text, zip int)",
    """CREATE TABLE shops (chain text, region int, opened date, id uuid, owner text STATIC,
        "Name" text, at frozen<place>, tags set<text>, stock map<text, frozen<list<int>>>,
        PRIMARY KEY ((chain, region), opened, id))
        WITH CLUSTERING ORDER BY (opened DESC, id ASC) AND comment = 'it''s here'""",
    "CREATE INDEX by_tag ON shops (tags)",
    "CREATE TABLE visits (page text PRIMARY KEY, n counter)",
]
REAL = pytest.param("cassandra", marks=pytest.mark.xdist_group("cassandra"))


@pytest.fixture(params=["sqlite", "postgres", REAL])
def target(request, tmp_path):
    """As in conftest.py, or None for the real node."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_url()
    return str(tmp_path / "served.facet") if request.param == "sqlite" else None


@pytest.fixture
def port(request, target):
    """Of a server that has the keyspace, with nothing in it."""
    find = request.getfixturevalue
    port = find("ours").ports["cassandra"] if target else find("cassandra_port")
    with Client(port) as client, keyspace(client, KEYSPACE):
        yield port


@pytest.fixture
def session(port):
    with Cluster(port=port) as cluster:
        yield cluster.connect(KEYSPACE)


def define(session):
    for statement in SCHEMA:
        session.execute(statement)


def fill(session, count):
    session.execute(EVENTS)
    insert = session.prepare("INSERT INTO events (k, c, v) VALUES (?, ?, ?)")
    rows = [(n % 3, n, f"v{n}") for n in range(count)]
    execute_concurrent_with_args(session, insert, rows, concurrency=50)
    return rows


def test_the_driver_finds_a_ring_of_one(session):
    metadata = session.cluster.metadata
    [host] = metadata.all_hosts()
    assert session.cluster.protocol_version >= 4
    assert (host.is_up, host.datacenter, host.rack) == (True, "datacenter1", "rack1")
    assert metadata.partitioner.endswith("Murmur3Partitioner")
    assert {"system", "system_schema", KEYSPACE} <= metadata.keyspaces.keys()
    assert session.cluster.control_connection.wait_for_schema_agreement()


def test_the_driver_routes_by_the_servers_tokens(session):
    define(session)
    key = "chain = ? AND region = ?"
    bound = session.prepare(f"UPDATE shops SET owner = ? WHERE {key}").bind(("Ann", "é", 7))
    session.execute(bound)
    metadata = session.cluster.metadata
    token = metadata.token_map.token_class.from_key(bound.routing_key)
    assert session.execute("SELECT token(chain, region) FROM shops").one()[0] == token.value
    assert metadata.get_replicas(KEYSPACE, bound.routing_key) == metadata.all_hosts()


def test_an_exported_schema_makes_the_same_schema(session):
    define(session)
    schema = session.cluster.metadata.keyspaces[KEYSPACE]
    shops = schema.tables["shops"]
    assert [each.name for each in shops.primary_key] == ["chain", "region", "opened", "id"]
    assert [each.is_reversed for each in shops.clustering_key] == [True, False]
    assert shops.columns["owner"].is_static
    assert shops.columns["stock"].cql_type == "map<text, frozen<list<int>>>"
    assert shops.options["comment"] == "it's here"
    exported = schema.export_as_string()
    assert f"CREATE INDEX by_tag ON {KEYSPACE}.shops (values(tags));" in exported
    session.execute(f"DROP KEYSPACE {KEYSPACE}")
    for statement in exported.split(";")[:-1]:
        session.execute(statement)
    assert session.cluster.metadata.keyspaces[KEYSPACE].export_as_string() == exported


def test_another_cluster_hears_of_schema_changes(port, session):
    with Cluster(port=port) as other:
        other.connect()

        def schema():
            return other.metadata.keyspaces[KEYSPACE]

        define(session)
        servers.until(lambda: len(schema().tables) == 2 and "place" in schema().user_types)
        session.execute("ALTER TABLE shops ADD phone text")
        session.execute("DROP TABLE visits")
        servers.until(lambda: "phone" in schema().tables["shops"].columns)
        servers.until(lambda: "visits" not in schema().tables)
        session.execute(f"DROP KEYSPACE {KEYSPACE}")
        servers.until(lambda: KEYSPACE not in other.metadata.keyspaces)


def test_prepared_statements_outlive_changes_to_their_table(session):
    fill(session, 1)
    select = session.prepare("SELECT v FROM events WHERE k = ?")
    session.execute("ALTER TABLE events ADD extra int")
    assert session.execute(select, [0]).all() == [("v0",)]
    assert session.execute(session.prepare("SELECT * FROM events")).all() == [(0, 0, None, "v0")]
    session.execute("DROP TABLE events")
    with pytest.raises(cassandra.InvalidRequest):
        session.execute(select, [0])
    session.execute(EVENTS)
    assert session.execute(select, [0]).all() == []


@pytest.mark.parametrize("target", ["sqlite", "postgres"], indirect=True)
def test_a_session_outlives_the_server(target):
    with servers.facetdb_server(target) as first, Cluster(port=first.ports["cassandra"]) as cluster:
        session = cluster.connect()
        session.execute("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}")
        session.set_keyspace("k")
        fill(session, 9)
        select = session.prepare("SELECT c FROM events WHERE k = ?")
        select.fetch_size = 2
        saved = session.execute(select, [1]).paging_state
        first.process.kill()
        first.process.wait()
        [host] = cluster.metadata.all_hosts()
        servers.until(lambda: not succeeds(session, select) and not host.is_up)
        with servers.facetdb_server(target, f"--cql-port={cluster.port}"):
            servers.until(lambda: succeeds(session, select), seconds=60)
            assert session.execute(select, [1], paging_state=saved).all() == [(7,)]


def succeeds(session, select):
    try:
        return session.execute(select, [0]).all() == [(0,), (3,), (6,)]
    except (cassandra.cluster.NoHostAvailable, cassandra.connection.ConnectionException):
        return False


def test_concurrent_writes_are_read_in_pages(port, session):
    rows = fill(session, 600)
    query = SimpleStatement("SELECT k, c, v FROM events", fetch_size=70)
    everything = session.execute(query).all()
    assert sorted(everything) == sorted(rows)
    first = session.execute(query)
    assert first.current_rows == everything[:70]
    with Cluster(port=port) as other:
        rest = other.connect(KEYSPACE).execute(query, paging_state=first.paging_state)
        assert rest.all() == everything[70:]


def test_one_of_many_racing_conditions_wins(session):
    session.execute(EVENTS)
    claim = session.prepare("INSERT INTO events (k, c, v) VALUES (0, 0, ?) IF NOT EXISTS")
    results = execute_concurrent_with_args(session, claim, [(name,) for name in "abcd"])
    [winner] = [name for name, (_, rows) in zip("abcd", results, strict=True) if rows.was_applied]
    assert session.execute("SELECT v FROM events").all() == [(winner,)]


def test_batches(session):
    define(session)
    fill(session, 3)
    batch = BatchStatement()
    batch.add(session.prepare("UPDATE events SET v = ? WHERE k = ? AND c = ?"), ("new", 0, 0))
    batch.add("DELETE FROM events WHERE k = %s", (1,))
    session.execute(batch)
    spoiled = BatchStatement().add("DELETE FROM events WHERE k = 2")
    with pytest.raises(cassandra.InvalidRequest):
        session.execute(spoiled.add("INSERT INTO events (k) VALUES (5)"))
    assert sorted(session.execute("SELECT v FROM events")) == [("new",), ("v2",)]
    counting, add = BatchStatement(BatchType.COUNTER), "UPDATE visits SET n = n + ? WHERE page = ?"
    counting.add_all([session.prepare(add)] * 2, [(2, "home"), (3, "home")])
    session.execute(counting)
    assert session.execute("SELECT n FROM visits").one().n == 5


def test_every_consistency_level(session, target):
    session.execute(EVENTS)
    levels = ["ONE", "QUORUM", "ALL", "LOCAL_QUORUM", "EACH_QUORUM", "LOCAL_ONE"]
    levels += ["TWO", "THREE"] if target else []  # One real node is too few for these.
    pairs = [*zip(levels, levels, strict=True), ("ANY", "SERIAL"), ("ONE", "LOCAL_SERIAL")]

    def at(level, text):
        level = ConsistencyLevel.name_to_value[level]
        return session.execute(SimpleStatement(text, consistency_level=level))

    for writing, reading in pairs:
        at(writing, f"UPDATE events SET v = '{reading}' WHERE k = 0 AND c = 0")
        assert at(reading, "SELECT v FROM events WHERE k = 0").one().v == reading


@dataclass
class Place:
    city: str
    zip: int


def test_python_values_go_in_as_text_or_bound_and_come_back(session):
    session.execute(SCHEMA[0])
    session.cluster.register_user_type(KEYSPACE, "place", Place)
    values = {
        "text": "it's é",
        "double": 0.1,
        "decimal": Decimal("2.5"),
        "blob": b"\0\xff",
        "uuid": UUID(int=7),
        "timestamp": datetime(2024, 5, 6, 7, 8, 9, 123000),
        "date": date(2024, 2, 29),
        "map<text, int>": {"a": 1},
        "set<int>": {2, 1},
        "place": Place("Oslo", None),
        "list<frozen<place>>": [Place("Rome", 1)],
    }
    columns = {f"c{n}": kind for n, kind in enumerate(values)}
    definitions = ", ".join(map(" ".join, columns.items()))
    session.execute(f"CREATE TABLE kinds (k int PRIMARY KEY, {definitions})")
    insert = f"INSERT INTO kinds (k, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
    session.execute(insert.replace("?", "%s"), [1, *values.values()])
    session.execute(session.prepare(insert), [2, *values.values()])
    found = session.execute(f"SELECT {', '.join(columns)} FROM kinds")
    assert [list(row) for row in found] == [list(values.values())] * 2


def test_errors_are_the_drivers_own(session):
    session.execute(EVENTS)
    with pytest.raises(cassandra.AlreadyExists) as refusal:
        session.execute(EVENTS)
    assert (refusal.value.keyspace, refusal.value.table) == (KEYSPACE, "events")
    with pytest.raises(SyntaxException):
        session.execute("SELECT FROM")
    with pytest.raises(cassandra.InvalidRequest, match="nope"):
        session.prepare("SELECT nope FROM events")
    with pytest.raises(cassandra.InvalidRequest, match="ALLOW FILTERING"):
        session.execute("SELECT * FROM events WHERE v = 'a'")


def test_cqlengine(port):
    allowed = os.environ | {"CQLENG_ALLOW_SCHEMA_MANAGEMENT": "1"}
    said = output(sys.executable, CLIENTS / "cqlengine_app.py", port, KEYSPACE, env=allowed)
    assert "all done" in said


@pytest.fixture
def cqlsh(port, tmp_path):
    def run(*arguments):
        program, home = Path(sys.executable).with_name("cqlsh"), {"HOME": str(tmp_path)}
        return output(program, "127.0.0.1", port, *arguments, cwd=tmp_path, env=os.environ | home)

    return run


def test_cqlsh_runs_a_file_and_describes_what_it_made(cqlsh, tmp_path):
    script = [f"USE {KEYSPACE}", *SCHEMA, "CONSISTENCY QUORUM"]
    script += ["UPDATE visits SET n = n + 2 WHERE page = 'é'", "SELECT * FROM visits"]
    (tmp_path / "script.cql").write_text(";\n".join(script) + ";\n", encoding="utf-8")
    assert "é | 2\n\n(1 rows)" in cqlsh("-f", "script.cql")
    listed = cqlsh("-k", KEYSPACE, "-e", "DESC KEYSPACES; DESC TABLES; DESC CLUSTER; SHOW VERSION")
    assert {KEYSPACE, "system_schema", "shops", "visits", "Murmur3Partitioner"} <= {*listed.split()}
    described = cqlsh("-e", f"DESCRIBE KEYSPACE {KEYSPACE}")
    assert "PRIMARY KEY ((chain, region), opened, id)" in described
    assert f"CREATE TABLE {KEYSPACE}.visits" in cqlsh("-e", "DESCRIBE SCHEMA")
    (tmp_path / "again.cql").write_text(f"DROP KEYSPACE {KEYSPACE};\n{statements(described)}")
    cqlsh("-f", "again.cql")
    assert statements(cqlsh("-e", f"DESCRIBE {KEYSPACE}")) == statements(described)


def statements(said):
    """Without cqlsh's warnings."""
    return said[said.index("CREATE") : said.rindex(";") + 1]


def test_cqlsh_copies_a_table_out_and_in(cqlsh, session):
    define(session)
    insert = session.prepare(
        'INSERT INTO shops (chain, region, opened, id, "Name", at, tags, stock) '
        "VALUES ('a', ?, '2024-02-29', ?, ?, {city: 'Oslo', zip: 1}, {'x', 'y'}, {'s': [1, 2]})"
    )
    rows = [(n % 40, UUID(int=n), f"shop, no. {n}") for n in range(200)]
    execute_concurrent_with_args(session, insert, rows)
    before = session.execute("SELECT JSON * FROM shops").all()
    assert "200 rows exported" in cqlsh("-k", KEYSPACE, "-e", "COPY shops TO 'shops.csv'")
    session.execute("TRUNCATE shops")
    assert "200 rows imported" in cqlsh("-k", KEYSPACE, "-e", "COPY shops FROM 'shops.csv'")
    assert session.execute("SELECT JSON * FROM shops").all() == before


@pytest.fixture(scope="session")
def java_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java-driver")
    (folder / "pom.xml").write_text(JAVA_DRIVER)
    fetch = "dependency:copy-dependencies", "-DoutputDirectory=jars"
    output("mvn", "--batch-mode", "--quiet", *fetch, cwd=folder)
    return folder / "jars" / "*"


def test_the_java_driver(port, java_driver):
    said = output("java", "-cp", java_driver, CLIENTS / "CassandraDriver.java", port, KEYSPACE)
    assert [line[5:] for line in said.splitlines() if line.startswith("said ")] == [
        "order n DESC",
        "type map<text, int>",
        "applied false",
        "replicas 1",
        "row 7.50 1970-01-01T00:00:06Z null 1h30m [x, y] {s=6} Oslo",
        "pages [6, 5, 4, 2, 1, 0]",
        "resumed [1, 0]",
        "async 6",
        "refused SyntaxError",
        "refused InvalidQueryException",
        "refused AlreadyExistsException",
    ]
