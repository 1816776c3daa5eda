"""Running the statements of the security policy: from SQL's names to `core.security`."""

from __future__ import annotations

import re

from facetdb.core import catalog
from facetdb.core.access import ADMINISTER
from facetdb.core.catalog import MAIN, SHARED, Container
from facetdb.core.security import accounts, gate, grants, marks, tables
from facetdb.core.security.grants import Target
from facetdb.errors import InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.graph import names as graph_names
from facetdb.models.rdf import terms
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.syntax import policies
from facetdb.sql.syntax.policies import Given, Object, Path, Text

_KEYS, _GRAPH, _RDF = SHARED
_RDF_PARTS = "RDF GRAPH 'iri', RDF DEFAULT GRAPH or RDF PREDICATE 'iri'"
_PARTS = {_KEYS: "KEYS 'pattern'", _GRAPH: "graph, and hide parts with LABEL", _RDF: _RDF_PARTS}


def account(context: Context, statement: policies.Account) -> None:
    options = statement.options and {
        name: _text(context, value) if type(value) is Given else value
        for name, value in statement.options.items()
    }
    if statement.tag.startswith("CREATE"):
        accounts.create(context.txn, statement.name, options)
    else:
        accounts.alter(context.txn, statement.name, options or {})


def drop_accounts(context: Context, statement: policies.DropAccounts) -> None:
    for name in statement.names:
        accounts.drop(context.txn, name, missing_ok=statement.if_exists)


def grant(context: Context, statement: policies.Grant) -> None:
    txn, held = context.txn, statement.tag == "GRANT"
    gate.require(txn, ADMINISTER)
    for grantee in statement.grantees:
        for each in statement.objects:
            target = _target(context, each) if held else _revoked(context, each, grantee)
            grants.set_privileges(txn, grantee, statement.privileges, target, held=held)
        for role in statement.roles:
            grants.set_role(txn, grantee, role, held=held)
        for token in statement.tokens:
            grants.set_token(txn, grantee, _text(context, token) or "", held=held)


def label(context: Context, statement: policies.Label) -> None:
    txn, (kind, written), value = context.txn, statement.subject, statement.value
    gate.require(txn, ADMINISTER)
    if kind == "KEYS":
        container, path = catalog.shared(txn, _KEYS), written
    elif kind == "RDF":
        container, path = catalog.shared(txn, _RDF), (_rdf_part(*written),)
    else:
        container, path = _labelled(context, written)
    if not statement.by_field:
        assert not isinstance(value, tuple) or isinstance(value, Given)
        marks.label_as(txn, container, path, _text(context, value))
        return
    assert not isinstance(value, str | Given)
    is_graph = container.namespace == _GRAPH
    if len(path) > is_graph:
        raise QueryError("BY labels whole records, so name only what holds them before it")
    marks.label_by(txn, container, (path or ("",)) * is_graph, value)


def audit(context: Context, statement: policies.Audit) -> None:
    gate.require(context.txn, ADMINISTER)
    for each in statement.objects:
        namespace, name, part = target = _target(context, each)
        if part or not (name or namespace in SHARED):
            raise Unsupported(f"AUDIT takes whole containers, and not {target}")
        if name and statement.tag == "AUDIT" and not catalog.find(context.txn, namespace, name):
            raise names.missing(context, (namespace, name))
        on = statement.tag == "AUDIT"
        marks.set_audited(context.txn, namespace, name, statement.privileges, on=on)


def _target(context: Context, written: Object) -> Target:
    """A container need not exist, so that one can be granted before its first write."""
    kind, path = written
    if kind == "KEYS":
        return Target(_KEYS, "", path[0])
    if kind == "RDF":
        return Target(_RDF, "", _rdf_part(*path))
    if kind == "SCHEMA":
        return Target(names.namespaces(context, path[0])[-1] if path else "")
    if kind in ("TABLE", "SEQUENCE") and len(path) == 1:  # Never a namespace of that name.
        found = names.find(context, ("", path[0]))
        return Target(
            *((found.namespace, found.name) if found else names.place(context, ("", path[0])))
        )
    if (shared := path[0].casefold()) in SHARED:
        if len(path) > 1:
            part = _PARTS[shared]
            raise Unsupported(f"{'.'.join(path)} cannot be granted by itself; grant ON {part}")
        return Target(shared)
    for container, rest in _readings(context, path):
        if not rest and kind != "FAMILY":
            return Target(container.namespace, container.name)
        if len(rest) == 1 and container.model == "wide":
            return Target(container.namespace, container.name, _family(container, rest[0]))
    if kind == "FAMILY" and len(path) > 1:
        return Target(*names.place(context, ("", *path)[-3:-1]), path[-1])  # type: ignore[arg-type]
    if len(path) > 2 or kind == "FAMILY" or (len(path) > 1 and _readings(context, path)):
        said = "only a wide table's family can be granted by itself; hide a field with LABEL"
        raise Unsupported(f"{'.'.join(path)}: {said}")
    if len(path) == 1 and catalog.within(context.txn, path[0]):
        return Target(path[0])
    return Target(*names.place(context, (path[0], path[1]) if len(path) > 1 else ("", path[0])))


