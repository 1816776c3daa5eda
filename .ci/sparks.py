"""The one Spark session of a run: two executors in processes of their own, on loopback.

It has Hive's support, so that it can also say what a HiveQL statement should do. SPARK_MASTER
names another master; local[1] is the quickest to start.
"""

import os
import sys
from contextlib import contextmanager

MASTER = os.environ.get("SPARK_MASTER", "local-cluster[2,1,1024]")

_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC"
_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.executor.extraJavaOptions": _JAVA_OPTIONS,
    "spark.locality.wait": "0",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.createHiveTableByDefault": "true",
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
}


@contextmanager
def started(folder):
    """Its tables and its scratch files are in `folder`."""
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    own = {
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.local.dir": str(folder / "local"),
        "spark.hadoop.hive.exec.scratchdir": str(folder / "scratch"),
        "spark.driver.extraJavaOptions": f"{_JAVA_OPTIONS} -Dderby.system.home={folder}",
    }
    builder = SparkSession.builder.master(MASTER).config(map=_SETTINGS | own)
    session = builder.enableHiveSupport().getOrCreate()
    try:
        yield session
    finally:
        session.stop()
