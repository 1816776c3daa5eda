"""Grants across SQL: names, views, sequences, what DDL reaches, and the system catalogs."""

import pytest

from facetdb.errors import AccessDenied, NotFound, QueryError, Unsupported, UsageError
from tests.security.test_tables import COLLIDES, refused, rows
from tests.security.users import audit, user


def test_the_search_path_passes_over_what_is_not_granted(db):
    db.sql("CREATE TABLE vault.t AS SELECT 'vault' AS a; CREATE TABLE t AS SELECT 'main' AS a")
    db.sql("CREATE TABLE app.other (n INT)")
    ana = user(db, "SELECT, INSERT ON t", "SELECT ON SCHEMA app")
    path = "SET_CONFIG('search_path', 'vault, app, main', true)"
    assert rows(db, f"SELECT {path}; FROM t") == [("vault",)]
    assert rows(ana, f"SELECT {path}; INSERT INTO t VALUES ('b'); FROM t") == [("main",), ("b",)]
    assert rows(ana, "SELECT count(*) FROM public.t") == [(2,)]
    assert rows(ana, "WITH secret AS (SELECT 1) FROM secret") == [(1,)]
    assert audit(db, "detail", where="event = 'refusal'") == []
    assert "main.u" in refused(ana, "FROM public.u")


def test_no_message_suggests_what_may_not_be_read(db):
    db.sql('CREATE TABLE salaries (n INT); CREATE TABLE "Vault".t (n INT)')
    ana = user(db, "ALL ON salary")
    assert refused(ana, "FROM salary", NotFound).endswith("named salary")
    assert "Vault" not in refused(ana, "CREATE TABLE vault.u (n INT)")


def test_a_view_runs_with_the_rights_of_its_caller(db):
    db.sql("""
        CREATE TABLE t (n INT, pin INT); INSERT INTO t VALUES (1, 11); LABEL t.pin AS 'x';
        CREATE VIEW v AS SELECT * FROM t
    """)
    assert rows(user(db, "SELECT ON v, t"), "FROM v") == [(1, None)]
    assert "on main.v" in refused(user(db, "SELECT ON t"), "FROM v")
    ana = user(db, "SELECT ON v")
    listed = "SELECT column_name FROM information_schema.columns WHERE table_name = 'v'"
    assert rows(ana, listed) == [("n",), ("pin",)]
    assert len(audit(db, "detail", where="event = 'refusal'")) == 1
    assert "on main.t" in refused(ana, "FROM v")


def test_a_default_draws_without_a_grant_and_nothing_else_does(db):
    db.sql("""
        CREATE SEQUENCE s;
        CREATE TABLE t (
            id SERIAL, code TEXT DEFAULT 'n' || lpad(nextval('s'::regclass)::text, 2, '0'))
    """)
    ana = user(db, "SELECT, INSERT, UPDATE ON t")
    assert rows(ana, "INSERT INTO t DEFAULT VALUES RETURNING *") == [(1, "n01")]
    assert rows(ana, "UPDATE t SET id = DEFAULT, code = DEFAULT RETURNING *") == [(2, "n02")]
    for call in ("nextval('s')", "nextval('t_id_seq')", "currval('s')", "setval('s', 9)"):
        refused(ana, f"INSERT INTO t DEFAULT VALUES; INSERT INTO t (id) VALUES ({call})")
    refused(ana, "INSERT INTO t DEFAULT VALUES; SELECT lastval()", UsageError)
    drawer = user(db, "SELECT, UPDATE ON s")
    drawn = "SELECT setval('s', 50); SELECT nextval('s'); SELECT currval('s'), lastval()"
    assert rows(drawer, drawn) == [(51, 51)]


def test_a_default_lends_only_the_sequence_that_its_author_could_use(db):
    db.sql("CREATE SEQUENCE s START 500; CREATE SEQUENCE own.s")
    ana = user(db, "ALL ON SCHEMA own")
    refused(ana, "CREATE TABLE own.t (n INT DEFAULT nextval('s'))")
    ana.sql(
        "SELECT set_config('search_path', 'own', true); CREATE TABLE t (n INT DEFAULT nextval('s'))"
    )
    assert rows(ana, "INSERT INTO own.t DEFAULT VALUES RETURNING n") == [(1,)]
    ana.sql("CREATE TABLE own.u (n INT DEFAULT nextval('' || 's'))")
    refused(ana, "INSERT INTO own.u DEFAULT VALUES")


