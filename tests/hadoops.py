"""A real HDFS on loopback, from Maven's jars: a name node and some data nodes."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from tests import rings

VERSION = "3.5.0"

_SERVERS = "org.apache.hadoop.hdfs.server"
_SMALL = "-Xmx192m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"
_LOGGING = """log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout"""
_START_SECONDS = 180


def jars():
    return rings.fetched(
        "org.apache.hadoop", ["hadoop-common", "hadoop-hdfs", "hadoop-hdfs-client"], VERSION
    )


class Hdfs:
    """A context manager. Every block is on two of the `data_nodes`, which may be killed."""

    def __init__(self, size=2):
        self.folder = Path(tempfile.mkdtemp(prefix="facetdb-hdfs-"))
        self.port, self._rpc_port = rings.free_ports(2)
        self.url = f"webhdfs://127.0.0.1:{self.port}"
        self.data_nodes, self._size, self._processes = [], size, []

    def __enter__(self):
        try:
            if self._start("name", "namenode.NameNode", "-format").wait():
                raise RuntimeError(self._logs())
            self._processes.clear()
            self._start("name", "namenode.NameNode")
            self.data_nodes = [
                self._start(f"data{n}", "datanode.DataNode") for n in range(self._size)
            ]
            deadline = time.monotonic() + _START_SECONDS
            while self._live() < self._size:
                if time.monotonic() > deadline or any(each.poll() for each in self._processes):
                    raise RuntimeError(self._logs())
                time.sleep(0.1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

    def _live(self):
        state = (
            f"http://127.0.0.1:{self.port}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        )
        with suppress(OSError, LookupError), urlopen(state, timeout=10) as answer:
            [bean] = json.load(answer)["beans"] or [{}]
            return min(
                bean["NumLiveDataNodes"], bean["NumLiveDataNodes"] - bean["NumStaleStorages"]
            )
        return 0

    def _logs(self):
        return "\n".join(log.read_text()[-3000:] for log in self.folder.glob("*/log"))

    def _start(self, name, server, *arguments):
        (folder := self.folder / name).mkdir(exist_ok=True)
        for pages in (
            "hdfs",
            "datanode",
            "static",
        ):  # Which the jars lack, and the servers look for.
            (folder / "webapps" / pages).mkdir(parents=True, exist_ok=True)
        settings = {
            "fs.defaultFS": f"hdfs://127.0.0.1:{self._rpc_port}",
            "hadoop.tmp.dir": folder,
            "dfs.namenode.http-address": f"127.0.0.1:{self.port}",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.fs-limits.min-block-size": 1 << 16,
            "dfs.datanode.hostname": "127.0.0.1",
            **{f"dfs.datanode.{kind}address": "127.0.0.1:0" for kind in ("", "http.", "ipc.")},
            "dfs.blocksize": 1 << 20,
            "dfs.replication": 2,
            "dfs.heartbeat.interval": 1,
            "dfs.permissions.enabled": "false",
            "ipc.client.connect.retry.interval": 300,
        }
        listed = (
            f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
        )
        (folder / "core-site.xml").write_text(
            text := f"<configuration>{''.join(listed)}</configuration>"
        )
        (folder / "hdfs-site.xml").write_text(text)
        (folder / "log4j.properties").write_text(_LOGGING)
        path = f"--class-path={folder}{os.pathsep}{jars()}{os.sep}*"
        command = ["java", *_SMALL.split(), path, f"{_SERVERS}.{server}", *arguments]
        with open(folder / "log", "a") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT))
        return self._processes[-1]
