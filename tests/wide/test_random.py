"""Seeded random work on a wide table and on an obvious model of one."""

import operator
import random
from itertools import takewhile
from typing import NamedTuple

import pytest

from facetdb.models.wide import cells, walks

FAMILIES = {
    b"a": {"max_versions": 1, "time_to_live": None},
    b"a-b": {"max_versions": 3, "time_to_live": 4},
    b"c": {"max_versions": 2**31 - 1, "time_to_live": None},
}
LONG = b"k" * 600
ROWS = [b"\x00", b"\x01", b"r", b"r\x00", b"r\x01\x01", b"rr", b"r\xff", b"\xff", LONG, LONG + b"k"]
QUALIFIERS = [b"q", b"q\x00", b"q:\x01", b"\xff"]
COLUMNS = [f + b":" + q for f in FAMILIES for q in QUALIFIERS]
VALUES = [b"", b"'", b"v", b"v\xff"]
OPERATORS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Cell(NamedTuple):
    row: bytes
    family: bytes
    qualifier: bytes
    at: int
    value: bytes

    @property
    def column(self):
        return self.family + b":" + self.qualifier


def family_of(column):
    return column.partition(b":")[0]


def selected(column, columns):
    return columns is None or column in columns or family_of(column) in columns


class Model:
    def __init__(self, clock):
        self.clock, self.families = clock, dict(FAMILIES)
        self.stored = {row: {column: {} for column in COLUMNS} for row in ROWS}

    @property
    def now(self):
        return int(self.clock() * 1000)

    def versions(self, row, column):
        """Forget what the family no longer keeps, and give the rest."""
        versions, family = self.stored[row][column], self.families[family_of(column)]
        for rank, at in enumerate(sorted(versions, reverse=True)):
            expired = family["time_to_live"] and at + family["time_to_live"] * 1000 <= self.now
            if expired or rank >= family["max_versions"]:
                del versions[at]
        return versions

    def newest(self, row, column):
        versions = self.versions(row, column)
        return versions[max(versions)] if versions else None

    def put(self, row, data, timestamp):
        for column, value in data.items():
            versions = self.versions(row, column)
            newest = max(self.now, max(versions, default=0) + 1)
            versions[newest if timestamp is None else timestamp] = value

    def delete(self, row, columns, timestamp):
        for column in COLUMNS:
            for at in list(versions := self.versions(row, column)):
                if selected(column, columns) and (timestamp is None or at <= timestamp):
                    del versions[at]

    def delete_version(self, row, column, timestamp):
        versions = self.versions(row, column)
        versions.pop(max(versions, default=0) if timestamp is None else timestamp, None)

    def cells(self, row, columns=None, timestamp=None, time_range=None):
        start, end = time_range or (0, None)
        return [
            Cell(row, *column.split(b":", 1), at, value)
            for column in COLUMNS
            if selected(column, columns)
            for at, value in sorted(self.versions(row, column).items(), reverse=True)
            if at >= start and all(bound is None or at < bound for bound in (end, timestamp))
        ]

    def scan(self, rows, sieve, versions, **view):
        found, state = [], {}
        for row in rows:
            state["returned"], state["whole"], shown = len(found), self.cells(row, **view), {}
            for cell in sieve(state["whole"], state):
                shown.setdefault(cell.column, []).append((cell.value, cell.at))
            if shown:
                found.append(
                    (row, {c: v[:versions] if versions else v[0] for c, v in shown.items()})
                )
        return found


# A random filter is its text, a function of a row's cells and a scan's state, and whether it looks
# only at row keys.


def quoted(raw):
    return b"'%b'" % raw.replace(b"'", b"''")


def some_comparison(rng, operands):
    sign, operand = rng.choice(list(OPERATORS)), rng.choice(operands)
    kind, size = rng.choice([(b"binary:", None), (b"binaryprefix:", len(operand))])
    compare = getattr(operator, OPERATORS[sign])
    return sign.encode() + b"," + quoted(kind + operand), lambda raw: compare(raw[:size], operand)


