"""The set, the counter and the map, against models that keep every tombstone."""

from contextlib import ExitStack, suppress
from decimal import Decimal
from itertools import count, permutations
from random import Random

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.models.buckets import contents, merges, store
from facetdb.models.buckets.clocks import NOTHING
from tests.buckets.sides import Cut, as_new_process, converge

_tags = count()


class Tagged:
    """Each addition has a tag of its own, and a removal buries the tags that it has seen."""

    def __init__(self):
        self.added, self.buried = set(), set()

    def items(self):
        return {item for item, _ in self.added - self.buried}

    def become(self, items):
        self.buried |= {each for each in self.added if each[0] not in items}
        self.added |= {(item, next(_tags)) for item in items - self.items()}

    def join(self, other):
        self.added |= other.added
        self.buried |= other.buried


class OfSet(Tagged):
    def expects(self, value):
        return value == self.items()

    def change(self, rng, value):
        return value ^ set(rng.sample(["tea", "jam", 7, b"\0", (1, "x")], rng.randrange(3)))

    note = Tagged.become


class OfCounter(Tagged):
    def expects(self, value):
        return value == sum(amount for amount, _ in self.added)

    def change(self, rng, value):
        return value + rng.randrange(-3, 9)

    def note(self, new):
        self.added.add((new - sum(amount for amount, _ in self.added), next(_tags)))


class OfMap(Tagged):
    """Its items are paths with their values. Of a field's rival values, the merge shows one."""

    def flat(self, value):
        listed = {(("list", item), None) for item in value.get("list", ())}
        inner = {(("inner", name), each) for name, each in value.get("inner", {}).items()}
        return listed | inner | {((name,), value[name]) for name in "xy" if name in value}

    def expects(self, value):
        flat = self.flat(value)
        return flat <= self.items() and dict(flat).keys() == dict(self.items()).keys()

    def change(self, rng, value):
        holder = rng.choice([value, value.setdefault("inner", {})])
        match rng.randrange(5):
            case 0 | 1:
                value["list"] = sorted(set(value.get("list", ())) ^ {rng.randrange(4)})
            case 2 | 3:
                holder[rng.choice("xy")] = rng.randrange(3)
            case 4:
                holder.pop(rng.choice(["x", "y", "list", "inner"]), None)
        return value

    def note(self, new):
        self.become(self.flat(new))


MODELS = {"set": OfSet, "counter": OfCounter, "map": OfMap}


def siblings(db):
    def read(txn):
        return store.read(txn, catalog.find(txn, "main", "b"), "k").siblings

    return db._runner.read(read)


@pytest.mark.parametrize("merge", MODELS)
def test_a_merge_agrees_with_its_model(merge, new_db, long):
    for seed in range(100 if long else 3):
        with ExitStack() as stack:
            rng, dbs = Random(seed), [stack.enter_context(new_db()) for _ in range(3)]
            models, most = [MODELS[merge]() for _ in dbs], 0
            for db in dbs:
                db.create_bucket("b", merge=merge)
            for _ in range(120):
                n, m = rng.sample(range(3), 2)
                db, model, luck = dbs[n], models[n], rng.random()

                def change(value, model=model, rng=rng):
                    return model.change(rng, value)

                if luck < 0.6:
                    model.note(db.bucket("b").update("k", change))
                elif luck < 0.85:
                    facetdb.sync(db, dbs[m], "b")
                    model.join(models[m])
                    models[m].join(model)
                elif luck < 0.93:
                    as_new_process(db)
                else:
                    with suppress(Cut), db.transaction() as tx:
                        tx.bucket("b").update("k", change)
                        tx.bucket("b").update("k", change)
                        raise Cut
                assert model.expects(db.bucket("b").merged("k")), seed
                most = max(most, len(versions := siblings(db)))
                for order in permutations(versions) if len(versions) > 1 else ():
                    for again in (order, order + order[:1]):
                        value = merges.merged(merge, again).value()
                        assert unordered(value) == unordered(db.bucket("b").merged("k"))
            converge(dbs)
            for other in models:
                models[0].join(other)
            assert models[0].expects(dbs[2].bucket("b").merged("k"))
            assert most > 1


def unordered(value):
    return {**value, "list": sorted(value.get("list", ()))} if isinstance(value, dict) else value


@pytest.fixture
def apart(db, new_db):
    """Gives the bucket once two databases have each changed one value, and have been synced."""
    with new_db() as other:

        def merged(start, one, another, merge=None):
            db.bucket("b").put("k", start)
            facetdb.sync(db, other, "b")
            db.bucket("b").update("k", one, merge)
            other.bucket("b").update("k", another, merge)
            facetdb.sync(db, other, "b")
            return db.bucket("b")

        yield merged


def test_a_cart_keeps_both_changes(apart):
    start = {"items": ["tea", "cup"], "total": Decimal("1.50"), "note": "ring"}
    bucket = apart(
        start,
        lambda cart: {"items": ["cup"], "total": cart["total"]},
        lambda cart: cart | {"items": [*cart["items"], "jam", "jam"], "total": Decimal("2.50")},
    )
    whole = {"items": ["cup", "jam", "jam"], "total": Decimal("2.50")}
    assert (len(bucket.get("k").values), bucket.merged("k")) == (2, whole)
    assert bucket.update("k", lambda cart: cart) == whole
    assert bucket.get("k").values == [whole]


