"""The 22 queries of TPC-H, against DuckDB on Parquet files of its own, and against PostgreSQL."""

import math
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import psycopg

import facetdb
from benchmarks.harness import faster, within
from tests import clusters

QUERIES = Path(__file__).with_suffix(".sql").read_text().split(";")[:-1]
KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "customer": "c_custkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
POSTGRES = {"shared_buffers": "2GB", "work_mem": "128MB", "max_wal_size": "8GB", "fsync": "off"}


def generate(folder, scale):
    """A DuckDB with a view of each table, over a file that it wrote itself."""
    program = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([program, "parquet", "-s", str(scale), f"--output-dir={folder}"], check=True)
    duck = duckdb.connect()
    duck.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
    for name in KEYS:
        duck.execute(f"COPY (FROM '{folder}/{name}.parquet') TO '{folder}/{name}.duck.parquet'")
        duck.execute(f"CREATE VIEW {name} AS FROM '{folder}/{name}.duck.parquet'")
    return duck


def definitions(duck):
    for name, key in KEYS.items():
        columns = (f"{each[0]} {each[1]}" for each in duck.sql(f"DESCRIBE {name}").fetchall())
        yield f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({key}))"


def copy(duck, connection, folder):
    """Load a server of either make, as its users would."""
    for name, definition in zip(KEYS, definitions(duck), strict=True):
        connection.execute(definition)
        duck.execute(f"COPY {name} TO '{folder}/rows.csv' (HEADER false)")
        statement = f"COPY {name} FROM STDIN (FORMAT csv)"
        with connection.cursor().copy(statement) as stream, open(folder / "rows.csv", "rb") as file:
            while block := file.read(1 << 20):
                stream.write(block)


def same(ours, theirs):
    """DuckDB's quotients and averages are floats, so only those are compared with a tolerance."""
    return len(ours) == len(theirs) and all(
        math.isclose(one, other, rel_tol=1e-12) if isinstance(other, float) else one == other
        for row, their_row in zip(ours, theirs, strict=True)
        for one, other in zip(row, their_row, strict=True)
    )


def run(folder, scale):
    duck = generate(folder, scale)
    with (
        facetdb.open(folder / "tpch.facet") as db,
        clusters.Cluster.create(**POSTGRES) as server,
        psycopg.connect(server.url, autocommit=True) as postgres,
    ):
        for name, definition in zip(KEYS, definitions(duck), strict=True):
            db.sql(definition)
            db.import_files(folder / f"{name}.parquet", name)
        copy(duck, postgres, folder)
        # Without these, queries 17, 20 and 22 take PostgreSQL hours.
        postgres.execute("CREATE INDEX ON lineitem (l_partkey, l_suppkey)")
        postgres.execute("CREATE INDEX ON orders (o_custkey)")
        postgres.execute("VACUUM ANALYZE")
        postgres.execute("CHECKPOINT")
        contenders = {"FacetDB": db.sql, "DuckDB": duck.sql, "PostgreSQL": postgres.execute}
        totals = dict.fromkeys(contenders, 0)
        for number, query in enumerate(QUERIES, start=1):
            times, answers = {name: [] for name in contenders}, {}
            for name in [*contenders] * 2 + ["FacetDB", "DuckDB"] * 2:
                start = time.perf_counter()
                answers[name] = contenders[name](query).fetchall()
                times[name].append(time.perf_counter() - start)
            if not all(same(each, answers["DuckDB"]) for each in answers.values()):
                raise SystemExit(f"the answers to query {number} differ")
            for name, seconds in times.items():
                totals[name] += min(seconds)
    for peer, line, target in ("DuckDB", within, 1.5), ("PostgreSQL", faster, 5):
        pair = {name: totals[name] for name in ("FacetDB", peer)}
        yield line(f"22 queries at scale {scale:g}", pair, peer, target)
