"""What a source is filled with, and all that a stock driver can see of it or of its copy."""

import uuid
from datetime import UTC, datetime

import bson
import pytz
from bson.raw_bson import RawBSONDocument

RAW = bson.CodecOptions(RawBSONDocument)


def subjects(remarks):
    return {remark.subject for remark in remarks}


def counts(report):
    return {each.name: each.records for each in report.copied}


def fill_keys(client):
    client.mset(
        {"plain": "text", b"\xff\x00 \r\n": b"\x00\xfe", "empty": "", "long": b"ab" * 99_999}
    )
    client.set("brief", 1, ex=5000)
    client.rpush("list", *range(400))
    client.hset("hash", mapping={f"f{n}": "v" * (n % 90) for n in range(700)})
    client.expire("hash", 9000)
    client.sadd("set", *range(650))
    client.zadd("scores", {"low": "-inf", "high": "inf"} | {f"m{n}": n / 7 for n in range(300)})
    client.pfadd("sketch", *range(100))
    client.mset({f"many:{n}": n for n in range(450)})
    for n in range(1, 206):
        client.xadd("events", {"n": n}, f"{n}-1")
    client.xdel("events", "205-1")
    client.xgroup_create("events", "workers", "0")
    client.xreadgroup("workers", "ana", {"events": ">"}, count=203)
    client.xack("events", "workers", "2-1")
    client.xclaim("events", "workers", "bo", 0, ["3-1"], retrycount=7)
    client.xgroup_createconsumer("events", "workers", "idle")
    client.xgroup_create("quiet", "waiting", "$", mkstream=True)


def seen_keys(client):
    def stream(key):
        info, groups = client.xinfo_stream(key), client.xinfo_groups(key)
        return (
            client.xrange(key),
            [info[name] for name in ("last-generated-id", "entries-added", "max-deleted-entry-id")],
            groups,
            [[each["name"] for each in client.xinfo_consumers(key, g["name"])] for g in groups],
            [
                (each["message_id"], each["consumer"], each["times_delivered"])
                for group in groups
                for each in client.xpending_range(key, group["name"], "-", "+", 1000)
            ],
        )

    read = {
        b"string": client.get,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"hash": client.hgetall,
        b"set": client.smembers,
        b"zset": lambda key: list(map(tuple, client.zrange(key, 0, -1, withscores=True))),
        b"stream": stream,
    }
    return {
        key: (read[client.type(key)](key), round(client.ttl(key), -3)) for key in client.scan_iter()
    }


ODD_DOCUMENTS = [
    {"_id": 1, "int": 1, "long": bson.Int64(1), "double": 1.0, "decimal": bson.Decimal128("1.50")},
    {"_id": "two", "far": bson.DatetimeMS(1 << 60), "stamp": bson.Timestamp(5, 6), "a.b": None},
    {"_id": {"b": 1, "a": 2}, "old": bson.Binary(uuid.UUID(int=7).bytes, 3), "low": bson.MinKey()},
    {"_id": 4, "code": bson.Code("x"), "pattern": bson.Regex("^a", "i"), "nan": float("nan")},
]


def fill_documents(database):
    database.odd.insert_many(ODD_DOCUMENTS)
    orders = database.create_collection("orders", validator={"n": {"$gte": 0}})
    later = datetime(2999, 1, 1, tzinfo=UTC)
    orders.insert_many({"_id": n, "n": n, "at": later, "tags": [n % 3]} for n in range(1500))
    orders.insert_one({"_id": -1, "n": -1}, bypass_document_validation=True)
    orders.create_index([("n", -1), ("tags", 1)], unique=True)
    orders.create_index("at", expireAfterSeconds=60, partialFilterExpression={"n": {"$gt": 5}})
    orders.create_index([("note", "text")])
    database.create_collection("log", capped=True, size=4096, max=3)
    database.log.insert_many({"_id": n} for n in (5, 9, 2, 7))
    names = database.create_collection("na/mes %", collation={"locale": "en", "strength": 2})
    names.create_index("exact", collation={"locale": "simple"}, unique=True)
    names.insert_many([{"_id": 1, "exact": "a"}, {"_id": 2, "exact": "A"}])
    database.create_collection(
        "small", viewOn="orders", pipeline=[{"$match": {"n": {"$lt": 2}}}, {"$sort": {"n": 1}}]
    )


