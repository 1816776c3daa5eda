"""What a server holds, read from Linux's /proc and from its files, and whether that levels off."""

import os
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Sample(NamedTuple):
    """Sizes are in MB. Memory, descriptors and threads include those of the server's children."""

    second: float
    life: int
    steps: int
    sockets: int
    memory: float
    descriptors: int
    threads: int
    file: float
    wal: float
    cache: float


LEEWAY = {
    "memory": (median, 0.04, 4),
    "descriptors": (median, 0.04, 10),
    "threads": (median, 0, 10),
    "file": (max, 0.04, 0.5),
    "cache": (min, 0, 0.5),
}
"""What stands for a stretch of samples, and by what share and what amount more it may rise."""
MAX_WAL = 450
"""It rises and falls: 256 MB that nobody needs, a minute of writes, and a quarter more."""


def growth(samples):
    """What still rises from the second third of one life to the last. The first is for warming."""
    third = len(samples) // 3
    for name, (typical, share, amount) in LEEWAY.items():
        values = [getattr(sample, name) for sample in samples]
        before, after = typical(values[third:-third]), typical(values[-third:])
        if after > before * (1 + share) + amount:
            yield f"{name} does not level off: it went from {before:.1f} to {after:.1f}"
    if (peak := max(sample.wal for sample in samples)) > MAX_WAL:
        yield f"wal does not start over: it reached {peak:.1f}"


def family(pid):
    """A living process and all its descendants."""
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += listing.read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def of_processes(pid):
    """The server's sockets, and its family's memory, descriptors and threads."""
    sockets = memory = descriptors = threads = 0
    for each in family(pid):
        with suppress(OSError, IndexError):  # It has just ended.
            rollup = Path(f"/proc/{each}/smaps_rollup").read_text()
            memory += int(rollup.split("Pss_Anon:")[1].split()[0]) / 1024
            descriptors += len(os.listdir(f"/proc/{each}/fd"))
            threads += len(os.listdir(f"/proc/{each}/task"))
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            sockets += os.readlink(path).startswith("socket:")
    return sockets, memory, descriptors, threads


def megabytes(path):
    """Of a file, or of all in a folder."""
    size = 0
    for each in [path, *(Path(top, name) for top, _, names in os.walk(path) for name in names)]:
        with suppress(OSError):
            size += os.stat(each).st_size
    return size / 2**20


HEADING = " ".join(f"{name:>11}" for name in Sample._fields)


def line(sample):
    return " ".join(f"{value:11.1f}" if type(value) is float else f"{value:11}" for value in sample)
