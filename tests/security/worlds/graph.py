"""A graph with hidden properties, nodes, edges, labels and types, and indexes on all.

Gaps in ids are a known sign that something was written. So what the owner adds gets chosen ids,
the hidden among the shown, and only the user draws from the graph's sequence.
"""

import tempfile
from functools import partial
from pathlib import Path

import neo4j.graph

import facetdb
from facetdb.core.access import INSERT
from facetdb.models.graph.store import GraphStore, IdLedger, ImportKey, NewEdge, NewNode
from tests.security import worlds
from tests.security.worlds import SECRET

SHOWN_LABELS = [None, "", "open", "open|pii"]
HIDDEN_LABELS = ["pii", "open&pii", "open|", 7, ["open"]]
PEOPLE, CITIES, SPACING = 14, 4, 100_000
"""The shown have multiples of `SPACING` as ids. Only people have hidden edges."""
KEYS = ["k", "n", "ssn", "SSN", "vis", "name"]
VALUES = ["0", "1", "2", "3", "'open'", f"'{SECRET}1'", f"'{SECRET}2'"]
LABELS = ["Person", "Person", "Person", "City", "Staff", "Secret", "Agent", "PERSON", "Tag"]
TYPES = ["KNOWS", "KNOWS", "IN", "PAID", "WATCHES", "RUNS", "knows"]


def build(db, shown, hidden):
    db.cypher("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.k IS UNIQUE")
    for on in (
        "(e:Person) ON (e.n)",
        "(e:Person) ON (e.n, e.ssn)",
        "(e:Staff) ON (e.ssn)",
        "(e:Secret) ON (e.n)",
        "()-[e:KNOWS]-() ON (e.n)",
        "()-[e:PAID]-() ON (e.ssn)",
    ):
        db.cypher(f"CREATE INDEX FOR {on}")
    for _ in hidden.some(3):  # These come first, and so take the plain names in SQL.
        _add_hidden_node(db, hidden)
    ids = iter(range(SPACING, 1000 * SPACING, SPACING))
    people, cities = [], []
    for k in range(PEOPLE):
        own = {"k": k, "n": shown.randrange(4), "vis": shown.choice(SHOWN_LABELS)}
        key = ImportKey("Person", f"{hidden.text()}-{k}") if hidden.maybe() else None
        labels = ["Person", *["Staff"] * (k % 3 == 0)]
        people.append(_add(db, next(ids), NewNode(labels, _with_secrets(own, hidden), key)))
    for k in range(CITIES):
        city = NewNode("City", {"k": k, "name": f"c{k}"}, ImportKey("City", f"c{k}"))
        cities.append(_add(db, next(ids), city))
    for _ in range(36):
        type = shown.choice(["KNOWS", "KNOWS", "PAID", "IN"])
        ends = shown.choice(people), shown.choice(cities if type == "IN" else people)
        own = {"n": shown.randrange(1, 4), "vis": shown.choice(SHOWN_LABELS)}
        own = _with_secrets(own, hidden) if type == "PAID" else own
        _add(db, next(ids), NewEdge(ends[0], type, ends[1], own))
    db.sql("""
        LABEL graph.Person.ssn AS 'pii'; LABEL graph.PAID.ssn AS 'open&pii';
        LABEL graph.City.name AS 'open'; LABEL graph.Secret AS 'pii'; LABEL graph.WATCHES AS 'pii';
        LABEL graph.Person BY vis; LABEL graph.KNOWS BY vis; GRANT ALL ON graph TO ana
    """)
    for _ in range(3):
        disturb(db, hidden)


def disturb(db, hidden):
    for _ in hidden.some(4):
        one, other = (SPACING * hidden.randint(1, PEOPLE) for _ in range(2))
        ends = hidden.sample([one, _add_hidden_node(db, hidden)], 2)
        own = {"n": hidden.randrange(1, 4), hidden.text(): 1}
        _add(db, _id(hidden), NewEdge(ends[0], hidden.choice(TYPES), ends[1], own))
        _add(db, _id(hidden), NewEdge(one, "WATCHES", other, own))
        own |= {"vis": hidden.choice(HIDDEN_LABELS)}
        _add(db, _id(hidden), NewEdge(other, hidden.choice(["KNOWS", "knows"]), one, own))
        db.graph.update_node(one, {"ssn": hidden.choice([None, hidden.text()])})
    if hidden.maybe():
        agents = f"MATCH (n:Agent) WHERE id(n) > {SPACING} AND id(n) % {SPACING} > 0"
        db.cypher(f"{agents} WITH n LIMIT 1 DETACH DELETE n")
        db.cypher("MATCH (:Secret)-[r]-() SET r.n = 2")


