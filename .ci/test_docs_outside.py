"""The manual's shell blocks, and its examples that need a server or Java, on real ones.

Each such page is followed from its top. Its *scene* makes what the page takes for granted, and puts
servers on loopback in place of the hosts that it names. See `tests/docs/pages.py` for the fences.
"""

import gzip
import io
import os
import re
import runpy
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path

import bson
import openpyxl
import psycopg
import pytest
import realms

import facetdb
from facetdb.cli import main
from tests import servers
from tests.docs.pages import PAGES, ROOT, SHELLS, Reader, blocks

PROTOCOLS = {
    "redis": 6379,
    "mongo": 27017,
    "bolt": 7687,
    "cql": 9042,
    "postgres": 5432,
    "http": 8420,
}
PASSWORD = "correct horse battery\n"
SERVER = re.compile(
    r"\b(?:postgresql|cassandra|rediss?|mongodb|bolt|bolt\+s|spark|s3)://(?:[^\s/]*@)?([^\s/:]*)"
)
UNKNOWN_HOST = re.compile(
    rf"example\.com[:/]|localhost:|:({'|'.join(map(str, PROTOCOLS.values()))})\b"
)


class ShellReader(Reader):
    def __init__(self, page, request, stack):
        super().__init__(page)
        self.fixture, self.stack = request.getfixturevalue, stack
        self.hosts = {}
        """What to put in place of each text."""
        self.stop_serving = ExitStack()
        stack.push(self.stop_serving)

    def follow(self, block):
        if block.language not in SHELLS:
            return super().follow(block._replace(text=self.rewritten(block.text)))
        text = block.text.replace("\\\n", "")
        if block.language == "facetdb":
            steps = [(f"facetdb shell shop.facet <<'END'\n{block.text}END", "")]
        elif block.language == "sh":
            steps = [(line, "") for line in text.splitlines() if line and line[0] != "#"]
        else:
            steps = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", text)[1:]]
        assert steps, block.place
        for line, shown in steps:
            if typed := re.findall(r"(?m)^(?:\w+(?: \(transaction\))?>| +\.\.\.) (.*\n)", shown):
                line, shown = f"{line} <<'END'\n{''.join(typed)}END", ""
            printed = self.run(line)
            pattern = ".*".join(map(re.escape, squeezed(shown or "...").split("...")))
            assert re.fullmatch(pattern, squeezed(printed)), f"{block.place}: {line}\n{printed}"
        return None

    def rewritten(self, text):
        for host, ours in self.hosts.items():
            text = text.replace(host, str(ours))
        return text

    def run(self, line):
        line = self.rewritten(line)
        words = shlex.split(line.partition("\n")[0], comments=True)
        if words[:2] in (["python3", "dev.py"], ["pip", "install"]):
            return check_own_command(words)
        assert {*SERVER.findall(line)} <= {"127.0.0.1"}, f"give it a server: {line}"
        if re.search(r"\bfacetdb serve\b", line):
            return self.serve(line)
        assert not UNKNOWN_HOST.search(line), f"give it a server: {line}"
        unquoted = re.sub(r"""'[^']*'|"[^"$]*"|#.*""", "", line)
        if words[0] == "facetdb" and not re.search(r"[<>|;&*$]", unquoted):
            return self.in_this_process(words[1:])
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", line],
            input=PASSWORD,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}"
        return done.stdout

    def in_this_process(self, arguments):
        """Which saves loading DuckDB for each command."""
        printed = io.TextIOWrapper(io.BytesIO(), write_through=True)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exited:  # noqa: PT012
            patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PASSWORD.encode())))
            patch.setattr("sys.stdout", printed)
            patch.setattr("sys.stderr", printed)
            main(arguments)
        text = printed.buffer.getvalue().decode()
        assert not exited.value.code, f"facetdb {shlex.join(arguments)}\n{text}"
        return text

    def serve(self, line):
        """On free ports of loopback, until the next server or the page's end."""
        self.stop_serving.close()
        options = " ".join(f"--{name}-port=0" for name in PROTOCOLS)
        line = re.sub(r"\s*(#.*|&)$", "", line) + f" --host=127.0.0.1 {options}"
        process = subprocess.Popen(
            ["bash", "-c", line],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.stop_serving.enter_context(process)
        self.stop_serving.callback(
            lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL)
        )
        printed, usual = "", list(PROTOCOLS.values())
        while usual:
            row = process.stdout.readline()
            assert row, f"{line}\n{printed}"
            if port := re.match(r"\w+ +[\w+]+://\S*:(\d+)", row):
                number = usual.pop(0)
                for host in ("localhost", "127.0.0.1"):
                    self.hosts[f"{host}:{number}"] = f"127.0.0.1:{port[1]}"
                if number == PROTOCOLS["postgres"]:
                    self.fixture("monkeypatch").setenv("PGPORT", port[1])
                row = row.replace(port[1], str(number))
            printed += "" if row.startswith("{") else row  # Which is a line of the log.
        return printed


