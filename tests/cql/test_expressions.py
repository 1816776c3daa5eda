"""Terms, selectors and functions. The scripts hold the answers recorded from Cassandra."""

import math
import os
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

import facetdb
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, FunctionFailed, Invalid
from facetdb.models.wide.cql.expressions import compile_term
from facetdb.models.wide.cql.run import UNSET, Run, Scope
from facetdb.models.wide.cql.syntax.parser import parse

PAIR = types.user_type("ks", "pair", ["a", "b"], [types.INT, types.TEXT])


class Store:
    pass


def resolve(name):
    return types.resolve(name, lambda place: PAIR)


def compiled(type, text, lifting=False):
    scope = Scope(resolve, SimpleNamespace(keyspace="ks", name="t", partition=()))
    expression = parse(f"UPDATE t SET v = {text} WHERE k = ?", lifting=lifting)[0].assignments[0]
    receiver = resolve(parse(f"CREATE TYPE t (f {type})")[0].fields[0].type)
    return compile_term(expression.value, receiver, "v", scope), scope


def value(type, text, *values):
    txn = SimpleNamespace(now=0, store=Store())
    return compiled(type, text)[0](Run(txn, values, ()))


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        ("int", "-7 / 2", -3),
        ("int", "-7 % 2", -1),
        ("double", "1 + 7 / 2", 4.5),
        ("int", "2147483647 + 1", -(2**31)),
        ("tinyint", "100 + 100", -56),
        ("counter", "1 + 1", 2),
        ("double", "-1.0 / 0", -math.inf),
        ("double", "1.0 % 0", math.nan),
        ("decimal", "(decimal)1 / 3", Decimal("0." + "3" * 32)),
        ("decimal", "(decimal)10 * (int)300", Decimal("3000.0")),
        ("decimal", "(decimal)0 + (bigint)9007199254740993", Decimal(2**53 + 1)),
        ("text", "'a' + 'é'", "aé"),
        ("int", "null + 1", None),
        ("varint", "(int)(5)", 5),
        ("blob", "(text)'a'", b"a"),
        ("smallint", "cast((double)1e30 as smallint)", -1),
        ("int", "cast((decimal)1e2000000000 as int)", 0),
        ("text", "cast((timestamp)1 as text)", "1970-01-01T00:00:00.001Z"),
        ("double", "round(-2.5)", -2.0),
        ("date", "(date)'1972-01-31' + 1mo", 789),
        ("timestamp", "floor((timestamp)'1970-02-03', 1mo1d)", 32 * 86_400_000),
        ("bigint", "toUnixTimestamp(max_timeuuid(-5))", -5),
        ("double", "collection_avg((list<double>)[1e308, 1e308])", 1e308),
        ("decimal", "collection_avg((list<decimal>)[1, 2])", Decimal(1)),
        ("set<int>", "{3, 1, 1 + 2}", (1, 3)),
        ("map<text, int>", "{}", ()),
        ("map<int, int>", """from_json('{"2": 1, "1": 2}')""", ((1, 2), (2, 1))),
        ("tuple<int, int>", "(1)", (1,)),
        ("pair", "{b: 'x'}", (None, "x")),
    ],
)
def test_terms(type, text, expected):
    assert repr(value(type, text)) == repr(expected)


@pytest.mark.parametrize(
    ("type", "text"),
    [
        ("int", "'1'"),
        ("tinyint", "128"),
        ("bigint", "(int)1"),
        ("int", "1 + 1.5"),
        ("int", "? + 1"),
        ("int", "max(1)"),
        ("text", "cast(1 as varchar)"),
        ("int", "nothing(1)"),
        ("text", "to_json(?)"),
        ("list<int>", "{1}"),
        ("list<int>", "[null]"),
        ("list<int>", "[?]"),
        ("tuple<int>", "(1, 2)"),
        ("pair", "{c: 1}"),
    ],
)
def test_errors_that_compiling_finds_name_the_column(type, text):
    with pytest.raises(Invalid, match="value for v:"):
        compiled(type, text)


@pytest.mark.parametrize(
    ("type", "text", "error"),
    [
        ("int", "1 / 0", FunctionFailed),
        ("int", "from_json('1.5')", FunctionFailed),
        ("date", "(date)'2020-01-01' + 1h", FunctionFailed),
        ("decimal", "(decimal)1e2000000000 / (decimal)3", FunctionFailed),
        ("decimal", "(decimal)1e2000000000 % (decimal)3", FunctionFailed),
        ("decimal", "(decimal)1e2000000000 * (decimal)1e2000000000", FunctionFailed),
        ("varint", "exp((varint)1000000000)", FunctionFailed),
        ("int", "blob_as_int(0x01)", Invalid),
        ("time", "floor((time)1, 1d)", Invalid),
    ],
)
def test_a_function_fails_only_when_it_is_run(type, text, error):
    term, _ = compiled(type, text)
    with pytest.raises(error):
        term(None)


def test_a_constant_does_not_become_infinite_unasked():
    with pytest.raises(BadSyntax):
        compiled("double", "1e400")


def test_masking_is_refused_by_name():
    with pytest.raises(facetdb.Unsupported, match="mask_null"):
        compiled("int", "mask_null(1)")


