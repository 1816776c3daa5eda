"""Tables with every column type, and with constraints and views, in and out of files."""

import json

import pyarrow.parquet
import pytest

import facetdb

EVERY = """
    CREATE TABLE t (id INT PRIMARY KEY, n NUMERIC, vast NUMERIC, c CHAR(4), j JSON, b JSONB,
        i INTERVAL, z TIMETZ, s TIMESTAMP(2), m MAP(INT, TEXT), f REAL, li INTERVAL[], lj JSONB[],
        o STRUCT(z TIMETZ, m MAP(DATE, INTERVAL)))
"""
ROWS = """
    INSERT INTO t VALUES
    (1, 1.50, '99999999999999999999999999999999999999', ' a', '{"b": 1,\n "a": [1.10]}', '"text"',
        '-1 year 2 days -00:00:00.000001', '09:30:00.5+05:30', '2024-01-02 03:04:05.67',
        MAP {1: 'x', 2: NULL}, 0.5, ['1 month'], ['{"a": 1}'],
        {'z': '10:00-03', 'm': MAP {DATE '2024-01-01': INTERVAL '1 day'}}),
    (2, -3, '0.000000000000000000000000000001', '', '7', '{"k": "x"}', '0', '00:00+00',
        NULL, MAP {}, NULL, [], [NULL], NULL);
    INSERT INTO t (id) VALUES (3)
"""
STAFF = """
    CREATE TABLE teams (name TEXT PRIMARY KEY); INSERT INTO teams VALUES ('red');
    CREATE TABLE t (id INT PRIMARY KEY, boss INT REFERENCES t, badge SERIAL UNIQUE,
        team TEXT DEFAULT 'red' REFERENCES teams, pay NUMERIC CHECK (pay > 0))
"""


@pytest.fixture
def every(bench):
    bench.db.sql(f"{EVERY}; {ROWS}")
    return bench


@pytest.mark.parametrize("name", ["t.parquet", "t.ejson"])
def test_nothing_is_lost(every, other, name):
    every.db.export_file("t", every.folder / name)
    other.db.import_files(every.folder / name, "t")
    assert other.source("t").columns == every.source("t").columns
    assert repr(other.records("t")) == repr(every.records("t"))
    other.db.import_files(every.folder / name, "d", kind="documents")
    first = other.db.collection("d").find_one({"id": 1})
    assert (first["i"], repr(first["n"])) == ("P-1Y2DT-0.000001S", "Decimal('1.50')")
    assert first["m"] == {"1": "x", "2": None}


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.jsonl", "t.parquet", "t.ejson"])
def test_a_table_takes_back_its_own_export(every, other, name):
    every.db.export_file("t", every.folder / name)
    other.db.sql(EVERY)
    other.db.import_files(every.folder / name, "t")
    found, expected = other.records("t"), every.records("t")
    if name in ("t.json", "t.jsonl"):
        expected[0]["j"] = '{"b":1,"a":[1.10]}'
    assert repr(found) == repr(expected)


def test_other_tools_see_numbers_and_json(every):
    every.db.export_file("t", every.folder / "t.parquet")
    assert str(pyarrow.parquet.read_table(every.folder / "t.parquet")["n"][1]) == "-3.00"
    every.db.export_file("t", every.folder / "t.jsonl")
    first = json.loads((every.folder / "t.jsonl").read_text().splitlines()[0])
    assert (first["j"], first["b"], first["lj"]) == ({"b": 1, "a": [1.1]}, "text", [{"a": 1}])


@pytest.mark.parametrize(
    "cell",
    [
        "c,abcde",
        "b,{",
        "i,5",
        "i,00:00:00.0000001",
        "z,25:00",
        "s,2024-01-01 00:00:00.123",
        "m,[1]",
    ],
)
def test_nothing_is_cut_or_guessed(every, cell):
    name, value = cell.split(",")
    assert f"line 2: {value!r} does not fit" in every.refused(f"id,{name}\n9,{value}\n")


def test_rows_refer_to_each_other_in_any_order(bench, small_blocks):
    bench.db.sql(STAFF)
    rows = bench.load("id,boss\n1,4\n2,1\n3,\n4,2\n")
    assert [(row["badge"], row["team"]) for row in rows] == [(n, "red") for n in (1, 2, 3, 4)]
    for content, said in [
        ("id,boss\n5,7\n6,99\n7,6\n", 'line 3: violates foreign key constraint "t_boss_fkey"'),
        ("id,team\n5,red\n6,blue\n", 'line 3: violates foreign key constraint "t_team_fkey"'),
        ("id,boss,pay\n5,7,1\n6,7,0\n7,,1\n", 'line 3: violates check constraint "t_pay_check"'),
        ("id,badge\n5,50\n6,50\n", "line 3: duplicate key"),
    ]:
        assert said in bench.refused(content)


def test_replacing_a_table_that_others_depend_on(bench):
    bench.db.sql(f"{STAFF}; CREATE VIEW paid AS SELECT id FROM t WHERE pay > 1")
    assert "foreign key t_team_fkey" in bench.refused("name\nx\n", into="teams", replace=True)
    assert "the view paid reads pay of t" in bench.refused("id\n1\n", replace=True)
    bench.table("id,pay\n1,1\n2,2\n")
    assert "t_pay_check, t_boss_fkey, t_team_fkey, t_badge_key" in bench.report.notes[-1]
    assert bench.db.sql("FROM paid").fetchall() == [(2,)]
    bench.db.sql("DROP TABLE teams")
    with pytest.raises(facetdb.Unsupported, match="paid is a view"):
        bench.db.export_file("paid", bench.folder / "paid.csv")
