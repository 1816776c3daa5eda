"""INSERT, LOAD DATA, UPDATE and DELETE in HiveQL."""

import sys
from datetime import date

import pytest

import facetdb
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.models.warehouse import reading


@pytest.fixture
def hive(hive):
    hive("""
        CREATE TABLE src (n INT, s STRING, unused STRING) PARTITIONED BY (p INT);
        INSERT INTO src VALUES (1, 'a', 'x', 1), (2, 'b', 'x', 2), (3, 'c', 'x', 3);
        CREATE TABLE one (n INT); CREATE TABLE two (s STRING) PARTITIONED BY (p INT)
    """)
    return hive


@pytest.fixture
def scans(monkeypatch):
    """The table, the columns and the number of files of each pass over a Hive table."""
    made, read = [], reading.Scan.read

    def noted(scan, names, *more, **options):
        made.append((scan.table.name, sorted(names), len(scan.splits)))
        return read(scan, names, *more, **options)

    monkeypatch.setattr(reading.Scan, "read", noted)
    return made


def test_several_inserts_share_one_narrow_scan(db, hive, scans, tmp_path):
    db.sql("CREATE TABLE plain (n INT PRIMARY KEY)")
    text = """
        FROM src x
        INSERT INTO one SELECT count(*) WHERE x.p = 1
        INSERT OVERWRITE TABLE two PARTITION (p = ?) SELECT upper(s) WHERE p = 2
        INSERT INTO plain SELECT n * 10 WHERE p IN (1, 2)
        INSERT OVERWRITE DIRECTORY ? SELECT s, n WHERE p = 1
    """
    assert db.sql(text, [5, str(tmp_path)], dialect="hive").rowcount == 5
    assert scans == [("src", ["n", "p", "s"], 2)]
    assert hive("SELECT * FROM one, two, plain ORDER BY 4") == [(1, "B", 5, 10), (1, "B", 5, 20)]
    assert [path.read_text() for path in tmp_path.glob("part*")] == ["a\x011\n"]


@pytest.mark.parametrize(
    ("source", "tables"),
    [
        ("src a JOIN (SELECT n AS m FROM one) b ON n <> m", ["one", "src"]),
        ("src, one AS o(m) LATERAL VIEW posexplode(array(1, 2)) l AS i, v", ["one", "src"]),
        ("(src LEFT OUTER JOIN (SELECT 2 AS m) b ON n = m)", ["src"]),
        ("late", ["src"]),
        ("VALUES (1, 'a'), (2, 'b') v(n, s)", []),
    ],
)
def test_each_table_of_a_source_is_read_once(hive, scans, source, tables):
    head = f"WITH late AS (SELECT * FROM src WHERE n > 1) FROM {source}"
    hive("INSERT INTO one VALUES (2); CREATE TABLE three LIKE one")
    wanted = hive(f"{head} SELECT n, s ORDER BY n")
    scans.clear()
    hive(f"{head} INSERT INTO three SELECT n INSERT INTO two SELECT s, n")
    assert sorted(name for name, _, _ in scans) == tables
    assert hive("SELECT p, s FROM two ORDER BY p") == wanted != []
    assert hive("SELECT n FROM three ORDER BY n") == [row[:1] for row in wanted]


def test_a_script_in_the_source_runs_once(hive, tmp_path):
    script = tmp_path / "noting.py"
    note = f"open({str(tmp_path / 'seen')!r}, 'a').write(text := sys.stdin.read())"
    script.write_text(f"import sys\n{note}\nprint(text, end='')")
    hive(f"""
        ADD FILE {script};
        FROM (SELECT TRANSFORM (n) USING '{sys.executable} noting.py' AS (n INT) FROM src) t
        INSERT INTO one SELECT * INSERT INTO two PARTITION (p) SELECT 'x', n
    """)
    assert sorted((tmp_path / "seen").read_text().split()) == ["1", "2", "3"]
    assert hive("SELECT sum(n), count(*) FROM one JOIN two ON n = p") == [(6, 3)]


def test_every_insert_sees_the_tables_as_they_were(hive):
    hive("""
        INSERT INTO one VALUES (100);
        FROM src
        INSERT INTO one SELECT n WHERE n = 1
        INSERT OVERWRITE TABLE one SELECT n WHERE n = 2
        INSERT OVERWRITE TABLE src PARTITION (p) SELECT (SELECT max(n) FROM one), s, '', p
    """)
    assert hive("SELECT n FROM one ORDER BY n") == [(1,), (2,)]
    assert hive("SELECT n FROM src") == [(100,)] * 3


