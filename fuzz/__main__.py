"""Run targets, each in a process of its own under a cap on memory, and list what they find."""

import argparse
import faulthandler
import importlib.util
import random
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

from fuzz import guided, stretching
from fuzz.table import SOURCE, Findings, targets

MAX_MEMORY = 2 << 30

_FOUND = "*.input", "crash-*", "timeout-*", "oom-*"


def main() -> int:
    parser = argparse.ArgumentParser("python3 dev.py fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(targets()))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--stretch", action="store_true", help="long and deep input; no atheris")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for the results")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - targets().keys():
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(targets())}")
    if not (options.stretch or importlib.util.find_spec("atheris")):
        parser.error("atheris is installed only on x86-64 Linux; --stretch runs without it")
    if options.child:
        return _work(*options.names, options)
    return max(_supervise(name, options) for name in options.names or targets())


def _supervise(name: str, options: argparse.Namespace) -> bool:
    """Whether anything was found. The corpus is kept for the next run, and old findings are not."""
    (folder := options.folder / name).mkdir(parents=True, exist_ok=True)
    for old in [path for each in (*_FOUND, "*.txt") for path in folder.glob(each)]:
        old.unlink()
    command = [sys.executable, "-m", "fuzz", name, "--child", *["--stretch"] * options.stretch]
    command += f"--seconds={options.seconds}", f"--folder={options.folder}"
    began = _seconds_of_children()
    with open(folder / "log", "wb") as log:
        status = subprocess.call(command, stdout=log, stderr=log)
    inputs = re.findall(rb"executed_units: *(.+)", (folder / "log").read_bytes()) or [b"?"]
    print(f"{name:20} {inputs[-1].decode():>12} inputs {_seconds_of_children() - began:6.0f} s")
    found = [path for each in _FOUND for path in sorted(folder.glob(each))]
    found += [folder / "log"] * bool(status)
    print(*(f"    {path}\n" for path in found), sep="", end="", flush=True)
    return bool(found)


def _work(name: str, options: argparse.Namespace) -> int:
    target, folder = targets()[name], (options.folder / name).resolve()
    for path in target.files():
        if path.suffix == ".py":
            parts = path.relative_to(SOURCE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
    for seed in target.seeds:
        target.run(seed)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    if not options.stretch:
        guided.run(target, folder, [f"-max_total_time={options.seconds}"])
    faulthandler.register(signal.SIGXCPU, chain=True)  # The log then shows where it hung.
    resource.setrlimit(resource.RLIMIT_CPU, (options.seconds + 120, options.seconds + 121))
    shapes = list({shape for seed in target.seeds for shape in stretching.shapes(seed)})
    random.shuffle(shapes)
    done = stretching.run(target, Findings(folder), shapes, options.seconds)
    print(f"executed_units: {done} of {len(shapes)}")
    return 0


def _seconds_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    sys.exit(main())
