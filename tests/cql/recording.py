"""Golden scripts: statements of our own, with the answers that Cassandra 5.0 gave.

A "> " line is input, a "#" line is a comment, and the rest is recorded. Each script runs in a new
keyspace named `golden`. Input takes these forms:

    > SELECT ...                               a simple statement
    > SELECT ... <- (1, UNSET)                 prepared, with Python values in a tuple or a dict
    > page=2: SELECT ...                       with a fetch size; `at=5:` gives a default timestamp
    > batch=logged: INSERT ... ;; UPDATE ...   a batch of the protocol
    > wait=2:                                  seconds pass

    python -m tests.cql.recording [SCRIPT ...]              show where FacetDB differs
    python -m tests.cql.recording --port N [SCRIPT ...]     ... or the server on that port
    python -m tests.cql.recording --rewrite [SCRIPT ...]    record from Cassandra
"""

import argparse
import re
import time
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from cassandra.query import UNSET_VALUE
from cassandra.util import Duration, OrderedMap, Time

import facetdb
from tests import rings
from tests.cql.answers import Client, Raw, Request

SCRIPTS = {path.stem: path for path in sorted(Path(__file__).with_name("scripts").glob("*.txt"))}
REPLICATION = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"

_OPTIONS = re.compile(r"(\w+=\w+(?: \w+=\w+)*):(.*)")
_NAMES = {each.__name__: each for each in (date, datetime, Decimal, Duration, Raw, Time, UUID)}
_NAMES |= {"Map": OrderedMap, "UNSET": UNSET_VALUE}


class Step(NamedTuple):
    script: str
    number: int
    """Of the input's line."""
    text: str
    recorded: list
    actual: list
    complaint: str | None

    @property
    def differs(self):
        return self.actual != self.recorded

    def __str__(self):
        lines = [f"{self.script}.txt:{self.number}", f"> {self.text}"]
        lines += [f"- {line}" for line in self.recorded] + [f"+ {line}" for line in self.actual]
        return "\n".join(lines + ([f"  ({self.complaint})"] if self.complaint else []))


def read(script):
    """The script's inputs, each as its line number, its text and its recorded answer."""
    inputs = []
    for number, line in enumerate(_lines(script), 1):
        if line.startswith("> "):
            inputs.append((number, line[2:], []))
        elif line and not line.startswith("#"):
            inputs[-1][2].append(line)
    return inputs


def replay(script, port, wait=time.sleep):
    with Client(port) as client, keyspace(client, "golden"):
        return [
            Step(script, number, text, recorded, answer(client, text, wait), client.complaint)
            for number, text, recorded in read(script)
        ]


def rewrite(script, steps):
    answers, lines = {step.number: step.actual for step in steps}, []
    for number, line in enumerate(_lines(script), 1):
        if not line or line.startswith(("#", "> ")):
            lines += [line, *answers.get(number, ())]
    SCRIPTS[script].write_text("\n".join(lines) + "\n", encoding="utf-8")


@contextmanager
def keyspace(client, name):
    client.run(f"DROP KEYSPACE IF EXISTS {name}")
    client.run(f"CREATE KEYSPACE {name} WITH {REPLICATION}")
    client.run(f"USE {name}")
    yield
    client.run(f"DROP KEYSPACE IF EXISTS {name}")


def answer(client, text, wait=time.sleep):
    """To one line of input."""
    client.complaint, options = None, {}
    if prefixed := _OPTIONS.fullmatch(text):
        pairs = (option.split("=") for option in prefixed[1].split())
        options = {name: int(value) if value.isdigit() else value for name, value in pairs}
        text = prefixed[2]
    if "wait" in options:
        wait(options["wait"])
        return []
    return client.answer([_request(part) for part in text.split(" ;; ")], **options)


def _request(text):
    statement, _, values = text.strip().partition(" <- ")
    return Request(statement, eval(values, dict(_NAMES)) if values else None)


def _lines(script):
    return SCRIPTS[script].read_text(encoding="utf-8").splitlines()


@contextmanager
def facetdb_port():
    with facetdb.open(":memory:") as db, db.serve(cql_port=0) as server:
        yield server.ports["cql"]


@contextmanager
def _server(options):
    if options.port:
        yield options.port
    elif options.rewrite:
        with rings.Ring() as ring:
            yield ring.port
    else:
        with facetdb_port() as port:
            yield port


def main():
    parser = argparse.ArgumentParser(description="Replay golden scripts, or record them.")
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help="by default, all of them")
    parser.add_argument("--port", type=int, help="of a server that is running on loopback")
    parser.add_argument("--rewrite", action="store_true", help="record the answers")
    options = parser.parse_args()
    with _server(options) as port:
        for script in [Path(name).stem for name in options.scripts] or SCRIPTS:
            steps = replay(script, port)
            if options.rewrite:
                rewrite(script, steps)
            different = [step for step in steps if step.differs]
            for step in [] if options.rewrite else different:
                print(step, end="\n\n")
            print(f"{script}: {len(steps) - len(different)} of {len(steps)} as recorded")


if __name__ == "__main__":
    main()
