"""Running a pipeline on a collection, a view or a table.

`execute` runs any pipeline, given a `Runner`. `aggregate` is for one that only reads, within an
operation that is already under way. Stages and options are as decoded (see `codec.normalise`).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict, Unpack

from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.models.documents import options
from facetdb.models.documents.errors import OperationFailure
from facetdb.models.documents.expressions.table import with_constants
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.pipeline import origins, setting
from facetdb.models.documents.pipeline.origins import Origin
from facetdb.models.documents.pipeline.pipelines import Pipeline, check_collation
from facetdb.models.documents.stages.table import WRITERS
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values.codec import Document


class Choices(TypedDict, total=False):
    collation: Document | None
    let: Document | None
    hint: Document | str | None
    allow_disk: bool
    validate: bool
    """False for bypassDocumentValidation."""


def aggregate(
    run: Run, namespace: str, name: str | None, stages: Sequence[Any], **choices: Unpack[Choices]
) -> Iterable[Document]:
    """Compile at once, and read lazily. `name` is None if the first stage needs no source."""
    return _compile(run, namespace, name, stages, choices).run()


def execute(
    runner: Runner,
    namespace: str,
    name: str | None,
    stages: Sequence[Any],
    *,
    seconds: float | None = None,
    **choices: Unpack[Choices],
) -> Iterator[Document]:
    """A pipeline that `writes` is run now, and has no results. Any other is run as it is read.

    A failed $out changes nothing. A failed $merge keeps what it had written, as in MongoDB.
    """

    def read(txn: Transaction) -> Iterable[Document]:
        run = Run(txn, seconds)
        return run.metered(aggregate(run, namespace, name, stages, **choices))

    def write(txn: Transaction) -> OperationFailure | None:
        try:
            list(read(txn))
        except OperationFailure as error:
            if "$merge" not in stages[-1]:
                raise
            return error
        return None

    if not writes(stages):
        return runner.stream(read)
    if (error := runner.write(write, long=True)) is not None:
        raise error
    return iter(())


def writes(stages: Sequence[Any]) -> bool:
    return bool(stages) and type(stages[-1]) is dict and not WRITERS.isdisjoint(stages[-1])


def explain(
    run: Run, namespace: str, name: str | None, stages: Sequence[Any], **choices: Unpack[Choices]
) -> Document:
    """How the pipeline would be run, in the shape that MongoDB gives. It is not run."""
    plan, later = _compile(run, namespace, name, stages, choices).plan()
    planner = {
        "namespace": f"{namespace}.{name or '$cmd.aggregate'}",
        "winningPlan": plan,
        "rejectedPlans": [],
    }
    if not later:
        return {"explainVersion": "1", "queryPlanner": {**planner, "optimizedPipeline": True}}
    rest = [{written.name: written.operand} for written in later]
    return {"explainVersion": "1", "stages": [{"$cursor": {"queryPlanner": planner}}, *rest]}


def _compile(
    run: Run, namespace: str, name: str | None, stages: Sequence[Any], choices: Choices
) -> Pipeline:
    origin = Origin() if name is None else origins.resolve(run.txn, namespace, name)
    own = origin.source.container if isinstance(origin.source, Documents) else None
    scope = Scope(
        run, namespace, options.collation_for(origin.view or own, choices.get("collation"))
    )
    check_collation(origin, scope)
    scope = setting.changed(
        with_constants(scope, choices.get("let")),
        allow_disk=choices.get("allow_disk", True),
        validate=choices.get("validate", True),
    )
    return Pipeline(scope, origin, stages, choices.get("hint"))
