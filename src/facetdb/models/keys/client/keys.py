"""The client itself. A plain command skips redis-py's connections, which cost more than it does."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NoReturn

import redis
from redis.client import EMPTY_RESPONSE, NEVER_DECODE, default_response_callbacks
from redis.typing import KeyT

from facetdb.core.runners import Autocommit, Runner
from facetdb.models.keys import commands
from facetdb.models.keys.client.adapter import DataError, from_reply, refuse, to_words
from facetdb.models.keys.client.connection import InProcessPool
from facetdb.models.keys.commands.table import COMMANDS, Trait, resolve
from facetdb.models.keys.keyspace import DATABASES, PREFIXES
from facetdb.models.keys.replies import CommandError
from facetdb.models.keys.slots import key_of

commands.load()

_GET = COMMANDS[b"GET"]
_has = dict.__contains__
"""Quicker than the test of redis-py's own dict, which ignores case."""
_NEEDS_A_SESSION = Trait.ON_SESSION | Trait.BLOCKS
_NOT_PASSED_ON = {"keys", EMPTY_RESPONSE, NEVER_DECODE}


class Keys(redis.Redis):
    """A `redis.Redis` whose every call is one operation of `runner`. It never opens a socket."""

    connection: Any = None
    auto_close_connection_pool = False
    _single_connection_client = False

    def __init__(self, runner: Runner, db: int = 0, decode_responses: bool = False) -> None:
        # Each transaction makes one of these, so what redis-py builds here is built on first use.
        self._runner = runner
        self._db = db
        self._decode = decode_responses

    def __repr__(self) -> str:
        return f"<facetdb {type(self).__name__} {self._runner.store.name} db={self._db}>"

    def __del__(self) -> None:
        """There is nothing to release."""

    @cached_property
    def connection_pool(self) -> InProcessPool:  # type: ignore[override]
        return InProcessPool(self._runner, db=self._db, decode_responses=self._decode)

    @cached_property
    def response_callbacks(self) -> Any:  # type: ignore[override]
        return default_response_callbacks(None, True)

    def with_options(
        self, *, db: int | None = None, decode_responses: bool | None = None, **others: Any
    ) -> Keys:
        """The same keys, in the same transaction if any, with these arguments of `redis.Redis`."""
        for option in others:
            refuse(f"the option {option}")
        if db is not None and (type(db) is not int or not 0 <= db < DATABASES):
            raise DataError(f"db is a number from 0 to {DATABASES - 1}, not {db!r}")
        decode = self._decode if decode_responses is None else decode_responses
        return Keys(self._runner, self._db if db is None else db, decode)

    def client(self) -> Keys:
        return self.with_options()

    def pubsub(self, **options: Any) -> redis.client.PubSub:
        if not isinstance(self._runner, Autocommit):
            refuse("subscribing inside a transaction; subscribe on db.keys")
        return redis.client.PubSub(self.connection_pool, **options)

    def get(self, name: KeyT) -> bytes | str | None:
        """The commonest call of all, with as little as possible around it."""
        if type(name) is not str or not name.isascii() or _has(self.response_callbacks, "GET"):
            return self.execute_command("GET", name)  # type: ignore[no-any-return]
        db, arguments = self._db, (name.encode(),)
        key = key_of(PREFIXES[db], arguments[0])
        try:
            value: Any = self._runner.glance(lambda txn: _GET.run(txn, db, arguments, key))
        except CommandError as error:
            raise from_reply(error, False) from None
        return from_reply(value, True) if self._decode else value  # type: ignore[no-any-return]

    def execute_command(self, *args: Any, **options: Any) -> Any:
        command, arguments = resolve(to_words(args))
        runner, db = self._runner, self._db
        reply: Any
        try:
            if command.glances:
                reply = runner.glance(lambda txn: command.run(txn, db, arguments))
            elif command.name == "SELECT":
                refuse("SELECT, since threads share it; use with_options(db=...)")
            elif command.traits & _NEEDS_A_SESSION:
                return self._execute_command(*args, **options)  # type: ignore[no-untyped-call]
            else:
                run = runner.write if command.writes else runner.read
                reply = run(lambda txn: command.run(txn, db, arguments))
        except CommandError as error:
            if EMPTY_RESPONSE in options:
                return options[EMPTY_RESPONSE]
            reply = error
        if self._decode or type(reply) is not bytes:
            reply = from_reply(reply, self._decode and NEVER_DECODE not in options)
            if isinstance(reply, redis.ResponseError):
                raise reply
        callback = self.response_callbacks.get(args[0])
        if callback is None:
            return reply
        return callback(reply, **{k: v for k, v in options.items() if k not in _NOT_PASSED_ON})

    # Each of these would open a socket, or begin something that it could not finish.

    @classmethod
    def from_url(cls, *args: Any, **options: Any) -> NoReturn:
        refuse("from_url")

    @classmethod
    def from_pool(cls, *args: Any, **options: Any) -> NoReturn:
        refuse("from_pool")

    def monitor(self) -> NoReturn:
        refuse("MONITOR")
