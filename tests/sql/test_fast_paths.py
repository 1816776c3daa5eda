"""Pushdown, narrowed joins, formulas and the point path never change an answer."""

import math
import random
import re
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

import duckdb
import pytest
from bson import ObjectId

import facetdb
from facetdb.core.columns import Column
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language import types
from facetdb.models.tables.language.formulas import Compiler
from facetdb.models.tables.table import Table
from facetdb.sql.context import Client, Context
from facetdb.sql.dml.programs import Program
from facetdb.sql.syntax.common import Expression
from facetdb.sql.unit import Unit

ID = UUID(int=5)
VALUES = {
    "INTEGER": [0, 1, -1, 5, 2**31 - 1, -(2**31)],
    "BIGINT": [0, 1, 5, 2**53 + 1, 2**63 - 1],
    "DECIMAL(6,2)": [Decimal("0"), Decimal("1.25"), Decimal("-1.5"), Decimal("9999.99"), 5],
    "DOUBLE": [0.0, 0.1, -1.5, 5.0, 1e9, math.inf],
    "VARCHAR": ["", "a", "A", "5", "é", "a\x00", "a" * 600, "a" * 600 + "b"],
    "BOOLEAN": [True, False],
    "DATE": [date(2020, 1, 1), date(1, 1, 1), "2020-01-02"],
    "TIMESTAMP": [datetime(2020, 1, 1), datetime(2020, 1, 1, 0, 0, 0, 1), "2020-01-01 00:00:01"],
    "UUID": [ID, UUID(int=2**127), str(ID)],
    "BLOB": [b"", b"\x00", b"\xff"],
}
MISFITS = [None, 5, 2**31, Decimal("1.255"), Decimal("5.0"), 1.0, "5", True]
TESTS = ["=", "=", "<", "<=", ">", ">=", "<>"]


def literal(value):
    if isinstance(value, str) and "\0" not in value:
        return f"'{value}'"
    return str(value) if value is None or isinstance(value, int | Decimal) else None


class Draw(random.Random):
    def operand(self, pool, params):
        value = self.choice(MISFITS if self.random() < 0.15 else pool)
        if literal(value) and self.random() < 0.4:
            return "NULL" if value is None else literal(value)
        params.append(value)
        return "?"

    def condition(self, column, pool, params):
        match self.randrange(6):
            case 0:
                return f"{column} IN ({self.operand(pool, params)}, {self.operand(pool, params)})"
            case 1:
                low, high = self.operand(pool, params), self.operand(pool, params)
                return f"{column} BETWEEN {low} AND {high}"
            case 2:
                return f"{self.operand(pool, params)} {self.choice(TESTS)} {column}"
            case 3:
                one, other = self.operand(pool, params), self.operand(pool, params)
                return f"({column} = {one} OR {column} {self.choice(TESTS)} {other})"
        return f"{column} {self.choice(TESTS)} {self.operand(pool, params)}"


def statement(draw, kinds):
    params = []
    a, b, v = (VALUES[kind] for kind in kinds)

    def where():
        if draw.random() < 0.6:
            terms = [f"a = {draw.operand(a, params)}", f"t.B = {draw.operand(b, params)}"]
        elif draw.random() < 0.3:
            terms = [draw.condition("v", v, params)]
        else:
            terms = [draw.condition("a", a, params)]
            terms += [draw.condition("b", b, params)] if draw.random() < 0.5 else []
        return " AND ".join(
            terms + ([draw.condition("v", v, params)] if draw.random() < 0.3 else [])
        )

    match draw.randrange(8):
        case 0 | 1 | 2:
            row = ", ".join(draw.operand(pool, params) for pool in (a, b, v))
            return f"INSERT INTO t VALUES ({row})", params
        case 3 | 4:
            sign = draw.choice(["", "v + ", "v - ", "v * "]) if kinds[2] in list(VALUES)[:4] else ""
            return f"UPDATE t SET v = {sign}{draw.operand(v, params)} WHERE {where()}", params
        case 5 if draw.random() < 0.5:
            return f"DELETE FROM t WHERE {where()}", params
    text = f"SELECT {draw.choice(['*', 'V, a AS x'])} FROM t WHERE {where()}"
    order = draw.choice(["v DESC", "v", "v NULLS FIRST"])
    return text + draw.choice(["", f" ORDER BY {order}, a, b DESC LIMIT 2 OFFSET 1"]), params


def spelled(rows):
    return sorted(
        repr([abs(v) if isinstance(v, float) and not v else v for v in row]) for row in rows
    )


@contextmanager
def only_duckdb():
    """Every row is scanned, and every expression of a column is DuckDB's."""

    def refuse(*_):
        raise Misfit

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Compiler, "column", refuse)
        patch.setattr(Table, "narrow", lambda *_: None)
        yield


def outcome(db, sql, params):
    try:
        result = db.sql(sql, params)
    except facetdb.Error as error:
        return error
    return spelled(result.fetchall() if result.columns else [(result.rowcount,)])


