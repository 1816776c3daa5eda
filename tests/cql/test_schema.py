"""CQL's DDL. The golden scripts have Cassandra's common cases. Here are its corners, whose outcomes
are also Cassandra's, and what comes of sharing a catalog with other models."""

import pytest

import facetdb
from facetdb.errors import AccessDenied, InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.wide.cql.errors import BadConfiguration, BadSyntax, Exists, Invalid
from facetdb.models.wide.cql.schema import creating
from tests.security.users import user

ONE = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"


def run(db, script):
    for statement in script.split(";"):
        db.cql(statement)


def rows(db, text):
    return [tuple(row) for row in db.cql(text).fetchall()]


def keyspaces(db):
    return {name for name, _, _ in rows(db, "DESCRIBE KEYSPACES") if "system" not in name}


@pytest.fixture(scope="module")
def settled(new_db):
    """For statements that fail, and so leave it as it is."""
    with new_db() as db:
        run(
            db,
            """CREATE TYPE loose (a int, b list<text>); CREATE TYPE outer (a frozen<loose>);
            CREATE TYPE flat (x int); CREATE TYPE part (x int);
            CREATE TABLE t (a int, b frozen<part>, c int, s text STATIC, x text, gone int, y blob,
                m map<int, text>, f frozen<list<int>>, p flat, d duration, PRIMARY KEY ((a, b), c));
            ALTER TABLE t DROP gone; CREATE INDEX ON t (x); CREATE INDEX ON t (c) USING 'sai';
            CREATE TABLE n (k int PRIMARY KEY, n counter); ALTER TABLE n DROP n;
            CREATE TABLE one (k int PRIMARY KEY) WITH id = 5a1c395e-b41f-11e5-9f22-ba0be0483c19""",
        )
        yield db


