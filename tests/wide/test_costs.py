"""What reads fetch from the engine."""

import pytest

from facetdb.core.transaction import Transaction

WIDTH = 6000
COLUMNS = [b"a:%05d" % n for n in range(WIDTH)]


@pytest.fixture(scope="module")
def table(new_db):
    with new_db() as db:
        table = db.create_wide("t", {"a": {}, "b": {}, "log": {"max_versions": 2**31 - 1}})
        with table.batch() as batch:
            batch.put("wide", dict.fromkeys(COLUMNS, b"A"))
            batch.put("wide", {"b:x": "B"})
            for n in range(2000):
                batch.put(b"r%04d" % n, {"a:00000": "A"})
            for n in range(2000):
                batch.put("wide", {"log:x": str(n)})
        yield table


@pytest.fixture
def fetched(monkeypatch):
    """The values in every page that is read."""
    values, pages, scan_few = [], Transaction.pages, Transaction.scan_few

    def counted(*arguments, **options):
        for page in pages(*arguments, **options):
            values.extend(value[1:] for _, value in page)
            yield page

    def counted_few(*arguments):
        found = scan_few(*arguments)
        values.extend(value[1:] for page in found for _, value in page or ())
        return found

    monkeypatch.setattr(Transaction, "pages", counted)
    monkeypatch.setattr(Transaction, "scan_few", counted_few)
    return values


@pytest.mark.parametrize(
    "read",
    [
        lambda t: t.row("wide", ["b"]),
        lambda t: t.rows(["r0001", "wide"], ["b:x", "b:y"]),
        lambda t: t.cells("wide", "b:x"),
        lambda t: list(t.row_pages("wide", ["b"], reverse=True)),
        lambda t: list(t.scan(columns=["b"])),
        lambda t: list(t.scan(filter="FamilyFilter(=, 'binary:b')", reverse=True)),
    ],
)
def test_reading_one_family_reads_nothing_of_the_others(table, fetched, read):
    assert read(table)
    assert fetched == [b"B"]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_page_of_a_wide_row_costs_the_same_wherever_it_is(table, fetched, reverse):
    order, costs = COLUMNS[:: -1 if reverse else 1], set()
    for at in (0, WIDTH // 2, WIDTH - 500):
        fetched.clear()
        pages = table.row_pages("wide", ["a"], page_size=100, after=order[at], reverse=reverse)
        assert list(next(pages)) == order[at + 1 : at + 101]
        costs.add(len(fetched))
    assert costs == {64 + 256}
    fetched.clear()
    pages = table.row_pages("wide", ["a"], reverse=reverse)
    assert [column for page in pages for column in page] == order
    assert len(fetched) == WIDTH


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("options", "rows", "columns"),
    [
        ({"filter": "ColumnPrefixFilter('0300')"}, 1, 10),
        ({"filter": "MultipleColumnPrefixFilter('0100', '0500')"}, 1, 20),
        ({"filter": "ColumnRangeFilter('03000', true, '03005', false) AND KeyOnlyFilter()"}, 1, 5),
        ({"filter": "QualifierFilter(>, 'binary:05997') OR ColumnPrefixFilter('00001')"}, 1, 3),
        ({"filter": "RowFilter(=, 'substring:nowhere')"}, 0, 0),
        ({"columns": ["a:01000", "a:05000"]}, 1, 2),
        ({"columns": ["log"], "versions": 2}, 1, 1),
        ({"filter": "PrefixFilter('r100') OR PrefixFilter('r002')", "row_prefix": "r"}, 20, 20),
        ({"filter": "PageFilter(3)", "row_prefix": "r"}, 3, 3),
    ],
)
def test_a_scan_leaps_over_what_it_does_not_want(table, fetched, reverse, options, rows, columns):
    found = list(table.scan(**{"row_prefix": "w", "columns": ["a"], **options}, reverse=reverse))
    assert (len(found), sum(len(row) for _, row in found)) == (rows, columns)
    assert len(fetched) < 800


def test_the_first_columns_of_a_wide_row_are_all_that_is_read(table, fetched):
    assert list(table.scan("w", filter="FirstKeyOnlyFilter()")) == [(b"wide", {b"a:00000": b"A"})]
    assert list(table.row("wide", filter="ColumnPaginationFilter(2, 5)")) == COLUMNS[5:7]
    assert len(fetched) < 300


def test_a_time_range_is_found_within_a_long_history(table, fetched):
    [(_, newest)] = table.cells("wide", "log:x", versions=1, include_timestamp=True)
    within = {"time_range": (newest - 1000, newest - 998), "versions": 5, "columns": ["log"]}
    for reverse in (False, True):
        assert list(table.scan(**within, reverse=reverse)) == [
            (b"wide", {b"log:x": [b"1000", b"999"]})
        ]
    assert len(fetched) < 500


def test_many_rows_take_one_read_for_each_family(db):
    keys = [b"%03d" % n for n in range(200)]
    with db.create_wide("t", {"a": {}, "b": {}}).batch() as batch:
        for key in keys:
            batch.put(key, {"a:": key, "b:": key})
    with db.transaction() as tx:
        calls = tx._runner.txn.calls
        assert tx.wide("t").rows(keys) == [(key, {b"a:": key, b"b:": key}) for key in keys]
        assert tx._runner.txn.calls - calls == 2
