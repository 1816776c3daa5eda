"""The quick ways of inserting many documents do what the plain way does."""

import random
from decimal import Decimal
from uuid import UUID

import bson
import pytest
from bson import Decimal128, Int64, ObjectId
from bson.raw_bson import RawBSONDocument

from facetdb.core import ids
from facetdb.core.access import OWNER
from facetdb.core.tuples import pack_int
from facetdb.models.documents import store
from facetdb.models.documents.commands import writing
from facetdb.models.documents.requests import Request

USUAL = [
    lambda n: n,
    lambda n: Int64(n - 150),
    lambda n: f"Name {n}",
    lambda n: f"name {n}",
    lambda n: ObjectId(n.to_bytes(12)),
]
UNUSUAL = [
    lambda n: None,
    lambda n: n / 1,
    lambda n: Decimal128(Decimal(n)),
    lambda n: bson.Binary.from_uuid(UUID(int=n)),
    lambda n: {"x": n},
    lambda n: [n, n + 1],
]
INDEXES = [
    {"keys": "a"},
    {"keys": "a", "unique": True},
    {"keys": "b", "unique": True, "collation": {"locale": "en", "strength": 2}},
    {"keys": "b", "sparse": True},
    {"keys": "a", "partialFilterExpression": {"b": {"$gt": 9}}},
    {"keys": [("a", -1)]},
    {"keys": [("b", "hashed")]},
]


def load(db, seed):
    draw, replies = random.Random(seed), []
    for number, index in enumerate([*INDEXES, None]):
        name = f"c{number}"
        if index is not None:
            db.collection(name).create_index(**index)
        for _ in range(10):
            makers = USUAL + UNUSUAL * (draw.random() < 0.3)
            documents = [
                {field: draw.choice(makers)(draw.randrange(300)) for field in ("_id", "a", "b")}
                for _ in range(draw.randint(2, 6))
            ]
            sent = [RawBSONDocument(bson.encode(each)) for each in documents]
            body = {"insert": name, "documents": sent, "ordered": draw.random() < 0.5}
            request = Request(body | {"$db": "main"}, {})
            replies.append(request.execute(db._runner, OWNER, grouped=False))
        replies.append(list(db.collection(name).find()))
    assert not db.check()
    return replies


@pytest.mark.parametrize("seed", range(2))
def test_a_batch_is_inserted_alike_either_way(new_db, monkeypatch, seed):
    quick = load(new_db(), seed)
    monkeypatch.setattr(store.Documents, "sole_terms", lambda *_: None)
    monkeypatch.setattr(writing, "_KEPT_DECODED", 0)
    assert quick == load(new_db(), seed)
    assert any("writeErrors" in reply for reply in quick)


@pytest.mark.parametrize("first", [0, 1, 250, 256, 65_530, 1 << 60])
@pytest.mark.parametrize("count", [0, 1, 2, 6, 20])
def test_the_keys_of_consecutive_ids(first, count):
    numbers = range(first, first + count)
    assert ids.record_keys(b"\0\1", numbers) == [b"\0\1" + pack_int(n) for n in numbers]
