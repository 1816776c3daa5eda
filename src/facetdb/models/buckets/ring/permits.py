"""Which buckets are on rings, and who may use them, remembered for when the catalog is away.

A local engine is asked on every call, which costs microseconds. A networked one is asked by a
thread, so that no call waits long for it: when the answer is half a second old, and after each
commit of this process. While the engine fails or hangs, its last answer stands.

A use that is audited always goes through the catalog, and so fails when the engine does.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from facetdb.core import catalog
from facetdb.core.access import SELECT, Principal, Privilege
from facetdb.core.catalog import Container
from facetdb.core.layout import CATALOG_VERSION
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.security import gate, policy, tables, trail
from facetdb.core.security.policy import Rights
from facetdb.core.store import Store, open_blocks
from facetdb.core.transaction import Transaction
from facetdb.errors import Error, StorageError
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.clocks import NOTHING, Seen, Version
from facetdb.models.buckets.definition import MODEL

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.replicas import Replicas

FRESH_SECONDS = 1.0
"""While the engine answers, nothing older than this is acted on."""
WAIT_SECONDS = 1.0
"""How long calls wait for the engine, once, before they go on without it."""

_MOST_REMEMBERED = 10_000


class _Answer(NamedTuple):
    """What one version of the catalog says of a name, to one principal."""

    version: bytes | None
    replicas: Replicas | None
    """None unless it is a bucket on a ring."""
    rights: Rights
    allowed: frozenset[Privilege]
    audited: frozenset[Privilege]
    is_veiled: bool


class _Question:
    """One asking of a networked engine."""

    def __init__(self, commits: int, wait: float) -> None:
        self.commits, self.began = commits, time.monotonic()
        self.patience = self.began + wait
        self.ended, self.failed_at = threading.Event(), float("-inf")


class Permits:
    """Ask for it with `store.local(Permits)`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._expected: set[tuple[str, str]] = set()
        self._permits: dict[tuple[str, str, bytes], _Permit] = {}

    def expect(self, namespace: str, name: str) -> None:
        """Note that the catalog has just shown this bucket to be on a ring."""
        self._expected.add((namespace, name))

    def ring(
        self, runner: Runner, namespace: str, name: str, needs: tuple[Privilege, ...]
    ) -> Replicas | None:
        """None unless the bucket is on a ring. It refuses a principal that lacks a privilege."""
        store, who = self._store, runner.principal
        if (namespace, name) not in self._expected:
            return None
        if any(txn.store is store and txn.is_current for txn in open_blocks.get()):
            return None  # The runner will say what is wrong with that.
        key = namespace, name, who.proof
        if (permit := self._permits.get(key)) is None:
            if len(self._permits) >= _MOST_REMEMBERED:
                self._permits = {}
            permit = self._permits[key] = _Permit(store, who, namespace, name)
        answer = permit.current()
        if answer.replicas is None:
            self._expected.discard((namespace, name))
            self._permits.pop(key, None)
            return None
        for need in needs:
            if need not in answer.allowed:
                refuse = partial(trail.refused, store, who)
                raise gate.refusal_of(refuse, who, answer.rights, need, namespace, name)
        if answer.is_veiled and any(need is not SELECT for need in needs):
            said = f"permission denied: {answer.replicas.bucket} is hidden from {who.user}"
            raise trail.refused(store, who, said, gate.spelled(namespace, name))
        if not answer.audited.isdisjoint(needs):
            run = runner.read if needs == (SELECT,) else runner.write
            run(lambda txn: catalog.find(txn, namespace, name, *needs))
        if answer.is_veiled:
            return cast("Replicas", _Empty(answer.replicas.bucket))
        return answer.replicas


class _Permit:
    """The latest answer for one name and principal."""

    def __init__(self, store: Store, who: Principal, namespace: str, name: str) -> None:
        self._store, self._place = store, (namespace, name)
        self._runner, self._lock = Autocommit(store, who, nested=True), threading.Lock()
        self._answered = self._asked = _Question(store.commits, 0)
        self._answer = self._runner.read(self._look_up)
        self._asked.ended.set()

    def current(self) -> _Answer:
        store = self._store
        if store.engine.local or store.closed:
            try:
                self._answer = answer = self._confirmed()
            except StorageError:
                answer = self._answer
            return answer
        answered, commits, now = self._answered, store.commits, time.monotonic()
        age = now - answered.began
        if answered.commits != commits or age > FRESH_SECONDS / 2:
            question = self._ask(commits, now)
            if answered.commits != commits or age > FRESH_SECONDS:
                question.ended.wait(max(question.patience - now, 0))
        return self._answer

    def _ask(self, commits: int, now: float) -> _Question:
        """The question that is under way or has just ended, or else a new one."""
        with self._lock:
            last, wait = self._asked, WAIT_SECONDS
            if last.commits >= commits:
                lasts = FRESH_SECONDS / 2 if last.ended.is_set() else self._store.timeout
                if now - last.began < lasts:
                    return last
                if not last.ended.is_set() or now - last.failed_at < FRESH_SECONDS:
                    wait = 0
            question = _Question(commits, wait)
            with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                name = "facetdb-permits"
                threading.Thread(None, self._learn, name, [question], daemon=True).start()
                self._asked = question
            return question

    def _learn(self, question: _Question) -> None:
        try:
            answer = self._confirmed()
            with self._lock:
                if question.began >= self._answered.began:
                    self._answer, self._answered = answer, question
        except Error:
            question.failed_at = time.monotonic()
        finally:
            question.ended.set()

    def _confirmed(self) -> _Answer:
        answer = self._answer
        if self._runner.glance(_version) == answer.version:
            return answer
        return self._runner.read(self._look_up)

    def _look_up(self, txn: Transaction) -> _Answer:
        """It passes no gate, since it is not a use: nothing is refused or recorded."""
        bucket, rights = catalog.entry(txn, *self._place), policy.rights(txn)
        where, replicas = tables.place(*self._place), None
        is_named = bucket and (bucket.namespace, bucket.name, bucket.model) == (*self._place, MODEL)
        if bucket and is_named and definitions.of(bucket).ring is not None:
            from facetdb.models.buckets.ring.replicas import Replicas

            replicas = Replicas(self._store, bucket)
        return _Answer(
            _version(txn),
            replicas,
            rights,
            frozenset(need for need in policy.ALL if rights.allows(need, *self._place)),
            frozenset(rights.policy.audited.get(where, ())),
            rights.sight(where) is not None,
        )


class _Empty(NamedTuple):
    """Stands for the replicas, to one from whom the bucket is hidden."""

    bucket: Container

    def read(self, key: str, r: object) -> tuple[list[Version], Seen]:
        return [], NOTHING

    def scan(self) -> Iterator[tuple[str, list[Version]]]:
        return iter(())


def _version(txn: Transaction) -> bytes | None:
    return txn.get(CATALOG_VERSION)
