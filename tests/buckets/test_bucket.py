"""A bucket in the engine: versions, contexts, limits, and writers that share a key."""

import multiprocessing
import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.core.layout import owner_range
from facetdb.models.buckets import actors, clocks, contents, store
from tests.buckets.sides import Cut, as_new_process, everything


@pytest.fixture
def carts(db):
    return db.bucket("b")


def test_a_put_replaces_just_what_its_context_has_seen(carts):
    assert carts.get("k").values == []
    first = carts.put("k", "one")
    got = carts.get("k")
    carts.put("k", "beside")
    carts.put("k", "two", got.context)
    assert sorted(carts.get("k").values) == ["beside", "two"]
    carts.put("k", "stale", first)
    assert sorted(carts.get("k").values) == ["beside", "stale", "two"]
    last = carts.put("k", "all", carts.get("k").context)
    carts.put("k", "next", last)
    assert carts.get("k").values == ["next"]


def test_a_delete_spares_what_it_has_not_seen(carts):
    context = carts.put("k", 1)
    carts.put("k", 2)
    carts.delete("k", context)
    assert everything_in(carts) == {"k": [2]}
    carts.delete("k", carts.get("k").context)
    assert everything_in(carts) == {}
    carts.put("k", 3)
    carts.delete("k", context)
    assert everything_in(carts) == {"k": [3]}
    with pytest.raises(facetdb.InvalidArgument, match="needs the context"):
        carts.delete("k", None)


def everything_in(bucket):
    return {key: bucket.get(key).values for key in bucket.keys()}  # noqa: SIM118


def test_reading_makes_no_bucket(db, carts):
    carts.delete("k", carts.get("k").context)
    carts.put_many({})
    assert (list(carts.keys()), carts.merged("k", "set")) == ([], set())
    assert "b" not in [each.name for each in db.info().containers]


def test_values_and_keys_come_back_as_they_were(carts):
    values = [b"", b"\xff", "", 0, False, [], {"a": [None, Decimal("1.10"), date(2030, 1, 2)]}]
    keys = ["\0", "a/b\n", "é" * 512, "é" * 511 + "e", "K", "k", "😀"]
    carts.put_many(dict(zip(keys, values, strict=True)))
    assert repr([carts.get(key).values[0] for key in keys]) == repr(values)
    assert sorted(carts.keys()) == sorted(keys)


def test_keys_are_listed_once_across_pages(carts, monkeypatch):
    monkeypatch.setattr("facetdb.models.buckets.bucket._KEYS_A_PAGE", 3)
    carts.put_many({str(n): n for n in range(50)})
    for key in map(str, range(10, 50)):
        carts.delete(key, carts.get(key).context)
    assert sorted(carts.keys()) == list("0123456789")


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        *((key, 1, "a key is text") for key in ("", b"k", 1, "k" * 1025, "é" * 513, "\ud800")),
        ("k", None, "None is not a value"),
        ("k", bytes(contents.MAX_VALUE_BYTES + 1), "1,048,576 bytes"),
        ("k", nested(101), "100 deep"),
        ("k", {1: 2}, "named by text"),
        *(("k", value, "cannot store") for value in ({1}, 2**64, "\ud800", object())),
    ],
    ids=lambda _: "",
)
def test_what_is_past_a_limit_is_refused(carts, key, value, said):
    with pytest.raises(facetdb.InvalidArgument, match=said):
        carts.put(key, value)
    with pytest.raises(facetdb.InvalidArgument, match=said):
        carts.put_many({"fine": 1, key: value})
    assert list(carts.keys()) == []


def test_what_is_at_a_limit_is_kept(carts):
    for value in (bytes(contents.MAX_VALUE_BYTES), nested(100)):
        carts.put("k", value, carts.get("k").context)
        assert carts.get("k").values == [value]


