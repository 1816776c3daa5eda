"""`facetdb shell` with a script."""

import io
import sys

import pytest

import facetdb

SCRIPT = """\
-- Every language.
CREATE TABLE t (a int PRIMARY KEY, b text);
BEGIN
INSERT INTO t VALUES (1, 'é
two');
db.d.insertOne({_id: 1})
SET k "v w"
CREATE p = (:A {n: 'x'})<-[:B]-(:C) RETURN p;
COMMIT
SELECT * FROM t;
MGET k none
"""
PRINTED = """\
{insertedId: 1}
p
------------------------
(:A {n: "x"})<-[:B]-(:C)

a  b
-  ------
1  é\\ntwo
1) "v w"
2) (nil)
"""


@pytest.fixture
def piped(facetdb_command, target, monkeypatch):
    def run(script, *options):
        data = script if isinstance(script, bytes) else script.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return facetdb_command("shell", target, *options)

    return run


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_script_reads_alike_however_it_was_saved(piped, encoding, newline):
    assert piped(SCRIPT.replace("\n", newline).encode(encoding))[:2] == (0, PRINTED)


def test_nothing_runs_of_a_script_that_is_not_text(piped):
    status, out, err = piped("SET k v\nGET é".encode("cp1252"))
    assert (status, out) == (1, "")
    assert "line 2 of the script is not UTF-8" in err


def test_the_first_error_stops_it_and_rolls_back(piped):
    status, out, err = piped("SET a 1\nBEGIN\nSET b 2\n\nRETURN\n  1 +* 2;\nSET c 3\nCOMMIT")
    assert (status, out) == (1, "")
    assert "facetdb: line 5: " in err
    assert "(line 6, column 6)" in err
    assert err.endswith("The open transaction was rolled back.\n")
    assert piped("KEYS *").out == '1) "a"\n'


@pytest.mark.parametrize(("first", "last"), [("BEGIN", "COMMIT"), ("MULTI", "EXEC")])
def test_a_script_that_is_cut_short_fails(piped, first, last):
    status, _, err = piped(f"{first}\nSET k v")
    assert (status, piped("DBSIZE").out) == (1, "(integer) 0\n")
    assert f"ended without {last}" in err


@pytest.mark.sqlite
def test_only_a_script_that_adds_something_makes_a_database(piped):
    assert "there is no database" in piped("SELECT 1;\nGET k").err
    assert "there is no database" in piped("DELETE FROM t;").err
    assert piped("SET k v").status == 0


def test_what_could_be_meant_in_two_languages_is_not_run(piped):
    replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
    setup = f"""CREATE KEYSPACE k WITH replication = {replication};
        CREATE INDEX i FOR (n:A) ON (n.b); CREATE TABLE t (a int); CREATE INDEX i ON t (a);"""
    assert piped(setup).status == 0
    create = "CREATE TABLE k.c (a int PRIMARY KEY);"
    for text, other in [(create, "cql"), ("DROP INDEX i;", "cypher"), ("SET role x\n", "redis")]:
        assert rf"Put \sql or \{other} before it" in piped(text).err
    assert r"put \cql before it" in piped(rf"\cql {create} INSERT INTO k.c (a) VALUES (1);").err


@pytest.mark.parametrize(
    ("format", "printed"),
    [
        ("csv", "n\n1\n_id,a\n1,\n2,x\nf\nv\n"),
        ("jsonl", '{"n":1}\n{"_id":1}\n{"_id":2,"a":"x"}\n{"f":"v"}\n'),
        ("expanded", 'n  1\n{_id: 1}\n{_id: 2, a: "x"}\n1# "f" => "v"\n'),
    ],
)
def test_formats(piped, format, printed):
    piped("db.d.insertMany([{_id: 1}, {_id: 2, a: 'x'}])\nHSET h f v")
    assert piped("RETURN 1 AS n;\ndb.d.find()\nHGETALL h", "--format", format) == (0, printed, "")


def test_files_name_their_language_and_their_errors(piped, facetdb_command, target, tmp_path):
    (inner := tmp_path / "inner.cql").write_text("CREATE TABLE c (a int PRIMARY KEY);")
    (outer := tmp_path / "outer.sql").write_text(f"\\i {inner}\nCREATE TABLE t (a int);\n\\x")
    assert f"{outer}, line 3: there is no command" in facetdb_command("shell", target, outer).err
    listed = piped(r"\d", "--format", "csv").out.splitlines()
    assert listed[:3] == ["name,model", "c,cql", "t,table"]
    outer.write_text(f"\\i {outer}")
    assert "include each other" in piped(f"\\i {outer}").err


def test_describing_and_acting_as_a_user(piped, target):
    with facetdb.open(target) as db:
        db.sql("CREATE TABLE t (a int PRIMARY KEY, b text NOT NULL DEFAULT 'x'); CREATE USER ana")
        db.sql("CREATE UNIQUE INDEX i ON t (b)")
    described = piped(r"\d t", "--format", "csv").out.splitlines()
    assert described[1:3] == ["a,INTEGER KEY", "b,VARCHAR NOT NULL DEFAULT 'x'"]
    assert described[-1] == "i,b,YES"
    assert "permission denied" in piped("SELECT * FROM t;", "--user", "ana").err
    assert piped("\\user ana\n\\user\nSELECT a FROM t WHERE a = 1;").status == 0
    assert "has one user" in piped("BEGIN\n\\user ana").err
