"""The errors of collections. Each is both FacetDB's and the one that pymongo would raise."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import bson.errors
import pymongo.errors

from facetdb import errors


class Reason(IntEnum):
    """MongoDB's error codes, under its names for them."""

    InternalError = 1
    BadValue = 2
    NoSuchKey = 4
    GraphContainsCycle = 5
    FailedToParse = 9
    Unauthorized = 13
    TypeMismatch = 14
    Overflow = 15
    InvalidLength = 16
    ProtocolError = 17
    AuthenticationFailed = 18
    IllegalOperation = 20
    InvalidBSON = 22
    NamespaceNotFound = 26
    IndexNotFound = 27
    PathNotViable = 28
    CannotBackfillArray = 34
    ConflictingUpdateOperators = 40
    CursorNotFound = 43
    NamespaceExists = 48
    MaxTimeMSExpired = 50
    DollarPrefixedFieldName = 52
    InvalidIdField = 53
    NotSingleValueField = 54
    EmptyFieldName = 56
    CommandNotFound = 59
    ImmutableField = 66
    CannotCreateIndex = 67
    IndexAlreadyExists = 68
    InvalidOptions = 72
    InvalidNamespace = 73
    IndexOptionsConflict = 85
    IndexKeySpecsConflict = 86
    OperationFailed = 96
    NotExactValueField = 111
    WriteConflict = 112
    ConflictingOperationInProgress = 117
    DocumentValidationFailure = 121
    CappedPositionLost = 136
    JSInterpreterFailure = 139
    CursorInUse = 143
    ExceededMemoryLimit = 146
    DurationOverflow = 159
    IncompatibleCollationVersion = 161
    ViewDepthLimitExceeded = 165
    CommandNotSupportedOnView = 166
    OptionNotSupportedOnView = 167
    InvalidPipelineOperator = 168
    CannotIndexParallelArrays = 171
    QueryPlanKilled = 175
    AmbiguousIndexKeyPattern = 181
    InvalidIndexSpecificationOption = 197
    CannotBuildIndexKeys = 201
    QueryFeatureNotAllowed = 224
    TransactionTooOld = 225
    MaxSubPipelineDepthExceeded = 232
    NotImplemented = 238
    ConversionFailure = 241
    NoSuchTransaction = 251
    InvalidResumeToken = 260
    ExceededTimeLimit = 262
    OperationNotSupportedInTransaction = 263
    IndexBuildAborted = 276
    ChangeStreamFatalError = 280
    ChangeStreamHistoryLost = 286
    NoQueryExecutionPlans = 291
    QueryExceededMemoryLimitNoDiskUseAllowed = 292
    TransactionTooLargeForCache = 388
    APIVersionError = 322
    APIStrictError = 323
    MechanismUnavailable = 334
    UnsupportedOpQueryCommand = 352
    CannotConvertIndexToUnique = 359
    CollectionUUIDMismatch = 361
    BSONObjectTooLarge = 10334
    DuplicateKey = 11000
    MergeStageNoMatchingDocument = 13113
    Interrupted = 11601
    KeyTooLong = 17280
    IDLDuplicateField = 40413
    IDLFailedToParse = 40414
    IDLUnknownField = 40415


class Refusal(errors.Error):
    """An error that one document or request of a batch may cause."""

    position: int | None = None
    """Which one, counted from 0."""


class OperationFailure(pymongo.errors.OperationFailure, Refusal, errors.QueryError):
    """What a MongoDB server would refuse. `code` is its code, named or not."""

    details: dict[str, Any]

    def __init__(self, message: str, code: int, extra: Mapping[str, Any] | None = None) -> None:
        name = code.name if isinstance(code, Reason) else f"Location{code}"
        details = {"code": int(code), "codeName": name, "errmsg": message, **(extra or {})}
        super().__init__(message, int(code), details)
        self.args = (message,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.code, self.details), self.__dict__

    def as_write_error(self, position: int) -> "OperationFailure":
        """The same failure, as that of one request of a write command."""
        kind = (
            type(self)
            if isinstance(self, WriteError | Unsupported | NotACollection)
            else WriteError
        )
        error = kind(str(self), self.details["code"], {**self.details, "index": position})
        error.position = position
        return error


class WriteError(pymongo.errors.WriteError, OperationFailure):
    """One insert, update or delete was refused, and changed nothing."""


class DuplicateKeyError(pymongo.errors.DuplicateKeyError, WriteError, errors.DuplicateKey):
    """`details` has the index's fields as "keyPattern", and the repeated value as "keyValue"."""


class Unsupported(OperationFailure, errors.Unsupported):
    """MongoDB has it, and FacetDB does not."""


class NotACollection(OperationFailure, errors.InvalidArgument):
    """The name is that of a view or of another model's container, which can only be read."""


class UnsupportedAttribute(errors.Unsupported, AttributeError):
    """A method or property that pymongo has, and FacetDB does not."""

    def __init__(self, name: str) -> None:
        super().__init__(f"FacetDB does not support pymongo's {name}")


class BulkWriteError(pymongo.errors.BulkWriteError, errors.Error):
    """Some requests were refused. `details` says which, and counts those that were applied."""


class InvalidDocument(bson.errors.InvalidDocument, Refusal, errors.InvalidArgument):
    """A value cannot be written as BSON."""


class DocumentTooLarge(pymongo.errors.DocumentTooLarge, InvalidDocument):
    """A document has more than 16 MB."""


class NumberTooLarge(InvalidDocument, OverflowError):
    """An integer has more than 64 bits, or a decimal more than 34 digits."""


class InvalidName(pymongo.errors.InvalidName, errors.InvalidArgument):
    """A collection cannot have this name."""


class CollectionInvalid(pymongo.errors.CollectionInvalid, errors.Error):
    """A collection that was to be created exists, or one that was validated is damaged."""


class InvalidOperation(pymongo.errors.InvalidOperation, errors.UsageError):
    """A call makes no sense now, such as sorting a cursor that has been read."""


class NoSuchDocument(errors.NotFound, IndexError):
    """A cursor was indexed beyond its ends."""


class WrongType(Refusal, errors.InvalidArgument, TypeError):
    """An argument has the wrong Python type."""


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"FacetDB does not support {what}; nothing was done", Reason.NotImplemented)


def out_of_time() -> OperationFailure:
    return OperationFailure("operation exceeded time limit", Reason.MaxTimeMSExpired)


def bad_value(message: str) -> OperationFailure:
    return OperationFailure(message, Reason.BadValue)


def show(value: Any) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
