"""happybase's methods, one behaviour at a time."""

from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest

import facetdb

NOW = 1_800_000_000_000
ALL_VERSIONS = 2**31 - 1


@pytest.fixture
def table(db):
    return db.create_wide("t", {"a": {}, b"b:": {"max_versions": 1}})


def test_families_are_described_as_happybase_describes_them(table):
    families = table.families()
    assert {name: (f["name"], f["max_versions"]) for name, f in families.items()} == {
        b"a": (b"a:", 3),
        b"b": (b"b:", 1),
    }


@pytest.mark.parametrize(
    ("families", "error", "message"),
    [
        ({}, ValueError, "1 to 255 families"),
        (["a"], TypeError, "families is a dict"),
        ({"a": 3}, TypeError, "options of the family a"),
        ({"a": {"compression": "GZ"}}, facetdb.Unsupported, "compression of a"),
        ({"a": {"in_memory": True}}, facetdb.Unsupported, "in_memory"),
        ({"a": {"ttl": None}}, facetdb.Unsupported, "option ttl"),
        ({"a": {"name": "b"}}, facetdb.Unsupported, "option name"),
        ({"a": {"time_to_live": 0}}, ValueError, "time_to_live of a must be from 1"),
        ({"a": {"time_to_live": 1.5}}, TypeError, "time_to_live of a is an integer"),
        ({"a": {"max_versions": 0}}, ValueError, "max_versions"),
        ({"a:b": {}}, ValueError, "without a colon"),
        ({b"\xff": {}}, ValueError, "UTF-8"),
        ({"": {}}, ValueError, "family name"),
        ({"a": None, "a:": None}, ValueError, "given twice"),
    ],
)
def test_bad_families_are_refused(db, families, error, message):
    with pytest.raises(error, match=message) as caught:
        db.create_wide("t", families)
    assert isinstance(caught.value, facetdb.Error)


def test_a_dropped_table_takes_its_cells_with_it(db, table):
    table.put("r", {"a:x": "1"})
    with pytest.raises(facetdb.AlreadyExists):
        db.create_wide("T", {"a": {}})
    table.drop()
    with pytest.raises(facetdb.NotFound, match="no wide table named t"):
        table.put("r", {"a:x": "1"})
    assert db.create_wide("t", {"a": {}}).row("r") == {}
    with pytest.raises(facetdb.NotFound, match=r"named other\.t"):
        db.wide("t", "other").row("r")


def test_return_shapes(table):
    table.put("é", {"a:x": "1", b"a:": b"", "b:y:z": bytearray(b"\xff")})
    row, key = {b"a:": b"", b"a:x": b"1", b"b:y:z": b"\xff"}, "é".encode()
    assert table.row("é") == row
    assert table.row(key, ["b"], include_timestamp=True) == {b"b:y:z": (b"\xff", NOW)}
    assert table.row(key, ["a:"]) == {b"a:": b"", b"a:x": b"1"}
    assert table.rows(["missing", "é"]) == list(table.scan()) == [(key, row)]
    assert table.cells(key, "a:x", include_timestamp=True) == [(b"1", NOW)]
    assert (table.row("missing"), table.rows([]), table.cells("missing", "a:x")) == ({}, [], [])
    [(_, ordered)] = table.scan(sorted_columns=True, reverse=True)
    assert type(ordered) is OrderedDict
    assert list(ordered) == list(row)


def test_the_later_put_wins_whatever_the_clock_does(table, clock):
    table.put("r", {"a:x": "1"})
    table.put("r", {"a:x": "2"})
    clock.advance(-60)
    table.put("r", {"a:x": "3"})
    versions = table.cells("r", "a:x", include_timestamp=True)
    assert versions == [(b"3", NOW + 2), (b"2", NOW + 1), (b"1", NOW)]
    clock.advance(61)
    table.put("r", {"a:x": "4"})
    assert table.cells("r", "a:x", include_timestamp=True) == [(b"4", NOW + 1000), *versions[:2]]


def test_nothing_follows_the_greatest_timestamp(table):
    table.put("r", {"a:x": "last"}, timestamp=2**63 - 1)
    with pytest.raises(facetdb.InvalidArgument, match="greatest possible timestamp"):
        table.put("r", {"a:w": "1", "a:x": "1"})
    assert table.row("r") == {b"a:x": b"last"}


