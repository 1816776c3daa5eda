"""An ordinary PostgreSQL database as a source, read in one read-only snapshot.

The schema public becomes the namespace main. Values travel as COPY's text, which FacetDB reads by
PostgreSQL's own rules, and definitions as the server spells them. `pg_queries` has the questions.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from functools import partial
from typing import Any

from facetdb.core import catalog
from facetdb.core.columns import ColumnType, literal, quote
from facetdb.core.store import postgres_address
from facetdb.errors import AccessDenied, NotFound, StorageError, Unsupported
from facetdb.models.tables import casts
from facetdb.transfer.moving import pg_queries as queries
from facetdb.transfer.moving import tables
from facetdb.transfer.moving.move import NOTHING, Move, label, without_secrets
from facetdb.transfer.moving.tables import Column, Convert, Statement, Table

try:
    import psycopg
    from psycopg.rows import namedtuple_row
except ImportError:
    raise Unsupported("PostgreSQL needs psycopg; install the extra facetdb[postgres]") from None

_SURE = re.compile(
    r"(small|big)int|integer|boolean|text|character.*(?<!\])|bytea|uuid|real|double.*n"
)
"""The types whose every value fits FacetDB's of the same name."""
_VIEW, _MATERIALIZED, _PARTITIONED = "vmp"


def is_foreign(url: str) -> bool:
    """Unless the schema that FacetDB would open is its own, or is named and missing."""
    address, is_named = postgres_address(url)
    with _connected(url) as link:
        found = link.execute(queries.IS_OURS, [address.schema]).fetchone()
    return not is_named if found is None else not found[0]


@contextmanager
def _connected(url: str) -> Iterator[psycopg.Connection[Any]]:
    address, _ = postgres_address(url)
    options: Any = {"connect_timeout": 10} | address.options | {"client_encoding": "UTF8"}
    try:
        with psycopg.connect(row_factory=namedtuple_row, **options) as link:
            link.read_only, link.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            yield link
    except psycopg.Error as error:
        said = without_secrets(str(error), url).strip().partition("\n")[0].rstrip(".")
        denied = error.sqlstate == "42501" or "password" in said
        kind = AccessDenied if denied else StorageError
        raise kind(f"cannot read {address.name}: {said}. {NOTHING}.") from None


def copy(move: Move, url: str) -> None:
    address, is_named = postgres_address(url)
    move.source = address.name
    with _connected(url) as link:
        link.execute(queries.SETTINGS)
        schemas = []
        for name, is_ours in link.execute(queries.SCHEMAS):
            if is_ours or (is_named and name != address.schema):
                reason = "it is a FacetDB database" if is_ours else "the URL names another"
                move.leave(f"the schema {name}", reason)
            else:
                schemas.append(name)
        _Source(move, link, schemas).copy()


