"""HiveQL with the answers that Spark gave, in the files of `queries/`.

A line that begins with `=` is an expression, with `>` a query whose rows come in any order, and
with `>>` one whose order counts. The indented lines after it are its answer: names, types and rows.
"""

from datetime import datetime
from decimal import Decimal
from itertools import groupby
from pathlib import Path

import pyarrow as pa

FILES = sorted((Path(__file__).parent / "queries").glob("*.txt"))
TABLES = {
    "emp": """SELECT * FROM VALUES
        (1, 'Ann', 10, 1200.50, DATE '2020-01-31', array('a', 'b'), map('x', 1, 'y', 2)),
        (2, 'Bob', 10, 900.25, DATE '2021-06-15', array('b'), map('x', 3)),
        (3, 'Cy', 20, NULL, NULL, array(), NULL),
        (4, NULL, NULL, 900.25, DATE '2020-02-29', NULL, map('z', 4)),
        (5, 'Eve', 30, 50.00, DATE '2024-12-31', array('c', NULL, 'a'), map('y', 5))
        AS t(id, name, dept, pay, hired, tags, marks)""",
    "dept": """SELECT * FROM VALUES
        (10, 'ops', named_struct('city', 'Oslo', 'zip', 150)),
        (20, 'lab', named_struct('city', 'Lima', 'zip', 15001)),
        (50, 'art', named_struct('city', NULL, 'zip', NULL)),
        (40, 'law', NULL)
        AS t(dept, title, site)""",
    "docs": "SELECT * FROM VALUES ('the cat'), ('the dog and the cat'), ('') AS t(doctext)",
}
_BATCH = 25


def answered(recorded, run):
    """The text of a file, with the answers of `run`, which takes a query and gives Arrow."""
    lines = [line for line in recorded.splitlines() if not line.startswith(" ")]
    found = []
    for are_expressions, group in groupby(lines, lambda line: line.startswith("=")):
        some = list(group)
        if are_expressions:
            for at in range(0, len(some), _BATCH):
                found += _expressions(some[at : at + _BATCH], run)
        else:
            found += [each for line in some for each in _query(line, run)]
    return "".join(f"{line}\n" for line in found)


def shown(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {shown(each)}' for name, each in value.items())}}}"
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    if isinstance(value, float):  # Sums and libraries of mathematics differ in the last digits.
        return f"{value + 0:.13g}"
    if isinstance(value, Decimal):
        return format(value, "f")
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def spelled(kind):
    if pa.types.is_map(kind):
        return f"map<{spelled(kind.key_type)},{spelled(kind.item_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'{each.name}:{spelled(each.type)}' for each in kind)}>"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"array<{spelled(kind.value_type)}>"
    return str(kind).partition("[")[0].removeprefix("large_").replace("128", "")


def _expressions(lines, run):
    table = run(f"SELECT {', '.join(line[2:] for line in lines)}")
    for line, field, values in zip(lines, table.schema, table.columns, strict=True):
        yield line
        yield f"  {field.name!r} {spelled(field.type)}: {shown(values[0].as_py())}"


def _query(line, run):
    yield line
    if line.startswith(">"):
        table = run(line.lstrip("> "))
        yield "  " + " | ".join(f"{each.name!r} {spelled(each.type)}" for each in table.schema)
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        texts = ["  " + " | ".join(map(shown, row)) for row in rows]
        yield from texts if line.startswith(">>") else sorted(texts)
