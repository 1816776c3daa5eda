"""XREAD and XREADGROUP, which may wait.

A read that finds nothing writes nothing. Otherwise waiting readers would wake each other for ever.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from facetdb.core.access import SELECT, UPDATE
from facetdb.models.keys.commands import stream_words
from facetdb.models.keys.commands.stream_groups import save
from facetdb.models.keys.commands.stream_words import id_of, shown
from facetdb.models.keys.commands.table import NO_KEYS, Trait, command
from facetdb.models.keys.heads import STREAM
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import stream_groups, streams
from facetdb.models.keys.kinds.stream_groups import Group
from facetdb.models.keys.kinds.stream_records import MAX_ID, Delivery
from facetdb.models.keys.numbers import INT_MAX, integer
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Keyed, Reply, syntax_error
from facetdb.models.keys.waiting import Blocked

_COUNT_AFTER_WAITING = 1000
"""Without COUNT, a reader that had to wait is given no more than this, as in Redis."""
_NEW = MAX_ID
"""What ">" stands for."""
_STEPS_A_STREAM = 20
_OPERANDS = {b"BLOCK": 1, b"COUNT": 1, b"GROUP": 2}


@dataclass(slots=True)
class _Request:
    names: Sequence[bytes] = ()
    places: Sequence[bytes] = ()
    count: int | None = None
    seconds: float | None = None
    group: bytes | None = None
    consumer: bytes = b""
    acknowledges: bool = True


def _stream_names(words: Sequence[bytes]) -> Sequence[bytes]:
    at = 0
    while at < len(words) and (option := words[at].upper()) != b"STREAMS":
        at += 1 + _OPERANDS.get(option, 0)
    rest = words[at + 1 :]
    return () if len(rest) % 2 else rest[: len(rest) // 2]


_AFTER_STREAMS = NO_KEYS._replace(find=_stream_names)


@command("XREAD", SELECT, keys=_AFTER_STREAMS, traits=Trait.BLOCKS)
def xread(keys: Keyspace, a: bytes, b: bytes, c: bytes, *more: bytes) -> Reply | Blocked:
    request = _parse(keys, (a, b, c, *more), grouped=False)
    places = [_place(keys, *both) for both in zip(request.names, request.places, strict=True)]

    def read(keys: Keyspace, count: int | None) -> Reply:
        found = []
        for name, after, head in zip(
            request.names, places, keys.find_many(request.names), strict=True
        ):
            if head is not None and head.kind is STREAM:
                entries = streams.Stream(keys, name, head).range(after + 1, count=count)
                found.append((name, shown(entries) or None))
        return _by_stream(found)

    def again(keys: Keyspace) -> Reply:
        return read(keys, request.count or _COUNT_AFTER_WAITING)

    reply = read(keys, request.count)
    if reply is not None or request.seconds is None:
        return reply or NULL_ARRAY
    return Blocked(keys.awaited(request.names), request.seconds, again, takes=None)


@command("XREADGROUP", SELECT, UPDATE, keys=_AFTER_STREAMS, traits=Trait.BLOCKS)
def xreadgroup(
    keys: Keyspace, a: bytes, b: bytes, c: bytes, d: bytes, e: bytes, f: bytes, *more: bytes
) -> Reply | Blocked:
    request = _parse(keys, (a, b, c, d, e, f, *more), grouped=True)
    if (wanted := request.group) is None:
        raise CommandError("Missing GROUP option for XREADGROUP")
    groups: dict[bytes, Group] = {}
    places = []
    for name, word in zip(request.names, request.places, strict=True):
        if name not in groups:
            context = " in XREADGROUP with GROUP option"
            groups[name] = stream_words.group_at(keys, name, wanted, context)
        places.append(_place_in_group(word))

    def serve(group: Group, after: int) -> list[Reply] | None:
        if after == _NEW:
            return _deliver(keys, group, request, request.count)
        return _redeliver(keys, group, request, after)

    def again(keys: Keyspace) -> Reply:
        keys.find_many(names)
        awaited = {name: _awaited_group(keys, name, wanted) for name in names}
        count = request.count or _COUNT_AFTER_WAITING
        return _by_stream(
            (n, _deliver(keys, group, request, count)) for n, group in awaited.items()
        )

    names = list(groups)
    reply = _by_stream(
        (n, serve(groups[n], at)) for n, at in zip(request.names, places, strict=True)
    )
    if reply is not None or request.seconds is None:
        return reply or NULL_ARRAY
    # Readers queue by group: when the first finds nothing, so would the others of that group only.
    queue = STREAM, wanted
    return Blocked(keys.awaited(names), request.seconds, again, queue)


def _parse(keys: Keyspace, words: Sequence[bytes], *, grouped: bool) -> _Request:
    request, at = _Request(), 0
    while at < len(words):
        option = words[at].upper()
        if option == b"STREAMS" and at + 1 < len(words):
            return _with_streams(keys, request, words[at + 1 :])
        after = at + 1 + _OPERANDS.get(option, 0)
        match option, *words[at + 1 : after]:
            case b"BLOCK", word:
                request.seconds = _timeout(word)
            case b"COUNT", word:
                request.count = max(integer(word), 0) or None
            case (b"GROUP", _, _) | (b"NOACK",) if not grouped:
                raise CommandError(
                    f"The {option.decode()} option is only supported by XREADGROUP. "
                    "You called XREAD instead."
                )
            case b"GROUP", group, consumer:
                request.group, request.consumer = group, consumer
            case (b"NOACK",):
                request.acknowledges = False
            case _:
                break
        at = after
    raise syntax_error()


def _with_streams(keys: Keyspace, request: _Request, words: Sequence[bytes]) -> _Request:
    half, odd = divmod(len(words), 2)
    if odd:
        raise CommandError(
            "Unbalanced XREAD list of streams: for each stream key an ID or '$' must be specified."
        )
    keys.txn.spend(half * _STEPS_A_STREAM)
    request.names, request.places = words[:half], words[half:]
    if half > 1:
        keys.find_many(request.names)
    return request


def _timeout(word: bytes) -> float:
    milliseconds = integer(word, "timeout is not an integer or out of range")
    if milliseconds < 0:
        raise CommandError("timeout is negative")
    return milliseconds / 1000


def _place(keys: Keyspace, name: bytes, word: bytes) -> int:
    stream = streams.find(keys, name)
    if word == b">":
        raise CommandError(
            "The > ID can be specified only when calling XREADGROUP using the "
            "GROUP <group> <consumer> option."
        )
    if word == b"$":
        return 0 if stream is None else stream.totals.last
    return id_of(word)


def _place_in_group(word: bytes) -> int:
    if word == b"$":
        raise CommandError(
            "The $ ID is meaningless in the context of XREADGROUP: you want to read the history of "
            "this consumer by specifying a proper ID, or use the > ID to get new messages. "
            "The $ ID would just return an empty result set."
        )
    return _NEW if word == b">" else id_of(word)


def _awaited_group(keys: Keyspace, key: bytes, name: bytes) -> Group:
    head = keys.find(key)
    if head is None or head.kind is not STREAM:
        raise CommandError("the stream key no longer exists", "UNBLOCKED")
    group = stream_groups.find(streams.Stream(keys, key, head), name)
    if group is None:
        text = "the consumer group this client was blocked on no longer exists"
        raise CommandError(text, "NOGROUP")
    return group


def _deliver(
    keys: Keyspace, group: Group, request: _Request, count: int | None
) -> list[Reply] | None:
    """The entries that the group has yet to see, if there are any."""
    entries = group.stream.range(group.progress.last + 1, count=count)
    if not entries:
        return None
    ids = [id_ for id_, _ in entries]
    group.advance(ids)
    delivery = Delivery(group.see(request.consumer), keys.txn.now, 1)
    if request.acknowledges:
        earlier = group.deliveries(ids)  # The group may have been set back.
        for id_ in ids:
            group.assign(id_, earlier.get(id_), delivery)
    save(keys, group)
    return shown(entries)


def _redeliver(keys: Keyspace, group: Group, request: _Request, after: int) -> list[Reply]:
    """The entries after an id that the consumer has not acknowledged."""
    count = request.count or INT_MAX
    group.see(request.consumer)
    pending = dict(islice(group.pending(after + 1, owner=request.consumer, wanted=count), count))
    found = group.stream.get_many(pending)
    for id_ in found:
        group.assign(id_, pending[id_], pending[id_].repeated(keys.txn.now))
    save(keys, group)
    return shown((id_, found.get(id_)) for id_ in pending)


def _by_stream(found: Iterable[tuple[bytes, list[Reply] | None]]) -> Keyed | None:
    """A map cannot repeat a name, so a stream that was named twice gets both lots in one."""
    merged: dict[bytes, list[Reply]] = {}
    for name, entries in found:
        if entries is not None:
            merged.setdefault(name, []).extend(entries)
    return Keyed(merged) or None
