"""EVAL and SCRIPT. A script is one operation, so one that raises an error leaves nothing."""

from collections.abc import Sequence

from facetdb.core.access import SELECT, UPDATE
from facetdb.models.keys.commands.table import Trait, command, counted
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import OK, CommandError, Reply
from facetdb.models.keys.scripting.scripts import Libraries, Scripts

_RUNS_LUA = Trait.LONG | Trait.NO_SCRIPT
_BY_EACH_CALL = ((),)
"""A key needs nothing for being listed. Each command that the script calls is checked."""
_SHA_BYTES = 40


def _define_evaluating(suffix: str, read_only: bool) -> None:
    privilege = SELECT if read_only else UPDATE

    @command(f"EVAL{suffix}", privilege, keys=counted(2), traits=_RUNS_LUA, roles=_BY_EACH_CALL)
    def eval_(keys: Keyspace, source: bytes, count: bytes, *words: bytes) -> Reply:
        names, rest = _divide(count, words)
        scripts = _scripts(keys)
        return scripts.run(scripts.remember(source), keys, names, rest, read_only)

    @command(f"EVALSHA{suffix}", privilege, keys=counted(2), traits=_RUNS_LUA, roles=_BY_EACH_CALL)
    def evalsha(keys: Keyspace, sha: bytes, count: bytes, *words: bytes) -> Reply:
        if len(sha) == _SHA_BYTES:
            names, rest = _divide(count, words)
            scripts = _scripts(keys)
            if script := scripts.find(sha.lower()):
                return scripts.run(script, keys, names, rest, read_only)
        raise CommandError("No matching script. Please use EVAL.", "NOSCRIPT")


@command("SCRIPT LOAD", SELECT, traits=_RUNS_LUA)
def load(keys: Keyspace, source: bytes) -> Reply:
    return _scripts(keys).load(source).sha


@command("SCRIPT EXISTS", SELECT, traits=Trait.NO_SCRIPT)
def exists(keys: Keyspace, sha: bytes, *more: bytes) -> Reply:
    return [int(_scripts(keys).find(each.lower()) is not None) for each in (sha, *more)]


@command("SCRIPT FLUSH", SELECT, traits=Trait.NO_SCRIPT)
def flush(keys: Keyspace, *manner: bytes) -> Reply:
    if [word.upper() for word in manner] not in ([], [b"SYNC"], [b"ASYNC"]):
        raise CommandError("SCRIPT FLUSH only support SYNC|ASYNC option")
    keys.require(UPDATE)
    for scripts in keys.txn.store.local(Libraries).governed(keys.txn):
        scripts.flush()
    return OK


@command("SCRIPT KILL", SELECT, traits=Trait.NO_SCRIPT)
def kill(keys: Keyspace) -> Reply:
    """It waits neither for the write lock nor for a thread, which the scripts may be holding."""
    keys.require(UPDATE)
    killed = [each.kill() for each in keys.txn.store.local(Libraries).governed(keys.txn)]
    if not any(killed):
        raise CommandError("No scripts in execution right now.", "NOTBUSY")
    return OK


def _scripts(keys: Keyspace) -> Scripts:
    return keys.txn.store.local(Libraries).own(keys.txn)


def _divide(count: bytes, words: Sequence[bytes]) -> tuple[Sequence[bytes], Sequence[bytes]]:
    """KEYS and ARGV."""
    number = integer(count)
    if number > len(words):
        raise CommandError("Number of keys can't be greater than number of args")
    if number < 0:
        raise CommandError("Number of keys can't be negative")
    return words[:number], words[number:]


_define_evaluating("", read_only=False)
_define_evaluating("_RO", read_only=True)
