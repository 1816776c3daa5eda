"""The commands that pop the lowest or highest members of a sorted set, and may wait for one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import events
from facetdb.models.keys.commands import arguments
from facetdb.models.keys.commands.outcomes import notify_removal
from facetdb.models.keys.commands.table import Trait, Where, command, counted
from facetdb.models.keys.heads import ZSET
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.scores import Item, Scores
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Pairs, Reply, syntax_error
from facetdb.models.keys.waiting import Blocked

_MIN, _MAX = b"MIN", b"MAX"


class _Pop(NamedTuple):
    """A pop from the first of several keys that has a member."""

    names: Sequence[bytes]
    end: bytes
    most: int
    shape: Callable[[bytes, list[Item]], Reply]

    def now(self, keys: Keyspace) -> Reply:
        keys.find_many(self.names)
        return self._from(keys, next((name for name in self.names if keys.get(name, ZSET)), None))

    def or_wait(self, keys: Keyspace, seconds: float) -> Reply | Blocked:
        blocked = Blocked(keys.awaited(self.names), seconds, self._again, ZSET)
        return blocked.unless(keys, lambda: self.now(keys) or None)

    def _again(self, keys: Keyspace) -> Reply:
        found = zip(self.names, keys.find_many(self.names), strict=True)
        ready = (name for name, head in found if head and head.kind is ZSET)
        return self._from(keys, next(ready, None))

    def _from(self, keys: Keyspace, name: bytes | None) -> Reply:
        return None if name is None else self.shape(name, _pop(keys, name, self.end, self.most))


def _pop(keys: Keyspace, key: bytes, end: bytes, count: int) -> list[Item]:
    scores = Scores(keys, key)
    ranks = range(len(scores))[:: 1 if end == _MIN else -1][:count]
    popped = list(scores.items(ranks))
    if popped:
        scores.delete_ranks(ranks)
        notify_removal(keys, events.SORTED_SETS, b"zpop" + end.lower(), key)
    return popped


def _at_least(least: int, word: bytes, complaint: str) -> int:
    if (number := integer(word, complaint)) < least:
        raise CommandError(complaint)
    return number


def _multiple(words: Sequence[bytes]) -> _Pop:
    """Read: numkeys key... MIN|MAX [COUNT count]"""
    size = _at_least(1, words[0], "numkeys should be greater than 0")
    names, rest = words[1 : 1 + size], words[1 + size :]
    if not rest or rest[0].upper() not in (_MIN, _MAX):
        raise syntax_error()
    count, taken = 1, 1
    if len(rest) > 2 and rest[1].upper() == b"COUNT":
        count, taken = _at_least(1, rest[2], "count should be greater than 0"), 3
    if len(rest) > taken:
        raise syntax_error()
    return _Pop(names, rest[0].upper(), count, lambda name, popped: [name, popped])


def _enter_pops(end: bytes) -> None:
    @command(f"ZPOP{end.decode()}", SELECT, DELETE)
    def pop(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
        if len(words) > 1:
            raise syntax_error()
        if not words:
            return next(iter(_pop(keys, key, end, 1)), ())
        count = _at_least(0, words[0], "value is out of range, must be positive")
        return Pairs(_pop(keys, key, end, count))

    traits = Trait.BLOCKS | Trait.NO_SCRIPT

    @command(f"BZPOP{end.decode()}", SELECT, DELETE, keys=Where(1, -2), traits=traits)
    def pop_or_wait(keys: Keyspace, key: bytes, second: bytes, *more: bytes) -> Reply | Blocked:
        words = (key, second, *more)
        request = _Pop(words[:-1], end, 1, lambda name, popped: [name, *popped[0]])
        return request.or_wait(keys, arguments.timeout(words[-1]))


_enter_pops(_MIN)
_enter_pops(_MAX)


@command("ZMPOP", SELECT, DELETE, keys=counted(1))
def zmpop(keys: Keyspace, size: bytes, first: bytes, second: bytes, *more: bytes) -> Reply:
    return _multiple((size, first, second, *more)).now(keys) or NULL_ARRAY


@command("BZMPOP", SELECT, DELETE, keys=counted(2), traits=Trait.BLOCKS)
def bzmpop(
    keys: Keyspace, timeout: bytes, size: bytes, first: bytes, second: bytes, *more: bytes
) -> Reply | Blocked:
    return _multiple((size, first, second, *more)).or_wait(keys, arguments.timeout(timeout))
