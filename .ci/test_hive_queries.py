"""The answers in tests/hive/queries are those of a real Spark. RECORD=1 writes them anew."""

import os

import pytest

from tests.hive import recordings

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture(scope="module")
def session(spark):
    own = spark.newSession()
    for name, value in {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.leafNodeDefaultParallelism": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
    }.items():
        own.conf.set(name, value)
    for name, query in recordings.TABLES.items():
        own.sql(f"CREATE TEMPORARY VIEW {name} AS {query}")
    return own


@pytest.mark.parametrize("file", recordings.FILES, ids=lambda file: file.stem)
def test_the_recording_is_what_spark_says(session, file):
    answered = recordings.answered(file.read_text(), lambda query: session.sql(query).toArrow())
    if os.environ.get("RECORD"):
        file.write_text(answered)
    assert answered == file.read_text()
