"""Moving in from real servers, and out to them through their own tools.

A source and its copy are read through the same stock driver. Where the server has read-only users,
the copy is made as one.
"""

import os
import shlex
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import neo4j
import peers
import psycopg
import pymongo
import pytest
import redis
from cassandra.cluster import Cluster

import facetdb
from tests import rings, servers
from tests.moving import samples
from tests.moving.samples import counts, subjects


@pytest.fixture
def db(tmp_path):
    with facetdb.open(tmp_path / "copy.facet") as database:
        yield database
        assert database.check() == []


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()


def assert_refused(db, url):
    with pytest.raises(facetdb.AccessDenied) as raised:
        db.copy_from(url)
    assert "s3cret" not in str(raised.value)


def test_redis_in_and_out(db, real_redis, tmp_path):
    theirs = redis.from_url(real_redis.url)
    samples.fill_keys(theirs)
    for number in (2, 15):
        redis.from_url(f"{real_redis.url}/{number}").set("other", number)
    theirs.execute_command("ACL SETUSER reader on >s3cret ~* +@read +info +select")
    expected, url = samples.seen_keys(theirs), real_redis.url.replace("//", "//reader:{}@")
    assert_refused(db, url.format("wrong-s3cret"))
    report = db.copy_from(url.format("s3cret"))
    assert list(counts(report).values()) == [462, 1, 1]
    assert (report.changed, "the users, if any" in subjects(report.not_carried)) == ([], True)
    assert samples.seen_keys(redis.from_url(db.serve().redis_url)) == expected

    theirs.flushall()
    file = tmp_path / "keys.resp"
    assert db.export_file("kv", file).records == 464
    assert "errors: 0" in run("redis-cli", "-p", real_redis.port, "--pipe", input=file.read_bytes())
    assert samples.seen_keys(theirs) == expected
    assert redis.from_url(f"{real_redis.url}/15").get("other") == b"15"


def test_redis_over_tls(db, tmp_path):
    files, [port] = servers.certify(tmp_path, "127.0.0.1"), rings.free_ports(1)
    options = "--tls-port", port, "--tls-cert-file", files.cert, "--tls-key-file", files.key
    with servers.redis_server(tmp_path, *options, "--tls-auth-clients", "no") as running:
        redis.from_url(running.url).set("k", "v")
        with pytest.raises(facetdb.StorageError, match="certificate"):
            db.copy_from(f"rediss://127.0.0.1:{port}")
        db.copy_from(f"rediss://127.0.0.1:{port}?ssl_ca_certs={files.ca}")
    assert db.keys.get("k") == b"v"


