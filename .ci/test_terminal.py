"""`facetdb shell` on a terminal. Each step waits for what the screen must come to show."""

import os
import re
import stat
import sys

import pexpect
import pyte
import pytest

import facetdb

STORED = "\x1b]0;x\x07\x9b\u202e"


class Terminal:
    def __init__(self, home, *arguments, **variables):
        self.screen = pyte.Screen(100, 50)
        self.screen.write_process_input = lambda reply: self.child.send(reply)
        self.stream, self.received = pyte.Stream(self.screen), ""
        settings = {"XDG_STATE_HOME": str(home), "TERM": "xterm", "PYTHONUTF8": "1", "PAGER": "cat"}
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", "facetdb", "shell", *map(str, arguments)],
            env=os.environ | settings | {"COLUMNS": "100", "LINES": "50"} | variables,
            dimensions=(50, 100),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None

    def expect(self, pattern):
        while not re.search(pattern, shown := self.shown(), re.DOTALL):
            try:
                data = self.child.read_nonblocking(1 << 16, timeout=120)
            except (pexpect.EOF, pexpect.TIMEOUT):
                pytest.fail(f"{pattern!r} never appeared:\n{shown}")
            self.received += data
            self.stream.feed(data)

    def shown(self):
        lines, columns = range(self.screen.lines), range(self.screen.columns)
        rows = ("".join(self.screen.buffer[y][x].data for x in columns).rstrip() for y in lines)
        return "\n".join(rows).rstrip()

    def type(self, keys, pattern):
        self.child.send(keys)
        self.expect(pattern)

    def enter(self, text, pattern):
        """On a cleared screen, and until the next prompt."""
        self.type("\x0c", r"\A[^\n]*>\Z")
        self.type(f"{text}\r", rf"{pattern}.*\nshop[^\n]*>\Z")

    def leave(self):
        self.child.sendeof()
        self.child.expect(pexpect.EOF, timeout=120)
        return self.child.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments, **variables):
        started.append(Terminal(tmp_path, tmp_path / "shop.facet", *arguments, **variables))
        return started[-1]

    yield start
    for each in started:
        each.child.close(force=True)


def test_a_sitting(start, tmp_path):
    with facetdb.open(tmp_path / "shop.facet") as db:
        db.collection("orders").insert_one({"customer": STORED, "my total": 1, f"cu{STORED}": 1})
        db.collection(f"or{STORED[-1]}").insert_one({})
        db.keys.set("odd", STORED)
        db.cypher("CREATE (:Person {name: $name})", {"name": STORED})
        terminal = start(PAGER="sed s/^/paged:/")
        terminal.expect(r"shop>\Z")

        for keys, completed in [
            ("SELECT * FROM or\t", "FROM orders\n.*SQL: end it with ;"),
            ("SELECT * FROM orders WHERE my\t", '"my total"'),
            ("db.or\t", r"db\.orders"),
            ("db.orders.find({cu\t", r"\{customer"),
            ("MATCH (p:Pe\t", r"\(p:Person.*Cypher"),
            ("MATCH (p:Person) RETURN p.n\t", r"p\.name"),
            ("hgeta\t", "hgetall.*Redis: Enter runs it"),
        ]:
            terminal.type(keys, completed)
            terminal.type("\x03", r"\nshop>\Z")

        terminal.enter("BEGIN", r"BEGIN \([\d.]+ m?s\)")
        terminal.enter("INCR n", r"\(integer\) 1")
        endless = "SELECT max(hash(a)) FROM range(1000000000000000) r(a);"
        terminal.type(f"SELECT 40\r+ 2; {endless}\r", r"\.\.\. \+ 2.*\n *42\n1 row")
        terminal.type("\x03", r"cancelled\nThe transaction is still open.\nshop \(transaction\)>\Z")
        terminal.enter("COMMIT", r"COMMIT \(")
        assert db.keys.get("n") == b"1"

        terminal.enter("BEGIN; INCR n", r"\(integer\) 2")
        db.keys.set("n", 7)
        terminal.enter("COMMIT", "conflict: another commit changed.*rolled back")

    terminal.enter("UNWIND range(1, 60) AS n RETURN n;", r"paged:60\n60 rows")
    reads = "SELECT * FROM orders; MATCH (p) RETURN p; db.orders.find(); GET odd"
    for format in ["table", "expanded", "csv", "jsonl"]:
        terminal.enter(rf"\format {format}", "")
        terminal.enter(reads, "1 document.*ms")
    terminal.enter(r"\d", "rows")
    terminal.enter("SELECT customer::int FROM orders;", r"Error.*\\x1b")
    assert not any(each in terminal.received for each in ["\x1b]0;x", "\x9b", "\u202e"])

    terminal.enter("CREATE USER ana PASSWORD 'open sesame';", "CREATE ROLE")
    terminal.enter(" SET unsaid 1", "OK")
    terminal.enter("BEGIN", "BEGIN")
    assert terminal.leave() == 0
    assert "rolled back" in terminal.child.before
    history = tmp_path / "facetdb" / "history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert "INCR n" in history.read_text()
    assert not re.search("sesame|unsaid", history.read_text())


def test_a_new_encrypted_database_leaves_no_history(start, tmp_path):
    terminal = start(FACETDB_KEY="hex:" + "ab" * 32)
    terminal.expect(r"\[y/N\]")
    terminal.type("y\r", r"no history is kept.*shop>\Z")
    terminal.enter("SET private 1", "OK")
    terminal.type("\x1b[A", r"\nshop> SET private 1")
    terminal.type("\x03", r"\nshop>\Z")
    assert terminal.leave() == 0
    assert not any(
        b"private" in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()
    )