@pytest.mark.parametrize("seed", range(10))
def test_keys_and_formulas_agree_with_a_scan_in_duckdb(db, seed):
    draw = Draw(seed)
    kinds = [list(VALUES)[seed], draw.choice(["INTEGER", "VARCHAR"]), list(VALUES)[seed * 3 % 5]]
    for name in ("t", "plain"):
        db.sql(f"CREATE TABLE {name} (a {{}}, b {{}}, v {{}}, PRIMARY KEY (a, b))".format(*kinds))
    db.sql("CREATE INDEX v ON t (v)")
    paths = set()
    for _ in range(150):
        sql, params = statement(draw, kinds)
        other = re.sub(r"(FROM|UPDATE|INTO) t\b", r"\1 plain AS t", sql)
        with only_duckdb():
            expected = outcome(db, other, params)
        # Whether a bad cast in WHERE is met depends on which rows are looked at.
        if isinstance(expected, Exception) and " WHERE " in sql:
            continue
        if not isinstance(plan := outcome(db, f"EXPLAIN {sql}", params), Exception):
            paths.update(
                path for path in ("point", "key", "index v", "scan") if f"'{path}'" in plan[0]
            )
        actual = outcome(db, sql, params)
        if isinstance(expected, Exception):
            assert actual.sqlstate == expected.sqlstate, (sql, params)
        elif isinstance(actual, Exception):
            assert expected in ([], ["[0]"]), (sql, params, actual)
        else:
            assert actual == expected, (sql, params)
    assert spelled(db.sql("FROM t")) == spelled(db.sql("FROM plain"))
    assert paths >= {"point", "key", "scan"}


COLUMNS = {
    "i": ("INTEGER", VALUES["INTEGER"]),
    "g": ("BIGINT", VALUES["BIGINT"]),
    "d": (
        "DECIMAL(6,2)",
        [Decimal(each).quantize(Decimal("0.01")) for each in VALUES["DECIMAL(6,2)"]],
    ),
    "f": ("DOUBLE", [*VALUES["DOUBLE"], math.nan]),
    "s": ("VARCHAR", ["", "a", "ÀΣ", "ΟΔΟΣ", "İß", "ǅ", "5", "a\n"]),
    "w": ("TIMESTAMP", VALUES["TIMESTAMP"][:2]),
}


def number(draw, depth):
    if not depth or draw.random() < 0.3:
        return draw.choice(["i", "g", "d", "f", "length(s)", "2", "-1", "0.5", "NULL"])
    one, other = number(draw, depth - 1), number(draw, depth - 1)
    forms = [f"({one} {sign} {other})" for sign in "+-*/%"]
    return draw.choice([*forms, f"abs({one})", f"-({one})", f"coalesce({one}, {other})"])


def truth(draw, depth):
    one, other, maybe = number(draw, 1), number(draw, 1), draw.choice(["", "NOT "])
    if depth and draw.random() < 0.5:
        joiner = draw.choice([" AND ", " OR "])
        return f"{maybe}({joiner.join(truth(draw, depth - 1) for _ in range(2))})"
    return draw.choice(
        [
            f"{one} {draw.choice(TESTS)} {other}",
            f"{one} IS {maybe}NULL",
            f"{one} {maybe}IN ({other}, {number(draw, 0)})",
            f"{one} {maybe}BETWEEN {other} AND {number(draw, 0)}",
            f"lower(s) {draw.choice(TESTS)} upper(s)",
            f"s {maybe}LIKE '{draw.choice(['%', '_', 'a%', '%Σ', '__', '.'])}'",
            f"s {draw.choice(['~', '~*', '!~'])} '{draw.choice(['^.$', 'A', 'ς$', '[0-9]+'])}'",
        ]
    )


def test_a_formula_gives_what_duckdb_gives_or_nothing(db):
    draw, compared = Draw(1), 0
    columns = [Column(name, types.named(kind)) for name, (kind, _) in COLUMNS.items()]
    rows = [{n: draw.choice([*pool, None]) for n, (_, pool) in COLUMNS.items()} for _ in range(25)]
    texts = [
        "w - INTERVAL '1 day 36:00:01'",
        "lower(s)",
        "upper(s) || 'x'",
        *(draw.choice([number, truth])(draw, 2) for _ in range(300)),
    ]

    def compare(txn, text):
        context, program = (
            Context(txn, Client(), Unit()),
            Program(columns, "t", Expression.of(text)),
        )
        known = []
        for row in rows if program.formula else ():
            with suppress(Misfit, facetdb.QueryError):  # A float overflows only in a formula.
                known.append((row, program.formula(row, context)))
        try:
            evaluated = program.evaluate(context, [row for row, _ in known]) if known else []
        except facetdb.QueryError as error:  # DuckDB may calculate in a narrower type.
            assert error.sqlstate == "22003", text  # noqa: PT017
            return 0
        for (row, ours), theirs in zip(known, evaluated, strict=True):
            assert ours == theirs or (ours != ours and theirs != theirs), (text, row)
        return len(known)

    for text in texts:
        compared += db._runner.read(partial(compare, text=text))
    assert compared > 1000


