"""The scripts of one process: those that it knows, and those that are running.

A script is compiled once, to bytecode that every runtime can link. One that SCRIPT LOAD gave is
kept until SCRIPT FLUSH. Of those that only EVAL gave, the most recently used are kept. Each user
has scripts and runtimes apart, since a script may hold a secret. Superusers share theirs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from facetdb.core.security import policy
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.replies import CommandError, Reply, excerpt
from facetdb.models.keys.scripting.calls import Caller, digest

if TYPE_CHECKING:
    from facetdb.models.keys.scripting.runtime import Runtime

T = TypeVar("T")

MAX_SOURCE_BYTES = 4 << 20
MAX_LOADED_BYTES = 128 << 20
MAX_RECENT_BYTES = 16 << 20

_SCRIPT_OVERHEAD = 300
_MAX_IDLE_RUNTIMES = 8
_FLAGS = {b"no-writes", b"allow-oom", b"allow-stale", b"no-cluster", b"allow-cross-slot-keys"}


class Script(NamedTuple):
    sha: bytes
    bytecode: bytes
    writes: bool | None
    """What its shebang declares, if it has one."""

    @property
    def size(self) -> int:
        return len(self.bytecode) + _SCRIPT_OVERHEAD


class Libraries:
    """Ask for it with `store.local(Libraries)`."""

    def __init__(self, store: Store) -> None:
        self._by_proof: dict[bytes | None, Scripts] = {}

    def own(self, txn: Transaction) -> Scripts:
        proof = None if policy.rights(txn).total else txn.principal.proof
        return self._by_proof.get(proof) or self._by_proof.setdefault(proof, Scripts())

    def governed(self, txn: Transaction) -> list[Scripts]:
        """Those that the principal may flush and kill."""
        return list(self._by_proof.values()) if policy.rights(txn).total else [self.own(txn)]


class Scripts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: dict[bytes, Script] = {}
        self._recent: dict[bytes, Script] = {}
        """From the least recently used."""
        self._loaded_bytes = self._recent_bytes = 0
        self._idle: list[Runtime] = []
        self._running: set[Runtime] = set()

    def find(self, sha: bytes) -> Script | None:
        with self._lock:
            if script := self._recent.pop(sha, None):
                self._recent[sha] = script
            return script or self._loaded.get(sha)

    def remember(self, source: bytes) -> Script:
        """A script for now, which may later be forgotten."""
        sha = digest(source)
        if script := self.find(sha):
            return script
        script = self._compile(sha, source)
        with self._lock:
            if self._recent.setdefault(sha, script) is script:
                self._recent_bytes += script.size
            while self._recent_bytes > MAX_RECENT_BYTES:
                self._recent_bytes -= self._recent.pop(next(iter(self._recent))).size
        return script

    def load(self, source: bytes) -> Script:
        sha = digest(source)
        script = self.find(sha) or self._compile(sha, source)
        with self._lock:
            if sha not in self._loaded:
                if self._loaded_bytes + script.size > MAX_LOADED_BYTES:
                    raise CommandError(
                        f"loaded scripts may have {MAX_LOADED_BYTES:,} bytes at most; "
                        "pass what varies in ARGV, or use SCRIPT FLUSH"
                    )
                self._loaded[sha] = script
                self._loaded_bytes += script.size
        return script

    def flush(self) -> None:
        with self._lock:
            self._loaded, self._recent = {}, {}
            self._loaded_bytes = self._recent_bytes = 0

    def run(
        self,
        script: Script,
        keys: Keyspace,
        names: Sequence[bytes],
        rest: Sequence[bytes],
        read_only: bool,
    ) -> Reply:
        if read_only and script.writes:
            raise CommandError("Can not execute a script with write flag using *_ro command.")
        if keys.txn.unverified:  # A hopeful operation that fails is run again, though killed.
            keys.txn.begin()
        caller = Caller(keys, read_only or script.writes is False)
        return self._use(lambda lua: lua.run(script.sha, script.bytecode, caller, names, rest))

    def kill(self) -> bool:
        """Stop every script that is running, and say whether there was one."""
        with self._lock:
            for runtime in self._running:
                runtime.kill()
            return bool(self._running)

    def _compile(self, sha: bytes, source: bytes) -> Script:
        if len(source) > MAX_SOURCE_BYTES:
            raise CommandError(f"a script may have {MAX_SOURCE_BYTES:,} bytes at most")
        writes, body = _read_shebang(source)
        return Script(sha, self._use(lambda lua: lua.compile(body)), writes)

    def _use(self, work: Callable[[Runtime], T]) -> T:
        try:
            runtime = self._idle.pop()
        except IndexError:
            from facetdb.models.keys.scripting.runtime import Runtime

            runtime = Runtime()
        runtime.begin()
        try:
            with self._lock:
                self._running.add(runtime)
            return work(runtime)
        finally:
            with self._lock:
                self._running.discard(runtime)
            if runtime.end() and len(self._idle) < _MAX_IDLE_RUNTIMES:
                self._idle.append(runtime)


def _read_shebang(source: bytes) -> tuple[bool | None, bytes]:
    """Whether a script says that it writes, and its Lua, on the same lines as before."""
    if not source.startswith(b"#!"):
        return None, source
    line, newline, body = source.partition(b"\n")
    if not newline:
        raise CommandError("Invalid script shebang")
    engine, *options = line.split()
    if engine != b"#!lua":
        raise CommandError(f"Unexpected engine in script shebang: {excerpt(engine)}")
    flags: list[bytes] = []
    for option in options:
        name, equals, listed = option.partition(b"=")
        if name + equals != b"flags=":
            raise CommandError(f"Unknown lua shebang option: {excerpt(option)}")
        flags += listed.split(b",") if listed else []
    for flag in flags:
        if flag not in _FLAGS:
            raise CommandError(f"Unexpected flag in script shebang: {excerpt(flag)}")
    return b"no-writes" not in flags, newline + body
