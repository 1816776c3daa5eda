"""DuckDB is never given what is hidden, and can reach nothing else."""

import duckdb
import pyarrow.parquet
import pytest

import facetdb
from facetdb.sql import functions
from facetdb.sql.duck import instances
from facetdb.sql.duck.workspace import Workspace
from facetdb.sql.reading import parts
from tests.proof.cells import use_tiny_mirrors
from tests.security.users import user

TOTALS = "SELECT count(*), sum(n) FROM orders"


@pytest.fixture
def shop(db, monkeypatch):
    use_tiny_mirrors(monkeypatch.setattr)
    db.collection("orders").insert_many(
        {"_id": n, "n": 1, "card": "s3cr3t", "vis": "top" if n % 2 else ""} for n in range(200)
    )
    db.collection("vault").insert_many({"n": "s3cr3t"} for _ in range(200))
    db.sql("LABEL orders.card AS 'pci'; LABEL orders BY vis")
    assert db.sql(f"{TOTALS} WHERE EXISTS (FROM vault)").fetchall() == [(200, 200)]
    return db


def files(db, pattern="*/*"):
    return sorted(db._store.cache_folder.glob(f"{pattern}/*.parquet"))


def test_each_sight_has_a_mirror_of_what_it_sees(shop):
    ana, bo = user(shop, "SELECT ON orders"), user(shop, "SELECT ON orders", labels=["top"])
    assert [each.sql(TOTALS).fetchone() for each in (ana, bo)] == [(100, 100), (200, 200)]
    assert len({path.parent for path in files(shop, "*/*veiled*")}) == 2
    for path in files(shop, "*/*veiled*"):
        assert "s3cr3t" not in str(pyarrow.parquet.read_table(path).to_pydict())
    shop.collection("orders").update_one({"_id": 0}, {"$set": {"vis": "top"}})
    shop.collection("orders").update_one({"_id": 1}, {"$set": {"vis": "", "n": 10}})
    assert [each.sql(TOTALS).fetchone() for each in (ana, bo)] == [(100, 109), (200, 209)]
    shop.sql("LABEL orders BY NULL")
    assert files(shop, "*/*veiled*") == []
    assert ana.sql(TOTALS).fetchone() == (200, 209)


def test_the_keys_of_hidden_records_stay_out_of_duckdb(shop, monkeypatch):
    ana, given = user(shop, "SELECT ON orders"), []
    ana.sql(TOTALS)
    copy = Workspace._copy
    monkeypatch.setattr(
        Workspace, "_copy", lambda *a, **how: given.append(len(a[1])) or copy(*a, **how)
    )
    shop.collection("orders").update_one({"_id": 51}, {"$set": {"n": 7}})
    shop.collection("orders").delete_one({"_id": 50})
    assert ana.sql(TOTALS).fetchone() == (99, 99)
    assert sum(given) == 1


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_parquet('{}')",
        "FROM '{}'",
        "FROM parquet_metadata('{}')",
        "FROM read_blob('{}')",
        "FROM query('FROM read_parquet(''{}'')')",
    ],
)
def test_another_mirror_cannot_be_opened_even_past_the_parser(shop, monkeypatch, query):
    ana, others = user(shop, "SELECT ON orders"), files(shop)
    ana.sql(TOTALS)
    with pytest.raises(facetdb.AccessDenied):
        ana.sql(query.format(others[0]))
    monkeypatch.setattr(functions, "refuse_outside", lambda query: None)
    for path in (others[0], others[-1]):
        assert shop.sql(query.format(path)).fetchall()
        with pytest.raises(facetdb.Error, match=r"(?i)permission|not been granted"):
            ana.sql(query.format(path))


def test_what_another_user_queried_is_not_in_the_instance(shop, monkeypatch):
    shop.collection("small").insert_one({"n": "s3cr3t"})
    assert user(shop, "SELECT ON small").sql("SELECT n FROM small").fetchall() == [("s3cr3t",)]
    monkeypatch.setattr(functions, "refuse_outside", lambda query: None)
    ana = user(shop, "SELECT ON orders")
    assert ana.sql("SELECT count(*) FROM duckdb_tables()").fetchone() == (0,)


def test_a_common_table_expression_needs_no_grant(shop):
    assert user(shop).sql("WITH vault AS (SELECT 1 AS n) FROM vault").fetchall() == [(1,)]


def test_instances_are_closed_when_there_are_too_many(shop, monkeypatch):
    monkeypatch.setattr(instances, "MAX_KEPT", 3)
    made, connect = [], duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **o: made.append(connect(**o)) or made[-1])
    for number in range(4):
        assert user(shop, f"SELECT ON t{number}").sql("SELECT 1 + 1").fetchone() == (2,)
    with pytest.raises(duckdb.ConnectionException):
        made[0].execute("SELECT 1")


def test_a_label_spares_the_mirror_of_a_sight_that_it_leaves_alone(shop):
    ana, bo = user(shop, "SELECT ON orders"), user(shop, "SELECT ON orders", labels=["x"])
    ana.sql(TOTALS).fetchall()
    anas = files(shop, "*/*veiled*")
    bo.sql(TOTALS).fetchall()
    shop.sql("LABEL orders.card AS 'x'")
    assert anas
    assert files(shop, "*/*veiled*") == anas


def test_a_query_whose_mirror_is_relabelled_as_it_is_built_runs_again(shop, monkeypatch):
    ana, finish = user(shop, "SELECT ON orders"), parts._Writer.finish

    def relabel_first(writer):
        monkeypatch.setattr(parts._Writer, "finish", finish)
        shop.sql("LABEL orders BY NULL")
        return finish(writer)

    monkeypatch.setattr(parts._Writer, "finish", relabel_first)
    assert ana.sql(TOTALS).fetchone() == (200, 200)
