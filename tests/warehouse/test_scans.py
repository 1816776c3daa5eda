"""Leaving files out, and letting DuckDB read them itself, never change an answer."""

from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import facetdb
from facetdb.core.columns import BIGINT, DATE, INTEGER, VARCHAR
from facetdb.models.warehouse import writing
from facetdb.models.warehouse.definition import Buckets, Format
from facetdb.models.warehouse.systems.local import Local
from facetdb.sql.warehouse import pruning, scanning
from tests.warehouse import making, values
from tests.warehouse.making import columns, rows


def test_a_query_on_one_of_100_partitions_touches_only_its_folder(db, home, monkeypatch):
    folder = making.create(db, "t", columns(n=BIGINT), partitioned=columns(day=INTEGER))
    db.sql("INSERT INTO t SELECT range, range % 100 FROM range(300)")
    touched = []
    for name in ("children", "open", "status"):
        real = getattr(Local, name)
        monkeypatch.setattr(
            Local, name, lambda s, path, real=real: touched.append(path) or real(s, path)
        )
    assert rows(db, "SELECT sum(n) FROM t WHERE day = ?", [42]) == [(426,)]
    assert {path.removeprefix(f"{folder}/").split("/")[0] for path in touched} == {"day=42"}
    assert rows(db, "EXPLAIN FROM t WHERE day = 42")[0][2] == "1 file in 1 of 100 partitions"


def condition(rng, prefix="", depth=1):
    p, d, k, n = (prefix + name for name in "pdkn")
    number, text = rng.randrange(4), rng.choice(["'a'", "'B'", "'1'", "NULL"])
    if depth and rng.random() < 0.4:
        both = [condition(rng, prefix, depth - 1) for _ in range(2)]
        return rng.choice(["({} AND {})", "({} AND {})", "({} OR {})", "NOT ({} AND {})"]).format(
            *both
        )
    return rng.choice(
        [
            *(f"{p} = {text}", f"{p} <> {text}", f"{p} IS NULL", f"{p} IS NOT NULL", f"{p} > 'a'"),
            *(f"{p} IN ('a', {text})", f"{p} NOT IN ('a', {text})", f"lower({p}) LIKE 'b%'"),
            *(
                f"coalesce({p}, 'a') = 'a'",
                f"{p} IS DISTINCT FROM {text}",
                f"{p} COLLATE NOCASE = 'b'",
            ),
            *(f"{d} >= '2024-01-02'", f"day({d}) % 2 = {number}", f"{d} + 1 = DATE '2024-01-02'"),
            *(f"{d} BETWEEN '2024-01-01' AND '2024-01-01'", f"TRY_CAST({p} AS INT) = 1"),
            *(f"{k} = {number}", f"{k} IN (1, {number})", f"{k} = {number}.0", f"{k} = 1.5"),
            *(f"{k} IS NULL", f"{k} = 99999999999", f"{k} = '{number}'", f"{n} % 4 = {number}"),
        ]
    )


def query(rng):
    one, other, of_a, of_b = (
        condition(rng),
        condition(rng),
        condition(rng, "a."),
        condition(rng, "b."),
    )
    join = rng.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
    inner = rng.choice(
        [
            *("FROM t", f"FROM t WHERE {other}", "FROM t ORDER BY n LIMIT 9", "FROM v"),
            "SELECT n, k, coalesce(p, 'a') AS p, d FROM t",
            "SELECT k AS n, n AS k, p, d FROM t",
            "SELECT * REPLACE ('a' AS p) FROM t",
            "SELECT count(*) OVER () AS n, k, p, d FROM t",
            "SELECT sum(n) AS n, k, p, d FROM t GROUP BY ALL",
            "SELECT sum(n) AS n, 1 AS k, p, d FROM t GROUP BY ROLLUP (p, d)",
            "SELECT DISTINCT ON (k) n, k, p, d FROM t ORDER BY k, n",
            "SELECT b.n, a.k, a.p, b.d FROM t b LEFT JOIN t a ON a.n = b.n + 5",
            f"FROM t UNION ALL FROM t WHERE {other}",
        ]
    )
    return rng.choice(
        [
            *[f"FROM t WHERE {one}", f"FROM v WHERE {one}", f"FROM ({inner}) s WHERE {one}"] * 2,
            f"WITH c AS ({inner}) FROM c WHERE {one}",
            f"WITH c AS ({inner}) FROM c a {join} c b ON a.n = b.n + 1 WHERE {of_a}",
            f"FROM t a {join} ({inner}) b ON a.n = b.n + 1 AND {of_b} WHERE {of_a}",
            f"FROM u a {join} t b ON a.n = b.n AND {of_a} WHERE {of_b}",
            f"FROM u a {join} t b ON a.n = b.n AND {of_b}",
            f"FROM u a {join} t b USING (p, d, k, n) WHERE {one}",
            f"FROM t a {rng.choice(['SEMI', 'ANTI'])} JOIN u b ON a.n = b.n AND {of_a}",
            f"FROM u a {rng.choice(['SEMI', 'ANTI'])} JOIN t b ON a.n = b.n WHERE {one}",
            f"FROM u a WHERE NOT EXISTS (FROM t b WHERE a.n = b.n AND {of_a} AND {other})",
            f"FROM t a(k, n) WHERE {of_a}",
        ]
    )


