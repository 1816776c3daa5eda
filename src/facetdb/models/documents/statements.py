"""The statements of write commands, and running a batch of them in one commit.

A statement is compiled when its turn comes, so one that is malformed is refused by itself and
those before it stand. Each is atomic: an update of many documents changes all of them or none.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.models.documents import store, writes
from facetdb.models.documents.errors import (
    DocumentTooLarge,
    OperationFailure,
    Reason,
    Unsupported,
    show,
)
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.language.updates import Update, check_upsert, compile_update
from facetdb.models.documents.queries import Match, Search
from facetdb.models.documents.reads import Find, shaped
from facetdb.models.documents.store import Prepared
from facetdb.models.documents.values import codec, numbers, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Outcome, Target

_BATCH_DOCUMENTS, _BATCH_BYTES = 500, 4 << 20


class Statement(NamedTuple):
    """An update, or if `update` is None a delete. The values are as decoded."""

    find: Find
    update: Document | list[Any] | None = None
    upsert: bool = False
    array_filters: list[Any] | None = None
    constants: Document | None = None

    def run(self, run: Run, target: Target, validate: bool, new: bool = False) -> Outcome:
        """With a projection, the outcome has a `value`: the old document, or the `new` one."""
        needs = (UPDATE, INSERT) if self.upsert else (DELETE if self.update is None else UPDATE,)
        documents = store.lookup(run.txn, *target, SELECT, *needs, *writes.BYPASS[validate])
        find, project = self._with_constants(), None
        found: Iterable[Match]
        if documents is not None and find.is_by_id():  # Planning would cost more than the rest.
            scope = find.scope(run, target, documents.container)
            filter = filters.parse(find.filter, scope)
            pair = documents.pair_under(run.txn, find.filter["_id"])
            found = [(pair, codec.decode(pair[1]))] if pair else []
        else:
            query, project = find.compile(run, target, documents.container if documents else None)
            scope, filter = query.scope, query.filter
            found = [] if documents is None else Search(documents, query)
        if self.update is None:
            outcome = Outcome() if documents is None else writes.delete(run.txn, documents, found)
        else:
            change, outcome = self._compile(self.update, scope, filter), Outcome()
            try:
                if documents is not None:
                    outcome = writes.update(run.txn, documents, found, change, validate)
                if self.upsert and not outcome.matched:
                    created = change.create(filter, run.txn.now)
                    outcome = writes.upsert(run.txn, target, created, validate)
            except DocumentTooLarge as error:  # Only a server could tell, so the error is its.
                raise OperationFailure(str(error), Reason.BSONObjectTooLarge) from None
        if project is not None and (shown := outcome.after if new else outcome.before) is not None:
            outcome.value = shaped(shown, project)
        return outcome

    def _with_constants(self) -> Find:
        if self.constants is None:
            return self.find
        if type(self.update) is not list:
            raise OperationFailure("only a pipeline can be given constants (c)", 51198)
        literals = {name: {"$literal": value} for name, value in self.constants.items()}
        return self.find._replace(let=(self.find.let or {}) | literals)

    def _compile(self, update: Document | list[Any], scope: Scope, filter: filters.Node) -> Update:
        if self.upsert:
            check_upsert(filter)
        if not self.find.limit and type(update) is dict and not is_modification(update):
            raise OperationFailure("a replacement cannot have multi", Reason.FailedToParse)
        return compile_update(update, scope, filter, self.array_filters)


def is_modification(update: Document) -> bool:
    return next(iter(update), "").startswith("$")


def parse_update(written: Document, let: Document | None) -> Statement:
    fields = Fields(written, "update.updates")
    fields.require("q")
    if "u" not in fields.rest:
        fields.require("u")
    filter, update = fields.document("q") or {}, take_update(fields, "u")
    upsert, many = bool(fields.flag("upsert")), fields.flag("multi")
    if not fields.rest:
        return Statement(Find(filter, limit=0 if many else 1, let=let), update, upsert)
    sort, collation, hint = fields.document("sort"), fields.document("collation"), fields.hint()
    if sort and many:
        raise OperationFailure("an update of many documents takes no sort", Reason.FailedToParse)
    find = Find(filter, None, sort, 0, 0 if many else 1, collation, hint, let)
    array_filters, constants = fields.documents("arrayFilters"), fields.document("c")
    fields.done()
    return Statement(find, update, upsert, array_filters, constants)


def parse_delete(written: Document, let: Document | None) -> Statement:
    fields = Fields(written, "delete.deletes")
    fields.require("q", "limit")
    filter, limit = fields.document("q") or {}, fields.anything("limit")
    if numbers.whole(limit) not in (0, 1):
        raise OperationFailure(
            f"the limit of a delete is 0 or 1, not {show(limit)}", Reason.FailedToParse
        )
    find = Find(filter, None, None, 0, int(limit), fields.document("collation"), fields.hint(), let)
    fields.done()
    return Statement(find)


def take_update(fields: Fields, name: str) -> Document | list[Any] | None:
    update = fields.rest.get(name, {})
    if type(update) is list:
        return fields.documents(name)
    if paths.fields_of(update) is None:
        raise OperationFailure(
            f"an update is a document or a pipeline, not {show(update)}", Reason.FailedToParse
        )
    return fields.document(name)


Request = list[Prepared] | Statement | OperationFailure
"""A list stands for that many inserts, and an error for one that could not be prepared."""


@dataclass(slots=True)
class Tally:
    inserted: int = 0
    matched: int = 0
    modified: int = 0
    deleted: int = 0
    upserted: dict[int, Any] = field(default_factory=dict)
    """The `_id` of each upserted document, by the position of its request."""
    errors: list[OperationFailure] = field(default_factory=list)

    def add(self, statement: Statement, outcome: Outcome, position: int) -> None:
        if statement.update is None:
            self.deleted += outcome.matched
        elif outcome.upserted and outcome.after is not None:
            self.upserted[position] = outcome.after["_id"]
        else:
            self.matched += outcome.matched
            self.modified += outcome.modified

    def refuse(self, error: OperationFailure, position: int) -> None:
        """Note a request's error, unless it is one that fails the whole batch."""
        if isinstance(error, Unsupported) or error.code == Reason.MaxTimeMSExpired:
            raise error
        self.errors.append(error.as_write_error(position))


