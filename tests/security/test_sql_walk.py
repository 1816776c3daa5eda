"""Every kind of SQL statement, and every function that reaches the database, without any grant.

Each sample is run about things that exist, whose names begin with `here`, and again about things
that do not, and must fare alike.
"""

import re

import psycopg
import pytest

from facetdb.errors import Error
from facetdb.sql import ddl, running, session, syntax, system
from facetdb.sql.ddl import altering
from facetdb.sql.syntax import definitions
from facetdb.sql.system.routines import HOSTED

KINDS = {"TABLE": "here", "VIEW": "here_view", "SEQUENCE": "here_seq"}
ACTIONS = [
    *("ADD m INT", "DROP n", "RENAME n TO m", "ADD UNIQUE (n)", "DROP CONSTRAINT here_pkey"),
    *("RENAME CONSTRAINT here_pkey TO k", "ALTER n TYPE TEXT", "ALTER n SET DEFAULT 1"),
    *("ALTER n SET NOT NULL", "ALTER n ADD GENERATED ALWAYS AS IDENTITY"),
    *("ALTER id DROP IDENTITY", "ALTER id RESTART"),
]
REFUSED = [
    *("SELECT * FROM here WHERE id = 1", "FROM here_view", "TABLE here_docs", "(FROM here_ns.t)"),
    *("VALUES ((SELECT n FROM here))", "WITH a AS (FROM here) FROM a", "SUMMARIZE here"),
    *("PIVOT here ON n", "UNPIVOT here ON n", "DESCRIBE here", "DESC SELECT * FROM here"),
    *("FROM kv.strings", "FROM graph.here", "FROM admin.audit", "FROM admin.users"),
    *("FROM cypher('MATCH (n:here) RETURN n.n')", "FROM query_table('here')", "FROM 'here.csv'"),
    *("INSERT INTO here (n) VALUES (1)", "INSERT INTO here_docs (n) SELECT 1"),
    *("UPDATE here SET n = 1 WHERE id = 1", "DELETE FROM here", "DELETE FROM here_docs"),
    *("WITH a AS (SELECT 1) DELETE FROM here", "COPY here FROM STDIN", "COPY here TO STDOUT"),
    *("EXPLAIN FROM here", "EXPLAIN DELETE FROM here", "EXPLAIN INSERT INTO here VALUES (1)"),
    *("PREPARE p AS SELECT n FROM here", "PREPARE p AS INSERT INTO here (n) VALUES ($1)"),
    "PREPARE p AS DELETE FROM here; EXECUTE p",
    "DECLARE c CURSOR WITH HOLD FOR FROM here",
    *("VACUUM here", "ANALYZE here", "ANALYSE here", "TRUNCATE here"),
    *("CREATE TABLE here (n INT)", "CREATE TABLE IF NOT EXISTS here AS SELECT 1 AS n"),
    *("CREATE OR REPLACE VIEW here_view AS SELECT 1 AS n", "CREATE INDEX ON here (n)"),
    *("CREATE SCHEMA IF NOT EXISTS here_ns", "CREATE SEQUENCE IF NOT EXISTS here_seq"),
    *(f"DROP {kind} IF EXISTS {name}" for kind, name in KINDS.items()),
    *("DROP SCHEMA IF EXISTS here_ns", "DROP SCHEMA here_ns CASCADE"),
    *(f"ALTER {kind} IF EXISTS {name} RENAME TO x" for kind, name in KINDS.items()),
    *(f"ALTER TABLE here {action}" for action in ACTIONS),
    *("ALTER SEQUENCE here_seq RESTART", "COMMENT ON TABLE here IS 'x'"),
    *("CREATE USER here_user", "CREATE ROLE here_role", "ALTER USER here_user PASSWORD 'x'"),
    *("ALTER USER ana SUPERUSER", "DROP USER IF EXISTS here_user", "DROP ROLE here_role"),
    *("GRANT here_role TO ana", "GRANT SELECT ON here TO ana", "GRANT LABEL 'x' TO ana"),
    *("REVOKE here_role FROM here_user", "LABEL here.n AS NULL", "LABEL KEYS 'a*' AS 'x'"),
    *("LABEL here BY NULL", "AUDIT SELECT ON here", "NOAUDIT ALL ON here"),
]
UNKNOWN = [
    *("DROP INDEX here_idx", "ALTER INDEX here_idx RENAME TO x"),
    "SET CONSTRAINTS here_fkey DEFERRED",
]
"""These name a part of some table. They search only those that the user has a grant on."""
FREE = [
    *("SELECT 1", "SHOW TABLES", "SHOW ALL", "SET search_path TO here_ns; RESET ALL", "VACUUM"),
    "BEGIN; SAVEPOINT s; ROLLBACK TO s; RELEASE s; SET CONSTRAINTS ALL DEFERRED; COMMIT",
    *("START TRANSACTION; END", "BEGIN; ABORT", "DISCARD ALL", "UNLISTEN *"),
    "PREPARE q AS SELECT 1; EXECUTE q; DEALLOCATE q",
    "DECLARE d CURSOR WITH HOLD FOR SELECT 1; MOVE d; FETCH d; CLOSE d",
]
"""They concern only the session."""

