"""The commands that read, count, store or remove a range of a sorted set.

A range by score or by member is first turned into one of ranks. So counting costs two descents,
and an offset costs nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import doubles, events
from facetdb.models.keys.commands.outcomes import notify_removal
from facetdb.models.keys.commands.sorted_sets import listed, store
from facetdb.models.keys.commands.table import STORING, TWO_KEYS, UPSERT, command
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.scores import Item, Scores
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import CommandError, Reply, gathered, syntax_error

Span = Callable[[Scores], range]
"""Finds the ranks of a range. Its ends are read earlier, as Redis reads them before the key."""
Edge = Callable[[Scores], int]
By = Callable[[bytes, bytes], Span]


def _by_rank(start: bytes, stop: bytes) -> Span:
    first, last = integer(start), integer(stop)
    return lambda scores: range(len(scores))[first : last + 1 or None]


def _by_score(low: bytes, high: bytes) -> Span:
    return _between(_score_edge(low, upper=False), _score_edge(high, upper=True))


def _by_member(low: bytes, high: bytes) -> Span:
    return _between(_member_edge(low, upper=False), _member_edge(high, upper=True))


def _between(start: Edge, stop: Edge) -> Span:
    return lambda scores: range(start(scores), stop(scores))


def _score_edge(word: bytes, upper: bool) -> Edge:
    score = doubles.bound(word.removeprefix(b"("), "min or max is not a float")
    return lambda scores: scores.below_score(score, or_equal=word.startswith(b"(") != upper)


def _member_edge(word: bytes, upper: bool) -> Edge:
    if word.startswith((b"(", b"[")):
        return lambda scores: scores.below_member(word[1:], or_equal=word.startswith(b"(") != upper)
    if word[:2] in (b"-", b"-\x00"):
        return lambda _: 0
    if word[:2] in (b"+", b"+\x00"):
        return len
    raise CommandError("min or max not valid string range item")


_KINDS = {b"BYSCORE": _by_score, b"BYLEX": _by_member}


class _Query(NamedTuple):
    span: Span
    reverse: bool
    offset: int
    limit: int
    with_scores: bool

    def items(self, scores: Scores) -> Iterator[Item]:
        ranks = self.span(scores)[:: -1 if self.reverse else 1]
        ranks = ranks[self.offset :] if self.offset >= 0 else ranks[:0]
        return scores.items(ranks[: self.limit] if self.limit >= 0 else ranks)


def _query(
    words: Sequence[bytes], by: By | None = None, reverse: bool | None = None, stores: bool = False
) -> _Query:
    """Read two ends and the options. What the command's name has settled is not an option."""
    offset, limit, with_scores = 0, -1, False
    at = 2
    while at < len(words):
        option = words[at].upper()
        if option == b"WITHSCORES" and not stores:
            with_scores = True
        elif option == b"LIMIT" and at + 2 < len(words):
            offset, limit = integer(words[at + 1]), integer(words[at + 2])
            at += 2
        elif option == b"REV" and reverse is None:
            reverse = True
        elif option in _KINDS and by is None:
            by = _KINDS[option]
        else:
            raise syntax_error()
        at += 1
    if with_scores and by is _by_member:
        raise CommandError("syntax error, WITHSCORES not supported in combination with BYLEX")
    if by is not None and by is not _by_rank:
        span = by(words[1], words[0]) if reverse else by(words[0], words[1])
        return _Query(span, bool(reverse), offset, limit, with_scores)
    if limit != -1:
        raise CommandError(
            "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
        )
    span = _by_rank(words[0], words[1])
    return _Query(_mirrored(span) if reverse else span, bool(reverse), 0, -1, with_scores)


def _mirrored(span: Span) -> Span:
    """For ranks that count from the highest score."""

    def mirror(scores: Scores) -> range:
        ranks = span(scores)
        return range(len(scores) - ranks.stop, len(scores) - ranks.start)

    return mirror


def _enter_reader(name: str, by: By | None, reverse: bool | None) -> None:
    @command(name, SELECT)
    def read(keys: Keyspace, key: bytes, start: bytes, stop: bytes, *options: bytes) -> Reply:
        query = _query((start, stop, *options), by, reverse)
        return listed(gathered(query.items(Scores(keys, key)), itemgetter(0)), query.with_scores)


def _enter_counter(name: str, by: By) -> None:
    @command(name, SELECT)
    def count(keys: Keyspace, key: bytes, low: bytes, high: bytes) -> int:
        return len(by(low, high)(Scores(keys, key)))


def _enter_remover(name: str, by: By) -> None:
    @command(name, SELECT, DELETE)
    def remove(keys: Keyspace, key: bytes, low: bytes, high: bytes) -> int:
        span, scores = by(low, high), Scores(keys, key)
        if ranks := span(scores):
            scores.delete_ranks(ranks)
            notify_removal(keys, events.SORTED_SETS, name.lower().encode(), key)
        return len(ranks)


_enter_reader("ZRANGE", None, reverse=None)
_enter_reader("ZREVRANGE", _by_rank, reverse=True)
_enter_reader("ZRANGEBYSCORE", _by_score, reverse=False)
_enter_reader("ZREVRANGEBYSCORE", _by_score, reverse=True)
_enter_reader("ZRANGEBYLEX", _by_member, reverse=False)
_enter_reader("ZREVRANGEBYLEX", _by_member, reverse=True)
_enter_counter("ZCOUNT", _by_score)
_enter_counter("ZLEXCOUNT", _by_member)
_enter_remover("ZREMRANGEBYRANK", _by_rank)
_enter_remover("ZREMRANGEBYSCORE", _by_score)
_enter_remover("ZREMRANGEBYLEX", _by_member)


@command("ZRANGESTORE", SELECT, *UPSERT, DELETE, keys=TWO_KEYS, roles=STORING)
def zrangestore(
    keys: Keyspace, target: bytes, source: bytes, start: bytes, stop: bytes, *options: bytes
) -> int:
    query = _query((start, stop, *options), stores=True)
    return store(keys, target, dict(query.items(Scores(keys, source))), b"zrangestore")
