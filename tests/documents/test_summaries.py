"""A pipeline on the mirror gives the very bytes that it gives on the documents."""

import subprocess
import sys
from contextvars import Context
from datetime import datetime
from decimal import Decimal
from random import Random
from threading import Thread
from types import SimpleNamespace

import pymongo
import pytest
from bson import Code, DatetimeMS, Int64, ObjectId

import facetdb
from facetdb.core import cancelling, tallies
from facetdb.models.documents.pipeline.summaries import Summary
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import codec
from facetdb.sql.duck.workspace import Workspace
from facetdb.sql.names import KEY_NAME
from facetdb.sql.reading import mirror, tallying
from tests.proof.cells import use_tiny_mirrors

PLAINLY = {"hint": {"$natural": 1}}
BY_KIND = [{"$group": {"_id": "$kind", "total": {"$sum": "$n"}}}]

NUMBERS = {
    "int": lambda rng: rng.randrange(-3, 6),
    "long": lambda rng: Int64(rng.randrange(-3, 6)),
    "wide": lambda rng: rng.choice([1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**63 - 1]),
    "either": lambda rng: rng.choice([int, Int64])(rng.randrange(3)),
    "cents": lambda rng: rng.randrange(-200, 9999) / 100,
    "spread": lambda rng: rng.uniform(-1, 1) * 10.0 ** rng.choice([-320, -9, 0, 0, 0, 3, 16]),
    "halves": lambda rng: rng.choice([1, 2, 0, 0.5, 2.5, 0.1]),
    "alike": lambda rng: rng.choice([1, 1.0, 2, 0.3]),
    "zeros": lambda rng: rng.choice([0.0, -0.0, 1.5]),
    "money": lambda rng: Decimal(rng.randrange(-300, 900)).scaleb(-2),
    "ragged": lambda rng: Decimal(rng.choice(["1.5", "1.50", "1E+1", "-0.00"])),
}
OTHERS = {
    "text": lambda rng: rng.choice(["", "a", "A", "é", "a\0", "it's", "\uffff", "\U0001f600"]),
    "flag": lambda rng: rng.random() < 0.5,
    "day": lambda rng: datetime(rng.choice([1, 1969, 2020, 9999]), 1, 2, 3, 4, 5, 6000),
    "oid": lambda rng: ObjectId(bytes([rng.choice([0, 9, 10, 255])]) * 12),
}
ODD = [
    *(None, None, 1, 1.0, Int64(1), Decimal(1), 2**53 + 1, 1e308, float("nan"), float("inf")),
    *("a", Code("a"), b"a", True, DatetimeMS(2**62), [], [1, None], {}, {"int": [2]}),
]
MAKERS = NUMBERS | OTHERS


@pytest.fixture
def answered(monkeypatch):
    """For each pipeline of a form that the mirror takes, whether the mirror gave its groups."""
    outcomes, documents = [], Summary.documents

    def noted(summary):
        outcomes.append((found := documents(summary)) is not None)
        return found

    monkeypatch.setattr(Summary, "documents", noted)
    use_tiny_mirrors(monkeypatch.setattr)
    return outcomes


def outcome(things, pipeline, **options):
    try:
        return [
            (repr(each), codec.encode_result(each))
            for each in things.aggregate(pipeline, **options)
        ]
    except pymongo.errors.OperationFailure as error:
        return error.code


def fields(rng):
    return {name: make(rng) for name, make in MAKERS.items() if rng.random() < 0.9}


def document(rng):
    made = fields(rng) | {"in": fields(rng), "Int": rng.randrange(2)}
    made["tags"] = [rng.choice(["x", "y", "z", None]) for _ in range(rng.randrange(3))]
    made["lines"] = [fields(rng) for _ in range(rng.randrange(4))]
    return {name: value for name, value in made.items() if rng.random() < 0.95}


def disturb(things, rng):
    chosen = {"_id": rng.randrange(60)}
    place = rng.choice(["", "in."]) + rng.choice(list(MAKERS))
    things.update_one(chosen | {"in": {"$type": "object"}}, {"$set": {place: rng.choice(ODD)}})
    things.replace_one({"_id": rng.randrange(70)}, document(rng), upsert=True)
    things.delete_one({"_id": rng.randrange(60)})


