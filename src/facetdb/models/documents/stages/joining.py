"""Stages that read a further collection, view or table: $lookup, $graphLookup and $unionWith."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from bson import Int64

from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.expressions.table import check_variable, compile_expression
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import setting, spilling
from facetdb.models.documents.pipeline.joins import Join, values_at
from facetdb.models.documents.pipeline.origins import Origin
from facetdb.models.documents.pipeline.pipelines import Pipeline, other_origin
from facetdb.models.documents.stages import selecting, table
from facetdb.models.documents.stages.table import Step, options_of, placed, stage
from facetdb.models.documents.values import numbers, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import MISSING, NUMBERS, sort_key

Finder = Callable[[Document], Iterable[Document]]

_LOOKUP_NAMES = ("from", "as", "localField", "foreignField")
_RANDOM = ("$rand", "$sample", "$sampleRate")
_GRAPH_NAMES = ("from", "as", "connectFromField", "connectToField", "depthField")


def _malformed(message: str) -> OperationFailure:
    return OperationFailure(message, Reason.FailedToParse)


def _origin(owner: str, name: str | None, stages: list[Any] | None, scope: Scope) -> Origin:
    if name is not None:
        return other_origin(scope, name)
    if not stages or "$documents" not in stages[0]:
        raise _malformed(f"{owner} needs a collection, or a pipeline that begins with $documents")
    return Origin()


@stage("$unionWith")
def _union_with(operand: Any, scope: Scope) -> Step:
    written = {"coll": operand} if type(operand) is str else operand
    fields = Fields(options_of("$unionWith", written, Reason.FailedToParse), "$unionWith")
    name, stages = fields.text("coll"), fields.array("pipeline") or []
    fields.done()
    inner = setting.inside(scope, "$unionWith")
    table.parse(stages, inner)
    other = Pipeline(inner, _origin("$unionWith", name, stages, scope), stages)

    def union(documents: Iterable[Document]) -> Iterator[Document]:
        yield from documents
        yield from table.paid(other.run(), scope.run, 5)

    return union


# $lookup


def bind_variables(
    let: Mapping[str, Any], scope: Scope
) -> tuple[Scope, Callable[[Document], None]]:
    """The scope with the variables of a stage's `let`, and what sets them from a document."""
    for name in let:
        check_variable(name)
    expressions = [compile_expression(written, scope) for written in let.values()]
    inner, cells = scope.bind(*let)
    pairs = list(zip(cells, expressions, strict=True))

    def fill(document: Document) -> None:
        for cell, expression in pairs:
            cell.value = expression(document)

    return inner, fill


@stage("$lookup")
def _lookup(operand: Any, scope: Scope) -> Step:
    written = _check_lookup(operand)
    stages, let = written.get("pipeline"), written.get("let", {})
    target = paths.split_strictly(written["as"], "field 'as'")
    inner, fill = bind_variables(let, setting.inside(scope, "$lookup"))
    table.parse(stages or [], inner)
    origin = _origin("$lookup", written.get("from"), stages, scope)
    if "localField" in written:
        find = _by_fields(
            written["localField"], written["foreignField"], origin, stages or [], inner
        )
    else:
        find = _by_pipeline(origin, written["pipeline"], inner)
    alike = not (let or "localField" in written or _mentions(stages, _RANDOM))

    def lookup(documents: Iterable[Document]) -> Iterator[Document]:
        def gather(_: object) -> list[Document]:
            gauge.total = 0
            return spilling.gather(find(document), "$lookup", 4568, gauge)

        found, gauge = None, spilling.Gauge()
        for document in documents:
            if found is None or not alike:
                fill(document)
                found = scope.run.txn.steadily(gather)
            scope.run.spend(10 + len(found))
            yield placed(document, target, found)

    return lookup


def _check_lookup(operand: Any) -> Mapping[str, Any]:
    written = options_of("$lookup", operand, Reason.FailedToParse)
    for name, value in written.items():
        if name not in (*_LOOKUP_NAMES, "let", "pipeline"):
            raise _malformed(f"$lookup has no option {show(name)}")
        if name == "pipeline" and type(value) is not list:
            raise Fields({}, "$lookup").mismatch(name, value, "array")
        if name != "pipeline" and type(value) is not (dict if name == "let" else str):
            raise _malformed(f"the option {name} of $lookup cannot be {show(value)}")
    named = [name for name in ("localField", "foreignField") if written.get(name)]
    if not written.get("as"):
        raise _malformed("$lookup needs 'as', the field for what it finds")
    if len(named) == 1 or not (named or "pipeline" in written):
        raise _malformed("$lookup needs both localField and foreignField, or a pipeline, or all")
    if "let" in written and "pipeline" not in written:
        raise _malformed("$lookup takes 'let' only with a pipeline")
    return written if named else {k: v for k, v in written.items() if k != "localField"}


def _by_fields(local: str, foreign: str, origin: Origin, stages: list[Any], scope: Scope) -> Finder:
    local_path = paths.split_strictly(local, "localField")
    foreign_path = paths.split_strictly(foreign, "foreignField")
    steady = not (stages and _must_read_source(stages[0]))
    if not steady:
        origin, stages = origin._replace(stages=(*origin.stages, stages[0])), stages[1:]
    Pipeline(scope, origin, ())  # Refuse a faulty one even if no document comes.
    join = Join(scope, origin, foreign_path, steady=steady)
    rest = table.compile_pipeline(stages, scope)
    return lambda document: rest(join.find(list(values_at(document, local_path)) or [None]))


