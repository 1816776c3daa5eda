"""The commands that one run of a script calls."""

from collections.abc import Sequence
from hashlib import sha1

from facetdb.core.security import gate
from facetdb.models.keys.commands.arguments import database_number
from facetdb.models.keys.commands.table import Command, Trait, resolve
from facetdb.models.keys.keyspace import NAMESPACE, Keyspace, veil_of
from facetdb.models.keys.replies import OK, CommandError, Reply, UnknownCommand

MAX_WRITTEN_BYTES = 1 << 30
"""Of the arguments of a script's writes, which a larger transaction must hold in memory."""

_FORBIDDEN = Trait.ON_SESSION | Trait.NO_SCRIPT
_WRONG_ARITY = "Wrong number of args calling Redis command from script"


def digest(text: bytes) -> bytes:
    return sha1(text, usedforsecurity=False).hexdigest().encode()


class Caller:
    """A refusal that the script may handle is returned. Whatever is raised ends the script."""

    __slots__ = ("_database", "_read_only", "_txn", "_veil", "_written", "protocol")

    def __init__(self, keys: Keyspace, read_only: bool) -> None:
        self._txn, self._database = keys.txn, keys.number
        self._read_only, self._veil = read_only, veil_of(keys.container)
        self._written = 0
        self.protocol = 2

    def call(self, words: Sequence[bytes]) -> Reply:
        command, arguments = resolve(words)
        if isinstance(command.refusal, UnknownCommand):
            return CommandError("Unknown Redis command called from script")
        if command.refusal is not None:
            return CommandError(_WRONG_ARITY)
        if command.name == "SELECT":
            return self._select(arguments[0])
        if command.traits & _FORBIDDEN:
            return CommandError("This Redis command is not allowed from script")
        if command.writes:
            if self._read_only:
                return CommandError("Write commands are not allowed from read-only scripts.")
            self._written += sum(map(len, arguments))
            if self._written > MAX_WRITTEN_BYTES:
                raise CommandError(f"a script may write {MAX_WRITTEN_BYTES:,} bytes at most")
        return command.attempt(self._txn, self._database, arguments)

    def permits(self, words: Sequence[bytes]) -> bool | CommandError:
        command, arguments = resolve(words)
        if isinstance(command.refusal, UnknownCommand):
            return CommandError("Invalid command passed to redis.acl_check_cmd()")
        return CommandError(_WRONG_ARITY) if command.refusal else self._may_run(command, arguments)

    def _may_run(self, command: Command, arguments: Sequence[bytes]) -> bool:
        if not all(gate.allows(self._txn, need, NAMESPACE, "") for need in command.needs):
            return False
        veil, uses = self._veil, command.uses(arguments)
        return veil is None or not any(veil.fault(needs, name) for name, needs in uses)

    def _select(self, word: bytes) -> Reply:
        try:
            self._database = database_number(word)
        except CommandError as error:
            return error
        return OK