def seen_documents(database, names=None):
    seen = {}
    for entry in database.list_collections():
        own = database.get_collection(entry["name"], RAW)
        if not own.name.startswith("system.") and (names is None or own.name in names):
            indexes = [] if entry["type"] == "view" else own.list_indexes()
            by_name = {each["name"]: dict(each) for each in indexes}
            seen[own.name] = entry["options"], by_name, [bytes(each.raw) for each in own.find()]
    return seen


GRAPH_SCHEMA = [
    "CREATE CONSTRAINT named FOR (p:Person) REQUIRE p.n IS UNIQUE",
    "CREATE INDEX `by `` weight` FOR ()-[r:KNOWS]-() ON (r.weight)",
]


def fill_graph(driver):
    from neo4j import spatial, time

    paris = pytz.timezone("Europe/Paris")
    values = {
        "text": 'a "b",\n;c',
        "empty": "",
        "big": 1 << 62,
        "real": 0.1,
        "flag": True,
        "numbers": [1, 2],
        "words": ["a", "b c"],
        "day": time.Date(1, 2, 3),
        "clock": time.Time(1, 2, 3, 123456789),
        "zoned": time.Time(1, 2, 3, 4, pytz.FixedOffset(90)),
        "local": time.DateTime(1969, 12, 31, 23, 59, 59, 999999999),
        "offset": time.DateTime(2020, 1, 2, 3, 4, 5, 6, pytz.FixedOffset(-150)),
        "twice": paris.localize(time.DateTime(2023, 10, 29, 2, 30, 0, 7), is_dst=False),
        "span": time.Duration(months=14, days=-3, seconds=-5, nanoseconds=-7),
        "place": spatial.WGS84Point((2.5, 48.5)),
        "spot": spatial.CartesianPoint((1.0, 2.0, 3.0)),
    }
    for text in [
        *GRAPH_SCHEMA,
        "UNWIND range(0, 1199) AS n CREATE (:Person {n: n})",
        "UNWIND range(1, 1199) AS n MATCH (a:Person {n: n}), (b:Person {n: n / 2}) "
        "CREATE (a)-[:KNOWS {weight: n / 2.0}]->(b)",
        "CREATE (a:Odd:`x`` y` {n: -1})-[r:`IS ``IT`]->(a), ({n: -2}) SET a += $all, r = $all",
    ]:
        driver.execute_query(text, all=values)


def seen_graph(driver):
    def rows(text):
        return [record.values() for record in driver.execute_query(text).records]

    def exact(properties):
        return {n: (type(v), v, str(getattr(v, "tzinfo", ""))) for n, v in properties.items()}

    nodes = rows("MATCH (n) RETURN labels(n), properties(n) ORDER BY n.n")
    edges = rows("MATCH (a)-[r]->(b) RETURN a.n, type(r), b.n, properties(r) ORDER BY a.n")
    listed = "YIELD name, type, labelsOrTypes, properties"
    return (
        [(sorted(labels), exact(properties)) for labels, properties in nodes],
        [(*ends, exact(properties)) for *ends, properties in edges],
        sorted(row for row in rows(f"SHOW INDEXES {listed}") if row[1] == "RANGE"),
        sorted(rows(f"SHOW CONSTRAINTS {listed}")),
    )


