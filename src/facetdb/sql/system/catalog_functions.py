"""Functions that look things up in the catalog. Each takes a relation by its oid or by its name.

A `regclass` or its like is an oid. `dialect.idioms` asks for the name wherever one is shown.
"""

from __future__ import annotations

import json
from collections.abc import Callable

from facetdb.errors import Error, NotFound, QueryError
from facetdb.models.tables import views
from facetdb.models.tables.language import types
from facetdb.models.tables.language.mentions import spelled
from facetdb.sql import names, oids
from facetdb.sql.context import Context
from facetdb.sql.system import definitions, roles
from facetdb.sql.system.inventory import VIEW, Listing
from facetdb.sql.system.relations import CATALOG
from facetdb.sql.system.routines import MACROS, F, hosted

Finder = Callable[[Listing, str], int | None]

_TYPES = {name: row.oid for row in oids.TYPES.values() for name in (row.sql_name, row.name)}
_TYPES["char"] = oids.OIDS["bpchar"]


def _looking(*functions: str, returns: str = "VARCHAR") -> Callable[[F], F]:
    return hosted(*functions, returns=returns, reads=True, subject=Listing)


def _constant(value: str, arities: tuple[int, ...], *functions: str) -> None:
    forms = (f"({', '.join('abcd'[:count])}) AS {value}" for count in arities)
    MACROS.update(dict.fromkeys(functions, ", ".join(forms)))


_constant("true", (1,), *(f"pg_{each}_is_visible" for each in ("type", "collation", "function")))
_constant("false", (0,), "pg_is_in_recovery")
_constant("false", (1,), "pg_relation_is_publishable", "pg_is_other_temp_schema")
_constant("CAST(0 AS BIGINT)", (0,), "pg_my_temp_schema")
_constant("''", (0,), "pg_advisory_unlock_all")
_constant("'UTF8'", (0,), "pg_client_encoding", "getdatabaseencoding")
_constant(  # These describe what FacetDB has none of.
    "CAST(NULL AS VARCHAR)",
    (1, 2),
    *("pg_get_triggerdef", "pg_get_ruledef", "pg_get_partkeydef", "pg_get_functiondef"),
    *("pg_get_function_result", "pg_get_function_arguments", "pg_get_statisticsobjdef_columns"),
    *("pg_get_function_identity_arguments", "shobj_description", "pg_tablespace_location"),
)
_constant(  # Containers share their storage, so their sizes are not known.
    "CAST(NULL AS BIGINT)",
    (1, 2),
    *(f"pg_{each}_size" for each in ("relation", "table", "indexes", "total_relation", "database")),
)
MACROS.update(
    format_type="(a, b) AS facetdb_format_type(a, coalesce(CAST(b AS VARCHAR), ''))",
    pg_encoding_to_char="(a) AS CASE WHEN a = 6 THEN 'UTF8' WHEN a IS NOT NULL THEN '' END",
    current_schemas="(a) AS CAST(CAST(facetdb_schemas(a) AS JSON) AS VARCHAR[])",
    pg_get_keywords="""() AS TABLE SELECT keyword_name AS word, keyword_category AS catdesc,
        upper(keyword_category[1]) AS catcode FROM duckdb_keywords()""",
    facetdb_regproc=r"(a) AS regexp_replace(CAST(a AS VARCHAR), '^pg_catalog\.', '')",
    facetdb_regproc_name="(a) AS a",
    _pg_expandarray="(a) AS unnest(list_transform(a, lambda v, i: {'x': v, 'n': CAST(i AS INT)}))",
)


def _relation_oid(listing: Listing, given: str) -> int | None:
    return found.oid if (found := listing.relation(given)) else None


def _relation_name(listing: Listing, oid: int) -> str | None:
    return listing.shown(found.place) if (found := listing.inventory.relations.get(oid)) else None


def _type_oid(listing: Listing, given: str) -> int | None:
    text = given.strip().lower().removeprefix(f"{CATALOG}.")
    try:
        return _TYPES.get(text) or _TYPES.get(text.strip('"')) or _declared_oid(text)
    except Error:
        return None


def _declared_oid(text: str) -> int:
    varying = text.startswith(("varchar", "character varying")) and "(" not in text
    return oids.oid_of(types.named(text.replace("[", "(1)[", 1) if varying else text))


def _type_name(listing: Listing, oid: int) -> str | None:
    return definitions.type_name(oid) if oid in oids.TYPES else None


def _namespace_oid(listing: Listing, given: str) -> int | None:
    known = {name.casefold(): oid for name, oid in listing.inventory.namespaces.items()}
    return known.get(_schema(listing, names.from_text(given)[1]).casefold())