def test_pruning_changes_no_answer(db, home, monkeypatch, long):
    options = {"partitioned": columns(p=VARCHAR, d=DATE), "buckets": Buckets(("k",), 2)}
    making.create(db, "t", columns(n=BIGINT, k=INTEGER), Format("parquet"), **options)
    db.sql("""
        INSERT INTO t SELECT range, nullif(range % 5, 4), ['a', 'B', '1', NULL][range % 4 + 1],
            DATE '2024-01-01' + nullif(range % 3, 2)::INT FROM range(30);
        CREATE VIEW v AS SELECT d, p, k, n FROM t WHERE n > 1;
        CREATE TABLE u AS SELECT n + 2 AS n, k, p, d FROM t WHERE n % 2 = 0
    """)
    real, sizes, tries = pruning.splits, [], 600 if long else 50

    def pruned(*arguments):
        sizes.append(len(chosen := real(*arguments)))
        return chosen

    for seed in range(tries):
        text = query(Random(seed))
        monkeypatch.setattr(pruning, "splits", pruned)
        answer = rows(db, text)
        monkeypatch.setattr(pruning, "splits", lambda context, table, *_: table.splits(context.txn))
        assert answer == rows(db, text), text
    assert sum(size < max(sizes) for size in sizes) > tries / 8


def test_duckdb_reads_parquet_as_the_stream_does(db, home, monkeypatch, long):
    real, taken = scanning._direct, []
    for seed in range(80 if long else 8):
        rng, name = Random(seed), f"t{seed}"
        stored = columns(a=values.kind(rng), b=values.kind(rng, 0))
        by = columns(
            p=rng.choice(
                [each for each in values.SCALARS if each.name not in ("FLOAT", "DOUBLE", "BLOB")]
            )
        )
        making.create(db, name, stored, Format("parquet"), partitioned=by)
        batch = values.batch(rng, stored + by, [*values.PLAIN, "'", "\\"], 6)

        def fill(txn, name=name, batch=batch):
            table = making.table(txn, name)
            writing.publish(txn, table, writing.write(txn, table, [batch]))

        making.write(db, fill)
        tested = rng.choice(["b", "p"])
        texts = [
            f"FROM {name}",
            f"FROM {name} WHERE {tested} >= (SELECT max({tested}) FROM {name})",
        ]
        answers = []
        for direct in (lambda *given: taken.append(real(*given)) or taken[-1], lambda *_: None):
            monkeypatch.setattr(scanning, "_direct", direct)
            answers.append([sorted(map(repr, db.sql(each).arrow().to_pylist())) for each in texts])
        assert answers[0] == answers[1], seed
        assert len(answers[0][0]) == 6
    assert sum(map(bool, taken)) > len(taken) / 3


def test_files_of_different_ages_are_read_by_their_names(db, tmp_path):
    pq.write_table(pa.table({"N": pa.array([1], pa.int8())}), tmp_path / "old")
    pq.write_table(pa.table({"x": [0], "s": ["b"], "n": [2]}), tmp_path / "new")
    making.create(db, "t", columns(n=BIGINT, s=VARCHAR), Format("parquet"), tmp_path, external=True)
    assert rows(db, "FROM t") == [(1, None), (2, "b")]
    (tmp_path / "old").write_bytes((tmp_path / "new").read_bytes()[:-9])
    with pytest.raises(facetdb.BadFile, match="old is not a Parquet file"):
        rows(db, "FROM t")


@pytest.mark.parametrize("test", ["x > 1", "x = 'nan'", "x <> 0", "x < 'inf'", "x IN (0, 'nan')"])
def test_a_condition_on_a_stream_means_what_it_does_in_duckdb(db, home, test):
    given = "(VALUES ('nan'::DOUBLE), ('-0.0'), (2), ('inf'), (NULL)) v(x)"
    making.create(db, "t", columns(x=values.ColumnType("DOUBLE")))
    db.sql(f"INSERT INTO t FROM {given}")
    assert repr(rows(db, f"FROM t WHERE {test}")) == repr(rows(db, f"FROM {given} WHERE {test}"))


def test_unparsed_rows_are_counted_once(db, tmp_path):
    (tmp_path / "rows").write_text("1,a\nx,b\n3\n")
    making.create(db, "t", columns(n=BIGINT, s=VARCHAR), Format(field=","), tmp_path, external=True)
    result = db.sql("FROM t UNION ALL FROM t")
    assert result.fetchall()[:3] == [(1, "a"), (None, "b"), (3, None)]
    assert result.counters == {"unparsed_rows": 2}


def test_an_update_does_not_destroy_text_that_it_cannot_read(db, home):
    folder = making.create(db, "t", columns(n=BIGINT, s=VARCHAR), Format(field=","))
    folder.mkdir(parents=True)
    (folder / "rows").write_text("1,a\nx,b\n")
    with pytest.raises(facetdb.InvalidArgument, match="rows that do not parse"):
        db.sql("UPDATE t SET s = 'c' WHERE n = 1")
    assert making.files(folder) == ["rows"]
