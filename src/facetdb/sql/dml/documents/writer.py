"""One statement's writes to a collection, and what it says of them.

They go the way of MongoDB's commands, and its refusals are given SQL's codes. Uniqueness is judged
as the statement ends. A writer that raises has written a part, so its operation must fail.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from bson.raw_bson import RawBSONDocument

from facetdb.columnar.arrow import to_table
from facetdb.columnar.shapes import Shape, record_shape, take_census
from facetdb.core.records import Record, Rows
from facetdb.errors import ConstraintViolation, DuplicateKey, Error, QueryError
from facetdb.models.documents import errors, store
from facetdb.models.documents.capped import Capped
from facetdb.models.documents.errors import Reason, Refusal, show
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import codec
from facetdb.sql import evaluation, functions
from facetdb.sql.context import Context
from facetdb.sql.dml import returning
from facetdb.sql.duck.views import View
from facetdb.sql.names import internal
from facetdb.sql.reading.mirror import Image
from facetdb.sql.reading.parts import KEY
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change

_CODES: dict[type, str] = {errors.NumberTooLarge: "22003", errors.DocumentTooLarge: "54000"}


class Writer:
    def __init__(self, context: Context, documents: Documents, *, keeping: bool = False) -> None:
        """If it is `keeping`, it can give the documents for RETURNING."""
        self._context, self._txn, self.documents = context, context.txn, documents
        self._unique = [each for each in documents.indexes[1:] if each.unique]
        self._displaced: list[tuple[bytes, bytes, Record, Record]] = []
        """Documents whose unique values change: deleted, and not yet stored again."""
        self._kept: list[bytes] | None = [] if keeping else None
        self.count = 0

    def prepare(self, encoded: Sequence[bytes]) -> list[store.Prepared]:
        """Each with its `_id` first, and a new one if it has none."""
        prepared = store.prepare_sent([RawBSONDocument(each) for each in encoded])
        if any(identifier is None for identifier, _, _ in prepared):
            raise ConstraintViolation(
                f"null value violates not-null constraint: _id of {self.documents} cannot be NULL; "
                "leave it out, or say DEFAULT"
            ).coded("23502", **subject(self.documents, column="_id"))
        return prepared

    def insert(self, prepared: Sequence[store.Prepared]) -> None:
        for refusal in self.documents.add_prepared(self._txn, prepared):
            raise refused(self.documents, refusal, prepared[refusal.position or 0][1])
        self._note([value for _, value, _ in prepared])

    def update(self, key: bytes, stored: bytes, value: bytes) -> None:
        self._note([value])
        if value == stored:
            return
        documents, old, new = self.documents, codec.decode(stored), codec.decode(value)
        with refusals(documents, value):
            codec.check_limits(new, value)
            if documents.container.veil is None and any(
                set(documents.terms(index, old)) != set(documents.terms(index, new))
                for index in self._unique
            ):
                documents.delete(self._txn, key, old)
                self._displaced.append((key, value, old, new))
            else:
                documents.update(self._txn, key, value, old, new)

    def delete(self, key: bytes, stored: bytes) -> None:
        self.documents.delete(self._txn, key, codec.decode(stored))
        self._note([stored])

    def flush(self) -> None:
        for change in self._displaced:
            with refusals(self.documents, change[1]):
                self.documents.restore(self._txn, *change)
        self._displaced.clear()

    def reply(self, statement: Change, shape: Shape | None = None) -> Reply:
        """`shape` is one that the documents fit, if the collection's may no longer be."""
        self.flush()
        if self._kept is None:
            return Reply(statement.tag, self.count)
        if shape is None and not (isinstance(self.documents, Capped) and self.count > 1):
            shape = self._context.planner.shape(self._txn, self.documents)
        given = {"returned": view_of(self.documents, self._kept, shape, keyed=False)}
        text = returning.query(statement, internal("returned"))
        columns, answer = evaluation.table(self._context, text, given)
        if len(answer) != self.count:
            raise QueryError("RETURNING must give one row for each document").coded("42803")
        return Reply(statement.tag, self.count, columns, [r for b in answer.batches() for r in b])

    def _note(self, written: list[bytes]) -> None:
        self.count += len(written)
        if self._kept is not None:
            if (veil := self.documents.container.veil) is not None:
                pairs = [(self.documents.prefix, value) for value in written]
                written = [value for _, value in veil.show(self._txn, pairs)]
            self._kept += written


def view_of(
    documents: Documents, encoded: Sequence[bytes], shape: Shape | None, *, keyed: bool
) -> View:
    """Some documents as a table, which without a `shape` has the columns of these alone."""
    records = codec.decode_many(encoded)
    rows = Rows([b""] * len(records), records)
    shape = shape or record_shape(documents, take_census(documents, rows))
    arrays = [pa.array(range(len(records)), pa.int64()), *to_table(shape, records).columns]
    table = pa.table(arrays, names=[KEY, *(f"c{at}" for at in range(len(shape.parts)))])
    return View(functions.Computed(documents.name), Image(shape, table), 0, keyed)


def subject(documents: Documents, **more: str) -> dict[str, str]:
    return {"schema": documents.container.namespace, "table": documents.name, **more}


@contextmanager
def refusals(documents: Documents, written: bytes | None = None) -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        raise refused(documents, error, written) from None


def refused(documents: Documents, error: Refusal, written: bytes | None) -> Error:
    if isinstance(error, errors.DuplicateKeyError):
        index = error.details["indexName"]
        return DuplicateKey(
            f'duplicate key value violates unique constraint "{index}": '
            f"{documents} already has a document with {_spelled(error.details['keyValue'])}"
        ).coded("23505", **subject(documents, constraint=index))
    if written and getattr(error, "code", None) == Reason.DocumentValidationFailure:
        broken = repr(error.details["errInfo"]["details"])  # type: ignore[attr-defined]
        named = {
            name: value
            for name, value in codec.decode(written).items()
            if any(f"'{sign}{name}{end}" in broken for sign in ("", "$") for end in "'.")
        }
        return ConstraintViolation(
            f"violates the validator of {documents}. {error}"
            + f"; it has {_spelled(named)}" * bool(named)
        ).coded("23514", **subject(documents, constraint="validator"))
    code = _CODES.get(type(error), "22023")
    return QueryError(f"cannot write to {documents}: {error}").coded(code, **subject(documents))


def _spelled(fields: Record) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in fields.items())
