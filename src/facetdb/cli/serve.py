"""The command that serves a database until it is told to stop."""

import gc
import logging
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated, Any

import typer

from facetdb.cli.commands import Target
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import printable, table_lines

_SWITCH_SECONDS = 0.0005
"""How long a busy thread may keep the interpreter from the loop. Python's default is 5 ms."""
_OPEN_FILES = 10_240
_USUAL_PORTS = {"redis_port": 6379, "mongo_port": 27017, "bolt_port": 7687}
_USUAL_PORTS |= {"cql_port": 9042, "postgres_port": 5432, "http_port": 8420}


def _port(title: str, name: str) -> Any:
    return typer.Option(metavar="N", help=f"For {title} clients. [default: {_USUAL_PORTS[name]}]")


def _file(said: str) -> Any:
    return typer.Option(metavar="FILE", help=said)


def serve_command(
    database: Target,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, it needs users and TLS.")
    ] = "127.0.0.1",
    redis_port: Annotated[int | None, _port("Redis", "redis_port")] = None,
    mongo_port: Annotated[int | None, _port("MongoDB", "mongo_port")] = None,
    bolt_port: Annotated[int | None, _port("Neo4j", "bolt_port")] = None,
    cql_port: Annotated[int | None, _port("Cassandra", "cql_port")] = None,
    postgres_port: Annotated[int | None, _port("PostgreSQL", "postgres_port")] = None,
    http_port: Annotated[int | None, _port("HTTP", "http_port")] = None,
    tls_cert: Annotated[str | None, _file("A certificate chain in PEM, for every port.")] = None,
    tls_key: Annotated[str | None, _file("Its private key, unless that file has it.")] = None,
    private_network: Annotated[
        bool, typer.Option("--private-network", help="Listen beyond loopback without TLS.")
    ] = False,
    keytab: Annotated[
        str | None, _file("For Kerberos, on the PostgreSQL and MongoDB ports.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further name that HTTP clients use. May be repeated."),
    ] = None,
    sql_memory: Annotated[
        int | None,
        typer.Option(metavar="MB", help="For clients' SQL queries. [default: 40% of the memory]"),
    ] = None,
    allow_locations: Annotated[
        bool, typer.Option("--allow-locations", help="Let superusers name folders in HiveQL.")
    ] = False,
    allow_scripts: Annotated[
        bool, typer.Option("--allow-scripts", help="Let superusers run programs from HiveQL.")
    ] = False,
    key_file: KeyFile = None,
) -> None:
    """Serve the database to other programs' clients, until SIGTERM or Ctrl-C.

    When any port is named, only the named protocols start. Port 0 takes a free one.
    """
    from facetdb.server.server import SERVICES

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _tune_process()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    named = {"redis_port": redis_port, "mongo_port": mongo_port, "bolt_port": bolt_port}
    named |= {"cql_port": cql_port, "postgres_port": postgres_port, "http_port": http_port}
    ports = named if any(port is not None for port in named.values()) else _USUAL_PORTS
    with (
        open_database(database, key_file) as db,
        db.serve(
            host=host,
            tls_cert=tls_cert,
            tls_key=tls_key,
            keytab=keytab,
            private_network=private_network,
            allowed_hosts=allow_host or (),
            sql_memory=sql_memory,
            allow_locations=allow_locations,
            allow_scripts=allow_scripts,
            **ports,
        ) as server,
    ):
        print(printable(f"Serving {db.name}"), file=sys.stderr)
        rows = [(SERVICES[name].title, url) for name, url in server.urls.items()]
        print(*table_lines(["protocol", "connect to"], rows), sep="\n", flush=True)
        while not stop.wait(0.5):  # A signal that another thread receives does not end a wait.
            pass
    print("Stopped", file=sys.stderr)


def _tune_process() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(10_000)  # A group's objects then die before the collector looks at them.
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(OSError, ValueError):
                wanted = min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
