"""Collections under grants and labels: what a user is shown, and what their writes leave."""

from datetime import UTC, datetime, timedelta

import pytest
from pymongo import CursorType, InsertOne, UpdateOne
from pymongo.errors import DuplicateKeyError, WriteError

import facetdb
from facetdb import AccessDenied
from tests.security.users import audit, user

STORED = [
    {"_id": 1, "card": "4111", "n": 1, "pay": {"cvv": 7, "kind": "visa"}},
    {"_id": 2, "n": 2, "items": [{"cost": 5, "sku": "a"}, {"sku": "b"}], "vis": "eu"},
    {"_id": 3, "n": 1, "vis": "pci"},
    {"_id": 4, "n": 1, "vis": "eu&"},
]
SHOWN = [
    {"_id": 1, "n": 1, "pay": {"kind": "visa"}},
    {"_id": 2, "n": 2, "items": [{"sku": "a"}, {"sku": "b"}], "vis": "eu"},
]
WRITE = "SELECT, INSERT, UPDATE, DELETE"


@pytest.fixture
def orders(db):
    db.collection("orders").insert_many(STORED)
    db.sql("""
        LABEL orders.card AS 'pci'; LABEL orders.pay.cvv AS 'pci';
        LABEL orders.items.cost AS 'pci'; LABEL orders BY vis
    """)
    return db.collection("orders")


@pytest.fixture
def ana(db, orders):
    return user(db, "ALL ON SCHEMA main", labels=["eu"], name="ana")


@pytest.fixture
def hers(ana):
    return ana.collection("orders")


def events(stream, *fields):
    found = iter(stream.try_next, None)
    return [(each["operationType"], *(each.get(name) for name in fields)) for each in found]


def watch(subject, **options):
    return subject.watch(max_await_time_ms=0, **options)


# Reading


def test_a_user_reads_what_is_open_and_no_more(db, orders, hers):
    orders.create_index("n")
    orders.create_index("card")
    assert list(hers.find()) == SHOWN
    assert [hers.find_one(n) for n in (1, 2, 3, 4)] == [*SHOWN, None, None]
    assert hers.count_documents({"n": 1}) == 1
    assert hers.count_documents({"card": None}) == hers.estimated_document_count() == 2
    assert hers.distinct("items.cost") == []
    assert list(hers.index_information()) == ["_id_", "n_1"]
    assert hers.database.command("collStats", "orders")["count"] == 2
    cleared = user(db, "SELECT ON orders", labels=["eu", "pci"])
    assert list(cleared.collection("orders").find()) == STORED[:3]


@pytest.mark.parametrize("path", ["_id", "_id.part", 'items."0".cost', '"."'])
def test_a_label_that_could_not_be_kept_is_refused(db, orders, path):
    with pytest.raises(facetdb.InvalidArgument):
        db.sql(f"LABEL orders.{path} AS 'pci'")


def test_a_view_and_a_join_have_the_rights_of_their_reader(db, orders, ana):
    db.documents().create_collection("cards", viewOn="orders", pipeline=[{"$project": {"card": 1}}])
    assert list(ana.collection("cards").find()) == [{"_id": 1}, {"_id": 2}]
    with pytest.raises(AccessDenied, match=r"SELECT on main\.orders"):
        user(db, "SELECT ON cards").collection("cards").find_one()
    db.sql("CREATE TABLE pins (n INT PRIMARY KEY, pin TEXT); INSERT INTO pins VALUES (1, '0000')")
    db.sql("LABEL pins.pin AS 'pci'")
    join = [{"$lookup": {"from": "pins", "localField": "n", "foreignField": "n", "as": "pins"}}]
    assert next(ana.collection("orders").aggregate(join))["pins"] == [{"n": 1, "pin": None}]
    with pytest.raises(AccessDenied, match=r"SELECT on main\.pins"):
        user(db, "SELECT ON orders").collection("orders").aggregate(join)


def test_listings_and_totals_leave_out_what_may_not_be_read(db, orders):
    db.collection("other").insert_one({})
    db.collection("far", namespace="away").insert_one({})
    ben = user(db, "SELECT ON orders")
    assert ben.documents().list_collection_names() == ["orders"]
    totals = ben.documents().command("dbStats")
    assert (totals["collections"], totals["objects"]) == (1, 1)
    listed = ben.documents("admin").command("listDatabases", nameOnly=True)
    assert listed["databases"] == [{"name": "main"}]


