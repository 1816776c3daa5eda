"""`has_table_privilege` and its kin. Each takes a role first, or else means the session's user.

To ask about anyone but oneself and one's own roles takes SELECT on `admin.grants`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from facetdb.core import catalog
from facetdb.core.access import DEFINE, DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.security import gate, policy, tables
from facetdb.core.security.policy import Rights
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names
from facetdb.sql.system import roles
from facetdb.sql.system.inventory import Listing
from facetdb.sql.system.relations import CATALOG, INFORMATION_SCHEMA
from facetdb.sql.system.routines import F, hosted

_OF_TABLES = {each.name: each for each in (SELECT, INSERT, UPDATE, DELETE)}
_OF_TABLES |= {"TRUNCATE": DELETE, "REFERENCES": DEFINE, "TRIGGER": DEFINE}
_OF_SEQUENCES = {"SELECT": SELECT, "UPDATE": UPDATE, "USAGE": UPDATE}
_DELEGABLE = " WITH GRANT OPTION", " WITH ADMIN OPTION"


def _asking(*functions: str) -> Callable[[F], F]:
    return hosted(*functions, returns="BOOLEAN", reads=True, subject=Listing)


@_asking("has_table_privilege", "has_any_column_privilege")
def _table(listing: Listing, first: str, second: str, third: str | None = None) -> bool | None:
    rights, (given, wanted) = _whose(listing, first, second, third)
    return _holds(listing, rights, given, wanted, _OF_TABLES)


@_asking("has_sequence_privilege")
def _sequence(listing: Listing, first: str, second: str, third: str | None = None) -> bool | None:
    rights, (given, wanted) = _whose(listing, first, second, third)
    return _holds(listing, rights, given, wanted, _OF_SEQUENCES)


@_asking("has_column_privilege")
def _column(listing: Listing, a: str, b: str, c: str, d: str | None = None) -> bool | None:
    rights, (given, column, wanted) = _whose(listing, a, b, c, d)
    if column.isdecimal() and (found := listing.relation(given)):
        fields, number = listing.fields(found), int(column)
        if not 0 < number <= len(fields):
            return None
        column = fields[number - 1].name
    return _holds(listing, rights, given, wanted, _OF_TABLES, column)


@_asking("has_schema_privilege")
def _schema(listing: Listing, first: str, second: str, third: str | None = None) -> bool:
    rights, (given, wanted) = _whose(listing, first, second, third)
    words, name = _words(rights, wanted, ("USAGE", "CREATE")), listing.schema(given)
    known = listing.inventory.namespaces.items()
    found = next((each for each, oid in known if name in (each, str(oid))), None)
    if found is None and gate.allows(listing.context.txn, SELECT, name, ""):
        raise NotFound(f"there is no schema named {given}").coded("3F000")
    name = found or name
    is_system = name in (CATALOG, INFORMATION_SCHEMA)
    may_create = not is_system and name != tables.NAMESPACE and rights.allows(DEFINE, name, "")
    may_use = is_system or rights.reaches(name)
    return ("CREATE" in words and may_create) or ("USAGE" in words and may_use)


@_asking("has_database_privilege")
def _database(listing: Listing, first: str, second: str, third: str | None = None) -> bool:
    rights, (_, wanted) = _whose(listing, first, second, third)
    words = _words(rights, wanted, ("CONNECT", "CREATE", "TEMPORARY", "TEMP"))
    return "CONNECT" in words or ("CREATE" in words and rights.allows(DEFINE, "", ""))


@_asking("pg_has_role")
def _role(listing: Listing, first: str, second: str, third: str | None = None) -> bool:
    rights, (given, wanted) = _whose(listing, first, second, third)
    who = roles.find(listing, listing.user if third is None else first)
    role, words = roles.named(listing, given), _words(rights, wanted, ("MEMBER", "USAGE", "SET"))
    return bool(words) and (rights.total or role == who or role.name.casefold() in rights.roles)


def _whose(listing: Listing, *arguments: str | None) -> tuple[Rights, list[str]]:
    """The rights that are asked about, and the arguments after the role."""
    txn, given = listing.context.txn, [each for each in arguments if each is not None]
    if len(given) < len(arguments):
        return policy.rights(txn), given
    written, *rest = given
    if written == tables.PUBLIC:
        return Rights(policy.of(txn), policy.grants_of(txn, tables.PUBLIC)), rest
    role = roles.find(listing, written)
    if role is None or role.name.casefold() not in roles.own(listing):
        gate.require(txn, SELECT, tables.NAMESPACE, "grants")
    role = roles.named(listing, written)
    grants = policy.grants_of(txn, role.name, tables.PUBLIC)
    return Rights(policy.of(txn), grants, total=role.superuser), rest


def _holds(
    listing: Listing,
    rights: Rights,
    given: str,
    wanted: str,
    meanings: Mapping[str, Privilege],
    column: str | None = None,
) -> bool | None:
    words = _words(rights, wanted, meanings)
    if (found := listing.relation(given)) is None and given.isdecimal():
        return None
    if found is not None and found.container is None:
        return "SELECT" in words
    container = found and found.container
    place = (container.namespace, container.name) if container else _unlisted(listing, given)
    if place is None:
        return False
    sight = rights.sight(tables.place(*place))
    barred = set[str]()
    if place[0] == tables.NAMESPACE:
        barred = meanings.keys() - {"SELECT"}
    elif sight is not None:
        is_hidden = column is not None and (column.casefold(),) in sight.hidden
        barred = {"TRUNCATE"} if sight.hidden or sight.by else set()
        barred |= {"SELECT", "UPDATE"} if is_hidden else set()
    return any(word not in barred and rights.allows(meanings[word], *place) for word in words)


def _unlisted(listing: Listing, given: str) -> Name | None:
    """What the user may write and not read. None for a name on which they have no grant."""
    txn, (written, name) = listing.context.txn, names.from_text(given)
    places = [(each, name) for each in names.namespaces(listing.context, written)]
    known = [place for place in places if gate.knows(txn, *place)]
    if known and not (known := [place for place in known if catalog.entry(txn, *place)]):
        raise NotFound(f"there is no relation named {given}")
    return next(iter(known), None)


def _words(rights: Rights, text: str, known: Collection[str]) -> list[str]:
    """Those of a list that might be held. Only a superuser passes a privilege on."""
    words = []
    for written in (each.strip().upper() for each in text.split(",")):
        word = written.removesuffix(_DELEGABLE[0]).removesuffix(_DELEGABLE[1])
        if word not in known:
            raise InvalidArgument(f"{text!r} is not a list of privileges").coded("22023")
        words += [word] * (word == written or rights.total)
    return words