@pytest.mark.parametrize(
    "declared",
    [
        "CHECK (a IN (FROM secret))",
        "CHECK (a <> pg_get_viewdef('v'))",
        "CHECK (nextval('s') > 0)",
        "CHECK (a::regclass > 0)",
        "DEFAULT (FROM secret)",
        "DEFAULT setval('s', 1)",
    ],
)
def test_an_expression_that_others_will_run_cannot_reach_the_database(db, declared):
    db.sql("CREATE TABLE secret (a TEXT); CREATE SEQUENCE s")
    refused(db, f"CREATE TABLE t (a TEXT {declared})", Unsupported)


def test_all_on_a_table_covers_its_own_sequences(db):
    ana = user(db, "ALL ON t")
    ana.sql("""
        CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY); ALTER TABLE t ADD n SERIAL;
        INSERT INTO t DEFAULT VALUES; TRUNCATE t RESTART IDENTITY;
        ALTER TABLE t ALTER id RESTART WITH 7, ALTER id TYPE BIGINT
    """)
    assert rows(ana, "INSERT INTO t DEFAULT VALUES RETURNING *") == [(7, 1)]
    emptier = user(db, "DELETE ON t")
    assert "needs ALL" in refused(emptier, "TRUNCATE t RESTART IDENTITY")
    emptier.sql("TRUNCATE t")
    ana.sql(
        "ALTER TABLE t ALTER id DROP IDENTITY; CREATE OR REPLACE TABLE t (k SERIAL); DROP TABLE t"
    )
    assert rows(db, "SELECT count(*) FROM pg_sequences") == [(0,)]


@pytest.fixture
def definer(db):
    """She may define all of `app`, on which things depend that she has no grant on."""
    db.sql("""
        CREATE TABLE secret.top (id INT PRIMARY KEY); CREATE SEQUENCE app.s;
        CREATE TABLE app.t (id INT PRIMARY KEY); CREATE TABLE app.u (n INT, m INT);
        CREATE TABLE app.low (up INT REFERENCES secret.top);
        CREATE TABLE secret.kid (
            up INT REFERENCES app.t DEFERRABLE, n INT DEFAULT nextval('app.s'));
        CREATE VIEW secret.v AS SELECT n FROM app.u
    """)
    return user(db, "ALL ON SCHEMA app")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"DROP {what}{how}"
            for what in ("TABLE app.t", "TABLE app.u")
            for how in ("", " CASCADE")
        ),
        "DROP SEQUENCE app.s",
        "DROP SEQUENCE app.s CASCADE",
        "DROP SCHEMA app CASCADE",
        "TRUNCATE app.t",
        "TRUNCATE app.t CASCADE",
        "CREATE OR REPLACE TABLE app.t (n INT)",
        "ALTER TABLE app.t DROP CONSTRAINT t_pkey CASCADE",
        "ALTER TABLE app.t ALTER id TYPE BIGINT",
        "ALTER TABLE app.low ALTER up TYPE INT USING 5",
        "ALTER TABLE app.u DROP n CASCADE",
    ],
)
def test_what_depends_is_neither_changed_nor_named(definer, text):
    message = refused(definer, text)
    assert COLLIDES in message
    assert "secret" not in message


def test_bookkeeping_needs_no_grant_at_the_other_end(db, definer):
    definer.sql("""
        ALTER TABLE app.t RENAME id TO k; ALTER TABLE app.t RENAME TO t2;
        ALTER TABLE app.u RENAME n TO o; ALTER TABLE app.u RENAME TO u2;
        ALTER SEQUENCE app.s RENAME TO s2; DROP TABLE app.low;
        INSERT INTO app.t2 VALUES (1); INSERT INTO app.u2 VALUES (2, 3)
    """)
    assert rows(db, "INSERT INTO secret.kid (up) VALUES (1) RETURNING n") == [(1,)]
    assert rows(db, "FROM secret.v") == [(2,)]
    assert "needs ALL" in refused(definer, "CREATE TABLE app.w (up INT REFERENCES secret.top)")
    refused(definer, "SET CONSTRAINTS kid_up_fkey DEFERRED", NotFound)
    db.sql("SET CONSTRAINTS kid_up_fkey DEFERRED")