def secrets(db):
    found = []
    for each in (*db.graph.nodes(), *db.graph.edges()):
        if each.id > SPACING:
            held = [each.properties[name] for name in ("ssn", "SSN") if name in each.properties]
            is_marked = "Person" in getattr(each, "labels", ()) or "PAID" in each
            if each.id % SPACING:
                found.append(each)
            elif held and is_marked:
                found.append((each.id, held))
    return found


def request(rng):
    [make] = rng.choices(
        [_match, _group, _call, _write, _python, _sql, _other], [6, 3, 3, 4, 3, 3, 2]
    )
    return make(rng)


def _add(db, id, element):
    def add(txn):
        txn.private[IdLedger] = IdLedger([range(id, id + 1)])
        store = GraphStore(txn, INSERT)
        return (store.add_nodes if type(element) is NewNode else store.add_edges)([element]).start

    return db._runner.write(add)


def _id(hidden):
    return SPACING * hidden.randint(1, 50) + hidden.randrange(1, SPACING)


def _with_secrets(properties, hidden):
    return {name: hidden.text() for name in ("ssn", "SSN") if hidden.maybe()} | properties


def _add_hidden_node(db, hidden):
    id, own = _id(hidden), {"n": hidden.choice([0, 1, 2.5, "x"]), hidden.text(): 1}
    labels = [hidden.choice(["Secret", "Person", "PERSON"])]
    if labels != ["Secret"]:
        own["VIS" if hidden.maybe() else "vis"] = hidden.choice(HIDDEN_LABELS)
    labels += hidden.sample(["Agent", "Staff", "City", "CITY", "In", "Tag", hidden.text()], 2)
    key = ImportKey(f"{SECRET}{id}", f"c{hidden.randrange(CITIES + 2)}")
    return _add(db, id, NewNode(labels, _with_secrets(own | {"k": id}, hidden), key))


def _plain(value):
    if isinstance(value, neo4j.graph.Node):
        return value.element_id, sorted(value.labels), dict(value)
    if isinstance(value, neo4j.graph.Relationship):
        return value.element_id, value.type, [end.element_id for end in value.nodes], dict(value)
    if isinstance(value, neo4j.graph.Path):
        return _plain([*value.nodes, *value.relationships])
    return list(map(_plain, value)) if isinstance(value, list) else value


def _cypher(text, way, client):
    if way == "embedded":
        result = client.db.cypher(text)
        return result.fetchall(), result.counters
    if way == "served":
        return _pulled(client.bolt.run(text))
    return client.bolt.execute_write(lambda tx: _pulled(tx.run(text)))


def _pulled(result):
    rows, summary = _plain(result.values()), result.consume()
    return rows, vars(summary.counters), summary.plan, summary.profile


def _ask(rng, texts, modes=("",)):
    way = rng.choice(["embedded", "embedded", "served", "in a transaction"])
    return partial(_cypher, rng.choice(modes) + rng.choice(texts), way)


def _test(rng, name):
    key, value = f"{name}.{rng.choice(KEYS)}", rng.choice(VALUES)
    tests = [f"{key} = {value}", f"{key} >= {value}", f"{key} IS NULL", f"{key} STARTS WITH 's3'"]
    tests += [f"size(keys({name})) > 2", f"{name}.n = {rng.randrange(4)}", "true"]
    return rng.choice([*tests, f"{name}.n = 1 AND {name}.ssn IS NOT NULL", f"1 / {key} > 0"])