def test_markers_are_named_and_typed_by_where_they_stand():
    _, scope = compiled("tuple<int, pair, blob, int>", "(?, {b: ?}, intAsBlob(?), :mine)")
    assert [(each.name, str(each.type)) for each in scope.variables.values()] == [
        ("v[0]", "int"),
        ("v[1].b", "text"),
        ("arg0(system.intasblob)", "int"),
        ("mine", "int"),
    ]


def test_what_may_be_unset():
    assert value("int", "?", UNSET) is UNSET
    assert value("pair", "{a: ?}", UNSET) == (None, None)
    for type, text in ("frozen<pair>", "{a: ?}"), ("tuple<int>", "(?)"), ("int", "abs(?)"):
        with pytest.raises(Invalid, match="unset"):
            value(type, text, UNSET)


def test_lifted_constants_are_read_in_each_run():
    term, _ = compiled("set<tinyint>", "{1, 2}", lifting=True)
    assert term(Run(None, (), ["9", "-1"])) == (-1, 9)
    with pytest.raises(Invalid, match="value for v:"):
        term(Run(None, (), ["9", "300"]))


def test_the_deepest_expressions_compile():
    assert value("double", " + ".join("1" * 99)) == 99
    assert value("int", "abs(" * 99 + "-1" + ")" * 99) == 1


def test_now_increases_under_a_frozen_clock():
    term, _ = compiled("timeuuid", "now()")
    runs = [Run(SimpleNamespace(now=5, store=Store()), (), ()) for _ in range(2)]
    terms = [types.TIMEUUID.term(term(run)) for run in runs * 100]
    assert terms == sorted(set(terms))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_now_differs_after_a_fork():
    term, _ = compiled("timeuuid", "now()")
    run = Run(SimpleNamespace(now=5, store=Store()), (), ())
    term(run)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, term(run))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert len(theirs) == 16
    assert theirs[8:] != term(run)[8:]


@pytest.fixture
def cql(db):
    def run(text, *params):
        return db.cql(text, params, keyspace="ks")

    db.cql(
        "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
    )
    run("CREATE TYPE pair (a int, b text)")
    run("""CREATE TABLE t (k int, c int, "N" tinyint, m map<text, int>, s frozen<set<int>>, p pair,
        PRIMARY KEY (k, c))""")
    run("""INSERT INTO t (k, c, "N", m, s, p) VALUES (1, 0, 100, {'a': 1, 'b': 2}, {1, 2}, {a: 7})
        USING TIMESTAMP 5""")
    return run


def test_selectors_and_their_names(cql):
    cql("UPDATE t USING TIMESTAMP 9 AND TTL 60 SET m['c'] = 3 WHERE k = 1 AND c = 0")
    for text, name, expected in [
        ('"N"+1', "N + 1", 101),
        ("cast(c as int)", "c", 0),
        ("toJson(p)", "system.tojson(p)", '{"a": 7, "b": null}'),
        ("m['b'..]", None, {"b": 2, "c": 3}),
        ("m['x'..]", None, None),
        ("s[5..]", None, set()),
        ("s[2]", None, 2),
        ("(c, p.a)", None, (0, 7)),
        ("writetime(m)", None, [5, 5, 9]),
        ("maxwritetime(m)", None, 9),
        ("ttl(m)", None, [None, None, 60]),
        ("ttl(m['c'])", None, 60),
        ("writetime(p)", None, [5, None]),
        ("writetime(s[3])", None, None),
        ("token(k)", "system.token(k)", -4069959284402364209),
    ]:
        result = cql(f"SELECT {text} FROM t")
        assert (list(result.columns), result.fetchall()) == ([name or text], [(expected,)])
    row = cql('SELECT JSON "N", c + 1, s AS x FROM t').fetchone()
    assert row == (r'{"\"N\"": 100, "c + 1": 1, "x": [1, 2]}',)
    for text in "1", "m[1]", "c[1]", "p.z", "max(max(c))", "ttl(k)", "from_json('1')":
        with pytest.raises(Invalid):
            cql(f"SELECT {text} FROM t")
    with pytest.raises(BadSyntax):
        cql("SELECT ttl(c + 1) FROM t")


def test_aggregates_of_many_rows_and_of_none(db, cql):
    with db.transaction() as tx:
        for c in range(1, 300):
            tx.cql('INSERT INTO ks.t (k, c, "N") VALUES (1, ?, 1)', [c])
    text = 'SELECT c, count(*), count(m), sum("N"), avg(c), max(c) - min(c) FROM t WHERE k = ?'
    assert cql(text, 1).fetchall() == [(0, 300, 1, 399 - 512, 149, 299)]
    assert cql(text, 2).fetchall() == [(None, 0, 0, 0, 0, None)]


def test_the_present_is_the_databases(cql, clock):
    now = datetime.fromtimestamp(clock(), UTC)
    row = cql("SELECT current_timestamp(), currentDate(), to_date(now()) FROM t").fetchone()
    assert row == (now, date(2027, 1, 15), date(2027, 1, 15))
    assert cql("SELECT (timestamp) 'now' FROM t").fetchone() == (now,)
