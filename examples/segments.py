"""Customer segments: from SQL, through MLlib's k-means on Spark, and back into a collection.

    python examples/segments.py [MASTER]

It needs the extra facetdb[spark], and Java.
"""

import random
import sys

from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions

import facetdb

HABITS = [(2, 15), (20, 20), (4, 400)]
"""How often a kind of customer orders, and for about how much."""


def open_shop(db):
    """Customers are rows, and their orders are documents."""
    draw = random.Random(1)
    db.sql("CREATE TABLE customers (id INT PRIMARY KEY, country TEXT)")
    db.sql("INSERT INTO customers SELECT range, ['DE', 'FR'][range % 2 + 1] FROM range(90)")
    orders = []
    for customer in range(90):
        often, much = HABITS[customer % len(HABITS)]
        for _ in range(often + draw.randrange(2)):
            orders.append({"customer": customer, "total": round(much * draw.uniform(0.8, 1.2), 2)})
    db.collection("orders").insert_many(orders)


def segment(db):
    db.sql("""
        CREATE VIEW habits AS
        SELECT c.id AS _id, ln(count(*)) AS frequency, ln(avg(o.total)) AS size
        FROM customers c JOIN orders o ON o.customer = c.id GROUP BY c.id
    """)
    assembler = VectorAssembler(inputCols=["frequency", "size"], outputCol="features")
    points = assembler.transform(db.spark_frame("habits")).cache()  # Each iteration reads it.
    model = KMeans(k=len(HABITS), seed=1, maxIter=10).fit(points)
    found = model.transform(points).select(
        "_id", "features", functions.col("prediction").alias("segment")
    )
    db.write_frame(found, "segments", replace=True)
    points.unpersist()


def report(db):
    rows = db.sql("""
        SELECT count(DISTINCT s._id), count(*) / count(DISTINCT s._id), avg(o.total)::int AS size
        FROM segments s JOIN orders o ON o.customer = s._id GROUP BY s.segment ORDER BY size
    """)
    for customers, orders, size in rows:
        print(f"{customers} customers with {orders} orders of about {size}")


if __name__ == "__main__":
    with facetdb.open(":memory:", spark=sys.argv[1] if sys.argv[1:] else "local[*]") as db:
        open_shop(db)
        segment(db)
        report(db)