def test_without_a_merge_rival_values_are_not_chosen_between(apart):
    bucket = apart({"a": {"n": 1}}, lambda _: {"a": {"n": 2}}, lambda _: {"a": {"n": 3}})
    with pytest.raises(facetdb.Unmerged, match=r"a\.n"):
        bucket.update("k", lambda value: value)
    assert len(bucket.get("k").values) == 2
    assert bucket.merged("k", "map") == {"a": {"n": 3}}
    lowest = bucket.update("k", dict, lambda values: min(values, key=lambda each: each["a"]["n"]))
    assert bucket.get("k").values == [lowest] == [{"a": {"n": 2}}]


def test_a_number_that_was_put_is_counted_once(apart):
    assert apart(10, lambda n: n + 1, lambda n: n - 3, "counter").merged("k", "counter") == 8


@pytest.mark.parametrize(
    ("merge", "first", "change", "blind", "whole"),
    [
        ("set", ["tea"], lambda items: items | {"jam"}, ["cup"], {"tea", "jam", "cup"}),
        ("counter", 10, lambda n: n + 1, 5, 16),
    ],
)
def test_a_blind_put_takes_nothing_from_what_its_process_put_before(
    target, merge, first, change, blind, whole
):
    with facetdb.open(target) as db, facetdb.open(target) as another:
        db.bucket("b").put("k", first)
        another.bucket("b").update("k", change, merge)
        db.bucket("b").put("k", blind)
        assert db.bucket("b").merged("k", merge) == whole


def test_a_counter_refuses_a_put_that_would_count_twice(db):
    visits = db.create_bucket("visits", merge="counter")
    visits.put("k", 10)
    got = visits.get("k")
    visits.update("k", lambda n: n + 1)
    with pytest.raises(facetdb.InvalidArgument, match="counted twice"):
        visits.put("k", 11, got.context)
    assert visits.merged("k") == 11
    visits.delete("k", visits.get("k").context)
    visits.put("k", 3)
    assert visits.merged("k") == 3


@pytest.mark.parametrize("added", [["jam"], ["tea"], ["tea", "jam", "tea"]])
def test_a_repeated_item_that_was_removed_stays_removed(db, new_db, apart, added):
    bucket = apart(["tea"], lambda _: [], lambda items: [*items, "tea"])
    assert bucket.merged("k") == ["tea"]
    with new_db() as other:
        facetdb.sync(db, other, "b")
        other.bucket("b").update("k", lambda _: [])
        for _ in range(2):
            bucket.update("k", lambda items: items + added)
        facetdb.sync(db, other, "b")
    assert sorted(bucket.merged("k")) == sorted(added * 2)


def test_a_removed_list_does_not_come_back_empty(db, new_db, apart):
    start = {"cart": {"items": ["tea"]}}
    bucket = apart(start, lambda _: {}, lambda _: {"cart": {"items": ["tea", "jam"]}})
    assert bucket.merged("k") == {"cart": {"items": ["jam"]}}
    with new_db() as other:
        facetdb.sync(db, other, "b")
        other.bucket("b").update("k", lambda _: {})
        bucket.update("k", lambda value: value | {"seen": 1})
        facetdb.sync(db, other, "b")
    assert bucket.merged("k") == {"seen": 1}


def test_a_bucket_that_is_made_again_loses_no_increment(db, new_db):
    with new_db() as other:
        db.bucket("b").update("k", lambda n: n + 5, "counter")
        facetdb.sync(db, other, "b")
        db.drop_bucket("b")
        db.bucket("b").update("k", lambda n: n + 1, "counter")
        facetdb.sync(db, other, "b")
        assert other.bucket("b").merged("k", "counter") == 6


@pytest.mark.parametrize(
    ("stored", "merge", "change", "said"),
    [
        ("text", "counter", abs, "is an int"),
        (1, "counter", lambda n: n + 0.5, "is an int"),
        (2**63, "counter", lambda n: n * 2, "64 bits"),
        ({"a": 1}, "set", set, "not a list"),
        ([{"a": 1}], "set", set, "merge it as a map"),
        ([Decimal("sNaN")], "set", set, "signalling NaN"),
        ([1], "set", list, "must return a set"),
        ({}, "map", lambda value: None, "returned None"),
        ({}, "map", lambda value: {1: 2}, "named by text"),
        ({}, "newest", dict, "a merge is"),
        ({}, ["map"], dict, "a merge is"),
    ],
)
def test_what_a_merge_cannot_take_changes_nothing(db, stored, merge, change, said):
    db.bucket("b").put("k", stored)
    with pytest.raises(facetdb.InvalidArgument, match=said):
        db.bucket("b").update("k", change, merge)
    assert repr(db.bucket("b").get("k").values) == repr([stored])


@pytest.mark.parametrize(("merge", "notes"), [("map", ["facts", {}, []]), ("counter", ["counter"])])
def test_damaged_notes_are_named_and_a_put_mends_them(db, merge, notes):
    bucket, content = db.create_bucket("b"), contents.encode(1, notes)
    db._runner.write(
        lambda txn: store.write(txn, catalog.find(txn, "main", "b"), "k", content, NOTHING)
    )
    with pytest.raises(facetdb.Corrupt, match="notes"):
        bucket.merged("k", merge)
    bucket.put("k", 1, bucket.get("k").context)
    assert bucket.merged("k", merge) == 1
