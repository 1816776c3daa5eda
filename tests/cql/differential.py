"""Gives the same random statements to two servers, and shrinks whatever they disagree about.

    python -m tests.cql.differential CASSANDRA_PORT FIRST_SEED LAST_SEED [--port N]

Without `--port`, the other server is FacetDB. With Cassandra's own port it shows that the
generator's statements have one answer.
"""

import argparse
import os
import re
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from tests.cql import generator
from tests.cql.answers import Client
from tests.cql.recording import answer, facetdb_port, keyspace

MAX_TRIALS = 150
_READ = re.compile(r"(page=\d+: )?SELECT")
# Cassandra 5.0 fails on a few valid reads, such as a GROUP BY that stops inside a deleted range.
_FAULTS = {"error ServerError", "error ReadFailure", "error ProtocolError"}


class Mismatch(NamedTuple):
    schema: list
    writes: list
    statement: str
    expected: list
    actual: list
    complaints: list

    def __str__(self):
        lines = [f"> {text}" for text in (*self.schema, *self.writes, self.statement)]
        lines += [f"- {line}" for line in self.expected] + [f"+ {line}" for line in self.actual]
        return "\n".join(lines + [f"  ({each})" for each in self.complaints if each])


class Pair:
    """Clients of Cassandra and of the server under test, each with a keyspace of its own."""

    def __init__(self, reference, subject, name):
        self.clients, self.name = (reference, subject), name
        self.compared = self.refused = self.with_rows = self.unanswered = 0

    def mismatches(self, case):
        """Those of the reads, up to and with the first write that is answered differently."""
        found, writes = [], []
        with self._tables(case.schema):
            for text in case.statements:
                mismatch = self._compare(case.schema, writes, text)
                found += [mismatch] if mismatch else []
                if not _READ.match(text):
                    if mismatch:
                        break
                    writes = [*writes, text]
        return found

    def shrunk(self, mismatch):
        """The same statement's mismatch, after as few of the writes as will show it."""
        size, trials = len(mismatch.writes), 0
        with self._tables(mismatch.schema):
            while size:
                for start in reversed(range(0, len(mismatch.writes), size)):
                    if (trials := trials + 1) > MAX_TRIALS:
                        return mismatch
                    fewer = mismatch.writes[:start] + mismatch.writes[start + size :]
                    mismatch = self._retry(mismatch, fewer) or mismatch
                size //= 2
        return mismatch

    def _retry(self, mismatch, writes):
        for text in ("TRUNCATE t", *writes):
            self._answers(text)
        return self._compare(mismatch.schema, writes, mismatch.statement)

    @contextmanager
    def _tables(self, schema):
        reference, subject = self.clients
        with keyspace(reference, f"{self.name}_a"), keyspace(subject, f"{self.name}_b"):
            for text in schema:
                expected, actual = (lines[0].split(self.name)[0] for lines in self._answers(text))
                assert actual == expected, (schema, text, reference.complaint, subject.complaint)
            yield

    def _answers(self, text):
        """Where a page ends is up to the server, so only the rows of all pages are compared."""
        return [
            [line for line in answer(client, text) if line != "next page"]
            for client in self.clients
        ]

    def _compare(self, schema, writes, text):
        expected, actual = self._answers(text)
        if expected[-1] in _FAULTS and _READ.match(text):
            self.unanswered += 1
            return None
        self.compared += 1
        self.refused += expected[-1].startswith("error")
        self.with_rows += expected[-1].startswith("  ")
        if expected == actual or (expected[-1].startswith("error") and expected[-1] == actual[-1]):
            return None  # An error may come at preparation or at execution.
        complaints = [client.complaint for client in self.clients]
        return Mismatch(schema, writes, text, expected, actual, complaints)


@contextmanager
def pair(reference_port, subject_port, name="golden_random"):
    with Client(reference_port) as reference, Client(subject_port) as subject:
        yield Pair(reference, subject, name)


def main():
    parser = argparse.ArgumentParser(description="Compare a server with Cassandra.")
    for name in ("cassandra_port", "first_seed", "last_seed"):
        parser.add_argument(name, type=int)
    parser.add_argument("--port", type=int, help="of a server that is running on loopback")
    options = parser.parse_args()
    subject = nullcontext(options.port) if options.port else facetdb_port()
    with subject as port, pair(options.cassandra_port, port, f"golden_{os.getpid()}") as servers:
        for seed in range(options.first_seed, options.last_seed + 1):
            if found := servers.mismatches(generator.case(seed)):
                print(f"# seed {seed}: the first of {len(found)}\n{servers.shrunk(found[0])}\n")
        print(f"{servers.compared} compared, {servers.refused} of them refusals")


if __name__ == "__main__":
    main()
