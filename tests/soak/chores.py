"""What the clients do beside their ledgers. None of it makes the data grow for good.

A chore takes a `Client`. Where it calls `may_vanish`, a client behind a relay may be gone.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from cassandra.query import SimpleStatement

from tests.proof.drivers import Bolt, Cql, Mongo, Redis, Refused, Sparql, Sql

CHORES = defaultdict(dict)
"""For each driver, its chores and their weights. The ledger's steps weigh 100 between them."""

_FEW = 200


def chore(driver, weight):
    def register(run):
        CHORES[driver][run] = weight
        return run

    return register


def define(db, rows):
    """`accounts` and `ledger` always sum to nothing."""
    db.collection("accounts").insert_many({"_id": n, "sum": 0, "kind": n % 7} for n in range(rows))
    db.collection("visits").create_index("at", expireAfterSeconds=2)
    db.sql("CREATE TABLE ledger (id INT PRIMARY KEY, sum INT)")
    db.sql(f"INSERT INTO ledger SELECT range, 0 FROM range({rows})")
    db.cypher(f"UNWIND range(1, {_FEW}) AS n CREATE (:Stop {{n: n}})")
    db.cql("CREATE TABLE readings (id int PRIMARY KEY, level int) WITH gc_grace_seconds = 1")
    db.cql("CREATE TABLE sites (id int PRIMARY KEY)")
    for number in range(_FEW):
        db.cql("INSERT INTO sites (id) VALUES (?)", [number])


@chore(Redis, 30)
def set_expiring_keys(client):
    with client.driver.client.pipeline(transaction=False) as pipe:
        name = client.new_word()
        pipe.set(name, "x" * 200, px=2000).sadd(f"{name}:set", *range(9))
        pipe.pexpire(f"{name}:set", 2000).xadd("events", {"by": name}, maxlen=100).execute()


@chore(Redis, 20)
def push_and_publish(client):
    with client.driver.client.pipeline() as pipe:
        pipe.lpush(f"queue:{client.draw.randrange(9)}", client.new_word())
        pipe.publish("news", client.new_word())
        for number in range(9):
            pipe.ltrim(f"queue:{number}", 0, 0)
        pipe.execute()


@chore(Redis, 25)
def wait_to_pop(client):
    pool = client.driver.client.connection_pool
    link = pool.get_connection()
    link.send_command("BLPOP", f"queue:{client.draw.randrange(9)}", client.pause / 2)
    client.may_vanish()
    link.read_response()
    pool.release(link)


@chore(Redis, 10)
def subscribe(client):
    with client.driver.client.pubsub() as listener:
        listener.subscribe("news", client.new_word())
        listener.psubscribe(f"{client.new_word()}*")
        client.rest()
        client.may_vanish()
        while listener.get_message():
            pass


@chore(Redis, 5)
def run_a_script(client):
    script = f"return redis.call('STRLEN', KEYS[1]) + {client.draw.randrange(20)}"
    client.driver.client.eval(script, 1, client.new_word())


@chore(Mongo, 15)
def read_half_a_cursor(client):
    with client.driver.client.main.accounts.find(batch_size=20) as cursor:
        assert len(list(islice(cursor, 30))) == 30
        client.rest()
        client.may_vanish()
        assert len(list(islice(cursor, 30))) == 30


@chore(Mongo, 5)
def follow_changes(client):
    with client.driver.client.main.docs.watch(max_await_time_ms=100) as stream:
        name, words = f"{client.name}:mark", [client.new_word(), client.new_word()]
        for word in words:
            client.driver.put("documents", name, word)
        client.may_vanish()
        while words:
            assert not client.is_late(), "the change stream has stalled"
            if (change := stream.try_next()) and change["documentKey"]["_id"] == name:
                words = words[words[0] in str(change) :]
                assert len(words) < 2 or words[1] not in str(change), "a change was left out"


