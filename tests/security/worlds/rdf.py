"""Quads that are hidden by their graph's label, by their predicate's, or for want of a grant.

Hidden quads join the shown resources, and are premises for inference. Some are alone in graphs
that the user may see and write. No blank node is used, since their names are random.
"""

import tempfile
from base64 import b64encode
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import facetdb
from tests.security import worlds
from tests.security.worlds import PASSWORD, SECRET

E = "http://e/"
PREFIXES = f"""PREFIX : <{E}> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
    PREFIX owl: <http://www.w3.org/2002/07/owl#>
"""
NODES = [f":n{number}" for number in range(5)]
OPEN, OTHERS = ["", ":g", ":h", ":spare"], [":G", ":ungranted"]
"""Graphs. The first of the others is labelled, and of the second only `:public` is granted."""
PREDICATES = [":p", ":p", ":public", "a", "rdfs:subClassOf", "owl:sameAs"]


def build(db, shown, hidden):
    for graph in shown.choices(OPEN[:3], k=24):
        _insert(db, graph, shown.choice(NODES), shown.choice(PREDICATES[:5]), shown.choice(NODES))
    granted = ", ".join(f"RDF GRAPH '{E}{name[1:]}'" for name in (*OPEN[1:], ":G"))
    db.sql(f"""
        GRANT ALL ON RDF DEFAULT GRAPH, {granted} TO ana;
        GRANT SELECT ON RDF PREDICATE '{E}public' TO ana;
        LABEL RDF GRAPH '{E}G' AS 'pii'; LABEL RDF PREDICATE '{E}P' AS 'open&pii';
        LABEL RDF GRAPH '{E}g' AS 'open'; LABEL RDF PREDICATE '{E}p' AS 'open|pii'
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    if hidden.maybe():
        db.sparql(f"{PREFIXES} DROP SILENT GRAPH {hidden.choice([':G', f':{hidden.text()}'])}")
    for _ in hidden.some(20):
        one, other = hidden.choices([*NODES, f":{hidden.text()}"], k=2)
        _insert(db, hidden.choice(OPEN), one, ":P", hidden.choice([other, f"'{hidden.text()}'"]))
        graph = hidden.choice([*OTHERS, f":{hidden.text()}"])
        _insert(db, graph, one, hidden.choice(PREDICATES[3:]), other)
        _insert(db, ":G", hidden.choice([one, ":P"]), "rdfs:subPropertyOf", ":p")
        _insert(db, ":G", one, ":public", hidden.choice(["01", f"'{hidden.text()}'@en"]))


def secrets(db):
    shown = ", ".join(f"'{E}{name[1:]}'" for name in OPEN[1:])
    hidden = f"predicate = '{E}P' OR graph NOT IN ({shown})"
    return db.sql(f"FROM rdf.quads WHERE {hidden} ORDER BY ALL").fetchall()


def request(rng):
    [make] = rng.choices([_query, _update, _sql, _other], [7, 4, 3, 2])
    return make(rng, rng.choice([*OPEN[1:] * 3, *OTHERS]), *rng.choices(NODES, k=2))


def _insert(db, graph, *triple):
    quads = f"GRAPH {graph} {{ {' '.join(triple)} }}" if graph else " ".join(triple)
    db.sparql(f"{PREFIXES} INSERT DATA {{ {quads} }}")


def _query(rng, graph, one, other):
    anywhere = "{ ?s ?p ?o } UNION { GRAPH ?g { ?s ?p ?o } }"
    texts = [
        f"SELECT * {{ {anywhere} }}",
        f"SELECT ?p (COUNT(*) AS ?n) {{ {anywhere} }} GROUP BY ?p",
        "SELECT * { GRAPH ?g {} }",
        f"ASK {{ GRAPH {graph} {{}} }}",
        f"SELECT * FROM {graph} FROM :G {{ ?s ?p ?o }}",
        f"SELECT * FROM NAMED {graph} FROM NAMED :G {{ GRAPH ?g {{ {one} ?p ?o }} }}",
        f"SELECT * {{ {one} (:p|:P|^:P)* ?o }}",
        f"SELECT * {{ ?s !:p ?o FILTER NOT EXISTS {{ GRAPH ?g {{ ?s :P {other} }} }} }}",
        "SELECT * { ?s :nothing? ?s }",
        f"CONSTRUCT {{ ?s ?p ?o }} WHERE {{ {anywhere} }}",
        f"DESCRIBE {one}",
    ]
    infer = rng.choice([None, None, None, "rdfs", "owl-rl"])
    return partial(rng.choice([_embedded, _embedded, _served]), "query", rng.choice(texts), infer)


def _update(rng, graph, one, other):
    predicate, target = rng.choice([*PREDICATES, ":P"]), rng.choice([*OPEN[1:], "DEFAULT", ":G"])
    texts = [
        f"INSERT DATA {{ {one} {predicate} {other} }}",
        f"INSERT DATA {{ GRAPH {graph} {{ {one} {predicate} {other} }} }}",
        f"DELETE DATA {{ GRAPH {graph} {{ {one} {predicate} {other} }} }}",
        f"DELETE WHERE {{ {one} ?p ?o }}",
        f"DELETE WHERE {{ GRAPH ?g {{ {one} ?p {other} }} }}",
        f"INSERT {{ GRAPH {graph} {{ ?s :p ?o }} }} WHERE {{ GRAPH ?g {{ ?s :P|:public ?o }} }}",
        f"{rng.choice(['CREATE', 'CLEAR', 'DROP'])} GRAPH {graph}",
        f"{rng.choice(['ADD', 'COPY', 'MOVE'])} {graph} TO {target}",
        f"DROP ALL; INSERT DATA {{ {one} :p {other} GRAPH :g {{ {one} a {other} }} }}",
    ]
    return partial(rng.choice([_embedded, _in_block, _served]), "update", rng.choice(texts), None)


def _embedded(kind, text, infer, client):
    result = client.db.sparql(PREFIXES + text, infer=infer, terms=True)
    return sorted(result.fetchall(), key=repr), result.counters


def _in_block(kind, text, infer, client):
    with client.db.transaction() as tx:
        tx.sparql(PREFIXES + text)
        found = tx.sparql("SELECT * { GRAPH ?g { OPTIONAL { ?s ?p ?o } } }")
        return sorted(found.fetchall(), key=repr)


def _served(kind, text, infer, client):
    login = b64encode(f"{client.db._runner.principal.user}:{PASSWORD}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": f"application/sparql-{kind}"}
    headers["Accept"] = "text/tab-separated-values, application/n-triples"
    with closing(HTTPConnection("127.0.0.1", client.server.ports["http"])) as link:
        link.request(
            "POST", f"/sparql?infer={infer}" if infer else "/sparql", PREFIXES + text, headers
        )
        response = link.getresponse()
        return response.status, sorted(response.read().splitlines())


def _sql(rng, graph, one, other):
    texts = [
        "FROM rdf.quads",
        "SELECT graph, predicate, count(*) FROM rdf.quads GROUP BY ALL ORDER BY ALL",
        f"FROM rdf.quads WHERE subject = '{E}{one[1:]}'",
        f"FROM rdf.quads WHERE graph = '{E}{graph[1:]}'",
        f"EXPLAIN FROM rdf.quads WHERE subject IN ('{E}{one[1:]}', '{E}{SECRET}1')",
        "FROM sparql('SELECT ?g ?o { GRAPH ?g { ?s ?p ?o } }') ORDER BY ALL",
    ]
    return partial(worlds.sql, text=rng.choice(texts), served=rng.random() < 0.3)


def _file(name, extension, text, client):
    """Export, or with a text replace."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"data.{extension}")
        try:
            if not text:
                return client.db.export_file(name, path), path.read_text()
            path.write_text(text)
            return client.db.import_files(path, name, replace=True)
        except facetdb.Error as error:
            return str(error).replace(folder, "")


def _other(rng, graph, one, other):
    iri = E + graph[1:]
    return rng.choice(
        [
            partial(_file, rng.choice(["rdf", iri]), rng.choice(["trig", "nt"]), ""),
            partial(_file, iri, "ttl", f"{PREFIXES} {one} :p {other} ."),
            partial(worlds.changes, name="rdf.quads"),
            lambda client: client.db.info().containers,
        ]
    )
