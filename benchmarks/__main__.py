import argparse
import sys
from pathlib import Path

from benchmarks import results
from benchmarks.harness import duration, print_table

SUITES = ["records", "analytics", "startup", "python", "postgres"]
SUITES += ["keys", "keys_large", "documents", "graph", "cql", "tables", "tpch", "security"]
SUITES += ["ycsb", "mixed", "warehouse", "mapreduce", "sync", "ring", "xml", "rdf", "tenfold"]


def main():
    parser = argparse.ArgumentParser(prog="python3 dev.py bench")
    parser.add_argument("suites", nargs="*", metavar="NAME", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for every size")
    parser.add_argument("--folder", help="where to put the databases; it should be on a real disk")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the results to this JSON")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    print(results.MACHINE, flush=True)
    failed = []
    for name in options.suites or SUITES:
        result = results.measure(name, options.scale, options.folder)
        print_table(name, result.lines)
        print(f"\n{name} took {duration(result.seconds)}", flush=True)
        if result.failure:
            failed.append(name)
            print(f"{name} failed: {result.failure}", file=sys.stderr)
        if options.save:
            results.save(options.save, name, result)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
