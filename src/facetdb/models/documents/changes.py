"""Change streams: the history of collections, as MongoDB's events.

    resume token = {"_data": hex of the entry's number (8 bytes) | events taken (4) | its stamp}

Hidden events are not counted. So a token within a commit also has the reader's `history.viewpoint`,
if there is one, and from another viewpoint that commit is told again from its start.

A commit gives one event for each document that it changed, with its net effect. The log has the
document before and after, so both can always be asked for. Events are made only as they are taken.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from bson import Timestamp
from bson.raw_bson import RawBSONDocument

from facetdb.core import catalog, history, layout
from facetdb.core.access import SELECT
from facetdb.core.changelog import Image
from facetdb.core.history import Commit, Event, Mark, Subject
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.security import leases
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, HistoryLost
from facetdb.models.documents import options, store
from facetdb.models.documents.commands.table import Call
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.stages.table import compile_pipeline
from facetdb.models.documents.values import codec, collation
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import EPOCH, MILLISECOND

_STAGES = {"$match", "$project", "$addFields", "$set", "$unset", "$redact"}
_STAGES |= {"$replaceRoot", "$replaceWith"}
_AFTER = ("default", "updateLookup", "whenAvailable", "required")
_BEFORE = ("off", "whenAvailable", "required")
_WHOLE, _INVALIDATED = (1 << 31) - 1, 1 << 31
"""For the count of events taken: all of them, and a flag for a token that ended its stream."""
_STEP_EVENTS, _STEP_BYTES = 256, 4 << 20
_BATCH_BYTES = codec.MAX_BYTES - 64_000
_KINDS = {"drop": "drop", "rename": "rename", "empty": "dropDatabase"}
_STAGED_NAME = "tmp.agg_out"
_BUSY_SECONDS = 0.5
"""After reading others' commits for this long, it says that it has found nothing yet."""
_DEFAULT_WAIT_SECONDS = 1.0


class _Due(NamedTuple):
    """An event that is yet to be described."""

    commit: Commit
    place: int
    event: Event | None
    """None ends the stream."""
    image: Image | None = None


