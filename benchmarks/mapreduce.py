"""Word count over 2 GB of text, against PySpark on two cores.

Each contender runs in a process of its own, whose whole tree is watched for its memory. Spark's
time leaves out the start of its session, and ours includes the start of the workers.
"""

import hashlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from itertools import cycle
from operator import add

from benchmarks.harness import Line, agree, faster

TEXT_BYTES, MOST_BYTES = 2_000_000_000, 1_500_000_000
VOCABULARY, WORDS_IN_A_LINE, CORES = 100_000, 12, 2
PARAGRAPHS = 100
"""Of about 1.5 MB, which then repeat. No contender gains by that, and drawing words is slow."""


def generate(path, size):
    """Words by Zipf's law, in which the commoner are the shorter."""
    import numpy as np

    draw = np.random.default_rng(1)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    lengths = (2 + np.log10(np.arange(1, VOCABULARY + 1)) * 1.5).astype(int)
    words = np.array(["".join(draw.choice(letters, length)) for length in lengths], object)
    shares = 1 / np.arange(1, VOCABULARY + 1)

    def paragraph():
        lines = draw.choice(words, (20_000, WORDS_IN_A_LINE), p=shares / shares.sum())
        return "".join(" ".join(line) + "\n" for line in lines.tolist())

    with path.open("w") as file:
        for text in cycle(paragraph() for _ in range(PARAGRAPHS)):
            if file.tell() >= size:
                break
            file.write(text)


def words_of(line):
    for word in line.split():
        yield word, 1


def total(word, counts):
    yield sum(counts)


def with_facetdb(path, combiner):
    import facetdb

    with facetdb.open(":memory:") as db:
        start = time.perf_counter()
        counts = db.mapreduce([path], words_of, total, combiner, workers=CORES).fetchall()
        return time.perf_counter() - start, counts


def with_spark(path):
    import os

    from pyspark import SparkConf, SparkContext

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.log.level": "ERROR", "spark.driver.bindAddress": "127.0.0.1"}
    with SparkContext(
        f"local[{CORES}]", "words", conf=SparkConf().setAll(settings.items())
    ) as spark:
        spark.parallelize(range(CORES), CORES).map(str).collect()  # Starts its Python workers.
        start = time.perf_counter()
        words = spark.textFile(path).flatMap(lambda line: line.split())
        counts = words.map(lambda word: (word, 1)).reduceByKey(add).collect()
        return time.perf_counter() - start, counts


CONTENDERS = {
    "with a combiner": lambda path: with_facetdb(path, total),
    "without one": lambda path: with_facetdb(path, None),
    "PySpark": with_spark,
}


def resident_bytes(root):
    """Of a process and all that descend from it."""
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    children, sizes = defaultdict(list), {}
    for pid, parent, kilobytes in (map(int, line.split()) for line in listed.splitlines()):
        children[parent].append(pid)
        sizes[pid] = kilobytes * 1024
    family = [root]
    for pid in family:
        family += children[pid]
    return sum(sizes.get(pid, 0) for pid in family)


def measure(name, path):
    """The seconds, a digest of the answer, and the peak of memory."""
    command, peak = [sys.executable, "-m", __name__, name, path], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.25)
        if process.returncode:
            raise SystemExit(f"word count failed: {name}")
        return *json.loads(process.stdout.read().splitlines()[-1]), peak


def run(folder, scale):
    generate(path := folder / "words.txt", TEXT_BYTES * scale)
    found = {name: measure(name, path) for name in CONTENDERS}
    agree({name: digest for name, (_, digest, _) in found.items()})
    theirs, _, their_peak = found.pop("PySpark")
    for name, (seconds, _, peak) in found.items():
        work = f"Word count of {path.stat().st_size / 1e6:,.0f} MB, {name}"
        target = 1 if name == "with a combiner" else None
        yield faster(work, {"FacetDB": seconds, "PySpark": theirs}, "PySpark", target)
        ours, peer = f"{peak / 1e6:,.0f} MB", f"PySpark {their_peak / 1e6:,.0f} MB"
        yield Line("  peak memory of all processes", ours, peer, "", "1.5 GB", peak < MOST_BYTES)


if __name__ == "__main__":
    seconds, counts = CONTENDERS[sys.argv[1]](sys.argv[2])
    print(json.dumps([seconds, hashlib.sha256(repr(sorted(counts)).encode()).hexdigest()]))