def squeezed(text):
    """Without the widths of tables."""
    return " ".join(re.sub(r"---+", "---", text).split())


def check_own_command(words):
    """CI is itself made of these commands, so here they need only name what exists."""
    if words[0] == "python3":
        assert words[2] in runpy.run_path(ROOT / "dev.py")["TASKS"]
    else:
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        named = re.fullmatch(r"(?:\.|facetdb)(?:\[(.*)\])?", words[2])[1]
        assert not named or {*named.split(",")} <= extras["optional-dependencies"].keys()
    return ""


# A scene is set just before its page's first block that runs only here.


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "shop.facet"
    with pytest.raises(SystemExit) as exited:
        main(["demo", str(path)])
    assert not exited.value.code
    return path


def demo(reader):
    if not Path("shop.facet").exists():
        shutil.copy(reader.fixture("shop"), "shop.facet")


def serving(reader):
    demo(reader)
    reader.run("facetdb serve shop.facet")


def nothing(reader):
    pass


def new_postgres(reader, *urls):
    for url in urls:
        reader.hosts[url] = reader.fixture("postgres").new_url()


def readme(reader):
    Path("orders.json").write_text('[{"product": 1}]')
    Path("products.csv").write_text("id,name\n1,chai\n")


def buckets(reader):
    db = reader.names["db"]
    server = reader.stack.enter_context(db.serve(http_port=0))
    reader.hosts["localhost:8420"] = server.http_url
    far = reader.stack.enter_context(facetdb.open("far.facet"))
    far.sql("CREATE USER ana SUPERUSER PASSWORD '...'")
    far.bucket("carts").put("cy", 1)
    with facetdb.open("office.facet") as office:
        office.bucket("carts").put_many({"a": 1, "b": 2, "c": 3})
    url = reader.stack.enter_context(far.serve(http_port=0)).http_url
    reader.hosts["https://ana@db.example.com:8420"] = url.replace("//", "//ana@")


def cli(reader):
    Path("ana.password").write_text(PASSWORD)
    url = reader.fixture("postgres").new_url()
    facetdb.open(url).close()
    new_postgres(reader, "postgresql://shop@db.example.com/apps?schema=restored")
    reader.hosts["postgresql://shop@db.example.com/apps monday"] = f"{shlex.quote(url)} tuesday"


def postgresql(reader):
    demo(reader)
    url = "postgresql://shop@db.example.com/apps"
    new_postgres(reader, f"{url}?schema=restored", url)


def import_export(reader):
    reader.hosts['open("shop.facet")'] = 'open("new.facet")'  # It shows the same import in Python.
    Path("products.csv").write_text(blocks(reader.page)[0].text.split("$ ")[1].split("\n", 1)[1])
    Path("orders-1.jsonl.gz").write_bytes(gzip.compress(b'{"total": 5}\n'))
    workbook = openpyxl.Workbook()
    for row in ("id", "name"), ("a", "Ana"), ("b", "Bo"):
        workbook.active.append(row)
    workbook.save("customers.xlsx")
    Path("follows.csv").write_text("who,whom\na,b\n")
    Path("nodes.csv").write_text("id:ID,:LABEL\nx,Town\ny,Town\n")
    Path("edges.csv").write_text(":START_ID,:END_ID,:TYPE\nx,y,ROAD\n")


def rdf(reader):
    space = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    about = f'<r:RDF xmlns:r="{space}"><r:Property r:about="urn:price"/></r:RDF>'
    Path("ontology.owl").write_text(about)
    Path("products.ttl.gz").write_bytes(gzip.compress(b"<urn:tea> a <urn:Product> ."))
    Path("prices.jsonld").write_text('{"@id": "urn:tea", "urn:price": 5}')


