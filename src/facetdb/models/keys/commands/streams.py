"""The commands on a stream's entries. Each checks its arguments in the order that Redis does."""

from collections.abc import Sequence
from dataclasses import dataclass

from facetdb.core.access import DELETE, SELECT, UPDATE
from facetdb.models.keys.commands import stream_words
from facetdb.models.keys.commands.stream_words import id_of
from facetdb.models.keys.commands.table import UPSERT, Trait, command
from facetdb.models.keys.events import STREAMS
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import streams
from facetdb.models.keys.kinds.stream_records import HALF_BITS, MAX_ID, spell
from facetdb.models.keys.kinds.streams import RUN, Stream
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import (
    NULL_ARRAY,
    OK,
    CommandError,
    Reply,
    syntax_error,
    wrong_arity,
)

_DEFAULT_LIMIT = 100 * RUN


@dataclass(slots=True)
class _Options:
    """Those of XADD and XTRIM."""

    max_length: int | None = None
    min_id: int | None = None
    approximate: bool = False
    limit: int | None = None
    creates: bool = True

    @property
    def trims(self) -> bool:
        return self.max_length is not None or self.min_id is not None


@command("XADD", *UPSERT)
def xadd(keys: Keyspace, key: bytes, a: bytes, b: bytes, c: bytes, *more: bytes) -> Reply:
    words = (a, b, c, *more)
    options, at = _options(words, adding=True)
    given = None if words[at : at + 1] in ((), (b"*",)) else words[at]
    wanted = None if given is None else stream_words.id_or_milliseconds(given)
    _check_limit(options, adding=True)
    flat = words[at + 1 :]
    if not flat or len(flat) % 2:
        raise wrong_arity("XADD")
    if wanted == (0, False):
        raise CommandError("The ID specified in XADD must be greater than 0-0")
    if options.trims:
        keys.require(DELETE, key)
    stream = streams.find(keys, key)
    if stream is None and not options.creates:
        return None
    stream = stream or streams.create(keys, key)
    id_ = _next_id(stream, wanted)
    stream.append(id_, flat)
    keys.notify(STREAMS, b"xadd", key)
    if options.trims:
        _trim(keys, stream, options)
    return spell(id_)


@command("XTRIM", DELETE)
def xtrim(keys: Keyspace, key: bytes, strategy: bytes, threshold: bytes, *more: bytes) -> int:
    options, _ = _options((strategy, threshold, *more), adding=False)
    _check_limit(options, adding=False)
    stream = streams.find(keys, key)
    return 0 if stream is None else _trim(keys, stream, options)


@command("XDEL", DELETE)
def xdel(keys: Keyspace, key: bytes, id_: bytes, *more: bytes) -> int:
    stream = streams.find(keys, key)
    deleted = 0 if stream is None else stream.delete([id_of(word) for word in (id_, *more)])
    if deleted:
        keys.notify(STREAMS, b"xdel", key)
    return deleted


@command("XLEN", SELECT, traits=Trait.GLANCES)
def xlen(keys: Keyspace, key: bytes) -> int:
    stream = streams.find(keys, key)
    return 0 if stream is None else stream.totals.entries


@command("XRANGE", SELECT)
def xrange(keys: Keyspace, key: bytes, start: bytes, end: bytes, *words: bytes) -> Reply:
    return _range(keys, key, start, end, words, reverse=False)


@command("XREVRANGE", SELECT)
def xrevrange(keys: Keyspace, key: bytes, end: bytes, start: bytes, *words: bytes) -> Reply:
    return _range(keys, key, start, end, words, reverse=True)


@command("XSETID", UPDATE)
def xsetid(keys: Keyspace, key: bytes, id_: bytes, *words: bytes) -> Reply:
    last, added, deleted = id_of(id_), None, 0
    for at in range(0, len(words), 2):
        match words[at].upper(), *words[at + 1 : at + 2]:
            case b"ENTRIESADDED", word:
                if (added := integer(word)) < 0:
                    raise CommandError("entries_added must be positive")
            case b"MAXDELETEDID", word:
                if last < (deleted := id_of(word)):
                    raise _too_small("The ID", "the provided max_deleted_entry_id")
            case _:
                raise syntax_error()
    stream = stream_words.existing(keys, key)
    totals = stream.totals
    if last < stream.top():
        raise _too_small("The ID", "the target stream top item")
    if added is not None and added < totals.entries:
        raise _too_small("The entries_added", "the target stream length")
    added = totals.added if added is None else added
    stream.write(totals._replace(last=last, added=added, deleted=deleted or totals.deleted), {})
    keys.notify(STREAMS, b"xsetid", key)
    return OK


