"""Users, roles, grants and labels, through their statements."""

import subprocess
import sys

import pytest

import facetdb
from facetdb import AccessDenied
from facetdb.core.access import guest
from facetdb.core.runners import Autocommit
from facetdb.core.security import logins, policy
from facetdb.core.security.logins import LoginFailed
from tests.security.users import user


@pytest.fixture
def shop(db):
    db.collection("orders").insert_many(
        [{"_id": 1, "card": "4111", "visibility": "eu"}, {"_id": 2, "card": "4222"}]
    )
    db.collection("stock", "depot").insert_one({"_id": 1})
    return db


def orders(db):
    return list(db.collection("orders").find())


def may_read(db, name, namespace="main"):
    try:
        db.collection(name, namespace).find_one()
    except AccessDenied:
        return False
    return True


def test_the_statements_of_the_contract(shop):
    shop.keys.mset({"secret:a": 1, "open": 2})
    shop.sql("""
        CREATE USER ana PASSWORD 'secret';  CREATE ROLE analyst;  GRANT analyst TO ana;
        GRANT SELECT ON orders TO analyst;  GRANT SELECT ON kv TO analyst;
        LABEL orders.card AS 'pci';  LABEL orders BY visibility;  LABEL KEYS 'secret:*' AS 'ops';
    """)
    ana = shop.as_user("ANA")
    assert (orders(ana), ana.keys.keys()) == ([{"_id": 2}], [b"open"])
    shop.sql("GRANT LABEL 'pci', 'eu', 'ops' TO analyst")
    assert (orders(ana), ana.keys.dbsize()) == (orders(shop), 2)
    shop.sql(
        "REVOKE LABEL 'pci' FROM analyst; LABEL orders BY NULL; REVOKE LABEL 'eu' FROM analyst"
    )
    assert orders(ana) == [{"_id": 1, "visibility": "eu"}, {"_id": 2}]
    shop.sql("LABEL orders.card AS NULL")
    assert orders(ana) == orders(shop)
    shop.sql("REVOKE analyst FROM ana")
    assert not may_read(ana, "orders")


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("orders", [True, False, False]),
        ("TABLE public.ORDERS", [True, False, False]),
        ("orders, depot.stock", [True, True, False]),
        ("SCHEMA main", [True, False, True]),
        ("ALL TABLES IN SCHEMA public", [True, False, True]),
        ("depot", [False, True, False]),
        ("TABLE depot", [False, False, False]),
        ("KEYSPACE depot", [False, True, False]),
        ("later", [False, False, True]),
        ("ALL SCHEMAS", [True, True, True]),
    ],
)
def test_what_a_grant_reaches(shop, target, expected):
    ana = user(shop, f"SELECT ON {target}")
    places = [("orders",), ("stock", "depot"), ("later",)]
    assert [may_read(ana, *place) for place in places] == expected
    with pytest.raises(AccessDenied):
        ana.sql("FROM admin.users")


def test_roles_nest_and_everyone_has_public(shop):
    ana = user(shop, name="ana")
    shop.sql("CREATE ROLE a; CREATE ROLE b; GRANT a TO b; GRANT b TO ana")
    shop.sql("GRANT SELECT ON orders TO a; GRANT SELECT ON depot.stock TO PUBLIC")
    assert may_read(ana, "orders")
    assert may_read(user(shop), "stock", "depot")
    with pytest.raises(facetdb.InvalidArgument, match="member of itself"):
        shop.sql("GRANT b TO a")
    shop.sql("DROP ROLE a; CREATE ROLE a; GRANT SELECT ON orders TO a")
    assert not may_read(ana, "orders")


def test_a_revocation_that_would_leave_the_right_is_refused(shop):
    ana = user(shop, "SELECT ON SCHEMA main", "SELECT ON orders", name="ana")
    with pytest.raises(facetdb.InvalidArgument, match="SCHEMA main, which includes"):
        shop.sql("REVOKE SELECT ON orders FROM ana")
    shop.sql("REVOKE ALL ON SCHEMA main FROM ana")
    assert not may_read(ana, "orders")


