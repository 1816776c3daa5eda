"""An index built in many transactions, while others write, drop and check between them."""

import errno
import random
from contextlib import suppress
from itertools import count

import pytest
from pymongo import MongoClient
from pymongo.errors import DuplicateKeyError, ExecutionTimeout, OperationFailure

from facetdb.core import changelog, filling, indexes
from facetdb.core.runners import Autocommit
from facetdb.core.store import Store
from facetdb.models.documents import requests


class Crash(BaseException):
    pass


@pytest.fixture
def between_steps(things, monkeypatch):
    """Fills the collection, and takes actions of which one runs before each later step.

    Those that are not `early` wait for a step that writes.
    """
    things.insert_many({"_id": n, "a": n} for n in range(200))
    monkeypatch.setattr(indexes, "FILL_RECORDS", 10)
    monkeypatch.setattr(filling, "_RUN_BYTES", 5000)
    actions, read, write = [], Autocommit.read, Autocommit.write

    def read_after_action(runner, operation):
        is_step = getattr(operation, "func", read).__name__ == "_gather"
        if is_step and actions and actions[0][1]:
            actions.pop(0)[0]()
        return read(runner, operation)

    def write_after_action(runner, operation, **options):
        if operation.__name__ == "advance" and actions:
            actions.pop(0)[0]()
        return write(runner, operation, **options)

    monkeypatch.setattr(Autocommit, "read", read_after_action)
    monkeypatch.setattr(Autocommit, "write", write_after_action)
    yield lambda *wanted, early=False: actions.extend((each, early) for each in wanted)
    assert not actions


def is_used(things):
    return "IXSCAN" in str(things.find({"a": 1}).explain())


def crash():
    raise Crash


@pytest.mark.parametrize("unique", [False, True])
def test_writers_go_on(db, things, between_steps, unique):
    draw, fresh = random.Random(0), iter(range(1000, 9000, 2))

    def write():
        for _ in range(8):
            value = next(fresh)
            change = {"$set": {"a": draw.choice([value, [value, value + 1]])}}
            things.update_one({"_id": draw.randrange(250)}, change, upsert=True)
            things.delete_one({"_id": draw.randrange(250)})
        assert db.check() == []
        assert not is_used(things)

    between_steps(*[write] * 2, early=True)
    between_steps(*[write] * 4)
    things.create_index("a", unique=unique)
    assert is_used(things)


def test_a_writer_cannot_repeat_what_is_entered(things, between_steps):
    def repeat():
        with pytest.raises(DuplicateKeyError):
            things.insert_one({"a": 0})

    between_steps(repeat)
    things.create_index("a", unique=True)


def test_a_repeat_of_what_is_not_yet_entered_fails_the_build(things, between_steps):
    between_steps(lambda: things.insert_one({"a": 199}))
    with pytest.raises(DuplicateKeyError):
        things.create_index("a", unique=True)
    assert list(things.index_information()) == ["_id_"]


@pytest.mark.parametrize("obstacle", [{"a": 0}, {"a": [-1], "b": [2]}], ids=["repeat", "parallel"])
def test_an_obstacle_may_be_removed_in_time(db, things, between_steps, obstacle):
    things.insert_one({"_id": "last", **obstacle})

    def remove():
        assert db.check() == []
        things.update_one({"_id": "last"}, {"$unset": {"b": 1}, "$set": {"c": 1}})
        things.delete_one({"_id": "last"})

    between_steps(remove, early=True)
    things.create_index(["a", "b"], unique=True)
    assert things.count_documents({"a": 0}) == 1


@pytest.mark.parametrize("finish", [True, False])
def test_after_a_crash(db, things, between_steps, finish):
    between_steps(lambda: None, crash)
    with suppress(Crash):
        things.create_index("a")
    assert db.check() == []
    assert not is_used(things)
    things.create_index("a") if finish else things.drop_index("a_1")
    assert is_used(things) == finish


def test_a_served_build_that_outlasts_its_time_is_dropped(db, things, between_steps, monkeypatch):
    def check_time(_):
        if next(checks) > 6:  # Two for each step.
            raise requests.out_of_time()

    checks = count()
    monkeypatch.setattr(requests.Request, "_check_time", check_time)
    with (
        db.serve(mongo_port=0) as server,
        MongoClient(server.mongo_url) as client,
        pytest.raises(ExecutionTimeout),
    ):
        client.main.things.create_index("a", maxTimeMS=600_000)
    assert list(things.index_information()) == ["_id_"]


@pytest.mark.parametrize("drop", ["drop", "drop_indexes"])
def test_a_drop_ends_the_build(things, between_steps, drop):
    between_steps(getattr(things, drop))
    with pytest.raises(OperationFailure, match="dropped during its build"):
        things.create_index("a")
    assert "a_1" not in things.index_information()


def test_a_build_follows_a_rename(db, things, between_steps):
    between_steps(lambda: things.rename("others"))
    things.create_index("a")
    assert is_used(db.collection("others"))


@pytest.mark.sqlite
def test_entries_are_written_in_order(db, things, between_steps, monkeypatch):
    things.insert_many({"a": n * 37 % 200} for n in range(200))
    written, make_batch = [], changelog.make_batch

    def noting(*arguments):
        batch = make_batch(*arguments)
        written.extend(key for key, _ in batch.inserts)
        return batch

    between_steps(lambda: monkeypatch.setattr(changelog, "make_batch", noting))
    things.create_index("a")
    assert len(written) > 300
    assert written == sorted(written)
    assert db.check() == []


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("change", [{"$set": {"b": 1}}, {"$inc": {"a": 1000}}])
@pytest.mark.parametrize("listed", [1000, 5], ids=["logged by key", "logged as a range"])
def test_records_change_after_they_are_read(
    db, things, between_steps, monkeypatch, unique, change, listed
):
    monkeypatch.setattr(changelog, "MAX_LISTED", listed)
    between_steps(lambda: things.update_many({"_id": {"$mod": [3, 0]}}, change))
    things.create_index("a", unique=unique)
    assert db.check() == []
    assert is_used(things)


@pytest.mark.parametrize("repeated", range(150, 160))
def test_a_repeat_is_named_wherever_a_step_ends(things, between_steps, repeated):
    things.insert_one({"a": repeated})
    with pytest.raises(DuplicateKeyError) as raised:
        things.create_index("a", unique=True)
    assert raised.value.details["keyValue"] == {"a": repeated}


def test_a_build_needs_no_room_to_sort(db, things, between_steps, monkeypatch):
    def full(store):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "scratch_file", full)
        things.create_index("a")
    assert db.check() == []
    assert is_used(things)