class Changes:
    """The events of one stream, as `cursors.Batches`. It holds no snapshot."""

    waits = True
    is_behind = False
    """Whether the last look ran out of time, so that finding no event proved nothing."""

    def __init__(
        self,
        runner: Runner,
        subject: Subject,
        asked: Document,
        stages: Sequence[Any],
        collated: Document | None,
    ) -> None:
        if not isinstance(runner, Autocommit):
            raise OperationFailure(
                "a change stream cannot be opened inside a transaction",
                Reason.OperationNotSupportedInTransaction,
            )
        fields = Fields(asked, "$changeStream")
        self._after = fields.choice("fullDocument", _AFTER) or _AFTER[0]
        self._before = fields.choice("fullDocumentBeforeChange", _BEFORE) or _BEFORE[0]
        resume, start = fields.document("resumeAfter"), fields.document("startAfter")
        fields.refuse("startAtOperationTime", "showExpandedEvents")
        fields.done()
        if resume and start:
            raise OperationFailure("give either resumeAfter or startAfter, not both", 50865)
        for stage in stages:
            if type(stage) is dict and not stage.keys() <= _STAGES:
                raise OperationFailure(
                    f"{', '.join(stage)} is not permitted in a $changeStream pipeline",
                    Reason.IllegalOperation,
                )
        self._runner, self._subject, self._stages = runner, subject, stages
        self._collation = collation.parse(collated or {})
        self._due: deque[_Due] = deque()
        self._ready: deque[tuple[Document, Document]] = deque()
        """Events that were described and not yet taken, each after its token."""
        self._ended = False
        self._lease: leases.Lease | None = None
        """The rights under which those were read."""
        runner.read(self._refuse_view)
        since, now = history.follow(runner, subject)
        self._go_back_to(resume or start or _token(now, _WHOLE))
        if resume and _place(resume)[1] & _INVALIDATED:
            raise OperationFailure(
                "this token ended its stream; give it as startAfter", Reason.InvalidResumeToken
            )
        if self._mark.number < since:
            raise StreamHistoryLost(
                "the token is from before these changes were first recorded",
                Reason.ChangeStreamHistoryLost,
            )
        self._read_on()

    @property
    def exhausted(self) -> bool:
        return self._ended and not self._ready

    def next_event(self) -> Document | None:
        self._confirm()
        event = self._peek()
        if event is not None:
            self.token = self._ready.popleft()[0]
        self._catch_token_up()
        return event

    def take(self, size: int | None) -> tuple[list[RawBSONDocument], Document]:
        self._confirm()
        batch: list[RawBSONDocument] = []
        room = _BATCH_BYTES
        while len(batch) != size and (event := self._peek(read_on=not batch)) is not None:
            encoded = codec.encode_result(event)
            if (room := room - len(encoded) - 10) < 0 and batch:
                break
            batch.append(RawBSONDocument(encoded))
            self.token = self._ready.popleft()[0]
        self._catch_token_up()
        return batch, {"postBatchResumeToken": self.token}

    def _catch_token_up(self) -> None:
        if not (self._ready or self._due or self._ended):
            self.token = _token(self._mark, self._taken, self._viewpoint)

    def _go_back_to(self, token: Document) -> None:
        self._mark, taken = _place(token)
        self._taken, self._viewpoint = taken & _WHOLE, str(token.get("viewpoint", ""))
        self.token = _token(self._mark, taken, self._viewpoint)
        """Resumes after the last event taken. It advances also while nothing happens."""

    def _confirm(self) -> None:
        """Have what was read under wider rights read again."""
        if self._lease is not None and (self._ready or self._due):
            try:
                self._lease.confirm()
            except AccessDenied:
                self.close()
                self._ended = False
                self._go_back_to(self.token)

    def close(self) -> None:
        self._ended = True
        self._due.clear()
        self._ready.clear()

    def _refuse_view(self, txn: Transaction) -> None:
        _, namespace, name = self._subject
        found = catalog.find(txn, namespace, name, SELECT) if name else None
        if found is not None and found.model == store.MODEL and options.is_view(found):
            raise OperationFailure(
                f"{found} is a view; watch its collection", Reason.CommandNotSupportedOnView
            )

    def _peek(self, *, read_on: bool = True) -> Document | None:
        stop = time.monotonic() + _BUSY_SECONDS
        while not (self._ready or self._ended) and time.monotonic() < stop:
            if self._due:
                self._describe_some()
            elif not (read_on and self._read_on()):
                break
        self.is_behind = time.monotonic() >= stop
        return self._ready[0][1] if self._ready else None

    def _read_on(self) -> bool:
        """Read the next stretch of the log, and say whether there was any."""
        self._runner.store.engine.settle()
        mark, taken = self._mark, self._taken

        def read(txn: Transaction) -> tuple[list[Commit], str, leases.Lease | None]:
            found = history.commits(txn, self._subject, mark, inclusive=taken != _WHOLE)
            return found, history.viewpoint(txn), leases.take(txn)

        try:
            commits, viewpoint, self._lease = self._runner.read(read)
        except HistoryLost as error:
            raise StreamHistoryLost(str(error), Reason.ChangeStreamHistoryLost) from None
        skipped, self._viewpoint = taken * (viewpoint == self._viewpoint), viewpoint
        for commit in commits:
            listed = (_Due(commit, n, *each) for n, each in enumerate(self._list(commit), 1))
            self._due += islice(listed, skipped if commit.mark == mark else 0, None)
            self._mark, self._taken = commit.mark, _WHOLE
        return bool(commits)

    def _list(self, commit: Commit) -> Iterator[tuple[Event | None, Image | None]]:
        for event in commit.events:
            if event.kind != "write":
                yield event, None
                if self._subject.name or (self._subject.namespace and event.kind == "empty"):
                    yield None, None
            for image in event.images:
                key, old, new = image
                if old != new and key.startswith(layout.space(layout.owner_of(key), 0)):
                    yield event, image

    def _describe_some(self) -> None:
        step, room = [], _STEP_BYTES
        for due in islice(self._due, _STEP_EVENTS):
            step.append(due)
            room -= sum(len(part or b"") for part in due.image or ())
            if room < 0 or due.event is None:
                break
        self._ready += self._runner.read(lambda txn: list(self._shaped(txn, step)))
        for _ in step:
            self._due.popleft()
        if step[-1].event is None:
            self._ended = True
            self._due.clear()

    def _shaped(self, txn: Transaction, step: list[_Due]) -> Iterator[tuple[Document, Document]]:
        scope = Scope(Run(txn), self._subject.namespace, self._collation)
        shape = compile_pipeline(self._stages, scope)
        for commit, place, event, image in step:
            token = _token(commit.mark, place if event else place | _INVALIDATED, self._viewpoint)
            for shaped in shape([{"_id": token, **self._describe(event, image), **_times(commit)}]):
                if shaped.get("_id") != token:
                    raise OperationFailure(
                        "the pipeline changed an event's _id, which is its resume token",
                        Reason.ChangeStreamFatalError,
                    )
                yield token, shaped

    def _describe(self, event: Event | None, image: Image | None) -> Document:
        if event is None:
            return {"operationType": "invalidate"}
        where = {"db": event.namespace, "coll": event.name}
        if image is None:
            to = {"to": dict(zip(where, event.new_name, strict=True))} if event.new_name else {}
            if event.namespace == catalog.STAGING:
                where = {"db": event.new_name[0], "coll": _STAGED_NAME}
            named = {part: name for part, name in where.items() if name}
            return {"operationType": _KINDS[event.kind], "ns": named, **to}
        before, after = (None if stored is None else codec.decode(stored) for stored in image[1:])
        if before is None or after is None:
            kind = "insert" if before is None else "delete"
        else:
            replaced = image[0] in event.notices or not _in_order(before, after)
            kind = "replace" if replaced else "update"
        identity = {"_id": (after or before or {})["_id"]}
        described: Document = {"operationType": kind, "ns": where, "documentKey": identity}
        if after is not None and (kind != "update" or self._after != "default"):
            described["fullDocument"] = after
        if before is not None and after is not None and kind == "update":
            described["updateDescription"] = _difference(before, after)
        if before is not None and self._before != "off":
            described["fullDocumentBeforeChange"] = before
        return described


