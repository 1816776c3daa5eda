"""The limits of XML, and of files that are imported and exported."""

from tests.limits.cases import MB, Costly, Exact, Rough, Shown, nested


def put(u, document):
    u.db.xml("x").put("a", document)


def xquery(u, program):
    put(u, "<a/>")
    u.db.xml("x").xquery(program, timeout=None)


def repeated(size):
    return f"string-join((1 to {size // 100_000}) ! '{'x' * 100_000}')"


def export_columns(u, count):
    u.db.collection(name := u.name()).insert_one({f"f{at}": 1 for at in range(count - 1)})
    u.db.export_file(name, u.folder() / "out.csv")


def export_mixed(u, count):
    for each in [1, "a", True][:count]:
        u.db.graph.add_node("N", {"a": each})
    u.db.export_file("graph", u.folder() / "out.csv", format="neo4j")


CASES = {
    "XML": {
        "A document": Exact(
            "models.xml.parsing:MAX_BYTES", lambda u, n: put(u, "<a/>".ljust(n)), low=MB
        ),
        "Its name": Exact(
            "models.xml.store:MAX_NAME", lambda u, n: u.db.xml("x").put("n" * n, "<a/>")
        ),
        "Elements within each other": Exact(":256", lambda u, n: put(u, nested("<a>#</a>", n))),
        "A text node or an attribute": Rough(":10000000", lambda u, n: put(u, f"<a>{'x' * n}</a>")),
        "A query's memory, on Linux": Costly(
            "core.children.sealed:MAX_MEMORY",
            lambda u, n: xquery(u, f"string-length({repeated(4 * n)})"),
            said="(?i)memory",
        ),
        "Queries at once, of XPath and of the others each": Shown(
            "models.xml.xpath:_POOL.most", "documents/test_javascript.py::threads_share_few_workers"
        ),
        "An answer": Costly(
            "core.children.sealed:MAX_REPLY", lambda u, n: xquery(u, repeated(n + MB))
        ),
    },
    "Import and export": {
        "A row of CSV": Shown(
            "transfer.delimited:MAX_ROW", "transfer/test_delimited.py::an_endless_row_is_refused"
        ),
        "A record of JSON": Rough(
            "transfer.jsonfile:MAX_RECORD",
            lambda u, n: u.load("json", f'[{{"a": "{"x" * n}"}}]'),
            low=2 * MB,
        ),
        "The columns of a CSV export": Exact(
            "transfer.writers:MAX_COLUMNS", export_columns, low=20
        ),
        "The files of one label's export for Neo4j": Exact(
            "transfer.native.neo4j:_MAX_FILES", export_mixed, low=2
        ),
    },
}