class _Source:
    def __init__(self, move: Move, link: psycopg.Connection[Any], schemas: list[str]) -> None:
        self._move, self._link, self._schemas = move, link, schemas
        self._tables: dict[int, Table] = {}

    def copy(self) -> None:
        move, relations, sequences = (
            self._move,
            *map(self._ask, (queries.RELATIONS, queries.SEQUENCES)),
        )
        others = self._ask(queries.OTHERS)
        if not (relations or sequences or others):
            raise NotFound(f"there is no database at {move.source}, nor any table to copy")
        move.claim(map(_place, (*relations, *sequences)))
        for namespace in self._schemas:
            if namespace not in ("public", catalog.MAIN) and not catalog.within(
                move.txn, namespace
            ):
                create = partial(catalog.create_namespace, move.txn, namespace)
                move.attempt(f"the schema {namespace}", create)
        views = [each for each in relations if each.kind == _VIEW]
        for relation in relations:
            if relation.kind != _VIEW:
                self._add_table(relation)
        if rewritten := [name for (name,) in self._ask(queries.REWRITTEN)]:
            cause = f"{rewritten[0]} was truncated or rewritten as the copy began"
            raise StorageError(f"{cause}. {NOTHING}; try again.")
        for query, add in [
            (queries.CONSTRAINTS, self._add_constraint),  # Before an enum's check takes a name.
            (queries.COLUMNS, self._add_column),
            (queries.INDEXES, self._add_index),
        ]:
            for row in self._ask(query):
                if row.owner in self._tables:
                    add(self._tables[row.owner], row)
        for sequence in sequences:
            self._add_sequence(sequence)
        every, statements = list(self._tables.values()), {each.oid: _view(each) for each in views}
        made = tables.load(move, map(_place, relations), every, [*statements.values()], _converter)
        self._doubt({oid: view.subject for oid, view in statements.items() if view in made})
        for subject, reason in [*others, *self._ask(queries.SERVER_WIDE)]:
            move.leave(subject, reason)
        for (subject,) in self._ask(queries.LARGE_OBJECTS):
            move.leave(subject, "put them in a bytea column first", is_data=True)

    def _doubt(self, views: dict[int, str]) -> None:
        """List the views that read what has changed its meaning."""
        for row in self._ask(queries.READ_BY_VIEWS):
            if row.view not in views or (table := self._tables.get(row.owner)) is None:
                continue
            if row.has_heirs:
                cause = f"{table} lacks the rows of the tables that inherited from it"
            elif any(each.became_text for each in table.columns if each.name == row.column):
                cause = f"{table}.{row.column} now compares as text"
            else:
                continue
            self._move.change(views.pop(row.view), f"it may answer differently, since {cause}")

    def _ask(self, query: str) -> list[Any]:
        return self._link.execute(query.encode(), {"schemas": self._schemas}).fetchall()

    def _add_table(self, row: Any) -> None:
        own = f"{'ONLY ' * (row.kind != _PARTITIONED)}{quote(row.schema)}.{quote(row.name)}"
        table = Table(*_place(row), partial(self._rows, own), partial(self._count, own))
        if row.obstacle:
            self._move.leave(f"the table {table}", row.obstacle, is_data=row.has_rows)
            return
        # This locks it. A snapshot sees nothing of a table that is later truncated or rewritten.
        self._link.execute(f"SELECT FROM {own} LIMIT 0".encode())
        if row.kind == _MATERIALIZED:
            self._move.change(str(table), "it was a materialized view, and is a table of its rows")
        elif row.kind == _PARTITIONED:
            self._move.change(str(table), "its partitions have become one table")
        elif row.inherits:
            self._move.change(str(table), "it no longer inherits, so its parent lacks its rows")
        if row.comment is not None:
            text = f"COMMENT ON TABLE {table.sql} IS {literal(row.comment)}"
            table.before.append(Statement(f"the comment on {table}", text))
        self._tables[row.oid] = table

    def _rows(self, own: str, columns: Sequence[Column]) -> Iterator[Sequence[Any]]:
        names = ", ".join(quote(column.name) for column in columns)
        with self._link.cursor().copy(
            f"COPY (SELECT {names} FROM {own}) TO STDOUT".encode()
        ) as out:
            yield from out.rows()

    def _count(self, own: str) -> int:
        return int(self._link.execute(f"SELECT count(*) FROM {own}".encode()).fetchall()[0][0])

    def _add_column(self, table: Table, row: Any) -> None:
        name, subject = row.name, f"{table}.{row.name}"
        types = [row.base] if row.is_built_in else []
        types += ["NUMERIC"] * bool(re.fullmatch(r"numeric\(.*\)", row.base))
        types = [*types, *["TEXT[]"] * row.base.endswith("[]"), "TEXT"]
        in_doubt, is_faithful = not _SURE.fullmatch(types[0]), types[0] == row.declared
        table.columns.append(Column(name, row.declared, types, row.required, in_doubt, is_faithful))
        if re.fullmatch(r"character\(\d+\)\[\]", row.base):
            self._move.change(subject, "its elements have lost their padding")
        if row.generated:
            self._move.change(subject, f"it has its values, but is no longer {row.formula}")
        elif row.formula is not None:
            formula = row.formula if row.is_built_in else _as_text(row.formula, row.declared)
            table.before.append(table.alter_column("the default", name, f"SET DEFAULT {formula}"))
        if row.labels:
            condition = f"{quote(name)} IN ({', '.join(map(literal, row.labels))})"
            table.after.append(table.alter(f"the values of {name}", f"ADD CHECK ({condition})"))
        if row.collation is not None:
            self._move.leave(f"the collation {row.collation} of {subject}", queries.BY_CODE_POINT)
        if row.comment is not None:
            text = f"COMMENT ON COLUMN {table.sql}.{quote(name)} IS {literal(row.comment)}"
            table.before.append(Statement(f"the comment on {subject}", text))

    def _add_constraint(self, table: Table, row: Any) -> None:
        definition = row.definition.removesuffix(" NOT VALID")  # If it holds, all the better.
        action = f"ADD CONSTRAINT {quote(row.name)} {definition}"
        when = {"f": table.references, "c": table.after}.get(row.kind, table.before)
        when.append(table.alter(f"the constraint {row.name}", action))

    def _add_index(self, table: Table, row: Any) -> None:
        text = (
            f"CREATE {'UNIQUE ' * row.is_unique}INDEX {quote(row.name)} ON {table.sql} {row.rest}"
        )
        table.before.append(Statement(f"the index {row.name} of {table}", text))

    def _add_sequence(self, row: Any) -> None:
        name, table = label(*_place(row)), self._tables.get(row.owner)
        own = f"{quote(row.schema)}.{quote(row.name)}"
        options = f"INCREMENT BY {row.step} MINVALUE {row.least} MAXVALUE {row.most}"
        options += f" START WITH {row.start}"
        if row.cycles:
            self._move.change(f"the sequence {name}", "it stops at its limit, and does not cycle")
        following = self._position(row, name, own, table)
        if row.identity and table is not None:
            when = "ALWAYS" if row.identity == "a" else "BY DEFAULT"
            for subject, action in [
                ("the identity", f"ADD GENERATED {when} AS IDENTITY ({options})"),
                ("the next value", f"RESTART WITH {following}"),
            ]:
                table.before.append(table.alter_column(subject, row.column, action))
        elif not row.identity:
            ours = ".".join(map(quote, _place(row)))
            create = f"CREATE SEQUENCE {ours} AS {row.type} {options}"
            restart = f"ALTER SEQUENCE {ours} RESTART WITH {following}"
            if self._move.attempt(f"the sequence {name}", partial(self._move.sql, create)):
                tables.run(self._move, [Statement(f"the next value of {name}", restart)])
                if table is not None:
                    table.serials[row.column] = row.name

    def _position(self, row: Any, name: str, own: str, table: Table | None) -> int:
        """The next value. One that cannot be read must at least not repeat its column's."""
        if row.is_readable:
            query = f"SELECT last_value, is_called FROM {own}"
            [(last, is_called)] = self._link.execute(query.encode()).fetchall()
            return int(last + row.step * is_called)
        last = None
        if table is not None:
            extreme = "max" if row.step > 0 else "min"
            owner = f"{quote(row.schema)}.{quote(table.name)}"
            query = f"SELECT {extreme}({quote(row.column)})::bigint FROM {owner}"
            [(last,)] = self._link.execute(query.encode()).fetchall()
        following = int(row.start if last is None else last + row.step)
        reason = f"this user may not read its position, so it goes on from {following}"
        self._move.change(f"the sequence {name}", reason)
        return following


def _place(row: Any) -> tuple[str, str]:
    return catalog.MAIN if row.schema == "public" else row.schema, row.name


def _view(row: Any) -> Statement:
    own = ".".join(map(quote, _place(row)))
    text = f"CREATE VIEW {own} AS {row.definition.rstrip().removesuffix(';')}"
    return Statement(f"the view {label(*_place(row))}", text)


def _as_text(formula: str, declared: str) -> str:
    """A constant of a type that has become text."""
    return formula.removesuffix(f"::{declared}")


def _converter(kind: ColumnType) -> Convert:
    assign = casts.assigner(kind)

    def convert(text: str) -> Any:
        if kind.members and text.startswith("["):
            raise Unsupported("an array's first index is always 1")
        return assign(text, UTC)

    return convert