class StreamHistoryLost(OperationFailure, HistoryLost):
    pass


class ChangeStream:
    """What `watch` returns, with the methods of pymongo's `ChangeStream`. For one thread."""

    def __init__(self, changes: Changes, runner: Runner, wait: float) -> None:
        self._changes, self._store, self._wait = changes, runner.store, wait

    @property
    def resume_token(self) -> Document:
        return self._changes.token

    @property
    def alive(self) -> bool:
        return not self._changes.exhausted

    def try_next(self) -> Document | None:
        """The next event, or None if none comes within `max_await_time_ms`."""
        give_up = time.monotonic() + self._wait
        while True:
            commits = self._store.commits
            event, left = self._changes.next_event(), give_up - time.monotonic()
            if event is not None or left <= 0 or not self.alive:
                return event
            self._store.wait_for_commit(commits, left)

    def __next__(self) -> Document:
        while self.alive:
            if (event := self.try_next()) is not None:
                return event
        raise StopIteration

    next = __next__

    def __iter__(self) -> Self:
        return self

    def close(self) -> None:
        self._changes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def watch(
    runner: Runner,
    namespace: str,
    name: str | None,
    pipeline: Sequence[Mapping[str, Any]] | None = None,
    *,
    max_await_time_ms: int | None = None,
    batch_size: int | None = None,
    collation: Any = None,
    comment: Any = None,
    **others: Any,
) -> ChangeStream:
    """pymongo's `watch`. In process there are no batches, and no log for a comment."""
    written = {_camel_case(option): value for option, value in others.items() if value is not None}
    collated = getattr(collation, "document", collation)
    given = codec.normalise({"options": written, "stages": pipeline or [], "collation": collated})
    changes = Changes(runner, Subject(store.MODEL, namespace, name or ""), *given.values())
    wait = _DEFAULT_WAIT_SECONDS if max_await_time_ms is None else max_await_time_ms / 1000
    return ChangeStream(changes, runner, wait)