def some_cell_filter(rng):
    name, field, operands = rng.choice(
        [
            (b"Row", "row", ROWS),
            (b"Family", "family", list(FAMILIES)),
            (b"Qualifier", "qualifier", QUALIFIERS),
            (b"Value", "value", VALUES),
        ]
    )
    text, matches = some_comparison(rng, operands)
    return (
        b"%bFilter(%b)" % (name, text),
        lambda given, state: [cell for cell in given if matches(getattr(cell, field))],
        field == "row",
    )


def some_counting_filter(rng):
    limit, offset = rng.randint(1, 4), rng.randrange(3)

    def columns(given, state):
        firsts = {}
        for cell in given:
            firsts.setdefault(cell.column, cell)
        return list(firsts.values())[offset : offset + limit]

    def rows(given, state):
        return given if state["returned"] < limit else []

    if rng.random() < 0.7:
        return b"ColumnPaginationFilter(%d,%d)" % (limit, offset), columns, False
    return b"PageFilter(%d)" % limit, rows, False


def some_column_test(rng):
    column, (text, matches) = rng.choice(COLUMNS), some_comparison(rng, VALUES)

    def sieve(given, state):
        values = [cell.value for cell in state["whole"] if cell.column == column]
        return given if not values or matches(values[0]) else []

    names = b",".join(map(quoted, column.split(b":", 1)))
    return b"SingleColumnValueFilter(%b,%b)" % (names, text), sieve, False


def some_filter(rng, depth=3):
    word = rng.choice([b"AND", b"AND", b"AND", b"OR", b"OR", b"SKIP", b"WHILE", None, None])
    if not depth or not word:
        return rng.choice([*[some_cell_filter] * 4, some_counting_filter, some_column_test])(rng)
    text, one, by_row = some_filter(rng, depth - 1)
    other_text, other, other_by_row = some_filter(rng, depth - 1)
    if word == b"AND" and other_by_row and not by_row:
        one, other = other, one

    def sieve(given, state):
        passed = one(given, state)
        if word == b"AND":
            return other(passed, state)
        if word == b"OR":
            return list(filter({*passed, *other(given, state)}.__contains__, given))
        if word == b"SKIP":
            return given if passed == given else []
        ended, state[sieve] = state.get(sieve), state.get(sieve) or passed != given
        return [] if ended else list(takewhile(passed.__contains__, given))

    if word in (b"SKIP", b"WHILE"):
        return b"%b %b" % (word, text), sieve, by_row
    return b"(%b %b %b)" % (text, word, other_text), sieve, by_row and other_by_row


def some_columns(rng):
    return rng.choice([None, rng.sample([*COLUMNS, *FAMILIES], rng.randint(1, 5))])


def some_time(rng, model):
    return rng.choice([None, None, rng.randrange(6), 256, model.now - 1000 * rng.randint(-1, 4)])


def some_data(rng):
    return {column: rng.choice(VALUES) for column in rng.sample(COLUMNS, rng.randint(1, 6))}


def send_batch(rng, table, model):
    at = some_time(rng, model)
    with table.batch(timestamp=at) as batch:
        for _ in range(rng.choice([1, 3, 12])):
            row, kind = rng.choice(ROWS[: rng.choice([2, None])]), rng.random()
            if kind < 0.85:
                batch.put(row, data := some_data(rng))
                model.put(row, data, at)
            elif kind < 0.92:
                batch.delete(row, columns := some_columns(rng))
                model.delete(row, columns, at)
            else:
                batch.delete_version(row, column := rng.choice(COLUMNS))
                model.delete_version(row, column, at)


def check_and_mutate(rng, table, model):
    row, (column, doomed, trimmed) = rng.choice(ROWS), rng.sample(COLUMNS, 3)
    sign = rng.choice(list(OPERATORS))
    value = rng.choice([*VALUES, *[None] * 3 * (sign in ("=", "!="))])
    found, data = model.newest(row, column), some_data(rng)
    holds = getattr(operator, OPERATORS[sign])
    expected = (value is None or found is not None) and holds(found, value)
    at = rng.choice([None, *model.versions(row, trimmed)])
    assert (
        table.check_and_mutate(row, column, sign, value, data, [doomed, (trimmed, at)]) is expected
    )
    if expected:
        model.delete(row, [doomed], None)
        model.delete_version(row, trimmed, at)
        model.put(row, data, None)


