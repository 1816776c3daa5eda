"""Prepared statements, and portals: statements with their parameters and their unsent rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any

from facetdb.core.columns import (
    BIGINT,
    INTEGER,
    INTEGER_BITS,
    JSON,
    JSONB,
    VARCHAR,
    Column,
    ColumnType,
)
from facetdb.core.jobs import Said
from facetdb.core.jsoncells import JsonText
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables import spelling
from facetdb.server.postgres import binary, codec, replies
from facetdb.sql import describing, oids, session
from facetdb.sql.context import Context
from facetdb.sql.describing import Types
from facetdb.sql.reply import Portal
from facetdb.sql.syntax.changes import Change
from facetdb.sql.syntax.common import Parameters, Statement

_NUMBERS = (*INTEGER_BITS, "DECIMAL", "NUMERIC", "FLOAT", "DOUBLE")


@dataclass(slots=True)
class Prepared(session.Prepared):
    oids: tuple[int, ...] = ()
    """Of its parameters, as its client knows them."""
    columns: Sequence[Column] | None = None
    """Those that its client has been told of."""
    said: Said | None = None

    @classmethod
    def of(
        cls, statement: Statement | None, constants: list[Any] | None, given: Sequence[int]
    ) -> Prepared:
        count = len(statement.parameters) if statement and constants is None else 0
        known = (*given, *[0] * (count - len(given)))
        return cls(statement, tuple(map(_declared, known)), constants, known)

    def described(self, kinds: Types, columns: Sequence[Column] | None) -> Prepared:
        settled = tuple(kind or VARCHAR for kind in kinds)
        pairs = zip(self.oids, self.declared, settled, strict=True)
        known = tuple(oid if declared else oids.oid_of(kind) for oid, declared, kind in pairs)
        return Prepared(self.statement, settled, self.constants, known, columns, self.said)

    def lacks_types(self, values: list[bytes | None], formats: tuple[int, ...]) -> bool:
        """Whether a value is binary and of no declared type, so that it cannot yet be read."""
        if 1 not in formats or None not in self.declared:
            return False
        given = zip(values, formats, self.declared, strict=False)
        return any(value is not None and form and not kind for value, form, kind in given)

    def bind(
        self, values: list[bytes | None], formats: tuple[int, ...], zone: tzinfo
    ) -> Parameters:
        """Text of no declared type is read later, as whatever type the statement then calls for."""
        if len(values) != len(self.oids):
            raise codec.malformed(
                f"Bind has {len(values)} parameters, and the statement takes {len(self.oids)}"
            )
        if self.constants is not None:
            return self.constants
        if 1 not in formats and not any(self.declared):
            texts = [None if value is None else binary.decode_text(value) for value in values]
            return self._to_be_typed(texts) if texts else texts
        given = zip(values, formats, self.oids, self.declared, strict=True)
        made = [None if each[0] is None else _decoded(*each, zone) for each in given]  # type: ignore[arg-type]
        if isinstance(self.statement, Change):  # A new field of a document has no type to go by.
            for at, kind in enumerate(self.declared):
                if kind in (JSON, JSONB) and made[at] is not None:
                    made[at] = JsonText(made[at])
        return self._to_be_typed(made) if None in self.declared else made

    def _to_be_typed(self, values: list[Any]) -> Parameters:
        if self.statement is None:
            return values
        return partial(describing.typed, self.statement, self.declared, values)


class Bound:
    __slots__ = ("describes", "formats", "layout", "params", "prepared", "rows")

    def __init__(self, prepared: Prepared, params: Parameters, formats: tuple[int, ...] = ()):
        self.prepared, self.params, self.formats = prepared, params, formats
        self.describes = False
        """Whether its columns are to be described when it is run."""
        self.rows: Portal | None = None
        """Once it has been run."""
        self.layout: replies.Layout | None = None

    def lay_out(self, columns: Sequence[Column]) -> replies.Layout:
        return replies.layout(tuple(columns), codec.each_format(self.formats, len(columns)))

    def guarded_params(self) -> Parameters:
        """A statement that writes must find out before it does so that its columns have changed."""
        statement, told = self.prepared.statement, self.prepared.columns
        if told is None or statement is None or not statement.writes or self.describes:
            return self.params

        def params(context: Context) -> Parameters:
            kinds = self.prepared.declared or (None,) * len(statement.parameters)
            _require_fit(describing.columns(context, statement, kinds) or (), told, None)
            return self.params(context) if callable(self.params) else self.params

        return params

    def expected(self, rows: Portal) -> Sequence[Column]:
        """The columns to send the rows as: those that were promised, if the rows still fit them."""
        told, actual = self.prepared.columns, rows.reply.columns
        if told is None or told is actual or self.describes:
            return actual
        _refuse_wide_sums(actual, told, rows)
        _require_fit(actual, told, rows)
        return told


def _require_fit(actual: Sequence[Column], told: Sequence[Column], rows: Portal | None) -> None:
    """A column that has only NULLs, as from a parameter that is one, fits any type."""
    if len(told) != len(actual) or not all(
        _fits(mine.type, theirs.type) or (rows and all(row[at] is None for row in rows.ready))
        for at, (mine, theirs) in enumerate(zip(actual, told, strict=True))
    ):
        changed = Unsupported("cached plan must not change result type")
        raise changed.coded("0A000", routine="RevalidateCachedQuery")  # Drivers know these.


def _refuse_wide_sums(actual: Sequence[Column], told: Sequence[Column], rows: Portal) -> None:
    """Before it is run, a sum of integers is taken for a BIGINT. One past that is a NUMERIC."""
    for at, (mine, theirs) in enumerate(zip(actual, told, strict=False)):
        if theirs.type == BIGINT != mine.type and any(
            type(row[at]) is int and row[at].bit_length() > 63 for row in rows.ready
        ):
            raise QueryError(f"{mine.name} overflows a BIGINT; cast it to NUMERIC").coded("22003")


def _declared(oid: int) -> ColumnType | None:
    """Drivers declare a small number as a small type, in which arithmetic would soon overflow."""
    kind = oids.type_of(oid) if oid else None
    return INTEGER if kind is not None and kind.name == "SMALLINT" else kind


def _decoded(data: bytes, form: int, oid: int, kind: ColumnType | None, zone: tzinfo) -> Any:
    if form:
        return binary.decoder(oid)(data)
    text = binary.decode_text(data)
    return text if kind is None else spelling.reader(kind)(text, zone)


def _fits(actual: ColumnType, told: ColumnType) -> bool:
    """A parameter's value may have a narrower type than was described for it."""
    if actual.name == told.name == "LIST":
        return _fits(actual.element, told.element)
    if actual.name in _NUMBERS and told.name in _NUMBERS:
        return told.name not in INTEGER_BITS or actual.name in INTEGER_BITS
    spelled = {actual.name, told.name} <= {"CHAR", "VARCHAR", "JSON", "JSONB"}
    return spelled or oids.oid_of(actual) == oids.oid_of(told)