REFUSED = {
    BadSyntax: [
        ("ALTER TABLE t WITH read_repair_chance = 0.1", "read_repair_chance"),
        ("ALTER TABLE t WITH comment = 'a' AND comment = 'b'", "twice"),
        ("ALTER TABLE t WITH comment = {'a': 'b'}", "comment"),
        ("ALTER TABLE t WITH caching = 'ALL'", "caching"),
        ("ALTER TABLE t WITH caching = {'keys': null}", "caching"),
        ("ALTER TABLE t WITH gc_grace_seconds = 1.5", "gc_grace_seconds"),
        (f"ALTER TABLE t WITH gc_grace_seconds = {'9' * 5000}", "gc_grace_seconds"),
        ("ALTER TABLE t WITH caching = {'keys': 'ALL', 'keys': 'NONE'}", "twice"),
        ("CREATE TYPE date (a int)", "date"),
    ],
    BadConfiguration: [
        ("ALTER TABLE t WITH default_time_to_live = 630720001", "default_time_to_live"),
        ("ALTER TABLE t WITH crc_check_chance = 1e999999", "crc_check_chance"),
        ("ALTER TABLE t WITH max_index_interval = 5", "min_index_interval"),
        ("ALTER TABLE t WITH speculative_retry = 'MAX(99p,98p)'", "speculative_retry"),
        ("ALTER TABLE t WITH compaction = {'class': 'DateTieredCompactionStrategy'}", "DateTiered"),
        ("ALTER TABLE t WITH compression = {'class': 'LZ4Compressor', 'x': 1}", "'x'"),
        (
            "ALTER TABLE t WITH compression = {'enabled': false, 'class': 'LZ4Compressor'}",
            "enabled",
        ),
        ("ALTER TABLE t WITH id = 5a1c395e-b41f-11e5-9f22-ba0be0483c18", "id"),
        ("CREATE TABLE e (k int PRIMARY KEY) WITH id = 5a1c395e-b41f-11e5-9f22-ba0be0483c19", "id"),
        ('CREATE TABLE "e e" (k int PRIMARY KEY)', "e e"),
        (
            "ALTER KEYSPACE main WITH replication = {'class': 'NetworkTopologyStrategy', 'a': 0}",
            "0",
        ),
        ("ALTER TABLE t ADD n counter", "counter"),
        ("ALTER TABLE n ADD x int", "counter"),
        ("CREATE INDEX ON t (s) USING 'org.example.Index'", "org.example.Index"),
    ],
    Invalid: [
        ("CREATE TABLE e (a frozen<list<duration>> PRIMARY KEY)", "duration"),
        ("CREATE TABLE e (a int PRIMARY KEY, b loose)", "frozen<loose>"),
        ("CREATE TABLE IF NOT EXISTS t (a int)", "PRIMARY KEY"),
        ("CREATE TABLE e (a int PRIMARY KEY, b frozen<other.flat>)", "other.flat"),
        ("ALTER TABLE t ADD gone text", "dropped"),
        ("ALTER TABLE t ADD gone int STATIC", "dropped"),
        ("ALTER TABLE t ADD (new int, new int)", "new"),
        ("ALTER TABLE n ADD n counter", "cannot return"),
        ("ALTER TABLE n WITH default_time_to_live = 3", "counters"),
        ("ALTER TABLE t DROP p", "not frozen"),
        ("ALTER TABLE t DROP x", "t_x_idx"),
        ("ALTER TABLE t RENAME c TO e", "t_c_idx"),
        ("ALTER TABLE t RENAME a TO e AND b TO e", "twice"),
        ("ALTER TYPE loose ADD c frozen<outer>", "itself"),
        ("ALTER TYPE part ADD y int", "partition key"),
        ("DROP TYPE loose", "outer"),
        ("DROP TYPE flat", "main.t"),
        ("CREATE INDEX again ON t (x)", "t_x_idx"),
        ("CREATE INDEX ON t (f)", r"full\(f\)"),
        ("CREATE INDEX ON t (d)", "duration"),
        ("CREATE INDEX ON t (y) USING 'sai'", "blob"),
        (f"CREATE KEYSPACE system WITH {ONE}", "system"),
        (f'CREATE KEYSPACE "Main" WITH {ONE}', "case"),
        ('CREATE TABLE IF NOT EXISTS "T" (k int PRIMARY KEY)', "case"),
    ],
    InvalidArgument: [
        (f"CREATE KEYSPACE {name} WITH {ONE}", "reserved") for name in ("kv", "temp")
    ],
    Unsupported: [
        ("ALTER TABLE t WITH cdc = true", "cdc"),
        ("ALTER TABLE t WITH extensions = {'a': 0x01}", "extensions"),
        ("CREATE INDEX ON t (s) USING 'sai' WITH OPTIONS = {'ascii': true}", "ascii"),
        ("CREATE CUSTOM INDEX ON t (s) USING 'org.apache.cassandra.index.sasi.SASIIndex'", "SASI"),
    ],
    AccessDenied: [("DROP KEYSPACE system", "system"), ("TRUNCATE system.local", "system")],
}


@pytest.mark.parametrize(
    ("error", "statement", "named"),
    [(error, *case) for error, cases in REFUSED.items() for case in cases],
    ids=lambda each: each[:60] if isinstance(each, str) else "",
)
def test_a_refusal_names_its_cause(settled, error, statement, named):
    with pytest.raises(error, match=named):
        settled.cql(statement)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("bloom_filter_fp_chance = 0.0001", "1.0E-4"),
        ("default_time_to_live = '7'", "7"),
        ("read_repair = 'none'", "'NONE'"),
        ("speculative_retry = '99.50PERCENTILE'", "'99.5p'"),
        ("speculative_retry = 'min(50.5ms, 99p)'", "'MIN(99p,50ms)'"),
        ("caching = {'rows_per_partition': 10}", "{'keys': 'NONE', 'rows_per_partition': '10'}"),
        ("compression = {}", "{'enabled': 'false'}"),
    ],
)
def test_an_option_is_shown_in_its_usual_form(db, written, shown):
    db.cql(f"CREATE TABLE t (k int PRIMARY KEY) WITH {written}")
    assert f"AND {written.split()[0]} = {shown}" in rows(db, "DESCRIBE t")[0][3]


