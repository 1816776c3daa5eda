"""Where statements end, and which language each is taken for."""

import pytest

from facetdb.languages.scripts import statements
from facetdb.languages.secrets import has_secret

TOLD = {
    "sql": """
        SELECT 1
        SELECT ? AS a, $name
        SELECT (SELECT 1 AS x), '?a'
        SELECT * FROM t WHERE list<3 AND note = 'ALLOW FILTERING'
        SET timezone = 'UTC'
        SET my.own TO 1
        SET TIME ZONE 'UTC'
        SET timezone UTC
        SET LOCAL statement_timeout TO 5
        SET CONSTRAINTS ALL DEFERRED
        RESET ALL
        DISCARD ALL
        COPY t FROM STDIN
        COPY (SELECT 1) TO STDOUT
        WITH a AS (SELECT 1 AS match) SELECT * FROM a
        WITH a(x) AS MATERIALIZED (SELECT 1) SELECT x AS call FROM a
        INSERT INTO data VALUES (1)
        INSERT INTO t VALUES ('USING TTL 5') -- IF NOT EXISTS
        DELETE FROM a USING ttl WHERE a.x = ttl.x
        UPDATE t SET a = if(b = 1, 2, 3)
        CREATE TABLE graph (id int PRIMARY KEY, counter int, static text, CHECK (id < counter))
        CREATE TABLE t AS SELECT a AS counter, b static, c FROM u
        CREATE TABLE t (a int, CHECK (a > 0 AND list < a))
        CREATE INDEX i ON t (a)
        DROP TABLE IF EXISTS t
        DESCRIBE keyspace
        SHOW TABLES
        BEGIN READ ONLY
        nonsense""",
    "cql": """
        CREATE KEYSPACE k WITH replication = {}
        CREATE TABLE t (a int PRIMARY KEY, b set<text>)
        CREATE TABLE t (a int PRIMARY KEY, b counter)
        CREATE TABLE t (a int, b int, PRIMARY KEY ((a, b)))
        CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)) WITH CLUSTERING ORDER BY (b DESC)
        INSERT INTO t (a) VALUES (1) USING TTL 5
        INSERT INTO t (a) VALUES (1) IF NOT EXISTS
        INSERT INTO t JSON '{}'
        UPDATE t SET b = 1 WHERE a = 1 IF b = 2
        SELECT * FROM t WHERE b = 1 ALLOW FILTERING
        BEGIN BATCH INSERT INTO t (a) VALUES (1); DELETE FROM t WHERE a = 2; APPLY BATCH""",
    "cypher": """
        MATCH (a)--(b) RETURN a
        create (:A {b: 'it\\'s;'})
        CREATE p = (a)-[:B]->(c)
        WITH 1 AS x RETURN x
        EXPLAIN MATCH (n) RETURN n
        CREATE INDEX i IF NOT EXISTS FOR (n:A) ON (n.b)
        SHOW INDEXES""",
    "sparql": """
        SELECT ?s { ?s ?p ?o ; <http://a/#b;c> 1 }
        SELECT * WHERE { ?s ?p ?o FILTER (?o < 3) }
        SELECT (COUNT(*) AS ?n) { ?s ?p ?o }
        PREFIX a: <urn:a#> ASK { a:b a:c '''it's;''' }
        INSERT DATA { <urn:a> <urn:b> 1 }
        DELETE WHERE { ?s ?p ?o }
        DROP GRAPH <urn:g>
        COPY DEFAULT TO <urn:g>
        MOVE a:b TO a:c""",
    "mongo": """
        db.a.find({b: /[;'/]/, c: "("})
        db["a b"].drop()
        show collections""",
}
REDIS = ["SET k v", "set user:1 a=b", 'SET k "a = b"', "COPY a b", "MOVE k 1", "DISCARD", "GET k;"]


def cut(text, language="auto"):
    return [(each.language, each.text, each.line) for each in statements(text, language)]


@pytest.mark.parametrize("language", TOLD)
def test_a_language_is_told_from_the_text(language):
    for text in map(str.strip, TOLD[language].strip().splitlines()):
        after = ("redis", "GET k", 3)
        assert cut(f"{text}\n;\nGET k") == [(language, text, 1), after]


def test_a_redis_command_is_its_line():
    assert cut("\n".join(REDIS)) == [("redis", text, n) for n, text in enumerate(REDIS, start=1)]


def test_a_script_of_several_languages():
    script = r"""-- a comment; with a semicolon
        BEGIN
        UPDATE t
        SET a = $x$;$x$ /* /* ; */ ; */ || E'\';'; SELECT 2;
        db.a.find()
          // the first few
          .limit(5)
        # another
        \cql SELECT 3;
        \redis -- from here on
        SELECT 4
        ROLLBACK
          TO here;
        \auto
        \d t
        COMMIT"""
    assert [(language, text.split()[-1], line) for language, text, line in cut(script)] == [
        ("sql", "BEGIN", 2),
        ("sql", r"E'\';'", 3),
        ("sql", "2", 4),
        ("mongo", ".limit(5)", 5),
        ("cql", "3", 9),
        ("command", "on", 10),
        ("redis", "4", 11),
        ("sql", "here", 12),
        ("command", r"\auto", 14),
        ("command", "t", 15),
        ("sql", "COMMIT", 16),
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("SELECT 1", "SELECT ';", "SELECT 1 /* ;", "SELECT $$;", "SELECT 1 -- ;", "RETURN `;"),
        *("db.a.find({", "db.a.find().", "db.a.find().\n", "ASK { ?a ?b ?c ;", r"\cql SELECT 1"),
        "BEGIN BATCH DELETE FROM t WHERE a = 1;",
    ],
)
def test_an_unfinished_statement_waits_for_more(text):
    [only] = statements(text)
    assert not only.is_ended


def test_a_statement_that_may_hold_a_password_is_known():
    assert all(map(has_secret, ["create user a pasword 'x'", "AUTH x", "HELLO 3 AUTH a x"]))
    assert all(map(has_secret, ["db.createUser({pwd: 'x'})", "SELECT 'cassandra://a:x@host'"]))
    assert not any(map(has_secret, ["SELECT author FROM users", "ASK { <http://a:80/b> ?p ?o }"]))
