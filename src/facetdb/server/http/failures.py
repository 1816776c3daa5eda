"""An error as an HTTP response."""

from __future__ import annotations

from typing import Any

from starlette.responses import JSONResponse, Response

from facetdb import errors
from facetdb.models.keys.replies import Refused
from facetdb.server.http.visit import Refusal

_CHALLENGE = {"www-authenticate": 'Basic realm="FacetDB", charset="UTF-8"'}
_STATUSES: dict[type, int] = {
    **dict.fromkeys((errors.InvalidArgument, errors.QueryError, errors.Unsupported), 400),
    **dict.fromkeys((errors.AccessDenied, Refused), 403),
    errors.NotFound: 404,
    **dict.fromkeys((errors.AlreadyExists, errors.Conflict, errors.ConstraintViolation), 409),
    errors.HistoryLost: 410,
    errors.Corrupt: 500,
    **dict.fromkeys((errors.Busy, errors.StorageError), 503),
}


def response(error: errors.Error, usual: int = 500, /, **beside: Any) -> Response:
    """`usual` is the status of an error whose class has none."""
    kinds = type(error).__mro__
    named = {"facetdb-error": next(k.__name__ for k in kinds if k.__module__ == errors.__name__)}
    if error.sqlstate.startswith("28"):
        return JSONResponse({"error": str(error), **beside}, 401, _CHALLENGE | named)
    status = next((_STATUSES[kind] for kind in kinds if kind in _STATUSES), usual)
    status = 409 if error.sqlstate == errors.Cancelled.sqlstate else status
    status = error.status if isinstance(error, Refusal) else status
    return JSONResponse({"error": _told(error), **beside}, status, named)


def _told(error: errors.Error) -> str:
    """A fault of storage may name a file or a server, to someone who has not logged in."""
    if isinstance(error, errors.QuorumNotMet):
        return (
            f"{error.answered} of the {error.required} replicas that were needed answered. "
            "A write may still appear."
        )
    if isinstance(error, errors.CommitUnknown):
        return "the database became unavailable, and the write may or may not have been made"
    return "the database is unavailable" if isinstance(error, errors.StorageError) else str(error)