def test_mongodb_in_from_a_server_and_a_dump_and_out(db, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{peers.mongo_programs()}")
    with servers.mongod(tmp_path / "data", "--auth") as running:
        url = running.mongo_url.replace("//", "//{}@") + "/"
        root, opening = url.format("root:x"), pymongo.MongoClient(running.mongo_url)
        opening.admin.command("createUser", "root", pwd="x", roles=["root"])
        theirs = pymongo.MongoClient(root)
        theirs.admin.command("createUser", "reader", pwd="s3cret", roles=["readAnyDatabase"])
        samples.fill_documents(theirs.shop)
        expected = samples.seen_documents(theirs.shop)
        series = theirs.special.create_collection("series", timeseries={"timeField": "at"})
        series.insert_many({"at": datetime(2024, 1, day), "v": day} for day in (1, 2))

        assert_refused(db, url.format("reader:wrong-s3cret"))
        report = db.copy_from(url.format("reader:s3cret"))
        assert (counts(report)["special.series"], report.changed) == (2, [])
        assert "the option timeseries of special.series" in subjects(report.not_carried)
        assert "admin.system.users" in subjects(report.not_carried)
        assert samples.seen_documents(pymongo.MongoClient(db.serve().mongo_url).shop) == expected

        run("mongodump", "--uri", root, "--gzip", "--out", tmp_path / "dump")
        with facetdb.open(":memory:") as other:
            dumped = other.copy_from(tmp_path / "dump")
            assert subjects(dumped.left_behind) == {"the time series special.series"}
            left = subjects(dumped.not_carried)
            assert left == {"admin.system.users", "the time series special.series"}
            ours = pymongo.MongoClient(other.serve().mongo_url)
            assert samples.seen_documents(ours.shop) == expected

        theirs.drop_database("shop")
        (folder := tmp_path / "out" / "shop").mkdir(parents=True)
        del expected["small"]
        for name in expected:
            db.export_file(f"shop.{name}", folder / f"{quote(name, safe='')}.bson")
        order = "--maintainInsertionOrder", "--bypassDocumentValidation"
        run("mongorestore", "--uri", root, *order, folder.parent)
        assert samples.seen_documents(theirs.shop) == expected


SHOP = r"""
CREATE SCHEMA "Sales ""dept";
CREATE TYPE mood AS ENUM ('sad', 'it''s fine');
CREATE DOMAIN positive AS numeric(6,2) CHECK (VALUE > 0);
CREATE TABLE kinds (
    id serial PRIMARY KEY, a smallint, b bigint, c real, d double precision, e numeric(12,3),
    f numeric, g varchar(9), h char(3), i text, j bytea, k boolean, l date, m time, n timetz,
    o timestamp(3), p timestamptz, q interval, r uuid, s json, t jsonb, u int[], v text[]);
INSERT INTO kinds VALUES (DEFAULT, -32768, 9223372036854775807, 0.1, 0.1::float8 + 0.2, 1.5,
    1.2300, '', 'a', E'=1\t"x"\n\\N é', '\x00ff', true, '0001-01-01', '01:02:03.000004',
    '01:02:03+05:30', '2024-01-02 03:04:05.678', '2024-01-02 03:04:05+02', '-1 year 2 days -3 sec',
    gen_random_uuid(), '{"b": 1,  "a": 1.10}', '{"b": [1e2], "a": null}', '{1,NULL}',
    '{"a,b","",NULL,"NULL"}');
INSERT INTO kinds (c, d) VALUES ('NaN', '-Infinity');
INSERT INTO kinds (a) SELECT n FROM generate_series(1, 1500) n;
CREATE TABLE "Sales ""dept"."Lines; --" (
    id int GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5) PRIMARY KEY,
    kind int REFERENCES kinds ON DELETE CASCADE DEFERRABLE, code text UNIQUE NOT NULL DEFAULT 'x',
    n int CHECK (n BETWEEN 1 AND 9), size varchar(1) CHECK (size IN ('S', 'L')),
    at timestamptz DEFAULT now());
INSERT INTO "Sales ""dept"."Lines; --" (kind, code, n) VALUES (1, 'a', 1), (2, 'b', 2);
CREATE UNIQUE INDEX folded ON "Sales ""dept"."Lines; --" (lower(code)) WHERE n > 0;
CREATE INDEX by_a ON kinds (a DESC, b);
CREATE INDEX words ON kinds USING gin (t);
COMMENT ON TABLE kinds IS 'it''s all';
CREATE TABLE odd (
    until date, amount numeric, grid int[], shifted int[], place point, feel mood DEFAULT 'sad',
    price positive, wide numeric(50,1), twice int GENERATED ALWAYS AS (2) STORED);
INSERT INTO odd VALUES ('infinity', 'NaN', '{{1},{2}}', '[0:0]={1}', '(1,2)', 'it''s fine', 1, 1);
CREATE TABLE parts (n int PRIMARY KEY) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (9);
INSERT INTO parts VALUES (1), (2);
CREATE TABLE guarded (n int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE SEQUENCE tickets INCREMENT -2 MAXVALUE 100; SELECT nextval('tickets');
CREATE VIEW z_small AS SELECT id, a FROM kinds WHERE a BETWEEN 1 AND 3;
CREATE VIEW a_total AS SELECT sum(z.a) AS total FROM z_small z LEFT JOIN parts p ON p.n = z.a;
CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER noted BEFORE UPDATE ON kinds FOR EACH ROW EXECUTE FUNCTION noted();
CREATE VIEW searched AS SELECT to_tsvector(i) FROM kinds;
"""
LINES = '"Sales ""dept"."Lines; --"'


def test_postgresql_in_and_out(db, postgres, tmp_path):
    postgres.sql("CREATE DATABASE moving")
    postgres.sql("CREATE USER reader PASSWORD 's3cret' IN ROLE pg_read_all_data")
    owner = postgres.url.removesuffix("postgres") + "moving"
    theirs = psycopg.connect(owner, autocommit=True)
    theirs.execute(f"SET TimeZone = 'UTC'; {SHOP}")
    url = f"postgresql://reader:{{}}@127.0.0.1:{postgres.port}/moving"
    assert_refused(db, url.format("wrong-s3cret"))
    report = db.copy_from(url.format("s3cret"))
    assert counts(report) == {'Sales "dept.Lines; --': 2, "kinds": 1502, "odd": 1, "parts": 2}
    changed = "until", "amount", "grid", "shifted", "place", "feel", "price", "wide", "twice"
    assert subjects(report.changed) == {"parts", *(f"odd.{name}" for name in changed)}
    assert {each for each in subjects(report.not_carried) if "the roles" not in each} == {
        "the table guarded",
        "the row security of guarded",
        "the index words of kinds",
        "the view searched",
        "the function noted()",
        "the trigger noted of kinds",
        "the constraint positive_check of positive",
    }, report.not_carried
    assert subjects(report.left_behind) == {"the table guarded"}

    ours = psycopg.connect(db.serve().postgres_url, autocommit=True)
    for query in [
        "SELECT * FROM kinds ORDER BY id",
        f"SELECT * FROM {LINES} ORDER BY id",
        "SELECT total::int FROM a_total",
        "SELECT nextval('tickets'), obj_description('kinds'::regclass, 'pg_class')",
        "SELECT until::text, amount::text, grid::text, shifted::text, place::text, feel FROM odd",
        "INSERT INTO kinds (a) VALUES (0) RETURNING id",
        f"INSERT INTO {LINES} (kind) VALUES (1) RETURNING id, code",
        "INSERT INTO odd (price) VALUES (1) RETURNING feel, price",
    ]:
        one, other = (link.execute(query) for link in (theirs, ours))
        for expected, found in zip(one.fetchall(), other.fetchall(), strict=True):
            assert list(map(repr, found)) == list(map(repr, expected))
    for values in "99999, 'c', 1, 'S'", "1, 'A', 1, 'S'", "1, 'c', 0, 'S'", "1, 'c', 1, 'M'":
        with pytest.raises(psycopg.IntegrityError):
            ours.execute(f"INSERT INTO {LINES} (kind, code, n, size) VALUES ({values})")

    db.export_file("kinds", file := tmp_path / "kinds.csv", format="psql")
    theirs.execute("CREATE TABLE back (LIKE kinds)")
    run("psql", owner, "-c", rf"\copy back FROM '{file}' CSV HEADER")
    one, other = (
        theirs.execute(f"SELECT t::text FROM {t} t ORDER BY id") for t in ("kinds", "back")
    )
    assert other.fetchall() == one.fetchall()
    db.sql("DROP TABLE kinds CASCADE; CREATE SEQUENCE kinds_id_seq")


def test_what_a_postgresql_user_may_not_read_is_listed(db, postgres):
    postgres.sql("""
        CREATE SCHEMA narrow; CREATE TABLE narrow.shown (id serial);
        CREATE TABLE narrow.shut (n int);
        INSERT INTO narrow.shown VALUES (41); CREATE USER guest PASSWORD 'x';
        GRANT USAGE ON SCHEMA narrow TO guest; GRANT SELECT ON narrow.shown TO guest""")
    report = db.copy_from(f"postgresql://guest:x@127.0.0.1:{postgres.port}/postgres?schema=narrow")
    assert {"the table narrow.shut", "the grants on narrow.shown"} <= subjects(report.not_carried)
    assert subjects(report.changed) == {"the sequence narrow.shown_id_seq"}
    assert db.sql("INSERT INTO narrow.shown DEFAULT VALUES RETURNING id").fetchone() == (42,)


def test_a_postgresql_table_cannot_be_emptied_under_the_snapshot(db, postgres):
    postgres.sql("CREATE SCHEMA busy; CREATE TABLE busy.a AS SELECT 1 n")
    postgres.sql("CREATE TABLE busy.b AS SELECT 1 n")
    tried = []

    def rewrite(*_):
        with psycopg.connect(postgres.url) as other, pytest.raises(psycopg.errors.LockNotAvailable):
            other.execute("SET lock_timeout = 100; ALTER TABLE busy.b ALTER n TYPE bigint")
        tried.append(True)

    report = db.copy_from(f"{postgres.url}?schema=busy", progress=rewrite)
    assert (counts(report), len(tried)) == ({"busy.a": 1, "busy.b": 1}, 2)


def test_postgresql_rules_that_change_their_meaning_are_listed(db, postgres):
    postgres.sql("""
        CREATE SCHEMA s; CREATE TYPE s.level AS ENUM ('low', 'high');
        CREATE TABLE s.up (e s.level CHECK (e IS NOT NULL)); CREATE TABLE s.base (n int);
        CREATE TABLE s.codes (padded char(3)[]);
        CREATE TABLE s.heir () INHERITS (s.base); CREATE TABLE s.p (n int) PARTITION BY LIST (n);
        CREATE TABLE s.p1 PARTITION OF s.p (CONSTRAINT own CHECK (n > 0)) DEFAULT;
        CREATE VIEW s.top AS SELECT max(e) FROM s.up; CREATE VIEW s.plain AS SELECT n FROM s.p;
        CREATE VIEW s.total AS SELECT count(*) FROM s.base""")
    report = db.copy_from(f"{postgres.url}?schema=s")
    views = {"the view s.top", "the view s.total"}
    assert subjects(report.changed) == {"s.up.e", "s.codes.padded", "s.heir", "s.p", *views}
    left = {each for each in subjects(report.not_carried) if "constraint" in each}
    assert (left, report.left_behind) == ({"the constraint own of s.p1"}, [])


def test_a_facetdb_database_on_postgresql_is_told_from_an_ordinary_one(postgres, tmp_path):
    own, plain = postgres.new_url(), postgres.new_url()
    with facetdb.open(own) as db:
        db.keys.set("k", "v")
    schema = plain.rpartition("=")[2]
    postgres.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.kv AS SELECT 1 AS k")
    for source in own, plain:
        run(sys.executable, "-m", "facetdb", "copy", source, tmp_path / "both.facet")
    with facetdb.open(tmp_path / "both.facet") as db:
        assert (db.keys.get("k"), db.sql(f"FROM {schema}.kv").fetchall()) == (b"v", [(1,)])


@pytest.mark.xdist_group("cassandra")
def test_cassandra_in_and_out(db, cassandra_port, tmp_path):
    with Cluster(["127.0.0.1"], cassandra_port, protocol_version=5) as cluster:
        theirs = cluster.connect()
        theirs.execute("DROP KEYSPACE IF EXISTS moving", timeout=120)
        samples.fill_rows(theirs, "moving")
        whole = samples.seen_rows(theirs, "moving")
        theirs.execute(samples.ONE_ELEMENT.format(ks="moving"))
        theirs.execute("CREATE TABLE moving.near (k int PRIMARY KEY, v vector<float, 2>)")
        theirs.execute("INSERT INTO moving.members (club, who) VALUES (3, blobAsInt(0x))")
        report = db.copy_from(f"cassandra://127.0.0.1:{cassandra_port}/moving")
        left = {each for each in subjects(report.not_carried) if "keyspace" not in each}
        assert left == {"the table moving.near", "1 of the rows of moving.members"}
        theirs.execute("DELETE FROM moving.members WHERE club = 3")
        theirs.execute("DROP TABLE moving.near", timeout=120)
        schema = samples.described(theirs, "moving")
        with Cluster(["127.0.0.1"], db.serve().ports["cql"], protocol_version=4) as served:
            ours = served.connect()
            assert samples.seen_rows(ours, "moving") == samples.seen_rows(theirs, "moving")
            assert samples.described(ours, "moving") == schema

        # A script gives a collection one stamp.
        db.cql("DELETE tags['c'] FROM moving.visits WHERE who = 'ana' AND at = 1")
        theirs.execute("DROP KEYSPACE moving", timeout=120)
        script = tmp_path / "all.cql"
        for name in counts(report):
            db.export_file(name, tmp_path / "one.cql")
            with script.open("ab") as file:
                file.write((tmp_path / "one.cql").read_bytes())
        cqlsh = Path(sys.executable).with_name("cqlsh"), "127.0.0.1", cassandra_port
        run(*cqlsh, "--request-timeout=120", "-f", script, env=os.environ | {"HOME": str(tmp_path)})
        assert samples.seen_rows(theirs, "moving") == whole
        assert samples.described(theirs, "moving") == schema
        theirs.execute("DROP KEYSPACE moving", timeout=120)


def test_neo4j_out_and_in(db, tmp_path):
    with facetdb.open(":memory:") as first:
        driver = neo4j.GraphDatabase.driver(first.serve().bolt_url)
        samples.fill_graph(driver)
        first.graph.add_node("Mixed", {"n": -3, "big": "text", "raw": b"\0\xff"})
        first.graph.add_node("Mixed", {"n": -4, "words": ["a;b", ""], "real": float("-inf")})
        expected = samples.seen_graph(driver)
        first.graph.add_node("Exact", {"price": Decimal("1.50"), "none": []})
        how, as_text, _ = first.export_file("graph", tmp_path / "graph.csv", format="neo4j").notes
    assert as_text.endswith("of none, price")
    peers.neo4j_admin(
        tmp_path, *shlex.split(how.partition("neo4j-admin")[2]), "--max-off-heap-memory=64m"
    )

    with peers.neo4j_server(tmp_path) as port:
        login = "neo4j", peers.NEO4J_PASSWORD
        theirs = neo4j.GraphDatabase.driver(f"bolt://127.0.0.1:{port}", auth=login)
        found = theirs.execute_query(
            "MATCH (n:Exact) WITH n, n.price AS price DELETE n RETURN price"
        )
        assert found.records[0][0] == "1.50"
        for imported, exported in zip(samples.seen_graph(theirs)[:2], expected, strict=False):
            for one, other in zip(imported, exported, strict=True):
                assert one[:-1] == other[:-1]
                assert one[-1] == other[-1]

        for text in [*samples.GRAPH_SCHEMA, "CREATE TEXT INDEX words FOR (p:Person) ON (p.name)"]:
            theirs.execute_query(text)
        assert_refused(db, f"bolt://neo4j:wrong-s3cret@127.0.0.1:{port}")
        report = db.copy_from(f"bolt://neo4j:{quote(login[1], safe='')}@127.0.0.1:{port}/neo4j")
        assert counts(report) == {"graph (nodes)": 1204, "graph (edges)": 1200}
        assert subjects(report.not_carried) == {"the index words", "the user neo4j"}
        ours = neo4j.GraphDatabase.driver(db.serve().bolt_url)
        assert samples.seen_graph(ours) == samples.seen_graph(theirs)
