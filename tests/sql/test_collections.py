"""SQL that writes collections. What is stored is compared as BSON, byte for byte."""

import asyncio
from datetime import datetime
from decimal import Decimal

import asyncpg
import bson
import psycopg
import pytest
from bson import Binary, Decimal128, Int64, ObjectId, Regex
from bson.raw_bson import RawBSONDocument

import facetdb
from facetdb.models.documents import store

A, B, C = (ObjectId(letter * 24) for letter in "abc")
ANN = {
    "_id": A,
    "Name": "Ann",
    "n": 1,
    "big": Int64(2),
    "price": Decimal128("1.50"),
    "born": datetime(1990, 1, 2),
    "address": {"zip": None, "city": "Oslo", "ref": C},
    "v": Regex("^a", "i"),
    "blob": Binary(b"x", 128),
    "items": [{"sku": C, "qty": 1}, {"qty": 2.5}],
    "friend": B,
}
BOB = {"_id": B, "n": 2.5, "Name": "Bob", "v": 7, "address": {"street": "High"}, "NAME": "shout"}


def stored(db, name="people"):
    def read(txn):
        return [value for _, value in txn.scan(*store.lookup(txn, "main", name).span)]

    return db._runner.read(read)


def same(db, *documents, name="people"):
    assert [repr(bson.decode(each)) for each in stored(db, name)] == [
        repr(bson.decode(bson.encode(each))) for each in documents
    ]
    assert stored(db, name) == list(map(bson.encode, documents))
    assert db.check() == []


def refusal(db, text, params=None):
    before = stored(db)
    with pytest.raises(facetdb.Error) as caught:
        db.sql(text, params)
    assert stored(db) == before
    return caught.value.sqlstate, str(caught.value)


@pytest.fixture
def people(db):
    db.collection("people").insert_many([ANN, BOB])
    db.collection("copies").insert_one({"_id": 0})
    db.collection("copies").delete_many({})
    return db.collection("people")


SETTINGS = [
    ("name = 'Anne'", {"Name": "Anne"}),
    ("n = n + 1, big = big + 1", {"n": 2, "big": Int64(3)}),
    ("n = n + 2147483647", {"n": Int64(2**31)}),
    ("n = n * 1.5", {"n": 1.5}),
    ("n = n + 1.0", {"n": 2.0}),
    ("n = -4, big = 5, price = 3", {"n": -4, "big": Int64(5), "price": Decimal128("3")}),
    ("price = price * 2", {"price": Decimal128("3.00")}),
    ("n = CASE WHEN name = 'Ann' THEN n + 1 ELSE n END", {"n": 2}),
    ("n = big, big = n", {"n": Int64(2), "big": 1}),
    ("ADDRESS.City = upper(address.city)", {"address": ANN["address"] | {"city": "OSLO"}}),
    ("geo.at.lat = 59", {"geo": {"at": {"lat": 59}}}),
    ("address.zip = DEFAULT, nothing.here = DEFAULT", {"address": {"city": "Oslo", "ref": C}}),
    ("born = '2000-01-01', name = NULL", {"born": datetime(2000, 1, 1), "Name": None}),
    ("born = born + INTERVAL 1 DAY", {"born": datetime(1990, 1, 3)}),
    (f"friend = '{C}', _id = _id", {"friend": C}),
    ("a = _id, b = address, c = v", {"a": A, "b": ANN["address"], "c": ANN["v"]}),
    ("a = blob, b = people.address.ref", {"a": ANN["blob"], "b": C}),
    ("a = v.number, b = address.street", {"a": None}),
    ("a = coalesce(friend, _id), b = CAST(_id AS TEXT)", {"a": B, "b": str(A)}),
    ("a = {'to': friend, 'n': n}, b = items[1]", {"a": {"to": B, "n": 1}, "b": ANN["items"][0]}),
    ("items = list_append(items, {'qty': 9.5})", {"items": [*ANN["items"], {"qty": 9.5}]}),
    ("items = list_reverse(items)", {"items": ANN["items"][::-1]}),
    (
        """a = '{"x": [1, 2.5]}'::jsonb, address = '{"y": 1}'""",
        {"address": {"y": 1}, "a": {"x": [1, 2.5]}},
    ),
    ("a = (SELECT max(_id) FROM people)", {"a": B}),
    ("n = CAST('many' AS TEXT), t = TIME '09:30'", {"n": "many", "t": "09:30:00"}),
]


