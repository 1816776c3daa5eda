"""Wide tables under the policy: labels on families and on cells, and grants on families."""

import pytest

from facetdb.core import catalog
from facetdb.errors import AccessDenied, InvalidArgument, NotFound
from facetdb.models.wide import cells
from facetdb.models.wide.families import Families
from tests.security.users import audit, user

WRITE = "SELECT, INSERT, UPDATE, DELETE ON pages"
ROW = {b"content:html": b"<p>", b"meta:ip": b"10.0.0.1", b"meta:lang": b"en"}


@pytest.fixture(autouse=True)
def pages(db):
    table = db.create_wide("pages", {"content": {"max_versions": 3}, "meta": {"time_to_live": 60}})
    table.put("home", ROW)
    return table


def history(table, row="r", column="content:x"):
    return table.cells(row, column, include_timestamp=True, include_label=True)


@pytest.mark.parametrize(
    ("path", "left"),
    [
        ("pages.META", [b"content:html"]),
        ("pages.meta.IP", [b"content:html", b"meta:lang"]),
        ("pages", []),
    ],
)
def test_what_a_label_covers_is_absent_and_cannot_be_changed(db, pages, path, left):
    db.sql(f"LABEL {path} AS 'pii'")
    ana, bob = user(db, WRITE), user(db, WRITE, labels=["pii"])
    assert ana.wide("pages").row("home") == {column: ROW[column] for column in left}
    assert ana.sql("SELECT count(*) FROM pages").fetchone() == (len(left),)
    assert bob.wide("pages").row("home") == ROW
    with pytest.raises(AccessDenied, match="hidden"):
        ana.wide("pages").put("new", {"meta:ip": "x"})
    ana.wide("pages").delete("home")
    assert pages.row("home") == {column: ROW[column] for column in ROW.keys() - left}
    assert db.check() == []


@pytest.mark.parametrize(
    ("statement", "error", "said"),
    [
        ("LABEL pages.nothing AS 'x'", NotFound, "no column or family"),
        ("LABEL pages.meta.a.b AS 'x'", InvalidArgument, "family.qualifier"),
        ("LABEL pages BY meta", InvalidArgument, "label="),
    ],
)
def test_a_label_that_would_hide_nothing_is_refused(db, statement, error, said):
    with pytest.raises(error, match=said):
        db.sql(statement)


def test_a_family_is_granted_by_itself(db, pages):
    ana = user(db, "SELECT ON pages.content", "INSERT, UPDATE, DELETE ON pages.meta", name="ana")
    table = ana.wide("pages")
    assert list(table.scan()) == [(b"home", {b"content:html": b"<p>"})]
    assert list(table.families()) == [b"content"]
    assert ana.sql("SELECT DISTINCT family FROM pages").fetchall() == [("content",)]
    for refused in (
        lambda: table.row("home", ["meta"]),
        lambda: table.row("home", ["nothing"]),
        lambda: table.row("home", filter="SingleColumnValueFilter('meta', 'ip', =, 'binary:')"),
        lambda: table.cells("home", "meta:ip"),
        lambda: table.put("home", {"content:html": ""}),
        lambda: table.append("home", {"meta:ip": ""}),
        lambda: table.counter_inc("home", "meta:n"),
        lambda: table.check_and_put("home", "meta:ip", "x", {"meta:lang": "fr"}),
        lambda: table.delete_version("home", "content:html"),
        lambda: table.delete("home"),
    ):
        with pytest.raises(AccessDenied, match="ana has not been granted"):
            refused()
    assert sum(times for (times,) in audit(db, "times", where="event = 'refusal'")) == 10
    assert table.check_and_put("home", "content:html", "<p>", {"meta:lang": "fr"})
    table.delete("home", ["meta:ip"])
    assert pages.row("home") == {b"content:html": b"<p>", b"meta:lang": b"fr"}
    assert pages.cells("home", "meta:lang") == [b"fr", b"en"]


def test_deleting_a_row_spares_the_families_that_are_out_of_sight(db, pages):
    user(db, "SELECT, DELETE ON pages.meta").wide("pages").delete("home")
    assert pages.row("home") == {b"content:html": b"<p>"}


def test_a_cell_is_seen_by_those_who_satisfy_its_label(db, pages):
    ana, bob = user(db, WRITE, labels=["pii"]), user(db, WRITE, labels=["pii", "eu"])
    feed = ana.changes("pages")
    pages.put("r", {"content:x": "old"}, 1)
    pages.put("r", {"content:x": "new"}, 2, label="pii&eu")
    assert (
        history(pages) == history(bob.wide("pages")) == [(b"new", 2, "pii&eu"), (b"old", 1, None)]
    )
    assert ana.wide("pages").row("r") == {b"content:x": b"old"}
    assert ana.sql("SELECT value FROM pages WHERE row = 'r'").fetchall() == [("old",)]
    assert [change.after["value"] for change in feed] == ["old"]
    assert db.check() == []


def test_every_write_that_makes_cells_labels_them(db, pages):
    with pages.batch() as batch:
        batch.put("r", {"content:a": ""}, label="x")
        batch.put("r", {"content:open": ""})
    pages.mutate_row("r", {"content:b": ""}, label="x")
    pages.check_and_put("r", "content:none", None, {"content:c": ""}, label="x")
    pages.check_and_mutate("r", "content:none", "=", None, {"content:d": ""}, label="x")
    pages.append("r", {"content:e": ""}, label="x")
    pages.counter_set("r", "content:f", label="x")
    pages.counter_inc("r", "content:g", label="x")
    pages.counter_dec("r", "content:h", label="x")
    assert len(user(db, WRITE, labels=["x"]).wide("pages").row("r")) == 9
    assert user(db, WRITE).wide("pages").row("r") == {b"content:open": b""}


