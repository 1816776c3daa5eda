"""The system tables and DESCRIBE, beyond the golden scripts."""

import subprocess
import sys

import pytest

from facetdb.errors import NotFound
from facetdb.models.wide.cql import system
from facetdb.models.wide.cql.syntax.tokens import statements
from facetdb.models.wide.cql.system.virtual import SHAPES
from tests.cql.test_schema import ONE, keyspaces, rows, run
from tests.security.users import user

SCHEMA = """
CREATE KEYSPACE "Shop" WITH replication = {'class': 'NetworkTopologyStrategy', 'it''s': 3}
    AND durable_writes = false;
CREATE TYPE "Shop".z ("select" int, l list<text>);
CREATE TYPE "Shop"."a b" (z frozen<z>, t tuple<int, set<int>>);
CREATE TYPE "Shop".flat (x int);
CREATE TABLE "Shop"."T" (a int, "B" text, c timeuuid, d frozen<z>, s text STATIC, p flat,
    m map<text, frozen<"a b">>, f frozen<list<int>>, "q""q" varchar, PRIMARY KEY ((a, "B"), c, d))
    WITH CLUSTERING ORDER BY (c DESC) AND comment = 'it''s; here' AND default_time_to_live = 5
    AND compaction = {'class': 'LeveledCompactionStrategy', 'fanout_size': 5}
    AND compression = {'enabled': false} AND speculative_retry = 'max(9ms,95.5p)'
    AND memtable = 'trie';
CREATE INDEX ON "Shop"."T" (entries(m));
CREATE INDEX ON "Shop"."T" (full(f));
CREATE INDEX ON "Shop"."T" ("q""q") USING 'sai' WITH OPTIONS = {'case_sensitive': true};
ALTER TYPE "Shop".z RENAME l TO "L";
CREATE TABLE counts (k int PRIMARY KEY, n counter) WITH bloom_filter_fp_chance = 0.0001;
ALTER TABLE counts WITH compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE pair (a int, b int, PRIMARY KEY ((a, b)))
"""


def run_script(db, script):
    for statement in statements(script):
        db.cql(statement)


def schema_tables(db, *, ids):
    found = {}
    for name in SHAPES["system_schema"]:
        result = db.cql(f"SELECT * FROM system_schema.{name}")
        records = (dict(zip(result.columns, row, strict=True)) for row in result.fetchall())
        found[name] = [record if ids else record | {"id": None} for record in records]
    return found


@pytest.mark.parametrize("internals", ["", "WITH INTERNALS"])
def test_what_describe_prints_makes_the_same_schema(db, new_db, internals):
    run_script(db, SCHEMA)
    described = rows(db, f"DESCRIBE SCHEMA {internals}")
    assert len(described) == 11
    with new_db() as copy:
        run_script(copy, "\n".join(row[3] for row in described))
        assert rows(copy, f"DESCRIBE SCHEMA {internals}") == described
        assert schema_tables(copy, ids=internals) == schema_tables(db, ids=internals)


def test_internals_drop_the_same_columns_again(db):
    run(db, "CREATE TABLE t (k int PRIMARY KEY, a int, b int); ALTER TABLE t DROP a")
    db.cql("ALTER TABLE t ADD a int")
    [described] = rows(db, "DESCRIBE TABLE t WITH INTERNALS")
    run_script(db, f"DROP TABLE t; {described[3]}")
    assert rows(db, "DESCRIBE TABLE t WITH INTERNALS") == [described]
    lines = described[3].splitlines()
    assert lines[1:4] == ["    k int PRIMARY KEY,", "    b int,", "    a int"]
    assert lines[-2:] == [
        "ALTER TABLE main.t DROP a;",
        "ALTER TABLE main.t ADD a int;",
    ]


def test_the_system_tables_list_themselves(db):
    listed = set()
    for catalog in ("system_schema", "system_virtual_schema"):
        listed |= set(rows(db, f"SELECT keyspace_name, table_name FROM {catalog}.tables"))
    assert listed == {
        (keyspace, name) for keyspace in system.KEYSPACES for name in SHAPES[keyspace]
    }
    described = rows(db, "DESCRIBE FULL SCHEMA")
    assert {(keyspace, name) for keyspace, kind, name, _ in described if kind == "table"} == listed
    for keyspace, name in listed:
        assert db.cql(f"SELECT * FROM {keyspace}.{name}").columns


def test_the_schema_version_changes_exactly_when_the_schema_does(db):
    def version():
        return rows(db, "SELECT schema_version FROM system.local")[0][0]

    seen = [version()]
    for statement in (
        f"CREATE KEYSPACE k WITH {ONE}",
        "ALTER KEYSPACE k WITH durable_writes = false",
        "CREATE TYPE k.u (a int)",
        "ALTER TYPE k.u ADD b int",
        "CREATE TABLE t (k int PRIMARY KEY, v int)",
        "CREATE INDEX ON t (v)",
        "ALTER TABLE t WITH comment = 'x'",
    ):
        db.cql(statement)
        assert version() not in seen, statement
        seen.append(version())
    run(
        db, "INSERT INTO t (k) VALUES (1); TRUNCATE t; ALTER TABLE t WITH gc_grace_seconds = 864000"
    )
    db.collection("orders").insert_one({})
    db.sql("CREATE TABLE k.other (id int)")
    assert version() == seen[-1]


def test_a_principal_sees_only_what_it_may_read(db):
    run_script(db, SCHEMA)
    run(db, f'CREATE KEYSPACE hidden WITH {ONE}; CREATE TYPE "Shop".unused (a int)')
    limited = user(db, "SELECT ON Shop.T")
    assert keyspaces(limited) == {"main", '"Shop"'}
    assert [row[2] for row in rows(limited, "DESCRIBE TYPES")] == ['"a b"', "flat", "z"]
    assert rows(limited, "SELECT * FROM system_schema.columns WHERE keyspace_name = 'main'") == []
    with pytest.raises(NotFound):
        limited.cql("DESCRIBE TABLE counts")


@pytest.mark.parametrize(
    ("host", "packed"), [("10.0.0.7", bytes([10, 0, 0, 7])), ("::1", (1).to_bytes(16))]
)
def test_the_node_is_where_the_client_found_it(db, host, packed):
    local = system.find("system", "local")
    [record] = db._runner.read(lambda txn: list(local.records(txn, (host, 9999))))
    assert (record["rpc_address"], record["rpc_port"]) == (packed, 9999)
    assert record.keys() <= local.table.by_name.keys()


def test_the_system_tables_need_no_parser():
    program = """if True:
        import sys
        from facetdb.models.wide.cql import system
        assert system.find("system_schema", "tables") and "lark" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
