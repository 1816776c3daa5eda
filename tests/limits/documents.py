"""The limits of documents, their queries and their pipelines."""

from datetime import datetime

from tests.limits.cases import Costly, Exact, Past, Rough, Shown, many, nested


def pad(u, count):
    made = u.things.insert_one({"list": []})
    u.things.update_one({"_id": made.inserted_id}, {"$set": {f"list.{count}": 1}})


def distinct(u, size):
    field = u.name()
    u.things.insert_many({field: str(at).ljust(size // 10)} for at in range(10))
    u.things.distinct(field)


def match(u, pattern):
    u.things.find_one({"a": {"$regex": pattern}})


def script(u, result):
    u.compute(
        {"$function": {"body": f"function() {{ return {result} }}", "args": [], "lang": "js"}}
    )


CASES = {
    "Documents": {
        "A document": Shown(
            "models.documents.values.codec:MAX_BYTES",
            "documents/test_values.py::a_document_may_have_16_megabytes",
        ),
        "A document's nesting": Shown(
            "models.documents.values.codec:MAX_DEPTH",
            "documents/test_values.py::a_document_may_be_180_levels_deep",
        ),
        "A collection's name, with its database's": Exact(
            "models.documents.commands.collections:_MAX_FULL_NAME",
            lambda u, n: u.db.documents().create_collection("n" * (n - len("main."))),
        ),
        "The documents of a capped collection": Exact(
            "models.documents.commands.collections:_MAX_CAPPED_DOCUMENTS",
            lambda u, n: u.db.documents().create_collection(
                u.name(), capped=True, size=4096, max=n
            ),
        ),
        "The parts of a path": Exact(
            "models.documents.values.paths:MAX_PARTS",
            lambda u, n: u.things.find_one({many("a", n, "."): 1}),
        ),
        "The nulls with which an update fills an array": Exact(
            "models.documents.language.edits:MAX_PADDING", pad, low=10
        ),
        "A collection's indexes": Exact(
            "models.documents.indexes.definitions:MAX_INDEXES",
            lambda u, n: [u.things.create_index(f"f{at}") for at in range(n - 1)],
            low=4,
        ),
        "The fields of an index or a sort": Exact(
            "models.documents.indexes.terms:MAX_FIELDS",
            lambda u, n: u.things.create_index([f"f{at}" for at in range(n)]),
        ),
        "An indexed value, `_id` included": Rough(
            "models.documents.indexes.indexing:MAX_TERM_BYTES",
            lambda u, n: (u.things.create_index("a"), u.things.insert_one({"a": "x" * n})),
        ),
        "A partial index's filter": Exact(
            "models.documents.indexes.specifications:_MAX_PARTIAL_DEPTH",
            lambda u, n: u.things.create_index(
                u.name(),
                partialFilterExpression=nested(
                    lambda inner: {"$or": [inner, {"b": 1}]}, n - 1, {"a": 1}
                ),
            ),
        ),
        "The keys of a sort in `find`, or at a pipeline's start": Shown(
            "models.documents.queries:MAX_SORT_BYTES", "documents/test_indexes.py::limits"
        ),
        "The values of `distinct`": Rough(
            "models.documents.values.codec:MAX_BYTES", distinct, low=100_000, said="exceed 16 MB"
        ),
        "A pipeline's stages": Exact(
            "models.documents.stages.table:MAX_STAGES", lambda u, n: u.pipe(*[{"$skip": 0}] * n)
        ),
        "Pipelines within each other": Exact(
            "models.documents.stages.table:MAX_NESTING",
            lambda u, n: u.pipe(
                *nested(
                    lambda inner: [{"$unionWith": {"coll": "things", "pipeline": inner}}], n, []
                )
            ),
        ),
        "Views on views": Shown(
            "models.documents.pipeline.origins:MAX_VIEW_DEPTH",
            "documents/test_commands.py::a_chain_of_views_has_a_limit_from_either_end",
        ),
        "The memory of a later `$sort`, or of `$group`, `$bucket`, `$sample` or `$facet`": Shown(
            "models.documents.pipeline.spilling:MAX_MEMORY",
            "documents/test_aggregation.py::spilling_changes_no_answer",
        ),
        "What a join or `$facet` puts in a document": Shown(
            "models.documents.pipeline.spilling:MAX_MEMORY",
            "documents/test_aggregation.py::what_cannot_spill_is_refused",
        ),
        "A value that an operator such as `$range` builds; `mapReduce`'s data": Past(
            "models.documents.values.sizes:MAX_WEIGHT", lambda u, n: u.compute({"$range": [0, n]})
        ),
        "Such a value's nesting": Rough(
            "models.documents.values.sizes:_MAX_LEVELS",
            lambda u, n: u.compute(
                {"$reduce": {"input": {"$range": [0, n]}, "initialValue": 1, "in": ["$$value"]}}
            ),
        ),
        "A partition of `$setWindowFields`; the documents that `$densify` adds": Shown(
            "models.documents.stages.windowing:MAX_PARTITION "
            "models.documents.stages.densifying:MAX_ADDED",
            "documents/test_windows.py::limits",
        ),
        "A regular expression": Exact(
            "models.documents.language.patterns:MAX_PATTERN_BYTES",
            lambda u, n: match(u, "a" * n),
            low=500,
        ),
        "Its count of repeats": Exact(
            "models.documents.language.pcre:MAX_REPEAT", lambda u, n: match(u, f"a{{0,{n}}}")
        ),
        "Its parts, with repeats spelled out": Rough(
            "models.documents.language.pcre:MAX_SIZE",
            lambda u, n: match(u, f"(?:a{{100}}){{{n // 100}}}"),
        ),
        "Its parentheses within each other": Exact(
            "models.documents.language.pcre:MAX_NESTING", lambda u, n: match(u, nested("(#)", n))
        ),
        "One match of it": Shown(
            "models.documents.language.patterns:MAX_SECONDS",
            "documents/test_patterns.py::a_runaway_is_stopped",
        ),
        "The matches of `$regexFindAll`": Rough(
            "models.documents.expressions.regexes:MAX_FOUND_BYTES",
            lambda u, n: u.compute({"$regexFindAll": {"input": "a" * (n // 200), "regex": "a"}}),
            low=100_000,
            said="64 MB",
        ),
        "A date's format": Exact(
            "models.documents.values.datetexts:MAX_FORMAT",
            lambda u, n: u.compute(
                {"$dateToString": {"date": datetime(2020, 1, 1), "format": "x" * n}}
            ),
        ),
        "A date's text without a format": Past(
            "models.documents.values.dateforms:MAX_TEXT",
            lambda u, n: u.compute({"$dateFromString": {"dateString": "1 May 2020".center(n)}}),
        ),
        "The comparisons of edges for a geometry": Shown(
            "models.documents.indexes.geo.sphere:MAX_COMPARISONS",
            "documents/test_geo.py::a_tangled_geometry_is_stopped",
        ),
        "One call of JavaScript": Shown(
            "models.documents.javascript.engine:MAX_SECONDS",
            "documents/test_javascript.py::a_script_is_limited_without_max_time",
        ),
        "The memory of a command's JavaScript": Past(
            "models.documents.javascript.worker:MAX_MEMORY",
            lambda u, n: script(u, f"new ArrayBuffer({n}).byteLength"),
            said="out of memory",
        ),
        "The result of a call of JavaScript": Costly(
            "models.documents.javascript.worker:MAX_REPLY",
            lambda u, n: script(u, f"'x'.repeat({n})"),
        ),
        "Commands that run JavaScript at once": Shown(
            "models.documents.javascript.engine:POOL.most",
            "documents/test_javascript.py::threads_share_few_workers",
        ),
        "Brackets in the shell's mongosh syntax": Rough(
            "languages.mongosh:MAX_DEPTH",
            lambda u, n: u.api().run(f"db.c.find({{a: {nested('[#]', n)}}})", language="mongo"),
        ),
    },
}
