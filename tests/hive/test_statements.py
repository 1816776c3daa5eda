"""HiveQL's definitions and reports: Spark's recorded answers, and what Spark cannot show."""

from collections import Counter

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.errors import AlreadyExists, InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.warehouse.formats import delimited
from facetdb.sql.hive import properties
from facetdb.sql.syntax import parse
from tests.hive import statements

SERDE = "ROW FORMAT SERDE 'org.apache.hadoop.hive"


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("[!._]*") if p.is_file())


def test_the_script_gives_sparks_answers(db, warehouse, tmp_path):
    assert statements.of_facetdb(db, tmp_path) == statements.recorded()


@pytest.mark.parametrize(
    "clauses",
    [
        r"COMMENT 'it\'s' PARTITIONED BY (p DATE COMMENT 'when') ROW FORMAT DELIMITED FIELDS "
        r"TERMINATED BY '\t' ESCAPED BY '\\' COLLECTION ITEMS TERMINATED BY '49' NULL DEFINED AS ''"
        " TBLPROPERTIES ('skip.header.line.count' = '1', 'serialization.encoding' = 'latin1')",
        f"{SERDE}.serde2.MultiDelimitSerDe' WITH SERDEPROPERTIES ('field.delim' = '::')",
        f"{SERDE}.serde2.OpenCSVSerde' WITH SERDEPROPERTIES ('quoteChar' = \"'\")",
        rf"{SERDE}.serde2.RegexSerDe' WITH SERDEPROPERTIES ('input.regex' = '(\\d+)x(.*)', "
        "'input.regex.case.insensitive' = 'true') STORED AS TEXTFILE",
        "CLUSTERED BY (A) SORTED BY (`b c` DESC) INTO 3 BUCKETS STORED AS JSONFILE",
        "STORED AS PARQUET TBLPROPERTIES ('parquet.compression' = 'ZSTD', mine = 'x')",
        "STORED AS ORC TBLPROPERTIES ('transactional' = 'true')",
    ],
)
def test_show_create_table_makes_the_same_table(db, hive, clauses):
    def definition():
        return db._runner.read(lambda txn: catalog.find(txn, "main", "t").definition)

    hive(f"CREATE TABLE t (a INT COMMENT 'one', `b c` VARCHAR(9)) {clauses}")
    before, [[text]] = definition(), hive("SHOW CREATE TABLE t")
    hive(f"DROP TABLE t; {text}")
    assert definition() == before


