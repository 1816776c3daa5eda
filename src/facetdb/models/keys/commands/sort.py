"""SORT: the elements of a list, a set or a sorted set, ordered by themselves or by other keys.

Elements are sorted a run at a time and the runs merged, since one long sort would hold the GIL.
Text is ordered by its bytes, as Redis orders it in the C locale.
"""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from facetdb.core.access import DELETE, SELECT
from facetdb.core.batches import batched
from facetdb.core.transaction import BYTES_A_STEP
from facetdb.models.keys.commands import sets
from facetdb.models.keys.commands.outcomes import finish_store
from facetdb.models.keys.commands.table import COPYING, ONE_KEY, UPSERT, command
from facetdb.models.keys.events import LISTS
from facetdb.models.keys.heads import HASH, LIST, SET, STRING, ZSET, Head, Kind
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import chunks, lists
from facetdb.models.keys.kinds.fields import Fields
from facetdb.models.keys.kinds.scores import Scores
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.patterns import MAX_PATTERN_BYTES
from facetdb.models.keys.replies import (
    MAX_REPLY_BYTES,
    CommandError,
    Reply,
    syntax_error,
    too_large,
    wrong_type,
)

MAX_SORTED = 10_000_000
"""How many elements may be sorted, and how many values returned. They are all held in memory."""

_RUN, _LOOKUPS = 8192, 512
_STEPS_TO_SORT, _STEPS_TO_LOOK_UP = 3, 4
_ARGUMENTS = {b"LIMIT": 2, b"BY": 1, b"GET": 1, b"STORE": 1}
_MAX_NUMBER_BYTES = 100_000
_DOUBLE = re.compile(
    rb"\s*+[+-]?(?:(?P<decimal>\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?"
    rb"|0x(?P<hex>[\da-f]++\.?[\da-f]*+|\.[\da-f]++)(?:p[+-]?\d++)?|inf(?:inity)?)",
    re.IGNORECASE,
)

_order = itemgetter(0)


@dataclass
class _Options:
    descending: bool = False
    alpha: bool = False
    sorts: bool = True
    offset: int = 0
    count: int = -1
    by: bytes | None = None
    gets: list[bytes] = field(default_factory=list)
    target: bytes | None = None


def _target_among(words: Sequence[bytes]) -> Sequence[bytes]:
    """The key after the last STORE that is not itself the argument of an option."""
    found: Sequence[bytes] = ()
    at = 1
    while at < len(words):
        if (option := words[at].upper()) == b"STORE":
            found = words[at + 1 : at + 2] or found
        at += 1 + _ARGUMENTS.get(option, 0)
    return found