FIELDS = {
    "integers": [0, 1, 5, -3, 2**53 + 1, None],
    "floats": [0, 1, 0.1, 19.99, -0.0, math.nan, math.inf, -math.inf, None],
    "money": [1, 19.99, Decimal("19.99"), Decimal("0.10"), 0.1, Decimal("5")],
    "text": ["", "a", "A", "b", "5", None],
    "times": [datetime(2020, 1, 1), datetime(2020, 1, 1, 0, 0, 0, 1000)],
    "ids": [ObjectId("a" * 24), ObjectId("b" * 24)],
    "flags": [True, False],
}
PROBES = {
    "floats": [Decimal("19.99"), Decimal("0.1")],
    "times": [datetime(2020, 1, 1, 0, 0, 0, 500), "2020-01-01"],
    "ids": ["a" * 24, "A" * 24],
}


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("model", ["documents", "graph"])
def test_no_index_changes_an_answer(db, model, field):
    draw = Draw(field)
    stored = [{"n": n, "v": draw.choice(FIELDS[field])} for n in range(30)] + [{"n": 30}]
    if model == "documents":
        name, column = "things", "nested.v"
        db.collection(name).insert_many({"n": each["n"], "nested": each} for each in stored)
        db.collection(name).create_index([(column, draw.choice([1, -1]))])
    else:
        name, column = "graph.Thing", "v"
        for each in stored:
            db.graph.add_node(
                "Thing", {k: str(v) if type(v) is ObjectId else v for k, v in each.items()}
            )
        db.graph.create_index("Thing", "v")
    indexed = 0
    for _ in range(40):
        params = []
        condition = draw.condition(column, FIELDS[field] + PROBES.get(field, []), params)
        sql = f"SELECT n FROM {name} WHERE {condition} ORDER BY n"
        try:
            expected = db.sql(sql.replace(name, f"(FROM {name})"), params).fetchall()
        except facetdb.QueryError:
            continue
        assert db.sql(sql, params).fetchall() == expected, (sql, params)
        indexed += db.sql(f"EXPLAIN {sql}", params).fetchone()[1].startswith("index")
    assert indexed


@pytest.mark.parametrize(
    "sql",
    [
        "FROM a LEFT JOIN b ON a.n = b.id WHERE b.id = 2",
        "FROM a LEFT JOIN b ON a.n = b.id WHERE b.id IS NULL AND a.id > 1",
        "FROM a FULL JOIN b USING (id) WHERE id = 4",
        "FROM a x, a y WHERE x.id = 1 AND y.id = 2",
        "FROM a x, a y WHERE x.id = 1",
        "FROM a ASOF JOIN b ON a.id >= b.id WHERE b.id = 2",
        "FROM a POSITIONAL JOIN b WHERE a.id = 2",
        "FROM a ANTI JOIN b ON a.n = b.n WHERE id = 1",
        "FROM a t(n, id) WHERE id = 2",
        "FROM a WHERE EXISTS (FROM b WHERE a.id = 1)",
        "FROM a WHERE id = 1 OR n = 4",
        "FROM a WHERE NOT id = 1",
        "FROM a WHERE id NOT IN (1, 2)",
        "FROM a WHERE id NOT BETWEEN 1 AND 2",
        "FROM a WHERE id = 1 IS FALSE",
        "SELECT n AS id FROM a WHERE id = 2",
        "WITH a AS (SELECT n AS id FROM a) FROM a WHERE id = 2",
        "WITH a AS (SELECT 9 AS id) FROM a WHERE id = 9",
        "FROM a WHERE id = 1 UNION ALL FROM a WHERE id >= 3",
        "FROM (FROM a ORDER BY id LIMIT 1) a WHERE id = 2",
        "FROM s, a AS t WHERE t.id = 1",
        "FROM s WHERE t.id = 7",
    ],
)
def test_pushdown_respects_the_shape_of_the_query(db, sql):
    setup = """
        CREATE TABLE a (id INT PRIMARY KEY, n INT); INSERT INTO a VALUES (1, 2), (2, 3), (3, 4);
        CREATE TABLE b (id INT PRIMARY KEY, n INT); INSERT INTO b VALUES (2, 2), (3, 9), (4, 1);
        CREATE TABLE s (id INT PRIMARY KEY, t STRUCT(id INT)); INSERT INTO s VALUES (1, {'id': 7})
    """
    db.sql(setup)
    assert spelled(db.sql(sql)) == spelled(duckdb.connect().execute(setup).execute(sql).fetchall())


def test_a_condition_is_pushed_down_only_as_duckdb_reads_it(db):
    db.sql("""CREATE TABLE a ("maße" INT PRIMARY KEY); INSERT INTO a VALUES (1), (2)""")
    db.sql("CREATE TABLE b (id TEXT PRIMARY KEY, masse INT); INSERT INTO b VALUES ('A', 1)")
    assert len(db.sql("FROM a, b WHERE masse = 1").fetchall()) == 2
    assert len(db.sql("FROM b WHERE id BETWEEN 'a' AND 'b' COLLATE NOCASE").fetchall()) == 1
