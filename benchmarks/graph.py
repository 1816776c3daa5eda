"""Cypher in process, beside ArcadeDB and Ladybug: on air-routes, and on a large generated graph.

Each has a unique index on `code`. The JVM is warmed by rounds that are not counted.
"""

import random
import time
from pathlib import Path

import duckdb
import ladybug
import neo4j

import facetdb
from benchmarks import records
from benchmarks.harness import Bar, Line, duration, faster, race, within
from benchmarks.processes import command

AIR_ROUTES = Path(__file__).parents[2] / "shared" / "data" / "air-routes"

START = "MATCH (a:Place {code: $code})"
HOPS = {
    "look-up": f"{START} RETURN a.city AS v",
    "1 hop": f"{START}-[:ROUTE]->(b) RETURN b.code AS v",
    "2 hops, counted": f"{START}-[:ROUTE]->()-[:ROUTE]->(c) RETURN count(c) AS v",
    "2 hops, distinct": f"{START}-[:ROUTE]->()-[:ROUTE]->(c) RETURN count(DISTINCT c) AS v",
}
SHORTEST = (
    f"{START}, (b:Place {{code: $other}}) "
    "MATCH p = shortestPath((a)-[:ROUTE*..30]->(b)) RETURN length(p) AS v"
)
ADD = f"{START}, (b:Place {{code: $other}}) CREATE (a)-[:ROUTE {{dist: 1}}]->(b)"
GROUPINGS = {
    "count a label": "MATCH (p:Place) RETURN count(*)",
    "group a label": """MATCH (p:Place) WHERE p.city >= 'City 2'
                        RETURN p.city, count(*) AS n, max(p.code)
                        ORDER BY n DESC, p.city LIMIT 10""",
    "group a wide range of an index": """MATCH (p:Place) WHERE p.code >= 'P2'
                                         RETURN p.city, count(*) AS n, max(p.code)
                                         ORDER BY n DESC, p.city LIMIT 10""",
    "total a type": """MATCH ()-[r:ROUTE]->() WHERE r.dist > 1000
                       RETURN count(*), sum(r.dist), min(r.dist), count(DISTINCT r.dist)""",
    "group a type": "MATCH ()-[r:ROUTE]->() RETURN r.dist, count(*) ORDER BY r.dist LIMIT 100",
    "highest degrees": """MATCH (a:Place)-[:ROUTE]->() RETURN a.code, count(*) AS n
                          ORDER BY n DESC, a.code LIMIT 10""",
    "group by an end": """MATCH (:Place)-[r:ROUTE]->(b:Place) RETURN b.city, sum(r.dist) AS n
                          ORDER BY n DESC, b.city LIMIT 10""",
}

PLACES = "SELECT 'P' || range AS code, 'City ' || range % 5000 AS city FROM range({nodes})"
# A fifth of the edges leave P0, and a fiftieth each of P1 to P4. None is a loop.
ROUTES = """
    SELECT 'P' || a AS source,
           'P' || (5 + (a + hash(range + 1) % ({nodes} - 10)) % ({nodes} - 5)) AS target,
           (hash(range + 2) % 9000)::INT AS dist
    FROM (SELECT range, CASE WHEN range % 5 = 0 THEN 0 WHEN range % 50 < 5 THEN range % 50
                             ELSE 5 + (hash(range) % ({nodes} - 5))::BIGINT END AS a
          FROM range({edges}))
"""


class Facet:
    def __init__(self, folder):
        path = folder / "graph.facet"
        into = "--into", "Place", "--as", "nodes", "--key", "code"
        command("import", path, folder / "places.csv", *into)
        into = "--into", "ROUTE", "--as", "edges", "--from", "source", "--to", "target"
        self.seconds, _, self.megabytes, _ = command("import", path, folder / "routes.csv", *into)
        self.db = facetdb.open(path)
        self.db.cypher("CREATE CONSTRAINT FOR (p:Place) REQUIRE p.code IS UNIQUE")

    def ask(self, query, parameters):
        return [value for (value,) in self.db.cypher(query, parameters)]


class Arcade(records.Arcade):
    def __init__(self, folder):
        super().__init__(folder)
        for kind in ("VERTEX TYPE Place", "EDGE TYPE ROUTE", "PROPERTY Place.code STRING"):
            self.db.command("sql", f"CREATE {kind}")
        self.db.command("sql", "CREATE INDEX ON Place (code) UNIQUE")
        places = duckdb.read_csv(str(folder / "places.csv")).to_arrow_table().to_pylist()
        with self.db.graph_batch(use_wal=True) as batch:
            made = batch.create_vertices("Place", places)
            ids = {place["code"]: id for place, id in zip(places, made, strict=True)}
            start, routes = time.perf_counter(), duckdb.execute(f"FROM '{folder}/routes.csv'")
            while rows := routes.fetchmany(100_000):
                sources, targets = ([ids[row[at]] for row in rows] for at in (0, 1))
                batch.new_edges(sources, "ROUTE", targets, [{"dist": row[2]} for row in rows])
        self.seconds = time.perf_counter() - start

    def ask(self, query, parameters):
        return [row.get("v") for row in self.db.query("opencypher", query, parameters)]


