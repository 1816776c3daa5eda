"""An ordinary SQLite file as a source, opened read-only and read in one transaction.

SQLite lets a column hold any value, so a declared type is only the first that is tried. Its own
catalog has no CHECK, and those are found among the tokens of CREATE TABLE.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC
from decimal import Decimal
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import apsw

from facetdb.core.catalog import MAIN
from facetdb.core.columns import ColumnType, literal, quote
from facetdb.core.store import APPLICATION_ID
from facetdb.errors import BadFile, InvalidArgument, Unsupported
from facetdb.models.tables import casts
from facetdb.transfer.moving import sqlite_dialect as dialect
from facetdb.transfer.moving import tables
from facetdb.transfer.moving.move import NOTHING, Move
from facetdb.transfer.moving.tables import Column, Convert, Statement, Table

_DECLARED = [
    (r"bool(ean)?", "BOOLEAN"),
    (r"(datetime|timestamp).*", "TIMESTAMP", "TIMESTAMPTZ"),
    (r"date", "DATE", "TIMESTAMP", "TIMESTAMPTZ"),
    (r"(time|uuid|json)", r"\1"),
    (r"(?:numeric|decimal) *(\([0-9, ]+\))?", r"NUMERIC\1", "NUMERIC"),
    (r".*int.*", "BIGINT"),
    (r".*(char|clob|text).*", "TEXT"),
    (r".*(real|floa|doub).*", "DOUBLE PRECISION"),
    (r"blob", "BLOB"),
]
_ANY = ["BIGINT", "DOUBLE PRECISION", "NUMERIC", "BLOB", "TEXT"]
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_SPELLED = {
    "DATE": _DAY,
    "TIME": _CLOCK,
    "TIMESTAMP": f"{_DAY}([ T]{_CLOCK})?",
    "TIMESTAMPTZ": rf"{_DAY}[ T]{_CLOCK}(Z|[-+]\d\d:\d\d)",
    "UUID": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "JSON": ".*",
}


def is_foreign(path: str) -> bool:
    """An encrypted file cannot be told, and is taken for FacetDB's."""
    if not os.path.isfile(path):
        return False
    try:  # As immutable it takes no lock, and gets no file beside it.
        with closing(_open(path, "&immutable=1")) as link:
            link.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)
            return os.path.getsize(path) > 0 and link.pragma("application_id") != APPLICATION_ID
    except apsw.Error:
        return False


def _open(path: str, options: str = "") -> apsw.Connection:
    uri = f"{Path(path).resolve().as_uri()}?mode=ro{options}"
    return apsw.Connection(uri, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)


@contextmanager
def _reading(path: str) -> Iterator[apsw.Connection]:
    try:
        with closing(_open(path)) as link:
            link.set_busy_timeout(30_000)
            link.execute("PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY; BEGIN")
            link.create_scalar_function("facetdb_bytes", partial(_bytes, link.pragma("encoding")))
            yield link
    except (apsw.Error, UnicodeDecodeError) as error:
        raise BadFile(f"cannot read {path}: {error}. {NOTHING}.") from None


def _bytes(encoding: str, cast: Any, kind: Any) -> Any:
    """A value of any kind as bytes. SQLite casts text in the file's encoding, and we want UTF-8."""
    if kind in ("blob", "null") or encoding == "UTF-8":
        return cast
    return cast.decode(encoding, "surrogatepass").encode(errors="surrogatepass")


def copy(move: Move, path: str) -> None:
    move.source = path
    with _reading(path) as link:
        listed = link.execute("SELECT type, name, sql FROM sqlite_schema").fetchall()
        kinds = dict(link.execute("SELECT name, type FROM pragma_table_list WHERE schema = 'main'"))
        own: list[Any] = [row for row in listed if not str(row[1]).lower().startswith("sqlite_")]
        places = [(MAIN, name) for kind, name, _ in own if kind in ("table", "view")]
        move.claim(place for place in places if kinds[place[1]] in ("table", "view"))
        every, views = [], []
        for kind, name, text in own:
            if kind == "trigger":
                move.leave(f"the trigger {name}", "FacetDB has no triggers")
            elif kind == "view":
                views += _translated(move, f"the view {name}", partial(_view, link, name, text))
            elif kind == "table" and kinds[name] == "table":
                every.append(_Described(move, link, name, text).table)
            elif kind == "table" and kinds[name] == "virtual":
                reason = "it belongs to a module of SQLite; copy its rows to a plain table first"
                move.leave(f"the virtual table {name}", reason, is_data=True)
        for view in tables.load(move, places, every, views, _converter):
            move.change(view.subject, "it follows PostgreSQL's rules, so compare its answers")
        for pragma in ("user_version", "application_id"):
            if value := link.pragma(pragma):
                move.leave(f"the {pragma} {value}", "FacetDB has no place for it")


