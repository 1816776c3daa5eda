"""The command that serves a database until it is told to stop, and the table of its options."""

import gc
import itertools
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from inspect import Signature
from typing import Any

import facetdb
from facetdb.cli import configuration
from facetdb.cli.configuration import (
    FILE,
    MEGABYTES,
    NAMES,
    PORT,
    SECONDS,
    SWITCH,
    TARGET,
    TEXT,
    Option,
    choice,
)
from facetdb.cli.opening import read_key
from facetdb.cli.output import table_lines

_LOOKS_A_TRIM = 10
_SWITCH_SECONDS = 0.0005
"""How long a busy thread may keep the interpreter from the loop. Python's default is 5 ms."""

OPENING = [
    Option("create", SWITCH, "Make the database if there is none. [default: yes]", True),
    Option("timeout", SECONDS, "How long a write waits for other writers.", 30),
    Option("idle_timeout", SECONDS, "How long an unused transaction keeps its snapshot.", 60),
    Option("log_retention", SECONDS, "How long a change feed's token stays valid.", 86_400),
]
"""Those of `facetdb.open`."""
PORTS = [
    Option("redis_port", PORT, "For Redis clients.", 6379),
    Option("mongo_port", PORT, "For MongoDB clients.", 27017),
    Option("bolt_port", PORT, "For Neo4j clients.", 7687),
    Option("cql_port", PORT, "For Cassandra clients.", 9042),
    Option("postgres_port", PORT, "For PostgreSQL clients.", 5432),
    Option("http_port", PORT, "For HTTP clients.", 8420),
]
SERVING = [
    Option("host", TEXT, "The address. Beyond loopback, it needs users and TLS.", "127.0.0.1"),
    *PORTS,
    Option("tls_cert", FILE, "A certificate chain in PEM, for every port."),
    Option("tls_key", FILE, "Its private key, unless that file has it."),
    Option("private_network", SWITCH, "Listen beyond loopback without TLS.", False),
    Option("keytab", FILE, "For Kerberos, on the PostgreSQL and MongoDB ports."),
    Option("allow_host", NAMES, "A further name that HTTP clients use. May be repeated.", ()),
    Option("sql_memory", MEGABYTES, "For clients' SQL queries. [default: 40% of the memory]"),
    Option("allow_locations", SWITCH, "Let superusers name folders in HiveQL.", False),
    Option("allow_scripts", SWITCH, "Let superusers run programs from HiveQL.", False),
    Option("slow_query", SECONDS, "Log the requests that take so long; inf for none.", 1),
    Option("log_literals", SWITCH, "Log the values in them, which may be labelled data.", False),
]
"""Those of `Database.serve`."""
CONFIG = Option("config", FILE, "A TOML file with any of the other options.")
OPTIONS = [
    Option("database", TARGET, "The database."),
    *SERVING,
    Option("log_level", choice("debug", "info", "warning", "error"), "The least to log.", "info"),
    Option("log_format", choice("json", "text"), "[default: text on a terminal, or else json]"),
    Option("key_file", FILE, "Holds the database's key. [default: $FACETDB_KEY]"),
    *OPENING,
]


def serve_command(**flags: Any) -> None:
    """Serve the database to other programs' clients, until SIGTERM or Ctrl-C.

    When any port is named, only the named protocols start. Port 0 takes a free one.

    An option such as --tls-key may also be the variable FACETDB_TLS_KEY, or tls_key in the file
    of --config, and DB may be FACETDB_DATABASE or database. A flag comes first, and the file last.
    """
    from facetdb.server.server import SERVICES

    chosen = settle(flags)
    _start_logging(chosen)
    _tune_process()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    opening, serving = ({o.name: chosen[o.name] for o in part} for part in (OPENING, SERVING))
    serving["allowed_hosts"] = serving.pop("allow_host")
    key = read_key(chosen["key_file"], "--key-file", "FACETDB_KEY")
    with facetdb.open(chosen["database"], key=key, **opening) as db, db.serve(**serving) as server:
        rows = [(SERVICES[name].title, url) for name, url in server.urls.items()]
        print(*table_lines(["protocol", "connect to"], rows), sep="\n", flush=True)
        looks = itertools.count(1)
        while not stop.wait(0.5):  # A signal that another thread receives does not end a wait.
            if next(looks) % _LOOKS_A_TRIM == 0:
                _trimmer()(0)


_PARAMETERS = [option.parameter() for option in (CONFIG, *OPTIONS)]
serve_command.__signature__ = Signature(_PARAMETERS)  # type: ignore[attr-defined]
serve_command.__annotations__ = {each.name: each.annotation for each in _PARAMETERS}


def settle(flags: dict[str, Any]) -> dict[str, Any]:
    """The value of every option."""
    every = [CONFIG, *OPTIONS]
    given = configuration.from_flags(every, flags)
    given = configuration.from_variables(each for each in every if each.name not in given) | given
    if (path := given.pop("config", None)) is not None:
        filed = configuration.from_file(OPTIONS, path)
        if "FACETDB_KEY" in os.environ:
            filed.pop("key_file", None)
        given = filed | given
    if "database" not in given:
        raise facetdb.InvalidArgument(
            "name the database: as DB, in FACETDB_DATABASE, or as database in the file of --config"
        )
    usual = {each.name: each.default for each in OPTIONS}
    if any(port.name in given for port in PORTS):
        usual |= {port.name: None for port in PORTS}
    return usual | given


def _start_logging(chosen: dict[str, Any]) -> None:
    """Other libraries log only warnings, since what they tell a debugger may hold passwords."""
    from facetdb.server import logs

    form = chosen["log_format"] or ("text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(logs.Formatter(as_json=form == "json", literals=chosen["log_literals"]))
    handler.setLevel(chosen["log_level"].upper())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logs.log.setLevel(handler.level)
    for name in configuration.stray_variables([CONFIG, *OPTIONS]):
        logs.event(logging.WARNING, "unknown variable", name=name)


@cache
def _trimmer() -> Callable[[int], object]:
    """glibc keeps freed pages in each of its many arenas, until it is asked to give them back."""
    import ctypes

    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return getattr(library, "malloc_trim", lambda _: None)


def _tune_process() -> None:
    from facetdb.server.door import allow_more_files

    allow_more_files()
    # Arrow's own allocator keeps about 20 MB for every thread that has ever used it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(10_000)  # A group's objects then die before the collector looks at them.