def test_a_label_must_be_well_formed_and_satisfied_by_its_writer(db, pages):
    for label in "a&b|c", "a b", 7, b"a":
        with pytest.raises(InvalidArgument):
            pages.put("r", {"content:x": ""}, label=label)
    table = user(db, WRITE, labels=["a"]).wide("pages")
    with pytest.raises(AccessDenied, match="would hide the cell"):
        table.put("r", {"content:x": ""}, label="a&b")
    table.put("r", {"content:x": ""}, 5, label="a|b")
    assert history(pages) == [(b"", 5, "a|b")]
    assert user(db, WRITE).wide("pages").row("r") == {}


def test_a_batch_can_delete_the_first_labelled_cell_that_it_put(db, pages):
    db.sql("LABEL pages.meta AS 'pii'")
    with user(db, WRITE, labels=["a"]).wide("pages").batch() as batch:
        batch.put("r", {"content:x": ""}, label="a")
        batch.delete("r")
    assert pages.row("r") == {}


def test_deletes_pass_over_hidden_versions(db, pages):
    for at, label in (1, None), (2, None), (3, "x"):
        pages.put("r", {"content:x": ""}, at, label=label)
    table = user(db, WRITE).wide("pages")
    table.delete_version("r", "content:x", 3)
    table.delete_version("r", "content:x")
    assert history(pages) == [(b"", 3, "x"), (b"", 1, None)]
    table.delete("r")
    assert history(pages) == [(b"", 3, "x")]


def test_a_put_collides_wherever_a_hidden_version_would_matter(db, pages, clock):
    table = user(db, WRITE).wide("pages")

    def collides(timestamp):
        before = history(pages)
        with pytest.raises(AccessDenied, match="collides"):
            table.put("r", {"content:x": "mine"}, timestamp)
        assert history(pages) == before

    pages.put("r", {"content:x": "secret"}, label="x")
    [(_, at, _)] = history(pages)
    collides(at)
    collides(None)
    clock.advance(1)
    table.put("r", {"content:x": "one"})
    table.put("r", {"content:x": "two"}, 5)
    table.put("r", {"content:x": "again"}, 5)
    for timestamp in None, 4, 6:
        collides(timestamp)
    assert pages.cells("r", "content:x") == [b"one", b"secret", b"again"]


def test_an_expired_hidden_version_is_in_nobody_s_way(db, pages, clock):
    for _ in range(3):
        pages.put("r", {"meta:x": "secret"}, label="x")
    clock.advance(61)
    user(db, WRITE).wide("pages").put("r", {"meta:x": "mine"})
    assert pages.cells("r", "meta:x") == [b"mine"]
    assert db.check() == []


def test_appends_and_counters_keep_the_label_that_they_build_on(db, pages, clock):
    pages.put("r", {"content:x": "a"}, label="p|q")
    pages.counter_set("r", "content:n", 40, label="p")
    holder = user(db, WRITE, labels=["p", "z"]).wide("pages")
    assert pages.append("r", {"content:x": "b"}) == {b"content:x": b"ab"}
    for _ in range(2):
        holder.append("r", {"content:x": "c"}, label="z")
    assert holder.counter_inc("r", "content:n", 2) == 42
    assert pages.cells("r", "content:x", 1, include_label=True) == [(b"abcc", "(p|q)&(z)")]
    assert [label for *_, label in history(pages, column="content:n")] == ["p", "p"]
    clock.advance(1)
    other = user(db, WRITE).wide("pages")
    assert not other.check_and_put("r", "content:x", "abcc", {"content:y": ""})
    assert other.counter_inc("r", "content:n") == 1


def test_labels_outlast_altering_their_family(db, pages):
    pages.put("r", {"content:x": "secret"}, label="x")
    pages.alter_family("content", {"time_to_live": 100, "max_versions": 1})
    assert pages.cells("r", "content:x", include_label=True) == [(b"secret", "x")]
    assert user(db, WRITE).wide("pages").row("r") == {}
    assert db.check() == []


def test_the_feed_hides_a_labelled_family_that_has_been_dropped(db, pages):
    db.sql("LABEL pages.meta AS 'pii'")
    feed = user(db, WRITE).changes("pages")
    pages.put("r", {"meta:ip": "secret", "content:x": "open"})
    pages.drop_family("meta")
    assert [change.after["value"] for change in feed] == ["open"]


def test_a_damaged_label_hides_its_cell_and_is_reported(db, pages):
    pages.put("r", {"content:x": ""}, 1, label="a")

    def damage(txn):
        family = catalog.find(txn, "main", "pages").derived(Families).family(b"content")
        key = cells.version_key(cells.column_key(family, b"r", b"x"), 1)
        assert txn.get(key) == b"\x01\x00\x01a"
        txn.put(key, b"\x01\x00\x02a|")

    db._runner.write(damage)
    assert user(db, WRITE, labels=["a"]).wide("pages").row("r") == {}
    assert ["malformed" in fault for fault in db.check()] == [True]
    pages.delete("r")