def test_an_update_changes_what_it_names_and_nothing_else(db, people):
    for clause, changes in SETTINGS:
        assert db.sql(f"UPDATE people SET {clause} WHERE _id = ?", [A]).rowcount == 1, clause
        same(db, ANN | changes, BOB)
        people.replace_one({"_id": A}, ANN)


def test_types_that_decoding_loses_are_kept_and_copied(db):
    symbol = b"\x02\x00\x00\x00x\x00"

    def document(*names):
        body = b"\x10_id\x00\x01\x00\x00\x00" + b"".join(
            b"\x0e" + n + b"\0" + symbol for n in names
        )
        return (len(body) + 5).to_bytes(4, "little") + body + b"\0"

    db.collection("people").insert_one(RawBSONDocument(document(b"a")))
    db.sql("UPDATE people SET b = a")
    assert stored(db) == [document(b"a", b"b")]


def test_inserts(db, people):
    given = {"z": C, "a": [Int64(1), {"b": None}]}
    result = db.sql(
        "INSERT INTO people (NAME, n, fresh, friend) VALUES ('Cy', 3, ?, ?), "
        "(lower('DI'), 19.99, DEFAULT, (SELECT _id FROM people WHERE name = 'Ann')) "
        "RETURNING _id, name, n",
        [given, str(B)],
    )
    (first, *cy), (second, *di) = result.fetchall()
    assert (cy, di) == (["Cy", 3], ["di", 19.99])
    same(
        db,
        ANN,
        BOB,
        {"_id": ObjectId(first), "Name": "Cy", "n": 3, "fresh": given, "friend": B},
        {"_id": ObjectId(second), "Name": "di", "n": 19.99, "friend": A},
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM people ORDER BY name", [ANN, BOB]),
        ("SELECT p.*, 1 AS one FROM people p WHERE n > 2", [BOB | {"one": 1}]),
        (
            "SELECT name, n AS _id FROM people",
            [{"_id": 1, "Name": "Ann"}, {"_id": 2.5, "Name": "Bob"}],
        ),
        (
            "(_id, at) SELECT p._id, f.address FROM people p JOIN people f ON p.friend = f._id",
            [{"_id": A, "at": BOB["address"]}],
        ),
        (
            "SELECT * REPLACE (n + 1 AS n) FROM people WHERE n > 2",
            [
                {
                    "_id": B,
                    "Name": "Bob",
                    "v": 7,
                    "address": BOB["address"],
                    "NAME": "shout",
                    "n": 3.5,
                }
            ],
        ),
        ("SELECT _id, p AS was FROM people p WHERE n < 2", [{"_id": A, "was": ANN}]),
        ("SELECT i.sku AS _id FROM people, unnest(items) t(i) WHERE i.qty = 1", [{"_id": C}]),
        ("(_id) SELECT max(friend) FROM people UNION SELECT max(_id) FROM people", [{"_id": B}]),
        ("FROM people", [ANN, BOB]),
        ("(SELECT * FROM people)", [ANN, BOB]),
        ("SELECT _id, address.* FROM people WHERE n > 2", [{"_id": B, "street": "High"}]),
        ("SELECT _id, big FROM people", [{"_id": A, "big": Int64(2)}, {"_id": B}]),
        (
            "SELECT friend AS _id, count(*) AS n FROM people WHERE n < 2 GROUP BY 1",
            [{"_id": B, "n": 1}],
        ),
        (
            "WITH f AS (SELECT friend AS x FROM people) SELECT x AS _id FROM f WHERE x > ''",
            [{"_id": B}],
        ),
    ],
)
def test_a_query_copies_what_is_stored(db, people, query, expected):
    db.sql(f"INSERT INTO copies {query}")
    same(db, *expected, name="copies")


