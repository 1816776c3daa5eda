"""The commands on the bits of a string. Bit 0 is the highest bit of the first byte.

Each reads only the chunks that it concerns, and of those only the ones that are stored.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys.commands.table import STORING, UPSERT, Trait, Where, command
from facetdb.models.keys.events import GENERIC, STRINGS
from facetdb.models.keys.heads import MAX_STRING_BYTES, NEVER, STRING, Head
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import chunks
from facetdb.models.keys.kinds.chunks import CHUNK_BYTES, EMPTY, STEPS_A_CHUNK, Chunk, Draft
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import CommandError, syntax_error

_CHUNK_BITS = 8 * CHUNK_BYTES
_UNITS = {b"BYTE": 8, b"BIT": 1}
_OPERATORS: dict[bytes, Callable[[int, int], int]] = {
    b"AND": operator.and_,
    b"OR": operator.or_,
    b"XOR": operator.xor,
}
_INVERSE = bytes(reversed(range(256)))
_BAD_OFFSET = "bit offset is not an integer or out of range"
_BAD_BIT = "bit is not an integer or out of range"


def bit_offset(word: bytes, scale: int = 1) -> int:
    offset = integer(word, _BAD_OFFSET) * scale
    if not 0 <= offset < 8 * MAX_STRING_BYTES:
        raise CommandError(_BAD_OFFSET)
    return offset


@command("GETBIT", SELECT, traits=Trait.GLANCES)
def getbit(keys: Keyspace, key: bytes, offset: bytes) -> int:
    at, bit = divmod(bit_offset(offset), 8)
    byte = chunks.read(keys.txn, keys.container, keys.get(key, STRING) or EMPTY, at, at + 1)
    return int.from_bytes(byte) >> 7 - bit & 1


@command("SETBIT", SELECT, *UPSERT)
def setbit(keys: Keyspace, key: bytes, offset: bytes, value: bytes) -> int:
    at, bit = divmod(bit_offset(offset), 8)
    if value not in (b"0", b"1"):
        raise CommandError(_BAD_BIT)
    draft, mask = Draft(keys, key), 0x80 >> bit
    old = draft.get(at, at + 1)[0]
    new = old | mask if value == b"1" else old & ~mask
    if new != old or at >= draft.size:
        draft.set(at, new.to_bytes())
        draft.save()
        keys.notify(STRINGS, b"setbit", key)
    return 1 if old & mask else 0


@command("BITCOUNT", SELECT, traits=Trait.GLANCES)
def bitcount(keys: Keyspace, key: bytes, *words: bytes) -> int:
    head = keys.get(key, STRING)
    if head is None:
        return 0
    if len(words) not in (0, 2, 3):
        raise syntax_error()
    first, last = map(integer, words[:2]) if words else (0, -1)
    if last < first < 0:
        return 0
    span = _span(head, first, last, _unit(words[2:]))
    return sum(bits.bit_count() for _, bits in _stretches(keys, head, span))


@command("BITPOS", SELECT, traits=Trait.GLANCES)
def bitpos(keys: Keyspace, key: bytes, bit: bytes, *words: bytes) -> int:
    wanted = integer(bit)
    if wanted not in (0, 1):
        raise CommandError("The bit argument must be 1 or 0.")
    head = keys.get(key, STRING)
    if head is None:
        return -wanted
    if len(words) > 3:
        raise syntax_error()
    first, unit = integer(words[0]) if words else 0, _unit(words[2:])
    bounded = len(words) > 1
    span = _span(head, first, integer(words[1]) if bounded else -1, unit)
    stretches = _stretches(keys, head, span)
    if wanted:
        return next((part.stop - bits.bit_length() for part, bits in stretches if bits), -1)
    found = _first_zero(stretches, span.start)
    # Without an end, the string counts as going on in zeros.
    return found if found in span or (span and not bounded) else -1


@command("BITOP", SELECT, *UPSERT, DELETE, keys=Where(2, -1), roles=STORING)
def bitop(keys: Keyspace, operation: bytes, key: bytes, source: bytes, *more: bytes) -> int:
    operation = operation.upper()
    if operation != b"NOT" and operation not in _OPERATORS:
        raise syntax_error()
    if operation == b"NOT" and more:
        raise CommandError("BITOP NOT must be called with a single source key.")
    named = Counter((source, *more))
    keys.find_many((key, *named))
    found = {name: keys.get(name, STRING) or EMPTY for name in named}
    size = max(map(chunks.size_of, found.values()))
    if not size:
        _delete(keys, key)
        return 0
    if operation == b"NOT":
        result = _invert(keys, found[source])
    else:
        # A repeat changes nothing, except that it cancels an XOR.
        heads = [head for name, head in found.items() if operation != b"XOR" or named[name] % 2]
        result = _combine(keys, _OPERATORS[operation], heads)
    chunks.assemble(keys, key, result, size, NEVER)
    keys.notify(STRINGS, b"set", key)
    return size


def _unit(words: Sequence[bytes]) -> int:
    """How many bits an index counts."""
    unit = _UNITS.get(words[0].upper() if words else b"BYTE")
    if unit is None:
        raise syntax_error()
    return unit


def _span(head: Head, first: int, last: int, unit: int) -> range:
    """The string's bits between two indexes, which count from its end if they are negative."""
    total = 8 * chunks.size_of(head) // unit
    first, last = (max(total + at, 0) if at < 0 else at for at in (first, last))
    return range(first * unit, min(last + 1, total) * unit)


