"""Buckets with siblings, a deleted key, and the notes of each merge."""

from decimal import Decimal

import pytest

import facetdb


def build(db, folder):
    carts = db.create_bucket("carts", merge="map", max_siblings=2)
    carts.put("ana", {"items": ["tea", "cup"], "total": Decimal("1.50")})
    carts.put("bytes é", b"\x00\xff")
    carts.delete("gone", carts.put("gone", 1))
    carts.update("count", lambda n: n + 10, "counter")
    carts.update("set", lambda items: {1, 2}, "set")
    with facetdb.open(":memory:") as other:
        facetdb.sync(db, other, "carts")
        theirs = other.bucket("carts")
        carts.update("ana", lambda cart: cart | {"items": ["cup"]})
        theirs.update("ana", lambda cart: cart | {"items": [*cart["items"], "jam"]})
        for n, bucket in enumerate([carts, theirs], 1):
            bucket.update("count", lambda total, n=n: total + n, "counter")
            bucket.update("set", lambda items, n=n: items - {n} | {-n}, "set")
        facetdb.sync(db, other, "carts")
    db.bucket("contexts").put("set", carts.get("set").context)


def verify(db, folder):
    carts = db.bucket("carts")
    assert sorted(carts.keys()) == ["ana", "bytes é", "count", "set"]
    assert carts.get("bytes é").values == [b"\x00\xff"]
    assert carts.merged("ana") == {"items": ["cup", "jam"], "total": Decimal("1.50")}
    assert (carts.merged("count", "counter"), carts.merged("set", "set")) == (13, {-1, -2})
    assert db.sql("SELECT count(*) FROM carts").fetchone() == (7,)
    with pytest.raises(facetdb.TooManySiblings):
        carts.put("set", [])
    carts.put("set", [3], *db.bucket("contexts").get("set").values)
    assert carts.get("set").values == [[3]]
    with facetdb.open(":memory:") as other:
        assert facetdb.sync(db, other, "carts").sent == 5
