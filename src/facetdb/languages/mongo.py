"""mongosh's methods, as tables over the embedded client.

A method's function takes what it is called on, and then its arguments. Options keep MongoDB's
names, and the command refuses any that it does not have.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from pymongo.results import UpdateResult

from facetdb.core.spelling import quantity
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.languages import mongosh
from facetdb.languages.contract import Answer, Request
from facetdb.languages.mongosh import Step
from facetdb.models.documents.client import arguments, embedded
from facetdb.models.documents.client.collection import Collection
from facetdb.models.documents.client.namespace import DocumentDatabase
from facetdb.models.documents.errors import BulkWriteError, OperationFailure, unsupported
from facetdb.models.documents.values.codec import Document

Methods = Mapping[str, Callable[..., Any]]

_SHOW = re.compile(r"show\s+(dbs|databases|collections|tables)[\s;]*")
_NONE: Any = {}
_OF_PYTHON = {
    *("self", "filter", "update", "replacement", "document", "documents", "key", "keys"),
    *("multi", "name_or_collection", "command", "value", "return_document", "check_exists"),
}
"""Parameters of the client's methods, which are no options of MongoDB's."""


class _Query(NamedTuple):
    """A command with a cursor, which methods such as `limit` may yet add to."""

    body: Document

    def having(self, **fields: Any) -> _Query:
        return _Query(self.body | fields)


def run(request: Request) -> Answer:
    if request.params:
        raise Unsupported("MongoDB commands take no parameters")
    database = DocumentDatabase(request.runner, request.namespace)
    if shown := _SHOW.fullmatch(request.text):
        if shown[1] in ("collections", "tables"):
            return Answer(value=sorted(database.list_collection_names()))
        listed = _admin(database).command("listDatabases", nameOnly=True)["databases"]
        return Answer(value=[each["name"] for each in listed])
    steps = mongosh.parse(request.text)
    while steps and steps[0].name == "getSiblingDB":
        database = DocumentDatabase(request.runner, _name(steps.pop(0)))
    if not steps:
        return Answer(value=database.name)
    target, [first, *rest] = _target(database, steps)
    methods = OF_COLLECTION if isinstance(target, Collection) else OF_DATABASE
    if first.name not in ("find", "aggregate") and (rest or request.explains):
        raise Unsupported("only find() and aggregate() have a plan, or methods after them")
    try:
        found = _call(methods, target, first)
    except BulkWriteError as error:
        [refused, *_], kept = error.details["writeErrors"], error.details["nInserted"]
        said = f"document {refused['index'] + 1}: {refused['errmsg']}"
        raise OperationFailure(f"{said} ({kept:,} inserted)", refused["code"]) from None
    if isinstance(found, _Query):
        return _read(request, database, found, rest)
    return Answer(value=found)


def _target(
    database: DocumentDatabase, steps: list[Step]
) -> tuple[DocumentDatabase | Collection, list[Step]]:
    """What the first method is called on, and the calls."""
    names = []
    while steps and (steps[0].arguments is None or steps[0].name == "getCollection"):
        step = steps.pop(0)
        names.append(step.name if step.arguments is None else _name(step))
    if not steps:
        raise QueryError(f"no method is called; write, say, db.{names[0]}.find()")
    return database[".".join(names)] if names else database, steps


def _name(step: Step) -> str:
    match step.arguments:
        case [str(name)] if name:
            return name
    raise InvalidArgument(f"{step.name}() takes one name, in quotes")


def _call(methods: Methods, target: Any, step: Step) -> Any:
    if step.name not in methods or step.arguments is None:
        raise Unsupported(f"{step.name} is not supported; the methods are {', '.join(methods)}")
    method = methods[step.name]
    signature = inspect.signature(method)
    try:
        given = signature.bind(target, *step.arguments).arguments
    except TypeError:
        wanted = list(signature.parameters.values())[1:]
        words = [each.name + "?" * (each.default is not each.empty) for each in wanted]
        raise InvalidArgument(f"write {step.name}({', '.join(words)})") from None
    options = given.get("options", {})
    if not isinstance(options, dict):
        raise InvalidArgument(f"the options of {step.name}() are written as {{name: value}}")
    taken = _OF_PYTHON | ({"limit"} if step.name.startswith("delete") else set())
    arguments.none_left(step.name, options.keys() & taken)
    return method(target, *step.arguments)


def _read(request: Request, database: DocumentDatabase, query: _Query, steps: list[Step]) -> Answer:
    last = steps.pop() if steps and steps[-1].name in ENDINGS else None
    for step in steps:
        query = _call(OF_CURSOR if "find" in query.body else _OF_ANY_CURSOR, query, step)
    body = query.body
    if any(isinstance(each, dict) and "$changeStream" in each for each in body.get("pipeline", ())):
        raise unsupported("a change stream here, since it never ends")
    if request.explains:
        return Answer(value=_explain((database, body)))
    if last is not None:
        return Answer(value=_call(ENDINGS, (database, body), last))
    results: Any = embedded.results(request.runner, database.name, arguments.document("it", body))
    with closing(results):
        found = list(islice(results, request.limit))
    return Answer(value=found, status=quantity(len(found), "document"))


def _explain(asked: tuple[DocumentDatabase, Document], verbosity: Any = "queryPlanner") -> Any:
    return asked[0].command("explain", asked[1], verbosity=verbosity)


def _count(asked: tuple[DocumentDatabase, Document]) -> Any:
    database, body = asked
    if "find" not in body:
        raise Unsupported("count() follows find(); in a pipeline, use $count")
    kept = {name: body[name] for name in ("skip", "limit", "hint", "collation") if name in body}
    return database.command("count", body["find"], query=body["filter"], **kept)["n"]


def _find(c: Collection, filter: Any = _NONE, projection: Any = None, options: Any = _NONE) -> Any:
    arguments.none_left("find", options.keys() & {"find", "projection"})
    shape = {} if projection is None else {"projection": projection}
    return _Query({"find": c.name, "filter": filter, **shape, **options})


def _aggregate(on: Collection | DocumentDatabase, pipeline: Any, options: Any = _NONE) -> _Query:
    arguments.none_left("aggregate", options.keys() & {"aggregate", "pipeline", "explain"})
    source, stages = on.name if isinstance(on, Collection) else 1, arguments.pipeline(pipeline)
    return _Query({"aggregate": source, "pipeline": stages, "cursor": {}, **options})


def _updated(result: UpdateResult) -> Document:
    counts = {"matchedCount": result.matched_count, "modifiedCount": result.modified_count}
    return counts | ({"upsertedId": result.upserted_id} if result.did_upsert else {})


def _returning(options: Document) -> Document:
    """The options of findOneAndUpdate, which has two ways to ask for the new document."""
    rest = dict(options)
    when = rest.pop("returnDocument", "after" if rest.pop("returnNewDocument", 0) else "before")
    if when not in ("before", "after"):
        raise InvalidArgument('returnDocument is "before" or "after"')
    return rest | {"return_document": when == "after"}


def _command(database: DocumentDatabase, command: Any) -> Document:
    reply = database.command(command)
    for refused in reply.get("writeErrors", ()):
        raise OperationFailure(f"{refused['errmsg']} ({reply['n']:,} written)", refused["code"])
    return reply


def _admin(database: DocumentDatabase) -> DocumentDatabase:
    return DocumentDatabase(database._runner, "admin")


def _done(_: object) -> Document:
    return {"ok": 1}


OF_COLLECTION: Methods = {
    "find": _find,
    "findOne": lambda c, filter=_NONE, projection=None, options=_NONE: c.find_one(
        arguments.document("the filter", filter), **{"projection": projection, **options}
    ),
    "aggregate": _aggregate,
    "countDocuments": lambda c, filter=_NONE, options=_NONE: c.count_documents(filter, **options),
    "estimatedDocumentCount": lambda c: c.estimated_document_count(),
    "distinct": lambda c, field, filter=None, options=_NONE: c.distinct(field, filter, **options),
    "insertOne": lambda c, document, options=_NONE: {
        "insertedId": c.insert_one(document, **options).inserted_id
    },
    "insertMany": lambda c, documents, options=_NONE: {
        "insertedIds": c.insert_many(documents, **options).inserted_ids
    },
    "updateOne": lambda c, filter, update, options=_NONE: _updated(
        c.update_one(filter, update, **options)
    ),
    "updateMany": lambda c, filter, update, options=_NONE: _updated(
        c.update_many(filter, update, **options)
    ),
    "replaceOne": lambda c, filter, document, options=_NONE: _updated(
        c.replace_one(filter, document, **options)
    ),
    "deleteOne": lambda c, filter, options=_NONE: {
        "deletedCount": c.delete_one(filter, **options).deleted_count
    },
    "deleteMany": lambda c, filter, options=_NONE: {
        "deletedCount": c.delete_many(filter, **options).deleted_count
    },
    "findOneAndUpdate": lambda c, filter, update, options=_NONE: c.find_one_and_update(
        filter, update, **_returning(options)
    ),
    "findOneAndReplace": lambda c, filter, document, options=_NONE: c.find_one_and_replace(
        filter, document, **_returning(options)
    ),
    "findOneAndDelete": lambda c, filter, options=_NONE: c.find_one_and_delete(filter, **options),
    "createIndex": lambda c, keys, options=_NONE: c.create_index(keys, **options),
    "getIndexes": lambda c: list(c.list_indexes()),
    "dropIndex": lambda c, index: c.database.command("dropIndexes", c.name, index=index),
    "dropIndexes": lambda c: _done(c.drop_indexes()),
    "renameCollection": lambda c, name, dropTarget=False: c.rename(name, dropTarget=dropTarget),
    "stats": lambda c: c.database.command("collStats", c.name),
    "drop": lambda c: _done(c.drop()),
}
OF_DATABASE: Methods = {
    "runCommand": _command,
    "adminCommand": lambda db, command: _command(_admin(db), command),
    "aggregate": _aggregate,
    "createCollection": lambda db, name, options=_NONE: db.command("create", name, **options),
    "createView": lambda db, name, source, pipeline, options=_NONE: db.command(
        "create", name, **{**options, "viewOn": source, "pipeline": pipeline}
    ),
    "getCollectionNames": lambda db: sorted(db.list_collection_names()),
    "getName": lambda db: db.name,
    "stats": lambda db: db.command("dbStats"),
    "dropDatabase": lambda db: db.command("dropDatabase"),
}
_OF_ANY_CURSOR: Methods = dict.fromkeys(("pretty", "toArray"), lambda query: query)
OF_CURSOR: Methods = {
    "sort": lambda query, keys: query.having(sort=keys),
    "limit": lambda query, count: query.having(limit=count),
    "skip": lambda query, count: query.having(skip=count),
    "projection": lambda query, fields: query.having(projection=fields),
    "hint": lambda query, index: query.having(hint=index),
    "collation": lambda query, collation: query.having(collation=collation),
    "maxTimeMS": lambda query, milliseconds: query.having(maxTimeMS=milliseconds),
    **_OF_ANY_CURSOR,
}
ENDINGS: Methods = {"count": _count, "explain": _explain}