def _range(
    keys: Keyspace, key: bytes, start: bytes, end: bytes, words: Sequence[bytes], *, reverse: bool
) -> Reply:
    low, high, count = stream_words.start_of(start), stream_words.end_of(end), None
    for at in range(0, len(words), 2):
        if words[at].upper() != b"COUNT" or at + 1 == len(words):
            raise syntax_error()
        count = integer(words[at + 1])
    stream = streams.find(keys, key)
    if stream is None:
        return []
    if count is not None and count <= 0:
        return NULL_ARRAY
    return stream_words.shown(stream.range(low, high, count, reverse=reverse))


def _options(words: Sequence[bytes], *, adding: bool) -> tuple[_Options, int]:
    """The options, and the place of the first word after them."""
    options, at = _Options(), 0
    while at < len(words):
        option, left = words[at].upper(), len(words) - at - 1
        if option in (b"MAXLEN", b"MINID") and left:
            marked = left > 1 and words[at + 1] in (b"~", b"=")
            options.approximate = marked and words[at + 1] == b"~"
            at += 1 + marked
            _set_threshold(options, option, words[at])
        elif option == b"LIMIT" and left:
            at += 1
            options.limit = _not_negative(words[at], "LIMIT")
        elif not adding:
            raise syntax_error()
        elif option == b"NOMKSTREAM":
            options.creates = False
        else:
            break
        at += 1
    return options, at


def _set_threshold(options: _Options, strategy: bytes, word: bytes) -> None:
    if options.trims:
        raise _misspelt("MAXLEN and MINID options at the same time are not compatible")
    if strategy == b"MAXLEN":
        options.max_length = _not_negative(word, "MAXLEN")
    else:
        options.min_id = id_of(word)


def _check_limit(options: _Options, *, adding: bool) -> None:
    if options.limit and not options.trims:
        raise _misspelt("LIMIT cannot be used without specifying a trimming strategy")
    if not adding and not options.trims:
        raise _misspelt("XTRIM must be called with a trimming strategy")
    if options.limit is not None and not options.approximate:
        raise _misspelt("LIMIT cannot be used without the special ~ option")


def _next_id(stream: Stream, wanted: tuple[int, bool] | None) -> int:
    last = stream.totals.last
    if last == MAX_ID:
        raise CommandError(
            "The stream has exhausted the last possible ID, unable to add more items"
        )
    if wanted is None:
        return max(stream.txn.now << HALF_BITS, last + 1)
    id_, open_ended = wanted
    if open_ended and id_ >> HALF_BITS == (last + 1) >> HALF_BITS:
        return last + 1
    if id_ <= last:
        raise CommandError(
            "The ID specified in XADD is equal or smaller than the target stream top item"
        )
    return id_


def _trim(keys: Keyspace, stream: Stream, options: _Options) -> int:
    limit = None
    if options.approximate:
        limit = _DEFAULT_LIMIT if options.limit is None else options.limit or None
    entries = stream.totals.entries
    if options.min_id is not None:
        count = stream.count_below(options.min_id, limit)
    else:
        count = max(entries - (options.max_length or 0), 0)
    count = min(count, limit or count)
    if options.approximate and count < entries:
        count -= count % RUN
    if count:
        stream.trim(count)
        keys.notify(STREAMS, b"xtrim", stream.name)
    return count


def _not_negative(word: bytes, option: str) -> int:
    if (value := integer(word)) < 0:
        raise CommandError(f"The {option} argument must be >= 0.")
    return value


def _misspelt(reason: str) -> CommandError:
    return CommandError(f"syntax error, {reason}")


def _too_small(what: str, than: str) -> CommandError:
    return CommandError(f"{what} specified in XSETID is smaller than {than}")
