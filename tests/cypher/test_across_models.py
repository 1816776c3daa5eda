"""Cypher in SQL, and SQL in Cypher."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import facetdb


@pytest.fixture
def shop(db):
    db.sql("CREATE TABLE products (sku TEXT PRIMARY KEY, price DECIMAL(6,2))")
    db.sql("INSERT INTO products VALUES ('tea', 4.5), ('jam', 3.25)")
    db.collection("orders").insert_many(
        [{"by": "x", "skus": ["tea", "jam"]}, {"by": "y", "skus": ["tea"]}]
    )
    return db


BUILD = """
    CALL facetdb.sql('SELECT o."by", sku, price FROM orders o, unnest(skus) AS s(sku)
                      JOIN products USING (sku) WHERE price > ?', [$least]) YIELD row, sku
    MERGE (c:Customer {name: row.by}) MERGE (p:Product {sku: sku, price: row.price})
    CREATE (c)-[:BOUGHT]->(p)"""


def test_a_graph_is_built_from_tables_and_joined_to_them_in_one_transaction(shop):
    report = """
        SELECT g.name, sum(p.price), min(g.node.sku)
        FROM cypher('MATCH (c)-->(p) WHERE c.name IN $names
                     RETURN c.name AS name, p.sku AS sku, p AS node',
                    {'names': ['x', ?]}) AS g
        JOIN products p USING (sku) GROUP BY ALL ORDER BY 1"""
    with shop.transaction() as tx:
        tx.sql("UPDATE products SET price = 5 WHERE sku = 'tea'")
        assert tx.cypher(BUILD, {"least": 1}).counters["relationships_created"] == 3
        assert tx.sql(report, ["y"]).fetchall() == [("x", Decimal("8.25"), "jam"), ("y", 5, "tea")]
    assert shop.graph.find_node("Product", sku="tea").properties["price"] == Decimal(5)


def test_each_call_has_its_own_rows_and_columns(db):
    both = "SELECT * FROM cypher($q, $one) a, cypher($q, $two) b, cypher('RETURN null AS none')"
    given = {"q": "RETURN $n AS n", "one": {"n": 1}, "two": {"n": "2"}}
    assert db.sql(both, given).fetchall() == [(1, "2", None)]
    assert db.sql(
        "SELECT count(name) FROM cypher('MATCH (n) RETURN n.name AS name')"
    ).fetchone() == (0,)
    assert db.sql("EXPLAIN FROM cypher('RETURN 1')").fetchall() == [("cypher", "cypher", "1 row")]


def test_what_cypher_read_for_sql_is_guarded(people):
    def race():
        with people.transaction() as tx:
            tx.sql("CREATE TABLE t AS FROM cypher('MATCH (n:Person) RETURN count(n) AS n')")
            with ThreadPoolExecutor(1) as elsewhere:
                elsewhere.submit(people.graph.add_node, "Person").result()

    with pytest.raises(facetdb.Conflict):
        race()


def test_a_result_is_also_a_data_frame(people):
    frame = people.cypher("MATCH (n:Person) RETURN n.name AS name, n.age AS age").df()
    assert (list(frame.name), str(frame.age.dtype)) == (list("abcd"), "Int64")


def test_neither_language_writes_through_the_other(shop):
    with pytest.raises(facetdb.QueryError, match="only reads"):
        shop.sql("FROM cypher('CREATE (n) RETURN n')")
    with pytest.raises(facetdb.QueryError, match="cannot write"):
        shop.cypher("CALL facetdb.sql('DELETE FROM products')")


@pytest.mark.parametrize(
    "query",
    [
        "FROM '{}'",
        'FROM "{}"',
        "FROM read_csv('{}')",
        "SELECT (SELECT content FROM read_text('{}'))",
        "FROM range(1), LATERAL read_text('{}')",
        "FROM query('FROM read_text(''{}'')')",
        "SUMMARIZE '{}'",
        "SELECT * FROM (PIVOT '{}' ON secret)",
    ],
)
def test_sql_in_cypher_reads_no_file(db, tmp_path, query):
    (tmp_path / "own.csv").write_text("secret\nhidden\n")
    with pytest.raises(facetdb.Error) as caught:
        db.cypher("CALL facetdb.sql($query)", {"query": query.format(tmp_path / "own.csv")})
    assert "hidden" not in str(caught.value)


def test_sql_in_cypher_reads_the_mirror(db):
    db.collection("many").insert_many({"n": n} for n in range(30_000))
    assert db.sql("EXPLAIN FROM many").fetchone()[1] == "mirror"
    query = "CALL facetdb.sql('SELECT max(n) AS n FROM many, range(2), unnest([1])') YIELD n"
    assert db.cypher(query).fetchall() == [(29_999,)]


def test_a_map_from_sql_has_text_for_keys(db):
    query = "CALL facetdb.sql('SELECT MAP {1: [2]} AS m') YIELD m RETURN m"
    assert db.cypher(query).fetchall() == [({"1": [2]},)]
