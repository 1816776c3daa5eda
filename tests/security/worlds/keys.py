"""Keys of every kind: hidden by labels, outside the granted patterns, or only to be written."""

import time
from functools import partial

from tests.security import worlds

OWN = ["app:a", "app:b", "app:open:c", "app:list", "app:set", "app:hash", "app:zset", "app:stream"]
READABLE = ["pub:a", "pub:list", "pub:set", "pub:zset"]
KINDS = ["a", "1", "2", "list", "set", "hash", "zset", "stream"]
UNSEEN = [f"{start}:{kind}" for start in ("app:pci", "pub:pci", "other") for kind in KINDS]
TABLES = ["strings", "hashes", "lists", "sets", "sorted_sets", "streams"]

# Each @ becomes a name.
READS = """
    GET @; MGET @ @ @; EXISTS @ @; TYPE @; TTL @; PEXPIRETIME @; STRLEN @; BITCOUNT @; LCS @ @
    HGETALL @; HSCAN @ 0; LRANGE @ 0 -1; SCARD @; SINTERCARD 2 @ @; ZRANGE @ 0 -1 WITHSCORES
    ZUNION 2 @ @; XRANGE @ - +; XREAD STREAMS @ @ 0 0; XINFO GROUPS @; PFCOUNT @ @
    XREAD BLOCK 1 STREAMS @ 0; PUBSUB NUMSUB @
""".replace("\n", ";").split(";")
LISTINGS = """
    KEYS *; KEYS *pci*; KEYS *s3*; DBSIZE; INFO keyspace; SCAN 0 COUNT 3; SCAN 3000000000 COUNT 2
    SCAN 0 MATCH *:a COUNT 5; SCAN 0 TYPE list COUNT 8; SORT_RO pub:list BY app:pci:* ALPHA
    SORT_RO pub:list GET app:pci:* GET pub:pci:*; SORT_RO pub:list GET other:*
    SORT pub:list BY nosort GET app:pci:* STORE app:list
""".replace("\n", ";").split(";")
WRITES = """
    SET @ v; SET @ v NX; SET @ v XX GET; SETEX @ 90 v; MSETNX @ 1 @ 2; APPEND @ v; INCR @; DEL @ @
    GETDEL @; GETEX @ EX 50; EXPIRE @ 70; PERSIST @; RENAME @ @; RENAMENX @ @; COPY @ @; MOVE @ 1
    COPY @ @ DB 1 REPLACE; RPUSH @ 1 2; LPUSHX @ v; LPOP @; LMOVE @ @ LEFT RIGHT; BLPOP @ @ 0.001
    BLMOVE @ @ LEFT LEFT 0.001; BZPOPMIN @ 0.001; LMPOP 2 @ @ LEFT; SADD @ 1; SMOVE @ @ 1
    SUNIONSTORE @ @ @; ZUNIONSTORE @ 2 @ @; ZRANGESTORE @ @ 0 -1; ZADD @ 1 m; HSET @ f v; HDEL @ f
    BITOP OR @ @ @; PFMERGE @ @; XADD @ * f v; XTRIM @ MAXLEN 0; XGROUP CREATE @ g 0; PUBLISH @ m
    XREADGROUP GROUP g c STREAMS @ >; RPUSH drop:box v; LPOP drop:box; RENAME drop:box app:a
    COPY drop:box app:a; SWAPDB 0 1
""".replace("\n", ";").split(";")