@pytest.mark.parametrize(
    ("name", "meanwhile"),
    [
        ("depot", "DROP SCHEMA depot CASCADE"),
        ("later", "CREATE SCHEMA later"),
        ("pages.content", "DROP TABLE pages"),
    ],
)
def test_a_revocation_in_the_words_of_its_grant_undoes_it(shop, name, meanwhile):
    shop.create_wide("pages", {"content": {}})
    shop.sql(f"CREATE ROLE r; GRANT SELECT ON {name} TO r; {meanwhile}")
    shop.sql(f"REVOKE SELECT ON {name} FROM r")
    assert shop.sql("FROM admin.grants WHERE grantee = 'r'").fetchall() == []


def test_a_revocation_of_keys_goes_by_what_the_patterns_include(shop):
    shop.keys.mset({"cache:a1": 1, "other": 1})
    ana = user(shop, "SELECT ON KEYS 'cache:*'", "SELECT ON KEYS 'o?her'", name="ana")
    for narrower in ("cache:a*", "cache:a1"):
        with pytest.raises(facetdb.InvalidArgument, match="which includes"):
            shop.sql(f"REVOKE SELECT ON KEYS '{narrower}' FROM ana")
    shop.sql("REVOKE SELECT ON KEYS 'c*' FROM ana")
    assert ana.keys.keys() == [b"other"]
    shop.sql("REVOKE SELECT ON KEYS '*' FROM ana")
    with pytest.raises(AccessDenied):
        ana.sql("FROM kv.strings")


def test_a_collection_is_labelled_before_its_first_document(db):
    with pytest.raises(facetdb.NotFound, match="first create it"):
        db.sql("LABEL orders.card AS 'pci'")
    db.documents().create_collection("orders")
    db.sql("LABEL orders.card AS 'pci'")
    db.collection("orders").insert_one({"_id": 1, "card": "4111"})
    assert orders(user(db, "SELECT ON orders")) == [{"_id": 1}]


def test_defining_takes_every_privilege_and_nothing_hidden(shop):
    ana = user(shop, "ALL ON SCHEMA main", name="ana")
    ana.collection("orders").create_index("card")
    shop.sql("LABEL orders.card AS 'pci'")
    for change in (lambda c: c.rename("mine"), lambda c: c.drop(), lambda c: c.create_index("a")):
        with pytest.raises(AccessDenied, match="nothing in it hidden"):
            change(ana.collection("orders"))
    ana.collection("own").create_index("a")
    shop.sql("REVOKE SELECT ON SCHEMA main FROM ana")
    with pytest.raises(AccessDenied, match="needs ALL"):
        ana.collection("own").drop()


def test_labels_follow_a_rename_and_outlast_a_drop(shop):
    ana = user(shop, "SELECT ON SCHEMA main")
    shop.sql("LABEL orders.card AS 'pci'")
    shop.collection("orders").rename("old")
    shop.collection("orders").insert_one({"_id": 3, "card": "4333"})
    assert orders(ana) == [{"_id": 3}]
    assert ana.collection("old").distinct("card") == []


def test_a_label_covers_every_spelling_of_its_field(shop):
    shop.collection("orders").insert_one({"_id": 3, "CardNumber": 1, "cardnumber": 2})
    shop.sql("LABEL orders.\"cardNumber\" AS 'pci'")
    assert orders(user(shop, "SELECT ON orders"))[-1] == {"_id": 3}


