"""Real Cassandra nodes on loopback, from Maven's jars, for the tests and the benchmarks."""

import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

VERSION = "5.0.8"

_JARS = Path(__file__).parents[1] / ".venv" / f"cassandra-{VERSION}"
_POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>facetdb</groupId><artifactId>ring</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId>
    <version>{VERSION}</version>
  </dependency></dependencies>
</project>"""
_LOGGING = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date %level %logger{0} %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>"""
_EXPORTS = """java.base/jdk.internal.misc java.base/jdk.internal.ref java.base/sun.nio.ch
    java.management.rmi/com.sun.jmx.remote.internal.rmi java.management/com.sun.jmx.remote.security
    java.rmi/sun.rmi.registry java.rmi/sun.rmi.server java.sql/java.sql java.base/java.lang.ref
    jdk.unsupported/sun.misc"""
_OPENS = """java.base/java.lang.module java.base/jdk.internal.loader java.base/jdk.internal.ref
    java.base/jdk.internal.reflect java.base/jdk.internal.math java.base/jdk.internal.module
    java.base/jdk.internal.util.jar jdk.management/com.sun.management.internal java.base/sun.nio.ch
    java.base/java.io java.base/java.lang.reflect java.base/java.lang java.base/java.util
    java.base/java.nio java.base/java.util.concurrent java.base/java.util.concurrent.atomic"""
_START_SECONDS = 240
_QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xss512k"]
_TOKENS = 16

USER, PASSWORD = "facet", "s3cret/in:no@message"


@cache
def jars():
    """The folder of Cassandra's jars, which are fetched once."""
    if not _JARS.exists():
        _JARS.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_JARS.parent) as folder:
            Path(folder, "pom.xml").write_text(_POM)
            fetch = "mvn --quiet --batch-mode dependency:copy-dependencies -DoutputDirectory=jars"
            subprocess.run(fetch.split(), cwd=folder, check=True)
            if not _JARS.exists():  # Another process may have been quicker.
                Path(folder, "jars").rename(_JARS)
    return _JARS


class Node:
    """One member of a `Ring`, which says whether it keeps its data when it is killed."""

    def __init__(self, ring, number, dc="dc1"):
        self.ring, self.number, self.dc = ring, number, dc
        self.host = f"127.0.0.{number}"
        self.folder = ring.folder / str(number)
        self.settings = {"listen_address": self.host, "rpc_address": self.host}
        self.properties = {}
        self.process = None
        self.start_seconds = None
        """How long the last start took, until clients could connect."""

    def start(self):
        self.launch()
        self.wait()

    def launch(self):
        command = self._command()
        self._began = time.monotonic()
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)

    def wait(self):
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > self._began + _START_SECONDS:
                self.kill()
                raise RuntimeError((self.folder / "log").read_text()[-3000:])
            time.sleep(0.02)
        self.start_seconds = time.monotonic() - self._began

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def tool(self, *arguments):
        """Run nodetool. Only the nodes of a `Testbed` listen for it."""
        port = str(self.properties["cassandra.jmx.local.port"])
        logging = {"logback.configurationFile": self.folder / "logback.xml"}
        command = [*_java(128, _QUICK_JVM, logging), "org.apache.cassandra.tools.NodeTool"]
        command += ["-h", "127.0.0.1", "-p", port, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_START_SECONDS)
        if done.returncode:
            raise RuntimeError((done.stdout + done.stderr)[-3000:])
        return done.stdout

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.ring.port)) == 0

    def _command(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "cassandra.yaml").write_text(json.dumps(self.ring.settings | self.settings))
        (self.folder / "logback.xml").write_text(_LOGGING)
        (self.folder / "rackdc.properties").write_text(f"dc={self.dc}\nrack=rack1\n")
        properties = {
            "cassandra.config": (self.folder / "cassandra.yaml").as_uri(),
            "cassandra-rackdc.properties": (self.folder / "rackdc.properties").as_uri(),
            "cassandra.storagedir": self.folder,
            "cassandra.triggers_dir": self.folder,
            "cassandra-foreground": "yes",
            "cassandra.skip_wait_for_gossip_to_settle": 0,
            "cassandra.ring_delay_ms": 2000,
            "logback.configurationFile": self.folder / "logback.xml",
            "jdk.attach.allowAttachSelf": "true",
            **self.ring.properties,
            **self.properties,
        }
        flags = [f"-javaagent:{next(jars().glob('jamm-*.jar'))}", *self.ring.flags]
        java = _java(self.ring.megabytes, flags, properties)
        return [*java, "org.apache.cassandra.service.CassandraDaemon"]