def test_an_insert_that_fails_leaves_every_target_as_it_was(db, hive):
    text = "FROM src INSERT OVERWRITE TABLE src SELECT * WHERE n = 1 INSERT INTO one SELECT s"
    with db.transaction() as tx:
        with pytest.raises(facetdb.Error):
            tx.sql(text, dialect="hive")
        tx.sql("INSERT INTO one VALUES (9)", dialect="hive")
    assert hive("SELECT count(*), max(one.n) FROM src, one") == [(3, 9)]


def test_a_static_partition_is_overwritten_even_by_no_rows(hive):
    hive("INSERT OVERWRITE TABLE src PARTITION (p) SELECT * FROM src WHERE n > 9")
    hive("INSERT OVERWRITE TABLE src PARTITION (p = 2) SELECT n, s, s FROM src WHERE n > 9")
    hive("INSERT OVERWRITE TABLE src PARTITION (p = 4) IF NOT EXISTS VALUES (4, '', '')")
    hive("INSERT INTO src PARTITION (p) (n) VALUES (5, 5)")
    assert hive("SELECT n FROM src WHERE n = p ORDER BY n") == [(1,), (3,), (4,), (5,)]
    assert len(hive("SHOW PARTITIONS src")) == 5


def test_a_partitions_value_stays_in_the_tables_folder(hive, warehouse):
    hive("CREATE TABLE t (n INT) PARTITIONED BY (s STRING, d DATE)")
    hive("INSERT INTO t PARTITION (s = ?, d = ?) VALUES (1)", ["../../x'", date(2024, 1, 2)])
    assert hive("SELECT * FROM t") == [(1, "../../x'", date(2024, 1, 2))]
    assert (warehouse / "t/s=..%2F..%2Fx%27/d=2024-01-02").is_dir()


@pytest.mark.parametrize(
    ("text", "error", "said"),
    [
        ("INSERT INTO one VALUES (1, 2)", QueryError, "2 values for the 1"),
        ("INSERT INTO one PARTITION (p = 1) VALUES (1)", QueryError, "not partitioned"),
        ("INSERT INTO two PARTITION (p = 1, p = 2) VALUES ('a')", QueryError, "more than once"),
        ("INSERT INTO two PARTITION (p = 1) (s, p) VALUES ('a', 2)", QueryError, "more than once"),
        ("INSERT INTO two PARTITION (p = 1) IF NOT EXISTS VALUES ('a')", QueryError, "OVERWRITE"),
        ("INSERT INTO swapped PARTITION (b, a) VALUES (1, 2, 3)", QueryError, "order: a, b"),
        ("INSERT OVERWRITE TABLE plain VALUES (1)", Unsupported, "use DELETE"),
        ("INSERT OVERWRITE DIRECTORY 'HOME/one' SELECT 1", InvalidArgument, "overlaps"),
        ("LOAD DATA INPATH 'HOME/x' INTO TABLE two", QueryError, r"PARTITION \(p = ...\)"),
        ("LOAD DATA INPATH 'HOME/x' INTO TABLE plain", Unsupported, "not a Hive table"),
    ],
)
def test_a_mistaken_insert_is_explained(db, hive, warehouse, text, error, said):
    db.sql("CREATE TABLE plain (n INT)")
    hive("CREATE TABLE swapped (n INT) PARTITIONED BY (a INT, b INT)")
    with pytest.raises(error, match=said):
        hive(text.replace("HOME", str(warehouse)))


def test_hiveql_writes_tables_and_collections(db, hive):
    db.sql("CREATE TABLE plain (id SERIAL PRIMARY KEY, half DOUBLE PRECISION)")
    db.collection("docs").insert_one({"_id": 0})
    hive("""
        INSERT INTO plain (half) SELECT n / 2 FROM src ORDER BY n;
        INSERT INTO docs (_id, parts) SELECT n, split("x-y", '-') FROM src WHERE n = 1;
        UPDATE plain SET half = id / 4 WHERE id = 1; DELETE FROM plain WHERE id / 2 = 1.5;
        DELETE FROM docs WHERE `_id` = 0
    """)
    assert db.sql("FROM plain ORDER BY id").fetchall() == [(1, 0.25), (2, 1.0)]
    assert list(db.collection("docs").find()) == [{"_id": 1, "parts": ["x", "y"]}]


