"""The table of commands, and the two stages of running one.

`resolve` finds the faults for which Redis will not even queue a command. `Command.run` finds the
rest. A command that raises may be half done, so its operation must fail or be undone.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Flag, auto
from inspect import CO_VARARGS
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, InvalidArgument
from facetdb.models.keys import heads
from facetdb.models.keys.guard import Guarded
from facetdb.models.keys.keyspace import Keyspace, open_, veil_of
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import (
    CommandError,
    Reply,
    Status,
    UnknownCommand,
    excerpt,
    refused,
    wrong_arity,
)
from facetdb.models.keys.veil import Needs, Test
from facetdb.models.keys.waiting import Blocked

Handler = TypeVar("Handler", bound=Callable[..., Any])

UPSERT = (INSERT, UPDATE)

STORING = (*UPSERT, DELETE), (SELECT,)
MOVING = (SELECT, DELETE), UPSERT
COPYING = (SELECT,), UPSERT
"""For `Command.roles`."""

_QUOTED_BYTES = 128
_STEPS_AN_ARGUMENT = 4


class Trait(Flag):
    PLAIN = 0
    GLANCES = auto()
    """It usually reads one head and nothing else, which suits `Runner.glance`."""
    BLOCKS = auto()
    """It may return `Blocked`."""
    LONG = auto()
    """It may take long in a way that `Transaction.spend` cannot see, so it always runs alone."""
    NO_SCRIPT = auto()
    """A script may not call it."""
    ON_SESSION = auto()
    """Its handler takes the `Session` in place of a `Keyspace`, and may return a job."""
    UNQUEUED = auto()
    """It runs at once, also after MULTI."""
    NO_MULTI = auto()
    """It is refused after MULTI."""
    WHILE_SUBSCRIBED = auto()
    """A subscriber may send it in RESP2."""
    HANDSHAKE = auto()
    """It is not refused for want of a log-in, unless its handler does that."""
    CHECKED_LATER = auto()
    """It is on the session, but has no effect before a job that asks for a log-in anyway."""


class Where(NamedTuple):
    """Which words are keys, as COMMAND tells it: the name is word 0, and -1 is the last."""

    first: int
    last: int
    step: int = 1
    find: Callable[[Sequence[bytes]], Sequence[bytes]] | None = None
    """Finds the further keys among the arguments, for a command in which they move."""

    def among(self, arguments: Sequence[bytes], named: int = 1) -> list[bytes]:
        """The keys. `named` is how many words the command's name has."""
        end = self.last + 1 - named if self.last > 0 else self.last + 1 or None
        fixed = arguments[self.first - named : end : self.step] if self.first else ()
        return [*fixed, *(self.find(arguments) if self.find else ())]


NO_KEYS, ONE_KEY, TWO_KEYS, ALL_KEYS = Where(0, 0, 0), Where(1, 1), Where(1, 2), Where(1, -1)


def counted(at: int, fixed: Where = NO_KEYS) -> Where:
    """The keys follow their number, which is the word `at`."""
    return fixed._replace(find=lambda words: words[at : at + max(integer(words[at - 1]), 0)])


@dataclass(slots=True, eq=False)
class Command:
    name: str
    """In capitals. That of a subcommand is like "CLIENT|LIST"."""
    handler: Callable[..., Any]
    arity: int
    """As Redis counts: the number of words with the name, negated if more may follow."""
    needs: tuple[Privilege, ...] = ()
    keys: Where = NO_KEYS
    traits: Trait = Trait.PLAIN
    roles: tuple[Needs, ...] = ()
    """What each key needs in turn, the last for all the rest. Without them, each needs `needs`."""
    subcommands: dict[bytes, "Command"] = field(default_factory=dict)
    refusal: CommandError | None = None
    """Set in what stands for words that `resolve` would not take."""

    # What the hot paths ask, since testing a `Flag` takes half a microsecond.
    writes: bool = field(init=False)
    glances: bool = field(init=False)
    groups: bool = field(init=False)
    """Whether it can share an operation with the commands around it."""
    on_data: bool = field(init=False)
    is_get: bool = field(init=False)
    leads_with_key: bool = field(init=False)
    has_one_key: bool = field(init=False)
    checks_login: bool = field(init=False)
    """Whether the session must have the log-in checked before it calls the handler."""

    def __post_init__(self) -> None:
        self.writes = any(privilege is not SELECT for privilege in self.needs)
        self.glances = Trait.GLANCES in self.traits
        self.on_data = Trait.ON_SESSION not in self.traits
        self.groups = self.on_data and Trait.LONG not in self.traits
        self.is_get = self.name == "GET"
        self.leads_with_key = self.keys.first == 1
        self.has_one_key = self.keys == ONE_KEY
        self.checks_login = not self.traits & (Trait.HANDSHAKE | Trait.CHECKED_LATER)

    def names(self, arguments: Sequence[bytes]) -> list[bytes]:
        return self.keys.among(arguments, 1 + self.name.count("|"))

    def uses(self, arguments: Sequence[bytes]) -> Iterable[tuple[bytes, Needs]]:
        """Each key with what it needs. Malformed arguments name none; the handler says why."""
        roles = self.roles or (self.needs,)
        with suppress(CommandError):
            return zip(self.names(arguments), chain(roles, repeat(roles[-1])), strict=False)
        return ()

    def run(
        self,
        txn: Transaction,
        database: int,
        arguments: Sequence[bytes],
        first_key: bytes = b"",
        may_wait: bool = False,
        instead: Callable[[Keyspace], Reply] | None = None,
    ) -> Reply | Blocked:
        """Call the handler, or `instead` a function with the privileges of the same call.

        `first_key` is the stored key of the first argument, if it is known.
        """
        if len(arguments) > 16:
            txn.spend(len(arguments) * _STEPS_AN_ARGUMENT)
        try:
            container, is_open = (txn.opened and txn.opened.get(self)) or self._open(txn)
            if is_open is not None and (
                txn.veils or not (self.has_one_key and is_open(arguments[0]))
            ):
                with Guarded(txn, container, database) as guarded:
                    guarded.admit(self.uses(arguments))
                    guarded.may_wait = may_wait
                    return instead(guarded) if instead else self.handler(guarded, *arguments)
            if self.is_get and first_key:  # The commonest command of all, in its commonest cases.
                stored = txn.get(first_key)
                if stored is None or (stored := heads.live_string(stored, txn)) is not None:
                    return stored
            keys = Keyspace(
                txn, container, database, arguments[0] if first_key else None, first_key
            )
            keys.may_wait = may_wait
            return instead(keys) if instead else self.handler(keys, *arguments)
        except AccessDenied as error:
            raise refused(error) from None
        except InvalidArgument as error:
            raise CommandError(str(error)) from None

    def _open(self, txn: Transaction) -> tuple[Container, Test | None]:
        """The container, and if it has a veil, the test of a name that this command may use."""
        veil = veil_of(container := open_(txn, self.needs))
        opened = container, None if veil is None else veil.open_to(self.needs)
        if txn.opened is not None:
            txn.opened[self] = opened
        return opened

    def attempt(self, txn: Transaction, database: int, arguments: Sequence[bytes]) -> Reply:
        """`run`, as one step of several: it never waits, and a refusal is returned and undone."""
        try:
            if self.writes:
                reply = txn.atomically(lambda _: self.run(txn, database, arguments))
            else:
                reply = self.run(txn, database, arguments)
        except CommandError as error:
            return error
        return reply.otherwise if isinstance(reply, Blocked) else reply