def test_scripts_leave_nothing_for_the_next_user(orders, hers):
    keep = "(globalThis.kept = Object.prototype.kept = this.card || globalThis.kept) != null"
    assert orders.count_documents({"$where": keep}) == 4
    assert hers.count_documents({"$where": "'kept' in globalThis || 'kept' in {}"}) == 0


# Writing


def test_writes_keep_hidden_fields_in_their_places_and_their_indexes(orders, hers):
    orders.create_index([("n", 1), ("card", 1)])
    hers.replace_one({"_id": 1}, {"n": 5, "pay": {"kind": "amex"}})
    hers.update_one({"_id": 2}, {"$push": {"items": {"$each": [{"sku": "z"}], "$position": 0}}})
    assert hers.update_many({"n": 1}, {"$set": {"seen": True}}).matched_count == 0
    first = {"_id": 1, "card": "4111", "n": 5, "pay": {"cvv": 7, "kind": "amex"}}
    assert repr(orders.find_one({"n": 5, "card": "4111"})) == repr(first)
    assert orders.find_one(2)["items"] == [{"sku": "z"}, *STORED[1]["items"]]


def test_a_write_returns_the_document_as_it_would_be_read(orders, hers):
    after = hers.find_one_and_update({"_id": 1}, {"$unset": {"pay": 1}}, return_document=True)
    assert after == hers.find_one(1) == {"_id": 1, "n": 1, "pay": {}}
    assert hers.update_one({"_id": 1}, {"$unset": {"pay": 1}}).modified_count == 0
    change = {"$set": {"card": "5500"}}
    assert hers.find_one_and_update({"_id": 9}, change, None, None, True, True) == {"_id": 9}
    assert (orders.find_one(1)["pay"], orders.find_one(9)["card"]) == ({"cvv": 7}, "5500")


@pytest.mark.parametrize(
    "write",
    [
        lambda c: c.update_one({"_id": 1}, {"$set": {"CARD": "x"}}),
        lambda c: c.update_one({"_id": 2}, {"$set": {"card": "x"}}),
        lambda c: c.update_one({"_id": 1}, {"$set": {"pay": 0}}),
        lambda c: c.update_one({"_id": 2}, {"$pop": {"items": 1}}),
        lambda c: c.update_many({}, {"$set": {"vis": "pci"}}),
        lambda c: c.insert_many([{"_id": 8}, {"vis": "eu|"}]),
        lambda c: c.bulk_write([InsertOne({}), UpdateOne({}, {"$inc": {"pay.cvv": 1}})]),
        lambda c: c.insert_one({}, bypass_document_validation=True),
        lambda c: c.update_one({}, {"$set": {"n": 0}}, bypass_document_validation=True),
        lambda c: c.aggregate([{"$merge": "orders"}], bypassDocumentValidation=True),
        lambda c: c.delete_one({"_id": 2}),
        lambda c: c.aggregate([{"$out": "orders"}]),
        lambda c: c.aggregate([{"$set": {"card": 1}}, {"$merge": "orders"}]),
        lambda c: c.create_index("card"),
        lambda c: c.rename("plain"),
        lambda c: c.drop(),
        lambda c: c.database.command("dropDatabase"),
        lambda c: c.database.validate_collection("orders"),
    ],
)
def test_what_would_touch_hidden_data_is_refused_and_recorded_once(db, orders, hers, write):
    with pytest.raises(AccessDenied):
        write(hers)
    assert list(orders.find()) == STORED
    assert audit(db, "who", where="event = 'refusal'") == [("ana",)]


def test_collisions_do_not_show_what_they_hit(db, orders, hers):
    orders.insert_one({"_id": 5, "card": "4111", "n": 6})
    orders.create_index(
        [("card", 1), ("n", 1)], unique=True, partialFilterExpression={"card": "4111"}
    )
    rule = {"properties": {"card": {"maxLength": 1}}}
    validator = {"$or": [{"n": {"$ne": 9}}, {"$jsonSchema": rule}]}
    db.documents().command("collMod", "orders", validator=validator)
    for number, kind in (6, AccessDenied), (9, WriteError):
        with pytest.raises(kind) as raised:
            hers.update_one({"_id": 1}, {"$set": {"n": number}})
        assert "4111" not in repr((raised.value, getattr(raised.value, "details", None)))
    with pytest.raises(DuplicateKeyError) as raised:
        hers.insert_one({"_id": 3})
    assert raised.value.details["keyValue"] == {"_id": 3}


