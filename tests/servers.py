"""Servers in processes of their own, on loopback, and a client that sees the bytes."""

import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import redis
import trustme


class Running(NamedTuple):
    process: subprocess.Popen
    ports: dict
    """By the scheme of each URL."""

    @property
    def port(self):
        return self.ports["redis"]

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    @property
    def mongo_url(self):
        return f"mongodb://127.0.0.1:{self.ports['mongodb']}"

    @property
    def bolt_url(self):
        return f"bolt://127.0.0.1:{self.ports['bolt']}"

    @property
    def cql_port(self):
        return self.ports["cassandra"]

    @property
    def postgres_url(self):
        return f"postgresql://owner@127.0.0.1:{self.ports['postgresql']}/facetdb"

    def peak_megabytes(self):
        with redis.from_url(self.url) as client:
            return client.info("memory")["used_memory_peak"] >> 20


@contextmanager
def _started(command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def facetdb_server(target, *options, python=sys.executable, prelude=None, stderr=None):
    """`prelude` is Python that the server's process runs first, as to plant a bug."""
    ports = [f"--{name}-port=0" for name in ("redis", "mongo", "bolt", "cql", "postgres", "http")]
    main = f"{prelude}\nfrom facetdb.cli import main\nmain()"
    program = ["-c", main] if prelude else ["-m", "facetdb"]
    command = [python, *program, "serve", target, *ports, *options]
    with _started(command, stdout=subprocess.PIPE, stderr=stderr) as process:
        urls = filter(None, (re.search(r"(\w+)://.*:(\d+)", line) for line in process.stdout))
        yield Running(process, {url[1]: int(url[2]) for url in islice(urls, len(ports))})


class Certified(NamedTuple):
    """The paths of PEM files."""

    ca: str
    cert: str
    key: str

    @property
    def options(self):
        return {"tls_cert": self.cert, "tls_key": self.key}


def certify(folder, *names):
    """A server's certificate for these hosts, from an authority of its own."""
    authority, files = trustme.CA(), [str(folder / f"{name}.pem") for name in Certified._fields]
    issued = authority.issue_cert(*names)
    parts = authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem
    for part, path in zip(parts, files, strict=True):
        part.write_to_path(path)
    return Certified(*files)


def redis_server(folder, *options):
    command = ["redis-server", "--bind", "127.0.0.1", "--dir", folder, "--save", "", *options]
    return _peer("redis", command)


def mongod(folder, *options):
    folder.mkdir()
    command = ["mongod", "--bind_ip=127.0.0.1", "--nounixsocket", "--dbpath", folder, *options]
    return _peer("mongodb", command)


def secantusdb(folder):
    options = "--host", "127.0.0.1", "--storage-path", folder, "--sync-on-commit"
    return _peer("mongodb", [sys.executable, "-m", "secantus", *options, "--log-level", "ERROR"])


@contextmanager
def _peer(scheme, command):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with _started([*command, "--port", port], stdout=subprocess.DEVNULL) as process:
        until(lambda: _listens(port))
        yield Running(process, {scheme: port})


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, seconds=30):
    """Wait for something that must happen, however slow the machine."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.005)
    return result


def request(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


class Wire:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, *words):
        self.socket.sendall(request(*words))

    def call(self, *words):
        self.send(*words)
        return self.reply()

    def reply(self):
        """The bytes of one reply, or none if the connection has ended."""
        line = self.file.readline()
        kind, size = line[:1], line[1:]
        if kind in (b"$", b"=") and int(size) >= 0:
            return line + self.file.read(int(size) + 2)
        if kind in (b"*", b"~", b">", b"%"):
            return line + b"".join(self.reply() for _ in range(int(size) * (1 + (kind == b"%"))))
        return line

    def rest(self):
        """All that comes until the server closes the connection."""
        try:
            return self.file.read()
        except ConnectionResetError:
            return b""