def test_reads_exclude_their_timestamp_and_deletes_include_it(table):
    for at in (10, 20, 30):
        table.put("r", {"a:x": str(at)}, timestamp=at)
    assert table.row("r", timestamp=20) == {b"a:x": b"10"}
    assert table.cells("r", "a:x", timestamp=21) == [b"20", b"10"]
    table.delete("r", timestamp=20)
    assert table.cells("r", "a:x") == [b"30"]


def test_deleting_the_empty_qualifier_spares_the_family(table):
    table.put("r", {"a:": "1", "a:x": "2"})
    table.delete("r", [])
    table.delete("r", ["a:"])
    assert table.row("r") == {b"a:x": b"2"}


def test_a_long_history_is_leapt_over(db):
    table = db.create_wide("log", {"a": {"max_versions": ALL_VERSIONS}})
    with table.batch() as batch:
        for n in range(3000):
            batch.put("r", {"a:x": str(n), "a:y": str(n)})
    table.put("r", {"a:x": "newest", "a:y": "newest"})
    assert len(table.cells("r", "a:x")) == 3001
    for columns in (None, ["a:x", "a:y"]):
        assert set(table.row("r", columns).values()) == {b"newest"}
        assert table.row("r", columns, NOW + 200) == {b"a:x": b"199", b"a:y": b"199"}
        assert table.row("r", columns, NOW) == {}


def test_a_wide_row_is_read_in_parts_and_deleted_whole(table):
    row = {b"a:%04d" % n: b"v" for n in range(500)}
    table.put("r", row)
    table.put("r", {"a:0000": "new", "a:0499": "new"})
    assert table.cells("r", "a:0499") == [b"new", b"v"]
    assert table.row("r", ["a:0000", "a:0499"]) == {b"a:0000": b"new", b"a:0499": b"new"}
    parts = [part for _, part in table.scan(scan_batching=200)]
    assert list(map(len, parts)) == [200, 200, 100]
    assert [column for part in parts for column in part] == list(row)
    with table.batch() as batch:
        batch.delete("r")
        batch.put("r", {"a:0007": "again"})
    assert table.row("r") == {b"a:0007": b"again"}


def test_a_scan_is_lazy_and_reads_only_its_families(db, table):
    with table.batch() as batch:
        for n in range(3000):
            batch.put(b"%04d" % n, {"a:x": "1"})
    table.put("2999", {"b:y": "2"})
    with db.transaction() as tx:
        assert next(tx.wide("t").scan())[0] == b"0000"
        assert list(tx.wide("t").scan(columns=["b"])) == [(b"2999", {b"b:y": b"2"})]
        tx.wide("t").put("mine", {"a:x": "1"})
        Context().run(table.put, "2000", {"a:x": "unread, so no conflict"})
    assert table.row("mine") == {b"a:x": b"1"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.put("r", {"c:x": "1"}), facetdb.NotFound, "no family named 'c', only a, b"),
        (lambda t: t.row("r", ["c"]), facetdb.NotFound, "no family named 'c'"),
        (lambda t: list(t.scan(columns=["c:x"])), facetdb.NotFound, "no family named 'c'"),
        (lambda t: t.delete("r", ["c"]), facetdb.NotFound, "no family named 'c'"),
        (lambda t: t.put("r", {"a": "1"}), ValueError, "a family, not a column"),
        (lambda t: t.put("r", {"a:x": 1}), TypeError, "value is bytes or str, not 1"),
        (lambda t: t.put("r", {"a:x": "\ud800"}), ValueError, "not valid Unicode"),
        (lambda t: t.put("r", ["a:x"]), TypeError, "data is a dict"),
        (lambda t: t.put("", {"a:x": "1"}), ValueError, "1 to 32,767 bytes"),
        (lambda t: t.put("r" * 32_768, {"a:x": "1"}), ValueError, "1 to 32,767 bytes"),
        (lambda t: t.put("r", {"a:x": "1"}, timestamp=-1), ValueError, "timestamp"),
        (lambda t: t.row("r", timestamp=1.5), TypeError, "timestamp is an integer"),
        (lambda t: t.row("r", "a:x"), TypeError, "list or tuple"),
        (lambda t: t.rows("row"), TypeError, "list of row keys"),
        (lambda t: t.cells("r", "a:x", versions=0), ValueError, "versions"),
        (lambda t: t.scan(limit=0), ValueError, "limit"),
        (lambda t: t.scan(batch_size=0), ValueError, "batch_size"),
        (lambda t: t.scan("a", row_prefix="a"), TypeError, "cannot be combined"),
        (lambda t: t.put("r", {"a:x": 10**5000}), TypeError, "column a:x, .* a huge int"),
        (lambda t: t.row("r", time_range=5), TypeError, "time_range is a pair"),
        (lambda t: t.scan(time_range=(5, 4)), ValueError, "end must be from 5"),
        (lambda t: t.rows(["r"], versions=0), ValueError, "versions"),
        (lambda t: t.row_pages("r", page_size=0), ValueError, "page_size"),
        (lambda t: list(t.row_pages("r", after="a")), ValueError, "a family, not a column"),
        (lambda t: t.delete_version("r", "a"), ValueError, "a family, not a column"),
        (lambda t: t.delete_version("r", "a:x", "5"), TypeError, "timestamp is an integer"),
        (lambda t: t.mutate_row("r", delete="a:x"), TypeError, "delete is a list"),
        (lambda t: t.append("r", {"a:x": 1}), TypeError, "column a:x"),
        (lambda t: t.check_and_put("r", "c:x", None, {}), facetdb.NotFound, "named 'c'"),
        (lambda t: t.check_and_put("r", "a:x", "no", {"c:": ""}), facetdb.NotFound, "named 'c'"),
        (lambda t: t.check_and_delete("r", "a:x", 1), TypeError, "check's value"),
        (lambda t: t.check_and_mutate("r", "a:x", "~", ""), ValueError, "operator is one of"),
        (lambda t: t.check_and_mutate("r", "a:x", "<", None), ValueError, "absent column"),
        (lambda t: t.add_family("a"), facetdb.AlreadyExists, "family named a"),
        (lambda t: t.alter_family("c", {}), facetdb.NotFound, "no family named 'c'"),
        (lambda t: t.alter_family("a", {"compression": "GZ"}), facetdb.Unsupported, "compression"),
        (lambda t: t.drop_family("c"), facetdb.NotFound, "no family named 'c'"),
        (lambda t: t.regions(), facetdb.Unsupported, "regions"),
        (lambda t: t.batch(batch_size=5, transaction=True), TypeError, "batch_size"),
    ],
)
def test_bad_calls_are_refused(table, call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(table)
    assert isinstance(caught.value, facetdb.Error)


@pytest.mark.parametrize("bad", [{"c:x": "1"}, {"a:x": 1}, None])
def test_a_batch_with_a_bad_mutation_leaves_nothing(db, table, bad):
    def send(target):
        with target.batch() as batch:
            batch.put("new", {"a:x": "1"})
            batch.delete("old")
            batch.put("new", bad)

    table.put("old", {"a:x": "1"})
    with pytest.raises(facetdb.Error):
        send(table)
    with db.transaction() as tx, pytest.raises(facetdb.Error):
        send(tx.wide("t"))
    assert [key for key, _ in table.scan()] == [b"old"]


@pytest.mark.parametrize(("transaction", "rows"), [(False, 1), (True, 0)])
def test_only_a_transactional_batch_is_dropped_when_its_block_raises(table, transaction, rows):
    def interrupted():
        with table.batch(transaction=transaction) as batch:
            batch.put("r", {"a:x": "1"})
            raise KeyError

    with pytest.raises(KeyError):
        interrupted()
    assert len(list(table.scan())) == rows


def test_a_batch_sends_at_its_size_and_copies_its_data(table):
    batch, data = table.batch(batch_size=2), {}
    for n in range(3):
        data["a:x"] = str(n)
        batch.put(str(n), data)
    assert [row[b"a:x"] for _, row in table.scan()] == [b"0", b"1"]
    batch.send()
    batch.send()
    assert table.cells("2", "a:x") == [b"2"]


def test_a_batch_copies_buffers_that_are_filled_again(table):
    buffer, column = bytearray(b"0"), bytearray(b"a:y")
    with table.batch() as batch:
        for buffer[0] in b"01234":
            batch.put(buffer, {"a:x": memoryview(buffer), "a:y": buffer})
        buffer[:] = b"0"
        batch.delete(buffer)
        buffer[:] = b"1"
        batch.delete(buffer, [column])
        buffer[:] = b"2"
        batch.delete_version(buffer, column)
        buffer[:], column[:] = b"4", b"a:x"
    assert [list(row.values()) for _, row in table.scan()] == [
        [b"1"],
        [b"2"],
        [b"3", b"3"],
        [b"4", b"4"],
    ]


def test_counters(table):
    assert table.counter_get("r", "a:n") == 0
    assert table.row("r") == {b"a:n": bytes(8)}
    assert (table.counter_inc("r", "a:n", 5), table.counter_dec("r", "a:n", 7)) == (5, -2)
    table.counter_set("r", "a:n", 2**63 - 1)
    with pytest.raises(facetdb.ConstraintViolation, match="64 bits"):
        table.counter_inc("r", "a:n")
    assert table.counter_get("r", "a:n") == 2**63 - 1
    table.put("r", {"a:n": "12"})
    with pytest.raises(facetdb.ConstraintViolation, match="a:n holds 2 bytes"):
        table.counter_inc("r", "a:n")


def test_counters_lose_no_increment(table):
    with ThreadPoolExecutor(4) as pool:
        counts = sorted(pool.map(lambda _: table.counter_inc("r", "b:n"), range(100)))
    assert counts == list(range(1, 101))


def test_check_and_put_loses_no_update_and_has_one_winner(table):
    def increment(_):
        while True:
            seen = table.row("r").get(b"b:n")
            if table.check_and_put("r", "b:n", seen, {"b:n": str(int(seen or 0) + 1)}):
                return table.check_and_put("lock", "b:owner", None, {"b:owner": "mine"})

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(increment, range(40))) == 1
        list(pool.map(lambda _: table.append("r", {"b:log": "."}), range(20)))
    assert table.row("r") == {b"b:n": b"40", b"b:log": b"." * 20}


def test_a_check_tells_an_empty_value_from_an_absent_column(table):
    table.put("r", {"a:x": "", "a:y": "5"})
    assert not table.check_and_delete("r", "a:x", None)
    assert not table.check_and_mutate("r", "a:z", "!=", "5", delete=True)
    assert table.check_and_mutate("r", "a:y", "<", "6", put={"a:z": "1"}, delete=["a:y"])
    assert table.check_and_delete("r", "a:x", "", ["a:x"])
    assert table.row("r") == {b"a:z": b"1"}


def test_a_row_mutation_with_a_bad_part_leaves_nothing(table):
    table.put("r", {"a:x": "1"})
    with pytest.raises(facetdb.NotFound):
        table.mutate_row("r", put={"c:x": "1"}, delete=True)
    assert table.row("r") == {b"a:x": b"1"}


def test_a_transaction_sees_its_own_writes_and_can_roll_them_back(db, table):
    def give_up(tx):
        tx.create_wide("new", {"a": {}}).put("r", {"a:x": "1"})
        tx.wide("t").put("r", {"a:x": "2"})
        assert tx.wide("t").cells("r", "a:x") == [b"2", b"1"]
        raise KeyError

    table.put("r", {"a:x": "1"})
    with pytest.raises(KeyError):
        db.run(give_up)
    assert table.cells("r", "a:x") == [b"1"]
    with pytest.raises(facetdb.NotFound):
        db.wide("new").families()


def test_puts_conflict_in_one_column_but_not_across_columns(db, table):
    def race(mine, theirs):
        with db.transaction() as tx:
            tx.wide("t").put("r", {mine: "mine"}, timestamp=1)
            Context().run(table.put, "r", {theirs: "theirs"})

    race("b:x", "b:y")
    with pytest.raises(facetdb.Conflict):
        race("b:z", "b:z")
    assert table.row("r") == {b"b:x": b"mine", b"b:y": b"theirs", b"b:z": b"theirs"}


def test_the_change_feed_shows_versions_coming_and_going(db, table):
    feed = db.changes("t")
    table.put("r", {"b:x": "1"}, timestamp=1)
    table.put("r", {"b:x": "2"}, timestamp=1)
    table.put("r", {"b:x": "3"}, timestamp=2)
    table.delete("r")
    changes = list(feed)
    assert changes[0].key == {"row": "r", "family": "b", "qualifier": "x", "timestamp": 1}
    assert [(c.operation, (c.after or c.before)["value"]) for c in changes] == [
        ("insert", "1"),
        ("update", "2"),
        ("insert", "3"),
        ("delete", "2"),
        ("delete", "3"),
    ]
