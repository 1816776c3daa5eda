"""Logs of sshd and of a web server, for two analysts of whom one may not see addresses.

    python examples/security_logs.py [FILE...]

A file may have sshd's lines, lines in Apache's common or combined format, or both. Without any, it
uses a few lines of its own. Both analysts run the same queries, and the policy does the rest.
"""

import re
import sys
from pathlib import Path

import facetdb

# The client chooses the account's name, so only the last "from" is sshd's own.
LOGIN = re.compile(
    r"sshd[\w-]*\[\d+\]: (?:message repeated \d+ times: \[ )?(?P<outcome>Failed|Accepted) "
    r"(?P<method>\S+) for (?:invalid user )?(?P<account>.*) from (?P<address>\S+) port \d+"
)
REQUEST = re.compile(
    r'(?P<address>\S+) \S+ \S+ \[[^]]*\] "(?P<request>(?:[^"\\]|\\.)*)" '
    r"(?P<status>\d{3}) (?P<size>\d+|-)"
)
SAMPLE = """\
Mar 27 08:00:01 web sshd[10]: Failed password for root from 203.0.113.9 port 4001 ssh2
Mar 27 08:00:04 web sshd[10]: Failed password for invalid user admin from 203.0.113.9 port 4002 ssh2
Mar 27 08:01:00 web sshd[11]: Failed password for deploy from 198.51.100.7 port 4003 ssh2
Mar 27 08:01:09 web sshd[11]: Accepted password for deploy from 198.51.100.7 port 4003 ssh2
Mar 27 09:00:00 web sshd[12]: Accepted publickey for ops from 192.0.2.4 port 4004 ssh2
203.0.113.9 - - [27/Mar/2026:08:02:00 +0000] "GET /admin HTTP/1.1" 404 209
192.0.2.4 - - [27/Mar/2026:09:01:00 +0000] "GET / HTTP/1.1" 200 5120
192.0.2.4 - - [27/Mar/2026:09:01:05 +0000] "GET / HTTP/1.1" 304 -
"""

POLICY = """
    CREATE ROLE analyst;  GRANT SELECT ON logins, requests TO analyst;
    CREATE USER responder;  CREATE USER trainee;  GRANT analyst TO responder, trainee;
    LABEL logins.address AS 'pii';  LABEL requests.address AS 'pii';
    GRANT LABEL 'pii' TO responder;
    AUDIT SELECT ON logins
"""
FAILED = "FROM logins WHERE outcome = 'Failed' AND method = 'password'"
QUESTIONS = {
    "Failed passwords, and their addresses": f"SELECT count(*), count(DISTINCT address) {FAILED}",
    "Most failures": f"SELECT address, count(*) {FAILED} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
    "Accepted after failing from the same address": """
        SELECT a.account, a.address, count(DISTINCT f.line) AS failures
        FROM logins a JOIN logins f ON f.address = a.address AND f.line < a.line
        WHERE a.outcome = 'Accepted' AND f.outcome = 'Failed' AND f.account = a.account
        GROUP BY ALL ORDER BY failures DESC, 1, 2 LIMIT 5""",
    "Requests by status": "SELECT status, count(*) FROM requests GROUP BY 1 ORDER BY 2 DESC, 1",
    "Bytes sent": "SELECT sum(size) FROM requests",
}


def load(db, lines):
    """The lines themselves are not kept, since they would show what the label hides."""
    db.sql("""
        CREATE TABLE logins (
            line BIGINT PRIMARY KEY, outcome TEXT, method TEXT, account TEXT, address TEXT);
        CREATE TABLE requests (
            line BIGINT PRIMARY KEY, address TEXT, request TEXT, status INT, size BIGINT)
    """)
    counts = {"log-ins": 0, "requests": 0, "other lines": 0}
    with db.transaction() as tx:
        for number, line in enumerate(lines):
            if found := REQUEST.match(line):
                address, request, status, size = found.groups()
                row = [number, address, request, int(status), 0 if size == "-" else int(size)]
                tx.sql("INSERT INTO requests VALUES (?, ?, ?, ?, ?)", row)
                counts["requests"] += 1
            elif found := LOGIN.search(line):
                tx.sql("INSERT INTO logins VALUES (?, ?, ?, ?, ?)", [number, *found.groups()])
                counts["log-ins"] += 1
            else:
                counts["other lines"] += bool(line.strip())
    return counts


def lines_of(paths):
    for path in paths:
        with Path(path).open(encoding="utf-8-sig", errors="backslashreplace") as file:
            yield from file


def main(db, paths):
    counts = load(db, lines_of(paths) if paths else SAMPLE.splitlines())
    if not (counts["log-ins"] or counts["requests"]):
        sys.exit("No line is a log-in or a request. The files must be plain text, in UTF-8.")
    print("Loaded:", counts)
    db.sql(POLICY)
    for name in ("responder", "trainee"):
        print(f"\nThe {name} sees")
        analyst = db.as_user(name)
        for question, query in QUESTIONS.items():
            print(f"  {question}: {analyst.sql(query).fetchall()}")
    reads = "SELECT who, sum(times) FROM admin.audit WHERE event = 'read' GROUP BY 1 ORDER BY 1"
    print("\nQueries of the log-ins, from the audit log:", db.sql(reads).fetchall())


if __name__ == "__main__":
    try:
        with facetdb.open(":memory:") as opened:
            main(opened, sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot read {error.filename}: {error.strerror}")
