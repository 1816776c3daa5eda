"""The driver's errors as ours."""

from __future__ import annotations

import ssl
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from facetdb.errors import (
    AccessDenied,
    Error,
    InvalidArgument,
    NotFound,
    QuorumNotMet,
    StorageError,
    Unsupported,
)
from facetdb.models.buckets.ring.address import Address

try:
    import cassandra
    from cassandra.cluster import NoHostAvailable
    from cassandra.connection import ConnectionException
    from cassandra.protocol import ErrorMessage
except ImportError:
    raise Unsupported(
        "a ring needs cassandra-driver; install the extra facetdb[cassandra]"
    ) from None

FAILURES: tuple[type[Exception], ...] = (
    cassandra.DriverException,
    cassandra.AuthenticationFailed,
    NoHostAvailable,
    ConnectionException,
    ErrorMessage,
    OSError,
)
SILENCE: type[Exception] = cassandra.OperationTimedOut

_TOO_MANY_TOMBSTONES = 1
_MAY_APPEAR = (
    "The write may still appear. It is safe to make it again; if both arrive, they are siblings."
)


def verdict(error: Exception) -> tuple[int, int] | None:
    """How many replicas answered of how many were needed, if any coordinator has told."""
    told = []
    for each in _causes(error):
        if isinstance(each, cassandra.Unavailable):
            told.append((each.alive_replicas, each.required_replicas))
        elif isinstance(each, cassandra.Timeout | cassandra.CoordinationFailure):
            told.append((each.received_responses, each.required_responses))
    return max(told, default=None)


def is_overgrown(error: Exception) -> bool:
    """Whether a replica gave up a read for the number of tombstones in its way."""
    reasons = getattr(error, "error_code_map", None) or {}
    return isinstance(error, cassandra.ReadFailure) and _TOO_MANY_TOMBSTONES in reasons.values()


def unmet(error: Exception, what: str, needed: int, of: int, *, writes: bool) -> Error:
    """For a request that failed. `what` is like "the read of carts at r=2"."""
    if isinstance(error, cassandra.Unauthorized):
        return AccessDenied(f"the ring does not allow {what}: {error}")
    if isinstance(error, cassandra.InvalidRequest) and "does not exist" in str(error):
        return NotFound(f"{what} failed, as its keyspace or table is gone from the ring: {error}")
    if isinstance(error, cassandra.RequestValidationException):
        return StorageError(f"the ring refused {what}: {error}")
    told = verdict(error)
    if isinstance(error, QuorumNotMet):  # No session could be opened.
        said = f"{what} needs {needed} of {of} replicas, and 0 answered: {error}"
        return QuorumNotMet(said + ". Nothing was written." * writes, 0, needed)
    answered, needed = told or (0, needed)
    said = f"{what} needs {needed} of {of} replicas, and {answered} answered"
    said += "" if told else f" ({_reason(error)})"
    advice = _MAY_APPEAR if writes else "Try again, or with a lower r."
    return QuorumNotMet(f"{said}. {advice}", answered, needed)


def unconnected(error: Exception, address: Address) -> Error:
    for cause in _causes(error):
        if isinstance(cause, cassandra.AuthenticationFailed) and not _is_passing(cause):
            who = f"refused the log-in of {address.user}" if address.user else "wants a log-in"
            return AccessDenied(
                f"the ring {address} {who}; see to the user and password in its URL"
            )
        if isinstance(cause, ssl.SSLError) or "[SSL" in str(cause) or "certificate" in str(cause):
            return StorageError(
                f"TLS with the ring {address} failed, and nothing was sent: {cause}. "
                "See to tls_ca and tls_name in its URL."
            )
    return QuorumNotMet(f"the ring {address} cannot be reached ({_reason(error)})", 0, 1)


def no_such_centre(name: str | None, centres: Collection[str]) -> InvalidArgument:
    return InvalidArgument(
        f"the ring has no data centre named {name!r}; it has {', '.join(sorted(centres))}"
    )


@contextmanager
def translated(what: str) -> Iterator[None]:
    """For work on the ring itself. `what` is like "create the keyspace shop"."""
    try:
        yield
    except cassandra.Unauthorized as error:
        raise AccessDenied(f"the ring does not allow its user to {what}: {error}") from None
    except FAILURES as error:
        raise StorageError(f"the ring failed to {what}: {_reason(error)}") from None


def _is_passing(error: Exception) -> bool:
    """A node that cannot reach the replicas of a role says so as a failed log-in."""
    return "consistency level" in str(error) or "timed out" in str(error)


def _causes(error: Exception) -> list[Exception]:
    """The driver gathers the error of each node that it tried."""
    errors = getattr(error, "errors", None)
    found = list(errors.values()) if isinstance(errors, dict) else []
    return [each for each in found if isinstance(each, Exception)] or [error]


def _reason(error: Exception) -> str:
    if isinstance(error, SILENCE):
        return "no node replied in time"
    if isinstance(error, cassandra.UnresolvableContactPoints):
        return "none of its hosts' names is known"
    cause = _causes(error)[0]
    return "no node is up" if isinstance(cause, NoHostAvailable) else f"{cause}"[:300]
