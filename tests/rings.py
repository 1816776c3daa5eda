"""Real Cassandra nodes on loopback, from Maven's jars, for the tests and the benchmarks."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

VERSION = "5.0.8"

_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>facetdb</groupId><artifactId>jars</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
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


def jars():
    return fetched("org.apache.cassandra", ["cassandra-all"], VERSION)


def fetched(group, artifacts, version):
    """The folder of these jars and of all that they need, which are fetched once."""
    kept = Path(__file__).parents[1] / ".venv" / f"{group.rpartition('.')[2]}-{version}"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            wanted = "".join(_DEPENDENCY.format(group, each, version) for each in artifacts)
            Path(folder, "pom.xml").write_text(_POM.format(wanted))
            fetch = "mvn --quiet --batch-mode dependency:copy-dependencies -DoutputDirectory=jars"
            subprocess.run(fetch.split(), cwd=folder, check=True)
            if not kept.exists():  # Another process may have been quicker.
                Path(folder, "jars").rename(kept)
    return kept


class Node:
    """One member of a `Ring`, which says whether it keeps its data when it is killed."""

    def __init__(self, ring, number):
        self.ring, self.host = ring, f"127.0.0.{number}"
        self.folder = ring.folder / str(number)
        self.process = None
        self.start_seconds = None
        """How long the last start took, until clients could connect."""

    def start(self):
        command = self._command()
        began = time.monotonic()
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > began + _START_SECONDS:
                self.kill()
                raise RuntimeError((self.folder / "log").read_text()[-3000:])
            time.sleep(0.02)
        self.start_seconds = time.monotonic() - began

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.ring.port)) == 0

    def _command(self):
        self.folder.mkdir(exist_ok=True)
        settings = {**self.ring.settings, "listen_address": self.host, "rpc_address": self.host}
        (self.folder / "cassandra.yaml").write_text(json.dumps(settings))
        (self.folder / "logback.xml").write_text(_LOGGING)
        properties = {
            "cassandra.config": (self.folder / "cassandra.yaml").as_uri(),
            "cassandra.storagedir": self.folder,
            "cassandra.triggers_dir": self.folder,
            "cassandra-foreground": "yes",
            "cassandra.skip_wait_for_gossip_to_settle": 0,
            "cassandra.ring_delay_ms": 2000,
            "logback.configurationFile": self.folder / "logback.xml",
            "jdk.attach.allowAttachSelf": "true",
            **self.ring.properties,
        }
        return [
            "java",
            f"-Xmx{self.ring.megabytes}m",
            f"-javaagent:{next(jars().glob('jamm-*.jar'))}",
            *(f"--add-exports={package}=ALL-UNNAMED" for package in _EXPORTS.split()),
            *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENS.split()),
            *(f"-D{name}={value}" for name, value in properties.items()),
            f"--class-path={jars()}{os.sep}*",
            "org.apache.cassandra.service.CassandraDaemon",
        ]


class Ring:
    """A context manager: nodes on 127.0.0.1, .2 and so on, which share one port for clients.

    `settings` go into cassandra.yaml. Unless it is `durable`, no write waits for the disk, and a
    node that is killed may lose the last of them. A lone one then also loses its schema.
    """

    def __init__(self, size=1, *, durable=False, megabytes=1024, folder=None, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="facetdb-ring-", dir=folder))
        self.megabytes = megabytes
        self.nodes = [Node(self, number) for number in range(1, size + 1)]
        self.port, storage_port = free_ports(2)
        seeds = [{"seeds": f"127.0.0.1:{storage_port}"}]
        periodic = {"commitlog_sync": "periodic", "commitlog_sync_period": "10000ms"}
        self.properties = {} if durable or size > 1 else _HASTY
        self.settings = {
            "cluster_name": "reference",
            "num_tokens": 16,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": seeds,
                }
            ],
            "storage_port": storage_port,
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
            for node in self.nodes:  # Cassandra lets one node join at a time.
                node.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self.folder)


_HASTY = {"cassandra.unsafesystem": "true", "cassandra.test.flush_local_schema_changes": "false"}
"""These make DDL quick. A node that restarts with them has no tables, and never asks for them."""


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports
