"""Quads in every kind of graph, with every kind of object, and a policy on them."""

TRIG = f"""
    <a:s> <a:p> 01, "chat"@fr-CA, "{"long " * 300}", _:b, <<( <a:s> <a:p> <a:o> )>> .
    <http://e/G> {{ <a:s> <a:p> <a:o>; <http://e/secret> "x" }}
    _:g {{ _:b <a:p> "" }}
"""


def build(db, folder):
    (path := folder / "quads.trig").write_text(TRIG)
    db.import_files(path)
    db.sql("""
        CREATE USER ana; GRANT SELECT ON RDF GRAPH 'http://e/G', RDF DEFAULT GRAPH TO ana;
        LABEL RDF PREDICATE 'http://e/secret' AS 'pii'
    """)


def verify(db, folder):
    found = db.sql(
        "SELECT object, language FROM rdf.quads WHERE graph IS NULL AND kind = 'literal'"
    )
    assert set(found) == {("01", None), ("chat", "fr-CA"), ("long " * 300, None)}
    count = "SELECT count(*) FROM rdf.quads"
    assert (db.sql(count).fetchone(), db.as_user("ana").sql(count).fetchone()) == ((8,), (6,))
    (path := folder / "again.trig").write_text(TRIG)
    db.import_files(path)
    assert db.sql(count).fetchone() == (10,)  # Only those with blank nodes are new.
