import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import print_table

SUITES = ["records", "analytics", "scale", "startup", "python", "postgres"]
SUITES += ["keys", "keys_scale", "documents", "graph", "cql", "tables", "tpch", "security"]
SUITES += ["warehouse", "mapreduce", "sync", "ring", "xml", "rdf"]


def main():
    parser = argparse.ArgumentParser(prog="python3 dev.py bench")
    parser.add_argument("suites", nargs="*", metavar="NAME", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for every size")
    parser.add_argument("--folder", help="where to put the databases; it should be on a real disk")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for name in options.suites or SUITES:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            suite = import_module(f"benchmarks.{name}")
            print_table(name, list(suite.run(Path(folder), options.scale)))


if __name__ == "__main__":
    main()
