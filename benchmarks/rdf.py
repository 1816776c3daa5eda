"""RDF and SPARQL on a million triples, beside pyoxigraph alone with its store in memory."""

import random
from pathlib import Path

import pyoxigraph as ox

import facetdb
from benchmarks.harness import Bar, Line, agree, duration, faster, race, timed
from benchmarks.processes import measured

E, XSD = "http://example.org/", "http://www.w3.org/2001/XMLSchema#"
PREFIX = f"PREFIX : <{E}> "
QUERIES = {
    "Count by a group": "SELECT ?c (COUNT(*) AS ?n) { ?p :city ?c } GROUP BY ?c",
    "Filter and sum": "SELECT (SUM(?a) AS ?n) { ?p :age ?a FILTER(?a > 60) }",
    "Sort, top ten": "SELECT ?p ?s { ?p :score ?s } ORDER BY DESC(?s) ?p LIMIT 10",
    "Join of four": "SELECT ?n ?m { ?p :city :c7; :name ?n; :knows ?f . ?f :name ?m }",
    "Path to a closure": "SELECT (COUNT(*) AS ?n) { ?p :boss* :p1 }",
    "Every name, to Python": "SELECT ?p ?n { ?p :name ?n }",
}
IMPORTED = 50_000
LOOK_UP = PREFIX + "SELECT ?k ?v {{ :p{} ?k ?v }}"


def write_triples(path, people):
    """Ten for each person."""
    draw = random.Random(1).randrange
    with open(path, "w", encoding="utf-8") as file:
        for n in range(people):
            facts = [
                ("name", f'"Person {n}"'),
                ("age", f'"{draw(18, 90)}"^^<{XSD}integer>'),
                ("score", f'"{draw(10**6)}"^^<{XSD}integer>'),
                ("note", f'"note {draw(1000)}"@en'),
                ("city", f"<{E}c{draw(100)}>"),
                ("boss", f"<{E}p{n // 8}>"),
                *(("knows", f"<{E}p{(n + 1 + k + 4 * draw(20)) % people}>") for k in range(4)),
            ]
            file.writelines(f"<{E}p{n}> <{E}{name}> {value} .\n" for name, value in facts)


def rows(store, query):
    """As Python's values, as FacetDB gives them."""
    integer = ox.NamedNode(f"{XSD}integer")
    return [
        tuple(
            int(term.value) if type(term) is ox.Literal and term.datatype == integer else term.value
            for term in row
        )
        for row in store.query(query)
    ]


def import_line(db, source, form, triples):
    """The peer loads the file into memory, and not onto a disk. Gives its store too."""
    store = ox.Store()
    theirs, ours = timed(lambda: store.load(path=source)), measured(db.import_files, source)
    agree({"FacetDB": ours.answer.records, "the file": triples})
    ours = ours.seconds
    rate = triples / ours
    return store, Line(
        f"Import {triples:,} triples, {form}",
        f"{rate:,.0f} a second",
        f"pyoxigraph {triples / theirs:,.0f} a second, in memory",
        f"{theirs / ours:.2f}x as fast",
        f"{IMPORTED:,} a second",
        rate >= IMPORTED,
        Bar("pyoxigraph", theirs / ours, IMPORTED * theirs / triples),
    )


def megabytes_of_children():
    """Each page that they share counts once. Only Linux tells."""

    def family(pid):
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listed.read_text().split():
                yield from (child, *family(child))

    lines = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family("self"))
    return sum(int(line.split()[1]) for line in lines.splitlines() if line[:4] == "Pss:") >> 10


def run(folder, scale):
    people, source = max(int(100_000 * scale), 100), folder / "people.nt"
    write_triples(source, people)
    for form in ox.RdfFormat.RDF_XML, ox.RdfFormat.JSON_LD:
        ox.serialize(ox.parse(path=source), file := source.with_suffix(f".{form.file_extension}"))
        with facetdb.open(f"{file}.facet") as db:
            yield import_line(db, file, form.name, people * 10)[1]
    with facetdb.open(folder / "rdf.facet") as db:
        store, line = import_line(db, source, "N-Triples", people * 10)
        yield line
        yield Line("First query, which loads", duration(timed(lambda: db.sparql("ASK {}"))))

        def compare(work, queries, at_least=0.5):
            contenders = {
                "FacetDB": lambda n: [set(db.sparql(query)) for query in queries(n)],
                "pyoxigraph": lambda n: [set(rows(store, query)) for query in queries(n)],
            }
            return faster(work, race(contenders, 5, 1), "pyoxigraph", at_least, len(queries(0)))

        for work, query in QUERIES.items():
            yield compare(work, lambda _, query=query: [PREFIX + query])
        yield compare("One subject", lambda n: [LOOK_UP.format(n * 200 + k) for k in range(200)])
        yield Line("Memory of the derived store", f"{megabytes_of_children()} MB")

        def update_and_query(update, query):
            def both(n):
                update(PREFIX + f'INSERT DATA {{ :p{n} :seen "{n}" }}')
                # With a LIMIT it is no look-up, and so the derived store must catch up.
                return set(query(LOOK_UP.format(n) + " LIMIT 100"))

            return both

        ours = update_and_query(db.sparql, db.sparql)
        theirs = update_and_query(store.update, lambda query: rows(store, query))
        seconds, other = race({"FacetDB": ours, "pyoxigraph": theirs}, 50).values()
        peer = f"pyoxigraph {duration(other)}, not durable"
        yield Line("An update, then a query", duration(seconds), peer, "", "20 ms", seconds < 0.02)

        odd = PREFIX + "INSERT DATA { :p0 :height 1.80 }"
        db.sparql(odd), store.update(odd)
        work = "Filter and sum, once a literal is oddly spelled"
        yield compare(work, lambda _: [PREFIX + QUERIES["Filter and sum"]])