def test_from_and_using(db, people):
    db.sql("CREATE TABLE news (who TEXT, more INT, tags JSONB)")
    db.sql("""INSERT INTO news VALUES ('Ann', 2, '["a"]'), ('Ann', 2, '["a"]')""")
    text = "UPDATE people SET n = n + more, tags = news.tags FROM news WHERE who = name"
    assert db.sql(text).rowcount == 1
    db.sql("UPDATE people p SET v = f.v FROM people f WHERE f.friend = p._id")
    same(db, ANN | {"n": 3, "tags": ["a"]}, BOB | {"v": ANN["v"]})
    gone = db.sql("DELETE FROM people USING news WHERE who = name RETURNING address.city")
    assert gone.fetchall() == [("Oslo",)]
    same(db, BOB | {"v": ANN["v"]})


def test_refusals_name_their_cause_and_leave_nothing(db, people):
    people.create_index("Name", unique=True)
    people.database.command("collMod", "people", validator={"n": {"$lt": 10}})
    people.database.create_collection("seen", viewOn="people", pipeline=[])
    for text, state, said in [
        (
            "UPDATE people SET name = 'Al'",
            "23505",
            "\"Name_1\": people already has a document with Name = 'Al'",
        ),
        (f"INSERT INTO people (_id, n) VALUES ('{C}', 1), ('{A}', 1)", "23505", "_id_"),
        ("UPDATE people SET n = n * 5", "23514", "people requires; it has n = 12.5"),
        ("INSERT INTO people (name, n) VALUES ('x', 1), ('y', 11)", "23514", "n = 11"),
        ("UPDATE people SET _id = 5", "428C9", "_id cannot be changed"),
        ("UPDATE people SET _id = DEFAULT", "428C9", "_id cannot be changed"),
        ("INSERT INTO people (_id) VALUES (NULL)", "23502", "_id of people"),
        ("INSERT INTO people (_id, n) VALUES ([1], 1)", "22023", "_id cannot be of type array"),
        ("INSERT INTO people VALUES (1)", "42601", "must list them"),
        ("INSERT INTO people SELECT 1 + 1", "42601", "with AS"),
        ("UPDATE people SET n = 'many'", "22P02", "CAST it to TEXT"),
        ("UPDATE people SET big = 99999999999999999999", "22003", "8-byte"),
        ("UPDATE people SET name.first = 'x'", "42804", "its Name is 'Ann'"),
        ("UPDATE people SET address = NULL, address.city = 'x'", "42701", "more than once"),
        ("UPDATE people SET people.n = 1", "42703", "write n"),
        ("UPDATE people SET _rest = '{}'", "0A000", "_rest"),
        ("UPDATE people SET n = row_number() OVER ()", "42P20", "window"),
        ("INSERT INTO copies SELECT DISTINCT address FROM people", "0A000", "address of people"),
        ("INSERT INTO copies SELECT * FROM (SELECT v AS w FROM people)", "0A000", "v of people"),
        (
            "INSERT INTO copies SELECT list(p) AS every FROM people p",
            "0A000",
            "a document of people",
        ),
        ("INSERT INTO copies SELECT COLUMNS('^n$') + 1 FROM people", "0A000", "COLUMNS"),
        ("INSERT INTO copies SELECT y FROM (FROM people) t(y)", "0A000", "of people"),
        ("DELETE FROM seen", "42809", "seen is a view"),
        (
            "INSERT INTO people (n) VALUES (1) ON CONFLICT (n) DO NOTHING",
            "42P10",
            "no unique index",
        ),
    ]:
        found = refusal(db, text)
        assert found[0] == state, (text, found)
        assert said in found[1]


