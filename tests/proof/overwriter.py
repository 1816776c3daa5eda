"""Kill a process at each step of INSERT OVERWRITE, and verify the table after each kill.

    python -m tests.proof.overwriter TARGET FOLDER STRIDE [BUG]

A step is a call that changes a file, or a commit. Every STRIDEth is tried, until none is left.
"""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import facetdb
from facetdb.core.transaction import Transaction
from facetdb.models.warehouse import folders
from facetdb.models.warehouse.formats.lines import Writer
from tests.warehouse import making

STEPS = [(os, name) for name in ("fsync", "replace", "unlink", "mkdir")]
STEPS += [(Writer, "write"), (Transaction, "commit")]
PARTITIONS = "ab"


def victim(target, version, fatal, bug):
    taken = itertools.count()

    def fatally(step):
        def run(*arguments, **options):
            if next(taken) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return step(*arguments, **options)

        return run

    with facetdb.open(target) as db:
        for owner, name in STEPS:
            setattr(owner, name, fatally(getattr(owner, name)))
        if bug:
            db.sql("TRUNCATE TABLE t", dialect="hive")
        values = ", ".join(f"({version}, '{each}')" for each in PARTITIONS)
        db.sql(f"INSERT OVERWRITE TABLE t PARTITION (p) VALUES {values}", dialect="hive")


def versions(db):
    """Without DuckDB, whose threads would not outlast a fork."""

    def read(txn):
        return [row["n"] for some in making.table(txn, "t").live(txn) for row in some]

    return sorted(db._runner.read(read))


def run(target, version, fatal, bug=None):
    """Says whether it was killed."""
    if (child := os.fork()) == 0:
        try:
            victim(target, version, fatal, bug)
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL), "the writer failed by itself"
    return bool(status)


def main(target, folder, stride, bug=None):
    with facetdb.open(target) as db:
        making.settle(db, Path(folder))
        db.sql("CREATE TABLE t (n INT) PARTITIONED BY (p STRING)", dialect="hive")
        folder = making.settle(db, Path(folder)) / "main.db" / "t"
        db.sql("INSERT INTO t VALUES (0, 'a'), (0, 'b')", dialect="hive")
    old, outcomes = 0, set()
    for version, fatal in enumerate(itertools.count(0, int(stride)), start=1):
        theirs = folder / "p=a" / "theirs"  # Which must go in the same moment.
        theirs.write_text(f"{old}\n")
        is_killed = run(target, version, fatal, bug)
        with facetdb.open(target) as db:
            found = versions(db)
            assert found in ([old] * 3, [version] * 2), f"neither old nor new at {fatal}: {found}"
            db.reclaim()
            assert versions(db) == found
            assert making.in_view(folder) == list(map(str, found)), "the folder disagrees"
            assert db.check() == []
        outcomes.add((is_killed, (old := found[0]) == version))
        if not is_killed:
            break
    assert outcomes == {(True, False), (True, True), (False, True)}
    with facetdb.open(target, clock=lambda: time.time() + folders.ABANDONED_MS / 1000) as db:
        db.sql("INSERT INTO t VALUES (0, 'a')")
    assert making.files(folder, ".*") == [], "something was left for good"


if __name__ == "__main__":
    main(*sys.argv[1:])
