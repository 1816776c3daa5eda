"""The commands that set and tell when a key of any kind expires."""

from collections.abc import Callable, Sequence

from facetdb.core.access import DELETE, SELECT, UPDATE
from facetdb.models.keys.commands.arguments import EX, EXAT, PX, PXAT, Unit
from facetdb.models.keys.commands.table import Trait, command
from facetdb.models.keys.heads import NEVER
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import CommandError, excerpt

_MISSING, _PERSISTENT = -2, -1

_CONDITIONS: dict[bytes, Callable[[int, int], bool]] = {
    b"NX": lambda old, new: old == NEVER,
    b"XX": lambda old, new: old != NEVER,
    b"GT": lambda old, new: old != NEVER and new > old,
    b"LT": lambda old, new: old == NEVER or new < old,
}


def _define(setter: str, getter: str, unit: Unit) -> None:
    @command(setter, UPDATE, DELETE)
    def expire(keys: Keyspace, key: bytes, amount: bytes, *words: bytes) -> int:
        conditions = _conditions(words)
        if words and {b"GT", b"LT"} & {word.upper() for word in words}:
            keys.require(SELECT, key)  # The reply compares the time with the stored one.
        at = unit.deadline(keys, integer(amount), setter)
        head = keys.find(key)
        if head is None or not all(holds(head.expires, at) for holds in conditions):
            return 0
        keys.set_expiry(key, head, at)
        return 1

    @command(getter, SELECT, traits=Trait.GLANCES)
    def tell(keys: Keyspace, key: bytes) -> int:
        head = keys.find(key)
        if head is None or head.expires == NEVER:
            return _MISSING if head is None else _PERSISTENT
        time = max(head.expires - keys.txn.now, 0) if unit.relative else head.expires
        return (time + unit.milliseconds // 2) // unit.milliseconds


_define("EXPIRE", "TTL", EX)
_define("PEXPIRE", "PTTL", PX)
_define("EXPIREAT", "EXPIRETIME", EXAT)
_define("PEXPIREAT", "PEXPIRETIME", PXAT)


@command("PERSIST", UPDATE)
def persist(keys: Keyspace, key: bytes) -> int:
    head = keys.find(key)
    if head is None or head.expires == NEVER:
        return 0
    keys.set_expiry(key, head, None)
    return 1


def _conditions(words: Sequence[bytes]) -> list[Callable[[int, int], bool]]:
    for word in words:
        if word.upper() not in _CONDITIONS:
            raise CommandError(f"Unsupported option {excerpt(word)}")
    given = {word.upper() for word in words}
    if b"NX" in given and len(given) > 1:
        raise CommandError("NX and XX, GT or LT options at the same time are not compatible")
    if given >= {b"GT", b"LT"}:
        raise CommandError("GT and LT options at the same time are not compatible")
    return [_CONDITIONS[option] for option in given]