def test_a_replication_factor_fills_in_the_data_centres(db):
    def after(verb, factors):
        db.cql(
            f"{verb} KEYSPACE k WITH replication = {{'class': 'NetworkTopologyStrategy'{factors}}}"
        )
        query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = 'k'"
        return {key: value for key, value in rows(db, query)[0][0].items() if key != "class"}

    assert after("CREATE", "") == {"datacenter1": "1"}
    assert after("ALTER", ", 'east': 3, 'west': 0") == {"east": "3"}
    assert after("ALTER", ", 'replication_factor': 2") == {"datacenter1": "2", "east": "3"}


@pytest.mark.parametrize("made_by", ["CREATE SCHEMA shop", "CREATE TABLE shop.other (id int)"])
def test_a_namespace_is_a_keyspace_that_can_be_created_once(db, made_by):
    db.sql(made_by)
    run(db, "CREATE TYPE shop.u (a int); CREATE TABLE shop.t (k int PRIMARY KEY, u frozen<u>)")
    db.cql(f"CREATE KEYSPACE shop WITH {ONE}")
    assert rows(db, "DESCRIBE TYPES") == [("shop", "type", "u")]
    with pytest.raises(Exists):
        db.cql(f"CREATE KEYSPACE shop WITH {ONE}")


@pytest.mark.parametrize("name", ["shop", "main"])
def test_dropping_a_keyspace_spares_other_models(db, name):
    run(db, f"CREATE KEYSPACE {name} WITH {ONE}; CREATE TYPE {name}.u (a int)")
    run(db, f"CREATE TABLE {name}.t (k int PRIMARY KEY); INSERT INTO {name}.t (k) VALUES (1)")
    db.collection("orders", namespace=name).insert_one({"_id": 1})
    db.cql(f"DROP KEYSPACE {name}")
    assert db.collection("orders", namespace=name).count_documents({}) == 1
    assert name in keyspaces(db)
    run(db, f"CREATE KEYSPACE {name} WITH {ONE}; CREATE TYPE {name}.u (b int)")
    db.cql(f"CREATE TABLE {name}.t (k int PRIMARY KEY)")
    assert rows(db, f"SELECT * FROM {name}.t") == []


def test_an_empty_keyspace_is_a_schema(db):
    run(db, f"CREATE KEYSPACE shop WITH {ONE}; CREATE TYPE shop.u (a int)")
    listed = db.sql("SELECT nspname FROM pg_namespace WHERE nspname IN ('main', 'shop')")
    assert sorted(listed.fetchall()) == [("main",), ("shop",)]
    with pytest.raises(QueryError, match="the CQL type u depends on it"):
        db.sql("DROP SCHEMA shop")
    db.cql("DROP TYPE shop.u")
    db.sql("DROP SCHEMA shop")
    assert keyspaces(db) == {"main"}


@pytest.mark.parametrize(
    "statement",
    ["CREATE TABLE IF NOT EXISTS c (k int PRIMARY KEY)", "DROP TABLE IF EXISTS c", "TRUNCATE c"],
)
def test_another_models_container_is_left_alone(db, statement):
    db.collection("c").insert_one({})
    with pytest.raises(InvalidArgument, match="collection"):
        db.cql(statement)
    assert db.collection("c").count_documents({}) == 1


