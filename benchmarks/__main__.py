import argparse
import compileall
import sys
from pathlib import Path

from benchmarks import chart, results
from benchmarks.harness import duration, print_table

AREAS = {
    "Records": ["records", "startup"],
    "SQL and tables": ["analytics", "tables", "tpch"],
    "Keys": ["keys", "keys_large"],
    "Documents": ["documents", "pipelines"],
    "CQL": ["cql"],
    "Graphs": ["graph"],
    "YCSB": ["ycsb"],
    "Writing while SQL scans": ["mixed"],
    "RDF and XML": ["rdf", "xml"],
    "The warehouse": ["warehouse", "mapreduce"],
    "Buckets": ["ring", "sync"],
    "Security": ["security"],
    "asyncio and pytest": ["python"],
    "On PostgreSQL": ["postgres"],
    "Ten times the size": ["tenfold"],
}
SUITES = {suite: area for area, suites in AREAS.items() for suite in suites}
ROOT = Path(__file__).parents[1]
CHART = ROOT / "docs" / "performance.svg"


def main():
    parser = argparse.ArgumentParser(prog="python3 dev.py bench")
    parser.add_argument("suites", nargs="*", metavar="NAME", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for every size")
    parser.add_argument("--folder", help="where to put the databases; it should be on a real disk")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the results to this JSON")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help=f"run nothing; draw {CHART.name} from this JSON"
    )
    options = parser.parse_args()
    if options.chart:
        CHART.write_text(chart.draw(SUITES, results.load(options.chart)), encoding="utf-8")
        return
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    compileall.compile_dir(ROOT / "src", quiet=1)  # As installing it does.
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
