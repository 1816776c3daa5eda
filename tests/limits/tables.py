"""The limits of tables, SQL and the warehouse."""

import io
import random
from contextlib import redirect_stderr, suppress
from types import SimpleNamespace

from facetdb.cli import main
from facetdb.sql.spark.scripts import Scripts
from tests.limits.cases import MB, Exact, Past, Refused, Rough, Shown, many, nested

RUNAWAY = """ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe'
    WITH SERDEPROPERTIES ('input.regex' = '(?:a|aa)+(b)?')"""


class Deep(Exact):
    def sizes(self, limit):
        return limit, 3 * limit


def create(u, columns):
    u.db.sql(f"CREATE TABLE {(name := u.name())} ({columns})")
    return name


def exponents(u, digits):
    u.db.sql(f"INSERT INTO {create(u, 'c JSONB')} VALUES ('[{many('1e1000', digits // 1000)}]')")


def views(u, count):
    below = create(u, "a INT")
    for _ in range(count):
        u.db.sql(f"CREATE VIEW {(above := u.name())} AS SELECT a FROM {below}")
        below = above
    u.db.sql(f"SELECT * FROM {below}")


def include(u, depth):
    script = ""
    for _ in range(depth):
        script = f"\\i {u.file('sql', script)}\n"
    u.patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    with redirect_stderr(io.StringIO()) as told, suppress(SystemExit):
        main(["shell", ":memory:"])
    if told.getvalue():
        raise Refused(told.getvalue())


def hive_table(u, clauses):
    u.hive(f"CREATE TABLE {(name := u.name())} (a STRING) {clauses}")
    return name


def partitions(u, count):
    table = hive_table(u, "PARTITIONED BY (p BIGINT)")
    u.hive(f"INSERT INTO {table} SELECT 'a', id FROM range({count})")


def partition_name(u, size):
    table = hive_table(u, "PARTITIONED BY (p STRING)")
    u.hive(f"ALTER TABLE {table} ADD PARTITION (p = '{'x' * (size - len('p='))}')")


def read_file(u, clauses, line):
    folder = u.file("txt", line + "\n").parent
    u.hive(f"CREATE EXTERNAL TABLE {(name := u.name())} (a STRING) {clauses} LOCATION '{folder}'")
    u.hive(f"SELECT length(a) FROM {name}")


def carry(u, size):
    """It is refused before Spark is asked."""
    cluster = SimpleNamespace(is_local=False, staging=SimpleNamespace(root="s3://staging"))
    files = {"a.py": u.file("py", random.Random(0).randbytes(size).hex())}
    Scripts(SimpleNamespace(cluster=cluster, scripts=[]), files).wrapped("cat")


