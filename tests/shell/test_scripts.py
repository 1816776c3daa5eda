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
        SET sparql.infer rdfs
        UPDATE t SET a = 1 WHERE EXISTS (SELECT 1 UNION ALL SELECT time FROM u)
        INSERT INTO t (a) SELECT type FROM u ON CONFLICT (a) DO UPDATE SET a = 1
        WITH a AS (SELECT 1) DELETE FROM t WHERE a = 1 AND NOT EXISTS (FROM a)
        CREATE VIEW v AS SELECT a, time FROM t UNION SELECT 1, 2
        ALTER TABLE t ALTER COLUMN a TYPE int, DROP COLUMN b, RENAME a TO c
        GRANT SELECT, UPDATE ON t TO ana
        EXPLAIN SELECT * FROM t SORT BY a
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
        WITH 1 AS x RETURN x UNION MATCH (a) RETURN a.b AS x
        MATCH (a) CREATE (b) SET a:B SET a += {c: 1} WITH a WHERE EXISTS { (a) } DETACH DELETE a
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
        WITH a:g DELETE { ?s ?p ?o } INSERT { ?s ?p 1 } WHERE { ?s ?p ?o }
        INSERT DATA {}; PREFIX a: <urn:a> DELETE DATA {} ; CLEAR ALL
        COPY DEFAULT TO <urn:g>
        MOVE a:b TO a:c""",
    "mongo": """
        db.a.find({b: /[;'/]/, c: "("})
        db["a b"].drop()
        show collections""",
}
REDIS = ["SET k v", "set user:1 a=b", 'SET k "a = b"', "COPY a b", "MOVE k 1", "DISCARD"]


def cut(text, language="auto"):
    return [(each.language, each.text, each.line) for each in statements(text, language)]


@pytest.mark.parametrize("language", TOLD)
def test_a_language_is_told_from_the_text(language):
    for text in map(str.strip, TOLD[language].strip().splitlines()):
        after = ("redis", "GET k", 3)
        assert cut(f"{text}\n;\nGET k") == [(language, text, 1), after]


@pytest.mark.parametrize("language", ["sql", "cql", "cypher", "sparql"])
def test_no_line_break_cuts_a_statement_in_two(language):
    for text in map(str.strip, TOLD[language].strip().splitlines()):
        for at in (at for at, each in enumerate(text.partition(" -- ")[0]) if each == " "):
            broken = f"{text[:at]}\n{text[at + 1 :]};"
            assert len(cut(broken)) == 1 or text[:at] in ("RESET", "DISCARD"), broken  # Redis's.


@pytest.mark.parametrize("end", ["", ";", " -- why"])
def test_one_statement_a_line_needs_no_semicolons(end):
    lines = [
        ("sql", f"BEGIN TRANSACTION{end}"),
        ("sql", f"DELETE FROM t{end}"),
        ("redis", "PING"),
        ("sparql", "INSERT DATA { <urn:a> <urn:b> 1 }"),
        ("sparql", "ASK { ?s ?p ?o }"),
        ("sql", f"UPDATE t SET a = 1{end}"),
        ("redis", "SET k v"),
        ("cypher", "CREATE (:A)"),
        ("cql", f"INSERT INTO c (a) VALUES (1) USING TTL 5{end}"),
        ("cypher", "MATCH (a) RETURN *"),
        ("cypher", "MATCH (b) RETURN b"),
        ("sql", f"SELECT * FROM t ORDER BY name{end}"),
        ("mongo", "db.a.find()"),
        ("sql", f"COMMIT{end}"),
    ]
    script = "\n".join(text if end != ";" else f"{text};" for _, text in lines)
    assert [each[::2] for each in cut(script)] == [(own, n) for n, (own, _) in enumerate(lines, 1)]


def test_a_line_that_may_go_on_is_not_run_alone():
    for text in ["DELETE FROM t\nWHER a = 1", "DELETE FROM t\n  PING", "SELECT $$\nGET k\n$$"]:
        assert len(cut(text)) == 1
    assert len(list(statements("DELETE FROM t\nROLLBACK", is_typed=True))) == 1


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
