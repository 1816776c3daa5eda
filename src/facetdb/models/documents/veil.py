"""A collection as it is shown to those from whom some of its fields or documents are hidden."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from facetdb.core.catalog import Container, Index
from facetdb.core.records import Record
from facetdb.core.security.tables import Path
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.documents import options, store
from facetdb.models.documents.errors import OperationFailure, Reason, Refusal, WriteError
from facetdb.models.documents.indexes.indexing import ID_INDEX, DocumentIndex
from facetdb.models.documents.store import Documents, Prepared
from facetdb.models.documents.values import codec, redaction
from facetdb.models.documents.values.ordering import DATE, sort_key

_IN_AN_INDEX = ("key", "weights", "partialFilterExpression")
_NEVER = b"\xff"


class CollectionVeil(Veil):
    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        if options.is_view(whole):
            raise InvalidArgument("a view has no documents of its own; label its collection")
        self._paths = [_steps(".".join(path)) for path in sight.hidden if path]
        self._by = [_steps(".".join(path)) for path in sight.by]
        if not all(self._paths + self._by):
            raise InvalidArgument("a label needs the name of a field")
        if any(path[0] == "_id" for path in self._paths):
            raise InvalidArgument("_id cannot be hidden; hide whole documents with LABEL ... BY")
        if any(step.isdecimal() for path in self._paths for step in path[1:]):
            raise InvalidArgument("a label covers every element of an array; leave the number out")
        self._hidden = redaction.tree(self._paths)
        expiring = store.of(whole).by_name.values() if self._paths else ()
        self._expiring = [each for each in expiring if "expireAfterSeconds" in each.specification]

    def hides_index(self, index: Index) -> bool:
        specification = DocumentIndex(index, self.whole).specification
        used = [name for part in _IN_AN_INDEX for name in _names(specification.get(part))]
        if language := specification.get("language_override"):  # It counts at every depth.
            used += [".".join(path) for path in self._paths if language.casefold() in path]
        indexed = [_unnumbered(_steps(name.partition("$**")[0])) for name in used]
        hidden = [_unnumbered(path) for path in self._paths]
        overlaps = any(a[: len(b)] == b[: len(a)] for a in indexed for b in hidden)
        return overlaps and index.name != ID_INDEX

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        if () in self.sight.hidden:
            return []
        start, admits, hidden = store.of(self.whole).prefix, self.sight.admits, self._hidden
        shown = [pair for pair in pairs if pair[0].startswith(start)]
        for path in self._by:
            shown = [p for p in shown if all(map(admits, redaction.strings_at(p[1], path)))]
        return (
            [(key, redaction.without(value, hidden)) for key, value in shown] if hidden else shown
        )

    def merged(self, txn: Transaction, key: bytes, stored: bytes, value: bytes) -> bytes:
        if redaction.without(value, self._hidden) != value:
            raise self.refusal(txn, "the write sets a field that is hidden from you")
        try:
            merged = redaction.restored(stored, value, self._hidden)
        except redaction.Entangled as error:
            said = f"{error} may hold hidden fields, which would be lost or misplaced"
            raise self.refusal(txn, said) from None
        if self._expiring:
            old, new = (
                codec.decode(redaction.without(each, self._hidden)) for each in (stored, merged)
            )
            if any(_hastens_expiry(index, old, new) for index in self._expiring):
                raise self.refusal(txn, "a TTL index would delete its hidden fields sooner")
        return merged


class VeiledDocuments(Documents):
    """It reads through the veil, and writes beneath it, so the validator sees whole documents."""

    def __init__(self, container: Container) -> None:
        super().__init__(container)
        assert container.veil is not None
        self._veil = container.veil

    @property
    def blanks(self) -> list[Path]:
        return sorted(_steps(".".join(path)) for path in self._veil.sight.hidden if path)

    def add_prepared(
        self,
        txn: Transaction,
        batch: Sequence[Prepared],
        *,
        keep_going: bool = False,
        validate: bool = True,
    ) -> list[OperationFailure]:
        with txn.as_system():
            self._check_new(txn, [value for _, value, _ in batch])
            whole: Documents = self.whole
            return whole.add_prepared(txn, batch, keep_going=keep_going, validate=validate)

    def add_one(self, txn: Transaction, prepared: Prepared, *, validate: bool = True) -> None:
        with txn.as_system():
            self._check_new(txn, [prepared[1]])
            self.whole.add_one(txn, prepared, validate=validate)

    def update(
        self,
        txn: Transaction,
        key: bytes,
        value: bytes,
        old: Record,
        new: Record,
        *,
        validate: bool = True,
    ) -> None:
        with txn.as_system():
            stored, old = self.whole.stored(txn, key)
            merged = self._veil.merged(txn, key, stored, value)
            self._veil.check_new(txn, [(key, merged)])
            try:
                codec.check_limits(entire := codec.decode(merged), merged)
                self.whole.update(txn, key, merged, old, entire, validate=validate)
                return
            except Refusal as error:
                refusal = error
        for index in self.indexes:  # What is wrong with the part that is shown may be said.
            self.terms(index, new)
        raise self._discreet(txn, refusal)

    def _check_new(self, txn: Transaction, documents: Sequence[bytes]) -> None:
        if options.of(self.container).get("capped"):
            raise self._veil.refusal(txn, "it is capped, so an insert may push out hidden data")
        self._veil.check_new(txn, [(self.prefix, value) for value in documents])

    def _discreet(self, txn: Transaction, error: Refusal) -> Exception:
        """An error about the whole document may quote its hidden fields."""
        details = getattr(error, "details", None) or {}
        if not any(self._veil.sight.hidden) or details.get("indexName") in self.by_name:
            return error
        if details.get("code") != Reason.DocumentValidationFailure:
            return self._veil.collision(txn)
        said = f"Document failed validation: it does not match what {self.container} requires"
        return WriteError(said, Reason.DocumentValidationFailure, {"errInfo": {"details": {}}})


def _hastens_expiry(index: DocumentIndex, old: Record, new: Record) -> bool:
    """Whether a document may now expire sooner, going by what is shown of it."""
    before, after = _earliest(index, old), _earliest(index, new)
    condition = index.specification.get("partialFilterExpression")
    chosen_by = [name.partition(".")[0] for name in _names(condition)]
    was, now = ({name: each[name] for name in chosen_by if name in each} for each in (old, new))
    return after < before or (after != _NEVER and sort_key(was) != sort_key(now))


def _earliest(index: DocumentIndex, document: Record) -> bytes:
    keys = (sort_key(row[0]) for row in index.pattern.expand(document).rows)
    return min((key for key in keys if key.startswith(DATE)), default=_NEVER)


def _steps(dotted: str) -> Path:
    return tuple(filter(None, dotted.casefold().split(".")))


def _unnumbered(path: Path) -> Path:
    return tuple(step for step in path if not step.isdecimal())


def _names(part: Any) -> Iterator[str]:
    """The fields that a key pattern, or a partial index's filter, names."""
    for name, value in part.items() if type(part) is dict else ():
        if name.startswith("$") and type(value) is list:
            yield from (each for branch in value for each in _names(branch))
        else:
            yield name