CASES = {
    "Tables and SQL": {
        "A table's columns": Exact(
            "models.tables.table:MAX_COLUMNS", lambda u, n: create(u, many("c# INT", n))
        ),
        "An index's columns": Exact(
            "sql.ddl.indexes:MAX_FIELDS",
            lambda u, n: u.db.sql(
                f"CREATE INDEX ON {create(u, many('c# INT', n))} ({many('c#', n)})"
            ),
        ),
        "Types within each other": Rough(
            "models.tables.language.types:_MAX_DEPTH",
            lambda u, n: create(u, f"c {nested('STRUCT(a #)', n, 'INT')}"),
        ),
        "The declared length of a `VARCHAR`": Exact(
            "models.tables.language.types:MAX_LENGTH", lambda u, n: create(u, f"c VARCHAR({n})")
        ),
        "A `DECIMAL`": Exact(
            "core.columns:MAX_PRECISION", lambda u, n: create(u, f"c DECIMAL({n})")
        ),
        "JSON's nesting": Shown(
            "models.tables.spelling.jsons:MAX_DEPTH",
            "tables/test_spelling.py::json_nests_to_its_limit_and_no_further",
        ),
        "The digits that the exponents in a JSONB value add": Rough(
            "models.tables.spelling.jsons:MAX_GROWTH", exponents, low=10_000
        ),
        "Nesting; operators in a chain, but for `AND` and `OR`": Deep(
            "sql.bounds:MAX_DEPTH",
            lambda u, n: u.db.sql(f"SELECT {nested('(# + i)', n)} FROM range(1) t(i)"),
        ),
        "Views on views": Rough(
            "sql.reading.mentions:_MAX_VIEW_DEPTH", views, low=4, said="views .* nested too deeply"
        ),
        "A value from `repeat`, `lpad`, `rpad`, `list_resize` or a series outside `FROM`": Past(
            "sql.dialect.sizes:MAX_BUILT_BYTES", lambda u, n: u.db.sql(f"SELECT repeat('x', {n})")
        ),
        "One match of `regexp_match`": Past(
            "sql.system.value_functions:_MATCH_SECONDS",
            lambda u, n: u.db.sql(f"SELECT regexp_match('{'a' * 60}!', '^(a|aa)+$')"),
            low=0.01,
        ),
        "Scripts of the shell that include each other": Exact(
            "cli.shell.driver:_MAX_NESTING", include, low=3
        ),
    },
    "HiveQL, Spark and MapReduce": {
        "Brackets, calls and subqueries within each other": Rough(
            "sql.hive.queries:_LEVELS", lambda u, n: u.hive(f"SELECT {nested('abs(#)', n)}")
        ),
        "Types within each other": Rough(
            "sql.hive.types:MAX_DEPTH",
            lambda u, n: u.hive(f"SELECT CAST(NULL AS {nested('ARRAY<#>', n, 'INT')})"),
        ),
        "A statement's inserts": Past(
            "sql.hive.syntax.changes:MAX_INSERTS",
            lambda u, n: u.hive(f"FROM s {many('INSERT INTO t# SELECT 1', n, ' ')}"),
        ),
        "A query's grouping sets": Past(
            "sql.hive.queries.parsing:MAX_GROUPING_SETS",
            lambda u, n: u.hive(f"SELECT 1 FROM t GROUP BY CUBE({many('c#', n.bit_length())})"),
        ),
        "The partitions of a table that one statement writes": Exact(
            "models.warehouse.writing:MAX_PARTITIONS", partitions, low=3
        ),
        "The name of a partition's folder": Exact(
            "models.warehouse.partitions:MAX_NAME_BYTES", partition_name
        ),
        "A table's buckets": Exact(
            "models.warehouse.definition:MAX_BUCKETS",
            lambda u, n: hive_table(u, f"CLUSTERED BY (a) INTO {n} BUCKETS"),
        ),
        "A line of a table's file": Rough(
            "models.warehouse.formats.lines:MAX_LINE_BYTES",
            lambda u, n: read_file(u, "", "x" * n),
            low=4 * MB,
        ),
        "One match of `input.regex`": Past(
            "models.warehouse.formats.patterns:LINE_SECONDS",
            lambda u, n: read_file(u, RUNAWAY, "a" * 60 + "!"),
            low=0.01,
        ),
        "The matches of `rlike` and its kin in one value": Past(
            "sql.hive.queries.library.patterns:_MATCH_SECONDS",
            lambda u, n: u.hive(f"SELECT '{'a' * 60}!' RLIKE '^(?=a)(a|aa)+$'"),
            low=0.01,
        ),
        "A pattern of `SHOW`": Exact(
            "sql.hive.showing:_MAX_PATTERN", lambda u, n: u.hive(f"SHOW TABLES LIKE '{'t' * n}'")
        ),
        "A script's command": Past(
            "sql.programs:MAX_COMMAND_BYTES",
            lambda u, n: u.hive(f"SELECT TRANSFORM (1) USING '{'cat'.ljust(n)}'"),
        ),
        "A session's added files": Exact(
            "sql.hive.steering:_MAX_FILES",
            lambda u, n: u.hive(
                "".join(f"ADD FILE '{u.file('py', '')}';" for _ in range(n)) + "SELECT 1"
            ),
            low=3,
        ),
        "Those files, compressed, when Spark's staging is a URL": Past(
            "sql.spark.scripts:MAX_CARRIED_BYTES", carry
        ),
        "The workers of a job": Past(
            "sql.mapreduce.jobs:MAX_WORKERS",
            lambda u, n: u.db.mapreduce([], lambda record: (), lambda key, values: (), workers=n),
        ),
    },
}
