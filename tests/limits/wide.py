"""The limits of wide tables and of CQL."""

from tests.limits.cases import Exact, Rough, Shown, many, nested

REPLICATION = "{'class': 'SimpleStrategy', 'replication_factor': 1}"


def table(u):
    u.db.create_wide(name := u.name(), {"f": {}})
    return u.db.wide(name)


def scan(u, text):
    (rows := table(u)).put(b"7", {b"f:q": b"v"})
    assert [key for key, _ in rows.scan(filter=text)] == [b"7"]


def create(u, column="v int"):
    u.db.cql(f"CREATE TABLE {(name := u.name())} (k text PRIMARY KEY, {column})")
    return name


CASES = {
    "Wide tables": {
        "A table's families": Exact(
            "models.wide.cells:MAX_FAMILIES",
            lambda u, n: u.db.create_wide(u.name(), {f"f{at}": {} for at in range(n)}),
        ),
        "A row key": Exact(
            "models.wide.arguments:MAX_ROW_BYTES",
            lambda u, n: table(u).put(b"k" * n, {b"f:q": b""}),
        ),
        "A filter": Exact(
            "models.wide.filters.syntax:MAX_BYTES", lambda u, n: scan(u, "KeyOnlyFilter()".ljust(n))
        ),
        "The filters that it names": Exact(
            "models.wide.filters.syntax:MAX_CALLS",
            lambda u, n: scan(u, many("PrefixFilter('#')", n, " OR ")),
            low=400,
        ),
        "Of those, the ones that `AND` joins": Exact(
            "models.wide.filters.syntax:MAX_JOINED",
            lambda u, n: scan(
                u,
                f"({many('PageFilter(9)', n - 1, ' AND ')} OR KeyOnlyFilter()) AND KeyOnlyFilter()",
            ),
        ),
        "Its nesting": Exact(
            "models.wide.filters.syntax:MAX_DEPTH",
            lambda u, n: scan(u, nested("(#)", n, "KeyOnlyFilter()")),
        ),
        "One match of a regular expression": Shown(
            "models.wide.filters.comparators:MAX_MATCH_SECONDS",
            "wide/test_filters.py::a_runaway_regular_expression_is_stopped",
        ),
    },
    "CQL": {
        "A keyspace's name": Exact(
            "models.wide.cql.schema.keyspaces:MAX_NAME",
            lambda u, n: u.db.cql(f"CREATE KEYSPACE {'k' * n} WITH replication = {REPLICATION}"),
        ),
        "A table's name": Exact(
            "models.wide.cql.schema.creating:MAX_NAME",
            lambda u, n: u.db.cql(f"CREATE TABLE {'t' * n} (k int PRIMARY KEY)"),
        ),
        "A column's name": Exact(
            "models.wide.cql.schema.creating:MAX_COLUMN_NAME",
            lambda u, n: create(u, f"{'c' * n} int"),
        ),
        "A table's columns, dropped ones included": Shown(
            "models.wide.cql.schema.creating:MAX_COLUMNS",
            "cql/test_schema.py::dropped_columns_count_towards_the_limit",
        ),
        "Types within each other": Rough(
            "models.wide.cql.types.composites:MAX_DEPTH",
            lambda u, n: create(u, f"v {nested('tuple<#>', n, 'int')}"),
        ),
        "The parts of a type": Rough(
            "models.wide.cql.types.composites:MAX_SIZE",
            lambda u, n: create(u, f"v tuple<{many('int', n)}>"),
            low=50,
        ),
        "The parts of all of a table's types": Rough(
            "models.wide.cql.schema.shapes:MAX_PARTS",
            lambda u, n: create(u, f"v tuple<{many('int', n)}>"),
            low=50,
        ),
        "A partition key, or a clustering value": Exact(
            "models.wide.cql.storage.layout:MAX_KEY_BYTES",
            lambda u, n: u.db.cql(f"INSERT INTO {create(u)} (k) VALUES ('{'k' * n}')"),
        ),
        "A `varint` or a `decimal`": Exact(
            "models.wide.cql.types.numbers:MAX_DIGITS",
            lambda u, n: u.db.cql(
                f"INSERT INTO {create(u, 'v varint')} (k, v) VALUES ('k', {'9' * n})"
            ),
        ),
        "A time to live": Exact(
            "models.wide.cql.schema.tables:MAX_TTL",
            lambda u, n: u.db.cql(f"INSERT INTO {create(u)} (k) VALUES ('k') USING TTL {n}"),
        ),
        "A statement": Exact(
            "models.wide.cql.statements:MAX_TEXT",
            lambda u, n: u.db.cql("SELECT key FROM system.local".ljust(n)),
            low=1000,
        ),
        "Its markers": Exact(
            "models.wide.cql.syntax.parser:MAX_MARKERS",
            lambda u, n: u.db.cql(
                f"SELECT k FROM {create(u)} WHERE k IN ({many('?', n)})", ["k"] * n
            ),
            low=50,
        ),
        "Its nesting": Rough(
            "models.wide.cql.syntax.parser:MAX_DEPTH",
            lambda u, n: u.db.cql(f"SELECT {nested('abs(#)', n, 'v')} FROM {create(u)}"),
        ),
        "The keys that its `IN` lists multiply to": Exact(
            "models.wide.cql.running.where:MAX_KEYS",
            lambda u, n: u.db.cql(
                f"SELECT k FROM {create(u)} WHERE k IN ?", [list(map(str, range(n)))]
            ),
            low=50,
        ),
    },
}
