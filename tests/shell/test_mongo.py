"""MongoDB's commands as mongosh writes them."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from bson import Binary, Code, Int64, MaxKey, ObjectId, Regex, Timestamp
from hypothesis import given, settings
from hypothesis import strategies as st

import facetdb
from facetdb.cli.output import printable
from facetdb.cli.shell.spelling import document_lines
from facetdb.languages import mongo, mongosh
from facetdb.languages.scripts import statements

TEXTS = st.lists(st.sampled_from("a$1 ;/'\"\\\n\0\x9b\u202eé\U0001f600")).map("".join)
SCALARS = st.one_of(
    st.sampled_from([None, True, ObjectId(b"a" * 12), UUID(int=7), Timestamp(1, 2), MaxKey()]),
    st.sampled_from([Int64(1), Decimal("1.50"), Binary(b"\0", 5), Code("a"), Regex("/\x1b", "im")]),
    st.just(datetime(2024, 2, 29, 1, 2, 3, 4000)),
    st.integers(-(1 << 31), 1 << 30),
    st.floats(allow_nan=False),
    TEXTS,
)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=12)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES)
def test_what_is_printed_can_be_typed_back_in(value):
    lines = list(document_lines(value))
    assert list(map(printable, lines)) == lines
    [statement] = statements("db.f({})\n".format("\n".join(lines)))
    assert repr(mongosh.parse(statement.text)) == repr([mongosh.Step("f", [value])])


def test_literals(db, run):
    run(r"""db.a.insertOne({_id: 9007199254740993, 'b c': -.5e1, d: [0x1f,], /* none */
        e: ISODate("2024-01-01T01:00+01:00"), f: new Date(0), g: /a\/[/]/i, h: '\u{1F600}\x41'})""")
    assert db.collection("a").find_one() == {
        "_id": 9007199254740993,
        "b c": -5.0,
        "d": [31],
        "e": datetime(2024, 1, 1),
        "f": datetime(1970, 1, 1),
        "g": Regex(r"a\/[/]", "i"),
        "h": "\U0001f600A",
    }


def test_methods(run):
    steps = {
        "db.a.b.insertMany([{_id: 1, n: 1}, {_id: 2, n: 2}])": {"insertedIds": [1, 2]},
        "db['a.b'].find({}, {n: 0}).sort({n: -1}).skip(1).limit(1).pretty()": [{"_id": 1}],
        "db.getCollection('a.b').renameCollection('c')": {"ok": 1},
        "db.c.updateMany({}, {$inc: {n: 1}})": {"matchedCount": 2, "modifiedCount": 2},
        "db.c.updateOne({_id: 3}, {$set: {n: 3}}, {upsert: true})": {
            "matchedCount": 0,
            "modifiedCount": 0,
            "upsertedId": 3,
        },
        "db.c.replaceOne({_id: 1}, {n: 0})": {"matchedCount": 1, "modifiedCount": 1},
        "db.c.findOneAndUpdate({}, {$inc: {n: 1}}, {returnDocument: 'after'})": {"_id": 1, "n": 1},
        "db.c.findOneAndReplace({}, {n: 5}, {projection: {_id: 0}})": {"n": 1},
        "db.c.findOne({n: 5}, {n: 0})": {"_id": 1},
        "db.c.distinct('n')": [3, 5],
        "db.c.find({n: 3}).count()": 2,
        "db.c.aggregate([{$group: {_id: null, n: {$sum: '$n'}}}])": [{"_id": None, "n": 11}],
        "db.c.createIndex({n: 1}, {name: 'i'})": "i",
        "db.c.dropIndex({n: 1})": {"nIndexesWas": 2, "ok": 1},
        "db.c.findOneAndDelete({}, {sort: {_id: -1}})": {"_id": 3, "n": 3},
        "db.createView('v', 'c', [{$match: {n: 5}}])": {"ok": 1},
        "db.v.countDocuments()": 1,
        "db.c.deleteOne({})": {"deletedCount": 1},
        "db.c.deleteMany({})": {"deletedCount": 1},
        "db.getSiblingDB('other').x.insertOne({_id: 1})": {"insertedId": 1},
        "show dbs": ["main", "other"],
        "db.v.drop()": {"ok": 1},
        "show collections": ["c"],
    }
    assert {text: run(text) for text in steps} == steps


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("db.a.deleteMany()", r"write deleteMany\(filter, options\?\)"),
        ("db.a.deleteMany(null)", "must be a dict"),
        ("db.a.deleteMany({n: {$gt: 5}, n: {$lt: 9}})", "given twice"),
        ("db.a.deleteMany({n: undefined})", "not evaluated"),
        ("db.a.deleteMany({}).limit(1)", "only find"),
        ("db.a.deleteMany({}, {justOne: true})", "justOne"),
        ("db.a.deleteMany({}, {filter: {}})", "no option filter"),
        ("db.a.deleteMany({}, {limit: 1})", "no option limit"),
        ("db.a.deleteMany({n: 1 + 1})", "column 23"),
        ("db.a.updateOne({}, {n: 2})", "operators"),
        ("db.a.insertOne({n: 010})", "expected a comma"),
        ("db.a.insertOne({n: NumberInt(1e99)})", "32 bits"),
        ("db.a.insertOne({n: ISODate('never')})", "not a value"),
        ("db.a.insertOne({n: Decimal128(0.1)})", "in quotes"),
        ("db.a.insertOne({n: '\\ud800'})", "malformed escape"),
        ("db.a.insertOne({n: 99999999999999999999})", "64 bits"),
        ("db.a.insertOne(" + "[" * 999, "nested"),
        ("db.a.find().forEach(printjson)", "not evaluated"),
        ("db.a.remove({})", "the methods are"),
        ("db.a", "no method is called"),
    ],
)
def test_a_doubtful_command_is_refused_and_writes_nothing(run, text, cause):
    run("db.a.insertOne({_id: 1})")
    with pytest.raises(facetdb.Error, match=cause):
        run(text)
    assert run("db.a.find()") == [{"_id": 1}]


def test_every_method_is_documented():
    page = (Path(__file__).parents[2] / "docs/shell.md").read_text(encoding="utf-8")
    tables = mongo.OF_COLLECTION, mongo.OF_DATABASE, mongo.OF_CURSOR, mongosh.CONSTRUCTORS
    assert [name for table in tables for name in table if f"{name}`" not in page] == []
