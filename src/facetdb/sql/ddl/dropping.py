"""DROP and TRUNCATE."""

from __future__ import annotations

from facetdb.core import catalog
from facetdb.core.access import DEFINE, DELETE
from facetdb.core.catalog import Container
from facetdb.core.security import gate
from facetdb.core.security.tables import NAMESPACE as ADMIN
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import dependents, lifecycle, references, sequences, terms, views
from facetdb.models.tables import table as tables
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import indexes, warehouse
from facetdb.sql.syntax.definitions import Drop, Truncate

_MODELS = {"VIEW": views.MODEL, "SEQUENCE": sequences.MODEL}


def drop(context: Context, statement: Drop) -> None:
    """DROP TABLE drops a collection or a wide table too: to SQL they are tables."""
    doomed: list[Container] = []
    for name in statement.names:
        if statement.kind == "INDEX":
            _drop_index(context, statement, name)
        elif statement.kind == "SCHEMA":
            doomed += _schema(context, statement, name[1])
        elif (container := names.find(context, name, DEFINE)) is not None:
            if container.model in _MODELS.values() or statement.kind in _MODELS:
                names.require(context, name, _MODELS.get(statement.kind, tables.MODEL), DEFINE)
            if statement.kind == "SEQUENCE":
                _free_defaults(context, container, statement.cascade)
            doomed.append(container)
        elif not statement.if_exists or name[0].casefold() in catalog.SHARED:
            raise names.missing(context, name)
    lifecycle.drop(context.txn, doomed, cascade=statement.cascade)


def truncate(context: Context, statement: Truncate) -> None:
    txn = context.txn
    plain = [name for name in statement.names if not warehouse.truncate(context, name)]
    waiting = [names.require(context, name, tables.MODEL, DELETE) for name in plain]
    emptied = {container.id: tables.of(container) for container in waiting}
    while waiting:
        parent = tables.of(waiting.pop())
        for child, _ in references.incoming(txn, parent):
            if child.container.id not in emptied:
                dependents.require(txn, child.place, parent)
                if not statement.cascade:
                    said = f"{child} has a foreign key to {parent}; truncate both, or add CASCADE"
                    raise Unsupported(said)
                waiting.append(names.require(context, child.place, tables.MODEL, DELETE))
                emptied[child.container.id] = tables.of(waiting[-1])
    for table in emptied.values():
        lifecycle.truncate(txn, table)
        for field in table.fields if statement.restart else ():
            if owned := lifecycle.owned_sequence(txn, table, field):
                gate.require(txn, DEFINE, *table.place)
                counter = sequences.of(owned)
                with txn.as_system():
                    sequences.restart(txn, owned, counter._replace(next=counter.start))


def _drop_index(context: Context, statement: Drop, name: Name) -> None:
    found = indexes.find(context, name)
    if found is None:
        _refuse_cql_index(context, name)
        if statement.if_exists:
            return
        raise NotFound(f"there is no index named {name[1]}").coded("42704")
    table, spelled = found
    if not any(i.name == spelled and not i.options.get(terms.CONSTRAINT) for i in table.indexes):
        said = f"{spelled} is a constraint of {table}; use ALTER TABLE ... DROP CONSTRAINT"
        raise QueryError(said).coded("2BP01")
    table = tables.of(catalog.drop_index(context.txn, table.container, spelled))
    lifecycle.release(context.txn, table, f"the index {spelled}", statement.cascade)


def _refuse_cql_index(context: Context, name: Name) -> None:
    searched = {namespace.casefold() for namespace in names.namespaces(context, name[0])}
    for container in catalog.containers(context.txn):
        is_candidate = container.model == "cql" and container.namespace.casefold() in searched
        if is_candidate and any(i.name.casefold() == name[1].casefold() for i in container.indexes):
            said = f"{name[1]} is an index of the CQL table {container}; use DROP INDEX in CQL"
            raise Unsupported(said).coded("42809")


def _schema(context: Context, statement: Drop, written: str) -> list[Container]:
    """Main is emptied, and stays."""
    name = names.namespaces(context, written)[-1]
    gate.require(context.txn, DEFINE, name)
    if written.casefold() in catalog.SHARED:
        raise Unsupported(f"{written} belongs to a model, and cannot be dropped")
    if written.casefold() == ADMIN:
        raise Unsupported(f"{written} holds the security policy, and cannot be dropped")
    found = catalog.within(context.txn, name)
    if not (found or statement.if_exists or name.casefold() == catalog.MAIN):
        raise NotFound(f"there is no schema named {written}").coded("3F000")
    for container in found:
        if container.name and not statement.cascade:
            raise lifecycle.depended_on(f"the schema {written}", str(container))
    for container in () if statement.cascade else found:
        for label in container.definition.get("cql", {}).get("types", ()):
            raise lifecycle.depended_on(f"the schema {written}", f"the CQL type {label}")
    return found


def _free_defaults(context: Context, sequence: Container, cascade: bool) -> None:
    for table, field, _ in names.drawing_from(context, sequence):
        dependents.require(context.txn, table.place, sequence, *[DEFINE] * cascade)
        if not cascade or field.identity:
            raise lifecycle.depended_on(str(sequence), f"{field.name} of {table}")
        table = lifecycle.current(context.txn, table)
        freed = table.definition.with_field(field.name, default=None, sequence="")
        lifecycle.redefine(context.txn, table, freed)
