"""cqlsh, unchanged, as a user who has one grant."""

import os
import subprocess
import sys
from pathlib import Path

import facetdb
from tests import servers


def test_cqlsh_logs_in_and_shows_only_what_is_granted(tmp_path):
    target = str(tmp_path / "served.facet")
    with facetdb.open(target) as db:
        db.cql("""
            CREATE KEYSPACE shop
                WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
            USE shop; CREATE TYPE place (city text); CREATE TABLE plots (k int PRIMARY KEY);
            CREATE TABLE stores (k int PRIMARY KEY, at frozen<place>, card text);
            INSERT INTO stores (k, at, card) VALUES (1, {city: 'Oslo'}, '4111')
        """)
        db.sql("""
            CREATE USER ana PASSWORD 'secret'; GRANT SELECT ON shop.stores TO ana;
            LABEL shop.stores.card AS 'pci'
        """)

    def cqlsh(password, text):
        command = [Path(sys.executable).with_name("cqlsh"), "127.0.0.1", port, "-k", "shop"]
        command += ["-u", "ana", "-p", password, "-e", text]
        home = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run(command, capture_output=True, text=True, env=home)
        return done.returncode == 0, done.stdout + done.stderr

    with servers.facetdb_server(target) as running:
        port = str(running.ports["cassandra"])
        worked, said = cqlsh("secret", "SELECT * FROM stores; DESCRIBE SCHEMA; DESCRIBE TABLES")
        assert worked, said
        assert "1 | {city: 'Oslo'} | null" in said
        assert "CREATE TABLE shop.stores" in said
        assert "plots" not in said
        assert "Unauthorized" in cqlsh("secret", "SELECT * FROM plots")[1]
        assert "Bad credentials" in cqlsh("wrong", "SELECT * FROM stores")[1]
