"""`xpath` and `xpath_exists`, on any text or blob that is an XML document."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from facetdb.core import deadlines
from facetdb.errors import Error, InvalidArgument
from facetdb.sql.context import Context
from facetdb.sql.system.routines import MACROS, hosted

Column = Sequence[str]

_DOCUMENT = """typeof(d) = 'BLOB',
    CASE WHEN typeof(d) = 'BLOB' THEN base64(CAST(d AS BLOB)) ELSE CAST(d AS VARCHAR) END"""
_FORMS = {
    "d, p": "p, 'null', 'null'",
    "d, p, n": "p, coalesce(to_json(n), 'null'), 'null'",
    "d, p, n, v": "p, coalesce(to_json(n), 'null'), coalesce(to_json(v), 'null')",
}


def _macro(wanted: str, returns: str) -> str:
    call = f"facetdb_xpath('{wanted}', {_DOCUMENT}, {{}})"
    return ", ".join(
        f"({names}) AS CAST(CAST({call.format(rest)} AS JSON) AS {returns})"
        for names, rest in _FORMS.items()
    )


MACROS.update(xpath=_macro("texts", "VARCHAR[]"), xpath_exists=_macro("filter", "BOOLEAN"))


class _Statement:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.fault: Error | None = None
        """The first. DuckDB's other threads each have rows waiting, which must not run on."""

    def check(self) -> None:
        if self.fault is not None:
            raise self.fault
        self._context.heed()


@hosted("facetdb_xpath", volatile=True, subject=_Statement, batched=True)
def _xpath(
    statement: _Statement,
    wanted: Column,
    are_blobs: Column,
    documents: Column,
    expressions: Column,
    namespaces: Column,
    variables: Column,
) -> list[str]:
    from facetdb.models.xml import parsing, xpath

    @cache
    def path(expression: str, values: str, prefixes: str) -> xpath.XPath:
        given = _mapping(values, "variables"), _mapping(prefixes, "namespaces")
        return xpath.XPath(expression, *given, wanted[0])

    texts = (
        parsing.decode(base64.b64decode(document)) if is_blob == "true" else document
        for is_blob, document in zip(are_blobs, documents, strict=True)
    )
    asked = zip(map(path, expressions, variables, namespaces), texts, strict=True)
    deadline = deadlines.Deadline(deadlines.TIMEOUT, statement.check)
    try:
        return list(map(json.dumps, xpath.answers(asked, deadline)))
    except Error as error:
        statement.fault = error
        raise


def _mapping(text: str, what: str) -> dict[str, Any]:
    """From a struct, a map, or as in PostgreSQL a list of pairs."""
    match json.loads(text):
        case None:
            return {}
        case dict(found):
            return found
        case list(pairs) if all(isinstance(each, list) and len(each) == 2 for each in pairs):
            return {str(name): value for name, value in pairs}
    raise InvalidArgument(f"the {what} of xpath() are a struct, as in {{'name': 'value'}}")
