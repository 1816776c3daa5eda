"""What a name in a statement stands for, by the search path.

PostgreSQL's `public` is `main` here, unless another model has made a namespace of that name.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from facetdb.core import catalog, records
from facetdb.core.access import SELECT, Privilege
from facetdb.core.catalog import MAIN, Container
from facetdb.core.columns import BIGINT, VARCHAR, quote
from facetdb.core.records import Source
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import sequences
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Field
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.tables.table import Table
from facetdb.sql import system
from facetdb.sql.oids import OID

if TYPE_CHECKING:
    from facetdb.sql.context import Context

INTERNAL = "facetdb internal"
"""The schema of the views that no user names."""
SYSTEM_TYPES = {"OID": OID, "XID": BIGINT, "NAME": VARCHAR}
"""Types that only the system catalog has, and what they are here."""
ROW_KEY = quote("facetdb key")


def internal(name: str) -> str:
    return f"{quote(INTERNAL)}.{quote(name)}"


def namespaces(context: Context, written: str) -> tuple[str, ...]:
    if not written:
        return context.client.settings.path
    return (written, MAIN) if written.lower() == "public" else (written,)


def find(context: Context, name: Name, *needs: Privilege) -> Container | None:
    if SELECT in needs and system.has(name):  # Anyone may read these, and they come first.
        return None
    for namespace in namespaces(context, name[0]):
        if (container := catalog.find(context.txn, namespace, name[1], *needs)) is not None:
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
    for namespace in namespaces(context, name[0]):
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


def sequence(context: Context, text: str) -> Container:
    """The one that `nextval` means. A column's default leaves out the namespace if it is main."""
    if (container := _sequence(context, text)) is None:
        raise NotFound(f"there is no sequence named {text}")
    return container


def drawing_from(context: Context, drawn: Container) -> Iterator[tuple[Table, Field, str]]:
    """The columns whose defaults name a sequence, each with the string that names it."""
    for container in catalog.within(context.txn):
        for field in tables.of(container).fields if container.model == tables.MODEL else ():
            found = lexer.tokens(field.default or "")
            for call, _, argument in zip(found, found[1:], found[2:], strict=False):
                if call.word == "NEXTVAL" and _sequence(context, argument.value) is drawn:
                    yield tables.of(container), field, argument.value


def _sequence(context: Context, text: str) -> Container | None:
    name = from_text(text)
    container = find(context, name) or find(context, (name[0] or MAIN, name[1]))
    return container if container and container.model == sequences.MODEL else None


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
