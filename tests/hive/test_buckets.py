"""Buckets from HiveQL: pruning, and TABLESAMPLE."""

import pytest

from facetdb.errors import QueryError, Unsupported

ROWS = """SELECT id, CAST(id * 7919 - 99999 AS INT) AS i, (id - 20) * 98765432101 AS l,
    if(id = 3, NULL, repeat(concat('é', id), CAST(id % 9 AS INT))) AS s, id % 3 = 0 AS b,
    date_add('1969-12-01', CAST(id * 3 AS INT)) AS d FROM range(40)"""


@pytest.fixture
def bucketed(hive):
    def create(keys):
        hive(f"CREATE TABLE t CLUSTERED BY ({keys}) INTO 5 BUCKETS STORED AS PARQUET AS {ROWS}")

    return create


def test_equality_reads_one_bucket(hive, bucketed):
    bucketed("id")
    for test, ids, files in (
        ("id = 7", [7], "1 file"),
        ("id = '7'", [7], "1 file"),
        ("id IN (7, 12, 8)", [7, 8, 12], "2 files"),
        ("id > 38", [39], "5 files"),
    ):
        assert hive(f"SELECT id FROM t WHERE {test} ORDER BY id") == [(n,) for n in ids]
        assert hive(f"EXPLAIN SELECT * FROM t WHERE {test}")[0][2] == files


@pytest.mark.parametrize("keys", ["s", "i, l, s, b, d"])
def test_a_sample_is_what_that_bucket_s_files_hold(hive, bucketed, warehouse, keys):
    import pyarrow.parquet as pq

    bucketed(keys)
    for bucket in (1, 4):
        [file] = warehouse.rglob(f"{bucket - 1:06}_0-*")
        held = [(n,) for n in sorted(pq.read_table(file)["id"].to_pylist())]
        sample = f"TABLESAMPLE (BUCKET {bucket} OUT OF 5) x"
        assert hive(f"SELECT x.id FROM t {sample} ORDER BY 1") == held


def test_samples_by_other_keys_and_in_joins_and_views(db, hive, bucketed):
    bucketed("s")
    hive("CREATE VIEW v AS SELECT id FROM t TABLESAMPLE (BUCKET 3 OUT OF 16 ON id)")
    assert db.sql("FROM v ORDER BY 1").fetchall() == [(2,), (18,), (34,)]
    joined = "range(4) r LEFT JOIN t TABLESAMPLE (BUCKET 1 OUT OF 2 ON id) ON t.id = r.id"
    assert hive(f"SELECT t.id FROM {joined} ORDER BY r.id") == [(0,), (None,), (2,), (None,)]
    [(count,)] = hive("SELECT count(*) FROM range(4000) TABLESAMPLE (BUCKET 4 OUT OF 4 ON rand())")
    assert 700 < count < 1300


@pytest.mark.parametrize(
    ("sample", "error", "said"),
    [
        ("1 OUT OF 2", QueryError, "needs ON"),
        ("3 OUT OF 2 ON id", QueryError, "from 1 to y"),
        ("1 OUT OF 2 ON id / 2", Unsupported, "double"),
    ],
)
def test_samples_that_are_refused(hive, sample, error, said):
    with pytest.raises(error, match=said):
        hive(f"SELECT * FROM range(3) TABLESAMPLE (BUCKET {sample})")
