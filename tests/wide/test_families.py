"""A family's time to live, and changing the families of a table."""

from contextvars import Context

import pytest

import facetdb
from facetdb.core import expiry, records
from facetdb.sql.reading import mirror

NOW = 1_800_000_000_000


@pytest.fixture
def table(db):
    return db.create_wide("t", {"a": {"time_to_live": 10}, "b": {}})


def stored(db):
    """How many cells are stored, and how many are scheduled to expire."""

    def count(txn):
        span = records.named_source(txn, "t").span
        return len(list(txn.scan(*span))), len(list(expiry.keys_due(txn)))

    return db._runner.read(count)


def values(db, where="true"):
    return [value for (value,) in db.sql(f"SELECT value FROM t WHERE {where} ORDER BY 1")]


def test_what_families_reports_makes_the_same_table(db, table):
    assert table.families()[b"a"]["time_to_live"] == 10
    assert db.create_wide("copy", table.families()).families() == table.families()


def test_an_expired_cell_is_gone_for_every_reader_before_it_is_reclaimed(
    db, table, clock, tmp_path
):
    table.put("r", {"a:x": "old", "b:x": "kept"}, timestamp=NOW - 4000)
    table.put("r", {"a:x": "new"})
    clock.advance(5.5)
    assert values(db) == ["kept", "new", "old"]
    clock.advance(0.5)
    assert table.cells("r", "a:x") == [b"new"]
    assert table.row("r", timestamp=NOW) == {b"b:x": b"kept"}
    assert values(db) == values(db, "\"row\" = 'r'") == ["kept", "new"]
    assert db.info().containers[0].records == {"t": 2}
    db.export_file("t", tmp_path / "t.csv")
    assert "old" not in (tmp_path / "t.csv").read_text()
    assert stored(db) == (3, 2)
    db.reclaim()
    assert stored(db) == (2, 1)


def test_the_mirror_s_files_follow_expiry_and_changes_of_family(db, table, clock, monkeypatch):
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 4)
    for age in range(8):
        table.put(str(age), {"a:x": str(age), "b:x": "b"}, timestamp=NOW - age * 1000)
    assert len(values(db)) == 16
    clock.advance(5)
    assert values(db) == [*"01234", *"b" * 8]
    table.alter_family("a", {"time_to_live": 100})
    table.drop_family("b")
    assert values(db) == [*"01234"]
    clock.advance(93)
    assert values(db) == [*"01"]


def test_writes_that_read_take_an_expired_cell_as_absent(db, table, clock):
    table.put("r", {"a:lock": "held", "a:log": "old"})
    table.counter_inc("r", "a:n", 5)
    clock.advance(10)
    with db.transaction() as tx:
        assert tx.wide("t").counter_inc("r", "a:n") == 1
        assert tx.wide("t").append("r", {"a:log": "new"}) == {b"a:log": b"new"}
        assert tx.wide("t").check_and_put("r", "a:lock", None, {"a:lock": "mine"})


def test_nothing_is_left_behind_by_cells_that_go_before_their_time(db, table):
    table.put("late", {"a:x": "expired already"}, timestamp=NOW - 10_000)
    for _ in range(5):
        table.put("r", {f"a:{n}": "v" for n in range(30)})
    assert stored(db) == (90, 90)
    table.delete("r")
    table.put("r", {"a:x": "v"}, timestamp=2**63 - 1)
    assert db.check() == []
    table.drop_family("a")
    assert stored(db) == (0, 0)


def test_a_hidden_cell_never_comes_back(db, table, clock):
    for age in (9000, 2000, 1000):
        table.put("r", {"a:x": str(age), "b:x": str(age)}, timestamp=NOW - age)
    clock.advance(1)
    table.alter_family("a", {"time_to_live": None})
    table.alter_family("b", {"max_versions": 1})
    table.alter_family("b", {"max_versions": 5})
    clock.advance(1000)
    assert table.row("r", versions=9) == {b"a:x": [b"1000", b"2000"], b"b:x": [b"1000"]}
    assert stored(db) == (3, 0)


def test_a_family_that_is_added_again_is_empty_and_the_feed_still_names_its_cells(db, table):
    feed = db.changes("t")
    table.put("r", {"b:x": "1"})
    table.drop_family("b")
    with pytest.raises(facetdb.NotFound, match="only a"):
        table.row("r", ["b"])
    with pytest.raises(facetdb.InvalidArgument, match="only family"):
        table.drop_family("a")
    table.add_family("c")
    table.add_family("b")
    assert table.row("r") == {}
    assert [(c.operation, c.key["family"]) for c in feed] == [("insert", "b"), ("delete", "b")]


def test_a_number_is_used_again_only_when_there_is_no_other(db):
    table = db.create_wide("t", {f"f{n}": {} for n in range(255)})
    with pytest.raises(facetdb.InvalidArgument, match="255 families"):
        table.add_family("new")
    feed = db.changes("t")
    table.put("r", {f"f7:{n}": "old" for n in range(100)})
    table.drop_family("f7")
    table.add_family("new")
    table.put("r", {"new:x": "1"})
    assert list(table.scan(columns=["new"])) == [(b"r", {b"new:x": b"1"})]
    with pytest.raises(facetdb.HistoryLost):
        list(feed)


@pytest.mark.parametrize(
    "change", [lambda t: t.drop_family("b"), lambda t: t.alter_family("b", {"time_to_live": 5})]
)
def test_a_put_cannot_slip_past_a_change_of_its_family(db, table, change):
    def race():
        with db.transaction() as tx:
            tx.wide("t").put("r", {"b:x": "1"})
            Context().run(change, table)

    with pytest.raises(facetdb.Conflict):
        race()


def test_changes_of_family_are_rolled_back_with_their_transaction(db, table):
    def give_up(tx):
        tx.wide("t").drop_family("b")
        tx.wide("t").add_family("c")
        tx.wide("t").put("r", {"c:x": "2"})
        assert values(tx) == ["2"]
        raise KeyError

    table.put("r", {"b:x": "1"})
    with pytest.raises(KeyError):
        db.run(give_up)
    assert (list(table.families()), values(db)) == ([b"a", b"b"], ["1"])
