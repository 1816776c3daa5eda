"""Every error that FacetDB raises. All derive from `Error`.

A message gives the cause in the user's terms, what became of their data, and the next step.
A model whose clients expect their own classes (pymongo's, redis-py's) derives from both.
"""

from collections.abc import Mapping
from typing import ClassVar, Self


class Error(Exception):
    """The base of every FacetDB error."""

    retryable: ClassVar[bool] = False
    """Whether running the same transaction again may succeed."""
    sqlstate = "XX000"
    """PostgreSQL's code for the fault."""
    subject: Mapping[str, str] = {}
    """The schema, table, column and constraint that a SQL error is about, as far as known."""

    def coded(self, sqlstate: str, **subject: str) -> Self:
        self.sqlstate, self.subject = sqlstate, subject
        return self


class Conflict(Error):
    """Another commit changed what this transaction read. Nothing was written."""

    retryable = True
    sqlstate = "40001"


class Busy(Error):
    """Another writer kept the database for longer than the timeout. Nothing was written."""

    retryable = True
    sqlstate = "40001"


class UsageError(Error):
    """The API was used out of order, such as a transaction after its end."""

    sqlstate = "55000"


class InvalidArgument(Error, ValueError):
    """A name, value or option is malformed or out of range."""

    sqlstate = "22023"


class Unsupported(Error):
    """A valid option, operator or statement that FacetDB does not implement."""

    sqlstate = "0A000"


class NotFound(Error):
    """The named container, index, node or edge does not exist."""

    sqlstate = "42P01"


class AlreadyExists(Error):
    """The name is taken. Names are compared ignoring case."""

    sqlstate = "42P07"


class ConstraintViolation(Error):
    """A write would break a rule of its container. That write was not applied."""

    sqlstate = "23000"


class DuplicateKey(ConstraintViolation):
    """A write would repeat a value of a primary key or unique index."""

    sqlstate = "23505"


class TooManySiblings(ConstraintViolation):
    """A put would add a sibling to a key that has its bucket's limit of them."""


class Unmerged(Error):
    """Siblings give one field different values, and no merge was named that could choose."""


class AccessDenied(Error):
    """The transaction's principal lacks a privilege."""

    sqlstate = "42501"


class QueryError(Error):
    """A statement could not be parsed, bound or evaluated. It changed nothing."""

    sqlstate = "42601"


class Cancelled(Error):
    """Someone stopped a running request, or its `statement_timeout` did. Nothing was written."""

    sqlstate = "57014"

    def __init__(self, message: str = "the request was cancelled. Nothing was written.") -> None:
        super().__init__(message)


class ProgramFailed(Error):
    """A script of TRANSFORM or of a MapReduce job ended badly. Nothing was written."""

    sqlstate = "38000"

    def __init__(self, command: str, status: int, stderr: str) -> None:
        super().__init__(command, status, stderr)
        self.command, self.status, self.stderr = command, status, stderr

    def __str__(self) -> str:
        ended = f"exit status {self.status}" if self.status > 0 else f"signal {-self.status}"
        said = f"Its standard error ends:\n{self.stderr}" if self.stderr else "It said nothing."
        return f"the script {self.command!r} failed with {ended}. {said}"


class FunctionFailed(Error):
    """A Python function that SQL or a MapReduce job called went wrong. Nothing was written.

    What it raised is the `__cause__`.
    """

    sqlstate = "38000"


class HistoryLost(Error):
    """A change feed cannot resume: its token is too old or from another database."""


class BadFile(Error):
    """A file to import cannot be read as it stands. Nothing was imported."""


class CannotListen(Error):
    """A server cannot use its port."""


class StorageError(Error):
    """The disk or the server beneath the database failed."""

    sqlstate = "58030"


class FormatError(StorageError):
    """The target is not a FacetDB database, or has a newer format. It was left untouched."""


class WrongKey(FormatError):
    """The key is wrong or missing, or the file is not encrypted. It was left untouched."""


class Corrupt(StorageError):
    """Stored data is damaged."""

    sqlstate = "XX001"


class QuorumNotMet(StorageError):
    """Too few of a ring's replicas answered. A write may still appear."""

    def __init__(self, message: str, answered: int = 0, required: int = 0) -> None:
        super().__init__(message)
        self.answered, self.required = answered, required


class CommitUnknown(StorageError):
    """A commit failed at a point where it may or may not have become durable."""

    sqlstate = "40003"