@pytest.mark.parametrize("options", [{}, {"capped": True, "size": 4096, "max": 2}])
def test_documents_may_take_each_others_unique_values(db, options):
    made = db.collection("people").database.create_collection("people", **options)
    made.create_index("n", unique=True)
    db.sql("INSERT INTO people (_id, n) VALUES (1, 1), (2, 2)")
    feed = db.changes("people", wait=0)
    db.sql("UPDATE people SET n = 3 - n")
    same(db, {"_id": 1, "n": 2}, {"_id": 2, "n": 1})
    assert [(c.operation, c.before["n"], c.after["n"]) for c in feed] == [
        ("update", 1, 2),
        ("update", 2, 1),
    ]
    db.sql("INSERT INTO people (_id, n) VALUES (3, 3)")
    assert made.count_documents({}) == (2 if options else 3)


def test_on_conflict(db, people):
    people.create_index("Name", unique=True)
    insert = (
        "INSERT INTO people AS p (_id, name, n) VALUES (?, 'Ann', 4), (?, 'Cy', 1) ON CONFLICT "
    )
    assert db.sql(insert + "DO NOTHING", [5, C]).rowcount == 1
    update = "(name) DO UPDATE SET n = p.n + excluded.n, was = excluded._id WHERE p.big > 0"
    assert db.sql(insert + update + " RETURNING n", [B, C]).fetchall() == [(5,)]
    same(db, ANN | {"n": 5, "was": B}, BOB, {"_id": C, "Name": "Cy", "n": 1})
    twice = "INSERT INTO people (_id) VALUES (1), (1) ON CONFLICT (_id) DO UPDATE SET n = 1"
    assert refusal(db, twice)[0] == "21000"


def test_keys_and_indexes_narrow(db, people):
    people.create_index("Name")
    people.create_index([("bio", "text")])
    assert db.sql("EXPLAIN UPDATE people SET n = 1 WHERE _id = ?", [str(A)]).fetchone()[1] == "key"
    assert db.sql("EXPLAIN DELETE FROM people WHERE name = 'x'").fetchone()[1] == "index Name_1"
    with people.watch() as stream:
        db.sql("UPDATE people SET bio = 'keeps bees' WHERE name = 'Bob'")
        assert stream.try_next()["updateDescription"]["updatedFields"] == {"bio": "keeps bees"}
    assert people.find_one({"$text": {"$search": "bee"}})["_id"] == B


def test_drivers(db, people):
    async def update(url):
        connection = await asyncpg.connect(url)
        text = (
            "UPDATE people SET n = n + $1, address.city = $2, price = $3 WHERE _id = $4 RETURNING n"
        )
        found = await connection.fetchval(text, 2, "Rome", Decimal("1.125"), str(A))
        await connection.close()
        return found

    with db.serve(postgres_port=0) as server:
        assert asyncio.run(update(server.postgres_url)) == 3
        with psycopg.connect(server.postgres_url, autocommit=True) as connection:
            text = "UPDATE people SET born = %s, address = %s, fresh = %s WHERE name = %s"
            connection.execute(text, ["2001-02-03", '{"a": 1}', 4, "Bob"])
            with connection.cursor().copy("COPY people (_id, name, address, x) FROM STDIN") as copy:
                copy.write_row([str(C), None, '{"b": null}', "1"])
            with pytest.raises(psycopg.errors.UniqueViolation) as caught:
                connection.execute("INSERT INTO people (_id) VALUES (%s)", [str(C)])
            assert caught.value.diag.constraint_name == "_id_"
    same(
        db,
        ANN | {"n": 3, "address": ANN["address"] | {"city": "Rome"}, "price": Decimal128("1.125")},
        BOB | {"address": {"a": 1}, "born": datetime(2001, 2, 3), "fresh": 4},
        {"_id": C, "Name": None, "address": {"b": None}, "x": "1"},
    )