def append(rng, table, model):
    row, data = rng.choice(ROWS), some_data(rng)
    joined = {column: (model.newest(row, column) or b"") + tail for column, tail in data.items()}
    assert table.append(row, data) == joined
    model.put(row, joined, None)


def change_family(rng, table, model):
    name = rng.choice(list(FAMILIES))
    options = {"max_versions": rng.choice([1, 2, 9, 99]), "time_to_live": rng.choice([None, 2, 6])}
    for row in ROWS:
        model.cells(row)
    if rng.random() < 0.8:
        table.alter_family(name, options)
    else:
        table.drop_family(name)
        table.add_family(name, options)
        for row in ROWS:
            model.delete(row, [name], None)
    model.families[name] = options


def some_rows(rng, reverse):
    keys = sorted(ROWS, reverse=reverse)
    if rng.random() < 0.3:
        prefix = rng.choice(ROWS)[: rng.randrange(3)]
        return {"row_prefix": prefix}, [key for key in keys if key.startswith(prefix)]
    start, stop = (rng.choice([None, rng.choice(ROWS)]) for _ in range(2))
    keys = keys[start and keys.index(start) : stop and keys.index(stop)]
    return {"row_start": start, "row_stop": stop}, keys


def compare(rng, table, model):
    row, column, reverse = rng.choice(ROWS), rng.choice(COLUMNS), rng.random() < 0.5
    start, end = sorted(some_time(rng, model) or 0 for _ in range(2))
    times = {"timestamp": rng.choice([None, some_time(rng, model)])}
    times["time_range"] = rng.choice([None, None, (start, end), (start, None)])
    expected = [cell.value for cell in model.cells(row, [column], **times)]
    assert table.cells(row, column, **times) == expected

    text, sieve, _ = some_filter(rng) if rng.random() < 0.7 else (None, lambda c, _: c, False)
    view = {"columns": some_columns(rng), "versions": rng.choice([None, None, 1, 2, 50]), **times}
    asked = {"filter": text, "include_timestamp": True, **view}
    whole = dict(model.scan([row], sieve, **view)).get(row, {})
    assert list(table.row(row, **asked).items()) == list(whole.items())

    several = rng.choices(ROWS, k=3)
    expected = [found for key in several for found in model.scan([key], sieve, **view)]
    assert table.rows(several, **asked) == expected

    order = COLUMNS[:: -1 if reverse else 1]
    rest = [(c, whole[c]) for c in order[order.index(column) + 1 :] if c in whole]
    pages = table.row_pages(row, page_size=2, after=column, reverse=reverse, **asked)
    assert [list(page.items()) for page in pages] == [
        rest[n : n + 2] for n in range(0, len(rest), 2)
    ]

    (bounds, keys), limit = some_rows(rng, reverse), rng.choice([None, None, 2])
    scan = table.scan(reverse=reverse, limit=limit, **bounds, **asked)
    assert list(scan) == model.scan(keys, sieve, **view)[:limit]


def work(rng, session, model):
    for _ in range(6):
        [write] = rng.choices([send_batch, check_and_mutate, append, change_family], [9, 4, 1, 1])
        write(rng, session.wide("t"), model)
        compare(rng, session.wide("t"), model)


@pytest.mark.parametrize("seed", range(4))
def test_a_table_agrees_with_its_model(db, clock, long, monkeypatch, seed):
    if seed:  # So that these few cells fill pages, and are leapt over.
        for module in (cells, walks):
            monkeypatch.setattr(module, "FEW", seed)
    rng, model = random.Random(seed), Model(clock)
    db.create_wide("t", FAMILIES)
    for _ in range(400 if long else 10):
        work(rng, db, model)
        with db.transaction() as tx:
            work(rng, tx, model)
        clock.advance(rng.choice([0, 0.002, 1]))
        if rng.random() < 0.3:
            db.reclaim()
        if rng.random() < 0.3:
            expected = sorted(cell.at for row in ROWS for cell in model.cells(row))
            assert [at for (at,) in db.sql("SELECT timestamp FROM t ORDER BY 1")] == expected
