"""A wide table with a hidden family, a hidden column, a family not granted, and labelled cells."""

from functools import partial

from tests.security import worlds
from tests.security.worlds import SECRET

FAMILIES = {"a": {"max_versions": 2**31 - 1}, "b": {"max_versions": 500, "time_to_live": 10**6}}
FAMILIES |= {"Card": {}, "ungranted": {}}
ROWS = [f"r{number}" for number in range(8)]
SHOWN = ["a:x", "a:y", "a:n", "b:x", "b:y"]
COLUMNS = [*SHOWN, "a:PIN", "Card:x", "ungranted:x", "missing:x"]
SHOWN_LABELS, HIDDEN_LABELS = [None, None, "open", "open|pci"], ["pci", "open&pci"]
AGES = 400
"""Versions are up to this much older than the clock. Hidden ones have odd ages, and others even."""


def build(db, shown, hidden):
    pages = db.create_wide("pages", FAMILIES)
    pages.put("clock", {"a:now": ""}, label="open")
    now = _now(db)
    with db.transaction() as tx:
        for _ in range(50):
            column, at = shown.choice(SHOWN), now - 2 * shown.randrange(1, AGES // 2)
            value = shown.randrange(4).to_bytes(8) if column == "a:n" else shown.choice("pq")
            label = shown.choice(SHOWN_LABELS)
            tx.wide("pages").put(shown.choice(ROWS), {column: value}, at, label=label)
    db.sql("""
        LABEL pages.card AS 'pci'; LABEL pages.a.pin AS 'open&pci'; LABEL pages.b AS 'open';
        GRANT SELECT, INSERT, UPDATE, DELETE ON pages.a, pages.b, pages.card TO ana
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    now = _now(db)
    with db.transaction() as tx:
        pages = tx.wide("pages")
        for _ in hidden.some(90):
            row = hidden.choice([*ROWS, "r3", "r3", f"r{hidden.text()}"])
            at = now - 2 * hidden.randrange(AGES // 2) - 1
            column = hidden.choice([*SHOWN, f"a:{hidden.text()}"])
            pages.put(row, {column: hidden.text()}, at, label=hidden.choice(HIDDEN_LABELS))
            pages.put(row, {hidden.choice(COLUMNS[len(SHOWN) : -1]): hidden.text()}, at)
        if hidden.maybe():
            pages.delete(hidden.choice(ROWS), ["Card"])


def secrets(db):
    return db.sql(f"FROM pages WHERE value LIKE '{SECRET}%' ORDER BY ALL").fetchall()


def request(rng):
    [make] = rng.choices([_read, _write, _sql, _follow], [8, 5, 2, 1])
    return make(rng)


def _now(db):
    return db.wide("pages").cells("clock", "a:now", include_timestamp=True)[0][1]


class Age(int):
    """A timestamp, counted back from when the database was built."""


def _call(method, arguments, options, client):
    now = client.kept.get("now") or client.kept.setdefault("now", _now(client.db))
    options = {name: now - each if type(each) is Age else each for name, each in options.items()}
    result = getattr(client.db.wide("pages"), method)(*arguments, **options)
    return list(result) if hasattr(result, "__next__") else result


def _on(method, *arguments, **options):
    return partial(_call, method, arguments, options)


def _column(rng):
    return rng.choice(SHOWN * 3 + COLUMNS)


def _filter(rng):
    family, qualifier = _column(rng).split(":")
    return rng.choice(
        [
            f"ValueFilter(=, 'substring:{SECRET}')",
            f"SingleColumnValueFilter('{family}', '{qualifier}', !=, 'binary:p', true, false)",
            "SKIP ValueFilter(<, 'binary:r')",
            "WHILE ValueFilter(<, 'binary:r')",
            "FirstKeyOnlyFilter() AND KeyOnlyFilter()",
            f"ColumnPaginationFilter(2, {rng.randrange(3)})",
            f"PageFilter({rng.randrange(1, 5)})",
            "ColumnCountGetFilter(2)",
            "FamilyFilter(!=, 'binary:a')",
        ]
    )


def _read(rng):
    row, reverse = rng.choice(ROWS), rng.random() < 0.4
    options = {
        "columns": rng.choice([None, None, [_column(rng), _column(rng).partition(":")[0]]]),
        "timestamp": rng.choice([None, Age(rng.randrange(AGES))]),
        "versions": rng.choice([None, 2, 9]),
        "filter": rng.choice([None, None, _filter(rng)]),
        "include_timestamp": True,
    }
    return rng.choice(
        [
            _on("row", row, **options),
            _on("rows", rng.sample(ROWS, 3), **options),
            _on("row_pages", row, page_size=2, reverse=reverse, **options),
            _on("scan", limit=rng.choice([None, 3]), reverse=reverse, **options),
            _on("scan", row_prefix="r", scan_batching=2, **options),
            _on("cells", row, _column(rng), rng.choice([None, 2]), include_label=True),
            _on("families"),
        ]
    )


def _batch(row, column, label, client):
    with client.db.wide("pages").batch() as batch:
        batch.put(row, {column: "q", "b:y": "p"}, label=label)
        batch.delete_version(row, column)


def _write(rng):
    row, column = rng.choice(ROWS), _column(rng)
    label = rng.choice([*SHOWN_LABELS * 2, "pci", "open|"])
    even, any_age = Age(2 * rng.randrange(AGES // 2)), Age(rng.randrange(AGES))
    return rng.choice(
        [
            _on("put", row, {column: "p"}, label=label),
            _on("put", row, {column: "q"}, timestamp=even, label=label),
            _on("append", row, {column: "+"}, label=label),
            _on("counter_inc", row, "a:n", label=label),
            _on("counter_get", row, column),
            _on("check_and_put", row, column, rng.choice([None, "p"]), {"b:x": "q"}, label=label),
            _on("check_and_mutate", row, column, ">", "q", delete=["a"]),
            _on("delete", row, rng.choice([None, [column], ["Card"]]), timestamp=any_age),
            _on("delete_version", row, column, timestamp=rng.choice([None, any_age])),
            _on("mutate_row", row, put={column: "p"}, delete=[column], label=label),
            partial(_batch, row, column, label),
            rng.choice([_on("drop_family", "Card"), _on("alter_family", "a", {"max_versions": 1})]),
        ]
    )


def _sql(rng):
    row = rng.choice(ROWS)
    texts = [
        "FROM pages",
        "SELECT family, count(*), max(value), count(DISTINCT row) FROM pages GROUP BY 1 ORDER BY 1",
        f"FROM pages WHERE row = '{row}'",
        f"EXPLAIN FROM pages WHERE row = '{row}'",
        "FROM pages WHERE family IN ('Card', 'ungranted')",
        "EXPLAIN FROM pages WHERE family IN ('a', 'b', 'Card')",
    ]
    return partial(worlds.sql, text=rng.choice(texts))


def _follow(rng):
    return rng.choice([partial(worlds.changes, name="pages"), lambda c: c.db.info().containers])