class Batch(NamedTuple):
    """A refused request leaves nothing, and stops the rest if they are `ordered`."""

    target: Target
    requests: Sequence[Request]
    ordered: bool = True
    validate: bool = True
    seconds: float | None = None

    def commit(self, runner: Runner) -> Tally:
        """A lone request needs no way to undo it, as its transaction can fail in its place."""
        target, requests, _, validate, seconds = self
        only, tally = requests[0] if len(requests) == 1 else None, Tally()
        try:
            if isinstance(only, Statement):
                outcome = runner.write(
                    lambda txn: only.run(Run(txn, seconds), target, validate),
                    long=not only.find.limit,
                )
                tally.add(only, outcome, 0)
                return tally
            if isinstance(only, list) and len(only) == 1:
                runner.write(lambda txn: target.add_one(txn, only[0], validate))
                return Tally(1)
        except OperationFailure as error:
            tally.refuse(error, 0)
            return tally
        return runner.write(self._run)

    def _run(self, txn: Transaction) -> Tally:
        run, tally, position = Run(txn, self.seconds), Tally(), 0
        for request in self.requests:
            if isinstance(request, list):
                self._insert(run, request, position, tally)
            elif isinstance(request, OperationFailure):
                tally.refuse(request, position)
            else:
                self._change(run, request, position, tally)
            if self.ordered and tally.errors:
                break
            position += len(request) if isinstance(request, list) else 1
        return tally

    def _insert(self, run: Run, new: list[Prepared], first: int, tally: Tally) -> None:
        try:
            documents = self.target.for_insert(run.txn, self.validate)
        except OperationFailure as error:
            for at in range(1 if self.ordered else len(new)):
                tally.refuse(error, first + at)
            return
        for offset, part in _parts(new):
            run.spend(len(part))
            refused = documents.add_prepared(
                run.txn, part, keep_going=not self.ordered, validate=self.validate
            )
            for refusal in refused:
                tally.refuse(refusal, first + offset + refusal.details["index"])
            if refused and self.ordered:
                tally.inserted += refused[0].details["index"]
                return
            tally.inserted += len(part) - len(refused)

    def _change(self, run: Run, statement: Statement, position: int, tally: Tally) -> None:
        run.spend(20)
        try:
            outcome = run.txn.atomically(lambda _: statement.run(run, self.target, self.validate))
        except OperationFailure as error:
            tally.refuse(error, position)
        else:
            tally.add(statement, outcome, position)


def _parts(new: list[Prepared]) -> Iterator[tuple[int, list[Prepared]]]:
    first = 0
    while part := new[first : first + _BATCH_DOCUMENTS]:
        weights = list(accumulate(map(len, map(itemgetter(1), part))))
        del part[bisect_left(weights, _BATCH_BYTES) + 1 :]
        yield first, part
        first += len(part)
