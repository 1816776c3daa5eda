"""Rows by their primary key, and pgbench, against PostgreSQL with its syncs on."""

import random
import re
import subprocess

import psycopg

import facetdb
from benchmarks.harness import Bar, Line, faster, race
from tests import clusters, servers

BALANCES = """SELECT (SELECT sum(abalance) FROM pgbench_accounts),
    (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(bbalance) FROM pgbench_branches),
    (SELECT sum(delta) FROM pgbench_history)"""
POSTGRES = {
    "shared_buffers": "1GB",
    "default_transaction_isolation": "serializable",
    # While it scans the two small tables, all transactions conflict and it is four times slower.
    "enable_seqscan": "off",
}


def run(folder, scale):
    target, branches = folder / "bank.facet", max(1, round(10 * scale))
    with clusters.Cluster.create(**POSTGRES) as server:
        with servers.facetdb_server(target) as ours:
            urls = {"FacetDB": ours.postgres_url, "PostgreSQL": server.url}
            for url in urls.values():
                pgbench(url, "--initialize", f"--scale={branches}")
            for protocol in ("simple", "prepared"):
                yield _transfers(urls, protocol, branches, max(1, round(10 * scale)))
        with facetdb.open(target) as db, psycopg.connect(server.url, autocommit=True) as peer:
            yield _by_key(db, peer, branches * 100_000, max(10, int(2000 * scale)))


def pgbench(url, *options):
    command = [clusters.programs() / "pgbench", *options, url]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def _transfers(urls, protocol, branches, seconds):
    rates = {name: [] for name in urls}
    options = "--client=8", "--max-tries=100", f"--time={seconds}", f"--protocol={protocol}"
    for name, url in [*urls.items()] * 3:
        report = pgbench(url, *options, "--no-vacuum")
        rates[name].append(float(re.search(r"tps = ([\d.]+)", report)[1]))
        with psycopg.connect(url) as connection:
            if len(set(connection.execute(BALANCES).fetchone())) != 1:
                raise SystemExit(f"the balances of {name} disagree")
    ours, theirs = (sorted(each)[1] for each in rates.values())
    return Line(
        f"pgbench, 8 clients, scale {branches}, {protocol}",
        f"{ours:,.0f} a second",
        f"PostgreSQL {theirs:,.0f}",
        f"{ours / theirs:.2f}x as fast",
        "0.3x PostgreSQL",
        ours >= 0.3 * theirs,
        Bar("PostgreSQL", ours / theirs, 0.3),
    )


def _by_key(db, peer, size, calls):
    ids = [random.Random(n).choices(range(1, size + 1), k=calls) for n in range(12)]
    select = "SELECT aid, bid FROM pgbench_accounts WHERE aid = "
    contenders = {
        "FacetDB": lambda n: [db.sql(select + "?", [id]).fetchone() for id in ids[n]],
        "psycopg": lambda n: [peer.execute(select + "%s", [id]).fetchone() for id in ids[n]],
    }
    return faster("embedded SELECT by primary key", race(contenders, 10, 2), "psycopg", 2, calls)