def _namespace_name(listing: Listing, oid: int) -> str | None:
    found = (name for name, its in listing.inventory.namespaces.items() if its == oid)
    return next(map(spelled, found), None)


def _role_oid(listing: Listing, given: str) -> int | None:
    return found.oid if (found := roles.find(listing, names.from_text(given)[1])) else None


def _role_name(listing: Listing, oid: int) -> str | None:
    return spelled(found.name) if (found := roles.find(listing, str(oid))) else None


def _register(
    kind: str, noun: str, state: str, find: Finder, name: Callable[[Listing, int], str | None]
) -> None:
    """The cast to a type such as `regclass`, its `to_` function, and its cast to text."""

    def cast(listing: Listing, given: str) -> int:
        oid = int(given) if given.isdecimal() else find(listing, given)
        if oid is None:
            raise NotFound(f"there is no {noun} named {given}").coded(state)
        return oid

    def shown(listing: Listing, oid: str) -> str:
        return (name(listing, int(oid)) if oid.isdecimal() else None) or (
            "-" if oid == "0" else oid
        )

    _looking(f"to_{kind}", returns="BIGINT")(find)
    _looking(f"facetdb_{kind}", returns="BIGINT")(cast)
    _looking(f"facetdb_{kind}_name")(shown)


_register("regclass", "relation", "42P01", _relation_oid, _relation_name)
_register("regtype", "type", "42704", _type_oid, _type_name)
_register("regnamespace", "schema", "3F000", _namespace_oid, _namespace_name)
_register("regrole", "role", "42704", _role_oid, _role_name)


@_looking("facetdb_schema")
def _schema(listing: Listing, name: str) -> str:
    """What the catalog calls a schema that a statement calls `name`."""
    return listing.schema(name)


@hosted("facetdb_schemas")
def _path(context: Context, implicit: str) -> str:
    return json.dumps([CATALOG] * _is_on(implicit) + list(context.client.settings.path))


@hosted("facetdb_format_type")
def _format_type(context: Context, oid: str, modifier: str) -> str:
    return definitions.type_name(_number(oid), _number(modifier) if modifier else None)


@_looking("pg_get_userbyid")
def _user(listing: Listing, oid: str) -> str:
    found = roles.find(listing, str(_number(oid)))
    return found.name if found else f"unknown (OID={oid})"


@_looking("pg_table_is_visible", returns="BOOLEAN")
def _is_visible(listing: Listing, given: str) -> bool | None:
    return listing.is_visible(found) if (found := listing.relation(given)) else None


@_looking("pg_get_expr")
def _expression(listing: Listing, text: str, given: str, pretty: str = "false") -> str:
    """The catalog has the text already. Only its pretty form must be found."""
    owner = listing.relation(given) if _is_on(pretty) else None
    for key in owner.keys if owner else ():
        if definitions.predicate(key, pretty=False) == text:
            return definitions.predicate(key, pretty=True) or text
    return text[1:-1] if owner and _is_bracketed(text) else text


@_looking("pg_get_constraintdef")
def _constraint(listing: Listing, oid: str, pretty: str = "false") -> str | None:
    found = listing.inventory.constraints.get(_number(oid))
    return definitions.constraint(listing, found, _is_on(pretty)) if found else None


@_looking("pg_get_indexdef")
def _index(listing: Listing, given: str, column: str = "0", pretty: str = "false") -> str | None:
    if (key := listing.inventory.keys.get(_relation_oid(listing, given) or 0)) is None:
        return None
    if not (number := _number(column)):
        return definitions.index(listing, key, _is_on(pretty))
    parts = definitions.index_parts(key, _is_on(pretty))
    return parts[number - 1] if 0 < number <= len(parts) else ""


@_looking("pg_get_viewdef")
def _view(listing: Listing, given: str, pretty: str = "false") -> str | None:
    found = listing.relation(given)
    if found is None or found.kind != VIEW or found.container is None:
        return None
    return definitions.view(listing, views.of(found.container).query)


@_looking("obj_description")
def _comment(listing: Listing, given: str, catalog: str = "pg_class") -> str | None:
    found = listing.relation(given) if catalog == "pg_class" else None
    return found.comment if found else None


@_looking("col_description")
def _column_comment(listing: Listing, given: str, column: str) -> str | None:
    found, number = listing.relation(given), _number(column)
    fields = found.declared if found else ()
    return fields[number - 1].comment if 0 < number <= len(fields) else None


def _number(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise QueryError(f"{text!r:.80} is not an integer").coded("22P02")
    return int(text)


def _is_on(text: str) -> bool:
    return text.lower() in ("true", "t", "on", "yes", "1")


def _is_bracketed(text: str) -> bool:
    return text.startswith("(") and text.endswith(")") and "(" not in text[1:]
