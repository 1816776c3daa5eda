"""What each kind of index accepts, shows and serves. The codes and listings are MongoDB 8.0's."""

from datetime import UTC, datetime

import pytest
from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure

from facetdb.models.documents.indexes import expiring

A, WILD = {"key": {"a": 1}}, {"key": {"$**": 1}}
CASELESS = {"locale": "en", "strength": 2}


def create(db, name="i", **specification):
    db.documents().command("createIndexes", "things", indexes=[{"name": name, **specification}])


def modify(db, **index):
    reply = db.documents().command("collMod", "things", index={"name": "i", **index})
    return {name: value for name, value in reply.items() if name != "ok"}


def code_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OperationFailure as error:
        return error.code


def ids(cursor):
    return [document["_id"] for document in cursor]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"sparse": 1, "unique": 2.0, "hidden": False}, {"unique": True, "sparse": True}),
        ({"unique": False, "sparse": False}, {"sparse": False}),
        ({"expireAfterSeconds": 3.7, "hidden": True}, {"hidden": True, "expireAfterSeconds": 3}),
        ({"background": 1, "collation": {"locale": "simple"}}, {"background": True}),
        ({"partialFilterExpression": {}, "ns": "x.y"}, {"partialFilterExpression": {}}),
    ],
    ids=ascii,
)
def test_options_are_listed(db, things, options, shown):
    create(db, **A, **options)
    assert repr(dict(list(things.list_indexes())[1])) == repr({"v": 2, **A, "name": "i", **shown})


@pytest.mark.parametrize(
    ("specification", "code"),
    [
        (A, 85),
        (A | {"unique": True}, None),
        (A | {"name": "first", "background": True}, None),
        (A | {"name": "first", "hidden": True}, 85),
        (A | {"name": "first", "sparse": True}, 86),
        (A | {"hidden": 1}, 14),
        (A | {"name": "*"}, 2),
        (A | {"v": 3}, 67),
        (A | {"partialFilterExpression": {"a": {"$exists": False}}}, 67),
        (A | {"partialFilterExpression": {"$expr": True}}, 224),
        ({"key": {"_id": 1}, "unique": False}, 197),
        ({"key": {"$id": 1}}, 67),
        ({"key": {"a.$**": 1, "a.b": 1}}, 7246204),
        (WILD | {"wildcardProjection": {"a": 0, "b": 1}}, 31253),
        (WILD | {"sparse": True}, 67),
    ],
    ids=ascii,
)
def test_what_may_stand_beside_an_index(db, specification, code):
    create(db, "first", **A)
    assert code_of(create, db, **specification) == code


@pytest.mark.parametrize(
    ("index", "filter", "is_used"),
    [
        (A | {"hidden": True}, {"a": 1}, False),
        (A, {"a": {"$regex": "^ab"}}, True),
        (A, {"a": {"$regex": "^a?b"}}, False),
        (A | {"collation": CASELESS}, {"a": 1}, True),
        (A | {"collation": CASELESS}, {"a": "x"}, False),
        (A | {"partialFilterExpression": {"b": {"$gt": 5}}}, {"a": 1, "b": {"$gte": 6}}, True),
        (A | {"partialFilterExpression": {"b": {"$gt": 5}}}, {"a": 1, "b": {"$gte": 5}}, False),
        (A | {"partialFilterExpression": {"a": {"$type": "string"}}}, {"a": "x"}, True),
        (A | {"partialFilterExpression": {"a": {"$type": "int"}}}, {"a": 1}, False),
        (A | {"partialFilterExpression": {"a": {"$exists": True}}}, {"a": None}, False),
        ({"key": {"a": "hashed"}}, {"a": 1}, True),
        (WILD, {"a.b": {"$lt": 1}}, True),
        (WILD, {"a": {"b": 1}}, False),
        (WILD | {"wildcardProjection": {"a": 0}}, {"a.b": 1}, False),
    ],
    ids=ascii,
)
def test_what_an_index_serves(db, things, index, filter, is_used):
    create(db, **index)
    assert ("IXSCAN" in str(things.find(filter).explain())) == is_used


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"hint": "a_1"}, [9, 3, 2, 1, 0]),
        ({"hint": "b_1"}, [0, 2, 1, 3]),
        ({"hint": {"$natural": -1}}, [9, 3, 2, 1, 0]),
        ({"sort": {"$natural": -1}, "limit": 2}, [9, 3]),
        ({"hint": "a_1", "min": {"a": 3}}, [2, 1, 0]),
        ({"hint": "a_1", "max": {"a": 3}, "sort": {"a": -1}}, [3, 9]),
        ({"hint": "c_1"}, 2),
        ({"hint": "a_1", "sort": {"$natural": 1}}, 2),
        ({"hint": "a_1", "min": {"b": 3}}, 51174),
        ({"hint": "a_1", "min": {"a": 3}, "max": {"a": 3}}, 51175),
        ({"min": {"a": 3}}, 291),
    ],
    ids=ascii,
)
def test_hints(db, things, options, expected):
    things.insert_many([*({"_id": n, "a": 5 - n, "b": n % 2} for n in range(4)), {"_id": 9}])
    things.create_index("a")
    things.create_index("b", sparse=True)

    def find():
        return ids(db.documents().command("find", "things", **options)["cursor"]["firstBatch"])

    assert (code_of(find) or find()) == expected


