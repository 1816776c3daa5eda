"""Sequences: catalog entries that hand out numbers.

The definition is a `Sequence`, as a map. Its nth value is `next + (n - 1) * increment`, and
`core.ids` counts n under the name `epoch`. Setting a sequence gives it a new epoch, which makes
every process drop the numbers that it had reserved.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, NamedTuple

from facetdb.core import catalog
from facetdb.core.catalog import Container
from facetdb.core.columns import INTEGER_BITS
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, QueryError

MODEL = "sequence"


class Sequence(NamedTuple):
    type: str = "BIGINT"
    increment: int = 1
    least: int = 1
    most: int = 1
    start: int = 1
    next: int = 1
    epoch: str = ""

    def value(self, count: int, name: str) -> int:
        value = self.next + (count - 1) * self.increment
        if not self.least <= value <= self.most:
            limit = self.most if self.increment > 0 else self.least
            raise QueryError(f"the sequence {name} has reached its limit, {limit}").coded("2200H")
        return value


def of(container: Container) -> Sequence:
    return container.derived(_load)


def configured(options: dict[str, Any], old: Sequence | None = None) -> Sequence:
    """`options` has any of the first six members. None asks for the usual value."""
    given = options if old is None else old._asdict() | options
    kind, increment = given.get("type", "BIGINT"), given.get("increment", 1)
    if kind not in INTEGER_BITS or not increment:
        raise InvalidArgument("a sequence counts in an integer type, by a step other than 0")
    if old is not None and old.type != kind:  # A limit that was the type's follows the type.
        was = 1 << (INTEGER_BITS[old.type] - 1)
        given |= {n: None for n in ("least", "most") if given[n] in (-was, was - 1)}
    bound = 1 << (INTEGER_BITS[kind] - 1)
    least = _or(given.get("least"), 1 if increment > 0 else -bound)
    most = _or(given.get("most"), bound - 1 if increment > 0 else -1)
    start = _or(given.get("start"), least if increment > 0 else most)
    if not (-bound <= least <= start <= most < bound and least < most and abs(increment) < 1 << 63):
        raise InvalidArgument(f"a sequence of {kind} cannot run from {least} to {most} by {start}")
    return Sequence(kind, increment, least, most, start, _or(given.get("next"), start))


def create(txn: Transaction, namespace: str, name: str, sequence: Sequence) -> Container:
    return catalog.create(txn, namespace, name, MODEL, _with_new_epoch(sequence))


def restart(txn: Transaction, container: Container, sequence: Sequence) -> None:
    """Go on from `sequence.next`."""
    txn.store.ids.forget(txn, of(container).epoch)
    catalog.save(txn, replace(container, definition=_with_new_epoch(sequence)))


def drop(txn: Transaction, container: Container) -> None:
    txn.store.ids.forget(txn, of(container).epoch)
    catalog.drop(txn, container)


def _with_new_epoch(sequence: Sequence) -> dict[str, Any]:
    return sequence._replace(epoch=os.urandom(8).hex())._asdict()


def _load(container: Container) -> Sequence:
    return Sequence(**container.definition)


def _or(value: int | None, usual: int) -> int:
    return usual if value is None else value