def build(db, shown, hidden):
    for name in OWN + READABLE:
        _fill(db.keys, name, [str(shown.randrange(3)) for _ in range(shown.choice([3, 200]))])
    db.keys.rpush("drop:box", hidden.text() if hidden.exists else "")
    db.keys.config_set("notify-keyspace-events", "KEA")
    db.sql("""
        LABEL KEYS '*:pci:*' AS 'pci'; LABEL KEYS '*:open:*' AS 'open';
        GRANT ALL ON KEYS 'app:*' TO ana; GRANT SELECT ON KEYS 'pub:*' TO ana;
        GRANT INSERT, UPDATE ON KEYS 'drop:*' TO ana
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    for name in [*UNSEEN, f"app:pci:{hidden.text()}", f"other:{hidden.text()}"] * hidden.exists:
        keys = db.keys.with_options(db=hidden.choice([0, 0, 0, 0, 1, 2]))
        keys.delete(name)
        if hidden.maybe():
            _fill(keys, name, [hidden.text() for _ in range(hidden.choice([1, 2, 3, 200]))])
            if hidden.maybe():
                keys.expire(name, hidden.randrange(10, 99))
        keys.publish(name, hidden.text())
    db.keys.lset("drop:box", 0, hidden.text() if hidden.exists else "")


def secrets(db):
    found = [db.keys.lindex("drop:box", 0)]
    for number in range(3):
        keys = db.keys.with_options(db=number)
        for name in sorted(keys.keys("*:pci:*") + keys.keys("other:*")):
            found.append((number, name, keys.ttl(name), _READERS[keys.type(name)](keys, name)))
    return found


def request(rng):
    ways = [_plain, _script, _transaction, _sql, _others]
    [make] = rng.choices(ways, [8, 2, 2, 3, 3])
    return make(rng)


_READERS = {
    b"string": lambda keys, name: keys.get(name),
    b"list": lambda keys, name: keys.lrange(name, 0, -1),
    b"set": lambda keys, name: keys.smembers(name),
    b"hash": lambda keys, name: keys.hgetall(name),
    b"zset": lambda keys, name: keys.zrange(name, 0, -1, withscores=True),
    b"stream": lambda keys, name: keys.xrange(name),
}


def _fill(keys, name, values):
    numbered = {f"{value}.{at}": at for at, value in enumerate(values)}
    match name.rpartition(":")[2]:
        case "list":
            keys.rpush(name, *values)
        case "set":
            keys.sadd(name, *numbered)
        case "hash":
            keys.hset(name, mapping=numbered)
        case "zset":
            keys.zadd(name, numbered)
        case "stream":
            keys.xadd(name, numbered)
        case _:
            keys.set(name, "".join(values))


def _name(rng, writes=False):
    [names] = rng.choices([OWN, READABLE, UNSEEN[:8], UNSEEN], [6, 1 if writes else 3, 4, 1])
    return rng.choice(names)


def _words(rng):
    [table] = rng.choices([READS, LISTINGS, WRITES], [3, 3, 4])
    words = rng.choice([line for line in table if line.strip()]).split()
    return [_name(rng, table is WRITES) if word == "@" else word for word in words]


def _keys(client, served):
    return client.redis if served else client.db.keys


def _plain(rng):
    return partial(_call, _words(rng), rng.random() < 0.4)


def _call(words, served, client):
    return _keys(client, served).execute_command(*words)


def _script(rng):
    source = rng.choice(["pcall", "call", "acl_check_cmd"])
    words = ["EVAL", f"return redis.{source}(unpack(ARGV))", 0, *_words(rng)]
    return partial(_call, words, rng.random() < 0.4)


def _transaction(rng):
    return partial(_queue, [_words(rng), _words(rng)], rng.random() < 0.5, rng.random() < 0.4)


def _queue(calls, atomic, served, client):
    with _keys(client, served).pipeline(transaction=atomic) as pipeline:
        for words in calls:
            pipeline.execute_command(*words)
        return pipeline.execute(raise_on_error=False)


def _sql(rng):
    table, name = f"kv.{rng.choice(TABLES)}", _name(rng)
    text = rng.choice(
        [
            f"SELECT * FROM {table} ORDER BY ALL",
            f"SELECT count(*), max(key), min(expires_at) FROM {table}",
            f"SELECT * FROM {table} WHERE key = '{name}' ORDER BY ALL",
            f"EXPLAIN SELECT * FROM {table} WHERE key IN ('{name}', 'app:pci:a')",
            f"SELECT count(*) FROM {table} t JOIN kv.strings s ON s.key = t.key OR s.key > t.key",
        ]
    )
    return partial(worlds.sql, text=text)


def _others(rng):
    return rng.choice(
        [
            partial(worlds.changes, name=f"kv.{rng.choice(TABLES[:3])}"),
            partial(_listen, rng.random() < 0.5),
            partial(_listen, rng.random() < 0.5),
            partial(_watch, _name(rng)),
            _draw_names,
            _describe,
            partial(_flush, *rng.choices([0, 1, None], [1, 20, 1])),
        ]
    )


def _listen(served, client):
    """All that was published since this was last asked, keyspace notifications included."""
    keys, end = _keys(client, served), f"{time.monotonic()}".encode()
    if (listener := client.kept.get((_listen, served))) is None:
        listener = client.kept[_listen, served] = client.enter_context(keys.pubsub())
        listener.psubscribe("*")
        listener.get_message(timeout=30)
    keys.publish("app:end", end)
    heard = []
    while (message := listener.get_message(timeout=30))["data"] != end:
        heard += [(message["channel"], message["data"])] * (message["channel"] != b"app:end")
    return heard


def _watch(name, client):
    """Whether a key has been written since it was watched, by an earlier one of these."""
    pipeline = client.kept.pop(_watch, None)
    if pipeline is not None:
        pipeline.multi()
        return pipeline.ping().execute()
    pipeline = client.enter_context(client.db.keys.pipeline())
    pipeline.watch(name)
    client.kept[_watch] = pipeline
    return None


def _flush(number, client):
    """Seldom all, or database 0, since that leaves little to ask about."""
    keys = client.db.keys.with_options(db=number)
    return keys.flushall() if number is None else keys.flushdb(), keys.dbsize()


def _describe(client):
    return client.db.info()[2:]


def _draw_names(client):
    keys = client.db.keys
    return {keys.randomkey() for _ in range(10)} - {None} - set(keys.keys())