def _match(rng):
    label, type, key = rng.choice(LABELS), rng.choice(TYPES), rng.choice(KEYS)
    a, b = (f"({name}:Person {{k: {rng.randrange(PEOPLE)}}})" for name in "ab")
    texts = [
        f"MATCH (n:{label}) WHERE {_test(rng, 'n')} RETURN n",
        f"MATCH (n) WHERE {_test(rng, 'n')} RETURN labels(n), count(*)",
        f"MATCH (n:{label}) RETURN n.k ORDER BY n.{key} DESC LIMIT 3",
        f"MATCH (n:{label}) RETURN n LIMIT 2",
        f"MATCH ()-[r:{type}]->() WHERE {_test(rng, 'r')} RETURN r",
        "MATCH (a)-[r]-() RETURN id(a), count(r), collect(DISTINCT type(r))",
        "MATCH (a:Person) RETURN COUNT { (a)<--() }, EXISTS { (a)-->(:Secret) }",
        f"MATCH (a:{label})-[:{type}]-(b:Person) WHERE {_test(rng, 'b')} RETURN count(*)",
        f"MATCH (a:Person), (b:{label}) WHERE a.{key} = b.{key} RETURN count(*)",
        f"MATCH {a}, {b} OPTIONAL MATCH (a)-[r]-(b) RETURN r",
        f"MATCH p = {a}-[*1..2]-() RETURN p",
        f"MATCH {a}-[*]->(c) RETURN count(DISTINCT c)",
        f"MATCH {a}, {b}, p = allShortestPaths((a)-[*0..]-(b)) RETURN p",
        f"MATCH (n) WHERE id(n) IN range({SPACING}, {SPACING + 300}) RETURN n",
        "MATCH (n:Person) WHERE n.k > 10 RETURN n.k",
    ]
    return _ask(rng, texts, ["", "", "", "EXPLAIN ", "PROFILE "])


def _group(rng):
    """These go to the mirror, once small sources have one."""
    label, type, key = rng.choice(LABELS), rng.choice(TYPES), rng.choice(KEYS)
    totals = f"count(*) AS rows, count(DISTINCT a.{key}), max(a.{key}), sum(a.n)"
    texts = [
        f"MATCH (a:{label}) WHERE {_test(rng, 'a')} RETURN a.n, {totals}",
        f"MATCH (a) RETURN a.{key}, count(*)",
        f"MATCH ()-[a:{type}]->() RETURN a.{key}, {totals} ORDER BY rows DESC LIMIT 2",
        f"MATCH (a)-[:{type}]->() RETURN a, count(*) AS degree ORDER BY degree DESC LIMIT 3",
        f"MATCH (a:Person)-[r:{type}]->(b:{label}) RETURN b.{key}, r.n, {totals}",
    ]
    return _ask(rng, texts, ["", "", "", "", "EXPLAIN ", "PROFILE "])


def _call(rng):
    a, b = (f"({name}:Person {{k: {rng.randrange(PEOPLE)}}})" for name in "ab")
    listings = ["db.labels()", "db.relationshipTypes()", "db.propertyKeys()", "apoc.meta.data()"]
    listings += ["db.schema.nodeTypeProperties()", "db.schema.relTypeProperties()"]
    listings += ["apoc.meta.data({sample: 2})", "facetdb.components()", "facetdb.pageRank()"]
    listings += ["facetdb.centrality('degree')", "facetdb.sql('FROM graph.Person ORDER BY _id')"]
    texts = [f"CALL {listing}" for listing in listings] + ["SHOW INDEXES", "SHOW CONSTRAINTS"]
    texts += [
        f"MATCH {a} CALL facetdb.similar(a) YIELD node, score RETURN node, score",
        f"MATCH {a}, {b} CALL facetdb.shortestPath(a, b, {{weight: 'n'}}) YIELD path RETURN path",
    ]
    return _ask(rng, texts)


