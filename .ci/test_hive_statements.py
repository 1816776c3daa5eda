"""One script of HiveQL gives the same rows on Spark with Hive, here, and with engine="spark"."""

import os

import pytest

import facetdb
from tests.hive import statements

pytestmark = pytest.mark.xdist_group("spark")


def test_spark_gives_the_recorded_answers(spark, tmp_path):
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        actual = statements.transcript(
            lambda text: spark.sql(text).collect(), tmp_path, (PySparkException, Py4JJavaError)
        )
    finally:
        spark.sql("USE default")
    if os.environ.get("REWRITE"):
        statements.SCRIPT.write_text(actual, encoding="utf-8")
    assert actual == statements.recorded()


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_facetdb_gives_the_recorded_answers(spark, tmp_path, engine):
    with facetdb.open(tmp_path / "test.facet", spark=spark) as db:
        assert statements.of_facetdb(db, tmp_path / "files", engine) == statements.recorded()
        assert db.check() == []
