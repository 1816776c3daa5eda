"""The cipher, and how a passphrase becomes its key."""

KEY = "un mot de passe tr\u00e8s long"


def build(db, folder):
    db.keys.mset({"small": "a value", "large": "more than a page " * 500})
    db.collection("notes").insert_one({"_id": 1, "text": "sealed"})


def verify(db, folder):
    assert db.keys.mget("small", "large") == [b"a value", b"more than a page " * 500]
    assert db.sql("SELECT _id, text FROM notes").fetchall() == [(1, "sealed")]
