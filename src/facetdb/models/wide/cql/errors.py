"""CQL's errors. Cassandra's clients tell these kinds apart, so each has a code on the wire."""

from facetdb.errors import AlreadyExists, InvalidArgument, NotFound, QueryError, Unsupported


class BadSyntax(QueryError):
    """The text is not CQL, or names an option that does not exist."""


class Invalid(InvalidArgument):
    """The statement is CQL, but does not fit the schema or the values given."""


class BadConfiguration(InvalidArgument):
    """An option of a keyspace, table or index has a value that it cannot have."""


class BadRequest(InvalidArgument):
    """What a driver sent beside the statement breaks the protocol."""


class Exists(AlreadyExists):
    def __init__(self, message: str, keyspace: str = "", table: str = "") -> None:
        super().__init__(message)
        self.keyspace, self.table = keyspace, table


class FunctionFailed(InvalidArgument):
    """A function or operator has no result for its arguments, as in a division by zero."""

    def __init__(self, message: str, function: str = "", types: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.function, self.types = function, types


def missing(what: str, name: str) -> NotFound:
    return NotFound(f"the {what} {name} does not exist")


def unsupported(what: str, remedy: str = "") -> Unsupported:
    return Unsupported(f"FacetDB does not support {what}" + (f"; {remedy}" if remedy else ""))


def page_too_large(most: int) -> Invalid:
    return Invalid(f"this page has over {most:,} bytes; use a smaller fetch size, or a LIMIT")