def test_a_cascade_drops_only_what_its_user_may_define(db, definer):
    db.sql("GRANT SELECT ON SCHEMA secret TO public")
    assert "the view secret.v" in refused(definer, "DROP TABLE app.u", QueryError)
    assert "secret.v" in refused(definer, "DROP TABLE app.u CASCADE")
    db.sql("GRANT ALL ON secret.v TO public")
    definer.sql("DROP TABLE app.u CASCADE")
    assert rows(db, "SELECT count(*) FROM pg_views") == [(0,)]


def test_the_catalogs_list_only_what_may_be_read(db, definer):
    own = "relnamespace NOT IN (11, 13000)"
    listed = rows(definer, f"SELECT relname FROM pg_class WHERE {own} ORDER BY 1")
    assert listed == [("low",), ("s",), ("t",), ("t_pkey",), ("u",)]
    assert rows(definer, "SELECT relname FROM pg_catalog.pg_class WHERE relname = 't'") == [("t",)]
    assert rows(definer, "DESCRIBE pg_class")[0][0] == "oid"
    assert rows(definer, "SELECT conname FROM pg_constraint") == [("t_pkey",)]
    assert rows(definer, "SELECT count(*) FROM pg_tables WHERE hastriggers") == [(0,)]
    for (name,) in rows(
        db, "SELECT table_schema || '.' || table_name FROM information_schema.tables"
    ):
        if name.startswith(("pg_catalog.", "information_schema.")):
            assert "secret" not in repr(rows(definer, f"FROM {name}")), name
    oids = rows(db, f"SELECT oid FROM pg_class WHERE {own} UNION SELECT oid FROM pg_constraint")
    asked = """SELECT o::regclass::text, pg_get_viewdef(o), pg_get_indexdef(o),
        pg_get_constraintdef(o) FROM unnest(?) AS t(o)"""
    assert "secret" in repr(rows(db, asked, [[oid for (oid,) in oids]]))
    assert "secret" not in repr(rows(definer, asked, [[oid for (oid,) in oids]]))


@pytest.fixture
def ana(db):
    db.sql("""
        CREATE TABLE t (n INT, pin INT); LABEL t.pin AS 'x'; CREATE TABLE inbox (n INT);
        CREATE TABLE secret (n INT); CREATE ROLE staff; CREATE ROLE analyst; CREATE ROLE other;
        GRANT staff TO analyst; GRANT SELECT, DELETE ON t TO staff;
        CREATE USER root PASSWORD 'pw' SUPERUSER; GRANT other TO root
    """)
    return user(db, "analyst", "INSERT ON inbox", name="ana")


MEMBERS = """SELECT m.rolname, r.rolname FROM pg_auth_members JOIN pg_roles m ON m.oid = member
    JOIN pg_roles r ON r.oid = roleid ORDER BY 1"""


def test_a_user_is_told_who_they_are_and_of_nobody_else(db, ana):
    who = "SELECT current_user, session_user, current_setting('is_superuser')"
    assert rows(ana, who) == [("ana", "ana", "off")]
    assert rows(db.as_user("root"), who) == [("root", "root", "on")]
    assert rows(ana, "SHOW session_authorization") == [("ana",)]
    roles = "SELECT rolname, rolsuper, rolcanlogin, rolpassword FROM pg_authid ORDER BY 1"
    own = [("ana", False, True, None), ("analyst", False, False, None)]
    own += [("owner", True, False, None), ("staff", False, False, None)]
    assert rows(ana, roles) == own
    assert rows(db, roles) == sorted(
        [*own, ("other", False, False, None), ("root", True, True, None)]
    )
    assert rows(db, "SELECT usename, passwd FROM pg_user") == [("ana", None), ("root", None)]
    assert rows(ana, MEMBERS) == [("ana", "analyst"), ("analyst", "staff")]
    assert rows(db, MEMBERS) == [("ana", "analyst"), ("analyst", "staff"), ("root", "other")]
    assert rows(ana, "SELECT to_regrole('root'), 'staff'::regrole::text") == [(None, "staff")]
    assert rows(ana, "SELECT tableowner FROM pg_tables WHERE tablename = 't'") == [("owner",)]