def test_a_label_that_can_no_longer_apply_closes_the_container(shop):
    ana = user(shop, "SELECT ON SCHEMA main")
    shop.sql("LABEL orders.card AS 'pci'; DROP TABLE orders")
    shop.sql("CREATE TABLE orders (card TEXT PRIMARY KEY)")
    with pytest.raises(AccessDenied, match="policy cannot be applied"):
        ana.sql("FROM orders")
    assert ana.sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("CREATE USER ana", facetdb.AlreadyExists, "the user ana already"),
        ("CREATE ROLE ANA", facetdb.AlreadyExists, "the user ana already"),
        ("CREATE USER owner", facetdb.InvalidArgument, "cannot be named"),
        ("CREATE USER bo PASSWORD ''", facetdb.InvalidArgument, "1 to 1,024"),
        ("CREATE USER bo PASSWORD hunter2", facetdb.QueryError, "single quotes, or NULL$"),
        ("CREATE USER bo VALID UNTIL '2030-01-01'", facetdb.Unsupported, "VALID"),
        ("CREATE USER bo KERBEROS 'bo'", facetdb.InvalidArgument, "realm"),
        ("CREATE ROLE bo PASSWORD 'x'", facetdb.QueryError, "write CREATE USER"),
        ("DROP USER bo", facetdb.NotFound, "no user or role named bo"),
        ("GRANT ana TO ana", facetdb.InvalidArgument, "only a role"),
        ("GRANT SELECT ON orders TO bo", facetdb.NotFound, "named bo"),
        ("GRANT USAGE ON SCHEMA main TO ana", facetdb.Unsupported, "USAGE"),
        ("GRANT SELECT (card) ON orders TO ana", facetdb.Unsupported, "LABEL"),
        ("GRANT SELECT ON orders.card TO ana", facetdb.Unsupported, "LABEL"),
        ("GRANT SELECT ON graph.Person TO ana", facetdb.Unsupported, "LABEL"),
        ("GRANT ALL ON DATABASE shop TO ana", facetdb.Unsupported, "DATABASE"),
        ("GRANT ALL ON admin.audit TO ana", facetdb.InvalidArgument, "only be read"),
        ("GRANT SELECT ON orders TO ana WITH GRANT OPTION", facetdb.Unsupported, "GRANT OPTION"),
        ("LABEL ordres.card AS 'pci'", facetdb.NotFound, "did you mean orders"),
        ("LABEL orders.card AS 'a|b&c'", facetdb.InvalidArgument, "brackets"),
        ("LABEL orders._id AS 'pci'", facetdb.InvalidArgument, "_id cannot"),
        ("LABEL orders.crad AS NULL", facetdb.NotFound, "has no label"),
        ("LABEL orders.card BY visibility", facetdb.QueryError, "whole records"),
        ("LABEL admin.audit.who AS 'x'", facetdb.InvalidArgument, "no labels"),
        ("AUDIT SELECT ON ordres", facetdb.NotFound, "did you mean orders"),
        ("AUDIT SELECT ON SCHEMA main", facetdb.Unsupported, "whole containers"),
    ],
)
def test_a_mistake_is_named(shop, statement, error, message):
    user(shop, name="ana")
    with pytest.raises(error, match=message):
        shop.sql(statement)


def test_only_a_superuser_administers(shop, tmp_path):
    ana = user(shop, "ALL ON ALL SCHEMAS", name="ana")
    for use in (ana.check, ana.compact, ana.serve, lambda: ana.as_user("ana")):
        with pytest.raises(AccessDenied):
            use()
    with pytest.raises(AccessDenied):
        ana.backup(tmp_path / "copy")
    assert list(tmp_path.iterdir()) == []
    for statement in ("ALTER USER ana SUPERUSER", "CREATE ROLE r", "LABEL orders BY NULL"):
        with pytest.raises(AccessDenied):
            ana.sql(statement)
    ana.sql("ALTER USER ana PASSWORD ?", ["my own"])
    shop.sql("LABEL orders AS 'top'")
    assert orders(ana) == []
    shop.sql("ALTER USER ana SUPERUSER")
    ana.sql("CREATE ROLE r")
    assert orders(ana) == orders(shop)


def test_a_user_who_is_made_again_is_someone_else(shop):
    with user(shop, "SELECT ON orders", name="ana") as ana:
        shop.sql("DROP USER ana")
        assert not may_read(user(shop, name="ana"), "orders")
        shop.sql("GRANT SELECT ON orders TO ana")
        with pytest.raises(AccessDenied, match="has been dropped"):
            orders(ana)
    assert len(orders(shop)) == 2