class Pipelines:
    def __init__(self, rng):
        self.rng, self.places = rng, ["", "", "in."]

    def path(self, names=MAKERS):
        if self.rng.random() < 0.06:
            return self.rng.choice(["none", "in.none.x", "Int", "TEXT", "tags", "in", "lines.int"])
        return self.rng.choice(self.places) + self.rng.choice(list(names))

    def filter(self, depth=0):
        rng, path = self.rng, self.path()
        if depth < 2 and rng.random() < 0.2:
            return {rng.choice(["$and", "$or", "$nor"]): [self.filter(depth + 1) for _ in "ab"]}

        def value():
            make = MAKERS.get(path.rpartition(".")[2], NUMBERS["int"])
            stranger = rng.choice([*MAKERS.values(), lambda rng: rng.choice(ODD)])
            return rng.choice([make, make, stranger])(rng)

        compared = {rng.choice(["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"]): value()}
        listed = {rng.choice(["$in", "$nin"]): [value() for _ in range(rng.choice([0, 2, 10]))]}
        exists = {"$exists": rng.random() < 0.7}
        return {path: rng.choice([compared, compared, {"$not": compared}, listed, exists, None])}

    def number(self, depth=0):
        rng = self.rng
        if depth > 1 or rng.random() < 0.7:
            return "$" + self.path(NUMBERS)
        constant = rng.choice([2, -1, 2**31, Int64(3), 0.1, 2.0, Decimal("1.10"), None])
        operands = [self.number(depth + 1), rng.choice([self.number(depth + 1), constant])]
        name = rng.choice(["$add", "$subtract", "$multiply"])
        return {name: operands + [constant] * (name != "$subtract" and rng.random() < 0.2)}

    def accumulator(self):
        rng = self.rng
        counts = [{"$sum": rng.choice([1, 1, 2**30, Int64(1)])}, {"$count": {}}]
        totals = [{name: self.number()} for name in ("$sum", "$sum", "$avg")]
        return rng.choice([*counts, *totals, {rng.choice(["$min", "$max"]): "$" + self.path()}])

    def pipeline(self):
        rng, stages = self.rng, []
        for name in rng.choice([[], [], ["lines"], ["lines"], ["tags"], ["lines", "tags"]]):
            stages += [{"$match": self.filter()}] * (rng.random() < 0.3) + [{"$unwind": f"${name}"}]
            self.places += ["lines."] * 4 * (name == "lines")
        stages += [{"$match": self.filter()}] * (rng.random() < 0.5)
        key = "$tags" if {"$unwind": "$tags"} in stages else "$" + self.path()
        keys = [key, key, key, None, 1, {"a": key}, {"a": key, "b": "$" + self.path()}]
        group = {"_id": rng.choice(keys)}
        group |= {name: self.accumulator() for name in "xy"[: rng.randrange(1, 3)]}
        last = rng.choice([{"$group": group}] * 8 + [{"$count": "x"}, {"$sortByCount": key}])
        order = {"x": rng.choice([1, -1]), **rng.choice([{}, {"_id": -1}])}
        later = [{"$sort": order}, {"$limit": rng.randrange(1, 4)}]
        return [*stages, last, *rng.choice([[], later[:1], later[1:], later, later])]


def agree(things, rng, count):
    for _ in range(count):
        pipeline = Pipelines(rng).pipeline()
        options = {"collation": {"locale": "en", "strength": 1}} if rng.random() < 0.05 else {}
        expected = outcome(things, pipeline, **options, **PLAINLY)
        assert outcome(things, pipeline, **options) == expected, pipeline