def test_the_options_of_a_format_decide_how_it_is_read(hive, tmp_path):
    def read(name, data, clauses):
        (tmp_path / name).mkdir()
        (tmp_path / name / "part").write_bytes(data)
        text = f"CREATE EXTERNAL TABLE {name} (n INT, s STRING) {clauses} LOCATION ?"
        hive(text, [str(tmp_path / name)])
        return hive(f"SELECT * FROM {name}")

    said = "'skip.header.line.count'='1', 'serialization.encoding'='ISO-8859-1', 'field.delim'=';'"
    assert read("a", b"n;s\n1;\xe9\n", f"TBLPROPERTIES ({said})") == [(1, "é")]
    hive("ALTER TABLE a UNSET TBLPROPERTIES ('skip.header.line.count')")
    assert hive("SELECT * FROM a") == [(None, "s"), (1, "é")]
    many = f"{SERDE}.contrib.serde2.MultiDelimitSerDe' WITH SERDEPROPERTIES ('field.delim'='||')"
    assert read("b", b"1||x|y\n", many) == [(1, "x|y")]
    for at, serde in enumerate(name for name in properties._SERDES if "Json" in name):
        assert read(f"c{at}", b'{"s": "x", "n": 1}\n', f"ROW FORMAT SERDE '{serde}'") == [(1, "x")]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("MERGE INTO t USING u ON a = b WHEN MATCHED THEN DELETE", "MERGE"),
        ("CREATE TEMPORARY TABLE u (n INT)", "TEMPORARY"),
        ("CREATE MATERIALIZED VIEW v AS SELECT 1", "MATERIALIZED VIEW"),
        ("CREATE TEMPORARY FUNCTION f AS 'a.B'", "create_function"),
        ("CREATE TABLE u (n INT NOT NULL)", "NOT NULL"),
        ("CREATE TABLE u (n INT, PRIMARY KEY (n))", "PRIMARY KEY"),
        ("CREATE TABLE u (n INT) SKEWED BY (n) ON (1)", "SKEWED BY"),
        ("CREATE TABLE u (n INT) STORED AS AVRO", "AVRO"),
        ("CREATE TABLE u (n INT) STORED BY 'a.Handler'", "STORED BY"),
        ("CREATE TABLE u (n INT) STORED AS INPUTFORMAT 'a.In' OUTPUTFORMAT 'a.Out'", "a.In"),
        ("CREATE TABLE u (n INT) ROW FORMAT SERDE 'a.SerDe'", "a.SerDe"),
        ("CREATE TABLE u (n INT) ROW FORMAT DELIMITED STORED AS ORC", "orc"),
        ("CREATE TABLE u (n INT) TBLPROPERTIES ('immutable' = 'true')", "immutable"),
        ("CREATE TABLE u (n INT) TBLPROPERTIES ('orc.compress' = 'ZLIB')", "orc.compress"),
        ("ALTER TABLE t SET TBLPROPERTIES ('external.table.purge' = 'true')", "purge"),
        ("ALTER TABLE t SET SERDEPROPERTIES ('timestamp.formats' = 'x')", "timestamp.formats"),
        ("ALTER TABLE t CHANGE COLUMN n m INT", "CHANGE COLUMN"),
        ("ALTER TABLE t PARTITION (p = 1) SET FILEFORMAT ORC", "SET FILEFORMAT"),
        ("ALTER TABLE t RENAME TO other.t", "another database"),
        ("CREATE VIEW v AS SELECT TRANSFORM (n) USING 'cat' FROM t", "script"),
        ("SET hive.exec.dynamic.partition.mode=strict", "always nonstrict"),
        ("SET hive.exec.compress.output=true", "compress.output"),
        ("SET hivevar:day=1", "parameters"),
        ("ADD JAR x.jar", "JAR"),
        ("EXPLAIN EXTENDED SELECT 1", "EXTENDED"),
        ("EXPLAIN DROP TABLE t", "DROP TABLE"),
        ("SHOW LOCKS", "LOCKS"),
        ("DROP DATABASE default CASCADE", "default"),
        ("USE default", "end of its text"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(hive, text, named):
    hive("CREATE TABLE t (n INT) PARTITIONED BY (p INT)")
    with pytest.raises(Unsupported, match=named):
        hive(text)


def test_no_part_of_a_statement_makes_the_parser_crash():
    outcomes = Counter()
    for line in statements.recorded().splitlines():
        words = line.split()[1:] if line.startswith("> ") else []
        for at in range(len(words)):
            for kept in (words[:at], words[:at] + words[at + 1 :]):
                try:
                    outcomes[len(parse(" ".join(kept), dialect="hive").statements)] += 1
                except facetdb.Error:
                    outcomes["refused"] += 1
    assert min(outcomes[1], outcomes["refused"]) > 500


def test_drop_deletes_only_a_managed_tables_files(hive, warehouse, tmp_path):
    hive("CREATE TABLE own (n INT); INSERT INTO own VALUES (1)")
    hive("CREATE EXTERNAL TABLE lent (n INT) LOCATION ?", [str(tmp_path)])
    hive("INSERT INTO lent VALUES (2)")
    assert len(files(warehouse)) == len(kept := files(tmp_path)) == 1
    hive("DROP TABLE own; DROP TABLE lent")
    assert (files(warehouse), files(tmp_path)) == ([], kept)
    with pytest.raises(InvalidArgument, match="already has files"):
        hive("CREATE TABLE taken (n INT) LOCATION ?", [str(tmp_path)])
    hive(f"CREATE TABLE sparks (n INT) USING JSON LOCATION '{tmp_path}'; DROP TABLE sparks")
    hive("CREATE EXTERNAL TABLE taken (n INT) LOCATION ?", [str(tmp_path)])
    assert hive("SELECT * FROM taken") == [(2,)]
    hive("ALTER TABLE taken SET TBLPROPERTIES ('EXTERNAL' = 'FALSE'); DROP TABLE taken")
    assert files(tmp_path) == []


def test_partitions_are_dropped_by_their_values_and_not_their_names(hive, warehouse):
    hive("""
        CREATE TABLE t (n INT) PARTITIONED BY (y INT, c STRING);
        INSERT INTO t VALUES (1, 9, 'a'), (2, 10, 'a'), (3, 10, 'b'), (4, 100, 'b'), (5, NULL, 'b');
        ALTER TABLE t DROP PARTITION (y < 10), PARTITION (y >= '010', c <> 'b')
    """)
    assert hive("SELECT n FROM t ORDER BY n") == [(3,), (4,), (5,)]
    assert len(files(warehouse)) == 3
    hive("ALTER TABLE t DROP IF EXISTS PARTITION (y = NULL), PARTITION (y > 500)")
    assert hive("SHOW PARTITIONS t") == [("y=10/c=b",), ("y=100/c=b",)]
    for text, error in {
        "ADD PARTITION (c = 'b', Y = 10)": AlreadyExists,
        "ADD PARTITION (y = 1)": QueryError,
        "ADD PARTITION (y = 'one', c = 'a')": InvalidArgument,
        "DROP PARTITION (n = 1)": QueryError,
        "DROP PARTITION (y = 7)": NotFound,
    }.items():
        with pytest.raises(error):
            hive(f"ALTER TABLE t {text}")


def test_repair_adds_and_drops_partitions(hive, tmp_path):
    hive("CREATE EXTERNAL TABLE t (n INT) PARTITIONED BY (p INT) LOCATION ?", [str(tmp_path)])
    hive("ALTER TABLE t ADD PARTITION (p = 1) PARTITION (p = 2)")
    for name in ("p=2", "p=3"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "part").write_text("7\n")
    assert hive("MSCK REPAIR TABLE t DROP PARTITIONS") == [("Dropped the partition p=1",)]
    assert hive("MSCK REPAIR TABLE t SYNC PARTITIONS") == [("Added the partition p=3",)]
    hive("ALTER TABLE t SET LOCATION ?", [str(tmp_path / "new")])
    hive("INSERT INTO t VALUES (8, 4)")
    assert hive("SELECT * FROM t ORDER BY p") == [(7, 2), (7, 3), (8, 4)]
    assert [name[:3] for name in files(tmp_path / "new")] == ["p=4"]


@pytest.mark.parametrize("name", ["part", ".git/HEAD", "_old"])
def test_a_managed_table_takes_no_folder_that_has_files(hive, warehouse, tmp_path, name):
    theirs = [tmp_path / "theirs" / name, warehouse / "t" / name]
    for file in theirs:
        file.parent.mkdir(parents=True)
        file.write_text("7\n")
    hive("CREATE TABLE t (n INT) PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 1)")
    for text in [
        "CREATE TABLE u (n INT) LOCATION ?",
        "ALTER TABLE t SET LOCATION ?",
        "ALTER TABLE t ADD PARTITION (p = 2) LOCATION ?",
        "ALTER TABLE t PARTITION (p = 1) SET LOCATION ?",
    ]:
        with pytest.raises(facetdb.InvalidArgument, match="already has files"):
            hive(text, [str(tmp_path / "theirs")])
    hive("DROP TABLE t")
    assert [file.read_text() for file in theirs] == ["7\n"] * 2


def test_a_view_means_the_same_to_every_dialect_while_its_table_changes(db, hive):
    hive("""
        CREATE DATABASE mart; USE mart; CREATE TABLE t (n INT); INSERT INTO t VALUES (7);
        CREATE VIEW default.v AS SELECT *, n / 2 AS half FROM t
    """)
    [[text]] = hive("SHOW CREATE TABLE v")
    assert text.endswith("AS SELECT *, n / 2 AS half FROM `mart`.`t`")
    hive(f"DROP VIEW v; {text}")
    for change in ("ADD COLUMNS (m INT)", "RENAME TO u"):
        hive(f"ALTER TABLE mart.t {change}")
        assert db.sql("FROM v").fetchall() == hive("SELECT * FROM v") == [(7, 3.5)]
        with pytest.raises(Unsupported, match="not kept in HiveQL"):
            hive("SHOW CREATE TABLE v")
    with pytest.raises(QueryError, match="CASCADE"):
        hive("DROP TABLE mart.u")
    with pytest.raises(QueryError, match="itself"):
        hive("ALTER VIEW v AS SELECT * FROM v")
    assert hive("ALTER VIEW v AS SELECT 'x' AS s; ALTER VIEW v RENAME TO w; FROM w SELECT s") == [
        ("x",)
    ]


def test_a_database_has_a_folder_and_remarks(hive, tmp_path):
    hive("CREATE DATABASE d COMMENT 'c' LOCATION ? WITH DBPROPERTIES (a = '1')", [str(tmp_path)])
    hive("ALTER DATABASE d SET DBPROPERTIES ('b' = '2'); CREATE TABLE d.t AS SELECT 1 AS n")
    said = ["d", "c", str(tmp_path.resolve()), "[a=1, b=2]"]
    assert [value for _, value in hive("DESCRIBE DATABASE d")] == said
    assert [(name[:2], name[-8:]) for name in files(tmp_path)] == [("t/", ".parquet")]
    assert hive("SHOW DATABASES") == [("d",), ("default",)]
    with pytest.raises(NotFound, match="no database named e"):
        hive("USE e; SELECT 1")


def test_reports_cover_the_other_models(db, hive):
    db.collection("docs").insert_one({"_id": 1, "tags": ["a"]})
    db.sql("CREATE TABLE plain (n INT); COMMENT ON COLUMN plain.n IS 'why'")
    assert hive("DESCRIBE docs")[1] == ("tags", "array<string>", None)
    assert hive("DESCRIBE plain n") == [("n", "int", "why")]
    assert hive("DESCRIBE SELECT n / 2 AS half FROM plain") == [("half", "double", None)]
    assert hive("CREATE TABLE twin LIKE docs; SHOW COLUMNS IN twin") == [("_id",), ("tags",)]
    assert ("Type", "MANAGED", "") in hive("DESCRIBE FORMATTED twin")
    assert hive("SHOW FUNCTIONS 'get_json_o*'") == [("get_json_object",)]
    assert hive("SET mapred.reduce.tasks = 4; SET mapred.reduce.tasks")[0][1] == "4"
    assert hive("SET tez.queue.name=a; RESET; SET tez.queue.name")[0][1] == "<undefined>"
    with pytest.raises(NotFound, match=r"hive\.unheard\.of"):
        hive("SET hive.unheard.of=1")


def test_a_cached_table_is_decoded_once_and_never_stale(hive, monkeypatch):
    hive("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); CREATE VIEW v AS SELECT n FROM t")
    opened, pieces = [], delimited.pieces
    monkeypatch.setattr(delimited, "pieces", lambda *given: opened.append(1) or pieces(*given))
    hive("CACHE TABLE v")
    assert len(opened) == 1
    assert (hive("SELECT n FROM t"), len(opened)) == ([(1,)], 1)
    assert (hive("INSERT INTO t VALUES (2); SELECT sum(n) FROM t"), len(opened)) == ([(3,)], 2)
    assert (hive("CLEAR CACHE; SELECT sum(n) FROM t"), len(opened)) == ([(3,)], 4)


def test_plain_sql_changes_a_hive_table(db, hive):
    hive("CREATE TABLE t (n INT COMMENT 'old') PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 2)")
    db.sql("ALTER TABLE t RENAME TO u; COMMENT ON TABLE u IS 'all'; COMMENT ON COLUMN u.p IS 'by'")
    said = "obj_description('u'::regclass), col_description('u'::regclass, 2)"
    assert db.sql(f"SELECT {said}, n FROM u").fetchall() == [("all", "by", 1)]
    assert db.sql("TRUNCATE u; FROM u").fetchall() == []
    assert hive("SHOW PARTITIONS u") == [("p=2",)]
    with pytest.raises(Unsupported, match="alter it in HiveQL"):
        db.sql("ALTER TABLE u ADD m INT")


def test_a_dot_in_a_pattern_is_any_character(hive):
    hive("CREATE TABLE page_view (n INT); CREATE TABLE users (n INT)")
    assert [name for _, name, _ in hive("SHOW TABLES 'page.*'")] == ["page_view"]
