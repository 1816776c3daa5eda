"""Redis commands, written as in redis-cli."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from facetdb.core import cancelling
from facetdb.core.jobs import Job, conclude, run_alone
from facetdb.core.runners import Runner, Within
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.languages.contract import Answer, Request
from facetdb.models.keys import commands, inline
from facetdb.models.keys.commands.table import Call, resolve
from facetdb.models.keys.local import LocalSession
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Reply, UnknownCommand

commands.load()

_NEED_A_CONNECTION = {"CLIENT|REPLY", "QUIT", "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"}
_NEED_A_CONNECTION |= {"UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE"}
_NOT_DATA = (
    "a Redis command ends with its line, and {} would be part of its data. Nothing was written; "
    "leave it out, or put the word in quotes."
)
_COMMENTS = b"--", b"//", b"#"


class _Session(LocalSession):
    def log_in(self, name: bytes, password: bytes, then: Callable[[], Reply]) -> Job:
        raise UnknownCommand("all languages have one user here, which AUTH cannot change")

    def ask(self, runner: Runner, call: Call) -> Reply:
        self.may_wait = not isinstance(runner, Within)  # A transaction's snapshot never changes.
        self.requests.append(call)
        try:
            with cancelling.stopping(self.wake):
                while True:
                    self.woken.clear()
                    while job := self.advance():
                        conclude(job, run_alone(runner, job))
                    if self.output:
                        reply: Reply = self.output.pop()
                        return reply
                    if self.finished:
                        raise CommandError("CLIENT KILL has ended this conversation")
                    cancelling.check()
                    left = (self.deadline or math.inf) - time.monotonic()
                    self.woken.wait(min(left, threading.TIMEOUT_MAX))
        finally:
            self.requests.clear()
            self._stop_waiting()


def run(request: Request) -> Answer:
    if request.explains or request.params:
        raise Unsupported("Redis commands have no plans, and take no parameters")
    session: _Session | None = request.state.get("redis")
    if session is None:
        session = request.state["redis"] = _Session(request.runner)
    try:
        call = _parse(request.text)
    except (QueryError, Unsupported):
        if session.multi is not None:
            session.multi.spoiled = True
        raise
    try:
        reply = session.ask(request.runner, call)
    finally:
        if session.finished:
            request.state.pop("redis").close()
    if isinstance(reply, CommandError):
        raise reply
    if call[0].name == "EXEC" and isinstance(reply, list):
        for number, each in enumerate(reply, start=1):
            if isinstance(each, CommandError):
                said = f"{each.message} (command {number} of MULTI; the others have run)"
                raise CommandError(said, each.code)
    return Answer(value=None if reply is NULL_ARRAY else reply)


def writes(text: str) -> bool:
    words = text.encode(errors="replace").split()
    return bool(words) and resolve(words)[0].writes


def _parse(text: str) -> Call:
    """A last `;` is taken for SQL's habit only where it could not be data that is written."""
    try:
        line = text.encode()
    except UnicodeEncodeError:
        raise InvalidArgument("the command is not valid Unicode text") from None
    if b"\n" in line:
        raise QueryError(r'give one Redis command at a time; within one, write "\n"')
    found = inline.split(line.removesuffix(b";"))
    if not found:
        raise QueryError("a quote is never closed, or no space follows it")
    call = resolve([word for word, _ in found])
    strays = [word for word, quoted in found if not quoted and word.endswith(b";")]
    if strays or (line.endswith(b";") and call[0].writes and call[1] and not found[-1][1]):
        raise QueryError(_NOT_DATA.format("a ;"))
    if call[0].writes and call[0].name != "SORT" and _may_have_comment(found):  # It has GET #.
        raise QueryError(_NOT_DATA.format("a comment"))
    if call[0].name in _NEED_A_CONNECTION:
        raise Unsupported(f"{call[0].name.replace('|', ' ')} needs a Redis client, or db.keys")
    return call


def _may_have_comment(found: list[tuple[bytes, bool]]) -> bool:
    """`DEL k #why` may, but not `SET colour #fff`, which would be no command without it."""
    words = [word for word, _ in found]
    for at, (word, quoted) in enumerate(found):
        if not quoted and word.startswith(_COMMENTS):
            is_apart = word in _COMMENTS and at < len(words) - 1
            if is_apart or resolve(words[:at])[0].writes:
                return True
    return False
