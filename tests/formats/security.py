"""Users, grants, labels and the audit log."""

import pytest

import facetdb
from facetdb.core.access import guest
from facetdb.core.runners import Autocommit
from facetdb.core.security import logins


def build(db, folder):
    db.collection("orders").insert_many(
        [{"_id": 1, "card": "4111", "n": 1, "visibility": "eu"}, {"_id": 2, "visibility": "us"}]
    )
    db.keys.mset({"cache:a": 1, "cache:secret": 2, "other": 3})
    pages = db.create_wide("pages", {"f": {}, "g": {}})
    pages.put("r", {"f:open": "1", "g:other": "2"})
    pages.put("r", {"f:eu": "3"}, label="eu")
    pages.put("r", {"f:us": "4"}, label="us&eu")
    db.sql("""
        CREATE USER ana PASSWORD 'secret' KERBEROS 'ana@EXAMPLE.COM'; CREATE USER root SUPERUSER;
        CREATE ROLE analyst; GRANT analyst TO ana; GRANT LABEL 'eu' TO analyst;
        GRANT SELECT ON orders, pages.f, KEYS 'cache:*' TO analyst;
        LABEL orders.card AS 'pci'; LABEL orders BY visibility; LABEL KEYS '*secret' AS 'ops';
        AUDIT DELETE ON orders
    """)


def verify(db, folder):
    ana, door = db.as_user("ana"), Autocommit(db._store, guest("", ""))
    assert list(ana.collection("orders").find()) == [{"_id": 1, "n": 1, "visibility": "eu"}]
    assert ana.keys.keys() == [b"cache:a"]
    assert ana.wide("pages").row("r") == {b"f:open": b"1", b"f:eu": b"3"}
    assert len(db.as_user("root").wide("pages").row("r")) == 4
    assert door.read(lambda txn: logins.by_password(txn, "ana", "secret")).user == "ana"
    assert door.read(lambda txn: logins.by_kerberos(txn, "ana@EXAMPLE.COM")).user == "ana"
    with pytest.raises(facetdb.AccessDenied):
        facetdb.Database(db._store, door.principal).keys.get("other")
    db.collection("orders").delete_one({"_id": 2})
    events = db.sql("SELECT event, sum(times) FROM admin.audit GROUP BY 1 ORDER BY 1").fetchall()
    assert events == [("login", 2), ("policy", 13), ("refusal", 1), ("write", 1)]