def _revoked(context: Context, written: Object, grantee: str) -> Target:
    """What a name means depends on what exists, so it may have meant another thing when granted."""
    kind, path = written
    if kind:
        return _target(context, written)
    searched = [each.casefold() for each in names.namespaces(context, "")]
    meant = [tuple(step.casefold() for step in path)]
    meant += [(namespace, *meant[0]) for namespace in searched]
    held = {Target(*grant[2:]) for grant in tables.grants(context.txn, grantee.casefold())}
    held = {each for each in held if tuple(filter(None, map(str.casefold, each))) in meant}
    if len(held) == 1 and (only := held.pop()).namespace not in SHARED:
        return only
    return _target(context, written)


def _rdf_part(kind: str, iri: str | None = None) -> str:
    """A prefixed name is a valid IRI too, and a label on it would hide nothing."""
    if iri is None:
        return kind
    if iri.startswith("<") and iri.endswith(">"):
        return f"{kind} {terms.iri(iri[1:-1])}"
    if re.fullmatch("[^:/]*:[^:/]*", iri):
        raise InvalidArgument(
            f"{iri} looks like a prefixed name. Write the IRI in full, or '<{iri}>' if this is it."
        )
    return f"{kind} {terms.iri(iri)}"


def _family(container: Container, written: str) -> str:
    """A PostgreSQL client has put it in lower case, unless it was quoted."""
    known: list[str] = list(container.definition["families"])
    found = [written] if written in known else [f for f in known if f.lower() == written.lower()]
    if len(found) != 1:
        raise NotFound(f"{container} has no family named {written}").coded("42703")
    return found[0]


def _labelled(context: Context, path: Path) -> tuple[Container, Path]:
    """It must exist, or be named by the policy: a label on a mistyped name would hide nothing."""
    if (shared := path[0].casefold()) in SHARED:
        if shared == _KEYS:
            raise Unsupported("keys are labelled by their names; write LABEL KEYS 'pattern'")
        if shared == _RDF and len(path) > 1:
            raise Unsupported(f"quads are labelled by graph or predicate; LABEL {_RDF_PARTS}")
        graph = catalog.shared(context.txn, shared)
        head = (graph_names.behind(context.txn, graph, table) for table in path[1:2])
        return graph, (*head, *path[2:])
    readings = _readings(context, path) or _awaited(context, path)
    if not readings:
        is_qualified = len(path) > 1 and catalog.within(context.txn, path[0])
        missing = names.missing(context, (path[0], path[1]) if is_qualified else ("", path[0]))
        advice = "Nothing was labelled; first create it, or grant something on it."
        raise NotFound(f"{missing}{'.' * (str(missing)[-1] != '?')} {advice}")
    if len(readings) > 1:
        [(one, _), (other, _)] = readings
        raise InvalidArgument(
            f"{'.'.join(path)} may be in {one} or in {other}. For the first, SET search_path to "
            f"{one.namespace} and leave that out; for the second, begin with {other.namespace}."
        ).coded("42P09")
    return readings[0]


def _readings(context: Context, path: Path) -> list[tuple[Container, Path]]:
    """The containers that a path may begin with, with its namespace and then without."""
    found = ((names.find(context, name), rest) for name, rest in _ways(path))
    return [(container, rest) for container, rest in found if container is not None]


def _awaited(context: Context, path: Path) -> list[tuple[Container, Path]]:
    places = ((names.place(context, name), rest) for name, rest in _ways(path))
    found = ((marks.awaited(context.txn, *place), rest) for place, rest in places)
    return [(container, rest) for container, rest in found if container is not None]


def _ways(path: Path) -> list[tuple[tuple[str, str], Path]]:
    ways = [((path[0], path[1]), path[2:])] if len(path) > 1 else []
    return ways if ways and path[0].casefold() == MAIN else [*ways, (("", path[0]), path[1:])]


def _text(context: Context, written: Text) -> str | None:
    value = context.params[written.key] if isinstance(written, Given) else written
    if not isinstance(value, str | None):
        raise InvalidArgument(f"this parameter is text, not {type(value).__name__}")
    return value
