"""The commands that describe the server: INFO, CONFIG, COMMAND and their like."""

import os
import platform
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from facetdb.core import catalog
from facetdb.core.access import ADMINISTER, DEFINE, SELECT
from facetdb.core.security import gate, policy
from facetdb.core.security.veils import Sight
from facetdb.core.store import Store
from facetdb.core.transaction import UNBOUNDED
from facetdb.models.keys import events, patterns
from facetdb.models.keys.commands import arguments, pubsub
from facetdb.models.keys.commands.connection import REDIS_VERSION
from facetdb.models.keys.commands.table import COMMANDS, Command, Trait, command, resolve
from facetdb.models.keys.heads import MAX_STRING_BYTES
from facetdb.models.keys.keyspace import DATABASES, Keyspace
from facetdb.models.keys.replies import (
    OK,
    CommandError,
    Members,
    Reply,
    Status,
    Text,
    UnknownCommand,
    excerpt,
)
from facetdb.models.keys.session import Clients
from facetdb.models.keys.subscriptions import Way

Section = Mapping[str, object]

_FIXED = {
    b"appendfsync": b"always",
    b"appendonly": b"yes",
    b"cluster-enabled": b"no",
    b"databases": b"%d" % DATABASES,
    b"maxmemory": b"0",
    b"maxmemory-policy": b"noeviction",
    b"proto-max-bulk-len": b"%d" % MAX_STRING_BYTES,
    b"save": b"",
    b"timeout": b"0",
}
"""Redis's settings, with the values that describe what FacetDB does."""

_EVENTS = events.SETTING.encode()
_QUICK_CENSUS_SECONDS, _REST_PER_CENSUS = 0.02, 100
_QUICK_VEILED_CENSUS_SECONDS = 0.5
"""Through a veil, counts that go stale are a sign of many hidden keys, so that is put off."""
_MAX_CENSUSES = 1000


class _Census:
    """The keyspace section. Clients ask for it whenever they connect, and it reads every head."""

    def __init__(self, store: Store) -> None:
        self._kept: dict[Sight | None, tuple[Section, float]] = {}
        """Counts that were slow to take, and when they go stale."""

    def section(self, keys: Keyspace) -> Section:
        started, sight = time.monotonic(), veil.sight if (veil := keys.container.veil) else None
        counts, stale_at = self._kept.get(sight, ({}, 0.0))
        if started >= stale_at:
            sizes = {number: keys.database(number).count() for number in range(DATABASES)}
            expiring = keys.count_expiring()
            counts = {
                f"db{number}": f"keys={size},expires={expiring[number]},avg_ttl=0"
                for number, size in sizes.items()
                if size
            }
            quick = _QUICK_VEILED_CENSUS_SECONDS if sight else _QUICK_CENSUS_SECONDS
            if (took := time.monotonic() - started) > quick:
                if len(self._kept) >= _MAX_CENSUSES:
                    self._kept.clear()
                self._kept[sight] = counts, started + took * _REST_PER_CENSUS
        return counts


def _server(keys: Keyspace) -> Section:
    return {
        "redis_version": REDIS_VERSION,
        "facetdb_version": _version(),
        "redis_mode": "standalone",
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "arch_bits": 64,
        "process_id": os.getpid(),
        "server_time_usec": keys.txn.now * 1000,
        "uptime_in_seconds": (up := int(time.monotonic() - keys.txn.store.local(Clients).started)),
        "uptime_in_days": up // 86_400,
    }


def _clients(keys: Keyspace) -> Section:
    sessions = keys.txn.store.local(Clients).known_to(keys.txn.principal, _sees_all(keys))
    return {
        "connected_clients": len(sessions),
        "blocked_clients": sum(session.waiter is not None for session in sessions),
    }


def _memory(keys: Keyspace) -> Section:
    section: dict[str, object] = {"maxmemory": 0, "maxmemory_policy": "noeviction"}
    if sys.platform != "win32" and _sees_all(keys):
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        section["used_memory_peak"] = peak if sys.platform == "darwin" else peak << 10
    return section


def _stats(keys: Keyspace) -> Section:
    clients = keys.txn.store.local(Clients)
    totals = {
        "total_connections_received": clients.connections,
        "total_commands_processed": clients.commands,
    }
    return {
        **(totals if _sees_all(keys) else {}),
        "evicted_keys": 0,
        "pubsub_channels": len(pubsub.listed(keys, Way.CHANNEL)),
        "pubsub_patterns": len(pubsub.listed(keys, Way.PATTERN)),
    }


def _sees_all(keys: Keyspace) -> bool:
    return policy.rights(keys.txn).total


_SECTIONS: dict[bytes, Callable[[Keyspace], Section]] = {
    b"Server": _server,
    b"Clients": _clients,
    b"Memory": _memory,
    b"Persistence": lambda keys: {"loading": 0, "aof_enabled": 1},
    b"Stats": _stats,
    b"Replication": lambda keys: {"role": "master", "connected_slaves": 0},
    b"Cluster": lambda keys: {"cluster_enabled": 0},
    b"Keyspace": lambda keys: keys.txn.store.local(_Census).section(keys),
}


