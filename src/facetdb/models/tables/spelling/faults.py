"""The errors of reading a value: each names the text and the type, under PostgreSQL's SQLSTATE."""

from facetdb.errors import QueryError

SPACE = " \t\n\r\f\v"
"""What PostgreSQL skips around a value. `str.strip` alone would also skip Unicode's spaces."""
_SHOWN = 60


def shown(text: str) -> str:
    return repr(text) if len(text) <= _SHOWN else f"{text[:_SHOWN]!r}..."


def malformed(text: str, kind: object, reason: str = "", state: str = "22P02") -> QueryError:
    return _fault(f"{shown(text)} is not a valid {kind}", reason, state)


def out_of_range(text: str, kind: object, reason: str = "", state: str = "22003") -> QueryError:
    return _fault(f"{shown(text)} is out of range for {kind}", reason, state)


def _fault(message: str, reason: str, state: str) -> QueryError:
    return QueryError(f"{message}: {reason}." if reason else f"{message}.").coded(state)