def _translated(move: Move, subject: str, translate: Callable[[], str]) -> list[Statement]:
    try:
        return [Statement(subject, translate())]
    except (Unsupported, apsw.SQLError) as error:
        move.leave(subject, error)
        return []


def _view(link: apsw.Connection, name: str, text: str) -> str:
    names = link.execute("SELECT name FROM pragma_table_info(?)", (name,))
    columns = ", ".join(quote(each) for (each,) in names)
    return f"CREATE VIEW {quote(name)} ({columns}) AS {dialect.query_of(text)}"


class _Described:
    def __init__(self, move: Move, link: apsw.Connection, name: str, text: str) -> None:
        self._move, self._link, self._own = move, link, quote(name)
        self._as_bytes: set[str] = set()
        self.table = table = Table(MAIN, name, self._rows, partial(self._one, "count(*)"))
        columns = self._pragma("table_xinfo", name)
        for column in columns:
            self._add_column(*column[1:5], is_generated=bool(column[6]))
        indexes = self._pragma("index_list", name)[::-1]
        key = [column for column in sorted(columns, key=lambda column: column[5]) if column[5]]
        if key:
            is_rowid = all(index[3] != "pk" for index in indexes)
            self._add_key([column[1] for column in key], is_rowid)
        for _, index, unique, origin, _ in indexes:
            self._add_index(index, unique, origin)
        clauses = dialect.clauses(text)
        for check, condition in clauses.checks:
            named = f"CONSTRAINT {quote(check)} " if check else ""
            start = f"ALTER TABLE {table.sql} ADD {named}CHECK ({{}})"
            table.after += self._expression(f"the check {check or condition}", start, condition)
        for clause in clauses.others:
            move.leave(f"{clause} in {name}", "FacetDB has no such clause")
        for _, parts in groupby(self._pragma("foreign_key_list", name), lambda row: row[0]):
            self._add_reference(list(parts))

    def _pragma(self, name: str, of: str) -> list[Any]:
        return self._link.execute(f"SELECT * FROM pragma_{name}(?)", (of,)).fetchall()

    def _one(self, expression: str) -> Any:
        return self._link.execute(f"SELECT {expression} FROM {self._own}").get

    def _rows(self, columns: Sequence[Column]) -> Iterator[Sequence[Any]]:
        cells = (
            f"facetdb_bytes(CAST({quote(each.name)} AS BLOB), typeof({quote(each.name)}))"
            if each.name in self._as_bytes
            else quote(each.name)
            for each in columns
        )
        return self._link.execute(f"SELECT {', '.join(cells)} FROM {self._own}")

    def _expression(self, subject: str, statement: str, text: str) -> list[Statement]:
        """`statement` has the expression's place at its last {}."""
        start, _, end = statement.rpartition("{}")
        subject = f"{subject} of {self.table}"
        return _translated(self._move, subject, lambda: start + dialect.expression(text) + end)

    def _add_column(
        self, name: str, declared: str, required: int, default: str | None, *, is_generated: bool
    ) -> None:
        table, meant = self.table, _meant(declared)
        types = meant if meant == ["TEXT"] else list(dict.fromkeys([*meant, *_ANY]))
        column = Column(name, declared if meant else "", types, bool(required))
        found = self._one(f"group_concat(DISTINCT typeof({quote(name)}))") or ""
        kinds = set(found.split(",")) - {"null", ""}
        if not meant and kinds <= {"text"}:
            column.types = ["TEXT"]
        elif not meant and "text" in kinds and "blob" not in kinds:
            self._move.change(f"{table}.{name}", "it held numbers and text, and is TEXT")
        if (reason := self._why_bytes(name, kinds, meant)) is not None:
            self._as_bytes.add(name)
            column.types = ["BLOB"]
            self._move.change(f"{table}.{name}", f"it is a BLOB, since {reason}")
        table.columns.append(column)
        if is_generated:
            self._move.change(f"{table}.{name}", "it has its values, but is no longer generated")
        elif default is not None:
            if meant == ["BOOLEAN"] and default in ("0", "1"):
                default = literal(default)
            elif re.fullmatch(r'"([^"]|"")*"', default):  # Here SQLite takes it for text.
                default = literal(default[1:-1].replace('""', '"'))
            start = f"ALTER TABLE {table.sql} ALTER COLUMN {quote(name)} SET DEFAULT {{}}"
            table.before += self._expression(f"the default for {name}", start, default)

    def _why_bytes(self, column: str, kinds: set[str], meant: list[str]) -> str | None:
        """Why text cannot hold all of a column, unless that is of bytes alone anyway."""
        if "blob" in kinds and (meant == ["TEXT"] or len(kinds) > 1):
            return "some of its values are bytes"
        try:
            if "text" in kinds:
                deque(self._link.execute(f"SELECT {quote(column)} FROM {self._own}"), 0)
        except UnicodeDecodeError:
            return "some of its text is not UTF-8"
        return None

    def _add_key(self, names: list[str], is_rowid: bool) -> None:
        table, listed = self.table, ", ".join(map(quote, names))
        if self._one(f"max({' OR '.join(f'{quote(name)} IS NULL' for name in names)})"):
            self._move.change(str(table), "its primary key holds a NULL, so it is only UNIQUE")
            table.before.append(table.alter("the key", f"ADD UNIQUE ({listed})"))
            return
        table.before.append(table.alter("the primary key", f"ADD PRIMARY KEY ({listed})"))
        if is_rowid:
            last = max(self._one(f"max({listed})") or 0, self._last_drawn())
            for subject, action in [
                ("the identity", "ADD GENERATED BY DEFAULT AS IDENTITY"),
                ("the next value", f"RESTART WITH {last + 1}"),
            ]:
                table.before.append(table.alter_column(subject, names[0], action))

    def _last_drawn(self) -> int:
        if not self._link.table_exists("main", "sqlite_sequence"):
            return 0
        query = "SELECT CAST(max(seq, 0) AS INTEGER) FROM sqlite_sequence WHERE name = ? LIMIT 1"
        return self._link.execute(query, (self.table.name,)).get or 0

    def _add_index(self, name: str, unique: int, origin: str) -> None:
        table = self.table
        if origin == "u":
            listed = ", ".join(quote(row[2]) for row in self._pragma("index_info", name))
            table.before.append(table.alter(f"UNIQUE ({listed})", f"ADD UNIQUE ({listed})"))
        elif origin == "c":
            text = self._link.execute("SELECT sql FROM sqlite_schema WHERE name = ?", (name,)).get
            start = f"CREATE {'UNIQUE ' * unique}INDEX {quote(name)} ON {table.sql} "
            subject = f"the index {name} of {table}"
            table.before += _translated(self._move, subject, lambda: start + dialect.terms_of(text))

    def _add_reference(self, parts: list[Any]) -> None:
        _, _, parent, _, target, on_update, on_delete, _ = parts[0]
        own = ", ".join(quote(part[3]) for part in parts)
        theirs = f" ({', '.join(quote(part[4]) for part in parts)})" if target else ""
        action = f"ADD FOREIGN KEY ({own}) REFERENCES {quote(parent)}{theirs}"
        action += f" ON UPDATE {on_update} ON DELETE {on_delete}"
        self.table.references.append(self.table.alter(f"the foreign key ({own})", action))


def _meant(declared: str) -> list[str]:
    for pattern, *types in _DECLARED:
        if found := re.fullmatch(pattern, declared.lower()):
            return [found.expand(kind).upper() for kind in types]
    return []


def _converter(kind: ColumnType) -> Convert:
    assign, name = casts.assigner(kind), kind.name
    spelled = re.compile(_SPELLED.get(name, ""), re.ASCII | re.DOTALL).fullmatch

    def convert(value: Any) -> Any:
        stored = type(value)
        if name == "VARCHAR" and stored is not bytes:
            return str(value)
        if name == "BLOB" and stored is bytes:
            return value
        if name in _SPELLED and stored is str and spelled(value):
            return assign(value, UTC)
        if name == "BOOLEAN" and stored is int and value in (0, 1):
            return bool(value)
        if (name == "BIGINT" and stored is int) or (name == "DOUBLE" and stored is float):
            return value
        if name == "DOUBLE" and stored is int and float(value) == value:
            return float(value)
        is_number = name in ("DECIMAL", "NUMERIC") and stored in (int, float)
        if is_number and (fitted := assign(Decimal(repr(value)), UTC)) == Decimal(repr(value)):
            return fitted
        raise InvalidArgument(f"it is not a {kind}")

    return convert
