"""Neo4j from Maven's jars and MongoDB from conda-forge, each fetched once, on loopback."""

import os
import platform
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import rings, servers

NEO4J, NEO4J_PASSWORD = "5.26.0", "s3cret/in:no@message"
_JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def mongo_programs():
    """The folder of mongod, mongodump and mongorestore."""
    if platform.machine() != "x86_64":
        pytest.skip("conda-forge's MongoDB is tested on x86-64 only")
    kept = Path(__file__).parents[1] / ".venv" / "mongodb"
    if not (kept / "bin" / "mongorestore").exists():
        if shutil.which("micromamba") is None:
            pytest.skip("MongoDB comes from conda-forge, and micromamba is not installed")
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", kept]
        subprocess.run([*command, "-c", "conda-forge", "mongodb=8.0", "mongo-tools"], check=True)
    return kept / "bin"


def _java(home, main, *arguments):
    jars = rings.fetched("org.neo4j", ["neo4j"], NEO4J)
    command = [*_JAVA, f"--class-path={jars}{os.sep}*", main, *arguments]
    return {"args": command, "env": os.environ | {"NEO4J_HOME": str(home)}, "cwd": home}


def neo4j_admin(home, *arguments):
    (home / "conf").mkdir(exist_ok=True)
    (home / "conf" / "neo4j.conf").touch()
    call = _java(home, "org.neo4j.cli.AdminTool", *arguments)
    done = subprocess.run(**call, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@contextmanager
def neo4j_server(home):
    """Gives its Bolt port. The user neo4j has `NEO4J_PASSWORD`."""
    import neo4j

    [port] = rings.free_ports(1)
    settings = {
        "server.bolt.enabled": "true",
        "server.bolt.listen_address": f"127.0.0.1:{port}",
        "server.http.enabled": "false",
        "server.memory.pagecache.size": "32m",
        "db.tx_log.preallocate": "false",
        "dbms.security.auth_enabled": "true",
        "dbms.usage_report.enabled": "false",
    }
    (home / "conf").mkdir(exist_ok=True)
    (home / "conf" / "neo4j.conf").write_text("".join(f"{n}={v}\n" for n, v in settings.items()))
    options = f"--home-dir={home}", f"--config-dir={home / 'conf'}", "--console-mode"
    call = _java(home, "org.neo4j.server.CommunityEntryPoint", *options)

    def choose_password():
        url, text = (
            f"bolt://127.0.0.1:{port}",
            "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $new",
        )
        with neo4j.GraphDatabase.driver(url, auth=("neo4j", "neo4j")) as driver:
            driver.session(database="system").run(text, new=NEO4J_PASSWORD).consume()

    with (
        open(home / "log", "w") as log,
        subprocess.Popen(**call, stdout=log, stderr=log) as process,
    ):
        try:
            servers.until(lambda: "Started." in (home / "log").read_text() or process.poll(), 240)
            assert process.poll() is None, (home / "log").read_text()[-3000:]
            choose_password()
            yield port
        finally:
            process.kill()