CALLS = [
    *("to_regclass('here')", "facetdb_regclass('here')", "facetdb_regclass_name({table})"),
    *("to_regtype('here')", "facetdb_regtype('here')", "facetdb_regtype_name({table})"),
    *("to_regnamespace('here_ns')", "facetdb_regnamespace('here_ns')", "facetdb_schema('here_ns')"),
    *("facetdb_regnamespace_name({schema})", "to_regrole('here_role')", "pg_get_userbyid({role})"),
    *("facetdb_regrole('here_user')", "facetdb_regrole_name({role})"),
    *("pg_table_is_visible({table})", "pg_get_expr('(1)', {table}, true)"),
    *("pg_get_constraintdef({rule})", "pg_get_indexdef('here_idx')", "pg_get_viewdef('here_view')"),
    *("obj_description({table})", "col_description({table}, 2)"),
    *("has_table_privilege('here', 'select')", "has_table_privilege({table}, 'select')"),
    "has_table_privilege('here_user', 'here', 'select')",
    *("has_any_column_privilege('here', 'select')", "has_column_privilege('here', 'n', 'select')"),
    *("has_sequence_privilege('here_seq', 'usage')", "has_schema_privilege('here_ns', 'usage')"),
    *("has_database_privilege('here_user', 'x', 'connect')", "pg_has_role('here_role', 'member')"),
    *("nextval('here_seq')", "currval('here_seq')", "lastval()", "setval('here_seq', 5)"),
    *("pg_get_serial_sequence('here', 'id')", "set_config('search_path', 'here_ns', true) > ''"),
]
OIDS = {
    "table": "'here'::regclass::bigint",
    "schema": "'here_ns'::regnamespace::bigint",
    "role": "'here_role'::regrole::bigint",
    "rule": "oid FROM pg_constraint WHERE conname = 'here_fkey'",
}


@pytest.fixture(scope="module")
def owner(new_db):
    with new_db() as db:
        db.collection("here_docs").insert_one({"n": 1})
        db.cypher("CREATE (:here {n: 1})")
        db.sql("""
            CREATE TABLE here (
                id INT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
                n INT CONSTRAINT here_fkey REFERENCES here DEFERRABLE);
            INSERT INTO here (n) VALUES (1); CREATE INDEX here_idx ON here (n);
            COMMENT ON TABLE here IS 'remark'; COMMENT ON COLUMN here.n IS 'remark';
            CREATE VIEW here_view AS FROM here; CREATE SEQUENCE here_seq;
            CREATE TABLE here_ns.t (n INT); CREATE ROLE here_role; CREATE USER here_user;
            CREATE USER ana PASSWORD 'pw'
        """)
        yield db


@pytest.fixture(scope="module")
def connection(owner):
    login = {"user": "ana", "password": "pw", "autocommit": True}
    with owner.serve() as server, psycopg.connect(server.postgres_url, **login) as opened:
        yield opened


def outcome(connection, text):
    try:
        cursor = connection.execute(text)
    except psycopg.Error as error:
        connection.execute("DEALLOCATE ALL")
        return error.sqlstate, re.sub("here|gone", "", str(error))
    return None, re.sub("here|gone", "", repr(cursor.description and cursor.fetchall()))


def test_every_kind_of_statement_has_a_sample():
    texts = [each.strip() for text in REFUSED + UNKNOWN + FREE for each in text.split(";")]
    statements = [syntax.parse(text).statements[0] for text in texts]
    assert {re.match(r"\w+|\(", text)[0] for text in texts} == set(syntax._PARSERS)
    assert set(map(type, statements)) == {*running._RUNNERS, *ddl._RUNNERS, *session._CONTROLS}
    alters = [each for each in statements if isinstance(each, definitions.Alter)]
    assert {each.actions[0].kind for each in alters} >= set(altering._ACTIONS)


def test_no_statement_works_without_its_grant(owner, connection):
    recorded = "SELECT sum(times) FROM admin.audit WHERE event = 'refusal'"
    [before] = owner.sql(recorded).fetchone()
    for texts, states in ((REFUSED, ["42501"]), (UNKNOWN, ["42704", "42P01"]), (FREE, [None])):
        for text in texts:
            found = outcome(connection, text)
            assert found[0] in states, (text, found)
            assert outcome(connection, text.replace("here", "gone")) == found, text
    assert owner.sql(recorded).fetchone() == ((before or 0) + 2 * len(REFUSED),)
    assert outcome(connection, "SHOW TABLES") == (None, "[]")


def test_no_statement_works_for_a_user_who_has_been_dropped(owner):
    owner.sql("CREATE USER left SUPERUSER")
    left = owner.as_user("left")
    owner.sql("DROP USER left")
    for text in REFUSED + UNKNOWN + FREE:
        if not re.match("BEGIN|START|SET s|DISCARD|UNLISTEN|PREPARE|DECLARE|COPY", text):
            with pytest.raises(Error, match="has been dropped"):
                left.sql(text)


def test_no_function_tells_of_what_is_not_granted(owner, connection):
    system.load_functions()
    reaching = {name for name, function in HOSTED.items() if function.reads}
    assert {call.partition("(")[0] for call in CALLS} == reaching
    real = {name: owner.sql(f"SELECT {text}").fetchone()[0] for name, text in OIDS.items()}
    unused = dict.fromkeys(real, 999_999)
    for call in CALLS:
        about = {call.format(**real): real, call.replace("here", "gone").format(**unused): unused}
        found = {
            re.sub(
                "|".join(map(str, oids.values())), "", repr(outcome(connection, f"SELECT {text}"))
            )
            for text, oids in about.items()
        }
        assert len(found) == 1, (call, found)
    assert owner.sql("SELECT nextval('here_seq')").fetchone() == (1,)
