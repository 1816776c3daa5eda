"""What happened to containers, followed by name: also to ones that come, go or are renamed.

A name is *followed* from the first time that anyone asks. Every container that has such a name is
watched (see `feed`), and the catalog logs its name with its changes. So a reader needs nothing but
the log, and is told what a container was called at the time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from facetdb.core import catalog, changelog, feed, layout
from facetdb.core.access import SELECT
from facetdb.core.changelog import Image
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, unpack_int
from facetdb.errors import HistoryLost


class Subject(NamedTuple):
    """Containers of one model. An empty name or namespace stands for any."""

    model: str
    namespace: str
    name: str

    def covers(self, model: str, namespace: str, name: str) -> bool:
        listed = namespace != catalog.STAGING and self.namespace in ("", namespace)
        return model == self.model and listed and self.name in ("", name)


class Mark(NamedTuple):
    """An entry of the log."""

    number: int
    stamp: bytes


class Event(NamedTuple):
    kind: str
    """One of "write", "drop", "rename", and "empty" for a namespace whose containers all went."""
    namespace: str
    name: str
    new_name: tuple[str, ...] = ()
    """Of a rename. If it comes from `catalog.STAGING`, the contents that it brings are not told."""
    images: Sequence[Image] = ()
    notices: Collection[object] = ()
    """What the container's model announced."""


class Commit(NamedTuple):
    mark: Mark
    time: int
    events: list[Event]


def follow(runner: Runner, subject: Subject) -> tuple[int, Mark]:
    """The number of the entry after which the subject's history is whole, and the log's end."""
    keys = catalog.followed_keys(*subject)

    def begin(txn: Transaction) -> None:
        position = txn.position()
        txn.put(keys[0], pack_int(position.number + len(position.pending)))
        for container in catalog.containers(txn):
            if subject.covers(container.model, container.namespace, container.name):
                feed.watch(txn, container)

    def find(txn: Transaction) -> tuple[int, Mark] | None:
        gate.require(txn, SELECT, subject.namespace, subject.name)
        since = txn.get_many(keys)
        if keys[0] not in since:
            return None
        return min(unpack_int(each, 0) for each in since.values()), Mark(*txn.position()[:2])

    while True:
        runner.store.engine.settle()
        if (found := runner.read(find)) is not None:
            return found
        runner.write(begin)


def announce_empty(txn: Transaction, model: str, namespace: str) -> None:
    txn.announce(0, ("empty", 0, model, namespace, ""), 0)


def commits(txn: Transaction, subject: Subject, mark: Mark, *, inclusive: bool) -> list[Commit]:
    """The next stretch of the log. Call the engine's `settle` before the transaction begins."""
    gate.require(txn, SELECT, subject.namespace, subject.name)
    rows = txn.use_session(lambda log: changelog.page_from(log, *mark, inclusive=inclusive))
    return [
        Commit(Mark(row.number, row.stamp), row.time, list(_events(subject, changelog.decode(row))))
        for row in rows
        if row.number is not None
    ]


def _events(subject: Subject, entry: changelog.Entry) -> Iterator[Event]:
    """A commit's net effect: writes to what it dropped, its definitions, then its other writes."""
    written: dict[int, Event] = {}
    defined: list[tuple[int, Event]] = []
    for kind, owner, model, *names in (notice for whose, notice in entry.notices if not whose):
        old, new = names[:2], tuple(names[2:])
        if not any(subject.covers(model, *each) for each in (old, new) if each):
            continue
        if kind == "unwatch":
            raise HistoryLost(f"{old[1]} was unwatched, so its changes are no longer recorded")
        if kind == "write":
            said = frozenset(notice for whose, notice in entry.notices if whose == owner)
            written[owner] = Event(kind, old[0], old[1], notices=said)
        else:
            defined.append((owner, Event(kind, old[0], old[1], new)))
    dropped = {owner for owner, event in defined if event.kind == "drop"}
    published = {owner for owner, event in defined if event.namespace == catalog.STAGING}

    def writes(owners: Collection[int]) -> Iterator[Event]:
        images = entry.images if owners else ()
        for owner, run in groupby(images, lambda image: layout.owner_of(image[0])):
            if owner in owners:
                yield written[owner]._replace(images=list(run))

    yield from writes(written.keys() & dropped - published)
    for (_, event), (_, following) in zip_longest(defined, defined[1:], fillvalue=(0, _NONE)):
        if event.kind != "drop" or following.new_name != (event.namespace, event.name):
            yield event  # A drop that only makes way for a rename is a part of that.
    yield from writes(written.keys() - dropped - published)


_NONE = Event("", "", "")
