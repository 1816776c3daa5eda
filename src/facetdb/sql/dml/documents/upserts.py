"""ON CONFLICT, judged by `_id` or by a collection's unique indexes."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core.columns import fold, quote
from facetdb.core.indexes import BUILDING
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.documents.indexes.indexing import DocumentIndex
from facetdb.models.documents.store import Documents, Prepared
from facetdb.models.documents.values import codec
from facetdb.models.tables.language import lexer
from facetdb.sql.context import Context
from facetdb.sql.dml.documents.assignments import Setting
from facetdb.sql.dml.documents.fields import Fields
from facetdb.sql.dml.documents.outputs import Held, Outputs
from facetdb.sql.dml.documents.writer import Writer, view_of
from facetdb.sql.names import ROW_KEY, internal
from facetdb.sql.syntax.changes import Insert, OnConflict


class Upsert:
    def __init__(
        self, context: Context, writer: Writer, fields: Fields, insert: Insert, conflict: OnConflict
    ) -> None:
        self._context, self._writer, self._fields = context, writer, fields
        self._arbiters = _arbiters(writer.documents, conflict)
        self._updates = bool(conflict.assignments)
        self._setting = Setting(context, fields, insert.alias, conflict.assignments)
        self._touched: set[bytes] = set()
        """The `_id` terms of the documents that the statement has written."""
        alias = quote(insert.alias)
        listed = [f"{alias}.{ROW_KEY} + 0", *(f"({v}\n)" for v in self._setting.computed)]
        self._text = (
            f"{insert.prefix}SELECT {', '.join(listed)}\nFROM {internal('held')} AS {alias} JOIN "
            f"{internal('proposed')} AS excluded ON excluded.{ROW_KEY} = {alias}.{ROW_KEY}"
            + (f"\nWHERE {conflict.where.text}" if conflict.where else "")
        )

    def insert(self, prepared: Sequence[Prepared]) -> None:
        txn, clashes = self._context.txn, list[tuple[bytes, bytes, bytes]]()
        for each in prepared:
            document = codec.decode(each[1])
            entries = [i.prefix + term for i in self._arbiters for term in i.terms(document)]
            key = next(filter(None, map(txn.get, entries)), None)
            if key is None:
                self._writer.insert([each])
                self._touch(each[1])
            elif self._updates and (held := txn.get(key)):
                if not self._touch(held):
                    said = "ON CONFLICT DO UPDATE cannot change one document a second time"
                    raise QueryError(said).coded("21000")
                clashes.append((key, held, each[1]))
        if clashes:
            self._update(*zip(*clashes, strict=True))

    def _touch(self, encoded: bytes) -> bool:
        """Say whether this is the first time."""
        if not self._updates:
            return True
        [term] = self._writer.documents.id_index.terms(codec.decode(encoded))
        first = term not in self._touched
        self._touched.add(term)
        return first

    def _update(
        self, keys: Sequence[bytes], held: Sequence[bytes], proposed: Sequence[bytes]
    ) -> None:
        writer, documents = self._writer, self._writer.documents
        given = {
            "held": Held(view_of(documents, held, self._fields.shape, keyed=True), held),
            "proposed": Held(view_of(documents, proposed, None, keyed=True), proposed),
        }
        for batch in Outputs(self._context, self._text, given).batches():
            for at, *computed in zip(*batch.columns, strict=True):
                if self._context.txn.get(keys[at]) is not None:  # A cap may have pushed it out.
                    writer.update(keys[at], held[at], self._setting.applied(held[at], computed))
        writer.flush()


def _arbiters(documents: Documents, conflict: OnConflict) -> list[DocumentIndex]:
    if conflict.condition:
        raise Unsupported(
            "ON CONFLICT (...) WHERE is not supported for a collection; name the partial index "
            "with ON CONSTRAINT"
        )
    unique = [each for each in documents.indexes if each.unique and BUILDING not in each.options]
    if conflict.constraint:
        unique = [each for each in unique if fold(each.name) == fold(conflict.constraint)]
        if not unique:
            said = f"{documents} has no unique index named {conflict.constraint}"
            raise NotFound(said).coded("42704")
    elif conflict.fields:
        wanted = {fold("".join(t.value for t in lexer.tokens(text))) for text in conflict.fields}
        unique = [each for each in unique if {fold(path) for path, _ in each.fields} == wanted]
        if not unique:
            said = f"{documents} has no unique index on ({', '.join(conflict.fields)})"
            raise QueryError(said).coded("42P10")
    return [documents.by_name[each.name] for each in unique]
