"""What a name in a statement stands for, by the search path.

PostgreSQL's `public` is `main` here, unless another model has made a namespace of that name.

A place on the path where the user has been granted nothing is passed over, whatever is there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from facetdb.core import catalog, records
from facetdb.core.access import SELECT, Privilege
from facetdb.core.catalog import MAIN, Container
from facetdb.core.columns import BIGINT, VARCHAR, quote
from facetdb.core.records import Source
from facetdb.core.security import gate
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import sequences
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Field
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.tables.language.lexer import Token
from facetdb.models.tables.table import Table
from facetdb.sql import system
from facetdb.sql.oids import OID

if TYPE_CHECKING:
    from facetdb.sql.context import Context

INTERNAL = "facetdb internal"
"""The schema of the views that no user names."""
SYSTEM_TYPES = {"OID": OID, "XID": BIGINT, "NAME": VARCHAR}
"""Types that only the system catalog has, and what they are here."""
KEY_NAME = "facetdb key"
ROW_KEY = quote(KEY_NAME)


def internal(name: str) -> str:
    return f"{quote(INTERNAL)}.{quote(name)}"


def namespaces(context: Context, written: str) -> tuple[str, ...]:
    if not written:
        return context.client.settings.path
    return (written, MAIN) if written.lower() == "public" else (written,)


def find(context: Context, name: Name, *needs: Privilege) -> Container | None:
    if SELECT in needs and _is_system(name):
        return None
    for namespace in _searched(context, name, needs):
        if namespace != MAIN and namespace.casefold() in catalog.SHARED:
            for privilege in needs:  # Its sources are no containers, and are granted together.
                gate.require(context.txn, privilege, namespace)
        elif (container := catalog.find(context.txn, namespace, name[1], *needs)) is not None:
            return container
    return None


def require(context: Context, name: Name, model: str, *needs: Privilege) -> Container:
    container = find(context, name, *needs)
    if container is None:
        raise missing(context, name)
    if container.model != model:
        said = f"{container} is {catalog.noun(container.model)}, not {catalog.noun(model)}"
        raise Unsupported(said).coded("42809")
    return container


def source(context: Context, name: Name) -> Source | None:
    if _is_system(name):
        return None
    for namespace in _searched(context, name, (SELECT,)):
        if (found := records.find_source(context.txn, namespace, name[1])) is not None:
            return found
    return None


def missing(context: Context, name: Name) -> Exception:
    """Why a statement cannot use a name that `find` or `source` did not know."""
    if name[0].casefold() in catalog.SHARED and source(context, name) is not None:
        said = f"{'.'.join(name)} is a view of a model; change it through that model's own methods"
        return Unsupported(said).coded("42809")
    return records.missing_source(context.txn, name[0] or MAIN, name[1])


def place(context: Context, name: Name) -> Name:
    """Where a new container of this name goes."""
    choices = namespaces(context, name[0])
    if not choices:
        raise NotFound("search_path names no schema to create in").coded("3F000")
    return catalog.spelling(context.txn, choices[-1] if name[0] else choices[0]), name[1]


def sequence(context: Context, text: str, *needs: Privilege) -> Container:
    """The one that `nextval` means."""
    container = find(context, from_text(text), *needs)
    if container is None or container.model != sequences.MODEL:
        raise NotFound(f"there is no sequence named {text}")
    return container


def default_sequence(context: Context, text: str) -> Container | None:
    """The one that a column's default means, for any user and path. It may leave out main."""
    written, name = from_text(text)
    for namespace in namespaces(context, written or MAIN):
        if (container := catalog.entry(context.txn, namespace, name)) is not None:
            return container if container.model == sequences.MODEL else None
    return None


def drawn_by(default: str) -> Iterator[tuple[Token, int]]:
    """Each string that names a sequence to `nextval`, and where it ends with its cast."""
    found = lexer.tokens(default)
    for at, token in enumerate(found[2:], start=2):
        if token.kind == lexer.STRING and found[at - 2].word == "NEXTVAL":
            cast = [each.word for each in found[at + 1 : at + 3]] == ["::", "REGCLASS"]
            if cast or found[at + 1].word in (")", "::"):
                yield token, found[at + 2 * cast].end


def drawing_from(context: Context, drawn: Container) -> Iterator[tuple[Table, Field, str]]:
    """The columns whose defaults name a sequence, each with the string that names it."""
    for container in catalog.within(context.txn):
        for field in tables.of(container).fields if container.model == tables.MODEL else ():
            for token, _ in drawn_by(field.default or ""):
                if default_sequence(context, token.value) is drawn:
                    yield tables.of(container), field, token.value


@lru_cache(maxsize=1024)
def _is_system(name: Name) -> bool:
    """Anyone may read those, and they come first."""
    return name[0].lower() in ("pg_catalog", "information_schema") or system.has(name)


def _searched(context: Context, name: Name, needs: Sequence[Privilege]) -> Sequence[str]:
    """The namespaces to ask the catalog about, in turn. If it would refuse all, just one."""
    listed = namespaces(context, name[0]) if name[0] else context.client.settings.path
    if len(listed) < 2:
        return listed
    txn, asked = context.txn, []
    for namespace in listed:
        place = _granted_as(namespace, name[1])
        if gate.knows(txn, *place) and (
            all(gate.allows(txn, each, *place) for each in needs) or catalog.entry(txn, *place)
        ):
            asked.append(namespace)
    return asked or [listed[-1] if name[0] else listed[0]]


def _granted_as(namespace: str, name: str) -> Name:
    return namespace, "" if namespace.casefold() in catalog.SHARED else name


@lru_cache(maxsize=1024)
def from_text(text: str) -> Name:
    try:
        cursor = Cursor(text)
        name = cursor.qualified()
        cursor.finish()
    except QueryError:
        raise QueryError(f"{text!r:.80} is not a name").coded("42602") from None
    return name


def spelled(name: Name) -> str:
    return ".".join(map(quote, filter(None, name)))