class Ring:
    """A context manager: nodes on 127.0.0.1, .2 and so on, which share one port for clients.

    `settings` go into cassandra.yaml. Unless it is `durable`, no write waits for the disk, and a
    node that is killed may lose the last of them. A lone one then also loses its schema.
    A `quick` JVM starts sooner, and never reaches its full speed.
    """

    def __init__(
        self, size=1, *, durable=False, quick=False, megabytes=1024, folder=None, **settings
    ):
        self.folder = Path(tempfile.mkdtemp(prefix="facetdb-ring-", dir=folder))
        self.megabytes, self.flags = megabytes, _QUICK_JVM * quick
        self.nodes = [Node(self, number) for number in range(1, size + 1)]
        self.port, self.storage_port = free_ports(2)
        periodic = {"commitlog_sync": "periodic", "commitlog_sync_period": "10000ms"}
        self.properties = {} if durable or size > 1 else _HASTY
        self.settings = {
            "cluster_name": "reference",
            "num_tokens": _TOKENS,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": self._seeds(["127.0.0.1"]),
            "storage_port": self.storage_port,
            "native_transport_port": self.port,
            "auto_snapshot": False,
            **({"commitlog_sync": "batch"} if durable else periodic),
            **settings,
        }

    @property
    def hosts(self):
        return [node.host for node in self.nodes]

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self.folder)

    def _start(self):
        for node in self.nodes:  # Cassandra lets one node join at a time.
            node.start()

    def _seeds(self, hosts):
        seeds = ",".join(f"{host}:{self.storage_port}" for host in hosts)
        provider = "org.apache.cassandra.locator.SimpleSeedProvider"
        return [{"class_name": provider, "parameters": [{"seeds": seeds}]}]


class Testbed(Ring):
    """A ring to do harm to. It wants a log-in, offers TLS, can be split, and can grow.

    Its nodes reach each other only through `Wires`, so a partition needs no privilege. Their tokens
    are given, which makes each one's share the same in every run, and lets the first start at once.
    """

    __test__ = False

    def __init__(self, size=3, **settings):
        super().__init__(0, durable=True, quick=True, megabytes=512)
        self.properties = {
            "cassandra.superuser_setup_delay_ms": 0,
            "cassandra.auth_bcrypt_gensalt_log2_rounds": 4,
        }
        self.wires = Wires(self.storage_port)
        self.authority = self.folder / "authority.pem"
        self.settings |= {
            "seed_provider": self._seeds(map(Wires.address, range(1, size + 1))),
            "endpoint_snitch": "GossipingPropertyFileSnitch",
            "dynamic_snitch": False,  # So that a coordinator always asks itself first.
            "authenticator": "PasswordAuthenticator",
            "auth_read_consistency_level": "ONE",
            "roles_validity": "1h",  # So that a node which is cut off still knows its clients.
            "default_keyspace_rf": size,
            "client_encryption_options": self._encryption(),
            "commitlog_segment_size": "8MiB",
            "hints_flush_period": "1000ms",
            "write_request_timeout": "4000ms",
            "read_request_timeout": "4000ms",
            **settings,
        }
        for _ in range(size):
            node = self.add()
            node.settings["auto_bootstrap"] = False
            del node.properties["cassandra.ring_delay_ms"]

    def add(self, dc="dc1"):
        """A further node. It joins when it is started."""
        node = Node(self, len(self.nodes) + 1, dc)
        draw = random.Random(node.number).randrange
        step = (1 << 64) // _TOKENS
        tokens = [step * at + draw(1, step) - (1 << 63) for at in range(_TOKENS)]
        node.settings["initial_token"] = ",".join(map(str, tokens))
        node.settings["broadcast_address"] = self.wires.connect(node)
        node.properties["cassandra.jmx.local.port"] = free_ports(1)[0]
        node.properties["cassandra.ring_delay_ms"] = 5000  # In which the others must learn of it.
        self.nodes.append(node)
        return node

    def url(self, *nodes, keyspace="", **options):
        """With `nodes`, the URL of a client that can reach no others."""
        from urllib.parse import quote, urlencode

        hosts = ",".join(f"{node.host}:{self.port}" for node in nodes or self.nodes)
        query = urlencode({"only_listed": "true"} | options if nodes else options)
        return f"cassandra://{USER}:{quote(PASSWORD, safe='')}@{hosts}/{keyspace}?{query}"

    def driver(self, node, user=USER, password=PASSWORD):
        """A plain driver's `Cluster`, which talks to one node."""
        from cassandra.auth import PlainTextAuthProvider
        from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
        from cassandra.policies import WhiteListRoundRobinPolicy

        profile = ExecutionProfile(WhiteListRoundRobinPolicy([node.host]), request_timeout=60)
        return Cluster(
            [node.host],
            self.port,
            auth_provider=PlainTextAuthProvider(user, password),
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            protocol_version=5,
            connect_timeout=30,
            control_connection_timeout=30,
            schema_metadata_enabled=False,
        )

    def settle(self):
        """Heal, start whichever node is down, and wait until each can reach every other."""

        def ask_all(node):
            with self.driver(node) as cluster:
                session = cluster.connect()
                assert len(cluster.metadata.all_hosts()) == len(self.nodes)
                session.execute(_of_all("SELECT * FROM system_auth.roles"))

        self.wires.split()
        for node in self.nodes:
            if not node.is_running:
                node.start()
        for node in self.nodes:
            eventually(partial(ask_all, node))

    def __exit__(self, *exception):
        self.wires.close()
        super().__exit__()

    def _start(self):
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait()
        eventually(self._add_user)
        self.settle()

    def _add_user(self):
        with self.driver(self.nodes[0], "cassandra", "cassandra") as cluster:
            session = cluster.connect()
            role = f"{USER} WITH PASSWORD = '{PASSWORD}' AND LOGIN = true AND SUPERUSER = true"
            session.execute(f"CREATE ROLE IF NOT EXISTS {role}")
            assert len(cluster.metadata.all_hosts()) == len(self.nodes)
            session.execute(_of_all("SELECT * FROM system_auth.roles"))  # Which spreads it.

    def _encryption(self):
        import trustme
        from cryptography import x509
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.serialization import pkcs12

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        issued = authority.issue_cert("ring.test", *(f"127.0.0.{n}" for n in range(1, 9)))
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        certificate = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
        locked = serialization.BestAvailableEncryption(b"keystore")
        store = self.folder / "keystore.p12"
        store.write_bytes(
            pkcs12.serialize_key_and_certificates(b"node", key, certificate, None, locked)
        )
        return {
            "enabled": True,
            "optional": True,
            "store_type": "PKCS12",
            "keystore": str(store),
            "keystore_password": "keystore",
        }


