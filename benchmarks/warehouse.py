"""HiveQL over 2 GB of text in 100 partitions, and the same rows as Parquet, against Spark local[2].

Spark reads them with its own CSV and Parquet readers, which are faster than Hive's. Each query
first runs on a tenth of the partitions, which warms the JVM. FacetDB has a process to itself.
"""

import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

from benchmarks.harness import Line, agree, faster, race
from benchmarks.processes import measured, peak_megabytes

ROWS, CUSTOMERS, DAYS = 19_000_000, 1_000_000, 100
COLUMNS = """id BIGINT, customer INT, country STRING, amount DECIMAL(10,2), items INT,
    shipped DATE, tags STRING, note STRING"""
SALES = """
    SELECT range AS id, (hash(range) % {customers})::INT AS customer,
        ['DE', 'FR', 'US', 'BR', 'IN', 'JP', 'NG', 'MX'][(hash(range, 1) % 8)::INT + 1] AS country,
        ((hash(range, 2) % 100000) / 100)::DECIMAL(10, 2) AS amount,
        (hash(range, 3) % 9)::INT + 1 AS items,
        DATE '2024-01-01' + (hash(range, 4) % 365)::INT AS shipped,
        concat('tag', hash(range, 5) % 50, ':tag', hash(range, 6) % 500) AS tags,
        concat('order ', md5(range::TEXT), ' left at the front door') AS note
    FROM range({first}, {end})"""
QUERIES = {
    "filtered aggregate": """
        SELECT country, count(*), sum(amount) FROM {sales} s
        WHERE shipped >= DATE '2024-07-01' AND items > 2 GROUP BY country ORDER BY country""",
    "many groups": """
        SELECT customer, sum(amount) AS spent FROM {sales} s
        GROUP BY customer ORDER BY spent DESC, customer LIMIT 10""",
    "join": """
        SELECT c.segment, count(*), sum(s.amount) FROM {sales} s
        JOIN customers c ON c.id = s.customer GROUP BY c.segment ORDER BY c.segment""",
    "LATERAL VIEW": """
        SELECT tag, count(*) AS n FROM {sales} s LATERAL VIEW explode(split(tags, ':')) t AS tag
        GROUP BY tag ORDER BY n DESC, tag LIMIT 10""",
    "one partition": """
        SELECT count(*), sum(amount) FROM {sales} s WHERE day = 7 AND note LIKE '%ab%'""",
}
OVERWRITE = """
    INSERT OVERWRITE TABLE large PARTITION (country)
    SELECT id, customer, amount, shipped, country FROM {sales} s WHERE amount > 500;
    SELECT country, count(*), sum(amount) FROM large GROUP BY country ORDER BY country"""
LARGE = "large (id BIGINT, customer INT, amount DECIMAL(10,2), shipped DATE)"
MOST_MEGABYTES = 1500

DECODED_ROWS = 1_000_000
DECODED = """
    SELECT count(*), sum(id), sum(customer), max(country), sum(amount), sum(items), max(shipped),
        max(tags), max(note) FROM {}"""
# How DuckDB writes each format, and how a table declares it.
FORMATS = {
    "delimited text": ("FORMAT csv, HEADER false", "DELIMITED FIELDS TERMINATED BY ','"),
    "CSV": (
        "FORMAT csv, HEADER false, FORCE_QUOTE (note)",
        "SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
    ),
    "JSON": ("FORMAT json", "SERDE 'org.apache.hive.hcatalog.data.JsonSerDe'"),
    "a regular expression": (
        "FORMAT csv, HEADER false",
        "SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe' "
        f"WITH SERDEPROPERTIES ('input.regex' = '{','.join(['([^,]*)'] * 8)}')",
    ),
}


def run(folder, scale):
    size = write_files(folder, scale)
    with ProcessPoolExecutor(1, get_context("forkserver")) as ours, _spark(folder) as spark:
        ours.submit(ask, folder, our_tables(folder)).result()
        _ask_spark(spark, _spark_tables(folder))
        works = [(f"{q}, {t}", t, text) for t in ("text", "parquet") for q, text in QUERIES.items()]
        for work, table, text in [*works, ("INSERT OVERWRITE, text", "text", OVERWRITE)]:
            whole = f"sales_{table}"
            texts = [text.format(sales=f"(SELECT * FROM {whole} WHERE day < 10)")]
            texts += [text.format(sales=whole)] * (3 if work.startswith("one") else 1)
            contenders = {
                "FacetDB": lambda n, texts=texts: ours.submit(ask, folder, texts[n]).result(),
                "Spark": lambda n, texts=texts: _ask_spark(spark, texts[n]),
            }
            yield faster(work, race(contenders, len(texts) - 1, warm_up=1), "Spark", 3)
        peak = ours.submit(peak_megabytes).result()
    work = f"peak memory, {size / 1e9:.2f} GB of text"
    target = f"under {MOST_MEGABYTES:,} MB"
    yield Line(work, f"{peak:,} MB", target=target, met=peak < MOST_MEGABYTES)
    yield from decoding(folder, int(DECODED_ROWS * scale))


