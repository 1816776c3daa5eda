"""CQL tables: every type in a key, each kind of stamp and tombstone, and indexes."""

KEYS = {
    "ascii": "'a'",
    "bigint": "-5",
    "blob": "0x0001ff",
    "boolean": "true",
    "date": "'1969-12-31'",
    "decimal": "-1.50",
    "double": "-0.25",
    "float": "1.5",
    "inet": "'::1'",
    "text": "'é'",
    "time": "'01:02:03.000000004'",
    "timestamp": "1700000000123",
    "timeuuid": "50554d6e-29bb-11e5-b345-feff819cdc9f",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "varint": str(-(10**50)),
    "frozen<map<text, list<int>>>": "{'a': [1, 2]}",
    "frozen<set<pair>>": "{{a: 1}, {b: 'x'}}",
    "tuple<int, text>": "(null, 'x')",
}
NAMES = [f"c{at}" for at in range(len(KEYS))]
LONG = "k" * 100


def build(db, folder):
    columns = ", ".join(f"{name} {type}" for name, type in zip(NAMES, KEYS, strict=True))
    listed = ", ".join(NAMES)
    db.cql(f"""
        CREATE KEYSPACE ks WITH replication = {{'class': 'NetworkTopologyStrategy', 'east': 3}};
        USE ks; CREATE TYPE pair (a int, b text);
        CREATE TABLE keys (k text, j int, {columns}, d duration, PRIMARY KEY ((k, j), {listed}));
        INSERT INTO keys (k, j, {listed}, d)
            VALUES ('{LONG}', 1, {", ".join(KEYS.values())}, 1mo2d);
        CREATE TABLE hits (k int PRIMARY KEY, n counter); UPDATE hits SET n = n + 3 WHERE k = 1;
        CREATE TABLE t (k int, c int, s int STATIC, gone int, v text, l list<int>, m map<int, int>,
            p pair, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);
        CREATE INDEX ON t (entries(m)); CREATE INDEX ON t (v) USING 'sai';
        INSERT INTO t (k, c, gone, v) VALUES (1, 1, 1, 'plain') USING TIMESTAMP 10;
        INSERT INTO t (k, c, s, v, l, m, p)
            VALUES (1, 2, 5, null, [2, 1], {{1: 1, 2: 2}}, {{b: 'x'}}) USING TIMESTAMP 10;
        UPDATE t USING TIMESTAMP 20 AND TTL 60 SET m[1] = null, m[3] = 3 WHERE k = 1 AND c = 2;
        DELETE FROM t USING TIMESTAMP 10 WHERE k = 1 AND c = 3;
        DELETE FROM t USING TIMESTAMP 10 WHERE k = 1 AND c > 5;
        ALTER TABLE t DROP gone; ALTER TABLE t ADD added int
    """)


def verify(db, folder):
    def cql(text):
        return db.cql(text, keyspace="ks").fetchall()

    where = " AND ".join(f"{n} = {v}" for n, v in zip(NAMES, KEYS.values(), strict=True))
    [(duration,)] = cql(f"SELECT d FROM keys WHERE k = '{LONG}' AND j = 1 AND {where}")
    assert (duration.months, duration.days) == (1, 2)
    assert cql("SELECT * FROM hits") == [(1, 3)]
    assert "'east': '3'" in cql("DESCRIBE ONLY KEYSPACE ks")[0][3]
    cql("UPDATE t USING TIMESTAMP 10 SET v = 'late', m[1] = 9 WHERE k = 1 AND c IN (2, 3, 6)")
    assert cql("SELECT * FROM t") == [
        (1, 2, 5, None, [2, 1], {2: 2, 3: 3}, (None, "x"), None),
        (1, 1, 5, None, None, None, None, "plain"),
    ]
    assert cql("SELECT writetime(m), ttl(m) FROM t WHERE m[3] = 3") == [([10, 20], [None, 60])]
    assert cql("SELECT c, writetime(v) FROM t WHERE v = 'plain'") == [(1, 10)]