def _write(rng):
    k, n, label, type = (
        rng.randrange(PEOPLE),
        rng.randrange(1, 4),
        rng.choice(LABELS),
        rng.choice(TYPES),
    )
    a, vis = f"MATCH (a:Person {{k: {k}}})", rng.choice(["'open'", "'open'", "'pii'", "7"])
    texts = [
        f"{a} SET a = {{k: {k}, n: {n}}} RETURN a",
        f"{a} SET a.{rng.choice(['ssn', 'Ssn', 'name'])} = 'mine' RETURN a",
        f"{a} SET a += {{vis: {vis}, ssn: null}} RETURN a",
        f"{a} SET a:{label} RETURN a",
        f"{a} REMOVE a:{label}, a.ssn RETURN a",
        f"{a} MATCH (b:City) WITH a, b LIMIT 1 SET b.copy = a.ssn RETURN b",
        f"{a} DETACH DELETE a",
        f"{a}-[r]-() SET r = {{n: {n}}} RETURN r",
        f"{a}-[r]->() WITH r LIMIT 1 DELETE r",
        f"{a}, (b:City {{k: {n}}}) CREATE (a)-[r:{type} {{n: 1, vis: {vis}}}]->(b) RETURN r",
        f"{a}, (b:Person {{k: {n}}}) MERGE (a)-[r:KNOWS]->(b) ON CREATE SET r.n = 1 RETURN r",
        f"MERGE (a:Person {{n: {n}, ssn: '{SECRET}1'}}) RETURN a",
        f"MERGE (a:{label} {{n: {n}}}) RETURN a",
        f"CREATE (a:{label} {{k: {k * 2}, ssn: 'mine', vis: {vis}}}) SET a.n = {n} RETURN a",
        f"MATCH (c:City {{k: {n}}}) CREATE (:Tag)-[:IN {{n: 1}}]->(c)",
        "MATCH (t:Tag) OPTIONAL MATCH (t)-[r]-() WITH t, r LIMIT 1 DELETE t, r",
        "CREATE INDEX FOR (c:City) ON (c.k)",
    ]
    return _ask(rng, texts)


def _method(name, arguments, client):
    result = getattr(client.db.graph, name)(*arguments)
    return list(result) if hasattr(result, "__next__") else result


def _python(rng):
    a, b = (SPACING * rng.randint(1, PEOPLE) for _ in range(2))
    label, type, way = rng.choice(LABELS), rng.choice([None, *TYPES]), rng.choice(["in", "both"])
    name, *arguments = rng.choice(
        [
            ("node", a),
            ("nodes", label, {"ssn": rng.choice([None, f"{SECRET}1"])}),
            ("find_node", label, {"n": rng.randrange(4)}),
            ("edge", SPACING * rng.randint(20, 50)),
            ("edges", rng.choice([a, None]), type, way),
            ("neighbors", a, type, way),
            ("degree", a, None, way),
            ("shortest_path", a, b, None, way, rng.choice([None, "n"])),
            ("all_shortest_paths", a, b, type, way),
            ("components", label),
            ("labels",),
            ("edge_types",),
            ("add_node", label, {"n": 1}),
            ("add_edge", a, type or "IN", b, {"n": 2}),
            ("update_node", a, {"n": rng.randrange(4)}),
            ("update_edge", SPACING * rng.randint(20, 50), {"n": 3}),
        ]
    )
    return partial(_method, name, arguments)


def _sql(rng):
    table = f"graph.{rng.choice([*LABELS, *TYPES, 'Person_2', 'knows_2'])}".replace(".IN", '."IN"')
    texts = [
        f"FROM {table}",
        f"DESCRIBE {table}",
        f"EXPLAIN FROM {table}",
        f"SELECT count(*) FROM {table}",
        "SELECT ssn FROM graph.Person",
        f"SELECT _id FROM graph.Person WHERE n = {rng.randrange(4)}",
        f"FROM graph.KNOWS WHERE _to = {SPACING * rng.randint(1, PEOPLE)}",
        "SELECT count(*), sum(p.k) FROM graph.KNOWS JOIN graph.Person p ON _to = p._id",
        "FROM cypher('MATCH (a)-[r]->() RETURN a, r')",
        "SHOW TABLES",
        "SELECT table_name, column_name, data_type FROM information_schema.columns",
    ]
    return partial(worlds.sql, text=rng.choice(texts))


def _import(text, options, client):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data.csv")).write_text(text)
        try:
            return client.db.import_files(path, **options).counts
        except facetdb.Error as error:
            return str(error).replace(folder, "")


def _other(rng):
    start = rng.choice([f"c{rng.randrange(CITIES + 2)}"] * 3 + [f"{SECRET}1-{rng.randrange(3)}"])
    edges = {"into": "ROAD", "kind": "edges", "from_field": "a", "to_field": "b"}
    nodes = {"into": rng.choice(["City", "Secret"]), "kind": "nodes", "key": "name"}
    return rng.choice(
        [
            partial(_import, f"a,b,n\n{start},c1,2\n", edges),
            partial(_import, f"name\nc{rng.randrange(CITIES + 2)}\n", nodes),
            partial(worlds.changes, name="graph.Person"),
            partial(worlds.changes, name="graph.KNOWS"),
            partial(worlds.changes, name="graph.PAID"),
            lambda client: client.db.info().containers,
        ]
    )