def _stretches(keys: Keyspace, head: Head, span: range) -> Iterator[tuple[range, int]]:
    """Parts of `span` in order, each with its bits as a number. All other bits are 0."""
    wanted = chunks.numbers_in(span.start // 8, -(-span.stop // 8))
    for number, chunk in _walk(keys, head, wanted):
        base = number * _CHUNK_BITS
        start, stop = max(span.start - base, 0), min(span.stop - base, 8 * len(chunk))
        if start < stop:
            bits = int.from_bytes(chunk[start // 8 : -(-stop // 8)]) >> -stop % 8
            yield range(base + start, base + stop), bits & _ones(stop - start)


def _first_zero(stretches: Iterator[tuple[range, int]], at: int) -> int:
    """The first 0 from `at` on, which may be the bit after the last stretch."""
    for part, bits in stretches:
        if part.start > at:
            break
        if zeros := bits ^ _ones(len(part)):
            return part.stop - zeros.bit_length()
        at = part.stop
    return at


def _ones(count: int) -> int:
    return (1 << count) - 1


def _walk(keys: Keyspace, head: Head, wanted: range) -> Iterator[Chunk]:
    """`chunks.walk`, for a caller that looks at each byte."""
    for number, chunk in chunks.walk(keys.txn, keys.container, head, wanted):
        keys.txn.spend(STEPS_A_CHUNK * len(chunk) // CHUNK_BYTES)
        yield number, chunk


def _invert(keys: Keyspace, head: Head) -> Iterator[Chunk]:
    size = chunks.size_of(head)
    every = chunks.numbers_in(0, size)
    stored = _walk(keys, head, every)
    ahead = next(stored, None)
    for number in every:
        chunk = b""
        if ahead is not None and ahead[0] == number:
            chunk, ahead = ahead[1], next(stored, None)
        length = min(CHUNK_BYTES, size - number * CHUNK_BYTES)
        yield number, chunk.translate(_INVERSE).ljust(length, b"\xff")


def _combine(
    keys: Keyspace, apply: Callable[[int, int], int], heads: Sequence[Head]
) -> Iterator[Chunk]:
    """Chunks are little-endian numbers here, so that the zeros left off them do not matter."""
    result: dict[int, int] = {}
    for place, head in enumerate(heads):
        narrows = place > 0 and apply is operator.and_
        wanted = chunks.numbers_in(0, chunks.size_of(head))
        earlier = result
        if narrows:
            wanted, result = range(min(earlier, default=0), max(earlier, default=-1) + 1), {}
        for number, chunk in _walk(keys, head, wanted):
            bits = int.from_bytes(chunk, "little")
            if place:
                bits = apply(earlier.pop(number, 0), bits)
            if bits:
                result[number] = bits
    for number in sorted(result):
        bits = result.pop(number)
        yield number, bits.to_bytes(-(-bits.bit_length() // 8), "little")


def _delete(keys: Keyspace, key: bytes) -> None:
    if keys.find(key) is not None:
        keys.remove(key)
        keys.notify(GENERIC, b"del", key)
