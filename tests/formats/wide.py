"""Wide families that expire, and ones that were added, altered and dropped."""

import facetdb

NOW = 1_800_000_000_000


def build(db, folder):
    table = db.create_wide("t", {"brief": {"time_to_live": 60}, "gone": {}, "kept": {}})
    for age in (3000, 2000, 1000):
        table.put(b"r\x00", {"brief:x": str(age), "gone:x": "-", "kept:x": str(age)}, NOW - age)
    table.drop_family("gone")
    table.add_family("added", {"max_versions": 1, "time_to_live": 3600})
    table.alter_family("kept", {"max_versions": 2})
    table.counter_inc(b"r\x00", "added:n", 7)


def verify(db, folder):
    table = db.wide("t")
    assert {n: (f["max_versions"], f["time_to_live"]) for n, f in table.families().items()} == {
        b"added": (1, 3600),
        b"brief": (3, 60),
        b"kept": (2, 2**31 - 1),
    }
    assert table.row(b"r\x00", ["brief", "kept"], versions=5) == {
        b"brief:x": [b"1000", b"2000", b"3000"],
        b"kept:x": [b"1000", b"2000"],
    }
    table.add_family("gone")
    assert table.row(b"r\x00", ["gone"]) == {}
    db.backup(folder / "later.facet")
    with facetdb.open(folder / "later.facet", clock=lambda: NOW / 1000 + 58) as later:
        later.reclaim()
        assert later.wide("t").cells(b"r\x00", "brief:x") == [b"1000"]
        assert later.wide("t").counter_get(b"r\x00", "added:n") == 7
        assert later.sql("SELECT count(*) FROM t").fetchone() == (4,)
        assert later.check() == []
