"""The formats of other systems' tools. .ci/test_moving.py gives them to the tools themselves."""

import gzip
from decimal import Decimal
from urllib.parse import quote

import pymongo
import pytest

import facetdb
from tests import servers
from tests.moving import samples


@pytest.fixture
def other(clock):
    with facetdb.open(":memory:", clock=clock) as database:
        yield database


def test_keys_as_commands_replace_those_of_their_names(db, other, tmp_path):
    samples.fill_keys(db.keys)
    db.keys.with_options(db=9).set("far", 1)
    other.keys.rpush("list", "stale")
    file = tmp_path / "keys.resp"
    assert db.export_file("kv", file).records == 463
    with servers.Wire(other.serve().ports["redis"]) as wire:
        wire.socket.sendall(file.read_bytes() + servers.request("QUIT"))
        assert b"\n-" not in wire.rest()
    assert samples.seen_keys(other.keys) == samples.seen_keys(db.keys)
    assert other.keys.with_options(db=9).get("far") == b"1"


def test_collections_as_a_dump(db, other, tmp_path):
    theirs = pymongo.MongoClient(db.serve().mongo_url)
    with theirs, pymongo.MongoClient(other.serve().mongo_url) as ours:
        samples.fill_documents(theirs.shop)
        (folder := tmp_path / "shop").mkdir()
        names = ["odd", "orders", "log", "na/mes %"]
        for name in names:
            db.export_file(f"shop.{name}", folder / f"{quote(name, safe='')}.bson.gz")
        assert other.copy_from(folder).not_carried == []
        assert samples.seen_documents(ours.shop) == samples.seen_documents(theirs.shop, names)


def test_a_cql_script_has_the_schema_and_each_cell_s_stamp(db, other, tmp_path):
    db.cql(samples.CQL.format(ks="shop"))
    for name, stamps in [
        ("visits", "writetime(price), ttl(price), ttl(owner)"),
        ("Hits", "total"),
        ("rare", "k"),
    ]:
        db.export_file(f"shop.{name}", file := tmp_path / "table.cql")
        other.cql(file.read_text())
        for query in f'SELECT * FROM shop."{name}"', f'SELECT {stamps} FROM shop."{name}"':
            assert repr(other.cql(query).fetchall()) == repr(db.cql(query).fetchall())


def test_csv_for_psql_tells_null_from_empty_and_guards_no_formula(db, tmp_path):
    db.sql("CREATE TABLE t (a TEXT, b INT[], c INTERVAL)")
    db.sql("""INSERT INTO t VALUES ('=1"', '{1,NULL}', '1 mon'), ('', NULL, NULL)""")
    db.export_file("t", file := tmp_path / "t.csv.gz", format="psql")
    assert gzip.decompress(file.read_bytes()) == b'"a","b","c"\n"=1""","{1,NULL}","1 mon"\n"",,\n'


def test_a_property_of_two_types_goes_to_two_files_for_neo4j(db, tmp_path):
    a = db.graph.add_node(["A", "B"], {"v": 1, "price": Decimal("1.50")})
    b = db.graph.add_node([], {"v": "one"})
    db.graph.add_edge(a, "TO", b, {"w": [0.5, 1.0]})
    report = db.export_file("graph", tmp_path / "g.csv", format="neo4j")
    found = {each.name: each.read_text() for each in tmp_path.glob("g.*")}
    assert found == {
        "g.csv": f':ID,:LABEL,"v:long","price:string"\n{a},"A\x1fB","1","1.50"\n',
        "g.nodes2.csv": f':ID,:LABEL,"v:string"\n{b},,"one"\n',
        "g.relationships.csv": f':START_ID,:TYPE,:END_ID,"w:double[]"\n{a},"TO",{b},"0.5\x1f1.0"\n',
    }
    assert report.records == 3
    assert all(name in report.notes[0] for name in found)
    assert report.notes[1].endswith("of price")


def test_a_user_exports_only_what_is_shown(db, tmp_path):
    db.keys.mset({"open": 1, "secret": 2})
    db.collection("c").insert_one({"_id": 1, "secret": 2})
    db.collection("c").create_index("secret")
    db.cql("CREATE TABLE t (k int PRIMARY KEY, v text); INSERT INTO t (k, v) VALUES (1, 'secret')")
    db.graph.add_node("N", {"v": "secret"})
    db.sql("""
        CREATE USER ana PASSWORD 'x'; GRANT SELECT ON c, t, graph, KEYS 'open' TO ana;
        LABEL c.secret AS 'x'; LABEL t.v AS 'x'; LABEL graph.N.v AS 'x'""")
    (folder := tmp_path / "out").mkdir()
    for name, format in (
        ("kv", "resp"),
        ("c", "bson"),
        ("t", "cql"),
        ("t", "psql"),
        ("graph", "neo4j"),
    ):
        assert db.as_user("ana").export_file(name, folder / f"a.{format}").records == 1
    assert b"secret" not in b"".join(file.read_bytes() for file in folder.iterdir())


@pytest.mark.parametrize("format", ["resp", "bson", "cql", "psql", "neo4j"])
def test_a_format_refuses_another_model_and_is_not_imported(db, tmp_path, format):
    db.graph.add_node("N", {})
    with pytest.raises(facetdb.InvalidArgument, match=f"{format} is for"):
        db.export_file("graph.N", file := tmp_path / f"out.{format}")
    assert not file.exists()
    file.touch()
    with pytest.raises(facetdb.Unsupported, match=f"does not read {format}"):
        db.import_files(file, "x")
