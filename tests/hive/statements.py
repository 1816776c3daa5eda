"""A script of HiveQL, with the answers that Spark gave to it.

In statements.txt a "> " line is a statement, a "#" line a comment, and any other a row. HERE is a
folder of `FILES`. Rows are sorted, unless the statement has ORDER BY or is a DESCRIBE.
`.ci/test_hive_statements.py` holds Spark to the answers, and with REWRITE=1 records them again.
"""

import gzip
import sys
from pathlib import Path

import facetdb

SCRIPT = Path(__file__).with_name("statements.txt")
FILES = {
    "sales.txt": "1,DE,tea,4.50,2024-01-01\n2,FR,jam,3.25,2024-01-01\n3,DE,jam,6.50,2024-01-02\n"
    "4,US,tea,\\N,2024-01-02\nfive,US,oil,lots,soon\n6,FR\n",
    "moved/more.txt": "7,DE,oil,12.00,2024-01-03\n",
    "late.txt": "8,rye,2.00\n",
    "people/part.txt": "ana|tea,jam|home:1,work:2|Bonn,53111\nbo||cell:3|Lyon\ncy|\\N|\\N|\\N\n",
    "logs/access.log.gz": '10.0.0.1 "GET /a" 200 512\n10.0.0.2 "GET /b" 404 -\nnoise\n'
    '10.0.0.1 "POST /a" 200 64\n',
    "quoted/part.csv": '"Smith, Jo";"said ""hi"""\nplain;text\n',
    "events/part.json": '{"id": 1, "tags": ["a", "b"], "at": {"x": 1.5}}\n{"id": 2}\n',
    "escaped/part.txt": "a\\,b,NIL\nc,d\n",
    "days/day=2024-01-01/zone=a%2Fb/part.txt": "1\n2\n",
    "days/day=2024-01-02/zone=c/part.txt": "3\n",
    "apart/part.txt": "4\n",
    "other/part.txt": "5\n",
    "docs/part.txt": "the cat sat\nthe dog sat down\nthe end\n",
    "wc_mapper.py": "import sys\nfor line in sys.stdin:\n"
    "    for word in line.split():\n        print(word, 1, sep='\\t')\n",
    "wc_reduce.py": "import itertools, sys\nrows = (line.split() for line in sys.stdin)\n"
    "for word, run in itertools.groupby(rows, lambda row: row[0]):\n"
    "    print(word, sum(int(row[1]) for row in run), sep='\\t')\n",
}


def transcript(run, folder, refusals):
    """The script with the answers of `run`, which raises one of `refusals` or gives rows."""
    for name, text in FILES.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    lines = []
    for line in recorded().splitlines():
        if not line or line.startswith(("#", "> ")):
            lines.append(line)
        if line.startswith("> "):
            text = line[2:].replace("HERE/", f"{folder}/").replace("PYTHON", sys.executable)
            try:
                rows = [" | ".join(map(_cell, row)) for row in run(text)]
            except refusals:
                if not text.endswith("-- fails"):
                    raise
                rows = ["error"]
            if not text.startswith(("SET", "MSCK")) and "RECOVER" not in text:
                lines += rows if "ORDER BY" in text or text[:4] == "DESC" else sorted(rows)
    return "\n".join(lines) + "\n"


def of_facetdb(db, folder, engine="local"):
    """`db.sql` has no session, so each statement follows the last USE."""
    use = "USE default"

    def run(text):
        nonlocal use
        if text.startswith("USE"):
            use = text
            return []
        return db.sql(f"{use}; {text}", dialect="hive", engine=engine).fetchall()

    return transcript(run, folder, facetdb.Error)


def recorded():
    return SCRIPT.read_text(encoding="utf-8")


def _cell(value):
    if hasattr(value, "asDict"):
        value = value.asDict()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_cell(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    if isinstance(value, bytearray | bytes):
        return repr(bytes(value))
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