def test_the_privilege_functions_tell_the_truth(db, ana):
    answers = {
        "has_table_privilege({}'t', 'select')": True,
        "has_table_privilege({}'t', 'insert, update')": False,
        "has_table_privilege({}'t', 'truncate')": False,
        "has_table_privilege({}'t', 'select with grant option')": False,
        "has_table_privilege({}'inbox', 'insert')": True,
        "has_table_privilege({}'secret', 'select')": False,
        "has_column_privilege({}'t', 'n', 'select')": True,
        "has_column_privilege({}'t', 'pin', 'select')": False,
        "has_column_privilege({}'t', 2, 'select')": False,
        "has_schema_privilege({}'public', 'usage')": True,
        "has_schema_privilege({}'main', 'create')": False,
        "has_schema_privilege({}'admin', 'usage')": False,
        "has_database_privilege({}'facetdb', 'connect')": True,
        "has_database_privilege({}'facetdb', 'create')": False,
        "pg_has_role({}'staff', 'member')": True,
        "pg_has_role({}'owner', 'member')": False,
    }
    for asker, role in ((ana, ""), (ana, "'ana', "), (db, "'ana', ")):
        [row] = rows(asker, f"SELECT {', '.join(call.format(role) for call in answers)}")
        assert dict(zip(answers, row, strict=True)) == answers
    assert rows(ana, "SELECT has_table_privilege('nothing', 'select')") == [(False,)]
    assert rows(db, "SELECT has_table_privilege('admin.users', 'delete')") == [(False,)]
    about = "SELECT has_table_privilege('{}', 't', 'select')"
    assert refused(ana, about.format("root")) == refused(ana, about.format("nobody"))


def test_the_tables_of_admin_are_listed_and_exported_but_never_written(db, ana, tmp_path, capsys):
    listed = "SELECT table_name, is_insertable_into FROM information_schema.tables "
    listed += "WHERE table_schema = 'admin' ORDER BY 1"
    names = ["audit", "audited", "grants", "labels", "users"]
    assert rows(db, listed) == [(name, "NO") for name in names]
    assert rows(ana, listed) == []
    assert rows(ana, "SHOW TABLES") == [("main", "t", "table")]
    path = tmp_path / "users.csv"
    assert db.export_file("admin.users", path).records == 5
    assert db.export_file("admin.audit", "-").records == len(capsys.readouterr().out.splitlines())
    for text in (
        "INSERT INTO admin.users (name) VALUES ('x')",
        "UPDATE admin.users SET superuser = true",
        "DELETE FROM admin.audit",
        "TRUNCATE admin.audit",
        "DROP TABLE admin.audit",
        "ALTER TABLE admin.audit RENAME TO x",
        "CREATE OR REPLACE TABLE admin.grants (n INT)",
        "CREATE INDEX ON admin.audit (who)",
    ):
        assert "can only be read" in refused(db, text)
    refused(db, "DROP SCHEMA IF EXISTS admin CASCADE", Unsupported)
    with pytest.raises(AccessDenied, match="can only be read"):
        db.import_files(path, "admin.users", replace=True)


def test_import_and_export_take_their_grants(db, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("n\n1\n")
    db.sql("CREATE VIEW app.v AS SELECT 1 AS n")
    ana, loader = user(db, "ALL ON app.t"), user(db, "INSERT ON app.t, app.new")
    assert ana.import_files(path, "app.t", kind="table").action == "created"
    assert loader.import_files(path, "app.t").action == "appended"
    assert ana.export_file("app.t", path).records == 2
    for attempt in (
        lambda: loader.import_files(path, "app.t", replace=True),
        lambda: loader.import_files(path, "app.new"),
        lambda: loader.export_file("app.t", path),
        lambda: ana.export_file("app.v", path),
        lambda: ana.import_files(path, "other"),
    ):
        with pytest.raises(AccessDenied):
            attempt()
    assert path.read_text().split() == ["n", "1", "1"]