@command("INFO", SELECT)
def info(keys: Keyspace, *names: bytes) -> Reply:
    wanted = {name.lower() for name in names}
    everything = not wanted or wanted & {b"all", b"default", b"everything"}
    sections = [
        b"# %b\r\n" % title + "".join(f"{k}:{v}\r\n" for k, v in section(keys).items()).encode()
        for title, section in _SECTIONS.items()
        if everything or title.lower() in wanted
    ]
    return Text(b"\r\n".join(sections))


@command("CONFIG GET", SELECT, traits=Trait.NO_SCRIPT)
def config_get(keys: Keyspace, pattern: bytes, *more: bytes) -> Reply:
    settings = {**_FIXED, _EVENTS: keys.container.definition.get(events.SETTING, "").encode()}
    tests = [patterns.matcher(each.lower(), keys.txn) for each in (pattern, *more)]
    return {name: value for name, value in settings.items() if any(test(name) for test in tests)}


@command("CONFIG SET", DEFINE, traits=Trait.NO_SCRIPT)
def config_set(keys: Keyspace, name: bytes, value: bytes, *more: bytes) -> Reply:
    gate.require(keys.txn, ADMINISTER)  # Other users may be counting on the notifications.
    for setting, wanted in arguments.pairs((name, value, *more), "CONFIG|SET").items():
        if setting.lower() == _EVENTS:
            definition = {**keys.container.definition, events.SETTING: events.normalise(wanted)}
            if definition != keys.container.definition:
                catalog.save(keys.txn, replace(keys.container, definition=definition))
        elif _FIXED.get(setting.lower()) != wanted.lower():
            raise UnknownCommand(
                f"CONFIG SET of '{excerpt(setting)}' is not supported; "
                f"only {events.SETTING} can be changed"
            )
    return OK


@command("COMMAND")
def commands(keys: Keyspace, *ignored: bytes) -> Reply:
    keys.txn.spend(UNBOUNDED)
    return list(map(_describe, COMMANDS.values()))


@command("COMMAND COUNT")
def command_count(keys: Keyspace) -> int:
    return len(COMMANDS)


@command("COMMAND LIST")
def command_list(keys: Keyspace, *words: bytes) -> Reply:
    if words and (len(words), b" ".join(words[:2]).upper()) != (3, b"FILTERBY PATTERN"):
        raise UnknownCommand("COMMAND LIST supports only FILTERBY PATTERN")
    matches = patterns.matcher(words[2].lower() if words else b"*", keys.txn)
    return [name for name in _by_name() if matches(name)]


@command("COMMAND INFO")
def command_info(keys: Keyspace, *names: bytes) -> Reply:
    keys.txn.spend(50 * len(names))
    found = map(_by_name().get, map(bytes.lower, names))
    return [_describe(each) if each else None for each in found] if names else commands(keys)


@command("COMMAND GETKEYS")
def command_getkeys(keys: Keyspace, name: bytes, argument: bytes, *more: bytes) -> Reply:
    called, given = resolve((name, argument, *more))
    if isinstance(called.refusal, UnknownCommand):
        raise CommandError("Invalid command specified")
    if called.refusal is not None:
        raise CommandError("Invalid number of arguments specified for command")
    if not (called.keys.first or called.keys.find):
        raise CommandError("The command has no key arguments")
    return called.names(given)


@command("TIME")
def time_(keys: Keyspace) -> Reply:
    return [b"%d" % part for part in divmod(keys.txn.now * 1000, 1_000_000)]


@command("ROLE", traits=Trait.NO_SCRIPT)
def role(keys: Keyspace) -> Reply:
    return [b"master", 0, []]


@command("SAVE", traits=Trait.NO_SCRIPT)
def save(keys: Keyspace) -> Reply:
    """Every write that was answered is on the disk already."""
    return OK


@command("LASTSAVE")
def lastsave(keys: Keyspace) -> int:
    return keys.txn.now // 1000


def _describe(each: Command) -> Reply:
    flags = {
        b"write": each.writes,
        b"readonly": each.on_data and each.needs == (SELECT,),
        b"blocking": Trait.BLOCKS in each.traits,
        b"noscript": bool(each.traits & (Trait.NO_SCRIPT | Trait.ON_SESSION)),
        b"no_multi": Trait.NO_MULTI in each.traits,
        b"movablekeys": each.keys.find is not None,
    }
    return [
        each.name.lower().encode(),
        each.arity,
        Members(Status(flag) for flag, holds in flags.items() if holds),
        *each.keys[:3],
        *(Members() for _ in ("categories", "tips", "key specifications")),
        list(map(_describe, each.subcommands.values())),
    ]


@cache
def _by_name() -> dict[bytes, Command]:
    every = [each for outer in COMMANDS.values() for each in (outer, *outer.subcommands.values())]
    return {each.name.lower().encode(): each for each in every}


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("facetdb")
