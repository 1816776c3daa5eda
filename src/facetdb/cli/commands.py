"""The commands that query a database, and the demo."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

import facetdb
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import table_lines, write_rows
from facetdb.core.columns import ColumnType
from facetdb.core.spelling import quantity
from facetdb.sql.result import Result, counted

Target = Annotated[str, typer.Argument(metavar="DB", help="The database.", show_default=False)]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


class Dialect(StrEnum):
    sql = "sql"
    hive = "hive"


class Engine(StrEnum):
    local = "local"
    spark = "spark"


class Inference(StrEnum):
    rdfs = "rdfs"
    owl_rl = "owl-rl"


def sql_command(
    database: Target,
    text: Annotated[str, typer.Argument(help="The SQL, or - to read it from standard input.")],
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.table,
    dialect: Annotated[Dialect, typer.Option(help="FacetDB's own SQL, or HiveQL.")] = Dialect.sql,
    engine: Annotated[Engine, typer.Option(help="Where queries run.")] = Engine.local,
    spark: Annotated[
        str | None, typer.Option(metavar="MASTER", help="For --engine spark, such as local[4].")
    ] = None,
    spark_staging: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="One that Spark's executors can read.")
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Run SQL over any of the models.

    Several statements commit together, and the last one's rows are printed.
    """
    text = sys.stdin.read() if text == "-" else text
    from facetdb.sql.syntax import parse

    if (spark, spark_staging) != (None, None) and engine is not Engine.spark:
        raise facetdb.InvalidArgument("--spark and --spark-staging need --engine spark")
    # Only a CREATE makes a database, so that a mistyped path is an error and leaves no file.
    creates = any(each.creates for each in parse(text, dialect=dialect.value).statements)
    with open_database(
        database, key_file, create=creates, spark=spark, spark_staging=spark_staging
    ) as db:
        result = db.sql(text, dialect=dialect.value, engine=engine.value)
    if result.columns:
        print_rows(result.columns, result.exact_rows(), format, result.types)
    else:
        print(f"OK, {quantity(result.rowcount, 'row')}", file=sys.stderr)
    if said := counted(result.counters):
        print(said, file=sys.stderr)


def cypher_command(
    database: Target,
    text: Annotated[str, typer.Argument(help="The Cypher, or - to read it from standard input.")],
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.table,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="For each statement; 0 is no limit.")
    ] = 60,
    key_file: KeyFile = None,
) -> None:
    """Run Cypher on the graph.

    Several statements commit together, and the last one's rows are printed.
    """
    from facetdb.models.graph.cypher.statements import prepare
    from facetdb.models.graph.cypher.syntax.tokens import statements
    from facetdb.sql.bridge import plain

    script = list(statements(sys.stdin.read() if text == "-" else text)) or [""]
    writes = [prepare(each).writes for each in script]

    def run(on: facetdb.Database | facetdb.Transaction) -> list[Result]:
        return [on.cypher(each, timeout=timeout or None) for each in script]

    with open_database(database, key_file, create=any(writes)) as db:
        results = run(db) if len(script) == 1 else db.run(run)
    if results[-1].columns:
        print_rows(results[-1].columns, (plain(list(row)) for row in results[-1]), format)
    if any(writes):
        counts = sum((Counter(result.counters) for result in results), Counter[str]())
        said = [f"{what.replace('_', ' ')}: {count:,}" for what, count in counts.items()]
        print("OK", *said or ["nothing changed"], sep=", ", file=sys.stderr)


def cql_command(
    database: Target,
    text: Annotated[str, typer.Argument(help="The CQL, or - to read it from standard input.")],
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.table,
    keyspace: Annotated[str, typer.Option(metavar="NAME", help="Until a USE.")] = "main",
    key_file: KeyFile = None,
) -> None:
    """Run CQL on its tables.

    Several statements commit together, and the last one's rows are printed.
    """
    from facetdb.models.wide.cql.syntax.tokens import statements, tokenize

    text = sys.stdin.read() if text == "-" else text
    creates = any(next(tokenize(each)).key == "CREATE" for each in statements(text))
    with open_database(database, key_file, create=creates) as db:
        result = db.cql(text, keyspace=keyspace)
    if result.columns:
        print_rows(result.columns, result.exact_rows(), format, result.types)
    else:
        print("OK", file=sys.stderr)


def sparql_command(
    database: Target,
    text: Annotated[str, typer.Argument(help="The SPARQL, or - to read it from standard input.")],
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.table,
    infer: Annotated[Inference | None, typer.Option(help="Also match what follows.")] = None,
    terms: Annotated[bool, typer.Option("--terms", help="Print terms as in N-Triples.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="0 is no limit.")] = 60,
    load_from: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Let LOAD read the files in it.")
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Run a SPARQL query or update on the RDF quads."""
    from facetdb.models.rdf.sparql.syntax.requests import Query, parse

    text = sys.stdin.read() if text == "-" else text
    request = parse(text, {})
    writes = not isinstance(request, Query)

    def run(db: facetdb.Database) -> Result:
        with db:
            return db.sparql(
                text,
                infer=infer and infer.value,
                terms=terms,
                timeout=timeout or None,
                load_from=load_from,
            )

    try:
        db = open_database(database, key_file, create=False)
    except facetdb.NotFound:
        if not (writes and request):
            raise
        run(facetdb.open(":memory:"))  # An update that is refused must leave no new database.
        db = open_database(database, key_file)
    result = run(db)
    if writes:
        print(*filter(None, ["OK", counted(result.counters)]), sep=", ", file=sys.stderr)
    else:
        print_rows(result.columns, result, format)


def print_rows(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    format: Format,
    types: Sequence[ColumnType] = (),
) -> None:
    if format is Format.table:
        print(*table_lines(columns, list(rows)), sep="\n")
    else:
        write_rows(columns, rows, format.value, types)


def demo_command(
    database: Annotated[
        str, typer.Argument(metavar="[DB]", help="A new database in which to keep the shop.")
    ] = ":memory:",
    key_file: KeyFile = None,
) -> None:
    """Build a shop in five models, run a checkout across them, and query them all."""
    from facetdb.cli import demo

    with open_database(database, key_file) as db:
        demo.run(db)