def test_a_damaged_or_foreign_context_is_refused(db, carts):
    carts.put("k", 1)
    good = carts.get("k").context
    letters = string.ascii_letters + string.digits + "-_+/= é"
    bad = {good[:at] + c + good[at + 1 :] for at in range(len(good) + 1) for c in ["", *letters]}
    bad |= {good[:at] for at in range(len(good))} | {good.encode(), 7, "A" * (2 << 20)}
    bad |= {carts.put("K", 1), carts.get("none").context, db.bucket("other").put("k", 1)}
    bad.add(db.bucket("b", "elsewhere").put("k", 1))
    for context in bad - {good}:
        with pytest.raises(facetdb.InvalidArgument, match="context is damaged, or is not one of"):
            carts.put("k", 2, context)
    with pytest.raises(facetdb.InvalidArgument, match="Nothing was written"):
        carts.delete("k", good[1:])
    assert carts.get("k").values == [1]


def test_the_limit_of_siblings_refuses_only_what_would_add_one(db, new_db):
    carts = db.create_bucket("b", max_siblings=3)
    contexts = [carts.put("k", n) for n in range(3)]
    newer = carts.put("k", 3, contexts[0])
    for context in (None, contexts[0]):
        with pytest.raises(facetdb.TooManySiblings, match="Nothing was written or dropped"):
            carts.put("k", 9, context)
    with pytest.raises(facetdb.TooManySiblings):
        carts.put_many({"other": 1, "k": 9})
    with new_db() as other:
        other.bucket("b").put("k", 4)
        facetdb.sync(db, other, "b")
    carts.put("k", 5, newer)
    assert {key: sorted(values) for key, values in everything(db).items()} == {"k": [1, 2, 4, 5]}
    assert carts.update("k", lambda n: n, sum) == 12
    assert carts.get("k").values == [12]


def test_contexts_stay_small_as_processes_come_and_go(db, carts):
    old = carts.put("k", "old")
    for n in range(1000):
        as_new_process(db)
        got = carts.get("k")
        assert max(len(got.context), len(carts.put("k", n, got.context))) < 400
    carts.put("k", "stale", old)
    assert set(carts.get("k").values) == {999, "stale"}


@pytest.fixture(params=["by key", "by branch"])
def either_actor(request, monkeypatch):
    """The second has all keys in one branch. List it before `db`, which ends with a check."""
    if request.param == "by branch":
        monkeypatch.setattr(actors, "_WRITERS_KEYS", 0)
        monkeypatch.setattr(store, "leaf_of", lambda key: 7)


def test_a_process_takes_no_more_lanes_than_a_key_has_had_siblings(either_actor, carts):
    for round in range(5):
        carts.put_many({f"{round} {n}": n for n in range(20)})
        for n in range(12):
            carts.put("k", n)
        carts.put("k", 0, carts.get("k").context)
    assert len(clocks.parse(carts.get("k").context, "b", "k").clock) == 13


def test_one_process_keeps_to_one_lane(either_actor, db, carts):
    size = len(carts.put("k", 0))
    for _ in range(50):
        carts.update("k", lambda n: n + 1, "counter")
        with suppress(Cut), db.transaction() as tx:
            for _ in range(2):
                tx.bucket("b").update("k", lambda n: n + 1, "counter")
            raise Cut
    assert (carts.get("k").values, len(carts.get("k").context)) == (
        [50],
        pytest.approx(size, abs=3),
    )


def test_a_bucket_that_is_made_again_claims_nothing_of_the_old_one(db, new_db):
    with new_db() as other:
        db.bucket("b").put("k", "old")
        facetdb.sync(db, other, "b")
        db.drop_bucket("b")
        db.bucket("b").put("k", "new")
        facetdb.sync(db, other, "b")
        assert sorted(other.bucket("b").get("k").values) == ["new", "old"]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_database_that_goes_back_in_time_while_open_claims_nothing_that_it_lost(
    either_actor, db, carts, new_db, comes_back
):
    def whole(txn):
        return owner_range(catalog.find(txn, "main", "b").id)

    def restore(txn):
        txn.delete_range(*whole(txn))
        for pair in backup:
            txn.put(*pair)

    context = carts.put("k", "first")
    backup = db._runner.read(lambda txn: list(txn.scan(*whole(txn))))
    with new_db() as other:
        carts.put("k", "lost", context)
        last = carts.put("another", 1)
        facetdb.sync(db, other, "b")
        db._runner.write(restore)
        if comes_back:  # That the last version is heard of again says nothing of those before.
            carts.delete("another", last)
        carts.put("k", "later", context)
        facetdb.sync(db, other, "b")
        assert sorted(other.bucket("b").get("k").values) == ["later", "lost"]
    assert db.check() == []