def test_an_index_that_is_shown_gives_its_own_reason(orders, hers):
    orders.create_index([("spot", "2dsphere")])
    with pytest.raises(WriteError) as raised:
        hers.update_one({"_id": 1}, {"$set": {"spot": [500, 0]}})
    assert raised.value.code == 16755
    assert "4111" not in repr(raised.value.details)


def test_a_user_cannot_have_a_ttl_index_delete_hidden_fields(orders, hers, clock):
    now, day = datetime.fromtimestamp(clock(), UTC), timedelta(days=1)
    orders.create_index("at", expireAfterSeconds=60, partialFilterExpression={"n": 2})
    orders.update_many({}, {"$set": {"at": now + day}})
    for number, change in (2, {"at": now}), (2, {"at": [now + day * 2, now]}), (1, {"n": 2}):
        with pytest.raises(AccessDenied, match="TTL"):
            hers.update_one({"_id": number}, {"$set": change})
    assert hers.update_many({}, {"$set": {"at": now + day * 2}}).modified_count == 2
    clock.advance(3 * 86_400)
    assert hers.distinct("_id") == [1]


def test_each_write_needs_its_own_grants(db):
    def notes(*privileges):
        return user(db, f"{', '.join(privileges)} ON notes").collection("notes")

    def merge(reader, **modes):
        stages = [{"$documents": [{"_id": 1, "n": 3}]}, {"$merge": {"into": "notes", **modes}}]
        reader.database.aggregate(stages)

    for create in (
        lambda: notes("INSERT").insert_one({"_id": 1}),
        lambda: notes("SELECT", "INSERT", "UPDATE").replace_one({"_id": 1}, {}, upsert=True),
        lambda: merge(notes("SELECT", "INSERT"), whenMatched="keepExisting"),
    ):
        db.collection("notes").drop()
        create()
        assert db.collection("notes").distinct("_id") == [1]
    merge(notes("SELECT", "UPDATE"), whenNotMatched="discard")
    for write, missing in [
        (lambda: notes("UPDATE").update_one({"n": 3}, {"$set": {"n": 4}}), "SELECT"),
        (lambda: notes("DELETE").delete_one({"n": 3}), "SELECT"),
        (lambda: notes("SELECT", "UPDATE").replace_one({}, {}, upsert=True), "INSERT"),
        (lambda: merge(notes("SELECT", "INSERT")), "UPDATE"),
    ]:
        with pytest.raises(AccessDenied, match=f"granted {missing}"):
            write()
    assert list(db.collection("notes").find()) == [{"_id": 1, "n": 3}]


def test_a_database_is_dropped_whole_or_not_at_all(db):
    for name in "ab":
        db.collection(name, namespace="shop").insert_one({})
    with pytest.raises(AccessDenied):
        user(db, "ALL ON shop.a").documents("shop").command("dropDatabase")
    assert db.documents("shop").list_collection_names() == ["a", "b"]
    user(db, "ALL ON SCHEMA shop").documents("shop").command("dropDatabase")
    assert db.documents("shop").list_collection_names() == []


def test_labels_follow_a_rename_and_outlast_a_replacement(db, ana):
    db.collection("a").insert_one({"_id": 1, "card": "4111"})
    db.sql("LABEL a.card AS 'pci'")
    cleared = user(db, "ALL ON SCHEMA main", labels=["pci"])
    cleared.collection("a").rename("b")
    cleared.collection("b").aggregate([{"$out": "a"}])
    assert [ana.collection(name).find_one() for name in "ab"] == [{"_id": 1}] * 2


def test_a_capped_collection_is_tailed_through_its_veil(db, ana):
    log = db.documents().create_collection("log", capped=True, size=4096, max=4)
    log.insert_many([{"_id": 1}, {"_id": 2, "vis": "pci"}, {"_id": 3}])
    db.sql("LABEL log BY vis")
    hers = ana.collection("log")
    tail = hers.find(cursor_type=CursorType.TAILABLE)
    assert list(tail) == [{"_id": 1}, {"_id": 3}]
    with pytest.raises(AccessDenied, match="capped"):
        hers.insert_one({})
    assert hers.update_one({"_id": 3}, {"$set": {"n": 1}}).modified_count == 1
    assert hers.delete_one({"_id": 1}).deleted_count == 1
    log.insert_many([{"_id": 4}, {"_id": 5}])
    assert next(tail) == {"_id": 4}
    db.sql("REVOKE ALL ON SCHEMA main FROM ana")
    with pytest.raises(AccessDenied):
        next(tail)