def begin_if_change_stream(call: Call) -> Document | None:
    """The reply to an `aggregate` whose first stage is $changeStream. Any other is left alone."""
    match call.fields.rest.get("pipeline"):
        case [{"$changeStream": dict(written)}, *stages]:
            call.leave_group()
        case _:
            return None
    fields, asked = call.fields, dict(written)
    name = "" if call.argument == 1 else call.collection()
    everywhere = asked.pop("allChangesForCluster", False)
    if bool(everywhere) != (call.namespace == "admin") or (everywhere and name):
        raise OperationFailure(
            "allChangesForCluster goes with {aggregate: 1} on the database admin, and only there",
            Reason.InvalidOptions,
        )
    size = Fields(fields.document("cursor") or {}, "cursor").integer("batchSize", 0)
    collated, _ = fields.document("collation"), fields.array("pipeline")
    fields.done()
    subject = Subject(store.MODEL, "" if everywhere else call.namespace, name)
    changes = Changes(call.runner, subject, asked, stages, collated)
    return call.keep(name or "$cmd.aggregate", changes, size)


def _difference(before: Document, after: Document) -> Document:
    updated: Document = {}
    removed: list[str] = []

    def compare(old: Document, new: Document, prefix: str) -> None:
        removed.extend(prefix + name for name in old if name not in new)
        for name, value in new.items():
            if name in old and _bson(old[name]) == _bson(value):
                continue
            if all(map(_has_plain_names, (old.get(name), value))) and _in_order(old[name], value):
                compare(old[name], value, f"{prefix}{name}.")
            else:
                updated[prefix + name] = value

    compare(before, after, "")
    return {"updatedFields": updated, "removedFields": removed, "truncatedArrays": []}


def _in_order(old: Document, new: Document) -> bool:
    """Whether setting and removing fields makes one of the other, which needs the same order."""
    kept = [name for name in old if name in new]
    return kept == list(new)[: len(kept)]


def _bson(value: Any) -> bytes:
    return codec.encode_result({"": value})


def _has_plain_names(value: Any) -> bool:
    """Whether it is a document whose fields a dotted path names without doubt."""
    return type(value) is dict and all(n and "." not in n and not n.isdigit() for n in value)


def _times(commit: Commit) -> Document:
    cluster_time = Timestamp(commit.time // 1000, commit.mark.number % (1 << 32))
    return {"clusterTime": cluster_time, "wallTime": EPOCH + commit.time * MILLISECOND}


def _token(mark: Mark, taken: int, viewpoint: str = "") -> Document:
    token = {"_data": (mark.number.to_bytes(8) + taken.to_bytes(4) + mark.stamp).hex().upper()}
    return token | {"viewpoint": viewpoint} if viewpoint and taken != _WHOLE else token


def _place(token: Document) -> tuple[Mark, int]:
    try:
        data = bytes.fromhex(token["_data"])
    except (KeyError, TypeError, ValueError):
        data = b""
    if len(data) <= 12 or data[0] >= 0x80:
        raise OperationFailure(f"{show(token)} is not a resume token", Reason.InvalidResumeToken)
    return Mark(int.from_bytes(data[:8]), data[12:]), int.from_bytes(data[8:12])


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
