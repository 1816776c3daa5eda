"""One Lua state, which runs one script at a time, without the GIL.

An exception that a callback raises passes out through Lua, where nothing may catch it (see
lua/guard.lua), and lupa raises it again here. That is also how a script is stopped.

Lua reports a failed allocation with a `longjmp`, which must never cross Python's frames. So no
allocation that Python causes may fail:
- The allocator has a ceiling only while a script runs, and it is three times `MAX_BYTES`.
- Lua calls Python only while it holds at most `MAX_BYTES`.
- Python answers with at most as much again. The last third is for Lua's table of strings to grow.

Callbacks take only strings and numbers. lupa ties a reference to the coroutine that passed it,
and one that a traceback kept could outlive that coroutine.
"""

import logging
import random
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from itertools import accumulate, pairwise
from typing import Any, NoReturn

from lupa import lua51  # type: ignore[import-untyped]

from facetdb.core import cancelling
from facetdb.models.keys.commands.connection import REDIS_VERSION
from facetdb.models.keys.replies import CommandError, Reply
from facetdb.models.keys.scripting import bytecode, conversions
from facetdb.models.keys.scripting.calls import Caller, digest

MAX_SECONDS = 5.0
MAX_BYTES = 128 << 20
MAX_C_STEPS = 10_000_000
"""A search that could take longer than this, some tens of milliseconds, is made in Lua."""

_MODULES = (
    *("arguments", "guard", "matcher", "strings", "tables", "random"),
    *("binary", "bit", "struct", "cmsgpack", "json_reader", "json_writer", "cjson"),
    *("replies", "redis", "sandbox"),
)
"""Each may use those before it."""
_LOG_LEVELS = (logging.DEBUG, logging.DEBUG, logging.INFO, logging.WARNING)
_LOGGED_BYTES = 1024

log = logging.getLogger("facetdb")
_seeds = random.SystemRandom()


