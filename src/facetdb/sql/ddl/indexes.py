"""CREATE INDEX, and finding an index by its name."""

from __future__ import annotations

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.errors import Unsupported
from facetdb.models.tables import lifecycle, references, terms
from facetdb.models.tables import table as tables
from facetdb.models.tables.language import expressions, lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import constraints
from facetdb.sql.syntax.definitions import CreateIndex

MAX_FIELDS = 32


def create(context: Context, statement: CreateIndex) -> None:
    table = tables.of(names.require(context, statement.table, tables.MODEL, DEFINE))
    wanted = statement.name[1]
    taken = lifecycle.relation_names(context.txn, table.container.namespace)
    if statement.if_missing and wanted.casefold() in map(str.casefold, taken):
        return
    if len(statement.fields) > MAX_FIELDS:
        raise Unsupported(f"an index has {MAX_FIELDS} columns at most").coded("54011")
    fields, computed, parts = [], [], []
    for at, (text, direction) in enumerate(statement.fields):
        text = constraints.unqualified(text, table)
        node, tokens = expressions.tree(text), lexer.tokens(text)
        if len(tokens) == 2 or (node is not None and node.kind == "column"):
            written = node.value[1] if node and node.kind == "column" else tokens[0].value
            text = table.field(written).name
            parts.append(text)
        else:
            computed.append(at)
            parts.append(node.kind if node and node.kind.isalpha() else "expr")
            _require_columns(table, node)
        fields.append((text, direction))
    where = constraints.unqualified(statement.where, table)
    _require_columns(table, expressions.tree(where) if where else None)
    options = {
        terms.COMPUTED: computed,
        terms.WHERE: where,
        terms.NULLS_EQUAL: statement.nulls_equal,
    }
    name = constraints.relation_name(context, table.place, wanted, parts, "idx")
    table = lifecycle.add_index(context.txn, table, name, tuple(fields), statement.unique, options)
    lifecycle.settle(context.txn, table)


def find(context: Context, name: Name) -> tuple[Table, str] | None:
    """The table that has an index or a primary key of this name, and the name as it is spelled.

    It is for changing. Only what the user may read is searched.
    """
    readable = catalog.containers(context.txn)
    for namespace in names.namespaces(context, name[0]):
        for container in readable:
            if container.model == tables.MODEL and _is_in(container, namespace):
                table = tables.of(container)
                own = [each.name for each in table.indexes if not each.options.get(terms.HIDDEN)]
                for spelled in own + [table.key_name] * table.chosen_keys:
                    if spelled.casefold() == name[1].casefold():
                        return references.seen(context.txn, table.place, DEFINE), spelled
    return None


def _is_in(container: catalog.Container, namespace: str) -> bool:
    return container.namespace.casefold() == namespace.casefold()


def _require_columns(table: Table, node: expressions.Node | None) -> None:
    for each in node.walk() if node else ():
        if each.kind == "column":
            table.field(each.value[1])
