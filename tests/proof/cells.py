"""Named pieces of text in each of five models and RDF, so that one workload can span them all.

Every model also keeps an index, an edge or a graph beside the text, for `check` to verify.
"""

from urllib.parse import quote

from pyoxigraph import Literal

from facetdb.core import tallies
from facetdb.sql.reading import mirror

MODELS = ["keys", "documents", "wide", "graph", "rdf", "table"]

QUERIES = {
    "keys": "SELECT key AS name, value AS text FROM kv.strings",
    "documents": "SELECT _id AS name, text FROM docs",
    "wide": "SELECT row[2:] AS name, value AS text FROM cells",
    "graph": "SELECT name, text FROM graph.Cell",
    "rdf": "SELECT url_decode(graph[6:]) AS name, object AS text FROM rdf.quads",
    "table": "SELECT name, text FROM lines",
}
EVERYTHING = " UNION ALL ".join(
    f"SELECT '{model}' AS model, name::TEXT AS name, text::TEXT AS text FROM ({query})"
    for model, query in QUERIES.items()
)


def define(db):
    with db.transaction() as tx:
        tx.collection("docs").create_index("text")
        tx.create_wide("cells", {"f": {"max_versions": 1}})
        tx.graph.create_index("Cell", "name", unique=True)
        tx.sql("CREATE TABLE lines (name TEXT PRIMARY KEY, text TEXT)")
        for model in MODELS:
            put(tx, model, "", "0")  # So that SQL knows every column.


def use_tiny_mirrors(patch=setattr):
    """Have SQL and tallies read even a few records from Parquet, and rewrite the files often."""
    patch(mirror, "MEMORY_ROWS", 2)
    patch(tallies, "SMALL", 2)
    patch(tallies, "BUILD_COST", 0.1)


def get(view, model, name):
    match model:
        case "keys":
            found = view.keys.get(name)
            return None if found is None else found.decode()
        case "documents":
            return (view.collection("docs").find_one({"_id": name}) or {}).get("text")
        case "wide":
            found = view.wide("cells").row(f"r{name}")
            return found[b"f:text"].decode() if found else None
        case "graph":
            node = view.graph.find_node("Cell", name=name)
            return node and node.properties["text"]
        case "rdf":
            found = view.sql("SELECT object FROM rdf.quads WHERE graph = ?", [_iri(name)])
            return (found.fetchone() or [None])[0]
    return (view.sql("SELECT text FROM lines WHERE name = ?", [name]).fetchone() or [None])[0]


def put(view, model, name, text):
    match model:
        case "keys":
            view.keys.set(name, text, ex=10**6)
        case "documents":
            view.collection("docs").update_one({"_id": name}, {"$set": {"text": text}}, upsert=True)
        case "wide":
            view.wide("cells").put(f"r{name}", {"f:text": text})
        case "graph":
            if node := view.graph.find_node("Cell", name=name):
                view.graph.update_node(node.id, {"text": text})
            else:
                new = view.graph.add_node("Cell", {"name": name, "text": text})
                view.graph.add_edge(new, "OWNS", view.graph.add_node("Shadow"))
        case "rdf":
            graph = f"GRAPH <{_iri(name)}>"
            insert = f"INSERT DATA {{ {graph} {{ <cell:> <cell:text> {Literal(text)} }} }}"
            view.sparql(f"CLEAR SILENT {graph}; {insert}")
        case "table":
            if not view.sql("UPDATE lines SET text = ? WHERE name = ?", [text, name]).rowcount:
                view.sql("INSERT INTO lines VALUES (?, ?)", [name, text])


def delete(view, model, name):
    match model:
        case "keys":
            view.keys.delete(name)
        case "documents":
            view.collection("docs").delete_one({"_id": name})
        case "wide":
            view.wide("cells").delete(f"r{name}")
        case "graph":
            if node := view.graph.find_node("Cell", name=name):
                view.graph.delete_node(node.id, detach=True)
        case "rdf":
            view.sparql(f"DROP SILENT GRAPH <{_iri(name)}>")
        case "table":
            view.sql("DELETE FROM lines WHERE name = ?", [name])


def through_sql(view, model=None):
    """Every cell, or one model's, by a scan in SQL."""
    query = f"SELECT '{model}', * FROM ({QUERIES[model]})" if model else EVERYTHING
    return {(model, name): text for model, name, text in view.sql(query) if name}


def _iri(name):
    return f"cell:{quote(name)}"
