"""A bucket that is shown, one that is labelled, and one that is not granted.

Lanes are random, so answers leave out the contexts of the bucket that is shown, but for the numbers
in them: those count writes, and must not count hidden ones.
"""

from base64 import b64encode
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import facetdb
from facetdb.models.buckets import clocks
from tests.security import worlds
from tests.security.worlds import PASSWORD

KEYS = [f"k{number}" for number in range(5)]
HIDDEN = ["cards", "ungranted"]


def build(db, shown, hidden):
    for name in ("carts", *HIDDEN):
        db.create_bucket(name, max_siblings=8)
    for _ in range(8):
        db.bucket("carts").put(shown.choice(KEYS), [shown.randrange(4)])
    db.sql("LABEL cards AS 'pci'; LABEL carts AS 'open'")
    db.sql("GRANT SELECT, INSERT, UPDATE, DELETE ON carts, cards TO ana")
    disturb(db, hidden)


def disturb(db, hidden):
    for bucket in map(db.bucket, HIDDEN):
        for _ in hidden.some(30):
            key = hidden.choice([*KEYS, hidden.text()])
            got = bucket.get(key)
            if hidden.random() < 0.1:
                bucket.delete(key, got.context)
            else:
                bucket.put(key, [hidden.text()], got.context if len(got.values) == 8 else None)


def secrets(db):
    return [db.sql(f"FROM {name} ORDER BY key, version").fetchall() for name in HIDDEN]


def request(rng):
    name, key = rng.choices(["carts", *HIDDEN], [4, 6, 1])[0], rng.choice(KEYS)
    [ask] = rng.choices(
        [_get, _list, _over_http, _sql, _follow, _write, _sync], [4, 2, 2, 3, 1, 5, 1]
    )
    return partial(ask, name, key, rng.randrange(4))


def _numbers(context, name, key):
    return sorted(clocks.parse(context, name, key).clock.values())


def _get(name, key, n, client):
    bucket = client.db.bucket(name)
    got = bucket.get(key)
    return sorted(got.values), _numbers(got.context, name, key), bucket.merged(key, "set")


def _list(name, key, n, client):
    return list(client.db.bucket(name).keys())


def _over_http(name, key, n, client):
    login = b64encode(f"{client.db._runner.principal.user}:{PASSWORD}".encode()).decode()
    with closing(HTTPConnection("127.0.0.1", client.server.ports["http"])) as link:
        link.request(
            "GET", f"/buckets/{name}/keys/{key}", None, {"Authorization": f"Basic {login}"}
        )
        response = link.getresponse()
        return response.status, response.read().partition(b'"context"')[0]


def _sql(name, key, n, client):
    texts = [
        f"SELECT key, siblings, value FROM {name} ORDER BY ALL",
        f"SELECT count(*), max(siblings) FROM {name}",
        f"SELECT value FROM {name} WHERE key = '{key}' ORDER BY ALL",
        f"EXPLAIN FROM {name} WHERE key = '{key}'",
    ]
    return worlds.sql(client, texts[n])


def _follow(name, key, n, client):
    if n < 2:
        return [(each.name, each.records) for each in client.db.info().containers]
    return sorted((how, its["key"]) for how, its, _, _ in worlds.changes(client, name))


def _write(name, key, n, client):
    bucket = client.db.bucket(name)
    if n == 0:
        return bucket.update(key, lambda items: items ^ {n}, "set")
    if n == 1:
        return _numbers(bucket.delete(key, bucket.get(key).context), name, key)
    return _numbers(bucket.put(key, [n], bucket.get(key).context if n == 2 else None), name, key)


def _sync(name, key, n, client):
    with facetdb.open(":memory:") as laptop:
        return facetdb.sync(laptop, client.db, name)[:2]