@chore(Mongo, 15)
def insert_expiring_documents(client):
    now = datetime.now(UTC)
    client.driver.client.main.visits.insert_many({"at": now, "by": client.name} for _ in range(3))


@chore(Mongo, 10)
def rewrite_accounts(client):
    """Enough of these have the mirror written again."""
    first = client.draw.randrange(client.rows)
    some = {"_id": {"$gte": first, "$lt": first + 80}}
    client.driver.client.main.accounts.update_many(some, {"$set": {"kind": first % 7}})


@chore(Mongo, 1)
def make_and_drop_a_collection(client):
    collection = client.driver.client.main[client.name]
    collection.insert_many({"n": n} for n in range(20))
    collection.create_index("n")
    assert list(collection.aggregate([{"$group": {"_id": None, "n": {"$max": "$n"}}}]))
    collection.drop()


@chore(Bolt, 15)
def pull_half_a_result(client):
    result = client.driver.session.run("MATCH (s:Stop) RETURN s.n")
    assert len(result.fetch(30)) == 30
    client.rest()
    client.may_vanish()
    assert len(list(result)) == _FEW - 30


@chore(Bolt, 5)
def ask_a_new_query(client):
    query = f"MATCH (s:Stop) WHERE s.n <> '{client.new_word()}' RETURN count(*)"
    assert client.driver.session.run(query).value() == [_FEW]


@chore(Cql, 30)
def insert_expiring_rows(client):
    insert = client.driver.session.prepare(
        "INSERT INTO readings (id, level) VALUES (?, 1) USING TTL 2"
    )
    client.driver.session.execute(insert, [client.draw.getrandbits(31)])


@chore(Cql, 10)
def page_through_a_table(client):
    rows = client.driver.session.execute(SimpleStatement("SELECT id FROM sites", fetch_size=120))
    client.may_vanish()
    assert len(list(rows)) == _FEW


@chore(Cql, 1)
def make_and_drop_a_cql_table(client):
    run = client.driver.session.execute
    run(f"CREATE TABLE IF NOT EXISTS {client.name} (id int PRIMARY KEY)")
    run(f"INSERT INTO {client.name} (id) VALUES (1)")
    run(f"DROP TABLE {client.name}")


@chore(Sql, 10)
def move_money(client):
    one, other, run = *client.draw.sample(range(client.rows), 2), client.driver.client.execute
    with suppress(Refused), client.driver.transaction():
        run("UPDATE accounts SET sum = sum - 5 WHERE _id = %s", [one])
        client.may_vanish()
        run("UPDATE ledger SET sum = sum + 5 WHERE id = %s", [other])


@chore(Sql, 5)
def sum_the_money(client):
    both = "SELECT sum FROM accounts UNION ALL SELECT sum FROM ledger"
    query = f"SELECT count(*), sum(sum), '{client.new_word()}' FROM ({both})"
    found = client.driver.client.execute(query).fetchone()[:2]
    assert found == (2 * client.rows, 0), f"the rows and their sum are {found}"


@chore(Sql, 3)
def fetch_half_a_cursor(client):
    driver = client.driver
    with suppress(Refused), driver.transaction(), driver.client.cursor("half") as cursor:
        assert len(cursor.execute("SELECT * FROM accounts").fetchmany(30)) == 30
        client.rest()
        client.may_vanish()
        assert len(cursor.fetchmany(30)) == 30


@chore(Sql, 0.5)
def make_and_drop_a_table(client):
    """One in eight is large enough for a mirror, which must go with it."""
    rows, run = client.draw.choice([client.rows, *[20] * 7]), client.driver.client.execute
    run(f"DROP TABLE IF EXISTS {client.name}")
    run(f"CREATE TABLE {client.name} AS SELECT range AS n FROM range({rows})")
    assert run(f"SELECT max(n) + 1 FROM {client.name}").fetchone() == (rows,)
    run(f"DROP TABLE {client.name}")


@chore(Sparql, 5)
def read_the_metrics(client):
    assert b"facetdb" in client.driver.request("/metrics")