def test_the_policy_is_part_of_its_transaction(shop):
    ana = user(shop, name="ana")
    with pytest.raises(ZeroDivisionError):
        shop.run(lambda tx: tx.sql("GRANT SELECT ON orders TO ana") and 1 / 0)
    assert not may_read(ana, "orders")


@pytest.mark.parametrize("change", ["REVOKE SELECT ON orders FROM ana", "LABEL orders.n AS 'x'"])
def test_a_revocation_reaches_what_is_open(target, change):
    with facetdb.open(target) as db, facetdb.open(target) as elsewhere:
        db.collection("orders").insert_many({"n": n} for n in range(5000))
        ana = user(db, "SELECT ON orders", name="ana")
        cursor = ana.collection("orders").find()
        next(cursor)
        with ana.transaction() as tx:
            tx.collection("orders").find_one()
            elsewhere.sql("GRANT SELECT ON other TO ana; CREATE USER bo")
            assert tx.collection("orders").find_one()["n"] == 0
            elsewhere.sql(change)
            with pytest.raises(AccessDenied, match="narrowed"):
                tx.collection("orders").find_one()
        with pytest.raises(AccessDenied, match="narrowed"):
            list(cursor)


def test_a_feed_goes_on_under_the_rights_of_today(shop):
    feed = user(shop, "SELECT ON orders", name="ana").changes("orders")
    shop.collection("orders").insert_many({"_id": n, "card": "x"} for n in range(3, 6))
    assert next(feed).after == {"_id": 3, "card": "x"}
    shop.sql("LABEL orders.card AS 'pci'")
    assert next(feed).after == {"_id": 4}
    shop.sql("REVOKE SELECT ON orders FROM ana")
    with pytest.raises(AccessDenied):
        next(feed)


def test_a_feed_misses_nothing_when_rights_change_within_a_commit(shop):
    shop.sql("LABEL orders BY visibility")
    ana = user(shop, "SELECT ON orders", labels=["eu"], name="ana")
    feed = ana.changes("orders")
    shop.collection("orders").insert_many([{"_id": 3, "visibility": "eu"}, {"_id": 4}, {"_id": 5}])
    token = next(feed).token
    assert [each.key["_id"] for each in ana.changes("orders", since=token)] == [4, 5]
    shop.sql("REVOKE LABEL 'eu' FROM ana")
    for going_on in (feed, ana.changes("orders", since=token)):
        assert [each.key["_id"] for each in going_on] == [4, 5]


def test_a_feed_shows_a_relabelled_record_coming_and_going(shop):
    shop.sql("LABEL orders BY visibility; LABEL orders.card AS 'pci'")
    feed = user(shop, "SELECT ON orders").changes("orders")
    for change in ({"card": "new"}, {"visibility": "eu"}, {"n": 1}, {"visibility": ""}):
        shop.collection("orders").update_one({"_id": 2}, {"$set": change})
    assert [(each.operation, each.before, each.after) for each in feed] == [
        ("delete", {"_id": 2}, None),
        ("insert", None, {"_id": 2, "visibility": "", "n": 1}),
    ]


def test_guests_are_the_owner_until_there_has_been_a_user(db):
    founder, other = (Autocommit(db._store, guest("", "", founder=True)) for _ in range(2))
    assert other.read(policy.rights).total
    facetdb.Database(db._store, founder.principal).sql("CREATE USER ana; DROP USER ana")
    assert founder.read(policy.rights).total
    assert not other.read(policy.rights).logged_in


