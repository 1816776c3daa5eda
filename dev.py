"""Set up a private environment in .venv, and run the demo, the tests or the benchmarks in it.

python3 dev.py demo [DB]
python3 dev.py test [pytest options]
python3 dev.py prove [pytest options]
python3 dev.py soak [--minutes N] [pytest options]
python3 dev.py outside [pytest options]
python3 dev.py lint
python3 dev.py bench [NAME...]
python3 dev.py fuzz [NAME...] [--seconds N] [--stretch]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
TOOLS = VENV / ("Scripts" if os.name == "nt" else "bin")

PYTEST = "pytest --numprocesses auto --maxprocesses 8"
PROOFS = f"{PYTEST} --long --no-skips tests/proof tests/core/test_against_a_dict.py"
PROOFS += " tests/security/test_noninterference.py"
MODELS = "tests/buckets tests/warehouse"
OUTSIDE = f"{PYTEST} --dist loadgroup --override-ini testpaths=.ci"
LONG = "pytest --long --override-ini testpaths=.ci"
SERVED = f"{LONG} .ci/test_served_histories.py .ci/test_ring_failures.py"
SOAK = f"{LONG} -s .ci/test_soak.py::test_a_long_soak_loses_nothing_and_levels_off -k sqlite"

# For each task, the extras that it needs and its commands, which take the further arguments.
TASKS = {
    "demo": ("", ["facetdb demo"]),
    "test": ("test", [PYTEST]),
    "prove": ("test", [f"{PROOFS} {MODELS}", f"{PROOFS} tests/postgres --engine postgres", SERVED]),
    "soak": ("test", [SOAK]),
    "outside": ("test,lint,clients,bench", [OUTSIDE]),
    "lint": ("test,lint", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "bench": ("bench", ["python -m benchmarks"]),
    "fuzz": ("fuzz", ["python -m fuzz"]),
}


def install(task, extras):
    """Install what a task needs, unless that was done for this very pyproject.toml."""
    done, project = VENV / f"installed-{task}", (ROOT / "pyproject.toml").read_bytes()
    if done.exists() and done.read_bytes() == project:
        return
    print(f"Installing FacetDB and its dependencies in {VENV} ...", file=sys.stderr)
    if not (TOOLS / "pip").with_suffix(".exe" if os.name == "nt" else "").exists():
        venv.create(VENV, with_pip=True)
    target = f"{ROOT}[{extras}]" if extras else ROOT
    run([TOOLS / "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target])
    done.write_bytes(project)


def run(command, folder=None):
    status = subprocess.call(command, cwd=folder)
    if status:
        sys.exit(status)


def main(task="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("FacetDB needs Python 3.11 or newer.")
    if task not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[task]
    install(task, extras)
    for command in commands:
        tool, *options = command.split()
        run([TOOLS / tool, *options, *arguments], None if task == "demo" else ROOT)


if __name__ == "__main__":
    main(*sys.argv[1:])