def decoding(folder, count):
    """Every column of each text format, checked against the rows that were written."""
    import duckdb

    duck = duckdb.connect()
    duck.execute(f"CREATE TABLE sales AS {SALES.format(customers=CUSTOMERS, first=0, end=count)}")
    for at, (name, (written, declared)) in enumerate(FORMATS.items()):
        (home := folder / f"decoded_{at}").mkdir()
        duck.execute(f"COPY sales TO '{home}/sales' ({written})")
        table = f"{home.name} ({COLUMNS}) ROW FORMAT {declared} LOCATION '{home}'"
        ask(folder, f"CREATE EXTERNAL TABLE {table}")
        runs = [measured(ask, folder, DECODED.format(home.name)) for _ in range(3)]
        agree({"FacetDB": runs[0].answer, "DuckDB": duck.sql(DECODED.format("sales")).fetchall()})
        rate = (home / "sales").stat().st_size / 1e6 / statistics.median(run.cpu for run in runs)
        yield Line(f"decode {name}", f"{rate:,.0f} MB a second of CPU")


def write_files(folder, scale):
    """Returns the bytes of text."""
    import duckdb

    each, customers = max(int(ROWS * scale) // DAYS, 1), max(int(CUSTOMERS * scale), 1)
    with duckdb.connect() as duck:
        for day in range(DAYS):
            rows = SALES.format(customers=customers, first=day * each, end=(day + 1) * each)
            text, parquet = (folder / name / f"day={day}" for name in ("text", "parquet"))
            text.mkdir(parents=True), parquet.mkdir(parents=True)
            duck.execute(f"CREATE OR REPLACE TABLE sales AS {rows}")
            duck.table("sales").write_csv(str(text / "sales.txt"), sep="|", header=False)
            duck.table("sales").write_parquet(str(parquet / "sales.parquet"))
        (folder / "customers").mkdir()
        listed = (
            f"SELECT range::INT AS id, 'segment ' || range % 7 AS segment FROM range({customers})"
        )
        duck.sql(listed).write_parquet(str(folder / "customers" / "all.parquet"))
    return sum(path.stat().st_size for path in folder.glob("text/*/*"))


def our_tables(folder):
    sales = f"({COLUMNS}) PARTITIONED BY (day INT)"
    return f"""
        CREATE EXTERNAL TABLE sales_text {sales}
            ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' LOCATION '{folder}/text';
        CREATE EXTERNAL TABLE sales_parquet {sales} STORED AS PARQUET LOCATION '{folder}/parquet';
        CREATE EXTERNAL TABLE customers (id INT, segment STRING)
            STORED AS PARQUET LOCATION '{folder}/customers';
        CREATE TABLE {LARGE} PARTITIONED BY (country STRING) STORED AS PARQUET;
        MSCK REPAIR TABLE sales_text; MSCK REPAIR TABLE sales_parquet"""


def ask(folder, text):
    return [_database(folder).sql(each, dialect="hive").fetchall() for each in text.split(";")][-1]


@cache
def _database(folder):
    import facetdb

    return facetdb.open(folder / "warehouse.facet")


def _spark_tables(folder):
    sales = f"({COLUMNS}, day INT)"
    return f"""
        CREATE TABLE sales_text {sales} USING csv OPTIONS (sep '|')
            PARTITIONED BY (day) LOCATION '{folder}/text';
        CREATE TABLE sales_parquet {sales} USING parquet
            PARTITIONED BY (day) LOCATION '{folder}/parquet';
        CREATE TABLE customers USING parquet LOCATION '{folder}/customers';
        CREATE TABLE {LARGE} USING parquet PARTITIONED BY (country STRING);
        MSCK REPAIR TABLE sales_text; MSCK REPAIR TABLE sales_parquet"""


def _ask_spark(spark, text):
    return [list(map(tuple, spark.sql(each).collect())) for each in text.split(";")][-1]


def _spark(folder):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.ansi.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.autoBroadcastJoinThreshold": "64m",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000",
        "spark.sql.warehouse.dir": str(folder / "spark"),
        "spark.local.dir": str(folder / "spark-local"),
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