class Wires:
    """The network between nodes: a relay in front of each, at the address that it tells the others.

    A connection opens with 9 bytes and then its sender's address, which is how sides are told.
    """

    def __init__(self, port):
        self._port, self._lock = port, threading.Lock()
        self._listeners, self._links, self._apart = [], {}, frozenset()

    @staticmethod
    def address(number):
        return f"127.0.1.{number}"

    def connect(self, node):
        listener = socket.create_server((self.address(node.number), self._port))
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener, node), daemon=True).start()
        return self.address(node.number)

    def split(self, *nodes):
        """Let nothing pass between these nodes and the others. With none, heal."""
        with self._lock:
            self._apart = frozenset(node.number for node in nodes)
            for ends, numbers in self._links.items():
                if self._crosses(numbers):
                    _hang_up(*ends)

    def close(self):
        with self._lock:
            _hang_up(*self._listeners, *(end for ends in self._links for end in ends))
        for listener in self._listeners:
            listener.close()

    def _crosses(self, numbers):
        return len({number in self._apart for number in numbers}) > 1

    def _accept(self, listener, node):
        with suppress(OSError):
            while True:
                caller, _ = listener.accept()
                threading.Thread(target=self._relay, args=(caller, node), daemon=True).start()

    def _relay(self, caller, node):
        with suppress(OSError, IndexError), caller, socket.socket() as called:
            opening = caller.recv(13, socket.MSG_WAITALL)
            numbers, ends = (opening[12], node.number), (caller, called)
            called.connect((node.host, self._port))
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._crosses(numbers):
                    return
                self._links[ends] = numbers
            with suppress(OSError):
                called.sendall(opening)
            back = threading.Thread(target=_pump, args=(called, caller), daemon=True)
            back.start()
            _pump(caller, called)
            back.join()
            with self._lock:
                del self._links[ends]


def eventually(attempt, seconds=_START_SECONDS):
    """What `attempt` returns, once it no longer raises."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > give_up:
                raise
        time.sleep(0.25)


_HASTY = {"cassandra.unsafesystem": "true", "cassandra.test.flush_local_schema_changes": "false"}
"""These make DDL quick. A node that restarts with them has no tables, and never asks for them."""


def _java(megabytes, flags, properties):
    return [
        "java",
        f"-Xmx{megabytes}m",
        *flags,
        *(f"--add-exports={package}=ALL-UNNAMED" for package in _EXPORTS.split()),
        *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENS.split()),
        *(f"-D{name}={value}" for name, value in properties.items()),
        f"--class-path={jars()}{os.sep}*",
    ]


def _of_all(text):
    from cassandra import ConsistencyLevel
    from cassandra.query import SimpleStatement

    return SimpleStatement(text, consistency_level=ConsistencyLevel.ALL)


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _hang_up(source, sink)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports
