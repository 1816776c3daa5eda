"""The HyperLogLog commands. See `sketches` for the values.

Unlike Redis's, PFCOUNT does not store the count that it works out: a read would then need the
write lock, and conflict. It does trust a count that came with the value.
"""

from collections.abc import Iterator, Sequence

from facetdb.core.access import SELECT
from facetdb.models.keys.commands.table import ALL_KEYS, UPSERT, Trait, command
from facetdb.models.keys.events import STRINGS
from facetdb.models.keys.heads import NEVER, STRING
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import chunks, sketches
from facetdb.models.keys.replies import OK, CommandError, Reply

MAX_ELEMENT_BYTES = 16 << 20
"""Hashing this many takes about a second."""

_STEPS_AN_ELEMENT, _BYTES_A_HASH_STEP = 10, 16
_STEPS_A_PASS = 300
"""What it costs to unpack, merge or count all the registers of a value."""
_SPARSE_BYTES_A_STEP = 4


@command("PFADD", *UPSERT)
def pfadd(keys: Keyspace, key: bytes, *elements: bytes) -> int:
    if max(map(len, elements), default=0) > MAX_ELEMENT_BYTES:
        raise CommandError(f"an element of PFADD may have {MAX_ELEMENT_BYTES:,} bytes at most")
    old = _read(keys, key)
    new = old or sketches.EMPTY
    if elements:
        hashing = sum(map(len, elements)) // _BYTES_A_HASH_STEP
        keys.txn.spend(len(elements) * _STEPS_AN_ELEMENT + hashing)
        new = sketches.raised(new, map(sketches.rank_of, elements))
    if new == old:
        return 0
    _write(keys, key, new)
    return 1


@command("PFCOUNT", SELECT, keys=ALL_KEYS, traits=Trait.GLANCES)
def pfcount(keys: Keyspace, key: bytes, *more: bytes) -> int:
    keys.txn.spend(_STEPS_A_PASS)
    if more:
        return sketches.estimate(_union(keys, (key, *more)))
    value = _read(keys, key) or sketches.EMPTY
    count = sketches.cached_count(value)
    return sketches.estimate(sketches.registers_of(value)) if count is None else count


@command("PFMERGE", SELECT, *UPSERT, keys=ALL_KEYS, roles=(UPSERT, (SELECT,)))
def pfmerge(keys: Keyspace, key: bytes, *sources: bytes) -> Reply:
    registers = _union(keys, (key, *sources))
    old = _read(keys, key) or sketches.EMPTY
    if any(map(sketches.is_dense, _values(keys, (key, *sources)))):
        new = sketches.dense(old, registers)
    else:
        keys.txn.spend((sketches.REGISTERS - registers.count(0)) * _STEPS_AN_ELEMENT)
        new = sketches.raised(old, sketches.ranks_in(registers))
    _write(keys, key, new)
    return OK


def _union(keys: Keyspace, names: Sequence[bytes]) -> bytes:
    keys.find_many(names)
    keys.txn.spend(len(set(names)) * _STEPS_A_PASS)
    return sketches.union(map(sketches.registers_of, _values(keys, names)))


def _values(keys: Keyspace, names: Sequence[bytes]) -> Iterator[bytes]:
    return filter(None, (_read(keys, name) for name in dict.fromkeys(names)))


def _read(keys: Keyspace, key: bytes) -> bytes | None:
    head = keys.get(key, STRING)
    if head is None:
        return None
    value = chunks.read(keys.txn, keys.container, head, 0, sketches.TOO_MANY_BYTES)
    sketches.check_header(value)
    if not sketches.is_dense(value):
        keys.txn.spend(len(value) // _SPARSE_BYTES_A_STEP)
    return value


def _write(keys: Keyspace, key: bytes, value: bytes) -> None:
    head = keys.find(key)
    chunks.store(keys, key, sketches.without_count(value), NEVER if head is None else head.expires)
    keys.notify(STRINGS, b"pfadd", key)
