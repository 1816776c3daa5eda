"""A collection with hidden fields, also within arrays, hidden documents, and indexes on all."""

from functools import partial

from tests.security import worlds
from tests.security.worlds import SECRET

SHOWN_LABELS = [None, "", "open", "open|pci"]
HIDDEN_LABELS = ["pci", "open&pci", "open|", 7, ["open"]]
FIELDS = ["n", "city", "card", "pay", "pay.kind", "pay.cvv", "items.sku", "items.cost", "vis"]
VALUES = [0, 1, 2, 3, "a", "b", None, f"{SECRET}1", f"{SECRET}2"]
FIRST_HIDDEN = 1000


def build(db, shown, hidden):
    orders = db.collection("orders")
    db.documents().create_collection("orders")
    for keys in (["n"], ["card"], ["city", "n"], ["n", "pay.cvv"], ["items.sku"], ["$**"]):
        orders.create_index([(key, 1) for key in keys])
    orders.create_index("city", name="some", partialFilterExpression={"card": {"$gt": ""}})
    orders.create_index([("note", "text")])
    for number in range(24):
        for _ in hidden.some(2):
            _add_hidden(orders, hidden)
        orders.insert_one(_with_secrets(_document(shown, number, SHOWN_LABELS), hidden))
    db.collection("notes").insert_many([{"_id": number, "n": number % 4} for number in range(6)])
    db.collection("vault").insert_many(
        [{"_id": n, "n": hidden.text()} for n in hidden.some(3)] or [{}]
    )
    db.documents().command("create", "recent", viewOn="orders", pipeline=[{"$match": {"n": 1}}])
    db.sql("""
        LABEL orders.card AS 'pci'; LABEL orders.pay.cvv AS 'open&pci';
        LABEL orders.items.cost AS 'pci'; LABEL orders.city AS 'open'; LABEL orders BY vis;
        GRANT SELECT, INSERT, UPDATE, DELETE ON orders, notes, recent TO ana;
        LABEL notes BY vis
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    orders, notes = db.collection("orders"), db.collection("notes")
    for _ in hidden.some(4):
        _add_hidden(orders, hidden)
        orders.update_one({"_id": hidden.randrange(24)}, {"$set": {"card": hidden.text()}})
        orders.update_one({"_id": hidden.randrange(24)}, {"$unset": {"pay.cvv": 1}})
        notes.insert_one({"n": hidden.randrange(4), "vis": "pci", "text": hidden.text()})
    if hidden.maybe():
        orders.delete_one({"_id": {"$gte": FIRST_HIDDEN}})


def secrets(db):
    found = list(db.collection("notes").find({"vis": "pci"}))
    for order in db.collection("orders").find():
        if order["_id"] >= FIRST_HIDDEN:
            found.append(order)
        else:
            costs = sorted(item["cost"] for item in order.get("items", []) if "cost" in item)
            held = order.get("card"), order.get("pay", {}).get("cvv"), costs
            found += [(order["_id"], held)] * any(held)
    return found


def request(rng):
    [make] = rng.choices([_find, _aggregate, _command, _write, _sql, _follow], [4, 3, 3, 4, 4, 1])
    return make(rng)


def _document(rng, number, labels):
    document = {"_id": number, "n": rng.randrange(4), "city": rng.choice("ab")}
    document |= {"note": rng.choice(["red tea", "green tea"]), "pay": {"kind": rng.choice("ab")}}
    document["items"] = [{"sku": rng.randrange(4)} for _ in range(rng.randrange(3))]
    return document | {"vis": rng.choice(labels)}


def _with_secrets(document, hidden):
    places = [(document, "card"), (document["pay"], "cvv")]
    for holder, name in places + [(item, "cost") for item in document["items"]]:
        if hidden.maybe():
            holder[name] = hidden.text()
    return document


def _add_hidden(orders, hidden):
    document = _document(hidden, FIRST_HIDDEN + hidden.randrange(10**9), HIDDEN_LABELS)
    document |= {"n": hidden.choice([0, 1, 2.5, [1, 2]]), f"only_{hidden.text()}": 1}
    orders.insert_one(_with_secrets(document, hidden))


def _filter(rng, depth=0):
    field, value = rng.choice(FIELDS), rng.choice(VALUES)
    if not depth and rng.random() < 0.3:
        return {rng.choice(["$and", "$or", "$nor"]): [_filter(rng, 1), _filter(rng, 1)]}
    return rng.choice(
        [
            {},
            {field: value},
            {field: value},
            {field: {rng.choice(["$gt", "$lte", "$ne"]): value}},
            {field: {"$exists": rng.random() < 0.5}},
            {field: {"$regex": "^s3"}},
            {"$expr": {"$gt": [{"$bsonSize": "$$ROOT"}, rng.randrange(80, 140)]}},
            {"$expr": {"$toInt": f"${field}"}},
            {"_id": rng.choice([rng.randrange(24), {"$gt": 20}])},
        ]
        + [{"$text": {"$search": "red"}}, {"$where": "Object.keys(this).length > 7"}] * (not depth)
    )


def _namespace(client, served):
    return client.mongo if served else client.db.documents()


def _call(served, name, method, arguments, options, client):
    result = getattr(_namespace(client, served)[name], method)(*arguments, **options)
    if hasattr(result, "raw_result"):
        return {key: result.raw_result.get(key) for key in ("n", "nModified")}
    return list(result) if hasattr(result, "__next__") else result


def _on(rng, method, *arguments, name="orders", **options):
    return partial(_call, rng.random() < 0.0, name, method, arguments, options)


def _find(rng):
    name, wanted = rng.choice(["orders"] * 6 + ["recent", "vault"]), _filter(rng)
    order = rng.choice([None, [(rng.choice(FIELDS), rng.choice([1, -1]))]])
    hint = rng.choice([None, None, None, "n_1", "card_1", "some"])
    return rng.choice(
        [
            _on(rng, "find", wanted, name=name, sort=order, limit=rng.choice([0, 3]), hint=hint),
            _on(rng, "find_one", wanted, name=name),
            _on(rng, "count_documents", wanted, name=name),
            _on(rng, "estimated_document_count", name=name),
            _on(rng, "distinct", rng.choice(FIELDS), wanted, name=name),
        ]
    )


def _aggregate(rng):
    field = rng.choice(FIELDS)
    joined = {"from": rng.choice(["orders", "vault"]), "localField": "n", "foreignField": field}
    pipelines = [
        [{"$match": _filter(rng)}, {"$group": {"_id": f"${field}", "count": {"$sum": 1}}}],
        [{"$project": {"all": {"$objectToArray": "$$ROOT"}}}],
        [{"$limit": 3}, {"$lookup": {**joined, "as": "found"}}],
        [{"$unionWith": "notes"}, {"$sortByCount": f"${field}"}],
        [{"$collStats": {"count": {}, "storageStats": {}}}, {"$unset": ["localTime", "host"]}],
        [{"$indexStats": {}}, {"$project": {"name": 1}}],
    ]
    return _on(rng, "aggregate", rng.choice(pipelines))


def _run(served, command, client):
    return _namespace(client, served).command(command)


def _command(rng):
    found = {"find": "orders", "filter": _filter(rng), "limit": rng.choice([0, 2])}
    commands = [
        {"explain": found, "verbosity": "executionStats"},
        {"explain": found | {"sort": {"n": 1}}, "verbosity": "executionStats"},
        {"count": "orders", "query": _filter(rng)},
        {"collStats": rng.choice(["orders", "notes", "vault"])},
        {"dbStats": 1},
        {"listIndexes": "orders"},
        {"listCollections": 1, "nameOnly": True},
        {"validate": "orders"},
        {
            "mapReduce": "orders",
            "map": "function () { for (var name in this) emit(name, 1); }",
            "reduce": "function (name, ones) { return Array.sum(ones); }",
            "out": {"inline": 1},
        },
    ]
    return partial(_run, rng.random() < 0.0, rng.choice(commands))


def _write(rng):
    wanted, number = _filter(rng), rng.randrange(24)
    changes = [
        {"$set": {"n": rng.randrange(4)}},
        {"$set": {rng.choice(["card", "pay.cvv", "vis"]): "pci"}},
        {"$unset": {rng.choice([*FIELDS[:-1], "items"]): 1}},
        {"$push": {"items": {"$each": [{"sku": 9}], "$position": 0}}},
        {"$pop": {"items": 1}},
        {"$inc": {"items.$[].sku": 1}},
        {"$rename": {"card": "copy"}},
        [{"$set": {"copy": "$card", "pay": {"$ifNull": ["$pay", {}]}}}],
    ]
    return rng.choice(
        [
            _on(rng, rng.choice(["update_one", "update_many"]), wanted, rng.choice(changes)),
            _on(rng, "update_one", {"_id": number}, rng.choice(changes)),
            _on(rng, "find_one_and_update", wanted, rng.choice(changes), return_document=True),
            _on(rng, "replace_one", {"_id": number}, _document(rng, number, SHOWN_LABELS)),
            _on(rng, "insert_one", _document(rng, rng.randrange(20, 60), [*SHOWN_LABELS, "pci"])),
            _on(rng, "delete_one", wanted),
            _on(rng, "delete_many", {"n": rng.randrange(8)}, name="notes"),
            _on(rng, "drop", name=rng.choice(["orders", "notes"])),
        ]
    )


def _sql(rng):
    number = rng.randrange(4)
    texts = [
        "FROM orders",
        "DESCRIBE orders",
        "SUMMARIZE orders",
        "SELECT card FROM orders",
        f"SELECT _id FROM orders WHERE n = {number}",
        f"EXPLAIN SELECT _id FROM orders WHERE n = {number}",
        "EXPLAIN FROM orders",
        "SELECT count(*), count(DISTINCT o.n) FROM orders o JOIN notes USING (n)",
        "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'orders'",
        f"UPDATE orders SET city = 'c' WHERE n = {number} RETURNING *",
        f"DELETE FROM notes WHERE n = {number} AND _id > 3 RETURNING *",
    ]
    return partial(worlds.sql, text=rng.choice(texts), served=rng.random() < 0.0)


def _follow(rng):
    return rng.choice([partial(worlds.changes, name="orders"), lambda c: c.db.info().containers])
