"""Quads in the engine, and as SQL, the feed, `check` and a backup see them."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pyoxigraph as ox
import pytest

import facetdb
from facetdb.core import catalog
from facetdb.core.tuples import pack
from facetdb.models.rdf import quads, terms

INT = "http://www.w3.org/2001/XMLSchema#int"
LONG_GRAPH = f"<a:{'g' * 600}>"


def do(view, action, *arguments):
    return view._runner.write(lambda txn: action(txn, catalog.shared(txn, "rdf"), *arguments))


def held(view):
    return do(view, lambda *rdf: {quad for page in quads.scan(*rdf) for quad in page})


def test_a_literal_s_parts_are_what_pyoxigraph_wrote():
    rng, letters = Random(0), [*map(chr, range(36)), *"\\un@^\x7f\ufffeé😀"]
    for _ in range(500):
        value = "".join(rng.choices(letters, k=6))
        text = terms.text(ox.Literal(value, language=(language := rng.choice(["en", None]))))
        assert terms.parts(text)[1::2] == (value, language)
        quad = "", "<a:s>", "<a:p>", text
        assert quads.encode(quad) == (quads.QUADS + pack(*quad), b"")


def test_random_work_agrees_with_a_set(db):
    rng, model, listed = Random(1), set(), set()
    graphs = ["", "<a:g>", "<a:g2>", "<a:G>", "_:g", LONG_GRAPH]
    objects = ["<a:o>", f'"1"^^<{INT}>', f'"01"^^<{INT}>', *(f'"{"x" * 300}{n}"' for n in "12")]
    for _ in range(40):
        with db.transaction() as tx:
            for _ in range(5):
                graph, roll = rng.choice(graphs), rng.random()
                some = {(graph, rng.choice(["<a:s>", "_:s"]), "<a:p>", rng.choice(objects))}
                exists = graph in {"", *listed}
                if roll < 0.6:
                    do(tx, quads.add, some)
                    model, listed = model | some, listed | {graph}
                elif roll < 0.8:
                    do(tx, quads.remove, some)
                    model -= some
                elif roll < 0.9:
                    assert do(tx, quads.create_graph, graph) is not exists
                    listed.add(graph)
                else:
                    assert do(tx, quads.drop_graph, graph) is exists
                    model, listed = {q for q in model if q[0] != graph}, listed - {graph}
                assert (held(tx), do(tx, quads.graphs)) == (model, sorted(listed - {""}))
        assert held(db) == model
    assert db.check() == []


def test_the_case_of_a_language_tag_is_kept_but_makes_no_other_quad(db):
    do(db, quads.add, [("", "<a:s>", "<a:p>", f'"x"@{tag}') for tag in ("en-us", "en-US")])
    assert held(db) == {("", "<a:s>", "<a:p>", '"x"@en-US')}
    do(db, quads.remove, [("", "<a:s>", "<a:p>", '"x"@EN-us')])
    assert held(db) == set()


def test_sql_has_each_part_in_a_column(db):
    objects = [f'"01"^^<{INT}>', '"a\\nb"@en-GB', "<a:o>", "_:o"]
    do(db, quads.add, [("<a:g>" * (n % 2), "_:s", "<a:p>", o) for n, o in enumerate(objects)])
    result = db.sql("FROM rdf.quads ORDER BY object")
    assert " ".join(result.columns) == "graph subject predicate object kind datatype language"
    assert result.fetchall() == [
        (None, "_:s", "a:p", "01", "literal", INT, None),
        ("a:g", "_:s", "a:p", "_:o", "blank", None, None),
        ("a:g", "_:s", "a:p", "a\nb", "literal", terms.LANG_STRING, "en-GB"),
        (None, "_:s", "a:p", "a:o", "iri", None, None),
    ]
    with pytest.raises(facetdb.Error, match=r"rdf\.quads"):
        db.sql("DELETE FROM rdf.quads")


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("subject = 'a:s1'", 3),
        ("subject IN ('_:s', 'a:s2', 'a:s', '')", 4),
        ("graph = 'a:g' AND subject = 'a:s1'", 1),
        ("graph = 'a:small'", 1),
        ("graph = ''", 0),
    ],
)
def test_a_graph_or_a_subject_is_found_without_a_scan(db, monkeypatch, where, count):
    monkeypatch.setattr("facetdb.sql.reading.mirror.MEMORY_ROWS", 2)
    many = [(g, f"<a:s{n}>", "<a:p>", "<a:o>") for g in ("", "<a:g>", "_:g") for n in range(300)]
    do(db, quads.add, [*many, ("<a:small>", "_:s", "<a:p>", "<a:o>")])
    query = f"SELECT count(*) FROM rdf.quads WHERE {where}"
    assert db.sql(query).fetchone() == (count,)
    assert "'key'" in repr(db.sql(f"EXPLAIN {query}").fetchall())


def test_the_feed_shows_each_quad_that_comes_or_goes(db):
    feed, quad = db.changes("rdf.quads"), ("<a:g>", "<a:s>", "<a:p>", f'"{"x" * 300}"')
    for _ in range(2):
        do(db, quads.add, [quad])
    do(db, quads.drop_graph, "<a:g>")
    found = [(each.operation, each.key["graph"], each.key["object"]) for each in feed]
    assert found == [("insert", "a:g", "x" * 300), ("delete", "a:g", "x" * 300)]


def test_writers_to_one_graph_conflict_only_with_its_drop(db):
    def add(view, name):
        do(view, quads.add, [("<a:g>", name, "<a:p>", "<a:o>")])

    def add_beside(name, *other):
        with db.transaction() as tx, ThreadPoolExecutor() as pool:
            add(tx, name)
            pool.submit(*other).result()

    add(db, "<a:0>")
    add_beside("<a:1>", add, db, "<a:2>")
    assert len(held(db)) == 3
    with pytest.raises(facetdb.Conflict):
        add_beside("<a:3>", do, db, quads.drop_graph, "<a:g>")
    assert (held(db), db.check()) == (set(), [])


def test_info_and_a_backup_have_them(db, tmp_path):
    assert db.info().containers == []
    do(db, quads.add, [(LONG_GRAPH, "<a:s>", "<a:p>", '"x"@en-GB')])
    do(db, quads.create_graph, "<a:empty>")
    assert [each.records for each in db.info().containers] == [{"rdf.quads": 1}]
    db.backup(tmp_path / "copy.db")
    with facetdb.open(tmp_path / "copy.db") as copy:
        assert (held(copy), do(copy, quads.graphs)) == (held(db), ["<a:empty>", LONG_GRAPH])


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        (pack("<a:g>", "<a:s>", "<a:p>", "<a:o>"), b"", "not listed"),
        (pack("", "<a:s>", "<a:p>", "<a:o>"), b"<a:other>", "own key"),
        (pack("", "<a:s>", "<a:p>", '"\\u0041"'), b"", "own key"),
        (pack("", "<a:s>", '"p"', "<a:o>"), b"", "does not hold a quad"),
    ],
)
def test_check_finds_damage(new_db, key, value, said):
    with new_db() as db:
        db._runner.write(lambda txn: txn.put(quads.QUADS + key, value))
        assert said in "".join(map(str, db.check()))
