"""A collection with hidden fields, also within arrays, hidden documents, and indexes on all."""

from functools import partial

from pymongo import CursorType, DeleteOne, InsertOne, ReplaceOne, UpdateMany

from tests.security import worlds
from tests.security.worlds import SECRET

SHOWN_LABELS = [None, "", "open", "open|pci"]
HIDDEN_LABELS = ["pci", "open&pci", "open|", 7, ["open"]]
FIELDS = ["n", "city", "card", "pay", "pay.kind", "pay.cvv", "items.sku", "items.cost", "vis"]
VALUES = [0, 1, 2, 3, "a", "b", None, f"{SECRET}1", f"{SECRET}2"]
FIRST_HIDDEN = 1000
SERVED = 0.3


def build(db, shown, hidden):
    orders = db.collection("orders")
    rule = {"properties": {"city": {"enum": ["a", "b", "c"]}}}
    db.documents().create_collection("orders", validator={"$jsonSchema": rule})
    db.documents().create_collection("log", capped=True, size=1 << 20)
    for place in "spot", "home":
        orders.create_index([(place, "2dsphere")])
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
        LABEL notes BY vis; LABEL orders.home AS 'pci'; LABEL log BY vis; LABEL log.card AS 'pci';
        GRANT SELECT ON log TO ana; GRANT ALL ON scratch TO ana;
        GRANT SELECT ON SCHEMA side TO ana
    """)
    db.collection("memos", namespace="side").insert_one({"_id": 0})
    db.sql("LABEL side.memos BY vis; LABEL side.memos.card AS 'pci'")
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
    for added in db.collection("log"), db.collection("memos", namespace="side"):
        batch = [{"vis": "pci", "n": hidden.text()} for _ in hidden.some(3)]
        batch.append({"_id": added.count_documents({"vis": None})})
        added.insert_many(
            [each | {"card": hidden.text()} if hidden.maybe() else each for each in batch]
        )


def secrets(db):
    found = list(db.collection("notes").find({"vis": "pci"}))
    for order in db.collection("orders").find():
        if order["_id"] >= FIRST_HIDDEN:
            found.append(order)
        else:
            costs = sorted(item["cost"] for item in order.get("items", []) if "cost" in item)
            held = order.get("card"), order.get("pay", {}).get("cvv"), order.get("home"), costs
            found += [(order["_id"], held)] * any(held)
    return found


def request(rng):
    shares = {_find: 4, _aggregate: 4, _command: 3, _write: 4, _sql: 4, _follow: 3}
    shares |= {_output: 2, _transaction: 1, _geo: 1, _summary: 3}
    [make] = rng.choices(list(shares), list(shares.values()))
    return make(rng)


def _document(rng, number, labels):
    document = {"_id": number, "n": rng.randrange(4), "city": rng.choice("ab")}
    document |= {"note": rng.choice(["red tea", "green tea"]), "pay": {"kind": rng.choice("ab")}}
    document["items"] = [{"sku": rng.randrange(4)} for _ in range(rng.randrange(3))]
    return document | {"spot": _spot(rng), "vis": rng.choice(labels)}


def _spot(rng):
    return [rng.randrange(400) / 100, rng.randrange(400) / 100]


def _with_secrets(document, hidden):
    places = [(document, "card"), (document["pay"], "cvv")]
    for holder, name in places + [(item, "cost") for item in document["items"]]:
        if hidden.maybe():
            holder[name] = hidden.text()
    return document | {"home": _spot(hidden)} if hidden.maybe() else document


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
    if hasattr(result, "bulk_api_result"):
        return result.bulk_api_result
    if hasattr(result, "raw_result"):
        return {key: result.raw_result.get(key) for key in ("n", "nModified")}
    return list(result) if hasattr(result, "__next__") else result


def _on(rng, method, *arguments, name="orders", **options):
    return partial(_call, rng.random() < SERVED, name, method, arguments, options)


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
            _on(rng, "find", wanted, batch_size=2, return_key=True),
            partial(_record_ids, _on(rng, "find", wanted, sort=order, show_record_id=True)),
        ]
    )


def _record_ids(find, client):
    """Their order alone, since they come from the time."""
    found = find(client)
    ids = sorted(each["$recordId"] for each in found)
    return [each | {"$recordId": ids.index(each["$recordId"])} for each in found]


def _geo(rng):
    place, spot = rng.choice(["spot", "spot", "home"]), _spot(rng)
    point = {"type": "Point", "coordinates": spot}
    near = {place: {"$near": {"$geometry": point, "$maxDistance": 150_000}}}
    within = {place: {"$geoWithin": {"$centerSphere": [spot, 0.03]}}}
    found = {"find": "orders", "filter": rng.choice([near, within]), "limit": rng.choice([0, 3])}
    nearest = {"near": point, "distanceField": "far", **rng.choice([{}, {"key": place}])}
    return rng.choice(
        [
            _on(rng, "find", found["filter"], limit=found["limit"]),
            _on(rng, "aggregate", [{"$geoNear": nearest}, {"$limit": 4}]),
            partial(_run, rng.random() < SERVED, {"explain": found}),
        ]
    )


def _aggregate(rng):
    field = rng.choice(FIELDS)
    graph = {"from": "orders", "startWith": "$n", "connectFromField": "n", "connectToField": field}
    script = {"body": "function (all) { return JSON.stringify(all); }", "lang": "js"}
    joined = {"from": rng.choice(["orders", "vault"]), "localField": "n", "foreignField": field}
    pipelines = [
        [{"$match": _filter(rng)}, {"$group": {"_id": f"${field}", "count": {"$sum": 1}}}],
        [{"$project": {"all": {"$objectToArray": "$$ROOT"}}}],
        [{"$limit": 3}, {"$lookup": {**joined, "as": "found"}}],
        [{"$unionWith": "notes"}, {"$sortByCount": f"${field}"}],
        [{"$collStats": {"count": {}, "storageStats": {}}}, {"$unset": ["localTime", "host"]}],
        [{"$indexStats": {}}, {"$project": {"name": 1}}],
        [{"$limit": 2}, {"$graphLookup": {**graph, "as": "found", "maxDepth": 1}}],
        [{"$sample": {"size": rng.choice([5, 30, 200])}}, {"$count": "n"}],
        [{"$limit": 3}, {"$project": {"all": {"$function": {**script, "args": ["$$ROOT"]}}}}],
        [{"$skip": rng.randrange(20)}, {"$replaceWith": rng.choice([f"${field}", "$items"])}],
        [{"$project": {"n": {"$toInt": rng.choice(["$$ROOT", "$pay", f"${field}"])}}}],
    ]
    return _on(rng, "aggregate", rng.choice(pipelines))


def _summary(rng):
    """What the mirror answers, once the collection counts as large."""
    key, other = (f"${rng.choice(FIELDS)}" for _ in range(2))
    group = {"_id": rng.choice([key, None, {"a": key, "b": other}]), "sum": {"$sum": "$n"}}
    group["most"] = {rng.choice(["$max", "$min", "$avg"]): other}
    wanted = {rng.choice(["pay.kind", "pay.cvv", "card"]): {"$ne": rng.choice(VALUES)}}
    stages = [{"$match": wanted}, {"$unwind": "$items"}, {"$group": group}][rng.randrange(2) :]
    explained = {"explain": {"aggregate": "orders", "pipeline": stages, "cursor": {}}}
    answered = _on(rng, "aggregate", stages)
    return rng.choice([answered, answered, partial(_run, rng.random() < SERVED, explained)])


def _output(rng):
    """Into a collection that she owns, which is then read, or into the labelled one."""
    chosen = [{"$match": _filter(rng)}]
    modes = {"whenMatched": rng.choice(["merge", "replace", "keepExisting", "fail"])}
    counted = {"map": "function () { emit(this.card || this.n, 1); }", "out": {"merge": "scratch"}}
    counted["reduce"] = "function (name, ones) { return Array.sum(ones); }"
    write = rng.choice(
        [
            _on(rng, "aggregate", [*chosen, {"$out": rng.choice(["scratch", "scratch", "notes"])}]),
            _on(rng, "aggregate", [*chosen, {"$merge": {"into": "scratch", **modes}}]),
            _on(rng, "aggregate", [{"$set": {"n": 2}}, {"$merge": {"into": "orders", **modes}}]),
            partial(_run, rng.random() < SERVED, {"mapReduce": "orders", **counted}),
        ]
    )
    return partial(_in_turn, [write, _on(rng, "find", name="scratch")])


def _in_turn(requests, client):
    return [each(client) for each in requests]


def _transaction(rng):
    changed = {"$set": {rng.choice(["n", "n", "card"]): rng.randrange(4)}}
    return partial(_atomically, rng.random() < SERVED, _filter(rng), changed, _filter(rng))


def _atomically(served, chosen, changed, wanted, client):
    def steps(orders, **options):
        count = orders.update_many(chosen, changed, **options).modified_count
        return count, list(orders.find(wanted, batch_size=5, **options))

    if not served:
        return client.db.run(lambda tx: steps(tx.collection("orders")))
    with client.mongo.client.start_session() as session, session.start_transaction():
        return steps(client.mongo.orders, session=session)


def _run(served, command, client):
    reply = _namespace(client, served).command(command)
    reply.get("executionStats", {}).pop("executionTimeMillis", None)
    return reply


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
        {"explain": {"aggregate": "recent", "pipeline": [{"$match": _filter(rng)}], "cursor": {}}},
        {"explain": {"delete": "orders", "deletes": [{"q": _filter(rng), "limit": 0}]}},
        {"dropDatabase": 1},
        {
            "mapReduce": "orders",
            "map": "function () { for (var name in this) emit(name, 1); }",
            "reduce": "function (name, ones) { return Array.sum(ones); }",
            "out": {"inline": 1},
        },
    ]
    return partial(_run, rng.random() < SERVED, rng.choice(commands))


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
        {"$set": {rng.choice(["city", "spot"]): rng.choice(["nowhere", [500, 0]])}},
        {rng.choice(["$inc", "$push"]): {rng.choice(["pay", "note", "pay.kind.x"]): 1}},
        [{"$set": {"copy": "$card", "pay": {"$ifNull": ["$pay", {}]}}}],
    ]
    fresh = rng.randrange(20, 60)
    bulk = [
        InsertOne(_document(rng, fresh, SHOWN_LABELS)),
        UpdateMany(wanted, rng.choice(changes)),
        ReplaceOne({"_id": fresh + 1}, _document(rng, fresh + 1, SHOWN_LABELS), upsert=True),
        DeleteOne({"card": {"$exists": True}}),
    ]
    return rng.choice(
        [
            _on(rng, "bulk_write", rng.sample(bulk, 3), ordered=rng.random() < 0.5),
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
    return partial(worlds.sql, text=rng.choice(texts), served=rng.random() < SERVED)


def _follow(rng):
    served = rng.random() < SERVED
    return rng.choice(
        [
            partial(worlds.changes, name="orders"),
            lambda client: client.db.info().containers,
            partial(_stream, served, "orders"),
            partial(_stream, served, None),
            partial(_tail, served),
        ]
    )


def _stream(served, name, client):
    """Of a collection, or else of the other namespace. Positions in the log are left out."""
    if (_stream, served, name) not in client.kept:
        side = client.mongo.client.side if served else client.db.documents("side")
        images = {"full_document": "updateLookup", "full_document_before_change": "required"}
        subject = _namespace(client, served)[name] if name else side
        stream = subject.watch([{"$unset": "clusterTime"}], max_await_time_ms=1, **images)
        client.kept[_stream, served, name] = client.enter_context(stream)
    return [each | {"_id": 0} for each in iter(client.kept[_stream, served, name].try_next, None)]


def _tail(served, client):
    if (_tail, served) not in client.kept:
        tail = _namespace(client, served).log.find(cursor_type=CursorType.TAILABLE)
        client.kept[_tail, served] = client.enter_context(tail)
    return list(client.kept[_tail, served])
