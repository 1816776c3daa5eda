"""$function, $where, $accumulator and mapReduce, and the limits on their scripts."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from math import inf, nan
from uuid import UUID

import pymongo
import pytest
from bson import Binary, Code, DatetimeMS, DBRef, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from pymongo.errors import OperationFailure

from facetdb.models.documents.javascript import engine, reduction

SUM = "function(key, values) { return Array.sum(values) }"


def projection(body, *values):
    arguments = [{"$literal": value} for value in values]
    return [{"$project": {"r": {"$function": {"body": body, "args": arguments, "lang": "js"}}}}]


@pytest.fixture
def call(things):
    things.insert_one({})
    return lambda *script, **options: next(things.aggregate(projection(*script), **options))["r"]


@pytest.fixture
def served(db):
    with db.serve() as server, pymongo.MongoClient(server.mongo_url) as client:
        client.shop.sales.insert_many({"k": at % 2, "n": at} for at in range(6))
        yield client.shop


def code_of(action, *arguments, **options):
    with pytest.raises(OperationFailure) as caught:
        action(*arguments, **options)
    return caught.value.code


def test_a_document_comes_back_as_it_went(call):
    values = [
        *(1, 1.0, -0.0, nan, -inf, Int64((1 << 62) + 1), Decimal("1.50"), "é\x00😀", None, True),
        *(b"a", Binary(b"b", 128), UUID(int=1), ObjectId(), Timestamp(1, 2), MinKey(), MaxKey()),
        *(datetime(1900, 1, 2), DatetimeMS(1 << 62), Regex("a/b", 66), DBRef("c", 1), [{"a": 1}]),
        *(Code("function() {}"), Code("a", {"a": 1}), {"__proto__": 1}),
    ]
    document = {str(99 - at): value for at, value in enumerate(values)}
    assert repr(call("function(x) { return x }", document)) == repr(document)


def test_a_deep_document_crosses(call):
    nested = 1
    for _ in range(140):
        nested = {"a": nested}
    assert call("function(x) { return x }", nested) == nested


def test_results(call):
    for body, expected in [
        ("1 + 1", 2.0),
        ("var a = 1; a", 1.0),
        ("var a = 1; return [a, undefined]", [1.0, None]),
        ("function(x) { x.n += 1; x.m = 1; return x };", {"n": 2, "f": Code("3"), "m": 1.0}),
        ("function(x) { return x.f() }", 3.0),
        ("NumberLong('9007199254740993')", Int64(9007199254740993)),
        ("[NumberInt(2), NumberInt(2) + NumberLong(3)]", [2, 5.0]),
        ("ObjectId('0000003c' + 'a'.repeat(16)).getTimestamp()", datetime(1970, 1, 1, 0, 1)),
        ("hex_md5('a'.repeat(64))", "014842d480b571495a4a0363793f7367"),
        ("tojson({a: [1, 'b']})", '{ "a" : [ 1, "b" ] }'),
        ("'\\ud800'", "\ufffd"),
    ]:
        assert repr(call(body, {"n": 1, "f": Code("3")})) == repr(expected), body


def test_failures(call):
    for body, code in [
        ("function( {", 139),
        ("nothing.at.all", 139),
        ("function f() { f() }", 139),
        ("1n", 2),
        ("var a = {}; a.a = a; return a", 17279),
        ("({'a\\0': 1})", 16985),
        ("NumberLong('1' + '0'.repeat(30))", 2),
        ("Array.prototype.toJSON = () => ({}); return 1", 2),
        ("new ArrayBuffer(2 ** 30)", 139),
    ]:
        assert code_of(call, body) == code, body


def test_a_script_reaches_nothing_outside_and_leaves_nothing_behind(call):
    call("left = 1; Array.sum = null; return 0")
    kinds = call("[typeof left, typeof std, typeof os, typeof require, typeof Array.sum]")
    assert kinds == [*["undefined"] * 4, "function"]


@pytest.mark.parametrize(
    "body",
    [
        "function() { for (;;) try { for (;;); } catch {} }",
        "/(a+)+b/.test('a'.repeat(60))",
        "[].reverse.call({length: 2 ** 50})",
    ],
)
def test_a_runaway_script_is_stopped(call, body):
    assert code_of(call, body, maxTimeMS=100) == 50
    assert call("1") == 1


def test_a_script_is_limited_without_max_time(call, monkeypatch):
    monkeypatch.setattr(engine, "MAX_SECONDS", 0.05)
    assert code_of(call, "function() { for (;;); }") == 262


def test_threads_share_few_workers(call, monkeypatch):
    engine.POOL.close()
    monkeypatch.setattr(engine.POOL, "most", 2)
    with ThreadPoolExecutor(4) as threads:
        doubled = threads.map(lambda n: call("function(n) { return 2 * n }", n), range(12))
        assert list(doubled) == list(range(0, 24, 2))


def test_where(things):
    things.insert_many({"_id": at} for at in range(4))
    for code in "this._id > 1;", "return obj._id > 1", Code("function() { return this._id & 2 }"):
        assert things.distinct("_id", {"$where": code}) == [2, 3]
    assert code_of(things.find_one, {"$where": 1}) == 2


def test_accumulator(things):
    things.insert_many({"k": at % 2, "n": at} for at in range(3000))
    mean = {
        "init": "function(sum) { return {sum, count: 0} }",
        "initArgs": [1500],
        "accumulate": "function(state, n) { return {sum: state.sum + n, count: state.count + 1} }",
        "accumulateArgs": ["$n"],
        "merge": "function() {}",
        "finalize": "function(state) { return state.sum / state.count }",
    }
    groups = things.aggregate([{"$group": {"_id": "$k", "r": {"$accumulator": mean}}}])
    assert {group["_id"]: group["r"] for group in groups} == {0: 1500, 1: 1501}


def test_map_reduce(served, monkeypatch):
    def run(out, script="emit(this.k, this.n)", **options):
        reply = served.command("mapReduce", "sales", map=script, reduce=SUM, out=out, **options)
        results = reply["results"] if "results" in reply else served[reply["result"]].find()
        return {result["_id"]: result["value"] for result in results}

    inline = {"inline": 1}
    assert run(inline) == {0: 6, 1: 9}
    assert run(inline, query={"k": 1}, sort={"n": -1}, limit=2) == {1: 8}
    assert run(inline, "emit(0, next++)", scope={"next": 10}) == {0: 75}
    assert run("totals", finalize="function(key, value) { return -value }") == {0: -6, 1: -9}
    assert run({"merge": "totals"}, query={"k": 0}) == {0: 6, 1: -9}
    assert run({"reduce": "totals"}) == {0: 12, 1: 0}
    assert code_of(run, "totals", "emit(1)") == 31220
    assert served.totals.count_documents({}) == 2
    assert code_of(run, {"append": "totals"}) == 2
    monkeypatch.setattr(reduction, "_VALUES_BYTES", 1)
    assert run(inline) == {0: 6, 1: 9}