def test_a_password_is_kept_only_as_a_verifier(db):
    db.sql("CREATE USER ana PASSWORD 'pass\u00adword'; CREATE USER bo PASSWORD 'password'")
    door = Autocommit(db._store, guest("", ""))
    assert door.read(lambda txn: logins.by_password(txn, "Ana", "password")).user == "ana"
    for name, password in [("ana", "Password"), ("nobody", "password"), ("ana", "\0" * 5000)]:
        with pytest.raises(LoginFailed, match=r"^the name or the password is wrong$"):
            door.read(lambda txn, n=name, p=password: logins.by_password(txn, n, p))
    stored = door.read(lambda txn: [value for _, value in txn.scan(b"", b"\xff")])
    assert not any(b"word'" in value or value.endswith(b"password") for value in stored)


def test_a_stranger_is_challenged_like_a_user(db):
    db.sql("CREATE USER ana PASSWORD 'secret'")

    def challenge(name):
        door, first = Autocommit(db._store, guest("", "")), f"n,,n={name},r=abc"
        _, salt, iterations = door.read(lambda txn: logins.Scram().first(txn, first)).split(",")
        return salt, iterations

    assert challenge("nobody") == challenge("NOBODY") != challenge("another")
    assert len(challenge("nobody")[0]) == len(challenge("ana")[0])
    assert challenge("nobody")[1] == challenge("ana")[1] == "i=15000"


def test_a_program_that_never_closes_still_records(target):
    script = f"""
import facetdb
db = facetdb.open({target!r})
db.sql("CREATE USER ana")
db.as_user("ana").keys.get("k")
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert b"permission denied" in ended.stderr
    with facetdb.open(target) as db:
        refusals = db.sql("SELECT who, object FROM admin.audit WHERE event = 'refusal'")
        assert refusals.fetchall() == [("ana", "kv")]


def test_a_hidden_field_is_null_in_sql(db):
    hidden = {"card": 1, "pay": {"cvv": 2, "kind": "visa"}, "items": [{"cost": 3, "sku": 4}]}
    db.collection("orders").insert_one({"_id": 1, **hidden})
    db.cypher("CREATE (:Person {ssn: 5})-[:KNOWS {since: 6}]->(:Person)")
    for path in ("card", "pay.cvv", "items.cost"):
        db.sql(f"LABEL orders.{path} AS 'x'")
    db.sql("LABEL graph.Person.ssn AS 'x'; LABEL graph.KNOWS.since AS 'x'")
    ana = user(db, "SELECT, INSERT ON orders", "SELECT ON graph")
    fields = "SELECT card, pay.cvv, pay.kind, items[1].cost, items[1].sku FROM orders"
    assert ana.sql(fields).fetchall() == [(None, None, "visa", None, 4)]
    assert ana.sql("SELECT sum(card), count(*) FROM orders WHERE card IS NULL").fetchone() == (
        None,
        1,
    )
    joined = "SELECT ssn, since FROM graph.Person p JOIN graph.KNOWS ON _from = p._id"
    assert ana.sql(joined).fetchall() == [(None, None)]
    added = ana.sql("INSERT INTO orders (_id, card) VALUES (2, 7) RETURNING card")
    assert added.fetchall() == [(None,)]
    assert db.collection("orders").find_one(2) == {"_id": 2, "card": 7}


def test_labelled_cells_go_with_their_table(db):
    ana = user(db, "ALL ON pages")
    db.create_wide("pages", {"f": {}}).put("r", {"f:q": "v"}, label="x")
    with pytest.raises(AccessDenied):
        ana.sql("DROP TABLE pages")
    db.sql("DROP TABLE pages")
    ana.create_wide("pages", {"f": {}})
    ana.sql("DROP TABLE pages")


def test_a_name_that_the_policy_knows_can_be_labelled_before_its_data(db):
    ana = user(db, "SELECT ON orders")
    db.sql("LABEL orders.card AS 'pci'; LABEL main.orders BY visibility")
    db.collection("orders").insert_many([{"_id": 1, "card": 2}, {"visibility": "eu"}])
    assert orders(ana) == [{"_id": 1}]
    db.sql("DROP TABLE orders; LABEL orders.card AS NULL; LABEL orders BY NULL")
    assert db.sql("FROM admin.labels").fetchall() == []
