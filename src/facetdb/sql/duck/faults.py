"""DuckDB's errors as ours, each with the SQLSTATE that PostgreSQL gives the same fault."""

import re

import duckdb

from facetdb.errors import AccessDenied, Error, QueryError

_STATES: list[tuple[type[duckdb.Error], str, str]] = [
    (duckdb.Error, r"(?i)division by zero|modulo by zero", "22012"),
    (duckdb.Error, r"More than one row returned", "21000"),
    (duckdb.Error, r"Max expression depth", "54001"),
    (duckdb.Error, r"negative substring length", "22011"),
    (duckdb.Error, r"cannot take square root", "2201F"),
    (duckdb.Error, r"cannot take logarithm", "2201E"),
    (duckdb.ParserException, r"", "42601"),
    (duckdb.CatalogException, r"Function with name", "42883"),
    (duckdb.CatalogException, r"Table with name", "42P01"),
    (duckdb.CatalogException, r"", "42704"),
    (duckdb.BinderException, r"No function matches|best candidate|Cannot compare", "42883"),
    (duckdb.BinderException, r"GROUP BY|aggregate", "42803"),
    (duckdb.BinderException, r"Ambiguous", "42702"),
    (duckdb.BinderException, r"Referenced table", "42P01"),
    (duckdb.BinderException, r"(?i)column.*not (found|exist)|not have a column|find key", "42703"),
    (duckdb.BinderException, r"negative", "2201W"),
    (duckdb.BinderException, r"", "42804"),
    (duckdb.ConversionException, r"Unimplemented type for cast", "42846"),
    (duckdb.ConversionException, r"field value out of range", "22008"),
    (duckdb.ConversionException, r"out of range|Could not cast value|Failed to cast", "22003"),
    (duckdb.ConversionException, r'string "-?[0-9.]+(e[-+][0-9]+)?" to DECIMAL', "22003"),
    (duckdb.ConversionException, r"(?i)date|time|interval", "22007"),
    (duckdb.Error, r"Conversion Error|Could not convert|Malformed JSON", "22P02"),
    (duckdb.OutOfRangeException, r"", "22003"),
    (duckdb.OutOfMemoryException, r"", "53200"),
    (duckdb.InterruptException, r"", "57014"),
    (duckdb.PermissionException, r"", "42501"),
    (duckdb.IOException, r"", "58030"),
    (duckdb.NotImplementedException, r"", "0A000"),
    (duckdb.InvalidInputException, r"", "22023"),
]
_ADVICE = re.compile(
    r"\.? Use TRY\(.*|,? or SET \w+=\w+ to [^.]*|(?<!\s)\s*+Possible solutions:(?s:.*)"
)
"""What cannot be followed here."""
TITLE = re.compile(r"[A-Z][A-Za-z ]{0,30} Error: ")


def revived(error: OSError) -> duckdb.Error:
    """DuckDB's own error, of which Arrow's stream has kept only the text."""
    title = str(error).partition(" Error: ")[0].replace(" ", "").casefold()
    kinds = (kind for kind, _, _ in _STATES)
    found = (kind for kind in kinds if kind.__name__.casefold() == f"{title}exception")
    return next(found, duckdb.Error)(str(error))


def translated(error: duckdb.Error) -> Error:
    message = _ADVICE.sub("", str(error))
    head = message.partition("\n")[0]
    if "no temporary directory is specified" in message:
        return QueryError(
            f"{head}. A query of an encrypted database never spills to disk; have it sort, join or "
            "group fewer rows or columns, or give it more memory"
        ).coded("53200")
    if "Macro facetdb_condition()" in head:
        return QueryError("the condition of WHERE must be a BOOLEAN").coded("42804")
    states = (
        state for kind, said, state in _STATES if isinstance(error, kind) and re.search(said, head)
    )
    state = next(states, "XX000")
    return (AccessDenied if state == "42501" else QueryError)(message).coded(state)
