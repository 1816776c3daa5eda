"""FacetDB's own SQL means the same over a Hive table's files as over a table."""

import pytest


@pytest.mark.parametrize(
    "query",
    [
        "SELECT m / 3, avg(i) OVER (), i::numeric FROM {0}",
        "SELECT main.{0}.m / 3, b.i FROM main.{0}, {0} b(x)",
        "WITH {0} AS (SELECT m / 3 AS q FROM {0}) SELECT q / 7 FROM {0}",
    ],
)
def test_decimals_stay_exact(db, tmp_path, query):
    columns = "(m DECIMAL(4,1), i INT)"
    db.sql(f"CREATE TABLE files {columns} LOCATION '{tmp_path / 'files'}'", dialect="hive")
    db.sql(f"CREATE TABLE plain {columns}")
    for table in ("files", "plain"):
        db.sql(f"INSERT INTO {table} VALUES (1, 2)")
    files, plain = (db.sql(query.format(table)).fetchall() for table in ("files", "plain"))
    assert repr(files) == repr(plain)
    assert "Decimal" in repr(files)