Call = tuple[Command, Sequence[bytes]]
"""A command and its arguments, which do not include the name of a subcommand."""

COMMANDS: dict[bytes, Command] = {}


def command(
    name: str,
    *needs: Privilege,
    keys: Where | None = None,
    traits: Trait = Trait.PLAIN,
    roles: tuple[Needs, ...] = (),
) -> Callable[[Handler], Handler]:
    """Enter a function of a `Keyspace` and the arguments. Its signature gives the arity.

    A subcommand is named like "XGROUP CREATE". Unless `keys` says otherwise, the first argument is
    the only key if its parameter is called `key`, and there is no key if it is not.
    """
    *outer, last = name.split()

    def register(handler: Handler) -> Handler:
        code, at = handler.__code__, 1 + len(outer)
        words = code.co_argcount + len(outer)
        arity = -words if code.co_flags & CO_VARARGS else words
        keyed = code.co_varnames[1 : code.co_argcount][:1] == ("key",)
        where = keys or (Where(at, at) if keyed else NO_KEYS)
        table = _container(*outer).subcommands if outer else COMMANDS
        spelled = "|".join(name.split())
        table[last.encode()] = Command(spelled, handler, arity, needs, where, traits, roles)
        return handler

    return register


def resolve(words: Sequence[bytes]) -> Call:
    """The command that these words call, in any case. It may be one that only refuses them."""
    found = COMMANDS.get(words[0]) or COMMANDS.get(words[0].upper())
    if found is None:
        return _refusing(_unknown(words))
    named = 1
    if found.subcommands and len(words) > 1:
        outer, found, named = found.name, found.subcommands.get(words[1].upper()), 2
        if found is None:
            text = f"unknown subcommand '{excerpt(words[1])}'. Try {outer} HELP."
            return _refusing(UnknownCommand(text))
    if len(words) != found.arity and not 0 < -found.arity <= len(words):
        return _refusing(wrong_arity(found.name))
    return found, words[named:]


def _container(name: str) -> Command:
    """The entry that holds subcommands. Every one of these has HELP."""
    if name.encode() not in COMMANDS:
        COMMANDS[name.encode()] = Command(name, _refusing(wrong_arity(name))[0].handler, -2)
    outer = COMMANDS[name.encode()]

    def help_(keys: Keyspace) -> Reply:
        return [Status(f"{name} <subcommand> [<arg> ...]. Subcommands are:".encode())] + [
            Status(word) for word in sorted(outer.subcommands)
        ]

    outer.subcommands.setdefault(b"HELP", Command(f"{name}|HELP", help_, 2))
    return outer


def _refusing(error: CommandError) -> Call:
    def refuse(keys: Keyspace) -> Reply:
        raise error

    return Command("NULL", refuse, 1, refusal=error), ()


def _unknown(words: Sequence[bytes]) -> UnknownCommand:
    quoted = ""
    for argument in words[1:_QUOTED_BYTES]:
        if len(quoted) >= _QUOTED_BYTES:
            break
        quoted += f"'{excerpt(argument, _QUOTED_BYTES - len(quoted))}' "
    name = excerpt(words[0])
    return UnknownCommand(f"unknown command '{name}', with args beginning with: {quoted}")
