"""What happened to containers, followed by name: also to ones that come, go or are renamed.

A name is *followed* from the first time that anyone asks. Every container that has such a name is
watched (see `feed`), and the catalog logs its name with its changes. So a reader needs nothing but
the log, and is told what a container was called at the time.

A reader is shown the past as today's policy would show it. A container that has been renamed is
under the labels of both its names. The last name of one that was dropped is not known, so its
writes are shown only to those from whom no label hides anything.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from facetdb.core import catalog, changelog, feed, layout
from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.changelog import Image
from facetdb.core.runners import Runner
from facetdb.core.security import gate, policy, tables
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, unpack_int
from facetdb.errors import HistoryLost, InvalidArgument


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
    owner: int = 0
    """The id of the container that was written."""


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
        for container in catalog.within(txn):  # Others may follow what this reader cannot see.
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
    show = _Censor(txn).shown
    return [
        Commit(Mark(row.number, row.stamp), row.time, show(_events(subject, changelog.decode(row))))
        for row in rows
        if row.number is not None
    ]


def viewpoint(txn: Transaction) -> str:
    """While this stays the same, so do the events of a commit. Empty if no label hides anything."""
    rights = policy.rights(txn)
    return rights.stamp if any(map(rights.sight, rights.policy.labels)) else ""


class _Censor:
    """What one reader is shown of events."""

    def __init__(self, txn: Transaction) -> None:
        self._txn, self._rights = txn, policy.rights(txn)
        self._veils: dict[tuple[int, str, str], Veil | bool] = {}

    def shown(self, events: Iterable[Event]) -> list[Event]:
        return [each for event in events if (each := self._shown(event)) is not None]

    def _shown(self, event: Event) -> Event | None:
        if event.kind == "rename":  # The subject covers one of the names, so that may be read.
            if not self._rights.allows(SELECT, *event.new_name):
                return Event("drop", event.namespace, event.name)
            if not self._rights.allows(SELECT, event.namespace, event.name):
                return event._replace(namespace=catalog.STAGING, name="")
        if event.kind != "write":
            return event
        key = event.owner, event.namespace, event.name
        if key not in self._veils:
            self._veils[key] = self._draw(*key)
        if isinstance(veil := self._veils[key], bool):
            return event if veil else None
        with self._txn.as_system():
            return event._replace(images=veil.past(self._txn, event.images))

    def _draw(self, owner: int, namespace: str, name: str) -> Veil | bool:
        """The veil over a container's writes under one name, or whether all or none are shown."""
        txn, rights = self._txn, self._rights
        if (version := rights.policy.version) is not None:
            gate.admit(txn, version, namespace, name, None, (SELECT,))  # Which audits the read.
        if rights.total:
            return True
        if (container := self._present(owner, namespace, name)) is None:
            return not viewpoint(txn)
        if not rights.allows(SELECT, container.namespace, container.name):
            return False
        places = {tables.place(namespace, name), tables.place(container.namespace, container.name)}
        if not (sights := [sight for sight in map(rights.sight, places) if sight is not None]):
            return True
        one, other = sights[0], sights[-1]
        both = Sight(
            one.hidden | other.hidden,
            one.by | other.by,
            one.cells or other.cells,
            rights.tokens,
            one.parts | other.parts,
        )
        try:
            return not both.parts and txn.store.model(container.model).veil(container, both)
        except InvalidArgument:
            return False

    def _present(self, owner: int, namespace: str, name: str) -> Container | None:
        found = catalog.entry(self._txn, namespace, name)
        if found is not None and found.id == owner:
            return found
        return next((each for each in catalog.within(self._txn) if each.id == owner), None)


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
            written[owner] = Event(kind, old[0], old[1], notices=said, owner=owner)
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