def test_a_revocation_reaches_results_that_are_already_computed(db, hers):
    unread, begun = hers.aggregate([{"$sort": {"n": 1}}]), hers.find().sort("n")
    next(begun)
    db.sql("REVOKE LABEL 'eu' FROM ana")
    for cursor in unread, begun:
        with pytest.raises(AccessDenied, match="narrowed"):
            next(cursor)


# Change streams


@pytest.mark.parametrize("of_database", [False, True])
def test_a_stream_shows_changes_as_they_look_through_the_veil(orders, hers, of_database):
    subject = hers.database if of_database else hers
    images = {"full_document": "updateLookup", "full_document_before_change": "required"}
    stream = watch(subject, **images)
    orders.update_one({"_id": 1}, {"$set": {"card": "5500"}})
    orders.update_one({"_id": 3}, {"$set": {"n": 8}})
    orders.update_one({"_id": 1}, {"$set": {"n": 2, "pay.cvv": 8}, "$unset": {"card": 1}})
    orders.update_one({"_id": 2}, {"$set": {"vis": "pci"}})
    orders.update_one({"_id": 3}, {"$set": {"vis": None, "card": "6011"}})
    orders.delete_one({"_id": 4})
    changed = {"updatedFields": {"n": 2}, "removedFields": [], "truncatedArrays": []}
    assert events(stream, "fullDocumentBeforeChange", "fullDocument", "updateDescription") == [
        ("update", SHOWN[0], SHOWN[0] | {"n": 2}, changed),
        ("delete", SHOWN[1], None, None),
        ("insert", None, {"_id": 3, "n": 8, "vis": None}, None),
    ]


def test_following_needs_only_select_and_serves_everyone(db, orders):
    db.sql("LABEL orders.n AS 'pci'; CREATE VIEW closed AS SELECT 1")
    reader = user(db, "SELECT ON SCHEMA main")
    hers, owners = watch(reader.documents()), watch(db.documents())
    orders.insert_one({"_id": 9, "n": 1})
    assert events(hers, "fullDocument") == [("insert", {"_id": 9})]
    assert events(owners, "fullDocument") == [("insert", {"_id": 9, "n": 1})]
    with pytest.raises(AccessDenied):
        watch(user(db, "SELECT ON orders").documents())


def test_a_stream_is_under_todays_policy_also_for_what_it_has_read(db, orders, hers):
    stream = watch(hers)
    orders.insert_many([{"_id": 7, "n": 1, "vis": "eu"}, {"_id": 8, "n": 1}, {"_id": 9, "n": 1}])
    assert stream.try_next()["fullDocument"] == {"_id": 7, "n": 1, "vis": "eu"}
    token = stream.resume_token
    db.sql("LABEL orders.n AS 'pci'; REVOKE LABEL 'eu' FROM ana")
    rest = [("insert", {"_id": 8}), ("insert", {"_id": 9})]
    assert events(stream, "fullDocument") == rest
    resumed = watch(hers, resume_after=token)
    assert resumed.try_next()["fullDocument"] == {"_id": 8}
    assert events(watch(hers, resume_after=resumed.resume_token), "fullDocument") == rest[1:]
    db.sql("REVOKE ALL ON SCHEMA main FROM ana")
    with pytest.raises(AccessDenied):
        resumed.try_next()


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("GRANT SELECT ON b TO ben", [("insert", {"_id": 1, "card": "4111"}), ("rename", None)]),
        (
            "GRANT SELECT ON b TO ben; LABEL b.card AS 'pci'",
            [("insert", {"_id": 1}), ("rename", None)],
        ),
        ("SELECT 1", [("drop", None)]),
        ("GRANT SELECT ON b TO ben; LABEL b.card AS 'pci'; DROP TABLE b", [("rename", None)]),
        ("DROP TABLE b", [("insert", {"_id": 1, "card": "4111"}), ("drop", None)]),
    ],
)
def test_the_past_of_a_renamed_or_dropped_collection_fails_closed(db, then, expected):
    stream = watch(user(db, "SELECT ON a", name="ben").collection("a"))
    db.collection("a").insert_one({"_id": 1, "card": "4111"})
    db.collection("a").rename("b")
    db.sql(then)
    assert events(stream, "fullDocument") == [*expected, ("invalidate", None)]