def moving(reader):
    """Real servers of the other three are the sources in `test_moving.py`."""
    old = reader.stack.enter_context(facetdb.open(":memory:"))
    old.collection("orders", "shop").insert_one({"total": 5})
    old.graph.add_node("Customer", {"id": 1})
    replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
    old.cql(f"CREATE KEYSPACE events WITH replication = {replication}")
    old.cql("CREATE TABLE events.clicks (id int PRIMARY KEY)")
    served, cluster = reader.stack.enter_context(old.serve()), reader.fixture("postgres")
    cluster.sql("CREATE DATABASE documented")
    with psycopg.connect(accounts := cluster.url.rpartition("/")[0] + "/documented") as sql:
        sql.execute("CREATE TABLE balances (id int PRIMARY KEY)")
    reader.fixture("monkeypatch").setenv("RING", "secret")
    reader.hosts |= {
        "redis://cache.example.com": reader.fixture("real_redis").url,
        "mongodb://reader:secret@docs.example.com": served.mongo_url,
        "bolt+s://neo4j:secret@graph.example.com": served.bolt_url,
        "ring.example.com": f"127.0.0.1:{served.ports['cql']}",
        "postgresql://reader@db.example.com/accounts": accounts,
        "copy legacy.sqlite": "copy older.sqlite",  # The page goes on to make the first.
    }
    with closing(sqlite3.connect("older.sqlite")) as older:
        older.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY)")
    Path("dump/archive").mkdir(parents=True)
    Path("dump/archive/letters.bson").write_bytes(bson.encode({"_id": 1}))


def shell(reader):
    Path("nightly.sql").write_text("SELECT count(*) FROM orders;\n")


def warehouse_files(reader):
    facetdb.open("site.facet").close()
    new_postgres(reader, "postgresql://db.example.com/site")
    reader.hosts["s3://lake/site"] = Path("lake").absolute()


def server(reader):
    demo(reader)
    files = servers.certify(Path(), "localhost", "127.0.0.1")
    realm = reader.fixture("realm")
    reader.fixture("monkeypatch").setenv("KRB5CCNAME", realm.ticket("ana")["KRB5CCNAME"])
    reader.hosts |= {"chain.pem": files.cert, "facetdb.keytab": realm.keytab}
    reader.hosts["@EXAMPLE.COM"] = f"@{realms.NAME}"


def ring(reader):
    url = f"cassandra://127.0.0.1:{reader.fixture('cassandra_port')}?timeout=60"
    reader.hosts["cassandra://host1,host2"] = url
    reader.hosts["n=3, r=2, w=2"] = "n=1, r=1, w=1"  # The ring has one node.
    reader.hosts["--n 3 --r 1,2 --w 1,2,any"] = "--n 1 --r 1 --w 1,any --operations 100"
    reader.names["db"] = facetdb.open("shop.facet")


def spark(reader):
    reader.names["session"] = reader.fixture("spark")
    reader.hosts |= {'"local[*]"': "session", '"spark://master:7077"': "session"}
    reader.hosts["s3://bucket/staging"] = Path("staging").absolute()
    if reader.page.stem == "spark":
        with facetdb.open("shop.facet") as db:
            order = {"customer": "ana", "total": 5, "ship": {"country": "DE"}, "tags": ["new"]}
            db.collection("orders").insert_one(order)
            db.collection("habits").insert_one({"frequency": 2, "size": 3})
            db.sql("CREATE TABLE tags (tag STRING, n BIGINT)", dialect="hive")
    else:
        Path("logs").mkdir()
        Path("logs/1.gz").write_bytes(gzip.compress(b"GET / 200\nGET /a 404\n"))
        reader.stack.enter_context(reader.names["db"])


SCENES = {
    "README": readme,
    "buckets": buckets,
    "cli": cli,
    "consistency": ring,
    "deployment": postgresql,
    "import-export": import_export,
    "mapreduce": spark,
    "moving": moving,
    "performance": nothing,
    "postgresql": postgresql,
    "rdf": rdf,
    "reliability": nothing,
    "ring": ring,
    "server": server,
    "sparql": serving,
    "shell": shell,
    "spark": spark,
    "testing": nothing,
    "warehouse-files": warehouse_files,
}
GROUPS = {ring: "cassandra", spark: "spark"}


def case(page):
    group = GROUPS.get(SCENES.get(page.stem))
    return pytest.param(page, id=page.name, marks=[pytest.mark.xdist_group(group)] * bool(group))


@pytest.mark.parametrize(
    "page", [case(page) for page in PAGES if any(block.is_outside for block in blocks(page))]
)
def test_a_page_from_top_to_bottom(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p facetdb_pytest")
    monkeypatch.setenv("PGHOST", str(tmp_path))  # Where no server is.
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    Path(".curlrc").write_text("silent\nshow-error\nnoproxy = *\n")
    scene = SCENES.get(page.stem, demo)
    with ExitStack() as stack, ShellReader(page, request, stack) as reader:
        for block in blocks(page):
            if scene and block.is_outside:
                if scene is not demo or "facetdb demo" not in block.text:
                    scene(reader)
                scene = None
            reader.follow(block)
