import io
import json
import subprocess
import sys
from decimal import Decimal

import pytest

import facetdb
from facetdb.cli import demo
from facetdb.core import catalog


def test_the_demo_commits_one_checkout_and_undoes_the_other(facetdb_command, target):
    status, out, _ = facetdb_command("demo", target)
    assert status == 0
    rows = [line.split()[1:] for line in out.splitlines() if line.startswith(("   bef", "   aft"))]
    assert all(before != after for before, after in zip(rows[0], rows[1], strict=True))
    assert rows[2] == rows[3]
    with facetdb.open(target) as db:
        assert db.collection("orders").count_documents({}) == demo.PAST_ORDERS + 1
        best, _, _, _, spent, _ = db.sql(demo.QUESTION).fetchone()
        assert spent == sum(o["total"] for o in db.collection("orders").find({"customer": best}))
        assert f"{best}  " in out
    assert facetdb_command("check", target) == (0, "ok\n", "")


def test_the_demo_leaves_a_database_in_use_alone(facetdb_command, target):
    with facetdb.open(target) as db:
        db.keys.set("mine", 1)
        status, _, err = facetdb_command("demo", target)
        assert (status, db.keys.keys()) == (1, [b"mine"])
    assert "needs an empty database" in err


@pytest.fixture
def prices(facetdb_command, target):
    made = facetdb_command(
        "sql",
        target,
        "CREATE TABLE t (name TEXT, price DECIMAL(30,2));"
        "INSERT INTO t VALUES ('=1+1', 1234567890123456789.10), ('a' || chr(27) || '[2J', NULL)",
    )
    assert made == (0, "", "OK, 2 rows\n")
    return target


def test_a_table_shows_control_characters_and_does_not_send_them(facetdb_command, prices):
    assert facetdb_command("sql", prices, "FROM t").out.splitlines() == [
        "name                       price",
        "--------  ----------------------",
        "=1+1      1234567890123456789.10",
        "a\\x1b[2J                    NULL",
    ]


def test_csv_keeps_a_formula_as_text(facetdb_command, prices):
    out = facetdb_command("sql", prices, "FROM t LIMIT 1", "--format", "csv").out
    assert out == 'name,price\n"\'=1+1",1234567890123456789.10\n'


def test_json_lines_keep_every_digit(facetdb_command, prices):
    out = facetdb_command("sql", prices, "SELECT price FROM t", "--format", "jsonl").out
    assert [json.loads(line, parse_float=Decimal) for line in out.splitlines()] == [
        {"price": Decimal("1234567890123456789.10")},
        {"price": None},
    ]


def test_sql_from_standard_input(facetdb_command, prices, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("SELECT count(*) AS n FROM t"))
    assert facetdb_command("sql", prices, "-").out.split() == ["n", "-", "2"]


def test_a_failed_statement_undoes_those_before_it(facetdb_command, prices):
    status, out, err = facetdb_command("sql", prices, "DELETE FROM t; FROM missing")
    assert (status, out) == (1, "")
    assert err == "facetdb: there is no table, collection or label named missing\n"
    assert len(facetdb_command("sql", prices, "FROM t").out.splitlines()) == 4


@pytest.mark.parametrize("command", [["sql", "SELECT 1"], ["check"], ["info"], ["compact"]])
def test_a_mistyped_path_makes_no_database(facetdb_command, tmp_path, command):
    status, _, err = facetdb_command(command[0], tmp_path / "typo.facet", *command[1:])
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "there is no database at" in err


def test_check_names_the_damage_and_fails(facetdb_command, prices):
    with facetdb.open(prices) as db:
        db._runner.write(lambda txn: txn.put(catalog.find(txn, "main", "t").space(0) + b"x", b"?"))
    status, out, err = facetdb_command("check", prices)
    assert status == 1
    assert out.startswith("t: ")
    assert "damaged" in err


def test_a_closed_pipe_ends_the_command_quietly():
    command = [sys.executable, "-m", "facetdb", "sql", ":memory:", "FROM range(200000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"range"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_backup_restore_info_and_compact(facetdb_command, prices, new_target, tmp_path):
    restored = new_target()
    for command in [
        ("backup", prices, tmp_path / "backup.facet"),
        ("copy", tmp_path / "backup.facet", restored),
        ("compact", restored),
    ]:
        status, out, err = facetdb_command(*command)
        assert (status, out, err.count("\n")) == (0, "", 1)
    assert facetdb_command("sql", restored, "FROM t") == facetdb_command("sql", prices, "FROM t")
    assert facetdb_command("info", restored).out.splitlines()[-1].split()[:3] == ["t", "table", "2"]


def test_ctrl_c_in_a_query_is_a_keyboard_interrupt():
    code = """if True:
        import facetdb, signal
        db = facetdb.open(":memory:")
        db.sql("SELECT 1")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            db.sql("SELECT count(*) FROM range(1000000000000) WHERE range % 7 = 1")
        except KeyboardInterrupt:
            print(db.sql("SELECT 2").fetchone())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "(2,)\n"


def test_cypher_runs_a_script_as_one_transaction(facetdb_command, target):
    script = "CREATE (:A {text: 'a;b'});\n// Then:\nMATCH (a:A) RETURN a.text AS text, a;"
    done = facetdb_command("cypher", target, script, "--format", "jsonl")
    assert (
        done.out.replace(" ", "") == '{"text":"a;b","a":{"_id":1,"_labels":["A"],"text":"a;b"}}\n'
    )
    assert "nodes created: 1" in done.err
    assert (
        "line 2, column 16" in facetdb_command("cypher", target, "CREATE ();\nFINISH; RETURN x").err
    )
    assert facetdb_command("cypher", target, "CREATE (); RETURN 1 / 0").status == 1
    assert facetdb_command("cypher", target, "MATCH (n) RETURN count(n)").out.split()[-1] == "1"


def test_cql_runs_a_script_as_one_transaction(facetdb_command, target):
    assert facetdb_command("cql", target, "SELECT * FROM t").status == 1
    script = """CREATE TABLE t (k int PRIMARY KEY, m map<text, date>);
        INSERT INTO t (k, m) VALUES (1, {'a;b': '2026-01-02'}); SELECT * FROM t;"""
    done = facetdb_command("cql", target, script, "--format", "jsonl")
    assert done.out.replace(" ", "") == '{"k":1,"m":{"a;b":"2026-01-02"}}\n'
    assert "no column named x" in facetdb_command("cql", target, "TRUNCATE t; SELECT x FROM t").err
    assert facetdb_command("cql", target, "SELECT count(*) FROM t").out.split()[-1] == "1"