@command("SORT", SELECT, *UPSERT, keys=ONE_KEY._replace(find=_target_among), roles=COPYING)
def sort(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    options = _parse(words, may_store=True)
    if options.target is None:
        return _reply(_results(keys, key, options))
    keys.require(DELETE, options.target)
    batches = ([value or b"" for value in batch] for batch in _results(keys, key, options))
    length = lists.store(keys, options.target, batches)
    return finish_store(keys, LISTS, b"sortstore", options.target, length)


@command("SORT_RO", SELECT, keys=ONE_KEY._replace(find=lambda words: ()))
def sort_ro(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    return _reply(_results(keys, key, _parse(words, may_store=False)))


def _parse(words: Sequence[bytes], may_store: bool) -> _Options:
    options, rest = _Options(), iter(words)
    for option in map(bytes.upper, rest):
        match option, *islice(rest, _ARGUMENTS.get(option, 0)):
            case [b"ASC" | b"DESC"]:
                options.descending = option == b"DESC"
            case [b"ALPHA"]:
                options.alpha = True
            case b"LIMIT", offset, count:
                options.offset, options.count = max(integer(offset), 0), integer(count)
            case b"BY" | b"GET", pattern if len(pattern) > MAX_PATTERN_BYTES:
                raise CommandError(f"a pattern may have {MAX_PATTERN_BYTES:,} bytes at most")
            case b"BY", pattern:
                options.by = pattern
                options.sorts &= b"*" in pattern
            case b"GET", pattern:
                options.gets.append(pattern)
            case b"STORE", target if may_store:
                options.target = target
            case _:
                raise syntax_error()
    return options


def _results(keys: Keyspace, key: bytes, options: _Options) -> Iterator[Sequence[bytes | None]]:
    """What is to be returned or stored, a batch at a time."""
    if (head := keys.find(key)) is None:
        return
    if head.kind not in (LIST, SET, ZSET):
        raise wrong_type()
    if head.kind is SET and not options.sorts and options.target is not None:
        options.sorts, options.alpha, options.by = True, True, None  # So that it is repeatable.
    span = range(head.length)[options.offset :][: None if options.count < 0 else options.count]
    if max(head.length * options.sorts, len(span) * max(len(options.gets), 1)) > MAX_SORTED:
        raise CommandError(f"SORT may sort or return {MAX_SORTED:,} elements at most")
    if options.sorts:
        chosen = _sorted(keys, _stored(keys, key, head.kind, range(head.length)), options, span)
    elif options.descending and head.kind is not SET:
        mirrored = range(head.length - span.stop, head.length - span.start)
        chosen = reversed(list(_stored(keys, key, head.kind, mirrored)))
    else:
        chosen = _stored(keys, key, head.kind, span)
    for batch in batched(chosen, max(_LOOKUPS // (len(options.gets) or 1), 1)):
        keys.txn.spend(len(batch) * len(options.gets))
        columns = [_look_up(keys, pattern, batch) for pattern in options.gets or [b"#"]]
        yield list(chain.from_iterable(zip(*columns, strict=True)))


def _stored(keys: Keyspace, key: bytes, kind: Kind, span: range) -> Iterator[bytes]:
    """Some elements, in the order that their value gives them."""
    if kind is LIST:
        return chain.from_iterable(lists.List(keys, key).pages(span.start, span.stop))
    if kind is ZSET:
        return (member for member, _ in Scores(keys, key).items(span))
    members = Fields(keys, key, SET)
    batches: Iterable[list[bytes]] = members.names()
    if len(members) <= sets.MAX_SORTED_INTEGERS:
        batches = [sets.listed(batches)]
    return islice(chain.from_iterable(batches), span.start, span.stop)


def _sorted(
    keys: Keyspace, found: Iterator[bytes], options: _Options, span: range
) -> Iterator[bytes]:
    runs = []
    for batch in batched(found, _RUN):
        keys.txn.spend(len(batch) * _STEPS_TO_SORT)
        weights = _look_up(keys, options.by or b"#", batch)
        orders: list[Any]
        if options.alpha:
            orders = [(weight is not None, weight) for weight in weights]
        else:
            orders = list(zip(map(_number, weights), batch, strict=True))
        run = sorted(zip(orders, batch, strict=True), key=_order, reverse=options.descending)
        runs.append(run[: span.stop])
    merged = merge(*runs, key=_order, reverse=options.descending)
    return islice((element for _, element in merged), span.start, span.stop)


def _look_up(keys: Keyspace, pattern: bytes, found: list[bytes]) -> Sequence[bytes | None]:
    """For each element, the string "before*after", or the field of a hash "before*after->field"."""
    if pattern == b"#":
        return found
    before, star, after = pattern.partition(b"*")
    if not star:
        return [None] * len(found)
    stem, _, name_of_field = after.partition(b"->")
    after = stem if name_of_field else after
    keys.txn.spend(len(found) * (_STEPS_TO_LOOK_UP + len(pattern) // BYTES_A_STEP))
    looked_up = []
    for batch in batched(found, _LOOKUPS):
        fresh = keys.fresh(keys.number)  # It holds each head that it reads.
        names = [before + element + after for element in batch]
        for name, head in zip(names, fresh.find_many(names), strict=True):
            looked_up.append(head and _value(fresh, name, head, name_of_field))
    return looked_up


def _value(keys: Keyspace, name: bytes, head: Head, name_of_field: bytes) -> bytes | None:
    if name_of_field:
        return Fields(keys, name).get(name_of_field) if head.kind is HASH else None
    return chunks.read(keys.txn, keys.container, head) if head.kind is STRING else None


def _number(weight: bytes | None) -> float:
    """Read a weight as C's `strtod` does. A missing or empty one is 0."""
    if not (text := (weight or b"")[: _MAX_NUMBER_BYTES + 1].partition(b"\x00")[0]):
        return 0.0
    if len(text) <= _MAX_NUMBER_BYTES and (match := _DOUBLE.fullmatch(text)):
        try:
            value = float.fromhex(text.decode()) if match["hex"] else float(text)
        except OverflowError:
            value = math.inf
        digits = (match["decimal"] or match["hex"] or b"").strip(b"0.")
        if not digits or sys.float_info.min <= abs(value) < math.inf:
            return value
    raise CommandError("One or more scores can't be converted into double")


def _reply(batches: Iterable[Sequence[bytes | None]]) -> Reply:
    reply: list[bytes | None] = []
    weight = 0
    for batch in batches:
        reply += batch
        if (weight := weight + sum(map(len, filter(None, batch)))) > MAX_REPLY_BYTES:
            raise too_large()
    return reply