class Ladybug:
    def __init__(self, folder):
        self.db = ladybug.Database(str(folder / "ladybug"), buffer_pool_size=1 << 30)
        self.link, self.prepared = ladybug.Connection(self.db), {}
        names = duckdb.read_csv(str(folder / "places.csv")).columns
        columns = "".join(f"`{name}` STRING, " for name in names)
        self.link.execute(f"CREATE NODE TABLE Place ({columns}PRIMARY KEY (code))")
        self.link.execute("CREATE REL TABLE ROUTE (FROM Place TO Place, dist INT64)")
        self.link.execute(f"COPY Place FROM '{folder / 'places.csv'}' (header = true)")
        start = time.perf_counter()
        self.link.execute(f"COPY ROUTE FROM '{folder / 'routes.csv'}' (header = true)")
        self.seconds = time.perf_counter() - start

    def ask(self, query, parameters):
        if query == SHORTEST:
            query = f"{START}-[r:ROUTE* SHORTEST 1..30]->(:Place {{code: $other}}) RETURN length(r)"
        return [value for (value,) in self.link.execute(query, parameters)]


def run(folder, scale):
    calls = max(5, int(200 * scale))
    if AIR_ROUTES.exists():
        nodes, edges = (
            f"'{AIR_ROUTES}/air-routes-latest-{name}.csv'" for name in ("nodes", "edges")
        )
        places = f"""SELECT COLUMNS('^(code|icao|desc|region|runways|elev|country|city|lat|lon):')
                     AS '\\1' FROM {nodes} WHERE "~label" = 'airport'"""
        routes = f"""SELECT a."code:string" AS source, b."code:string" AS target, "dist:int" AS dist
                     FROM {edges} e JOIN {nodes} a ON a."~id" = "~from"
                     JOIN {nodes} b ON b."~id" = "~to" WHERE e."~label" = 'route'"""
        everyone, codes = _load(folder / "air", places, routes)
        yield from _ask("air-routes", everyone, codes, HOPS | {"shortest path": SHORTEST}, calls)
        for one in everyone.values():
            one.db.close()

    counts = {"nodes": int(500_000 * scale), "edges": int(5_000_000 * scale)}
    everyone, codes = _load(folder / "large", PLACES.format(**counts), ROUTES.format(**counts))
    ours, *_ = everyone.values()
    rates = {name: counts["edges"] / one.seconds for name, one in everyone.items()}
    yield Line(
        f"import {counts['edges']:,} edges",
        f"{rates['FacetDB']:,.0f}/s, {ours.megabytes} MB",
        ", ".join(f"{name} {rate:,.0f}/s" for name, rate in list(rates.items())[1:]),
        "",
        "100,000/s, under 1 GB",
        rates["FacetDB"] >= 100_000 and ours.megabytes < 1000,
        Bar("ArcadeDB", rates["FacetDB"] / rates["ArcadeDB"], 100_000 / rates["ArcadeDB"]),
    )
    yield from _ask("generated", everyone, codes[5:], HOPS, calls)
    yield from _group(ours.db, everyone["Ladybug"].link)
    yield _add_edges(ours.db, codes[5:], counts["edges"] // 5, calls)
    for one in everyone.values():
        one.db.close()


def _load(folder, places, routes):
    folder.mkdir()
    duckdb.sql(places).write_csv(str(folder / "places.csv"))
    duckdb.sql(routes).write_csv(str(folder / "routes.csv"))
    codes = [code for (code,) in duckdb.sql(f"SELECT code FROM ({places})").fetchall()]
    return {"FacetDB": Facet(folder), "ArcadeDB": Arcade(folder), "Ladybug": Ladybug(folder)}, codes


def _ask(graph, everyone, codes, queries, calls):
    def turn(one, query, calls):
        def answers(number):
            draw = random.Random(f"{query} {calls} {number}")
            names = ("code", "other") if "$other" in query else ("code",)
            given = (dict(zip(names, draw.sample(codes, 2), strict=False)) for _ in range(calls))
            return [sorted(one.ask(query, parameters)) for parameters in given]

        return answers

    def timed(names, query, calls, rounds, warm_up):
        seconds = race(
            {name: turn(everyone[name], query, calls) for name in names}, rounds, warm_up
        )
        return {name: each / calls for name, each in seconds.items()}

    for work, query in queries.items():
        seconds = timed(["FacetDB", "ArcadeDB"], query, calls, 15, 15)
        seconds["Ladybug"] = timed(["FacetDB", "Ladybug"], query, calls // 4, 3, 1)["Ladybug"]
        yield faster(f"{graph}: {work}", seconds, "ArcadeDB", 1)


def _group(db, link):
    """The rounds that are not counted build the mirrors."""
    with db.serve() as server, neo4j.GraphDatabase.driver(server.bolt_url) as driver:
        ways = {
            "FacetDB": lambda query: db.cypher(query, timeout=None),
            "over Bolt": lambda query: driver.execute_query(query, routing_="r").records,
            "Ladybug": link.execute,
        }

        def turn(way, query):
            return lambda _: list(map(tuple, ways[way](query)))

        for work, query in GROUPINGS.items():
            for way, said, warm_up in ("FacetDB", "", 3), ("over Bolt", ", over Bolt", 1):
                turns = {"FacetDB": turn(way, query), "Ladybug": turn("Ladybug", query)}
                yield within(f"generated: {work}{said}", race(turns, 5, warm_up), "Ladybug", 3)


def _add_edges(db, codes, degree, calls):
    rounds = 11
    fresh = [f"new {n}" for n in range(calls * rounds)]
    db.cypher("UNWIND $codes AS code CREATE (:Place {code: code})", {"codes": fresh})

    def adding(source):
        def add(number):
            for other in random.Random(number).choices(codes, k=calls):
                db.cypher(ADD, {"code": source(), "other": other})

        return add

    busy, new = race({"busy": adding(lambda: "P0"), "new": adding(fresh.pop)}, rounds).values()
    return Line(
        f"add an edge to a node that has {degree:,}",
        duration(busy / calls),
        f"to a new node: {duration(new / calls)}",
        f"{busy / new:.2f}x the time",
        "within 2x",
        busy <= 2 * new,
    )