def test_update_and_delete_have_hives_meaning(db, hive):
    text = 'UPDATE src t SET s = concat(t.s, "!", n / 2), n = ? WHERE s RLIKE "[ab]"'
    assert db.sql(text, ["7"], dialect="hive").rowcount == 2
    hive("DELETE FROM src WHERE p IN (SELECT max(p) - 1 FROM src)")
    assert hive("SELECT n, s FROM src ORDER BY p") == [(7, "a!0.5"), (3, "c")]
    with pytest.raises(facetdb.Error):
        hive("UPDATE src SET n = s")


def test_explain_says_what_would_be_read_and_writes_nothing(hive):
    plan = [("src", "files", "1 file in 1 of 3 partitions")]
    for text in (
        "SELECT n FROM src WHERE p = 2",
        "INSERT INTO one SELECT n FROM src WHERE p = 2",
        "CREATE TABLE new AS SELECT n FROM src WHERE p = 2",
        "DELETE FROM src WHERE p = 2",
    ):
        assert hive(f"EXPLAIN {text}") == plan
    assert hive("SELECT count(*) FROM src, one") == [(0,)]


def test_what_spark_cannot_do_is_not_done_here_instead(db, hive):
    for dialect in ("sql", "hive"):
        for text in ("UPDATE one SET n = 1", "DELETE FROM one", "EXPLAIN SELECT 1"):
            with pytest.raises(Unsupported, match="cannot run on Spark"):
                db.sql(text, dialect=dialect, engine="spark")
    with pytest.raises(Unsupported, match="cannot run on Spark"):
        db.sql("INSERT INTO one VALUES ((SELECT max(n) FROM src))", engine="spark")


def test_a_numeric_keeps_its_places(db, hive):
    db.sql("CREATE TABLE plain (n NUMERIC); INSERT INTO plain VALUES (1.25)")
    hive("""
        CREATE TABLE t AS SELECT * FROM plain; CREATE TABLE u LIKE plain;
        FROM plain INSERT INTO t SELECT n * 2 INSERT INTO u SELECT n
    """)
    assert hive("SELECT * FROM t, u ORDER BY 1") == [(1.25, 1.25), (2.5, 1.25)]


@pytest.mark.parametrize("column", ["_p", "`.p`"])
def test_a_partition_is_not_hidden_by_its_column_s_name(hive, warehouse, column):
    create = f"CREATE TABLE t (n INT) PARTITIONED BY ({column} INT)"
    assert hive(f"{create}; INSERT INTO t VALUES (1, 2); MSCK REPAIR TABLE t") == []
    hive(f"{create.replace('TABLE t', 'EXTERNAL TABLE e')} LOCATION ?", [str(warehouse / "t")])
    hive("MSCK REPAIR TABLE e")
    assert hive("SELECT * FROM t") == hive("SELECT * FROM e") == [(1, 2)]


def test_a_repair_keeps_a_partition_in_a_hidden_folder(hive, warehouse):
    hive("CREATE TABLE t (n INT) PARTITIONED BY (p INT)")
    hive("ALTER TABLE t ADD PARTITION (p = 2) LOCATION ?", [str(warehouse / "t/_old")])
    assert hive("INSERT INTO t VALUES (1, 2); MSCK REPAIR TABLE t") == []
    assert hive("SELECT * FROM t") == [(1, 2)]


@pytest.mark.sqlite
def test_a_pattern_never_takes_the_database_s_own_files(tmp_path):
    (tmp_path / "rows").write_text("a\n")
    with facetdb.open(tmp_path / "shop.facet") as db:
        db.sql("CREATE TABLE t (line STRING); INSERT INTO t VALUES ('b')", dialect="hive")
        counted = db.mapreduce(tmp_path / "*", lambda line: [(line, 1)], lambda _, ones: sum(ones))
        assert counted.fetchall() == [("a", 1)]
        db.sql("LOAD DATA INPATH ? INTO TABLE t", [str(tmp_path / "*")], dialect="hive")
    with facetdb.open(tmp_path / "shop.facet") as db:
        assert db.sql("FROM t ORDER BY 1").fetchall() == [("a",), ("b",)]
