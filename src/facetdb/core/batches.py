"""Taking items some at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int, most: int = 0) -> Iterator[list[T]]:
    """With `most` they grow to that, so that a reader who stops early has not asked for much."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
        size = min(size * 4, most or size)


def begun(items: Iterable[T]) -> Iterator[T]:
    """The same items, of which the first has been made already."""
    rest = iter(items)
    return chain(list(islice(rest, 1)), rest)


def weighed(
    items: Iterable[T], weigh: Callable[[T], int], enough: int, most: int = 0
) -> Iterator[list[T]]:
    """Each ends with the item that brings its weight to `enough`, or its length to `most`."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        if (weight := weight + weigh(item)) >= enough or len(batch) == most:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