def test_a_bucket_commits_with_the_other_models_or_not_at_all(db, carts):
    def check_out(tx):
        got = tx.bucket("b").get("ana")
        tx.collection("orders").insert_one({"items": got.values[0]})
        tx.bucket("b").delete("ana", got.context)
        tx.bucket("log").put("ana", "paid")
        assert tx.sql("SELECT count(*) FROM b").fetchone() == (0,)

    carts.put("ana", ["tea"])
    with suppress(Cut), db.transaction() as tx:
        check_out(tx)
        raise Cut
    assert (everything(db), everything(db, "log")) == ({"ana": [["tea"]]}, {})
    db.run(check_out)
    assert (everything(db), everything(db, "log")) == ({}, {"ana": ["paid"]})
    assert db.collection("orders").find_one()["items"] == ["tea"]


def test_a_transaction_loses_to_a_write_of_a_key_that_it_read(db, carts):
    def race():
        with db.transaction() as tx, ThreadPoolExecutor(1) as pool:
            got = tx.bucket("b").get("k")
            pool.submit(carts.put, "k", 2).result()
            tx.bucket("b").put("k", 3, got.context)

    carts.put("k", 1)
    with pytest.raises(facetdb.Conflict):
        race()
    assert sorted(carts.get("k").values) == [1, 2]


def _work(db, name):
    bucket = db.bucket("b")
    for n in range(12):
        bucket.update("count", lambda total: total + 1, "counter")
        got = bucket.get("items")
        bucket.put("items", sorted({f"{name}{n}"}.union(*got.values)), got.context)
    bucket.put("blind", name)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_on_hot_keys_lose_nothing_and_share_no_version(target):
    with facetdb.open(target) as db:
        _work(db, "a")
        forking = multiprocessing.get_context("fork")
        children = [forking.Process(target=_work, args=(db, name)) for name in "bc"]
        for child in children:
            child.start()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda name: _work(db, name), "def"))
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0, 0]
        bucket = db.bucket("b")
        assert bucket.get("count").values == [72]
        assert len(set().union(*bucket.get("items").values)) == 72
        assert sorted(bucket.get("blind").values) == list("abcdef")
        assert db.check() == []


@pytest.mark.sqlite
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_does_not_write_on_its_parents_lane(target):
    def put(value):
        bucket.put("k", value, bucket.get("k").context)

    def lane():
        return db.sql("SELECT version FROM b").fetchone()[0].partition(".")[0]

    with facetdb.open(target) as db:
        bucket = db.bucket("b")
        put("parent")
        child, parents = (
            multiprocessing.get_context("fork").Process(target=put, args=["child"]),
            lane(),
        )
        child.start()
        child.join()
        assert bucket.get("k").values == ["child"]
        assert lane() != parents


def test_any_quorum_is_met_but_it_must_be_one(carts):
    carts.put("k", 1, w="any")
    assert carts.get("k", r=2).values == [1]
    for call in (lambda: carts.get("k", r="any"), lambda: carts.put("k", 2, w=0)):
        with pytest.raises(facetdb.InvalidArgument):
            call()


def test_an_argument_of_the_wrong_type_is_named(db, carts):
    for said, call in {
        "change is a function": lambda: carts.update("k", {"items": []}),
        "a namespace is text": lambda: db.bucket("b", 5),
        "ca_file is the path": lambda: facetdb.sync(db, "https://localhost", "b", ca_file=5),
    }.items():
        with pytest.raises(facetdb.InvalidArgument, match=said):
            call()