def test_the_mirror_gives_what_the_documents_give(db, answered, long, engine):
    asked = 0
    for seed in range(40) if long else [int(engine == "postgres")]:
        rng, things = Random(seed), db.collection(f"things{seed}")
        things.insert_many([{"_id": number, **document(rng)} for number in range(60)])
        for indexed in [], [], ["int", "text", "in.cents"], ["oid", "lines.int", "halves"]:
            for name in indexed:
                things.create_index([(name, rng.choice([1, -1]))], sparse=rng.random() < 0.3)
            agree(things, rng, 25)
            disturb(things, rng)
            with db.transaction() as tx:
                disturb(tx.collection(things.name), rng)
                agree(tx.collection(things.name), rng, 5)
            asked += 30
    assert sum(answered) > asked * 0.4


@pytest.mark.parametrize("size", [3, 40, 1500])
def test_doubles_add_up_to_the_last_digit(things, answered, size):
    rng = Random(size)
    things.insert_many(
        {"kind": number // size, "n": NUMBERS[name](rng), "m": rng.uniform(-1, 1)}
        for number, name in enumerate(["cents"] * 3000 + ["spread"] * 1500)
    )
    group = {"_id": "$kind", "n": {"$sum": "$n"}, "m": {"$avg": {"$multiply": ["$m", 0.1]}}}
    assert outcome(things, [{"$group": group}]) == outcome(things, [{"$group": group}], **PLAINLY)
    assert answered == [True]


def test_null_and_missing_stay_apart_among_several_keys(things, answered):
    things.insert_many([{"a": 0}, *({"a": 0, "b": b} for b in [None, None, None, 1, 1])])
    counted = {"$group": {"_id": {"a": "$a", "b": "$b"}, "n": {"$sum": 1}}}
    rarest = things.aggregate([counted, {"$sort": {"n": 1}}, {"$limit": 1}])
    assert list(rarest) == [{"_id": {"a": 0}, "n": 1}]
    assert answered == [False]


def test_any_name_and_any_depth_of_operators_will_do(things, answered):
    names = ['a"b', "it's", "k", "c0", "place", "r", "element0", "rowid", " ", "_rest", KEY_NAME]
    things.insert_many(dict.fromkeys(names, n % 2) | {"n": n} for n in range(6))
    groups = [{"_id": f"${name}", "x": {"$sum": "$n"}} for name in names]
    pipelines = [[{"$group": group}] for group in groups]
    for depth, width in (70, 1), (15, 15), (70, 15):
        wanted, number = {"n": 1}, "$n"
        for _ in range(depth):
            wanted, number = {"$nor": [wanted]}, {"$add": [number, *[0.5] * width]}
        pipelines.append([{"$match": wanted}, {"$group": {"_id": 1, "x": {"$sum": number}}}])
    for pipeline in pipelines:
        assert outcome(things, pipeline) == outcome(things, pipeline, **PLAINLY), pipeline
    assert answered == [True] * 9 + [False] * 2 + [True] * 2


def test_a_view_and_a_served_client_use_it(db, things, answered):
    things.insert_many({"kind": number % 2, "n": number} for number in range(10))
    db.documents().command("create", "late", viewOn="things", pipeline=[{"$match": {"n": 9}}])
    with db.serve() as server, pymongo.MongoClient(server.mongo_url) as client:
        assert list(client.main.late.aggregate(BY_KIND)) == [{"_id": 1, "total": 9}]
        assert client.main.things.count_documents({"kind": 1}) == 5
        plan = client.main.command("aggregate", "late", pipeline=BY_KIND, explain=True)
        assert plan["queryPlanner"]["winningPlan"]["inputStage"] == {"stage": "MIRRORSCAN"}
    assert answered == [True, True]


def test_an_index_is_kept_to_unless_it_leaves_many(things, answered, monkeypatch):
    monkeypatch.setattr(tallies, "BUILD_COST", 3)
    things.insert_many({"kind": number % 3, "n": -number} for number in range(400))
    things.create_index("n")

    def answers(found, times, **options):
        pipeline = [{"$match": {"n": {"$gt": -found}}}, *BY_KIND]
        expected = outcome(things, pipeline, **PLAINLY)
        answered.clear()
        assert all(outcome(things, pipeline, **options) == expected for _ in range(times))
        return [*answered]

    assert not any(answers(5, 6) + answers(400, 6, maxTimeMS=15_000))
    assert answers(400, 4) == [False, False, False, True]
    assert [answers(found, 1) for found in (2, 4, 5)] == [[], [False], [True]]


def test_a_small_collection_is_counted_again_only_after_writes(things, monkeypatch):
    things.insert_one({"kind": 0, "n": 1})
    list(things.aggregate(BY_KIND))
    monkeypatch.setattr(Documents, "scan", None)
    assert all(list(things.aggregate(BY_KIND)) for _ in range(20))


def test_it_counts_as_reading_every_document(db, things, answered):
    things.insert_many({"kind": 0, "n": 1} for _ in range(10))

    def overtaken():
        with db.transaction() as tx:
            tx.collection("totals").insert_many(tx.collection("things").aggregate(BY_KIND))
            Context().run(things.insert_one, {"kind": 0, "n": 1})

    with pytest.raises(facetdb.Conflict):
        overtaken()
    assert answered == [True]


def test_a_mirror_is_built_once_plain_reads_have_cost_as_much(things, answered, monkeypatch):
    monkeypatch.setattr(tallies, "BUILD_COST", 3)
    things.insert_many({"kind": 0, "n": 1} for _ in range(10))
    for total in 10, 20:
        for options in [{"maxTimeMS": 15_000}, {}, {}, {"maxTimeMS": 15_000}]:
            assert list(things.aggregate(BY_KIND, **options)) == [{"_id": 0, "total": total}]
        things.update_many({}, {"$inc": {"n": 1}})
    assert answered == [False, False, True, True] * 2


def test_the_documents_are_read_if_no_mirror_can_be_written(things, answered, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(mirror.files, "write_parts", refuse)
    things.insert_many({"kind": 0, "n": 1} for _ in range(10))
    assert list(things.aggregate(BY_KIND)) == [{"_id": 0, "total": 10}]
    assert answered == [False]


def test_a_build_that_takes_too_long_leaves_time_for_the_documents(things, answered, monkeypatch):
    granted = []

    def expired(seconds):
        granted.append(seconds)
        return cancellation(1e-9)

    things.insert_many({"kind": 0, "n": 1} for _ in range(10))
    cancellation = cancelling.Cancellation
    monkeypatch.setattr(
        tallying, "cancelling", SimpleNamespace(**vars(cancelling) | {"Cancellation": expired})
    )
    assert list(things.aggregate(BY_KIND, maxTimeMS=600_000)) == [{"_id": 0, "total": 10}]
    assert answered == [False]
    assert 0 < granted[0] <= 300


def test_a_wait_for_the_build_of_another_thread_can_be_cancelled(things, answered, monkeypatch):
    things.insert_many({"kind": 0, "n": 1} for _ in range(10))
    write_parts, errors = mirror.files.write_parts, []

    def ask():
        request = cancelling.Cancellation(on_wait=lambda: request.cancel())
        try:
            with request:
                list(things.aggregate(BY_KIND))
        except facetdb.Cancelled as error:
            errors.append(error)

    def write_beside_another(*arguments):
        (other := Thread(target=ask)).start()
        other.join(30)
        assert errors
        return write_parts(*arguments)

    monkeypatch.setattr(mirror.files, "write_parts", write_beside_another)
    assert list(things.aggregate(BY_KIND)) == [{"_id": 0, "total": 10}]


def test_a_cancel_is_heeded(things, answered, monkeypatch):
    things.insert_many({"kind": 0, "n": 1} for _ in range(10))
    request = cancelling.Cancellation()
    monkeypatch.setattr(Workspace, "show", lambda *_: request.cancel())
    with pytest.raises(facetdb.Cancelled), request:
        list(things.aggregate(BY_KIND))


@pytest.mark.sqlite
def test_a_small_collection_does_not_load_duckdb():
    script = f"""
import sys, facetdb
things = facetdb.open(":memory:").collection("things")
things.insert_many([{{"n": 1}} for _ in range(100)])
print([next(things.aggregate({BY_KIND}))["total"] for _ in range(9)][-1], "duckdb" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "100 False\n"
