"""An export that is imported again hides what the original hid, or says that it cannot."""

import pytest

import facetdb
from tests.security.users import user

FORMATS = pytest.mark.parametrize("format", ["parquet", "ejson"])


def moved(db, other, name, path, **options):
    assert db.export_file(name, path).notes == ()
    return other.import_files(path, "copied", **options)


@pytest.fixture
def other(new_db):
    with new_db() as other:
        yield other


@pytest.fixture
def orders(db):
    orders = [{"_id": 1, "pay": {"card": 4111, "sum": 5}}, {"_id": 2, "area": "us"}]
    db.collection("orders").insert_many(orders)
    db.sql("LABEL orders.pay.card AS 'pci'; LABEL orders BY area")
    return orders


@FORMATS
def test_fields_and_records_stay_hidden(db, other, orders, tmp_path, format):
    report = moved(db, other, "orders", tmp_path / f"o.{format}")
    assert report.notes == ["copied has the security labels that were exported with the data"]
    assert list(other.collection("copied").find()) == orders
    seen = user(other, "SELECT ON copied").collection("copied")
    assert list(seen.find()) == [{"_id": 1, "pay": {"sum": 5}}]


@FORMATS
def test_each_cell_keeps_its_own_label_and_its_familys(db, other, tmp_path, format):
    table = db.create_wide("w", {"a": {}, "B": {}})
    table.put("r", {"a:open": "1", "a:Q": "2", "B:x": "3"})
    table.put("r", {"a:own": "4", "B:y": "5"}, label="pii|audit")
    db.sql("LABEL w.B AS 'ops'; LABEL w.a.q AS 'hr'")
    moved(db, other, "w", tmp_path / f"w.{format}")
    for tokens, values in {
        "": "1",
        "hr": "12",
        "ops": "13",
        "pii": "14",
        "ops pii": "1345",
    }.items():
        reader = user(other, "SELECT ON copied", labels=tokens.split())
        assert "".join(v for (v,) in reader.sql("SELECT value FROM copied ORDER BY 1")) == values


def test_nodes_keep_what_any_of_their_labels_hid(db, other, tmp_path):
    db.graph.add_node(["Person", "Patient"], {"name": "ana", "ssn": 1, "illness": "flu"})
    db.graph.add_node("Firm", {"name": "acme"})
    db.sql("""LABEL graph.Person.ssn AS 'hr'; LABEL graph.Patient.illness AS 'doctor';
              LABEL graph.Firm.name AS 'sales'""")
    [note] = db.export_file("graph.Person", path := tmp_path / "p.parquet").notes
    assert "other labels (Patient) are left out" in note
    other.import_files(path, "copied")
    assert user(other, "SELECT ON graph").graph.find_node("copied").properties == {"name": "ana"}


def test_labels_join_those_of_a_table_that_is_added_to(db, other, tmp_path):
    db.sql("CREATE TABLE t AS SELECT 1 AS a; LABEL t.a AS 'x'")
    other.sql("CREATE TABLE copied (a INT); LABEL copied.a AS 'y'")
    for _ in range(2):
        moved(db, other, "t", tmp_path / "t.parquet")
    for tokens, value in {"x": None, "y": None, "xy": 1}.items():
        reader = user(other, "SELECT ON copied", labels=tokens)
        assert reader.sql("FROM copied").fetchall() == [(value,)] * 2


def test_a_user_exports_only_the_labels_that_they_satisfy(db, other, orders, tmp_path):
    moved(user(db, "SELECT ON orders"), other, "orders", tmp_path / "o.ejson")
    assert "pci" not in (tmp_path / "o.ejson").read_text()


def test_records_without_the_field_that_labels_them_do_not_pass_for_guarded(db, orders, tmp_path):
    db.sql("LABEL orders.area AS 'ops'")
    exporter = user(db, "SELECT ON orders", labels=["us"])
    assert "are not in this file" in exporter.export_file("orders", tmp_path / "o.ejson").notes[0]


def test_only_a_superuser_labels_by_importing(db, other, orders, tmp_path):
    loader, path = user(other, "ALL ON SCHEMA main"), tmp_path / "o.parquet"
    with pytest.raises(facetdb.AccessDenied, match="--drop-labels"):
        moved(db, loader, "orders", path)
    assert other.documents().list_collection_names() == []
    loader.import_files(path, "copied", drop_labels=True)
    assert list(loader.collection("copied").find()) == orders


def test_a_damaged_label_stops_the_import(db, orders, tmp_path):
    db.export_file("orders", path := tmp_path / "o.ejson")
    path.write_text(path.read_text().replace('"pci"', '"pci&"'))
    with pytest.raises(facetdb.BadFile, match="damaged"):
        db.import_files(path, "copied")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *[("orders", "o.csv"), ("orders", "o.bson"), ("kv", "k.resp"), ("rdf", "r.nq")],
        *[("kv.strings", "k.parquet"), ("notes", "folder"), ("graph", "g.neo4j")],
    ],
)
def test_a_file_that_cannot_hold_labels_says_so(db, orders, tmp_path, name, file):
    db.xml("notes").put("a.xml", b"<a/>")
    db.graph.add_node("A", {})
    db.sql("""LABEL KEYS 'a*' AS 'x'; LABEL RDF DEFAULT GRAPH AS 'x'; LABEL notes AS 'x';
              LABEL graph AS 'x'""")
    assert "are not in this file" in db.export_file(name, tmp_path / file).notes[-1]
