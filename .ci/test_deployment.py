"""The procedures of docs/deployment.md, with that page's own files."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pytest
import redis

import facetdb
from tests.server.test_logs import scrape

PAGE = (Path(__file__).parents[1] / "docs/deployment.md").read_text()
OPTIONS, UNIT = (re.search(rf"```{kind}.*?\n(.*?)```", PAGE, re.S)[1] for kind in ("toml", "ini"))
FREE_PORTS = {f"FACETDB_{name}_PORT": "0" for name in ("REDIS", "POSTGRES", "HTTP")}


def command(*words):
    subprocess.run([sys.executable, "-m", "facetdb", *map(str, words)], check=True, timeout=120)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "facetdb.toml").write_text(OPTIONS)
    with facetdb.open(tmp_path / "shop.facet") as db:
        db.sql("CREATE USER admin PASSWORD 'p' SUPERUSER")
    return tmp_path


@contextmanager
def served(folder, database=""):
    """The unit's command. It gives the process, with its `ports` and a Redis client, `keys`."""
    _, *words = shlex.split(re.search("ExecStart=(.*)", UNIT)[1])
    words = [word.replace("/var/lib/facetdb", str(folder)) for word in words]
    variables = os.environ | FREE_PORTS | {"FACETDB_DATABASE": str(database)}
    with subprocess.Popen(
        [sys.executable, "-m", "facetdb", *words], env=variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            urls = filter(None, (re.search(r"(\w+)://.*:(\d+)", line) for line in process.stdout))
            process.ports = {url[1]: int(url[2]) for url in islice(urls, len(FREE_PORTS))}
            login = {"username": "admin", "password": "p", "socket_timeout": 60}
            with redis.Redis("127.0.0.1", process.ports["redis"], **login) as process.keys:
                yield process
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "facetdb.service"
    unit.write_text(UNIT.replace("/opt/facetdb/bin/facetdb", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, "facetdb.service" in done.stderr) == (0, False)


def test_one_process_through_a_crash_and_a_restore(folder):
    with served(folder) as server:
        server.keys.set("day", "monday")
        command("backup", folder / "shop.facet", folder / "monday.facet")
        server.keys.set("day", "tuesday")
    with served(folder) as server:
        assert server.keys.get("day") == b"tuesday"
        names = {re.sub("_(bucket|count|sum)$", "", key[0]) for key in scrape(server, "admin:p")}
        listed = set(re.findall(r"^\| `facetdb_(\w+)`", PAGE, re.M))
        assert {name for name in names if not name.startswith("process_")} == listed
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
    command("copy", folder / "monday.facet", folder / "restored.facet")
    with served(folder, folder / "restored.facet") as server:
        assert server.keys.get("day") == b"monday"


def test_several_servers_restart_in_turn_and_are_restored(folder, postgres):
    url, restored = postgres.new_url(), postgres.new_url()
    command("copy", folder / "shop.facet", url)
    with served(folder, url) as first, served(folder, url) as second, ThreadPoolExecutor() as pool:
        popped = pool.submit(second.keys.blpop, "jobs")
        first.keys.rpush("jobs", "one")
        assert popped.result(60) == (b"jobs", b"one")
        assert second.keys.script_exists(first.keys.script_load("return 1")) == [False]
        first.keys.incr("n")
        first.send_signal(signal.SIGTERM)
        assert (first.wait(60), second.keys.incr("n")) == (0, 2)
        command("backup", url, folder / "tuesday.facet")
        second.keys.incr("n")
    command("copy", folder / "tuesday.facet", restored)
    with served(folder, restored) as server:
        assert server.keys.get("n") == b"2"