def _by_pipeline(origin: Origin, stages: list[Any], scope: Scope) -> Finder:
    joinable = stages and not _must_read_source(stages[0]) and "CURRENT" not in scope.variables
    equality = _equality(stages[0].get("$match")) if joinable else None
    if equality is None:
        whole = Pipeline(scope, origin, stages)
        return lambda _: whole.run()
    field, variable, many = equality
    everything, step = Pipeline(scope, origin, ()), table.compile_pipeline(stages, scope)
    join, read = Join(scope, origin, paths.split(field[1:])), compile_expression(variable, scope)

    def find(_: Document) -> Iterable[Document]:
        values = read({}) if many else [read({})]
        # A path through an array gives an expression an array that no filter would find.
        if type(values) is not list or any(type(value) is list for value in values):
            return step(everything.run())
        return step(join.find([None if value is MISSING else value for value in values]))

    return find


def _equality(written: Any) -> tuple[str, str, bool] | None:
    """A field that a filter needs to equal a variable, or (with True) one of its elements."""
    match written:
        case {"$eq": [str(field), str(variable)]} if _are_joinable(field, variable):
            return field, variable, False
        case {"$eq": [str(variable), str(field)]} if _are_joinable(field, variable):
            return field, variable, False
        case {"$in": [str(field), str(variable)]} if _are_joinable(field, variable):
            return field, variable, True
        case {"$expr": expression}:
            return _equality(expression)
        case {"$and": list(parts)}:
            return next(filter(None, map(_equality, parts)), None)
    return None


def _are_joinable(field: str, variable: str) -> bool:
    is_field = field[:1] == "$" and "$" not in field[1:]
    return is_field and variable[:2] == "$$" and variable[2:3].islower()


def _must_read_source(written: Document) -> bool:
    return not table.SOURCES.isdisjoint(written) or selecting.searches_text(written.get("$match"))


def _mentions(written: Any, names: tuple[str, ...]) -> bool:
    if type(written) is dict:
        return any(name in names or _mentions(value, names) for name, value in written.items())
    return type(written) is list and any(_mentions(item, names) for item in written)


# $graphLookup


@stage("$graphLookup")
class _GraphLookup:
    """Searches breadth first, so that each document is found at its least depth."""

    def __init__(self, operand: Any, scope: Scope) -> None:
        written = _check_graph_lookup(operand)
        self._scope = scope
        self._start = compile_expression(written["startWith"], scope)
        self._target, self._from, to = (
            paths.split_strictly(written[name], name)
            for name in ("as", "connectFromField", "connectToField")
        )
        depth_field = written.get("depthField")
        self._depth = () if depth_field is None else paths.split_strictly(depth_field, "depthField")
        self._max_depth = numbers.whole(written.get("maxDepth"))
        restriction = selecting.parse_match(written.get("restrictSearchWithMatch", {}))
        self._allows = filters.compile_filter(filters.parse(restriction, scope))
        inner, origin = setting.inside(scope, "$lookup"), other_origin(scope, written["from"])
        Pipeline(inner, origin, ())  # Refuse a faulty view even if no document comes.
        self._join = Join(inner, origin, to)
        self._joins_on = paths.any_at(to, lambda value: value is not MISSING)

    def __call__(self, documents: Iterable[Document]) -> Iterator[Document]:
        def gather(_: object) -> list[Document]:
            reached = self._search([] if start is MISSING else list(values_at(start, ())))
            return spilling.gather(reached, "$graphLookup", 40099, spilling.Gauge())

        for document in documents:
            start = self._start(document)
            yield placed(document, self._target, self._scope.run.txn.steadily(gather))

    def _search(self, frontier: list[Any]) -> Iterator[Document]:
        key_of, asked, seen, depth = self._scope.key, set[bytes](), set[bytes](), 0
        while self._max_depth is None or depth <= self._max_depth:
            self._scope.run.spend(5 + len(frontier))
            fresh = {key: value for value in frontier if (key := key_of(value)) not in asked}
            if not fresh:
                return
            asked.update(fresh)
            frontier = []
            for found in self._join.find(list(fresh.values())):
                identity = sort_key(found.get("_id", found))
                if identity not in seen and self._joins_on(found) and self._allows(found):
                    seen.add(identity)
                    frontier += values_at(found, self._from)
                    yield placed(found, self._depth, Int64(depth)) if self._depth else found
            depth += 1


def _check_graph_lookup(operand: Any) -> Mapping[str, Any]:
    written = options_of("$graphLookup", operand, Reason.FailedToParse)
    for name, value in written.items():
        if name == "maxDepth":
            _check_depth(value)
        elif name == "restrictSearchWithMatch":
            options_of(name, value, 40185)
        elif name in _GRAPH_NAMES and type(value) is not str:
            code = Reason.FailedToParse if name == "from" else 40103
            raise OperationFailure(f"{name} in $graphLookup is a name, not {show(value)}", code)
        elif name not in (*_GRAPH_NAMES, "startWith"):
            raise OperationFailure(f"$graphLookup has no option {show(name)}", 40104)
    if "from" not in written:
        raise _malformed("$graphLookup needs 'from', the collection to search")
    if "startWith" not in written or not all(map(written.get, _GRAPH_NAMES[1:4])):
        raise OperationFailure(
            "$graphLookup needs startWith, connectFromField, connectToField and as", 40105
        )
    return written


def _check_depth(value: Any) -> None:
    depth = numbers.whole(value)
    if depth is None or depth < 0:
        negative = (numbers.truncated(value) or 0) < 0
        code = 40100 if type(value) not in NUMBERS else 40101 if negative else 40102
        raise OperationFailure(f"maxDepth is a whole number from 0 up, not {show(value)}", code)
