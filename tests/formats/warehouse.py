"""Hive tables, whose files are beside the fixture. The last commit was never tidied."""

from unittest.mock import patch

from facetdb.models.warehouse import folders
from tests.warehouse import making

ROWS = [(1, ["a", None], "x/y"), (3, [], None), (5, None, "new")]


def build(db, folder):
    db.sql(
        """
        CREATE TABLE t (n BIGINT COMMENT 'a number', tags ARRAY<STRING>) PARTITIONED BY (p STRING)
            CLUSTERED BY (n) SORTED BY (n DESC) INTO 2 BUCKETS
            ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' COLLECTION ITEMS TERMINATED BY ',';
        CREATE TABLE typed (n INT) STORED AS PARQUET
        """,
        dialect="hive",
    )
    db.sql("INSERT INTO typed VALUES (7)")
    db.sql("INSERT INTO t VALUES (1, ['a', NULL], 'x/y'), (2, [], 'x/y'), (3, [], NULL)")
    with patch.object(folders, "tidy"):
        db.sql("DELETE FROM t WHERE n = 2; INSERT INTO t VALUES (5, NULL, 'new')")


def verify(db, folder):
    assert making.rows(db, "FROM t") == ROWS
    assert making.rows(db, "FROM typed") == [(7,)]
    assert making.rows(db, "EXPLAIN FROM t WHERE n = 2")[0][2].startswith("0 files")
    db.sql("INSERT INTO t VALUES (6, NULL, 'new')")
    shown = making.in_view(db._store.warehouse_folder / "main.db" / "t")
    assert shown == ["1|a,\\N", "3|", "5|\\N", "6|\\N"]
