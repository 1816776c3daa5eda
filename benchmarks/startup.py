"""Importing the package and opening a database, in a new interpreter each time."""

import statistics
import subprocess
import sys

from benchmarks.harness import faster

TIMED = """
import sys, time
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def seconds(code, path):
    command = [sys.executable, "-c", TIMED.format(code), path]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(11))


def run(folder, scale):
    ours = seconds("import facetdb; facetdb.open(sys.argv[1])", folder / "a.facet")
    peer = seconds("import duckdb; duckdb.connect(sys.argv[1])", folder / "a.duckdb")
    line = faster("import and open", {"FacetDB": ours, "DuckDB": peer}, "DuckDB")
    yield line._replace(target="under 100 ms", met=ours < 0.1)