def test_a_text_search_sorts_by_its_score_and_writes_none(things):
    things.create_index({"t": "text"})
    things.insert_many({"_id": n, "t": t} for n, t in enumerate(["tea and cake", "tea", "cake"]))
    tea = {"$text": {"$search": "tea"}}
    assert ids(things.find(tea, sort={"score": {"$meta": "textScore"}})) == [1, 0]
    things.update_many(tea, {"$set": {"n": 1}})
    assert things.find_one(1) == {"_id": 1, "t": "tea", "n": 1}


def test_a_count_by_index_fetches_nothing(db, things, monkeypatch):
    things.create_index("a")
    things.insert_many({"a": a} for a in (1, 2, 3, float("nan"), None, "x"))
    monkeypatch.setattr("facetdb.models.documents.queries.Search._unsorted", None)
    assert things.count_documents({"a": {"$lt": 3}}) == 2


def test_an_index_is_made_unique_in_two_steps(db, things):
    create(db, **A)
    things.insert_many([{"a": 1}, {"a": [1, 2]}])
    assert code_of(modify, db, unique=True) == 72
    assert modify(db, prepareUnique=True) == {"prepareUnique_old": False, "prepareUnique_new": True}
    with pytest.raises(BulkWriteError) as refused:
        things.insert_many([{"a": 2}, {"a": [3]}, {"a": 3}], ordered=False)
    assert [error["index"] for error in refused.value.details["writeErrors"]] == [0, 2]
    assert code_of(modify, db, unique=True) == 359
    things.delete_one({"a": 1})
    assert modify(db, unique=True) == {"unique_new": True}
    with pytest.raises(DuplicateKeyError):
        things.insert_one({"a": 2})


def at(clock, seconds):
    return datetime.fromtimestamp(clock() + seconds, UTC)


@pytest.mark.parametrize("direction", [1, -1])
def test_documents_expire_by_their_earliest_date(db, things, clock, direction):
    things.create_index({"t": direction}, expireAfterSeconds=100, partialFilterExpression={"k": 1})
    times = [at(clock, 0), [at(clock, 900), at(clock, 0)], at(clock, 200), 5, None]
    things.insert_many({"_id": n, "t": t, "k": 1} for n, t in enumerate(times))
    things.insert_one({"_id": 5, "t": at(clock, 0)})
    feed = db.changes("things")
    for seconds, left in (99, [0, 1, 2, 3, 4, 5]), (31, [2, 3, 4, 5]), (200, [3, 4, 5]):
        clock.advance(seconds)
        assert ids(things.find()) == left
    assert len(list(feed)) == 3


READERS = {
    "sql": lambda db, _: db.sql("SELECT count(*) FROM things").fetchone()[0],
    "export": lambda db, folder: db.export_file("things", folder / "things.jsonl").records,
    "mapreduce": lambda db, _: len(
        db.mapreduce("things", lambda each: [(each["_id"], 1)], lambda *_: [1]).fetchall()
    ),
}


@pytest.mark.parametrize("count", READERS.values(), ids=READERS)
def test_documents_expire_for_any_reader_without_a_writer(db, things, clock, tmp_path, count):
    things.create_index("t", expireAfterSeconds=100)
    things.insert_many({"_id": n, "t": at(clock, n)} for n in (0, 900))
    clock.advance(200)
    assert count(db, tmp_path) == 1


def test_expiry_goes_in_steps_and_follows_its_index(db, things, clock, monkeypatch):
    monkeypatch.setattr(expiring, "_STEP_DOCUMENTS", 4)
    create(db, **A)
    for ending, left in (lambda: modify(db, expireAfterSeconds=0), 0), (things.drop_indexes, 10):
        things.insert_many({"a": at(clock, 0)} for _ in range(10))
        ending()
        clock.advance(60)
        db.reclaim()
        assert things.count_documents({}) == left