CQL = """
CREATE KEYSPACE {ks} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}};
CREATE TYPE {ks}."Place" (street text, zip int);
CREATE TABLE {ks}.visits (who text, at int, "a ""b" text, price decimal, far timestamp, day date,
    span duration, owner text STATIC, notes list<text> STATIC, tags set<text>, steps list<int>,
    scores map<text, frozen<list<double>>>, home "Place", pair tuple<int, blob>,
    PRIMARY KEY (who, at)) WITH CLUSTERING ORDER BY (at DESC) AND comment = 'it''s';
CREATE INDEX by_price ON {ks}.visits (price);
CREATE TABLE {ks}."Hits" (page text, n int, total counter, PRIMARY KEY ((page, n)));
CREATE TABLE {ks}.rare (k uuid PRIMARY KEY, a float, b double, c time, d inet, e varint,
    f boolean, g map<decimal, ascii>,
    h frozen<set<frozen<"Place">>>, i text, j timeuuid, l frozen<list<int>>);
INSERT INTO {ks}.rare (k, a, b, c, d, e, f, g, h, i, j, l) VALUES (
    123e4567-e89b-42d3-a456-426614174000, 0.1, NaN, '01:02:03.000000004', '::1',
    -123456789012345678901234567890, true, {{0.12345678901234567890120: 'a', 1E+30: ''}},
    {{{{street: 's', zip: 1}}}}, blobAsText(0x610d0a0062), 50554d6e-29bb-11e5-b345-feff819cdc9f,
    []);
CREATE TABLE {ks}.members (club int, who int, PRIMARY KEY (club, who));
CREATE TABLE {ks}.brief (k int PRIMARY KEY, v text) WITH default_time_to_live = 3000;
INSERT INTO {ks}.visits (who, at, "a ""b", price, far, day, span, owner, notes, tags, steps, scores,
    home, pair) VALUES ('ana', 1, '', 1.50, 1700000000123, '0001-01-01', 1mo2d3ns, 'it''s \\ é',
    ['x', 'x'], {{'a', 'b'}}, [3, 1, 3], {{'k': [0.1]}}, {{zip: 7}}, (null, 0x00ff))
    USING TIMESTAMP 1000;
UPDATE {ks}.visits USING TIMESTAMP 2000 AND TTL 5000 SET price = 2.500 WHERE who = 'ana' AND at = 1;
INSERT INTO {ks}.visits (who, at, price) VALUES ('ana', 2, 3) USING TIMESTAMP -5 AND TTL 7000;
INSERT INTO {ks}.visits (who, owner) VALUES ('only static', 'bo') USING TIMESTAMP 4;
UPDATE {ks}."Hits" SET total = total - 41 WHERE page = 'it''s' AND n = 1;
INSERT INTO {ks}.members (club, who) VALUES (1, 2);
INSERT INTO {ks}.brief (k, v) VALUES (1, 'lasting') USING TTL 0;
INSERT INTO {ks}.brief (k, v) VALUES (2, 'brief')"""
ONE_ELEMENT = """UPDATE {ks}.visits USING TIMESTAMP 3000 AND TTL 9000 SET tags = tags + {{'c'}}
    WHERE who = 'ana' AND at = 1"""


def fill_rows(session, keyspace):
    for text in CQL.format(ks=keyspace).split(";"):
        session.execute(text, timeout=120)
    insert = session.prepare(f"INSERT INTO {keyspace}.brief (k, v) VALUES (?, 'many')")
    for start in range(10, 610, 50):
        for waiting in [session.execute_async(insert, [k]) for k in range(start, start + 50)]:
            waiting.result()


def seen_rows(session, keyspace):
    seen = {}
    for table, timed, lasting in [
        ("visits", "price owner tags steps pair", "price owner tags['a'] tags['c']"),
        ("brief", "v", "v"),
        ('"Hits"', "", ""),
        ("members", "", ""),
        ("rare", "b", ""),
    ]:
        own = f"{keyspace}.{table}"
        seen[table] = [row[0] for row in session.execute(f"SELECT JSON * FROM {own}")]
        for column in timed.split():
            rows = session.execute(f"SELECT writetime({column}) FROM {own}")
            seen[table, column, "writetime"] = [times for (times,) in rows]
        for column in lasting.split():
            rows = session.execute(f"SELECT ttl({column}) FROM {own}")
            seen[table, column, "ttl"] = [ttl and round(ttl, -3) for (ttl,) in rows]
    return seen


def described(session, keyspace):
    return [row.create_statement for row in session.execute(f"DESCRIBE KEYSPACE {keyspace}")]