class Runtime:
    """For one thread at a time, from `begin` to `end`. Any thread may `kill`."""

    def __init__(self) -> None:
        self._max_bytes = MAX_BYTES
        self._deadline = 0.0
        self._stopped: BaseException | None = None
        """Why the script must end. It is kept in case Lua loses it to a stack overflow."""
        self._caller: Caller | None = None
        self._linked: dict[bytes, Any] = {}
        self._lua: Any = lua51.LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            attribute_filter=_refuse_attribute,
            unpack_returned_tuples=True,
            max_memory=0,
        )
        modules = self._lua.table_from({b"host": self._host()}, recursive=True)
        for name in _MODULES:
            modules[name.encode()] = self._lua.execute(_source(name), modules, name="=facetdb")
        sandbox = modules[b"sandbox"]
        self._compile, self._link = sandbox[b"compile"], sandbox[b"link"]
        self._run, self._sweep = sandbox[b"run"], sandbox[b"sweep"]

    def begin(self) -> None:
        self._stopped, self._deadline = None, time.monotonic() + MAX_SECONDS

    def kill(self) -> None:
        self._stopped = self._stopped or CommandError("Script killed by user with SCRIPT KILL...")

    def end(self) -> bool:
        """Free what was left behind, and say whether this runtime is small enough to keep."""
        stopped, self._stopped, self._caller = self._stopped, None, None
        small = self._max_bytes // 16
        if stopped is None and self._lua.get_memory_used() < small:
            return True
        self._deadline = float("inf")
        try:
            self._sweep()
        except lua51.LuaError:
            return False
        return bool(self._lua.get_memory_used() < small // 2)

    def compile(self, source: bytes) -> bytes:
        code, problem = self._enter(self._compile, self._fitting(source))
        if code is None:
            raise conversions.to_error(b"ERR Error compiling script (new function): " + problem)
        return bytes(code)

    def run(
        self, sha: bytes, code: bytes, caller: Caller, keys: Sequence[bytes], rest: Sequence[bytes]
    ) -> Reply:
        chunk = self._linked.get(sha)
        if chunk is None:
            chunk = self._linked[sha] = self._enter(self._link, self._fitting(code))
        self._fitting((keys, rest))
        self._caller, table = caller, self._lua.table_from
        result, problem, line = self._enter(
            self._run, chunk, table(keys), table(rest), _seeds.getrandbits(32)
        )
        if problem is not None:
            place = "" if line is None else f", on @user_script:{line}"
            raise conversions.to_error(problem, f" script: {sha.decode()}{place}.")
        if result is None or isinstance(result, bytes | int | float):
            return conversions.to_scalar(result)
        return conversions.to_reply(result.values())

    def _enter(self, function: Any, *arguments: Any) -> Any:
        self._lua.set_max_memory(3 * self._max_bytes, total=True)
        try:
            result = function(*arguments)
        except lua51.LuaMemoryError:
            self._stopped = self._stopped or self._out_of_memory()
        except lua51.LuaError as error:
            self._stopped = self._stopped or CommandError(str(error))
        finally:
            self._lua.set_max_memory(0)
        self._poll()
        return result

    def _fitting(self, value: Any) -> Any:
        if conversions.size_in_lua(value) > self._max_bytes:
            raise self._out_of_memory()
        return value

    def _out_of_memory(self) -> CommandError:
        return CommandError(
            f"a script may use {self._max_bytes:,} bytes of memory at most. It was stopped and "
            "wrote nothing; do its work in parts"
        )

    # For Lua to call

    def _host(self) -> dict[bytes, Any]:
        major, minor, patch = map(int, REDIS_VERSION.split("."))
        callbacks: dict[bytes, Callable[..., Any]] = {
            b"poll": lambda: None,
            b"adapt": self._adapt,
            b"command": self._command,
            b"permits": self._permits,
            b"set_protocol": self._set_protocol,
            b"sha1hex": digest,
            b"log": _log,
        }
        return {name: self._guarded(callback) for name, callback in callbacks.items()} | {
            b"max_bytes": self._max_bytes,
            b"max_c_steps": MAX_C_STEPS,
            b"version": REDIS_VERSION.encode(),
            b"version_number": major << 16 | minor << 8 | patch,
        }

    def _guarded(self, callback: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: Any) -> Any:
            try:
                self._poll()
                return callback(*arguments)
            except BaseException as error:
                self._stopped = error
                raise

        return guarded

    def _poll(self) -> None:
        if self._stopped is not None:
            raise self._stopped
        if cancelling.pending:
            cancelling.check()
        if time.monotonic() > self._deadline:
            raise CommandError(
                f"a script may run for {MAX_SECONDS:g} seconds at most. It was stopped and wrote "
                "nothing; do its work in parts"
            )

    def _adapt(self, chunk: bytes) -> tuple[bytes | None, bytes | None]:
        try:
            return bytecode.adapt(chunk), None
        except bytecode.Unsafe as error:
            return None, str(error).encode()

    def _command(self, sizes: bytes | bool, *words: bytes) -> Any:
        caller = self._caller
        assert caller is not None
        reply = caller.call(_split(sizes, words))
        if isinstance(reply, CommandError):
            return None, self._fitting(conversions.error_text(reply))
        value = self._fitting(conversions.to_lua(reply, caller.protocol))
        if isinstance(value, list | dict):
            return self._lua.table_from(value, recursive=True)
        return value

    def _permits(self, sizes: bytes | bool, *words: bytes) -> Any:
        assert self._caller is not None
        answer = self._caller.permits(_split(sizes, words))
        return answer if isinstance(answer, bool) else (None, conversions.error_text(answer))

    def _set_protocol(self, version: int) -> None:
        assert self._caller is not None
        self._caller.protocol = version


def _split(sizes: bytes | bool, words: Sequence[bytes]) -> Sequence[bytes]:
    """A command's words. Many of them come as one string, after a list of their sizes."""
    if not isinstance(sizes, bytes):
        return words
    bounds = accumulate(map(int, sizes.split()), initial=0)
    return [words[0][start:end] for start, end in pairwise(bounds)]


def _log(level: float, message: bytes) -> None:
    log.log(_LOG_LEVELS[int(level)], "script: %r", message[:_LOGGED_BYTES].decode(errors="replace"))


def _refuse_attribute(owner: object, name: object, setting: bool) -> NoReturn:
    raise AttributeError("Lua may not look into Python's objects")


@cache
def _source(name: str) -> bytes:
    return files(__package__).joinpath("lua", f"{name}.lua").read_bytes()