def test_a_view_outlasts_the_table_that_it_reads(db):
    db.cql("CREATE TABLE t (k int PRIMARY KEY)")
    db.sql("CREATE VIEW v AS SELECT k FROM t")
    db.cql("DROP TABLE t")
    with pytest.raises(facetdb.Error, match=r"\bt\b"):
        db.sql("SELECT * FROM v")
    assert db.sql("SELECT relname FROM pg_class WHERE relname = 'v'").fetchall() == [("v",)]
    run(db, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (4)")
    assert db.sql("SELECT * FROM v").fetchall() == [(4,)]


def test_a_column_that_returns_has_lost_its_values(db):
    run(
        db,
        """CREATE TABLE t (k int PRIMARY KEY, a ascii, b int, s set<int>);
        INSERT INTO t (k, a, b, s) VALUES (1, 'old', 2, {3});
        ALTER TABLE t DROP (a, s); ALTER TABLE t ADD (a text, s set<int>);
        ALTER TABLE t RENAME k TO id; UPDATE t SET s = s + {4} WHERE id = 1""",
    )
    assert rows(db, "SELECT id, a, b, s FROM t") == [(1, None, 2, {4})]


def test_a_changed_type_reaches_keys_indexes_and_other_types(db):
    run(
        db,
        """CREATE TYPE inner (a int); CREATE TYPE outer (all list<frozen<inner>>);
        CREATE TABLE t (k int, c frozen<inner>, v frozen<outer>, PRIMARY KEY (k, c));
        CREATE INDEX ON t (v); INSERT INTO t (k, c, v) VALUES (1, {a: 1}, {all: [{a: 2}]});
        ALTER TYPE inner ADD b text; ALTER TYPE inner RENAME a TO z;
        INSERT INTO t (k, c, v) VALUES (1, {z: 1, b: 'x'}, {all: [{b: 'y'}]})""",
    )
    assert rows(db, "SELECT c.z, c.b FROM t WHERE v = {all: [{z: 2}]}") == [(1, None)]
    found = rows(db, "SELECT toJson(v) FROM t WHERE k = 1 AND c = {z: 1, b: 'x'}")
    assert found == [('{"all": [{"z": null, "b": "y"}]}',)]


def test_a_type_cannot_outgrow_the_limit_through_one_within_it(db):
    db.cql("CREATE TYPE t0 (a int)")
    for level in range(1, 11):
        db.cql(f"CREATE TYPE t{level} (a frozen<t{level - 1}>, b frozen<t{level - 1}>)")
    with pytest.raises(Invalid, match="parts"):
        db.cql("ALTER TYPE t0 ADD b tuple<int, int, int>")
    with pytest.raises(Invalid, match="20,000"):
        db.cql(f"CREATE TABLE t (k int PRIMARY KEY, {', '.join(f'{c} t10' for c in 'abcdefg')})")


def test_dropped_columns_count_towards_the_limit(db, monkeypatch):
    monkeypatch.setattr(creating, "MAX_COLUMNS", 2)
    run(db, "CREATE TABLE t (k int PRIMARY KEY, a int); ALTER TABLE t DROP a")
    with pytest.raises(Invalid, match="2 columns"):
        db.cql("ALTER TABLE t ADD b int")
    with pytest.raises(Invalid, match="2 columns"):
        db.cql("CREATE TABLE wide (k int PRIMARY KEY, a int, b int)")


def test_definitions_are_undone_with_their_transaction(db):
    def define(tx):
        run(tx, f"CREATE KEYSPACE k WITH {ONE}; CREATE TABLE k.t (k int PRIMARY KEY)")
        assert "k" in keyspaces(tx)
        raise KeyError

    with pytest.raises(KeyError):
        db.run(define)
    with pytest.raises(NotFound):
        db.cql("DESCRIBE KEYSPACE k")


@pytest.mark.parametrize(
    "statement",
    [
        f"CREATE KEYSPACE IF NOT EXISTS k WITH {ONE}",
        "ALTER KEYSPACE IF EXISTS k WITH durable_writes = true",
        "DROP KEYSPACE main",
        "CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)",
        "ALTER TABLE t ADD IF NOT EXISTS a int",
        "DROP TABLE IF EXISTS none",
        "CREATE TYPE IF NOT EXISTS flat (a int)",
        "ALTER TYPE flat ADD z int",
        "DROP TYPE outer",
        "CREATE INDEX ON t (s)",
        "DROP INDEX t_x_idx",
    ],
)
def test_defining_needs_the_privilege(settled, statement):
    with pytest.raises(AccessDenied, match="needs ALL"):
        user(settled, "SELECT, DELETE ON ALL SCHEMAS").cql(statement)


def test_truncating_needs_only_the_privilege_to_delete(db):
    run(db, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (1)")
    with pytest.raises(AccessDenied, match="DELETE"):
        user(db, "SELECT, INSERT, UPDATE ON t").cql("TRUNCATE t")
    user(db, "DELETE ON t").cql("TRUNCATE t")
    assert rows(db, "SELECT * FROM t") == []


def test_columns_are_in_cassandras_order_beyond_ascii(db):
    db.cql('CREATE TABLE t (k int PRIMARY KEY, "aé" int, ab int, "é" int, "aè" set<int>, z int)')
    assert list(db.cql("SELECT * FROM t").columns) == ["k", "é", "aè", "ab", "aé", "z"]
