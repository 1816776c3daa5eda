"""TRANSFORM, MAP and REDUCE: a query's rows pass through a program as delimited text."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain

import numpy as np
import pyarrow as pa

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import BOOLEAN, VARCHAR, Column, quote
from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import delimited, lines
from facetdb.models.warehouse.formats.blocks import ABSENT, GARBLED, UNPARSED, merged
from facetdb.sql import evaluation, programs
from facetdb.sql.context import SCRIPTS, Context
from facetdb.sql.dialect import COMPILED
from facetdb.sql.duck.streams import Spool
from facetdb.sql.hive.queries import casts, nodes
from facetdb.sql.hive.queries.scopes import Relation, labelled, relation, select_list
from facetdb.sql.hive.queries.values import VOID, Value
from facetdb.sql.warehouse import guards

_TABS = Format(field="\t", last_takes_rest=True)
_NO_NULL = "\n"
"""No field is this."""
_FLAGS = [Column("unparsed", BOOLEAN), Column("garbled", BOOLEAN)]
"""They follow the columns of the output in its spool."""


def run(context: Context, script: nodes.Script, given: Relation, *, empty: bool) -> Relation:
    """Without ROW FORMAT, values are written and read as a text table's are. With it, Spark casts
    them to and from strings, and so do we.
    """
    guards.require(context, SCRIPTS)
    declared = script.columns or (("key", VARCHAR), ("value", VARCHAR))
    names, kinds = [name for name, _ in declared], [casts.plain(kind) for _, kind in declared]
    written = [column.type for column in given.columns]
    for format, types in ((script.given, written), (script.taken, kinds)):
        if format and any(kind.members for kind in types):
            raise Unsupported("a script with ROW FORMAT DELIMITED takes no array, map or struct")
    read = [VARCHAR if script.taken else kind for kind in kinds]
    columns = [Column(f"c{at}", kind) for at, kind in enumerate(read)]
    schema = pa.schema([(name, arrow_type(kind)) for name, kind, _ in columns + _FLAGS])
    rows = iter(()) if empty else _rows(context, script, given, columns, schema)
    spool = Spool(context.txn.store, chain([schema.empty_table()], rows))
    kept = context.keep(spool.view("a script's output", columns + _FLAGS))
    values = [
        casts.cast(Value(f"script.{quote(column.name)}", column.type), kind)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    if not empty:
        context.faults.append(_counted(context, kept, columns, values))
    sql = f"SELECT {select_list(values, labelled(names))} FROM {kept} AS script"
    return relation(sql, names, kinds)


def _counted(
    context: Context, kept: str, columns: list[Column], values: list[Value]
) -> dict[str, int]:
    """The rows that did not parse, whether in being decoded or in being cast."""
    lost = (
        f"(script.{quote(column.name)} IS NOT NULL AND {value.sql} IS NULL)"
        for column, value in zip(columns, values, strict=True)
        if column.type != value.type
    )
    tests = " OR ".join(["unparsed", *lost]), "garbled"
    counts = ", ".join(f"count(*) FILTER (WHERE {test})" for test in tests)
    query = f"SELECT {COMPILED} {counts} FROM {kept} AS script"
    [(unparsed, garbled)] = evaluation.answer(context, query).rows()
    return {"unparsed_rows": unparsed, "rows_not_in_encoding": garbled}


def _rows(
    context: Context,
    script: nodes.Script,
    given: Relation,
    columns: list[Column],
    schema: pa.Schema,
) -> Iterator[pa.Table]:
    format = script.taken or _TABS
    if script.taken and not script.columns:
        format = format._replace(null=_NO_NULL)
    names = [column.name for column in columns]
    unparsed = UNPARSED | ABSENT if script.columns else UNPARSED  # A key needs no value.
    with _folder(context) as folder, closing(_input(context, script.given, given)) as chunks:
        if not (first := next(filter(None, chunks), b"")):
            return  # Spark starts no script for no rows.
        output = programs.piped(script.command, chain([first], chunks), folder=folder)
        try:
            for block in lines.blocks(output, "the output of the script"):
                rows, found = delimited.decode(block, format, columns, names)
                faults = merged(*(each.faults for each in found.values()))
                faults = np.zeros(rows, np.uint8) if faults is None else faults
                flags = (faults & fault != 0 for fault in (unparsed, GARBLED))
                arrays = [*(found[name].values for name in names), *flags]
                yield pa.table(arrays, names=schema.names).cast(schema)
        finally:
            if isinstance(output, Generator):
                output.close()


def _input(
    context: Context, format: Format | None, given: Relation
) -> Generator[bytes, None, None]:
    values = [each.value for each in given.fields("given")]
    values = [casts.cast(each, VARCHAR) if format or each.type == VOID else each for each in values]
    sql = f"SELECT {select_list(values, given.labels)} FROM ({given.sql}) AS given"
    columns = [Column(c.name, v.type) for c, v in zip(given.columns, values, strict=True)]
    with closing(evaluation.tables(context, sql)) as parts:
        for part in filter(len, parts):
            arrays = [
                a.cast(arrow_type(c.type)) for a, c in zip(part.columns, columns, strict=True)
            ]
            try:
                yield delimited.encode(pa.table(arrays, given.labels), format or _TABS, columns)
            except InvalidArgument as error:
                cause = str(error).partition(", and would not")[0]
                raise InvalidArgument(
                    f"{cause}, so the script would get other rows than the query has; "
                    "change it first, as with regexp_replace"
                ) from None


@contextmanager
def _folder(context: Context) -> Iterator[str | None]:
    """One that has what ADD FILE named, as a task's does."""
    if not context.client.files:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="facetdb-script-") as folder:
        for name, path in context.client.files.items():
            try:
                shutil.copy(path, os.path.join(folder, name))
            except OSError as error:
                raise NotFound(f"{path}, of ADD FILE, cannot be read: {error.strerror}") from None
        yield folder
